//! Traces that are ready to be summed.

use crate::{Error, Table};
use echolith_grid::{Point, Window};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Filtered traces, as many as fit in memory together with their tables.
pub struct Chunk {
    pub traces: Vec<Trace>,
    /// The traces' copies, one trace after another.
    pub samples: Vec<f32>,
    pub(crate) cancelled: Arc<AtomicBool>,
}

pub(crate) fn go_on_unless(cancelled: &AtomicBool) -> Result<(), Error> {
    if cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
}

impl Chunk {
    pub(crate) fn each_trace(
        &mut self,
    ) -> impl IndexedParallelIterator<Item = (&Trace, &mut [f32])> {
        let mut rest = &mut self.samples[..];
        let split = self.traces.iter().map(|trace| {
            (trace, rest.split_off_mut(..trace.copies.len()).expect("the samples hold every trace"))
        });
        split.collect::<Vec<_>>().into_par_iter()
    }
}

pub struct Trace {
    pub source: Station,
    pub receiver: Station,
    /// The part of the image within its aperture; never empty.
    pub window: Window,
    /// Where its copies are in the chunk's samples. Each starts and ends with two zeros.
    pub copies: Range<usize>,
    /// The samples in one copy.
    pub length: usize,
    /// A traveltime t is found at sample `sample_at_zero` + t `samples_per_s` of a copy.
    pub sample_at_zero: f32,
    pub samples_per_s: f32,
}

impl Trace {
    /// The least and the greatest coordinate of its stations along `axis`.
    pub fn between_m(&self, axis: usize) -> [f64; 2] {
        let (source_m, receiver_m) = (self.source.position_m[axis], self.receiver.position_m[axis]);
        [source_m.min(receiver_m), source_m.max(receiver_m)]
    }

    pub(crate) fn offset_m(&self) -> f64 {
        echolith_grid::offset_m(self.source.position_m, self.receiver.position_m)
    }
}

pub struct Station {
    pub position_m: Point,
    pub velocity_m_s: f32,
    pub rays: Rays,
}

/// How the time from a station to a node is found.
pub enum Rays {
    /// The distance, times the weighted sum of at most eight tables.
    Tabled(Vec<(Arc<Table>, f32)>),
    /// One root of the double-square-root equation, for a station that is a one-way time below
    /// the datum.
    Straight { below_datum_s: f32, rms_above_m_s: f32 },
}
