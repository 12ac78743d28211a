//! Runs a job's numbers through the farm's scheduler on virtual time, and says what limits it.

use crate::trees::FARM_POLL_S;
use crate::work::Simulated;
use crate::{Halos, Placement, Results, Routes, Sharing, Site, Stage, Work};
use echolith_farm::simulator::{Host, Machine, Network, Overheads, Record, Scenario, simulate};
use echolith_farm::{Collect, Input, ROOT, Round, TeamSize};

/// A rank is in at most one collection for each task that it runs. So this many pieces, divided
/// among the tasks, bound the simulation's own time.
const MOST_PIECES_SENT: usize = 1_000_000;
/// The fewer, the earlier a simulated collection ends: by at most the time of one.
const SIMULATED_PIECES: std::ops::RangeInclusive<usize> = 12..=64;
/// The coordinator's true period, and how often it need look around in a long job.
const TICK_S: f64 = 0.05;
const TICKS: f64 = 1000.0;
/// Of a round of many passes, about so many tasks are simulated. The other passes go as those did.
const MOST_TASKS: usize = 200_000;
/// In gossip a rank's shots are those of so many ranks' shares.
const GOSSIP_SHARES: usize = 4;

/// How one rank computes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slots {
    /// None for a relay.
    pub count: usize,
    /// The cores that each keeps busy; none if a GPU does the work.
    pub threads: usize,
    pub seconds_per_cost: f64,
    pub prepare_s: f64,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    pub seconds: f64,
    /// Parts of that: what rank 0 does alone, and the time that the average slot is busy.
    pub alone_s: f64,
    pub computing_s: f64,
    /// Of the longest round.
    pub round_s: f64,
    pub root_bytes_received: u64,
    pub bytes_between_hosts: u64,
    pub bottleneck: Bottleneck,
    /// The share of the time that the bottleneck is busy.
    pub bottleneck_share: f64,
    /// If the cost model picked them.
    pub routes: Option<Routes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Bottleneck {
    Computing,
    /// With more threads than cores.
    SharedCores,
    Link {
        host: String,
    },
    Uplink {
        group: usize,
    },
    Unpacking,
    Storage,
    /// What one rank does while the others wait.
    StartAndEnd,
    /// What each rank does before its first task.
    Preparing,
    TooFewShots,
}

/// `slots` has an entry for each rank, and at least one of them computes.
pub fn forecast(placement: &Placement, work: &Work, slots: &[Slots]) -> Forecast {
    let routes = match &work.results {
        Results::Stacked(image) if work.picks_routes && slots.len() > 1 => {
            Some(placement.routes(image.bytes, image.most_pieces, work.input_bytes))
        }
        _ => None,
    };
    let all_slots: usize = slots.iter().map(|slots| slots.count).sum();
    let (mut rounds_s, mut computing_s, mut root_bytes, mut crossing_bytes) = (0.0, 0.0, 0.0, 0.0);
    let links =
        placement.sites.iter().map(|site| Bottleneck::Link { host: site.host.name.clone() });
    let uplinks = (0..placement.uplink_bytes_per_s.len()).map(|group| Bottleneck::Uplink { group });
    let carriers = links.chain(uplinks).chain([Bottleneck::Unpacking, Bottleneck::Storage]);
    let mut carriers: Vec<_> = carriers.map(|carrier| (carrier, 0.0)).collect();
    let mut round_s = 0.0_f64;
    for &Stage { rounds, effort, passes } in &work.stages {
        let (slowing, mut mail_bytes) = team_costs(placement, work, slots, effort);
        let simulated = passes.min((MOST_TASKS / work.costs.len()).max(2));
        if let (2.., Results::Stacked(image)) = (passes, &work.results) {
            let tasks = work.costs.len();
            let own = (GOSSIP_SHARES * tasks).div_ceil(slots.len()).min(tasks);
            // Of the image's arrays only the model is sent, and in 32 bits.
            mail_bytes = image.stack_bytes((tasks - own) / 2..(tasks + own) / 2, 1.0 / tasks as f64)
                as usize
                / 2;
        }
        let effort = effort * slowing;
        let paced = |it: &Slots| Slots { seconds_per_cost: effort * it.seconds_per_cost, ..*it };
        let slots: Vec<Slots> = slots.iter().map(paced).collect();
        let (mut scenario, chunk_bytes) = scenario(placement, work, &slots, routes.as_ref());
        if simulated > 1 {
            let mean = work.costs.iter().sum::<f64>() / work.costs.len() as f64;
            scenario.rounds[0].costs = vec![mean; simulated * work.costs.len()];
        }
        let workload = &mut Simulated { work, chunk_bytes, ranks: slots.len(), mail_bytes };
        let record = simulate(&scenario, workload, f64::INFINITY);
        let Record { seconds, reports, traffic, root_unpacking_s, reading_s, .. } = &record;
        round_s = round_s.max(*seconds);
        let rounds = (rounds * passes) as f64 / simulated as f64;
        let is_saved = *seconds >= work.checkpoint_s.min(work.worth_saving_s);
        rounds_s += rounds * (seconds + if is_saved { work.saving_s } else { 0.0 });
        let slot_s: f64 = reports.iter().map(|rank| rank.computing_s * rank.slots as f64).sum();
        // A repeated task may outlast the round.
        computing_s += rounds * seconds.min(slot_s / all_slots as f64);
        root_bytes += rounds * record.root_bytes_received as f64;
        crossing_bytes += rounds * traffic.bytes_between_hosts as f64;
        let busy_s = traffic.link_busy_s.iter().chain(&traffic.uplink_busy_s);
        for (carrier, busy_s) in
            carriers.iter_mut().zip(busy_s.chain([root_unpacking_s, reading_s]))
        {
            carrier.1 += rounds * busy_s;
        }
    }
    let rounds = work.rounds() as f64;
    let alone_s = work.before_s + (rounds - 1.0) * work.between_s + work.after_s;
    let seconds = alone_s + rounds_s;
    let preparing_s = rounds * slots.iter().map(|it| it.prepare_s).fold(0.0, f64::max);
    let idle_s = seconds - computing_s - alone_s - preparing_s;

    let mut threads = vec![0; placement.cores.len()];
    for (rank, slots) in slots.iter().enumerate() {
        threads[placement.site(rank).computer] += slots.count * slots.threads;
    }
    let is_crowded = threads.iter().zip(&placement.cores).any(|(threads, cores)| threads > cores);
    let (carrier, carrying_s) = longest(carriers);
    let (bottleneck, busy_s) = longest([
        (if is_crowded { Bottleneck::SharedCores } else { Bottleneck::Computing }, computing_s),
        (Bottleneck::StartAndEnd, alone_s),
        (Bottleneck::Preparing, preparing_s),
        // Slots that are idle while something is being carried are taken to wait for it.
        (Bottleneck::TooFewShots, if carrying_s < idle_s / 2.0 { idle_s } else { 0.0 }),
        (carrier, carrying_s),
    ]);
    Forecast {
        seconds,
        alone_s,
        computing_s,
        round_s,
        root_bytes_received: root_bytes as u64,
        bytes_between_hosts: crossing_bytes as u64,
        bottleneck,
        bottleneck_share: (busy_s / seconds).min(1.0),
        routes,
    }
}

/// What a team's task takes, as a share of one rank's time; and the bytes that it sends over a seam.
fn team_costs(placement: &Placement, work: &Work, slots: &[Slots], effort: f64) -> (f64, usize) {
    let Some(Sharing { team, planes, reach, plane_bytes, steps, halo_steps }) = work.sharing else {
        return (1.0, 0);
    };
    let computing: Vec<_> = (0..slots.len()).filter(|&rank| slots[rank].count > 0).collect();
    let members = team.divide(computing.len(), true).first().copied().unwrap_or(computing.len());
    let mean_cost = work.costs.iter().sum::<f64>() / work.costs.len() as f64;
    let step_s = effort * mean_cost * slots[computing[0]].seconds_per_cost / steps;
    // A team is made of ranks that lie close together.
    let mut ranks = computing;
    ranks.sort_by_key(|&rank| (placement.site(rank).group, placement.ranks[rank]));
    let (level, bytes_per_s) = placement.path(ranks[0], ranks[members - 1]);
    let halos = Halos {
        planes: planes / members as f64,
        seams: (members - 1).min(2) as f64,
        reach,
        plane_s: step_s / planes,
        plane_bytes,
        latency_s: level.seconds(0.0) + FARM_POLL_S,
        bytes_per_s,
    };
    let depth = halo_steps.unwrap_or_else(|| halos.best_steps());
    (halos.step_s(depth) / step_s, (halos.message_bytes(depth) * steps / depth as f64) as usize)
}

/// The first, of equals.
fn longest(times_s: impl IntoIterator<Item = (Bottleneck, f64)>) -> (Bottleneck, f64) {
    let longer = |most: (Bottleneck, f64), next: (Bottleneck, f64)| {
        if next.1 > most.1 { next } else { most }
    };
    times_s.into_iter().reduce(longer).expect("there are candidates")
}

/// One round, and what each of its input's chunks stands for.
fn scenario(
    placement: &Placement,
    work: &Work,
    slots: &[Slots],
    routes: Option<&Routes>,
) -> (Scenario, usize) {
    let mut round = Round::new(Input::default(), work.costs.clone());
    (round.collect, round.checkpoint_s) = (work.collect, work.checkpoint_s);
    (round.preview_s, round.shares_sums) = (work.first_preview_s, work.shares_stacks);
    work.sharing.inspect(|it| round.team = TeamSize { fewest: 1, ..it.team });
    round.groups = placement.locations().iter().map(|place| place.group).collect();
    let (mut real_pieces, mut piece_bytes) = (1, f64::MAX);
    if let Results::Stacked(image) = &work.results {
        real_pieces = image.pieces;
        if let Some(routes) = routes {
            round.sum_bytes = image.bytes;
            routes.apply(&mut round);
            real_pieces = round.pieces;
        }
        piece_bytes = image.packed_share * (image.bytes / real_pieces) as f64;
    }
    let (fewest, most) = SIMULATED_PIECES.into_inner();
    round.pieces = (MOST_PIECES_SENT / work.costs.len()).clamp(fewest, most).min(real_pieces);
    let chunks = work.input_bytes.div_ceil(Input::chunk_bytes(work.input_bytes)).clamp(1, most);
    round.input.chunks = vec![Input::new(&[0]).chunks.remove(0); chunks];

    let is_straight = work.collect != Collect::Tree;
    let host = |(index, site): (usize, &Site)| {
        let (senders, receivers) = match (is_straight, index == placement.ranks[ROOT]) {
            (true, true) => (placement.sites.len() - 1, 0),
            (false, false) => (1, 1),
            _ => (0, 0),
        };
        Host {
            link_bytes_per_s: site.link_bytes_per_s
                * placement.link_share(senders, receivers, piece_bytes),
            memory_bytes_per_s: placement.within_host().bytes_per_s,
            group: site.group,
        }
    };
    let machine = |(rank, slots): (usize, &Slots)| Machine {
        host: placement.ranks[rank],
        slots: slots.count,
        seconds_per_cost: slots.seconds_per_cost,
        computer: placement.site(rank).computer,
        threads_per_slot: slots.threads,
        prepare_s: slots.prepare_s,
    };
    let network = Network {
        hosts: placement.sites.iter().enumerate().map(host).collect(),
        uplink_bytes_per_s: placement.uplink_bytes_per_s.clone(),
        latency_s: placement.path(ROOT, slots.len() - 1).0.seconds(0.0) + FARM_POLL_S,
        longest_delay_s: 0.0,
    };
    // Ranks that wait for a core poll less often.
    let polling =
        |ranks: usize| if slots.len() > 1 { ranks as f64 * placement.polling_share } else { 0.0 };
    let left =
        |(&cores, ranks): (&usize, usize)| cores as f64 / (1.0 + polling(ranks) / cores as f64);
    let overheads = Overheads {
        carry_s_per_byte: placement.within_group().cpu_bytes_per_s.map_or(0.0, f64::recip),
        cores: placement.cores.iter().zip(placement.ranks_by_computer()).map(left).collect(),
        checkpoint_s: work.saving_s,
        pack_s_per_byte: work.pack_s_per_byte,
        unpack_s_per_byte: work.unpack_s_per_byte,
        reading_s: work.trace_bytes as f64 / placement.storage_bytes_per_s,
        trailing_share: 1.0 - round.pieces as f64 / real_pieces as f64,
    };
    let scenario = Scenario {
        ranks: slots.iter().enumerate().map(machine).collect(),
        tick_s: (longest_s(work, slots, &network, &overheads) / TICKS).max(TICK_S),
        network,
        rounds: vec![round],
        // Nothing fails, so no heartbeat need be simulated.
        silence_s: 1e30,
        faults: Vec::new(),
        seed: 0,
        overheads,
    };
    (scenario, work.input_bytes / chunks)
}

/// Roughly how long a round may take, if nothing overlapped.
fn longest_s(work: &Work, slots: &[Slots], network: &Network, overheads: &Overheads) -> f64 {
    let tasks = work.costs.len() as f64;
    let cost_per_s: f64 = slots
        .iter()
        .filter(|it| it.count > 0)
        .map(|it| it.count as f64 / it.seconds_per_cost)
        .sum();
    let results_bytes = match &work.results {
        Results::Apart(bytes) => bytes.iter().sum::<usize>() as f64,
        Results::Stacked(image) if work.collect == Collect::Flat => tasks * image.bytes as f64,
        Results::Stacked(image) => image.bytes as f64,
    };
    let traces_bytes = if work.traces_are_sent { tasks * work.trace_bytes as f64 } else { 0.0 };
    let links = network.hosts.iter().map(|host| &host.link_bytes_per_s);
    let slowest = links.chain(&network.uplink_bytes_per_s).copied().fold(f64::MAX, f64::min);
    let bytes = results_bytes + traces_bytes + (work.input_bytes * slots.len()) as f64;
    work.costs.iter().sum::<f64>() / cost_per_s.min(f64::MAX)
        + slots
            .iter()
            .map(|it| it.prepare_s + it.seconds_per_cost * work.costs[0])
            .fold(0.0, f64::max)
        + tasks * (overheads.reading_s + network.latency_s / slots.len() as f64)
        + if slots.len() > 1 { bytes * (slowest.recip() + work.unpack_s_per_byte) } else { 0.0 }
}

impl Routes {
    /// Gives a round the fastest of each.
    pub fn apply(&self, round: &mut Round) {
        let sums = self.sums[0].algorithm;
        (round.sum_shape, round.input_shape) = (sums.shape, self.input[0].algorithm.shape);
        round.pieces = round.sum_bytes.div_ceil(sums.segment_bytes).max(1);
    }
}
