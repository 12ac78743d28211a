//! Reverse-time migration: each shot adds a patch to the image, and one to the illumination that the
//! image is divided by.

use crate::companions::{self, PartialStack};
use crate::details::Details;
use crate::driver::{Driver, Product, Stacking, sampled};
use crate::gathers::{self, ImageGathers};
use crate::inputs::{Imaging, Inputs};
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::outputs::ImageLabel;
use crate::resources::{Budget, ResourcePlan};
use crate::results::OutputFiles;
use crate::setup::{FAULTS, Setup, counted};
use crate::solver::Compute;
use crate::units::float_bytes;
use crate::waves::rtm::{self, BY_STORAGE, Migrated};
use crate::waves::{Passes, WaveSolver, each_shot, image_arrays};
use crate::workload::Workload;
use anyhow::Result;
use echolith_grid::Volume;
use echolith_imaging::{Model, Patch, compensate, compensation_bytes};
use echolith_survey::Notes;
use serde::{Deserialize, Serialize};

const LABEL: ImageLabel =
    ImageLabel { title: Rtm::TITLE, raw: "the plain sum over shots of the cross-correlation" };

#[derive(Serialize, Deserialize)]
pub struct Rtm;

impl Method for Rtm {
    const TITLE: &str = "Reverse-time migration";
    type Solver = WaveSolver;
    type Request = ();

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        Ok((Imaging::default().load(job, budget, notes)?, Self))
    }

    fn outputs(&self, setup: &Setup) -> OutputFiles {
        OutputFiles::of_image(setup)
    }

    fn workload(
        &self,
        setup @ Setup { job, inputs, .. }: &Setup,
    ) -> Result<(Workload, WaveSolver)> {
        let (grid, parts) = (&inputs.output_grid, PartialStack::all(inputs));
        let arrays = image_arrays(grid)[..2 - usize::from(job.migrate.raw)].to_vec();
        let (mut workload, solver) =
            WaveSolver::new(setup, &inputs.physics(), Passes::Imaging, arrays)?;
        workload.arrays.extend(parts.iter().flat_map(|it| it.arrays(grid, grid)));
        if !parts.is_empty() {
            let traces = workload.batches.most_trace_bytes(&inputs.survey);
            workload.needs.result = 4 * workload.needs.result + traces;
        }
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
        // Gathers are held as sums, as angles, and in a picture.
        let gathers_bytes: usize =
            inputs.gathers.arrays(&inputs.output_grid).iter().map(|it| it.bytes()).sum();
        workload.needs.finishing = 2 * gathers_bytes as u64
            + companions::writing_bytes(setup)
            + (workload.array_bytes() + compensating).max(image_bytes + inputs.writing_bytes());
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let setup @ Setup { job, inputs, .. } = driver.setup;
        let (grid, physics) = (inputs.output_grid, inputs.physics());
        let [image, illumination] = image_arrays(&grid);
        let mut stack = driver.stack(&Stacking::default(), |live, stack, what| {
            let mut thin = live.thinned(stack, image);
            if !job.migrate.raw {
                let velocity = sampled(&inputs.model.velocity, thin.grid);
                let (lit, acoustics) =
                    (live.thinned(stack, illumination), physics.acoustics(&Model::new(&velocity))?);
                compensate(&mut thin, lit, &acoustics, inputs.stations_m());
            }
            live.write_image(&thin, what)?;
            live.write_gathers(stack, ImageGathers::by_offset(inputs, Vec::new()).described(), what)
        })?;
        driver.findings.extend([FAULTS, BY_STORAGE].map(|key| counted(&stack, key)));
        let migrated = Migrated::take(setup, &mut stack)?;
        migrated.write_gathers(driver)?;
        companions::write_velocity(setup, &inputs.model.velocity)?;
        LABEL.write_image(setup, migrated.image, driver.shots_done()).map(Product::from)
    }

    fn compute(
        &self,
        setup: &Setup,
        (): (),
        serve: &mut dyn FnMut(&Compute<WaveSolver>),
    ) -> Result<()> {
        let (inputs, acoustics) = (&setup.inputs, rtm::acoustics(&setup.inputs)?);
        let own_image = |patch: &Patch| {
            let grid = inputs.output_grid.part(&patch.window);
            let mut image = Volume { grid, values: patch.image.clone() };
            if let Some(values) = patch.illumination.clone().filter(|it| !it.is_empty()) {
                compensate(&mut image, Volume { grid, values }, &acoustics, inputs.stations_m());
            }
            Ok(image)
        };
        serve(&each_shot(|propagator, shot, gather, stack| {
            let write = |patch: &Patch| LABEL.write_shot_image(setup, shot, || own_image(patch));
            rtm::add_shot((setup, &acoustics), propagator, (shot, gather), stack, write)
        }));
        Ok(())
    }

    fn schedule(&self, _: &Setup) -> Result<Schedule<()>> {
        Ok(Schedule::of(vec![((), 1)]))
    }

    fn stacking(&self) -> Option<Stacking> {
        Some(Stacking::default())
    }

    fn details(&self, setup: &Setup, _: &ResourcePlan) -> Result<Details> {
        Ok(gathers::details(&setup.inputs))
    }
}
