//! Thinned copies of what a job is making, as SEG-Y, bounded in size and in the time that they take.

use super::Live;
use crate::outputs::provenance;
use crate::setup::Setup;
use anyhow::Result;
use echolith_farm::{Array, Stack};
use echolith_grid::{AnyVolume, Grid, Volume};
use echolith_survey::OffsetGathers;
use echolith_view::published;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// A preview may have an eighth of its volume's samples, within these bounds.
const SAMPLES: [usize; 2] = [1 << 20, 16 << 20];
/// The image, its illumination and the velocity, and two more while one of them is smoothed.
const VOLUMES_AT_ONCE: u64 = 5;
/// After a preview, none is made for this many times as long as it took, or until the job is twice
/// as old if that is sooner, within the bounds below.
const PAUSE_FACTOR: u32 = 100;
const PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(1800)];

fn most_samples(grid: &Grid) -> usize {
    (grid.cells() / 8).clamp(SAMPLES[0], SAMPLES[1])
}

/// The memory that rank 0 takes to preview an image on `grid`.
pub fn preview_bytes(grid: &Grid) -> u64 {
    VOLUMES_AT_ONCE * (size_of::<f32>() * thinned_image(grid).cells()) as u64
}

/// Every so-manyth sample along the first `axes`, to leave at most `most` or a single column.
fn thinned(grid: &Grid, axes: usize, most: usize) -> Grid {
    let with_stride = |stride: usize| {
        let mut thin = *grid;
        for axis in (0..axes).filter(|&axis| grid.shape[axis] > 1) {
            // A 3-D grid stays one.
            let stride = stride.min(grid.shape[axis] - 1);
            thin.spacing_m[axis] *= stride as f64;
            thin.shape[axis] = grid.shape[axis].div_ceil(stride);
        }
        thin
    };
    let longest = grid.shape.into_iter().fold(1, usize::max);
    let fitting = (1..longest).map(with_stride).find(|thin| thin.cells() <= most);
    fitting.unwrap_or_else(|| with_stride(longest))
}

/// Whole traces, since leaving out depths would alias the wavelet.
fn thinned_image(grid: &Grid) -> Grid {
    thinned(grid, 2, most_samples(grid))
}

fn nearest(grid: &Grid, axis: usize, at_m: f64) -> usize {
    let index = ((at_m - grid.origin_m[axis]) / grid.spacing_m[axis]).round() as usize;
    index.min(grid.shape[axis] - 1)
}

/// The nearest samples of `volume`, on `grid`.
pub fn sampled(volume: &AnyVolume, grid: Grid) -> Volume {
    let indices = [0, 1, 2].map(|axis| {
        let index = |cell| nearest(&volume.grid, axis, grid.position_m(axis, cell));
        (0..grid.shape[axis]).map(index).collect::<Vec<_>>()
    });
    let mut values = Vec::with_capacity(grid.cells());
    for &x in &indices[0] {
        for column in indices[1].iter().map(|&y| volume.column(x, y)) {
            values.extend(indices[2].iter().map(|&z| column[z]));
        }
    }
    Volume { grid, values }
}

/// When the next preview may be made.
pub struct Pace {
    began: Instant,
    due: Cell<Instant>,
}

impl Pace {
    pub fn new() -> Self {
        let began = Instant::now();
        Self { began, due: Cell::new(began + PAUSE[0]) }
    }
}

impl Live<'_> {
    fn when_due(&self, preview: impl FnOnce() -> Result<()>) {
        let (started, Pace { began, due }) = (Instant::now(), &self.pace);
        if started >= due.get() {
            (self.status.warn_once)(preview());
            let pause = (PAUSE_FACTOR * started.elapsed()).min(began.elapsed());
            due.set(Instant::now() + pause.clamp(PAUSE[0], PAUSE[1]));
        }
    }

    /// An inversion's velocity, on any grid in the model's frame. Call it as often as you like.
    pub fn show_model(&self, velocity: &Volume) {
        self.when_due(|| {
            let thin = sampled(velocity, thinned(&velocity.grid, 3, most_samples(&velocity.grid)));
            self.write(published::CURRENT_MODEL, "the current velocity", &velocity.grid, &thin)
        });
    }

    /// An image in depth, on any grid in the model's frame. Call it as often as you like.
    pub fn show_image(&self, image: &Volume) {
        self.when_due(|| {
            let thin = sampled(image, thinned_image(&image.grid));
            self.write(published::IMAGE, "the current image", &image.grid, &thin)
        });
    }

    /// Has `write` preview a migration's sum over `shots`, if that is due. It is told what that is.
    pub fn show_stack(&self, shots: usize, write: impl FnOnce(&str) -> Result<()>) {
        let is_news = self.status.edit(|status| {
            shots != status.shots.previewed && shots + status.shots.failed < status.shots.total
        });
        if is_news {
            self.when_due(|| {
                let all = self.setup.inputs.survey.shot_count();
                write(&format!("the stack of {shots} of {all} shots"))?;
                self.status.edit(|status| status.shots.previewed = shots);
                Ok(())
            });
        }
    }

    /// RMS velocities are in time, and overlay nothing.
    pub(super) fn write_velocity(&self) {
        let model = &self.setup.inputs.model;
        if model.times.is_none() {
            let grid = &model.velocity.grid;
            let thin = sampled(&model.velocity, thinned(grid, 3, SAMPLES[0]));
            (self.status.warn_once)(self.write(
                published::VELOCITY,
                "the job's velocity",
                grid,
                &thin,
            ));
        }
    }

    /// Of an array on the image's grid, the columns that a preview shows.
    pub fn thinned(&self, stack: &Stack, array: Array) -> Volume {
        let full = self.setup.inputs.output_grid;
        let grid = thinned_image(&full);
        let [xs, ys] = [0, 1].map(|axis| {
            (0..grid.shape[axis]).map(move |i| nearest(&full, axis, grid.position_m(axis, i)))
        });
        let columns: Vec<_> = xs.flat_map(|x| ys.clone().map(move |y| [x, y])).collect();
        Volume { grid, values: stack.columns(array, &columns) }
    }

    /// `image` is [`Self::thinned`].
    pub fn write_image(&self, image: &Volume, what: &str) -> Result<()> {
        self.write(published::IMAGE, what, &self.setup.inputs.output_grid, image)
    }

    /// Some of `all` the offset gathers, whose traces are in `stack`.
    pub fn write_gathers(&self, stack: &Stack, all: OffsetGathers, what: &str) -> Result<()> {
        let Some(array) = self.setup.inputs.gathers.offset_array(all.grid) else { return Ok(()) };
        let stride = (array.bytes() / size_of::<f32>()).div_ceil(SAMPLES[0]);
        let (kept, bins) = ((0..all.cells.len()).step_by(stride), all.offsets_m.len());
        let cells: Vec<_> = kept.clone().map(|gather| all.cells[gather]).collect();
        let traces = kept.flat_map(|gather| gather * bins..(gather + 1) * bins);
        let values = stack.columns(array, &traces.map(|trace| [trace, 0]).collect::<Vec<_>>());
        let contents = OffsetGathers { cells: &cells, values: &values, ..all };
        let description = provenance(&self.setup.job, &format!("a preview of gathers of {what}"));
        let path = self.folder.join(published::GATHERS);
        self.setup.inputs.model.write_gathers(&path, &contents, &description)
    }

    fn write(&self, name: &str, what: &str, full: &Grid, thin: &Volume) -> Result<()> {
        let Setup { job, inputs, .. } = self.setup;
        let is_in_time = name == published::IMAGE && inputs.is_in_time;
        let description = provenance(job, &format!("a preview of {what}"));
        inputs.model.write_thinned(&self.folder.join(name), full, thin, is_in_time, &description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn previews_are_bounded_and_keep_whole_traces() {
        let grid = |shape| Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape };
        assert_eq!(thinned_image(&grid([767, 1, 251])), grid([767, 1, 251]));
        for shape in [[4000, 3000, 1500], [200_000, 1, 900], [90_000, 2, 900], [130, 130, 100]] {
            let thin = thinned_image(&grid(shape));
            assert!(thin.cells() <= most_samples(&grid(shape)), "{thin:?}");
            assert!(4 * thin.cells() > most_samples(&grid(shape)), "{thin:?}");
            assert_eq!((thin.shape[2], thin.is_3d()), (shape[2], shape[1] > 1));
        }
    }
}
