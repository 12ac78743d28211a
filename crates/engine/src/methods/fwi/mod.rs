//! Full-waveform inversion: each misfit and its gradient is one round, and rank 0 steps between them.

mod config;
mod divergence;
mod gossip;
mod iterations;
mod loading;
mod outputs;
mod request;
mod update_mask;
mod verdict;

use crate::details::{Details, Sampling, range};
use crate::driver::{Driver, Product};
use crate::inputs::{AsRead, Inputs};
use crate::job::Job;
use crate::method::{Method, Peers, Schedule};
use crate::resources::{Budget, ResourcePlan};
use crate::results::{OutputFiles, files_in};
use crate::setup::Setup;
use crate::solver::{Compute, Run, affordable, layers, timed};
use crate::units::{bytes, float_bytes};
use crate::waves::{Passes, WaveSolver, add_patch, each_shot, image_arrays};
use crate::workload::Workload;
use anyhow::Result;
use echolith_grid::{Gather, Volume};
use echolith_imaging::Model;
use echolith_inversion::{
    Evaluation, Fit, FwiConfig, FwiObjective, FwiState, MisfitConfig, Score, Stage,
};
use echolith_survey::Notes;
use request::{Request, Wanted};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Of a thinned gather while it is compared: without an estimate of its source, and with one.
const GATHER_COPIES: [usize; 2] = [12, 36];
/// What a rank holds to descend, and sends to and hears from its neighbours.
const GOSSIP_VOLUMES: u64 = 21;
/// An iteration now and then tries a second step; this is how seldom a plan takes it to.
const ITERATIONS_PER_RETRY: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Fwi {
    stages: Vec<Fit>,
    misfit_config: MisfitConfig,
    gossips: bool,
    /// At rank 0 only.
    #[serde(skip)]
    root: Option<(FwiConfig, AsRead)>,
}

impl Fwi {
    fn root(&self) -> &(FwiConfig, AsRead) {
        self.root.as_ref().expect("only rank 0 directs")
    }

    /// Of one evaluation in a stage, at the job's own velocity.
    fn stage_workload(&self, setup: &Setup, fit: Fit) -> Result<(Workload, WaveSolver)> {
        let stage = Stage::new(&setup.inputs.physics(), fit);
        let gather_copies = GATHER_COPIES[usize::from(self.misfit_config.estimates_source)];
        let passes = Passes::Fitting { with_born: false, gather_copies };
        WaveSolver::new(
            setup,
            &stage.physics,
            passes,
            image_arrays(&setup.inputs.output_grid).into(),
        )
    }
}

impl Method for Fwi {
    const TITLE: &str = "Waveform inversion";
    type Solver = WaveSolver;
    type Request = Request;

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        let (inputs, update_mask, as_read) = loading::load(job, budget, notes)?;
        let config = config::config(job, &inputs, update_mask, notes)?;
        let (stages, misfit_config) = (config.stages.clone(), config.misfit_config.clone());
        Ok((
            inputs,
            Self { stages, misfit_config, gossips: config.gossips, root: Some((config, as_read)) },
        ))
    }

    fn outputs(&self, Setup { job, .. }: &Setup) -> OutputFiles {
        let stages = [None].into_iter().chain((1..=self.stages.len()).map(Some));
        let is_of_stage = |name: &str| {
            let number =
                name.strip_prefix("velocity-stage-").and_then(|it| it.strip_suffix(".sgy"));
            number.is_some_and(|it| it.parse::<u32>().is_ok())
        };
        OutputFiles {
            volumes: stages.map(|stages| outputs::velocity_path(job, stages)).collect(),
            are_drawn: true,
            pictures: vec!["update.png", "misfit.png", "shot.png"],
            leftovers: files_in(&job.output.dir, is_of_stage),
            replaces_inputs: false,
        }
    }

    fn workload(&self, setup: &Setup) -> Result<(Workload, WaveSolver)> {
        let highest_hz = self.stages.iter().map(|it| it.corner_hz).fold(0.0, f64::max);
        let (mut workload, solver) = self.stage_workload(setup, Fit::up_to(highest_hz))?;
        let (needs, volume_bytes) =
            (&mut workload.needs, float_bytes(setup.inputs.output_grid.cells()));
        // Two velocities, and a third that each rank makes of them.
        needs.request = 2 * volume_bytes + volume_bytes / 3;
        if self.gossips {
            // The preconditioner's weights.
            needs.request += volume_bytes;
            needs.rank = GOSSIP_VOLUMES * volume_bytes;
            // A step's velocity, its change, its gradient and its light; and then its whole model.
            (needs.slot, needs.result) = (5 * volume_bytes, volume_bytes + volume_bytes / 3);
        }
        // With the update mask, and the velocity as it was read.
        needs.optimiser =
            (FwiState::volumes(setup.job.invert.iterations) as u64 + 2) * volume_bytes;
        needs.finishing = setup.inputs.writing_bytes();
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let work_of =
            |&fit| Ok(self.stage_workload(driver.setup, fit)?.0.costs.iter().sum::<f64>());
        let works = self.stages.iter().map(work_of).collect::<Result<_>>()?;
        let (config, as_read) = self.root();
        iterations::invert(driver, config, as_read, works).map(Product::from)
    }

    fn compute(
        &self,
        setup: &Setup,
        request: Request,
        serve: &mut dyn FnMut(&Compute<WaveSolver>),
    ) -> Result<()> {
        let Request { stage_start, velocity, fit, wanted } = request;
        let stage = Stage::new(&setup.inputs.physics(), fit);
        let stage_start = Volume { grid: setup.inputs.model.velocity.grid, values: stage_start };
        let medium = Model { velocity: &stage_start, ..setup.inputs.medium() };
        let objective = FwiObjective::new(&stage, &medium, &velocity, &self.misfit_config)?;
        drop(velocity);
        serve(&each_shot(|propagator, shot, gather, stack| {
            let notifies = matches!(wanted, Wanted::Gradient { warns: true, .. });
            let (gather, _) = setup.process(shot, gather, notifies)?;
            if let Wanted::Gradient { with_illumination, .. } = wanted {
                if let Some((score, patch)) =
                    objective.gradient(propagator, gather, with_illumination)?
                {
                    request::add_score(stack, score);
                    add_patch(stack, patch, &stage_start.grid);
                }
            } else if let Some((_, recorded, traces)) = objective.inspect(propagator, gather)? {
                let modelled = Gather { traces, ..recorded.clone() };
                stack.gathers.extend([(shot, recorded), (shot, modelled)]);
            }
            Ok(())
        }));
        Ok(())
    }

    fn serve(
        &self,
        setup: &Setup,
        request: Request,
        peers: &Peers,
        serve: &mut dyn FnMut(&Run<WaveSolver>),
    ) -> Result<()> {
        let Request { stage_start, velocity, fit, wanted: Wanted::Gossip(round) } = request else {
            return self.compute(setup, request, &mut |compute| {
                serve(&|device, _, shots| compute(device, shots()?))
            });
        };
        let (stage, grid) =
            (Stage::new(&setup.inputs.physics(), fit), setup.inputs.model.velocity.grid);
        let [stage_start, start] = [stage_start, velocity].map(|values| Volume { grid, values });
        let medium = Model { velocity: &stage_start, ..setup.inputs.medium() };
        let objective =
            |at: &[f32]| Ok(FwiObjective::new(&stage, &medium, at, &self.misfit_config)?);
        gossip::serve(setup, (start, round), objective, peers, serve);
        Ok(())
    }

    fn needs_whole_shots(&self) -> Option<&'static str> {
        self.gossips.then_some("invert.optimizer = \"gossip\"")
    }

    fn schedule(&self, Setup { inputs, .. }: &Setup) -> Result<Schedule<Request>> {
        let config @ &FwiConfig { iterations, batch_shots, .. } = &self.root().0;
        // Each new batch is measured before a step is tried on it.
        let count = if batch_shots.is_some() { 2 * iterations } else { iterations + 1 };
        let count =
            if self.gossips { 1 } else { count + iterations.div_ceil(ITERATIONS_PER_RETRY) };
        let mut stages = self.stages.clone();
        stages.sort_by(|a, b| b.corner_hz.total_cmp(&a.corner_hz));
        let round = |fit| {
            let (stage_start, wanted) = (
                inputs.model.velocity.values.to_vec(),
                Wanted::Gradient { with_illumination: false, warns: false },
            );
            (Request { velocity: stage_start.clone(), stage_start, fit, wanted }, count)
        };

        // One update is timed, on a made-up gradient.
        let grid = affordable(inputs.output_grid);
        let config = &FwiConfig {
            stages: config.stages.clone(),
            misfit_config: config.misfit_config.clone(),
            update_mask: vec![1.0; grid.cells()],
            ..*config
        };
        let values = vec![config.bounds_m_s[0].midpoint(config.bounds_m_s[1]); grid.cells()];
        let mut state = FwiState::new(Volume { grid, values }, config);
        let evaluation = Evaluation {
            score: Score { misfit: 1.0, unfitted: 1.0, ..Score::default() },
            gradient: layers(grid).values,
            illumination: Some(vec![1.0; grid.cells()]),
        };
        let (seconds, _) =
            timed(|| (state.update(config, evaluation), state.next_velocity(config)));
        Ok(Schedule {
            // A volume and two more pictures follow each stage, and the last one a shot's picture.
            volumes_written: 2 * stages.len() + 2,
            rounds: stages.into_iter().map(round).collect(),
            tasks: batch_shots,
            gossip_passes: usize::from(self.gossips) * iterations,
            update_s: seconds * inputs.output_grid.cells() as f64 / grid.cells() as f64,
        })
    }

    fn details(&self, setup: &Setup, plan: &ResourcePlan) -> Result<Details> {
        let (FwiConfig { iterations, batch_shots, bounds_m_s, update_mask, .. }, _) = self.root();
        let shots = batch_shots.unwrap_or(setup.inputs.survey.shot_count());
        let free = update_mask.iter().filter(|&&free| free > 0.0).count();
        let (free_share, bounds) =
            (free as f64 / update_mask.len() as f64, bounds_m_s.map(f64::from));
        let mut rows = vec![
            ("inversion", format!("{iterations} iterations a stage, of {shots} shots each")),
            ("  free samples", format!("{:.0}%, within {} m/s", 100.0 * free_share, range(bounds))),
            ("  memory", format!("at most {}", bytes(plan.memory_bytes as f64))),
        ];
        let mut stages = Vec::new();
        for &fit in &self.stages {
            // Of the costliest shot, at the job's own velocity.
            let size = self.stage_workload(setup, fit)?.1.size();
            let (grid, steps) = (Sampling::of(&size.grid), size.levels - 1);
            rows.push(("  stage", format!("{}: {}, {steps} steps", fit.name(), grid.to_text())));
            stages.push(
                json!({ "band_hz": fit.corner_hz, "computing_grid": grid, "time_steps": steps }),
            );
        }
        let inversion = json!({
            "stages": stages,
            "iterations": iterations,
            "shots_an_iteration": shots,
            "bounds_m_per_s": bounds,
            "free_share": free_share,
            "peak_memory_bytes": plan.memory_bytes,
        });
        Ok(Details::new(json!({ "inversion": inversion }), rows))
    }
}
