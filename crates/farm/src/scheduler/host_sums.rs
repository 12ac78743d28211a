//! What the coordinator knows of the sums that each host's ranks share.

use super::Step;
use crate::message::{Order, Ticket};
use crate::{ROOT, Rank, Task, TaskSet};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;

#[derive(Default)]
pub(super) struct HostSums {
    hosts: BTreeMap<usize, Host>,
    /// Sums are never numbered twice, so a rank that was given up can spoil none that still counts.
    pub last_number: u64,
}

#[derive(Default)]
struct Host {
    /// The living ones that share its memory.
    ranks: BTreeSet<Rank>,
    /// The sum that is being added to, and those that wait to be collected.
    open: Option<(u64, TaskSet)>,
    sealed: Vec<(u64, TaskSet)>,
    /// Results that wait their turn. The first is being added, if it `is_adding`.
    waiting: VecDeque<(Rank, Ticket, Task)>,
    is_adding: bool,
}

impl HostSums {
    pub fn after(last_number: u64) -> Self {
        Self { hosts: BTreeMap::new(), last_number }
    }

    pub fn join(&mut self, host: usize, rank: Rank) {
        self.hosts.entry(host).or_default().ranks.insert(rank);
    }

    /// Queues a result to be added, and returns whether its rank shares a sum.
    pub fn accept(&mut self, host: usize, result @ (rank, ..): (Rank, Ticket, Task)) -> bool {
        let host = self.hosts.get_mut(&host).filter(|it| it.ranks.contains(&rank));
        host.map(|host| host.waiting.push_back(result)).is_some()
    }

    pub fn start_additions<S>(&mut self, step: &mut Step<S>) {
        for host in self.hosts.values_mut().filter(|host| !host.is_adding) {
            let Some(&(rank, ticket, _)) = host.waiting.front() else { continue };
            self.last_number += u64::from(host.open.is_none());
            let host_sum = host.open.get_or_insert((self.last_number, TaskSet::default())).0;
            host.is_adding = true;
            step.send(rank, Order::Add { ticket, host_sum });
        }
    }

    /// Returns whether that addition was under way.
    pub fn added(&mut self, host: usize, ticket: Ticket) -> bool {
        let is_awaited = |host: &&mut Host| host.is_adding && host.waiting[0].1 == ticket;
        let Some(host) = self.hosts.get_mut(&host).filter(is_awaited) else { return false };
        if let Some(((.., task), (_, tasks))) = host.waiting.pop_front().zip(host.open.as_mut()) {
            tasks.insert(task);
        }
        host.is_adding = false;
        true
    }

    /// Whether any result is being added, whether any is yet to be, and whether any sum holds one.
    pub fn state(&self) -> [bool; 3] {
        self.hosts.values().fold([false; 3], |[adds, waits, holds], host| {
            let has_open = host.open.as_ref().is_some_and(|open| !open.1.is_empty());
            [
                adds || host.is_adding,
                waits || !host.waiting.is_empty(),
                holds || has_open || !host.sealed.is_empty(),
            ]
        })
    }

    /// Returns the tasks whose results go with a lost rank.
    pub fn lose<S>(&mut self, host: usize, rank: Rank, step: &mut Step<S>) -> Vec<Task> {
        let Some(host) = self.hosts.get_mut(&host) else { return Vec::new() };
        host.ranks.remove(&rank);
        let mut spoilt = Vec::new();
        if host.ranks.is_empty() || (host.is_adding && host.waiting[0].0 == rank) {
            host.is_adding = false;
            spoilt.extend(host.open.take());
        }
        if host.ranks.is_empty() {
            spoilt.append(&mut host.sealed);
        }
        spoilt.iter().for_each(|it| host.free(it.0, step));
        let waiting = host.waiting.iter().filter(|it| it.0 == rank).map(|it| it.2);
        let gone = spoilt.iter().flat_map(|it| it.1.iter()).chain(waiting).collect();
        host.waiting.retain(|it| it.0 != rank);
        gone
    }

    /// While nothing is being added: seals every sum, and names a rank to send each host's. The root
    /// takes its own host's at once, and those are forgotten here.
    pub fn seal(
        &mut self,
        is_leaving: impl Fn(Rank) -> bool,
    ) -> BTreeMap<Rank, Vec<(u64, TaskSet)>> {
        let of_host = |host: &mut Host| {
            host.sealed.extend(host.open.take());
            let sender = *host.ranks.iter().min_by_key(|&&rank| is_leaving(rank))?;
            let sums = if sender == ROOT { take(&mut host.sealed) } else { host.sealed.clone() };
            (!sums.is_empty()).then_some((sender, sums))
        };
        self.hosts.values_mut().filter_map(of_host).collect()
    }

    /// The sealed sums are in the total.
    pub fn release<S>(&mut self, step: &mut Step<S>) {
        for host in self.hosts.values_mut() {
            take(&mut host.sealed).into_iter().for_each(|it| host.free(it.0, step));
        }
    }
}

impl Host {
    /// Every rank is told, since any one may be dead and not yet missed.
    fn free<S>(&self, sum: u64, step: &mut Step<S>) {
        self.ranks.iter().for_each(|&rank| step.send(rank, Order::Free(sum)));
    }
}
