//! Where a job's time goes. Each task's phases travel with its result as scalars, and so are summed
//! over the ranks.

use crate::setup::counted;
use echolith_farm::Stack;
use echolith_phases::{Phase, Times};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Instant;

/// The report's keys for how many shots had each depth of halo, and for what their members sent.
pub const BY_HALO_STEPS: &str = "shots_by_halo_steps";
pub const TEAM_TRAFFIC: &str = "within_teams";

const TEAM_KEYS: [&str; 2] = [BY_HALO_STEPS, TEAM_TRAFFIC];
const PREFIX: &str = "profile.";

pub fn add_phases(stack: &mut Stack, phases: BTreeMap<Phase, Times>, threads: usize) {
    for (phase, times) in phases {
        let name = format!("{PREFIX}{phase:?}").to_lowercase();
        stack.add_scalar(format!("{name}.seconds"), times.seconds);
        stack.add_scalar(format!("{name}.core_seconds"), times.core_seconds);
        if let Some(seconds) = times.serial_seconds(threads) {
            stack.add_scalar(format!("{name}.serial_seconds"), seconds);
        }
    }
}

/// What rank 0 knows of this launch's time.
pub struct Profile {
    started: Instant,
    loading_s: f64,
    /// The time of all the farm's rounds.
    pub rounds_s: f64,
    /// What teams have counted.
    teams: Stack,
    /// By phase, and then by the kind of time.
    tasks: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Profile {
    /// Of a job that `started` then, and is now loaded.
    pub fn new(started: Instant) -> Self {
        let loading_s = started.elapsed().as_secs_f64();
        Self { started, loading_s, rounds_s: 0.0, teams: Stack::default(), tasks: BTreeMap::new() }
    }

    /// The report's entries, if any shot was shared.
    pub fn of_teams(&self) -> impl Iterator<Item = (String, serde_json::Value)> {
        TEAM_KEYS
            .iter()
            .filter(|_| !self.teams.scalars.is_empty())
            .map(|key| counted(&self.teams, key))
    }

    /// Takes the phases out of a result, so that no checkpoint holds them.
    pub fn take_from(&mut self, stack: &mut Stack) {
        let is_of_teams = |name: &String| TEAM_KEYS.iter().any(|key| name.starts_with(key));
        let counted = stack.scalars.iter().filter(|it| is_of_teams(it.0));
        counted.for_each(|(name, value)| self.teams.add_scalar(name, *value));
        stack.scalars.retain(|name, _| !is_of_teams(name));
        stack.scalars.retain(|name, seconds| {
            let own = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.'));
            if let Some((phase, kind)) = own {
                let times = self.tasks.entry(phase.into()).or_default();
                *times.entry(kind.into()).or_default() += *seconds;
            }
            own.is_none()
        });
    }

    /// Its entry in `report.json`.
    pub fn to_json(&self) -> Value {
        let total =
            |kind| self.tasks.values().filter_map(|it| it.get(kind).copied()).reduce(|a, b| a + b);
        let serial_share = total("serial_seconds").zip(total("core_seconds")).map(|(a, b)| a / b);
        json!({
            "loading_s": self.loading_s,
            "rounds_s": self.rounds_s,
            "finishing_s": self.started.elapsed().as_secs_f64() - self.loading_s - self.rounds_s,
            "phases": self.tasks,
            "serial_share": serial_share,
        })
    }
}
