//! Loads and checks all that a job reads, before any computing.

use crate::failure::bad_input;
use crate::job::Job;
use anyhow::{Context, Result};
use echolith_grid::Grid;
use echolith_imaging::{Acoustics, Wavelet};
use echolith_survey::{Model, Notes, Survey};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    pub model: Model,
    pub survey: Survey,
    pub output_grid: Grid,
    /// The job's, or else half the model's depth.
    pub aperture_m: f64,
}

impl Inputs {
    /// Prints assumptions and warnings to standard error. Every error is bad input.
    pub fn load(job: &Job) -> Result<Self> {
        let mut notes = Notes::default();
        let inputs = Self::load_noting(job, &mut notes);
        notes.assumptions.iter().for_each(|text| eprintln!("note: {text}"));
        notes.warnings.iter().for_each(|text| eprintln!("warning: {text}"));
        inputs
    }

    /// As [`Self::load`], but prints nothing.
    pub fn load_noting(job: &Job, notes: &mut Notes) -> Result<Self> {
        Self::read(job, notes).map_err(bad_input)
    }

    fn read(job: &Job, notes: &mut Notes) -> Result<Self> {
        let mut model = Model::load(&job.velocity, notes)?;
        let mut output_grid = model.output_grid(job.output.spacing.as_deref())?;
        let free_surface = job.propagation.free_surface;
        let mut survey = match &job.shots {
            Some(shots) => Survey::index(shots, &model, free_surface, notes)?,
            None => {
                let regular = job.survey.as_ref().context("the job has no shots")?;
                Survey::regular(regular, &model, free_surface, notes)?
            }
        };
        let grid = &model.velocity.grid;
        let aperture_m =
            job.propagation.aperture_m.unwrap_or((grid.end_m()[2] - grid.origin_m[2]) / 2.0);
        job.trial.apply(&mut model, &mut survey, &mut output_grid, aperture_m, notes)?;
        Ok(Self { model, survey, output_grid, aperture_m })
    }

    /// How this job's waves are propagated.
    pub fn acoustics(&self, job: &Job) -> Result<Acoustics<'_>> {
        let wavelet =
            Wavelet::Ricker { peak_hz: job.wavelet.ricker_hz, delay_s: job.wavelet.delay_s() };
        Acoustics::new(
            &self.model.velocity,
            wavelet,
            job.max_hz(),
            self.aperture_m,
            job.propagation.free_surface,
        )
        .map_err(bad_input)
    }

    /// Every data file that the job reads, for fingerprints.
    pub fn files(&self) -> Vec<PathBuf> {
        [self.model.files.clone(), self.survey.files()].concat()
    }
}
