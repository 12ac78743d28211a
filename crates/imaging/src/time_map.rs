//! Between record time and the propagator's steps, with time dispersion removed.
//!
//! A second-order step of Δt treats a wave of angular frequency ω′ exactly as the true equation
//! treats ω = (2/Δt) sin(ω′Δt/2), in any medium. So the wavelet's spectrum is moved from ω to ω′
//! going in, and the traces' from ω′ to ω coming out, and no error of time stepping remains
//! (Koene, Robertsson, Broggini and Andersson, Geophysical Journal International 213, 2018).
//! The same transform resamples, filters and shifts each trace.

use crate::Wavelet;
use crate::band::{Band, ramp};
use crate::error::{Error, ensure_finite};
use crate::wavelet::synthesise;
use echolith_grid::{Gather, Traces, kaiser};
use echolith_phases::{Phase, enter};
use echolith_wave::Shot;
use rayon::prelude::*;
use realfft::RealFftPlanner;
use realfft::num_complex::{Complex32, Complex64};
use std::f64::consts::{PI, TAU};

/// The propagator's time axis.
#[derive(Clone, Copy, Debug)]
pub struct TimeAxis {
    /// Record time of level 0.
    pub start_s: f64,
    pub step_s: f64,
    pub levels: usize,
    pub band: Band,
}

impl TimeAxis {
    /// How long the steps go on after the record, fading out, so that their end does not ring.
    pub fn fade_s(band: Band) -> f64 {
        3.0 / band.max_hz
    }

    /// The phase by which a wave that is truly of `hz` turns in one step.
    pub fn phase_per_step(&self, hz: f64) -> f64 {
        2.0 * (PI * hz * self.step_s).asin()
    }

    /// The source trace that stands for `wavelet`, which has ended by `end_s`.
    pub fn source(&self, wavelet: &Wavelet, end_s: f64) -> Traces {
        let wavelet_levels = ((end_s - self.start_s) / self.step_s) as usize;
        let samples = (2 * self.levels.max(wavelet_levels)).next_power_of_two();
        let period_s = samples as f64 * self.step_s;
        let mut values = synthesise(samples, |bin| {
            let hz = (PI * bin / samples as f64).sin() / (PI * self.step_s);
            wavelet.spectrum_in(self.band, hz, self.start_s) / period_s
        });
        values.truncate(self.levels);
        Traces { samples: self.levels, values: values.iter().map(|&value| value as f32).collect() }
    }
}

/// Bins of the steps' padded spectrum from which each frequency is interpolated, and the shape of
/// the Kaiser kernel that does it. With twofold padding they give about five digits.
const TAPS: usize = 6;
const KERNEL_SHAPE: f64 = 13.86;

/// One frequency of the record.
struct Frequency {
    hz: f64,
    first_bin: isize,
    weights: [f32; TAPS],
    /// The band's gain, and the phase that undoes the centring of the steps.
    factor: Complex64,
}

/// The linear map from traces at the steps to a gather's traces, and its adjoint.
pub struct TimeMap {
    steps: TimeAxis,
    /// The gather's sampling.
    starts_s: Vec<f64>,
    /// See [`Shot::receiver_traces`].
    rows: Vec<(usize, bool)>,
    pub interval_s: f64,
    samples: usize,
    step_fft: usize,
    record_fft: usize,
    /// For each level: the fade, divided by the transform of the kernel.
    window: Vec<f32>,
    frequencies: Vec<Frequency>,
}

/// The least even size of the form 2ᵃ or 3 · 2ᵃ.
fn fft_size(least: usize) -> usize {
    let power = least.max(64).next_power_of_two();
    if power / 4 * 3 >= least { power / 4 * 3 } else { power }
}

impl TimeMap {
    /// Takes the sampling from `gather`.
    pub fn new(steps: TimeAxis, gather: &Gather) -> Self {
        let TimeAxis { start_s, step_s, levels, band } = steps;
        // The highest frequencies run fastest through the steps, so they land latest in the record.
        let reach_s = levels as f64 * step_s / (steps.phase_per_step(band.top_hz()) / 2.0).cos();
        let length_s = gather.traces.samples as f64 * gather.interval_s;
        let first_s = gather.starts_s.iter().fold(start_s, |first, &start| first.min(start));
        let last_s = gather
            .starts_s
            .iter()
            .fold(start_s + reach_s, |last, &start| last.max(start + length_s));
        let record_fft =
            fft_size(((last_s - first_s + 20.0 / band.max_hz) / gather.interval_s) as usize + 1);
        let (step_fft, period_s) = (fft_size(2 * levels), record_fft as f64 * gather.interval_s);

        let middle = (levels / 2) as f64;
        let fade_levels = TimeAxis::fade_s(band) / step_s;
        let edge = kaiser(1.0, KERNEL_SHAPE);
        let window = (0..levels).map(|level| {
            let phase = PI * TAPS as f64 * (level as f64 - middle) / step_fft as f64;
            let root = (KERNEL_SHAPE.powi(2) - phase * phase).sqrt();
            let fade = ramp((levels - level) as f64, 0.0, fade_levels);
            (fade / (TAPS as f64 * edge * root.sinh() / root)) as f32
        });
        let in_band = (0..record_fft / 2)
            .map(|bin| bin as f64 / period_s)
            .take_while(|&hz| hz < band.top_hz());
        let frequencies = in_band.map(|hz| {
            let position = steps.phase_per_step(hz) / TAU * step_fft as f64;
            let first_bin = position as isize + 1 - TAPS as isize / 2;
            let weight = |tap| {
                kaiser(
                    ((first_bin + tap as isize) as f64 - position) * 2.0 / TAPS as f64,
                    KERNEL_SHAPE,
                ) as f32
            };
            let factor =
                Complex64::from_polar(band.gain(hz) / period_s, -steps.phase_per_step(hz) * middle);
            Frequency { hz, first_bin, weights: std::array::from_fn(weight), factor }
        });
        Self {
            steps,
            starts_s: gather.starts_s.clone(),
            rows: (0..gather.starts_s.len()).map(|row| (row, true)).collect(),
            interval_s: gather.interval_s,
            samples: gather.traces.samples,
            step_fft,
            record_fft,
            window: window.collect(),
            frequencies: frequencies.collect(),
        }
    }

    /// For the receivers of a `shot`, which may be a slab.
    pub fn of_shot(steps: TimeAxis, gather: &Gather, shot: &Shot) -> Self {
        Self { rows: shot.receiver_traces().to_vec(), ..Self::new(steps, gather) }
    }

    /// As [`Self::to_record`], with the whole trace of every receiver of a `shot` that is shared.
    pub fn to_gather(
        &self,
        shot: &Shot,
        stepped: &Traces,
        gain: impl Fn(f64) -> f64,
    ) -> Result<Traces, Error> {
        let mut traces = self.to_record(stepped, gain);
        if let Some(slab) = shot.slab() {
            let parts =
                std::mem::replace(&mut traces, Traces::zeros(self.starts_s.len(), self.samples));
            for (part, &(row, _)) in parts.iter().zip(&self.rows).filter(|it| it.1.1) {
                let sums = traces.values[row * self.samples..].iter_mut();
                sums.zip(part).for_each(|(sum, value)| *sum += value);
            }
            slab.combine(&mut traces.values, |a, b| a + b)?;
        }
        ensure_finite(&traces.values).map(|()| traces)
    }

    /// The factor of each frequency for a trace that starts at `start_s`.
    fn factors(&self, start_s: f64) -> impl Iterator<Item = Complex64> {
        let period_s = self.record_fft as f64 * self.interval_s;
        let per_bin = Complex64::cis(TAU * (start_s - self.steps.start_s) / period_s);
        let shifts =
            std::iter::successors(Some(Complex64::ONE), move |shift| Some(shift * per_bin));
        self.frequencies.iter().zip(shifts).map(|(frequency, shift)| frequency.factor * shift)
    }

    /// Where a level lies in the padded array, which has the middle level first.
    fn padded_index(&self, level: usize) -> usize {
        let middle = self.steps.levels / 2;
        if level >= middle { level - middle } else { level + self.step_fft - middle }
    }

    /// The traces that the propagator's `stepped` ones stand for, times `gain(hz)`.
    fn to_record(&self, stepped: &Traces, gain: impl Fn(f64) -> f64) -> Traces {
        enter(Phase::Resampling);
        let gains: Vec<_> =
            self.frequencies.iter().map(|f| gain(f.hz) * self.steps.step_s).collect();
        let mut planner = RealFftPlanner::<f32>::new();
        let (analysis, synthesis) =
            (planner.plan_fft_forward(self.step_fft), planner.plan_fft_inverse(self.record_fft));
        let mut record = Traces::zeros(stepped.count(), self.samples);
        let traces = record.values.par_chunks_mut(record.samples).enumerate();
        traces.for_each(|(index, trace)| {
            let (mut padded, mut bins) = (analysis.make_input_vec(), analysis.make_output_vec());
            for (level, (value, weight)) in
                stepped.trace(index).iter().zip(&self.window).enumerate()
            {
                padded[self.padded_index(level)] = value * weight;
            }
            analysis.process(&mut padded, &mut bins).expect("the sizes are the plan's");
            let (mut spectrum, mut samples) =
                (synthesis.make_input_vec(), synthesis.make_output_vec());
            let factors =
                self.frequencies.iter().zip(self.factors(self.starts_s[self.rows[index].0]));
            for ((value, gain), (frequency, factor)) in spectrum.iter_mut().zip(&gains).zip(factors)
            {
                let taps = (frequency.first_bin..).zip(frequency.weights);
                let sum: Complex32 = taps
                    .map(|(bin, weight)| mirrored(bins[bin.unsigned_abs()], bin) * weight)
                    .sum();
                *value = sum * narrow(factor * gain);
            }
            spectrum[0].im = 0.0;
            synthesis.process(&mut spectrum, &mut samples).expect("the sizes are the plan's");
            trace.copy_from_slice(&samples[..trace.len()]);
        });
        enter(Phase::Conditioning);
        record
    }

    /// `record` times `scale`, through a filter of `response(hz)`, as sources at the steps. This is
    /// the adjoint of [`Self::to_record`] under integrals over time.
    pub fn to_steps(
        &self,
        record: &Traces,
        scale: f32,
        response: impl Fn(f64) -> Complex64,
    ) -> Traces {
        enter(Phase::Resampling);
        let mut planner = RealFftPlanner::<f32>::new();
        let (analysis, synthesis) =
            (planner.plan_fft_forward(self.record_fft), planner.plan_fft_inverse(self.step_fft));
        let mut responses: Vec<_> =
            self.frequencies.iter().map(|f| response(f.hz) * self.interval_s).collect();
        // Every frequency but zero also stands for its negative.
        responses[0] *= 0.5;
        let mut stepped = Traces::zeros(self.rows.len(), self.steps.levels);
        let traces = stepped.values.par_chunks_mut(stepped.samples).enumerate();
        traces.for_each(|(index, trace)| {
            let (mut samples, mut spectrum) =
                (analysis.make_input_vec(), analysis.make_output_vec());
            samples
                .iter_mut()
                .zip(record.trace(self.rows[index].0))
                .for_each(|(scaled, value)| *scaled = scale * value);
            analysis.process(&mut samples, &mut spectrum).expect("the sizes are the plan's");
            let (mut bins, mut padded) = (synthesis.make_input_vec(), synthesis.make_output_vec());
            let factors = self.factors(self.starts_s[self.rows[index].0]).zip(&responses);
            for ((value, frequency), (factor, response)) in
                spectrum.iter().zip(&self.frequencies).zip(factors)
            {
                let value = value * narrow(factor.conj() * response);
                for (bin, weight) in (frequency.first_bin..).zip(frequency.weights) {
                    bins[bin.unsigned_abs()] += mirrored(value, bin) * weight;
                }
            }
            bins[0] = Complex32::from(2.0 * bins[0].re);
            synthesis.process(&mut bins, &mut padded).expect("the sizes are the plan's");
            for (level, (value, weight)) in trace.iter_mut().zip(&self.window).enumerate() {
                *value = padded[self.padded_index(level)] * weight;
            }
        });
        stepped
    }
}

/// A real signal's spectrum at a negative bin is the conjugate of that at the positive one.
fn mirrored(value: Complex32, bin: isize) -> Complex32 {
    if bin < 0 { value.conj() } else { value }
}

fn narrow(value: Complex64) -> Complex32 {
    Complex32::new(value.re as f32, value.im as f32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use echolith_grid::{dot, relative_error};
    use echolith_wave::conformance::Noise;

    const AXIS: TimeAxis =
        TimeAxis { start_s: -0.13, step_s: 0.0047, levels: 301, band: Band { max_hz: 28.0 } };

    fn gather() -> Gather {
        let (source_m, receivers_m, traces) = ([0.0; 3], vec![[0.0; 3]; 2], Traces::zeros(2, 350));
        Gather { source_m, receivers_m, starts_s: vec![0.0513, -0.2], interval_s: 0.003, traces }
    }

    #[test]
    fn a_wavelet_comes_back_as_it_went_in() {
        let gather = gather();
        let source = AXIS.source(&Wavelet::Ricker { peak_hz: 9.0, delay_s: 0.7 }, 1.0);
        let record = TimeMap::new(AXIS, &gather)
            .to_record(&Traces { values: source.values.repeat(2), ..source }, |_| 1.0);
        for (trace, start_s) in record.iter().zip(&gather.starts_s) {
            let ricker = |sample: usize| {
                let phase = (PI * 9.0 * (start_s + sample as f64 * 0.003 - 0.7)).powi(2);
                ((1.0 - 2.0 * phase) * (-phase).exp()) as f32
            };
            let error = relative_error(trace, &(0..350).map(ricker).collect::<Vec<_>>());
            assert!(error < 2e-4, "{error}");
        }
    }

    #[test]
    fn the_two_directions_are_adjoint() {
        let (mut gather, mut stepped, mut noise) =
            (gather(), Traces::zeros(2, AXIS.levels), Noise::new(7));
        stepped.values.fill_with(|| noise.between(-1.0, 2.0) as f32);
        gather.traces.values.fill_with(|| noise.between(-1.0, 2.0) as f32);
        let map = TimeMap::new(AXIS, &gather);
        let record = map.to_record(&stepped, |hz| hz);
        let back = map.to_steps(&gather.traces, 1.0, Complex64::from);
        let in_record = dot(&record.values, &gather.traces.values) * gather.interval_s;
        let in_steps = dot(&stepped.values, &back.values) * AXIS.step_s;
        assert!((in_record / in_steps - 1.0).abs() < 1e-5, "{in_record} and {in_steps}");
    }
}
