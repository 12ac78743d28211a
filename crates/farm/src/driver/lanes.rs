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
pub type Lane<S> = Box<dyn FnMut(Task, &[u8], &AtomicBool) -> Result<S, String> + Send>;

/// Builds a rank's lanes for a round. A rank with none is a pure relay.
pub type Crew<S> = Arc<dyn Fn(&Input, Seat) -> Result<Vec<Lane<S>>, String> + Send + Sync>;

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

/// Builds a round's lanes once the `previous` round's have ended and freed their memory.
pub(super) fn prepare<S: Sum>(
    (crew, seat): (Crew<S>, Seat),
    (round, input): (u64, Input),
    previous: Option<JoinHandle<()>>,
    inbox: Sender<Inbound<S>>,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let _ = previous.map(JoinHandle::join);
        let lanes = guarded(|| crew(&input, seat));
        drop(input);
        thread::scope(|scope| {
            let start = |mut lane: Lane<S>| {
                let (jobs, queue) = mpsc::channel::<(Job, Arc<AtomicBool>)>();
                let inbox = inbox.clone();
                scope.spawn(move || {
                    for (Job { ticket, task, input }, cancelled) in queue {
                        let started = Instant::now();
                        let result = guarded(|| lane(task, &input, &cancelled));
                        let seconds = started.elapsed().as_secs_f64();
                        let _ = inbox.send(Inbound::Event(Event::Ran { ticket, seconds, result }));
                    }
                });
                LaneHandle { jobs, cancelled: Arc::default() }
            };
            let lanes = lanes.map(|lanes| lanes.into_iter().map(start).collect());
            let _ = inbox.send(Inbound::Lanes { round, lanes });
        });
    })
}

/// Turns a panic into an error, since a thread that died in silence would hang the job.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("an internal error".into()))
}
