//! Other volumes than the velocity, such as a density.

use crate::cubes::{cube, rectangle, velocity_at, world_m};
use crate::velocities::raw;
use crate::{Folder, assert_refused, assert_said};
use anyhow::Result;
use echolith_grid::Volume;
use echolith_survey::{Model, Notes, VelocitySpec};

/// Loads the file "p" beside the velocity "v".
fn load(folder: &Folder, velocity_keys: &str) -> Result<(Volume, Notes)> {
    let spec: VelocitySpec =
        toml::from_str(&format!("file = {:?}\n{velocity_keys}", folder.path("v")))?;
    let (model, mut notes) = (Model::load(&spec, &mut Notes::default())?, Notes::default());
    Ok((model.load_parameter(&spec, &folder.path("p"), &mut notes)?, notes))
}

#[test]
fn a_parameter_has_its_own_grid_or_else_the_velocitys() {
    let (folder, keys) =
        (Folder::new(), "shape = [3, 2]\nspacing = [10, 5]\norigin = [100, 0]\naxes = 'zx'");
    let values = [2.0, 0.0, -1.5, 2.3, 2.4, 2.5];
    folder.write("v", raw([1500.0; 6])).write("p@", raw(values));
    let (alike, _) = load(folder.write("p", raw(values)), keys).unwrap();
    assert_eq!((alike.grid.origin_m[0], alike.column(2, 0)), (100.0, &[-1.5, 2.5][..]));

    let rsf = |axes: &str| load(folder.write("p", format!("{axes} in=p@")), keys);
    let (own, notes) = rsf("n1=2 d1=7 n2=3 d2=20 o2=90").unwrap();
    assert_eq!((own.grid.origin_m[0], own.grid.spacing_m[2]), (90.0, 7.0));
    assert_eq!((own.values, notes.warnings), (values.into(), vec![]));
    assert_said(&rsf("n1=2 d1=7 n2=3 d2=2 o2=100").unwrap().1.warnings, "edges are repeated");
    assert_refused(rsf("n1=2 d1=7 n2=3 d2=20 o2=900"), &["misses the velocity"]);
    assert_refused(rsf("n1=2 d1=0.01 n2=3 d2=0.01"), &["km or m"]);
    assert_refused(load(folder.write("p", raw([2.0; 5])), keys), &["needs 24 bytes"]);
    assert_refused(load(folder.write("p", raw([f32::NAN; 6])), keys), &["not finite"]);
}

#[test]
fn the_jobs_placing_of_the_velocity_holds_for_its_twin() {
    let (folder, header) = (Folder::new(), "n1=2 d1=1 n2=3 d2=1 in=v@");
    folder.write("v@", raw([1500.0; 6])).write("v", header).write("p", header);
    assert_eq!(load(&folder, "spacing = [10, 5]").unwrap().0.grid.spacing_m, [10.0, 10.0, 5.0]);
}

#[test]
fn a_cube_in_another_order_lands_on_the_same_places() {
    let (folder, mut cells) = (Folder::new(), rectangle(6, 5));
    folder.write("v", cube(&cells, 104.0, 1.0).bytes());
    let (model, _) = folder.model("v", "").unwrap();
    let larger: Vec<_> = rectangle(8, 7).iter().map(|[i, j]| [i - 1, j - 1]).collect();
    cells.sort_by_key(|&[i, j]| [j, i]);
    for others in [&larger, &cells] {
        let (volume, _) = load(folder.write("p", cube(others, 104.0, 1.0).bytes()), "").unwrap();
        for at_m in cells.iter().map(|&cell| world_m(cell, 104.0, 1.0)) {
            let [x, y] = model.frame.to_model(at_m);
            assert_eq!(volume.at([x, y, 0.0]) as f32, velocity_at(&model, at_m));
        }
    }
}
