//! The boundary from which a wavefield is reconstructed backwards in time (Dussaud and others,
//! SEG 2008): the absorbing layer's innermost cells, as thick as a step reaches.
//!
//! The cells inside it feel no damping, so their steps can be undone, given the boundary's values
//! at every level. Those are band-limited, so only some levels are saved and the rest interpolated.

use crate::Size;
use echolith_grid::{Window, windowed_sinc};

/// Saved levels on either side of one that is interpolated.
const INTERPOLATION_RADIUS: usize = 6;

/// A box of one field, and its offset among the values that are saved of one level.
#[derive(Clone)]
pub struct Wall {
    pub field: usize,
    pub cells: Window,
    pub offset: usize,
}

/// The cells and levels that are saved.
pub struct SavedBoundary {
    /// The boxes that make up the boundary.
    pub walls: Vec<Wall>,
    pub floats_per_level: usize,
    pub saved_levels: usize,
    every: usize,
    /// From here on every level is saved, since too few later ones exist to interpolate from.
    dense_from: usize,
}

impl SavedBoundary {
    /// The boundary of a wavefield that is run to `size.levels`, one past the end of its traces.
    pub fn new(size: &Size) -> Self {
        let Size { grid, layers, levels, snapshot_every, equation, .. } = *size;
        let [mut rest, inner] = [equation.reach, 0].map(|overlap| layers.interior(&grid, overlap));
        let (mut walls, mut floats_per_level) = (Vec::new(), 0);
        for (axis, inner) in inner.into_iter().enumerate() {
            let sides = [rest[axis].start..inner.start, inner.end..rest[axis].end];
            for side in sides.into_iter().filter(|side| !side.is_empty()) {
                rest[axis] = side;
                for field in 0..equation.fields {
                    walls.push(Wall { field, cells: rest.clone(), offset: floats_per_level });
                    floats_per_level += grid.part(&rest).cells();
                }
            }
            rest[axis] = inner;
        }
        // Snapshots just resolve the band; interpolation needs half as many samples again.
        let every = (2 * snapshot_every / 3).max(1);
        let dense_from = levels.saturating_sub(INTERPOLATION_RADIUS * every) / every * every;
        let saved_levels = dense_from / every + levels - dense_from + 1;
        Self { walls, floats_per_level, saved_levels, every, dense_from }
    }

    /// Where `level` is among the saved ones, if it is one.
    pub fn slot(&self, level: usize) -> Option<usize> {
        match level.checked_sub(self.dense_from) {
            Some(beyond) => Some(self.dense_from / self.every + beyond),
            None => level.is_multiple_of(self.every).then_some(level / self.every),
        }
    }

    /// The slots, with weights, whose sum is the boundary at `level`.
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
}
