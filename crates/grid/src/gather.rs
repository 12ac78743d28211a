//! Traces, and the stations that they belong to.

use crate::Point;
use serde::{Deserialize, Serialize};
use std::slice::{ChunksExact, ChunksExactMut};

/// Traces of one length, stored one after another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traces {
    /// Samples in each trace; never zero.
    pub samples: usize,
    pub values: Vec<f32>,
}

impl Traces {
    pub fn zeros(count: usize, samples: usize) -> Self {
        Self { samples, values: vec![0.0; count * samples] }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.samples
    }

    pub fn trace(&self, index: usize) -> &[f32] {
        &self.values[index * self.samples..][..self.samples]
    }

    pub fn trace_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.samples..][..self.samples]
    }

    pub fn subtract(&mut self, other: &Self) {
        assert_eq!(self.values.len(), other.values.len());
        self.values.iter_mut().zip(&other.values).for_each(|(own, other)| *own -= other);
    }

    pub fn iter(&self) -> ChunksExact<'_, f32> {
        self.values.chunks_exact(self.samples)
    }

    pub fn iter_mut(&mut self) -> ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.samples)
    }
}

/// One shot: a source, and a trace for each receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gather {
    pub source_m: Point,
    pub receivers_m: Vec<Point>,
    /// Record time of each trace's first sample.
    pub starts_s: Vec<f64>,
    pub interval_s: f64,
    pub traces: Traces,
}

impl Gather {
    /// The traces whose numbers are `wanted`.
    pub fn part(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let kept = || (0..self.receivers_m.len()).filter(|&it| wanted(it));
        let values = kept().flat_map(|it| self.traces.trace(it)).copied().collect();
        Self {
            receivers_m: kept().map(|it| self.receivers_m[it]).collect(),
            starts_s: kept().map(|it| self.starts_s[it]).collect(),
            traces: Traces { samples: self.traces.samples, values },
            ..*self
        }
    }

    /// The distance from the source to a trace's receiver.
    pub fn distance_m(&self, trace: usize) -> f64 {
        crate::distance_m(self.source_m, self.receivers_m[trace])
    }

    /// The horizontal distance from the source to a trace's receiver.
    pub fn offset_m(&self, trace: usize) -> f64 {
        crate::offset_m(self.source_m, self.receivers_m[trace])
    }
}
