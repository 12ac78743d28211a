//! Times Kirchhoff's tasks under a limit on their traces and their tables.
//!
//! Each batch is run twice. The first time solves its tables, which a job does once for many batches,
//! and the second only sums. A batch that would take too long is thinned.

use crate::error::bad_input;
use crate::solver::{Solver, Timing, TimingTrial, on_each, spread_order, timed};
use anyhow::{Result, anyhow};
use echolith_farm::{Stack, Sum, Task};
use echolith_grid::{Gather, Traces};
use echolith_kirchhoff::Operator;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// For one slot's tables, and as much for its sums, in one batch.
const PART_S: f64 = 1.5;
/// The first batch is this small, to learn how large the others may be.
const FIRST: Cut = Cut { tables: 8, traces: 16 };
/// How long a rank's batches are gone through, to count the tables that it would solve.
const COUNTING_S: f64 = 1.0;

/// The most of a batch that is run.
#[derive(Clone, Copy)]
struct Cut {
    tables: usize,
    traces: usize,
}

/// The seconds that a batch took, and for how many traces.
#[derive(Clone, Copy, Default)]
struct Sample {
    reading_s: f64,
    traces_read: usize,
    solving_s: f64,
    summing_s: f64,
    traces_summed: usize,
}

/// A rank keeps at most `room` tables.
pub fn time<S: Solver>(trial: TimingTrial<S>, operator: &Operator, room: usize) -> Result<Timing> {
    let solves = count_solves(&trial, operator, room)?;
    let TimingTrial { setup, workload, compute, slots, plan, budget_s, .. } = trial;
    let stack = Mutex::new(Stack::default());
    let run = |device: &mut S::Device, task: Task, cut: Cut| {
        let (reading_s, whole) = timed(|| workload.batches.read(&setup.inputs, task));
        let whole = whole?;
        let traces_read = count_traces(&whole);
        let (stride, mut group) = (traces_read.div_ceil(cut.traces).max(1), 1);
        let tables_for = |shots: Vec<(usize, Gather)>| {
            let gathers: Vec<_> = shots.into_iter().map(|(_, gather)| gather).collect();
            anyhow::Ok(
                BTreeSet::from_iter(operator.tables_asked(&gathers)?.into_iter().flatten()).len(),
            )
        };
        while group < traces_read
            && tables_for(thinned(&whole, stride.max(group), group))? > cut.tables
        {
            group *= 2;
        }
        let mut migrate = |stride: usize| {
            let shots = thinned(&whole, stride, group);
            let (traces, (seconds, result)) =
                (count_traces(&shots), timed(|| compute(device, shots)));
            result.map(|result| (seconds, traces, result))
        };
        let (first_s, ..) = migrate(stride.max(group))?;
        // Where traces were moved together, the few that solved the tables are timed again.
        let again_s = (group > stride).then(|| migrate(group)).transpose()?.map(|it| it.0);
        let (summing_s, traces_summed, result) = migrate(stride)?;
        let (stacking_s, ()) =
            timed(|| stack.lock().unwrap_or_else(PoisonError::into_inner).add(result));
        let solving_s = first_s - again_s.unwrap_or(summing_s);
        Ok(Sample {
            reading_s: reading_s + stacking_s,
            traces_read,
            solving_s,
            summing_s,
            traces_summed,
        })
    };

    let order: Vec<Task> = spread_order(workload.costs.len()).collect();
    let (started, turns) = (Instant::now(), order.chunks(slots.len()));
    let (mut samples, mut solving_s, mut cut, mut last_s) = (Vec::new(), 0.0, FIRST, 0.0);
    let total =
        |samples: &[Sample], part: fn(&Sample) -> f64| samples.iter().map(part).sum::<f64>();
    for (turn, tasks) in turns.clone().take(1).chain(turns).enumerate() {
        let has_summed = total(&samples, |it| it.traces_summed as f64) > 0.0;
        if turn > 1 && has_summed && started.elapsed().as_secs_f64() + last_s > budget_s {
            break;
        } else if turn == 1 {
            // So few traces overstate what each costs.
            samples.clear();
        }
        let found;
        (last_s, found) =
            timed(|| on_each(&mut slots[..tasks.len()], |at, it| run(it, tasks[at], cut)));
        let found = found?;
        solving_s += total(&found, |it| it.solving_s);
        samples.extend(found);
        let affordable = |count: f64, seconds: f64| (PART_S * count / seconds.max(1e-9)) as usize;
        let (traces, summing_s) =
            (total(&samples, |it| it.traces_summed as f64), total(&samples, |it| it.summing_s));
        cut.tables = affordable(operator.tables_solved() as f64, solving_s).max(FIRST.tables);
        cut.traces = affordable(traces, summing_s).max(FIRST.traces);
    }
    let sum = |part| total(&samples, part);
    let (traces, solved) = (sum(|it| it.traces_summed as f64), operator.tables_solved());
    if traces == 0.0 {
        return Err(bad_input(anyhow!("no shot has a finite trace")));
    }
    let trace_s =
        sum(|it| it.reading_s) / sum(|it| it.traces_read as f64) + sum(|it| it.summing_s) / traces;
    let all_traces: usize = setup.inputs.survey.summaries().iter().map(|shot| shot.traces).sum();
    let table_bytes = |count: usize| (count.min(room) * operator.needs().table_bytes) as u64;
    Ok(Timing {
        seconds_per_cost: trace_s * all_traces as f64 / workload.costs.iter().sum::<f64>(),
        once_s: solving_s.max(0.0) / solved.max(1) as f64 * solves as f64 / plan.slots as f64,
        held_bytes: table_bytes(solved),
        full_bytes: table_bytes(solves),
        scratch_bytes: 0,
        stack: stack.into_inner().unwrap_or_default(),
        is_real: true,
        sample: format!(
            "{traces} traces of {} of {} batches, and {solved} tables",
            samples.len(),
            order.len()
        ),
    })
}

fn count_traces(shots: &[(usize, Gather)]) -> usize {
    shots.iter().map(|(_, gather)| gather.receivers_m.len()).sum()
}

/// Every `stride`th trace of a batch, each moved to the middle of its group of `group` traces.
fn thinned(shots: &[(usize, Gather)], stride: usize, group: usize) -> Vec<(usize, Gather)> {
    let mut passed = stride / 2;
    let thin = |(shot, gather): &(usize, Gather)| {
        let count = gather.receivers_m.len();
        let kept: Vec<usize> =
            (0..count).filter(|trace| (passed + trace).is_multiple_of(stride)).collect();
        passed += count;
        let place =
            |&trace: &usize| gather.receivers_m[(trace / group * group + group / 2).min(count - 1)];
        let values = kept.iter().flat_map(|&trace| gather.traces.trace(trace)).copied().collect();
        (
            *shot,
            Gather {
                receivers_m: kept.iter().map(place).collect(),
                starts_s: kept.iter().map(|&trace| gather.starts_s[trace]).collect(),
                traces: Traces { values, ..gather.traces },
                ..*gather
            },
        )
    };
    shots.iter().map(thin).filter(|(_, gather)| !gather.receivers_m.is_empty()).collect()
}

/// How many tables a rank solves, if it keeps `room` of them.
fn count_solves<S: Solver>(
    trial: &TimingTrial<S>,
    operator: &Operator,
    room: usize,
) -> Result<usize> {
    let (survey, started) = (&trial.setup.inputs.survey, Instant::now());
    let own = (0..trial.workload.batches.count()).step_by(trial.ranks);
    let (mut kept, mut by_batch) = (std::collections::VecDeque::new(), Vec::new());
    for task in own.clone() {
        let gathers = trial.workload.batches.shots(task).iter().map(|&shot| survey.geometry(shot));
        let mut solved = 0;
        for asked in operator.tables_asked(&gathers.collect::<Result<Vec<_>>>()?)? {
            let before = kept.len();
            kept.retain(|anchor| !asked.contains(anchor));
            solved += asked.len() - (before - kept.len());
            kept.extend(asked);
            kept.drain(..kept.len().saturating_sub(room));
        }
        by_batch.push(solved);
        if by_batch.len() >= 4 && started.elapsed().as_secs_f64() > COUNTING_S {
            break;
        }
    }
    // The rest go on as the later of these did.
    let later = &by_batch[by_batch.len() / 2..];
    let rest = later.iter().sum::<usize>() * (own.len() - by_batch.len()) / later.len();
    let solves = by_batch.iter().sum::<usize>() + rest;
    let stations_m = survey.summaries().iter().flat_map(|shot| [shot.low_m, shot.high_m]);
    let all = operator.tables_around(stations_m);
    Ok(if room >= all { solves.min(all) } else { solves })
}
