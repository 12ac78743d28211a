//! What a back end is given, and what it must do.

use crate::{Footprint, Medium, Reach, Storage};
use echolith_grid::{Grid, Traces, Volume, Window};
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not allocate {bytes} bytes for the wavefields: {cause}")]
    Allocation { bytes: usize, cause: std::io::Error },
    #[error("the wavefields need {needed_bytes} bytes of memory, and may use {budget_bytes}")]
    Memory { needed_bytes: u64, budget_bytes: u64 },
    #[error("the scratch file in {}: {cause}", folder.display())]
    Scratch { folder: std::path::PathBuf, cause: std::io::Error },
    #[error("a snapshot of the source wavefield: {0}")]
    Snapshot(#[from] echolith_codec::Error),
    #[error("{0}")]
    Device(String),
}

/// One discrete problem. Time levels count from 0, where the field is at rest.
#[derive(Clone, Debug)]
pub struct Shot {
    pub medium: Medium,
    pub sources: Vec<Footprint>,
    pub receivers: Vec<Footprint>,
    /// Samples in every trace that enters or leaves: a multiple of `snapshot_every`, plus one.
    pub levels: usize,
    /// The wavefields are correlated at the levels that this divides.
    pub snapshot_every: usize,
    /// Cells outside it need not be computed.
    pub reach: Reach,
}

/// What decides a shot's memory and time; known before its medium is built.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub grid: Grid,
    pub free_surface: bool,
    pub receivers: usize,
    pub levels: usize,
    pub snapshot_every: usize,
}

impl Shot {
    pub fn size(&self) -> Size {
        let Self { medium: Medium { grid, free_surface, .. }, levels, snapshot_every, .. } = *self;
        Size { grid, free_surface, receivers: self.receivers.len(), levels, snapshot_every }
    }

    /// See [`Medium::imaged`].
    pub fn imaged(&self) -> Window {
        Medium::imaged(&self.medium.grid, self.medium.free_surface)
    }

    /// The levels at which both wavefields can differ from zero and are correlated.
    pub fn snapshot_levels(
        &self,
    ) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + use<> {
        (self.snapshot_every..self.levels - 1).step_by(self.snapshot_every)
    }
}

/// Sums over a shot's snapshot levels, on its imaged cells.
pub struct Correlation {
    /// Of the source wavefield times the receiver wavefield.
    pub image: Volume,
    /// Of the source wavefield squared.
    pub illumination: Option<Volume>,
}

/// Something that computes waves. It keeps its buffers from shot to shot.
pub trait Device: Send {
    /// For the user: what it is.
    fn describe(&self) -> String;

    fn open<'a>(&'a mut self, shot: &'a Shot) -> Result<Box<dyn Propagator + 'a>, Error>;

    /// Times `steps` of the production propagator on a field of noise, with no cell skipped.
    fn time_steps(&mut self, medium: &Medium, steps: usize) -> Result<Duration, Error>;
}

/// One shot on one device. Traces go in; traces and images come out; wavefields never do.
/// It serves one [`Self::record`], or one [`Self::keep`] and then one [`Self::correlate`].
///
/// Sample n of a trace that goes in is the f\[n\] of [`crate::scheme`], and sample n of one that
/// comes out is p\[n\].
pub trait Propagator {
    /// Fires the sources, and returns what the receivers record.
    fn record(&mut self, source_traces: &Traces) -> Result<Traces, Error>;

    /// Fires the sources, and keeps their wavefield for [`Self::correlate`]; says how.
    fn keep(&mut self, source_traces: &Traces) -> Result<Storage, Error>;

    /// Fires the receivers in reversed time, and correlates their wavefield with the kept one.
    fn correlate(
        &mut self,
        receiver_traces: &Traces,
        with_illumination: bool,
    ) -> Result<Correlation, Error>;
}
