//! The source of the records: what the job states of it, and the rest from what they show.

mod arrivals;
mod designature;
mod direct;
mod first_breaks;
mod pilot;
mod pulse;
mod seabed;
mod signature;
mod spectrum;
mod spreading;
mod trace;
mod wavelet;

pub use arrivals::{Arrivals, depths_m};
pub use designature::{Designature, Ghosts};
pub use pilot::PilotTrace;
pub use pulse::Pulse;
pub use spectrum::{Sampling, Spectrum};
pub use trace::NearTrace;

use crate::{Finding, RecordedSeabed};
use anyhow::{Result, ensure};

use serde::{Deserialize, Serialize};
use signature::{Signature, response};
use wavelet::ChosenWavelet;

const NO_DEPTHS: &str = "the direct wave shows the sea surface's ghosts, but the headers put every \
    station on that surface, so the source cannot be told from its ghosts. How deep were they? Set \
    shots.source_depth_m and shots.receiver_depth_m; or set wavelet.delay_s, the record time at \
    which the wavelet peaks, to take the ghosts for a part of it";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Zero,
    Minimum,
}

/// What the job, or the header of modelled shots, says. The rest is measured.
#[derive(Clone, Debug, Default)]
pub struct StatedSource {
    /// The whole wavelet.
    pub wavelet: Option<Pulse>,
    /// Its band alone, as a zero-phase wavelet.
    pub band: Option<Pulse>,
    pub phase: Option<Phase>,
    /// Record time of the wavelet's peak or, if its phase is stated to be minimum, of its start.
    pub delay_s: Option<f64>,
    /// Whether that is zero if the records do not tell.
    pub is_usually_at_zero: bool,
    pub is_reversed: Option<bool>,
    pub is_point: Option<bool>,
    pub has_ghosts: Option<bool>,
    /// Whether waves are computed with a free surface, which makes the ghosts itself.
    pub is_surface_modelled: bool,
}

impl StatedSource {
    fn has_time_zero(&self) -> bool {
        self.wavelet.is_some() || self.delay_s.is_some() || self.is_usually_at_zero
    }
}

/// How and where the sampled traces were recorded.
#[derive(Clone, Copy)]
pub struct Acquisition {
    pub sampling: Sampling,
    pub period_s: f64,
    /// The model's speed near the stations.
    pub speed_m_s: f64,
    pub is_at_sea: bool,
    pub is_3d: bool,
    /// The depths of the ghosts' surface, of the model's top, and of a typical source and receiver.
    pub surface_m: f64,
    pub top_m: f64,
    pub depths_m: [f64; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The wavelet as it was fired, and as the traces have it after `designature`.
    pub fired: Pulse,
    pub imaged: Pulse,
    pub designature: Option<Designature>,
    /// The depth of the surface whose ghosts the records hold.
    pub ghosts_from_m: Option<f64>,
    pub is_reversed: bool,
    pub is_point: bool,
    /// Whether the waveform is an estimate, rather than stated or plainly a zero-phase pulse.
    pub is_estimated: bool,
    pub seabed: RecordedSeabed,
}

/// Estimates the source from the arrivals and the reflections, and reports what it finds.
pub struct SourceEstimator<'a> {
    pub arrivals: &'a Arrivals,
    /// The amplitude of the reflections.
    pub reflections: Option<&'a Spectrum>,
    pub acquisition: &'a Acquisition,
    pub findings: &'a mut Vec<Finding>,
    pub warnings: &'a mut Vec<String>,
}

impl SourceEstimator<'_> {
    pub fn estimate(mut self, stated: &StatedSource) -> Result<Source> {
        let (arrivals, acquisition) = (self.arrivals, self.acquisition);
        let ghosts = self.ghosts(stated);
        let (mut measured, seabed) =
            Signature::from_arrivals(arrivals, acquisition, ghosts, self.reflections).unzip();
        self.report_spreading(stated);
        self.compare_band(stated);
        // With no depths in the headers, the ghosts can only be taken for a part of the signature.
        let has_depths =
            acquisition.depths_m.iter().any(|&depth_m| depth_m > acquisition.surface_m);
        if let Some(signature) = measured.as_mut().filter(|_| ghosts.is_some() && !has_depths) {
            ensure!(stated.has_time_zero(), NO_DEPTHS);
            let ghosts = response(acquisition, ghosts, true, acquisition.period_s.recip());
            signature.spectrum = signature.spectrum.with(&ghosts, |source, ghosts| source * ghosts);
        }
        let ghosts = ghosts.filter(|_| has_depths);

        let ChosenWavelet { fired, imaged, removed: signature, sign } = match &stated.wavelet {
            Some(pulse) => {
                let sign = self.compare(pulse, measured);
                ChosenWavelet { fired: pulse.clone(), imaged: pulse.clone(), removed: None, sign }
            }
            None => {
                let signature = self.signature(stated, measured, ghosts)?;
                self.shape(stated, &signature, ghosts)
            }
        };
        let is_reversed = stated.is_reversed.unwrap_or(sign < 0.0);
        let ghosts = ghosts.filter(|_| stated.has_ghosts != Some(false));
        let removed = ghosts.filter(|_| !stated.is_surface_modelled);
        let (peak_s, max_hz, is_estimated) =
            (imaged.peak_s, imaged.highest_hz, signature.is_some());
        let designature = Designature { signature, peak_s, ghosts: removed, max_hz };
        Ok(Source {
            fired,
            imaged,
            designature: (is_estimated || removed.is_some()).then_some(designature),
            ghosts_from_m: ghosts.map(|ghosts| ghosts.surface_m),
            is_reversed,
            is_point: arrivals.is_point,
            is_estimated,
            seabed: seabed.unwrap_or_default(),
        })
    }

    fn report(
        &mut self,
        name: &str,
        value: impl Into<String>,
        evidence: impl Into<String>,
        key: &str,
    ) {
        self.findings.push(Finding::new(name, value, evidence, key));
    }
}
