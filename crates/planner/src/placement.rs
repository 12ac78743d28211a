//! Ranks on the hosts of a cluster, with a default for all that its file leaves out.

use crate::cluster::MOST_HOSTS;
use crate::{Cluster, Host, Level};
use anyhow::{Result, ensure};
use echolith_farm::{Location, Rank};
use std::collections::BTreeMap;

/// Assumed of a level that the file does not describe: shared memory, and TCP on 10 GbE.
const WITHIN_HOST: (f64, f64) = (1e-6, 4e9);
const BETWEEN_HOSTS: (f64, f64) = (30e-6, 1.17e9);
/// Two hosts that are this much slower across groups than within one are held back by an uplink.
const THROTTLED: f64 = 0.8;

#[derive(Clone, Debug)]
pub struct Placement {
    /// Each rank's index in `sites`.
    pub ranks: Vec<usize>,
    pub sites: Vec<Site>,
    /// Of each group; infinite if it sets no limit.
    pub uplink_bytes_per_s: Vec<f64>,
    /// Of each computer.
    pub cores: Vec<usize>,
    pub storage_bytes_per_s: f64,
    pub(crate) polling_share: f64,
    /// Within a host, within a group and between groups.
    levels: [Level; 3],
}

/// A host that has ranks.
#[derive(Clone, Debug)]
pub struct Site {
    pub host: Host,
    pub ranks: usize,
    pub group: usize,
    pub computer: usize,
    pub link_bytes_per_s: f64,
}

impl Placement {
    /// A job that runs, given each rank's host.
    pub fn of_names(cluster: &Cluster, names: &[String]) -> Result<Self> {
        let (mut numbers, mut hosts) = (BTreeMap::new(), Vec::new());
        let rank_info = |name| {
            *numbers.entry(name).or_insert_with(|| {
                let known = cluster.host_named(name).cloned().unwrap_or_default();
                hosts.push(Host { name: name.into(), ..known });
                hosts.len() - 1
            })
        };
        let ranks = names.iter().map(String::as_str).map(rank_info).collect();
        let names: Vec<String> = hosts.iter().map(|host| host.name.clone()).collect();
        Ok(Self::new(cluster, hosts, &cluster.groups_of(&names)?, ranks))
    }

    /// A job on the first `nodes` hosts. If the file has fewer, its last host is repeated, in new
    /// groups like the last one. The ranks go to the hosts in turn, or else as the file says.
    pub fn planned(cluster: &Cluster, nodes: Option<usize>, ranks: Option<usize>) -> Result<Self> {
        let mut hosts = cluster.hosts.clone();
        ensure!(
            !hosts.is_empty(),
            "the cluster file has no [[host]]; `echolith probe` writes them"
        );
        let nodes = nodes.unwrap_or(hosts.len()).min(ranks.unwrap_or(usize::MAX));
        let names: Vec<String> = hosts.iter().map(|host| host.name.clone()).collect();
        let mut groups = cluster.groups_of(&names)?;
        let (last, last_group) = (hosts[hosts.len() - 1].clone(), groups[hosts.len() - 1]);
        let has_uplink = |group: &crate::Group| group.uplink_bytes_per_s.is_some();
        let has_leaves = groups.iter().any(|&group| group != last_group)
            || cluster.groups.get(last_group).is_some_and(has_uplink);
        let leaf_size = groups.iter().filter(|&&group| group == last_group).count();
        for extra in 0..nodes.saturating_sub(hosts.len()) {
            let name = format!("{}+{}", last.name, extra + 1);
            hosts.push(Host { name, machine: None, ..last.clone() });
            let new_group = cluster.groups.len() + 1 + extra / leaf_size;
            groups.push(if has_leaves { new_group } else { last_group });
        }
        hosts.truncate(nodes);
        let each = |site: usize| hosts[site].ranks.unwrap_or(1);
        let count = ranks.unwrap_or_else(|| (0..nodes).map(each).sum());
        ensure!(count <= MOST_HOSTS, "that makes {count} ranks, and the limit is {MOST_HOSTS}");
        let ranks = match ranks {
            Some(ranks) => (0..ranks).map(|rank| rank % nodes).collect(),
            None => (0..nodes).flat_map(|site| std::iter::repeat_n(site, each(site))).collect(),
        };
        let mut placement = Self::new(cluster, hosts, &groups, ranks);
        let like_the_last = placement.uplink_bytes_per_s[last_group];
        placement.uplink_bytes_per_s[cluster.groups.len() + 1..].fill(like_the_last);
        Ok(placement)
    }

    fn new(cluster: &Cluster, hosts: Vec<Host>, groups: &[usize], ranks: Vec<usize>) -> Self {
        let assumed =
            |(latency_s, bytes_per_s)| Level { latency_s, bytes_per_s, ..Level::default() };
        let network = &cluster.network;
        let near =
            network.within_group.or(network.between_groups).unwrap_or(assumed(BETWEEN_HOSTS));
        let far = network.between_groups.unwrap_or(near);
        let is_throttled = far.bytes_per_s < THROTTLED * near.bytes_per_s;
        let uplink = |group: usize| {
            let given = cluster.groups.get(group).and_then(|group| group.uplink_bytes_per_s);
            given.unwrap_or(if is_throttled { far.bytes_per_s } else { f64::INFINITY })
        };
        let last_group = groups.iter().copied().fold(cluster.groups.len(), usize::max);

        let (mut machines, mut cores) = (BTreeMap::new(), Vec::new());
        let mut counts = vec![0; hosts.len()];
        ranks.iter().for_each(|&site| counts[site] += 1);
        let site = |((host, &group), ranks): ((Host, &usize), usize)| {
            let mut computer = cores.len();
            if let Some(machine) = &host.machine {
                computer = *machines.entry(machine.clone()).or_insert(computer);
            }
            if computer == cores.len() {
                cores.push(host.cores.unwrap_or(ranks));
            }
            let link_bytes_per_s = host.link_bytes_per_s.unwrap_or(near.bytes_per_s);
            Site { host, ranks, group, computer, link_bytes_per_s }
        };
        Self {
            sites: hosts.into_iter().zip(groups).zip(counts).map(site).collect(),
            ranks,
            uplink_bytes_per_s: (0..=last_group).map(uplink).collect(),
            cores,
            storage_bytes_per_s: cluster.storage_bytes_per_s.unwrap_or(f64::INFINITY),
            polling_share: cluster.mpi_polling_share.unwrap_or(0.0),
            levels: [network.within_host.unwrap_or(assumed(WITHIN_HOST)), near, far],
        }
    }

    /// The same with every link between hosts `factor` times as fast.
    pub fn with_faster_links(mut self, factor: f64) -> Self {
        self.sites.iter_mut().for_each(|site| site.link_bytes_per_s *= factor);
        self.uplink_bytes_per_s.iter_mut().for_each(|rate| *rate *= factor);
        self
    }

    pub fn site(&self, rank: Rank) -> &Site {
        &self.sites[self.ranks[rank]]
    }

    pub fn locations(&self) -> Vec<Location> {
        self.ranks.iter().map(|&host| Location { host, group: self.sites[host].group }).collect()
    }

    /// Each computer's ranks.
    pub fn ranks_by_computer(&self) -> Vec<usize> {
        let mut ranks_by_computer = vec![0; self.cores.len()];
        self.sites.iter().for_each(|site| ranks_by_computer[site.computer] += site.ranks);
        ranks_by_computer
    }

    pub(crate) fn within_host(&self) -> &Level {
        &self.levels[0]
    }

    pub(crate) fn within_group(&self) -> &Level {
        &self.levels[1]
    }

    /// The level that joins two ranks, and the rate of one transfer between them.
    pub(crate) fn path(&self, a: Rank, b: Rank) -> (&Level, f64) {
        let (one, other) = (self.site(a), self.site(b));
        let bytes_per_s = one.link_bytes_per_s.min(other.link_bytes_per_s);
        if self.ranks[a] == self.ranks[b] {
            (&self.levels[0], self.levels[0].bytes_per_s)
        } else if one.group == other.group {
            (&self.levels[1], bytes_per_s)
        } else {
            let uplinks = [one, other].map(|site| self.uplink_bytes_per_s[site.group]);
            (&self.levels[2], uplinks.into_iter().fold(bytes_per_s, f64::min))
        }
    }

    /// The share of a link's rate that is left with so many senders to it, and receivers from it,
    /// for messages of `bytes`. Traffic in both directions hinders those whose handshakes it delays.
    pub(crate) fn link_share(&self, senders: usize, receivers: usize, bytes: f64) -> f64 {
        let level = self.within_group();
        let is_hindered = senders.min(receivers) > 0 && level.needs_handshake(bytes);
        let shares =
            [level.many_to_one.filter(|_| senders > 1), level.both_ways.filter(|_| is_hindered)];
        shares.into_iter().flatten().fold(1.0, f64::min)
    }

    /// How long an idle link takes to save up its burst.
    pub fn recovery_s(&self) -> f64 {
        let links = self.sites.iter().map(|site| site.link_bytes_per_s);
        let slowest = links.chain(self.uplink_bytes_per_s.iter().copied()).fold(f64::MAX, f64::min);
        if self.sites.len() > 1 { self.within_group().burst_bytes / slowest } else { 0.0 }
    }
}

impl Site {
    /// For one core to add or copy a byte, when it works on `working_bytes` in all.
    pub(crate) fn seconds_per_byte(&self, working_bytes: f64) -> f64 {
        let Host { cache_bytes, sum_bytes_per_s: rates, memory_bytes_per_s, .. } = &self.host;
        let level = cache_bytes.iter().take_while(|&&bytes| bytes < working_bytes).count();
        let rate = rates.get(level).or(rates.last()).or(memory_bytes_per_s.as_ref());
        rate.unwrap_or(&WITHIN_HOST.1).recip()
    }
}
