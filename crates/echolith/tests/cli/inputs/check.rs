//! `check` and `info`.

use super::{Case, Run, echolith};
use serde_json::{Value, json};
use std::path::Path;

fn findings(run: &Run) -> Value {
    assert!(run.output.status.success(), "{}", run.messages());
    serde_json::from_slice(&run.output.stdout).unwrap()
}

fn is_png(path: impl AsRef<Path>) -> bool {
    std::fs::read(path).unwrap().starts_with(b"\x89PNG")
}

#[test]
fn check_counts_measures_and_draws() {
    let case = Case::with(|case| {
        case.add_bad_trace().header.set(29, 2, 2);
        case.shots.traces[0].samples[0] = f64::NAN;
        case.set("trial.shots=[1, 2]").set("conditioning.band_hz=[2, 5, 25, 30]");
    });
    let run = case.run(&["check", "--json"]);
    let found = findings(&run);
    let expected = json!({
        "shots": 2,
        "traces_used": 31,
        "traces_dropped": { "dead_or_auxiliary": 1, "not_finite": 1, "outside_trial": 16 },
        "offset_m": [15.0, 375.0],
        "source_depth_m": [10.0, 10.0],
        "receiver_depth_m": [20.0, 20.0],
        "velocity_m_per_s": [2000.0, 2240.0],
        "image_grid": { "shape": [61, 31], "spacing_m": [10.0, 10.0] },
        "aperture_m": 150.0,
        "max_hz": 37.5,
        "usable_hz": 30.0,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&found[key], value, "{key}"));
    assert!(found["assumptions"].to_string().contains("depth step of 10 m"));
    assert_eq!(found["warnings"].as_array().unwrap().len(), 2);
    let pictures = found["pictures"].as_array().unwrap();
    assert!(pictures.len() == 2 && pictures.iter().all(|path| is_png(path.as_str().unwrap())));
    assert!(!run.folder.path().join("out/image.sgy").exists());
}

#[test]
fn a_coarse_velocity_is_computed_on_a_finer_grid_and_its_image_is_warned_of() {
    let run = Case::with(|case| _ = case.set("wavelet.ricker_hz=45")).run(&["check", "--json"]);
    assert!(findings(&run)["computing_grid"]["spacing_m"][0].as_f64().unwrap() < 5.0);
    assert!(run.messages().contains("output.spacing"), "{}", run.messages());
}

#[test]
fn check_takes_a_survey_to_model_and_migrate_does_not() {
    let case = Case::with(|case| {
        let survey = "[survey]\nrecord_s = 0.5\ninterval_s = 0.004\nsources.first = [300, 10]\n\
                      receivers = { first = [0, 20], step = 20, count = 31 }";
        case.job = case.job.replace("[shots]\nfiles = ['shots.sgy']", survey);
    });
    assert_eq!(findings(&case.run(&["check", "--json"]))["offset_m"], json!([0.0, 300.0]));
    let run = case.run(&["migrate"]);
    assert!(run.output.status.code() == Some(2) && run.messages().contains("[shots]"));
}

#[test]
fn info_reports_and_draws_what_a_job_would_refuse() {
    let folder = tempfile::tempdir().unwrap();
    let (file, picture) = (folder.path().join("a.sgy"), folder.path().join("a.png"));
    let mut shots = Case::clean().shots;
    shots.text = format!("{:3200}", "C 1 LINE SEVEN").into();
    std::fs::write(&file, shots.set_all(117, 2, 2000).bytes()).unwrap();

    let output = echolith().arg("info").arg(&file).arg("--picture").arg(&picture).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("C 1 LINE SEVEN") && text.contains("7500 to 52500") && is_png(&picture),
        "{text}"
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("4000 in the binary header and 2000"));

    let output = echolith().args(["info", "--stats", "--json"]).arg(&file).output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let sum_squares: f64 = shots.samples().concat().iter().map(|value| value * value).sum();
    assert_eq!([&found["traces"], &found["samples"], &found["interval_us"]], [48, 121, 4000]);
    assert_eq!(found["sum_squares"], sum_squares);

    let output = echolith().arg("info").arg(&file).arg("--picture").arg(&file).output().unwrap();
    assert!(output.status.code() == Some(2) && std::fs::read(&file).unwrap() == shots.bytes());
}
