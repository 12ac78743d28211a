//! What it takes for each rank to send a block to each other.

use crate::Placement;
use echolith_farm::ROOT;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exchange {
    /// Every block is sent at once.
    Flat,
    /// A step for each other rank, in which all send and receive one block.
    Pairwise,
    /// Bruck's: a step for each binary digit of the distance, with half of all blocks.
    Bruck,
    /// As flat, but the ranks of a host read each other's buffers.
    SharedMemory,
}

impl Exchange {
    pub fn name(self) -> &'static str {
        match self {
            Self::Flat => "flat",
            Self::Pairwise => "pairwise",
            Self::Bruck => "Bruck",
            Self::SharedMemory => "shared memory + flat",
        }
    }
}

impl Placement {
    /// Every algorithm with its time, fastest first.
    pub fn exchanges(&self, block_bytes: usize) -> Vec<(Exchange, f64)> {
        let (ranks, block) = (self.ranks.len(), block_bytes as f64);
        let (site, others) = (self.site(ROOT), (ranks - 1) as f64);
        let crowding = (self.ranks_by_computer()[site.computer] as f64
            / self.cores[site.computer] as f64)
            .max(1.0);
        let paths = || (1..ranks).map(|rank| self.path(ROOT, rank).0);
        let latency_s = crowding * paths().map(|level| level.seconds(0.0)).fold(0.0, f64::max);
        // A rank's work on one block to and from each rank, far or near.
        let work_s = |bytes: f64, is_near: bool| -> f64 {
            let peers =
                (1..ranks).filter(|&rank| (self.ranks[rank] == self.ranks[ROOT]) == is_near);
            let seconds = peers.map(|rank| {
                let (level, bytes_per_s) = self.path(ROOT, rank);
                let copying = level.cpu_bytes_per_s.or(is_near.then_some(bytes_per_s));
                2.0 * level.overhead_s.max(level.gap_s) + copying.map_or(0.0, |rate| bytes / rate)
            });
            crowding * seconds.sum::<f64>()
        };
        let copy_s = |blocks: f64| {
            crowding
                * blocks
                * block
                * site.seconds_per_byte(
                    3.0 * (self.ranks_by_computer()[site.computer] * ranks) as f64 * block,
                )
        };

        let mut members = vec![0; self.uplink_bytes_per_s.len()];
        self.sites.iter().for_each(|site| members[site.group] += site.ranks);
        let crossing_s = |inside: usize, rate: f64| {
            ((inside * (ranks - inside)) as f64 * block - self.within_group().burst_bytes).max(0.0)
                / rate
        };
        let links_s = self.sites.iter().map(|site| crossing_s(site.ranks, site.link_bytes_per_s));
        let uplinks_s =
            members.iter().zip(&self.uplink_bytes_per_s).map(|(&n, &r)| crossing_s(n, r));
        let wire_s = links_s.chain(uplinks_s).fold(0.0, f64::max);
        // A step begins with empty queues, so its handshakes wait only where two ranks swap blocks.
        let crowded_s = wire_s / self.link_share(ranks - 1, 1, block);
        let orderly_s = wire_s / self.link_share(1, usize::from(ranks == 2), block);

        let all_work_s = |bytes| work_s(bytes, true) + work_s(bytes, false);
        let direct_s = all_work_s(block) + copy_s(2.0 * others);
        let steps = f64::from(ranks.next_power_of_two().ilog2());
        // Each block travels once for each binary one in its distance.
        let hops = f64::from((1..ranks).map(usize::count_ones).sum::<u32>());
        let bruck_s = steps * all_work_s(block * hops / steps.max(1.0)) / others.max(1.0);
        let bruck_s = bruck_s + copy_s(2.0 * (others + hops));
        let mut all = vec![
            (Exchange::Flat, latency_s + crowded_s.max(direct_s)),
            (Exchange::Pairwise, others * latency_s + orderly_s.max(direct_s)),
            (
                Exchange::Bruck,
                steps * latency_s + (orderly_s * hops / others.max(1.0)).max(bruck_s),
            ),
        ];
        if self.sites.len() < ranks {
            let far_s = work_s(block, false) + copy_s(2.0 * others - (site.ranks - 1) as f64);
            all.push((Exchange::SharedMemory, latency_s + crowded_s.max(far_s)));
        }
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        all
    }
}
