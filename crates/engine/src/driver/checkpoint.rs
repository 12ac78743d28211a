//! Where a run saves its progress, and what that must have been made from.

use crate::error::bad_input;
use anyhow::{Result, anyhow};
use echolith_farm::checkpoint::{self, Error, Fingerprint};
use echolith_farm::{Array, Portable, Stack, Sum, TaskSet};
use std::path::{Path, PathBuf};

const PIECE_BYTES: usize = 1 << 20;

pub struct Checkpoint {
    pub(super) path: PathBuf,
    pub(super) fingerprint: Fingerprint,
}

impl Checkpoint {
    pub fn save(&self, done: &TaskSet, stack: &Stack, pieces: usize) -> Result<()> {
        Ok(checkpoint::save(&self.path, &self.fingerprint, done, stack, pieces)?)
    }

    /// Refuses a stack that has other arrays than these, since a missing one would pass for zeros.
    pub(super) fn load(&self, arrays: &[Array]) -> Result<Option<(TaskSet, Stack)>, Error> {
        match checkpoint::load::<Stack>(&self.path, &self.fingerprint)? {
            Some((_, stack)) if !stack.has_only(arrays) => {
                Err(Error::Changed(vec!["the arrays that are summed".into()]))
            }
            loaded => Ok(loaded),
        }
    }

    /// Of the optimiser's state, in a job that iterates.
    pub(super) fn state_path(&self) -> PathBuf {
        self.path.with_extension("state")
    }
}

pub(super) fn cannot_resume(path: &Path, reason: impl std::fmt::Display) -> anyhow::Error {
    bad_input(anyhow!("cannot resume from {}: {reason}; --restart begins again", path.display()))
}

/// Lets the checkpoint's format hold any bytes: its pieces are read back in order.
#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn load(path: &Path, fingerprint: &Fingerprint) -> Result<Option<Vec<u8>>, Error> {
        Ok(checkpoint::load::<Self>(path, fingerprint)?.map(|(_, bytes)| bytes.0))
    }

    pub fn save(&self, path: &Path, fingerprint: &Fingerprint) -> Result<()> {
        let pieces = self.0.len().div_ceil(PIECE_BYTES);
        Ok(checkpoint::save(path, fingerprint, &TaskSet::default(), self, pieces)?)
    }
}

impl Sum for Bytes {
    fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn piece(&self, index: usize, _: usize) -> Self {
        Self(self.0.chunks(PIECE_BYTES).nth(index).unwrap_or_default().to_vec())
    }
}

impl Portable for Bytes {
    fn encode(&self, _: Option<f64>, bytes: &mut Vec<u8>) -> Result<(), String> {
        bytes.extend(&self.0);
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        Ok(Self(bytes.to_vec()))
    }
}
