//! Adds the children's sums a piece at a time, so that a relay holds only a few pieces of each.

use super::Step;
use crate::message::Control;
use crate::sum::{Overlap, Partial};
use crate::{Rank, Sum};
use std::collections::{BTreeMap, VecDeque};

/// How many pieces, or chunks of input, may be on their way over one link.
pub(super) const WINDOW: usize = 16;

pub(super) struct Merge<S> {
    pub collection: u64,
    pieces: usize,
    /// Pieces merged so far.
    pub merged: usize,
    waiting: BTreeMap<Rank, VecDeque<Partial<S>>>,
}

impl<S: Sum> Merge<S> {
    pub fn start(collection: u64, pieces: usize, children: &[Rank], step: &mut Step<S>) -> Self {
        let waiting = children.iter().map(|&child| (child, VecDeque::new())).collect();
        let merge = Self { collection, pieces, merged: 0, waiting };
        merge.give_credit(step);
        merge
    }

    pub fn receive(&mut self, from: Rank, collection: u64, piece: Partial<S>) {
        if collection == self.collection
            && let Some(queue) = self.waiting.get_mut(&from)
        {
            queue.push_back(piece);
        }
    }

    pub fn is_finished(&self) -> bool {
        self.merged == self.pieces
    }

    /// Whether every child has sent the next piece.
    pub fn is_ready(&self) -> bool {
        !self.is_finished() && self.waiting.values().all(|queue| !queue.is_empty())
    }

    /// Adds the children's next piece to `sum`.
    pub fn take(&mut self, sum: &mut Partial<S>, step: &mut Step<S>) -> Result<(), Overlap> {
        self.waiting.values_mut().filter_map(VecDeque::pop_front).try_for_each(|p| sum.merge(p))?;
        self.merged += 1;
        let stride = WINDOW / 4;
        if self.merged.is_multiple_of(stride) && self.merged - stride + WINDOW < self.pieces {
            self.give_credit(step);
        }
        Ok(())
    }

    fn give_credit(&self, step: &mut Step<S>) {
        for &child in self.waiting.keys() {
            let until = self.merged + WINDOW;
            step.send(child, Control::Credit { collection: self.collection, until });
        }
    }
}
