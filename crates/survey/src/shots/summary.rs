//! What the index holds of each shot.

use super::rules::Stations;
use echolith_grid::Point;
use serde::{Deserialize, Serialize};

/// What is known of a shot without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShotSummary {
    /// Its place in the whole survey, from 1, whichever shots are selected.
    pub number: usize,
    pub record: i64,
    pub source_m: Point,
    /// Corners of the box around the source and the receivers.
    pub low_m: Point,
    pub high_m: Point,
    /// Usable as far as headers tell; at least one.
    pub traces: usize,
    pub samples: usize,
    pub interval_s: f64,
    /// Record time of the earliest and the latest sample.
    pub start_s: f64,
    pub end_s: f64,
}

impl ShotSummary {
    pub(crate) fn of_trace(
        stations: &Stations,
        start_s: f64,
        interval_s: f64,
        samples: usize,
    ) -> Self {
        let &Stations { source_m, receiver_m, .. } = stations;
        Self {
            number: 0,
            record: 0,
            source_m,
            low_m: [0, 1, 2].map(|axis| source_m[axis].min(receiver_m[axis])),
            high_m: [0, 1, 2].map(|axis| source_m[axis].max(receiver_m[axis])),
            traces: 1,
            samples,
            interval_s,
            start_s,
            end_s: start_s + (samples - 1) as f64 * interval_s,
        }
    }

    /// Whether a trace with these stations can be one of this shot's.
    pub(crate) fn holds(&self, stations: &Stations) -> bool {
        (0..3).all(|axis| {
            (stations.source_m[axis] - self.source_m[axis]).abs() < 0.01
                && (self.low_m[axis]..=self.high_m[axis]).contains(&stations.receiver_m[axis])
        })
    }

    /// Adds more traces of the same shot.
    pub(crate) fn absorb(&mut self, more: &Self) {
        for axis in 0..3 {
            self.low_m[axis] = self.low_m[axis].min(more.low_m[axis]);
            self.high_m[axis] = self.high_m[axis].max(more.high_m[axis]);
        }
        self.traces += more.traces;
        self.start_s = self.start_s.min(more.start_s);
        self.end_s = self.end_s.max(more.end_s);
    }
}
