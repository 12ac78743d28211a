//! The threads that run tasks.

use super::channels::{Assignment, Inbound, SlotHandle};
use super::mail::Mail;
use crate::scheduler::Event;
use crate::{Input, Sum};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

/// Runs one task at a time.
pub struct Slot<'a, S> {
    pub run: Box<dyn FnMut(Assignment) -> Result<S, String> + Send + 'a>,
    /// Is set once the running task's result is no longer wanted. `run` may then return anything.
    pub cancelled: Arc<AtomicBool>,
}

/// Builds a rank's slots for a round and hands them to [`RoundHandle::serve`], or else fails.
pub type WorkerFactory<S> = Arc<dyn Fn(Input, RoundHandle<S>) -> Result<(), String> + Send + Sync>;

/// Lets a rank take tasks in one round.
pub struct RoundHandle<S> {
    pub mail: Mail,
    /// Only ranks that agree in this make a team.
    pub uses_gpu: bool,
    inbox: Sender<Inbound<S>>,
}

impl<S: Sum> RoundHandle<S> {
    /// Gives each slot a thread, and returns when the round is over. With no slots, the rank is a
    /// pure relay.
    pub fn serve(self, slots: Vec<Slot<'_, S>>) {
        let Self { mail: Mail { round, .. }, inbox, uses_gpu } = &self;
        thread::scope(|scope| {
            let mut handles = Vec::new();
            for Slot { mut run, cancelled } in slots {
                let (jobs, queue) = mpsc::channel::<(_, Assignment)>();
                scope.spawn(move || {
                    for (ticket, assignment) in queue {
                        let (started, team) = (Instant::now(), assignment.team.clone());
                        let result = guarded(|| run(assignment));
                        let failed = team.zip(result.as_ref().err());
                        let culprit = failed.and_then(|(team, reason)| team.fail(reason));
                        let seconds = started.elapsed().as_secs_f64();
                        let _ = inbox.send(Inbound::Event(Event::Ran {
                            ticket,
                            seconds,
                            result,
                            culprit,
                        }));
                    }
                });
                handles.push(SlotHandle { jobs, cancelled });
            }
            let _ = inbox.send(Inbound::Slots {
                round: *round,
                slots: Ok(handles),
                uses_gpu: *uses_gpu,
            });
        });
    }
}

/// Calls the factory once the `previous` round's has returned and freed its memory.
pub(super) fn prepare<S: Sum>(
    factory: WorkerFactory<S>,
    (mail, input): (Mail, Input),
    previous: Option<JoinHandle<()>>,
    inbox: Sender<Inbound<S>>,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let _ = previous.map(JoinHandle::join);
        let round = mail.round;
        if let Err(reason) =
            guarded(|| factory(input, RoundHandle { mail, uses_gpu: false, inbox: inbox.clone() }))
        {
            let _ = inbox.send(Inbound::Slots { round, slots: Err(reason), uses_gpu: false });
        }
    })
}

/// Turns a panic into an error, since a thread that died in silence would hang the job.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("an internal error".into()))
}
