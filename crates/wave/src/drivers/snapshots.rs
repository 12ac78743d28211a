//! The cells that a shot's snapshots hold, and their places in the store.

use crate::active_region::overlap;
use crate::backend::{Location, Snapshot, count_of};
use crate::{ActiveLevels, Shot};
use echolith_grid::Window;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

pub struct SnapshotCells {
    /// The box around the active imaged cells, at each snapshot level that has any.
    boxes: BTreeMap<usize, Window>,
    /// The level of the last snapshot.
    pub last_level: usize,
    pub fields: usize,
}

impl SnapshotCells {
    pub fn new(shot: &Shot, depth_multiple: usize) -> Self {
        let (size, mut imaged) = (shot.size(), shot.size().imaged());
        shot.slab().inspect(|slab| imaged[0] = overlap(&slab.own, &imaged[0]));
        let box_at = |level| {
            let bounds = shot.active_region().spans(ActiveLevels::at(level)).bounds;
            let [xs, ys, zs] = [0, 1, 2].map(|axis| overlap(&bounds[axis], &imaged[axis]));
            let top = zs.start / depth_multiple * depth_multiple;
            let cells = [xs, ys, top..zs.end.next_multiple_of(depth_multiple)];
            (!zs.is_empty() && count_of(&cells) > 0).then_some((level, cells))
        };
        let levels = (size.snapshot_every..size.levels - 1).into_par_iter();
        let boxes = levels.step_by(size.snapshot_every).filter_map(box_at).collect();
        Self {
            boxes,
            last_level: size.levels - 1 - size.snapshot_every,
            fields: size.equation.fields,
        }
    }

    /// The snapshot of each field at `level`, if it has any. In the store, they follow one another.
    pub fn at(&self, level: usize, location: Location) -> Vec<Snapshot> {
        let Some(cells) = self.boxes.get(&level) else { return Vec::new() };
        let of_field = |field| {
            let location = match location {
                Location::Store(first) => Location::Store(first + field * count_of(cells)),
                other => other,
            };
            Snapshot { field, cells: cells.clone(), location }
        };
        (0..self.fields).map(of_field).collect()
    }

    /// The level and the floats of each snapshot that some runs reach on their way forwards.
    pub fn reached_by(&self, runs: &[Range<usize>]) -> impl Iterator<Item = (usize, usize)> {
        let boxes = runs.iter().flat_map(|run| self.boxes.range(run.start + 1..=run.end));
        boxes.map(|(&level, cells)| (level, self.fields * count_of(cells)))
    }

    pub fn floats(&self, runs: &[Range<usize>]) -> usize {
        self.reached_by(runs).map(|(_, floats)| floats).sum()
    }
}
