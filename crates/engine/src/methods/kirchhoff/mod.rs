//! Kirchhoff migration in depth or in time. A task is a batch of traces, which adds to the image, to
//! its offset gathers and to the fold that evens out both.

mod batch;
mod settings;
mod solver;
mod timing;

use crate::details::Details;
use crate::driver::{Driver, Product, Stacking};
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
use crate::workload::Workload;
use anyhow::{Result, ensure};
use echolith_imaging::{TILT, Values};
use echolith_survey::Notes;
use serde::{Deserialize, Serialize};

pub use batch::migrate_batch;
pub use settings::KirchhoffSettings;
pub use solver::KirchhoffSolver;

pub type InDepth = Kirchhoff<false>;
pub type InTime = Kirchhoff<true>;

#[derive(Serialize, Deserialize)]
pub struct Kirchhoff<const IS_IN_TIME: bool>(KirchhoffSettings);

impl<const IS_IN_TIME: bool> Method for Kirchhoff<IS_IN_TIME> {
    const TITLE: &'static str =
        if IS_IN_TIME { "Kirchhoff time migration" } else { "Kirchhoff depth migration" };
    type Solver = KirchhoffSolver;
    type Request = ();

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        let inputs =
            Imaging { is_in_time: IS_IN_TIME, is_by_trace: true }.load(job, budget, notes)?;
        if job.medium.keys().any(|name| name.0 == "density") {
            notes.assume(
                "medium.density changes no traveltime, so Kirchhoff migration does not use it"
                    .to_string(),
            );
        }
        if IS_IN_TIME {
            let medium = inputs.medium();
            let is_anisotropic = medium.equation()?.0.anisotropy.is_some();
            let tilted =
                medium.values(&TILT).find_with(&Values::Uniform(0.0), |tilt, _| tilt != 0.0);
            ensure!(
                !is_anisotropic || tilted.is_none(),
                "time migration has no tilted axis; remove medium.tilt_deg, or migrate in depth"
            );
            let bytes = inputs.held_bytes()
                + float_bytes(
                    (1 + usize::from(is_anisotropic)) * inputs.model.velocity.values.len(),
                );
            budget.take_while_loading(
                "making RMS velocities",
                bytes,
                "a coarser velocity needs less",
            )?;
        }
        let settings = KirchhoffSettings::new(job, &inputs, budget.limit_bytes, notes)?;
        Ok((inputs, Self(settings)))
    }

    fn outputs(&self, setup: &Setup) -> OutputFiles {
        OutputFiles::of_image(setup)
    }

    fn workload(&self, setup: &Setup) -> Result<(Workload, KirchhoffSolver)> {
        let (mut workload, solver) = KirchhoffSolver::new(setup, &self.0)?;
        workload.needs.finishing += crate::companions::writing_bytes(setup);
        Ok((workload, solver))
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let (setup @ Setup { inputs, .. }, own) = (driver.setup, &self.0);
        let mut stack = driver.stack(&own.stacking(), |live, stack, what| {
            live.write_image(&live.thinned(stack, own.image_array()), what)?;
            live.write_gathers(stack, ImageGathers::by_offset(inputs, Vec::new()).described(), what)
        })?;
        driver.findings.extend([counted(&stack, FAULTS)]);
        let rms = own.in_time(inputs)?.map(|it| it.0);
        own.write_companions(setup, &mut stack, rms.as_ref())?;
        let (image, gathers) = own.take_results(inputs, &mut stack, rms.as_ref());
        let image = Self::LABEL.write_image(setup, image, driver.shots_done())?;
        match &rms {
            Some(rms) => gathers.finish(driver, Self::TITLE, rms)?,
            None => gathers.finish(driver, Self::TITLE, &inputs.model.velocity)?,
        }
        Ok(image.into())
    }

    fn compute(
        &self,
        setup: &Setup,
        (): (),
        serve: &mut dyn FnMut(&Compute<KirchhoffSolver>),
    ) -> Result<()> {
        serve(&|device, shots| {
            let operator = device.operator.clone();
            migrate_batch(setup, (&self.0, &operator), device, shots, Some(Self::LABEL), true)
                .map(|it| it.0)
        });
        Ok(())
    }

    fn schedule(&self, _: &Setup) -> Result<Schedule<()>> {
        Ok(Schedule::of(vec![((), 1)]))
    }

    fn stacking(&self) -> Option<Stacking> {
        Some(self.0.stacking())
    }

    fn details(&self, setup: &Setup, _: &ResourcePlan) -> Result<Details> {
        Ok(gathers::details(&setup.inputs))
    }
}

impl<const IS_IN_TIME: bool> Kirchhoff<IS_IN_TIME> {
    const LABEL: ImageLabel =
        ImageLabel { title: Self::TITLE, raw: "the unweighted sum along traveltimes" };
}
