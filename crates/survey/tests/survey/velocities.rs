//! Velocities in RSF, .npy and raw files, and their values.

use crate::{Folder, assert_refused, plain_line};

pub fn raw(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

#[test]
fn rsf_axes_are_depth_x_and_y_in_their_own_units() {
    let folder = Folder::new();
    folder.write("v@", raw((0..24).map(|i| 1500.0 + i as f32)));
    let axes = "n1=2 d1=0.01 o1=-0.1 unit1=km n2=3 d2=25 o2=1000 n3=4 d3=100 unit3=ft in=v@";
    let (model, _) = folder.write("v.rsf", axes).model("v.rsf", "").unwrap();
    let grid = model.velocity.grid;
    assert_eq!((grid.shape, grid.origin_m), ([3, 4, 2], [1000.0, 0.0, -100.0]));
    assert_eq!(grid.spacing_m, [25.0, 30.48, 10.0]);
    assert_eq!(model.velocity.column(1, 2), [1514.0, 1515.0]);
    assert_eq!(model.files, [folder.path("v.rsf"), folder.path("v@")]);

    folder.write("v.rsf", "n1=6 d1=0.01 n2=4 d2=0.01 in=v@");
    assert_refused(folder.model("v.rsf", ""), &["km or m", "velocity.spacing"]);
    assert!(folder.model("v.rsf", "spacing = [10, 10]").is_ok());
    folder.write("v.rsf", "n1=6 d1=0.004 unit1=s n2=4 d2=10 in=v@");
    assert_refused(folder.model("v.rsf", ""), &["\"s\""]);
}

#[test]
fn units_are_converted_when_stated_and_never_guessed() {
    let folder = Folder::new();
    let load = |values: [f32; 4], unit: &str| {
        folder
            .write("v", raw(values))
            .model("v", &format!("shape = [2, 2]\nspacing = [5, 5]\n{unit}"))
    };
    let (km, feet) = ([1.5, 2.0, 3.0, 4.5], [5000.0, 6000.0, 7000.0, 8000.0]);
    assert_eq!(load(km, "unit = 'km/s'").unwrap().0.velocity.values[3], 4500.0);
    assert_eq!(load(feet, "unit = 'ft/s'").unwrap().0.velocity.values[0], 1524.0);
    assert_eq!(load(feet, "unit = 'm/s'").unwrap().0.velocity.values[..], feet);
    assert_refused(load(km, ""), &["1.5 to 4.5", "unit = \"km/s\""]);
    assert_refused(load(km, "unit = 'm/s'"), &["1.5 to 4.5", "unit = \"km/s\""]);
    assert_refused(load(feet, ""), &["5000 to 8000", "unit = \"ft/s\""]);
    assert_refused(load([4900.0, 6e3, 9e3, 14_800.0], "unit = 'm/s'"), &["unit = \"ft/s\""]);
    assert_refused(load(feet, "unit = 'km/s'"), &["velocity.unit"]);
    assert_refused(load([1500.0, 0.0, f32::NAN, 2e3], ""), &["2 of 4", "sample 2 of trace 1"]);
    let swapped =
        [1500.0, 1733.3, 2011.7, 2500.1].map(|v: f32| f32::from_bits(v.to_bits().swap_bytes()));
    assert_eq!(load(swapped, "").unwrap().0.velocity.values[1], 1733.3);
    assert_refused(load(swapped, "byte_order = 'little'"), &["velocity.byte_order"]);
}

#[test]
fn a_raw_file_needs_the_right_shape_and_a_spacing() {
    let folder = Folder::new();
    folder.write("v.bin", raw([2000.0; 12]));
    assert_refused(folder.model("v.bin", ""), &["v.bin", "velocity.shape"]);
    assert_refused(
        folder.model("v.bin", "shape = [3, 5]"),
        &["60 bytes", "12 values", "velocity.shape"],
    );
    assert_refused(folder.model("v.bin", "shape = [3, 4]"), &["velocity.spacing = [dx, dz]"]);
    assert_refused(folder.model("v.bin", "shape = [3, 2, 2]\nspacing = [5, 5]"), &["3-D"]);
    assert_refused(folder.model("v.bin", "shape = [3, 4]\nspacing = [5, -5]"), &["-5"]);
}

#[test]
fn a_grid_of_terabytes_is_refused_with_its_size_and_the_limit() {
    let huge = "shape = [100000, 100000, 1000]";
    assert_refused(Folder::new().write("v", [0; 4]).model("v", huge), &["40.0 TB", "limit"]);
    let model = plain_line();
    assert_refused(model.output_grid(model.file_grid, Some(&[0.001, 0.001])), &["4.0 TB", "limit"]);
}

#[test]
fn an_array_can_be_placed_at_any_azimuth() {
    let keys = "shape = [3, 4]\nspacing = [5, 5]\norigin = [1000, 2000, 0]\nazimuth_deg = 180";
    let (model, _) = Folder::new().write("v", raw([2000.0; 12])).model("v", keys).unwrap();
    let [x, y] = model.frame.to_model([1000.0, 1990.0]);
    assert!((x - 10.0).abs() < 1e-9 && y.abs() < 1e-9);
}
