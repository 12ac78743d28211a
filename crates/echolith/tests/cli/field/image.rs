//! The image's amplitudes, aperture and grid, and gathers by receiver.

use super::*;

fn spread(values: impl IntoIterator<Item = f32>) -> f32 {
    let [low, high] =
        values.into_iter().fold([f32::MAX, 0.0], |[low, high], it| [low.min(it), it.max(high)]);
    high / low
}

fn plain() -> Segy {
    reflections(&line((500..1101).step_by(50), (-400..401).step_by(20), |_, _| 10.0), &[500.0], 200)
}

#[test]
fn equal_reflectors_are_equal_at_every_depth_and_shot_spacing() {
    let sources_m = (900..1900).step_by(90).chain((1900..2900).step_by(30));
    let depths_m = [320.0, 700.0, 1150.0];
    let file = reflections(&line(sources_m, (-800..-50).step_by(25), |_, _| 10.0), &depths_m, 350);
    let site = Site::new(&file, &[151, 131], &[20.0, 10.0], &[0.0; 2], |_, _| 2000.0);
    for method in METHODS {
        let image = site.migrate(method, KNOWN);
        let heights = [1200.0, 1700.0, 2200.0].map(|x_m| {
            depths_m.map(|z_m| image.peak(image.trace_at([x_m, 0.0]), z_m, 60.0).height)
        });
        assert!(spread(heights.concat()) < 1.2, "{method}: {heights:?}");
    }
}

#[test]
fn a_flat_reflector_is_even_across_gaps_between_sail_lines() {
    let mut at = Vec::new();
    for (record, (y, x)) in (1..)
        .zip([200, 480, 760].into_iter().flat_map(|y| (480..900).step_by(100).map(move |x| (y, x))))
    {
        for (cable, channel) in
            (0..5).flat_map(|cable| (1..=10).map(move |channel| (cable, channel)))
        {
            let receiver_m = [f64::from(x - 40 * channel), f64::from(y + 60 * (cable - 2)), 10.0];
            at.push(Stations { record, source_m: [x.into(), y.into(), 10.0], receiver_m });
        }
    }
    let paths = |at: &Stations| vec![(at.reflected_m(420.0, [1.0; 2]), 0.1)];
    let file = shots(&at, (2000.0, 160), |time_s| ricker(11.0, time_s), paths);
    let site = Site::new(&file, &[49, 49, 56], &[20.0, 20.0, 10.0], &[0.0; 3], |_, _| 2000.0);
    for method in METHODS {
        let image = site.migrate(method, "--set wavelet.ricker_hz=11 --set wavelet.delay_s=0");
        let height = |y: i32| image.peak(image.trace_at([560.0, y.into()]), 420.0, 40.0).height;
        let heights: Vec<_> = (200..=760).step_by(20).map(height).collect();
        assert!(spread(heights.iter().copied()) < 1.3, "{method}: {heights:?}");
    }
}

#[test]
fn the_aperture_keeps_a_steep_reflector() {
    let (sine, cosine) = 65_f64.to_radians().sin_cos();
    // A plane through (200, 500), which deepens to the right.
    let paths = |at: &Stations| {
        let [x, _, z] = at.source_m;
        let height_m = (x - 200.0) * sine - (z - 500.0) * cosine;
        vec![(
            distance_m(
                [x - 2.0 * height_m * sine, 0.0, z + 2.0 * height_m * cosine],
                at.receiver_m,
            ),
            0.1,
        )]
    };
    let at = line((900..1900).step_by(50), (-300..0).step_by(20), |_, _| 10.0);
    let file = shots(&at, (2000.0, 450), |time_s| ricker(15.0, time_s), paths);
    let site = Site::new(&file, &[201, 66], &[10.0; 2], &[0.0; 2], |_, _| 2000.0);
    for method in METHODS {
        let [kept, whole] = ["", "--set propagation.aperture_m=5000"].map(|flags| {
            let image = site.migrate(method, &format!("{KNOWN} {flags}"));
            image.peak(image.trace_at([200.0, 0.0]), 500.0, 60.0).height
        });
        assert!(whole > 0.0 && kept > 0.9 * whole, "{method}: {kept} of {whole}");
    }
}

#[test]
fn a_coarse_velocity_gets_a_finer_image_and_a_short_one_is_extended() {
    let site = Site::new(&plain(), &[7, 17], &[200.0, 50.0], &[300.0, 0.0], |_, _| 2000.0);
    site.assert_in_place(800.0, &[500.0], 2000.0 / 15.0, KNOWN);
    let findings = site.check(KNOWN);
    assert_eq!(findings["traces_dropped"], serde_json::json!({}));
    assert!(
        findings["image_grid"]["spacing_m"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it.as_f64().unwrap() < 13.4)
    );
    let raw = site.check(&format!("{KNOWN} --set migrate.raw=true"));
    assert_eq!(raw["image_grid"], raw["model_grid"]);
    assert!(raw["traces_dropped"]["receiver_outside_model"].as_u64() > Some(0));
}

#[test]
fn a_coarse_image_does_not_alias() {
    // Unfiltered, its strength would depend on where the samples fall on the reflector.
    for method in METHODS {
        let energies = [480.0, 495.0, 510.0].map(|depth_m| {
            let at = line((500..1101).step_by(100), (-200..201).step_by(20), |_, _| 10.0);
            let site = Site::uniform(&reflections(&at, &[depth_m], 200), 2000.0);
            let image = site.migrate(method, &format!("{KNOWN} --set output.spacing=[10,40]"));
            let trace = image.trace_at([800.0, 0.0]);
            dot(trace, trace).sqrt() as f32
        });
        assert!(spread(energies) < 1.25, "{method}: {energies:?}");
    }
}

/// Of amplitudes, with `place` giving a trace's x and y in centimetres from its line numbers.
fn volume(inlines: &[i64], crosslines: &[i64], place: impl Fn(i64, i64) -> [i64; 2]) -> Vec<u8> {
    let mut file = Segy::new(4000, vec![vec![0.0; 120]; inlines.len() * crosslines.len()]);
    let numbers = inlines
        .iter()
        .flat_map(|&inline| crosslines.iter().map(move |&crossline| (inline, crossline)));
    for (trace, (inline, crossline)) in file.traces.iter_mut().zip(numbers) {
        let [x, y] = place(inline, crossline);
        trace.header.set(189, 4, inline).set(193, 4, crossline).set(181, 4, x).set(185, 4, y);
    }
    file.set_all(71, 2, -100).set_all(109, 2, 200).bytes()
}

#[test]
fn an_image_takes_the_grid_and_numbers_of_another_volume() {
    let site = Site::uniform(&plain(), 2000.0);
    let crosslines: Vec<_> = (1001..1080).step_by(2).collect();
    site.write(
        "like.sgy",
        volume(&[7], &crosslines, |_, crossline| [103_300 - 625 * (crossline - 1001), 0]),
    );
    let flags = format!("{KNOWN} --set output.like=like.sgy");
    site.assert_in_place(800.0, &[500.0], 2000.0 / 15.0, &flags);
    let [image, like] = ["out/image.sgy", "like.sgy"].map(|name| Image::read(&site.path(name)));
    assert!(
        image.places == like.places
            && (image.samples, image.top_m, image.step_m) == (120, 200.0, 4.0)
    );

    site.write(
        "like.sgy",
        volume(&[7], &crosslines, |_, crossline| [900_000 + 625 * crossline, 0]),
    );
    assert!(
        expect(2, site.folder(), &format!("migrate job.toml {flags}"))
            .contains("misses the velocity")
    );
}

#[test]
fn a_turned_cube_shows_a_scatterer_where_it_is() {
    let place = |inline: i64, crossline: i64| {
        [30_000 + 1200 * crossline - 900 * inline, 10_000 + 900 * crossline + 1200 * inline]
    };
    let [x, y] = place(10, 14).map(|centimetres| centimetres as f64 / 100.0);
    let receivers =
        (0..15 * 15).map(|n| [f64::from(100 + 40 * (n / 15)), f64::from(60 + 40 * (n % 15)), 10.0]);
    // One shot's image of a point is ten cells wide.
    let shot = |([x, y], record): ([f64; 2], i64)| {
        receivers.clone().map(move |receiver_m| Stations {
            record,
            source_m: [x, y, 10.0],
            receiver_m,
        })
    };
    let sources_m =
        (0..9).map(|n| [f64::from(140 + 240 * (n / 3)), f64::from(100 + 240 * (n % 3))]);
    let at: Vec<_> = sources_m.zip(1..).flat_map(shot).collect();
    let paths = |at: &Stations| {
        vec![(
            [at.source_m, at.receiver_m].map(|it| distance_m(it, [x, y, 400.0])).iter().sum(),
            0.1,
        )]
    };
    let file = shots(&at, (2000.0, 160), |time_s| ricker(15.0, time_s), paths);
    let site = Site::new(&file, &[39, 36, 61], &[20.0, 20.0, 10.0], &[0.0; 3], |_, _| 2000.0);
    let numbers: Vec<_> = (1..=22).collect();
    site.write("like.sgy", volume(&numbers, &numbers, place));
    let image = site.migrate("kirchhoff-depth", &format!("{KNOWN} --set output.like=like.sgy"));
    let energies: Vec<_> =
        image.values.chunks(image.samples).map(|trace| dot(trace, trace)).collect();
    let strongest =
        (0..energies.len()).max_by(|&a, &b| energies[a].total_cmp(&energies[b])).unwrap();
    assert_eq!(image.places[strongest], [x, y, 10.0, 14.0]);
}

#[test]
fn nodes_are_computed_by_receiver() {
    let node = |(x, record): (i32, i64)| {
        [700.0, 800.0, 900.0].map(|node_m| Stations {
            record,
            source_m: [x.into(), 0.0, 10.0],
            receiver_m: [node_m, 0.0, 120.0],
        })
    };
    let at: Vec<_> = (200..1400).step_by(20).zip(1..).flat_map(node).collect();
    let turn = |it: &Stations| Stations {
        record: it.receiver_m[0] as i64,
        source_m: it.receiver_m,
        receiver_m: it.source_m,
    };
    let turned: Vec<_> = at.iter().map(turn).collect();
    let [site, turned] =
        [at, turned].map(|at| Site::uniform(&reflections(&at, &[600.0], 230), 2000.0));
    assert!(site.migrate("rtm", KNOWN).likeness(&turned.migrate("rtm", KNOWN)) > 0.9999);
    let report = site.report();
    assert_eq!(
        [&report["receiver_gathers"], &report["shots_total"], &report["shots_stacked"]],
        [3, 60, 60]
    );

    // The image of the shots themselves has its reflector in the same place.
    let by_shot = site.migrate("rtm", &format!("{KNOWN} --set shots.reciprocity=false"));
    assert!(site.report()["receiver_gathers"].is_null());
    assert!(
        (by_shot.peak(by_shot.trace_at([800.0, 0.0]), 600.0, 100.0).depth_m - 600.0).abs() < 9.0
    );
}

#[test]
fn partial_stacks_show_how_a_reflector_changes_with_offset() {
    let stations = line((400..1201).step_by(40), (-590..591).step_by(20), |_, _| 0.0);
    let stations =
        Vec::from_iter(stations.into_iter().filter(|it| (0.0..1600.0).contains(&it.receiver_m[0])));
    let paths = |at: &Stations| {
        vec![(at.reflected_m(600.0, [1.0; 2]), 0.1 * (1.0 - at.direct_m() / 300.0))]
    };
    let site = Site::uniform(
        &shots(&stations, (2000.0, 220), |time_s| ricker(15.0, time_s), paths),
        2000.0,
    );
    let all = "--set output.partial_stacks=true --set output.illumination=true --set output.velocity=true";
    for method in METHODS {
        let plain = site.migrate(method, KNOWN);
        assert!(!site.path("out/near.sgy").exists());
        assert!(site.migrate(method, &format!("{KNOWN} {all}")).likeness(&plain) > 0.9999);
        let [near, middle, far, lit, velocity] =
            ["near", "middle", "far", "illumination", "image-velocity"]
                .map(|name| Image::read(&site.path(&format!("out/{name}.sgy"))));
        let [near, middle, far] =
            [near, middle, far].map(|it| it.peak(it.trace_at([800.0, 0.0]), 600.0, 80.0).height);
        assert!(
            (far / near + 1.0).abs() < 0.3 && near > 4.0 * middle.abs(),
            "{method}: {near}, {middle}, {far}"
        );
        let [inside, outside] =
            [800.0, 20.0].map(|x_m| lit.trace_at([x_m, 0.0])[lit.sample_at(600.0)]);
        assert!(inside > 5.0 * outside && inside <= 1.0);
        assert!(
            velocity.places == plain.places
                && velocity.values.iter().all(|it| (it - 2000.0).abs() < 0.01)
        );
    }
}
