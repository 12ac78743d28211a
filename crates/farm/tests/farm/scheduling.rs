//! Balance, traffic and failing tasks, in the simulator.

use crate::counting::{Counting, cluster, is_exactly_once, is_sound, run};
use echolith_farm::simulator::{Fault, Workload, simulate};
use echolith_farm::{Collect, Ending, Notice, Rank, Sum, Task};
use fastrand::Rng;

#[test]
fn one_worker_four_times_slower_costs_under_a_tenth() {
    let mut worst: f64 = 0.0;
    for (ranks, tasks) in [(5, 100), (5, 101), (5, 103), (5, 400), (20, 400), (100, 2000)] {
        for spread in [0.0, 1.5] {
            let mut scenario = cluster(ranks, tasks);
            let mut random = Rng::with_seed(1);
            scenario.rounds[0].costs.fill_with(|| 1.0 + spread * (random.f64() - 0.5));
            scenario.ranks[2].seconds_per_cost = 4.0;
            let ideal_s = scenario.rounds[0].costs.iter().sum::<f64>() / (ranks as f64 - 0.75);
            worst = worst.max(run(&scenario).seconds / ideal_s);
        }
    }
    println!("at worst {worst:.3} times the ideal");
    assert!(worst <= 1.1, "{worst}");
}

#[test]
fn a_task_that_hangs_is_repeated_elsewhere() {
    let mut scenario = cluster(4, 60);
    scenario.ranks[3].seconds_per_cost = 5000.0;
    let record = run(&scenario);
    assert!(is_exactly_once(&scenario, &record) && record.notices.is_empty());
    assert!(record.seconds < 22.0, "{}", record.seconds);
}

#[test]
fn costly_tasks_go_first() {
    let mut scenario = cluster(1, 4);
    scenario.rounds[0].costs = vec![1.0, 3.0, 1.0, 2.0];
    let mut order = Vec::new();
    let mut workload = Counting(|_, task| {
        order.push(task);
        false
    });
    simulate(&scenario, &mut workload, 100.0);
    assert_eq!(order, [1, 3, 0, 2]);
}

#[test]
fn a_task_that_keeps_failing_ends_the_round_unless_it_may_be_skipped() {
    let mut scenario = cluster(4, 30);
    let record = simulate(&scenario, &mut Counting(|_, task| task == 17), 100.0);
    let (ending, total) = &record.rounds[0];
    assert_eq!(*ending, Ending::TaskFailed { task: 17, reason: "task 17 broke".into() });
    assert!(is_sound(0, total) && !total.done.is_empty());

    scenario.rounds[0].skip_failed = true;
    let record = simulate(&scenario, &mut Counting(|_, task| task == 17), 100.0);
    let (ending, total) = &record.rounds[0];
    assert!(*ending == Ending::Complete && total.done.len() == 29 && is_sound(0, total));
    assert!(matches!(record.notices.last(), Some(Notice::Skipped { task: 17, .. })));
}

#[test]
fn broken_hosts_are_benched_and_fail_no_task() {
    let scenario = cluster(8, 200);
    let record = simulate(&scenario, &mut Counting(|rank, _| rank > 3), 1000.0);
    assert!(is_exactly_once(&scenario, &record));
    assert!((4..8).all(|rank| record.notices.contains(&Notice::Excluded { rank })));
}

#[test]
fn a_round_ends_when_no_slot_is_left() {
    let mut scenario = cluster(2, 10);
    scenario.ranks[0].slots = 0;
    scenario.faults = vec![(30, Fault::Kill(1))];
    assert_eq!(run(&scenario).rounds[0].0, Ending::NoSlots);
}

/// Which quarters of a 64 MB image are lit, as sixteenths of each.
#[derive(Clone, Default)]
struct Coverage(u64);

impl Sum for Coverage {
    fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn piece(&self, index: usize, _: usize) -> Self {
        Self(self.0 & 1 << index)
    }
}

struct Quarters;

impl Workload for Quarters {
    type Sum = Coverage;

    fn run(&mut self, _: usize, _: Rank, task: Task) -> Result<Coverage, String> {
        Ok(Coverage(0xffff << (task % 49)))
    }

    fn bytes(&self, sum: &Coverage) -> usize {
        (sum.0.count_ones() as usize) << 20
    }
}

#[test]
fn the_tree_spares_the_roots_link() {
    let time_and_bytes = |collect, root_bytes_per_s| {
        let mut scenario = cluster(5, 400);
        (scenario.rounds[0].collect, scenario.rounds[0].pieces) = (collect, 64);
        scenario.network.hosts[0].link_bytes_per_s = root_bytes_per_s;
        let record = simulate(&scenario, &mut Quarters, 1e4);
        (record.seconds, record.root_bytes_received as f64)
    };
    let (flat, tree) = (time_and_bytes(Collect::Flat, 1e9), time_and_bytes(Collect::Tree, 1e9));
    assert!(tree.1 < 0.03 * flat.1, "{tree:?} {flat:?}");
    assert!(time_and_bytes(Collect::Flat, 2e7).0 > 2.0 * flat.0);
    assert!(time_and_bytes(Collect::Tree, 2e7).0 < 1.1 * tree.0);
}

#[test]
fn two_hundred_thousand_tasks_are_handed_out_to_a_thousand_ranks() {
    let mut scenario = cluster(1000, 200_000);
    (scenario.silence_s, scenario.rounds[0].pieces) = (20.0, 64);
    let record = simulate(&scenario, &mut Quarters, 1e4);
    assert_eq!(record.rounds[0].1.done.len(), 200_000);
    assert!(record.seconds < 204.0, "{}", record.seconds);
}
