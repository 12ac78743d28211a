//! Measures the network: its groups, each host's link, and each level.

use crate::groups::{Grouping, NEAR_RATE, Pair, Sample, infer};
use crate::levels::{Curve, flow_bytes, measure_level};
use crate::median;
use crate::transfers::{Partner, Transfer, time_flows};
use anyhow::Result;
use echolith_farm::Rank;
use echolith_mpi::Peers;
use echolith_planner::{Cluster, Group, Host};
use std::collections::{BTreeMap, BTreeSet};

/// Up to this many hosts, pairs take turns, so that none disturbs another.
const MOST_HOSTS_IN_TURN: usize = 8;
/// An uplink that carries more of its hosts' rates than this has shown no limit of its own.
const UNHINDERED: f64 = 0.8;

#[derive(Default)]
pub struct Measurements {
    pub cluster: Cluster,
    /// For each level that there is, in the order of [`echolith_planner::Network::levels`].
    pub curves: Vec<Curve>,
    /// By the hosts' locations in the cluster.
    pub samples: BTreeMap<Pair, Sample>,
}

/// All ranks call this, with the hosts in the order of their first ranks.
pub fn measure_network(peers: Peers, mut hosts: Vec<Host>) -> Result<Measurements> {
    let ranks_on = |host: &Host| -> Vec<Rank> {
        (0..peers.hosts.len()).filter(|&rank| peers.hosts[rank] == host.name).collect()
    };
    let ranks: Vec<Vec<Rank>> = hosts.iter().map(ranks_on).collect();
    let leaders = |&(a, b): &Pair| (ranks[a][0], ranks[b][0]);
    let machines: BTreeSet<_> = hosts.iter().map(|host| &host.machine).collect();
    let shares_cores = machines.len() < hosts.len();
    let at_once = if hosts.len() <= MOST_HOSTS_IN_TURN { 1 } else { usize::MAX };
    // Where hosts share cores, a round trip depends on which core each happens to have.
    let Grouping { groups, samples } = infer(hosts.len(), !shares_cores, |pairs| {
        let pairs: Vec<_> = pairs.iter().map(leaders).collect();
        let turns = pairs.chunks(at_once).map(|pairs| Partner::in_pairs(peers, pairs, sample));
        Ok(turns.collect::<Result<Vec<_>>>()?.concat())
    })?;

    // A pair is as fast as its slower end.
    let mut links = vec![0.0_f64; hosts.len()];
    for (&(a, b), sample) in &samples {
        [a, b].into_iter().for_each(|host| links[host] = links[host].max(sample.bytes_per_s));
    }
    let mut group_of = vec![0; hosts.len()];
    for (index, group) in groups.iter().enumerate() {
        group.iter().for_each(|&host| group_of[host] = index);
    }

    let typical_link = |group: &Vec<usize>| median(group.iter().map(|&host| links[host]));
    let typical_links: Vec<f64> = groups.iter().map(typical_link).collect();
    let is_sound = |host: &usize| links[*host] >= NEAR_RATE * typical_links[group_of[*host]];

    let (mut cluster, mut curves) = (Cluster::default(), Vec::new());
    if let Some(ranks) = ranks.iter().find(|ranks| ranks.len() > 1) {
        let (level, curve) = measure_level(peers, (ranks[0], ranks[1]), &ranks[1..])?;
        cluster.network.within_host = Some(level);
        curves.push(curve);
    }
    for is_far in [false, true] {
        let is_of_level = |&(a, b): &Pair| {
            a != b && is_sound(&a) && is_sound(&b) && (group_of[a] != group_of[b]) == is_far
        };
        let mut pairs: Vec<Pair> = samples.keys().copied().filter(is_of_level).collect();
        pairs.sort_by(|a, b| samples[a].bytes_per_s.total_cmp(&samples[b].bytes_per_s));
        let Some(typical) = pairs.get(pairs.len() / 2) else { continue };
        let crowd = (0..hosts.len()).filter(|&host| is_of_level(&(typical.0, host)));
        let crowd: Vec<Rank> = crowd.map(|host| ranks[host][0]).collect();
        let (level, curve) = measure_level(peers, leaders(typical), &crowd)?;
        let network = &mut cluster.network;
        *if is_far { &mut network.between_groups } else { &mut network.within_group } = Some(level);
        curves.push(curve);
    }

    // Each group sends to the next with all its hosts, and is as fast as the slower of the two.
    let mut uplinks = vec![0.0_f64; groups.len()];
    if let Some(far) = cluster.network.between_groups {
        for from in 0..if groups.len() == 2 { 1 } else { groups.len() } {
            let to = (from + 1) % groups.len();
            let [senders, receivers] =
                [from, to].map(|at| groups[at].iter().copied().filter(is_sound));
            let flows: Vec<_> = senders.zip(receivers).map(|pair| leaders(&pair)).collect();
            let bytes = flow_bytes(far.bytes_per_s, flows.len().clamp(1, 2));
            let mut rate = time_flows(peers, &flows, bytes)?;
            if rate > UNHINDERED * typical_links[from].min(typical_links[to]) * flows.len() as f64 {
                rate = f64::INFINITY;
            }
            [from, to].into_iter().for_each(|group| uplinks[group] = uplinks[group].max(rate));
        }
    }
    cluster.groups = (groups.iter().zip(uplinks).zip(1..))
        .map(|((members, uplink), number)| Group {
            name: format!("group {number}"),
            hosts: members.iter().map(|&host| hosts[host].name.clone()).collect(),
            uplink_bytes_per_s: uplink.is_normal().then_some(uplink),
        })
        .collect();
    // The level's rate rests on many more transfers, so it stands for every link that is like it.
    let level_rate = cluster.network.within_group.map_or(0.0, |level| level.bytes_per_s);
    for (host, link) in hosts.iter_mut().zip(links).filter(|&(_, link)| link > 0.0) {
        let is_typical = (UNHINDERED..UNHINDERED.recip()).contains(&(link / level_rate));
        host.link_bytes_per_s = Some(if is_typical { level_rate } else { link });
    }
    Ok(Measurements { cluster: Cluster { hosts, ..cluster }, curves, samples })
}

fn sample(partner: &mut Partner) -> Result<Sample> {
    let round_trip_s = partner.time(Transfer::of(16, 30))?.fastest_s;
    let (bytes, seconds) = partner.steady_transfer()?;
    Ok(Sample { bytes_per_s: bytes as f64 / seconds, round_trip_s })
}
