//! The source's signature, from the direct wave or the seabed's reflection.

use super::arrivals::Arrivals;
use super::designature::Ghosts;
use super::pulse::highest_hz;
use super::spectrum::{Spectrum, line_source};
use super::{Acquisition, Phase};
use crate::RecordedSeabed;
use echolith_imaging::ramp;
use realfft::num_complex::Complex64;

/// If the seabed's mean frequency is this many times what the direct wave predicts, arrays have
/// filtered the direct wave. Nor is that trusted below the least coherence.
const MOST_DISAGREEMENT: f64 = 1.25;
const LEAST_COHERENCE: f64 = 0.9;
/// The lags, in periods, that make a spectrum's trend, and those of a bubble.
pub const TREND_LAG: f64 = 1.0;
pub const BUBBLE_LAGS: [f64; 2] = [2.5, 6.0];
/// A recording system passes nothing below this share of a spectrum's peak. It bounds the delay of
/// a minimum-phase wavelet.
const DYNAMIC_RANGE: f64 = 1e-4;
/// A signature that correlates this well with its own smooth amplitude needs no filter.
const ZERO_PHASE_SIMILARITY: f64 = 0.985;

pub struct Signature {
    /// The spectrum, with its own sign, and with time counted from record time `origin_s`.
    pub spectrum: Spectrum,
    pub origin_s: f64,
    pub evidence: String,
    /// Whether the reflections' own amplitude is already in it.
    pub is_from_reflections: bool,
}

/// What reflections show of a source beyond its signature.
pub fn response(
    acquisition: &Acquisition,
    ghosts: Option<Ghosts>,
    is_point: bool,
    max_hz: f64,
) -> Spectrum {
    acquisition.sampling.spectrum(|hz| {
        let ghost = |depth_m| ghosts.map_or(Complex64::ONE, |it| it.response(depth_m, max_hz, hz));
        let spreading = if is_point { Complex64::ONE } else { line_source(hz) };
        ghost(acquisition.depths_m[0]) * ghost(acquisition.depths_m[1]) * spreading
    })
}

/// Divides by a `response`, except where that has less than `damping` of its peak below `max_hz`.
pub fn without(spectrum: &Spectrum, response: &Spectrum, max_hz: f64, damping: f64) -> Spectrum {
    let in_band = response.map(|hz, value| value * f64::from(hz <= max_hz));
    let damping = (damping * in_band.peak()).powi(2);
    spectrum.with(response, |it, by| it * by.conj() / (by.norm_sqr() + damping))
}

impl Signature {
    /// A wavelet of this `amplitude` that peaks or starts at time zero.
    pub fn of_phase(amplitude: &Spectrum, phase: Phase, sign: f64, evidence: String) -> Self {
        let spectrum = match phase {
            Phase::Zero => amplitude.clone(),
            Phase::Minimum => amplitude.minimum_phase(DYNAMIC_RANGE),
        };
        let spectrum = spectrum.map(|_, value| sign * value);
        Self { spectrum, origin_s: 0.0, evidence, is_from_reflections: true }
    }

    /// Gives it the phase that the job states, if it plainly has the other.
    pub fn with_phase(self, stated: Option<Phase>, period_s: f64) -> Self {
        let (spectrum, sign) = match (stated, self.zero_phase_peak(period_s)) {
            (Some(Phase::Zero), None) => {
                let peak_s = self.spectrum.time_of_largest(|value| value.re.abs());
                let pulse = self.spectrum.smoothed(TREND_LAG * period_s).delayed(peak_s);
                let sign = self.spectrum.similarity(&pulse).signum();
                (pulse, sign)
            }
            (Some(Phase::Minimum), Some((_, sign))) => {
                (self.spectrum.minimum_phase(DYNAMIC_RANGE).delayed(self.onset(period_s).0), sign)
            }
            _ => return self,
        };
        Self { spectrum: spectrum.map(|_, value| sign * value), ..self }
    }

    /// Estimates it from the direct wave or, where that misleads, from the seabed, which it also
    /// locates.
    pub fn from_arrivals(
        arrivals: &Arrivals,
        acquisition: &Acquisition,
        ghosts: Option<Ghosts>,
        reflections: Option<&Spectrum>,
    ) -> Option<(Self, RecordedSeabed)> {
        let (direct, Acquisition { sampling, period_s, .. }) =
            (arrivals.direct.as_ref()?, *acquisition);
        let spectrum = direct.source(sampling, arrivals.is_point);
        let max_hz = highest_hz(&reflections.unwrap_or(&spectrum).smoothed(TREND_LAG * period_s));
        let response = response(acquisition, ghosts, arrivals.is_point, max_hz);
        let evidence = format!(
            "the direct wave on {} traces, at {:.0} m/s, with a coherence of {:.2}",
            direct.traces(),
            direct.speed_m_s,
            direct.coherence
        );
        let own = Self { spectrum, origin_s: 0.0, evidence, is_from_reflections: false };
        let Some(seabed) = &arrivals.seabed else { return Some((own, RecordedSeabed::default())) };

        let predicted = own.spectrum.with(&response, |source, response| source * response);
        let reflected = seabed.waveform(sampling);
        let late_s = reflected.lag_to_match(&predicted);
        let [source_m, receiver_m] = acquisition.depths_m;
        let stations_m = ghosts.map_or(source_m.midpoint(receiver_m), |ghosts| ghosts.datum_m);
        let located = seabed.locate(late_s, stations_m, direct.speed_m_s);
        let misleads = reflected.mean_hz() > MOST_DISAGREEMENT * predicted.mean_hz()
            || direct.coherence < LEAST_COHERENCE;
        if !misleads {
            return Some((own, located));
        }
        let evidence = format!(
            "the seabed's reflection on {} traces, with a coherence of {:.2} and a mean of {:.0} Hz, \
             timed by {}, which predicts {:.0} Hz",
            seabed.traces(),
            seabed.coherence,
            reflected.mean_hz(),
            own.evidence,
            predicted.mean_hz()
        );
        let mut reflected = reflected.delayed(late_s);
        if let Some(reflections) = reflections {
            reflected =
                reflected.with(&bubble(reflections, period_s), |pulse, bubble| pulse * bubble);
        }
        let spectrum = without(&reflected, &response, max_hz, 0.03);
        Some((Self { spectrum, origin_s: 0.0, evidence, is_from_reflections: true }, located))
    }

    /// The time of its envelope's peak, from its origin.
    pub fn peak_s(&self) -> f64 {
        self.spectrum.time_of_largest(|value| value.norm())
    }

    /// The time from the origin and the sign of its peak, if it is one symmetric pulse.
    pub fn zero_phase_peak(&self, period_s: f64) -> Option<(f64, f64)> {
        let peak_s = self.spectrum.time_of_largest(|value| value.re.abs());
        let symmetric = self.spectrum.smoothed(TREND_LAG * period_s).delayed(peak_s);
        let similarity = self.spectrum.similarity(&symmetric);
        (similarity.abs() > ZERO_PHASE_SIMILARITY).then_some((peak_s, similarity.signum()))
    }

    /// When it sets in, from the origin, and the sign of its first lobe.
    pub fn onset(&self, period_s: f64) -> (f64, f64) {
        let start_s = self.peak_s() - 3.0 * period_s;
        // A drift that integrating has left is no lobe.
        let low_cut = self
            .spectrum
            .map(|hz, it| it * Complex64::new(0.0, hz) / Complex64::new(0.1 / period_s, hz));
        let signal = low_cut.signal(start_s);
        let peak = signal.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
        let first_above =
            |share: f64| signal.iter().position(|it| it.abs() > share * peak).unwrap_or(0);
        let lobe = first_above(0.12);
        let onset = signal[..lobe].iter().rposition(|value| value.abs() < 0.01 * peak).unwrap_or(0);
        (start_s + onset as f64 * self.spectrum.sampling.interval_s, signal[lobe].signum())
    }

    /// The signature with the spectral trend of the reflections, which the earth and the arrays have
    /// filtered. `response` is what else they hold.
    pub fn as_reflected(
        &self,
        response: &Spectrum,
        reflections: &Spectrum,
        period_s: f64,
    ) -> Spectrum {
        if self.is_from_reflections {
            return self.spectrum.clone();
        }
        let predicted = self.spectrum.with(response, |source, response| source * response);
        let [predicted, seen] =
            [&predicted, reflections].map(|it| it.smoothed(TREND_LAG * period_s).normalised());
        let ratio = seen.with(&predicted, |seen, predicted| {
            ((seen.re + 0.05) / (predicted.re + 0.05)).clamp(1.0 / 3.0, 3.0).into()
        });
        self.spectrum.with(&ratio, |source, ratio| source * ratio)
    }
}

/// The minimum-phase train of echoes that gives the reflections' spectrum its ripple.
fn bubble(reflections: &Spectrum, period_s: f64) -> Spectrum {
    let [trend, rippled] =
        [TREND_LAG, BUBBLE_LAGS[1]].map(|lag| reflections.smoothed(lag * period_s));
    let slight = 0.03 * trend.peak();
    let ripple =
        rippled.with(&trend, |it, trend| ((it.re + slight) / (trend.re + slight)).ln().into());
    let late =
        |time_s: f64| 2.0 * ramp(time_s / period_s, BUBBLE_LAGS[0] - 0.5, BUBBLE_LAGS[0] + 0.5);
    ripple.windowed(late).map(|_, value| value.exp())
}
