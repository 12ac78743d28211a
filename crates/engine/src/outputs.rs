//! The files that methods leave in the output folder.

use crate::job::Job;
use crate::setup::Setup;
use anyhow::{Context, Result, ensure};
use echolith_formats::PendingFile;
use echolith_grid::{Gather, Traces, Volume, cells_of};
use echolith_picture::{Axis, Palette, Panel, draw_figure, draw_volume};
use echolith_survey::Model;
use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};

pub const OFFSET_GATHERS: &str = "gathers.sgy";
pub const ANGLE_GATHERS: &str = "angle-gathers.sgy";
/// The folder for the images of single shots.
pub const SHOT_IMAGES: &str = "shot-images";

/// The file appears whole or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let pending = PendingFile::create(path)?;
    pending.file().write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
    pending.commit()
}

/// Opens the text header of every output.
pub fn provenance(job: &Job, what: &str) -> Vec<String> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let velocity = match (&job.velocity.profile, job.has_velocity()) {
        (Some(_), _) => "from its profile".into(),
        (None, true) => name(&job.velocity.file),
        (None, false) => "from a semblance scan".into(),
    };
    vec![first_line(what), format!("Job {}, velocity {velocity}", name(&job.path))]
}

pub fn first_line(what: &str) -> String {
    format!("echolith {}: {what}", env!("CARGO_PKG_VERSION"))
}

/// Draws how a `velocity` differs from the job's own, which has its grid.
pub fn draw_update(Setup { job, inputs, .. }: &Setup, mut velocity: Volume) -> Result<()> {
    let first = &*inputs.model.velocity.values;
    velocity.values.iter_mut().zip(first).for_each(|(value, first)| *value -= first);
    let title = "Change from the first velocity, in m/s";
    let picture = draw_volume(&velocity, title, "Depth (m)", Palette::Amplitude);
    write_whole(&job.output.dir.join("update.png"), &picture)
}

/// Writes a velocity and its picture. `description` opens with its [`provenance`].
pub fn write_velocity(
    Setup { job, inputs, .. }: &Setup,
    velocity: &Volume,
    path: &Path,
    title: &str,
    mut description: Vec<String>,
) -> Result<()> {
    description.extend(inputs.describe(job));
    inputs.model.write_volume(path, velocity, &description)?;
    let picture = draw_volume(velocity, title, "Depth (m)", Palette::Velocity);
    write_whole(&path.with_extension("png"), &picture)
}

/// How an image's text header names it.
#[derive(Clone, Copy)]
pub struct ImageLabel {
    pub title: &'static str,
    /// What its values are with `migrate.raw`.
    pub raw: &'static str,
}

impl ImageLabel {
    /// Writes `image.sgy` and `image.png`, of so many `shots`. Returns the image as it was written.
    pub fn write_image(self, setup: &Setup, image: Volume, shots: usize) -> Result<Volume> {
        let Setup { job, inputs, observer } = setup;
        if image.values.iter().all(|&value| value == 0.0) {
            observer.warn(
                "the image is zero everywhere; the traces may be empty, muted away or over before \
                 any wave arrives, or propagation.aperture_m may miss every output column",
            );
        }
        let is_reciprocal = inputs.survey.reciprocal_shots().is_some();
        let what = if is_reciprocal { "receivers' gathers" } else { "shots" };
        let shots = format!("{} {what}", shots + inputs.stacked_before.len());
        let (model, image) = match &inputs.like {
            Some(like) => (&like.geometry, like.resample(&inputs.model, &{ image })),
            None => (&inputs.model, image),
        };
        self.write(setup, model, &image, &job.output.dir.join("image.sgy"), &shots)?;
        Ok(image)
    }

    /// If the job asks for this shot's own image, has `make` make it and writes it. A failure here is
    /// no reason to lose the shot.
    pub fn write_shot_image(
        self,
        setup: &Setup,
        shot: usize,
        make: impl FnOnce() -> Result<Volume>,
    ) {
        let Setup { job, inputs, observer } = setup;
        let write = || {
            let (image, number) = (make()?, inputs.survey.summary(shot).number);
            let folder = job.output.dir.join(SHOT_IMAGES);
            if image.values.is_empty() {
                return Ok(());
            }
            std::fs::create_dir_all(&folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
            let (path, shots) = (shot_image_path(job, number), format!("Shot {number} alone"));
            self.write(setup, &inputs.model, &image, &path, &shots)
        };
        if job.cluster.shot_image_every.is_some_and(|every| shot.is_multiple_of(every)) {
            write().unwrap_or_else(|error| observer.warn(format!("{error:#}")));
        }
    }

    /// Writes an image and its picture. It is in the frame of `model`, and takes its trace headers.
    pub fn write(
        self,
        Setup { job, inputs, .. }: &Setup,
        model: &Model,
        image: &Volume,
        path: &Path,
        shots: &str,
    ) -> Result<()> {
        ensure!(
            image.values.iter().all(|value| value.is_finite()),
            "the stack is beyond the range of 32-bit floats"
        );
        let mut description = provenance(job, self.title);
        description.push(format!("{shots}, aperture {} m", inputs.aperture_m));
        description.push(match job.migrate.raw {
            true => format!("Raw: {}", self.raw),
            false => "Zero phase: a step up in velocity is a positive peak".into(),
        });
        description.extend(inputs.describe(job));
        let write = || match inputs.is_in_time {
            true => model.write_time_volume(path, image, &description),
            false => model.write_volume(path, image, &description),
        };
        let title = format!("{}{}", self.title, if job.migrate.raw { ", raw" } else { "" });
        let axis = if inputs.is_in_time { "Time (s)" } else { "Depth (m)" };
        let (written, picture) =
            rayon::join(write, || draw_volume(&lit_part(image), &title, axis, Palette::Amplitude));
        written?;
        write_whole(&path.with_extension("png"), &picture)
    }
}

pub fn shot_image_path(job: &Job, number: usize) -> PathBuf {
    job.output.dir.join(SHOT_IMAGES).join(format!("{number:06}.sgy"))
}

/// Each curve has a name, and goes on from the iteration at which the one before ended.
pub fn draw_misfits<'a>(
    job: &Job,
    label: &str,
    curves: impl IntoIterator<Item = (String, &'a [f64])>,
) -> Result<()> {
    let (mut plot, mut first) = (Panel::plot("", "Iteration", label).logarithmic().aspect(0.4), 0);
    for (name, values) in curves {
        plot = plot.line(&name, (first..).zip(values).map(|(at, &value)| [at as f64, value]));
        first += values.len() - 1;
    }
    write_whole(&job.output.dir.join("misfit.png"), &draw_figure("Misfit", &[vec![plot]]))
}

/// The columns that some shot lit, so that a few shots on a large model still fill the picture.
fn lit_part(image: &Volume) -> Cow<'_, Volume> {
    let [planes, rows, depths] = image.grid.shape;
    let is_lit = |&[x, y, _]: &[usize; 3]| image.column(x, y).iter().any(|&value| value != 0.0);
    let around = cells_of(&[0..planes, 0..rows, 0..1])
        .filter(is_lit)
        .map(|[x, y, _]| [x..x + 1, y..y + 1, 0..depths])
        .reduce(|a, b| {
            [0, 1, 2].map(|axis| a[axis].start.min(b[axis].start)..a[axis].end.max(b[axis].end))
        });
    match around.map(|window| (image.grid.part(&window), window)) {
        Some((grid, window))
            if 3 * grid.cells() < 2 * image.grid.cells() && grid.is_3d() == image.grid.is_3d() =>
        {
            let values =
                cells_of(&window).map(|cell| image.values[image.grid.index(cell)]).collect();
            Cow::Owned(Volume { grid, values })
        }
        _ => Cow::Borrowed(image),
    }
}

/// Traces on one axis of record time, whatever their delays.
pub fn gather_panel(title: &str, gather: &Gather) -> Panel {
    let first_s = gather.starts_s.iter().copied().reduce(f64::min).unwrap_or(0.0);
    let samples = gather.traces.samples;
    let shift =
        |start_s: &f64| (((start_s - first_s) / gather.interval_s).round() as usize).min(samples);
    let longest = samples + gather.starts_s.iter().map(shift).max().unwrap_or(0);
    let mut aligned = Traces::zeros(gather.traces.count().max(1), longest);
    for ((to, from), start_s) in aligned.iter_mut().zip(gather.traces.iter()).zip(&gather.starts_s)
    {
        to[shift(start_s)..][..samples].copy_from_slice(from);
    }
    let across = Axis::new("Trace", 1.0, 1.0, aligned.count());
    let down = Axis::new("Record time (s)", first_s, gather.interval_s, longest);
    Panel::section(title, &aligned.values, across, down, Palette::Amplitude)
}
