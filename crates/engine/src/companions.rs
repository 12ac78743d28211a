//! The volumes that an interpreter may want beside the image, on its grid.

use crate::inputs::Inputs;
use crate::job::Job;
use crate::outputs::{provenance, write_whole};
use crate::setup::Setup;
use anyhow::Result;
use echolith_farm::Array;
use echolith_grid::{AnyVolume, Gather, Grid, Interpolation, Regrid, Volume};
use echolith_imaging::{Midpoints, peak_of};
use echolith_picture::{Palette, draw_volume};
use std::ops::Range;

const VELOCITY: &str = "image-velocity";
const ILLUMINATION: &str = "illumination";
/// The partial stacks, and their weights.
const PARTS: [[&str; 2]; 3] =
    [["near", "near weight"], ["middle", "middle weight"], ["far", "far weight"]];

/// Each one's file, and whether the job asks for it.
pub fn files(job: &Job) -> impl Iterator<Item = (String, bool)> {
    let parts = PARTS.map(|[name, _]| (name, job.output.partial_stacks));
    let all = parts
        .into_iter()
        .chain([(VELOCITY, job.output.velocity), (ILLUMINATION, job.output.illumination)]);
    all.map(|(name, is_wanted)| (format!("{name}.sgy"), is_wanted))
}

/// What writing them takes, beside the image and the stack.
pub fn writing_bytes(Setup { job, inputs, .. }: &Setup) -> u64 {
    let bytes = 2 * crate::units::float_bytes(inputs.output_grid.cells()) + inputs.writing_bytes();
    if files(job).any(|it| it.1) { bytes } else { 0 }
}

/// The image of some offsets.
#[derive(Clone)]
pub struct PartialStack {
    names: [&'static str; 2],
    offsets_m: Range<f64>,
}

impl PartialStack {
    pub fn all(inputs: &Inputs) -> Vec<Self> {
        let ranges =
            inputs.middle_offsets_m.into_iter().flat_map(|[a, b]| [0.0..a, a..b, b..f64::MAX]);
        PARTS.into_iter().zip(ranges).map(|(names, offsets_m)| Self { names, offsets_m }).collect()
    }

    /// Its image, and the weights that even it out.
    pub fn arrays(&self, image: &Grid, weights: &Grid) -> [Array; 2] {
        [Array::new(self.names[0], image.shape), Array::weight(self.names[1], weights.shape)]
    }

    pub fn traces(&self, gather: &Gather) -> Gather {
        gather.part(|trace| self.offsets_m.contains(&gather.offset_m(trace)))
    }

    pub fn midpoints(&self, all: &Midpoints) -> Midpoints {
        all.within(&self.offsets_m)
    }

    pub fn write(&self, setup: &Setup, image: &Volume) -> Result<()> {
        let span = setup.inputs.survey.tally().offset_m;
        let [low, high] = [self.offsets_m.start.max(span.low), self.offsets_m.end.min(span.high)];
        write(
            setup,
            self.names[0],
            &format!("Offsets of {low:.0} to {high:.0} m"),
            image,
            Palette::Amplitude,
        )
    }
}

fn write(
    Setup { job, inputs, .. }: &Setup,
    name: &str,
    title: &str,
    volume: &Volume,
    palette: Palette,
) -> Result<()> {
    let path = job.output.dir.join(name).with_extension("sgy");
    let mut description = provenance(job, &format!("{} of a migration", name.replace('-', " ")));
    description.push(title.into());
    description.extend(inputs.describe(job));
    let like =
        inputs.like.as_ref().map(|like| (&like.geometry, like.resample(&inputs.model, volume)));
    let (model, volume) = like.as_ref().map_or((&inputs.model, volume), |it| (it.0, &it.1));
    match inputs.is_in_time {
        true => model.write_time_volume(&path, volume, &description)?,
        false => model.write_volume(&path, volume, &description)?,
    }
    let axis = if inputs.is_in_time { "Time (s)" } else { "Depth (m)" };
    write_whole(&path.with_extension("png"), &draw_volume(volume, title, axis, palette))
}

fn on_image_grid(inputs: &Inputs, volume: &AnyVolume) -> Volume {
    Regrid::new(volume.grid, inputs.output_grid, Interpolation::Linear)
        .apply(&volume.values, |it| it)
}

/// Writes the migration's velocity, if the job asks. For one in time it is RMS.
pub fn write_velocity(
    setup @ Setup { job, inputs, .. }: &Setup,
    velocity: &AnyVolume,
) -> Result<()> {
    let title = if inputs.is_in_time { "RMS velocity, in m/s" } else { "Velocity, in m/s" };
    match job.output.velocity {
        true => write(setup, VELOCITY, title, &on_image_grid(inputs, velocity), Palette::Velocity),
        false => Ok(()),
    }
}

/// Writes what the image was evened out by, as a share of its highest, if the job asks.
pub fn write_illumination(
    setup @ Setup { job, inputs, .. }: &Setup,
    weights: &Volume,
) -> Result<()> {
    if !job.output.illumination {
        return Ok(());
    }
    let (mut volume, peak) = (on_image_grid(inputs, weights), peak_of(&weights.values));
    volume.values.iter_mut().for_each(|it| *it = it.max(0.0) / peak);
    write(setup, ILLUMINATION, "Illumination, as a share of its highest", &volume, Palette::Count)
}
