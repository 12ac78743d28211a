//! `invert` and least-squares migration, on a lens in a velocity that rises with depth.

use crate::cluster::rig::{Ended, Rig, Running, signal};
use crate::inputs::read_samples;
use echolith_grid::relative_error;
use rustix::process::Signal;
use serde_json::Value;
use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

const SHAPE: [usize; 2] = [110, 32];
const SAMPLES: usize = 176;
const INVERT: &str = "ECHOLITH invert job.toml";
const COMMON: &str = "velocity = { file = 'start.bin', shape = [110, 32], spacing = [20, 20] }
wavelet.ricker_hz = 7
";
const SURVEY: &str = "[survey]
sources = { first = [140, 20], step = 270, count = 8 }
receivers = { first = [10, 20], step = 60, count = 37 }
record_s = 1.4
interval_s = 0.008
";
const JOB: &str = "shots.files = ['shots.sgy']
[invert]
bands_hz = [4, 8]
iterations = 6
fixed_above_m = 60
";

/// With a lens of `lens_m_s`, too thin for the first stage to resolve. A thick one would leave the
/// second stage only the difference between two computing grids, a misfit of about 2e-5.
fn earth(lens_m_s: f32) -> Vec<f32> {
    let at = |cell: usize| {
        let [x, z] = [cell / SHAPE[1], cell % SHAPE[1]].map(|index| 20.0 * index as f32);
        let lens = (-((x - 1100.0) / 220.0).powi(2) - ((z - 280.0) / 40.0).powi(2)).exp();
        1800.0 + 2.0 * z + lens_m_s * lens
    };
    (0..SHAPE[0] * SHAPE[1]).map(at).collect()
}

fn raw(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn modelled(velocity: &[f32], flags: &str) -> Vec<u8> {
    let rig = Rig::empty();
    rig.write("start.bin", raw(velocity));
    rig.write("model.toml", format!("{COMMON}{SURVEY}"));
    rig.run(&format!("ECHOLITH model model.toml {flags}")).succeeds();
    fs::read(rig.path("out/shots.sgy")).unwrap()
}

/// Gives `change` each sample's trace, its number among all the samples, and its value.
fn rewritten(mut file: Vec<u8>, change: impl Fn(usize, usize, f32) -> f32) -> Vec<u8> {
    for (trace, bytes) in file[3600..].chunks_mut(240 + 4 * SAMPLES).enumerate() {
        for (index, sample) in (trace * SAMPLES..).zip(bytes[240..].as_chunks_mut().0) {
            *sample = change(trace, index, f32::from_be_bytes(*sample)).to_be_bytes();
        }
    }
    file
}

static SHOTS: LazyLock<Vec<u8>> = LazyLock::new(|| modelled(&earth(250.0), ""));
/// What one process finds when nothing disturbs it.
static FOUND: LazyLock<Vec<f32>> = LazyLock::new(|| invert(&site(&SHOTS), "").0);

fn site(shots: &[u8]) -> Rig {
    let rig = Rig::empty();
    rig.write("start.bin", raw(&earth(0.0)));
    rig.write("shots.sgy", shots);
    rig.write("job.toml", format!("{COMMON}{JOB}"));
    rig
}

#[track_caller]
fn invert(rig: &Rig, flags: &str) -> (Vec<f32>, Ended) {
    let ended = rig.run(&format!("{INVERT} {flags}"));
    ended.succeeds();
    (read_samples(&rig.path("out/velocity.sgy")), ended)
}

/// How far `velocity` lies from `aim`, as a share of how far the start does.
fn share_left(velocity: &[f32], aim: &[f32]) -> f64 {
    relative_error(velocity, aim) / relative_error(&earth(0.0), aim)
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[test]
fn a_lens_is_found_below_a_fixed_top() {
    let rig = site(&SHOTS);
    rig.run("ECHOLITH check job.toml").succeeds().says("6 iterations a stage").says("8 Hz: ");
    let (found, ended) = invert(&rig, "");
    let left = share_left(&found, &earth(250.0));
    assert!(left < 0.5 && !ended.messages.contains("warning"), "{left}: {}", ended.messages);
    for (found, start) in found.chunks(SHAPE[1]).zip(earth(0.0).chunks(SHAPE[1])) {
        assert!(found[..4] == start[..4] && found[4] != start[4]);
    }
    for stage in rig.report()["stages"].as_array().unwrap() {
        let misfits = numbers(&stage["misfits"]);
        assert!(misfits.is_sorted_by(|a, b| a > b) && misfits[6] < 0.2 * misfits[0], "{stage}");
    }
    assert_eq!(read_samples(&rig.path("out/velocity-stage-2.sgy")), found);
    assert_ne!(read_samples(&rig.path("out/velocity-stage-1.sgy")), found);
    for picture in ["velocity", "velocity-stage-1", "update", "misfit", "shot"] {
        assert!(fs::read(rig.path(&format!("out/{picture}.png"))).unwrap().starts_with(b"\x89PNG"));
    }
    assert!(!rig.path("out/invert.state").exists());

    // Going on from the result must not destroy it.
    let again = "--set velocity.file=out/velocity.sgy --restart";
    rig.run(&format!("{INVERT} {again}")).exits(2).says("would overwrite");
    assert_eq!(read_samples(&rig.path("out/velocity.sgy")), found);
}

#[test]
fn a_wrong_wavelet_and_wrong_gains_need_source_estimation_and_correlation() {
    let shots = modelled(&earth(250.0), "--set wavelet.ricker_hz=8 --set wavelet.delay_s=0.26");
    let gain = |trace: usize| -1e6 * 4_f32.powf((2.4 * trace as f32).sin());
    let rig = site(&rewritten(shots, |trace, _, value| gain(trace) * value));
    let (plain, _) = invert(&rig, "--set invert.bands_hz=[4]");
    let (robust, _) =
        invert(&rig, "--set invert.misfit=correlation --set invert.estimate_source=true");
    let [plain, robust] = [plain, robust].map(|found| share_left(&found, &earth(250.0)));
    assert!(plain > 1.0 && robust < 0.6, "{plain} and {robust}");
}

#[test]
fn batches_follow_their_seed_and_keep_to_the_mask_and_the_bounds() {
    let rig = site(&SHOTS);
    let is_free = |cell: usize| cell / SHAPE[1] >= 20 && cell % SHAPE[1] < 18;
    let mask: Vec<_> = (0..SHAPE[0] * SHAPE[1]).map(|cell| f32::from(is_free(cell))).collect();
    rig.write("mask.bin", raw(&mask));
    let flags = "--threads 1 --set invert.batch_shots=3 --set invert.bands_hz=[5] \
        --set invert.mask=mask.bin --set invert.bounds=[1700,2500] --set invert.smooth_m=40";
    let [first, same, other] =
        [1, 1, 2].map(|seed| invert(&rig, &format!("{flags} --set invert.seed={seed}")).0);
    assert!(first == same && first != other);
    assert_eq!(rig.report()["ranks"][0]["shots"], 3 * rig.reported("gradients") + 1);
    let left = share_left(&first, &earth(250.0));
    assert!(left < 0.8, "{left}");
    for (cell, (found, start)) in first.iter().zip(earth(0.0)).enumerate() {
        assert!(if is_free(cell) { *found <= 2500.0 } else { *found == start });
    }
    assert!(first.contains(&2500.0));
}

#[test]
fn a_mask_in_seg_y_may_fix_whole_traces() {
    let rig = site(&SHOTS);
    let quick = "--set invert.bands_hz=[4] --set invert.iterations=1";
    invert(&rig, quick);
    let mut mask = fs::read(rig.path("out/velocity.sgy")).unwrap();
    for (x, trace) in mask[3600..].chunks_mut(240 + 4 * SHAPE[1]).enumerate() {
        trace[240..].as_chunks_mut().0.fill(f32::from(x >= 50).to_be_bytes());
    }
    rig.write("mask.sgy", &mask);
    let (found, _) = invert(&rig, &format!("{quick} --set invert.mask=mask.sgy"));
    let first_change = found.iter().zip(earth(0.0)).position(|(found, start)| *found != start);
    assert_eq!(first_change, Some(50 * SHAPE[1] + 4));

    for trace in mask[3600..].chunks_mut(240 + 4 * SHAPE[1]) {
        let x = i32::from_be_bytes(trace[180..184].try_into().unwrap());
        trace[180..184].copy_from_slice(&(2 * x).to_be_bytes());
    }
    rig.write("stretched.sgy", mask);
    rig.write("found.sgy", fs::read(rig.path("out/velocity.sgy")).unwrap());
    for velocity in ["start.bin", "found.sgy"] {
        let files = format!("--set velocity.file={velocity} --set invert.mask=stretched.sgy");
        rig.run(&format!("{INVERT} {files}")).exits(2).says("other coordinates");
    }
    let in_feet = "--set velocity.file=found.sgy --set velocity.unit=ft/s";
    rig.run(&format!("ECHOLITH migrate job.toml {in_feet}")).exits(2).says("wrote it in m/s");
}

#[test]
fn smoothing_the_first_velocity_leaves_its_fixed_samples() {
    let quick = "--set invert.bands_hz=[4] --set invert.iterations=1";
    let (found, _) = invert(&site(&SHOTS), &format!("{quick} --set velocity.smooth_m=100"));
    assert_eq!(found[..4], earth(0.0)[..4]);
}

#[test]
fn an_estimated_source_fits_records_with_lower_frequencies_than_the_wavelet() {
    // Summing in time twice leaves the Gaussian of which a Ricker wavelet is the second derivative.
    let sums = Cell::new([0.0; 2]);
    let rig = site(&rewritten(SHOTS.clone(), |_, index, value| {
        let [once, twice] = if index % SAMPLES == 0 { [0.0; 2] } else { sums.get() };
        sums.set([once + value, twice + once + value]);
        sums.get()[1]
    }));
    rig.write("start.bin", raw(&earth(250.0)));
    invert(&rig, "--set invert.estimate_source=true --set invert.iterations=1");
    for stage in rig.report()["stages"].as_array().unwrap() {
        assert!(numbers(&stage["misfits"])[0] < 0.01, "{stage}");
    }
}

#[test]
fn the_defaults_keep_water_and_mend_a_wrong_surface_on_land() {
    let rig = site(&SHOTS);
    rig.write("job.toml", format!("{COMMON}shots.files = ['shots.sgy']"));
    let slow: Vec<_> = earth(0.0).iter().map(|v| v - 80.0).collect();
    rig.write("start.bin", raw(&slow));
    let (found, ended) = invert(&rig, "--set invert.iterations=4");
    let left = relative_error(&found, &earth(250.0)) / relative_error(&slow, &earth(250.0));
    assert!(left < 0.7 && !ended.messages.contains("water"), "{left}: {}", ended.messages);

    let mut sea = earth(0.0);
    sea.chunks_mut(SHAPE[1]).for_each(|column| column[..6].fill(1500.0));
    rig.write("start.bin", raw(&sea));
    let (found, ended) = invert(&rig, "--set invert.iterations=1 --set invert.bands_hz=[4]");
    ended.says("water, down to 100 m");
    assert!(found.chunks(SHAPE[1]).all(|column| column[..6] == [1500.0; 6]) && found != sea);
}

#[test]
fn a_velocity_that_is_far_out_is_called_cycle_skipped() {
    let rig = site(&SHOTS);
    rig.write("start.bin", raw(&earth(0.0).iter().map(|v| 0.8 * v).collect::<Vec<_>>()));
    invert(&rig, "--set invert.bands_hz=[8] --set invert.iterations=1").1.says("cycle-skipped");
}

#[test]
fn bad_settings_are_refused_by_name() {
    let rig = site(&SHOTS);
    rig.write("mask.bin", raw(&earth(0.0)));
    for (setting, message) in [
        ("invert.bands_hz=[]", "invert.bands_hz needs"),
        ("invert.bands_hz=[0.1]", "leaves nothing of the wavelet"),
        ("invert.bounds=[1.4,5.0]", "in m/s"),
        ("invert.iterations=0", "invert.iterations"),
        ("invert.fixed_above_m=700", "no sample free"),
        ("invert.mask=mask.bin", "values from 0"),
        ("invert.mask=absent.npy", "absent.npy"),
        ("invert.batch_shots=0", "invert.batch_shots"),
    ] {
        rig.run(&format!("{INVERT} --set {setting}")).exits(2).says(message);
    }
}

fn in_second_stage(run: Running) -> Running {
    run.when(|out| out.join("velocity-stage-1.sgy").exists())
}

#[test]
fn gossip_finds_the_lens_although_a_rank_dies_and_the_job_is_stopped() {
    let rig = site(&SHOTS);
    let gossip = "--ranks 4 --threads 1 --set invert.optimizer=gossip --set invert.iterations=12";
    let line = format!("{INVERT} {gossip} --set cluster.timeout_s=2");
    let run = in_second_stage(rig.start(&line));
    signal(run.pid(), Signal::INT);
    run.finish().exits(1).says("the same command resumes");
    fs::remove_file(rig.path("out/velocity-stage-1.sgy")).unwrap();
    rig.run(&line).succeeds();
    let resumed = read_samples(&rig.path("out/velocity.sgy"));

    fs::remove_dir_all(rig.path("out")).unwrap();
    let run = in_second_stage(rig.start(&line));
    run.signal_rank(2, Signal::KILL);
    run.finish().succeeds().says("without rank(s) 2");
    for found in [resumed, read_samples(&rig.path("out/velocity.sgy"))] {
        let left = share_left(&found, &earth(250.0));
        assert!(left < 0.6 && found[..4] == earth(0.0)[..4], "{left}");
    }
}

#[test]
fn a_killed_inversion_resumes_and_takes_no_sum_of_an_older_model() {
    let rig = site(&SHOTS);
    let line = format!("{INVERT} --threads 1 --set cluster.checkpoint_s=0.01");
    let has_saved =
        |out: &Path| ["invert.state", "invert.checkpoint"].map(|it| out.join(it).exists());
    let run = rig.start(&line).when(|out| has_saved(out) == [true; 2]);
    signal(run.pid(), Signal::INT);
    run.finish().exits(1).says("the same command resumes");
    let old_sum = fs::read(rig.path("out/invert.checkpoint")).unwrap();
    rig.run(&format!("{INVERT} --set invert.bands_hz=[4,9]")).exits(2).says("invert.bands_hz");

    drop(in_second_stage(rig.start(&line)));
    rig.write("out/invert.checkpoint", old_sum);
    let (found, ended) = invert(&rig, "");
    assert!(rig.reported("iterations_resumed") >= 5 && !ended.messages.contains("shots are done"));
    let left = share_left(&found, &FOUND);
    assert!(left < 1e-3, "{left}");
}

#[test]
fn an_inversion_resumes_with_fewer_iterations_than_it_has_had() {
    let rig = site(&SHOTS);
    let run = rig.start(&format!("{INVERT} --threads 1 --set invert.iterations=12"));
    drop(in_second_stage(run));
    invert(&rig, "--set invert.iterations=1");
    let report = rig.report();
    let [first, second] = [0, 1].map(|stage| numbers(&report["stages"][stage]["misfits"]).len());
    assert!(first == 13 && second < first, "{report}");
}

#[test]
fn three_ranks_that_lose_one_find_the_same_velocity() {
    let rig = site(&SHOTS);
    let run = rig.start(&format!("{INVERT} --ranks 3 --set cluster.timeout_s=3"));
    let run = in_second_stage(run);
    run.signal_rank(2, Signal::KILL);
    run.finish().succeeds().says("finished without rank(s) 2\n");
    let left = share_left(&read_samples(&rig.path("out/velocity.sgy")), &FOUND);
    assert!(left < 1e-2, "{left}");
    assert_eq!(rig.reported("shots_stacked"), 8);
}

#[test]
fn least_squares_migration_recovers_a_thin_layer_and_resumes() {
    const LAYER: usize = 15;
    let mut layered = earth(0.0);
    layered.iter_mut().skip(LAYER).step_by(SHAPE[1]).for_each(|value| *value *= 1.02);
    let rig = site(&modelled(&earth(0.0), ""));
    let unscattered = read_samples(&rig.path("shots.sgy"));
    let scattered = |_, index: usize, value: f32| value - unscattered[index];
    rig.write("shots.sgy", rewritten(modelled(&layered, ""), scattered));
    let line = "ECHOLITH migrate job.toml --set migrate.method=lsrtm --set migrate.raw=true";
    let longer = format!("{line} --set migrate.iterations=50");
    drop(rig.start(&longer).when(|out: &Path| out.join("migrate.state").exists()));
    rig.run(line).succeeds().says("resuming");

    let residuals = numbers(&rig.report()["residuals"]);
    assert!(residuals.is_sorted_by(|a, b| a > b) && residuals[10] < 0.2, "{residuals:?}");
    let image = rig.image();
    let column = &image[SHAPE[0] / 2 * SHAPE[1]..][..SHAPE[1]];
    let peak = column.iter().copied().fold(0.0, f32::max);
    // The band leaves a part of the true 2%.
    assert!(column[LAYER] == peak && (0.005..0.02).contains(&peak), "{column:?}");
}

#[test]
fn transport_recovers_from_a_start_at_which_least_squares_skips_cycles() {
    let (rig, truth) = (site(&SHOTS), earth(250.0));
    let slowed = |(cell, m_s): (usize, f32)| if cell % SHAPE[1] < 4 { m_s } else { 0.8 * m_s };
    let start: Vec<_> = earth(0.0).into_iter().enumerate().map(slowed).collect();
    rig.write("start.bin", raw(&start));
    let lit = |velocity: &[f32]| -> Vec<f32> {
        velocity.chunks(SHAPE[1]).skip(20).take(70).flat_map(|it| &it[4..20]).copied().collect()
    };
    let left = |misfit: &str| {
        let flags = "--restart --set invert.bands_hz=[8] --set invert.iterations=8";
        let (found, _) = invert(&rig, &format!("{flags} --set invert.misfit={misfit}"));
        relative_error(&lit(&found), &lit(&truth)) / relative_error(&lit(&start), &lit(&truth))
    };
    let [plain, transport] = ["least-squares", "transport"].map(left);
    assert!(plain > 0.7 && transport < 0.3, "{plain}, {transport}");
}

#[test]
fn what_lies_outside_the_windows_does_not_count() {
    let is_outside = |trace: usize, index: usize| {
        let offset_m = (10 + 60 * (trace % 37)).abs_diff(140 + 270 * (trace / 37));
        offset_m > 1200 || index % SAMPLES > 160
    };
    let spoiled = rewritten(
        SHOTS.clone(),
        |trace, index, value| {
            if is_outside(trace, index) { -value } else { value }
        },
    );
    let flags = "--set invert.bands_hz=[8] --set invert.iterations=3 --set conditioning.edit=false";
    let windows = format!("{flags} --set invert.offsets_m=[0,1200] --set invert.times_s=[0,1.0]");
    let (clean, _) = invert(&site(&SHOTS), &windows);
    let [with, without] =
        [&windows, flags].map(|it| share_left(&invert(&site(&spoiled), it).0, &clean));
    assert!(with < 0.05 && without > 0.5, "{with}, {without}");
}

#[test]
fn total_variation_holds_back_the_ripples_that_noise_leaves() {
    let noise = |index: usize| ((index as f64).sin() * 43_758.5).fract() as f32 / 2.0;
    let level = Cell::new(0.0_f32);
    rewritten(SHOTS.clone(), |_, _, value| level.replace(level.get().max(value)));
    let noisy =
        rewritten(SHOTS.clone(), |_, index, value| value + 0.1 * level.get() * noise(index));
    let variation = |weight: f64| {
        let flags = format!("--set invert.bands_hz=[8] --set invert.total_variation={weight}");
        let (found, _) = invert(&site(&noisy), &flags);
        found.iter().zip(&found[SHAPE[1]..]).map(|(a, b)| (a - b).abs()).sum::<f32>()
    };
    let [free, held] = [0.0, 0.5].map(variation);
    assert!(held < 0.8 * free, "{held}, {free}");
}
