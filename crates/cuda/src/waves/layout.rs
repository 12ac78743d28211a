//! Where each cell lies in device memory.

use super::boxes::View;
use crate::driver::Buffer;
use echolith_grid::{Grid, Window};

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

    /// The part of `field` from the corner of `window`.
    pub fn view(&self, field: &Buffer<f32>, [xs, ys, zs]: &Window) -> View {
        let corner = field.at(xs.start * self.plane() + ys.start * self.pitch() + zs.start);
        View { corner, plane: self.plane() as i64, row: self.pitch.into() }
    }
}

pub fn shape_of(window: &Window) -> [usize; 3] {
    window.clone().map(|range| range.len())
}

pub fn cells_in(window: &Window) -> usize {
    shape_of(window).iter().product()
}
