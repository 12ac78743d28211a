//! A job's `[medium]` with anisotropy: every method, the forms that parameters come in, and mistakes.

use crate::inputs::read_samples;
use crate::program::{echolith, expect};
use echolith_grid::{Grid, Point, Volume, relative_error};
use echolith_survey::Model;
use serde_json::Value;
use std::path::Path;
use tempfile::TempDir;

const DEPTHS: usize = 61;
const TILTED: &str = "--set medium.epsilon=0.24 --set medium.delta=0.1 --set medium.tilt_deg=50";

fn write(folder: &Path, name: &str, step_m: f64, value_at: impl FnMut(Point) -> f32) {
    let count = |length_m: f64| (length_m / step_m) as usize + 1;
    let shape = [count(1500.0), 1, count(600.0)];
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [step_m; 3], shape };
    let model = Model::from_volume(Volume::from_fn(grid, value_at));
    model.write_volume(&folder.join(name), &model.velocity, &[]).unwrap();
}

/// Shots over a step at 405 m, modelled with these `flags`, and a job for them.
fn modelled(flags: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "v.sgy", 10.0, |[.., z]| if z < 405.0 { 2000.0 } else { 2400.0 });
    let common = "velocity.file = 'v.sgy'\nwavelet.ricker_hz = 14\n";
    let survey = "output.dir = 'data'\n[survey]\nrecord_s = 0.9\ninterval_s = 0.004\n\
                  sources = { first = [450, 15], step = 150, count = 5 }\n\
                  receivers = { first = [300, 15], step = 20, count = 46 }";
    let shots = "shots.files = ['data/shots.sgy']\noutput.spacing = [10, 10]";
    for (name, rest) in [("model.toml", survey), ("job.toml", shots)] {
        std::fs::write(folder.path().join(name), format!("{common}{rest}")).unwrap();
    }
    expect(0, folder.path(), &format!("model model.toml {flags}"));
    folder
}

fn migrated(folder: &Path, flags: &str) -> Vec<f32> {
    expect(0, folder, &format!("migrate job.toml --restart {flags}"));
    read_samples(&folder.join("out/image.sgy"))
}

/// Of the highest peak below 200 m in the middle of an image.
fn depth_m(image: &[f32]) -> f32 {
    let at = |z: usize| (65..86).map(|x| image[x * DEPTHS + z]).sum::<f32>();
    let peak = (20..DEPTHS - 1).max_by(|&a, &b| at(a).total_cmp(&at(b))).unwrap();
    let [above, here, below] = [peak - 1, peak, peak + 1].map(at);
    10.0 * (peak as f32 + 0.5 * (above - below) / (above - 2.0 * here + below))
}

#[test]
fn every_method_in_depth_needs_the_anisotropy_to_place_a_step() {
    let folder = modelled(TILTED);
    let folder = folder.path();
    for method in ["rtm", "kirchhoff-depth"] {
        let flags = format!("--set migrate.method={method}");
        let [with, without] =
            [TILTED, ""].map(|medium| depth_m(&migrated(folder, &format!("{flags} {medium}"))));
        assert!((with - 405.0).abs() < 8.0 && without < 380.0, "{method}: {with}, {without} m");
    }

    // The true medium leaves an inversion nothing to fit.
    let misfit = |medium: &str| {
        let flags = "--restart --set invert.bands_hz=[12] --set invert.iterations=1";
        expect(0, folder, &format!("invert job.toml --set output.dir=fit {flags} {medium}"));
        let report = std::fs::read(folder.join("fit/report.json")).unwrap();
        serde_json::from_slice::<Value>(&report).unwrap()["stages"][0]["misfits"][0].as_f64()
    };
    let [with, without] = [TILTED, ""].map(|medium| misfit(medium).unwrap());
    assert!(with < 0.05 * without, "{with}, {without}");
}

#[test]
fn a_parameter_may_be_a_number_or_a_file_on_any_grid_and_zero_is_isotropic() {
    let folder = modelled("");
    let folder = folder.path();
    let one = |flags: &str| migrated(folder, &format!("--set trial.shots=[3,3] {flags}"));
    assert_eq!(one("--set medium.epsilon=0 --set medium.delta=0"), one(""));

    write(folder, "epsilon.sgy", 50.0, |_| 0.24);
    write(folder, "tilt.sgy", 30.0, |_| -50.0);
    let files = "--set medium.epsilon=epsilon.sgy --set medium.delta=0.1 \
                 --set medium.tilt_deg=tilt.sgy --set medium.tilt_azimuth_deg=270";
    let (from_files, from_numbers) = (one(files), one(TILTED));
    assert!(relative_error(&from_files, &from_numbers) < 1e-2);
    let mirrored = one(&format!("{TILTED} --set medium.tilt_azimuth_deg=270"));
    assert!(relative_error(&mirrored, &from_numbers) > 0.3);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let folder = modelled("");
    let folder = folder.path();
    let is_deep = |[x, _, z]: Point| x >= 500.0 && z >= 300.0;
    write(folder, "percent.sgy", 50.0, |at| if is_deep(at) { 18.0 } else { 0.0 });
    write(folder, "radians.sgy", 50.0, |at| if is_deep(at) { 0.61 } else { 0.0 });
    write(folder, "delta.sgy", 50.0, |at| if is_deep(at) { 0.2 } else { 0.0 });
    for (flags, words) in [
        ("medium.epsilon=percent.sgy", ["percent", "500"]),
        ("medium.epsilon=0.1 --set medium.tilt_deg=radians.sgy", ["radians", "500"]),
        ("medium.epsilon=0.1 --set medium.delta=delta.sgy", ["above medium.epsilon", "500"]),
        ("medium.epsilon=nan", ["medium.epsilon", "not finite"]),
        ("medium.tilt_azimuth_deg=45", ["needs", "medium.tilt_deg"]),
    ] {
        let said = expect(2, folder, &format!("check job.toml --set {flags}"));
        assert!(words.iter().all(|word| said.contains(word)), "{said}");
    }
    let in_time = format!("migrate job.toml --set migrate.method=kirchhoff-time {TILTED}");
    assert!(expect(2, folder, &in_time).contains("no tilted axis"));
}

#[test]
fn a_job_takes_the_cheapest_equation() {
    let folder = modelled("");
    for (flags, equation) in [
        ("--set medium.epsilon=0.1 --set medium.delta=0.1 --set medium.tilt_deg=9", "elliptic"),
        ("--set medium.epsilon=0.1", "vti"),
        (TILTED, "tti"),
    ] {
        let output = echolith(folder.path(), &format!("check job.toml {flags}"));
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(said.contains(&format!("the equation is {equation},")), "{said}");
        let timed = format!("bench kernel --shape 90,95 --steps 3 --equation {equation}");
        expect(0, folder.path(), &timed);
    }
}
