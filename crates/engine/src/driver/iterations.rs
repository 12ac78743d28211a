//! Jobs of many rounds, in which each sum decides what the next round computes.
//!
//! Such a job has two checkpoints. Its state is saved after every round. The partial sum of the round
//! in progress carries that round's number and a digest of its request, so that it can never be
//! resumed into another.

use super::accumulator::StackTotal;
use super::checkpoint::{Bytes, cannot_resume};
use super::{Driver, HOW_TO_RESUME, RoundKind, Tasks, finished};
use crate::batches::Batches;
use crate::observer::Event;
use anyhow::{Result, ensure};
use echolith_farm::checkpoint::Error;
use echolith_farm::{Array, Stack, TaskSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::path::Path;

/// Of what a state file holds.
const VERSION: u32 = 1;
/// The fingerprint's entry for a round.
const ROUND: &str = "the round";
/// The allocator gives so large a block back to the system, and only its used part takes memory. It
/// would keep smaller ones, and could not reuse them for a state that grows with every round.
const UNPOOLED_BYTES: usize = 64 << 20;

/// How far a job of many rounds has come.
#[derive(Serialize, Deserialize)]
pub struct IterationState<T> {
    pub rounds: u32,
    /// The shots that have not been given up.
    pub usable: Vec<usize>,
    pub state: T,
}

impl<T: DeserializeOwned> IterationState<T> {
    fn decode(bytes: &[u8]) -> Result<Self> {
        let (version, rest): (u32, _) = postcard::take_from_bytes(bytes)?;
        ensure!(version == VERSION, "it has version {version}, and this program reads {VERSION}");
        Ok(postcard::from_bytes(rest)?)
    }
}

fn digest<T>(saved: &IterationState<T>, request: &[u8]) -> u64 {
    u64::from(saved.rounds) << 32 | u64::from(crc32fast::hash(request))
}

impl Driver<'_> {
    /// What an unfinished run saved; or a finished one's state, if `go_on` finds more to do with it;
    /// or else the `first` state with every shot.
    pub fn resume_rounds<T: DeserializeOwned>(
        &mut self,
        first: impl FnOnce() -> T,
        go_on: impl FnOnce(&mut T) -> bool,
    ) -> Result<IterationState<T>> {
        let path = self.checkpoint.state_path();
        let load = |path: &Path| -> Result<_> {
            let bytes = Bytes::load(path, &self.checkpoint.fingerprint)?;
            bytes.map(|bytes| IterationState::<T>::decode(&bytes)).transpose()
        };
        let mut loaded = load(&path).map_err(|error| cannot_resume(&path, error))?;
        if loaded.is_none() {
            let path = finished::path(&self.setup.job, self.start.results.command.name(), "state");
            loaded = load(&path).ok().flatten();
            loaded.take_if(|finished| !go_on(&mut finished.state));
            if loaded.is_some() {
                self.setup.observer.info("going on from the finished run; --restart begins again");
            }
        }
        self.resumed = loaded.as_ref().map_or(0, |loaded| loaded.usable.len());
        let usable = (0..self.setup.inputs.survey.shot_count()).collect();
        Ok(loaded.unwrap_or_else(|| IterationState { rounds: 0, usable, state: first() }))
    }

    /// Says what the next round is, and the `span` of the job's work that it takes.
    pub fn announce_round(&mut self, text: &str, span: [f64; 2]) {
        self.span = span;
        self.live.show_stage(text, span[0]);
    }

    /// The job goes on after a failure, as there may be room again by the next time.
    pub fn save_rounds(&self, saved: &IterationState<impl Serialize>) {
        let (path, observer) = (self.checkpoint.state_path(), &self.setup.observer);
        let save = || -> Result<()> {
            self.folder.ensure_held()?;
            let room = Vec::with_capacity(UNPOOLED_BYTES);
            let bytes = Bytes(postcard::to_extend(&(VERSION, saved), room)?);
            bytes.save(&path, &self.checkpoint.fingerprint)
        };
        match save() {
            Ok(()) => observer.notify(Event::Saved),
            Err(error) => observer.warn(format!("cannot write {}: {error:#}", path.display())),
        }
    }

    /// Has every rank carry out `request` on `shots`, and sums what they add to `arrays`. Also says
    /// whether any shot was given up; it is then no longer usable.
    pub fn sum<T>(
        &mut self,
        saved: &mut IterationState<T>,
        shots: Vec<usize>,
        request: impl Serialize,
        arrays: &[Array],
    ) -> Result<(Stack, bool)> {
        let bytes = postcard::to_stdvec(&(request, Some(&shots)))?;
        let costs = shots.iter().map(|&shot| self.workload.costs[shot]).collect();
        self.batches = Cow::Owned(Batches::of_shots(shots));
        let stack =
            self.sum_tasks(saved, digest(saved, &bytes), Tasks::of_shots(bytes, costs, arrays))?;
        let failed = (0..self.batches.count()).filter(|&task| !self.done.contains(task));
        let failed: Vec<_> = failed.map(|task| self.batches.shots(task)[0]).collect();
        saved.usable.retain(|shot| failed.binary_search(shot).is_err());
        ensure!(!saved.usable.is_empty(), "every shot failed");
        Ok((stack, !failed.is_empty()))
    }

    /// The same on all of the workload's own tasks and arrays. One that fails is tried again in the
    /// next round.
    pub fn sum_all<T>(
        &mut self,
        saved: &mut IterationState<T>,
        request: impl Serialize,
    ) -> Result<Stack> {
        let (bytes, workload) =
            (postcard::to_stdvec(&(request, None::<Vec<usize>>))?, self.workload);
        self.batches = Cow::Borrowed(&workload.batches);
        let digest = digest(saved, &bytes);
        let tasks = Tasks::of_shots(bytes, workload.costs.clone(), &workload.arrays);
        let stack = self.sum_tasks(saved, digest, tasks)?;
        ensure!(!self.done.is_empty(), "every shot failed");
        Ok(stack)
    }

    /// Has the ranks take so many `steps`, for which they choose their own shots. Returns how many
    /// are in the sum: fewer if an earlier run began them, since they cannot be taken up as they were.
    /// That run must have begun them at the same `place`, but may have had another number to take.
    pub fn sum_steps<T>(
        &mut self,
        saved: &mut IterationState<T>,
        (steps, place): (usize, impl Serialize),
        request: impl Serialize,
        arrays: &[Array],
    ) -> Result<(Stack, usize)> {
        let bytes = postcard::to_stdvec(&(request, None::<Vec<usize>>))?;
        let digest = digest(saved, &postcard::to_stdvec(&place)?);
        self.checkpoint.fingerprint.insert(ROUND.into(), digest);
        let begun = if self.has_run { None } else { self.checkpoint.load(arrays).ok().flatten() };
        self.checkpoint.fingerprint.remove(ROUND);
        if let Some((done, stack)) = begun {
            saved.rounds += 1;
            return Ok((stack, done.len()));
        }
        // These only stand for the steps, where progress is shown.
        let shots = saved.usable.iter().copied().cycle().take(steps);
        self.batches = Cow::Owned(Batches::of_shots(shots.collect()));
        let tasks =
            Tasks { kind: RoundKind::Steps, request: bytes, costs: vec![1.0; steps], arrays };
        Ok((self.sum_tasks(saved, digest, tasks)?, steps))
    }

    fn sum_tasks<T>(
        &mut self,
        saved: &mut IterationState<T>,
        digest: u64,
        tasks: Tasks,
    ) -> Result<Stack> {
        self.done = TaskSet::default();
        let (stack, pieces) = (Stack::default(), Stack::pieces(tasks.arrays));
        let mut total = StackTotal { stack, pieces, preview: None };
        self.checkpoint.fingerprint.insert(ROUND.into(), digest);
        let ran = (self.resume_round(&mut total.stack)).and_then(|()| self.run(tasks, &mut total));
        self.checkpoint.fingerprint.remove(ROUND);
        let has_progress = saved.rounds > 0 || !self.done.is_empty();
        if ran.is_err() && has_progress && !self.setup.job.is_temporary() {
            self.setup.observer.info(format!("every finished iteration is saved; {HOW_TO_RESUME}"));
        }
        ran?;
        saved.rounds += 1;
        Ok(total.stack)
    }

    /// Only this process's first round can have been begun before.
    fn resume_round(&mut self, stack: &mut Stack) -> Result<()> {
        match if self.has_run { Ok(None) } else { self.checkpoint.load(&self.workload.arrays) } {
            Ok(None) => {}
            Ok(Some(partial)) => (self.done, *stack) = partial,
            Err(Error::Changed(names)) if names == [ROUND] => {}
            Err(error) => return Err(self.cannot_resume(error)),
        }
        self.resumed = self.resumed.max(self.done.len());
        Ok(())
    }

    /// Makes the report count the shots of the whole job, rather than those of its last round.
    pub fn end_rounds(&mut self, usable: &[usize]) {
        self.batches = Cow::Borrowed(&self.workload.batches);
        self.done = usable.iter().copied().collect();
        self.live.round_over(&self.done, &self.batches);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use echolith_inversion::{ConjugateGradients, FwiState};

    /// What a state file holds after its header. It must also be written back the same.
    fn stored<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> IterationState<T> {
        let saved = IterationState::decode(bytes).unwrap();
        assert!(postcard::to_stdvec(&(VERSION, &saved)).unwrap() == bytes);
        assert!(IterationState::<T>::decode(&[&[2], &bytes[1..]].concat()).is_err());
        saved
    }

    #[test]
    fn stored_states_still_read() {
        let IterationState { usable, state, .. } =
            stored::<FwiState>(include_bytes!("../../tests/samples/invert-state-v1.bin"));
        assert_eq!((usable, state.stage, state.iterations()), (vec![0, 1], 0, 2));
        let velocity = state.velocity();
        assert_eq!(velocity.grid.shape, [16, 1, 6]);
        assert!(velocity.values.iter().all(|value| (1800.0..2400.0).contains(value)));

        let bytes = include_bytes!("../../tests/samples/lsrtm-state-v1.bin");
        let solver = stored::<Option<ConjugateGradients>>(bytes).state.unwrap();
        assert_eq!((solver.residuals().len(), solver.direction().len()), (3, 16 * 6));
    }
}
