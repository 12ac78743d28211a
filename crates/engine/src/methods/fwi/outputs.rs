//! The files that an inversion leaves in its output folder.

use crate::inputs::AsRead;
use crate::job::Job;
use crate::outputs::{self, gather_panel, provenance, write_whole};
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::{Gather, Traces, Volume};
use echolith_imaging::peak_of;
use echolith_inversion::{FwiConfig, Misfit};
use echolith_picture::draw_figure;
use std::path::{Path, PathBuf};

/// More than a picture can tell apart.
const MOST_TRACES: usize = 1000;

/// The result, or that of so many `stages`.
pub fn velocity_path(job: &Job, stages: Option<usize>) -> PathBuf {
    let name = stages.map_or("velocity.sgy".into(), |count| format!("velocity-stage-{count}.sgy"));
    job.output.dir.join(name)
}

/// Writes a velocity that so many stages have made at `path`, and its picture beside it.
pub fn write_velocity(
    setup @ Setup { job, inputs, .. }: &Setup,
    config: &FwiConfig,
    as_read: &AsRead,
    (velocity, stages): (Volume, usize),
    path: &Path,
) -> Result<Volume> {
    let velocity = as_read.on_file_grid(inputs, velocity);
    let bands_hz: Vec<_> = config.stages[..stages].iter().map(|it| it.corner_hz).collect();
    let is_plain = config.misfit_config.misfit == Misfit::LeastSquares;
    let misfit = if is_plain { "least squares" } else { "correlation" };
    let first = if config.stages[0].transport_s.is_some() { "transport, then " } else { "" };
    let source = if config.misfit_config.estimates_source { "estimated" } else { "as given" };
    let mut description = provenance(job, "velocity in m/s, by full-waveform inversion");
    description.push(format!("Stages {bands_hz:?} Hz, of up to {} iterations", config.iterations));
    description
        .push(format!("Misfit {first}{misfit}, source {source}, bounds {:?}", config.bounds_m_s));
    let title = match bands_hz.last() {
        Some(hz) => format!("Velocity after the stage of {hz} Hz"),
        None => "The first velocity, since the inversion is taken back".into(),
    };
    outputs::write_velocity(setup, &velocity, path, &title, description).map(|()| velocity)
}

/// A shot as it was compared, the traces that were set against it, and the difference.
pub fn draw_shot(job: &Job, title: &str, mut observed: Gather, mut fitted: Traces) -> Result<()> {
    let stride = fitted.count().div_ceil(MOST_TRACES);
    observed.starts_s = observed.starts_s.into_iter().step_by(stride).collect();
    for traces in [&mut observed.traces, &mut fitted] {
        traces.values = traces.iter().step_by(stride).flatten().copied().collect();
    }
    let difference = observed.traces.values.iter().zip(&fitted.values).map(|(a, b)| a - b);
    let difference = Traces { values: difference.collect(), ..fitted };
    // The direct wave is clipped, so that reflections show.
    let clip = 0.05 * f64::from(peak_of(&observed.traces.values));
    let shown =
        [("Recorded", observed.traces.clone()), ("Modelled", fitted), ("Difference", difference)];
    let panels = shown.map(|(name, traces)| {
        observed.traces = traces;
        gather_panel(name, &observed).colour_range(-clip, clip).aspect(1.4)
    });
    write_whole(&job.output.dir.join("shot.png"), &draw_figure(title, &[panels.into()]))
}
