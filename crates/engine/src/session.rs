//! The engine's entry points. Each finds the job's method, and hands the job to it.

use crate::check::{self, CheckOptions, Checked};
use crate::driver::Outcome;
use crate::error::Error;
use crate::job::{ClusterSection, Command, Job};
use crate::methods;
use crate::observer::Observer;
use crate::plan::{self, PlanOptions, Planned};
use crate::resources::{Share, peak_resident_bytes};
use crate::run::{Options, Process, unpack_job};
use crate::team::Team;
use anyhow::{Context, anyhow};
use echolith_farm::{Farm, Input, Link, ROOT, RoundHandle, Settings, Stack, ThreadLink};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// Runs a job in this process. It resumes from what an unfinished run has left in its output folder.
pub fn run(
    command: Command,
    job: &Job,
    options: Options,
    observer: Arc<dyn Observer>,
) -> Result<Outcome, Error> {
    let ((job, folder), team) = (job.with_folder()?, Team::alone());
    let link = &mut ThreadLink::mesh(&team.hosts)[ROOT];
    let end = run_as_rank(command, Some(Ok(job)), link, team, options, observer);
    let outcome = end.result?.context("rank 0 has no result")?;
    Ok(Outcome { path: outcome.path.filter(|_| folder.is_none()), ..outcome })
}

/// How a job ended for one rank.
pub struct RankEnd {
    /// Only rank 0 has an outcome.
    pub result: Result<Option<Outcome>, Error>,
    /// False if any rank was lost, so that nothing collective may be attempted.
    pub all_present: bool,
}

/// Takes part in a job over `link`. Only rank 0 has the `job`, or why it could not be read.
pub fn run_as_rank(
    command: Command,
    job: Option<Result<Job, Error>>,
    link: &mut dyn Link,
    team: Team,
    options: Options,
    observer: Arc<dyn Observer>,
) -> RankEnd {
    let mut all_present = false;
    let process = Arc::new(Process { command, options, team, observer, worker: Mutex::default() });
    let take_part = || {
        let (observer, own) = (process.observer.clone(), process.clone());
        let settings = Settings {
            // The other ranks learn it from rank 0's first heartbeat.
            silence_s: match &job {
                Some(Ok(job)) => job.cluster.timeout_s,
                _ => ClusterSection::default().timeout_s,
            },
            is_interrupted: Box::new(move || observer.is_cancelled()),
            peak_memory_bytes: peak_resident_bytes,
            segment: process.team.segment.clone(),
        };
        // The worker and the director each keep a thread waiting during a round.
        let pool = options.resources.pool()?;
        let factory = Arc::new(move |input: Input, handle| {
            pool.install(|| serve(&own, &input, handle)).map_err(|error| format!("{error:#}"))
        });
        let director = |farm: &mut Farm<Stack>| {
            let job = job.context("only rank 0 directs")??;
            let direct = methods::find(command, &job)?.direct;
            options.resources.pool()?.install(|| direct(job, &process, farm))
        };
        let session = echolith_farm::run(link, settings, factory, director)
            .map_err(|reason| anyhow!("rank {} gives up: {reason}", process.team.rank))?;
        all_present = session.all_present;
        let report = |finished: crate::driver::Finished| {
            finished.report(&session.reports, &process.team, &*process.observer)
        };
        session.result.map(|finished| finished.and_then(report)).transpose()
    };
    RankEnd { result: take_part().map_err(Error::from), all_present }
}

fn serve(process: &Process, input: &Input, handle: RoundHandle<Stack>) -> anyhow::Result<()> {
    let mut worker = process.worker.lock().unwrap_or_else(PoisonError::into_inner);
    let worker = match &mut *worker {
        Some(worker) => worker,
        none => {
            let (job, rest) = unpack_job(input)?;
            let join = methods::find(process.command, &job)?.join;
            none.insert(join(job, rest, input, process)?)
        }
    };
    worker(input.request(), handle)
}

/// Finds all that can be known of a job before computing, and draws its geometry and a shot. It makes
/// the checks of a migration or, for a job that is meant for those, of modelling or tomography; and for
/// an `[invert]` section, those of an inversion too.
pub fn check(
    job: &Job,
    options: CheckOptions,
    observer: Arc<dyn Observer>,
) -> Result<Checked, Error> {
    let examiner = |command| anyhow::Ok((command, methods::find(command, job)?.examine));
    let first = examiner(match job.command() {
        Command::Invert => Command::Migrate,
        command => command,
    })?;
    let inverts = job.shots.is_some() && job.has_velocity() && job.table.contains_key("invert");
    let second = inverts.then(|| examiner(Command::Invert)).transpose()?;
    let share = Share::alone(options.resources, observer);
    Ok(options.resources.pool()?.install(|| check::run(job, &options, &share, first, second))?)
}

/// Predicts the time, memory and traffic of the job or the `[workload]` at `path`, whose keys are
/// `table`, and saves that in its output folder.
pub fn plan(
    path: &Path,
    table: toml::Table,
    options: &PlanOptions,
    observer: Arc<dyn Observer>,
) -> Result<Planned, Error> {
    let sampler = |command, job: &Job| Ok(methods::find(command, job)?.sample);
    Ok(options.resources.pool()?.install(|| plan::run(path, table, options, observer, sampler))?)
}
