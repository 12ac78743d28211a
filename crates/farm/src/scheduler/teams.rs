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
    pub on_gpus: BTreeSet<Rank>,
    /// The member that last failed each leader's task.
    pub culprits: BTreeMap<Rank, Rank>,
    /// Ranks that failed a task, and join a team only if none can be made without them.
    suspects: BTreeSet<Rank>,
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
        self.suspects.remove(&rank);
    }

    /// Whether a team can be made of free ranks and of the rest of this one's.
    pub fn can_spare(&self, rank: Rank, size: TeamSize) -> bool {
        let others = self.leader_of(rank).map(|leader| self.led_by(leader).len() - 1);
        let free = self.free_on(self.on_gpus.contains(&rank));
        let needed = if self.members.len() == 1 { size.fewest } else { size.wanted };
        others.is_some_and(|others| others + free.len() >= needed)
    }

    pub fn set_aside(&mut self, rank: Rank) {
        self.remove(rank);
        self.suspects.insert(rank);
    }

    /// The fault was the task's.
    pub fn clear_suspects(&mut self) {
        self.free.append(&mut self.suspects);
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Whether any rank might yet join a team.
    pub fn has_candidates(&self) -> bool {
        !self.free.is_empty() || (self.is_empty() && !self.suspects.is_empty())
    }

    /// Whether the free ranks would make a team if they were all of one kind.
    pub fn are_kept_apart(&self, size: TeamSize) -> bool {
        !size.divide(self.free.len(), self.is_empty()).is_empty()
    }

    fn free_on(&self, gpus: bool) -> Vec<Rank> {
        self.free.iter().copied().filter(|it| self.on_gpus.contains(it) == gpus).collect()
    }

    /// Makes teams of free ranks that are alike and lie close together, and returns their leaders.
    pub fn form(&mut self, size: TeamSize, locations: &[Location]) -> Vec<Rank> {
        let mut leaders = Vec::new();
        for (is_last_resort, takes_suspects) in [(false, false), (true, false), (true, true)] {
            if takes_suspects && self.members.is_empty() {
                self.clear_suspects();
            }
            for gpus in [true, false] {
                let ranks = self.free_on(gpus);
                let sizes = size.divide(ranks.len(), is_last_resort && self.members.is_empty());
                leaders.extend(self.form_of(ranks, sizes, locations));
            }
        }
        leaders
    }

    fn form_of(
        &mut self,
        mut ranks: Vec<Rank>,
        sizes: Vec<usize>,
        locations: &[Location],
    ) -> Vec<Rank> {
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

#[cfg(test)]
mod tests {
    use super::*;

    const PAIRS: TeamSize = TeamSize { wanted: 2, fewest: 2, takes_more: false };
    const HERE: [Location; 4] = [Location { host: 0, group: 0 }; 4];

    #[test]
    fn gpus_and_cpus_make_teams_apart() {
        let mut teams =
            Teams { free: (0..4).collect(), on_gpus: [0, 2].into(), ..Teams::default() };
        teams.form(PAIRS, &HERE);
        assert_eq!([teams.led_by(0), teams.led_by(1)], [[0, 2], [1, 3]]);
    }

    #[test]
    fn a_member_that_fails_gives_way_to_a_spare_until_it_is_needed() {
        let mut teams = Teams { free: (0..3).collect(), ..Teams::default() };
        teams.form(PAIRS, &HERE);
        assert!(teams.can_spare(1, PAIRS));
        teams.set_aside(1);
        teams.form(PAIRS, &HERE);
        assert!(teams.led_by(0) == [0, 2] && !teams.can_spare(2, PAIRS));
        teams.remove(2);
        teams.form(PAIRS, &HERE);
        assert_eq!(teams.led_by(0), [0, 1]);
    }
}
