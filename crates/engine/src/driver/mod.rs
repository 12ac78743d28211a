//! What rank 0 does for a method: resumes the job, runs its rounds on the farm, saves its progress,
//! and tells the user.

mod accumulator;
mod checkpoint;
mod finished;
mod folder;
mod iterations;
mod live;
mod prediction;
mod preparing;
mod report;

pub use accumulator::Total;
pub use checkpoint::Checkpoint;
pub use finished::{Stacking, leave_out_stacked};
pub use iterations::IterationState;
pub use live::{FIRST_PREVIEW_S, Live, preview_bytes, sampled};
pub use prediction::{PLAN_FILE, PLAN_VERSION, run_digest};
pub use report::{Finished, Outcome, Product};

use crate::batches::{Batches, pack};
use crate::error::{Error, bad_input};
use crate::job::{Collect, Command, TraceSource};
use crate::observer::Event;
use crate::profile::Profile;
use crate::resources::{DeviceChoice, Resources, Share, resident_bytes};
use crate::results::ResultFiles;
use crate::routing::Routing;
use crate::setup::Setup;
use crate::team::Team;
use crate::workload::Workload;
use accumulator::{RoundAccumulator, StackTotal};
use anyhow::{Context, Result, anyhow};
use echolith_farm::{Array, Ending, Farm, Input, Round, Stack, TaskSet, TeamSize};
use folder::Folder;
use prediction::Prediction;
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

pub const HOW_TO_RESUME: &str = "the same command resumes (leave out any --restart)";
/// A round that took this long is saved when it ends.
pub const WORTH_SAVING_S: f64 = 60.0;

pub struct Driver<'a> {
    farm: &'a mut Farm<Stack>,
    pub setup: &'a Setup,
    pub workload: &'a Workload,
    team: &'a Team,
    start: Start<'a>,
    /// Before `folder`, so that it writes its last while that is locked.
    pub live: Live<'a>,
    pub folder: Folder,
    checkpoint: Checkpoint,
    routing: Routing,
    prediction: Prediction,
    profile: Profile,
    /// The shots of each task of the latest round.
    batches: Cow<'a, Batches>,
    /// The tasks in the total, and how many shots came from the checkpoint.
    done: TaskSet,
    resumed: usize,
    /// The shares of the whole job that are done before the next round, and after it.
    span: [f64; 2],
    has_run: bool,
    /// What the method adds to the report.
    pub findings: Map<String, Value>,
}

/// What a round is to do.
struct Tasks<'a> {
    kind: RoundKind,
    request: Vec<u8>,
    costs: Vec<f64>,
    arrays: &'a [Array],
}

#[derive(Clone, Copy, PartialEq)]
enum RoundKind {
    /// Before the method's own. The last byte of its request tells the ranks.
    Preparation,
    Shots,
    /// Of a descent. Their sum is divided by weights that may be tiny, so it is never compressed.
    Steps,
}

impl<'a> Tasks<'a> {
    fn of_shots(request: Vec<u8>, costs: Vec<f64>, arrays: &'a [Array]) -> Self {
        Self { kind: RoundKind::Shots, request, costs, arrays }
    }
}

/// How a run is to go.
pub struct Start<'a> {
    pub title: &'static str,
    pub results: ResultFiles<'a>,
    /// The set-up for the other ranks.
    pub input: Input,
    pub most_results_in_transit: usize,
    pub most_inputs_in_transit: usize,
    pub resources: Resources,
    pub restart: bool,
    pub force: bool,
}

impl<'a> Driver<'a> {
    pub fn open(
        farm: &'a mut Farm<Stack>,
        workload: &'a Workload,
        team: &'a Team,
        start: Start<'a>,
    ) -> Result<Self> {
        let (setup, command) = (start.results.setup, start.results.command.name());
        let Setup { job, inputs, observer } = setup;
        let routing = Routing::new(&job.cluster, &team.hosts, &**observer)?;
        let folder = Folder::lock(&job.output.dir, job.cluster.timeout_s, team, observer)?;
        start.results.check(start.force)?;
        let path = folder.path.join(format!("{command}.checkpoint"));
        let checkpoint = Checkpoint { path, fingerprint: inputs.identity.fingerprint.clone() };
        let saved = [checkpoint.path.clone(), checkpoint.state_path()];
        if start.restart {
            let kept = ["state", "shots", "stack"].map(|part| finished::path(job, command, part));
            saved.iter().chain(&kept).try_for_each(|path| folder.remove(path))?;
        }
        let earlier = match saved.iter().any(|path| path.exists()) {
            _ if start.restart => live::EarlierRun::Ignored,
            true => live::EarlierRun::Resumed,
            false => live::EarlierRun::NothingSaved,
        };
        observer.notify(Event::Begun);
        let digest = run_digest(job, &inputs.run_id, command, team.hosts.len(), start.resources);
        Ok(Self {
            farm,
            setup,
            workload,
            team,
            live: Live::open(setup, &team.hosts, command, start.title, earlier),
            start,
            folder,
            checkpoint,
            routing,
            prediction: Prediction::new(job, digest, team.started),
            profile: Profile::new(team.started),
            batches: Cow::Borrowed(&workload.batches),
            done: TaskSet::default(),
            resumed: 0,
            span: [0.0, 1.0],
            has_run: false,
            findings: Map::new(),
        })
    }

    /// Runs the one round of a migration, onto what an earlier run saved or finished. Now and then,
    /// `preview` is given the sum so far and a description of it.
    pub fn stack(
        &mut self,
        stacking: &Stacking,
        preview: impl Fn(&Live, &Stack, &str) -> Result<()>,
    ) -> Result<Stack> {
        let stack = self
            .resume()?
            .map_or_else(|| finished::earlier_stack(self.setup, &self.workload.arrays), Ok)?;
        let pieces = Stack::pieces(&self.workload.arrays);
        let mut total = StackTotal { stack, pieces, preview: Some(&preview) };
        self.run_all(&mut total)?;
        let done = self.done.iter().flat_map(|task| self.batches.shots(task)).copied();
        if let Err(error) = finished::keep_stack(self.setup, stacking, &total.stack, pieces, done) {
            let text =
                format!("the stack is not kept, so more shots would start afresh: {error:#}");
            self.setup.observer.warn(text);
        }
        Ok(total.stack)
    }

    /// The sum that an earlier run saved, if there is one. Its shots are not run again.
    pub fn resume(&mut self) -> Result<Option<Stack>> {
        let loaded = self
            .checkpoint
            .load(&self.workload.arrays)
            .map_err(|error| self.cannot_resume(error))?;
        Ok(loaded.map(|(done, sum)| {
            (self.resumed, self.done) = (self.batches.shots_in(&done), done);
            sum
        }))
    }

    pub fn cannot_resume(&self, reason: impl std::fmt::Display) -> anyhow::Error {
        checkpoint::cannot_resume(&self.checkpoint.path, reason)
    }

    /// What rank 0 has to spare between rounds, for work of its own that says nothing.
    pub fn share_left(&self) -> Result<Share> {
        let (own, host) = (self.start.resources, self.team.host_share(&[]));
        let resources = Resources {
            threads: Some(own.threads(host)),
            device: DeviceChoice::Cpu,
            memory_bytes: Some(own.limit_bytes(host)?.saturating_sub(resident_bytes())),
        };
        Ok(Share::alone(resources, Arc::new(())))
    }

    pub fn shots_done(&self) -> usize {
        self.batches.shots_in(&self.done)
    }

    /// Runs the tasks that are left of a job that has one round, whose request is `()`.
    pub fn run_all(&mut self, total: &mut dyn Total) -> Result<()> {
        let Workload { costs, arrays, .. } = self.workload;
        let request = postcard::to_stdvec(&((), None::<Vec<usize>>))?;
        self.run(Tasks::of_shots(request, costs.clone(), arrays), total)
    }

    /// Runs a round. On an error, what was done is saved.
    fn run(
        &mut self,
        Tasks { kind, mut request, costs, arrays }: Tasks,
        total: &mut dyn Total,
    ) -> Result<()> {
        let is_preparing = kind == RoundKind::Preparation;
        let (setup, ranks, iterates) = (self.setup, self.team.hosts.len(), self.workload.iterates);
        let (cluster, observer) = (&setup.job.cluster, &*setup.observer);
        let (shots, resumed) = (self.batches.shot_count(), self.shots_done());
        if resumed > 0 {
            observer.info(format!("resuming: {resumed} of {shots} shots are done"));
        }
        let sends = cluster.traces == TraceSource::Sent && ranks > 1;
        request.push(is_preparing.into());
        let round = Round {
            done: self.done.clone(),
            collect: match cluster.collect {
                _ if arrays.is_empty() => echolith_farm::Collect::Apart,
                Collect::Auto | Collect::Tree => echolith_farm::Collect::Tree,
                Collect::Flat => echolith_farm::Collect::Flat,
            },
            snr_db: cluster.snr_db.filter(|_| kind != RoundKind::Steps),
            most_results_in_transit: self.start.most_results_in_transit,
            most_inputs_in_transit: self.start.most_inputs_in_transit,
            checkpoint_s: if is_preparing { f64::INFINITY } else { cluster.checkpoint_s },
            preview_s: if iterates { f64::INFINITY } else { FIRST_PREVIEW_S },
            skip_failed: cluster.skip_failed_shots,
            shares_sums: cluster.share_stacks,
            team: if is_preparing { TeamSize::ALONE } else { setup.inputs.team },
            ..Round::new(self.start.input.with_request(&request), costs).of_arrays(arrays)
        };
        drop(request);
        let round = self.routing.route(round, observer);
        if !is_preparing {
            self.prediction.begin(&round, self.span);
        }
        let batches = &*self.batches;
        let reader = sends.then(|| self.start.resources.pool()).transpose()?;
        let read = |task| {
            let Some(pool) = &reader else { return Ok(Vec::new()) };
            let packed =
                pool.install(|| batches.read(&setup.inputs, task).and_then(|it| pack(setup, it)));
            packed.map_err(|error| format!("{error:#}"))
        };
        let mut accumulator = RoundAccumulator {
            total,
            checkpoint: &self.checkpoint,
            setup,
            batches,
            hosts: &self.team.hosts,
            folder: &self.folder,
            live: &self.live,
            prediction: &mut self.prediction,
            profile: &mut self.profile,
            total_cost: round.costs.iter().sum(),
            span: self.span,
            saved: resumed,
            next_check: Instant::now(),
        };
        let started = Instant::now();
        let outcome = self.farm.round(round, read, &mut accumulator);
        accumulator.profile.rounds_s += started.elapsed().as_secs_f64();
        (self.done, self.has_run) = (outcome.done, true);
        self.live.round_over(&self.done, batches);
        accumulator.check_files()?;
        let error = match outcome.ending {
            Ending::Complete if self.done.is_empty() && !iterates => anyhow!("every shot failed"),
            Ending::Complete => {
                // Writing the outputs may yet fail, or be killed.
                let is_long =
                    started.elapsed().as_secs_f64() >= cluster.checkpoint_s.min(WORTH_SAVING_S);
                if is_long && !is_preparing {
                    accumulator.save(&self.done);
                }
                return Ok(());
            }
            Ending::Broken(reason) => return Err(anyhow!(reason)),
            Ending::Interrupted => Error::Cancelled.into(),
            Ending::NoSlots => Error::NoRanksLeft.into(),
            Ending::Unfit { reason, .. } if ranks == 1 => bad_input(anyhow!(reason)),
            Ending::Unfit { rank, reason } => {
                bad_input(anyhow!("{}: {reason}", accumulator.name(rank)))
            }
            Ending::TaskFailed { task, reason } => anyhow!(
                "{} keeps failing: {reason}; cluster.skip_failed_shots = true goes on without it",
                batches.label(&setup.inputs.survey, task)
            ),
        };
        accumulator.save(&self.done);
        if accumulator.saved > 0 && !iterates && !is_preparing && !setup.job.is_temporary() {
            let saved = accumulator.saved;
            observer.info(format!("{saved} of {shots} shots are saved; {HOW_TO_RESUME}"));
        }
        Err(error)
    }

    /// Ends the job, once its method has written its `product` or has failed.
    pub fn finish(mut self, product: Result<Product>) -> Result<Finished> {
        let product = product.inspect_err(|error| self.live.stop(error))?;
        let (Setup { job, inputs, .. }, results) = (self.setup, &self.start.results);
        self.findings.extend(inputs.report(job));
        self.findings.insert("command".into(), results.command.name().into());
        let clear = || {
            results.clear_stale()?;
            self.folder.remove(&self.checkpoint.path)?;
            if self.workload.iterates {
                // Without it, more iterations would only start afresh.
                let kept = finished::path(job, results.command.name(), "state");
                let keep = |()| std::fs::rename(self.checkpoint.state_path(), kept);
                let _ = finished::make_folder(job).and_then(keep);
            }
            self.folder.remove(&self.checkpoint.state_path())
        };
        clear().context("the outputs are written")?;
        let (survey, before) = (&inputs.survey, inputs.stacked_before.len());
        // A receiver's gather holds a part of many shots.
        let in_shots = |gathers: usize| {
            let (gathers, all) = (before + gathers, before + survey.shot_count());
            survey.reciprocal_shots().map_or(gathers, |shots| shots * gathers / all)
        };
        let skipped = (0..self.batches.count()).filter(|&task| !self.done.contains(task));
        let skipped = skipped.flat_map(|task| self.batches.shots(task));
        let counts = [
            ("shots_total", in_shots(survey.shot_count()).into()),
            ("shots_stacked", in_shots(self.shots_done()).into()),
            ("shots_resumed", in_shots(self.resumed).into()),
            ("shots_skipped", skipped.map(|&shot| survey.label(shot)).collect()),
        ];
        self.findings.extend(counts.map(|(key, value)| (key.into(), value)));
        self.live.finish();
        self.findings.insert("profile".into(), self.profile.to_json());
        self.findings.extend(self.profile.of_teams());
        let like = inputs.like.as_ref().filter(|_| results.command == Command::Migrate);
        Ok(Finished {
            frame: like.map_or(&inputs.model, |it| &it.geometry).frame,
            is_in_time: inputs.is_in_time,
            folder: self.folder,
            path: results.files.volumes[0].clone(),
            product,
            findings: self.findings,
            predicted: self.prediction.conclude(&self.routing.placement, self.resumed > 0),
        })
    }
}
