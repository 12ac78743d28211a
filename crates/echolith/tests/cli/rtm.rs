//! `model`, `migrate`, `demo` and `bench` on one process, and images with published answers.

use crate::inputs::{data_folder, read_samples};
use crate::program::{echolith, expect};
use echolith_formats::ArrayFile;
use echolith_grid::relative_error;
use serde_json::Value;
use std::path::Path;
use tempfile::TempDir;

const DEPTHS: usize = 70;

/// Shots modelled over a step at 405 m, which lies between samples 40 and 41, and a job for them.
fn modelled_step(shape: &[usize], survey: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let column = (0..DEPTHS).flat_map(|z| f32::to_le_bytes(if z <= 40 { 2000.0 } else { 2400.0 }));
    let columns = shape.iter().product::<usize>() / DEPTHS;
    std::fs::write(folder.path().join("v.bin"), column.collect::<Vec<_>>().repeat(columns))
        .unwrap();
    let spacing = vec![10; shape.len()];
    let common = format!(
        "[velocity]\nfile = 'v.bin'\nshape = {shape:?}\nspacing = {spacing:?}\n[wavelet]\nricker_hz = 12\n"
    );
    let survey =
        format!("[survey]\n{survey}\nrecord_s = 1.0\ninterval_s = 0.004\n[output]\ndir = 'data'");
    std::fs::write(folder.path().join("model.toml"), format!("{common}{survey}")).unwrap();
    std::fs::write(folder.path().join("job.toml"), common + "[shots]\nfiles = ['data/shots.sgy']")
        .unwrap();
    expect(0, folder.path(), "model model.toml");
    folder
}

fn line() -> TempDir {
    let survey = "sources = { first = [200, 15], step = 150, count = 8 }\n\
                  receivers = { first = [0, 15], step = 20, count = 75 }";
    modelled_step(&[150, DEPTHS], survey)
}

fn migrated(folder: &Path, flags: &str) -> Vec<f32> {
    expect(0, folder, &format!("migrate job.toml --restart {flags}"));
    read_samples(&folder.join("out/image.sgy"))
}

fn strongest(trace: &[f32]) -> usize {
    (0..trace.len()).max_by(|&a, &b| trace[a].abs().total_cmp(&trace[b].abs())).unwrap()
}

#[test]
fn the_report_says_where_the_time_went() {
    let folder = line();
    for (flags, phase) in [
        ("--threads 2 --set trial.shots=[1,1]", "stepping"),
        ("--ranks 2", "stepping"),
        ("--set migrate.method=kirchhoff-depth", "summing"),
    ] {
        migrated(folder.path(), flags);
        let report: Value =
            serde_json::from_slice(&std::fs::read(folder.path().join("out/report.json")).unwrap())
                .unwrap();
        let (profile, number) = (&report["profile"], |value: &Value| value.as_f64().unwrap());
        let parts = ["loading_s", "rounds_s", "finishing_s"].map(|key| number(&profile[key]));
        assert!(
            parts.iter().all(|&it| it > 0.0)
                && parts.iter().sum::<f64>() <= number(&report["seconds"])
        );
        for phase in ["reading", "conditioning", phase, "stacking"] {
            assert!(
                number(&profile["phases"][phase]["core_seconds"]) > 0.0,
                "{phase} in {profile}"
            );
        }
        // The phases of all ranks' shots add up to no more than the time that their slots were busy.
        let phases = profile["phases"].as_object().unwrap().values();
        let busy = |rank: &Value| number(&rank["computing_s"]) * number(&rank["shots_at_once"]);
        let busy_s: f64 = report["ranks"].as_array().unwrap().iter().map(busy).sum();
        assert!(phases.map(|it| number(&it["seconds"])).sum::<f64>() <= busy_s + 0.01, "{report}");
        assert!(!flags.contains("trial") || profile["serial_share"].is_f64(), "{profile}");
    }
}

#[test]
fn a_modelled_step_images_at_its_depth() {
    let cube = "sources = { first = [400, 350, 15] }\n\
                receivers = { first = [0, 0, 15], step = [40, 35], count = [21, 21] }";
    for (folder, middle) in [(line(), 75), (modelled_step(&[81, 71, DEPTHS], cube), 40 * 71 + 35)] {
        let image = migrated(folder.path(), "");
        let trace = &image[middle * DEPTHS..][..DEPTHS];
        let peak = strongest(trace);
        assert!([40, 41].contains(&peak) && trace[peak] > 0.0, "{peak} of {trace:?}");
        assert!(
            std::fs::read(folder.path().join("out/image.png")).unwrap().starts_with(b"\x89PNG")
        );
    }
}

#[test]
fn a_density_adds_its_reflection_and_is_checked() {
    let folder = line();
    let folder = folder.path();
    // The velocity's numbers serve as a density. The trace is at an offset of 100 m.
    let reflection = || {
        let samples = read_samples(&folder.join("data/shots.sgy"));
        samples[15 * 251..][110..150].iter().copied().fold(0.0, f32::max)
    };
    let (without, plain) = (reflection(), migrated(folder, ""));
    assert!(relative_error(&migrated(folder, "--set medium.density=1800"), &plain) < 1e-5);
    expect(0, folder, "model model.toml --set medium.density=v.bin");
    let expected = (0.44 / 2.44) / (0.2 / 2.2);
    assert!((reflection() / without / expected - 1.0).abs() < 0.05, "{}", reflection() / without);
    let image = migrated(folder, "--set medium.density=v.bin");
    let trace = &image[75 * DEPTHS..][..DEPTHS];
    assert!([40, 41].contains(&strongest(trace)) && trace[strongest(trace)] > 0.0, "{trace:?}");
    for (flags, message) in [
        ("medium.density=2.3", "must lie between 100 and 20000 kg/m³"),
        ("medium.density=gone.bin", "medium.density"),
        ("medium.densty=2000", "did you mean medium.density?"),
    ] {
        let said = expect(2, folder, &format!("migrate job.toml --set {flags}"));
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn threads_and_memory_do_not_change_the_image() {
    let folder = line();
    let folder = folder.path();
    let image = migrated(folder, "--threads 1");
    for flags in ["--threads 2", "--threads 3"] {
        assert!(relative_error(&migrated(folder, flags), &image) < 1e-5, "{flags}");
    }

    // The least that it asks for is enough, and is kept to. The wavefield must outweigh the picture.
    let flags = "--threads 2 --set propagation.max_hz=110";
    let image = migrated(folder, flags);
    let refusal = expect(2, folder, &format!("migrate job.toml --restart {flags} --memory 5MB"));
    let needed = refusal
        .split_once("needs ")
        .and_then(|(_, rest)| rest.split_once(" MB"))
        .expect(&refusal)
        .0;
    let said =
        expect(0, folder, &format!("migrate job.toml --restart {flags} --memory {needed}MB"));
    assert!(said.contains("source wavefield compressed"), "{said}");
    assert!(relative_error(&read_samples(&folder.join("out/image.sgy")), &image) < 0.01);
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.join("out/report.json")).unwrap()).unwrap();
    assert!(
        report["peak_memory_bytes"].as_f64().unwrap() <= needed.parse::<f64>().unwrap() * 1e6,
        "{report}"
    );
    assert_eq!(
        [&report["shots_total"], &report["shots_stacked"], &report["shots_resumed"]],
        [8, 8, 0]
    );
}

#[test]
fn the_job_can_force_a_storage() {
    let folder = line();
    let said = expect(0, folder.path(), "migrate job.toml --set migrate.storage=boundary");
    assert!(said.contains("run backwards"), "{said}");
    let said = expect(
        2,
        folder.path(),
        "migrate job.toml --restart --set migrate.storage=disk --set migrate.scratch_dir=nowhere",
    );
    assert!(said.contains("nowhere") && said.contains("scratch_dir"), "{said}");
}

#[test]
fn the_demo_leaves_other_work_alone() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.toml"), "mine").unwrap();
    assert!(expect(2, folder.path(), "demo .").contains("other work"));
    assert_eq!(std::fs::read(folder.path().join("job.toml")).unwrap(), b"mine");
}

#[test]
fn the_kernel_benchmark_counts_every_cell() {
    let output = echolith(Path::new("."), "bench kernel --shape 50,41,45 --steps 7 --json");
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    let updates =
        figures["gpts_per_s"].as_f64().unwrap() * figures["seconds"].as_f64().unwrap() * 1e9;
    assert_eq!(updates.round(), f64::from(50 * 41 * 45 * 7));
    expect(0, Path::new("."), "bench kernel --shape 50,45 --steps 7 --equation density");
    for shape in ["400", "10,10", "90000,90000,90000"] {
        expect(2, Path::new("."), &format!("bench kernel --shape {shape}"));
    }
}

/// The image of a public job, or none where the data are missing.
fn published(name: &str, flags: &str) -> Option<Vec<f32>> {
    let (job, out) = (data_folder()?.join(name), tempfile::tempdir().unwrap());
    expect(0, &job, &format!("migrate job.toml --set output.dir={} {flags}", out.path().display()));
    Some(read_samples(&out.path().join("image.sgy")))
}

#[test]
fn marmousi_matches_devitos_image() {
    const SHAPE: [usize; 2] = [767, 251];
    let Some(image) = published("marmousi", "") else { return };
    let mut devito = vec![0.0; image.len()];
    let file = data_folder().unwrap().join("marmousi/devito_raw_image.npy");
    ArrayFile::open_npy(&file).unwrap().read(&mut devito).unwrap();
    // Below 300 m, after a Laplacian, with each depth scaled to equal strength.
    let balanced = |image: &[f32]| -> Vec<f64> {
        let at_depth = |z: usize| {
            let laplacian = |i: usize| {
                image[i - 1] + image[i + 1] + image[i - SHAPE[1]] + image[i + SHAPE[1]]
                    - 4.0 * image[i]
            };
            let row: Vec<f64> =
                (1..SHAPE[0] - 1).map(|x| laplacian(x * SHAPE[1] + z).into()).collect();
            let strength = row.iter().map(|value| value * value).sum::<f64>().sqrt();
            row.into_iter().map(move |value| value / strength)
        };
        (25..SHAPE[1] - 1).flat_map(at_depth).collect()
    };
    let sum: f64 = balanced(&image).iter().zip(balanced(&devito)).map(|(a, b)| a * b).sum();
    let correlation = sum / (SHAPE[1] - 26) as f64;
    assert!(correlation > 0.98, "{correlation}");
}

#[test]
fn the_field_shot_finds_its_seabed() {
    let Some(image) = published("ogs", "") else { return };
    for x_m in (4000..=4400).step_by(100) {
        let depth_m = 2000 + 5 * strongest(&image[x_m / 25 * 1001..][400..540]);
        assert!(depth_m.abs_diff(2520) <= 20, "{depth_m} m at x = {x_m} m");
    }
}

#[test]
fn a_reflector_under_topography_lies_at_its_depth() {
    let Some(image) = published("topo", "--set trial.shots=[52,92] --set trial.every=2") else {
        return;
    };
    let depth_m = 1000 + 10 * strongest(&image[300 * 301..][150..200]);
    assert!(depth_m.abs_diff(1250) <= 20, "{depth_m} m");
}
