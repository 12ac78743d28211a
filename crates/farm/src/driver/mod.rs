//! Drives the scheduler with threads.
//!
//! | Thread | Does |
//! | --- | --- |
//! | The caller's | Polls the link and runs the scheduler; never waits for a task, a disk or a codec |
//! | One for each slot | Runs tasks |
//! | Packer, unpacker | Turn payloads into bytes and back |
//! | Adder | Adds results to the host's sum |
//! | At the root, the director | The application's own logic; during a round, keeps the total |
//! | At the root, the reader | Fetches each task's input |

mod channels;
mod director;
mod dispatcher;
mod link;
mod mail;
mod slots;
mod wire;

pub use channels::Assignment;
pub use director::{Accumulator, Farm};
pub use link::{Arrival, Link, ThreadLink};
pub use mail::{Mail, TaskTeam};
pub use slots::{RoundHandle, Slot, WorkerFactory};

use crate::scheduler::Exit;
use crate::{Portable, ROOT, RankReport, SharedSegment};
use dispatcher::Dispatcher;
use std::sync::mpsc;

pub struct Settings {
    /// After how long a silent rank is given up. Workers adopt the root's.
    pub silence_s: f64,
    /// Is asked often. If so, the job ends early with all finished work in the total.
    pub is_interrupted: Box<dyn Fn() -> bool>,
    pub peak_memory_bytes: fn() -> u64,
    /// Takes the job's set-up, and the sums that the host's ranks share.
    pub segment: Option<SharedSegment>,
}

/// How the job ended for this rank.
pub struct Session<T> {
    /// What the director returned; at the root only.
    pub result: Option<T>,
    /// One for each rank; at the root only.
    pub reports: Vec<RankReport>,
    /// False if any rank was lost, so that nothing collective may be attempted.
    pub all_present: bool,
}

/// Takes part in the job until the root's `director` has returned. Every rank calls this.
///
/// Fails if this rank can no longer take part. A slot that hangs in an unwanted task is not
/// waited for.
pub fn run<S: Portable, T: Send>(
    link: &mut dyn Link,
    settings: Settings,
    factory: WorkerFactory<S>,
    director: impl FnOnce(&mut Farm<S>) -> T + Send,
) -> Result<Session<T>, String> {
    let (inbox, inbound) = mpsc::channel();
    let (requests, requested) = mpsc::channel();
    std::thread::scope(|scope| {
        let director = (link.rank() == ROOT).then(|| {
            let mut farm = Farm::new(inbox.clone(), requested);
            scope.spawn(move || director(&mut farm))
        });
        let exit = Dispatcher::new(link, settings, factory, inbox, requests).run(inbound);
        let result = director.map(|thread| thread.join()).transpose();
        let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match exit {
            Exit::Dismissed { all_present, reports } => {
                Ok(Session { result, reports, all_present })
            }
            Exit::Failed(reason) => Err(reason),
        }
    })
}
