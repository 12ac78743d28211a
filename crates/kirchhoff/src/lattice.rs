//! The coarse grid on which traveltimes and weights are known.

use echolith_grid::{Grid, Window};
use std::ops::Range;

/// Nodes before the image's first sample: one for the cubic, and one for differences there.
const MARGIN: usize = 2;

/// Every `strides`-th sample of the image, with a margin all round. In 2-D it has one node in y.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub grid: Grid,
    pub strides: [usize; 3],
}

/// How one image sample is interpolated along an axis.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taps {
    /// The first of the four nodes under `cubic`.
    pub first: usize,
    pub cubic: [f32; 4],
    /// How far the sample lies from the second node to the third.
    pub fraction: f32,
}

impl Lattice {
    /// With nodes about `spacing` apart, and closer on an axis that would otherwise have few.
    pub(crate) fn new(image: &Grid, spacing: [f64; 3]) -> Self {
        const FEWEST_CELLS: usize = 12;
        let (mut grid, mut strides) = (*image, [1; 3]);
        for &axis in image.axes() {
            let wanted = (spacing[axis] / image.spacing_m[axis]).round() as usize;
            strides[axis] = wanted.min(image.shape[axis] / FEWEST_CELLS).max(1);
            grid.spacing_m[axis] *= strides[axis] as f64;
            grid.origin_m[axis] -= MARGIN as f64 * grid.spacing_m[axis];
            grid.shape[axis] = (image.shape[axis] - 1) / strides[axis] + 2 * MARGIN + 2;
        }
        Self { grid, strides }
    }

    /// The nodes that the image's samples in `window` depend on, with their neighbours.
    pub fn nodes_for(&self, window: &Window) -> Window {
        [0, 1, 2].map(|axis| self.nodes_along(axis, &window[axis]))
    }

    fn nodes_along(&self, axis: usize, samples: &Range<usize>) -> Range<usize> {
        if self.grid.shape[axis] == 1 {
            return 0..1;
        }
        let stride = self.strides[axis];
        samples.start / stride..(samples.end - 1) / stride + 2 * MARGIN + 2
    }

    /// Lagrange's cubic.
    pub(crate) fn taps(&self, axis: usize, sample: usize) -> Taps {
        let stride = self.strides[axis];
        let fraction = (sample % stride) as f32 / stride as f32;
        let [a, b, c, d] = [fraction + 1.0, fraction, fraction - 1.0, fraction - 2.0];
        let cubic = [-b * c * d / 6.0, a * c * d / 2.0, -a * b * d / 2.0, a * b * c / 6.0];
        Taps { first: sample / stride + MARGIN - 1, cubic, fraction }
    }
}

/// Where `position_m` lies on an axis of `grid`, in samples, kept within it.
pub(crate) fn place(grid: &Grid, axis: usize, position_m: f64) -> f64 {
    ((position_m - grid.origin_m[axis]) / grid.spacing_m[axis])
        .clamp(0.0, (grid.shape[axis] - 1) as f64)
}

pub(crate) fn overlap(a: &Window, b: &Window) -> Option<Window> {
    let both = [0, 1, 2].map(|i| a[i].start.max(b[i].start)..a[i].end.min(b[i].end));
    both.iter().all(|range| !range.is_empty()).then_some(both)
}

pub(crate) fn shape_of(window: &Window) -> [usize; 3] {
    [0, 1, 2].map(|axis| window[axis].len())
}
