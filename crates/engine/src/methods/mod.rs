//! The methods, each in a folder of its own, and the list by which a job finds one.

mod fwi;
mod kirchhoff;
mod lsrtm;
mod model;
mod rtm;
mod tomo;

use crate::check::{self, Examiner};
use crate::driver::Finished;
use crate::error::bad_input;
use crate::job::{Command, Job};
use crate::method::Method;
use crate::plan::{self, Sampler};
use crate::run::{self, Process};
use crate::worker::Worker;
use anyhow::{Result, anyhow};
use echolith_farm::{Farm, Input, Stack};

pub use model::Modelling;

/// A migration's name is its value of `migrate.method`.
const METHODS: &[Entry] = &[
    Entry::of::<model::Modelling>(Command::Model, ""),
    Entry::of::<rtm::Rtm>(Command::Migrate, "rtm"),
    Entry::of::<lsrtm::Lsrtm>(Command::Migrate, "lsrtm"),
    Entry::of::<kirchhoff::InDepth>(Command::Migrate, "kirchhoff-depth"),
    Entry::of::<kirchhoff::InTime>(Command::Migrate, "kirchhoff-time"),
    Entry::of::<fwi::Fwi>(Command::Invert, ""),
    Entry::of::<tomo::Tomo>(Command::Tomo, ""),
];

/// What the engine can do with a method, whatever its type.
pub struct Entry {
    command: Command,
    name: &'static str,
    pub direct: fn(Job, &Process, &mut Farm<Stack>) -> Result<Finished>,
    pub join: fn(Job, Vec<u8>, &Input, &Process) -> Result<Worker>,
    pub examine: Examiner,
    pub sample: Sampler,
}

impl Entry {
    const fn of<M: Method>(command: Command, name: &'static str) -> Self {
        Self {
            command,
            name,
            direct: run::direct::<M>,
            join: run::join::<M>,
            examine: check::examine::<M>,
            sample: plan::sample::<M>,
        }
    }
}

/// Refuses an unknown `migrate.method`, whatever the command.
pub fn find(command: Command, job: &Job) -> Result<&'static Entry> {
    let name = job.migrate.method.as_deref().unwrap_or("rtm");
    let known: Vec<_> = METHODS.iter().map(|it| it.name).filter(|it| !it.is_empty()).collect();
    let suits = |entry: &&Entry| entry.command == command && ["", name].contains(&entry.name);
    METHODS.iter().find(suits).filter(|_| known.contains(&name)).ok_or_else(|| {
        let (path, known) = (job.path.display(), known.join("`, `"));
        bad_input(anyhow!(
            "{path}: migrate.method: unknown value `{name}`, expected one of `{known}`"
        ))
    })
}
