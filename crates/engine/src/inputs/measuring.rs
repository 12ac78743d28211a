//! Takes a bounded sample of the shots, and has it measured.

use super::modelled::Modelled;
use super::wavelet;
use crate::job::Job;
use anyhow::Result;
use echolith_processing::{Air, Measured, Records, SampledShot, Stated};
use echolith_survey::{Model, NearTraces, Notes, Survey};

/// The sample has as many shots as have this many samples in their nearest traces, within these counts.
const SAMPLES_READ: usize = 6 << 20;
const SHOTS_READ: [usize; 2] = [12, 200];
/// Shots whose receivers show where the ground is.
const SPREADS_READ: usize = 12;

struct Sample<'a> {
    survey: &'a Survey,
    shots: Vec<usize>,
}

/// The middle shot of each of `count` equal runs, or all of them.
pub fn evenly(survey: &Survey, count: usize) -> impl Iterator<Item = usize> {
    let (shots, count) = (survey.shot_count(), count.min(survey.shot_count()));
    (0..count).map(move |run| (2 * run + 1) * shots / (2 * count))
}

impl<'a> Sample<'a> {
    fn of(survey: &'a Survey) -> Self {
        let size = |shot: &echolith_survey::ShotSummary| {
            shot.traces.min(echolith_processing::TRACES_READ) * shot.samples
        };
        let largest = survey.summaries().iter().map(size).fold(1, usize::max);
        let count = (SAMPLES_READ / largest).clamp(SHOTS_READ[0], SHOTS_READ[1]);
        Self { survey, shots: evenly(survey, count).collect() }
    }
}

impl Records for Sample<'_> {
    fn count(&self) -> usize {
        self.shots.len()
    }

    fn samples(&self) -> usize {
        self.shots.iter().map(|&shot| self.survey.summary(shot).samples).fold(1, usize::max)
    }

    fn read(&self, shot: usize, most_traces: usize) -> Result<SampledShot> {
        let NearTraces { gather, recorded, numbers } =
            self.survey.near_traces(self.shots[shot], most_traces)?;
        Ok(SampledShot { gather, recorded, numbers })
    }

    fn label(&self, shot: usize) -> String {
        self.survey.label(self.shots[shot])
    }
}

/// The most that [`measure`] holds.
pub fn working_bytes(survey: &Survey) -> usize {
    let sample = Sample::of(survey);
    let traces = sample.shots.iter().map(|&shot| survey.summary(shot).traces).fold(0, usize::max);
    echolith_processing::measuring_bytes(
        sample.count(),
        traces,
        sample.samples(),
        rayon::current_num_threads(),
    )
}

pub fn find_air(model: &Model, survey: &Survey) -> Result<Option<Air>> {
    let sources_m: Vec<_> =
        evenly(survey, 1000).map(|shot| survey.summary(shot).source_m).collect();
    let mut receivers_m = Vec::new();
    for shot in evenly(survey, SPREADS_READ) {
        let spread = survey.receivers_m(shot)?;
        receivers_m.extend(spread.iter().step_by(spread.len().div_ceil(1000)));
    }
    Ok(Air::find(&model.velocity, &sources_m, &receivers_m))
}

/// None if the sampled traces are all zero. Also says whether echolith modelled the shots.
pub fn measure(
    job: &Job,
    model: &Model,
    survey: &Survey,
    notes: &mut Notes,
) -> Result<(Option<Measured>, bool)> {
    let modelled = Modelled::read(&survey.text_headers()?);
    if modelled.is_some() {
        notes.assume("the shots' text header tells how they were modelled");
    }
    let as_the_job_models = job.arrays.as_ref().filter(|it| it.is_modelled).map(|_| Modelled {
        pulse: None,
        is_point: model.velocity.grid.is_3d(),
        surface_m: None,
    });
    let modelled = modelled.or(as_the_job_models);
    let surface_m = match job.propagation.free_surface {
        Some(true) => model.velocity.grid.origin_m[2],
        _ => modelled.as_ref().and_then(|modelled| modelled.surface_m).unwrap_or(0.0),
    };
    let stated = Stated {
        source: wavelet::stated(job, modelled.as_ref(), notes)?,
        surface_m,
        edits: job.conditioning.edit.unwrap_or(true),
        has_ground_roll: job.conditioning.ground_roll,
    };
    let mut measured = echolith_processing::measure(&Sample::of(survey), &model.velocity, &stated)?;
    measured.iter_mut().for_each(|measured| notes.warnings.append(&mut measured.warnings));
    Ok((measured, modelled.is_some()))
}
