//! A sum of patches on one grid, held as only the tiles that they lit.

use echolith_grid::Window;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A tile is summed in f32 up to this many terms, and in f64 from then on. So a hundred thousand
/// terms give the same total in any order, while a patch in transit takes no more than its size.
const MOST_NARROW_TERMS: u32 = 16;

/// One array of a stack; zero where there is no tile.
#[derive(Clone, Default)]
pub struct Tiles {
    pub(super) shape: [usize; 3],
    pub(super) is_weight: bool,
    /// Each is in C order. They are shared, so that cutting a piece copies nothing.
    tiles: BTreeMap<usize, Arc<Tile>>,
}

#[derive(Clone)]
pub(super) enum Tile {
    Narrow { terms: u32, values: Vec<f32> },
    Wide(Vec<f64>),
}

fn cells(window: &Window) -> usize {
    window.iter().map(ExactSizeIterator::len).product()
}

/// Calls `copy(offset in a, offset in b, length)` for each run of cells that both windows hold.
fn shared_runs(a: &Window, b: &Window, mut copy: impl FnMut(usize, usize, usize)) {
    let [xs, ys, zs] = [0, 1, 2].map(|i| a[i].start.max(b[i].start)..a[i].end.min(b[i].end));
    let offset = |w: &Window, x: usize, y: usize| {
        ((x - w[0].start) * w[1].len() + y - w[1].start) * w[2].len() + zs.start - w[2].start
    };
    for x in xs {
        ys.clone().for_each(|y| copy(offset(a, x, y), offset(b, x, y), zs.len()));
    }
}

impl Tiles {
    /// Of the tiles on a grid of `shape`.
    pub(super) fn tile_shape(shape: [usize; 3]) -> [usize; 3] {
        if shape[1] > 1 { [32; 3] } else { [64, 1, 64] }
    }

    /// The bytes that a cell takes in a sum of `terms` patches.
    pub fn cell_bytes(terms: usize) -> usize {
        if terms > MOST_NARROW_TERMS as usize { size_of::<f64>() } else { size_of::<f32>() }
    }

    pub(super) fn counts(shape: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|axis| shape[axis].div_ceil(Self::tile_shape(shape)[axis]))
    }

    pub(super) fn count(shape: [usize; 3]) -> usize {
        Self::counts(shape).iter().product()
    }

    /// Along each axis, in tiles.
    pub(super) fn position(shape: [usize; 3], tile: usize) -> [usize; 3] {
        let [_, ny, nz] = Self::counts(shape);
        [tile / (ny * nz), tile / nz % ny, tile % nz]
    }

    /// Tiles at the far edges are cut to the grid.
    fn window(&self, tile: usize) -> Window {
        let (position, size) = (Self::position(self.shape, tile), Self::tile_shape(self.shape));
        [0, 1, 2].map(|axis| {
            let start = position[axis] * size[axis];
            start..(start + size[axis]).min(self.shape[axis])
        })
    }

    /// None if the grid has no such tile.
    pub(super) fn cells_of(&self, tile: usize) -> Option<usize> {
        (tile < Self::count(self.shape)).then(|| cells(&self.window(tile)))
    }

    pub(super) fn zeros(shape: [usize; 3], is_weight: bool) -> Self {
        Self { shape, is_weight, tiles: BTreeMap::new() }
    }

    pub(super) fn insert(&mut self, tile: usize, values: Vec<f32>) {
        self.put(tile, Tile::Narrow { terms: 1, values });
    }

    pub(super) fn put(&mut self, index: usize, tile: Tile) {
        self.tiles.insert(index, Arc::new(tile));
    }

    /// Each with its index and its number of cells.
    pub(super) fn into_tiles(mut self) -> impl Iterator<Item = (usize, usize, Tile)> {
        let tiles = std::mem::take(&mut self.tiles).into_iter();
        tiles.map(move |(index, tile)| {
            (index, cells(&self.window(index)), Arc::unwrap_or_clone(tile))
        })
    }

    pub(super) fn of_piece(&self, index: usize, pieces: usize) -> std::ops::Range<usize> {
        Self::count(self.shape) * index / pieces..Self::count(self.shape) * (index + 1) / pieces
    }

    pub(super) fn from_patch(
        shape: [usize; 3],
        is_weight: bool,
        window: &Window,
        patch: &[f32],
    ) -> Self {
        assert!((0..3).all(|axis| window[axis].end <= shape[axis]), "the patch leaves the grid");
        assert_eq!(patch.len(), cells(window));
        let mut array = Self::zeros(shape, is_weight);
        let cut = |index: usize| {
            let tile = array.window(index);
            let is_touched =
                (0..3).all(|i| tile[i].start.max(window[i].start) < tile[i].end.min(window[i].end));
            let mut values = is_touched.then(|| vec![0.0; cells(&tile)])?;
            shared_runs(&tile, window, |to, from, length| {
                values[to..][..length].copy_from_slice(&patch[from..][..length]);
            });
            values.iter().any(|&value| value != 0.0).then_some((index, values))
        };
        let tiles: Vec<_> = (0..Self::count(shape)).into_par_iter().filter_map(cut).collect();
        tiles.into_iter().for_each(|(index, values)| array.insert(index, values));
        array
    }

    /// The index, shape and values of each tile.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, [usize; 3], Vec<f32>)> {
        self.tiles.iter().map(|(&index, tile)| {
            let window = self.window(index);
            (index, window.each_ref().map(ExactSizeIterator::len), tile.rounded(0, cells(&window)))
        })
    }

    /// The whole grid, which has `shape`. Each tile is freed once copied.
    pub(super) fn into_values(mut self, shape: [usize; 3]) -> Vec<f32> {
        assert!(self.tiles.is_empty() || self.shape == shape);
        let whole = shape.map(|length| 0..length);
        let mut values = vec![0.0; cells(&whole)];
        while let Some((index, tile)) = self.tiles.pop_first() {
            let window = self.window(index);
            let source = tile.rounded(0, cells(&window));
            shared_runs(&whole, &window, |to, from, length| {
                values[to..][..length].copy_from_slice(&source[from..][..length]);
            });
        }
        values
    }

    /// The values under each of `columns`, which hold `depths` each.
    pub(super) fn columns(&self, columns: &[[usize; 2]], depths: usize) -> Vec<f32> {
        let mut values = vec![0.0; columns.len() * depths];
        let (size, [_, rows, layers]) = (Self::tile_shape(self.shape), Self::counts(self.shape));
        for (&[x, y], column) in columns.iter().zip(values.chunks_mut(depths)) {
            let top = (x / size[0] * rows + y / size[1]) * layers;
            for (&index, tile) in self.tiles.range(top..top + layers) {
                let window = self.window(index);
                shared_runs(&[x..x + 1, y..y + 1, 0..depths], &window, |to, from, length| {
                    column[to..][..length].copy_from_slice(&tile.rounded(from, length));
                });
            }
        }
        values
    }

    pub(super) fn bytes(&self) -> usize {
        self.tiles.keys().map(|&tile| cells(&self.window(tile)) * size_of::<f32>()).sum()
    }

    pub(super) fn held_bytes(&self) -> usize {
        let bytes = self.tiles.values().map(|tile| match &**tile {
            Tile::Narrow { values, .. } => size_of_val(&values[..]),
            Tile::Wide(values) => size_of_val(&values[..]),
        });
        bytes.sum()
    }

    pub(super) fn add(&mut self, other: Self) {
        assert!(self.tiles.is_empty() || self.shape == other.shape, "sums on different grids");
        (self.shape, self.is_weight) = (other.shape, other.is_weight);
        for (index, tile) in other.tiles {
            let own = self.tiles.entry(index);
            own.and_modify(|own| Arc::make_mut(own).add(&tile)).or_insert(tile);
        }
    }

    pub(super) fn piece(&self, index: usize, pieces: usize) -> Self {
        let tiles = self.tiles.range(self.of_piece(index, pieces));
        Self { tiles: tiles.map(|(&at, tile)| (at, tile.clone())).collect(), ..*self }
    }
}

impl Tile {
    /// Of the width that so many `terms` have; None if there are none.
    pub(super) fn zeros(terms: u32, cells: usize) -> Option<Self> {
        match terms {
            0 => None,
            1..=MOST_NARROW_TERMS => Some(Self::Narrow { terms, values: vec![0.0; cells] }),
            _ => Some(Self::Wide(vec![0.0; cells])),
        }
    }

    pub(super) fn terms(&self) -> u32 {
        if let Self::Narrow { terms, .. } = self { *terms } else { u32::MAX }
    }

    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Narrow { values, .. } => bytemuck::cast_slice_mut(values),
            Self::Wide(values) => bytemuck::cast_slice_mut(values),
        }
    }

    pub(super) fn add(&mut self, other: &Tile) {
        match (&mut *self, other) {
            (Tile::Narrow { terms, values }, Tile::Narrow { terms: more, values: others })
                if *terms + more <= MOST_NARROW_TERMS =>
            {
                *terms += more;
                values.iter_mut().zip(others).for_each(|(value, other)| *value += other);
            }
            (Tile::Narrow { values, .. }, _) => {
                *self = Tile::Wide(values.iter().map(|&value| value.into()).collect());
                self.add(other);
            }
            (Tile::Wide(values), Tile::Narrow { values: others, .. }) => {
                values
                    .iter_mut()
                    .zip(others)
                    .for_each(|(value, &other)| *value += f64::from(other));
            }
            (Tile::Wide(values), Tile::Wide(others)) => {
                values.iter_mut().zip(others).for_each(|(value, other)| *value += other);
            }
        }
    }

    fn rounded(&self, start: usize, length: usize) -> Vec<f32> {
        match self {
            Tile::Narrow { values, .. } => values[start..][..length].to_vec(),
            Tile::Wide(values) => values[start..][..length].iter().map(|&v| v as f32).collect(),
        }
    }
}
