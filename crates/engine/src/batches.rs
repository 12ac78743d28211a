//! Which shots make up each of the farm's tasks, and how they reach the rank that computes it.

use crate::inputs::Inputs;
use crate::setup::Setup;
use crate::units::float_bytes;
use anyhow::Result;
use echolith_farm::{Task, TaskSet};
use echolith_grid::{Gather, Traces};
use echolith_survey::{ShotSummary, Survey};

/// Enough for a thousand ranks to finish together.
const WANTED_BATCHES: usize = 4096;
/// Enough that handing in a batch's image costs little beside making it.
const FEWEST_TRACES: usize = 64;
const MOST_SAMPLES: usize = 16 << 20;
/// What a gather holds about a trace besides its samples.
const STATION_BYTES: u64 = 32;

/// They depend on the job alone, so that a checkpoint resumes on any number of ranks.
#[derive(Clone)]
pub struct Batches {
    shots: Vec<usize>,
    /// Where each batch starts in `shots`, and where the last one ends.
    bounds: Vec<usize>,
}

impl Batches {
    pub fn one_shot_each(shots: usize) -> Self {
        Self::of_shots((0..shots).collect())
    }

    /// A task for each of these.
    pub fn of_shots(shots: Vec<usize>) -> Self {
        Self { bounds: (0..=shots.len()).collect(), shots }
    }

    pub fn of_runs(runs: &[Vec<usize>]) -> Self {
        let mut bounds = vec![0];
        runs.iter().for_each(|run| bounds.push(bounds[bounds.len() - 1] + run.len()));
        Self { shots: runs.concat(), bounds }
    }

    pub fn shot_count(&self) -> usize {
        self.shots.len()
    }

    /// Whole shots with about equal numbers of traces, from sources that lie close together on the
    /// scale of `aperture_m`.
    pub fn of_traces(survey: &Survey, aperture_m: f64) -> Self {
        let summaries = survey.summaries();
        let total: usize = summaries.iter().map(|shot| shot.traces).sum();
        let wanted = (total / WANTED_BATCHES).max(FEWEST_TRACES);
        let mut shots: Vec<_> = (0..summaries.len()).collect();
        shots.sort_by_cached_key(|&shot| {
            let [x, y, _] =
                summaries[shot].source_m.map(|at_m| (4.0 * at_m / aperture_m).floor() as i64);
            // Up one strip and down the next.
            [x, if x % 2 == 0 { y } else { y.saturating_neg() }]
        });
        let (mut bounds, mut traces) = (vec![0], 0);
        for (end, &shot) in (1..).zip(&shots) {
            traces += summaries[shot].traces;
            if traces >= wanted
                || traces * summaries[shot].samples >= MOST_SAMPLES
                || end == shots.len()
            {
                bounds.push(end);
                traces = 0;
            }
        }
        Self { shots, bounds }
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn shots(&self, task: Task) -> &[usize] {
        &self.shots[self.bounds[task]..self.bounds[task + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[usize]> {
        (0..self.count()).map(|task| self.shots(task))
    }

    pub fn shots_in(&self, tasks: &TaskSet) -> usize {
        tasks.iter().filter(|&task| task < self.count()).map(|task| self.shots(task).len()).sum()
    }

    /// Of a shot's gather.
    pub fn trace_bytes(shot: &ShotSummary) -> u64 {
        shot.traces as u64 * (float_bytes(shot.samples) + STATION_BYTES)
    }

    /// Of the gathers of the largest batch.
    pub fn most_trace_bytes(&self, survey: &Survey) -> u64 {
        let of_shot = |&shot: &usize| Self::trace_bytes(survey.summary(shot));
        self.iter().map(|shots| shots.iter().map(of_shot).sum()).max().unwrap_or(0)
    }

    /// A task's shots, each with its number. Their traces are zeros unless the job uses recorded ones.
    pub fn read(&self, inputs: &Inputs, task: Task) -> Result<Vec<(usize, Gather)>> {
        let read = if inputs.has_traces { Survey::gather } else { Survey::geometry };
        self.shots(task).iter().map(|&shot| Ok((shot, read(&inputs.survey, shot)?))).collect()
    }

    /// Names a task in a message.
    pub fn label(&self, survey: &Survey, task: Task) -> String {
        match self.shots(task) {
            &[shot] => survey.label(shot),
            shots => format!("the batch of {} shots from {}", shots.len(), survey.label(shots[0])),
        }
    }
}

/// A task's shots and their multiples, for a rank that cannot read them. Traces of zeros, as modelling
/// has, are not sent.
pub fn pack(setup: &Setup, mut shots: Vec<(usize, Gather)>) -> Result<Vec<u8>> {
    let each = setup
        .inputs
        .corrections
        .multiples
        .iter()
        .flat_map(|own| shots.iter().map(|it| own.to_send((&setup.job, &setup.inputs), it)));
    let multiples = each.collect::<Result<Vec<_>>>()?;
    let values = shots.iter_mut().map(|(_, gather)| &mut gather.traces.values);
    values.filter(|values| values.iter().all(|&value| value == 0.0)).for_each(Vec::clear);
    Ok(postcard::to_stdvec(&(shots, multiples))?)
}

pub fn unpack(inputs: &Inputs, bytes: Vec<u8>) -> Result<Vec<(usize, Gather)>> {
    let (mut shots, multiples): (Vec<(usize, Gather)>, Vec<Traces>) = postcard::from_bytes(&bytes)?;
    if let Some(own) = &inputs.corrections.multiples {
        own.receive(shots.iter().map(|it| it.0).zip(multiples));
    }
    for (_, Gather { receivers_m, traces, .. }) in &mut shots {
        traces.values.resize(receivers_m.len() * traces.samples, 0.0);
    }
    Ok(shots)
}
