//! What the job file's `[invert]` section comes to, given the inputs.

use crate::inputs::Inputs;
use crate::job::{Job, Optimizer, TraceSource, Windows};
use anyhow::{Result, bail, ensure};
use echolith_inversion::{Fit, FwiConfig, Misfit, MisfitConfig, Stage};
use echolith_survey::{Notes, Span};

/// The default corners, as shares of the wavelet's dominant frequency.
const BANDS: [f64; 3] = [0.5, 0.8, 1.3];
/// The longest delay that each stage of transport looks for, in periods of its corner.
const TRANSPORT_PERIODS: [f64; 2] = [4.0, 2.0];
/// The default bounds, as shares of the first velocity's lowest and highest value.
const BOUNDS: [f64; 2] = [0.7, 1.5];
/// With less than this share of the wavelet's energy, a stage would fit rounding errors.
const LEAST_ENERGY: f64 = 1e-7;

/// Never empty.
fn stages(job: &Job, inputs: &Inputs) -> Result<Vec<Stage>> {
    let physics = inputs.physics();
    let dominant_hz = physics.dominant_hz();
    ensure!(
        dominant_hz.is_finite(),
        "the wavelet has no energy below propagation.max_hz that conditioning.band_hz passes"
    );
    let has_energy = |stage: &Stage| stage.energy_share >= LEAST_ENERGY;
    let Some(bands_hz) = &job.invert.bands_hz else {
        let tidy = |hz: f64| format!("{hz:.1e}").parse().unwrap_or(hz);
        let stages =
            BANDS.iter().map(|share| Stage::new(&physics, Fit::up_to(tidy(share * dominant_hz))));
        return Ok(stages.filter(has_energy).collect());
    };
    let stages: Vec<_> = bands_hz.iter().map(|&hz| Stage::new(&physics, Fit::up_to(hz))).collect();
    match stages.iter().find(|stage| !has_energy(stage)) {
        None => Ok(stages),
        Some(Stage { fit: Fit { corner_hz, .. }, .. }) => bail!(
            "invert.bands_hz has a stage of {corner_hz} Hz, which leaves nothing of the wavelet; \
             after conditioning.band_hz its energy lies around {dominant_hz:.1} Hz"
        ),
    }
}

/// What each stage fits. Those of transport come first, in the first band.
fn fits(Job { invert: section, .. }: &Job, bands_hz: &[f64]) -> Result<Vec<Fit>> {
    let offsets_m = Windows::for_each(&section.offsets_m, "invert.offsets_m", bands_hz.len())?;
    let times_s = Windows::for_each(&section.times_s, "invert.times_s", bands_hz.len())?;
    let plain = |band: usize| Fit {
        offsets_m: offsets_m[band],
        times_s: times_s[band],
        ..Fit::up_to(bands_hz[band])
    };
    let delays = TRANSPORT_PERIODS.iter().filter(|_| section.misfit == Some(Misfit::Transport));
    let transport =
        delays.map(|periods| Fit { transport_s: Some(periods / bands_hz[0]), ..plain(0) });
    Ok(transport.chain((0..bands_hz.len()).map(plain)).collect())
}

pub fn config(
    job: &Job,
    inputs: &Inputs,
    update_mask: Vec<f32>,
    notes: &mut Notes,
) -> Result<FwiConfig> {
    let (section, velocity) = (&job.invert, &inputs.model.velocity);
    let Span { low, high } = inputs.velocity_m_per_s();
    let wide = [(BOUNDS[0] * low).max(50.0).floor(), (BOUNDS[1] * high).min(10_000.0).ceil()];
    let bounds @ [low, high] = section.bounds.unwrap_or(wide).map(|bound| bound as f32);
    let free = velocity.values.iter().zip(&update_mask).filter(|(_, free)| **free > 0.0);
    let beyond = free.filter(|(value, _)| !(low..=high).contains(*value)).count();
    if beyond > 0 {
        notes.warn(format!(
            "{beyond} of the velocity's samples lie beyond invert.bounds, and start from the bound"
        ));
    }
    let bands_hz: Vec<_> = stages(job, inputs)?.iter().map(|stage| stage.fit.corner_hz).collect();
    if section.bands_hz.is_none() {
        notes.assume(format!("the stages of an inversion are {bands_hz:?} Hz (invert.bands_hz)"));
    }
    if section.bounds.is_none() {
        notes.assume(format!("an inversion keeps between {low} and {high} m/s (invert.bounds)"));
    }
    let fixed_top = |column: &[f32]| column.iter().take_while(|&&free| free == 0.0).count() as u32;
    // Field amplitudes differ from trace to trace in ways that no acoustic wave explains.
    let usual_misfit = if inputs.is_synthetic { Misfit::LeastSquares } else { Misfit::Correlation };
    // A measured wavelet is a mean over the shots, and is refined for each.
    let is_measured = inputs.processing.as_ref().is_some_and(|it| it.source.is_estimated);
    let misfit_config = MisfitConfig {
        misfit: section.misfit.filter(|&it| it != Misfit::Transport).unwrap_or(usual_misfit),
        estimates_source: section.estimate_source.unwrap_or(is_measured),
        fastest_m_s: high.into(),
        fixed_top: update_mask.chunks(velocity.grid.shape[2]).map(fixed_top).collect(),
        direct_wave_weight: section.direct_wave_weight,
    };
    let gossips = section.optimizer == Optimizer::Gossip;
    ensure!(
        !gossips || job.cluster.traces == TraceSource::Shared,
        "with invert.optimizer = \"gossip\" each rank reads the shots that it chooses; remove cluster.traces"
    );
    Ok(FwiConfig {
        gossips,
        stages: fits(job, &bands_hz)?,
        misfit_config,
        total_variation: section.total_variation,
        iterations: section.iterations,
        bounds_m_s: bounds,
        update_mask,
        smooth_m: section.smooth_m,
        batch_shots: section
            .batch_shots
            .filter(|&count| !gossips && count < inputs.survey.shot_count()),
        seed: section.seed,
    })
}
