//! Regular surveys, and the file of modelled shots.

use crate::cubes::{cube, rectangle};
use crate::fixture::Segy;
use crate::{Folder, assert_refused, assert_said, plain_line, read_back, shots};
use echolith_formats::{ByteOrder, Field};
use echolith_grid::Traces;
use echolith_survey::{Model, Notes, ShotWriter, Survey};

fn regular(model: &Model, keys: &str) -> anyhow::Result<(Survey, Notes)> {
    let spec = toml::from_str(&format!("record_s = 0.012\ninterval_s = 0.004\n{keys}"))?;
    let mut notes = Notes::default();
    Ok((Survey::regular(&spec, model, true, &mut notes)?, notes))
}

/// Traces that hold 100 times their shot's number plus their place in it.
fn marked(survey: &Survey, shot: usize) -> Traces {
    let mut traces = survey.geometry(shot).unwrap().traces;
    traces.iter_mut().zip(100 * (shot + 1)..).for_each(|(trace, mark)| trace.fill(mark as f32));
    traces
}

#[test]
fn modelled_shots_keep_the_inputs_order_and_headers() {
    let mut file = Segy { order: ByteOrder::Little, ..shots(2, 3) };
    file.traces.swap(1, 4);
    file.traces[2].header.set(29, 2, 2);
    file.set_all(157, 2, 2024).set_all(197, 4, 70_000);
    let folder = Folder::new();
    let (survey, _) = folder.write("a.sgy", file.bytes()).survey(&plain_line(), "").unwrap();
    let writer = ShotWriter::create(&folder.path("out"), &survey, &[]).unwrap();
    [1, 0, 1].into_iter().for_each(|shot| writer.put(shot, &marked(&survey, shot)).unwrap());
    writer.finish().unwrap();

    file.order = ByteOrder::Big;
    assert_refused(ShotWriter::create(&folder.path("a.sgy"), &survey, &[]), &["would be replaced"]);
    let marks = [100.0, 200.0, 0.0, 201.0, 101.0, 202.0];
    file.traces.iter_mut().zip(marks).for_each(|(trace, mark)| trace.samples.fill(mark));
    assert!(std::fs::read(folder.path("out")).unwrap()[3600..] == file.bytes()[3600..]);
}

#[test]
fn files_of_different_sampling_are_not_modelled_into_one() {
    let (folder, mut other) = (Folder::new(), shots(1, 2));
    other.set_all(117, 2, 2000).binary.set(3217, 2, 2000);
    folder.write("a.sgy", shots(1, 2).bytes()).write("b.sgy", other.bytes());
    let (survey, _) = folder.survey(&plain_line(), "").unwrap();
    assert_eq!([0, 1].map(|shot| survey.gather(shot).unwrap().interval_s), [0.004, 0.002]);
    assert_refused(ShotWriter::create(&folder.path("out"), &survey, &[]), &["b.sgy", "0.002 s"]);
}

#[test]
fn a_moving_spread_stops_at_the_models_edge() {
    let keys = "sources = { first = [100, 5], step = 1000, count = 3 }\n\
                receivers = { first = [-50, 8], step = -25, count = 4 }\nmoving = true";
    let (survey, notes) = regular(&plain_line(), keys).unwrap();
    let xs =
        |shot| survey.geometry(shot).unwrap().receivers_m.iter().map(|r| r[0]).collect::<Vec<_>>();
    assert_eq!((survey.shot_count(), survey.summary(0).samples), (2, 4));
    assert_eq!([xs(0), xs(1)], [vec![50.0, 25.0, 0.0], vec![1050.0, 1025.0, 1000.0, 975.0]]);
    assert_said(&notes.warnings, "1 of 12 traces have their receiver outside");
}

#[test]
fn a_regular_survey_on_a_rotated_cube_reads_back_from_its_file() {
    let folder = Folder::new();
    folder.write("v.segy", cube(&rectangle(9, 9), 290.0, -1.0).bytes());
    let (model, _) = folder.model("v.segy", "").unwrap();
    let keys = "sources = { first = [50, 20, 7.5], step = [100, 30], count = [2, 2] }\n\
                receivers = { first = [0, 0, 12], step = [100, 50], count = [3, 3] }";
    let (survey, _) = regular(&model, keys).unwrap();
    let writer = ShotWriter::create(&folder.path("a.sgy"), &survey, &[]).unwrap();
    (0..4).rev().for_each(|shot| writer.put(shot, &marked(&survey, shot)).unwrap());
    writer.finish().unwrap();

    assert_eq!(
        read_back(&folder.path("a.sgy"), [Field::RECORD, Field::CHANNEL])[10],
        (201.0, [2.0, 2.0])
    );
    let (back, notes) = folder.survey(&model, "").unwrap();
    assert_eq!((back.shot_count(), notes.warnings), (4, vec![]));
    for shot in 0..4 {
        let [a, b] = [&survey, &back].map(|survey| survey.geometry(shot).unwrap());
        let [a, b] = [a, b].map(|g| [&[g.source_m], &g.receivers_m[..]].concat().concat());
        assert!(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 0.01));
    }
}

#[test]
fn an_impossible_regular_survey_is_refused() {
    let with = |sources: &str| {
        regular(&plain_line(), &format!("receivers.first = [0, 5]\nsources = {sources}"))
    };
    assert_refused(with("{ first = [0, 0] }"), &["pressure is zero"]);
    assert_refused(with("{ first = [-900, 5] }"), &["x 0 to 2000"]);
    assert_refused(with("{ first = [0, 5], count = 3 }"), &["step"]);
    assert_refused(
        with("{ first = [0, 5], step = 1, count = 1000000000000 }"),
        &["256.0 TB", "limit"],
    );
}
