//! What the `[wavelet]` section states of the source.

use super::modelled::Modelled;
use super::wavelet_file::{self, from_samples};
use crate::job::Job;
use anyhow::{Context, Result, ensure};
use echolith_imaging::Wavelet;
use echolith_processing::{Phase, Pulse, StatedSource};
use echolith_survey::Notes;

/// The wavelet of a job that measures nothing: one that models, or makes a raw image.
pub fn whole(job: &Job, notes: &mut Notes) -> Result<Pulse> {
    let section = &job.wavelet;
    ensure!(
        section.phase != Some(Phase::Minimum),
        "wavelet.phase = \"minimum\" describes records; for modelling or a raw image, give \
         wavelet.file"
    );
    let usual_delay_s = section.ricker_hz.map_or(0.0, |peak_hz| 1.5 / peak_hz);
    let band = band(job).map(|band| band.peaking_at(section.delay_s.unwrap_or(usual_delay_s)));
    let pulse = from_file(job, notes)?.or(band).context(
        "modelling, a raw image and empty records have nothing to measure the source from; give \
         wavelet.ricker_hz, wavelet.band_hz or wavelet.file",
    )?;
    Ok(noted(pulse, notes))
}

/// What the job says, and else what the header of `modelled` shots does.
pub fn stated(job: &Job, modelled: Option<&Modelled>, notes: &mut Notes) -> Result<StatedSource> {
    let (section, band) = (&job.wavelet, band(job));
    let own = modelled.and_then(|it| it.pulse.clone()).filter(|_| section.phase.is_none());
    let is_symmetric = |pulse: &&Pulse| !matches!(pulse.wavelet, Wavelet::Sampled { .. });
    let peak_s = section.delay_s.or(own.as_ref().filter(is_symmetric).map(|own| own.peak_s));
    let zero_phase = (band.as_ref().zip(peak_s).filter(|_| section.phase != Some(Phase::Minimum)))
        .map(|(band, peak_s)| band.peaking_at(peak_s));
    let own = own.map(|own| own.peaking_at(section.delay_s.unwrap_or(own.peak_s)));
    let has_surface = job.propagation.free_surface.filter(|&has| has);
    let is_as_the_job_models = job.arrays.as_ref().is_some_and(|it| it.is_modelled);
    Ok(StatedSource {
        wavelet: from_file(job, notes)?.or(zero_phase).or(own).map(|pulse| noted(pulse, notes)),
        band,
        phase: section.phase,
        delay_s: section.delay_s,
        is_usually_at_zero: section.band_hz.is_some(),
        is_reversed: job.conditioning.reverse_polarity.or(is_as_the_job_models.then_some(false)),
        is_point: job.conditioning.point_to_line.or(modelled.map(|it| it.is_point)),
        has_ghosts: (job.conditioning.deghost.or(has_surface))
            .or(modelled.map(|it| it.surface_m.is_some())),
        is_surface_modelled: has_surface.is_some(),
    })
}

fn noted(pulse: Pulse, notes: &mut Notes) -> Pulse {
    notes.assume(format!(
        "the wavelet peaks at record time {:.4} s (wavelet.delay_s), and is strongest near {:.1} Hz",
        pulse.peak_s, pulse.dominant_hz
    ));
    pulse
}

/// Peaking at time zero.
fn band(job: &Job) -> Option<Pulse> {
    let ricker = job.wavelet.ricker_hz.map(|peak_hz| Pulse::ricker(peak_hz, 0.0));
    ricker.or(job.wavelet.band_hz.map(|corners_hz| Pulse::band(corners_hz, 0.0)))
}

fn from_file(job: &Job, notes: &mut Notes) -> Result<Option<Pulse>> {
    let Some(path) = &job.wavelet.file else { return Ok(None) };
    let mut pulse = match job.arrays.as_ref().and_then(|it| it.wavelet.clone()) {
        Some((values, interval_s)) => {
            from_samples(0.0, interval_s, values).context("the wavelet")?
        }
        None => {
            let (start_s, interval_s, values) = wavelet_file::read(path, notes)?;
            from_samples(start_s, interval_s, values).with_context(|| path.display().to_string())?
        }
    };
    // A measured signature reaches far above what a band-pass leaves of the traces.
    if let Some([.., top_hz]) = job.conditioning.band_hz {
        pulse.highest_hz = pulse.highest_hz.min(top_hz);
    }
    Ok(Some(pulse.peaking_at(job.wavelet.delay_s.unwrap_or(pulse.peak_s))))
}
