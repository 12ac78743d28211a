//! Public files, which are not part of the project. These tests are skipped without them.

use super::fixture::{Segy, Trace};
use super::{Case, echolith, read_samples};
use echolith_formats::{Field, ReadOptions, TraceFile};
use serde_json::Value;
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn data_folder() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    if !folder.is_dir() {
        // The harness hides what a passing test prints with `eprintln!`.
        writeln!(std::io::stderr().lock(), "skipped: there is no {}", folder.display()).unwrap();
    }
    folder.canonicalize().ok()
}

#[test]
fn every_file_has_its_known_size_and_sum() {
    let Some(data) = data_folder() else { return };
    let known: Value =
        serde_json::from_slice(&std::fs::read(data.join("expected.json")).unwrap()).unwrap();
    for (name, expected) in known.as_object().unwrap() {
        let output =
            echolith().args(["info", "--stats", "--json"]).arg(data.join(name)).output().unwrap();
        let found: Value = serde_json::from_slice(&output.stdout).expect(name);
        for key in ["traces", "samples", "sum_squares"] {
            let [found, expected] = [&found, expected].map(|values| values[key].as_f64().unwrap());
            assert!((found - expected).abs() <= 1e-10 * expected, "{name}: {key} is {found}");
        }
    }
}

#[test]
fn check_points_out_the_land_shots_scalar() {
    let Some(data) = data_folder() else { return };
    let files = format!("shots.files={}", data.join("land/susplit_data.su").display());
    let said = Case::with(|case| _ = case.set(&files)).run(&["check"]).messages();
    assert!(
        said.contains("scalar (byte 71) is 32") && said.contains("coordinate_scalar = 1"),
        "{said}"
    );
}

/// Inline, crossline, x, y and coordinate scalar of each trace.
fn positions(path: &Path) -> Vec<[i64; 5]> {
    let fields =
        [Field::INLINE, Field::CROSSLINE, Field::CDP_X, Field::CDP_Y, Field::COORDINATE_SCALAR];
    let (file, mut positions) =
        (TraceFile::open(path, ReadOptions::default()).unwrap(), Vec::new());
    file.for_each_header(0..file.layout().traces, |_, header| {
        positions.push(fields.map(|field| header.get(field) as i64));
        Ok(())
    })
    .unwrap();
    positions
}

#[test]
fn a_scatterer_images_at_its_world_position_in_the_volve_cube() {
    let Some(data) = data_folder() else { return };
    let cube = data.join("volve/volve10-migvel-depth-sub3d.sgy");
    let bins = positions(&cube);
    let bin = |inline: usize, crossline: usize| bins[52 * inline + crossline];
    // Straight rays, at the cube's mean velocity above the scatterer.
    let (target, depth_m) = (bin(8, 30), 400.0);
    let above = &read_samples(&cube)[(52 * 8 + 30) * 226..][1..20];
    let m_per_s = 19.0 / above.iter().map(|&velocity| 1.0 / f64::from(velocity)).sum::<f64>();
    let traveltime_s = |[_, _, x, y, _]: [i64; 5]| {
        (((x - target[2]) as f64).hypot((y - target[3]) as f64) / 100.0).hypot(depth_m - 10.0)
            / m_per_s
    };
    let mut shots = Segy::new(4000, []);
    for source in [bin(4, 26), bin(13, 33), bin(3, 35), bin(12, 25)] {
        for receiver in (0..15 * 15).map(|n| bin(2 + n / 15, 24 + n % 15)) {
            let arrival_s = 0.25 + traveltime_s(source) + traveltime_s(receiver);
            let phase =
                |i| (6.0 * std::f64::consts::PI * (f64::from(i) * 0.004 - arrival_s)).powi(2);
            let samples = (0..300).map(|i| (1.0 - 2.0 * phase(i)) * (-phase(i)).exp()).collect();
            let mut trace = Trace { samples, ..Trace::default() };
            trace.header.set(73, 4, source[2]).set(77, 4, source[3]);
            trace.header.set(81, 4, receiver[2]).set(85, 4, receiver[3]);
            shots.traces.push(trace);
        }
    }
    shots.set_all(71, 2, -100).set_all(41, 4, -10).set_all(49, 4, 10);
    let case = Case::with(|case| {
        case.shots = shots;
        case.set(&format!("velocity.file={}", cube.display())).set("wavelet.ricker_hz=6");
        case.set("wavelet.delay_s=0.25");
        case.set("trial.max_depth_m=600")
            .set("propagation.aperture_m=100")
            .set("migrate.raw=false");
    });
    let run = case.run(&["migrate"]);
    let image = run.image();
    assert!(positions(&run.folder.path().join("out/image.sgy")) == bins);
    let peak = (0..image.len()).max_by(|&a, &b| image[a].abs().total_cmp(&image[b].abs())).unwrap();
    assert_eq!(bins[peak / 31], target);
    // The centre of its energy, which the wavelet's phase does not move.
    let energies = || image[peak / 31 * 31..][..31].iter().map(|&value| f64::from(value).powi(2));
    let moment: f64 = energies().zip(0..).map(|(energy, z)| energy * 20.0 * f64::from(z)).sum();
    let centre_m = moment / energies().sum::<f64>();
    assert!((centre_m - depth_m).abs() < 20.0, "at {centre_m} m");
}
