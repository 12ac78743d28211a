//! Jobs whose velocity and shots are arrays, and not files.

use super::{Job, overrides};
use crate::error::{Error, bad_input};
use anyhow::Context;
use echolith_grid::{Gather, Volume};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

/// Stands for a file's name in the job's keys, and so in messages and headers.
const NAME: &str = "arrays";

/// What takes the place of a job's files.
#[derive(Clone, Debug)]
pub struct Arrays {
    /// In m/s. Its frame is the world's.
    pub velocity: Volume,
    /// Parameters of `[medium]`, by name.
    pub medium: BTreeMap<String, Volume>,
    pub shots: Vec<Gather>,
    /// Samples from time zero, and their interval in seconds.
    pub wavelet: Option<(Vec<f32>, f64)>,
    /// Whether the traces are as this job would model them: from a line source in 2-D, and with
    /// ghosts only from its own free surface. Otherwise both are measured.
    pub is_modelled: bool,
}

impl Job {
    /// A job on a `velocity` in m/s and on `shots` in its frame. `keys` is the rest of a job file, and
    /// may be empty. Unless it has `output.dir`, the job leaves no files and cannot be resumed.
    pub fn from_arrays(velocity: Volume, shots: Vec<Gather>, keys: &str) -> Result<Self, Error> {
        let arrays =
            Arrays { velocity, medium: BTreeMap::new(), shots, wavelet: None, is_modelled: false };
        Self::in_memory(arrays, Self::parse(keys, &[]).map_err(bad_input)?)
    }

    /// The same with any `arrays`, and the other keys as a table.
    pub fn in_memory(arrays: Arrays, mut table: toml::Table) -> Result<Self, Error> {
        let given = ["velocity", "shots"].into_iter().filter_map(|it| table.get(it)?.as_table());
        if let Some(key) = given.flat_map(|section| section.keys()).find(|key| *key != "smooth_m") {
            return Err(Error::BadInput(format!(
                "{key} says how to read a file, and this job has arrays"
            )));
        }
        let wavelet = arrays.wavelet.iter().map(|_| "wavelet.file".to_owned());
        let medium = arrays.medium.keys().map(|name| format!("medium.{name}"));
        let always = ["velocity.file", "shots.files"].map(String::from);
        for key in always.into_iter().chain(wavelet).chain(medium) {
            overrides::apply(&mut table, &format!("{key}={NAME}")).map_err(bad_input)?;
        }
        let job = Self::from_keys(table, Path::new(NAME))?;
        Ok(Self { arrays: Some(Arc::new(arrays)), ..job })
    }

    /// The job as it is run. Its temporary folder, if it has one, lasts as long as the second value.
    pub(crate) fn with_folder(&self) -> anyhow::Result<(Self, Option<TempDir>)> {
        let folder = self.is_temporary().then(tempfile::tempdir).transpose();
        let (mut job, folder) = (self.clone(), folder.context("cannot make a temporary folder")?);
        folder.iter().for_each(|folder| job.output.dir = folder.path().into());
        Ok((job, folder))
    }

    /// Whether its files go to a temporary folder.
    pub(crate) fn is_temporary(&self) -> bool {
        self.arrays.is_some() && self.table.get("output").and_then(|it| it.get("dir")).is_none()
    }
}
