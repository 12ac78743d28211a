//! Reverse-time migration: each shot adds a patch to the image, and one to the illumination that the
//! image is divided by.

use crate::driver::{Driver, Product, Stacking, sampled};
use crate::inputs::Inputs;
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::outputs::ImageLabel;
use crate::resources::Budget;
use crate::results::OutputFiles;
use crate::setup::{FAULTS, Setup, count, counted};
use crate::solver::Compute;
use crate::units::float_bytes;
use crate::waves::{self, Passes, WaveSolver, add_patch, each_shot, image_arrays};
use crate::workload::Workload;
use anyhow::Result;
use echolith_grid::Volume;
use echolith_imaging::{Midpoints, Model, compensate, compensation_bytes, migrate_shot};
use echolith_survey::Notes;
use serde::{Deserialize, Serialize};

const LABEL: ImageLabel =
    ImageLabel { title: Rtm::TITLE, raw: "the plain sum over shots of the cross-correlation" };
/// The report's key for how many shots held their source wavefield in each way.
const BY_STORAGE: &str = "shots_by_storage";

#[derive(Serialize, Deserialize)]
pub struct Rtm;

impl Method for Rtm {
    const TITLE: &str = "Reverse-time migration";
    type Solver = WaveSolver;
    type Request = ();

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        Ok((waves::load_for_imaging(job, budget, notes)?, Self))
    }

    fn outputs(&self, setup: &Setup) -> OutputFiles {
        OutputFiles::of_image(setup)
    }

    fn workload(
        &self,
        setup @ Setup { job, inputs, .. }: &Setup,
    ) -> Result<(Workload, WaveSolver)> {
        let arrays = image_arrays(&inputs.output_grid)[..2 - usize::from(job.migrate.raw)].to_vec();
        let (mut workload, solver) =
            WaveSolver::new(setup, &inputs.physics()?, Passes::Imaging, arrays)?;
        let compensating = if job.migrate.raw {
            0
        } else {
            compensation_bytes(
                &inputs.output_grid,
                &inputs.acoustics()?,
                rayon::current_num_threads(),
            ) as u64
        };
        let image_bytes = float_bytes(inputs.output_grid.cells());
        workload.needs.finishing =
            (workload.array_bytes() + compensating).max(image_bytes + inputs.writing_bytes());
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let setup @ Setup { job, inputs, .. } = driver.setup;
        let (grid, physics) = (inputs.output_grid, inputs.physics()?);
        let [image, illumination] = image_arrays(&grid);
        let mut stack = driver.stack(&Stacking::default(), |live, stack, what| {
            let mut thin = live.thinned(stack, image);
            if !job.migrate.raw {
                let velocity = sampled(&inputs.model.velocity, thin.grid);
                let (lit, acoustics) =
                    (live.thinned(stack, illumination), physics.acoustics(&Model::new(&velocity))?);
                compensate(&mut thin, lit, &acoustics, inputs.stations_m());
            }
            live.write_image(&thin, what)
        })?;
        driver.findings.extend([FAULTS, BY_STORAGE].map(|key| counted(&stack, key)));
        let mut image = Volume { grid, values: stack.take(image) };
        if !job.migrate.raw {
            let lit = Volume { grid, values: stack.take(illumination) };
            compensate(&mut image, lit, &inputs.acoustics()?, inputs.stations_m());
            inputs.mute_water(job, &mut image);
        }
        LABEL.write_image(setup, image, driver.shots_done()).map(Product::from)
    }

    fn compute(
        &self,
        setup: &Setup,
        (): (),
        serve: &mut dyn FnMut(&Compute<WaveSolver>),
    ) -> Result<()> {
        let Setup { job, inputs, .. } = setup;
        let (acoustics, output) = (inputs.acoustics()?.for_rtm(), &inputs.output_grid);
        serve(&each_shot(|propagator, shot, gather, stack| {
            let mut midpoints = Midpoints::default();
            let gather = setup.condition(shot, gather, stack, &mut midpoints);
            if gather.receivers_m.is_empty() {
                return Ok(());
            }
            let mut patch = migrate_shot(propagator, &acoustics, gather, output, job.migrate.raw)?;
            patch.weigh_by_fold(&midpoints, &acoustics, output);
            LABEL.write_shot_image(setup, shot, || {
                let grid = output.part(&patch.window);
                let mut image = Volume { grid, values: patch.image.clone() };
                if let Some(values) = patch.illumination.clone().filter(|it| !it.is_empty()) {
                    compensate(
                        &mut image,
                        Volume { grid, values },
                        &acoustics,
                        inputs.stations_m(),
                    );
                }
                Ok(image)
            });
            count(stack, BY_STORAGE, patch.storage);
            add_patch(stack, patch, output);
            Ok(())
        }));
        Ok(())
    }

    fn schedule(&self, _: &Setup) -> Result<Schedule<()>> {
        Ok(Schedule::of(vec![((), 1)]))
    }

    fn stacking(&self) -> Option<Stacking> {
        Some(Stacking::default())
    }
}
