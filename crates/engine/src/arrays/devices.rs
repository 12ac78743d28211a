//! The slots that a call on arrays runs on. They are kept between calls, since their memory is then
//! already mapped and a GPU already open.

use crate::error::{Error, bad_input};
use crate::methods::Modelling;
use crate::observer::{Event, Observer, Progress};
use crate::prepared::Loaded;
use crate::resources::Share;
use crate::solver::{Slot, Solver, on_each};
use crate::units::float_bytes;
use crate::waves::{Passes, WaveSolver, image_arrays};
use anyhow::{Result, anyhow, ensure};
use echolith_inversion::Physics;
use echolith_wave::{Propagator, Storage};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// The copies of a gather that a pass makes, when no band thins it.
const GATHER_COPIES: usize = 4;

/// The slots of the latest call that has ended. A call that finds none opens its own, so calls from
/// several threads never wait for each other.
#[derive(Clone, Default)]
pub struct IdleDevices {
    open: Arc<Mutex<Option<Open>>>,
    /// The host's memory that forward passes hold for their backward ones.
    held_bytes: Arc<AtomicU64>,
}

struct Open {
    slots: Vec<Slot<Propagator>>,
    has_derivatives: bool,
    uses_gpu: bool,
    /// What was held when they were opened, and so is not theirs.
    beside_bytes: u64,
    /// A forked process has its parent's slots, but not their threads.
    process: u32,
}

/// Slots that are in use. They become idle when this is dropped.
pub struct Devices {
    open: Option<Open>,
    idle: IdleDevices,
    held_bytes: u64,
}

impl IdleDevices {
    /// Slots with room for modelling or, if it `has_derivatives`, for any pass.
    pub fn take(
        &self,
        Loaded { setup, budget, .. }: &Loaded<Modelling>,
        share: &Share,
        has_derivatives: bool,
    ) -> Result<Devices> {
        // The lock is only tried, since a fork may have left it held for ever.
        let idle = self.open.try_lock().ok().and_then(|mut idle| idle.take());
        let beside_bytes = self.held_bytes.load(Relaxed);
        match idle {
            Some(open) if open.process != std::process::id() => {
                let uses_gpu = open.uses_gpu;
                std::mem::forget(open);
                let text = "a forked process cannot use its parent's GPU; start it by \"spawn\"";
                ensure!(!uses_gpu, bad_input(anyhow!(text)));
            }
            Some(open)
                if (open.has_derivatives || !has_derivatives)
                    && open.beside_bytes == beside_bytes =>
            {
                return Ok(Devices { open: Some(open), idle: self.clone(), held_bytes: 0 });
            }
            _ => {}
        }
        let (inputs, mut budget) = (&setup.inputs, budget.clone());
        let fitting = Passes::Fitting { with_born: true, gather_copies: GATHER_COPIES };
        let (passes, arrays) = match has_derivatives {
            true => (fitting, image_arrays(&inputs.output_grid)[..1].to_vec()),
            false => (Passes::Forward, Vec::new()),
        };
        let text = "migrate.storage = \"boundary\" cannot give this derivative; leave the key out";
        let reconstructs = setup.job.migrate.storage.forced() == Some(Storage::Boundary);
        ensure!(!(has_derivatives && reconstructs), bad_input(anyhow!(text)));
        let physics = Physics { images_layers: true, ..inputs.physics() };
        let (_, mut solver) =
            WaveSolver::new(setup, &physics, passes, arrays).map_err(bad_input)?;
        budget.take("the model and the stations", inputs.held_bytes());
        budget.take("the wavefields that wait for a backward pass", beside_bytes);
        // Its own sum of the gradient.
        budget.take_for_each_slot(float_bytes(inputs.output_grid.cells()));
        let plan = solver.allot(share, budget, inputs.survey.shot_count())?;
        let slots = Slot::open_all(&solver, plan.slots, plan.threads_per_slot)?;
        let (uses_gpu, process) = (plan.uses_gpu, std::process::id());
        let open = Some(Open { slots, has_derivatives, uses_gpu, beside_bytes, process });
        Ok(Devices { open, idle: self.clone(), held_bytes: 0 })
    }
}

impl Devices {
    pub fn count(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.slots.len())
    }

    /// Keeps later calls from counting on the memory of their open shots, and on so many `host_bytes`.
    pub fn hold(&mut self, host_bytes: u64) {
        let slots = self.open.iter().filter(|it| !it.uses_gpu).flat_map(|it| &it.slots);
        self.held_bytes = host_bytes + slots.map(|slot| slot.device.held_bytes()).sum::<u64>();
        self.idle.held_bytes.fetch_add(self.held_bytes, Relaxed);
    }

    pub fn are_of_this_process(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.process == std::process::id())
    }

    /// Deals so many `shots` to the slots in turn, and has each fold its own with `work`, which is
    /// given a shot's place among them. So a shot always meets the same slot, and sums repeat exactly.
    pub fn fold<T: Default + Send>(
        &mut self,
        shots: usize,
        observer: &dyn Observer,
        work: impl Fn(&mut T, &mut Propagator, usize) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let slots = &mut self.open.as_mut().expect("it is not dropped").slots;
        let flags: Vec<_> = slots.iter().map(|slot| slot.cancelled.clone()).collect();
        let cancel = |is: bool| flags.iter().for_each(|flag| flag.store(is, Relaxed));
        let (done, failure) = (AtomicUsize::new(0), OnceLock::new());
        let report = |done: usize| {
            let fraction = done as f64 / shots as f64;
            observer.notify(Event::Progress(Progress {
                shots: done,
                shots_total: shots,
                fraction,
            }));
        };
        let (report, done) = (&report, &done);
        let of_slot = |slot: usize, propagator: &mut Propagator| {
            let mut folded = T::default();
            for place in (slot..shots).step_by(flags.len()) {
                if let Err(error) = work(&mut folded, propagator, place) {
                    // The first failure is the cause, and cancels the others.
                    _ = failure.set(error);
                    cancel(true);
                    break;
                }
                report(done.fetch_add(1, Relaxed) + 1);
            }
            Ok(folded)
        };
        cancel(false);
        let (running, watched) = mpsc::channel::<()>();
        let folded = std::thread::scope(|scope| {
            scope.spawn(move || {
                let (pause, mut pauses) = (Duration::from_millis(50), 0);
                while watched.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    observer.is_cancelled().then(|| cancel(true));
                    // So that a bar shows during a long shot.
                    pauses += 1;
                    (pauses % 20 == 0).then(|| report(done.load(Relaxed)));
                }
            });
            let _running = running;
            on_each(slots, of_slot)
        });
        match failure.into_inner() {
            Some(_) if observer.is_cancelled() => Err(Error::Cancelled.into()),
            Some(error) => Err(error),
            None => folded,
        }
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        self.idle.held_bytes.fetch_sub(self.held_bytes, Relaxed);
        if let Ok(mut idle) = self.idle.open.try_lock() {
            *idle = self.open.take();
        }
    }
}
