//! The coarse grid on which traveltimes and weights are known.

use echolith_grid::{Grid, Window};
use std::ops::Range;

/// Nodes before the image's first sample: one for the cubic, and one for differences there.
const MARGIN: usize = 2;
pub(crate) const FEWEST_CELLS: usize = 12;

/// Every `strides`-th sample of the image, with a margin all round. In 2-D it has one node in y.
#[derive(Clone, Copy, Debug)]
pub struct Lattice {
    pub grid: Grid,
    pub strides: [usize; 3],
    /// The node at the image's first sample.
    pub first: [usize; 3],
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
    /// Lays nodes about `spacing` apart, and closer on an axis that would otherwise have few. It also
    /// covers the `bounds` of each axis, where rays run on their way to the image.
    pub(crate) fn new(image: &Grid, bounds: [[f64; 2]; 3], spacing: [f64; 3]) -> Self {
        let (mut grid, mut strides, mut first) = (*image, [1; 3], [0; 3]);
        for &axis in image.axes() {
            let [low, high] = bounds[axis].map(|at| image.index_at(axis, at));
            let (before, after) =
                (-low.round() as usize, (high.round() as usize).max(image.shape[axis] - 1));
            let wanted = (spacing[axis] / image.spacing_m[axis]).round() as usize;
            strides[axis] = wanted.min((before + after + 1) / FEWEST_CELLS).max(1);
            first[axis] = before / strides[axis] + MARGIN;
            grid.spacing_m[axis] *= strides[axis] as f64;
            grid.origin_m[axis] -= first[axis] as f64 * grid.spacing_m[axis];
            grid.shape[axis] = first[axis] + after / strides[axis] + MARGIN + 2;
        }
        Self { grid, strides, first }
    }

    /// The nodes that the image's samples in `window` depend on, with their neighbours.
    pub fn nodes_for(&self, window: &Window) -> Window {
        [0, 1, 2].map(|axis| self.nodes_along(axis, &window[axis]))
    }

    fn nodes_along(&self, axis: usize, samples: &Range<usize>) -> Range<usize> {
        if self.grid.shape[axis] == 1 {
            return 0..1;
        }
        let node = |sample: usize| self.first[axis] + sample / self.strides[axis];
        node(samples.start) - MARGIN..node(samples.end - 1) + MARGIN + 2
    }

    /// Lagrange's cubic.
    pub(crate) fn taps(&self, axis: usize, sample: usize) -> Taps {
        let stride = self.strides[axis];
        let fraction = (sample % stride) as f32 / stride as f32;
        let [a, b, c, d] = [fraction + 1.0, fraction, fraction - 1.0, fraction - 2.0];
        let cubic = [-b * c * d / 6.0, a * c * d / 2.0, -a * b * d / 2.0, a * b * c / 6.0];
        Taps { first: self.first[axis] + sample / stride - 1, cubic, fraction }
    }
}

/// Where `position_m` lies on an axis of `grid`, in samples, kept within it.
pub(crate) fn clamped_index(grid: &Grid, axis: usize, position_m: f64) -> f64 {
    grid.index_at(axis, position_m).clamp(0.0, (grid.shape[axis] - 1) as f64)
}

pub(crate) fn overlap(a: &Window, b: &Window) -> Option<Window> {
    let both = [0, 1, 2].map(|i| a[i].start.max(b[i].start)..a[i].end.min(b[i].end));
    both.iter().all(|range| !range.is_empty()).then_some(both)
}

pub(crate) fn shape_of(window: &Window) -> [usize; 3] {
    [0, 1, 2].map(|axis| window[axis].len())
}
