//! What a rank's threads send each other.

use crate::message::Ticket;
use crate::scheduler::Event;
use crate::sum::Partial;
use crate::{Ending, Notice, Progress, ProgressSnapshot, Rank, Round, Task};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

/// What the other threads tell the dispatcher.
pub(super) enum Inbound<S> {
    Event(Event<S>),
    Begin(Box<Round>, Sender<Read>),
    Slots { round: u64, slots: Result<Vec<SlotHandle>, String> },
    Packed(Rank, Vec<u8>),
    Broken(String),
}

/// What the dispatcher asks of the director.
pub(super) enum Request<S> {
    Store(Partial<S>),
    Checkpoint,
    Progress(Progress),
    Notice(Notice),
    ProgressSnapshot(ProgressSnapshot),
    RoundOver(Ending),
}

pub(super) type Read = (Rank, Ticket, Task);

pub(super) struct Assignment {
    pub ticket: Ticket,
    pub task: Task,
    pub input: Vec<u8>,
}

/// A slot's thread, which ends when this is dropped.
pub(super) struct SlotHandle {
    pub jobs: Sender<Assignment>,
    pub cancelled: Arc<AtomicBool>,
}

impl SlotHandle {
    pub fn run(&self, job: Assignment) {
        self.cancelled.store(false, Ordering::Relaxed);
        let _ = self.jobs.send(job);
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}
