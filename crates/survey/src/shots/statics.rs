//! Static corrections in the trace headers: those that wait to be applied, and those that were.

use super::ShotsSpec;
use crate::span::rounded;
use crate::{Notes, Span};
use anyhow::{Result, bail};
use echolith_formats::{Field, Layout, TraceHeader};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// Statics that move stations to a datum imply a replacement velocity within this.
const REPLACEMENT_M_S: RangeInclusive<f64> = 600.0..=7000.0;
/// A smaller move, of source and receiver together, is made without asking what it implies.
const SLIGHT_MOVE_M: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StaticsChoice {
    Apply,
    Ignore,
}

/// Pairs are for the source and the receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StaticFields {
    /// The job's choice. None leaves it to the headers.
    pub choice: Option<StaticsChoice>,
    pub stations: [Option<Field>; 2],
    pub applied: Option<Field>,
    pub datums: [Option<Field>; 2],
}

/// What statics mean for one trace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Statics {
    /// The sum of the stations' statics, if none was applied before.
    pub waiting_s: f64,
    /// What is added to the trace's times now, and what was before.
    pub shift_s: f64,
    pub applied_s: f64,
    /// The depths to which its stations move, if they do, and those from which.
    pub datums_m: Option<[f64; 2]>,
    pub recorded_m: [f64; 2],
}

impl StaticFields {
    /// `datum_m` reads a datum's field as a depth.
    pub fn read(
        &self,
        header: TraceHeader,
        layout: &Layout,
        recorded_m: [f64; 2],
        datum_m: impl Fn(Option<Field>) -> f64,
    ) -> Statics {
        let none = Statics { recorded_m, ..Statics::default() };
        if self.choice == Some(StaticsChoice::Ignore) {
            return none;
        }
        let seconds = |field: Option<Field>| field.map_or(0.0, |at| layout.delay(header, at) / 1e3);
        let (applied_s, datums_m) = (seconds(self.applied), self.datums.map(datum_m));
        if applied_s != 0.0 {
            return Statics { applied_s, datums_m: Some(datums_m), ..none };
        }
        let waiting_s = seconds(self.stations[0]) + seconds(self.stations[1]);
        if self.choice.is_none() {
            return Statics { waiting_s, ..none };
        }
        // With no datum, they correct for the weathering alone.
        let datums_m = Some(datums_m).filter(|&datums_m| datums_m != [0.0; 2]);
        Statics { waiting_s, shift_s: waiting_s, datums_m, ..none }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StaticsTally {
    /// The ranges of the statics that are still to be applied and of those that were, zeros left out.
    pub waiting_s: Span,
    pub applied_s: Span,
    /// These five are over the traces whose stations moved to a datum: the whole static, the datums'
    /// depths, how many there are, and the sums of their statics' sizes and of how far they moved.
    pub to_datum_s: Span,
    datums_m: Span,
    moved: u64,
    moved_s: f64,
    moved_m: f64,
}

impl StaticsTally {
    pub(crate) fn add(&mut self, statics: &Statics) {
        let &Statics { waiting_s, shift_s, applied_s, datums_m, recorded_m } = statics;
        if waiting_s != 0.0 {
            self.waiting_s.include(waiting_s);
        }
        if applied_s != 0.0 {
            self.applied_s.include(applied_s);
        }
        if let Some(datums_m) = datums_m {
            self.to_datum_s.include(shift_s + applied_s);
            datums_m.into_iter().for_each(|datum_m| self.datums_m.include(datum_m));
            self.moved += 1;
            self.moved_s += (shift_s + applied_s).abs();
            self.moved_m += (datums_m[0] - recorded_m[0] + datums_m[1] - recorded_m[1]).abs();
        }
    }

    pub(crate) fn merge(&mut self, later: Self) {
        self.waiting_s.merge(later.waiting_s);
        self.applied_s.merge(later.applied_s);
        self.to_datum_s.merge(later.to_datum_s);
        self.datums_m.merge(later.datums_m);
        self.moved += later.moved;
        self.moved_s += later.moved_s;
        self.moved_m += later.moved_m;
    }

    /// Says what was done, or asks where the headers leave that open.
    pub(crate) fn explain(&self, spec: &ShotsSpec, notes: &mut Notes) -> Result<()> {
        let in_ms = |Span { low, high }| Span { low: low * 1e3, high: high * 1e3 };
        let (waiting, applied) = (in_ms(self.waiting_s), in_ms(self.applied_s));
        if !self.waiting_s.is_empty() && spec.statics.is_none() {
            bail!(
                "the trace headers hold statics of {waiting} ms (bytes 99 and 101), and byte 103 \
                 says that none was applied. Are they still to be applied? If so, set \
                 shots.statics = \"apply\"; if the traces have had them, or should not, \"ignore\""
            );
        }
        let has_depths = spec.source_depth_m.is_some() && spec.receiver_depth_m.is_some();
        let is_doubtful = self.datums_m == Span { low: 0.0, high: 0.0 }
            && self.moved_m > SLIGHT_MOVE_M * self.moved as f64
            && !REPLACEMENT_M_S.contains(&(self.moved_m / self.moved_s));
        if is_doubtful && !has_depths && spec.statics.is_none() {
            bail!(
                "statics of {applied} ms were applied (byte 103), but to which datum? Bytes 53 and \
                 57 are zero, and a datum at elevation zero would take a velocity of {} m/s. Give \
                 its depth as shots.source_depth_m and shots.receiver_depth_m or, if the stations \
                 did not move, set shots.statics = \"ignore\"",
                rounded((self.moved_m / self.moved_s).round())
            );
        }
        if !self.waiting_s.is_empty() {
            notes.assume(format!("statics of {waiting} ms are applied (shots.statics)"));
        }
        if self.moved > 0 && !has_depths {
            notes.assume(format!(
                "with their statics of {} ms, the stations of {} traces move to their datum (bytes \
                 53 and 57), at depth {} m; shots.statics = \"ignore\" leaves them",
                in_ms(self.to_datum_s),
                self.moved,
                self.datums_m
            ));
        }
        Ok(())
    }
}
