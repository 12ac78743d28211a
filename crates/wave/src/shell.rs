//! The effective boundary: the shell of imaged cells that lie in the absorbing layer.
//!
//! The cells inside it feel no damping, so their steps can be undone, given the shell's values at
//! every level. Those are band-limited, so only some levels are saved and the rest interpolated.

use crate::absorber::LAYER;
use crate::scheme::RADIUS;
use crate::{Medium, Size};
use echolith_grid::{Grid, Window, windowed_sinc};
use std::ops::Range;

/// Saved levels on either side of one that is interpolated.
const INTERPOLATION_RADIUS: usize = 6;

/// The cells and levels of a shot's effective boundary.
pub struct Shell {
    /// The shell is this box without the inner one.
    pub outer: Window,
    pub inner: Window,
    every: usize,
    /// From here on every level is saved, since too few later ones exist to interpolate from.
    dense_from: usize,
    last_level: usize,
}

impl Shell {
    /// For a field that is run to level `size.levels`, one past the end of its traces.
    pub fn new(size: &Size) -> Self {
        let Size { grid, free_surface, levels, snapshot_every, .. } = *size;
        let (outer, inner) =
            (Medium::imaged(&grid, free_surface), within(&grid, free_surface, LAYER));
        // Snapshots just resolve the band; interpolation needs half as many samples again.
        let every = (2 * snapshot_every / 3).max(1);
        let dense_from = levels.saturating_sub(INTERPOLATION_RADIUS * every) / every * every;
        Self { outer, inner, every, dense_from, last_level: levels }
    }

    pub fn floats_per_level(&self) -> usize {
        self.row_start(self.outer[0].end, self.outer[1].start)
    }

    /// Rows follow each other in C order; those that pass through the inner box lack its depths.
    fn row_start(&self, x: usize, y: usize) -> usize {
        let cells_before = |[xs, ys, zs]: &Window| {
            let before =
                |range: &Range<usize>, i: usize| i.clamp(range.start, range.end) - range.start;
            (before(xs, x) * ys.len() + if xs.contains(&x) { before(ys, y) } else { 0 }) * zs.len()
        };
        cells_before(&self.outer) - cells_before(&self.inner)
    }

    pub fn saved_levels(&self) -> usize {
        self.dense_from / self.every + self.last_level - self.dense_from + 1
    }

    /// Where `level` is among the saved ones, if it is one.
    pub fn slot(&self, level: usize) -> Option<usize> {
        match level.checked_sub(self.dense_from) {
            Some(beyond) => Some(self.dense_from / self.every + beyond),
            None => level.is_multiple_of(self.every).then_some(level / self.every),
        }
    }

    /// The slots, with weights, whose sum is the shell at `level`.
    pub fn interpolation(&self, level: usize) -> Vec<(usize, f32)> {
        if let Some(slot) = self.slot(level) {
            return vec![(slot, 1.0)];
        }
        let position = level as f64 / self.every as f64;
        let nearby = (position as usize + 1).saturating_sub(INTERPOLATION_RADIUS)
            ..=position as usize + INTERPOLATION_RADIUS;
        let weight = |multiple: usize| {
            windowed_sinc(multiple as f64 - position, INTERPOLATION_RADIUS) as f32
        };
        nearby
            .filter_map(|multiple| Some((self.slot(multiple * self.every)?, weight(multiple))))
            .collect()
    }

    /// The runs of shell cells in a row: where each starts in one level's values, and its depths.
    pub fn runs(&self, x: usize, y: usize) -> [(usize, Range<usize>); 2] {
        let [xs, ys, _] = &self.outer;
        if !xs.contains(&x) || !ys.contains(&y) {
            return [(0, 0..0), (0, 0..0)];
        }
        let start = self.row_start(x, y);
        let [upper, lower] = self.depths(x, y);
        [(start + upper.len(), lower), (start, upper)]
    }

    fn depths(&self, x: usize, y: usize) -> [Range<usize>; 2] {
        let (outer, inner) = (&self.outer[2], &self.inner[2]);
        if self.inner[0].contains(&x) && self.inner[1].contains(&y) {
            [outer.start..inner.start, inner.end..outer.end]
        } else {
            [outer.clone(), 0..0]
        }
    }
}

/// The cells at least `margin` from every absorbing end.
pub(crate) fn within(grid: &Grid, free_surface: bool, margin: usize) -> Window {
    let mut window = grid.shape.map(|cells| 0..cells);
    for &axis in grid.axes() {
        let start = if axis == 2 && free_surface { 0 } else { margin };
        window[axis] = start..grid.shape[axis] - margin;
    }
    window
}

/// How far the imaged cells lie from the ends.
pub(crate) const IMAGED_MARGIN: usize = LAYER - RADIUS;
