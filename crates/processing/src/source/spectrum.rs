//! Short signals as their spectra, on one axis of frequency.

use echolith_imaging::{Wavelet, ramp};
use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;
use std::f64::consts::{PI, TAU};

/// The sampling that all the spectra of one measurement share. Time is circular.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub interval_s: f64,
    /// A power of two.
    pub samples: usize,
}

/// The spectrum of a real signal, from zero to the Nyquist frequency.
#[derive(Clone)]
pub struct Spectrum {
    pub sampling: Sampling,
    pub values: Vec<Complex64>,
}

impl Sampling {
    pub fn bin_hz(self) -> f64 {
        1.0 / (self.samples as f64 * self.interval_s)
    }

    pub fn spectrum(self, at_hz: impl Fn(f64) -> Complex64) -> Spectrum {
        let values = (0..=self.samples / 2).map(|bin| at_hz(bin as f64 * self.bin_hz()));
        Spectrum { sampling: self, values: values.collect() }
    }

    /// The spectrum of a signal that starts at `start_s`. One that is too long is wrapped round.
    pub fn analyse(self, start_s: f64, signal: impl IntoIterator<Item = f64>) -> Spectrum {
        let transform = RealFftPlanner::new().plan_fft_forward(self.samples);
        let (mut padded, mut values) = (transform.make_input_vec(), transform.make_output_vec());
        signal.into_iter().enumerate().for_each(|(at, value)| padded[at % self.samples] += value);
        transform.process(&mut padded, &mut values).expect("the sizes are the plan's");
        Spectrum { sampling: self, values }.delayed(start_s)
    }

    /// The time of a sample, of which the later half stand for negative ones.
    fn lag_s(self, sample: usize) -> f64 {
        (sample as f64 - if 2 * sample < self.samples { 0.0 } else { self.samples as f64 })
            * self.interval_s
    }
}

impl Spectrum {
    pub fn bins(&self) -> impl DoubleEndedIterator<Item = (f64, Complex64)> + Clone {
        let bin_hz = self.sampling.bin_hz();
        self.values.iter().enumerate().map(move |(bin, &value)| (bin as f64 * bin_hz, value))
    }

    pub fn map(&self, change: impl Fn(f64, Complex64) -> Complex64) -> Self {
        let values = self.bins().map(|(hz, value)| change(hz, value)).collect();
        Self { sampling: self.sampling, values }
    }

    pub fn with(&self, other: &Self, combine: impl Fn(Complex64, Complex64) -> Complex64) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(&a, &b)| combine(a, b)).collect();
        Self { sampling: self.sampling, values }
    }

    pub fn delayed(&self, by_s: f64) -> Self {
        self.map(|hz, value| value * Complex64::cis(-TAU * hz * by_s))
    }

    pub fn amplitude(&self) -> Self {
        self.map(|_, value| value.norm().into())
    }

    /// The largest amplitude, which is never zero.
    pub fn peak(&self) -> f64 {
        self.values.iter().map(|value| value.norm()).fold(f64::MIN_POSITIVE, f64::max)
    }

    pub fn normalised(&self) -> Self {
        let peak = self.peak();
        self.map(|_, value| value / peak)
    }

    /// The mean frequency of its energy.
    pub fn mean_hz(&self) -> f64 {
        let energies = self.bins().map(|(hz, value)| (hz, value.norm_sqr()));
        energies.clone().map(|(hz, energy)| hz * energy).sum::<f64>()
            / energies.map(|(_, energy)| energy).sum::<f64>()
    }

    /// The lowest and highest frequency at which it has `share` of its peak.
    pub fn band_hz(&self, share: f64) -> [f64; 2] {
        let least = share * self.peak();
        let mut strong = self.bins().filter(|(_, value)| value.norm() >= least).map(|(hz, _)| hz);
        let low_hz = strong.next().unwrap_or(0.0);
        [low_hz, strong.next_back().unwrap_or(low_hz).max(self.sampling.bin_hz())]
    }

    /// The signal's samples from `start_s` on.
    pub fn signal(&self, start_s: f64) -> Vec<f64> {
        let (samples, mut values) = (self.sampling.samples, self.delayed(-start_s).values);
        (values[0].im, values[samples / 2].im) = (0.0, 0.0);
        let transform = RealFftPlanner::new().plan_fft_inverse(samples);
        let mut signal = transform.make_output_vec();
        transform.process(&mut values, &mut signal).expect("the end bins are real");
        signal.into_iter().map(|value| value / samples as f64).collect()
    }

    /// Multiplies its signal by a function of time.
    pub fn windowed(&self, weight_at: impl Fn(f64) -> f64) -> Self {
        let signal = self.signal(0.0).into_iter().enumerate();
        self.sampling
            .analyse(0.0, signal.map(|(at, value)| value * weight_at(self.sampling.lag_s(at))))
    }

    /// The amplitude spectrum, without the ripple of echoes that are much later than `lag_s`.
    pub fn smoothed(&self, lag_s: f64) -> Self {
        let power = self.map(|_, value| value.norm_sqr().into());
        let power = power.windowed(|time_s| (-0.5 * (time_s / lag_s).powi(2)).exp());
        power.map(|_, value| value.re.max(0.0).sqrt().into())
    }

    /// The signal of this amplitude that starts at time zero and is over soonest (Kolmogorov, 1939).
    /// Amplitudes count as at least `floor` times the peak.
    pub fn minimum_phase(&self, floor: f64) -> Self {
        let least = floor * self.peak();
        let logarithm = self.map(|_, value| value.norm().max(least).ln().into());
        let causal =
            logarithm.windowed(|time_s| 1.0 + f64::from(time_s > 0.0) - f64::from(time_s < 0.0));
        causal.map(|_, value| value.exp())
    }

    /// The analytic signal from `start_s` on: its imaginary part is the Hilbert transform.
    pub fn analytic(&self, start_s: f64) -> Vec<Complex64> {
        let turned = self.map(|_, value| -Complex64::I * value).signal(start_s);
        self.signal(start_s)
            .into_iter()
            .zip(turned)
            .map(|(re, im)| Complex64::new(re, im))
            .collect()
    }

    /// The time at which `measure` of its analytic signal is largest, to a small part of a sample.
    pub fn time_of_largest(&self, measure: impl Fn(Complex64) -> f64) -> f64 {
        const FINER: usize = 8;
        let Sampling { interval_s, samples } = self.sampling;
        let sampling = Sampling { interval_s: interval_s / FINER as f64, samples: FINER * samples };
        let mut values = self.values.clone();
        values.resize(sampling.samples / 2 + 1, Complex64::ZERO);
        let measures = Self { sampling, values }.analytic(0.0).into_iter().map(measure).enumerate();
        sampling.lag_s(measures.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at))
    }

    /// The normalised correlation of the two signals, from −1 to 1.
    pub fn similarity(&self, other: &Self) -> f64 {
        let product = |a: &Self, b: &Self| -> f64 {
            a.values.iter().zip(&b.values).map(|(a, b)| (a * b.conj()).re).sum()
        };
        product(self, other) / (product(self, self) * product(other, other)).sqrt()
    }

    /// The delay with which it best matches `other`. The match is whitened by half, so that a
    /// difference in their amplitudes counts for little.
    pub fn lag_to_match(&self, other: &Self) -> f64 {
        let cross = other.with(self, |a, b| a * b.conj());
        let slight = 0.01 * cross.peak();
        let cross = cross.map(|_, value| value / (value.norm() + slight).sqrt());
        cross.time_of_largest(|value| value.re)
    }

    /// The signal between two times, fading over `fade_s` inside each, with a peak of 1. Its time zero
    /// is record time `origin_s`.
    pub fn to_wavelet(&self, [start_s, end_s]: [f64; 2], fade_s: f64, origin_s: f64) -> Wavelet {
        let interval_s = self.sampling.interval_s;
        let signal =
            self.signal(start_s).into_iter().take(((end_s - start_s) / interval_s) as usize);
        let faded = signal.zip(0..).map(|(value, at)| {
            let time_s = f64::from(at) * interval_s;
            value * ramp(time_s.min(end_s - start_s - time_s), 0.0, fade_s)
        });
        let values: Vec<_> = faded.collect();
        let peak = values.iter().fold(f64::MIN_POSITIVE, |peak, value| value.abs().max(peak));
        let values = values.iter().map(|value| (value / peak) as f32).collect();
        Wavelet::Sampled { start_s: origin_s + start_s, interval_s, values }
    }
}

/// The far wave of a line source over that of a point source, apart from their decay.
pub fn line_source(hz: f64) -> Complex64 {
    Complex64::from_polar((hz + 1e-9).powf(-0.5) * f64::from(hz > 0.0), -PI / 4.0)
}
