//! Who runs which task: costly ones first, on demand, with retries. It sends nothing itself.

use crate::message::Ticket;
use crate::{Progress, Rank, Round, Task};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// A rank is sent its next tasks ahead of time while each slot still has this many to come.
const TASKS_LEFT_FOR_PREFETCH: usize = 4;
/// A rank is given no more once this many tasks that it failed in a row succeeded elsewhere.
const FAULTS_TO_EXCLUDE: usize = 3;

pub(super) struct TaskQueue {
    pub costs: Vec<f64>,
    /// Whether some rank holds the task's result, or it is in the total, or it was given up.
    pub settled: Vec<bool>,
    unsettled: usize,
    pub progress: Progress,
    /// By cost. It may hold tasks that a late copy has settled since.
    waiting: BinaryHeap<(u64, Reverse<Task>)>,
    retries: Vec<Task>,
    failed_on: BTreeMap<Task, Vec<Rank>>,
    attempts: usize,
    /// Where each task runs, cancelled copies aside.
    pub copies: BTreeMap<Task, Vec<(Rank, Ticket)>>,
    pub ranks: Vec<RankQueue>,
    pub last_ticket: Ticket,
}

/// What the queue knows of one rank.
#[derive(Default)]
pub(super) struct RankQueue {
    /// Zero unless the rank takes tasks.
    pub slots: usize,
    /// In the order handed out, so the first `slots` are running.
    pub jobs: Vec<Assignment>,
    /// Results that wait their turn to go to the root.
    pub undelivered: usize,
    /// The seconds that its finished tasks took, and their cost.
    pub record: (f64, f64),
    failing: bool,
    faults: usize,
}

pub(super) struct Assignment {
    pub ticket: Ticket,
    pub task: Task,
    /// When it started, or was handed out if it still waits for a slot.
    pub since_s: f64,
}

pub(super) enum Failure {
    /// Another copy has settled the task.
    Harmless,
    Retry(Task),
    Final(Task),
}

impl TaskQueue {
    pub fn new(round: &Round, ranks: usize, last_ticket: Ticket) -> Self {
        let tasks = round.costs.len();
        let mut queue = Self {
            costs: round.costs.iter().map(|cost| cost.max(f64::MIN_POSITIVE)).collect(),
            settled: vec![false; tasks],
            unsettled: tasks,
            progress: Progress::default(),
            waiting: BinaryHeap::with_capacity(tasks),
            retries: Vec::new(),
            failed_on: BTreeMap::new(),
            attempts: round.attempts,
            copies: BTreeMap::new(),
            ranks: (0..ranks).map(|_| RankQueue::default()).collect(),
            last_ticket,
        };
        for task in 0..tasks {
            if round.done.contains(task) {
                queue.set_settled(task, true)
            } else {
                queue.enqueue(task)
            }
        }
        queue
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled == 0
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn set_settled(&mut self, task: Task, settled: bool) {
        self.settled[task] = settled;
        self.unsettled = if settled { self.unsettled - 1 } else { self.unsettled + 1 };
        self.progress.tasks = self.costs.len() - self.unsettled;
        self.progress.cost += if settled { self.costs[task] } else { -self.costs[task] };
    }

    fn enqueue(&mut self, task: Task) {
        // Positive floats order as their bits do.
        self.waiting.push((self.costs[task].to_bits(), Reverse(task)));
    }

    /// Hands out again a task whose result went down with its rank.
    pub fn unsettle(&mut self, task: Task) {
        self.set_settled(task, false);
        self.enqueue(task);
    }

    /// The next task for `rank`, if it has room for one.
    pub fn next_for(&mut self, rank: Rank) -> Option<Task> {
        let own = &self.ranks[rank];
        let plenty = self.waiting.len() > TASKS_LEFT_FOR_PREFETCH * own.slots * self.ranks.len();
        let room = if plenty { 2 * own.slots } else { own.slots };
        if own.jobs.len() >= room || own.undelivered > own.slots {
            return None;
        }
        let wanted =
            |queue: &Self, task: Task| !queue.settled[task] && !queue.copies.contains_key(&task);
        while let Some(position) = self.retries.iter().position(|&task| self.may_retry(task, rank))
        {
            let task = self.retries.remove(position);
            if wanted(self, task) {
                return Some(task);
            }
        }
        loop {
            let (_, Reverse(task)) = self.waiting.pop()?;
            if wanted(self, task) {
                return Some(task);
            }
        }
    }

    /// A broken host fails fast and so asks most often. It must not use up a task's attempts.
    fn may_retry(&self, task: Task, rank: Rank) -> bool {
        let failed_on = self.failed_on.get(&task).map_or(&[][..], Vec::as_slice);
        let doubt = |rank: Rank| {
            (failed_on.iter().filter(|&&other| other == rank).count(), self.ranks[rank].failing)
        };
        let own = doubt(rank);
        own == (0, false)
            || (0..self.ranks.len())
                .all(|other| self.ranks[other].slots == 0 || doubt(other) >= own)
    }

    pub fn hand_out(&mut self, rank: Rank, task: Task, now_s: f64) -> Ticket {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.ranks[rank].jobs.push(Assignment { ticket, task, since_s: now_s });
        self.copies.entry(task).or_default().push((rank, ticket));
        ticket
    }

    pub fn task_of(&self, rank: Rank, ticket: Ticket) -> Option<Task> {
        self.ranks[rank].jobs.iter().find(|job| job.ticket == ticket).map(|job| job.task)
    }

    /// Frees the ticket's slot, and returns its task if the ticket was open.
    fn close(&mut self, rank: Rank, ticket: Ticket, now_s: f64) -> Option<Task> {
        let own = &mut self.ranks[rank];
        let position = own.jobs.iter().position(|job| job.ticket == ticket)?;
        if let Some(next) = own.jobs.get_mut(own.slots).filter(|_| position < own.slots) {
            next.since_s = now_s;
        }
        let task = own.jobs.remove(position).task;
        if let Some(copies) = self.copies.get_mut(&task) {
            copies.retain(|copy| copy.1 != ticket);
            if copies.is_empty() {
                self.copies.remove(&task);
            }
        }
        Some(task)
    }

    /// Returns the task if this is its first result.
    pub fn succeed(
        &mut self,
        rank: Rank,
        ticket: Ticket,
        seconds: f64,
        now_s: f64,
    ) -> Option<Task> {
        let task = self.close(rank, ticket, now_s)?;
        let own = &mut self.ranks[rank];
        own.record = (own.record.0 + seconds, own.record.1 + self.costs[task]);
        (own.failing, own.faults) = (false, 0);
        if self.settled[task] {
            return None;
        }
        self.set_settled(task, true);
        Some(task)
    }

    /// Blames the ranks that failed a task which has now succeeded. Returns those to exclude.
    pub fn blame(&mut self, task: Task) -> Vec<Rank> {
        let mut suspects = self.failed_on.remove(&task).unwrap_or_default();
        suspects.retain(|&rank| {
            let own = &mut self.ranks[rank];
            own.faults += usize::from(own.failing);
            own.failing && own.slots > 0 && own.faults == FAULTS_TO_EXCLUDE
        });
        suspects
    }

    /// Forgets a leader's failures, which were those of a team that it no longer has.
    pub fn pardon(&mut self, rank: Rank) {
        (self.ranks[rank].failing, self.ranks[rank].faults) = (false, 0);
    }

    pub fn fail(&mut self, rank: Rank, ticket: Ticket, now_s: f64) -> Failure {
        let Some(task) = self.close(rank, ticket, now_s).filter(|&task| !self.settled[task]) else {
            return Failure::Harmless;
        };
        self.ranks[rank].failing = true;
        let failed_on = self.failed_on.entry(task).or_default();
        failed_on.push(rank);
        if failed_on.len() >= self.attempts {
            self.failed_on.remove(&task);
            self.set_settled(task, true);
            return Failure::Final(task);
        }
        self.retries.push(task);
        Failure::Retry(task)
    }

    /// Ends a ticket through no fault of its task.
    pub fn withdraw(&mut self, rank: Rank, ticket: Ticket, now_s: f64) {
        if let Some(task) = self.close(rank, ticket, now_s).filter(|&task| !self.settled[task]) {
            self.enqueue(task);
        }
    }

    /// Whether `rank` has failed `task`, or failed its latest.
    pub fn is_suspect(&self, rank: Rank, task: Task) -> bool {
        self.ranks[rank].failing || self.failed_on.get(&task).is_some_and(|on| on.contains(&rank))
    }
}
