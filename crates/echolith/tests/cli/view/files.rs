//! Files of every sorting: each sample is found at its own place.

use super::{Viewer, bins, cube, publish_sample};
use crate::cluster::rig::Rig;
use crate::inputs::fixture::{Segy, npy};
use echolith_formats::{ByteOrder, SampleFormat};
use serde_json::{Value, json};
use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

/// Spells out its own position.
fn tagged([a, b, sample]: [i64; 3]) -> f64 {
    (1000 * a + 10 * b + sample) as f64
}

fn sample(viewer: &Viewer, file: &str, [a, b, sample]: [i64; 3]) -> Value {
    viewer.json(&format!("value?file={file}&a={a}&b={b}&sample={sample}"))
}

/// Each axis's label, first value, step and count.
fn axes(viewer: &Viewer, file: &str) -> Value {
    let description = viewer.json(&format!("description?file={file}"));
    let axis = |axis: &Value| json!([axis["label"], axis["first"], axis["step"], axis["count"]]);
    description["axes"].as_array().unwrap().iter().map(axis).collect()
}

#[test]
fn a_cube_is_the_same_however_it_is_stored() {
    let rig = Rig::without_shots();
    let viewer = Viewer::start(&rig.path(""));
    let full = bins((10..22).step_by(2), 3..12);
    let mut by_crossline = full.clone();
    by_crossline.sort_by_key(|&[inline, crossline]| (crossline, inline));
    let mut ragged = full.clone();
    ragged.retain(|&[inline, crossline]| {
        inline != 16 && inline + crossline > 14 && [inline, crossline] != [14, 7]
    });
    let backwards = full.iter().rev().copied().collect();
    for (name, held) in [
        ("full", full.clone()),
        ("turned", by_crossline),
        ("ragged", ragged),
        ("backwards", backwards),
    ] {
        let mut file = cube(held.clone(), 4, tagged);
        if name == "turned" {
            (file.format, file.order) = (SampleFormat::I32, ByteOrder::Little);
        }
        rig.write(&format!("{name}.sgy"), file.bytes());
        rig.run(&format!("ECHOLITH compress {name}.sgy {name}.ez --max-error 0.1")).succeeds();
        for file in [format!("{name}.sgy"), format!("{name}.ez")] {
            let vertical = json!(["Time (ms) or depth (m)", 0.0, 4.0, 4]);
            assert_eq!(
                axes(&viewer, &file),
                json!([["x", 200.0, 40.0, 6], ["y", 30.0, 10.0, 9], vertical]),
                "{file}"
            );
            for bin @ &[inline, crossline] in &full {
                let found =
                    sample(&viewer, &file, [(inline - 10) / 2, crossline - 3, 2])["value"].as_f64();
                let expected = held.contains(bin).then(|| tagged([inline, crossline, 2]));
                assert_eq!(found.map(f64::round), expected, "{file} at {bin:?}");
            }
        }
    }
}

#[test]
fn shots_lines_and_arrays_have_their_own_axes() {
    let rig = Rig::without_shots();
    let viewer = Viewer::start(&rig.path(""));
    let stations = bins(0..3, 0..6).into_iter().filter(|&[shot, channel]| shot != 1 || channel < 4);
    let mut shots = cube(stations, 4, tagged);
    shots
        .change_all(9, 4, |header| header.get(189) + 1)
        .change_all(81, 4, |header| header.get(185));
    shots.set_all(189, 4, 0).set_all(193, 4, 0);
    rig.write("shots.sgy", shots.bytes());
    rig.write("shots.su", Segy { is_su: true, ..shots.set_all(117, 2, 4000).clone() }.bytes());
    shots
        .change_all(37, 4, |header| header.get(81) + 100)
        .change_all(21, 4, |header| header.get(81) + 1);
    rig.write("unplaced.sgy", shots.set_all(81, 4, 0).bytes());
    for file in ["shots.sgy", "shots.su", "unplaced.sgy"] {
        assert_eq!(
            axes(&viewer, file),
            json!([["Shot", 1.0, 1.0, 3], ["Trace", 1.0, 1.0, 6], ["Time", 0.0, 0.004, 4]])
        );
        assert_eq!(sample(&viewer, file, [2, 5, 1])["value"], 2051.0);
        assert_eq!(sample(&viewer, file, [1, 4, 1]), Value::Null);
    }

    rig.write("late.sgy", shots.change_all(109, 2, |header| 500 * header.get(9)).bytes());
    assert_eq!(
        axes(&viewer, "late.sgy")[2],
        json!(["Time after each trace's delay", 0.0, 0.004, 4])
    );
    let numbers = sample(&viewer, "late.sgy", [2, 0, 0])["tags"]["numbers"].take();
    assert!(numbers.as_array().unwrap().contains(&json!(["delay", 1500.0])), "{numbers}");

    // The gain goes by the time since the shot.
    let one_sample = "horizontal=1&vertical=2&at=2&left=0&right=1&top=1&bottom=2&width=9&height=9";
    rig.write("signed.sgy", {
        shots.traces.iter_mut().flat_map(|trace| &mut trace.samples).for_each(|it| *it *= -1.0);
        shots.bytes()
    });
    let head = viewer
        .get(&format!("slice?file=signed.sgy&{one_sample}&colours=Grey&fit=true&gain=1"))
        .head;
    assert!(head.contains("x-automatic-range: [-3009.50"), "2001 at 1.504 s: {head}");

    let with_a_gap = |at| if at == [1, 1, 1] { -999.25 } else { 1500.0 + tagged(at) };
    rig.write("gap.sgy", cube(bins(0..3, 0..6), 4, with_a_gap).bytes());
    assert!(viewer.json("description?file=gap.sgy")["range"][0].as_f64() >= Some(1500.0));

    rig.write("v.bin", [0; 24]);
    rig.write(
        "v.rsf",
        "n1=2 d1=0.5 o1=1 label1=Depth unit1=km n2=3 data_format=native_float in=v.bin",
    );
    assert_eq!(
        axes(&Viewer::start(&rig.path("v.rsf")), "v.rsf")[2],
        json!(["Depth (km)", 1.0, 0.5, 2])
    );

    rig.write("line.sgy", cube((0..9).map(|step| [2 * step, 3 * step]), 4, tagged).bytes());
    assert_eq!(axes(&viewer, "line.sgy")[1], json!(["Along the line", 0.0, 50.0, 9]));

    let values = (0..24_u8).flat_map(|value| f32::from(value).to_le_bytes());
    rig.write(
        "c.npy",
        npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 4), }", values),
    );
    rig.run("ECHOLITH compress c.npy c.ez --max-error 0.1").succeeds();
    for file in ["c.npy", "c.ez"] {
        let alone = Viewer::start(&rig.path(file));
        assert_eq!(alone.listed(), [file]);
        assert_eq!(sample(&alone, file, [1, 1, 3])["value"].as_f64().unwrap().round(), 19.0);
    }
}

#[test]
fn a_jobs_outputs_are_in_world_units_with_the_velocity_beneath() {
    let rig = Rig::new();
    let viewer = Viewer::start(&rig.path(""));
    assert_eq!(viewer.json("overview")["status"], Value::Null);
    let migrate = "ECHOLITH migrate job.toml --set output.dir=. --set trial.every=50";
    rig.run(&format!("{migrate} --set output.spacing=[20,5]")).succeeds();
    let axes_of_image = axes(&viewer, "image.sgy");
    assert_eq!(axes_of_image[1], json!(["x", 0.0, 20.0, 200]));
    assert_eq!(axes_of_image[2], json!(["Depth", 0.0, 5.0, 79]));
    // The step lies between 190 and 200 m.
    let velocities =
        [38, 39, 40].map(|depth| sample(&viewer, "image.sgy", [0, 70, depth])["velocity"].take());
    assert_eq!(velocities, [2000.0, 2250.0, 2500.0]);

    let gathers = "--set gathers.at_m=[1000,2000] --set gathers.offsets_m=[0,200,100]";
    rig.run(&format!("{migrate} --set migrate.method=kirchhoff-time {gathers}")).succeeds();
    let axes_of_gathers = axes(&viewer, "gathers.sgy");
    assert_eq!(axes_of_gathers[0], json!(["Gather", 1.0, 1.0, 2]));
    assert_eq!(axes_of_gathers[1], json!(["Offset", 0.0, 100.0, 3]));
    assert_eq!(
        sample(&viewer, "gathers.sgy", [1, 0, 0])["tags"]["places_m"][0],
        json!(["bin", [2000.0, 0.0]])
    );
    assert_eq!(axes(&viewer, "image.sgy")[2][0], "Time");
    assert_eq!(sample(&viewer, "image.sgy", [0, 70, 5])["velocity"], Value::Null);
}

#[test]
fn an_output_that_is_older_than_the_run_says_so() {
    let rig = Rig::without_shots();
    let viewer = Viewer::start(&rig.path(""));
    publish_sample(&rig.path("out"));
    let started_s = viewer.json("overview")["status"]["started_unix_s"].as_f64().unwrap();
    let output = File::create(rig.path("out/velocity.sgy")).unwrap();
    for (later_s, title) in
        [(-60.0, "out/velocity.sgy, of an earlier run"), (60.0, "out/velocity.sgy")]
    {
        output.set_modified(UNIX_EPOCH + Duration::from_secs_f64(started_s + later_s)).unwrap();
        assert_eq!(viewer.json("overview")["files"][0]["title"], title);
    }
}
