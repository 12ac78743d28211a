//! A workload whose sum counts tasks, and a cluster to run it on.

use echolith_farm::simulator::{
    Host, Machine, Network, Overheads, Record, Scenario, Total, Workload, simulate,
};
use echolith_farm::{Ending, Input, Rank, Round, Sum, Task};
use std::collections::BTreeMap;

/// Each task marks this many cells, which lie in different pieces.
pub const CELLS: usize = 3;

/// How often each cell of each task of each round was added.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts(pub BTreeMap<(usize, Task, usize), u32>);

impl Sum for Counts {
    fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, count)| *self.0.entry(key).or_default() += count);
    }

    fn piece(&self, index: usize, pieces: usize) -> Self {
        let inside =
            self.0.iter().filter(|((_, task, cell), _)| (task + 7 * cell) % pieces == index);
        Self(inside.map(|(&key, &count)| (key, count)).collect())
    }
}

/// Fails the tasks that the function picks.
pub struct Counting<F>(pub F);

impl<F: FnMut(Rank, Task) -> bool> Workload for Counting<F> {
    type Sum = Counts;

    fn run(&mut self, round: usize, rank: Rank, task: Task) -> Result<Counts, String> {
        if self.0(rank, task) {
            return Err(format!("task {task} broke"));
        }
        Ok(Counts((0..CELLS).map(|cell| ((round, task, cell), 1)).collect()))
    }

    fn bytes(&self, sum: &Counts) -> usize {
        1000 * sum.0.len()
    }
}

/// Ranks of one slot, each on a host of its own, and tasks of a second each.
pub fn cluster(ranks: usize, tasks: usize) -> Scenario {
    let host = Host { link_bytes_per_s: 1e9, memory_bytes_per_s: 1e10, group: 0 };
    let machine = |host| Machine {
        host,
        slots: 1,
        seconds_per_cost: 1.0,
        computer: host,
        threads_per_slot: 1,
        prepare_s: 0.0,
    };
    Scenario {
        ranks: (0..ranks).map(machine).collect(),
        network: Network {
            hosts: vec![host; ranks],
            uplink_bytes_per_s: Vec::new(),
            latency_s: 1e-3,
            longest_delay_s: 0.0,
        },
        rounds: vec![Round { pieces: 2, ..Round::new(Input::new(&[0; 70_000]), vec![1.0; tasks]) }],
        silence_s: 4.0,
        tick_s: 0.1,
        faults: Vec::new(),
        seed: 0,
        overheads: Overheads::default(),
    }
}

pub fn run(scenario: &Scenario) -> Record<Counts> {
    simulate(scenario, &mut Counting(|_, _| false), 1e4)
}

/// Whether the sum holds each task that it lists exactly once, and nothing else.
pub fn is_sound(round: usize, total: &Total<Counts>) -> bool {
    let cells = |task| (0..CELLS).map(move |cell| ((round, task, cell), 1));
    total.sum == Counts(total.done.iter().flat_map(cells).collect())
}

pub fn is_exactly_once(scenario: &Scenario, record: &Record<Counts>) -> bool {
    record.rounds.len() == scenario.rounds.len()
        && record.rounds.iter().enumerate().all(|(round, (ending, total))| {
            *ending == Ending::Complete
                && total.done.len() == scenario.rounds[round].costs.len()
                && is_sound(round, total)
        })
}
