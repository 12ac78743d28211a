//! Modelling: each shot's traces go straight to rank 0, which puts them in their place in the file.
//! The unfinished file is the total, so the checkpoint lists only which shots it holds.

use crate::driver::{Checkpoint, Driver, Product, Total};
use crate::error::bad_input;
use crate::inputs::{Files, Inputs};
use crate::job::Job;
use crate::method::{Method, Schedule};
use crate::outputs::provenance;
use crate::resources::Budget;
use crate::results::OutputFiles;
use crate::setup::Setup;
use crate::solver::Compute;
use crate::waves::{Passes, WaveSolver, each_shot};
use crate::workload::Workload;
use anyhow::Result;
use echolith_farm::{Stack, TaskSet};
use echolith_formats::PendingFile;
use echolith_grid::Gather;
use echolith_imaging::model_shot;
use echolith_survey::{Notes, ShotWriter, ShotsSpec, StaticsChoice};
use serde::{Deserialize, Serialize};

const SHOTS_FILE: &str = "shots.sgy";

#[derive(Serialize, Deserialize)]
pub struct Modelling;

impl Method for Modelling {
    const TITLE: &str = "Modelling";
    type Solver = WaveSolver;
    type Request = ();

    fn load(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Inputs, Self)> {
        let as_recorded = |spec: &mut ShotsSpec| {
            (spec.is_refined, spec.reciprocity) = (false, Some(false));
            spec.statics = Some(StaticsChoice::Ignore);
        };
        let mut inputs = Files::open(job, as_recorded, budget, notes)?.unmeasured(job, notes)?;
        inputs.smooth(job, notes);
        inputs.settle(job, notes)?;
        inputs.output_grid = inputs.model.velocity.grid;
        Ok((inputs, Self))
    }

    fn outputs(&self, setup: &Setup) -> OutputFiles {
        // Modelled shots may give the geometry for their own successors.
        let volumes = vec![setup.job.output.dir.join(SHOTS_FILE)];
        OutputFiles { volumes, replaces_inputs: true, ..OutputFiles::default() }
    }

    fn workload(&self, setup: &Setup) -> Result<(Workload, WaveSolver)> {
        WaveSolver::new(setup, &setup.inputs.physics(), Passes::Forward, Vec::new())
    }

    fn direct(&self, driver: &mut Driver) -> Result<Product> {
        let unfinished = driver.setup.job.output.dir.join("model.traces");
        let length = || unfinished.metadata().map_or(0, |metadata| metadata.len());
        let earlier_length = driver.resume()?.map(|_| length());
        match earlier_length {
            None => driver.folder.remove(&unfinished)?,
            Some(0) => {
                return Err(driver.cannot_resume(format!("{} is gone", unfinished.display())));
            }
            Some(_) => {}
        }
        let Setup { job, inputs, .. } = driver.setup;
        let mut model = || {
            let file = PendingFile::lasting(&job.output.dir.join(SHOTS_FILE), &unfinished)?;
            let description =
                [provenance(job, "modelled shots"), inputs.describe_modelling(job)].concat();
            let writer =
                ShotWriter::create_in(file, &inputs.survey, &description).map_err(bad_input)?;
            if earlier_length.is_some_and(|earlier| earlier != length()) {
                driver.folder.remove(&unfinished)?;
                return Err(driver.cannot_resume(format!("{} was cut short", unfinished.display())));
            }
            let mut records = Records { writer, kept: job.is_temporary().then(Vec::new) };
            driver.run_all(&mut records)?;
            records.writer.finish()?;
            let mut kept = records.kept.unwrap_or_default();
            kept.sort_by_key(|(shot, _)| *shot);
            Ok(Product {
                volume: None,
                shots: kept.into_iter().map(|(_, gather)| gather).collect(),
            })
        };
        let result = model();
        if result.is_err() && driver.shots_done() == 0 {
            driver.folder.remove(&unfinished)?;
        }
        result
    }

    fn compute(
        &self,
        setup: &Setup,
        (): (),
        serve: &mut dyn FnMut(&Compute<WaveSolver>),
    ) -> Result<()> {
        let acoustics = setup.inputs.acoustics()?;
        serve(&each_shot(|propagator, shot, mut gather, stack| {
            gather.traces = model_shot(propagator, &acoustics, &gather)?;
            stack.gathers.push((shot, gather));
            Ok(())
        }));
        Ok(())
    }

    fn schedule(&self, _: &Setup) -> Result<Schedule<()>> {
        Ok(Schedule::of(vec![((), 1)]))
    }
}

struct Records<'a> {
    writer: ShotWriter<'a>,
    /// For a caller that gets no file.
    kept: Option<Vec<(usize, Gather)>>,
}

impl Total for Records<'_> {
    fn add(&mut self, stack: Stack) -> Result<()> {
        stack
            .gathers
            .iter()
            .try_for_each(|(shot, gather)| self.writer.put(*shot, &gather.traces))?;
        if let Some(kept) = &mut self.kept {
            kept.extend(stack.gathers);
        }
        Ok(())
    }

    fn save(&mut self, checkpoint: &Checkpoint, done: &TaskSet) -> Result<()> {
        self.writer.sync()?;
        checkpoint.save(done, &Stack::default(), 0)
    }
}
