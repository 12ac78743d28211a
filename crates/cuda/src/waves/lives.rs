//! A shot's [`Reach`] in the forms that the GPU needs.

use echolith_grid::{Grid, Window};
use echolith_wave::Reach;

/// The cells that share a life.
pub const BLOCK: [usize; 3] = [Reach::BLOCK, Reach::BLOCK, Reach::SPAN_STEP];

/// The first and the last level at which some cells matter.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Life(i32, i32);

impl Life {
    const NEVER: Self = Self(i32::MAX, -1);

    fn either(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    fn both(self, other: Self) -> Self {
        Self::new(self.0.max(other.0), self.1.min(other.1))
    }

    fn new(first: i32, last: i32) -> Self {
        if first <= last { Self(first, last) } else { Self::NEVER }
    }

    fn has(self, level: usize) -> bool {
        (self.0..=self.1).contains(&(level as i32))
    }
}

pub struct Lives {
    cells: [usize; 3],
    /// How many of the reach's blocks lie along each axis.
    pub blocks: [usize; 3],
    /// In C order.
    pub of_blocks: Vec<Life>,
}

impl Lives {
    pub fn new(grid: &Grid, reach: &Reach) -> Self {
        let level = |level: u32| level.try_into().unwrap_or(i32::MAX);
        let of_blocks = reach.lives().map(|[first, last]| Life::new(level(first), level(last)));
        let blocks = [0, 1, 2].map(|axis| grid.shape[axis].div_ceil(BLOCK[axis]));
        let of_blocks: Vec<_> = of_blocks.collect();
        assert_eq!(of_blocks.len(), blocks.iter().product());
        Self { cells: grid.shape, blocks, of_blocks }
    }

    /// The x and y of each column of blocks, and its lives.
    fn columns(&self) -> impl Iterator<Item = (usize, usize, &[Life])> {
        let columns = self.of_blocks.chunks(self.blocks[2]).enumerate();
        columns.map(|(index, lives)| (index / self.blocks[1], index % self.blocks[1], lives))
    }

    /// When each tile is computed: while it holds a cell of any span, and `margin` levels more at
    /// either end. A span covers every block that has one that matters both above and below.
    pub fn of_tiles(&self, tile: [usize; 3], margin: usize) -> Vec<Life> {
        assert!((0..3).all(|axis| tile[axis].is_multiple_of(BLOCK[axis]) || self.cells[axis] == 1));
        let counts = [0, 1, 2].map(|axis| self.cells[axis].div_ceil(tile[axis]));
        let mut tiles = vec![Life::NEVER; counts.iter().product()];
        let tile_of = |axis: usize, block: usize| block * BLOCK[axis] / tile[axis];
        let tiles_in_z: Vec<_> = (0..self.blocks[2]).map(|z| tile_of(2, z)).collect();
        let mut below = vec![Life::NEVER; self.blocks[2] + 1];
        for (x, y, lives) in self.columns() {
            (0..lives.len()).rev().for_each(|z| below[z] = below[z + 1].either(lives[z]));
            let row = &mut tiles[(tile_of(0, x) * counts[1] + tile_of(1, y)) * counts[2]..];
            let mut above = Life::NEVER;
            for (z, &tile) in tiles_in_z.iter().enumerate() {
                above = above.either(lives[z]);
                row[tile] = row[tile].either(above.both(below[z]));
            }
        }
        let margin = margin as i32;
        tiles.iter().map(|life| Life(life.0 - margin, life.1.saturating_add(margin))).collect()
    }

    /// For each level, a box around the cells of `within` that matter then. It may be empty.
    pub fn bounds(&self, levels: impl Iterator<Item = usize>, within: &Window) -> Vec<Window> {
        let mut slabs = self.blocks.map(|blocks| vec![Life::NEVER; blocks]);
        for (x, y, lives) in self.columns() {
            let any = lives.iter().fold(Life::NEVER, |any, &life| any.either(life));
            slabs[0][x] = slabs[0][x].either(any);
            slabs[1][y] = slabs[1][y].either(any);
            slabs[2].iter_mut().zip(lives).for_each(|(slab, &life)| *slab = slab.either(life));
        }
        let along = |axis: usize, level: usize| {
            let first = slabs[axis].iter().position(|life| life.has(level)).unwrap_or(0);
            let end =
                slabs[axis].iter().rposition(|life| life.has(level)).map_or(0, |last| last + 1);
            let cell =
                |block: usize| (block * BLOCK[axis]).clamp(within[axis].start, within[axis].end);
            cell(first)..cell(end)
        };
        levels.map(|level| [0, 1, 2].map(|axis| along(axis, level))).collect()
    }
}
