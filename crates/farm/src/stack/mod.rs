//! What tasks return: named arrays and named scalars, which are summed, and gathers, which are not.

mod packing;
mod shared;
mod tiles;

pub use tiles::Tiles;

use crate::Sum;
use echolith_grid::{Gather, Window};
use std::collections::BTreeMap;

/// Describes one of a stack's arrays.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub name: &'static str,
    pub shape: [usize; 3],
    /// Whether another array is later divided by it. Lossy packing then keeps its ratio of signal
    /// to noise in each value, and not only in each tile.
    pub is_weight: bool,
}

impl Array {
    pub fn new(name: &'static str, shape: [usize; 3]) -> Self {
        Self { name, shape, is_weight: false }
    }

    pub fn weight(name: &'static str, shape: [usize; 3]) -> Self {
        Self { name, shape, is_weight: true }
    }

    /// As 32-bit floats.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * size_of::<f32>()
    }

    /// The cells of the tiles that a patch on `window` lights.
    pub fn tiled(&self, window: &Window) -> Window {
        [0, 1, 2].map(|axis| {
            let (cells, side) = (&window[axis], Tiles::tile_shape(self.shape)[axis]);
            cells.start / side * side..cells.end.next_multiple_of(side).min(self.shape[axis])
        })
    }
}

/// An array or scalar that is missing is zero.
#[derive(Clone, Default)]
pub struct Stack {
    arrays: BTreeMap<String, Tiles>,
    /// They are never rounded.
    pub scalars: BTreeMap<String, f64>,
    /// Each with the number of its shot. Adding stacks joins their lists.
    pub gathers: Vec<(usize, Gather)>,
}

impl Stack {
    /// Adds `values`, which fill `window`, to `array`.
    pub fn add_patch(&mut self, array: Array, window: &Window, values: &[f32]) {
        let patch = Tiles::from_patch(array.shape, array.is_weight, window, values);
        self.arrays.entry(array.name.into()).or_default().add(patch);
    }

    pub fn add_scalar(&mut self, name: impl Into<String>, value: f64) {
        *self.scalars.entry(name.into()).or_default() += value;
    }

    pub fn scalar(&self, name: &str) -> f64 {
        self.scalars.get(name).copied().unwrap_or(0.0)
    }

    pub fn has_only(&self, arrays: &[Array]) -> bool {
        let is_listed = |(name, tiles): (&String, &Tiles)| {
            arrays.iter().any(|it| it.name == name && it.shape == tiles.shape)
        };
        self.arrays.iter().all(is_listed)
    }

    /// Removes an array, and returns all its values.
    pub fn take(&mut self, array: Array) -> Vec<f32> {
        self.arrays.remove(array.name).unwrap_or_default().into_values(array.shape)
    }

    /// An array's values under each of `columns`.
    pub fn columns(&self, array: Array, columns: &[[usize; 2]]) -> Vec<f32> {
        let zeros = Tiles::default();
        self.arrays.get(array.name).unwrap_or(&zeros).columns(columns, array.shape[2])
    }

    /// Of the arrays' tiles, as 32-bit floats.
    pub fn bytes(&self) -> usize {
        self.arrays.values().map(Tiles::bytes).sum()
    }

    /// Of the same in memory, where a long sum takes twice that.
    pub fn held_bytes(&self) -> usize {
        self.arrays.values().map(Tiles::held_bytes).sum()
    }

    /// A good number of pieces: enough to fill a pipeline, and none above a megabyte.
    pub fn pieces(arrays: &[Array]) -> usize {
        let bytes: usize = arrays.iter().map(Array::bytes).sum();
        bytes.div_ceil(1 << 20).max(64).min(Self::most_pieces(arrays))
    }

    pub fn most_pieces(arrays: &[Array]) -> usize {
        arrays.iter().map(|array| Tiles::count(array.shape)).fold(1, usize::max)
    }
}

impl Sum for Stack {
    fn add(&mut self, other: Self) {
        other.scalars.into_iter().for_each(|(name, value)| self.add_scalar(name, value));
        for (name, tiles) in other.arrays {
            self.arrays.entry(name).or_default().add(tiles);
        }
        self.gathers.extend(other.gathers);
    }

    fn piece(&self, index: usize, pieces: usize) -> Self {
        let cut = |(name, tiles): (&String, &Tiles)| (name.clone(), tiles.piece(index, pieces));
        Self {
            arrays: self.arrays.iter().map(cut).filter(|(_, tiles)| tiles.bytes() > 0).collect(),
            scalars: if index == 0 { self.scalars.clone() } else { BTreeMap::new() },
            gathers: self.gathers.iter().skip(index).step_by(pieces).cloned().collect(),
        }
    }
}
