//! Faulty traces and shots.

use super::*;

const CHANNELS: usize = 40;

fn clean() -> Segy {
    let at = line((700..1451).step_by(50), (1..=CHANNELS as i32).map(|it| -15 * it), |_, _| 10.0);
    let paths = |at: &Stations| {
        let reflections = [300.0, 500.0, 700.0].map(|z| (at.reflected_m(z, [1.0; 2]), 0.1));
        [&reflections[..], &[(at.direct_m(), 1.0)]].concat()
    };
    shots(&at, (2000.0, 250), |time_s| ricker(15.0, time_s), paths)
}

fn scale(traces: &mut [Trace], by: f64) {
    traces.iter_mut().flat_map(|trace| &mut trace.samples).for_each(|value| *value *= by);
}

#[test]
fn faults_are_mended_and_listed() {
    let (mut file, mut noise) = (clean(), Noise::new(11));
    let trace = |shot: usize, channel: usize| (shot - 1) * CHANNELS + channel - 1;
    file.traces[trace(2, 7)].samples[190] = 50.0;
    file.traces[trace(2, 30)].samples[40..70].fill_with(|| noise.between(-0.1, 0.1));
    for noisy in &mut file.traces[trace(4, 11)..=trace(4, 13)] {
        noisy.samples.fill_with(|| noise.between(-0.01, 0.01));
    }
    scale(&mut file.traces[trace(6, 20)..=trace(6, 21)], -1.0);
    for (shot, by) in [(8, 500.0), (10, 0.02), (12, -1.0)] {
        scale(&mut file.traces[trace(shot, 1)..=trace(shot, CHANNELS)], by);
    }
    let [good, bad] = [clean(), file].map(|file| Site::uniform(&file, 2000.0));
    for method in METHODS {
        let image = good.migrate(method, "");
        let likeness = bad.migrate(method, "").likeness(&image);
        assert!(likeness > 0.995, "{method}: {likeness}");
        let faults = serde_json::json!({ "spike": 2, "noisy_trace": 3, "reversed_trace": 2, "loud_shot": 1, "weak_shot": 1, "reversed_shot": 1 });
        assert_eq!(bad.report()["faults"], faults);
        assert!(
            bad.migrate(method, &format!("{KNOWN} --set conditioning.edit=false")).likeness(&image)
                < 0.5
        );
    }
    let listed = bad.check("")["edits"].to_string();
    for part in [
        "traces 7, 30: spikes",
        "traces 11, 12, 13: noisy",
        "traces 20, 21: reversed",
        "a weak shot",
    ] {
        assert!(listed.contains(part), "{listed}");
    }
}

#[test]
fn many_reversed_shots_and_a_mistimed_one_are_mended() {
    let at = line((500..1101).step_by(75), (-400..401).step_by(20), |_, _| 10.0);
    let paths = |late_m: fn(i64) -> f64, sign: fn(i64) -> f64| {
        move |at: &Stations| {
            let (direct_m, reflected_m) = (at.direct_m().max(5.0), at.reflected_m(500.0, [1.0; 2]));
            let path = |(path_m, strength): (f64, f64)| {
                let late_m = path_m + late_m(at.record);
                (late_m, sign(at.record) * strength * late_m / path_m)
            };
            [(direct_m, 1.0), (reflected_m, 0.1)].map(path).to_vec()
        }
    };
    let reversed = |record| if record % 3 == 0 { -1.0 } else { 1.0 };
    let late_m = |record| if record == 5 { 130.0 } else { 0.0 };
    let [clean, faulty] = [paths(|_| 0.0, |_| 1.0), paths(late_m, reversed)].map(|paths| {
        Site::uniform(
            &shots(&at, (2000.0, 240), |time_s| ricker(15.0, time_s - 0.1), paths),
            2000.0,
        )
    });
    let likeness = faulty.migrate("rtm", "").likeness(&clean.migrate("rtm", ""));
    let faults = serde_json::json!({ "reversed_shot": 3, "mistimed_shot": 1 });
    assert!(likeness > 0.995 && faulty.report()["faults"] == faults, "{likeness}");
}

#[test]
fn clean_shots_pass_unchanged() {
    let site = Site::uniform(&clean(), 2000.0);
    let edited = site.migrate("kirchhoff-depth", "--threads 1");
    assert_eq!(site.report()["faults"], serde_json::json!({}));
    let plain = site.migrate(
        "kirchhoff-depth",
        "--threads 1 --set conditioning.edit=false --set conditioning.ground_roll=false",
    );
    assert!(echolith_grid::relative_error(&edited.values, &plain.values) < 1e-6);
}

#[test]
fn a_trace_that_is_late_by_half_a_period_is_not_reversed() {
    let mut file = clean();
    file.traces.iter_mut().step_by(7).for_each(|trace| trace.samples.rotate_right(8));
    assert_eq!(Site::uniform(&file, 2000.0).check(KNOWN)["edits"], serde_json::json!([]));
}

#[test]
fn traces_that_end_as_the_first_wave_arrives_are_not_judged() {
    // As a modeller leaves them: nothing but a ripple in the last samples, of any sign.
    let mut file = clean();
    for (channel, trace) in file.traces[CHANNELS - 10..CHANNELS].iter_mut().enumerate() {
        let sign = if channel == 5 { -1e-8 } else { 1e-8 };
        let last_s = |at: usize| 0.004 * (at as f64 - 246.0);
        trace.samples = (0..250).map(|at| sign * ricker(15.0, last_s(at))).collect();
    }
    assert_eq!(Site::uniform(&file, 2000.0).check(KNOWN)["edits"], serde_json::json!([]));
}
