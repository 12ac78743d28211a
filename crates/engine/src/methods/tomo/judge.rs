//! How flat some velocities make a job's gathers, for a method that is not guided by them.

use super::Tomo;
use crate::error::Error;
use crate::job::Job;
use crate::method::Method;
use crate::observer::Observer;
use crate::prepared::{Loaded, Prepared};
use crate::resources::Share;
use crate::solver::{Slot, on_each};
use anyhow::Result;
use echolith_farm::{Stack, Sum};
use echolith_grid::{Volume, distance_m};
use echolith_survey::Notes;
use echolith_tomography::Flatness;

/// One process migrates them, so a large survey is judged by its middle.
const MOST_TRACES: usize = 50_000;

/// The semblance of Kirchhoff gathers in each of `velocities`, which have the frame of the job's own.
pub fn semblances(
    job: &Job,
    share: &Share,
    velocities: &[&Volume],
    observer: &dyn Observer,
) -> Result<Vec<f64>> {
    let mut job = job.clone();
    (job.gathers, job.tomo.first_breaks) = (Default::default(), Some(false));
    // No round has predicted the multiples, and both velocities are judged with them.
    job.conditioning.demultiple = Some(false);
    let Prepared { setup, method, workload, solver, plan } =
        Loaded::<Tomo>::read(&job, share, &mut Notes::default())?.prepare(share)?;
    let (inputs, batches) = (&setup.inputs, &workload.batches);
    let summary = |task| inputs.survey.summary(batches.shots(task)[0]);
    let [east, north] = inputs.survey.tally().midpoints_m.map(|it| it.low.midpoint(it.high));
    let from_middle_m = |&task: &usize| distance_m(summary(task).source_m, [east, north, 0.0]);
    let mut tasks = Vec::from_iter(0..batches.count());
    tasks.sort_by(|a, b| from_middle_m(a).total_cmp(&from_middle_m(b)));
    tasks.truncate(MOST_TRACES.div_ceil(summary(tasks[0]).traces * batches.shots(tasks[0]).len()));

    let mut slots = Slot::open_all(&solver, plan.slots, plan.threads_per_slot)?;
    let semblance = |velocity: &&Volume| {
        let velocity = Volume::from_fn(inputs.model.velocity.grid, |at_m| velocity.at(at_m) as f32);
        let mut sums = Ok(Vec::new());
        method.compute(&setup, Some(velocity.values.clone()), &mut |compute| {
            sums = on_each(&mut slots, |slot, device| {
                let mut sum = Stack::default();
                for &task in tasks.iter().skip(slot).step_by(plan.slots) {
                    anyhow::ensure!(!observer.is_cancelled(), Error::Cancelled);
                    sum.add(compute(device, batches.read(inputs, task)?)?);
                }
                Ok(sum)
            });
        })?;
        let mut stack = Stack::default();
        sums?.into_iter().for_each(|sum| stack.add(sum));
        let (is_covered, _) = method.lattice.take_coverage(&mut stack);
        let (_, gathers) = method.kirchhoff.take_results(inputs, &mut stack, None);
        Ok(Flatness::of(&gathers.moveouts(&velocity, &is_covered)).semblance)
    };
    velocities.iter().map(semblance).collect()
}
