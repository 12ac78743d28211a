//! What a SEG-Y velocity says of itself, and what outputs say of themselves.

use crate::cubes::{cube, rectangle};
use crate::fixture::Segy;
use crate::{Folder, assert_refused, plain_line, read_back, shots};
use echolith_formats::{Field, ReadOptions, SampleFormat, TraceFile};
use echolith_survey::{GatherKey, Model, OffsetGathers, ShotWriter};
use std::path::Path;

fn line(text: &[&str]) -> Segy {
    let mut file = cube(&rectangle(5, 1), 90.0, 1.0);
    file.set_all(117, 2, 4000).binary.set(3217, 2, 4000);
    file.text =
        format!("{:3200}", text.iter().map(|card| format!("{card:80}")).collect::<String>()).into();
    file
}

fn load(file: &Segy, keys: &str) -> anyhow::Result<Model> {
    Ok(Folder::new().write("v.sgy", file.bytes()).model("v.sgy", keys)?.0)
}

fn text_of(path: &Path) -> String {
    TraceFile::open(path, ReadOptions::default()).unwrap().text_header().unwrap().join("\n")
}

fn write_own(folder: &Folder, model: &Model) {
    let description = ["echolith 1: a preview".to_owned()];
    model.write_volume(&folder.path("own.sgy"), &model.velocity, &description).unwrap();
}

#[test]
fn a_velocity_whose_text_says_time_is_refused() {
    for card in
        ["C 2 DOMAIN: TIME", "C 2 Z axis: twt", "C 2 SAMPLE RATE: 4MS", "C 2 RMS VELOCITIES"]
    {
        assert_refused(
            load(&line(&[card]), "spacing = [25, 4]"),
            &["time", &card[4..], "in_depth"],
        );
        assert!(load(&line(&[card]), "in_depth = true").is_ok());
        assert!(load(&line(&[card]), "kind = 'rms'").is_ok());
    }
    for cards in [
        ["C 9 Time min: -4510.00 max: 10.00", "C29 Trace start time/depth: bytes 109-110"],
        ["C 3 RECORDED AT A SAMPLE INTERVAL OF 2 MS", "C 6 SAMPLE INTERVAL     MS"],
        ["C 1 PSTM VELOCITIES IN TWT", "C 2 CONVERTED TO DEPTH"],
        ["C 1 INITIAL MODEL FROM RMS VELOCITIES", "C 2 THREE PASSES OF PSDM"],
    ] {
        assert_eq!(load(&line(&cards), "").unwrap().file_grid.spacing_m[2], 4.0);
    }
}

#[test]
fn a_velocitys_samples_are_weighted_and_their_label_is_doubted() {
    let mut file = Segy { format: SampleFormat::Ibm, ..line(&[]) };
    file.binary.set(3225, 2, 5);
    assert_refused(load(&file, ""), &["sample_format = \"ibm\""]);
    assert_eq!(load(&file, "sample_format = 'ibm'").unwrap().velocity.values[0], 1500.0);

    let mut file = Segy { format: SampleFormat::I16, ..line(&[]) };
    file.set_all(169, 2, -1).binary.set(3257, 2, 1);
    assert_eq!(load(&file, "").unwrap().velocity.values[0], 3000.0);
    assert_eq!(load(&file, "bytes.weight = 0").unwrap().velocity.values[0], 1500.0);
    assert_refused(load(line(&[]).set_all(71, 2, -2), ""), &["velocity.coordinate_scalar"]);
}

#[test]
fn a_cube_is_not_read_as_a_line() {
    let mut file = cube(&rectangle(4, 5), 90.0, 1.0);
    for (from, to) in [(189, 221), (193, 225)] {
        file.change_all(to, 4, |header| header.get(from)).set_all(from, 4, 0);
    }
    file.set_all(181, 4, 0).set_all(185, 4, 0);
    assert_refused(load(&file, "spacing = [5, 5]"), &["inline = 221", "crossline = 225"]);
    let shape =
        |keys: &str| load(&file, &format!("spacing = [5, 5, 5]\n{keys}")).unwrap().file_grid.shape;
    assert_eq!(shape("bytes = { inline = 221, crossline = 225 }"), [4, 5, 4]);
    assert_eq!(shape("bytes.inline = 0"), [20, 1, 4]);
    assert_refused(load(file.set_all(221, 4, 0), "spacing = [5, 5, 5]"), &["three steps"]);
}

#[test]
fn a_result_is_not_read_under_the_keys_of_the_first_velocity() {
    let folder = Folder::new();
    write_own(&folder, &plain_line());
    for (keys, expected) in [
        ("unit = 'ft/s'", "unit = \"m/s\""),
        ("length_unit = 'ft'", "length_unit = \"m\""),
        ("first_sample = 'bottom'", "first_sample = \"top\""),
        ("sample_format = 'ibm'", "sample_format = \"ieee\""),
    ] {
        assert_refused(folder.model("own.sgy", keys), &["echolith wrote it", expected]);
    }
    assert_eq!(folder.model("own.sgy", "axes = 'zx'").unwrap().0.file_grid, plain_line().file_grid);
}

#[test]
fn an_output_in_feet_has_its_depths_in_feet() {
    let (folder, mut file) = (Folder::new(), line(&[]));
    file.set_all(109, 2, -200).binary.set(3255, 2, 2);
    let model = load(&file, "").unwrap();
    write_own(&folder, &model);
    let fields = [Field::INTERVAL, Field::DELAY, Field::TIME_SCALAR];
    assert_eq!(read_back(&folder.path("own.sgy"), fields)[0].1, [4000.0, -200.0, 0.0]);
    let depths = |model: Model| [model.file_grid.origin_m[2], model.file_grid.spacing_m[2]];
    assert_eq!(depths(folder.model("own.sgy", "length_unit = 'ft'").unwrap().0), [-60.96, 1.2192]);

    // Version 0.1.0 wrote coordinates in feet and depths in metres.
    let mut file =
        line(&["C 1 echolith 0.1.0: velocity in m/s", "C 2 First depth -20 m, depth step 4 m"]);
    file.set_all(109, 2, -20).binary.set(3255, 2, 2);
    assert_eq!(depths(load(&file, "").unwrap()), [-20.0, 4.0]);
}

#[test]
fn outputs_state_their_fold_sorting_and_datum() {
    let (folder, model) = (Folder::new(), load(line(&[]).set_all(109, 2, -250), "").unwrap());
    let path = folder.path("out");
    let codes = || {
        let bytes = std::fs::read(&path).unwrap();
        [3213, 3227, 3229].map(|byte| u16::from_be_bytes([bytes[byte - 1], bytes[byte]]))
    };
    let mut image = echolith_grid::Volume::zeros(model.file_grid);
    (image.grid.origin_m[2], image.grid.spacing_m[2]) = (0.0, 0.004);
    model.write_time_volume(&path, &image, &[]).unwrap();
    assert_eq!(codes(), [1, 1, 4]);
    assert!(text_of(&path).contains("time zero is at elevation 250 m"));
    let fields = [Field::RECEIVER_DATUM, Field::SOURCE_DATUM, Field::ELEVATION_SCALAR];
    assert_eq!(read_back(&path, fields)[4].1, [25_000.0, 25_000.0, -100.0]);

    let (grid, offsets_m) = (&image.grid, &[0.0, 50.0, 100.0]);
    let gathers = OffsetGathers {
        grid,
        is_in_time: true,
        cells: &[[1, 0]],
        key: GatherKey::Offset,
        offsets_m,
        values: &[0.0; 12],
    };
    model.write_gathers(&path, &gathers, &[]).unwrap();
    assert_eq!(codes(), [3, 3, 2]);

    let (survey, _) = folder.write("a.sgy", shots(2, 7).bytes()).survey(&plain_line(), "").unwrap();
    ShotWriter::create(&path, &survey, &[]).unwrap().finish().unwrap();
    assert_eq!(codes(), [7, 7, 1]);
}

#[test]
fn outputs_repeat_the_map_projection() {
    let folder = Folder::new();
    let maps = |model: &Model| -> Vec<String> {
        write_own(&folder, model);
        let text = text_of(&folder.path("own.sgy"));
        text.lines().filter_map(|line| Some(line.split_once("Map: ")?.1.to_owned())).collect()
    };
    let mut file =
        line(&["C20 MAP PROJECTION        ZONE ID     COORDINATE UNITS", "C21 SPHEROID: GRS 80"]);
    let stanza = "((SEG: Location Data ver 1.0))\r\nCRS name = ETRS89 / UTM zone 32N\r\n";
    file.before_traces = format!("{stanza:3200}").into();
    file.binary.set(3505, 2, 1);
    let expected = ["CRS name = ETRS89 / UTM zone 32N", "SPHEROID: GRS 80"];
    assert_eq!(maps(&load(&file, "").unwrap()), expected);
    assert_eq!(maps(&folder.model("own.sgy", "").unwrap().0), expected);

    let (mut model, text) = (plain_line(), line(&["C 5 EPSG:23031"]).text);
    let (survey, _) =
        folder.write("a.sgy", Segy { text, ..shots(1, 2) }.bytes()).survey(&model, "").unwrap();
    model.adopt_projection(&survey).unwrap();
    assert_eq!(maps(&model), ["EPSG:23031"]);
}
