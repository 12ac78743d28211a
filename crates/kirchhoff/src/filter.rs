//! From a recorded trace to the copies of it that are summed, and back.
//!
//! A trace is correlated with the wavelet, given the filter that undoes the summation's own, and
//! resampled finely enough for linear interpolation. Each level is a copy with a narrower band,
//! for where the operator is too steep for the spacing of the traces (Gray, 1992).

use crate::weights::divisor_of;
use crate::{Error, Settings, ensure_at_most};
use echolith_imaging::{Band, Wavelet, ramp};
use realfft::num_complex::{Complex32, Complex64};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use std::f64::consts::TAU;
use std::sync::Arc;

/// Zeros before and after each copy, which is all that times outside the record find.
const GUARD: usize = 2;
/// A copy has this many samples in the shortest period of the band.
const SAMPLES_PER_PERIOD: f64 = 7.0;
/// An `f32` still places a time within a sixteenth of a sample.
const MOST_SAMPLES: f64 = 1e6;

/// A ghost is part of the wavelet up to this lag, in periods of the highest frequency.
pub(crate) const LONGEST_GHOST_PERIODS: f64 = 4.0;

/// The part of the filter that differs from trace to trace.
#[derive(Clone, Copy)]
pub(crate) struct TraceScaling {
    pub gain: f32,
    /// How late the source's and the receiver's ghosts are, on vertical rays.
    pub ghosts_s: [Option<f64>; 2],
}

/// The filter for traces of one length and interval.
pub(crate) struct Filter {
    /// The samples in one copy, with its guards.
    pub length: usize,
    pub levels: usize,
    pub samples_per_s: f64,
    /// The record time at which the source is taken to fire.
    delay_s: f64,
    shaping: Option<Shaping>,
}

struct Shaping {
    recorded: Transforms,
    resampled: Transforms,
    /// Each level's frequency response, at the lowest bins of either transform.
    responses: Vec<Vec<Complex32>>,
    /// Fades the end of the record, which would otherwise image as an arc.
    fade: Vec<f32>,
    period_s: f64,
}

impl Shaping {
    /// Gives a spectrum a ghost at each of `lags_s`; at the negative of a lag, correlates with it.
    fn apply_ghosts(&self, spectrum: &mut [Complex32], lags_s: impl Iterator<Item = f64>) {
        for lag_s in lags_s {
            for (bin, value) in spectrum[..self.responses[0].len()].iter_mut().enumerate() {
                *value *= (1.0
                    - Complex32::cis((-TAU * bin as f64 * lag_s / self.period_s) as f32))
                    / 2.0;
            }
        }
    }
}

struct Transforms {
    forward: Arc<dyn RealToComplex<f32>>,
    inverse: Arc<dyn ComplexToReal<f32>>,
}

impl Transforms {
    /// Plans FFTs of a fast length that is at least `samples`.
    fn new(samples: f64) -> Self {
        let lengths =
            [2, 6, 10, 18].map(|odd| odd * (samples as usize).div_ceil(odd).next_power_of_two());
        let (length, mut planner) =
            (lengths.into_iter().fold(usize::MAX, usize::min), RealFftPlanner::new());
        Self {
            forward: planner.plan_fft_forward(length),
            inverse: planner.plan_fft_inverse(length),
        }
    }

    fn spectrum(&self, values: impl Iterator<Item = f32>) -> Vec<Complex32> {
        let (mut padded, mut spectrum) =
            (self.forward.make_input_vec(), self.forward.make_output_vec());
        padded.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        self.forward.process(&mut padded, &mut spectrum).expect("the sizes are the plan's");
        spectrum
    }

    fn signal(&self, lowest: impl Iterator<Item = Complex32>) -> Vec<f32> {
        let (mut spectrum, mut values) =
            (self.inverse.make_input_vec(), self.inverse.make_output_vec());
        spectrum.iter_mut().zip(lowest).skip(1).for_each(|(slot, value)| *slot = value);
        self.inverse.process(&mut spectrum, &mut values).expect("the end bins are zero");
        values
    }
}

/// The record time of a wavelet's peak.
pub(crate) fn delay_s(wavelet: &Wavelet) -> f64 {
    match wavelet {
        Wavelet::Ricker { delay_s, .. } | Wavelet::Band { delay_s, .. } => *delay_s,
        Wavelet::LowPassed { whole, .. } => delay_s(whole),
        Wavelet::Sampled { start_s, interval_s, values } => {
            let peak = values.iter().enumerate().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
            start_s + peak.map_or(0.0, |(sample, _)| sample as f64 * interval_s)
        }
    }
}

impl Filter {
    pub fn new(
        settings: &Settings,
        levels: usize,
        samples: usize,
        interval_s: f64,
    ) -> Result<Self, Error> {
        let (delay_s, band) = (delay_s(&settings.wavelet), Band { max_hz: settings.max_hz });
        let advice = "check the sample interval, the wavelet and propagation.max_hz";
        ensure_at_most(samples as f64, MOST_SAMPLES, "a trace", advice)?;
        let (length, samples_per_s) = (samples + 2 * GUARD, interval_s.recip());
        let plain = Self { length, levels: 1, samples_per_s, delay_s, shaping: None };
        if settings.raw {
            return Ok(plain);
        }
        let [onset_s, end_s] = (settings.wavelet.extent_s(band))
            .ok_or(Error::WaveletOutOfBand { max_hz: band.max_hz })?;
        // What the filters smear beyond one end must not come round to the other.
        let ghosts_s =
            settings.free_surface_m.map_or(0.0, |_| 2.0 * LONGEST_GHOST_PERIODS / band.max_hz);
        let ringing_s = end_s - onset_s + ghosts_s + 2.0 * divisor_of(levels - 1) / band.top_hz();
        let padded = samples as f64 + ringing_s / interval_s;
        let top_hz = band.top_hz().min(0.5 / interval_s);
        let finest = padded * (SAMPLES_PER_PERIOD * top_hz * interval_s).max(1.0);
        ensure_at_most(finest, MOST_SAMPLES, "a filtered trace", advice)?;
        let recorded = Transforms::new(padded);
        let period_s = recorded.forward.len() as f64 * interval_s;
        let resampled = Transforms::new((SAMPLES_PER_PERIOD * top_hz * period_s).ceil());
        let samples_per_s = resampled.forward.len() as f64 / period_s;

        let bins = ((top_hz * period_s) as usize).min(recorded.forward.len() / 2);
        let frequencies = (0..bins).map(|bin| bin as f64 / period_s);
        let wavelet: Vec<_> =
            frequencies.clone().map(|hz| settings.wavelet.spectrum_in(band, hz, delay_s)).collect();
        let strongest = wavelet.iter().map(|value| value.norm()).fold(f64::MIN_POSITIVE, f64::max);
        let response = |level: usize, hz: f64, wavelet: Complex64| {
            // Summing over an axis integrates by half, backwards in time; a line source has
            // already done so forwards.
            let undoing =
                TAU * hz * if settings.image.is_3d() { -Complex64::I } else { Complex64::ONE };
            let aliased_hz = band.top_hz() / divisor_of(level);
            let gain = if level == 0 { 1.0 } else { ramp(hz, 1.1 * aliased_hz, 0.6 * aliased_hz) };
            let value =
                undoing * (wavelet.conj() / strongest) * gain / recorded.forward.len() as f64;
            Complex32::new(value.re as f32, value.im as f32)
        };
        let responses = (0..levels).map(|level| {
            frequencies.clone().zip(&wavelet).map(|(hz, &w)| response(level, hz, w)).collect()
        });
        let responses = responses.collect();
        let fading = (2.0 / band.max_hz / interval_s).min(samples as f64 / 8.0);
        let fade = (0..samples)
            .map(|sample| ramp((samples - sample) as f64, 0.0, fading) as f32)
            .collect();
        Ok(Self {
            length: ((samples - 1) as f64 * interval_s * samples_per_s) as usize + 1 + 2 * GUARD,
            levels,
            samples_per_s,
            shaping: Some(Shaping { recorded, resampled, responses, fade, period_s }),
            ..plain
        })
    }

    /// Where in a copy a traveltime of zero lies, for a trace that starts at `start_s`.
    pub fn sample_at_zero(&self, start_s: f64) -> f64 {
        GUARD as f64 + (self.delay_s - start_s) * self.samples_per_s
    }

    /// Fills `copies`, which are zeros.
    pub fn apply(&self, trace: &[f32], scale: TraceScaling, copies: &mut [f32]) {
        // Modelled traces start with subnormal values, each of which costs a hundred cycles.
        let values = trace.iter().map(|&value| if value.abs() < 1e-30 { 0.0 } else { value });
        let inside = GUARD..self.length - GUARD;
        let Some(shaping) = &self.shaping else {
            return copies[inside].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        };
        let mut spectrum = shaping.recorded.spectrum(
            values.zip(shaping.fade.iter().map(|fade| fade * scale.gain)).map(|(v, g)| v * g),
        );
        shaping
            .apply_ghosts(&mut spectrum, scale.ghosts_s.into_iter().flatten().map(|lag_s| -lag_s));
        for (copy, response) in copies.chunks_mut(self.length).zip(&shaping.responses) {
            let values =
                shaping.resampled.signal(spectrum.iter().zip(response).map(|(s, r)| s * r));
            copy[inside.clone()].copy_from_slice(&values[..inside.len()]);
        }
    }

    /// The transpose of [`Self::apply`].
    pub fn transpose(&self, copies: &[f32], scale: TraceScaling, trace: &mut [f32]) {
        let inside = GUARD..self.length - GUARD;
        let Some(shaping) = &self.shaping else { return trace.copy_from_slice(&copies[inside]) };
        let mut sums = vec![Complex32::ZERO; shaping.responses[0].len()];
        for (copy, response) in copies.chunks(self.length).zip(&shaping.responses) {
            let spectrum = shaping.resampled.spectrum(copy[inside.clone()].iter().copied());
            for ((sum, value), response) in sums.iter_mut().zip(spectrum).zip(response) {
                *sum += value * response.conj();
            }
        }
        shaping.apply_ghosts(&mut sums, scale.ghosts_s.into_iter().flatten());
        let values = shaping.recorded.signal(sums.into_iter());
        for ((slot, value), gain) in
            trace.iter_mut().zip(values).zip(shaping.fade.iter().map(|fade| fade * scale.gain))
        {
            *slot = value * gain;
        }
    }
}
