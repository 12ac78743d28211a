//! The velocity model, and grids laid over it.

use crate::bins::Bins;
use crate::lists::per_axis;
use crate::{Samples, WorldTransform, limits};
use anyhow::{Context, Result, bail, ensure};
use echolith_grid::{Grid, Volume};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A velocity model and its place in the world.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// The velocity in m/s, finite and within the range of rocks and fluids.
    pub velocity: Volume<Samples>,
    /// The file's own grid, which that of `velocity` may go beyond or end above.
    pub file_grid: Grid,
    /// The time axis, if the velocities are RMS.
    pub times: Option<TimeAxis>,
    pub frame: WorldTransform,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    /// The traces of a SEG-Y velocity, whose headers the outputs repeat.
    pub(crate) bins: Option<Bins>,
    /// What an input's text header says of the map projection, which the outputs repeat.
    pub(crate) map_lines: Vec<String>,
    /// The depth of time zero in a time image, where that is not the velocity's top.
    pub time_datum_m: Option<f64>,
    /// What reading or extending the velocity took at most, besides the result.
    pub(crate) scratch_bytes: usize,
}

impl Model {
    /// Checks a velocity in m/s that a program hands over. Its coordinates are the world's.
    pub fn from_velocity(velocity: Volume) -> Result<Self> {
        let Grid { origin_m, spacing_m, shape: shape @ [nx, ny, nz] } = velocity.grid;
        limits::check_grid("the model", shape.map(|count| count as f64))?;
        ensure!(
            nx > 1 && ny > 0 && nz > 1 && nx * ny * nz == velocity.values.len(),
            "the model has the shape {shape:?} and {} values; it needs one for each sample, and at \
             least two samples in x and in depth",
            velocity.values.len()
        );
        ensure!(
            spacing_m.iter().all(|step_m| limits::STEPS_M.contains(step_m))
                && origin_m.iter().all(|at_m| at_m.abs() < limits::MAX_COORDINATE_M)
                && (ny > 1 || origin_m[1] == 0.0),
            "the model's spacing is {spacing_m:?} m and its origin {origin_m:?} m; each step must lie \
             between 1e-6 and 1e6, the origin within 1e9 of zero, and in 2-D its y at zero"
        );
        let is_wrong = |&value: &f32| !limits::VELOCITIES_M_S.contains(&value.into());
        if let Some(first) = velocity.values.iter().position(is_wrong) {
            bail!(
                "the velocity is {} at sample {:?}, and must lie between 50 and 10000 m/s",
                velocity.values[first],
                [first / nz / ny, first / nz % ny, first % nz]
            );
        }
        Ok(Self::from_volume(velocity))
    }

    /// As [`Self::from_velocity`], without the checks.
    pub fn from_volume(velocity: Volume) -> Self {
        let ignores_y = !velocity.grid.is_3d();
        let frame =
            WorldTransform { origin_m: [0.0; 2], axes: crate::frame::WORLD_AXES, ignores_y };
        let velocity = Volume { grid: velocity.grid, values: Samples::Own(velocity.values) };
        Self {
            file_grid: velocity.grid,
            velocity,
            times: None,
            frame,
            files: Vec::new(),
            bins: None,
            map_lines: Vec::new(),
            time_datum_m: None,
            scratch_bytes: 0,
        }
    }

    /// The memory that it holds, counting a velocity that it shares with other processes.
    pub fn held_bytes(&self) -> usize {
        let headers = self.bins.as_ref().map_or(0, |bins| size_of_val(&bins.traces[..]));
        headers + size_of_val(&self.velocity.values[..])
    }

    /// The most memory that loading it and [`Self::extend_to`] took, with what it holds.
    pub fn loading_bytes(&self) -> usize {
        let cut_off = self.file_grid.cells().saturating_sub(self.velocity.values.len());
        self.held_bytes() + size_of::<f32>() * cut_off + self.scratch_bytes
    }

    pub fn change_velocity(&mut self, change: impl FnOnce(&mut Volume)) {
        let values = std::mem::take(&mut self.velocity.values).into_vec();
        let mut velocity = Volume { grid: self.velocity.grid, values };
        change(&mut velocity);
        self.velocity = Volume { grid: velocity.grid, values: Samples::Own(velocity.values) };
    }

    /// The image grid: `own`, or one of `spacing_m` that starts where it does.
    pub fn output_grid(&self, own: Grid, spacing_m: Option<&[f64]>) -> Result<Grid> {
        let Some(spacing_m) = spacing_m else { return Ok(own) };
        let wanted = per_axis("output.spacing", spacing_m, own.is_3d())?;
        let (mut grid, mut shape) = (own, [1.0; 3]);
        for &axis in own.axes() {
            let step = wanted[axis].context("output.spacing lacks an axis")?;
            ensure!(step.is_finite() && step > 0.0, "output.spacing must be positive, not {step}");
            // A fitted spacing is a hair off the round number that users know it by.
            let ratio = own.spacing_m[axis] / step;
            let is_divisor = self.bins.is_some() && (ratio / ratio.round() - 1.0).abs() < 1e-4;
            let ratio = if is_divisor { ratio.round() } else { ratio };
            grid.spacing_m[axis] = if is_divisor { own.spacing_m[axis] / ratio } else { step };
            shape[axis] = ((own.shape[axis] - 1) as f64 * ratio + 1e-6).floor() + 1.0;
            ensure!(shape[axis] > 1.0, "output.spacing of {step} m is wider than the model");
        }
        limits::check_grid("with this output.spacing the image", shape)?;
        Ok(Grid { shape: shape.map(|count| count as usize), ..grid })
    }
}

/// The two-way times of RMS velocities. The model's grid holds nominal depths from the datum down, so that stations and apertures are
/// judged as in any other model. This turns them back into times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TimeAxis {
    pub(crate) first_s: f64,
    pub(crate) step_s: f64,
}

impl TimeAxis {
    /// The model's `grid`, with its third axis in seconds.
    pub fn of(&self, mut grid: Grid) -> Grid {
        (grid.origin_m[2], grid.spacing_m[2]) = (self.first_s, self.step_s);
        grid
    }
}
