//! Measures each host: its cores, caches and memory, and how fast it computes.

use crate::recursive::add;
use crate::{FLOAT, median};
use anyhow::Result;
use echolith_mpi::{Peers, allowed_cores};
use echolith_planner::Host;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::num::NonZero;
use std::time::Instant;

/// For each size of array.
const SAMPLING_S: f64 = 0.05;
/// Of arrays that are to lie in no cache.
const MEMORY_BYTES: std::ops::RangeInclusive<f64> = 64e6..=512e6;

/// What a rank finds of the threads or the GPU that it would compute with.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Processor {
    pub gpu: Option<String>,
    pub kernel_gpts_per_s: f64,
    pub memory_bytes_per_s: f64,
    pub sum_bytes_per_s: Vec<f64>,
}

/// The same for processes that run on one system, until it restarts.
pub fn machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(boot)))
}

/// The caches for data, smallest first.
fn cache_bytes() -> Vec<f64> {
    let read = |index: usize, name: &str| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}");
        std::fs::read_to_string(path).ok()
    };
    let kinds = (0..).map_while(|index| Some((index, read(index, "type")?)));
    let sizes = kinds.filter(|(_, kind)| kind.trim() != "Instruction").filter_map(|(index, _)| {
        Some(1024.0 * read(index, "size")?.trim().strip_suffix('K')?.parse::<f64>().ok()?)
    });
    sizes.collect()
}

/// How fast one thread adds one array to another, when both take `bytes` together.
fn sum_bytes_per_s(bytes: f64) -> f64 {
    let floats = bytes as usize / (2 * FLOAT);
    let (mut sums, terms) = (vec![1.0; floats], vec![1.0; floats]);
    let (started, passes) = (Instant::now(), (1_usize << 20).div_ceil(floats));
    let mut rates = Vec::new();
    while rates.len() < 3 || started.elapsed().as_secs_f64() < SAMPLING_S {
        let started = Instant::now();
        (0..passes).for_each(|_| add(black_box(&mut sums), &terms));
        rates.push((passes * floats * FLOAT) as f64 / started.elapsed().as_secs_f64());
    }
    median(rates)
}

/// Fills in what concerns memory.
pub fn measure_memory(threads: usize) -> Processor {
    let caches = cache_bytes();
    let (least, most) = MEMORY_BYTES.into_inner();
    let beyond = caches.last().map_or(least, |bytes| (3.0 * bytes).clamp(least, most));
    // A cache may be shared with other cores, so the arrays are a good deal smaller.
    let sizes = caches.iter().map(|bytes| bytes / 4.0).chain([beyond]);
    let together: f64 = std::thread::scope(|scope| {
        let stream =
            |_| scope.spawn(|| sum_bytes_per_s((beyond / threads as f64).max(least / 4.0)));
        let streams: Vec<_> = (0..threads).map(stream).collect();
        streams.into_iter().filter_map(|stream| stream.join().ok()).sum()
    });
    Processor {
        // A sum reads two arrays and writes one.
        memory_bytes_per_s: 3.0 * together,
        sum_bytes_per_s: sizes.map(sum_bytes_per_s).collect(),
        ..Processor::default()
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct HostReport {
    machine: Option<String>,
    /// Which cores the rank may use, and how many those are.
    cores: (u64, usize),
    cache_bytes: Vec<f64>,
    memory_bytes: u64,
}

/// All ranks call this; a lone process gives no `peers`. The ranks of a host run `measure` at the
/// same time, as many of them as it has cores. Hosts that are one machine are measured once.
pub fn describe_hosts(
    (peers, names): (Option<Peers>, &[String]),
    memory_bytes: u64,
    measure: impl FnOnce() -> Result<Processor>,
) -> Result<Vec<Host>> {
    fn share<T: Serialize + for<'a> Deserialize<'a>>(
        peers: Option<Peers>,
        own: T,
    ) -> Result<Vec<T>> {
        peers.map(|peers| peers.share(&own)).unwrap_or_else(|| Ok(vec![own]))
    }
    let cores = (allowed_cores(), std::thread::available_parallelism().map_or(1, NonZero::get));
    let reports = share(
        peers,
        HostReport { machine: machine(), cores, cache_bytes: cache_bytes(), memory_bytes },
    )?;
    let mut by_name = BTreeMap::<_, Vec<usize>>::new();
    names.iter().enumerate().for_each(|(rank, name)| by_name.entry(name).or_default().push(rank));
    let mut ranks_of_hosts: Vec<Vec<usize>> = by_name.into_values().collect();
    ranks_of_hosts.sort();

    // Each host, and the ranks that measure for it.
    let (mut hosts, mut machines) = (Vec::new(), BTreeMap::new());
    for ranks in &ranks_of_hosts {
        let sets: BTreeMap<u64, usize> = ranks.iter().map(|&rank| reports[rank].cores).collect();
        let (first, cores) = (&reports[ranks[0]], sets.values().sum::<usize>());
        let system = first.machine.clone().unwrap_or_else(|| names[ranks[0]].clone());
        // Containers on one system may have been given different cores.
        let twins = machines.entry(system.clone()).or_insert_with(Vec::new);
        let twin = twins.iter().position(|(known, _)| *known == sets).unwrap_or_else(|| {
            twins.push((sets, &ranks[..cores.min(ranks.len())]));
            twins.len() - 1
        });
        let host = Host {
            name: names[ranks[0]].clone(),
            ranks: Some(ranks.len()),
            cores: Some(cores),
            machine: Some(if twin == 0 { system } else { format!("{system}-{twin}") }),
            memory_bytes: Some(first.memory_bytes as f64),
            cache_bytes: first.cache_bytes.clone(),
            ..Host::default()
        };
        hosts.push((host, twins[twin].1));
    }
    let rank = peers.map_or(0, |peers| peers.rank);
    let own = hosts.iter().any(|(_, ranks)| ranks.contains(&rank)).then(measure).transpose();
    let all = share(peers, own.map_err(|error| format!("{}: {error:#}", names[rank])))?;
    let all = all.into_iter().collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?;
    let complete = |(host, ranks): (Host, &[usize])| {
        let found = || ranks.iter().filter_map(|&rank| all[rank].as_ref());
        Host {
            gpu: found().find_map(|it| it.gpu.clone()),
            kernel_gpts_per_s: Some(found().map(|it| it.kernel_gpts_per_s).sum()),
            memory_bytes_per_s: Some(found().map(|it| it.memory_bytes_per_s).sum()),
            sum_bytes_per_s: found().next().map_or(Vec::new(), |it| it.sum_bytes_per_s.clone()),
            ..host
        }
    };
    Ok(hosts.into_iter().map(complete).collect())
}
