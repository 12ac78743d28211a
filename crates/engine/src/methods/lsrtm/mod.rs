//! Least-squares reverse-time migration: one round migrates the records, and each iteration of
//! conjugate gradients is one more.

use crate::companions;
use crate::driver::{Driver, IterationState, Product};
use crate::error::bad_input;
use crate::inputs::{Imaging, Inputs};
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::outputs::{ImageLabel, draw_misfits};
use crate::resources::Budget;
use crate::results::OutputFiles;
use crate::setup::Setup;
use crate::solver::{Compute, layers};
use crate::units::float_bytes;
use crate::waves::rtm::{self, Migrated};
use crate::waves::{Passes, WaveSolver, add_patch, each_shot, image_arrays};
use crate::workload::Workload;
use anyhow::{Result, anyhow, ensure};
use echolith_grid::Volume;
use echolith_imaging::peak_of;
use echolith_inversion::{ConjugateGradients, LsrtmOperator};
use echolith_survey::Notes;
use serde::{Deserialize, Serialize};
use serde_json::json;

const LABEL: ImageLabel =
    ImageLabel { title: Lsrtm::TITLE, raw: "the relative change of velocity, in the traces' unit" };
/// The scalar that sums the squares of the traces that are migrated.
const ENERGY: &str = "energy";
/// Of a thinned gather, while a shot is modelled and migrated.
const GATHER_COPIES: usize = 6;

#[derive(Serialize, Deserialize)]
pub struct Lsrtm;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The records, in multiples of `unit`.
    Migrate {
        unit: f64,
    },
    NormalOperator {
        direction: Vec<f32>,
    },
    /// A plain migration, for its gathers.
    Gathers,
}

/// None until the records are migrated.
type State = Option<ConjugateGradients>;

impl Method for Lsrtm {
    const TITLE: &str = "Least-squares reverse-time migration";
    type Solver = WaveSolver;
    type Request = Request;

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        ensure!(
            !(job.output.partial_stacks || job.output.illumination),
            "least squares gives no output.partial_stacks or output.illumination; RTM does"
        );
        Ok((Imaging::default().load(job, budget, notes)?, Self))
    }

    fn outputs(&self, setup: &Setup) -> OutputFiles {
        OutputFiles { pictures: vec!["misfit.png"], ..OutputFiles::of_image(setup) }
    }

    fn workload(&self, setup @ Setup { inputs, .. }: &Setup) -> Result<(Workload, WaveSolver)> {
        let passes = Passes::Fitting { with_born: true, gather_copies: GATHER_COPIES };
        let arrays = image_arrays(&inputs.output_grid).into();
        let (mut workload, solver) = WaveSolver::new(setup, &inputs.physics(), passes, arrays)?;
        let (needs, volume_bytes) = (&mut workload.needs, float_bytes(inputs.output_grid.cells()));
        needs.request = volume_bytes;
        needs.optimiser = ConjugateGradients::VOLUMES as u64 * volume_bytes;
        let gathers = inputs.gathers.arrays(&inputs.output_grid);
        needs.finishing =
            inputs.writing_bytes() + gathers.iter().map(|it| 3 * it.bytes() as u64).sum::<u64>();
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        companions::write_velocity(driver.setup, &driver.setup.inputs.model.velocity)?;
        let setup @ Setup { job, inputs, observer } = driver.setup;
        let (iterations, unit) = (job.migrate.iterations(), unit(setup));
        let image_of = |solver: &ConjugateGradients| match job.migrate.raw {
            true => solver.relative_change(&inputs.model.velocity, unit),
            false => solver.reflectivity(&inputs.model.velocity, unit),
        };
        let has_more =
            |state: &mut State| state.as_ref().is_some_and(|it| it.residuals().len() <= iterations);
        let mut saved: IterationState<State> = driver.resume_rounds(|| None, has_more)?;
        if let Some(solver) = &saved.state {
            observer
                .info(format!("resuming: {} iteration(s) are done", solver.residuals().len() - 1));
        }
        let (solver, residuals) = loop {
            let residuals = saved.state.as_ref().map_or(Vec::new(), ConjugateGradients::residuals);
            if let Some(solver) = saved.state.take_if(|_| residuals.len() > iterations) {
                break (solver, residuals);
            }
            let text = format!("iteration {} of {iterations}", residuals.len());
            // The first round has half the propagations of an iteration.
            let share = |rounds: usize| (rounds as f64 - 0.5).max(0.0) / (iterations as f64 + 0.5);
            driver.announce_round(&text, [residuals.len(), residuals.len() + 1].map(share));
            iterate(driver, &mut saved, unit)?;
            driver.save_rounds(&saved);
            if let Some(solver) = &saved.state {
                let residuals = solver.residuals();
                let percent = 100.0 * residuals[residuals.len() - 1];
                observer.info(format!("{text}: the residual is {percent:.1}% of the records"));
                driver.live.show_misfits([("Residual".into(), &residuals[..])]);
                driver.live.show_image(&image_of(solver));
            }
        };
        if !inputs.gathers.offsets.columns.is_empty() {
            driver.announce_round("gathers", [1.0; 2]);
            let (shots, arrays) = (saved.usable.clone(), &driver.workload.arrays);
            let (mut stack, _) = driver.sum(&mut saved, shots, Request::Gathers, arrays)?;
            Migrated::take(setup, &mut stack)?.write_gathers(driver)?;
        }
        driver.end_rounds(&saved.usable);
        let image = LABEL.write_image(setup, image_of(&solver), driver.shots_done())?;
        draw_misfits(
            job,
            "Residual, as a share of the records",
            [(String::new(), &residuals[..])],
        )?;
        driver.findings.insert("residuals".into(), json!(residuals));
        Ok(image.into())
    }

    fn compute(
        &self,
        setup: &Setup,
        request: Request,
        serve: &mut dyn FnMut(&Compute<WaveSolver>),
    ) -> Result<()> {
        let (inputs, physics) = (&setup.inputs, setup.inputs.physics());
        if matches!(request, Request::Gathers) {
            let acoustics = rtm::acoustics(inputs)?;
            serve(&each_shot(|propagator, shot, gather, stack| {
                rtm::add_shot((setup, &acoustics), propagator, (shot, gather), stack, |_| ())
            }));
            return Ok(());
        }
        let operator = LsrtmOperator::new(&physics, &inputs.medium(), inputs.output_grid)?;
        serve(&each_shot(|propagator, shot, gather, stack| {
            let (gather, _) =
                setup.process(shot, gather, matches!(request, Request::Migrate { .. }))?;
            let term = match &request {
                Request::Migrate { unit } => operator.migrate(propagator, gather, *unit)?,
                Request::NormalOperator { direction } => {
                    operator.normal_operator(propagator, gather, direction)?
                }
                Request::Gathers => None,
            };
            if let Some((energy, patch)) = term {
                stack.add_scalar(ENERGY, energy);
                add_patch(stack, patch, &inputs.output_grid);
            }
            Ok(())
        }));
        Ok(())
    }

    fn schedule(&self, setup: &Setup) -> Result<Schedule<Request>> {
        let direction = layers(setup.inputs.output_grid).values;
        let mut rounds = vec![
            (Request::NormalOperator { direction }, setup.job.migrate.iterations()),
            (Request::Migrate { unit: unit(setup) }, 1),
        ];
        rounds.extend(setup.job.gathers.has_places().then_some((Request::Gathers, 1)));
        Ok(Schedule::of(rounds))
    }
}

/// About the size of the records, so that no sum leaves the range of 32-bit floats.
fn unit(Setup { inputs, .. }: &Setup) -> f64 {
    let shots = (0..inputs.survey.shot_count()).step_by(inputs.survey.shot_count().div_ceil(4));
    let gathers = shots.filter_map(|shot| inputs.survey.thinned_gather(shot, 64).ok());
    let peak = gathers.map(|gather| peak_of(&gather.traces.values)).fold(0.0, f32::max);
    if peak > f32::MIN_POSITIVE && !inputs.conditioning.balance { peak.into() } else { 1.0 }
}

/// Runs one round. If a shot is given up, the problem is another, and is begun again.
fn iterate(driver: &mut Driver, saved: &mut IterationState<State>, unit: f64) -> Result<()> {
    let (inputs, shots) = (&driver.setup.inputs, saved.usable.clone());
    let (grid, arrays @ [image, illumination]) =
        (inputs.output_grid, image_arrays(&inputs.output_grid));
    let (request, arrays) = match &saved.state {
        None => (Request::Migrate { unit }, &arrays[..]),
        Some(solver) => {
            (Request::NormalOperator { direction: solver.direction().to_vec() }, &arrays[..1])
        }
    };
    let (mut stack, has_lost_shots) = driver.sum(saved, shots, request, arrays)?;
    let (energy, image) = (stack.scalar(ENERGY), stack.take(image));
    match &mut saved.state {
        Some(_) if has_lost_shots => saved.state = None,
        Some(solver) => solver.update(energy, &image),
        None if energy == 0.0 => {
            return Err(bad_input(anyhow!(
                "there is nothing to fit: the traces are empty, muted away, or all within half a \
                 wavelength of their source, or propagation.aperture_m misses every output column"
            )));
        }
        None => {
            let illumination = Volume { grid, values: stack.take(illumination) };
            let (physics, velocity) = (inputs.physics(), &inputs.model.velocity);
            let solver = ConjugateGradients::new(&physics, velocity, energy, image, illumination);
            saved.state = Some(solver);
        }
    }
    Ok(())
}
