//! Times a method's own tasks under a limit on stepping.

use crate::error::bad_input;
use crate::solver::{Solver, Timing, TimingTrial, on_each, spread_order, timed};
use anyhow::{Result, anyhow};
use echolith_farm::{Stack, Sum, Task};
use echolith_wave::{Profile, Propagator, SteppingLimit};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A shot that would step for longer takes only a sample of its steps.
const MOST_STEPPING: Duration = Duration::from_millis(2500);
/// Shots differ in how many cells they skip. So this many are looked at without stepping, for as long
/// as that takes no more than this share of the trial's time.
const SHOTS_LOOKED_AT: usize = 16;
const LOOKING_SHARE: f64 = 0.25;

struct Sample {
    task: Task,
    /// What the whole shot would take.
    seconds: f64,
    profile: Profile,
}

/// First the shot that is likely to take most memory: the costliest, and of those the one whose wave
/// has most room on all sides. Then an even sample.
fn order<S: Solver>(trial: &TimingTrial<S>) -> Vec<Task> {
    let (costs, inputs) = (&trial.workload.costs, &trial.setup.inputs);
    let grid = &inputs.model.velocity.grid;
    let off_centre_m = |shot: usize| {
        let source_m = inputs.survey.summary(shot).source_m;
        let [x, y] = [0, 1].map(|a| source_m[a] - (grid.origin_m[a] + grid.end_m()[a]) / 2.0);
        x.hypot(y)
    };
    let mut shots: Vec<usize> = (0..costs.len()).collect();
    shots.sort_by(|&a, &b| {
        costs[b].total_cmp(&costs[a]).then(off_centre_m(a).total_cmp(&off_centre_m(b)))
    });
    let rest = spread_order(shots.len() - 1).map(|index| shots[index + 1]);
    [shots[0]].into_iter().chain(rest).collect()
}

pub fn time<S: Solver<Device = Propagator>>(trial: TimingTrial<S>) -> Result<Timing> {
    let waiting = Mutex::new(order(&trial).into_iter());
    let TimingTrial { setup, workload, compute, slots, plan, room_bytes, budget_s, .. } = trial;
    let stack = Mutex::new(Stack::default());
    // Each slot takes shots for about `budget_s`, and no more than `most`.
    let mut run = |time: Duration, budget_s: f64, most: usize| {
        on_each(slots, |_, propagator| {
            propagator.limit_stepping(Some(SteppingLimit { time, room_bytes }));
            let (started, mut samples, mut last_s) = (Instant::now(), Vec::new(), 0.0);
            let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
            while (samples.is_empty() || started.elapsed().as_secs_f64() + last_s < budget_s)
                && samples.len() < most
                && let Some(task) = next()
            {
                let done;
                (last_s, done) = timed(|| {
                    let mut result =
                        compute(propagator, workload.batches.read(&setup.inputs, task)?)?;
                    // A job writes its gathers as they come.
                    result.gathers.clear();
                    if !time.is_zero() {
                        stack.lock().unwrap_or_else(PoisonError::into_inner).add(result);
                    }
                    anyhow::Ok(())
                });
                done?;
                let profile = propagator.take_profile();
                let seconds =
                    (last_s - profile.first_touch_s).max(last_s / 4.0) + profile.skipped_s;
                // A shot with nothing to image is not computed, and tells nothing.
                samples.extend((profile.cell_updates > 0.0).then_some(Sample {
                    task,
                    seconds,
                    profile,
                }));
            }
            Ok(samples)
        })
    };
    let by_slot = run(MOST_STEPPING, budget_s, usize::MAX)?;
    let stepped = || by_slot.iter().flatten();
    if stepped().count() == 0 {
        return Err(bad_input(anyhow!("no shot has a trace to compute with")));
    }
    let more = SHOTS_LOOKED_AT.saturating_sub(stepped().count()).div_ceil(by_slot.len());
    let looked_at = run(Duration::ZERO, LOOKING_SHARE * budget_s, more)?;
    let all = || stepped().chain(looked_at.iter().flatten());

    let updates = |sample: &Sample| sample.profile.cell_updates;
    let seconds_per_update =
        stepped().map(|it| it.seconds).sum::<f64>() / stepped().map(updates).sum::<f64>();
    let updates_per_cost =
        all().map(updates).sum::<f64>() / all().map(|it| workload.costs[it.task]).sum::<f64>();
    let most = |bytes: fn(&Profile) -> u64| all().map(|it| bytes(&it.profile)).max().unwrap_or(0);
    let held = |samples: &Vec<Sample>| samples.iter().map(|it| it.profile.held_bytes).max();
    let touched_bytes = stepped().map(|it| it.profile.first_touch_bytes).sum::<u64>().max(1);
    let touching_s: f64 = stepped().map(|it| it.profile.first_touch_s).sum();
    let is_sampled = stepped().any(|it| it.profile.is_sampled);
    let manner = if is_sampled { ", in fewer steps" } else { "" };
    Ok(Timing {
        seconds_per_cost: seconds_per_update * updates_per_cost,
        once_s: touching_s * most(|it| it.memory_bytes) as f64 / touched_bytes as f64,
        held_bytes: by_slot.iter().filter_map(held).sum(),
        full_bytes: plan.slots as u64 * most(|it| it.memory_bytes),
        scratch_bytes: plan.slots as u64 * most(|it| it.scratch_bytes),
        stack: stack.into_inner().unwrap_or_default(),
        is_real: !is_sampled,
        sample: format!("{} of {} shots{manner}", stepped().count(), workload.costs.len()),
    })
}
