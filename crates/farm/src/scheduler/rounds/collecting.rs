//! Brings the sums of the ranks and of the hosts into the total, and saves that.

use super::{RoundState, Saving};
use crate::message::Order;
use crate::scheduler::collection::Collection;
use crate::scheduler::peer::Peer;
use crate::scheduler::{Action, Step};
use crate::sum::Partial;
use crate::tree::Tree;
use crate::{Ending, ROOT, Rank, Sum, TaskSet};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

impl<S: Sum> RoundState<S> {
    pub(super) fn abort_collection(&mut self, step: &mut Step<S>) {
        let members = self.collection.take().into_iter().flat_map(|collection| collection.members);
        members.for_each(|rank| step.send(rank, Order::Abort));
    }

    pub(super) fn start_collection(&mut self, peers: &[Peer], step: &mut Step<S>) {
        let mut expected = TaskSet::default();
        for held in self.held.values_mut() {
            held.sealed.include(&take(&mut held.open));
            expected.include(&held.sealed);
        }
        let mut senders = BTreeMap::<Rank, (Vec<u64>, TaskSet)>::new();
        for (rank, sums) in self.host_sums.seal(|rank| peers[rank].leaving) {
            for (host_sum, tasks) in sums {
                if rank == ROOT {
                    self.storing.push_back(None);
                    self.unsaved = true;
                    step.act(Action::StoreHostSum {
                        host_sum,
                        tasks,
                        pieces: self.round.pieces.max(1),
                    });
                } else {
                    let own = senders.entry(rank).or_default();
                    own.0.push(host_sum);
                    own.1.include(&tasks);
                    expected.include(&tasks);
                }
            }
        }
        let mut members: BTreeSet<Rank> = self.held.keys().chain(senders.keys()).copied().collect();
        if members.is_empty() {
            return self.end_collection(step);
        }
        let tree = if self.tree_stalled {
            Tree::star(&Vec::from_iter(members))
        } else {
            let is_relay = |rank: Rank| self.slots[rank] == Some(0);
            let present = |rank: Rank| !peers[rank].lost && !peers[rank].leaving;
            members.extend((1..peers.len()).filter(|&rank| is_relay(rank) && present(rank)));
            Tree::new(self.round.sum_shape, &self.locations, &Vec::from_iter(members), is_relay)
        };
        self.counters.collection += 1;
        let number = self.counters.collection;
        self.collection =
            Some(Collection::start(number, &tree, expected, senders, &self.round, step));
    }

    pub(super) fn receive_piece(
        &mut self,
        from: Rank,
        number: u64,
        piece: Partial<S>,
        step: &mut Step<S>,
    ) {
        let Some(collection) = &mut self.collection else { return };
        match collection.receive(from, number, piece, step) {
            Ok(None) => {}
            Ok(Some(whole)) => {
                collection.members.iter().for_each(|&rank| step.send(rank, Order::Release));
                self.collection = None;
                self.held.values_mut().for_each(|held| held.sealed = TaskSet::default());
                self.held.retain(|_, held| !held.open.is_empty());
                self.host_sums.release(step);
                self.store(None, whole, step);
                self.end_collection(step);
            }
            Err(reason) => {
                self.collection = None;
                self.held.clear();
                self.host_sums.release(step);
                self.halt(Ending::Broken(reason), step);
            }
        }
    }

    fn end_collection(&mut self, step: &mut Step<S>) {
        if self.saving == Saving::Collecting {
            self.write_checkpoint(step);
        }
    }

    /// Whether any sum waits to be collected.
    pub(super) fn holds_sums(&self) -> bool {
        !self.held.is_empty() || self.host_sums.state()[2]
    }

    pub(super) fn write_checkpoint(&mut self, step: &mut Step<S>) {
        self.saving = Saving::Idle;
        if take(&mut self.unsaved) {
            self.saving = Saving::Writing;
            step.act(Action::Checkpoint);
        }
    }
}
