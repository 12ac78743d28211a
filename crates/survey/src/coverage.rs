//! Fits a model to a survey: its extent, its image's extent and its map projection.

use crate::{Model, Notes, Samples, Span, Survey, limits};
use anyhow::Result;
use echolith_grid::{Grid, Volume, cells_of};

impl Model {
    /// Makes the outputs name the shots' map projection, if the velocity names none.
    pub fn adopt_projection(&mut self, survey: &Survey) -> Result<()> {
        if self.map_lines.is_empty() {
            self.map_lines = survey.map_lines()?;
        }
        Ok(())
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
        for (value, cell) in values.iter_mut().zip(cells_of(&wider.whole())) {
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
