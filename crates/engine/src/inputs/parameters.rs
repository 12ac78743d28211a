//! The values of the job's `[medium]`.

use crate::job::{Job, NumberOrFile};
use anyhow::{Context, Result, ensure};
use echolith_grid::Volume;
use echolith_imaging::Values;
use echolith_survey::{Model, Notes, Span};
use echolith_wave::equation;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// Its one value, unless it has a `volume`, which is in the model's frame.
    uniform: f32,
    pub volume: Option<Volume>,
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Parameter {
    pub fn load_all(job: &Job, model: &Model, notes: &mut Notes) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (name, given) in job.medium.iter().map(|(name, given)| (name.0, given)) {
            let mut own = Self { name: name.into(), uniform: 0.0, volume: None, file: None };
            match given {
                NumberOrFile::Number(value) => own.uniform = *value as f32,
                NumberOrFile::File(path) => {
                    let volume = model.load_parameter(&job.velocity, path, notes);
                    own.volume = Some(volume.with_context(|| format!("medium.{name}"))?);
                    own.file = Some(path.clone());
                }
            }
            let values =
                own.volume.as_ref().map_or(std::slice::from_ref(&own.uniform), |it| &it.values);
            let span: Span = values.iter().map(|&value| f64::from(value)).collect();
            let echolith_wave::Parameter { unit, plausible: [low, high], .. } =
                equation::parameters()[name];
            ensure!(
                values.iter().all(|value| (low..=high).contains(&value)),
                "medium.{name} is {span}, and must lie between {low} and {high} {unit}; is it in \
                 another unit?"
            );
            notes.assume(format!("the {name} is {span} {unit}"));
            all.push(own);
        }
        Ok(all)
    }

    pub fn values(&self) -> Values<'_> {
        self.volume.as_ref().map_or(Values::Uniform(self.uniform), |it| Values::Volume(it))
    }
}
