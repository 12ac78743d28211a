//! Runs a little of a job as the real run would, to learn its pace and its memory.
//!
//! The tasks, their costs, the slots and the function that computes are the method's own.

use super::overheads::{self, TrialFolder};
use crate::driver::{FIRST_PREVIEW_S, WORTH_SAVING_S, preview_bytes};
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::observer::Observer;
use crate::prepared::Loaded;
use crate::resources::{
    HostShare, ResourcePlan, Resources, Share, forget_peak, peak_resident_bytes,
};
use crate::run::pack;
use crate::solver::{Slot, Solver, Timing, TimingTrial, timed};
use anyhow::{Context, Result};
use echolith_farm::TeamSize;
use echolith_planner::{Slots, Stage, Work};
use std::sync::Arc;

/// How long the tasks of the costliest kind of round are run, and those of each other kind.
const BUDGET_S: [f64; 2] = [4.0, 1.0];
/// Of a round's request at a rank: in chunks, joined, and parsed.
const REQUEST_COPIES: u64 = 3;

/// The rank that is tried.
pub struct Role {
    /// Its own threads and memory, as if it were alone.
    pub resources: Resources,
    pub ranks: usize,
    pub ranks_on_host: usize,
    /// How many like it share a computer, and so its caches and memory bandwidth.
    pub ranks_on_computer: usize,
}

pub struct Sampled {
    pub work: Work,
    pub memory: Memory,
    /// The rank's, but at the pace of a slot here, which had `threads_here`.
    pub slots: Slots,
    pub threads_here: usize,
    pub uses_gpu: bool,
    /// For the user: how the rank would work, and what was run.
    pub how: String,
    pub sample: String,
    pub run_id: String,
}

/// What a process was seen to hold, besides sums and messages.
#[derive(Default)]
pub struct Memory {
    /// With its inputs loaded.
    pub idle_bytes: u64,
    /// What its slots add to that, and what directing adds at rank 0.
    pub slots_bytes: u64,
    pub directing_bytes: u64,
    /// What a rank keeps of the set-up and of a request, for those further down the tree.
    pub input_bytes: u64,
    /// All that rank 0 holds as it writes the outputs.
    pub finishing_bytes: u64,
    /// On disk.
    pub scratch_bytes: u64,
}

pub type Sampler = fn(&Job, &Role, &Arc<dyn Observer>) -> Result<Sampled>;

pub fn sample<M: Method>(job: &Job, role: &Role, observer: &Arc<dyn Observer>) -> Result<Sampled> {
    let host = HostShare { sharing_memory: role.ranks_on_host, ..HostShare::ALONE };
    let share = Share { ranks: role.ranks, host, ..Share::alone(role.resources, observer.clone()) };
    let (loading_s, mut loaded) = load::<M>(job, &share)?;
    // A trial leaves no image behind, and has no relay and nothing to say of single shots.
    loaded.setup.job.cluster.shot_image_every = None;
    loaded.setup.job.cluster.relays.clear();
    loaded.setup.observer = Arc::new(());
    let (planning_s, allotted) =
        timed(|| loaded.choose_team(&share).and_then(|()| loaded.allot(&share)));
    let (workload, solver, plan) = allotted?;
    let sharing = solver.sharing(std::mem::replace(&mut loaded.setup.inputs.team, TeamSize::ALONE));
    let (packing_s, setup_bytes) = timed(|| match role.ranks {
        1 => Ok(0),
        _ => pack(&loaded.setup, &loaded.method, None).map(|input| input.bytes()),
    });
    let idle_bytes = forget_peak();
    let Schedule { rounds, tasks, volumes_written, update_s, gossip_passes } =
        loaded.method.schedule(&loaded.setup)?;
    let mut work = overheads::work(&loaded.setup, &workload, tasks);
    let (needs, iterates, run_id) =
        (workload.needs, workload.iterates, loaded.setup.inputs.run_id.clone());

    let room_bytes = Resources::default().limit_bytes(HostShare::ALONE)?;
    let shrunk = solver.shrink(&mut loaded.setup.inputs, room_bytes);
    if sharing.is_some() {
        // One process tries what a team would share.
        loaded.budget.limit_bytes = u64::MAX / 2;
    }
    work.sharing = sharing;
    loaded.setup.inputs.corrections.multiples.iter_mut().for_each(|it| it.lend_nothing());
    let (workload, solver, _) = match shrunk.is_some() || sharing.is_some() {
        true => loaded.allot(&share)?,
        false => (workload, solver, ResourcePlan::default()),
    };
    let Loaded { setup, method, .. } = &loaded;
    // The slots here fill as many cores as the computer's ranks would.
    let cores = Resources::default().threads(HostShare::ALONE);
    let threads_here = plan.threads_per_slot.min(cores);
    let count =
        (plan.slots * role.ranks_on_computer).min(cores / threads_here).min(workload.costs.len());
    let count = if plan.uses_gpu { count.min(plan.slots) } else { count };
    forget_peak();
    let (opening_s, slots) = timed(|| Slot::open_all(&solver, count, threads_here));
    let (mut slots, mut timings, mut grown_bytes) = (slots?, Vec::new(), 0);
    work.stages.clear();
    for (request, rounds) in rounds {
        let (budget_s, mut timing) = (BUDGET_S[timings.len().min(1)], None);
        let base_bytes = peak_resident_bytes();
        method.compute(setup, request, &mut |compute| {
            let (workload, slots, plan, ranks) = (&workload, &mut slots[..], &plan, role.ranks);
            let room_bytes = room_bytes / count as u64 / 4 * 3;
            let trial =
                TimingTrial { setup, workload, compute, slots, plan, ranks, room_bytes, budget_s };
            timing = Some(solver.time(trial));
        })?;
        if timings.is_empty() {
            grown_bytes = peak_resident_bytes().saturating_sub(base_bytes);
        }
        timings.push(timing.context("the method has no tasks")??);
        let pace = |timing: &Timing| timing.seconds_per_cost;
        let effort = pace(&timings[timings.len() - 1]) / pace(&timings[0]);
        work.stages.push(Stage { rounds, effort, passes: 1 });
        work.stages.extend((gossip_passes > 0).then_some(Stage {
            rounds,
            effort,
            passes: gossip_passes,
        }));
    }
    let team = sharing.map(|it| format!("; in a team of {}", it.team.wanted)).unwrap_or_default();
    let how = plan.describe(&slots[0].description) + &team;
    drop((slots, solver));

    let Timing {
        seconds_per_cost,
        once_s,
        held_bytes,
        full_bytes,
        scratch_bytes,
        stack,
        is_real,
        sample,
    } = timings.swap_remove(0);
    // What the slots held beyond their devices' arrays.
    let own_bytes = grown_bytes.saturating_sub(stack.held_bytes() as u64 + held_bytes);
    let slots_bytes = match shrunk.is_some() || plan.uses_gpu || sharing.is_some() {
        true => plan.slots_bytes,
        false => own_bytes * plan.slots as u64 / count as u64 + full_bytes,
    };
    overheads::time_packing(
        &mut work,
        Some(stack).filter(|_| is_real && shrunk.is_none()),
        job.cluster.snr_db,
    )?;
    let [kept_bytes, writing_bytes] = TrialFolder::new(setup)?.time_outputs(&mut work, needs)?;
    let (setup_bytes, rounds) = (setup_bytes?, work.rounds());
    work.before_s += loading_s + planning_s + packing_s;
    work.between_s += update_s;
    work.after_s *= volumes_written as f64;
    // The set-up is sent once, so each round bears a share of it.
    work.input_bytes = needs.request as usize + setup_bytes / rounds;
    work.worth_saving_s = WORTH_SAVING_S;
    work.first_preview_s = if iterates { f64::INFINITY } else { FIRST_PREVIEW_S };
    // Rank 0 has planned its shots before the others hear of the job.
    let joining_s = if role.ranks > 1 { packing_s + planning_s } else { 0.0 };
    let previews_bytes = workload.array_bytes().min(1) * preview_bytes(&setup.inputs.output_grid);
    Ok(Sampled {
        work,
        memory: Memory {
            idle_bytes,
            slots_bytes: slots_bytes + REQUEST_COPIES * needs.request,
            directing_bytes: previews_bytes
                + needs.optimiser
                + if iterates { writing_bytes } else { 0 },
            input_bytes: setup.inputs.sent_bytes(),
            finishing_bytes: kept_bytes + writing_bytes,
            scratch_bytes,
        },
        slots: Slots {
            count: plan.slots,
            threads: plan.threads_per_slot,
            seconds_per_cost,
            prepare_s: (joining_s
                + opening_s
                + once_s * threads_here as f64 / plan.threads_per_slot as f64)
                / rounds as f64,
        },
        threads_here,
        uses_gpu: plan.uses_gpu,
        how,
        sample: shrunk.map_or(sample.clone(), |manner| format!("{sample}, {manner}")),
        run_id,
    })
}

/// Also says how long the run will take to load, which finds the index that this may leave.
fn load<M: Method>(job: &Job, share: &Share) -> Result<(f64, Loaded<M>)> {
    let shots = job.shots.as_ref();
    let index = shots.and_then(|shots| shots.index.as_ref().or(shots.default_index.as_ref()));
    let has_index = || index.is_some_and(|index| index.exists());
    let had_index = has_index();
    let (mut seconds, mut loaded) = timed(|| Loaded::read_and_notify(job, share));
    if loaded.is_ok() && has_index() && !had_index {
        drop(loaded);
        (seconds, loaded) = timed(|| Loaded::read(job, share, &mut Default::default()));
    }
    Ok((seconds, loaded?))
}
