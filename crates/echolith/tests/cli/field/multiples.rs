//! Multiples of the sea's surface, over a flat seabed whose every bounce is an image source.

use super::*;

const SEABED_M: f64 = 220.0;
const DEEP_M: f64 = 760.0;
const SEABED: f64 = 0.3;

/// The direct wave, the primaries, and `orders` of multiples of each; all with their ghosts.
fn marine(stations: &[Stations], orders: u8) -> Segy {
    let paths = |at: &Stations| {
        let ghost_m = distance_m([at.source_m[0], at.source_m[1], -at.source_m[2]], at.receiver_m);
        let mut paths = vec![(at.direct_m(), 1.0), (ghost_m, -1.0)];
        for order in 0..=orders {
            let (more_m, bounces) = (SEABED_M * f64::from(order), (-SEABED).powi(order.into()));
            // A peg leg may come at either end.
            for (depth_m, by) in [(SEABED_M, SEABED), (DEEP_M, 0.05 * f64::from(order + 1))] {
                let ghosts = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
                paths.extend(ghosts.map(|it| {
                    (at.reflected_m(depth_m + more_m, it), by * bounces * it[0] * it[1])
                }));
            }
        }
        paths
    };
    shots(stations, (1500.0, 330), |time_s| gun(18.0, time_s), paths)
}

fn streamer(every_m: usize) -> Vec<Stations> {
    line(
        (700..1501).step_by(every_m),
        (-640..-79).step_by(20),
        |_, is_source| if is_source { 6.0 } else { 9.0 },
    )
}

/// Against the image of records that never had multiples: at most this share of the first is left, and
/// the primaries are as they should be.
#[track_caller]
fn assert_removed(site: impl Fn(u8) -> Site, method: &str, at_m: [f64; 2], most_left: f32) {
    let (clean, site) = (site(0).migrate(method, ""), site(3));
    let error = |image: &Image, depth_m: f64| {
        let pairs = image.trace_at(at_m).iter().zip(clean.trace_at(at_m));
        let errors = Vec::from_iter(pairs.map(|(found, clean)| found - clean));
        image.peak(&errors, depth_m, 40.0).height.abs()
    };
    let before =
        error(&site.migrate(method, "--set conditioning.demultiple=false"), 2.0 * SEABED_M);
    let image = site.migrate(method, "");
    let left = error(&image, 2.0 * SEABED_M) / before;
    let [seabed, deep] = [SEABED_M, DEEP_M]
        .map(|it| error(&image, it) / clean.peak(clean.trace_at(at_m), it, 40.0).height);
    assert!(left < most_left && seabed < 0.03 && deep < 0.15, "{method}: {left}, {seabed}, {deep}");
    assert!(site.path("out/multiples.png").exists());
}

fn sea(shots: &Segy) -> Site {
    Site::new(shots, &[161, 91], &[10.0; 2], &[0.0; 2], |_, _| 1500.0)
}

#[test]
fn they_go_unasked_from_dense_and_sparse_lines_and_the_primaries_stay() {
    assert_removed(|orders| sea(&marine(&streamer(40), orders)), METHODS[1], [900.0, 0.0], 0.15);
    assert_removed(|orders| sea(&marine(&streamer(160), orders)), METHODS[0], [900.0, 0.0], 0.15);
}

#[test]
fn records_with_ghosts_and_no_multiples_are_left_alone() {
    assert_eq!(
        measured(&sea(&marine(&streamer(80), 0)).check(""), "multiples"),
        Some("none to speak of")
    );
}

#[test]
fn they_go_from_a_3_d_survey() {
    let mut stations = Vec::new();
    for (record, cable) in (0..12).flat_map(|record| (-2..3).map(move |cable| (record, cable))) {
        let source_m =
            [600.0 + 60.0 * (record / 2) as f64, 200.0 + 100.0 * (record % 2) as f64, 6.0];
        let receiver_m =
            |it| [source_m[0] - f64::from(it), source_m[1] + 60.0 * f64::from(cable), 9.0];
        stations.extend((80..561).step_by(20).map(|it| Stations {
            record: record + 1,
            source_m,
            receiver_m: receiver_m(it),
        }));
    }
    let site = |orders| {
        let site =
            Site::new(&marine(&stations, orders), &[26, 14, 21], &[40.0; 3], &[0.0; 3], |_, _| {
                1500.0
            });
        let job = std::fs::read_to_string(site.path("job.toml")).unwrap();
        site.write(
            "job.toml",
            job + "output.spacing = [40, 40, 5]\ntrial.area_m = [560, 640, 200, 280]",
        );
        site
    };
    assert_removed(site, METHODS[1], [600.0, 240.0], 0.2);
}

#[test]
fn they_are_predicted_once_and_alike_on_any_ranks() {
    let (site, rig) = (sea(&marine(&streamer(40), 3)), crate::cluster::rig::Rig::empty());
    for name in ["v.bin", "shots.sgy", "job.toml"] {
        rig.write(name, std::fs::read(site.path(name)).unwrap());
    }
    let migrate = "ECHOLITH migrate job.toml --set migrate.method=kirchhoff-depth";
    rig.run(migrate).succeeds().says("predicting the multiples of 21 shots");
    let expected = rig.image();
    let mut kept = rig.path("out/.finished").read_dir().unwrap().flatten().map(|it| it.path());
    std::fs::write(kept.find(|it| it.is_dir()).unwrap().join("7"), "damaged").unwrap();
    for (flags, message) in [
        ("", "an earlier run predicted"),
        ("--restart --ranks 3", "predicting the multiples"),
        (
            "--restart --ranks 2 --set cluster.traces=sent --set cluster.relays=[0]",
            "multiples: subtracted",
        ),
    ] {
        rig.run(&format!("{migrate} {flags}")).succeeds().says(message);
        assert!(echolith_grid::relative_error(&rig.image(), &expected) < 1e-5, "{flags}");
    }
    // A trial numbers its shots anew, and must not take the multiples of others.
    let trial = format!("{migrate} --force --set trial.shots=[9,12]");
    rig.run(&trial).succeeds().says("predicting the multiples of 4 shots");
}
