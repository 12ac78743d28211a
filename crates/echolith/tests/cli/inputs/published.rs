//! Public files, which are not part of the project. These tests are skipped without them.

use super::{Case, echolith};
use serde_json::Value;
use std::path::{Path, PathBuf};

fn data_folder() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    if !folder.is_dir() {
        eprintln!("skipped: there is no {}", folder.display());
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
