//! Image gathers as results: their gain, their files and pictures, and how flat they are.

use crate::details::Details;
use crate::driver::Driver;
use crate::inputs::Inputs;
use crate::outputs::{ANGLE_GATHERS, OFFSET_GATHERS, provenance, write_whole};
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::{AnyVolume, Volume};
use echolith_picture::{Axis, Palette, Panel, draw_figure};
use echolith_survey::{GatherKey, OffsetGathers};
use echolith_tomography::{Flatness, Moveout, Timeline};
use rayon::prelude::*;
use serde_json::{Value, json};
use std::path::Path;

/// Of more, a picture shows this many, and a migration measures that many; evenly spread.
const MOST_DRAWN: usize = 12;
const MOST_MEASURED: usize = 48;
const PANELS_A_ROW: usize = 4;

/// The job's gathers of one kind.
pub struct ImageGathers<'a> {
    inputs: &'a Inputs,
    key: GatherKey,
    /// The middles of the bins, and the step between them.
    middles: Vec<f64>,
    step: f64,
    /// By position, then bin, then depth.
    pub values: Vec<f32>,
}

/// For `check`.
pub fn details(Inputs { gathers, .. }: &Inputs) -> Details {
    let (count, bins) = (gathers.offsets.columns.len(), gathers.offsets.bins);
    let angles = gathers.angles.as_ref().map_or(0, |it| it.middles_deg.len());
    let kinds = [(bins, "offsets"), (angles, "angles")].into_iter().filter(|it| it.0 > 0);
    let kinds: Vec<_> = kinds.map(|(bins, name)| format!("{bins} {name}")).collect();
    let row = (count > 0).then(|| ("gathers", format!("{count}, of {}", kinds.join(" and "))));
    let json = json!({ "gathers": count, "gather_offsets": bins, "gather_angles": angles });
    Details::new(json, Vec::from_iter(row))
}

pub fn describe_flatness(flatness: &Flatness) -> String {
    let Flatness { semblance, events, velocity_error, .. } = *flatness;
    let (percent, way) =
        (100.0 * velocity_error.abs(), if velocity_error < 0.0 { "low" } else { "high" });
    match events {
        0 => format!("semblance {semblance:.3}"),
        _ if percent < 0.05 => {
            format!("semblance {semblance:.3}; {events} events are flat on the whole")
        }
        _ => format!(
            "semblance {semblance:.3}; by {events} events, the velocity is {percent:.1}% too {way}"
        ),
    }
}

pub fn flatness_json(
    &Flatness { semblance, events, velocity_error, residual_s }: &Flatness,
) -> Value {
    json!({
        "semblance": semblance,
        "events": events,
        "velocity_error_percent": (events > 0).then_some(100.0 * velocity_error),
        "residual_moveout_s": (events > 0).then_some(residual_s),
    })
}

impl<'a> ImageGathers<'a> {
    pub fn by_offset(inputs: &'a Inputs, values: Vec<f32>) -> Self {
        let bins = &inputs.gathers.offsets;
        let middles = (0..bins.bins).map(|bin| bins.offset_m(bin)).collect();
        Self { inputs, key: GatherKey::Offset, middles, step: bins.offset_step_m, values }
    }

    /// From the sums by subsurface offset.
    pub fn by_angle(Setup { job, inputs, .. }: &'a Setup, rings: &[f32]) -> Option<Self> {
        let angles = inputs.gathers.angles.as_ref()?;
        let (middles, step) = (angles.middles_deg.clone(), angles.step_deg);
        let values = angles.subsurface.to_angles(
            rings,
            &inputs.output_grid,
            (&middles, step),
            job.migrate.raw,
        );
        Some(Self { inputs, key: GatherKey::AngleInDegrees, middles, step, values })
    }

    fn samples_each(&self) -> usize {
        (self.middles.len() * self.inputs.output_grid.shape[2]).max(1)
    }

    /// Each gather's column of the image, and its traces.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ([usize; 2], &[f32])> {
        self.inputs
            .gathers
            .offsets
            .columns
            .iter()
            .copied()
            .zip(self.values.chunks(self.samples_each()))
    }

    pub fn described(&self) -> OffsetGathers<'_> {
        let Inputs { output_grid: ref grid, is_in_time, ref gathers, .. } = *self.inputs;
        let (cells, offsets_m, values) = (&gathers.offsets.columns, &self.middles, &self.values);
        OffsetGathers { grid, is_in_time, cells, key: self.key, offsets_m, values }
    }

    /// A gather takes the gain that `apply` gives its trace in the image, so that it still sums to that.
    pub fn gain(&mut self, apply: impl Fn(&mut Volume)) {
        let (image, each) = (&self.inputs.output_grid, self.samples_each());
        for (&[x, y], gather) in
            self.inputs.gathers.offsets.columns.iter().zip(self.values.chunks_mut(each))
        {
            let grid = image.part(&[x..x + 1, y..y + 1, 0..image.shape[2]]);
            let mut own = Volume { grid, values: vec![1.0; image.shape[2]] };
            apply(&mut own);
            gather.iter_mut().zip(own.values.iter().cycle()).for_each(|(value, by)| *value *= by);
        }
    }

    /// Measures each gather on those of its traces that `count`. `velocity` is the migration's, which
    /// is RMS for one in time.
    pub fn moveouts(&self, velocity: &AnyVolume, count: &[bool]) -> Vec<Moveout> {
        let (image, period_s) = (&self.inputs.output_grid, self.inputs.period_s());
        let measure = |&((column, traces), count): &(_, &[bool])| {
            if !count.contains(&true) {
                return Moveout::default();
            }
            let timeline = match self.inputs.is_in_time {
                true => Timeline::in_time(velocity, image, column, period_s),
                false => {
                    Timeline::in_depth(velocity, image, column, self.inputs.stations_m(), period_s)
                }
            };
            let offset_m =
                |bin: usize| if self.key == GatherKey::Offset { self.middles[bin] } else { 0.0 };
            let offsets_m = (0..self.middles.len()).map(|bin| count[bin].then(|| offset_m(bin)));
            Moveout::measure(&timeline, traces, &Vec::from_iter(offsets_m))
        };
        let some: Vec<_> = self.iter().zip(count.chunks(self.middles.len())).collect();
        let mut all: Vec<_> = some.par_iter().map(measure).collect();
        Moveout::weigh(&mut all);
        all
    }

    pub fn write(&self, Setup { job, inputs, .. }: &Setup, path: &Path, title: &str) -> Result<()> {
        let (count, bins, step) = (self.iter().len(), self.middles.len(), self.step);
        let mut description = provenance(job, &format!("gathers of a {title}"));
        description.push(
            match self.key {
                GatherKey::Offset => format!("{count} gathers of {bins} offsets, {step} m apart"),
                GatherKey::AngleInDegrees => {
                    format!("{count} gathers of {bins} angles, in degrees")
                }
            } + ". A bin's middle is at byte 37",
        );
        description.extend(inputs.describe(job));
        inputs.model.write_gathers(path, &self.described(), &description)
    }

    /// One gather, which is among so many in its row.
    pub fn panel(
        &self,
        (column, values): ([usize; 2], &[f32]),
        prefix: &str,
        in_row: usize,
    ) -> Panel {
        let (Inputs { model, output_grid: grid, .. }, is_offset) =
            (self.inputs, self.key == GatherKey::Offset);
        let [x, y] = model.frame.to_world([0, 1].map(|axis| grid.position_m(axis, column[axis])));
        let title = match grid.is_3d() || model.frame.is_rotated() {
            true => format!("{prefix}{x:.0}, {y:.0} m"),
            false => format!("{prefix}x = {x:.0} m"),
        };
        let label = if is_offset { "Offset (m)" } else { "Angle (degrees)" };
        let across = Axis::new(label, self.middles[0], self.step, self.middles.len());
        let label = if self.inputs.is_in_time { "Time (s)" } else { "Depth (m)" };
        let down = Axis::new(label, grid.origin_m[2], grid.spacing_m[2], grid.shape[2]);
        Panel::section(&title, values, across, down, Palette::Amplitude).aspect(0.5 * in_row as f64)
    }

    /// Writes and draws a migration's gathers, if it has any, and reports how flat they are.
    pub fn finish(&self, driver: &mut Driver, title: &str, velocity: &AnyVolume) -> Result<()> {
        let (setup, count) = (driver.setup, self.iter().len());
        if count == 0 {
            return Ok(());
        }
        let (file, key) = match self.key {
            GatherKey::Offset => (OFFSET_GATHERS, "gathers"),
            GatherKey::AngleInDegrees => (ANGLE_GATHERS, "angle_gathers"),
        };
        let path = setup.job.output.dir.join(file);
        self.write(setup, &path, title)?;
        let drawn = self.iter().step_by(count.div_ceil(MOST_DRAWN));
        let mut panels = drawn.map(|it| self.panel(it, "", count.min(PANELS_A_ROW))).peekable();
        let rows = std::iter::from_fn(|| {
            panels.peek().is_some().then(|| panels.by_ref().take(PANELS_A_ROW).collect())
        });
        let png = draw_figure("Common-image gathers", &rows.collect::<Vec<Vec<_>>>());
        write_whole(&path.with_extension("png"), &png)?;

        // Beyond the midpoints, a gather holds only the arcs of distant traces.
        let Inputs { output_grid: grid, gathers, survey, .. } = self.inputs;
        let is_lit = |gather: usize| {
            let (column, spans_m) = (gathers.offsets.columns[gather], survey.tally().midpoints_m);
            let index = |axis: usize, at_m: f64| grid.nearest([at_m; 3])[axis];
            (0..2).all(|a| {
                (index(a, spans_m[a].low)..=index(a, spans_m[a].high)).contains(&column[a])
            })
        };
        let (mut measured, bins) =
            (Vec::from_iter((0..count).filter(|&it| is_lit(it))), self.middles.len());
        measured = if measured.is_empty() { (0..count).collect() } else { measured };
        let stride = measured.len().div_ceil(MOST_MEASURED);
        let mut counts = vec![false; count * bins];
        measured.iter().step_by(stride).for_each(|it| counts[it * bins..][..bins].fill(true));
        let flatness = Flatness::of(&self.moveouts(velocity, &counts));
        setup.observer.info(format!("{file}: {}", describe_flatness(&flatness)));
        driver.findings.insert(key.into(), flatness_json(&flatness));
        Ok(())
    }
}
