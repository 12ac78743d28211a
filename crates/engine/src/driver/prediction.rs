//! What was predicted of a run, for its report: by `echolith plan`, or else from its first shots.

use crate::job::{ClusterSection, Job};
use crate::resources::Resources;
use crate::units::{bytes, duration};
use echolith_farm::{ProgressSnapshot, Round};
use echolith_planner::{Placement, Results, Slots, Work, forecast};
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// What `plan` leaves in the output folder.
pub const PLAN_FILE: &str = "plan.json";
pub const PLAN_VERSION: u32 = 1;
/// A run takes its pace once this share of its first round is done.
const FIRST_SHARE: f64 = 0.1;

#[derive(Debug, PartialEq, Serialize)]
pub struct Predicted {
    pub by: &'static str,
    pub seconds: f64,
    pub peak_memory_bytes: Option<u64>,
}

impl Predicted {
    /// One line for the user.
    pub fn against(&self, seconds: f64, peak_bytes: u64) -> String {
        let and_memory =
            |it: Option<u64>| it.map_or(String::new(), |it| format!(" and {}", bytes(it as f64)));
        let took = duration(seconds) + &and_memory(Some(peak_bytes));
        let predicted = duration(self.seconds) + &and_memory(self.peak_memory_bytes);
        format!("took {took}; the {} predicted {predicted}", self.by)
    }
}

/// Of all that bears on a run's time and memory, but the machines.
pub fn run_digest(
    job: &Job,
    run_id: &str,
    command: &str,
    ranks: usize,
    resources: Resources,
) -> u32 {
    let ClusterSection { collect, traces, relays, checkpoint_s, .. } = &job.cluster;
    let how =
        (command, ranks, resources, job.migrate.storage, collect, traces, relays, checkpoint_s);
    let iterations = (job.invert.iterations, job.migrate.iterations());
    crc32fast::hash(format!("{run_id} {how:?} {iterations:?}").as_bytes())
}

/// None unless the plan is of this version and for this very run.
fn from_plan(json: &[u8], digest: u32) -> Option<Predicted> {
    #[derive(Deserialize)]
    struct Plan {
        version: u32,
        run_digest: u32,
        seconds: f64,
        peak_memory_bytes: u64,
    }
    let Plan { version, run_digest, seconds, peak_memory_bytes } =
        serde_json::from_slice(json).ok()?;
    let predicted = Predicted { by: "plan", seconds, peak_memory_bytes: Some(peak_memory_bytes) };
    (version == PLAN_VERSION && run_digest == digest).then_some(predicted)
}

pub struct Prediction {
    started: Instant,
    planned: Option<Predicted>,
    first: Option<FirstRound>,
}

/// The first in which this run learned its pace, or else the latest.
struct FirstRound {
    /// Its tasks, and all that came before.
    work: Work,
    /// How much of its cost an earlier run did.
    resumed_share: f64,
    /// How many times as much work the rest of the job is.
    times: f64,
    slots: Vec<Slots>,
}

impl Prediction {
    pub fn new(job: &Job, digest: u32, started: Instant) -> Self {
        let json = std::fs::read(job.output.dir.join(PLAN_FILE));
        Self { started, planned: json.ok().and_then(|json| from_plan(&json, digest)), first: None }
    }

    /// `span` is the share of the whole job that is done before the round, and after it.
    pub fn begin(&mut self, round: &Round, span: [f64; 2]) {
        if self.first.as_ref().is_some_and(|first| !first.slots.is_empty()) {
            return;
        }
        let left = round.costs.iter().enumerate().filter(|(task, _)| !round.done.contains(*task));
        let costs: Vec<f64> = left.map(|(_, &cost)| cost).collect();
        let resumed_share = 1.0 - costs.iter().sum::<f64>() / round.costs.iter().sum::<f64>();
        let results = Results::Apart(vec![0; costs.len()]);
        let work =
            Work { before_s: self.started.elapsed().as_secs_f64(), ..Work::new(costs, results) };
        let times = (1.0 - span[0]) / (span[1] - span[0]);
        self.first = Some(FirstRound { work, resumed_share, times, slots: Vec::new() });
    }

    pub fn learn_pace(&mut self, snapshot: &ProgressSnapshot) {
        let Some(first) = self.first.as_mut().filter(|first| first.slots.is_empty()) else {
            return;
        };
        let known: Vec<f64> = snapshot.seconds_per_cost.iter().flatten().copied().collect();
        let done = (snapshot.fraction - first.resumed_share) / (1.0 - first.resumed_share);
        if done >= FIRST_SHARE && !known.is_empty() {
            let mean = known.iter().sum::<f64>() / known.len() as f64;
            // The pace already holds whatever the sharing of cores costs.
            let slots =
                snapshot.ranks.iter().zip(&snapshot.seconds_per_cost).map(|(rank, own)| Slots {
                    count: rank.slots,
                    seconds_per_cost: own.unwrap_or(mean),
                    ..Slots::default()
                });
            first.slots = slots.collect();
        }
    }

    /// None for a run with no plan that was over before its pace was looked at. A plan is for the
    /// whole job, so it does not count for one that `resumed`.
    pub fn conclude(self, placement: &Placement, resumed: bool) -> Option<Predicted> {
        self.planned.filter(|_| !resumed).or_else(|| {
            let FirstRound { work, times, slots, .. } =
                self.first.filter(|it| !it.slots.is_empty())?;
            let round_s = forecast(placement, &work, &slots).seconds - work.before_s;
            let seconds = work.before_s + times * round_s;
            Some(Predicted { by: "first shots", seconds, peak_memory_bytes: None })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_plan_of_version_1_counts_for_its_own_run_only() {
        let json = include_bytes!("../../tests/samples/plan-v1.json");
        let expected = Predicted { by: "plan", seconds: 2.5, peak_memory_bytes: Some(40_000_000) };
        assert_eq!((from_plan(json, 7), from_plan(json, 8)), (Some(expected), None));
    }
}
