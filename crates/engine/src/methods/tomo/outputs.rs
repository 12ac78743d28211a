//! The files that a tomography leaves in its output folder.

use super::Root;
use super::scan::Scan;
use crate::gathers::ImageGathers;
use crate::job::Job;
use crate::outputs::{ImageLabel, draw_update, provenance, write_velocity, write_whole};
use crate::results::{OutputFiles, files_in};
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::Volume;
use echolith_picture::{Axis, Marker, Palette, Panel, draw_figure};
use echolith_survey::Model;
use echolith_tomography::Moveout;
use std::path::PathBuf;

/// A file's title ends in "tomography", by which it is known again.
const MIGRATION: &str = "Kirchhoff depth migration for tomography";
const IMAGE: &str = "tomo-image.sgy";
const GATHERS: &str = "tomo-gathers.sgy";
const SEMBLANCE: &str = "semblance.sgy";
const GATHERS_DRAWN: usize = 4;

pub fn files(job: &Job) -> OutputFiles {
    let path = |name: &str| job.output.dir.join(name);
    let is_of_iteration = |name: &str| {
        let number =
            name.strip_prefix("velocity-iteration-").and_then(|it| it.strip_suffix(".sgy"));
        number.is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let mut volumes: Vec<_> = ["velocity.sgy", IMAGE, GATHERS].map(path).into();
    volumes.extend((0..=job.tomo.iterations).map(|it| iteration_path(job, it)));
    volumes.extend((!job.has_velocity()).then(|| path(SEMBLANCE)));
    let mut leftovers = files_in(&job.output.dir, is_of_iteration);
    leftovers.push(path(SEMBLANCE));
    OutputFiles {
        volumes,
        are_drawn: true,
        pictures: vec!["update.png"],
        leftovers,
        replaces_inputs: false,
    }
}

fn iteration_path(job: &Job, iteration: usize) -> PathBuf {
    job.output.dir.join(format!("velocity-iteration-{iteration:02}.sgy"))
}

fn write(
    setup: &Setup,
    root: &Root,
    velocity: Volume,
    iteration: usize,
    path: PathBuf,
) -> Result<Volume> {
    let velocity = root.as_read.on_file_grid(&setup.inputs, velocity);
    let title = format!("Velocity after {iteration} iteration(s) of tomography");
    let mut description = provenance(&setup.job, "velocity in m/s, by tomography");
    description.push(title.clone());
    write_velocity(setup, &velocity, &path, &title, description).map(|()| velocity)
}

pub fn write_iteration(
    setup: &Setup,
    root: &Root,
    velocity: &Volume,
    iteration: usize,
) -> Result<()> {
    write(setup, root, velocity.clone(), iteration, iteration_path(&setup.job, iteration)).map(drop)
}

pub fn write_result(
    setup: &Setup,
    root: &Root,
    velocity: Volume,
    iterations: usize,
) -> Result<Volume> {
    draw_update(setup, velocity.clone())?;
    write(setup, root, velocity, iterations, setup.job.output.dir.join("velocity.sgy"))
}

/// Writes the latest image and gathers, and draws some of those under the first, which are kept in
/// `before`.
pub fn write_migration(
    setup @ Setup { job, inputs, .. }: &Setup,
    (image, gathers): (&Volume, &ImageGathers),
    moveouts: &[Moveout],
    before: &mut Vec<Vec<f32>>,
) -> Result<()> {
    let shots = format!("{} shots", inputs.survey.shot_count());
    ImageLabel { title: MIGRATION, raw: "" }.write(
        setup,
        &inputs.model,
        image,
        &job.output.dir.join(IMAGE),
        &shots,
    )?;
    let path = job.output.dir.join(GATHERS);
    gathers.write(setup, &path, MIGRATION)?;

    let (count, [top_m, step_m]) =
        (moveouts.len(), [image.grid.origin_m[2], image.grid.spacing_m[2]]);
    let drawn = GATHERS_DRAWN.min(count);
    let chosen = (1..=drawn).map(|it| it * count / (drawn + 1));
    let chosen: Vec<_> =
        chosen.filter_map(|it| Some((gathers.iter().nth(it)?, &moveouts[it]))).collect();
    if before.is_empty() {
        *before = chosen.iter().map(|((_, traces), _)| traces.to_vec()).collect();
    }
    let first = chosen
        .iter()
        .zip(&*before)
        .map(|(((column, _), _), it)| gathers.panel((*column, it), "Before: ", drawn));
    let latest = chosen.iter().map(|&(gather, moveout)| {
        let offset_m = inputs.gathers.offsets.first_offset_m;
        let picks = moveout.picks.iter().map(|it| [offset_m, top_m + it.place * step_m]);
        gathers.panel(gather, "After: ", drawn).points("", Marker::Small, picks)
    });
    let png =
        draw_figure("Gathers before and after tomography", &[first.collect(), latest.collect()]);
    write_whole(&path.with_extension("png"), &png)
}

/// Writes the semblance as a gather whose traces are velocities, and draws the picks on it.
pub fn write_scan(
    Setup { job, inputs, .. }: &Setup,
    Scan { semblance, picks, datum_m }: &Scan,
) -> Result<()> {
    let (Volume { grid, values }, path) = (&semblance.0, job.output.dir.join(SEMBLANCE));
    let mut description = provenance(job, "semblance, for tomography");
    description.push("Each trace's X is its RMS velocity, in m/s".into());
    description.extend(inputs.describe(job));
    let mut model = Model::from_volume(Volume { grid: *grid, values: Vec::new() });
    model.time_datum_m = Some(*datum_m);
    model.write_time_volume(&path, &semblance.0, &description)?;
    let across =
        Axis::new("RMS velocity (m/s)", grid.origin_m[0], grid.spacing_m[0], grid.shape[0]);
    let down = Axis::new("Two-way time (s)", 0.0, grid.spacing_m[2], grid.shape[2]);
    let panel = Panel::section("", values, across, down, Palette::Velocity)
        .colour_label("Semblance")
        .line("Picks", picks.iter().map(|&[time_s, m_s]| [m_s, time_s]));
    write_whole(&path.with_extension("png"), &draw_figure("Semblance", &[vec![panel]]))
}
