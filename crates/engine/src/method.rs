//! What a method is. Each has a folder under `methods`, and a line in the list there.

use crate::details::Details;
use crate::driver::{Driver, Product};
use crate::inputs::Inputs;
use crate::job::Job;
use crate::resources::{Budget, ResourcePlan};
use crate::results::OutputFiles;
use crate::setup::Setup;
use crate::solver::{Compute, Run, Solver};
use crate::workload::Workload;
use anyhow::Result;
use echolith_farm::{Mail, Rank};
use echolith_survey::Notes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::{Mutex, PoisonError};

/// A way to turn a job's shots into a result, in one or more rounds of tasks. Rank 0 loads it, and
/// sends it to the others.
pub trait Method: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// As users read it. A migration's ends in "migration", by which its files are known again.
    const TITLE: &str;

    /// What its tasks run on.
    type Solver: Solver;

    /// What a round asks of every task. Ranks keep the start that it shares with the one before.
    type Request: Serialize + DeserializeOwned;

    /// Reads and checks the inputs, and settles what the job leaves to defaults. Every error is
    /// bad input.
    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)>;

    /// The files that it writes.
    fn outputs(&self, setup: &Setup) -> OutputFiles;

    /// Its tasks with their cost and memory, and the solver that will run them.
    fn workload(&self, setup: &Setup) -> Result<(Workload, Self::Solver)>;

    /// At rank 0: asks `driver` for each round, and writes the outputs.
    fn direct(&self, driver: &mut Driver) -> Result<Product>;

    /// At every rank, in each round: gives `serve` the function that computes a task.
    fn compute(
        &self,
        setup: &Setup,
        request: Self::Request,
        serve: &mut dyn FnMut(&Compute<Self::Solver>),
    ) -> Result<()>;

    /// As [`Self::compute`], for a method whose ranks may choose their shots and talk to each other.
    fn serve(
        &self,
        setup: &Setup,
        request: Self::Request,
        _peers: &Peers,
        serve: &mut dyn FnMut(&Run<Self::Solver>),
    ) -> Result<()> {
        self.compute(setup, request, &mut |compute| {
            serve(&|device, _, shots| compute(device, shots()?))
        })
    }

    /// The key that keeps ranks from sharing a shot, if there is one.
    fn needs_whole_shots(&self) -> Option<&'static str> {
        None
    }

    /// For `plan`: the rounds that [`Self::direct`] is likely to ask for.
    fn schedule(&self, setup: &Setup) -> Result<Schedule<Self::Request>>;

    /// If the stack of an earlier run may take more shots: what must be the same in both, beyond
    /// the job's keys and how it conditions traces.
    fn stacking(&self) -> Option<crate::driver::Stacking> {
        None
    }

    /// For `check`: what it has settled.
    fn details(&self, _: &Setup, _: &ResourcePlan) -> Result<Details> {
        Ok(Details::default())
    }
}

/// A rank's place among those that compute, and its way to them.
pub struct Peers {
    pub rank: Rank,
    pub ranks: Mutex<Vec<Rank>>,
    pub slots: usize,
    pub mail: Mail,
}

impl Peers {
    /// Those that still compute.
    pub fn ranks(&self) -> Vec<Rank> {
        self.ranks.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn forget(&self, gone: &[Rank]) {
        let mut ranks = self.ranks.lock().unwrap_or_else(PoisonError::into_inner);
        ranks.retain(|rank| *rank == self.rank || !gone.contains(rank));
    }
}

pub struct Schedule<R> {
    /// For each kind of round, the costliest first: a typical request, and how many there are.
    pub rounds: Vec<(R, usize)>,
    /// How many of the tasks a round takes, if not all.
    pub tasks: Option<usize>,
    /// How many volumes or pictures of the image's size are written.
    pub volumes_written: usize,
    /// For rank 0 to choose the next round.
    pub update_s: f64,
    /// The passes of gossip that follow each kind of round, with no pause between them.
    pub gossip_passes: usize,
}

impl<R> Schedule<R> {
    pub fn of(rounds: Vec<(R, usize)>) -> Self {
        Self { rounds, tasks: None, volumes_written: 1, update_s: 0.0, gossip_passes: 0 }
    }
}
