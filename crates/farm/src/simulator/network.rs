//! The simulated network: a full-duplex link from each host to its group's switch, and one from
//! each group to a spine. Switches never block.

use crate::{Channel, Rank};
use std::collections::{HashMap, HashSet};

pub struct Network {
    pub hosts: Vec<Host>,
    /// Of each group. One that is not listed has no limit.
    pub uplink_bytes_per_s: Vec<f64>,
    pub latency_s: f64,
    /// A message is held up by as much as this, at random; most by far less.
    pub longest_delay_s: f64,
}

#[derive(Clone, Copy)]
pub struct Host {
    pub link_bytes_per_s: f64,
    /// Between two of its own ranks.
    pub memory_bytes_per_s: f64,
    pub group: usize,
}

#[derive(Clone, Default)]
pub struct Traffic {
    pub bytes_between_hosts: usize,
    /// How long each host's link, and each group's, was busy in its busier direction.
    pub link_busy_s: Vec<f64>,
    pub uplink_busy_s: Vec<f64>,
}

/// Something that serves one request at a time, in turn.
#[derive(Clone, Copy, Default)]
pub(super) struct Queue {
    free_s: f64,
    pub busy_s: f64,
}

impl Queue {
    /// When a request that comes at `from_s` is done.
    pub fn serve(&mut self, from_s: f64, seconds: f64) -> f64 {
        self.busy_s += seconds;
        self.free_s = self.free_s.max(from_s) + seconds;
        self.free_s
    }
}

#[derive(Clone, Copy)]
pub(super) struct Load {
    pub channel: Channel,
    pub bytes: usize,
    /// How much of it is still on its way when it counts as there.
    pub trailing_share: f64,
}

pub(super) struct Wires<'a> {
    network: &'a Network,
    host_of: Vec<usize>,
    /// Outwards and inwards.
    links: Vec<[Queue; 2]>,
    uplinks: Vec<[Queue; 2]>,
    bytes_between_hosts: usize,
    last_arrival_s: HashMap<(Rank, Rank, Channel), f64>,
    cuts: HashSet<(Rank, Rank)>,
    random: fastrand::Rng,
}

impl<'a> Wires<'a> {
    pub fn new(network: &'a Network, host_of: Vec<usize>, seed: u64) -> Self {
        Self {
            network,
            host_of,
            links: vec![Default::default(); network.hosts.len()],
            uplinks: vec![Default::default(); network.uplink_bytes_per_s.len()],
            bytes_between_hosts: 0,
            last_arrival_s: HashMap::new(),
            cuts: HashSet::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn cut(&mut self, a: Rank, b: Rank) {
        self.cuts.extend([(a, b), (b, a)]);
    }

    pub fn traffic(&self) -> Traffic {
        let busy_s = |links: &[[Queue; 2]]| {
            links.iter().map(|[outwards, inwards]| outwards.busy_s.max(inwards.busy_s)).collect()
        };
        Traffic {
            bytes_between_hosts: self.bytes_between_hosts,
            link_busy_s: busy_s(&self.links),
            uplink_busy_s: busy_s(&self.uplinks),
        }
    }

    /// When a message sent at `sent_s` arrives, if it does. Control messages do not queue for links.
    pub fn carry(&mut self, sent_s: f64, from: Rank, to: Rank, load: Load) -> Option<f64> {
        if self.cuts.contains(&(from, to)) {
            return None;
        }
        let (Load { channel, bytes, trailing_share }, network) = (load, self.network);
        let (source, target) = (self.host_of[from], self.host_of[to]);
        let mut arrival_s = sent_s;
        if source == target {
            let memory_s = bytes as f64 / network.hosts[source].memory_bytes_per_s;
            arrival_s += (1.0 - trailing_share) * memory_s;
        } else if channel != Channel::Control {
            self.bytes_between_hosts += bytes;
            // It flows through all the links at once, from when the first is free.
            let start_s = sent_s.max(self.links[source][0].free_s);
            let mut cross = |link: &mut Queue, bytes_per_s: f64| {
                let seconds = bytes as f64 / bytes_per_s;
                arrival_s = arrival_s.max(link.serve(start_s, seconds) - trailing_share * seconds);
            };
            let is_far = network.hosts[source].group != network.hosts[target].group;
            for (direction, host) in [source, target].into_iter().enumerate() {
                let Host { link_bytes_per_s, group, .. } = network.hosts[host];
                cross(&mut self.links[host][direction], link_bytes_per_s);
                if let Some(uplink) = self.uplinks.get_mut(group).filter(|_| is_far) {
                    cross(&mut uplink[direction], network.uplink_bytes_per_s[group]);
                }
            }
        }
        arrival_s +=
            self.network.latency_s + self.network.longest_delay_s * self.random.f64().powi(8);
        let last_s = self.last_arrival_s.entry((from, to, channel)).or_default();
        *last_s = last_s.max(arrival_s);
        Some(*last_s)
    }
}
