//! Answers the farm during a round: keeps the total, saves it, and passes on the news.

use super::checkpoint::Checkpoint;
use super::folder::Folder;
use super::live::Live;
use super::prediction::Prediction;
use crate::batches::Batches;
use crate::error::bad_input;
use crate::observer::{self, Event};
use crate::profile::Profile;
use crate::setup::Setup;
use anyhow::Result;
use echolith_farm::{
    Accumulator, Notice, Progress, ProgressSnapshot, ROOT, Rank, Stack, Sum, TaskSet,
};
use std::time::Instant;

/// Where a round's results go.
pub trait Total {
    fn add(&mut self, stack: Stack) -> Result<()>;

    /// Makes all that was added, which is `done`, outlast this process.
    fn save(&mut self, checkpoint: &Checkpoint, done: &TaskSet) -> Result<()>;

    /// Offers the sum, which is of `shots`, to whoever watches the job.
    fn preview(&self, _live: &Live, _shots: usize) {}
}

type Preview<'a> = dyn Fn(&Live, &Stack, &str) -> Result<()> + 'a;

pub struct StackTotal<'a> {
    pub stack: Stack,
    pub pieces: usize,
    pub preview: Option<&'a Preview<'a>>,
}

impl Total for StackTotal<'_> {
    fn add(&mut self, stack: Stack) -> Result<()> {
        self.stack.add(stack);
        Ok(())
    }

    fn save(&mut self, checkpoint: &Checkpoint, done: &TaskSet) -> Result<()> {
        checkpoint.save(done, &self.stack, self.pieces)
    }

    fn preview(&self, live: &Live, shots: usize) {
        if let Some(preview) = self.preview {
            live.show_stack(shots, |what| preview(live, &self.stack, what));
        }
    }
}

pub struct RoundAccumulator<'a> {
    pub total: &'a mut dyn Total,
    pub checkpoint: &'a Checkpoint,
    pub setup: &'a Setup,
    pub batches: &'a Batches,
    pub hosts: &'a [String],
    pub folder: &'a Folder,
    pub live: &'a Live<'a>,
    pub prediction: &'a mut Prediction,
    pub profile: &'a mut Profile,
    pub total_cost: f64,
    /// The shares of the whole job that are done before this round, and after it.
    pub span: [f64; 2],
    /// Shots in the checkpoint on disk.
    pub saved: usize,
    pub next_check: Instant,
}

impl RoundAccumulator<'_> {
    /// As long as this passes, all that has come in is of the same shots, and may be written.
    pub fn check_files(&mut self) -> Result<()> {
        let started = Instant::now();
        self.folder.ensure_held()?;
        let checked = self.setup.inputs.identity.shot_files.check_unchanged();
        // Many files take long to look at.
        self.next_check = started + 50 * started.elapsed();
        checked.map_err(bad_input)
    }

    pub fn name(&self, rank: Rank) -> String {
        format!("rank {rank} on {}", self.hosts[rank])
    }

    /// The job goes on after a failure, as there may be room again by the next time.
    pub fn save(&mut self, done: &TaskSet) {
        let shots = self.batches.shots_in(done);
        if shots == self.saved || self.check_files().is_err() {
            return;
        }
        match self.total.save(self.checkpoint, done) {
            Ok(()) => {
                self.saved = shots;
                self.setup.observer.notify(Event::Saved);
            }
            Err(error) => self.setup.observer.warn(format!(
                "cannot write {}: {error:#}; {} shots are saved, of {shots} done",
                self.checkpoint.path.display(),
                self.saved,
            )),
        }
    }
}

impl Accumulator<Stack> for RoundAccumulator<'_> {
    fn store(&mut self, mut stack: Stack) -> Result<(), String> {
        self.profile.take_from(&mut stack);
        let checked = if Instant::now() >= self.next_check { self.check_files() } else { Ok(()) };
        checked.and_then(|()| self.total.add(stack)).map_err(|error| format!("{error:#}"))
    }

    fn checkpoint(&mut self, done: &TaskSet) {
        self.save(done);
    }

    fn progress(&mut self, Progress { tasks, cost }: Progress) {
        let shots_total = self.batches.shot_count();
        let shots = tasks * shots_total / self.batches.count();
        let fraction = self.span[0] + (self.span[1] - self.span[0]) * cost / self.total_cost;
        let progress = observer::Progress { shots, shots_total, fraction };
        self.setup.observer.notify(Event::Progress(progress));
    }

    fn snapshot(&mut self, snapshot: ProgressSnapshot, done: &TaskSet) {
        self.prediction.learn_pace(&snapshot);
        self.live.show_round(&snapshot, self.batches);
        self.total.preview(self.live, self.batches.shots_in(done));
    }

    fn notice(&mut self, notice: Notice) {
        self.live.notice(&notice);
        let label = |task| self.batches.label(&self.setup.inputs.survey, task);
        let text = match notice {
            Notice::Lost { rank, tasks } => format!(
                "{} has been silent for {} s and is given up; {tasks} shot(s) go to other ranks",
                self.name(rank),
                self.setup.job.cluster.timeout_s
            ),
            Notice::Leaving { rank } => {
                format!(
                    "{} was told to stop; it hands in its work and gets no more",
                    self.name(rank)
                )
            }
            Notice::Unmatched { ranks } => format!(
                "ranks {ranks:?} are idle, since the ranks of a shot must all use CPUs, or all GPUs"
            ),
            Notice::Excluded { rank } => format!(
                "{} fails shots that succeed elsewhere, and gets no more; if it cannot see the \
                 files, set cluster.traces = \"sent\"",
                self.name(rank)
            ),
            Notice::Retrying { task, rank: ROOT, reason } if self.hosts.len() == 1 => {
                format!("{} failed and is tried again: {reason}", label(task))
            }
            Notice::Retrying { task, rank, reason } => {
                format!(
                    "{} failed at {} and is tried again: {reason}",
                    label(task),
                    self.name(rank)
                )
            }
            Notice::Skipped { task, reason } => format!("{} is left out: {reason}", label(task)),
            Notice::TreeStalled => {
                "some ranks cannot reach each other; each now sends straight to rank 0".into()
            }
        };
        self.live.warn(&text);
    }
}
