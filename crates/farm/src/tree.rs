//! The tree up which sums merge and down which the input flows.
//!
//! By default it is built of chains, because a pipelined chain loads each link once while a rank with two
//! children has half the bandwidth for each. Ranks of a host form a chain, then the hosts of a
//! group, then the groups. The root has a single child, so one sum crosses its link.

use crate::{ROOT, Rank};
use std::collections::{BTreeMap, BTreeSet};

/// Each hop delays the first piece, so a longer line is cut into chains whose heads form another.
const LONGEST_CHAIN: usize = 16;

/// Nothing in the protocol depends on the shape, so each is as safe as the others.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    /// Every rank is the root's child.
    Flat,
    Binomial,
    /// Two children each, below the root's one.
    Binary,
    /// One line through all ranks.
    Chain,
    /// Chains of a host's ranks, of a group's hosts, and of the groups.
    #[default]
    Hierarchical,
}

impl Shape {
    pub const ALL: [Self; 5] =
        [Self::Hierarchical, Self::Chain, Self::Binary, Self::Binomial, Self::Flat];
}

#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub group: usize,
    pub host: usize,
}

#[derive(Default)]
pub struct Tree {
    parents: BTreeMap<Rank, Rank>,
}

impl Tree {
    /// Joins `members`, which exclude the root. Relays come first on their host, and their hosts
    /// first in their group, where the traffic is.
    pub fn new(
        shape: Shape,
        locations: &[Location],
        members: &[Rank],
        is_relay: impl Fn(Rank) -> bool,
    ) -> Self {
        let relay_hosts: BTreeSet<usize> = members
            .iter()
            .filter(|&&rank| is_relay(rank))
            .map(|&rank| locations[rank].host)
            .collect();
        let home = locations[ROOT];
        let mut heads = members.to_vec();
        heads.sort_by_key(|&rank| {
            let Location { group, host } = locations[rank];
            let host_order = (host != home.host, !relay_hosts.contains(&host), host);
            (group != home.group, group, host_order, !is_relay(rank), rank)
        });
        let above: fn(usize) -> usize = match shape {
            Shape::Flat => |_| 0,
            Shape::Binomial => |position| position & (position - 1),
            Shape::Binary => |position| position / 2,
            Shape::Chain => |position| position - 1,
            Shape::Hierarchical => return Self::of_chains(locations, heads),
        };
        heads.insert(0, ROOT);
        Self { parents: (1..heads.len()).map(|at| (heads[at], heads[above(at)])).collect() }
    }

    fn of_chains(locations: &[Location], mut heads: Vec<Rank>) -> Self {
        let mut tree = Self::default();
        let levels: [fn(Location) -> usize; 3] = [|place| place.host, |place| place.group, |_| 0];
        for level in levels {
            heads = heads
                .chunk_by(|&a, &b| level(locations[a]) == level(locations[b]))
                .map(|line| tree.chain(line))
                .collect();
        }
        tree.parents.extend(heads.iter().map(|&head| (head, ROOT)));
        tree
    }

    /// Every member is the root's child.
    pub(crate) fn star(members: &[Rank]) -> Self {
        Self { parents: members.iter().map(|&rank| (rank, ROOT)).collect() }
    }

    /// Links `line` and returns its head.
    fn chain(&mut self, line: &[Rank]) -> Rank {
        if line.len() > LONGEST_CHAIN {
            let heads: Vec<Rank> =
                line.chunks(LONGEST_CHAIN).map(|part| self.chain(part)).collect();
            return self.chain(&heads);
        }
        self.parents.extend(line.windows(2).map(|pair| (pair[1], pair[0])));
        line[0]
    }

    /// Each member, with its parent.
    pub fn edges(&self) -> impl Iterator<Item = (Rank, Rank)> + '_ {
        self.parents.iter().map(|(&child, &parent)| (child, parent))
    }

    pub fn children(&self) -> BTreeMap<Rank, Vec<Rank>> {
        let mut children = BTreeMap::<Rank, Vec<Rank>>::new();
        self.edges().for_each(|(child, parent)| children.entry(parent).or_default().push(child));
        children
    }

    /// The most hops from any member to the root.
    pub fn depth(&self) -> usize {
        let hops = |rank| std::iter::successors(Some(rank), |&r| self.parents.get(r)).count() - 1;
        self.parents.keys().map(hops).max().unwrap_or(0)
    }

    /// Takes `rank` out, and returns its children with their new parent.
    pub(crate) fn remove(&mut self, rank: Rank) -> Vec<(Rank, Rank)> {
        let Some(above) = self.parents.remove(&rank) else { return Vec::new() };
        let orphans = self.parents.iter_mut().filter(|(_, parent)| **parent == rank);
        orphans
            .map(|(&child, parent)| {
                *parent = above;
                (child, above)
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_sum_leaves_each_host_and_each_group() {
        // Ranks are dealt round the hosts, and hosts round the groups, so no order is given.
        let locations: Vec<Location> =
            (0..1000).map(|rank| Location { host: rank % 120, group: rank % 120 % 5 }).collect();
        let members: Vec<Rank> = (1..1000).collect();
        let tree = Tree::new(Shape::Hierarchical, &locations, &members, |_| false);
        let crossing = |level: fn(Location) -> usize| {
            tree.edges().filter(|&(a, b)| level(locations[a]) != level(locations[b])).count()
        };
        assert_eq!(tree.edges().count(), 999);
        assert_eq!((crossing(|p| p.host), crossing(|p| p.group)), (119, 4));
        assert_eq!(tree.children()[&ROOT].len(), 1);
        assert!(tree.depth() < 32, "{}", tree.depth());
    }

    #[test]
    fn each_shape_has_its_depth() {
        let locations: Vec<Location> = (0..32).map(|host| Location { host, group: 0 }).collect();
        let members: Vec<Rank> = (1..32).collect();
        let depths =
            Shape::ALL.map(|shape| Tree::new(shape, &locations, &members, |_| false).depth());
        assert_eq!(depths, [16, 31, 5, 5, 1]);
    }

    #[test]
    fn a_relay_heads_its_group() {
        let locations: Vec<Location> = (0..5).map(|host| Location { host, group: 0 }).collect();
        let tree = Tree::new(Shape::Hierarchical, &locations, &[1, 2, 3, 4], |rank| rank == 3);
        assert_eq!(tree.edges().collect::<Vec<_>>(), [(1, 3), (2, 1), (3, 0), (4, 2)]);
    }
}
