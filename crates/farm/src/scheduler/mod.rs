//! The scheduler: `handle(now, event) -> actions`, with no I/O and no clock of its own.
//!
//! Exactly-once rests on three rules.
//!
//! 1. A finished task enters a rank's sum only when the coordinator says so, and it says so to one
//!    rank. So live ranks' sums are disjoint, and the coordinator knows what each covers.
//! 2. A rank keeps its sealed sum until the coordinator has the whole collection. If any rank of
//!    the tree is lost, the collection is thrown away whole and repeated among the others.
//! 3. A rank that was given up is never heard or spoken to again, and all that it held is handed
//!    out anew. Giving up a live rank therefore costs time, but counts nothing twice.
//! 4. The ranks of a host add to their shared sum one at a time, each at the coordinator's word. If one
//!    is lost before it says that it is done, that sum is thrown away, and its tasks are handed out anew.
//!
//! Each partial sum also lists its tasks, and every merge checks the lists.

mod broadcast;
mod collection;
mod coordinator;
mod host_sums;
mod merge;
mod peer;
mod queue;
mod rounds;
mod stragglers;
mod teams;
mod worker;

pub use rounds::ProgressSnapshot;

use crate::message::{Control, Message, Payload, Roster, Ticket};
use crate::sum::Partial;
use crate::{Ending, Input, Notice, Progress, ROOT, Rank, RankReport, Round, Sum, Task, TaskSet};
use coordinator::Coordinator;
use std::collections::VecDeque;
use worker::Worker;

/// Heartbeats in the time after which a silent rank is given up.
pub(crate) const BEATS: f64 = 8.0;

pub(crate) enum Event<S> {
    /// Time has passed. Due at least once a heartbeat.
    Tick,
    Message(Rank, Message<S>),
    /// Part of a long message has come, so its sender lives.
    Heard(Rank),
    /// The process was asked to stop.
    Interrupt,
    /// Answers [`Action::Prepare`] with the number of slots.
    Prepared {
        round: u64,
        slots: Result<usize, String>,
        uses_gpu: bool,
    },
    /// Answers [`Action::Run`].
    Ran {
        ticket: Ticket,
        seconds: f64,
        result: Result<S, String>,
        /// See [`crate::message::Report::Failed`].
        culprit: Option<Rank>,
    },
    /// Answers [`Action::Add`].
    Added(Ticket),
    /// The rest happen at the root only.
    Begin(Box<Round>),
    /// Answers [`Action::Read`].
    Read {
        rank: Rank,
        ticket: Ticket,
        input: Result<Vec<u8>, String>,
    },
    /// Answers [`Action::Store`]; stores are answered in order.
    Stored(Result<(), String>),
    /// Answers [`Action::Checkpoint`].
    Checkpointed,
    /// There are no more rounds.
    End,
}

pub(crate) enum Action<S> {
    Send(Rank, Message<S>),
    /// Drop what waits to go to this rank.
    Forget(Rank),
    /// Build the slots for a round.
    Prepare {
        round: u64,
        input: Input,
    },
    Run {
        slot: usize,
        ticket: Ticket,
        task: Task,
        input: Vec<u8>,
        roster: Roster,
    },
    /// Add to one of the host's sums.
    Add {
        ticket: Ticket,
        host_sum: u64,
        sum: S,
    },
    Free(u64),
    /// Add one of the root's own host's sums to the total, and free it. It is answered as a store.
    StoreHostSum {
        host_sum: u64,
        tasks: TaskSet,
        pieces: usize,
    },
    /// The slot's result is no longer wanted.
    Cancel {
        slot: usize,
    },
    /// The slots have no more to do, and may free their memory.
    Dismiss,
    /// Fetch what a rank needs to run a task.
    Read {
        rank: Rank,
        ticket: Ticket,
        task: Task,
    },
    /// Add to the total.
    Store(Partial<S>),
    /// Save the total, as it is after all earlier stores.
    Checkpoint,
    Progress(Progress),
    Notice(Notice),
    RoundOver(Ending),
    Exit(Exit),
}

pub(crate) enum Exit {
    /// `reports` is empty except at the root.
    Dismissed {
        all_present: bool,
        reports: Vec<RankReport>,
    },
    Failed(String),
}

/// The time of the event being handled, and the actions that it causes.
pub(crate) struct Step<S> {
    now_s: f64,
    actions: VecDeque<Action<S>>,
}

impl<S> Step<S> {
    fn act(&mut self, action: Action<S>) {
        self.actions.push_back(action);
    }

    fn send(&mut self, to: Rank, message: impl Into<Message<S>>) {
        self.act(Action::Send(to, message.into()));
    }
}

/// One rank. Each is a worker and a relay; the root is the coordinator as well.
pub(crate) struct Node<S> {
    rank: Rank,
    worker: Worker<S>,
    coordinator: Option<Coordinator<S>>,
}

impl<S: Sum> Node<S> {
    /// `hosts` numbers each rank's host. Workers learn `silence_s` from the root.
    pub fn new(rank: Rank, hosts: &[usize], silence_s: f64, shares_memory: bool) -> Self {
        let coordinator = (rank == ROOT).then(|| Coordinator::new(hosts.to_vec(), silence_s));
        Self { rank, worker: Worker::new(rank, silence_s, shares_memory), coordinator }
    }

    pub fn handle(&mut self, now_s: f64, event: Event<S>) -> Vec<Action<S>> {
        let mut step = Step { now_s, actions: VecDeque::new() };
        self.route(event, &mut step);
        let mut actions = Vec::new();
        while let Some(action) = step.actions.pop_front() {
            match action {
                Action::Send(to, message) if to == self.rank => {
                    self.route(Event::Message(to, message), &mut step);
                }
                Action::Send(to, _)
                    if self.coordinator.as_ref().is_some_and(|c| c.has_lost(to)) => {}
                action => actions.push(action),
            }
        }
        actions
    }

    pub fn silence_s(&self) -> f64 {
        self.worker.silence_s
    }

    /// At the root, during a round.
    pub fn snapshot(&self, now_s: f64) -> Option<ProgressSnapshot> {
        self.coordinator.as_ref()?.snapshot(now_s)
    }

    fn route(&mut self, event: Event<S>, step: &mut Step<S>) {
        let Some(coordinator) = &mut self.coordinator else {
            return self.worker.handle(event, step);
        };
        if let Event::Message(from, _) | Event::Heard(from) = event
            && !coordinator.hear(from, step.now_s)
        {
            return;
        }
        match event {
            Event::Begin(round) => {
                let unchanged = self.worker.replace_input(round.input.clone());
                coordinator.begin(*round, unchanged, step);
            }
            Event::Prepared { .. }
            | Event::Ran { .. }
            | Event::Message(_, Message::Control(Control::Order(_) | Control::Fetch { .. }))
            | Event::Message(_, Message::Payload(Payload::Assign { .. })) => {
                self.worker.handle(event, step);
            }
            event => coordinator.handle(event, step),
        }
    }
}
