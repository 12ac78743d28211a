//! The thread driver, with ranks that are threads.

use crate::sums::{plain_sum, random_patch, relative_error, stack_of};
use echolith_farm::{
    Accumulator, Array, Collect, Ending, Input, Link, Notice, Outcome, Progress, Round, Session,
    Settings, Slot, Stack, Sum, TaskSet, TeamSize, ThreadLink, WorkerFactory,
};
use std::sync::Arc;

const SHAPE: [usize; 3] = [300, 1, 130];
const IMAGE: Array = Array { name: "image", shape: SHAPE, is_weight: false };

#[derive(Default)]
struct Total {
    sum: Stack,
    notices: Vec<Notice>,
}

impl Accumulator<Stack> for Total {
    fn store(&mut self, sum: Stack) -> Result<(), String> {
        self.sum.add(sum);
        Ok(())
    }

    fn checkpoint(&mut self, _: &TaskSet) {}

    fn progress(&mut self, _: Progress) {}

    fn notice(&mut self, notice: Notice) {
        self.notices.push(notice);
    }
}

/// A task's patch is seeded by its own input and the last byte of the round's. Seed 255 panics.
/// In a team the first rank returns it, once the others have answered. Rank 1 then fails.
fn factory(rank: usize, slots: usize) -> WorkerFactory<Stack> {
    Arc::new(move |input, handle| {
        let first_seed = *input.request().last().ok_or("no input")?;
        let mut setup = vec![0; input.setup_bytes()];
        input.copy_setup(0, &mut setup).unwrap();
        assert!(setup.iter().enumerate().all(|(at, &byte)| byte == (at % 251) as u8));
        let run = move |echolith_farm::Assignment { input, team, .. }| {
            match team {
                Some(_) if rank == 1 => return Err("its disk is gone".into()),
                Some(team) if team.ranks[0] != rank => {
                    team.send(team.ranks[0], Vec::new());
                    return Ok(Stack::default());
                }
                Some(team) => {
                    team.ranks[1..].iter().try_for_each(|&it| team.receive(it).map(drop))?
                }
                None => {}
            }
            let seed = first_seed + input[0];
            assert!(seed != 255, "this panic is part of the test");
            std::thread::sleep(std::time::Duration::from_millis(3));
            let (window, values) = random_patch(seed.into(), SHAPE);
            Ok(stack_of(IMAGE, &window, &values))
        };
        let slot = |_| Slot { run: Box::new(run), cancelled: Arc::default() };
        handle.serve((0..slots).map(slot).collect());
        Ok(())
    })
}

fn round(first_seed: u8, collect: Collect) -> Round {
    let input = Input::new(&vec![first_seed; 900_000]);
    Round { collect, pieces: 20, checkpoint_s: 0.02, ..Round::new(input, vec![1.0; 100]) }
}

fn run(hosts: &[&str], rounds: &[Round]) -> Session<Vec<(Outcome, Total)>> {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let rank = |mut link: ThreadLink| {
        let settings = Settings {
            silence_s: 20.0,
            is_interrupted: Box::new(|| false),
            peak_memory_bytes: || 1,
            segment: None,
        };
        let factory = factory(link.rank(), 1 + link.rank() % 2);
        echolith_farm::run(&mut link, settings, factory, |farm| {
            let one = |round: &Round| {
                let mut total = Total::default();
                (farm.round(round.clone(), |task| Ok(vec![task as u8]), &mut total), total)
            };
            rounds.iter().map(one).collect()
        })
    };
    std::thread::scope(|scope| {
        let links = ThreadLink::mesh(&hosts).into_iter();
        let threads: Vec<_> = links.map(|link| scope.spawn(move || rank(link))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap().unwrap())
            .collect::<Vec<_>>()
            .remove(0)
    })
}

#[test]
fn several_rounds_give_the_plain_sums_on_any_number_of_ranks() {
    for hosts in [&["a"][..], &["a", "b"], &["a", "b", "a", "c", "b"]] {
        let session = run(hosts, &[round(0, Collect::Tree), round(100, Collect::Flat)]);
        assert!(session.all_present);
        assert_eq!(session.reports.iter().map(|report| report.tasks).sum::<usize>(), 200);
        for ((outcome, mut total), first) in session.result.unwrap().into_iter().zip([0, 100]) {
            assert_eq!((outcome.ending, outcome.done.len()), (Ending::Complete, 100));
            let expected = plain_sum(first..first + 100, SHAPE);
            assert!(relative_error(&total.sum.take(IMAGE), &expected) < 1e-6);
        }
    }
}

#[test]
fn the_setup_and_what_a_request_repeats_are_sent_once() {
    let setup: Vec<u8> = (0..2_000_000).map(|at| (at % 251) as u8).collect();
    let setup = Input::setup(&[&setup[..77], &setup[77..]], None);
    let with_seed = |seed: u8| Round {
        input: setup.with_request(&[vec![7; 1_000_000], vec![seed]].concat()),
        most_inputs_in_transit: 1,
        ..round(0, Collect::Flat)
    };
    let session = run(&["a", "b", "c"], &[0, 50, 100].map(with_seed));
    for report in &session.reports[1..] {
        assert!((3_000_000..3_100_000).contains(&report.usage.unwrap().bytes_received));
    }
    let (_, mut last) = session.result.unwrap().remove(2);
    assert!(relative_error(&last.sum.take(IMAGE), &plain_sum(100..200, SHAPE)) < 1e-6);
}

#[test]
fn a_panic_in_a_task_and_a_rank_that_cannot_start_are_errors() {
    let rounds = [round(156, Collect::Tree), Round::new(Input::default(), vec![1.0])];
    let outcomes = run(&["a", "b"], &rounds).result.unwrap();
    assert!(matches!(outcomes[0].0.ending, Ending::TaskFailed { task: 99, .. }));
    assert_eq!(outcomes[0].1.notices.len(), 2);
    assert!(matches!(&outcomes[1].0.ending, Ending::Unfit { reason, .. } if reason == "no input"));
}

#[test]
fn a_member_that_keeps_failing_is_put_out_of_its_team() {
    // With a spare rank, twice with one more than the team needs, and with neither.
    for (ranks, wanted, takes_more) in [(3, 2, false), (3, 2, true), (3, 3, false), (4, 2, false)] {
        let team = TeamSize { wanted, fewest: 2, takes_more };
        let session = run(&vec!["a"; ranks], &[Round { team, ..round(0, Collect::Tree) }]);
        let (outcome, mut total) = session.result.unwrap().remove(0);
        assert_eq!(outcome.ending, Ending::Complete);
        assert!(relative_error(&total.sum.take(IMAGE), &plain_sum(0..100, SHAPE)) < 1e-6);
        let is_excluded = |rank| total.notices.contains(&Notice::Excluded { rank });
        assert_eq!([0, 1].map(is_excluded), [false, ranks == 4]);
    }
}

#[test]
fn a_lossy_total_keeps_its_ratio_over_a_long_chain() {
    let hosts = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    for collect in [Collect::Tree, Collect::Flat] {
        let round = Round { snr_db: Some(40.0), checkpoint_s: 1e9, ..round(0, collect) };
        let (_, mut total) = run(&hosts, &[round]).result.unwrap().remove(0);
        let error = relative_error(&total.sum.take(IMAGE), &plain_sum(0..100, SHAPE));
        println!("{collect:?}: {:.1} dB", -20.0 * error.log10());
        assert!(1e-5 < error && error < 0.01, "{collect:?}: {error}");
    }
}
