//! The files that an inversion leaves in its output folder.

use crate::inputs::AsRead;
use crate::job::Job;
use crate::outputs::{self, gather_panel, provenance, write_whole};
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::{Gather, Traces, Volume};
use echolith_imaging::peak_of;
use echolith_inversion::{FwiConfig, FwiState, Misfit};
use echolith_picture::draw_figure;
use std::path::{Path, PathBuf};

/// More than a picture can tell apart.
const MOST_TRACES: usize = 1000;

/// The result, or that of so many `stages`.
pub fn velocity_path(job: &Job, stages: Option<usize>) -> PathBuf {
    let name = stages.map_or("velocity.sgy".into(), |count| format!("velocity-stage-{count}.sgy"));
    job.output.dir.join(name)
}

/// Writes the state's velocity at `path`, and its picture beside it.
pub fn write_velocity(
    setup @ Setup { job, inputs, .. }: &Setup,
    config: &FwiConfig,
    as_read: &AsRead,
    state: &FwiState,
    path: &Path,
) -> Result<Volume> {
    let velocity = as_read.on_file_grid(inputs, state.velocity());
    let bands_hz: Vec<_> = config.stages[..state.stage].iter().map(|it| it.corner_hz).collect();
    let misfit = match config.misfit_config.misfit {
        Misfit::LeastSquares => "least squares",
        Misfit::Correlation => "correlation",
        Misfit::Transport => "transport",
    };
    let first = if config.stages[0].transport_s.is_some() { "transport, then " } else { "" };
    let source = if config.misfit_config.estimates_source { "estimated" } else { "as given" };
    let mut description = provenance(job, "velocity in m/s, by full-waveform inversion");
    description.push(format!("Stages {bands_hz:?} Hz, of up to {} iterations", config.iterations));
    description
        .push(format!("Misfit {first}{misfit}, source {source}, bounds {:?}", config.bounds_m_s));
    let title = format!("Velocity after the stage of {} Hz", bands_hz[bands_hz.len() - 1]);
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
