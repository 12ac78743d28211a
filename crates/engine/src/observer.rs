//! How a caller follows a job, and cancels it.

use echolith_survey::Notes;
use serde::{Deserialize, Serialize};

/// It is called from any of the job's threads, and should return quickly.
pub trait Observer: Send + Sync {
    fn notify(&self, event: Event);

    /// Is asked some twenty times a second. If so, shots stop where they are, what is finished is
    /// saved, and the job ends with [`crate::Error::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Ignores everything.
impl Observer for () {
    fn notify(&self, _: Event) {}
}

#[derive(Clone, Debug)]
pub enum Event {
    /// How an input was understood, or what was measured or mended in it.
    Note(String),
    /// Something that may well be wrong.
    Warning(String),
    /// How the work is going.
    Info(String),
    Progress(Progress),
    /// The output folder is locked, and holds no progress but this job's.
    Begun,
    /// The job can be resumed from here.
    Saved,
    /// Another job has taken the output folder, so this one fails as soon as it can.
    FolderLost(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// In a job that iterates, of the current pass over the shots.
    pub shots: usize,
    pub shots_total: usize,
    /// Of the whole job's work.
    pub fraction: f64,
}

impl dyn Observer + '_ {
    pub(crate) fn note(&self, text: impl Into<String>) {
        self.notify(Event::Note(text.into()));
    }

    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.notify(Event::Warning(text.into()));
    }

    pub(crate) fn info(&self, text: impl Into<String>) {
        self.notify(Event::Info(text.into()));
    }

    pub(crate) fn pass_on(&self, notes: &Notes) {
        notes.assumptions.iter().for_each(|text| self.note(text));
        notes.warnings.iter().for_each(|text| self.warn(text));
    }
}
