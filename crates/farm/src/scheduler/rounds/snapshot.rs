//! How a round stands, for whoever watches it.

use super::{Peer, RoundState};
use crate::scheduler::queue::RankQueue;
use crate::{RankReport, Task};

pub struct ProgressSnapshot {
    /// For each task, whether it is computed or given up.
    pub settled: Vec<bool>,
    pub running: Vec<Task>,
    /// Of the round's cost.
    pub fraction: f64,
    /// So far. Each one's usage is that of its latest heartbeat.
    pub ranks: Vec<RankReport>,
    /// Of a slot of each rank that has finished a task.
    pub seconds_per_cost: Vec<Option<f64>>,
}

impl<S> RoundState<S> {
    pub fn snapshot(&self, peers: &[Peer], now_s: f64) -> ProgressSnapshot {
        let queue = &self.queue;
        let running = |rank: usize| queue.ranks[rank].jobs.iter().take(queue.ranks[rank].slots);
        let report = |(rank, peer): (usize, &Peer)| {
            let slots = self.slots[rank].unwrap_or(0);
            let unfinished_s: f64 = running(rank).map(|job| now_s - job.since_s).sum();
            let computing_s = (self.busy_s[rank] + unfinished_s) / slots.max(1) as f64;
            RankReport {
                slots,
                computing_s: peer.report.computing_s + computing_s,
                waiting_s: peer.report.waiting_s + (now_s - self.began_s - computing_s).max(0.0),
                usage: (!peer.lost).then_some(peer.usage),
                ..peer.report.clone()
            }
        };
        let pace = |own: &RankQueue| (own.record.1 > 0.0).then(|| own.record.0 / own.record.1);
        ProgressSnapshot {
            settled: queue.settled.clone(),
            running: (0..peers.len()).flat_map(running).map(|job| job.task).collect(),
            fraction: queue.progress.cost / queue.costs.iter().sum::<f64>(),
            ranks: peers.iter().enumerate().map(report).collect(),
            seconds_per_cost: queue.ranks.iter().map(pace).collect(),
        }
    }
}
