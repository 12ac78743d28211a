//! A job as one rank will run it. `run`, `check` and `plan` all begin here.

use crate::driver::preview_bytes;
use crate::error::{Error, bad_input};
use crate::job::{Collect, Job, TraceSource};
use crate::method::Method;
use crate::resources::{Budget, ResourcePlan, Share};
use crate::setup::Setup;
use crate::solver::Solver;
use crate::workload::Workload;
use anyhow::{Result, anyhow};
use echolith_farm::{ROOT, TeamSize, Tiles};
use echolith_survey::Notes;
use std::sync::Arc;

/// What each rank keeps for a task, and what rank 0 adds to schedule it, show it and predict it.
const TASK_BYTES: u64 = 48;
const SCHEDULING_BYTES: u64 = 160;
/// Something that crosses a link is held as it is, packed, and in the link's own buffer.
const COPIES_IN_TRANSIT: u64 = 3;
/// Rank 0 has as many results or inputs in transit as take this much, within these counts.
const TRANSIT_BYTES: u64 = 100_000_000;
const IN_TRANSIT: [u64; 2] = [2, 8];
/// The most of a sum that waits at a rank for each of its children in the tree, and how many of those
/// are allowed for.
const RELAY_BYTES: u64 = 16 << 20;
const CHILDREN: usize = 8;

pub struct Prepared<M: Method> {
    pub setup: Setup,
    pub method: M,
    pub workload: Workload,
    pub solver: M::Solver,
    pub plan: ResourcePlan,
}

/// A job's inputs and its method, and what loading them took of the budget.
pub struct Loaded<M> {
    pub setup: Setup,
    pub method: M,
    pub budget: Budget,
}

impl<M: Method> Loaded<M> {
    pub fn read(job: &Job, share: &Share, notes: &mut Notes) -> Result<Self> {
        let mut budget = Budget::new(share)?;
        let (inputs, method) = M::load(job, &mut budget, notes).map_err(bad_input)?;
        let setup = Setup { job: job.clone(), inputs, observer: share.observer.clone() };
        Ok(Self { setup, method, budget })
    }

    /// As [`Self::read`], and tells the observer what was assumed and measured.
    pub fn read_and_notify(job: &Job, share: &Share) -> Result<Self> {
        let mut notes = Notes::default();
        let loaded = Self::read(job, share, &mut notes);
        let findings = loaded.iter().flat_map(|loaded| &loaded.setup.inputs.findings);
        notes.assumptions.extend(findings.map(ToString::to_string));
        share.observer.pass_on(&notes);
        loaded
    }

    /// Works out the tasks, and refuses a job that does not fit this rank.
    pub fn allot(&self, share: &Share) -> Result<(Workload, M::Solver, ResourcePlan)> {
        let (setup, mut budget) = (&self.setup, self.budget.clone());
        let (workload, mut solver) = self.method.workload(setup).map_err(bad_input)?;
        take_for_rank(&mut budget, setup, &workload, share);
        let plan = if !setup.job.cluster.relays.contains(&share.rank) || share.ranks == 1 {
            solver.allot(share, budget, workload.costs.len().div_ceil(share.ranks))?
        } else if budget.fits(0, 0) {
            ResourcePlan { memory_bytes: budget.peak_bytes(0, 0), ..ResourcePlan::default() }
        } else {
            let advice = "a coarser output.spacing needs less";
            return Err(budget.refusal("a relay", budget.peak_bytes(0, 0), advice));
        };
        Ok((workload, solver, plan))
    }

    /// At rank 0: settles how many ranks share each shot. That is what the job says, or else the fewest
    /// that hold one.
    pub fn choose_team(&mut self, share: &Share) -> Result<()> {
        let Setup { job, inputs, .. } = &self.setup;
        let computing = || (0..share.ranks).filter(|rank| !job.cluster.relays.contains(rank));
        let ranks = computing().count().max(1);
        // Rank 0 may be a relay, which holds no shot.
        let rank = computing().next().unwrap_or(ROOT);
        let worker = Share { rank, ..share.clone() };
        let given = job.cluster.ranks_per_shot.filter(|_| M::Solver::SHARES_TASKS);
        let obstacle = match () {
            () if inputs.gathers.angles.is_some() => Some("gathers.angles_deg"),
            () if job.cluster.shot_image_every.is_some() => Some("cluster.shot_image_every"),
            () => self.method.needs_whole_shots(),
        };
        match (given, obstacle) {
            (Some(given), _) if given > ranks => {
                let text = format!(
                    "cluster.ranks_per_shot is {given}, and only {ranks} rank(s) compute; see --ranks"
                );
                return Err(bad_input(anyhow!(text)));
            }
            (Some(2..), Some(what)) => {
                return Err(bad_input(anyhow!(
                    "{what} needs each shot on one rank; remove it, or cluster.ranks_per_shot"
                )));
            }
            _ if ranks == 1 || given == Some(1) || !M::Solver::SHARES_TASKS => return Ok(()),
            (_, Some(what)) => {
                if self.lacks_memory(&worker) {
                    share.observer.info(format!("{what} keeps the ranks from sharing a shot"));
                }
                return Ok(());
            }
            _ => {}
        }
        // Slabs get narrower with each member, so the fewest that fit are found by halving.
        let most = given.unwrap_or(ranks);
        let mut is_refused = |fewest: usize| {
            self.setup.inputs.team =
                TeamSize { wanted: given.unwrap_or(fewest), fewest, takes_more: given.is_none() };
            self.lacks_memory(&worker)
        };
        if is_refused(1) {
            let fewest =
                2 + Vec::from_iter(2..most).partition_point(|&members| is_refused(members));
            is_refused(fewest);
        }
        let TeamSize { wanted, takes_more, .. } = self.setup.inputs.team;
        if wanted > 1 && takes_more {
            share
                .observer
                .info(format!("a shot does not fit one rank, so at least {wanted} share each"));
        } else if !ranks.is_multiple_of(wanted) {
            let spare = ranks % wanted;
            share.observer.warn(format!(
                "teams of {wanted} leave {spare} rank(s) idle, unless another is lost"
            ));
        }
        Ok(())
    }

    fn lacks_memory(&self, share: &Share) -> bool {
        is_for_memory(&self.allot(&Share { observer: Arc::new(()), ..share.clone() }))
    }

    pub fn prepare(mut self, share: &Share) -> Result<Prepared<M>> {
        let mut allotted = self.allot(share);
        // A rank with less memory than rank 0 may hold only its part of a full team's shot.
        let TeamSize { wanted, fewest, .. } = self.setup.inputs.team;
        if fewest < wanted && is_for_memory(&allotted) {
            self.setup.inputs.team.fewest = wanted;
            allotted = self.allot(share);
        }
        let (workload, solver, plan) = allotted?;
        Ok(Prepared { setup: self.setup, method: self.method, workload, solver, plan })
    }
}

/// Whether it is a refusal for want of memory.
fn is_for_memory<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Memory { .. })))
}

/// How many results, or tasks' inputs, of so many `bytes` rank 0 may have in transit.
pub fn most_in_transit(bytes: u64) -> usize {
    (TRANSIT_BYTES / (COPIES_IN_TRANSIT * bytes.max(1))).clamp(IN_TRANSIT[0], IN_TRANSIT[1])
        as usize
}

/// Takes all that a rank holds but its solver's part.
fn take_for_rank(budget: &mut Budget, setup: &Setup, workload: &Workload, share: &Share) {
    let (Setup { job, inputs, .. }, needs) = (setup, workload.needs);
    let (tasks, is_root) = (workload.costs.len(), share.rank == ROOT);
    let with_multiples = 1 + u64::from(inputs.corrections.multiples.is_some());
    let input_bytes = with_multiples * workload.batches.most_trace_bytes(&inputs.survey);
    let narrow_bytes = workload.array_bytes();
    let stack_bytes = narrow_bytes / size_of::<f32>() as u64 * Tiles::cell_bytes(tasks) as u64;
    let uses_tree = job.cluster.collect != Collect::Flat && narrow_bytes > 0;

    budget.take("the velocity and the shots' index", inputs.held_bytes());
    budget.take("the list of tasks", tasks as u64 * TASK_BYTES);
    // In chunks for the tree, joined, and parsed. Rank 0 also has it as it was made and packed.
    budget.take("each round's request", needs.request * if is_root { 6 } else { 3 });
    budget.take("each rank's own model", needs.rank);
    // A result may wait to be added while the solver makes the next.
    budget.take_for_each_slot(needs.result + needs.slot);
    if is_root {
        budget.take("scheduling", tasks as u64 * SCHEDULING_BYTES);
        budget.take("the stack", stack_bytes);
        budget.take("previews", narrow_bytes.min(1) * preview_bytes(&inputs.output_grid));
        budget.take("the optimiser", needs.optimiser);
        budget.take_afterwards(needs.finishing);
        if workload.iterates {
            budget.keep_devices_open();
        }
    }
    if share.ranks == 1 {
        return;
    }

    let in_transit = |bytes: u64| {
        let count = if is_root { most_in_transit(bytes) as u64 } else { 1 };
        count * COPIES_IN_TRANSIT * bytes
    };
    budget.take("the job as it is sent", inputs.sent_bytes());
    if uses_tree {
        // Rank 0 holds a collection apart until it is whole. The others start a second stack while
        // the first is on its way.
        let sharers = if job.cluster.share_stacks { share.host.sharing_memory as u64 } else { 1 };
        let of_host = if is_root && sharers == 1 { 0 } else { 2 * stack_bytes / sharers };
        let is_staged = is_root && share.ranks > sharers as usize;
        budget.take("sums on their way", of_host + if is_staged { narrow_bytes } else { 0 });
        let children = (share.ranks - 1).min(CHILDREN) as u64;
        budget.take("relaying", (children + 1) * narrow_bytes.min(RELAY_BYTES));
    } else {
        budget.take("results in transit", in_transit(needs.result));
    }
    if job.cluster.traces == TraceSource::Sent && inputs.has_traces {
        let copies = if is_root { inputs.team.wanted as u64 } else { 1 };
        budget.take("traces in transit", copies * in_transit(input_bytes));
        // The next task's, and this one's while they are unpacked.
        budget.take_for_each_slot(2 * input_bytes);
    }
}
