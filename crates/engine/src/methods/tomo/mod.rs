//! Tomography: each round is a Kirchhoff migration to gathers, and between them rank 0 picks their
//! moveout and changes the velocity.

mod iterations;
mod judge;
mod lattice;
mod near_surface;
mod outputs;
mod scan;

use super::kirchhoff::{KirchhoffSettings, KirchhoffSolver, migrate_batch};
use crate::details::Details;
use crate::driver::{Driver, Product};
use crate::inputs::{AsRead, Imaging, Inputs, start};
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::resources::{Budget, ResourcePlan};
use crate::results::OutputFiles;
use crate::setup::Setup;
use crate::solver::Compute;
use crate::units::float_bytes;
use crate::workload::Workload;
use anyhow::{Result, anyhow, ensure};
use echolith_grid::Volume;
use echolith_imaging::Model;
use echolith_survey::Notes;
use echolith_tomography::Problem;
use lattice::Lattice;
use scan::Scan;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

pub use judge::semblances;

const IMAGING: Imaging = Imaging { is_in_time: false, is_by_trace: true };
/// What picking and solving take for each sample of the gathers, as measured on one core.
const UPDATE_S_PER_SAMPLE: f64 = 2e-6;

#[derive(Serialize, Deserialize)]
pub struct Tomo {
    kirchhoff: KirchhoffSettings,
    lattice: Lattice,
    #[serde(skip)]
    root: Option<Root>,
}

/// What only rank 0 has.
struct Root {
    problem: Problem,
    as_read: AsRead,
    scan: Option<Scan>,
}

impl Tomo {
    fn root(&self) -> &Root {
        self.root.as_ref().expect("only rank 0 directs")
    }
}

impl Method for Tomo {
    const TITLE: &str = "Tomography";
    type Solver = KirchhoffSolver;
    /// The velocity, unless it is the job's own.
    type Request = Option<Vec<f32>>;

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        ensure!(job.shots.is_some(), "tomography needs recorded shots, in a [shots] section");
        ensure!(!job.migrate.raw, "tomography picks conditioned gathers; remove migrate.raw");
        let (model, scan) = match job.has_velocity() {
            true => (start::model(job, false, notes)?, None),
            false => scan::start(job, budget, notes).map(|(model, scan)| (model, Some(scan)))?,
        };
        let (bytes, advice) =
            (float_bytes(3 * model.velocity.values.len()), "a coarser velocity needs less");
        budget.take_while_loading("preparing the tomography", bytes, advice)?;
        let as_read = Volume { grid: model.velocity.grid, values: model.velocity.values.to_vec() };
        let mut fixed_top = Vec::new();
        let mut inputs = IMAGING.load_in(model, job, budget, notes, |inputs, budget, notes| {
            let (grid, depth_m) = (inputs.model.velocity.grid, job.tomo.fixed_above_m);
            fixed_top = inputs.fix_fluid(depth_m.is_none(), "tomo.fixed_above_m", notes);
            let stated = depth_m.map_or(0, |it| (grid.index_at(2, it) + 1.0 + 1e-6) as u32);
            fixed_top.resize(grid.shape[0] * grid.shape[1], stated);
            let is_free = |it: usize| it % grid.shape[2] >= fixed_top[it / grid.shape[2]] as usize;
            inputs.smooth_where(job, is_free, notes);
            // What was air goes with the ground under it, or rays would cut through it.
            let has_air = inputs.air.is_some();
            near_surface::update(
                job,
                inputs,
                |it| is_free(it) || (has_air && depth_m.is_none()),
                budget,
                notes,
            )?;
            inputs.correct(job, true, budget, notes)
        })?;
        let lattice = Lattice::lay_out(job, &mut inputs, notes)?;
        let kirchhoff = KirchhoffSettings::new(job, &inputs, budget.limit_bytes, notes)?;
        let (velocity, survey) = (&inputs.model.velocity, [inputs.period_s(), inputs.stations_m()]);
        let problem = Problem::new(velocity, &lattice.grid, survey, fixed_top, job.tomo.smooth_m);
        let root = Some(Root { problem, as_read: AsRead::new(as_read, &inputs), scan });
        Ok((inputs, Self { kirchhoff, lattice, root }))
    }

    fn outputs(&self, Setup { job, .. }: &Setup) -> OutputFiles {
        outputs::files(job)
    }

    fn workload(
        &self,
        setup @ Setup { inputs, .. }: &Setup,
    ) -> Result<(Workload, KirchhoffSolver)> {
        let (mut workload, solver) = KirchhoffSolver::new(setup, &self.kirchhoff)?;
        let (needs, volume_bytes) =
            (&mut workload.needs, float_bytes(inputs.model.velocity.values.len()));
        // Each rank makes another operator of it.
        needs.request = volume_bytes + solver.model_bytes().div_ceil(3);
        needs.result += self.lattice.array().bytes() as u64;
        // The velocity as it was read, the best, the one that is tried, and copies to save and write.
        needs.optimiser =
            7 * volume_bytes + self.root.as_ref().map_or(0, |it| it.problem.bytes() as u64);
        workload.arrays.push(self.lattice.array());
        workload.iterates = true;
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        iterations::run(self, driver).map(Product::from)
    }

    fn compute(
        &self,
        setup @ Setup { inputs, .. }: &Setup,
        velocity: Option<Vec<f32>>,
        serve: &mut dyn FnMut(&Compute<KirchhoffSolver>),
    ) -> Result<()> {
        let velocity = velocity.map(|values| Volume { grid: inputs.model.velocity.grid, values });
        let moved = OnceLock::new();
        serve(&|device, shots| {
            let move_to = |velocity| {
                let made = || {
                    device.operator.moved_to(&Model { velocity, ..inputs.medium() }).map(Arc::new)
                };
                moved.get_or_init(made).as_ref().cloned().map_err(|error| anyhow!("{error}"))
            };
            let operator = match &velocity {
                Some(velocity) => move_to(velocity)?,
                None => device.operator.clone(),
            };
            let (mut stack, shots) = migrate_batch(
                setup,
                (&self.kirchhoff, &operator),
                device,
                shots,
                None,
                velocity.is_none(),
            )?;
            self.lattice.count(&inputs.gathers.offsets, &shots, &mut stack);
            Ok(stack)
        });
        Ok(())
    }

    fn schedule(&self, Setup { job, inputs, .. }: &Setup) -> Result<Schedule<Self::Request>> {
        let (rounds, samples) =
            (job.tomo.iterations + 1, self.lattice.grid.cells() * inputs.output_grid.shape[2]);
        let update_s = UPDATE_S_PER_SAMPLE * samples as f64 / rayon::current_num_threads() as f64;
        Ok(Schedule {
            rounds: vec![(None, rounds)],
            tasks: None,
            volumes_written: 3 * rounds,
            update_s,
            gossip_passes: 0,
        })
    }

    fn details(&self, Setup { job, inputs, .. }: &Setup, _: &ResourcePlan) -> Result<Details> {
        let (problem, iterations) = (&self.root().problem, job.tomo.iterations);
        let [longest_m, shortest_m] =
            [0, usize::MAX].map(|it| problem.shortest_scale_m(it).round());
        let mut details = crate::gathers::details(inputs);
        let text =
            format!("up to {iterations} iterations, smooth over {longest_m} to {shortest_m} m");
        details.rows.push(("tomography", text));
        let json =
            serde_json::json!({ "iterations": iterations, "smooth_m": [longest_m, shortest_m] });
        details.json.insert("tomography".into(), json);
        Ok(details)
    }
}
