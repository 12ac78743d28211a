//! The even lattice of a tomography's gathers, and which of their traces the survey really fills.

use crate::details::steps;
use crate::inputs::{Inputs, by_offset};
use crate::job::{Along, Job};
use anyhow::Result;
use echolith_farm::{Array, Stack};
use echolith_grid::{Gather, Grid, cells_of, is_live};
use echolith_imaging::Gathers;
use echolith_kirchhoff::spacing_m;
use echolith_survey::Notes;
use echolith_tomography::{Azimuths, Problem};
use serde::{Deserialize, Serialize};

/// By default gathers lie this many dominant wavelengths apart, on a line and in a cube; but there are
/// at most so many along an axis.
const WAVELENGTHS_APART: [f64; 2] = [0.7, 1.0];
const MOST_ALONG: [f64; 2] = [400.0, 40.0];
/// Sparse shots widen the bins, but leave so many over all offsets, and over an offset as long as the
/// image is deep. Shallow events reach no further.
const FEWEST_BINS: [f64; 2] = [7.0, 5.5];
const MOMENTS: [&str; 3] = ["azimuth cosines", "azimuth sines", "squared offsets"];

/// Its grid has a sample for each gather, and along the last axis one for each bin.
#[derive(Serialize, Deserialize)]
pub struct Lattice {
    pub grid: Grid,
}

impl Lattice {
    /// Covers the midpoints with gathers, and gives those to `inputs`.
    pub fn lay_out(job: &Job, inputs: &mut Inputs, notes: &mut Notes) -> Result<Self> {
        let (image, tally) = (inputs.output_grid, inputs.survey.tally());
        let (kind, mut grid) = (usize::from(image.is_3d()), image);
        let wavelength_m = Problem::wavelength_m(&inputs.model.velocity, inputs.period_s());
        let [xs, ys] = [0, 1].map(|axis| {
            let span = tally.midpoints_m[axis];
            let usual_m =
                (WAVELENGTHS_APART[kind] * wavelength_m).max(span.width() / MOST_ALONG[kind]);
            let step_m = job.gathers.every_m.map_or(usual_m, |it| Along::both(it)[axis]);
            let stride = ((step_m / image.spacing_m[axis]).round() as usize).max(1);
            let [first, last] = [span.low, span.high].map(|at_m| image.nearest([at_m; 3])[axis]);
            let samples = (first + (last - first) % stride / 2..=last).step_by(stride);
            grid.origin_m[axis] = image.position_m(axis, first + (last - first) % stride / 2);
            grid.spacing_m[axis] *= stride as f64;
            grid.shape[axis] = samples.clone().count();
            samples
        });
        let columns = xs.flat_map(|x| ys.clone().map(move |y| [x, y])).collect();
        // Bins twice as wide as the shots are apart leave no gaps between their midpoints.
        let sources_m: Vec<_> =
            inputs.survey.summaries().iter().map(|it| [it.source_m[0], it.source_m[1]]).collect();
        let apart_m =
            (0..=kind).filter_map(|axis| spacing_m(&sources_m, axis, 0.02 * wavelength_m));
        let depth_m = image.end_m()[2] - inputs.stations_m();
        let widest_m = (tally.offset_m.width() / FEWEST_BINS[0]).min(depth_m / FEWEST_BINS[1]);
        let least_m = (2.0 * apart_m.fold(0.0, f64::max)).min(widest_m);
        let gathers = by_offset(job, inputs, columns, least_m)?;
        grid.shape[2] = gathers.bins;
        notes.assume(format!(
            "tomography picks gathers {} m apart, with offsets in steps of {} m (gathers.every_m, \
             gathers.offsets_m)",
            steps(&grid.spacing_m[..=kind]),
            steps(&[gathers.offset_step_m]),
        ));
        inputs.gathers.offsets = gathers;
        Ok(Self { grid })
    }

    pub fn array(&self) -> Array {
        Array::weight("midpoints", self.grid.shape)
    }

    /// Adds the live traces of some `shots` to the gathers nearest their midpoints, and to the azimuths.
    pub fn count(&self, bins: &Gathers, shots: &[Gather], stack: &mut Stack) {
        let (mut counts, mut azimuths) = (vec![0.0; self.grid.cells()], Azimuths::default());
        for shot @ Gather { source_m, receivers_m, traces, .. } in shots {
            for (trace, at_m) in
                receivers_m.iter().enumerate().filter(|it| is_live(traces.trace(it.0)))
            {
                let Some(bin) = bins.bin_of(shot.offset_m(trace)) else { continue };
                let [x, y, _] = self.grid.nearest([0, 1, 2].map(|a| source_m[a].midpoint(at_m[a])));
                counts[self.grid.index([x, y, bin])] += 1.0;
                azimuths.add([0, 1].map(|axis| at_m[axis] - source_m[axis]));
            }
        }
        stack.add_patch(self.array(), &self.grid.whole(), &counts);
        MOMENTS.into_iter().zip(azimuths.moments).for_each(|(name, it)| stack.add_scalar(name, it));
    }

    /// From the sum of [`Self::count`]: whether each trace has midpoints at its gather, or on both
    /// sides of it. Any other holds only the arcs of distant traces. Also returns the azimuths.
    pub fn take_coverage(&self, stack: &mut Stack) -> (Vec<bool>, Azimuths) {
        let (grid, counts) = (self.grid, stack.take(self.array()));
        let is_covered = |cell: [usize; 3]| {
            let has = |axis: usize, by: isize| {
                let mut other = cell;
                other[axis] = cell[axis].wrapping_add_signed(by);
                other[axis] < grid.shape[axis] && counts[grid.index(other)] > 0.0
            };
            has(0, 0) || (0..2).any(|a| (has(a, -1) || has(a, -2)) && (has(a, 1) || has(a, 2)))
        };
        let moments = MOMENTS.map(|name| stack.scalar(name));
        (cells_of(&grid.whole()).map(is_covered).collect(), Azimuths { moments })
    }
}
