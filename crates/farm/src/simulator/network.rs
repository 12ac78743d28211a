//! The simulated network: a full-duplex link from each host to a switch that never blocks.

use crate::{Channel, Rank};
use std::collections::{HashMap, HashSet};

pub struct Network {
    pub hosts: Vec<Host>,
    pub latency_s: f64,
    /// A message is held up by as much as this, at random; most by far less.
    pub longest_delay_s: f64,
}

#[derive(Clone, Copy)]
pub struct Host {
    pub link_bytes_per_s: f64,
    /// Between two of its own ranks.
    pub memory_bytes_per_s: f64,
}

pub(super) struct Wires<'a> {
    network: &'a Network,
    host_of: Vec<usize>,
    /// When each host's link is next free, outwards and inwards.
    free_s: Vec<[f64; 2]>,
    last_arrival_s: HashMap<(Rank, Rank, Channel), f64>,
    cuts: HashSet<(Rank, Rank)>,
    random: fastrand::Rng,
}

impl<'a> Wires<'a> {
    pub fn new(network: &'a Network, host_of: Vec<usize>, seed: u64) -> Self {
        Self {
            network,
            host_of,
            free_s: vec![[0.0; 2]; network.hosts.len()],
            last_arrival_s: HashMap::new(),
            cuts: HashSet::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn cut(&mut self, a: Rank, b: Rank) {
        self.cuts.extend([(a, b), (b, a)]);
    }

    /// When a message sent now arrives, if it does. Cargo queues for links; notes slip past.
    pub fn carry(
        &mut self,
        now_s: f64,
        from: Rank,
        to: Rank,
        channel: Channel,
        bytes: usize,
    ) -> Option<f64> {
        if self.cuts.contains(&(from, to)) {
            return None;
        }
        let (source, target, hosts) = (self.host_of[from], self.host_of[to], &self.network.hosts);
        let mut arrival_s = now_s;
        if source == target {
            arrival_s += bytes as f64 / hosts[source].memory_bytes_per_s;
        } else if channel == Channel::Cargo {
            let [out_s, in_s] = [source, target].map(|h| bytes as f64 / hosts[h].link_bytes_per_s);
            let start_s = now_s.max(self.free_s[source][0]);
            self.free_s[source][0] = start_s + out_s;
            self.free_s[target][1] = start_s.max(self.free_s[target][1]) + in_s;
            arrival_s = self.free_s[source][0].max(self.free_s[target][1]);
        }
        arrival_s +=
            self.network.latency_s + self.network.longest_delay_s * self.random.f64().powi(8);
        let last_s = self.last_arrival_s.entry((from, to, channel)).or_default();
        *last_s = last_s.max(arrival_s);
        Some(*last_s)
    }
}
