//! Nothing is destroyed, no two data sets are mixed, and finished work is not done again.

use crate::cluster::rig::{ECHOLITH, Rig, SHOT_FILE, SHOTS, WATCHED, signal};
use crate::inputs::read_samples;
use echolith_grid::relative_error;
use rustix::process::Signal;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

const MIGRATE: &str = "ECHOLITH migrate job.toml";
const KIRCHHOFF: &str = "ECHOLITH migrate job.toml --set migrate.method=kirchhoff-depth";
const INVERT: &str =
    "ECHOLITH invert job.toml --threads 1 --set trial.every=80 --set velocity.smooth_m=60";
const SHOT_BYTES: usize = 11 * (240 + 4 * 63);

/// The command is refused and leaves `name` as it was, and replaces it when forced.
#[track_caller]
fn assert_guarded(rig: &Rig, command: &str, name: &str, reason: &str) {
    let before = fs::read(rig.path(name)).unwrap();
    rig.run(command).exits(2).says(reason).says("--force");
    assert!(fs::read(rig.path(name)).unwrap() == before);
    rig.run(&format!("{command} --force")).succeeds();
    assert!(fs::read(rig.path(name)).unwrap() != before);
}

fn header(rig: &Rig, name: &str) -> String {
    echolith_formats::text_lines(&fs::read(rig.path(name)).unwrap()).join("\n")
}

#[test]
fn modelling_replaces_modelled_shots_and_no_recorded_ones() {
    let (rig, model) =
        (Rig::without_shots(), "ECHOLITH model model.toml --set survey.sources.count=3");
    fs::create_dir(rig.path("out")).unwrap();
    rig.write("out/shots.sgy", [&[b' '; 3200], &SHOT_FILE[3200..]].concat());
    assert_guarded(&rig, model, "out/shots.sgy", "was not written by `echolith model`");
    rig.run(&format!("{model} --set wavelet.ricker_hz=8")).succeeds();
}

#[test]
fn a_trial_spares_the_whole_image_and_a_run_spares_protected_and_foreign_files() {
    let (rig, trial) = (Rig::new(), format!("{KIRCHHOFF} --set trial.every=9"));
    rig.run(KIRCHHOFF).succeeds();
    rig.run("ECHOLITH check job.toml --set trial.every=9").succeeds().says("will refuse");
    assert_guarded(&rig, &trial, "out/image.sgy", "[trial]");

    let other = |every: u32| format!("{KIRCHHOFF} --set trial.every={every}");
    fs::set_permissions(rig.path("out/image.sgy"), fs::Permissions::from_mode(0o444)).unwrap();
    assert_guarded(&rig, &other(11), "out/image.sgy", "read-only");
    fs::rename(rig.path("out/image.sgy"), rig.path("kept.sgy")).unwrap();
    std::os::unix::fs::symlink("../kept.sgy", rig.path("out/image.sgy")).unwrap();
    assert_guarded(&rig, &other(13), "out/image.sgy", "linked");
    assert!(header(&rig, "kept.sgy").contains("every=11"));
    rig.write("out/report.json", "{\"mine\": 1}");
    assert_guarded(&rig, &other(13), "out/report.json", "no report of echolith's");
    rig.write("out/image.png", "mine");
    assert_guarded(&rig, &other(13), "out/image.png", "no picture of");
    rig.write("out/report-migrate.json", "mine");
    rig.run(&other(13)).exits(2).says("report-migrate.json is no report of");
    rig.write("out/check-shot.png", "mine");
    rig.run("ECHOLITH check job.toml").succeeds().says("is not saved");
    assert_eq!(fs::read(rig.path("out/check-shot.png")).unwrap(), b"mine");
    rig.write("photo.png", "mine");
    assert_guarded(
        &rig,
        "ECHOLITH info shots.sgy --picture photo.png",
        "photo.png",
        "no picture of",
    );
    rig.run("ECHOLITH info out/image.sgy --picture photo.png").succeeds();
}

#[test]
fn a_lossy_copy_does_not_replace_its_original() {
    let rig = Rig::new();
    rig.write("notes.txt", "mine");
    assert_guarded(
        &rig,
        "ECHOLITH compress shots.sgy notes.txt --snr 30",
        "notes.txt",
        "holds uncompressed",
    );
    for command in ["compress shots.sgy a.ez --snr 30", "decompress a.ez copy.sgy"].repeat(2) {
        rig.run(&format!("ECHOLITH {command}")).succeeds();
    }
    assert_guarded(&rig, "ECHOLITH decompress a.ez shots.sgy", "shots.sgy", "holds other data");
}

#[test]
fn a_probe_replaces_its_cluster_file_until_that_is_edited() {
    let (rig, probe) = (Rig::empty(), "ECHOLITH probe --device cpu --memory 30MB");
    rig.run(probe).succeeds();
    rig.run(probe).succeeds();
    let text = fs::read_to_string(rig.path("cluster.toml")).unwrap();
    rig.write("cluster.toml", text.replacen('\n', "\n# Our rack\n", 1));
    assert_guarded(&rig, probe, "cluster.toml", "is not as `echolith probe` left it");
}

#[test]
fn a_folder_holds_one_runs_results_and_they_say_what_made_them() {
    let rig = Rig::new();
    let gathers = "--set gathers.at_m=[900] --set cluster.shot_image_every=150";
    rig.run(&format!("{KIRCHHOFF} {gathers}")).succeeds();
    let extras = ["gathers.sgy", "gathers.png", "shot-images/000151.sgy", "shot-images"];
    let exist = |names: &[&str]| -> Vec<_> {
        names.iter().map(|it| rig.path("out").join(it).exists()).collect()
    };
    let first = rig.report();
    assert!(
        exist(&extras) == [true; 4]
            && header(&rig, "out/gathers.sgy").contains(first["run"].as_str().unwrap())
    );

    rig.run(&format!("{KIRCHHOFF} --set kirchhoff.max_dip_deg=50")).succeeds();
    let (report, text) = (rig.report(), header(&rig, "out/image.sgy"));
    assert!(exist(&extras) == [false; 4] && report["run"] != first["run"]);
    assert_eq!(report["job"]["kirchhoff"]["max_dip_deg"], 50);
    assert_eq!(report["inputs"]["shots"][0]["bytes"], SHOT_FILE.len());
    for part in [report["run"].as_str().unwrap(), "shots.sgy", "max_dip_deg=50"] {
        assert!(text.contains(part), "{part} in {text}");
    }

    for bands in ["[4,6]", "[5]"] {
        rig.run(&format!("{INVERT} --set invert.iterations=1 --set invert.bands_hz={bands}"))
            .succeeds();
    }
    let kept = [
        "velocity-stage-1.sgy",
        "velocity-stage-2.sgy",
        "velocity-stage-2.png",
        "image.sgy",
        "report-migrate.json",
    ];
    assert_eq!(exist(&kept), [true, false, false, true, true]);
}

#[test]
fn a_shot_file_that_is_replaced_during_a_run_stops_it() {
    let rig = Rig::new();
    let run = rig.start(&format!("{MIGRATE} --threads 1 {WATCHED}")).under_way();
    let mut reversed = SHOT_FILE.clone();
    for trace in reversed[3600..].chunks_mut(SHOT_BYTES / 11) {
        trace[240..].iter_mut().step_by(4).for_each(|sign| *sign ^= 0x80);
    }
    rig.write("new.sgy", reversed);
    fs::rename(rig.path("new.sgy"), rig.path("shots.sgy")).unwrap();
    run.finish().exits(2).says("was changed during the run");
    assert!(!rig.path("out/image.sgy").exists());

    rig.write("shots.sgy", &*SHOT_FILE);
    rig.run(MIGRATE).succeeds().says("resuming");
    rig.has_the_right_image();
}

#[test]
fn a_velocity_that_is_replaced_during_start_up_is_not_resumed_with() {
    let rig = Rig::new();
    // A full pipe holds the run at its first message, which follows the reading of its inputs.
    let (mut messages, mut log) = std::io::pipe().unwrap();
    log.write_all(&vec![b' '; rustix::pipe::fcntl_getpipe_size(&log).unwrap()]).unwrap();
    let words =
        "migrate job.toml --threads 1 --set shots.index=index --set cluster.checkpoint_s=0.05";
    let mut run = std::process::Command::new(ECHOLITH)
        .args(words.split(' '))
        .current_dir(rig.path(""))
        .stderr(log)
        .spawn()
        .unwrap();
    let wait_for = |name: &str, run: &mut std::process::Child| {
        while !rig.path(name).exists() {
            assert!(run.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    };
    wait_for("index", &mut run);
    rig.write("v.bin", 2200_f32.to_le_bytes().repeat(400 * 40));
    std::thread::spawn(move || messages.read_to_end(&mut Vec::new()));
    wait_for("out/migrate.checkpoint", &mut run);
    signal(run.id(), Signal::KILL);
    run.wait().unwrap();
    rig.run(MIGRATE).exits(2).says("the velocity");
}

#[test]
fn an_rsf_wavelet_whose_data_changed_is_not_resumed_with() {
    let rig = Rig::new();
    let job = fs::read_to_string(rig.path("job.toml")).unwrap();
    rig.write("job.toml", job.replace("ricker_hz = 9", "file = 'w.rsf'"));
    rig.write("w.rsf", "n1=80 d1=0.004 data_format=native_float in=w.bin");
    let ricker = |sign: f32| {
        let phases = (0..80).map(|at| (0.113 * (at as f32 - 41.7)).powi(2));
        phases
            .flat_map(|it| (sign * (1.0 - 2.0 * it) * (-it).exp()).to_le_bytes())
            .collect::<Vec<_>>()
    };
    rig.write("w.bin", ricker(1.0));
    drop(rig.start(&format!("{MIGRATE} --threads 1 {WATCHED}")).under_way());
    rig.write("w.bin", ricker(-1.0));
    rig.run(MIGRATE).exits(2).says("wavelet file");
}

#[test]
fn an_inversion_of_the_top_alone_writes_the_whole_velocity() {
    let rig = Rig::new();
    let flags = "--set invert.iterations=1 --set invert.bands_hz=[6] --set trial.max_depth_m=150";
    rig.run(&format!("{INVERT} {flags}")).succeeds();
    let velocity = read_samples(&rig.path("out/velocity.sgy"));
    assert!(
        velocity.len() == 400 * 40
            && velocity.chunks(40).all(|column| column[30..] == [2500.0; 10])
    );
}

#[test]
fn more_shots_are_added_to_a_finished_image() {
    for command in [MIGRATE, KIRCHHOFF] {
        let (rig, command) =
            (Rig::without_shots(), format!("{command} --set shots.files=part-*.sgy"));
        let part = |shots: std::ops::Range<usize>| {
            [
                &SHOT_FILE[..3600],
                &SHOT_FILE[3600 + shots.start * SHOT_BYTES..3600 + shots.end * SHOT_BYTES],
            ]
            .concat()
        };
        rig.write("part-b.sgy", part(30..50));
        rig.run(&command).succeeds();
        // A new file before the first, and more at its end.
        rig.write("part-a.sgy", part(0..30));
        rig.write("part-b.sgy", part(30..70));
        rig.run(&command).succeeds().says("has 20 of the 70 shots");
        assert_eq!(
            ["shots_resumed", "shots_stacked", "shots_total"].map(|it| rig.reported(it)),
            [20, 70, 70]
        );
        let added = rig.image();
        rig.run(&format!("{command} --restart")).succeeds();
        let error = relative_error(&added, &rig.image());
        assert!(error < 1e-3 && rig.reported("shots_resumed") == 0, "{error}");

        // Other samples under the same headers are other shots.
        let mut changed = part(0..30);
        changed[5000] ^= 1;
        rig.write("part-a.sgy", changed);
        rig.write("part-c.sgy", part(SHOTS as usize - 2..SHOTS as usize));
        rig.run(&command).succeeds();
        assert_eq!(rig.reported("shots_resumed"), 0);
    }
}

#[test]
fn more_iterations_go_on_from_a_finished_run() {
    let lsrtm = INVERT.replace("invert", "migrate") + " --set migrate.method=lsrtm --set migrate";
    let invert = format!("{INVERT} --set invert.bands_hz=[7] --set invert");
    for (command, result) in [(lsrtm, "out/image.sgy"), (invert, "out/velocity.sgy")] {
        let rig = Rig::new();
        let run = |flags: &str| {
            let goes_on = rig
                .run(&format!("{command}.iterations={flags}"))
                .succeeds()
                .messages
                .contains("2 iteration(s) are done");
            (goes_on, read_samples(&rig.path(result)))
        };
        let [few, again, more, afresh] = ["2", "2", "4", "4 --restart"].map(run);
        assert_eq!([few.0, again.0, more.0, afresh.0], [false, false, true, false]);
        assert!(relative_error(&more.1, &afresh.1) < 1e-2 * relative_error(&few.1, &afresh.1));
    }
}
