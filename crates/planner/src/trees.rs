//! What a broadcast or a reduction takes on each tree, and so which is best.
//!
//! The first segment takes the tree's longest path. Each further one takes as long as the busiest
//! link, rank or set of cores needs for one segment. A broadcast is a reduction run backwards.

use crate::Placement;
use echolith_farm::{Input, ROOT, Rank, Shape, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Over one edge of a tree.
pub const SEGMENTS_IN_FLIGHT: usize = 8;
const SEGMENT_BYTES: [usize; 5] = [8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20];
/// The farm's threads sleep between looks at the link, and a message waits this long on average.
pub(crate) const FARM_POLL_S: f64 = 1e-3;
/// What the farm's threads spend on a message, whatever its size.
const FARM_MESSAGE_S: f64 = 50e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Broadcast,
    Reduce,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Algorithm {
    pub shape: Shape,
    pub segment_bytes: usize,
    /// The ranks of a host work in each other's buffers, and only its first is in the tree.
    pub shares_memory: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub algorithm: Algorithm,
    pub seconds: f64,
    /// What takes most of that.
    pub limit: &'static str,
}

/// The farm's choices for a round: each shape with its best segment, fastest first.
#[derive(Clone, Debug)]
pub struct Routes {
    pub sums: Vec<Estimate>,
    pub input: Vec<Estimate>,
}

impl fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shape = format!("{:?}", self.shape).to_lowercase();
        let shared = if self.shares_memory { "shared memory + " } else { "" };
        let size = match self.segment_bytes {
            bytes @ ..1024 => format!("{bytes} B"),
            bytes @ ..0x10_0000 => format!("{} KiB", bytes >> 10),
            bytes => format!("{} MiB", bytes >> 20),
        };
        formatter.pad(&format!("{shared}{shape}, {size}"))
    }
}

/// The choice for the sums, and why.
impl fmt::Display for Routes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Estimate { algorithm, seconds, limit } = self.sums[0];
        write!(
            formatter,
            "sums go up a tree of the kind \"{algorithm}\": about {seconds:.3} s each, limited by {limit}"
        )?;
        self.sums.get(1).map_or(Ok(()), |Estimate { algorithm, seconds, .. }| {
            write!(formatter, "; the next best, \"{algorithm}\", takes {seconds:.3} s")
        })
    }
}

/// What a program adds to each message: a wait, and work at each end.
#[derive(Clone, Copy, Default)]
struct Handling {
    wait_s: f64,
    work_s: f64,
}

impl Placement {
    pub fn tree(&self, shape: Shape, shares_memory: bool) -> Tree {
        let mut seen = BTreeSet::from([self.ranks[ROOT]]);
        let is_member = |&rank: &Rank| !shares_memory || seen.insert(self.ranks[rank]);
        let members: Vec<Rank> = (1..self.ranks.len()).filter(is_member).collect();
        Tree::new(shape, &self.locations(), &members, |_| false)
    }

    /// Every distinct algorithm for a buffer of `bytes`, fastest first.
    pub fn estimates(&self, operation: Operation, bytes: usize) -> Vec<Estimate> {
        let mut segments: Vec<usize> = SEGMENT_BYTES.into_iter().filter(|&s| s < bytes).collect();
        segments.insert(0, bytes);
        let mut all = self.price(operation, bytes, &segments, false, Handling::default());
        if self.sites.len() < self.ranks.len() {
            let segments = if self.sites.len() == 1 { &segments[..1] } else { &segments };
            all.extend(self.price(operation, bytes, segments, true, Handling::default()));
        }
        all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        all
    }

    /// For sums of `sum_bytes` that can be cut into at most `most_pieces`. The farm shares no
    /// memory, since a rank that died with a buffer half added would spoil its neighbours' sums.
    pub fn routes(&self, sum_bytes: usize, most_pieces: usize, input_bytes: usize) -> Routes {
        let handling = Handling { wait_s: FARM_POLL_S, work_s: FARM_MESSAGE_S };
        let best_of_each_shape = |operation, bytes: usize, segments: &[usize]| {
            let mut all = self.price(operation, bytes, segments, false, handling);
            all.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let mut seen = Vec::new();
            all.retain(|Estimate { algorithm, .. }| {
                seen.push(algorithm.shape);
                !seen[..seen.len() - 1].contains(&algorithm.shape)
            });
            all
        };
        let (sum_bytes, input_bytes) = (sum_bytes.max(1), input_bytes.max(1));
        let smallest = sum_bytes.div_ceil(most_pieces.max(1));
        let segments = SEGMENT_BYTES.map(|bytes| bytes.clamp(smallest, sum_bytes));
        let chunk = Input::chunk_bytes(input_bytes).min(input_bytes);
        Routes {
            sums: best_of_each_shape(Operation::Reduce, sum_bytes, &segments),
            input: best_of_each_shape(Operation::Broadcast, input_bytes, &[chunk]),
        }
    }

    fn price(
        &self,
        operation: Operation,
        bytes: usize,
        segments: &[usize],
        shares_memory: bool,
        handling: Handling,
    ) -> Vec<Estimate> {
        let (mut seen, mut estimates) = (Vec::new(), Vec::new());
        let in_memory_s = if shares_memory { self.in_memory_s(operation, bytes) } else { 0.0 };
        for shape in Shape::ALL {
            // Few ranks make the same tree of several shapes.
            let children = self.tree(shape, shares_memory).children();
            if seen.contains(&children) {
                continue;
            }
            for &segment_bytes in segments {
                let pass = Pass { placement: self, operation, bytes, segment_bytes, handling };
                let (seconds, limit) = pass.seconds(&children);
                estimates.push(Estimate {
                    algorithm: Algorithm { shape, segment_bytes, shares_memory },
                    seconds: seconds + in_memory_s,
                    limit: if in_memory_s > seconds { "memory" } else { limit },
                });
            }
            seen.push(children);
        }
        estimates
    }

    /// For the slowest host to sum its ranks' buffers in place, or to show them the first's.
    fn in_memory_s(&self, operation: Operation, bytes: usize) -> f64 {
        let ranks_by_computer = self.ranks_by_computer();
        let seconds = self.sites.iter().map(|site| {
            let (ranks, cores) = (site.ranks as f64, self.cores[site.computer] as f64);
            let crowding = (ranks_by_computer[site.computer] as f64 / cores).max(1.0);
            // A sum of two arrays moves three; this reads each term, and the total only once.
            let sums = if operation == Operation::Reduce && ranks > 1.0 {
                (ranks + 1.0) / 3.0
            } else {
                0.0
            };
            let summing_s = sums * bytes as f64 * site.seconds_per_byte(ranks * bytes as f64);
            // The ranks meet before and after.
            let meeting_s = if ranks > 1.0 { self.within_host().latency_s } else { 0.0 };
            crowding * (2.0 * meeting_s + summing_s / ranks)
        });
        seconds.fold(0.0, f64::max)
    }
}

struct Pass<'a> {
    placement: &'a Placement,
    operation: Operation,
    bytes: usize,
    segment_bytes: usize,
    handling: Handling,
}

/// The edges that cross a link, towards the root and away from it.
type Crossings = Vec<[usize; 2]>;

impl Pass<'_> {
    fn seconds(&self, children: &BTreeMap<Rank, Vec<Rank>>) -> (f64, &'static str) {
        let (placement, segment) = (self.placement, self.segment_bytes as f64);
        let segments = self.bytes.div_ceil(self.segment_bytes.max(1)).max(1);
        let ranks_by_computer = placement.ranks_by_computer();
        // To add a segment or to copy it. Half of that is on the buffers in flight, which small
        // segments keep in the cache, and half on the rank's own, which vies with its neighbours'.
        let touch_s = |rank: Rank| {
            let sources = children.get(&rank).map_or(1, Vec::len);
            let in_flight = (segments.min(SEGMENTS_IN_FLIGHT) * sources) as f64 * segment;
            let ranks = ranks_by_computer[placement.site(rank).computer] as f64;
            let working = [in_flight, ranks * (in_flight + self.bytes as f64)];
            working
                .map(|bytes| segment / 2.0 * placement.site(rank).seconds_per_byte(bytes))
                .iter()
                .sum::<f64>()
        };

        let mut order = vec![ROOT];
        for next in 0..placement.ranks.len() {
            let below = order.get(next).and_then(|rank| children.get(rank));
            order.extend(below.into_iter().flatten());
        }
        let mut ready_s = vec![0.0; placement.ranks.len()];
        let mut work_s = ready_s.clone();
        let mut links: Crossings = vec![[0; 2]; placement.sites.len()];
        let mut uplinks: Crossings = vec![[0; 2]; placement.uplink_bytes_per_s.len()];
        let mut window_s = 0.0_f64;
        for &parent in order.iter().rev() {
            let (here, touching_s) = (placement.site(parent), touch_s(parent));
            let mut below = children.get(&parent).cloned().unwrap_or_default();
            let is_summing = self.operation == Operation::Reduce && !below.is_empty();
            let (own_s, each_s) = if is_summing { (0.0, touching_s) } else { (touching_s, 0.0) };
            below.sort_by(|&a, &b| f64::total_cmp(&ready_s[a], &ready_s[b]));
            // A rank that shares a core must wait its turn to notice a message.
            let crowding = (ranks_by_computer[here.computer] as f64
                / placement.cores[here.computer] as f64)
                .max(1.0);
            let mut done_s = 0.0_f64;
            for &child in &below {
                let (level, bytes_per_s) = placement.path(child, parent);
                let message_s = level.overhead_s + self.handling.work_s;
                let (from, to) = (placement.ranks[child], placement.ranks[parent]);
                let copying = level.cpu_bytes_per_s.or((from == to).then_some(bytes_per_s));
                let copying_s = copying.map_or(0.0, |rate| segment / rate);
                let trips = if level.eager_bytes.is_some() && level.needs_handshake(segment) {
                    3.0
                } else {
                    1.0
                };
                let trip_s = level.latency_s + (crowding - 1.0) * level.seconds(0.0);
                let wait_s = trips * trip_s + self.handling.wait_s;
                let wire_s = ((segment - level.burst_bytes) / bytes_per_s).max(copying_s / 2.0);
                done_s = done_s.max(ready_s[child] + message_s + wait_s);
                done_s += wire_s + message_s + each_s;
                window_s = window_s.max((2.0 * wait_s + wire_s) / SEGMENTS_IN_FLIGHT as f64);
                let end_s = message_s.max(level.gap_s) + copying_s / 2.0;
                work_s[child] += end_s;
                work_s[parent] += end_s + each_s;
                let groups = (placement.site(child).group, here.group);
                for (crossings, (from, to)) in [(&mut links, (from, to)), (&mut uplinks, groups)] {
                    if from != to {
                        crossings[from][0] += 1;
                        crossings[to][1] += 1;
                    }
                }
            }
            if order.len() > 1 {
                work_s[parent] += own_s;
                ready_s[parent] = done_s + own_s;
            }
        }

        // A burst is spread over all the segments.
        let burst = placement.within_group().burst_bytes / segments as f64;
        let carrying_s = |edges: usize, rate: f64| (edges as f64 * segment - burst).max(0.0) / rate;
        let link_s = links.iter().zip(&placement.sites).map(|(&[up, down], site)| {
            let (senders, receivers) =
                if self.operation == Operation::Reduce { (down, up) } else { (up, down) };
            let rate = site.link_bytes_per_s * placement.link_share(senders, receivers, segment);
            carrying_s(up.max(down), rate)
        });
        let uplink_s = uplinks.iter().zip(&placement.uplink_bytes_per_s);
        let uplink_s = uplink_s.map(|(&[up, down], &rate)| carrying_s(up.max(down), rate));
        let mut cores_s = vec![0.0; placement.cores.len()];
        for &rank in &order {
            let computer = placement.site(rank).computer;
            cores_s[computer] += work_s[rank] / placement.cores[computer] as f64;
        }
        let (period_s, busiest) = [
            (link_s.fold(0.0, f64::max), "a host's link"),
            (uplink_s.fold(0.0, f64::max), "a group's uplink"),
            (work_s.into_iter().fold(0.0, f64::max), "a rank's copying"),
            (cores_s.into_iter().fold(0.0, f64::max), "shared cores"),
            (window_s, "round trips"),
        ]
        .into_iter()
        .fold((0.0, "nothing"), |most, load| if load.0 > most.0 { load } else { most });
        let (first_s, rest_s) = (ready_s[ROOT].max(period_s), (segments - 1) as f64 * period_s);
        let is_path_longer = first_s - period_s > rest_s + period_s;
        (first_s + rest_s, if is_path_longer { "the hops" } else { busiest })
    }
}
