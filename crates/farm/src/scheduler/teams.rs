//! Which ranks run a task together. To the queue, a team is its first rank, with one slot.

use crate::tree::Location;
use crate::{Rank, TeamSize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Teams {
    /// The members of each, by the first.
    members: BTreeMap<Rank, Vec<Rank>>,
    /// Ranks that are ready, and in none.
    pub free: BTreeSet<Rank>,
}

impl Teams {
    /// Empty for a rank that leads no team.
    pub fn led_by(&self, rank: Rank) -> &[Rank] {
        self.members.get(&rank).map_or(&[], Vec::as_slice)
    }

    /// The ranks that run what `rank` is given.
    pub fn with(&self, rank: Rank) -> Vec<Rank> {
        self.members.get(&rank).map_or(vec![rank], Vec::clone)
    }

    pub fn leader_of(&self, rank: Rank) -> Option<Rank> {
        self.members.iter().find(|(_, members)| members.contains(&rank)).map(|it| *it.0)
    }

    /// Takes a rank out for good, and frees the others of its team.
    pub fn remove(&mut self, rank: Rank) {
        let team = self.leader_of(rank).and_then(|leader| self.members.remove(&leader));
        self.free.extend(team.into_iter().flatten());
        self.free.remove(&rank);
    }

    /// Makes teams of free ranks that lie close together, and returns their leaders.
    pub fn form(&mut self, size: TeamSize, locations: &[Location]) -> Vec<Rank> {
        let sizes = size.divide(self.free.len(), self.members.is_empty());
        let mut ranks = Vec::from_iter(self.free.iter().copied().filter(|_| !sizes.is_empty()));
        ranks.sort_by_key(|&rank| (locations[rank].group, locations[rank].host));
        let mut form = |count: usize| {
            let team: Vec<_> = ranks.drain(..count).collect();
            team.iter().for_each(|rank| _ = self.free.remove(rank));
            let leader = team[0];
            self.members.insert(leader, team);
            leader
        };
        sizes.into_iter().map(&mut form).collect()
    }
}
