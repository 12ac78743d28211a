//! The slowest and fastest velocity in coarse bins of a model, from which shots are planned.

use echolith_grid::{AnyVolume, Window, cells_of};
use rayon::prelude::*;

/// The most bins of columns, and of depths. Planning a shot looks at each bin under it, so these
/// bound the time to plan.
const MOST_COLUMN_BINS: f64 = 1024.0;
const MOST_DEPTH_BINS: usize = 64;

const NO_RANGE: [f32; 2] = [f32::MAX, 0.0];

fn widen([low, high]: [f32; 2], other: [f32; 2]) -> [f32; 2] {
    [if other[0] < low { other[0] } else { low }, if other[1] > high { other[1] } else { high }]
}

#[derive(Clone)]
pub struct VelocityBounds {
    /// The samples along each side of a bin.
    bin: [usize; 3],
    top_m: f64,
    thickness_m: f64,
    /// By x, y and depth.
    ranges_m_s: Vec<Vec<Vec<[f32; 2]>>>,
    pub slowest_m_s: f64,
}

/// The slowest and fastest velocity in slabs of one thickness. The first and the last go on.
pub struct Slabs {
    pub top_m: f64,
    pub thickness_m: f64,
    pub ranges_m_s: Vec<[f32; 2]>,
}

impl VelocityBounds {
    pub fn new(velocity: &AnyVolume) -> Self {
        let (grid, shape) = (velocity.grid, velocity.grid.shape);
        let along = if grid.is_3d() { MOST_COLUMN_BINS.sqrt() } else { MOST_COLUMN_BINS } as usize;
        let bin = [
            shape[0].div_ceil(along),
            shape[1].div_ceil(along),
            shape[2].div_ceil(MOST_DEPTH_BINS),
        ];
        let from = |axis: usize, first: usize| first..shape[axis].min(first + bin[axis]);
        let ranges_in = |x: usize, y: usize| {
            let mut by_depth = vec![NO_RANGE; shape[2]];
            for [x, y, _] in cells_of(&[from(0, x), from(1, y), 0..1]) {
                let pairs = by_depth.iter_mut().zip(velocity.column(x, y));
                pairs.for_each(|(range, &value)| *range = widen(*range, [value; 2]));
            }
            // A slab reaches down to the first sample of the next.
            let slab = |top: usize| &by_depth[top..shape[2].min(top + bin[2] + 1)];
            let tops = (0..shape[2]).step_by(bin[2]);
            tops.map(|top| slab(top).iter().copied().fold(NO_RANGE, widen)).collect()
        };
        let xs = (0..shape[0]).into_par_iter().step_by(bin[0]);
        let ranges_m_s: Vec<Vec<Vec<_>>> =
            xs.map(|x| (0..shape[1]).step_by(bin[1]).map(|y| ranges_in(x, y)).collect()).collect();
        let [slowest_m_s, _] = ranges_m_s.iter().flatten().flatten().copied().fold(NO_RANGE, widen);
        let (top_m, thickness_m) = (grid.origin_m[2], bin[2] as f64 * grid.spacing_m[2]);
        Self { bin, top_m, thickness_m, ranges_m_s, slowest_m_s: slowest_m_s.into() }
    }

    /// Bounds on the velocity in the columns of `window`.
    pub fn under(&self, window: &Window) -> Slabs {
        let bins = |a: usize| window[a].start / self.bin[a]..window[a].end.div_ceil(self.bin[a]);
        let mut ranges_m_s = vec![NO_RANGE; self.ranges_m_s[0][0].len()];
        for column in self.ranges_m_s[bins(0)].iter().flat_map(|row| &row[bins(1)]) {
            ranges_m_s.iter_mut().zip(column).for_each(|(all, &own)| *all = widen(*all, own));
        }
        Slabs { top_m: self.top_m, thickness_m: self.thickness_m, ranges_m_s }
    }
}

impl Slabs {
    pub fn index_at(&self, depth_m: f64) -> usize {
        (((depth_m - self.top_m) / self.thickness_m) as usize).min(self.ranges_m_s.len() - 1)
    }

    pub fn range_m_s(&self, top_m: f64, bottom_m: f64) -> [f64; 2] {
        let slabs = &self.ranges_m_s[self.index_at(top_m)..=self.index_at(bottom_m)];
        slabs.iter().copied().fold(NO_RANGE, widen).map(f64::from)
    }
}
