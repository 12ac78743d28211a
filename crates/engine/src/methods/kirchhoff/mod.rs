//! Kirchhoff migration in depth or in time. A task is a batch of traces, which adds to the image, to
//! its offset gathers and to the fold that evens out both.

mod gathers;
mod settings;
mod solver;
mod timing;

use crate::details::Details;
use crate::driver::{Driver, Product, Stacking};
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
use echolith_farm::Stack;
use echolith_grid::{Gather, Volume};
use echolith_imaging::{Band, Fold, Midpoints, TILT, Values, apply_gain, fold_gain};
use echolith_kirchhoff::{Gathers, Migrated};
use echolith_phases::{Phase, enter};
use echolith_survey::Notes;
use serde::{Deserialize, Serialize};
use serde_json::json;
use settings::KirchhoffSettings;
use solver::{Device, KirchhoffSolver};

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
        let mut files = OutputFiles::of_image(setup);
        files
            .volumes
            .extend(self.0.gather_array().map(|_| setup.job.output.dir.join("gathers.sgy")));
        files
    }

    fn workload(&self, setup: &Setup) -> Result<(Workload, KirchhoffSolver)> {
        KirchhoffSolver::new(setup, &self.0)
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let (setup @ Setup { inputs, .. }, own) = (driver.setup, &self.0);
        let mut stack = driver.stack(&own.stacking(), |live, stack, what| {
            live.write_image(&live.thinned(stack, own.image_array()), what)?;
            let Some(array) = own.gather_array() else { return Ok(()) };
            gathers::described(own, &[], |all| live.write_gathers(stack, array, all, what))
        })?;
        driver.findings.extend([counted(&stack, FAULTS)]);
        let mut image = Volume { grid: inputs.output_grid, values: stack.take(own.image_array()) };
        let mut traces = own.gather_array().map_or(Vec::new(), |array| stack.take(array));
        if let Some((grid, array)) = own.fold_nodes.zip(own.fold_array()) {
            let (fold, rms) =
                (Volume { grid, values: stack.take(array) }, own.in_time(inputs)?.map(|it| it.0));
            let (vertical, band) =
                (own.vertical(&inputs.model, rms.as_ref()), Band { max_hz: own.operator.max_hz });
            let gain = fold_gain(fold, vertical, inputs.stations_m(), &inputs.wavelet, band);
            apply_gain(&mut image, &gain);
            gathers::apply_image_gain(own, &mut traces, &gain);
        }
        let image = Self::LABEL.write_image(setup, image, driver.shots_done())?;
        gathers::write(setup, Self::TITLE, own, &traces)?;
        Ok(image.into())
    }

    fn compute(
        &self,
        setup: &Setup,
        (): (),
        serve: &mut dyn FnMut(&Compute<KirchhoffSolver>),
    ) -> Result<()> {
        serve(&|device, shots| self.migrate(setup, device, shots));
        Ok(())
    }

    fn schedule(&self, _: &Setup) -> Result<Schedule<()>> {
        Ok(Schedule::of(vec![((), 1)]))
    }

    fn stacking(&self) -> Option<Stacking> {
        Some(self.0.stacking())
    }

    fn details(&self, _: &Setup, _: &ResourcePlan) -> Result<Details> {
        let (count, bins) = (self.0.gathers.columns.len(), self.0.gathers.bins);
        let row = (count > 0).then(|| ("gathers", format!("{count}, of {bins} offsets")));
        Ok(Details::new(json!({ "gathers": count, "gather_offsets": bins }), Vec::from_iter(row)))
    }
}

impl<const IS_IN_TIME: bool> Kirchhoff<IS_IN_TIME> {
    const LABEL: ImageLabel =
        ImageLabel { title: Self::TITLE, raw: "the unweighted sum along traveltimes" };

    fn migrate(
        &self,
        setup: &Setup,
        device: &mut Device,
        shots: Vec<(usize, Gather)>,
    ) -> Result<Stack> {
        let (Device { operator, summation, cancelled }, inputs, own) =
            (device, &setup.inputs, &self.0);
        let (mut stack, mut midpoints) = (Stack::default(), Midpoints::default());
        let mut migrate = |shots: &[Gather], gathers: &Gathers| {
            enter(Phase::Summing);
            let migrated = operator.migrate_unless(cancelled, &mut **summation, shots, gathers);
            enter(Phase::Stacking);
            migrated
        };
        let mut conditioned = Vec::new();
        for (shot, gather) in shots {
            let gather = [setup.condition(shot, gather, &mut stack, &mut midpoints)];
            Self::LABEL.write_shot_image(setup, shot, || {
                let Migrated { window, image, .. } = migrate(&gather, &Gathers::default())?;
                Ok(Volume { grid: inputs.output_grid.part(&window), values: image })
            });
            conditioned.extend(gather);
        }
        let Migrated { window, image, gathers } = migrate(&conditioned, &own.gathers)?;
        stack.add_patch(own.image_array(), &window, &{ image });
        if let Some(array) = own.gather_array() {
            stack.add_patch(array, &array.shape.map(|count| 0..count), &gathers);
        }
        if let Some(((nodes, array), weights)) =
            own.fold_nodes.zip(own.fold_array()).zip(operator.weights())
        {
            let vertical = own.vertical(&inputs.model, operator.rms());
            let fold = Fold { nodes, vertical, period_s: inputs.period_s() };
            let (window, fold) = fold.count(&midpoints, |it| weights.strength(it));
            stack.add_patch(array, &window, &fold.values);
        }
        Ok(stack)
    }
}
