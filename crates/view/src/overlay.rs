//! The job's velocity at the samples of another volume.

use crate::dataset::{Dataset, SliceWindow};
use crate::geometry::{Geometry, WorldPosition};
use crate::scaling::Scaling;
use anyhow::{Context, Result, ensure};

/// A job publishes no more.
const MOST_SAMPLES: usize = 1 << 21;

pub struct Overlay {
    pub range: [f64; 2],
    placement: WorldPosition,
    /// The first depth, and the step.
    depths_m: [f64; 2],
    shape: [usize; 3],
    values: Vec<f32>,
}

impl Overlay {
    pub fn new(mut velocity: Dataset) -> Result<Self> {
        let Geometry { axes, placement, .. } = &velocity.geometry;
        let (shape, depths_m) =
            (axes.each_ref().map(|axis| axis.count), [axes[2].first, axes[2].step]);
        let placement = placement.context("the velocity has no coordinates")?;
        ensure!(shape.iter().product::<usize>() <= MOST_SAMPLES, "the velocity is too large");
        let mut values = Vec::new();
        for at in 0..shape[0] {
            let cut = SliceWindow { axes: [1, 2], window: [0..shape[1], 0..shape[2]], at };
            values.extend(velocity.read(&cut, [shape[1], shape[2]], Scaling::default())?);
        }
        Ok(Self { range: velocity.range, placement, depths_m, shape, values })
    }

    /// Whether a volume is in depth, has coordinates, and has its middle in the model.
    pub fn suits(&self, geometry: &Geometry) -> bool {
        let [a, b, _] = geometry.axes.each_ref().map(|axis| (axis.count - 1) as f64 / 2.0);
        geometry.is_in_depth()
            && self.cell(geometry, [a, b, 0.0]).is_some_and(|at| self.holds(at, 2))
    }

    fn cell(&self, geometry: &Geometry, [a, b, sample]: [f64; 3]) -> Option<[f64; 3]> {
        let [a, b] = self.placement.position(geometry.placement?.world_m([a, b]));
        let depth_m = geometry.axes[2].first + sample * geometry.axes[2].step;
        Some([a, b, (depth_m - self.depths_m[0]) / self.depths_m[1]])
    }

    /// Thinning may have cut up to a step off the far edges.
    fn holds(&self, at: [f64; 3], axes: usize) -> bool {
        (0..axes).all(|axis| (-1.0..=self.shape[axis] as f64).contains(&at[axis]))
    }

    /// The velocity at a position in the samples of `geometry`; NaN outside the model.
    pub fn at(&self, geometry: &Geometry, position: [f64; 3]) -> f32 {
        let Some(at) = self.cell(geometry, position).filter(|&at| self.holds(at, 3)) else {
            return f32::NAN;
        };
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let last = self.shape[axis] - 1;
            let at = at[axis].clamp(0.0, last as f64);
            let (before, share) = (at as usize, (at - at as usize as f64) as f32);
            [(before, 1.0 - share), (last.min(before + 1), share)]
        });
        let mut sum = 0.0;
        for (x, x_share) in xs {
            for (y, y_share) in ys {
                let column = &self.values[(x * self.shape[1] + y) * self.shape[2]..];
                sum += x_share * y_share * (zs[0].1 * column[zs[0].0] + zs[1].1 * column[zs[1].0]);
            }
        }
        sum
    }
}
