//! Jobs whose velocity and shots are arrays, and not files.

use super::Job;
use crate::error::{Error, bad_input};
use anyhow::Context;
use echolith_grid::{Gather, Volume};
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

/// Stands for a file's name in the job's keys, and so in messages and headers.
const NAME: &str = "arrays";

#[derive(Debug)]
pub struct Arrays {
    pub velocity: Volume,
    pub shots: Vec<Gather>,
}

impl Job {
    /// A job on a `velocity` in m/s and on `shots` in its frame. `keys` is the rest of a job file, and
    /// may be empty. Unless it has `output.dir`, the job leaves no files and cannot be resumed.
    pub fn from_arrays(velocity: Volume, shots: Vec<Gather>, keys: &str) -> Result<Self, Error> {
        let files = [format!("velocity.file={NAME}"), format!("shots.files={NAME}")];
        let table = Self::parse(keys, &files).map_err(bad_input)?;
        let given =
            ["velocity", "shots"].into_iter().filter_map(|section| table[section].as_table());
        let is_for_files = |key: &&String| !["file", "files", "smooth_m"].contains(&key.as_str());
        if let Some(key) = given.flat_map(|section| section.keys()).find(is_for_files) {
            return Err(Error::BadInput(format!(
                "{key} says how to read a file, and this job has arrays"
            )));
        }
        let job = Self::from_keys(table, Path::new(NAME))?;
        Ok(Self { arrays: Some(Arc::new(Arrays { velocity, shots })), ..job })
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
