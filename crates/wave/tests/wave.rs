//! The drivers and the CPU back end, against the reference.

use echolith_grid::{Grid, Traces, Volume, dot, relative_error};
use echolith_wave::conformance::{
    Noise, Setup, assert_skipping_is_harmless, assert_suite, reference, solved,
};
use echolith_wave::cpu::{Cpu, Instructions};
use echolith_wave::equation::{ACOUSTIC, ALL, DENSITY, ELLIPTIC, TTI, TTI_DENSITY};
use echolith_wave::reference::Reference;
use echolith_wave::{
    Error, LayerImaging, Layers, Medium, Options, Propagator, Shot, SteppingLimit, Storage,
};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

fn cpu_with(options: Options) -> Propagator {
    Propagator::new(Box::new(Cpu::default()), options)
}

fn cpu() -> Propagator {
    cpu_with(Options::default())
}

fn storing(storage: Storage) -> Options {
    Options { storage: Some(storage), ..Options::default() }
}

#[test]
fn every_instruction_set_agrees_with_the_reference() {
    for instructions in Instructions::available() {
        // One back end for all, so that each shot starts on another's leftovers.
        let mut cpu = Propagator::new(Box::new(Cpu::new(instructions)), Options::default());
        assert_suite(0..5, 2e-5, |case, expected| Ok(case.run(&mut cpu)?.error_against(expected)));
    }
}

#[test]
fn the_reference_agrees_with_itself_in_single_precision() {
    let mut single =
        Propagator::new(Box::new(Reference { single_precision: true }), Options::default());
    let (case, expected) = solved(&ACOUSTIC, 1);
    let error = case.run(&mut single).unwrap().error_against(expected);
    assert!(error > 0.0 && error < 2e-5, "{error}");
}

#[test]
fn skipped_cells_change_no_trace_and_no_image() {
    assert_skipping_is_harmless(
        &mut cpu(),
        &[&ACOUSTIC, &DENSITY, &ELLIPTIC, &TTI_DENSITY],
        [150, 1, 131],
        40,
    );
    assert_skipping_is_harmless(&mut cpu(), &[&ACOUSTIC], [85, 38, 39], 20);
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    for (equation, shape, free_surface, snapshots) in [
        (&ACOUSTIC, [211, 1, 67], true, 60),
        (&ACOUSTIC, [47, 150, 300], false, 8),
        (&TTI, [211, 1, 67], true, 60),
        (&TTI, [47, 70, 40], false, 8),
    ] {
        let case = Setup::new(equation, shape, free_surface, snapshots).case();
        let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let run = |threads| pool(threads).install(|| case.run(&mut cpu()).unwrap());
        assert_eq!(run(3).error_against(&run(1)), 0.0);
    }
}

#[test]
fn the_propagator_is_its_own_adjoint() {
    assert_suite(0..5, 1e-5, |case, _| case.dot_test(&mut cpu()));
    assert_suite(0..2, 1e-7, |case, _| case.dot_test(&mut reference()));
}

#[test]
fn born_is_the_references_and_the_adjoint_of_the_image() {
    assert_suite(0..5, 1e-5, |case, _| case.born_dot_test(&mut cpu()));
    assert_suite(1..2, 1e-7, |case, _| case.born_dot_test(&mut reference()));
    assert_suite(1..2, 2e-5, |case, _| {
        Ok(relative_error(&case.born(&mut cpu())?.0.values, &case.born(&mut reference())?.0.values))
    });
}

#[test]
fn that_holds_in_imaged_layers_too() {
    for (equation, shape, free_surface, snapshots) in [
        (&ACOUSTIC, [53, 1, 47], false, 40),
        (&TTI_DENSITY, [38, 1, 83], true, 40),
        (&DENSITY, [41, 39, 43], false, 14),
    ] {
        let mut setup = Setup::new(equation, shape, free_surface, snapshots);
        for imaging in [LayerImaging::WithoutCorners, LayerImaging::Whole] {
            setup.layers.imaging = imaging;
            let error = setup.case().born_dot_test(&mut cpu()).unwrap();
            assert!(error < 1e-5, "{} {imaging:?}: {error}", equation.name);
        }
        let error = setup.case().born_dot_test(&mut cpu_with(storing(Storage::Compressed)));
        assert!(error.unwrap() < 5e-3, "{}", equation.name);
    }
}

#[test]
fn the_layer_stays_quiet_long_after_the_wave_has_left() {
    let setups =
        [([60, 1, 50], false, 20_000), ([60, 1, 50], true, 20_000), ([40, 40, 40], false, 2_000)];
    let isotropic = ALL.iter().filter(|it| it.anisotropy.is_none());
    for setup in
        isotropic.flat_map(|equation| setups.map(|it| Setup::new(equation, it.0, it.1, it.2)))
    {
        let case = Setup { extends_edges: true, ..setup }.case();
        let recorded = cpu().forward(&case.shot, &case.source_traces).unwrap();
        let peak =
            |samples: &[f32]| samples.iter().map(|it| it.abs()).max_by(f32::total_cmp).unwrap();
        let (early, late) = recorded.trace(3).split_at(recorded.samples * 9 / 10);
        assert!(peak(late) < 1e-3 * peak(early), "{} after {}", peak(late), peak(early));
    }
}

#[test]
fn every_storage_gives_the_image() {
    for mut cpu in Storage::ALL.map(storing).map(cpu_with) {
        assert_suite(0..5, 5e-3, |case, expected| Ok(case.run(&mut cpu)?.error_against(expected)));
    }
}

#[test]
fn the_fastest_storage_that_fits_beside_the_held_states_is_taken() {
    let case = Setup::new(&ACOUSTIC, [120, 1, 100], false, 100).case();
    let [least, most] =
        [Storage::Disk, Storage::Memory].map(|it| Cpu::needs(case.shot.size()).imaging_bytes(it));
    let within = |memory_bytes| cpu_with(Options { memory_bytes, ..Options::default() });
    assert_eq!(case.storage(&mut within(most * 9 / 10)).unwrap(), Storage::Compressed);
    assert_eq!(case.storage(&mut within(least)).unwrap(), Storage::Disk);
    let refusal = case.storage(&mut within(least - 1));
    assert!(matches!(refusal, Err(Error::Memory { needed_bytes, .. }) if needed_bytes == least));

    let mut cpu = within(most + least);
    let (held, _) = cpu.forward_store(&case.shot, &case.source_traces, false).unwrap();
    assert_eq!(held.storage(), Storage::Memory);
    assert_eq!(case.storage(&mut cpu).unwrap(), Storage::Disk);
    let traces = case.receiver_traces.clone();
    let sums = std::thread::spawn(|| held.adjoint_image(traces, false)).join().unwrap();
    assert_eq!(sums.unwrap().image.values, case.run(&mut within(most)).unwrap().0[2]);
    assert_eq!(case.storage(&mut cpu).unwrap(), Storage::Memory);
}

#[test]
fn snapshots_that_compress_badly_overflow_to_disk_and_leave_nothing() {
    let ((case, expected), scratch) = (solved(&ACOUSTIC, 0), tempfile::tempdir().unwrap());
    let memory_bytes = Cpu::needs(case.shot.size()).imaging_bytes(Storage::Compressed);
    let mut cpu =
        cpu_with(Options { memory_bytes, scratch: scratch.path().into(), ..Options::default() });
    assert_eq!(case.storage(&mut cpu).unwrap(), Storage::Disk);
    assert!(case.run(&mut cpu).unwrap().error_against(expected) < 5e-3);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn parts_that_do_not_agree_are_refused() {
    let case = Setup::new(&ACOUSTIC, [53, 1, 47], false, 4).case();
    let at = |x_m| Shot::new(case.setup.medium()?, &[[x_m, 0.0, 200.0]], &[], 4, 5).map(drop);
    let narrow = Setup { shape: [53, 9, 47], ..case.setup }.medium().map(drop);
    let other_traces = cpu().forward(&case.shot, &case.receiver_traces).map(drop);
    let few_strengths = cpu().born(&case.shot, &case.source_traces, vec![1.0]).map(drop);
    for refusal in [at(500.0), at(-50.0), at(f64::NAN), narrow, other_traces, few_strengths] {
        assert!(matches!(refusal, Err(Error::InvalidShot(_))));
    }
}

#[test]
fn a_run_of_steps_is_cancelled_midway() {
    // Each of its runs would take a minute.
    let setup = Setup { snapshot_every: 200_000, ..Setup::new(&ACOUSTIC, [70, 70, 70], false, 2) };
    let (case, options, start) = (setup.case(), Options::default(), Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            options.cancel.store(true, Ordering::Relaxed);
        });
        assert!(matches!(case.storage(&mut cpu_with(options.clone())), Err(Error::Cancelled)));
    });
    assert!(start.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_sample_of_the_runs_holds_less_and_reports_the_full_shot() {
    let case =
        Setup { skips_cells: true, ..Setup::new(&ACOUSTIC, [120, 1, 100], false, 200) }.case();
    for storage in Storage::ALL {
        let mut cpu = cpu_with(storing(storage));
        let mut profile = |time, room_bytes| {
            cpu.limit_stepping(Some(SteppingLimit { time, room_bytes }));
            let results = case.run(&mut cpu).unwrap().0[1..].concat();
            let profile = cpu.take_profile();
            assert!(!profile.is_sampled || results.iter().all(|it| it.is_normal()));
            assert!(
                profile.held_bytes <= room_bytes && profile.is_sampled == (profile.skipped_s > 0.0)
            );
            profile
        };
        let full = profile(Duration::MAX, u64::MAX);
        assert!(!full.is_sampled && (full.scratch_bytes > 0) == (storage == Storage::Disk));
        for time in [Duration::ZERO, Duration::from_nanos(1)] {
            let sample = profile(time, full.held_bytes - u64::from(storage != Storage::Disk));
            assert!(sample.is_sampled && sample.storage == Some(storage));
            assert_eq!(
                (sample.memory_bytes, sample.cell_updates),
                (full.memory_bytes, full.cell_updates)
            );
        }
        if matches!(storage, Storage::Memory | Storage::Boundary) {
            assert!(profile(Duration::MAX, full.held_bytes / 2).is_sampled);
        }
    }
}

/// The velocity is the fastest throughout, so the step has no margin but its own.
#[test]
fn the_strongest_contrasts_in_density_stay_stable() {
    let ([low, high], mut noise) = (DENSITY.parameters[0].plausible, Noise::new(8));
    let mut patterns: [&mut dyn FnMut([usize; 3]) -> bool; 4] = [
        &mut |_| noise.between(0.0, 1.0) < 0.5,
        &mut |[x, y, z]| (x + y + z) % 2 == 0,
        &mut |[x, y, z]| x % 9 == 2 && y % 9 < 3 && z % 9 == 2,
        &mut |[_, _, z]| z % 6 == 0,
    ];
    for (shape, free_surface) in [([70, 1, 60], false), ([70, 1, 60], true), ([42, 42, 42], true)] {
        for (index, is_dense) in patterns.iter_mut().enumerate() {
            let grid = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape };
            let density =
                Volume::from_fn(
                    grid,
                    |at| if is_dense(at.map(|m| m as usize)) { high } else { low },
                );
            let step_s = (DENSITY.stable_courant)(grid.axes().len() as f64, &[[low, high]]);
            let medium = Medium::new(
                &DENSITY,
                Volume::from_fn(grid, |_| 1.0),
                vec![density],
                step_s,
                Layers::usual(free_surface),
                &vec![1.0; shape[2]],
            );
            let (at_m, steps) = ([[20.3, 20.6, 21.2]], if grid.is_3d() { 5_000 } else { 20_000 });
            let shot = Shot::new(medium.unwrap(), &at_m, &at_m, steps, 1).unwrap();
            // A pulse with every frequency but zero.
            let mut source = Traces::zeros(1, steps + 1);
            source.values[1..4].copy_from_slice(&[1.0, -2.0, 1.0]);
            let recorded = cpu().forward(&shot.into(), &source).unwrap().values;
            let [early, late] = [&recorded[..500], &recorded[steps - 500..]].map(|it| dot(it, it));
            assert!(late < 2.0 * early, "pattern {index} on {shape:?}: {late} after {early}");
        }
    }
}

/// The velocity is the fastest throughout, so the step has no margin but its own. The rock changes
/// abruptly from cell to cell, or from block to block, over all that a model may hold.
#[test]
fn energy_does_not_grow_in_rough_tilted_rock() {
    let mut noise = Noise::new(9);
    let (line, cube) = ([70, 1, 60], [38, 38, 38]);
    for (equation, shape, block, free_surface) in [
        (&TTI, line, 1, false),
        (&TTI, line, 3, true),
        (&TTI, line, 9, false),
        (&TTI, line, 99, true),
        (&TTI_DENSITY, line, 1, true),
        (&TTI_DENSITY, line, 5, false),
        (&ELLIPTIC, line, 4, false),
        (&TTI, cube, 3, true),
    ] {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape };
        let range = |it: &echolith_wave::Parameter| {
            if it.name == "density" { it.usual } else { it.plausible }
        };
        let ranges: Vec<_> = equation.parameters.iter().map(range).collect();
        let mut random = |&[low, high]: &[f32; 2]| {
            let all = Volume::from_fn(grid, |_| noise.between(low.into(), high.into()) as f32);
            Volume::from_fn(grid, |at| {
                all.values[grid.index(at.map(|m| m as usize / block * block))]
            })
        };
        let (parameters, layers) = (
            ranges.iter().map(&mut random).collect(),
            Setup::new(equation, shape, free_surface, 1).layers,
        );
        let step_s = (equation.stable_courant)(grid.axes().len() as f64, &ranges);
        let medium = Medium::new(
            equation,
            Volume::from_fn(grid, |_| 1.0),
            parameters,
            step_s,
            layers,
            &vec![1.0; shape[2]],
        );
        // Trapped waves beat at any one place, so the energy is summed over many.
        let (source_m, steps) = ([18.3, 18.6, 18.2], 50_000);
        let [xs, zs] = if grid.is_3d() { [18..19, 3..21] } else { [18..51, 18..41] };
        let places = xs.step_by(3).flat_map(|x| zs.clone().step_by(3).map(move |z| [x, 18, z]));
        let receivers_m: Vec<_> = places.map(|cell| cell.map(f64::from)).collect();
        let shot = Shot::new(medium.unwrap(), &[source_m], &receivers_m, steps, 1).unwrap();
        let mut source = Traces::zeros(1, steps + 1);
        source.values[1..4].copy_from_slice(&[1.0, -2.0, 1.0]);
        // Threads would only wait for each other on so small a grid.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let recorded = pool.install(|| cpu().forward(&shot.into(), &source)).unwrap();
        let energy = |first: usize| {
            recorded.iter().map(|it| dot(&it[first..][..5000], &it[first..][..5000])).sum::<f64>()
        };
        let [early, middle, late] = [0, 20_000, 45_000].map(energy);
        println!(
            "{} on {shape:?} in blocks of {block}: {early:.1e}, {middle:.1e}, {late:.1e}",
            equation.name
        );
        assert!(middle < early && late < 1.2 * middle + 1e-9 * early);
    }
}
