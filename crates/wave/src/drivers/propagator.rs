//! A worker's back end, with its limits on memory and on stepping.

use super::halos::HaloSchedule;
use super::sampling::{Profile, SteppingLimit, even_sample};
use super::time_loop::{Accounts, TimeLoop, lock};
use crate::backend::{Backend, Capabilities, Request};
use crate::memory::FLOAT;
use crate::{Error, Shot, Storage, Team};
use echolith_phases::{Phase, enter};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Options {
    /// The storage of every source wavefield; or else the fastest that fits, shot by shot.
    pub storage: Option<Storage>,
    /// The limit on all that [`crate::Needs`] counts, for all the shots that are open at once.
    pub memory_bytes: u64,
    /// The folder for snapshots that go to disk.
    pub scratch: PathBuf,
    /// While this is set, every propagation soon ends with [`Error::Cancelled`].
    pub cancel: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Self {
        let scratch = std::env::temp_dir();
        Self { storage: None, memory_bytes: u64::MAX, scratch, cancel: Arc::default() }
    }
}

/// Propagates shots on one back end, and on the current rayon pool.
pub struct Propagator {
    backend: Box<dyn Backend>,
    pub(super) options: Options,
    pub(super) limit: Option<SteppingLimit>,
    shots_at_once: u64,
    /// With whom the next shots are shared.
    pub team: Option<Arc<dyn Team>>,
    pub(super) accounts: Arc<Mutex<Accounts>>,
}

/// How an algorithm goes through a shot.
pub(super) struct RunPlan<'a> {
    /// The steps in a run, and those between updates of the active cells.
    pub run_steps: usize,
    pub period: usize,
    /// The number of times that a wavefield crosses the shot.
    pub passes: usize,
    /// The memory that it takes besides the store, and the size of the store that some runs need.
    pub fixed_bytes: u64,
    pub store_floats: &'a dyn Fn(&[Range<usize>]) -> usize,
}

impl Propagator {
    pub fn new(backend: Box<dyn Backend>, options: Options) -> Self {
        Self {
            backend,
            options,
            limit: None,
            shots_at_once: 1,
            team: None,
            accounts: Arc::default(),
        }
    }

    /// What computes the waves, for the user.
    pub fn describe(&self) -> String {
        self.backend.describe()
    }

    pub fn limit_stepping(&mut self, limit: Option<SteppingLimit>) {
        self.limit = limit;
    }

    /// Gives each shot an equal part of the memory, for so many that will be open together.
    pub fn hold_at_once(&mut self, shots: usize) {
        self.shots_at_once = shots as u64;
    }

    /// The memory of its open shots.
    pub fn held_bytes(&self) -> u64 {
        lock(&self.accounts).held_bytes
    }

    /// The profile of the shots since the last call.
    pub fn take_profile(&mut self) -> Profile {
        std::mem::take(&mut lock(&self.accounts).profile)
    }

    /// The back end's capabilities, with only the memory that is allowed and not yet held.
    pub(super) fn capabilities(&self, shot: &Shot) -> Capabilities {
        let all = self.backend.capabilities(shot.size());
        let allowed_bytes = all.memory_bytes.min(self.options.memory_bytes);
        let memory_bytes = allowed_bytes.saturating_sub(lock(&self.accounts).held_bytes);
        let memory_bytes = memory_bytes.min(allowed_bytes / self.shots_at_once);
        Capabilities { memory_bytes, ..all }
    }

    /// Picks the runs to take, and allocates the arrays of `request` with a store for those runs.
    pub(super) fn open(&mut self, request: Request, plan: RunPlan) -> Result<TimeLoop, Error> {
        if self.options.cancel.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        let RunPlan { run_steps, period, passes, fixed_bytes, store_floats } = plan;
        let (shot, steps) = (request.shot.clone(), request.shot.size().levels - 1);
        let Capabilities { memory_bytes, memory_name: memory, .. } = self.capabilities(&shot);
        let runs = |count| even_sample(steps, run_steps, count);
        let bytes_for = |count| fixed_bytes + FLOAT * store_floats(&runs(count)) as u64;
        let left_of = |budget_bytes: u64, needed_bytes| {
            let refusal = Error::Memory { needed_bytes, budget_bytes, memory };
            budget_bytes.checked_sub(needed_bytes).ok_or(refusal)
        };
        let (all, mut accounts) = (steps.div_ceil(run_steps), lock(&self.accounts));
        let (mut count, mut spare_bytes) = (all, left_of(memory_bytes, bytes_for(all))?);
        accounts.profile.memory_bytes = accounts.profile.memory_bytes.max(bytes_for(all));
        if let Some(limit) = self.limit {
            let updates: f64 = shot.active_region().updates(steps, period, false).iter().sum();
            count = limit.runs(all, passes as f64 * updates / accounts.pace());
            while count > 1 && bytes_for(count) > limit.room_bytes {
                count = count * 3 / 4;
            }
            spare_bytes = spare_bytes.min(left_of(limit.room_bytes, bytes_for(count))?);
        }
        accounts.profile.is_sampled |= count < all;
        drop(accounts);

        // A wall that is restored spoils the halos, so a deep one would be sent for every step.
        let most_steps = if request.zeroes_store { 1 } else { usize::MAX };
        let halos = shot.slab().map(|slab| HaloSchedule::new(slab, request.wavefields, most_steps));
        let is_timed = self.limit.is_some();
        // Compressed snapshots have a use for all the memory that is left.
        let spare_bytes = if request.compresses { 0 } else { spare_bytes };
        let store_floats = store_floats(&runs(count));
        enter(Phase::Opening);
        let workspace =
            self.backend.open(&Request { store_floats, spare_bytes, is_timed, ..request })?;
        let overheads = workspace.overheads();
        lock(&self.accounts).profile.first_touch_bytes += overheads.first_touch_bytes;
        lock(&self.accounts).profile.first_touch_s += overheads.first_touch_s;
        let mut time_loop = TimeLoop {
            shot,
            workspace,
            runs: runs(count),
            is_sampled: count < all,
            is_timed,
            period,
            cancel: self.options.cancel.clone(),
            accounts: self.accounts.clone(),
            held_bytes: 0,
            halos,
        };
        time_loop.hold(bytes_for(count) + overheads.surplus_bytes);
        Ok(time_loop)
    }
}

impl Request {
    /// A request for some wavefields and volumes, and nothing else.
    pub(super) fn new(shot: &Arc<Shot>, wavefields: usize, volumes: usize) -> Self {
        Self {
            shot: shot.clone(),
            wavefields,
            volumes,
            store_floats: 0,
            zeroes_store: false,
            compresses: false,
            injects_receivers: false,
            spare_bytes: 0,
            is_timed: false,
        }
    }
}
