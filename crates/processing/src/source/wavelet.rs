//! Chooses the wavelet: the job's, the measured one, or one from the reflections' spectrum.

use super::first_breaks::THRESHOLD;
use super::signature::{self, Signature, TREND_LAG, response};
use super::{Acquisition, Ghosts, Phase, Pulse, SourceEstimator, Spectrum, StatedSource, pulse};
use anyhow::{Context, Result, ensure};
use echolith_imaging::Wavelet;

/// The part of a measured signature that is kept, in periods around its peak.
const KEPT: [f64; 2] = [-4.0, 13.0];
/// A stated wavelet that correlates less with the measured one is worth a warning.
const LEAST_AGREEMENT: f64 = 0.7;
/// Amplitude spectra that correlate this well are the same, and this badly hardly overlap.
const SAME_BAND: f64 = 0.995;
const OTHER_BAND: f64 = 0.15;

const NO_TIME_ZERO: &str = "nothing in the records tells when the source fired: they show no direct \
    wave and no first breaks. At what record time does it peak? Set wavelet.delay_s, which is 0 for \
    processed, zero-phase data; or, for a gun or a charge, the time at which it starts, with \
    wavelet.phase = \"minimum\"";

pub(super) struct ChosenWavelet {
    pub fired: Pulse,
    pub imaged: Pulse,
    /// The signature to remove, if those two differ.
    pub removed: Option<Wavelet>,
    /// Negative if the records are reversed.
    pub sign: f64,
}

impl SourceEstimator<'_> {
    pub(super) fn compare_band(&mut self, stated: &StatedSource) {
        let Some((band, seen)) = stated.band.as_ref().zip(self.reflections) else { return };
        if band.spectrum(self.acquisition.sampling).amplitude().similarity(seen) < OTHER_BAND {
            let [low_hz, high_hz] = seen.smoothed(3.0 * self.acquisition.period_s).band_hz(0.5);
            self.warnings.push(format!(
                "the job's wavelet is strongest near {:.1} Hz, but the records from {low_hz:.1} to \
                 {high_hz:.1} Hz; without wavelet.ricker_hz and wavelet.band_hz, theirs is used",
                band.dominant_hz
            ));
        }
    }

    /// The sign of the records against a stated wavelet. Warns if they show quite another.
    pub(super) fn compare(&mut self, stated: &Pulse, measured: Option<Signature>) -> f64 {
        let Some(measured) = measured else { return 1.0 };
        let stated_spectrum = stated.spectrum(self.acquisition.sampling).delayed(stated.peak_s);
        // Only the phase is compared, at the frequencies that both have.
        let cross = measured.spectrum.with(&stated_spectrum, |a, b| a * b.conj());
        let agreement = cross.similarity(&cross.amplitude());
        if agreement < -0.9 {
            let evidence = format!("{} is the negative of the stated wavelet", measured.evidence);
            self.report("polarity", "reversed", evidence, "conditioning.reverse_polarity");
            return -1.0;
        } else if agreement < LEAST_AGREEMENT {
            self.warnings.push(format!(
                "the job's wavelet peaks at {:.4} s, and correlates by only {agreement:.2} with the \
                 one from {}, which peaks at {:.4} s; without wavelet.delay_s and wavelet.file, the \
                 measured one is used",
                stated.peak_s,
                measured.evidence,
                measured.peak_s()
            ));
        }
        1.0
    }

    /// The measured signature, or else one from first breaks or the job; with the job's phase and delay.
    pub(super) fn signature(
        &mut self,
        stated: &StatedSource,
        measured: Option<Signature>,
        ghosts: Option<Ghosts>,
    ) -> Result<Signature> {
        let period_s = self.acquisition.period_s;
        let is_measured = measured.is_some();
        let mut signature = match measured {
            Some(measured) => measured.with_phase(stated.phase, period_s),
            None => self.without_direct_wave(stated, ghosts)?,
        };
        let Some(delay_s) = stated.delay_s else { return Ok(signature) };
        let own_s = match stated.phase {
            Some(Phase::Minimum) if !is_measured => 0.0,
            Some(Phase::Minimum) => signature.onset(period_s).0,
            _ => signature.zero_phase_peak(period_s).map_or(signature.peak_s(), |peak| peak.0),
        };
        let is_far = (delay_s - own_s).abs() > period_s / 2.0;
        if is_far && (is_measured || self.arrivals.breaks.is_some()) {
            self.warnings.push(format!(
                "wavelet.delay_s is {delay_s} s, but the records put that time at {own_s:.4} s; it \
                 is the wavelet's peak or, with wavelet.phase = \"minimum\", its start"
            ));
        }
        // An onset is gradual, so one that is measured near the stated time bears it out.
        let is_confirmed = (delay_s - own_s).abs() < period_s / 8.0;
        if !is_confirmed || !is_measured || stated.phase != Some(Phase::Minimum) {
            signature.origin_s = delay_s - own_s;
        }
        Ok(signature)
    }

    /// A signature from the reflections' amplitude, which starts or peaks at time zero.
    fn without_direct_wave(
        &self,
        stated: &StatedSource,
        ghosts: Option<Ghosts>,
    ) -> Result<Signature> {
        let Acquisition { sampling, period_s, .. } = *self.acquisition;
        let breaks = self.arrivals.breaks.as_ref();
        ensure!(breaks.is_some() || stated.has_time_zero(), NO_TIME_ZERO);
        let is_causal = breaks.is_some_and(|breaks| breaks.is_causal);
        let phase = stated.phase.unwrap_or(if is_causal { Phase::Minimum } else { Phase::Zero });
        let lag = if phase == Phase::Minimum { signature::BUBBLE_LAGS[0] } else { TREND_LAG };
        let seen = self.reflections.map(|reflections| {
            let reflections = reflections.smoothed(lag * period_s);
            let max_hz = pulse::highest_hz(&reflections);
            let response = response(self.acquisition, ghosts, self.arrivals.is_point, max_hz);
            signature::without(&reflections, &response, max_hz, 0.1)
        });
        // A stated band says too little of a source's flanks to give its minimum phase, unless the
        // records have just that band.
        let band = stated.band.as_ref().map(|it| it.spectrum(sampling).amplitude());
        let is_seen = |band: &Spectrum| {
            seen.as_ref().is_none_or(|seen| seen.amplitude().similarity(band) > SAME_BAND)
        };
        let band = band.filter(|band| !is_causal && (phase == Phase::Zero || is_seen(band)));
        let amplitude = band.or(seen).context("the records end with their first arrival")?;
        let evidence = match breaks {
            Some(breaks) => format!(
                "the reflections' spectrum and {} first breaks, which set in at {:.4} s, {:.0}% of \
                 them downwards",
                breaks.picks,
                breaks.intercept_s,
                100.0 * breaks.negative_share
            ),
            None => "the job, as the records show no direct wave".into(),
        };
        let sign =
            if breaks.is_some_and(|breaks| breaks.negative_share > 0.5) { -1.0 } else { 1.0 };
        let mut signature = Signature::of_phase(&amplitude.amplitude(), phase, sign, evidence);
        if let Some(breaks) =
            breaks.filter(|_| is_causal && phase == Phase::Minimum && stated.delay_s.is_none())
        {
            // Noise hides the flanks of the spectrum, and with them a part of the wavelet's delay.
            let start_s = -period_s;
            let own = signature.spectrum.signal(start_s);
            let least = f64::from(THRESHOLD) * own.iter().fold(0.0, |peak, it| it.abs().max(peak));
            let own_break = own.iter().position(|value| value.abs() > least).unwrap_or(0);
            signature.origin_s =
                breaks.intercept_s - start_s - own_break as f64 * sampling.interval_s;
        }
        Ok(signature)
    }

    /// Decides what the traces are imaged with, and reports it.
    pub(super) fn shape(
        &mut self,
        stated: &StatedSource,
        signature: &Signature,
        ghosts: Option<Ghosts>,
    ) -> ChosenWavelet {
        let (period_s, Signature { origin_s, evidence, .. }) =
            (self.acquisition.period_s, signature);
        let stated_at = |peak_s| stated.band.as_ref().map(|band| band.peaking_at(peak_s));
        let (fired, imaged, removed, sign, timing) = match signature.zero_phase_peak(period_s) {
            Some((peak_s, sign)) => {
                let peak_s = origin_s + peak_s;
                let fitted = || Pulse::fitted_to(&signature.spectrum.amplitude(), peak_s);
                let pulse = stated_at(peak_s).unwrap_or_else(fitted);
                (pulse.clone(), pulse, None, sign, format!("zero phase, peaking at {peak_s:.4} s"))
            }
            None => {
                let (own_peak_s, (onset_s, sign)) = (signature.peak_s(), signature.onset(period_s));
                let peak_s = origin_s + own_peak_s;
                let to_wavelet = |spectrum: &Spectrum| {
                    let kept_s = KEPT.map(|periods| own_peak_s + periods * period_s);
                    spectrum.map(|_, value| sign * value).to_wavelet(kept_s, period_s, *origin_s)
                };
                let reflections = self.reflections.unwrap_or(&signature.spectrum);
                let trend = reflections.smoothed(TREND_LAG * period_s);
                let broad = || Pulse::broad(pulse::highest_hz(&trend), peak_s);
                let imaged = stated_at(peak_s).unwrap_or_else(broad);
                let response =
                    response(self.acquisition, ghosts, self.arrivals.is_point, imaged.highest_hz);
                let reflected = signature.as_reflected(&response, reflections, period_s);
                let (wavelet, dominant_hz) =
                    (to_wavelet(&signature.spectrum), signature.spectrum.mean_hz());
                let timing = format!(
                    "starting at {:.4} s and strongest at {peak_s:.4} s; removed with its bubble",
                    origin_s + onset_s
                );
                let fired = Pulse { wavelet, dominant_hz, ..imaged };
                (fired, imaged, Some(to_wavelet(&reflected)), sign, timing)
            }
        };
        self.report(
            "wavelet",
            timing,
            format!("from {evidence}"),
            "wavelet.delay_s, wavelet.phase",
        );
        if stated.is_reversed.is_none() {
            let value = if sign < 0.0 { "reversed" } else { "normal" };
            let lobe = if removed.is_some() { "first motion" } else { "peak" };
            let way = if sign < 0.0 { "negative" } else { "positive" };
            let evidence = format!("the wavelet's {lobe} is {way}");
            self.report("polarity", value, evidence, "conditioning.reverse_polarity");
        }
        if stated.band.is_none() {
            let value =
                format!("about {:.1} Hz, up to {:.1} Hz", imaged.dominant_hz, imaged.highest_hz);
            let seen = self.reflections.unwrap_or(&signature.spectrum).smoothed(3.0 * period_s);
            let [low_hz, high_hz] = seen.band_hz(0.1);
            let evidence =
                format!("the reflections are within 20 dB from {low_hz:.1} to {high_hz:.1} Hz");
            self.report("band", value, evidence, "wavelet.ricker_hz, wavelet.band_hz");
        }
        ChosenWavelet { fired, imaged, removed, sign }
    }
}
