//! Residual statics, first-break tomography and attenuation.

use super::*;
use echolith_grid::relative_error;

const METHOD: &str = METHODS[1];

fn spread() -> Vec<Stations> {
    line((400..1201).step_by(40), (-390..391).step_by(20), |_, _| 0.0)
}

/// From −1 to 1, and unlike that of any other station.
fn own_number(at_m: Point) -> f64 {
    ((at_m[0] * 12.9898).sin() * 43758.5453).fract()
}

/// Two reflectors that rise and fall by `relief_m`, under stations with delays and gains of their own.
fn rough(relief_m: f64, most_ms: f64, most_gain: f64) -> Site {
    let paths = |at: &Stations| {
        let own = own_number(at.source_m) + own_number(at.receiver_m);
        let fold_m = relief_m * (at.source_m[0].midpoint(at.receiver_m[0]) / 110.0).sin();
        let gain = most_gain.powf(own_number([at.receiver_m[0] + 1.0; 3]));
        [400.0, 620.0]
            .map(|it| (at.reflected_m(it + fold_m, [1.0; 2]) + 2.0 * most_ms * own, 0.1 * gain))
            .into()
    };
    Site::uniform(&shots(&spread(), (2000.0, 220), |time_s| ricker(15.0, time_s), paths), 2000.0)
}

#[test]
fn statics_and_gains_go_unasked_and_a_fold_stays() {
    let site = rough(12.0, 0.0, 1.0);
    let clean = site.migrate(METHOD, KNOWN);
    assert_eq!(measured(&site.report(), "residual statics and gains"), None);
    let forced = site.migrate(METHOD, &format!("{KNOWN} --set conditioning.residual_statics=true"));
    assert!(relative_error(&forced.values, &clean.values) < 0.1);

    let site = rough(12.0, 24.0, 2.0);
    let left = site.migrate(METHOD, &format!("{KNOWN} --set conditioning.residual_statics=false"));
    let found = site.migrate(METHOD, KNOWN);
    assert!(
        left.likeness(&clean) < 0.75 && found.likeness(&clean) > 0.93,
        "{} and {}",
        left.likeness(&clean),
        found.likeness(&clean)
    );
    assert!(!measured(&site.report(), "residual statics and gains").unwrap().contains(" 0.0 dB"));
    assert!(site.path("out/statics.png").exists());
}

#[test]
fn statics_are_found_for_shots_that_are_buried_under_a_slow_layer() {
    let stations =
        line(
            (400..1201).step_by(40),
            (-390..391).step_by(20),
            |_, is_source| if is_source { 30.0 } else { 0.0 },
        );
    let paths = |at: &Stations| {
        vec![(at.reflected_m(500.0, [1.0; 2]) + 30.0 * own_number(at.receiver_m), 0.1)]
    };
    let file = shots(&stations, (2000.0, 200), |time_s| ricker(15.0, time_s), paths);
    let site = Site::new(&file, &[161, 81], &[10.0; 2], &[0.0; 2], |_, z_m| {
        if z_m < 15.0 { 600.0 } else { 2000.0 }
    });
    assert!(measured(&site.check(KNOWN), "residual statics and gains").is_some());
}

#[test]
fn first_breaks_find_a_slow_layer_and_so_flatten_a_deep_reflector() {
    let thickness_m = |x_m: f64| 35.0 + 20.0 * (x_m / 150.0).sin();
    let true_at = |x_m, z_m: f64| {
        let slow = ((thickness_m(x_m) - z_m) / 5.0 + 0.5).clamp(0.0, 1.0);
        (slow / 1000.0 + (1.0 - slow) / if z_m > 452.0 { 2600.0 } else { 2000.0 }).recip()
    };
    let grid = |shots: &Segy, at: &dyn Fn(f64, f64) -> f64| {
        Site::new(shots, &[321, 121], &[5.0; 2], &[0.0; 2], at)
    };
    let stations = line((300..1301).step_by(50), (-290..291).step_by(20), |_, _| 0.0);
    let modelled = grid(&reflections(&stations, &[], 200), &true_at);
    expect(0, modelled.folder(), "model job.toml --set wavelet.ricker_hz=15");
    let site = grid(&reflections(&stations, &[], 200), &|_, _| 2000.0);
    site.write("shots.sgy", std::fs::read(modelled.path("out/shots.sgy")).unwrap());
    expect(0, site.folder(), "tomo job.toml --set tomo.iterations=1 --set output.dir=built");
    let worst_m = |image: Image| {
        let error_m =
            |x_m| (image.peak(image.trace_at([x_m, 0.0]), 460.0, 90.0).depth_m - 452.5).abs();
        [550.0, 700.0, 850.0, 1000.0, 1100.0].map(error_m).into_iter().fold(0.0, f64::max)
    };
    assert!(worst_m(site.migrate(METHOD, "")) > 30.0);
    site.write(
        "job.toml",
        "velocity.file = 'built/velocity-iteration-00.sgy'\nshots.files = ['shots.sgy']",
    );
    let left_m = worst_m(site.migrate(METHOD, ""));
    assert!(left_m < 2000.0 / 15.0 / 10.0, "{left_m}");
}

#[test]
fn attenuation_is_undone_and_the_shots_are_written_as_they_are_imaged() {
    // Kjartansson's constant Q, with the velocity at 15 Hz, summed over frequencies.
    let exponent = (1.0_f64 / 30.0).atan() / PI;
    let stations = line([700, 800], (-100..101).step_by(20), |_, _| 0.0);
    let mut file = reflections(&stations, &[700.0], 250);
    let clean = Site::uniform(&file, 2000.0);
    for (trace, at) in file.traces.iter_mut().zip(&stations) {
        let path_m = at.reflected_m(700.0, [1.0; 2]);
        for (sample, value) in trace.samples.iter_mut().enumerate() {
            let wave = |hz: f64| {
                let turn = TAU * hz * path_m / 2000.0 * (hz / 15.0).powf(-exponent);
                let size = (hz / 15.0).powi(2)
                    * (-(hz / 15.0).powi(2) - turn * (PI * exponent / 2.0).tan()).exp();
                size * (TAU * hz * sample as f64 * INTERVAL_S - turn).cos()
            };
            *value = 0.1 / path_m * (1..120).map(|it| wave(f64::from(it) / 2.0)).sum::<f64>() * 2.0
                / 15.0
                / PI.sqrt();
        }
    }
    let site = Site::uniform(&file, 2000.0);
    site.write("q.bin", 30_f32.to_le_bytes().repeat(161 * 81));
    let conditioned = |site: &Site, flags: &str| {
        let flags = format!(
            "{KNOWN} --set output.conditioned_shots=true --set conditioning.gain_power=0 {flags}"
        );
        site.migrate(METHOD, &flags);
        read_samples(&site.path("out/conditioned.sgy"))
    };
    let expected = conditioned(&clean, "");
    assert!(relative_error(&conditioned(&site, ""), &expected) > 0.5);
    for q in ["30", "q.bin"] {
        let error = relative_error(
            &conditioned(
                &site,
                &format!("--set conditioning.q={q} --set conditioning.q_gain_db=30"),
            ),
            &expected,
        );
        assert!(error < 0.12, "{q}: {error}");
    }
    assert!(
        expect(2, site.folder(), &format!("check job.toml {KNOWN} --set conditioning.q=0.02"))
            .contains("is it 1 / Q")
    );
}
