//! One method's run: what rank 0 does, and how the other ranks learn the job from it.

use crate::driver::{Driver, Finished, Start, leave_out_stacked};
use crate::error::{Error, bad_input};
use crate::job::{Command, Job};
use crate::method::Method;
use crate::observer::Observer;
use crate::prepared::{Loaded, Prepared, most_in_transit};
use crate::resources::{Budget, Resources, Share};
use crate::results::ResultFiles;
use crate::setup::Setup;
use crate::team::Team;
use crate::worker::{Worker, worker};
use anyhow::{Context, Result, anyhow};
use echolith_farm::{Farm, Input, SharedSegment, Stack};
use echolith_mpi::SharedFloats;
use echolith_survey::Samples;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub resources: Resources,
    /// Ignores the progress of an earlier run.
    pub restart: bool,
    /// Replaces files that this kind of run did not write, or that are read-only or linked.
    pub force: bool,
}

/// One process's part in a run.
pub struct Process {
    pub command: Command,
    pub options: Options,
    pub team: Team,
    pub observer: Arc<dyn Observer>,
    /// None until the process knows the job.
    pub worker: Mutex<Option<Worker>>,
}

impl Process {
    fn share(&self, job: &Job) -> Share {
        Share {
            resources: self.options.resources,
            host: self.team.host_share(&job.cluster.relays),
            rank: self.team.rank,
            ranks: self.team.hosts.len(),
            observer: self.observer.clone(),
        }
    }

    /// Lets go of the model's own velocity for the host's shared one, and tells whether that worked.
    fn share_velocity(&self, setup: &mut Setup, input: &Input) -> bool {
        let velocity = &mut setup.inputs.model.velocity;
        let segment = self.team.segment.as_ref().filter(|_| input.is_shared());
        let shared = segment.and_then(|it| SharedFloats::map(it, velocity.grid.cells()).ok());
        if shared.is_none() {
            self.observer
                .warn("a rank has no shared memory, and holds its own copy of the velocity");
        }
        shared.map(|values| velocity.values = Samples::Shared(Arc::new(values))).is_some()
    }
}

/// At rank 0: loads the job, and directs its rounds.
pub fn direct<M: Method>(job: Job, process: &Process, farm: &mut Farm<Stack>) -> Result<Finished> {
    let Process { command, options, team, .. } = process;
    let (share, ranks) = (process.share(&job), team.hosts.len());
    if (0..ranks).all(|rank| job.cluster.relays.contains(&rank)) {
        return Err(bad_input(anyhow!("cluster.relays leaves none of {ranks} rank(s) to compute")));
    }
    let mut loaded = load::<M>(job, &share)?;
    if let Some(stacking) = loaded.method.stacking().filter(|_| !options.restart) {
        leave_out_stacked(&mut loaded.setup, &stacking);
    }
    loaded.choose_team(&share)?;
    let mut prepared = loaded.prepare(&share)?;
    let mut input = Input::default();
    if ranks > 1 {
        input = pack(&prepared.setup, &prepared.method, team.segment.as_ref())?;
        process.share_velocity(&mut prepared.setup, &input);
    }
    let prepared = Arc::new(prepared);
    *process.worker.lock().unwrap_or_else(PoisonError::into_inner) =
        Some(worker(prepared.clone(), share));

    let Prepared { setup, method, workload, .. } = &*prepared;
    let input_bytes = workload.batches.most_trace_bytes(&setup.inputs.survey);
    let start = Start {
        title: M::TITLE,
        results: ResultFiles { setup, command: *command, files: method.outputs(setup) },
        input,
        most_results_in_transit: most_in_transit(workload.needs.result),
        most_inputs_in_transit: most_in_transit(input_bytes),
        resources: options.resources,
        restart: options.restart,
        force: options.force,
    };
    let mut driver = Driver::open(farm, workload, team, start)?;
    let product = driver.prepare().and_then(|()| method.direct(&mut driver));
    driver.finish(product)
}

/// Indexing a survey may take hours, so a cancelled job does not wait for it.
fn load<M: Method>(job: Job, share: &Share) -> Result<Loaded<M>> {
    let ((sender, loaded), pool, own) = (mpsc::channel(), share.resources.pool()?, share.clone());
    std::thread::spawn(move || {
        let _ = sender.send(pool.install(|| Loaded::read_and_notify(&job, &own)));
    });
    loop {
        match loaded.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) if share.observer.is_cancelled() => {
                return Err(Error::Cancelled.into());
            }
            Err(RecvTimeoutError::Timeout) => {}
            loaded => return loaded.context("an internal error")?,
        }
    }
}

/// The set-up has three parts. The velocity comes first, so that it can be mapped from the shared
/// segment. The job, its other inputs and its method follow, and last the velocity's length.
pub fn pack(
    Setup { job, inputs, .. }: &Setup,
    method: &impl Method,
    segment: Option<&SharedSegment>,
) -> Result<Input> {
    let velocity: &[u8] = bytemuck::cast_slice(&inputs.model.velocity.values);
    let rest = postcard::to_stdvec(&((job.table.to_string(), &job.path), inputs, method))
        .context("cannot send the job to the other ranks")?;
    Ok(Input::setup(&[velocity, &rest, &velocity.len().to_le_bytes()], segment))
}

/// The job in a set-up, and the bytes that follow it for [`join`].
pub fn unpack_job(input: &Input) -> Result<(Job, Vec<u8>)> {
    let mut length = [0; size_of::<usize>()];
    let end = input.setup_bytes().checked_sub(length.len()).context("the round has no job")?;
    input.copy_setup(end, &mut length)?;
    let start = usize::from_le_bytes(length);
    let mut bytes = vec![0; end - start];
    input.copy_setup(start, &mut bytes)?;
    let ((table, path), rest): ((&str, PathBuf), _) = postcard::take_from_bytes(&bytes)?;
    let (job, used) = (Job::from_table(table.parse()?, &path)?, bytes.len() - rest.len());
    bytes.drain(..used);
    Ok((job, bytes))
}

/// At any other rank: takes up the job that rank 0 has sent.
pub fn join<M: Method>(
    job: Job,
    rest: Vec<u8>,
    input: &Input,
    process: &Process,
) -> Result<Worker> {
    let (inputs, method): (_, M) = postcard::from_bytes(&rest)?;
    drop(rest);
    let share = process.share(&job);
    let mut setup = Setup { job, inputs, observer: process.observer.clone() };
    let mut budget = Budget::new(&share)?;
    if !process.share_velocity(&mut setup, input) {
        let velocity = &mut setup.inputs.model.velocity;
        let mut values = vec![0.0; velocity.grid.cells()];
        input.copy_setup(0, bytemuck::cast_slice_mut(&mut values))?;
        velocity.values = Samples::Own(values);
        budget.take("the velocity as it is sent", input.setup_bytes() as u64);
    }
    let prepared = Loaded { setup, method, budget }.prepare(&share)?;
    Ok(worker(Arc::new(prepared), share))
}
