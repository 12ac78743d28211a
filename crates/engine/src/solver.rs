//! What a method's tasks run on: wave propagators, or Kirchhoff's summation.

use crate::details::Details;
use crate::inputs::Inputs;
use crate::resources::{Budget, ResourcePlan, Share, Sockets};
use crate::setup::Setup;
use crate::workload::Workload;
use anyhow::{Result, anyhow};
use echolith_farm::{Rank, Stack, Task, TaskTeam, TeamSize};
use echolith_grid::{Gather, Grid, Volume};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// Computes a task from its shots, each with its number.
pub type Compute<'a, S> =
    dyn Fn(&mut <S as Solver>::Device, Vec<(usize, Gather)>) -> Result<Stack> + Sync + 'a;

/// Runs a task, given its number and a way to read its shots.
pub type Run<'a, S> =
    dyn Fn(&mut <S as Solver>::Device, Task, &mut Shots) -> Result<Stack> + Sync + 'a;
pub type Shots<'a> = dyn FnMut() -> Result<Vec<(usize, Gather)>> + 'a;

pub trait Solver: Send + Sync + Sized + 'static {
    /// Whether several ranks can share one task.
    const SHARES_TASKS: bool = false;

    /// Computes one task at a time.
    type Device: Send;

    /// Divides a rank's threads, and what is left in `budget`, among the slots that will run about
    /// so many `tasks`. Refuses if not even one fits.
    fn allot(&mut self, share: &Share, budget: Budget, tasks: usize) -> Result<ResourcePlan>;

    /// One slot's device, which stops its task when `cancelled`; and what it is, for the user.
    fn open(&self, slot: usize, cancelled: Arc<AtomicBool>) -> Result<(Self::Device, String)>;

    /// Does a rank's part of the `work` of a team.
    fn run_in_team(
        &self,
        _team: (TaskTeam, Rank),
        _device: &mut Self::Device,
        _work: impl FnOnce(&mut Self::Device) -> Result<Stack>,
    ) -> Result<Stack> {
        Err(anyhow!("this method's tasks cannot be shared"))
    }

    /// For `plan`: how a `team` shares a task.
    fn sharing(&self, _team: TeamSize) -> Option<echolith_planner::Sharing> {
        None
    }

    /// For `check`.
    fn details(&self, setup: &Setup) -> Details;

    /// For `plan`: if a task is too large to try on this machine, makes `inputs` those of a smaller
    /// job of the same pace, and says how they differ.
    fn shrink(&self, _inputs: &mut Inputs, _room_bytes: u64) -> Option<&'static str> {
        None
    }

    /// For `plan`: runs parts of some tasks, and works out what whole ones would take.
    fn time(&self, trial: TimingTrial<Self>) -> Result<Timing>;
}

/// Runs one task at a time, on threads of its own.
pub struct Slot<D> {
    pool: ThreadPool,
    pub device: D,
    pub description: String,
    pub cancelled: Arc<AtomicBool>,
}

impl<D: Send> Slot<D> {
    pub fn open_all(
        solver: &impl Solver<Device = D>,
        slots: usize,
        threads_each: usize,
    ) -> Result<Vec<Self>> {
        let sockets = Sockets::of_this_process();
        let open = |slot| {
            let mut pool = ThreadPoolBuilder::new().num_threads(threads_each);
            if sockets.are_filled_by(slots, threads_each) {
                pool = pool.start_handler(sockets.binder(slot));
            }
            let pool = pool.build()?;
            let cancelled = Arc::<AtomicBool>::default();
            let (device, description) = pool.install(|| solver.open(slot, cancelled.clone()))?;
            Ok(Self { pool, device, description, cancelled })
        };
        (0..slots).map(open).collect()
    }

    /// Whatever `work` does in parallel stays on this slot's threads.
    pub fn run<T: Send>(&mut self, work: impl FnOnce(&mut D) -> T + Send) -> T {
        self.pool.install(|| work(&mut self.device))
    }
}

/// What a solver is given to time a method's tasks.
pub struct TimingTrial<'a, S: Solver> {
    pub setup: &'a Setup,
    pub workload: &'a Workload,
    pub compute: &'a Compute<'a, S>,
    /// They stand for those of `plan`, on each of `ranks`.
    pub slots: &'a mut [Slot<S::Device>],
    pub plan: &'a ResourcePlan,
    pub ranks: usize,
    /// The memory that each slot may take on this machine.
    pub room_bytes: u64,
    /// How long tasks are run, unless the first takes longer.
    pub budget_s: f64,
}

pub struct Timing {
    /// Of one slot.
    pub seconds_per_cost: f64,
    /// What each slot spends once in a job: on first touches of memory, or on traveltime tables.
    pub once_s: f64,
    /// What the devices held in the trial, and what a rank's would hold in the run.
    pub held_bytes: u64,
    pub full_bytes: u64,
    /// On disk, for a rank.
    pub scratch_bytes: u64,
    /// The sum of what was computed, and whether it looks like a real one.
    pub stack: Stack,
    pub is_real: bool,
    /// For the user: what was run.
    pub sample: String,
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64(), result)
}

/// Runs `work` on all slots at once, and gives it each one's number.
pub fn on_each<D: Send, T: Send>(
    slots: &mut [Slot<D>],
    work: impl Fn(usize, &mut D) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let each = slots.iter_mut().enumerate();
        let threads: Vec<_> =
            each.map(|(at, slot)| scope.spawn(move || slot.run(|it| work(at, it)))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|it| it.unwrap_or_else(|_| Err(anyhow!("an internal error")))).collect()
    })
}

/// All of `0..count`, in an order of which any beginning is spread evenly over the range.
pub fn spread_order(count: usize) -> impl Iterator<Item = usize> + Clone {
    // The van der Corput sequence: each number with its bits reversed.
    let bits = count.next_power_of_two().ilog2().max(1);
    let reversed = (0..1_usize << bits).map(move |at| at.reverse_bits() >> (usize::BITS - bits));
    reversed.filter(move |&at| at < count).map(move |at| (at + count / 2) % count)
}

/// Dipping layers, as a stand-in for an image.
pub fn layers(grid: Grid) -> Volume {
    let mut volume = Volume::zeros(grid);
    volume.values.par_chunks_mut(grid.shape[2]).enumerate().for_each(|(column, values)| {
        let shift = 0.07 * (column / grid.shape[1] + column % grid.shape[1]) as f32;
        values.iter_mut().zip(0..).for_each(|(value, z)| *value = (0.6 * z as f32 + shift).sin());
    });
    volume
}

/// All of `grid`, or as many of its first planes as a trial can afford.
pub fn affordable(grid: Grid) -> Grid {
    const MOST_CELLS: usize = 8 << 20;
    let [planes, rows, depths] = grid.shape;
    grid.part(&[0..planes.min((MOST_CELLS / (rows * depths)).max(2)), 0..rows, 0..depths])
}
