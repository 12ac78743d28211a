//! What a rank's threads send each other.

use super::mail::TaskTeam;
use crate::message::Ticket;
use crate::scheduler::Event;
use crate::{Ending, Notice, Progress, ProgressSnapshot, Rank, Round, Task, TaskSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

/// What the other threads tell the dispatcher.
pub(super) enum Inbound<S> {
    Event(Event<S>),
    Begin(Box<Round>, Sender<Read>),
    Slots {
        round: u64,
        slots: Result<Vec<SlotHandle>, String>,
        uses_gpu: bool,
    },
    Packed(Rank, Vec<u8>),
    /// None only wakes it.
    Mail(Option<(Rank, Vec<u8>)>),
    Broken(String),
}

/// What the dispatcher asks of the director.
pub(super) enum Request<S> {
    /// A sum of these tasks, in parts.
    Store(TaskSet, Box<dyn Iterator<Item = Result<S, String>> + Send>),
    Checkpoint,
    Progress(Progress),
    Notice(Notice),
    ProgressSnapshot(ProgressSnapshot),
    RoundOver(Ending),
}

pub(super) type Read = (Rank, Ticket, Task);

pub struct Assignment {
    pub task: Task,
    pub input: Vec<u8>,
    /// None if the rank runs it alone.
    pub team: Option<TaskTeam>,
    /// The ranks that no longer take tasks.
    pub gone: Vec<Rank>,
}

/// A slot's thread, which ends when this is dropped.
pub(super) struct SlotHandle {
    pub jobs: Sender<(Ticket, Assignment)>,
    pub cancelled: Arc<AtomicBool>,
}

impl SlotHandle {
    pub fn run(&self, job: (Ticket, Assignment)) {
        self.cancelled.store(false, Ordering::Relaxed);
        let _ = self.jobs.send(job);
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}
