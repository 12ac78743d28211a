//! The propagator against the reference and the CPU.

use crate::{STAND_IN, cpu, gpu, storing};
use echolith_cuda::Options;
use echolith_wave::conformance::{Case, Setup, assert_skipping_is_harmless, assert_suite, solved};
use echolith_wave::equation::{ACOUSTIC, ALL, TTI};
use echolith_wave::{Shot, SteppingLimit, Storage};

#[test]
fn the_conformance_suite_passes() {
    // One device for all, so that each shot starts on another's leftovers.
    let mut gpu = storing(None);
    assert_suite(0..5, 2e-5, |case, expected| Ok(case.run(&mut gpu)?.error_against(expected)));
    assert_skipping_is_harmless(&mut gpu, &[&ACOUSTIC, &TTI], [150, 1, 131], 40);
}

#[test]
fn the_propagator_is_its_own_adjoint() {
    assert_suite(0..4, 1e-5, |case, _| case.dot_test(&mut storing(None)));
}

#[test]
fn born_is_the_adjoint_of_the_image() {
    assert_suite(1..4, 1e-5, |case, _| case.born_dot_test(&mut storing(None)));
}

#[test]
fn every_storage_gives_the_image() {
    // The stand-in is slow, and is given only some cases of each.
    let all_cases = if STAND_IN.is_some() { [2..4, 0..1, 2..3] } else { [0..5, 0..5, 0..2] };
    for (storage, cases) in
        [Storage::Compressed, Storage::Boundary, Storage::Disk].into_iter().zip(all_cases)
    {
        let mut gpu = storing(Some(storage));
        assert_suite(cases, 5e-3, |case, expected| Ok(case.run(&mut gpu)?.error_against(expected)));
    }
}

/// Many stations at any depth, so that they share columns and straddle tiles.
fn crowded(shape: [usize; 3], free_surface: bool, snapshots: usize) -> Case {
    Setup { receivers: 70, ..Setup::new(&ACOUSTIC, shape, free_surface, snapshots) }.case()
}

#[test]
fn no_tuning_changes_a_result() {
    let case = crowded([70, 49, 70], false, 4);
    let modelled = |tuning| {
        let mut gpu = crate::gpu(Default::default());
        gpu.tuning = tuning;
        echolith_wave::Propagator::new(Box::new(gpu), Default::default())
            .forward(&case.shot, &case.source_traces)
            .unwrap()
            .values
    };
    let expected = modelled(Default::default());
    assert!(expected.iter().any(|&value| value != 0.0));
    for tuning in echolith_cuda::Tuning::extremes() {
        assert_eq!(modelled(tuning), expected, "{tuning:?}");
    }
}

#[test]
fn grids_of_many_tiles_agree_with_the_cpu() {
    // The stand-in has one multiprocessor, so the last takes the longest tiles.
    for case in [crowded([131, 1, 150], true, 40), crowded([70, 49, 70], false, 11)] {
        let [found, expected] = [storing, cpu].map(|it| case.run(&mut it(None)).unwrap());
        assert!(found.error_against(&expected) < 2e-5, "{:?}", case.setup.shape);
    }
}

#[test]
fn results_are_the_same_every_time() {
    let (case, mut gpu) = (crowded([70, 1, 75], false, 20), storing(Some(Storage::Compressed)));
    let first = case.run(&mut gpu).unwrap();
    assert_eq!(case.run(&mut gpu).unwrap().error_against(&first), 0.0);
}

#[test]
fn a_shot_that_is_active_nowhere_gives_zeros() {
    let mut case = Setup::new(&ACOUSTIC, [400, 1, 47], false, 3).case();
    let (sources_m, receivers_m) = ([[200.0, 0.0, 230.0]; 2], [[3700.0, 0.0, 230.0]; 5]);
    let shot = Shot::new(case.setup.medium().unwrap(), &sources_m, &receivers_m, 3, 5).unwrap();
    case.shot = shot.skipping(10.0).unwrap().into();
    for mut gpu in Storage::ALL.map(Some).map(storing) {
        assert!(case.run(&mut gpu).unwrap().0.concat().iter().all(|&value| value == 0.0));
    }
}

#[test]
fn a_sample_of_the_runs_gives_finite_results() {
    let limit = SteppingLimit { time: std::time::Duration::from_nanos(1), room_bytes: u64::MAX };
    for mut gpu in Storage::ALL.map(Some).map(storing) {
        gpu.limit_stepping(Some(limit));
        assert!(
            solved(&ACOUSTIC, 0)
                .0
                .run(&mut gpu)
                .unwrap()
                .0
                .concat()
                .iter()
                .all(|it| it.is_normal())
        );
        assert!(gpu.take_profile().skipped_s > 0.0);
    }
}

#[test]
fn the_device_passes_its_own_check() {
    for (case, storage) in [(0, None), (4, Some(Storage::Compressed))] {
        let options = echolith_wave::Options { storage, ..Default::default() };
        gpu(Options::default()).check(solved(&ACOUSTIC, case).0.shot.size(), &options).unwrap();
    }
}

#[test]
fn the_benchmark_runs_any_number_of_steps() {
    for (equation, steps) in ALL.iter().flat_map(|&it| [(it, 1), (it, 16), (it, 37)]) {
        let medium = Setup::new(equation, [53, 1, 47], false, 1).medium().unwrap();
        assert!(!storing(None).time_steps(medium, steps).unwrap().is_zero());
    }
    assert!(gpu(Options::default()).copy_bytes_per_s(1 << 16).unwrap() > 0.0);
}

#[test]
fn more_steps_bring_no_more_copies_or_waits_and_few_more_calls() {
    let Some([driver, _]) = &*STAND_IN else {
        return println!("skipped: only the stand-in counts calls");
    };
    // SAFETY: this is the function's type, and it points at two counters of this thread.
    #[allow(unsafe_code)]
    let counts = || unsafe {
        *driver.get::<extern "C" fn() -> *const [usize; 2]>(b"standInCounts").unwrap()()
    };
    let calls_for = |snapshots| {
        let (case, mut gpu) =
            (Setup::new(&ACOUSTIC, [38, 1, 38], false, snapshots).case(), storing(None));
        let before = counts();
        case.run(&mut gpu).unwrap();
        [0, 1].map(|which| counts()[which] - before[which])
    };
    let ([short_queued, short_waits], [long_queued, long_waits]) = (calls_for(16), calls_for(48));
    assert_eq!(long_waits, short_waits);
    // Three propagations of 160 more steps each.
    assert!(long_queued - short_queued < 480 / 2);
}
