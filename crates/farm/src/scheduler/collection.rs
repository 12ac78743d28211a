//! The root's end of one pass up the tree.

use super::Step;
use super::merge::Merge;
use crate::message::{Order, Route};
use crate::sum::Partial;
use crate::tree::Tree;
use crate::{ROOT, Rank, Round, Sum, TaskSet};
use std::collections::BTreeMap;

pub(super) struct Collection<S> {
    pub members: Vec<Rank>,
    /// When a piece last came.
    pub moved_s: f64,
    expected: TaskSet,
    merge: Merge<S>,
    /// Kept apart from the total until it is whole.
    staged: Partial<S>,
}

impl<S: Sum> Collection<S> {
    pub fn start(
        collection: u64,
        tree: &Tree,
        expected: TaskSet,
        mut host_sums: BTreeMap<Rank, (Vec<u64>, TaskSet)>,
        round: &Round,
        step: &mut Step<S>,
    ) -> Self {
        let pieces = round.pieces.max(1);
        // Sums at one depth are disjoint parts of the total, so each depth gets an equal share of
        // the error, as if the shares added up in phase.
        let snr_db = round.snr_db.map(|snr_db| snr_db + 20.0 * (tree.depth() as f64).log10());
        let mut children = tree.children();
        for (rank, parent) in tree.edges() {
            let children = children.remove(&rank).unwrap_or_default();
            let host_sums = host_sums.remove(&rank).unwrap_or_default();
            step.send(
                rank,
                Order::Collect(Route { collection, parent, children, pieces, snr_db, host_sums }),
            );
        }
        Self {
            members: tree.edges().map(|(rank, _)| rank).collect(),
            moved_s: step.now_s,
            expected,
            merge: Merge::start(collection, pieces, &children[&ROOT], step),
            staged: Partial::default(),
        }
    }

    /// Returns the whole sum once its last piece has come.
    pub fn receive(
        &mut self,
        from: Rank,
        collection: u64,
        piece: Partial<S>,
        step: &mut Step<S>,
    ) -> Result<Option<Partial<S>>, String> {
        self.moved_s = step.now_s;
        self.merge.receive(from, collection, piece);
        while self.merge.is_ready() {
            self.merge.take(&mut self.staged, step).map_err(|overlap| overlap.to_string())?;
        }
        if !self.merge.is_finished() {
            return Ok(None);
        }
        if self.staged.tasks != self.expected {
            return Err("a collected sum covers other tasks than its ranks were given".into());
        }
        Ok(Some(std::mem::take(&mut self.staged)))
    }
}
