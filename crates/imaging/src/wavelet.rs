//! Source wavelets, known by their spectra.

use crate::band::{Band, band_pass, low_pass};
use realfft::RealFftPlanner;
use realfft::num_complex::Complex64;
use serde::{Deserialize, Serialize};
use std::f64::consts::{PI, TAU};

/// A source wavelet. Its times are record times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wavelet {
    /// Peaks at 1, at `delay_s`.
    Ricker {
        peak_hz: f64,
        delay_s: f64,
    },
    Sampled {
        start_s: f64,
        interval_s: f64,
        values: Vec<f32>,
    },
    /// Zero phase, flat between the middle two of its rising corners; peaks at 1, at `delay_s`.
    Band {
        corners_hz: [f64; 4],
        delay_s: f64,
    },
    /// Another, through [`low_pass`].
    LowPassed {
        whole: Box<Wavelet>,
        corner_hz: f64,
    },
}

impl Wavelet {
    /// ∫ w(t) exp(−2πi hz t) dt
    pub fn spectrum(&self, hz: f64) -> Complex64 {
        let delayed =
            |amplitude: f64, delay_s: f64| Complex64::from_polar(amplitude, -TAU * hz * delay_s);
        match *self {
            Self::Ricker { peak_hz, delay_s } => {
                let squared = (hz / peak_hz).powi(2);
                delayed(2.0 / PI.sqrt() / peak_hz * squared * (-squared).exp(), delay_s)
            }
            Self::Sampled { interval_s, .. } if hz * interval_s >= 0.5 => Complex64::ZERO,
            Self::Sampled { start_s, interval_s, ref values } => {
                let one_sample = delayed(1.0, interval_s);
                let sum = values
                    .iter()
                    .rfold(Complex64::ZERO, |sum, &value| sum * one_sample + f64::from(value));
                sum * delayed(interval_s, start_s)
            }
            Self::Band { corners_hz: corners_hz @ [a, b, c, d], delay_s } => {
                delayed(band_pass(hz, corners_hz) / (c + d - a - b), delay_s)
            }
            Self::LowPassed { ref whole, corner_hz } => {
                whole.spectrum(hz) * low_pass(hz, corner_hz)
            }
        }
    }

    pub fn delayed(&self, by_s: f64) -> Self {
        let mut delayed = self.clone();
        match &mut delayed {
            Self::Ricker { delay_s: time_s, .. }
            | Self::Band { delay_s: time_s, .. }
            | Self::Sampled { start_s: time_s, .. } => *time_s += by_s,
            Self::LowPassed { whole, .. } => **whole = whole.delayed(by_s),
        }
        delayed
    }

    /// The start time and the samples of its part in `band`, over [`Self::extent_s`].
    pub fn sampled(&self, band: Band, interval_s: f64) -> Option<(f64, Vec<f32>)> {
        let [start_s, end_s] = self.extent_s(band)?;
        let count = ((end_s - start_s) / interval_s) as usize + 2;
        let samples = (2 * count).next_power_of_two();
        let period_s = samples as f64 * interval_s;
        let values = synthesise(samples, |bin| self.spectrum_in(band, bin / period_s, start_s));
        Some((start_s, values[..count].iter().map(|value| (value / period_s) as f32).collect()))
    }

    /// The mean frequency of its energy in `band`.
    pub(crate) fn dominant_hz(&self, band: Band) -> f64 {
        let frequencies = (1..=200).map(|step| f64::from(step) / 200.0 * band.top_hz());
        let energy = |hz| self.spectrum_in(band, hz, 0.0).norm_sqr();
        frequencies.clone().map(|hz| hz * energy(hz)).sum::<f64>()
            / frequencies.map(energy).sum::<f64>()
    }

    /// The times outside which it is negligible.
    fn support_s(&self) -> [f64; 2] {
        match *self {
            Self::Ricker { peak_hz, delay_s } => [delay_s - 2.0 / peak_hz, delay_s + 2.0 / peak_hz],
            Self::Sampled { start_s, interval_s, ref values } => {
                [start_s, start_s + interval_s * values.len() as f64]
            }
            Self::Band { corners_hz: [a, b, c, d], delay_s } => {
                let half_s = 4.0 / (b - a).min(d - c).max(d / 100.0);
                [delay_s - half_s, delay_s + half_s]
            }
            Self::LowPassed { ref whole, corner_hz } => {
                let [first_s, last_s] = whole.support_s();
                [first_s - 4.0 / corner_hz, last_s + 4.0 / corner_hz]
            }
        }
    }

    /// The times between which all but a millionth, at each end, of its energy in `band` lies;
    /// none if it has none there.
    pub fn extent_s(&self, band: Band) -> Option<[f64; 2]> {
        const MOST_SAMPLES: f64 = 1e6;
        let ringing_s = 20.0 / band.max_hz;
        let [first_s, last_s] = self.support_s();
        let (start_s, period_s) = (first_s - ringing_s, last_s - first_s + 2.0 * ringing_s);
        let samples =
            ((8.0 * band.max_hz * period_s).min(MOST_SAMPLES) as usize).next_power_of_two();
        let values = synthesise(samples, |bin| self.spectrum_in(band, bin / period_s, start_s));
        let total: f64 = values.iter().map(|value| value * value).sum();
        let quiet = |values: &mut dyn Iterator<Item = &f64>| {
            let mut energy = 0.0;
            let count = values.take_while(|&value| {
                energy += value * value;
                energy < 1e-6 * total
            });
            (count.count() as f64 - 1.0) * period_s / samples as f64
        };
        total.is_normal().then(|| {
            [
                start_s + quiet(&mut values.iter()),
                start_s + period_s - quiet(&mut values.iter().rev()),
            ]
        })
    }

    /// The spectrum of its part in `band`, with time counted from `origin_s`.
    pub fn spectrum_in(&self, band: Band, hz: f64, origin_s: f64) -> Complex64 {
        if hz >= band.top_hz() {
            return Complex64::ZERO;
        }
        self.spectrum(hz) * Complex64::from_polar(band.gain(hz), TAU * hz * origin_s)
    }
}

/// The real signal with the given spectrum at each bin, not normalised.
pub(crate) fn synthesise(samples: usize, at_bin: impl Fn(f64) -> Complex64) -> Vec<f64> {
    let fft = RealFftPlanner::new().plan_fft_inverse(samples);
    let mut spectrum: Vec<_> =
        (0..samples / 2).map(|bin| at_bin(bin as f64)).chain([Complex64::ZERO]).collect();
    spectrum[0].im = 0.0;
    let mut values = fft.make_output_vec();
    fft.process(&mut spectrum, &mut values).expect("the sizes are the plan's");
    values
}
