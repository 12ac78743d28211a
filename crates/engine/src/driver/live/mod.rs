//! Publishes a job's progress and previews in its output folder, for `echolith view`.
//!
//! Nothing here can fail the job: the first trouble is a warning, and later ones are passed over.
//! Each round's shots, ranks and notices are published by the driver. A job of many rounds adds
//! [`Live::show_stage`], [`Live::show_misfits`], and [`Live::show_model`] or [`Live::show_image`].

mod map;
mod previews;
mod status_writer;

pub use previews::{preview_bytes, sampled};
pub use status_writer::EarlierRun;

use crate::batches::Batches;
use crate::error::Error;
use crate::setup::Setup;
use echolith_farm::{Notice, ProgressSnapshot, RankReport, Task, TaskSet};
use echolith_view::published::{self, Curve, Rank, ShotState, State, Status};
use map::ShotMap;
use previews::Pace;
use status_writer::{StatusWriter, rounded};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// When a cluster's sums are first fetched for a preview; checkpoints come much later.
pub const FIRST_PREVIEW_S: f64 = 30.0;

pub struct Live<'a> {
    setup: &'a Setup,
    hosts: &'a [String],
    folder: PathBuf,
    status: StatusWriter,
    spots: ShotMap,
    /// The tasks that have failed in this round, and whether each was given up.
    failures: RefCell<BTreeMap<Task, bool>>,
    /// Whether the job has many rounds, so that one round's progress is not the job's.
    has_stages: Cell<bool>,
    pace: Pace,
}

impl<'a> Live<'a> {
    /// The output folder must be locked. Unless it ignores it, the job takes over the events of
    /// an unfinished run, and its previews and totals along with what it saved.
    pub fn open(
        setup: &'a Setup,
        hosts: &'a [String],
        command: &str,
        title: &str,
        earlier: EarlierRun,
    ) -> Self {
        let Setup { job, inputs, observer } = setup;
        let folder = job.output.dir.join(published::FOLDER);
        let title = format!("{title}: {}", job.path.file_name().unwrap_or_default().display());
        let status = Status { command: command.into(), title, ..Status::default() };
        let (spots, map) = ShotMap::new(inputs);
        let live = Self {
            setup,
            hosts,
            status: StatusWriter::start(&folder, status, &map, earlier, observer.clone()),
            folder,
            spots,
            failures: RefCell::default(),
            has_stages: Cell::new(false),
            pace: Pace::new(),
        };
        live.show_shots(&Batches::one_shot_each(inputs.survey.shot_count()), |_| {
            ShotState::Waiting
        });
        live.write_velocity();
        live
    }

    /// Says where a job of many rounds is, as in "5 Hz, iteration 4 of 15", and what `fraction` of
    /// all its work is done.
    pub fn show_stage(&self, text: &str, fraction: f64) {
        self.has_stages.set(true);
        self.status.advance(fraction);
        self.status.edit(|status| status.detail = text.into());
    }

    /// Replaces the curves: for each stage so far, its name and its misfit at each iteration.
    pub fn show_misfits<'c>(&self, stages: impl IntoIterator<Item = (String, &'c [f64])>) {
        let curve = |(name, values): (String, &[f64])| Curve {
            name,
            values: values.iter().copied().map(Some).collect(),
        };
        self.status.edit(|status| status.misfits = stages.into_iter().map(curve).collect());
    }

    /// Warns the observer, and adds a line to the page's list of events.
    pub fn warn(&self, text: &str) {
        self.setup.observer.warn(text);
        self.status.tell(text);
    }

    pub fn notice(&self, notice: &Notice) {
        if let Notice::Retrying { task, .. } | Notice::Skipped { task, .. } = notice {
            self.failures.borrow_mut().insert(*task, matches!(notice, Notice::Skipped { .. }));
        }
    }

    pub fn show_round(&self, snapshot: &ProgressSnapshot, batches: &Batches) {
        let running = TaskSet::from_iter(snapshot.running.iter().copied());
        let failures = self.failures.borrow();
        self.show_shots(batches, |task| match failures.get(&task) {
            Some(true) => ShotState::Failed,
            _ if snapshot.settled.get(task) == Some(&true) => ShotState::Done,
            _ if running.contains(task) => ShotState::Running,
            Some(false) => ShotState::Failed,
            None => ShotState::Waiting,
        });
        if !self.has_stages.get() {
            self.status.advance(snapshot.fraction);
        }
        let describe = |(report, host): (&RankReport, &String)| Rank {
            host: host.clone(),
            lost: report.usage.is_none(),
            shots: report.tasks,
            computing_s: rounded(report.computing_s),
            waiting_s: rounded(report.waiting_s),
            bytes_sent: report.usage.map(|usage| usage.bytes_sent),
            bytes_received: report.usage.map(|usage| usage.bytes_received),
            peak_memory_bytes: report.usage.map(|usage| usage.peak_memory_bytes),
        };
        let ranks = snapshot.ranks.iter().zip(self.hosts).map(describe).collect();
        self.status.edit(|status| {
            let is_first_snapshot = std::mem::replace(&mut status.ranks, ranks).is_empty();
            // The run before may have saved more shots than it last told of, or lost some.
            if let Some(earlier) = &mut status.earlier
                && is_first_snapshot
                && !self.has_stages.get()
            {
                let own: usize = status.ranks.iter().map(|rank| rank.shots).sum();
                earlier.shots = status.shots.done.saturating_sub(own);
            }
        });
    }

    pub fn round_over(&self, done: &TaskSet, batches: &Batches) {
        let failures = self.failures.take();
        self.show_shots(batches, |task| match done.contains(task) {
            true => ShotState::Done,
            false if failures.contains_key(&task) => ShotState::Failed,
            false => ShotState::Waiting,
        });
    }

    fn show_shots(&self, batches: &Batches, state_of: impl Fn(Task) -> ShotState) {
        let (shots, spots) = self.spots.tally(batches, state_of);
        self.status.edit(|status| {
            status.shots = published::Shots { previewed: status.shots.previewed, ..shots };
            status.spots = spots;
        });
    }

    /// The previews stay, to show how far the job got.
    pub fn stop(&self, reason: &anyhow::Error) {
        self.status.edit(|status| {
            (status.state, status.detail) = (State::Stopped, format!("{reason:#}"));
        });
        if reason.downcast_ref().is_some_and(Error::is_bad_input) {
            self.status.withdraw();
        }
    }

    /// The outputs take the place of the previews.
    pub fn finish(self) {
        self.status.advance(1.0);
        self.status.edit(|status| status.state = State::Done);
        for name in published::PREVIEWS {
            let _ = std::fs::remove_file(self.folder.join(name));
        }
    }
}
