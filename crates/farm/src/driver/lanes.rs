//! The threads that run tasks.

use super::dispatcher::Inbound;
use crate::message::Ticket;
use crate::scheduler::Event;
use crate::{Input, Rank, Sum, Task};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

/// Runs one task at a time, given its input. The flag is set once the result is no longer wanted;
/// the lane may then return anything.
pub type Lane<'a, S> = Box<dyn FnMut(Task, &[u8], &AtomicBool) -> Result<S, String> + Send + 'a>;

/// Builds a rank's lanes for a round and hands them to [`Shift::serve`], or else fails.
pub type Crew<S> = Arc<dyn Fn(Input, Seat, Shift<S>) -> Result<(), String> + Send + Sync>;

/// Where a rank sits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seat {
    pub rank: Rank,
    pub ranks: usize,
    pub index_on_host: usize,
    pub ranks_on_host: usize,
}

impl Seat {
    pub fn new(rank: Rank, hosts: &[String]) -> Self {
        let neighbours =
            |among: &[String]| among.iter().filter(|&host| *host == hosts[rank]).count();
        Self {
            rank,
            ranks: hosts.len(),
            index_on_host: neighbours(&hosts[..rank]),
            ranks_on_host: neighbours(hosts),
        }
    }
}

pub(super) struct Job {
    pub ticket: Ticket,
    pub task: Task,
    pub input: Vec<u8>,
}

/// A lane's thread, which ends when this is dropped.
pub(super) struct LaneHandle {
    jobs: Sender<(Job, Arc<AtomicBool>)>,
    cancelled: Arc<AtomicBool>,
}

impl LaneHandle {
    pub fn run(&mut self, job: Job) {
        self.cancelled = Arc::default();
        let _ = self.jobs.send((job, self.cancelled.clone()));
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }
}

/// A rank's turn of work in one round.
pub struct Shift<S> {
    round: u64,
    inbox: Sender<Inbound<S>>,
}

impl<S: Sum> Shift<S> {
    /// Gives each lane a thread, and returns when the round is over. With no lanes, the rank is a
    /// pure relay.
    pub fn serve(self, lanes: Vec<Lane<'_, S>>) {
        let Self { round, inbox } = &self;
        thread::scope(|scope| {
            let mut handles = Vec::new();
            for mut lane in lanes {
                let (jobs, queue) = mpsc::channel::<(Job, Arc<AtomicBool>)>();
                scope.spawn(move || {
                    for (Job { ticket, task, input }, cancelled) in queue {
                        let started = Instant::now();
                        let result = guarded(|| lane(task, &input, &cancelled));
                        let seconds = started.elapsed().as_secs_f64();
                        let _ = inbox.send(Inbound::Event(Event::Ran { ticket, seconds, result }));
                    }
                });
                handles.push(LaneHandle { jobs, cancelled: Arc::default() });
            }
            let _ = inbox.send(Inbound::Lanes { round: *round, lanes: Ok(handles) });
        });
    }
}

/// Calls the crew once the `previous` round's has returned and freed its memory.
pub(super) fn prepare<S: Sum>(
    (crew, seat): (Crew<S>, Seat),
    (round, input): (u64, Input),
    previous: Option<JoinHandle<()>>,
    inbox: Sender<Inbound<S>>,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let _ = previous.map(JoinHandle::join);
        if let Err(reason) = guarded(|| crew(input, seat, Shift { round, inbox: inbox.clone() })) {
            let _ = inbox.send(Inbound::Lanes { round, lanes: Err(reason) });
        }
    })
}

/// Turns a panic into an error, since a thread that died in silence would hang the job.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("an internal error".into()))
}
