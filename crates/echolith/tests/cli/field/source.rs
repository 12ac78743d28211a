//! The wavelet, its ghosts and its spreading, from the records.

use super::*;

/// A streamer under a sea surface, in water of 1,500 m/s.
fn streamer(depths_m: [f64; 2], has_direct_wave: bool, wavelet: impl Fn(f64) -> f64) -> Segy {
    let offsets_m = (0..36).map(|channel| -100 - 15 * channel);
    let at =
        line((800..1400).step_by(45), offsets_m, |_, is_source| depths_m[usize::from(!is_source)]);
    shots(&at, (1500.0, 290), wavelet, |at| {
        let direct = f64::from(has_direct_wave);
        let mut paths = vec![(at.direct_m(), direct), (at.reflected_m(0.0, [1.0; 2]), -direct)];
        for (depth_m, [s, r]) in [400.0, 650.0]
            .into_iter()
            .flat_map(|z| [[1., 1.], [1., -1.], [-1., 1.], [-1., -1.]].map(|it| (z, it)))
        {
            paths.push((at.reflected_m(depth_m, [s, r]), 0.15 * s * r));
        }
        paths
    })
}

/// Processed shots whose wavelet peaks at `peak_s`.
fn split_spread(peak_s: f64, sign: f64, direct: f64) -> Segy {
    let at = line((500..1101).step_by(50), (-410..411).step_by(20), |_, _| 10.0);
    let paths =
        |at: &Stations| vec![(at.reflected_m(550.0, [1.0; 2]), 0.1), (at.direct_m(), direct)];
    shots(&at, (2000.0, 250), |time_s| sign * ricker(15.0, time_s - peak_s), paths)
}

#[test]
fn a_gun_with_its_ghosts_and_bubble_images_in_place() {
    for (hz, depths_m, sign, late_s, bubble) in
        [(18.0, [6.0, 10.0], 1.0, 0.0, 0.0), (14.0, [9.0, 18.0], -1.0, 0.06, 0.35)]
    {
        let wavelet = |time_s: f64| {
            sign * (gun(hz, time_s - late_s) + bubble * gun(hz, time_s - late_s - 0.13))
        };
        let site = Site::uniform(&streamer(depths_m, true, wavelet), 1500.0);
        site.assert_in_place(850.0, &[400.0, 650.0], 1500.0 / hz, "");
        let report = site.report();
        assert_eq!(measured(&report, "spreading"), Some("a point source"));
        assert!(measured(&report, "ghosts").unwrap().contains(&format!("{:.1} m", depths_m[1])));
        assert!(report["edits"].as_array().unwrap().is_empty(), "{}", report["edits"]);
    }
}

#[test]
fn the_seabed_gives_the_wavelet_where_arrays_have_filtered_the_direct_wave() {
    let sharp = |time_s: f64| gun(22.0, time_s);
    let blurred = |time_s: f64| {
        let lags_s = (-12..=12).map(|step| 0.003 * f64::from(step));
        lags_s.map(|lag_s| (-(lag_s / 0.016).powi(2)).exp() * sharp(time_s - lag_s) / 9.0).sum()
    };
    let [mut file, with, without] = [
        streamer([6.0, 10.0], false, sharp),
        streamer([6.0, 10.0], true, blurred),
        streamer([6.0, 10.0], false, blurred),
    ];
    for (trace, (with, without)) in
        file.traces.iter_mut().zip(with.traces.iter().zip(&without.traces))
    {
        let direct =
            with.samples.iter().zip(&without.samples).map(|(with, without)| with - without);
        trace.samples.iter_mut().zip(direct).for_each(|(value, direct)| *value += direct);
    }
    let site = Site::uniform(&file, 1500.0);
    assert!(site.check("")["measured"].to_string().contains("from the seabed's reflection"));
    site.assert_in_place(850.0, &[400.0, 650.0], 1500.0 / 22.0, "");
}

#[test]
fn a_band_alone_leaves_the_delay_and_the_polarity_to_the_records() {
    for (peak_s, sign, flags) in [(0.0, 1.0, "--set wavelet.ricker_hz=15"), (0.17, -1.0, "")] {
        let site = Site::uniform(&split_spread(peak_s, sign, 1.0), 2000.0);
        site.assert_in_place(800.0, &[550.0], 2000.0 / 15.0, flags);
        // Such data need no filter, so they give the image that their true keys do.
        let keys = format!("--set wavelet.ricker_hz=15 --set wavelet.delay_s={peak_s}");
        let likeness = site.migrate("rtm", flags).likeness(&site.migrate("rtm", &keys));
        assert!(likeness > 0.995, "{likeness}");
    }
}

#[test]
fn with_no_sign_of_time_zero_it_asks_and_takes_the_answer() {
    let site = Site::uniform(&split_spread(0.08, 1.0, 0.0), 2000.0);
    for flags in ["", "--set wavelet.ricker_hz=15", "--set wavelet.phase=zero"] {
        assert!(
            expect(2, site.folder(), &format!("migrate job.toml {flags}"))
                .contains("wavelet.delay_s")
        );
    }
    site.assert_in_place(800.0, &[550.0], 2000.0 / 15.0, "--set wavelet.delay_s=0.08");
}

#[test]
fn a_stated_band_leaves_the_minimum_phase_to_the_records() {
    let at = line((500..1101).step_by(50), (-400..401).step_by(20), |_, _| 0.0);
    let paths = |at: &Stations| vec![(at.reflected_m(550.0, [1.0; 2]), 0.1)];
    let file = shots(&at, (2000.0, 240), |time_s| gun(15.0, time_s - 0.06), paths);
    let site = Site::uniform(&file, 2000.0);
    let flags = "--set wavelet.delay_s=0.06 --set wavelet.phase=minimum";
    let [free, banded] = ["", "--set wavelet.ricker_hz=15"].map(|band| {
        let image = site.migrate("rtm", &format!("{flags} {band}"));
        image.peak(image.trace_at([800.0, 0.0]), 550.0, 100.0)
    });
    // With no direct wave, the phase rests on flanks of the spectrum that noise hides.
    assert!(banded.height > 0.0 && (banded.depth_m - 550.0).abs() < 2000.0 / 15.0 / 10.0);
    assert!((banded.depth_m - free.depth_m).abs() < 5.0, "{} m", free.depth_m);
    let said =
        expect(2, site.folder(), &format!("check job.toml {flags} --set wavelet.ricker_hz=1"));
    assert!(said.contains("strongest near 1.0 Hz, but the records"), "{said}");
}

#[test]
fn ghosts_without_depths_are_asked_about() {
    let mut file = streamer([6.0, 10.0], true, |time_s| gun(18.0, time_s));
    let site = Site::uniform(file.set_all(41, 4, 0).set_all(45, 4, 0), 1500.0);
    assert!(expect(2, site.folder(), "check job.toml").contains("shots.receiver_depth_m"));
    let depths = "--set shots.source_depth_m=6 --set shots.receiver_depth_m=10";
    site.assert_in_place(850.0, &[400.0], 1500.0 / 18.0, depths);
}

#[test]
fn the_jobs_keys_win_over_the_records() {
    let site = Site::uniform(&split_spread(0.1, -1.0, 1.0), 2000.0);
    let peak = |flags: &str| {
        let image = site.migrate("kirchhoff-depth", flags);
        image.peak(image.trace_at([800.0, 0.0]), 570.0, 130.0)
    };
    assert!(peak("--set conditioning.reverse_polarity=false").height < 0.0);
    let early = peak("--set wavelet.delay_s=0.06");
    assert!(early.height > 0.0 && (early.depth_m - 592.0).abs() < 8.0, "{}", early.depth_m);
    let findings =
        site.check("--set conditioning.mute=false --set conditioning.point_to_line=false");
    assert_eq!([measured(&findings, "mute"), measured(&findings, "spreading")], [None; 2]);
}

#[test]
fn check_the_report_and_the_header_tell_the_same() {
    let site = Site::uniform(&streamer([6.0, 10.0], true, |time_s| gun(18.0, time_s)), 1500.0);
    let findings = site.check("");
    site.migrate("rtm", "--threads 1");
    assert_eq!(site.report()["measured"], findings["measured"]);
    let image = TraceFile::open(&site.path("out/image.sgy"), ReadOptions::default()).unwrap();
    let header = image.text_header().unwrap().join("\n");
    let text = String::from_utf8(echolith(site.folder(), "check job.toml").stdout).unwrap();
    for name in
        ["ghosts", "wavelet", "polarity", "band", "mute", "seabed", "image grid", "aperture"]
    {
        let value = measured(&findings, name).expect(name);
        assert!(
            text.contains(value) && header.contains(&format!("Measured {name}")),
            "{name} in {header}"
        );
    }
    assert!(text.contains("set by conditioning.deghost"), "{text}");
}

#[test]
fn modelled_shots_need_no_keys_whatever_their_wavelet_and_surface() {
    let step = |_, z_m: f64| if z_m < 505.0 { 2000.0 } else { 2400.0 };
    let site = Site::new(&Segy::new(4000, []), &[161, 81], &[10.0; 2], &[0.0; 2], step);
    let wavelet = (0..150).map(|sample| gun(14.0, f64::from(sample) * 0.002 - 0.03));
    site.write("gun.sgy", Segy::new(2000, [wavelet.collect()]).bytes());
    // The far offsets alone, on which nothing could be measured.
    site.write(
        "model.toml",
        "velocity = { file = 'v.bin', shape = [161, 81], spacing = [10, 10] }\noutput.dir = 'data'\n[survey]\n\
         sources = { first = [500, 12], step = 30, count = 24 }\nreceivers = { first = [-300, 12], step = -15, count = 4 }\n\
         moving = true\nrecord_s = 1.0\ninterval_s = 0.004",
    );
    for made in ["wavelet.ricker_hz=14", "wavelet.file=gun.sgy --set propagation.free_surface=true"]
    {
        expect(0, site.folder(), &format!("model model.toml --set {made}"));
        site.assert_in_place(700.0, &[505.0], 2000.0 / 14.0, "--set shots.files=data/shots.sgy");
    }
}

#[test]
fn a_bright_body_under_some_shots_is_not_taken_for_the_seabed() {
    let at = line((600..1401).step_by(50), (1..30).map(|it| -20 * it), |_, _| 10.0);
    let paths = |at: &Stations| {
        let bright = if at.record > 12 { 0.9 } else { 0.0 };
        let reflections = [(300.0, 0.05), (600.0, bright)];
        let reflections = reflections.map(|(z, strength)| (at.reflected_m(z, [1.0; 2]), strength));
        [&reflections[..], &[(at.direct_m(), 1.0)]].concat()
    };
    let file = shots(&at, (1500.0, 290), |time_s| ricker(18.0, time_s - 0.1), paths);
    let checked = Site::uniform(&file, 1500.0).check("");
    let depths = measured(&checked, "seabed").unwrap().split(' ').filter_map(|it| it.parse().ok());
    let depths_m: Vec<f64> = depths.collect();
    assert!(
        !depths_m.is_empty() && depths_m.iter().all(|z| (z - 300.0).abs() < 10.0),
        "{depths_m:?}"
    );
}

#[test]
fn rtm_clears_the_sea_only_where_the_records_and_the_velocity_agree_on_it() {
    let file = streamer([6.0, 10.0], true, |time_s| gun(18.0, time_s));
    for (seabed_m, is_cleared) in [(400.0, true), (550.0, false)] {
        let velocity = |_, z| if z < seabed_m { 1500.0 } else { 1700.0 };
        let site = Site::new(&file, &[161, 81], &[10.0; 2], &[0.0; 2], velocity);
        let [image, whole] =
            ["", "--set conditioning.mute_water=false"].map(|it| site.migrate("rtm", it));
        let [sea, rock] =
            [0..image.sample_at(200.0), image.sample_at(360.0)..image.sample_at(700.0)];
        let [image, whole] = [&image, &whole].map(|it| it.trace_at([850.0, 0.0]));
        assert_eq!(image[sea.clone()].iter().all(|&value| value == 0.0), is_cleared);
        assert!(whole[sea].iter().any(|&value| value != 0.0));
        assert!(echolith_grid::relative_error(&image[rock.clone()], &whole[rock]) < 1e-5);
    }
}
