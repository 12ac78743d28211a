//! Jobs whose velocity and shots are arrays, and not files.

use super::Job;
use crate::error::{Error, bad_input};
use echolith_grid::{Gather, Volume};
use std::path::Path;
use std::sync::Arc;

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
        let job = Self::from_keys(Self::keys(keys, &files).map_err(bad_input)?, Path::new(NAME))?;
        Ok(Self { arrays: Some(Arc::new(Arrays { velocity, shots })), ..job })
    }

    /// Whether its files go to a temporary folder.
    pub(crate) fn is_temporary(&self) -> bool {
        self.arrays.is_some() && self.table.get("output").and_then(|it| it.get("dir")).is_none()
    }
}
