//! Counts and ranges over all trace headers.

use super::header_values::HeaderValues;
use super::rules::{Bounds, Dropped, Stations};
use super::statics::StaticsTally;
use crate::Span;
use echolith_grid::{Grid, distance_m};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Statistics of a whole survey's trace headers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeaderStatistics {
    /// Traces that are not dropped, in selected shots or not.
    pub usable: u64,
    /// The number of traces left out for each reason, and the first one's number over all files.
    pub dropped: BTreeMap<Dropped, (u64, u64)>,
    pub offset_m: Span,
    pub source_depth_m: Span,
    pub receiver_depth_m: Span,
    pub start_s: Span,
    pub fold: FoldMap,
    /// The range of the midpoints, along the model's x and y.
    pub midpoints_m: [Span; 2],
    pub statics: StaticsTally,
    pub(crate) off_line_m: Span,
    /// The range of all stations along the model's x.
    pub(crate) along_m: Span,
    /// World x, y and depth of the live traces' stations, inside the model or not.
    pub(crate) world_m: [Span; 3],
    /// Usable traces with their source, and with their receiver, at (0, 0).
    pub(crate) at_zero: [u64; 2],
    pub(crate) dropped_ids: BTreeSet<i16>,
    pub(crate) usable_ids: BTreeSet<i16>,
    /// The range of the usable traces' receivers, along the model's x and y.
    pub(crate) receivers_m: [Span; 2],
    /// Whether any live trace has a source whose elevation is not minus its depth, and one whose is.
    pub(crate) repeats_depth: [bool; 2],
    /// Each of these three is true if it is in any live trace's [`HeaderValues`].
    pub(crate) has_depth_in_y: bool,
    pub(crate) has_depth: [bool; 2],
    pub(crate) has_datum_alone: [bool; 2],
    /// The first coordinate scalar and elevation scalar that is no power of ten, with its trace.
    pub(crate) odd_scalars: [Option<(f64, u64)>; 2],
    pub(crate) offset_sums: OffsetSums,
}

/// Sums over the traces that state an offset at byte 37, by which their coordinates are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OffsetSums {
    pub stated_m: f64,
    /// The distances from source to receiver by their coordinates, without their depths and with them.
    pub level_m: f64,
    pub slant_m: f64,
    pub traces: u64,
}

impl OffsetSums {
    fn add(&mut self, more: Self) {
        self.stated_m += more.stated_m;
        self.level_m += more.level_m;
        self.slant_m += more.slant_m;
        self.traces += more.traces;
    }
}

impl HeaderStatistics {
    /// Adds the geometry of a trace that is kept. The fold is counted apart.
    pub(crate) fn add_usable(&mut self, stations: &Stations, offset_m: f64, start_s: f64) {
        let &Stations { source_m, receiver_m, off_line_m } = stations;
        self.usable += 1;
        self.offset_m.include(offset_m);
        self.start_s.include(start_s);
        self.source_depth_m.include(source_m[2]);
        self.receiver_depth_m.include(receiver_m[2]);
        for axis in 0..2 {
            self.receivers_m[axis].include(receiver_m[axis]);
            self.midpoints_m[axis].include(source_m[axis].midpoint(receiver_m[axis]));
        }
        self.off_line_m.merge(Span::from_iter(off_line_m));
        self.along_m.merge(Span::from_iter([source_m[0], receiver_m[0]]));
    }

    pub(crate) fn add(
        &mut self,
        trace: u64,
        decoded: &HeaderValues,
        placed: &Result<Stations, Dropped>,
    ) {
        match placed {
            Ok(stations) => {
                self.add_usable(stations, decoded.offset_m(), decoded.start_s);
                self.usable_ids.insert(decoded.trace_id);
                self.statics.add(&decoded.statics);
                for (count, [x, y, _]) in self.at_zero.iter_mut().zip(decoded.world_m) {
                    *count += u64::from([x, y] == [0.0; 2]);
                }
            }
            Err(reason) => self.dropped.entry(*reason).or_insert((0, trace)).0 += 1,
        }
        match placed {
            Err(Dropped::TraceId) => _ = self.dropped_ids.insert(decoded.trace_id),
            Err(Dropped::NoCoordinates) => {}
            _ => {
                for station in decoded.world_m {
                    (0..3).for_each(|axis| self.world_m[axis].include(station[axis]));
                }
                for (first, odd) in self.odd_scalars.iter_mut().zip(decoded.odd_scalars) {
                    *first = first.or(odd.map(|scalar| (scalar, trace)));
                }
                if let Some(repeats) = decoded.repeats_depth {
                    self.repeats_depth[usize::from(repeats)] = true;
                }
                self.has_depth_in_y |= decoded.has_depth_in_y;
                for i in 0..2 {
                    self.has_depth[i] |= decoded.has_depth[i];
                    self.has_datum_alone[i] |= decoded.has_datum_alone[i];
                }
                if decoded.stated_offset_m > 0.0 {
                    let (stated_m, level_m) = (decoded.stated_offset_m, decoded.offset_m());
                    let slant_m = distance_m(decoded.world_m[0], decoded.world_m[1]);
                    self.offset_sums.add(OffsetSums { stated_m, level_m, slant_m, traces: 1 });
                }
            }
        }
    }

    /// Adds the tally of later traces. The fold is counted apart.
    pub(crate) fn merge(&mut self, later: Self) {
        self.usable += later.usable;
        for (reason, (count, first)) in later.dropped {
            self.dropped.entry(reason).or_insert((0, first)).0 += count;
        }
        self.offset_m.merge(later.offset_m);
        self.source_depth_m.merge(later.source_depth_m);
        self.receiver_depth_m.merge(later.receiver_depth_m);
        self.start_s.merge(later.start_s);
        self.statics.merge(later.statics);
        self.off_line_m.merge(later.off_line_m);
        self.along_m.merge(later.along_m);
        (0..3).for_each(|axis| self.world_m[axis].merge(later.world_m[axis]));
        self.dropped_ids.extend(later.dropped_ids);
        self.usable_ids.extend(later.usable_ids);
        self.has_depth_in_y |= later.has_depth_in_y;
        self.offset_sums.add(later.offset_sums);
        for i in 0..2 {
            self.midpoints_m[i].merge(later.midpoints_m[i]);
            self.at_zero[i] += later.at_zero[i];
            self.odd_scalars[i] = self.odd_scalars[i].or(later.odd_scalars[i]);
            self.receivers_m[i].merge(later.receivers_m[i]);
            self.repeats_depth[i] |= later.repeats_depth[i];
            self.has_depth[i] |= later.has_depth[i];
            self.has_datum_alone[i] |= later.has_datum_alone[i];
        }
    }
}

/// Midpoints counted in bins that are multiples or, on a coarse model, parts of its cells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FoldMap {
    /// The centre of the first bin.
    pub origin_m: [f64; 2],
    pub bin_m: [f64; 2],
    pub shape: [usize; 2],
    /// The midpoints in each bin, with y fastest.
    pub counts: Vec<u32>,
}

impl FoldMap {
    const MOST_BINS: usize = 400;
    const WIDEST_PART_M: f64 = 50.0;

    /// Empty bins over the model and its margins.
    pub(crate) fn over(Bounds { grid, margins_m, .. }: &Bounds) -> Self {
        let mut fold = Self::default();
        for (axis, margin_m) in margins_m[..2].iter().enumerate() {
            let parts = (grid.spacing_m[axis] / Self::WIDEST_PART_M - 0.01).ceil().max(1.0);
            let count = (grid.shape[axis] - 1) * parts as usize + 1;
            let (part_m, joined) = (grid.spacing_m[axis] / parts, count.div_ceil(Self::MOST_BINS));
            fold.bin_m[axis] = joined as f64 * part_m;
            let margin = (margin_m / fold.bin_m[axis]).ceil();
            fold.origin_m[axis] = grid.origin_m[axis] + (joined - 1) as f64 / 2.0 * part_m
                - margin * fold.bin_m[axis];
            fold.shape[axis] = count.div_ceil(joined) + 2 * margin as usize;
        }
        fold.counts = vec![0; fold.shape[0] * fold.shape[1]];
        fold
    }

    /// The bins that lie over `grid`.
    pub fn within(&self, grid: &Grid) -> Self {
        let [xs, ys] = [0, 1].map(|axis| {
            let bin =
                |at_m: f64| ((at_m - self.origin_m[axis]) / self.bin_m[axis]).round() as usize;
            bin(grid.origin_m[axis])..self.shape[axis].min(bin(grid.end_m()[axis]) + 1)
        });
        let rows = self.counts.chunks(self.shape[1]).skip(xs.start).take(xs.len());
        let first = [xs.start, ys.start];
        Self {
            origin_m: [0, 1].map(|a| self.origin_m[a] + first[a] as f64 * self.bin_m[a]),
            bin_m: self.bin_m,
            shape: [xs.len(), ys.len()],
            counts: rows.flat_map(|row| &row[ys.clone()]).copied().collect(),
        }
    }

    pub(crate) fn bin(&self, stations: &Stations) -> u32 {
        let [x, y] = [0, 1].map(|axis| {
            let midpoint_m = (stations.source_m[axis] + stations.receiver_m[axis]) / 2.0;
            // A midpoint on the border of two bins goes the same way whatever its rounding.
            let bin = (midpoint_m - self.origin_m[axis]) / self.bin_m[axis] + 0.501;
            (bin as usize).min(self.shape[axis] - 1)
        });
        (x * self.shape[1] + y) as u32
    }

    pub(crate) fn add(&mut self, bin: u32) {
        self.counts[bin as usize] = self.counts[bin as usize].saturating_add(1);
    }
}
