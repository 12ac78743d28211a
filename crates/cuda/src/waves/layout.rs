//! Where each cell lies in device memory.

use crate::driver::Address;
use echolith_grid::{Grid, Window};
use echolith_wave::ActiveRegion;

/// Floats in a thread's load.
pub const QUAD: usize = 4;

/// Floats in a line of the GPU's cache. Every row starts on one.
pub const LINE: usize = 32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Layout {
    shape: [i32; 3],
    pitch: i32,
}

impl Layout {
    pub fn new(grid: &Grid) -> Self {
        let pitch = grid.shape[2].next_multiple_of(LINE);
        // Kernels count within a plane in 32 bits. No GPU has room for a field of larger ones.
        assert!(grid.shape[0].max(grid.shape[1] * pitch) < 1 << 30);
        Self { shape: grid.shape.map(|cells| cells as i32), pitch: pitch as i32 }
    }

    pub fn shape(&self) -> [usize; 3] {
        self.shape.map(|cells| cells as usize)
    }

    pub fn is_3d(&self) -> bool {
        self.shape[1] > 1
    }

    pub fn pitch(&self) -> usize {
        self.pitch as usize
    }

    pub fn plane(&self) -> usize {
        self.shape()[1] * self.pitch()
    }

    pub fn floats(&self) -> usize {
        self.shape()[0] * self.plane()
    }

    pub fn whole(&self) -> Window {
        self.shape().map(|cells| 0..cells)
    }

    /// The number of columns of the active region's blocks.
    pub fn block_columns(&self) -> usize {
        self.shape()[..2].iter().map(|cells| cells.div_ceil(ActiveRegion::BLOCK)).product()
    }

    /// The part of the array at `start` from the corner of a box.
    pub fn view(&self, start: Address, [xs, ys, zs]: &Window) -> View {
        let floats = xs.start * self.plane() + ys.start * self.pitch() + zs.start;
        let corner = start + (floats * size_of::<f32>()) as Address;
        View { corner, plane: self.plane() as i64, row: self.pitch.into() }
    }
}

/// A box in some array, from its corner.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct View {
    pub corner: Address,
    pub plane: i64,
    pub row: i64,
}

impl View {
    /// A box with no gaps between its rows.
    pub fn dense(corner: Address, [_, rows, depths]: [usize; 3]) -> Self {
        Self { corner, plane: (rows * depths) as i64, row: depths as i64 }
    }
}
