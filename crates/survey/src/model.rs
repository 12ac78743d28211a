//! The velocity model, and grids laid over it.

use crate::lists::per_axis;
use crate::velocity::{Bins, TimeAxis};
use crate::{Frame, Notes, Samples, Span, Survey, limits};
use anyhow::{Context, Result, ensure};
use echolith_grid::{Grid, Volume, cells_of};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A velocity model and its place in the world.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// In m/s, finite and within the range of rocks and fluids.
    pub velocity: Volume<Samples>,
    /// The file's own grid, which that of `velocity` may go beyond or end above.
    pub file_grid: Grid,
    /// Only for RMS velocities.
    pub times: Option<TimeAxis>,
    pub frame: Frame,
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
    /// A model made in memory, whose coordinates are the world's.
    pub fn from_volume(velocity: Volume) -> Self {
        let ignores_y = !velocity.grid.is_3d();
        let frame = Frame { origin_m: [0.0; 2], axes: crate::frame::WORLD_AXES, ignores_y };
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

    /// Makes the outputs name the shots' map projection, if the velocity names none.
    pub fn adopt_projection(&mut self, survey: &Survey) -> Result<()> {
        if self.map_lines.is_empty() {
            self.map_lines = survey.map_lines()?;
        }
        Ok(())
    }

    pub fn change_velocity(&mut self, change: impl FnOnce(&mut Volume)) {
        let values = std::mem::take(&mut self.velocity.values).into_vec();
        let mut velocity = Volume { grid: self.velocity.grid, values };
        change(&mut velocity);
        self.velocity = Volume { grid: velocity.grid, values: Samples::Own(velocity.values) };
    }

    /// Repeats the samples at the edges until the model holds all of the survey's stations.
    pub fn extend_to(&mut self, survey: &Survey, notes: &mut Notes) -> Result<()> {
        let corners = || survey.summaries().iter().flat_map(|shot| [shot.low_m, shot.high_m]);
        let own = self.velocity.grid;
        let wider = covering(own, &[0, 1, 2].map(|axis| corners().map(|at| at[axis]).collect()));
        if wider == own {
            return Ok(());
        }
        limits::check_grid("the extended model", wider.shape.map(|count| count as f64))?;
        let mut values = limits::zeros("the extended model", wider.cells())?;
        for (value, cell) in values.iter_mut().zip(cells_of(&wider.shape.map(|count| 0..count))) {
            *value = self.velocity.at([0, 1, 2].map(|a| wider.position_m(a, cell[a]))) as f32;
        }
        self.scratch_bytes = self.scratch_bytes.max(size_of_val(&self.velocity.values[..]));
        self.velocity = Volume { grid: wider, values: Samples::Own(values) };
        notes.warn(format!(
            "the velocity ends short of the stations, so its edges are repeated, to span {}",
            self.frame.describe_extent(&wider)
        ));
        Ok(())
    }

    /// The file's grid, widened by whole cells if some of the survey's midpoints lie beyond it.
    pub fn imaged_grid(&self, survey: &Survey) -> Grid {
        let [xs, ys] = survey.tally().midpoints_m;
        let top_m = self.file_grid.origin_m[2];
        covering(self.file_grid, &[xs, ys, Span { low: top_m, high: top_m }])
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

/// `grid`, with as many more samples at each end as it needs to reach over `spans_m`.
fn covering(mut grid: Grid, spans_m: &[Span; 3]) -> Grid {
    for &axis in grid.axes() {
        let (Span { low, high }, step_m) = (spans_m[axis], grid.spacing_m[axis]);
        let [before, after] = [grid.origin_m[axis] - low, high - grid.end_m()[axis]]
            .map(|beyond_m| (beyond_m / step_m - 1e-6).ceil() as usize);
        grid.origin_m[axis] -= before as f64 * step_m;
        grid.shape[axis] += before + after;
    }
    grid
}
