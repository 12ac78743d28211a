//! Hands out tasks to ranks and sums their results, each exactly once, whatever dies.
//!
//! Internal to echolith, with no stable interface. A [`Round`] is one broadcast input, a list of
//! tasks and one [`Sum`], which in a job is a [`Stack`]. The scheduler is a state machine that does no I/O; [`run`] drives it
//! with threads over a [`Link`], and [`simulator`] drives it on virtual time. Nothing here knows
//! seismology or MPI.

pub mod checkpoint;
mod driver;
mod host_sum;
mod input;
mod message;
mod round;
mod scheduler;
pub mod simulator;
mod stack;
mod sum;
mod tasks;
mod tree;

pub use driver::{
    Accumulator, Arrival, Assignment, Farm, Link, Mail, RoundHandle, Session, Settings, Slot,
    TaskTeam, ThreadLink, WorkerFactory, run,
};
pub use host_sum::HostSum;
pub use input::{Chunk, Input, SharedSegment};
pub use message::{Channel, Usage};
pub use round::{Collect, Ending, Notice, Outcome, Progress, RankReport, Round, TeamSize};
pub use scheduler::ProgressSnapshot;
pub use stack::{Array, Stack, Tiles};
pub use sum::{Portable, Sum};
pub use tasks::{Task, TaskSet};
pub use tree::{Location, Shape, Tree};

/// A process of the job, counted from zero.
pub type Rank = usize;

/// The rank that hands out tasks and holds the total.
pub const ROOT: Rank = 0;
