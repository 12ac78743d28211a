//! The three ways to hold a source wavefield until the adjoint one meets it.

use super::scratch_file::ScratchFile;
use super::snapshots::SnapshotCells;
use super::time_loop::{Pass, TimeLoop};
use crate::Error;
use crate::backend::{Action, Location, Product, Snapshot, Stations, Unloaded};
use crate::saved_boundary::SavedBoundary;
use std::collections::HashMap;
use std::ops::Range;

/// The wavefield that the sources drive.
pub const SOURCE: usize = 0;

/// What the two passes of a shot share.
pub struct OpenShot {
    pub time_loop: TimeLoop,
    pub snapshots: SnapshotCells,
}

/// The adjoint wavefield's pass, and the imaging condition.
pub struct Adjoint {
    pub pass: Pass,
    pub products: Vec<Product>,
    pub has_column_pairs: bool,
}

impl Adjoint {
    /// The last field goes first, since that is how snapshots return to the codec.
    fn image(&self, snapshots: Vec<Snapshot>) -> Vec<Action> {
        let of_snapshot = |snapshot: Snapshot| {
            let pairs = Action::CorrelatePairs(snapshot.clone(), self.pass.stepping.wavefield);
            let image = Action::Accumulate(snapshot, self.products.clone());
            [image].into_iter().chain(self.has_column_pairs.then_some(pairs))
        };
        snapshots.into_iter().rev().flat_map(of_snapshot).collect()
    }
}

pub trait SourceStore: Send {
    /// Steps the source wavefield through the shot, and stores it. The receivers may `record`.
    fn forward(&mut self, shot: &mut OpenShot, record: bool) -> Result<(), Error>;

    /// Steps the adjoint wavefield back, and images each snapshot as it meets it.
    fn adjoint(&mut self, shot: &mut OpenShot, adjoint: &Adjoint) -> Result<(), Error>;

    fn uses_disk(&self) -> bool {
        false
    }
}

impl OpenShot {
    /// Steps forwards, stores each snapshot at its `location`, and calls `after` for those that end a run.
    fn store(
        &mut self,
        record: bool,
        location: impl Fn(usize) -> Option<Location>,
        mut after: impl FnMut(&mut TimeLoop) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let pass = Pass::forwards(SOURCE, Some(Stations::Sources), record);
        let snapshots =
            |level| location(level).map_or(Vec::new(), |it| self.snapshots.at(level, it));
        self.time_loop.for_each_run(&[pass], |time_loop, run| {
            // Only the receivers need the steps after the last snapshot.
            let end = if record { run.end } else { run.end.min(self.snapshots.last_level) };
            let actions = |level| Vec::from_iter(snapshots(level).into_iter().map(Action::Store));
            time_loop.advance(pass, run.start..end, actions)?;
            snapshots(run.end).iter().try_for_each(|_| after(time_loop))
        })
    }
}

/// The levels over which the adjoint steps to meet the snapshots that `run` stored.
fn meeting(time_loop: &TimeLoop, run: Range<usize>) -> Range<usize> {
    let size = time_loop.shot.size();
    run.start + size.snapshot_every..(run.end + size.snapshot_every).min(size.levels - 1)
}

/// Every snapshot as it is, one after another in the store.
#[derive(Default)]
pub struct Uncompressed {
    locations: HashMap<usize, Location>,
}

impl SourceStore for Uncompressed {
    fn forward(&mut self, shot: &mut OpenShot, record: bool) -> Result<(), Error> {
        let mut offset = 0;
        for (level, floats) in shot.snapshots.reached_by(&shot.time_loop.runs) {
            self.locations.insert(level, Location::Store(offset));
            offset += floats;
        }
        shot.store(record, |level| self.locations.get(&level).copied(), |_| Ok(()))
    }

    fn adjoint(&mut self, shot: &mut OpenShot, adjoint: &Adjoint) -> Result<(), Error> {
        let snapshot = |level| {
            self.locations.get(&level).map_or(Vec::new(), |&it| shot.snapshots.at(level, it))
        };
        shot.time_loop.for_each_run(&[adjoint.pass], |time_loop, run| {
            let levels = meeting(time_loop, run);
            time_loop.advance(adjoint.pass, levels, |level| adjoint.image(snapshot(level)))
        })
    }
}

/// Compressed snapshots: the earliest with the back end, and all later ones on disk.
pub struct Compressed {
    /// The memory that the back end may still take for them; None if they must go to disk.
    pub room_bytes: Option<u64>,
    pub file: ScratchFile,
    /// The snapshots that are left in the codec, so that a queue has work while the host waits.
    pub lag: usize,
}

impl Compressed {
    fn unload(&mut self, time_loop: &mut TimeLoop) -> Result<(), Error> {
        match time_loop.workspace.unload_compressed(self.room_bytes)? {
            Unloaded::Kept { taken_bytes } => {
                time_loop.hold(taken_bytes);
                self.room_bytes = self.room_bytes.map(|bytes| bytes.saturating_sub(taken_bytes));
                Ok(())
            }
            Unloaded::Returned(bytes) => {
                self.room_bytes = None;
                self.file.push(bytes)
            }
        }
    }
}

impl SourceStore for Compressed {
    fn forward(&mut self, shot: &mut OpenShot, record: bool) -> Result<(), Error> {
        let mut count = 0;
        let unload = |time_loop: &mut TimeLoop| {
            count += 1;
            if count > self.lag { self.unload(time_loop) } else { Ok(()) }
        };
        shot.store(record, |_| Some(Location::Codec), unload)?;
        (0..count.min(self.lag)).try_for_each(|_| self.unload(&mut shot.time_loop))
    }

    fn adjoint(&mut self, shot: &mut OpenShot, adjoint: &Adjoint) -> Result<(), Error> {
        let snapshot = |level| shot.snapshots.at(level, Location::Codec);
        shot.time_loop.for_each_run(&[adjoint.pass], |time_loop, run| {
            for _ in snapshot(run.end) {
                time_loop.workspace.reload_compressed(self.file.pop()?)?;
            }
            let levels = meeting(time_loop, run);
            time_loop.advance(adjoint.pass, levels, |level| adjoint.image(snapshot(level)))
        })
    }

    fn uses_disk(&self) -> bool {
        !self.file.is_empty()
    }
}

/// The saved boundary, from which the source wavefield is run backwards beside the adjoint one.
pub struct Reconstruction {
    pub boundary: SavedBoundary,
    /// The levels that the store has room for: all that are saved, unless the shot is sampled.
    pub slots: usize,
}

impl Reconstruction {
    fn offset(&self, slot: usize) -> usize {
        slot % self.slots * self.boundary.floats_per_level
    }

    fn save(&self, level: usize) -> Vec<Action> {
        let Some(slot) = self.boundary.slot(level) else { return Vec::new() };
        let walls = self.boundary.walls.iter().cloned();
        walls.map(|wall| Action::SaveWall(wall, self.offset(slot))).collect()
    }

    fn restore(&self, level: usize) -> impl Iterator<Item = Action> {
        let slots = self.boundary.interpolation(level);
        self.boundary.walls.iter().cloned().map(move |wall| {
            let terms = slots.iter().map(|&(slot, weight)| (self.offset(slot), weight));
            Action::RestoreWall(wall, terms.collect())
        })
    }
}

impl SourceStore for Reconstruction {
    fn forward(&mut self, shot: &mut OpenShot, record: bool) -> Result<(), Error> {
        // Cells must stay active to the end, since the run back starts from all of them.
        let pass = |record| Pass {
            keeps_cells: true,
            ..Pass::forwards(SOURCE, Some(Stations::Sources), record)
        };
        let time_loop = &mut shot.time_loop;
        let (levels, save) = (time_loop.shot.size().levels, |level| self.save(level));
        time_loop.for_each_run(&[pass(record)], |it, run| it.advance(pass(record), run, save))?;
        if !time_loop.is_sampled {
            // Going back needs one level past the end of the traces.
            time_loop.advance(pass(false), levels - 1..levels, save)?;
        }
        time_loop.reverse_time(SOURCE);
        Ok(())
    }

    fn adjoint(&mut self, shot: &mut OpenShot, adjoint: &Adjoint) -> Result<(), Error> {
        let source = Pass { keeps_cells: true, ..Pass::backwards(SOURCE, Stations::Sources) };
        shot.time_loop.for_each_run(&[adjoint.pass, source], |time_loop, run| {
            let levels = meeting(time_loop, run);
            time_loop.advance(adjoint.pass, levels.clone(), |_| Vec::new())?;
            time_loop.advance(source, levels, |level| {
                let snapshot = shot.snapshots.at(level, Location::Wavefield);
                self.restore(level).chain(adjoint.image(snapshot)).collect()
            })
        })
    }
}
