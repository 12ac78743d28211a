//! One shot's misfit in one stage of an inversion, and its gradient.

use crate::misfit::{Comparison, ComparisonSettings, Misfit, MisfitTerms, Score};
use crate::records::{Physics, mute_ends_s, tapers, trace_weights};
use crate::vectors::divided;
use echolith_grid::{AnyVolume, Gather, Point, Traces, distance_m};
use echolith_imaging::{
    Acoustics, Band, BornOperator, Error, LOW_PASS_END, Model, Patch, SlownessChange, Wavelet,
    low_pass, peak_of, ramp,
};
use echolith_wave::Propagator;
use serde::{Deserialize, Serialize};

/// The periods from the direct wave's peak at which its weight begins to rise, and is whole.
const DIRECT_WAVE: [f64; 2] = [0.5, 1.5];

/// With fewer of the wavelet's wavelengths of fixed layer below a station, its first arrival is that
/// of the rock beneath.
const LEAST_CLEARANCE: f64 = 0.5;

/// Where the wavelet is weaker than this share of a stage's strongest waves, no estimated source can
/// bring it up to the records without bringing up its errors too.
const LEAST_COVERAGE: f64 = 0.1;

/// How every shot's misfit is measured.
#[derive(Clone, Serialize, Deserialize)]
pub struct MisfitConfig {
    pub misfit: Misfit,
    pub estimates_source: bool,
    /// No velocity that is tried exceeds this.
    pub fastest_m_s: f64,
    /// For each column of the velocity, how many samples from the top are fixed.
    pub fixed_top: Vec<u32>,
    /// The weight of the wave that goes straight from station to station in that layer.
    pub direct_wave_weight: f64,
}

/// What one stage fits, and how.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Fit {
    /// Of its low-pass.
    pub corner_hz: f64,
    /// If it fits by transport, and not by the job's own misfit: the longest delay that it looks for.
    pub transport_s: Option<f64>,
    /// The offsets and the record times that count, if not all.
    pub offsets_m: Option<[f64; 2]>,
    pub times_s: Option<[f64; 2]>,
}

impl Fit {
    pub fn up_to(corner_hz: f64) -> Self {
        Self { corner_hz, ..Self::default() }
    }

    /// For the user.
    pub fn name(&self) -> String {
        let how = self.transport_s.map(|delay_s| format!(", by transport over {delay_s:.2} s"));
        format!("{} Hz{}", self.corner_hz, how.unwrap_or_default())
    }
}

/// The band of one stage.
pub struct Stage {
    pub fit: Fit,
    /// The job's physics, with the wavelet low-passed and the band cut to suit.
    pub physics: Physics,
    /// The share of the wavelet's energy that the low-pass leaves.
    pub energy_share: f64,
    /// About when the wavelet begins, before the low-pass spreads it.
    onset_s: f64,
    /// Its dominant period, likewise.
    whole_period_s: f64,
    /// The job's wavelet, and the peak of its spectrum's energy after the low-pass.
    whole: Wavelet,
    peak_energy: f64,
}

impl Stage {
    /// A stage keeps its first grids, so they leave room for the velocity to fall to this share.
    pub const SLOWEST_SHARE: f64 = 0.85;

    pub fn new(job: &Physics, fit @ Fit { corner_hz, .. }: Fit) -> Self {
        let wavelet = Wavelet::LowPassed { whole: Box::new(job.wavelet.clone()), corner_hz };
        // The band ends where the low-pass does.
        let max_hz = job.max_hz.min(LOW_PASS_END * corner_hz / Band { max_hz: 1.0 }.top_hz());
        let passed = job.energies().map(|(hz, energy)| energy * low_pass(hz, corner_hz).powi(2));
        let whole = job.energies().map(|(_, energy)| energy);
        Self {
            fit,
            physics: Physics { wavelet, max_hz, ..job.clone() },
            energy_share: divided(passed.clone().sum(), whole.sum()),
            onset_s: job.onset_s(),
            whole_period_s: job.dominant_hz().recip(),
            whole: job.wavelet.clone(),
            peak_energy: passed.fold(0.0, f64::max),
        }
    }

    /// How well the wavelet covers a frequency, from 0 to 1.
    fn coverage(&self, hz: f64) -> f64 {
        let energy = self.whole.spectrum(hz).norm_sqr();
        divided(energy, energy + LEAST_COVERAGE.powi(2) * self.peak_energy)
    }
}

/// The misfit and the gradient of any shot, at one trial velocity.
pub struct FwiObjective<'a> {
    stage: &'a Stage,
    start_velocity: &'a AnyVolume,
    acoustics: Acoustics<'a>,
    change: Vec<f32>,
    misfit_config: &'a MisfitConfig,
    fastest_m_s: f64,
    period_s: f64,
}

impl<'a> FwiObjective<'a> {
    /// The objective at `velocity`, in a stage that began at the model `stage_start`.
    pub fn new(
        stage: &'a Stage,
        stage_start: &Model<'a>,
        velocity: &[f32],
        misfit_config: &'a MisfitConfig,
    ) -> Result<Self, Error> {
        let first = stage_start.velocity;
        let squared_slowness = |&velocity: &f32| f64::from(velocity).powi(-2);
        let difference = |(now, first)| (squared_slowness(now) - squared_slowness(first)) as f32;
        Ok(Self {
            stage,
            start_velocity: first,
            acoustics: stage.physics.acoustics(stage_start)?.allowing_slower(Stage::SLOWEST_SHARE),
            change: velocity.iter().zip(first.values.iter()).map(difference).collect(),
            misfit_config,
            fastest_m_s: misfit_config.fastest_m_s.max(peak_of(&first.values).into()),
            period_s: stage.physics.dominant_hz().recip(),
        })
    }

    /// The score, and the misfit's derivative by the squared slowness as the patch's image. The
    /// diagnostics are the illumination, and a count of the traces that skip a cycle.
    pub fn gradient(
        &self,
        propagator: &mut Propagator,
        mut gather: Gather,
        with_diagnostics: bool,
    ) -> Result<Option<(Score, Patch)>, Error> {
        let Some((born, comparison)) = self.open(propagator, &mut gather)? else { return Ok(None) };
        let (modelled, state) = born.forward_store(propagator)?;
        let MisfitTerms { score, derivative, .. } = comparison.compare(modelled, with_diagnostics);
        Ok(Some((score, born.jacobian_adjoint(state, derivative, with_diagnostics)?)))
    }

    /// The score; the recorded traces as they are compared; and the modelled ones likewise.
    pub fn inspect(
        &self,
        propagator: &mut Propagator,
        mut gather: Gather,
    ) -> Result<Option<(Score, Gather, Traces)>, Error> {
        let Some((born, comparison)) = self.open(propagator, &mut gather)? else { return Ok(None) };
        let compared = comparison.compare(born.forward(propagator)?, false);
        gather.traces.values = comparison.observed;
        let fitted = Traces { samples: gather.traces.samples, values: compared.fitted };
        Ok(Some((compared.score, gather, fitted)))
    }

    /// The shot's operator and its prepared records; None if it has nothing to compare.
    fn open(
        &self,
        propagator: &Propagator,
        gather: &mut Gather,
    ) -> Result<Option<(BornOperator, Comparison)>, Error> {
        if gather.traces.values.iter().all(|&value| value == 0.0) {
            return Ok(None);
        }
        let Stage { fit, ref physics, onset_s, .. } = *self.stage;
        // An estimated source would take up the delays that transport is to find.
        let estimates_source = self.misfit_config.estimates_source && fit.transport_s.is_none();
        let (unit, mute_ends_s) = (peak_of(&gather.traces.values).into(), mute_ends_s(gather));
        // The estimated source takes this filter in, as it would any other.
        let covered = |hz| if estimates_source { self.stage.coverage(hz) } else { 1.0 };
        physics.prepare(
            gather,
            unit,
            |hz| low_pass(hz, fit.corner_hz) * covered(hz),
            self.start_velocity,
        );
        let change = SlownessChange {
            values: &self.change,
            fastest_m_s: self.fastest_m_s,
            is_as_modelled: false,
        };
        let born = BornOperator::after_change(
            change,
            &self.acoustics,
            gather,
            physics.conditioning.band_hz,
            propagator,
        )?;
        Ok(born.map(|born| {
            let settings = ComparisonSettings {
                misfit: fit.transport_s.map_or(self.misfit_config.misfit, |_| Misfit::Transport),
                estimates_source,
                balances: physics.conditioning.balance,
                is_3d: self.start_velocity.grid.is_3d(),
                period_s: self.period_s,
                longest_delay_s: fit.transport_s.unwrap_or(self.period_s),
            };
            let mut trace_weights = trace_weights(gather, born.cell_m());
            let mut weights = physics.weights(gather, self.start_velocity);
            self.soften_direct_wave(gather, &mut weights);
            let mut tapers = tapers(gather, &mute_ends_s, self.period_s, onset_s);
            self.apply_windows(gather, &mut trace_weights, &mut tapers);
            (born, Comparison::new(settings, gather, &trace_weights, tapers, weights))
        }))
    }

    /// Leaves out the traces beyond the stage's offsets, and fades the rest over half a period inside
    /// the ends of its times.
    fn apply_windows(&self, gather: &Gather, trace_weights: &mut [f64], tapers: &mut Traces) {
        let Fit { offsets_m, times_s, .. } = self.stage.fit;
        for (trace, (weight, taper)) in trace_weights.iter_mut().zip(tapers.iter_mut()).enumerate()
        {
            *weight *= f64::from(
                offsets_m.is_none_or(|[near, far]| (near..=far).contains(&gather.offset_m(trace))),
            );
            let Some([first_s, last_s]) = times_s else { continue };
            for (value, sample) in taper.iter_mut().zip(0..) {
                let time_s = gather.starts_s[trace] + f64::from(sample) * gather.interval_s;
                *value *=
                    ramp((time_s - first_s).min(last_s - time_s), 0.0, self.period_s / 2.0) as f32;
            }
        }
    }

    /// Weighs down the wave that stays in the fixed layer, which says nothing of the rest. It is the
    /// strongest, and the most sensitive to the stations, so its errors would be fitted first.
    fn soften_direct_wave(&self, gather: &Gather, weights: &mut Traces) {
        let MisfitConfig { fixed_top, direct_wave_weight, .. } = self.misfit_config;
        let grid = &self.start_velocity.grid;
        let fixed_slowness = |at: Point| {
            let ([x, y, _], velocity_m_s) = (grid.nearest(at), self.start_velocity.at(at));
            let free_from_m = grid.position_m(2, fixed_top[x * grid.shape[1] + y] as usize);
            let clearance_m = LEAST_CLEARANCE * velocity_m_s * self.stage.whole_period_s;
            (free_from_m - at[2] >= clearance_m).then(|| velocity_m_s.recip())
        };
        let Some(at_source) = fixed_slowness(gather.source_m) else { return };
        let stations = gather.receivers_m.iter().zip(&gather.starts_s);
        for (weights, (&receiver_m, start_s)) in weights.iter_mut().zip(stations) {
            let Some(at_receiver) = fixed_slowness(receiver_m) else { continue };
            let peak_s = self.stage.physics.conditioning.fired_s
                + distance_m(gather.source_m, receiver_m) * at_source.midpoint(at_receiver);
            for (weight, sample) in weights.iter_mut().zip(0..) {
                let time_s = start_s + f64::from(sample) * gather.interval_s;
                let periods = (time_s - peak_s).abs() / self.period_s;
                if periods < DIRECT_WAVE[1] {
                    let rise = ramp(periods, DIRECT_WAVE[0], DIRECT_WAVE[1]);
                    *weight *= (rise + (1.0 - rise) * direct_wave_weight) as f32;
                }
            }
        }
    }
}
