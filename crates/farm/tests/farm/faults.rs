//! Every task counts exactly once, whatever dies.

use crate::counting::{Counting, cluster, is_exactly_once, is_sound, run};
use echolith_farm::simulator::{Fault, Scenario, simulate};
use echolith_farm::{Collect, Ending, Input, Notice, Round, Shape, Sum, TeamSize};
use fastrand::Rng;

/// Five ranks on three hosts, one a pure relay, with a checkpoint midway.
fn small(collect: Collect) -> Scenario {
    let mut scenario = cluster(5, 14);
    scenario.ranks[3].slots = 0;
    (scenario.ranks[2].host, scenario.ranks[4].host) = (1, 3);
    (scenario.rounds[0].collect, scenario.rounds[0].checkpoint_s) = (collect, 1.5);
    scenario
}

#[test]
fn each_rank_may_die_or_be_falsely_suspected_at_every_step() {
    for collect in [Collect::Tree, Collect::Flat] {
        let mut scenario = small(collect);
        let mut lost = 0;
        let steps = run(&scenario).steps;
        for (step, rank) in (0..steps).flat_map(|step| (1..5).map(move |rank| (step, rank))) {
            for fault in
                [Fault::Kill(rank), Fault::Pause { rank, seconds: 5.0 }, Fault::Cut(0, rank)]
            {
                scenario.faults = vec![(step, fault)];
                let record = run(&scenario);
                assert!(is_exactly_once(&scenario, &record), "{collect:?}: {fault:?} at {step}");
                lost += record.notices.iter().filter(|n| matches!(n, Notice::Lost { .. })).count();
            }
        }
        assert!(steps > 100 && lost > 10 * steps, "{lost} losses in {steps} steps");
    }
}

#[test]
fn a_rank_may_die_at_every_step_of_a_teams_task_or_of_a_hosts_sum() {
    for (wanted, shares_sums) in [(2, false), (1, true), (2, true)] {
        let mut scenario = small(Collect::Tree);
        scenario.rounds[0].team = TeamSize { wanted, fewest: wanted, takes_more: false };
        scenario.rounds[0].shares_sums = shares_sums;
        for (step, rank) in (0..run(&scenario).steps).flat_map(|it| (1..5).map(move |r| (it, r))) {
            for fault in [Fault::Kill(rank), Fault::Pause { rank, seconds: 5.0 }] {
                scenario.faults = vec![(step, fault)];
                let what = (wanted, shares_sums, fault, step);
                assert!(is_exactly_once(&scenario, &run(&scenario)), "{what:?}");
            }
        }
    }
}

#[test]
fn sums_go_directly_when_a_living_relay_cannot_be_reached() {
    let mut scenario = small(Collect::Tree);
    let mut stalls = 0;
    for step in 0..run(&scenario).steps {
        scenario.faults = vec![(step, Fault::Cut(1, 3))];
        let record = run(&scenario);
        assert!(is_exactly_once(&scenario, &record), "cut at {step}");
        assert!(record.notices.iter().all(|notice| *notice == Notice::TreeStalled));
        stalls += record.notices.len();
    }
    assert!(stalls > 50);
}

#[test]
fn the_root_may_die_at_every_step_and_another_cluster_resumes() {
    let mut scenario = small(Collect::Tree);
    let mut resumed = 0;
    for step in 0..run(&scenario).steps {
        scenario.faults = vec![(step, Fault::Kill(0))];
        let mut total = run(&scenario).checkpoint.unwrap_or_default();
        assert!(is_sound(0, &total));
        resumed += total.done.len();
        let mut second = cluster(3, 14);
        second.rounds[0].done = total.done.clone();
        let (ending, rest) = run(&second).rounds.remove(0);
        total.sum.add(rest.sum);
        total.done = rest.done;
        assert!(ending == Ending::Complete && total.done.len() == 14 && is_sound(0, &total));
    }
    assert!(resumed > 0);
}

#[test]
fn an_interrupt_at_any_step_keeps_all_finished_work() {
    for collect in [Collect::Tree, Collect::Flat] {
        let mut scenario = small(collect);
        for step in 0..run(&scenario).steps {
            scenario.faults = (0..5).map(|rank| (step, Fault::Interrupt(rank))).collect();
            let record = run(&scenario);
            let (ending, total) = &record.rounds[0];
            let finished: usize = record.reports.iter().map(|report| report.tasks).sum();
            assert!(is_sound(0, total) && total.done.len() == finished, "at {step}");
            assert_eq!(*ending == Ending::Interrupted, finished < 14, "at {step}");
        }
    }
}

#[test]
fn a_worker_that_is_told_to_stop_hands_in_its_sum() {
    let mut scenario = cluster(3, 60);
    scenario.faults = vec![(100, Fault::Interrupt(2)), (160, Fault::Kill(2))];
    let record = run(&scenario);
    assert!(is_exactly_once(&scenario, &record) && record.reports[2].tasks > 0);
    assert_eq!(record.notices, [Notice::Leaving { rank: 2 }, Notice::Lost { rank: 2, tasks: 0 }]);
}

fn random_scenario(seed: u64, ranks: usize, rounds: usize) -> Scenario {
    let mut random = Rng::with_seed(seed);
    let mut scenario = cluster(ranks, 0);
    (scenario.seed, scenario.tick_s) = (seed, 0.5);
    // The longest of these delays look like deaths.
    scenario.network.longest_delay_s = [0.0, 0.05, 1.0, 3.8][random.usize(..4)];
    let (hosts, groups) = (random.usize(1..=ranks), random.usize(1..4));
    for (rank, machine) in scenario.ranks.iter_mut().enumerate() {
        machine.host = random.usize(..hosts);
        machine.slots = random.usize(usize::from(rank == 0)..3);
        machine.seconds_per_cost = 0.5 + 2.0 * random.f64().powi(4);
    }
    let long_lived = ranks < 50;
    // A chain through a large cluster, with such delays at each hop, would take hours.
    let shapes = Shape::ALL.into_iter().filter(|&shape| long_lived || shape != Shape::Chain);
    let shapes: Vec<Shape> = shapes.collect();
    let shape = |random: &mut Rng| shapes[random.usize(..shapes.len())];
    scenario.rounds = (0..rounds)
        .map(|_| Round {
            collect: if random.usize(..4) == 0 { Collect::Flat } else { Collect::Tree },
            sum_shape: shape(&mut random),
            input_shape: shape(&mut random),
            pieces: random.usize(1..if long_lived { 40 } else { 4 }),
            groups: scenario.ranks.iter().map(|machine| machine.host % groups).collect(),
            checkpoint_s: [0.3, 2.0, 1e9][random.usize(..3)],
            attempts: 100,
            shares_sums: random.bool(),
            team: TeamSize {
                wanted: random.usize(..6).max(3) - 2,
                fewest: 1,
                takes_more: random.bool(),
            },
            ..Round::new(
                Input {
                    chunks: vec![
                        Input::new(&[0]).chunks.remove(0);
                        random.usize(..if long_lived { 40 } else { 3 })
                    ],
                },
                (0..random.usize(..4 * ranks)).map(|_| 0.2 + random.f64()).collect(),
            )
        })
        .collect();
    let steps = run(&scenario).steps;
    for _ in 0..random.usize(1..=ranks.min(40)) {
        let rank = random.usize(1..ranks);
        let fault = match random.usize(..8) {
            0..3 => Fault::Kill(rank),
            3..5 => Fault::Pause { rank: random.usize(..ranks), seconds: 8.0 * random.f64() },
            5..7 => Fault::Cut(rank, random.usize(..ranks)),
            _ => Fault::Interrupt(rank),
        };
        scenario.faults.push((random.usize(..steps), fault));
    }
    scenario
}

fn check_seed(seed: u64, ranks: usize, rounds: usize) {
    let scenario = random_scenario(seed, ranks, rounds);
    let mut random = Rng::with_seed(seed);
    let mut workload = Counting(|rank, _| rank != 0 && random.usize(..20) == 0);
    let record = simulate(&scenario, &mut workload, 1e5);
    assert!(is_exactly_once(&scenario, &record), "seed {seed}");
}

#[test]
fn thousands_of_seeded_runs_count_every_task_once() {
    (0..3000).for_each(|seed| check_seed(seed, 2 + seed as usize % 15, 1 + seed as usize % 2));
}

#[test]
fn large_clusters_count_every_task_once() {
    (0..20).for_each(|seed| check_seed(seed, 100, 1));
    (0..5).for_each(|seed| check_seed(seed, 1000, 1));
}
