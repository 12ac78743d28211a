//! The root's handle on the farm.

use super::channels::{Inbound, Read, Request};
use super::slots::guarded;
use crate::scheduler::Event;
use crate::sum::Overlap;
use crate::{Ending, Notice, Outcome, Progress, ProgressSnapshot, Round, Sum, Task, TaskSet};
use std::sync::mpsc::{self, Receiver, Sender};

/// Holds a round's total. It may take its time: heartbeats go on meanwhile.
pub trait Accumulator<S> {
    /// Adds to the total. An error ends the round, and nothing is stored or saved after it.
    fn store(&mut self, sum: S) -> Result<(), String>;

    /// Saves the total, which covers exactly `done`.
    fn checkpoint(&mut self, done: &TaskSet);

    fn progress(&mut self, progress: Progress);

    fn notice(&mut self, notice: Notice);

    /// Comes every moment or so. The total covers exactly `done`.
    fn snapshot(&mut self, _snapshot: ProgressSnapshot, _done: &TaskSet) {}
}

/// Runs rounds. Dropping it dismisses the ranks.
pub struct Farm<S> {
    inbox: Sender<Inbound<S>>,
    requests: Receiver<Request<S>>,
}

impl<S: Sum> Farm<S> {
    pub(super) fn new(inbox: Sender<Inbound<S>>, requests: Receiver<Request<S>>) -> Self {
        Self { inbox, requests }
    }

    /// Runs a round to its end. `read` gives what a slot needs for a task besides its number.
    pub fn round(
        &mut self,
        round: Round,
        mut read: impl FnMut(Task) -> Result<Vec<u8>, String> + Send,
        accumulator: &mut dyn Accumulator<S>,
    ) -> Outcome {
        let mut done = round.done.clone();
        let (reads, to_read) = mpsc::channel::<Read>();
        let _ = self.inbox.send(Inbound::Begin(Box::new(round), reads));
        let ending = std::thread::scope(|scope| {
            let inbox = self.inbox.clone();
            scope.spawn(move || {
                for (rank, ticket, task) in to_read {
                    let input = guarded(|| read(task));
                    let _ = inbox.send(Inbound::Event(Event::Read { rank, ticket, input }));
                }
            });
            // The reader ends only with the round, so a panic here must end the round too.
            guarded(|| Ok(self.keep(accumulator, &mut done))).unwrap_or_else(|reason| {
                let _ = self.inbox.send(Inbound::Broken(reason.clone()));
                Ending::Broken(reason)
            })
        });
        Outcome { ending, done }
    }

    fn keep(&self, accumulator: &mut dyn Accumulator<S>, done: &mut TaskSet) -> Ending {
        let mut health = Ok(());
        for request in &self.requests {
            match request {
                Request::Store(tasks, mut parts) => {
                    health = health.and_then(|()| match done.overlaps(&tasks) {
                        true => Err(Overlap.to_string()),
                        false => parts
                            .try_for_each(|part| accumulator.store(part?))
                            .map(|()| done.include(&tasks)),
                    });
                    let _ = self.inbox.send(Inbound::Event(Event::Stored(health.clone())));
                }
                Request::Checkpoint => {
                    if health.is_ok() {
                        accumulator.checkpoint(done);
                    }
                    let _ = self.inbox.send(Inbound::Event(Event::Checkpointed));
                }
                Request::Progress(progress) => accumulator.progress(progress),
                Request::Notice(notice) => accumulator.notice(notice),
                Request::ProgressSnapshot(snapshot) => accumulator.snapshot(snapshot, done),
                Request::RoundOver(ending) => {
                    return health.map_or_else(Ending::Broken, |()| ending);
                }
            }
        }
        Ending::Broken("the scheduler has stopped".into())
    }
}

impl<S> Drop for Farm<S> {
    fn drop(&mut self) {
        let _ = self.inbox.send(Inbound::Event(Event::End));
    }
}
