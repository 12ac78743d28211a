//! `output.like`: an image on the grid of another volume, with its trace headers.

use crate::frame::dot;
use crate::{Model, Span, VelocityKind, VelocitySpec, limits};
use anyhow::{Result, ensure};
use echolith_grid::{Grid, Volume, sinc_taps};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::Path;

const SINC_RADIUS: usize = 4;
/// Positions that differ by less than this share of a cell count as the same.
const SLACK: f64 = 1e-2;

/// The geometry of a volume, without its samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputGeometry {
    /// A model with the volume's grid and headers, and no values.
    pub geometry: Model,
}

impl OutputGeometry {
    /// Reads the headers as `velocity` has its own read. `in_time`, the last axis is in seconds.
    pub fn load(path: &Path, velocity: &VelocitySpec, in_time: bool) -> Result<Self> {
        let spec = VelocitySpec {
            file: path.into(),
            kind: if in_time { VelocityKind::Rms } else { VelocityKind::Interval },
            bytes: velocity.bytes.clone(),
            ..VelocitySpec::default()
        };
        Ok(Self { geometry: Model::load_geometry(&spec)? })
    }

    pub fn grid(&self) -> Grid {
        self.geometry.file_grid
    }

    /// The size of what [`Self::resample`] returns.
    pub fn resampled_bytes(&self) -> usize {
        size_of::<f32>() * self.grid().cells()
    }

    fn place_in(&self, model: &Model, [x, y]: [usize; 2]) -> [f64; 2] {
        let grid = self.grid();
        let own_m = [grid.position_m(0, x), grid.position_m(1, y)];
        model.frame.to_model(self.geometry.frame.to_world(own_m))
    }

    /// The grid in `model` to compute on. It has the volume's own samples if their axes are parallel,
    /// and otherwise covers them at their closer spacing. `in_time`, it has the model's depths.
    pub fn grid_in(&self, model: &Model, in_time: bool) -> Result<Grid> {
        let (own, bounds) = (self.grid(), model.velocity.grid);
        let [last_x, last_y] = [own.shape[0] - 1, own.shape[1] - 1];
        let corners =
            [[0, 0], [last_x, 0], [0, last_y], [last_x, last_y]].map(|at| self.place_in(model, at));
        let mut grid = bounds;
        for &axis in bounds.axes().iter().filter(|&&axis| axis < 2 || !in_time) {
            let (span, step_m) = match axis {
                2 => (Span { low: own.origin_m[2], high: own.end_m()[2] }, own.spacing_m[2]),
                _ => (corners.iter().map(|at| at[axis]).collect(), self.step_along(model, axis)),
            };
            let steps = |at_m: f64| (at_m - span.low) / step_m;
            // Room to interpolate at the edges of a turned volume, and between those of one line.
            let room = if axis < 2 { SINC_RADIUS as f64 } else { 0.0 };
            let first = (steps(bounds.origin_m[axis]) - SLACK).ceil().max(-room);
            let last = (steps(bounds.end_m()[axis]).min(steps(span.high) + room) + SLACK).floor();
            ensure!(
                last > first && first <= steps(span.high) && last >= 0.0,
                "it spans {}, and misses the velocity, which spans {}",
                self.geometry.frame.describe_extent(&own),
                model.frame.describe_extent(&bounds)
            );
            grid.origin_m[axis] = span.low + first * step_m;
            (grid.spacing_m[axis], grid.shape[axis]) = (step_m, (last - first) as usize + 1);
        }
        ensure!(bounds.is_3d() || !own.is_3d(), "it is a cube, and the velocity is a line");
        limits::check_grid("on this grid the image", grid.shape.map(|count| count as f64))?;
        Ok(grid)
    }

    fn step_along(&self, model: &Model, axis: usize) -> f64 {
        let own = self.grid();
        let own_axes = 0..own.axes().len() - 1;
        let is_parallel = |&a: &usize| {
            dot(self.geometry.frame.axes[a], model.frame.axes[axis]).abs() > 1.0 - 1e-7
        };
        let closest_m = own_axes.clone().map(|a| own.spacing_m[a]).fold(f64::MAX, f64::min);
        own_axes.clone().find(is_parallel).map_or(closest_m, |a| own.spacing_m[a])
    }

    /// Moves `image`, which is in the frame of `model` and has the volume's vertical step, to the
    /// volume's grid. What it does not reach is zero. It allocates only the result.
    pub fn resample(&self, model: &Model, image: &Volume) -> Volume {
        let (own, from) = (self.grid(), image.grid);
        let shift = ((from.origin_m[2] - own.origin_m[2]) / own.spacing_m[2]).round();
        let taps = |axis: usize, at_m: f64| -> Vec<(usize, f32)> {
            let last = (from.shape[axis] - 1) as f64;
            let position = from.index_at(axis, at_m);
            if last == 0.0 {
                return vec![(0, 1.0)];
            } else if !(-SLACK..=last + SLACK).contains(&position) {
                return Vec::new();
            } else if (position - position.round()).abs() < SLACK {
                return vec![(position.round() as usize, 1.0)];
            }
            let taps = sinc_taps(position, SINC_RADIUS);
            taps.map(|(at, weight)| (at.clamp(0.0, last) as usize, weight)).collect()
        };
        let mut volume = Volume::zeros(own);
        volume.values.par_chunks_mut(own.shape[2]).enumerate().for_each(|(index, column)| {
            let [x_m, y_m] = self.place_in(model, [index / own.shape[1], index % own.shape[1]]);
            let in_y = taps(1, y_m);
            for (x, along_x) in taps(0, x_m) {
                for &(y, along_y) in &in_y {
                    let samples = image.column(x, y).iter().skip(-shift as usize);
                    let pairs = column.iter_mut().skip(shift as usize).zip(samples);
                    pairs.for_each(|(sum, value)| *sum += along_x * along_y * value);
                }
            }
        });
        volume
    }
}
