//! Models and shots that a program hands over.

use crate::{Folder, assert_refused, plain_line, shots};
use echolith_grid::{Gather, Volume};
use echolith_survey::{Model, Notes, ShotWriter, Survey};

/// Three shots from a file, with delays, and their gathers.
fn recorded(folder: &Folder) -> (Survey, Vec<Gather>) {
    let mut file = shots(3, 30);
    file.set_all(109, 2, 20);
    let (survey, _) = folder.write("a.sgy", file.bytes()).survey(&plain_line(), "").unwrap();
    let gathers = (0..3).map(|shot| survey.gather(shot).unwrap()).collect();
    (survey, gathers)
}

#[test]
fn gathers_behave_as_the_file_that_they_came_from() {
    let folder = Folder::new();
    let (file, gathers) = recorded(&folder);
    let held = Survey::from_gathers(gathers, &plain_line(), false).unwrap();
    let behaviour = |mut survey: Survey| {
        survey.retain(|shot| shot.number > 1);
        let (near, tally) = (survey.near_traces(1, 4).unwrap(), survey.tally().clone());
        let read = [survey.gather(0), survey.geometry(1), survey.thinned_gather(1, 7)];
        let gathers = (read.map(Result::unwrap), near.gather, near.numbers, near.recorded);
        let spans = [tally.offset_m, tally.start_s, tally.source_depth_m, tally.midpoints_m[0]];
        let check = survey.check_samples(&mut Notes::default()).unwrap();
        (
            survey.summaries().to_vec(),
            gathers,
            spans,
            tally.fold.within(&plain_line().file_grid),
            check,
        )
    };
    assert_eq!(behaviour(held.clone()), behaviour(file));
    assert_eq!(held.near_traces(0, 3).unwrap().numbers, [9, 10, 11]);
    assert_eq!((held.label(2), held.text_headers().unwrap()), ("shot 3".into(), vec![]));

    let writer = ShotWriter::create(&folder.path("a.sgy"), &held, &[]).unwrap();
    (0..3).for_each(|shot| writer.put(shot, &held.gather(shot).unwrap().traces).unwrap());
    writer.finish().unwrap();
    let (written, _) = folder.survey(&plain_line(), "").unwrap();
    assert_eq!(written.gather(2).unwrap(), held.gather(2).unwrap());
}

#[test]
fn bad_gathers_are_refused_by_name() {
    let (_, gathers) = recorded(&Folder::new());
    let with = |change: fn(&mut Gather)| {
        let mut gathers = gathers.clone();
        change(&mut gathers[1]);
        Survey::from_gathers(gathers, &plain_line(), true)
    };
    assert_refused(Survey::from_gathers(Vec::new(), &plain_line(), false), &["this has 0"]);
    assert_refused(with(|it| it.receivers_m[4][0] = 2100.0), &["shot 2: receiver 5", "outside"]);
    assert_refused(with(|it| it.source_m[0] = f64::NAN), &["its source", "outside"]);
    assert_refused(with(|it| it.source_m[1] = 50.0), &["its source", "outside"]);
    assert_refused(with(|it| it.source_m[2] = 0.0), &["free surface"]);
    assert_refused(with(|it| it.starts_s.truncate(7)), &["30 receivers, but 7 start times"]);
    assert_refused(with(|it| it.traces.samples = 0), &["0 samples"]);
    assert_refused(with(|it| it.traces.values.truncate(50)), &["50 values"]);
    assert_refused(with(|it| it.interval_s = 4.0), &["seconds"]);
    assert_refused(with(|it| it.traces.values[7] = f32::NAN), &["trace 3", "not finite"]);
}

#[test]
fn a_bad_velocity_is_refused() {
    let with = |change: fn(&mut Volume)| {
        let mut velocity = Volume::from_fn(plain_line().file_grid, |_| 2000.0);
        change(&mut velocity);
        Model::from_velocity(velocity)
    };
    assert!(with(|_| ()).is_ok());
    assert_refused(with(|it| it.values[53] = f32::NAN), &["NaN at sample [1, 0, 2]"]);
    assert_refused(with(|it| it.values[0] = -1500.0), &["between 50 and 10000"]);
    assert_refused(with(|it| it.values.truncate(9)), &["9 values"]);
    assert_refused(with(|it| it.grid.spacing_m[2] = 0.0), &["spacing"]);
}
