//! Near the end, repeats a slow rank's task on a rank that would finish it sooner.

use super::queue::TaskQueue;
use crate::{Rank, Task};
use std::collections::BTreeMap;

const MOST_COPIES: usize = 3;
/// A copy must promise to finish this much sooner, or noise alone would cause copies.
const MARGIN: f64 = 1.25;

/// The copies worth starting now.
pub(super) fn copies_to_start(queue: &TaskQueue, now_s: f64) -> Vec<(Rank, Task)> {
    if queue.has_waiting() {
        return Vec::new();
    }
    let ranks = &queue.ranks;
    let all =
        ranks.iter().fold((0.0, 0.0), |all, own| (all.0 + own.record.0, all.1 + own.record.1));
    if all.1 == 0.0 {
        return Vec::new();
    }
    let seconds_per_cost = |rank: Rank| {
        let (seconds, cost) = if ranks[rank].record.1 > 0.0 { ranks[rank].record } else { all };
        seconds / cost
    };

    let mut left_s = BTreeMap::<Task, f64>::new();
    let mut idle = Vec::new();
    for (rank, own) in ranks.iter().enumerate() {
        idle.extend(std::iter::repeat_n(rank, own.slots.saturating_sub(own.jobs.len())));
        for (position, job) in own.jobs.iter().enumerate() {
            let copies = queue.copies.get(&job.task).map_or(&[][..], Vec::as_slice);
            if copies.len() >= MOST_COPIES || !copies.contains(&(rank, job.ticket)) {
                continue;
            }
            let expected_s = queue.costs[job.task] * seconds_per_cost(rank);
            // The longer a task is overdue, the longer it is taken to need still.
            let mut needs_s = (expected_s - (now_s - job.since_s)).abs();
            if position >= own.slots {
                needs_s += expected_s;
            }
            let soonest_s = left_s.entry(job.task).or_insert(needs_s);
            *soonest_s = soonest_s.min(needs_s);
        }
    }
    let mut latest_first: Vec<(Task, f64)> = left_s.into_iter().collect();
    latest_first.sort_by(|a, b| b.1.total_cmp(&a.1));
    idle.sort_by(|&a, &b| seconds_per_cost(a).total_cmp(&seconds_per_cost(b)));

    let mut chosen = Vec::new();
    for (task, left_s) in latest_first {
        let sooner = |rank: &&Rank| MARGIN * queue.costs[task] * seconds_per_cost(**rank) < left_s;
        let fit = |&rank: &Rank| {
            !queue.is_suspect(rank, task) && queue.copies[&task].iter().all(|copy| copy.0 != rank)
        };
        if let Some(position) = idle.iter().take_while(sooner).position(fit) {
            chosen.push((idle.remove(position), task));
        }
    }
    chosen
}
