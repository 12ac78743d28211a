//! What ranks say to each other.
//!
//! There are three channels between any two ranks, each in order: control messages, which are small;
//! payloads, which may be gigabytes; and what running tasks say to each other, which the scheduler
//! never sees. None waits for another, so any may overtake.

use crate::sum::Partial;
use crate::{Chunk, Rank, Task, TaskSet};
use serde::{Deserialize, Serialize};

/// Names one handing-out of a task. Tickets, like collections, are never numbered twice in a job,
/// so a late message cannot be taken for a current one.
pub(crate) type Ticket = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    Control,
    Payload,
    Mail,
}

/// What a rank has used, by its own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub peak_memory_bytes: u64,
}

pub(crate) enum Message<S> {
    Control(Control),
    Payload(Payload<S>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Control {
    Order(Order),
    Report(Report),
    /// To a child in the tree: send pieces below `until`.
    Credit {
        collection: u64,
        until: usize,
    },
    /// To a parent in the tree: send these chunks of the round's input.
    Fetch {
        round: u64,
        next: usize,
        until: usize,
    },
}

/// From the coordinator to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Beat {
        silence_s: f64,
    },
    Begin {
        round: u64,
        chunks: usize,
        /// How many of them, from the first, are as in the round before.
        unchanged: usize,
        source: Rank,
    },
    /// Fetch the rest of the input from another rank.
    Source(Rank),
    Cancel(Ticket),
    /// The four answers to [`Report::Done`].
    Keep(Ticket),
    Add {
        ticket: Ticket,
        host_sum: u64,
    },
    Deliver {
        ticket: Ticket,
        snr_db: Option<f64>,
    },
    Discard(Ticket),
    /// Seal what you hold and send it up the tree.
    Collect(Route),
    /// The collection failed: keep the sealed sum for the next.
    Abort,
    /// The sealed sum is in the total: forget it.
    Release,
    /// The same of a host's sum, or else it is spoilt.
    Free(u64),
    /// The round is over.
    Rest,
    End,
    Leave {
        all_present: bool,
    },
}

/// A rank's part in one collection.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub collection: u64,
    pub parent: Rank,
    pub children: Vec<Rank>,
    pub pieces: usize,
    pub snr_db: Option<f64>,
    /// The sums of its host that it sends with its own, and the tasks that they cover.
    pub host_sums: (Vec<u64>, TaskSet),
}

/// A piece of some of a host's sums.
pub(crate) struct HostPiece {
    pub sums: Vec<u64>,
    pub index: usize,
    pub pieces: usize,
}

/// From a worker to the coordinator.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Beat(Usage),
    Ready {
        round: u64,
        slots: Result<usize, String>,
        shares_memory: bool,
        uses_gpu: bool,
    },
    /// Answers [`Order::Add`].
    Added(Ticket),
    /// A task's input has come, and no longer takes the root's memory.
    Received(Ticket),
    /// Each ticket gets one of these three.
    Done {
        ticket: Ticket,
        seconds: f32,
    },
    Failed {
        ticket: Ticket,
        seconds: f32,
        reason: String,
        /// Another member of its team, if the fault is that one's.
        culprit: Option<Rank>,
    },
    Dropped {
        ticket: Ticket,
        seconds: f32,
    },
    Leaving,
    Bye(Usage),
}

/// What a task is told of the other ranks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Empty if the rank runs it alone.
    pub team: Vec<Rank>,
    /// Those that have been lost, have left or are excluded.
    pub gone: Vec<Rank>,
}

pub(crate) enum Payload<S> {
    Chunk {
        round: u64,
        index: usize,
        chunk: Chunk,
    },
    Assign {
        round: u64,
        ticket: Ticket,
        task: Task,
        input: Vec<u8>,
        roster: Roster,
    },
    Result {
        ticket: Ticket,
        snr_db: Option<f64>,
        sum: S,
    },
    /// Pieces of one collection arrive in order.
    Piece {
        collection: u64,
        snr_db: Option<f64>,
        partial: Partial<S>,
        /// The sender's driver adds this to it.
        of_host: Option<HostPiece>,
    },
}

impl<S> Message<S> {
    pub fn channel(&self) -> Channel {
        match self {
            Self::Control(_) => Channel::Control,
            Self::Payload(_) => Channel::Payload,
        }
    }
}

impl<S> From<Control> for Message<S> {
    fn from(control: Control) -> Self {
        Self::Control(control)
    }
}

impl<S> From<Order> for Message<S> {
    fn from(order: Order) -> Self {
        Control::Order(order).into()
    }
}

impl<S> From<Report> for Message<S> {
    fn from(report: Report) -> Self {
        Control::Report(report).into()
    }
}

impl<S> From<Payload<S>> for Message<S> {
    fn from(payload: Payload<S>) -> Self {
        Self::Payload(payload)
    }
}
