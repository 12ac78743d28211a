//! Times the algorithms of each collective against each other and against the MPI library's own,
//! and checks what each gives.

use crate::collectives::{Collectives, Route};
use crate::recursive::Complex;
use crate::{FLOAT, median};
use anyhow::{Result, ensure};
use echolith_farm::ROOT;
use echolith_mpi::Peers;
use echolith_planner::{Exchange, Operation, Placement};
use serde::Serialize;
use std::time::{Duration, SystemTime};

/// For each algorithm and size.
const SAMPLING_S: f64 = 0.03;
const MOST_REPEATS: usize = 101;
/// A run that takes longer needs no warming up, and is timed as it is checked.
const LONG_S: f64 = 0.25;
/// Among algorithms that are predicted to take longer, each shape enters with its best segment,
/// and with the others only if they are predicted within `CLOSE` of the best of all.
const SLOW_S: f64 = 0.02;
const CLOSE: f64 = 1.25;
const REMATCHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Collective {
    Reduce,
    Broadcast,
    AllToAll,
}

#[derive(Serialize)]
pub struct Benchmark {
    pub operation: Collective,
    /// Of each rank's buffer.
    pub bytes: usize,
    /// In the model's order, so the first is its choice.
    pub algorithms: Vec<Candidate>,
    /// The choice's time over that of the fastest. The least of many timings is partly luck, so
    /// the two are timed afresh for this, in turns.
    pub chosen_over_best: Option<f64>,
    pub library_s: Option<f64>,
}

#[derive(Serialize)]
pub struct Candidate {
    pub name: String,
    pub predicted_s: f64,
    pub seconds: f64,
}

enum Implementation {
    Tree(Route),
    Exchange(Exchange),
    Library,
}

struct Buffers<'a> {
    peers: Peers<'a>,
    collectives: Collectives<'a>,
    output: Vec<f32>,
    operation: Collective,
    floats: usize,
    /// Before each run, so that each begins on an idle network.
    pause: Duration,
    /// If all ranks have one clock, a run lasts from the first one's start to the last one's end.
    shares_clock: bool,
}

/// All ranks call this. Fails if any algorithm gives a wrong result.
pub fn run_benchmarks(
    (peers, placement): (Peers, &Placement),
    operations: &[Collective],
    sizes_bytes: &[usize],
    library_only: bool,
) -> Result<Vec<Benchmark>> {
    let ranks = peers.hosts.len();
    let most = sizes_bytes.iter().fold(2 * ranks, |most, bytes| most.max(bytes / FLOAT));
    let (collectives, output) = (Collectives::open(peers, most)?, vec![0.0; most]);
    let pause = Duration::from_secs_f64(placement.recovery_s().min(LONG_S));
    let mut buffers = Buffers {
        pause,
        shares_clock: placement.cores.len() == 1,
        peers,
        collectives,
        output,
        operation: Collective::Reduce,
        floats: 0,
    };
    let mut benchmarks = Vec::new();
    for (&operation, &bytes) in
        operations.iter().flat_map(|o| sizes_bytes.iter().map(move |b| (o, b)))
    {
        let is_rooted = operation != Collective::AllToAll;
        let unit = if is_rooted { 1 } else { 2 * ranks };
        (buffers.operation, buffers.floats) = (operation, (bytes / FLOAT / unit).max(1) * unit);
        let bytes = FLOAT * buffers.floats;
        let field =
            if library_only { Vec::new() } else { candidates(peers, placement, operation, bytes) };
        let (mut algorithms, mut methods) = (Vec::new(), Vec::new());
        for (name, predicted_s, method) in field {
            algorithms.push(Candidate {
                seconds: buffers.time(&name, &method)?,
                name,
                predicted_s,
            });
            methods.push(method);
        }
        let by_time =
            |&a: &usize, &b: &usize| algorithms[a].seconds.total_cmp(&algorithms[b].seconds);
        let rematch = |best: usize| -> Result<f64> {
            let mut ratio = || {
                let mut time =
                    |index: usize| buffers.time(&algorithms[index].name, &methods[index]);
                Ok(time(0)? / time(best)?)
            };
            let rematches = match best {
                0 => return Ok(1.0),
                _ if algorithms[best].seconds > LONG_S => 1,
                _ => REMATCHES,
            };
            Ok(median((0..rematches).map(|_| ratio()).collect::<Result<Vec<_>>>()?).max(1.0))
        };
        let chosen_over_best = (0..algorithms.len()).min_by(by_time).map(rematch).transpose()?;
        let library_s =
            is_rooted.then(|| buffers.time("MPI's own", &Implementation::Library)).transpose()?;
        benchmarks.push(Benchmark { operation, bytes, algorithms, chosen_over_best, library_s });
    }
    Ok(benchmarks)
}

fn candidates(
    peers: Peers,
    placement: &Placement,
    operation: Collective,
    bytes: usize,
) -> Vec<(String, f64, Implementation)> {
    let operation = match operation {
        Collective::Reduce => Operation::Reduce,
        Collective::Broadcast => Operation::Broadcast,
        Collective::AllToAll => {
            let all = placement.exchanges(bytes / peers.hosts.len()).into_iter();
            return all
                .map(|(it, seconds)| (it.name().into(), seconds, Implementation::Exchange(it)))
                .collect();
        }
    };
    let estimates = placement.estimates(operation, bytes);
    let family =
        |index: usize| (estimates[index].algorithm.shape, estimates[index].algorithm.shares_memory);
    let enters = |&index: &usize| {
        estimates[index].seconds < SLOW_S.max(CLOSE * estimates[0].seconds)
            || (0..index).all(|better| family(better) != family(index))
    };
    let candidates = (0..estimates.len()).filter(enters).map(|index| {
        let (algorithm, seconds) = (estimates[index].algorithm, estimates[index].seconds);
        (
            algorithm.to_string(),
            seconds,
            Implementation::Tree(Route::new(placement, algorithm, peers.rank)),
        )
    });
    candidates.collect()
}

/// What a rank starts with. Whole numbers add up exactly in any order.
fn term(rank: usize, index: usize) -> f32 {
    (index % 101 + rank % 89) as f32
}

impl Buffers<'_> {
    /// The slowest rank's time, as the median of several runs.
    fn time(&mut self, name: &str, method: &Implementation) -> Result<f64> {
        let (rank, floats) = (self.peers.rank, self.floats);
        self.collectives.tidy();
        let own = self.collectives.memory.own()[..floats].iter_mut();
        own.zip(0..).for_each(|(value, index)| *value = term(rank, index));
        self.output[..floats].fill(f32::NAN);
        let first = self.run(method, true)?;
        let all = self.peers.share(&first)?;
        ensure!(all.iter().all(|run| run.1), "{:?} by {name} gave a wrong result", self.operation);
        let first_s = self.duration_s(all.iter().map(|run| run.0));
        if first_s > LONG_S {
            return Ok(first_s);
        }
        let repeats =
            ((SAMPLING_S / (first_s + self.pause.as_secs_f64())) as usize).clamp(3, MOST_REPEATS);
        let own =
            (0..repeats).map(|_| Ok(self.run(method, false)?.0)).collect::<Result<Vec<_>>>()?;
        let all = self.peers.share(&own)?;
        Ok(median((0..repeats).map(|run| self.duration_s(all.iter().map(|rank| rank[run])))))
    }

    /// Of a run, from each rank's start and end.
    fn duration_s(&self, spans_s: impl Iterator<Item = [f64; 2]> + Clone) -> f64 {
        let first_s = spans_s.clone().map(|[start_s, _]| start_s).fold(f64::MAX, f64::min);
        let each = spans_s
            .map(|[start_s, end_s]| end_s - if self.shares_clock { first_s } else { start_s });
        each.fold(1e-7, f64::max)
    }

    /// This rank's start and end, and whether its result is right, or not to be checked.
    fn run(&mut self, method: &Implementation, checks: bool) -> Result<([f64; 2], bool)> {
        let Self { peers, ref mut collectives, ref mut output, operation, floats, pause, .. } =
            *self;
        let (rank, ranks) = (peers.rank, peers.hosts.len());
        let columns = floats / (2 * ranks);
        let offsets: f32 = (0..ranks).map(|rank| term(rank, 0)).sum();
        let expected = |index: usize| match operation {
            Collective::Reduce => ranks as f32 * term(ROOT, index) + offsets,
            Collective::Broadcast => term(ROOT, index),
            Collective::AllToAll => {
                term(index / 2 % ranks, 2 * (rank * columns + index / 2 / ranks) + index % 2)
            }
        };
        let checks = checks && (operation != Collective::Reduce || rank == ROOT);
        if !pause.is_zero() {
            peers.meet()?;
            std::thread::sleep(pause);
        }
        peers.meet()?;
        let now_s = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let start_s = now_s();
        let judge = |result: &[f32]| {
            (
                [start_s, now_s()],
                !checks || (0..floats).all(|index| result[index] == expected(index)),
            )
        };
        match (method, operation) {
            (Implementation::Tree(route), Collective::Reduce) => {
                collectives.reduce(route, floats)?;
                Ok(judge(collectives.memory.own()))
            }
            (Implementation::Tree(route), _) => collectives.broadcast(route, floats, judge),
            (Implementation::Exchange(exchange), _) => {
                let rows: &mut [Complex] = bytemuck::cast_slice_mut(&mut output[..floats]);
                collectives.transpose(*exchange, [1, columns], rows)?;
                Ok(judge(output))
            }
            (Implementation::Library, Collective::Reduce) => {
                peers.library_reduce(&collectives.memory.own()[..floats], output)?;
                Ok(judge(output))
            }
            (Implementation::Library, _) => {
                peers.library_broadcast(&mut collectives.memory.own()[..floats])?;
                Ok(judge(collectives.memory.own()))
            }
        }
    }
}
