//! The loop over a shot's runs of steps, which every algorithm shares.

use super::halos::HaloSchedule;
use super::sampling::{Profile, stand_in_wave};
use crate::backend::{Action, Leg, Run, Stations, Stepping, Workspace};
use crate::error::{Error, require};
use crate::{ActiveLevels, Shot};
use echolith_grid::Traces;
use echolith_phases::{Phase, enter};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The most cell updates that are queued before the host waits, so that it can stop them soon.
const MOST_QUEUED_UPDATES: f64 = 5e9;

/// What a propagator and its open shots keep count of together.
#[derive(Default)]
pub struct Accounts {
    pub held_bytes: u64,
    pub profile: Profile,
    /// The cell updates in a second of the latest timed pass.
    pub updates_per_s: Option<f64>,
}

pub fn lock(accounts: &Mutex<Accounts>) -> MutexGuard<'_, Accounts> {
    accounts.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A wavefield's way through a shot.
#[derive(Clone, Copy)]
pub struct Pass {
    pub stepping: Stepping,
    /// Whether a cell that has become active stays so, as reconstruction needs.
    pub keeps_cells: bool,
}

impl Pass {
    pub fn forwards(wavefield: usize, inject: Option<Stations>, record: bool) -> Self {
        let stepping = Stepping { wavefield, backwards: false, inject, record };
        Self { stepping, keeps_cells: false }
    }

    pub fn backwards(wavefield: usize, stations: Stations) -> Self {
        let (inject, record) = (Some(stations), false);
        let stepping = Stepping { wavefield, backwards: true, inject, record };
        Self { stepping, keeps_cells: false }
    }
}

/// A shot that is open on a back end.
pub struct TimeLoop {
    pub shot: Arc<Shot>,
    pub workspace: Box<dyn Workspace>,
    /// The levels that each run covers; only some of the shot's if it `is_sampled`.
    pub runs: Vec<Range<usize>>,
    pub is_sampled: bool,
    pub is_timed: bool,
    /// The active cells are found anew after this many steps.
    pub period: usize,
    pub cancel: Arc<AtomicBool>,
    pub accounts: Arc<Mutex<Accounts>>,
    pub held_bytes: u64,
    /// Of a slab.
    pub halos: Option<HaloSchedule>,
}

impl TimeLoop {
    /// Counts more memory as this shot's, until it is dropped.
    pub fn hold(&mut self, bytes: u64) {
        self.held_bytes += bytes;
        let accounts = &mut *lock(&self.accounts);
        accounts.held_bytes += bytes;
        accounts.profile.held_bytes = accounts.profile.held_bytes.max(accounts.held_bytes);
    }

    pub fn load_traces(&mut self, stations: Stations, traces: Traces) -> Result<(), Error> {
        let (count, levels) = (stations.of(&self.shot).len(), self.shot.size().levels);
        let fits = traces.samples == levels && traces.values.len() == count * levels;
        require(fits, "the traces do not match its stations and levels")?;
        self.workspace.load_traces(stations, traces)
    }

    /// Puts a wavefield at rest. No wave would cross a sampled shot, so that is given one.
    pub fn reset(&mut self, wavefield: usize) -> Result<(), Error> {
        enter(Phase::Opening);
        self.spoil_halos(wavefield);
        let cells = self.shot.size().grid.shape.iter().sum();
        self.workspace.reset(wavefield, self.is_sampled.then(|| stand_in_wave(cells)).as_deref())
    }

    pub fn spoil_halos(&mut self, wavefield: usize) {
        self.halos.iter_mut().for_each(|halos| halos.spoil(wavefield));
    }

    pub fn reverse_time(&mut self, wavefield: usize) {
        self.spoil_halos(wavefield);
        self.workspace.reverse_time(wavefield);
    }

    pub fn take_recorded(&mut self) -> Result<Traces, Error> {
        let Traces { samples, mut values } = self.workspace.take_recorded()?;
        if self.is_sampled {
            let wave = stand_in_wave(samples);
            values.chunks_mut(samples).for_each(|trace| trace.copy_from_slice(&wave));
        }
        Ok(Traces { samples, values })
    }

    /// Calls `body` with the levels of each run, in the direction of the `passes` that it makes.
    pub fn for_each_run(
        &mut self,
        passes: &[Pass],
        mut body: impl FnMut(&mut Self, Range<usize>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (shot, mut runs) = (self.shot.clone(), self.runs.clone());
        let (region, steps) = (shot.active_region(), shot.size().levels - 1);
        let updates: Vec<_> =
            passes.iter().map(|it| region.updates(steps, self.period, it.keeps_cells)).collect();
        let updates_in =
            |run: Range<usize>| updates.iter().flat_map(|it| &it[run.clone()]).sum::<f64>();
        if passes[0].stepping.backwards {
            runs.reverse();
        }
        if self.is_timed {
            self.workspace.finish()?;
        }
        enter(Phase::Stepping);
        let (started, mut done, mut awaited) = (Instant::now(), 0.0, 0.0);
        for run in runs {
            done += updates_in(run.clone());
            body(self, run)?;
            if done - awaited > MOST_QUEUED_UPDATES {
                self.workspace.finish()?;
                awaited = done;
            }
        }
        if self.is_timed {
            self.workspace.finish()?;
        }
        let (accounts, all) = (&mut *lock(&self.accounts), updates_in(0..steps));
        if self.is_timed && done > 0.0 {
            accounts.updates_per_s = Some(done / started.elapsed().as_secs_f64());
        }
        accounts.profile.cell_updates += all;
        accounts.profile.skipped_s += f64::from(self.is_sampled) * (all - done) / accounts.pace();
        Ok(())
    }

    /// Steps across `levels` in one run, and takes the `actions` of each level that it reaches.
    pub fn advance(
        &mut self,
        Pass { stepping, keeps_cells }: Pass,
        levels: Range<usize>,
        mut actions: impl FnMut(usize) -> Vec<Action>,
    ) -> Result<(), Error> {
        if self.cancel.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let first_level = if stepping.backwards { levels.end } else { levels.start };
        let (mut legs, mut level, mut steps) = (Vec::new(), first_level, 0);
        for left in (0..levels.len()).rev() {
            let end_level = if stepping.backwards { level - 1 } else { level + 1 };
            let from = level.min(end_level) / self.period * self.period;
            let to = levels.end.min(from + self.period);
            let (active, actions) =
                (ActiveLevels { from: (!keeps_cells).then_some(from), to }, actions(end_level));
            (level, steps) = (end_level, steps + 1);
            if !actions.is_empty() || left == 0 || level.is_multiple_of(self.period) {
                legs.push(Leg { steps: std::mem::take(&mut steps), active, end_level, actions });
            }
        }
        let run = Run { stepping, first_level, legs, cancel: &self.cancel, seams: None };
        match &mut self.halos {
            _ if levels.is_empty() => Ok(()),
            Some(halos) => halos.advance(&mut *self.workspace, run),
            None => self.workspace.advance(&run),
        }
    }
}

impl Drop for TimeLoop {
    fn drop(&mut self) {
        lock(&self.accounts).held_bytes -= self.held_bytes;
    }
}

impl Accounts {
    /// The cell updates in a second. Before any are timed, a modest guess for each thread.
    pub fn pace(&self) -> f64 {
        self.updates_per_s.unwrap_or(5e8 * rayon::current_num_threads() as f64)
    }
}
