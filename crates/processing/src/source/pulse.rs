//! A wavelet, with the few numbers that the rest of a job needs of it.

use super::spectrum::{Sampling, Spectrum};
use echolith_imaging::Wavelet;
use serde::{Deserialize, Serialize};

/// The mean frequency of a Ricker wavelet's energy, over its peak frequency.
const RICKER_MEAN: f64 = 1.0638;
/// A spectrum that correlates this well with a Ricker wavelet's is taken for one.
const LEAST_SIMILARITY: f64 = 0.99;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    pub wavelet: Wavelet,
    /// Record time of its peak.
    pub peak_s: f64,
    pub dominant_hz: f64,
    /// The default for `propagation.max_hz`.
    pub highest_hz: f64,
}

impl Pulse {
    /// A Ricker wavelet's amplitude at 2.5 times its peak frequency, which is its default limit.
    pub const WEAKEST_CARRIED: f64 = 0.0328;

    pub fn ricker(peak_hz: f64, delay_s: f64) -> Self {
        let wavelet = Wavelet::Ricker { peak_hz, delay_s };
        Self { wavelet, peak_s: delay_s, dominant_hz: peak_hz, highest_hz: 2.5 * peak_hz }
    }

    pub fn band(corners_hz: [f64; 4], delay_s: f64) -> Self {
        let ([_, low_hz, high_hz, highest_hz], wavelet) =
            (corners_hz, Wavelet::Band { corners_hz, delay_s });
        Self { wavelet, peak_s: delay_s, dominant_hz: low_hz.midpoint(high_hz), highest_hz }
    }

    /// Broad, with gentle flanks, so that it has small side lobes.
    pub(super) fn broad(highest_hz: f64, delay_s: f64) -> Self {
        let corners_hz = [0.0, 0.25, 0.5, 1.0].map(|share| rounded(share * highest_hz));
        Self::band(corners_hz, delay_s)
    }

    /// The Ricker wavelet that has this amplitude, or else a broad one over its band.
    pub(super) fn fitted_to(amplitude: &Spectrum, delay_s: f64) -> Self {
        let ricker = Self::ricker(rounded(amplitude.mean_hz() / RICKER_MEAN), delay_s);
        match ricker.spectrum(amplitude.sampling).similarity(amplitude) > LEAST_SIMILARITY {
            true => ricker,
            false => Self::broad(highest_hz(amplitude), delay_s),
        }
    }

    /// Its spectrum, with its peak moved to time zero.
    pub(super) fn spectrum(&self, sampling: Sampling) -> Spectrum {
        sampling.spectrum(|hz| self.wavelet.spectrum(hz)).delayed(-self.peak_s)
    }

    pub fn peaking_at(&self, peak_s: f64) -> Self {
        Self { wavelet: self.wavelet.delayed(peak_s - self.peak_s), peak_s, ..*self }
    }
}

/// The frequency up to which a measured spectrum is worth computing.
pub(super) fn highest_hz(amplitude: &Spectrum) -> f64 {
    rounded((1.15 * amplitude.band_hz(0.1)[1]).min(0.45 / amplitude.sampling.interval_s))
}

/// Rounds to three significant digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
