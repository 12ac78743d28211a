//! Gathers by offset and by angle, against the moveout that a uniform medium gives exactly.

use super::{read, write};
use crate::cluster::rig::Rig;
use echolith_grid::{Grid, dot, relative_error};

const TRUE_M_S: f64 = 2000.0;
const STEP_M: f64 = 395.0;
const COMMON: &str = "velocity.file = 'v.sgy'\nwavelet.ricker_hz = 16\n";

/// Shots over a flat step, and a job with these `gathers`.
fn modelled(grid: Grid, survey: &str, gathers: &str) -> Rig {
    let rig = Rig::empty();
    write(&rig, "v.sgy", grid, |[.., z]| if z < STEP_M { TRUE_M_S } else { 2100.0 });
    rig.write("model.toml", format!("{COMMON}output.dir = 'data'\n[survey]\n{survey}"));
    rig.write("job.toml", format!("{COMMON}shots.files = ['data/shots.sgy']\n{gathers}"));
    rig.run("ECHOLITH model model.toml").succeeds();
    rig
}

/// Of the highest peak of each trace, below 250 m.
fn depths_m(gather: &[f32], depths: usize) -> Vec<f64> {
    let peak_m = |trace: &[f32]| {
        let at = (25..depths - 1).max_by(|&a, &b| trace[a].total_cmp(&trace[b])).unwrap();
        let [above, here, below] = [at - 1, at, at + 1].map(|it| f64::from(trace[it]));
        10.0 * (at as f64 + 0.5 * (above - below) / (above - 2.0 * here + below))
    };
    gather.chunks(depths).map(peak_m).collect()
}

fn summed(gather: &[f32], depths: usize) -> Vec<f32> {
    (0..depths).map(|z| gather.iter().skip(z).step_by(depths).sum()).collect()
}

#[track_caller]
fn assert_near(found_m: &[f64], expected_m: impl Iterator<Item = f64>, within_m: f64) {
    let expected_m: Vec<_> = expected_m.collect();
    let is_near = found_m.iter().zip(&expected_m).all(|(a, b)| (a - b).abs() < within_m);
    assert!(is_near && found_m.len() == expected_m.len(), "{found_m:.1?} for {expected_m:.1?}");
}

#[test]
fn events_curve_as_the_velocitys_error_says_and_sum_to_the_image() {
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [161, 1, 61] };
    let survey = "record_s = 0.8\ninterval_s = 0.004\nmoving = true\n\
                  sources = { first = [350, 0], step = 50, count = 19 }\n\
                  receivers = { first = [-790, 0], step = 20, count = 80 }";
    let rig = modelled(grid, survey, "output.spacing = [10, 10]\ngathers.at_m = [800]");
    let by_offset = "--restart --set gathers.offsets_m=[100,700,200]";
    // The traces nearest the source are tapered, and with them the smallest angles.
    let by_angle = "gathers.angles_deg=[8,32,8]";
    for ratio in [0.95, 1.0, 1.05] {
        write(&rig, "v.sgy", grid, |_| ratio * TRUE_M_S);
        let by_half_offset = |half_m: f64| {
            (ratio * ratio * STEP_M * STEP_M + (ratio * ratio - 1.0) * half_m * half_m).sqrt()
        };
        for more in ["migrate.method=kirchhoff-depth", by_angle] {
            rig.run(&format!("ECHOLITH migrate job.toml {by_offset} --set {more}")).succeeds();
            let gather = read(&rig, "out/gathers.sgy");
            let expected_m = [50.0, 150.0, 250.0, 350.0].map(by_half_offset);
            assert_near(&depths_m(&gather, 61), expected_m.into_iter(), 4.0);
            let trace = &read(&rig, "out/image.sgy")[80 * 61..][..61];
            assert!(relative_error(&summed(&gather, 61), trace) < 0.02, "{more}");
            let percent = rig.report()["gathers"]["velocity_error_percent"].as_f64().unwrap();
            assert!((percent - 100.0 * (ratio - 1.0)).abs() < 2.0, "{more}: {percent}% at {ratio}");
        }
        // A plane wave keeps its horizontal slowness, and its delay to the reflector.
        let at_angle = |degrees: f64| {
            let sine = degrees.to_radians().sin();
            STEP_M * ((ratio * ratio - sine * sine) / (1.0 - sine * sine)).sqrt()
        };
        let found_m = depths_m(&read(&rig, "out/angle-gathers.sgy"), 61);
        assert_near(&found_m, [8.0, 16.0, 24.0, 32.0].map(at_angle).into_iter(), 4.0);
    }
}

#[test]
fn a_cubes_gathers_are_flat_at_the_true_velocity() {
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [20.0, 20.0, 10.0], shape: [41, 41, 56] };
    // Under the middle, these shots light only the angles near 0° and 20°.
    let survey = "record_s = 0.7\ninterval_s = 0.008\n\
                  sources = { first = [250, 250, 0], step = [150, 150], count = [3, 3] }\n\
                  receivers = { first = [0, 0, 0], step = [40, 40], count = [21, 21] }";
    let gathers = "output.spacing = [20, 20, 10]\npropagation = { max_hz = 28, aperture_m = 0 }\n\
                   [gathers]\nat_m = [[400, 400]]\noffsets_m = [200, 600, 400]\nangles_deg = [0, 20, 20]";
    let rig = modelled(grid, survey, gathers);
    write(&rig, "v.sgy", grid, |_| TRUE_M_S);
    rig.run("ECHOLITH migrate job.toml").succeeds();
    let trace = &read(&rig, "out/image.sgy")[(20 * 41 + 20) * 56..][..56];
    for name in ["out/gathers.sgy", "out/angle-gathers.sgy"] {
        let gather = read(&rig, name);
        assert_near(&depths_m(&gather, 56), std::iter::repeat_n(STEP_M, 2), 6.0);
        let (sum, own) = (&summed(&gather, 56)[25..], &trace[25..]);
        let likeness = dot(sum, own) / (dot(sum, sum) * dot(own, own)).sqrt();
        assert!(likeness > 0.9, "{name}: {likeness}");
    }
}

#[test]
fn the_first_releases_keys_still_give_gathers() {
    let rig = super::site("velocity.profile = [[0, 1500], [1000, 2300]]\ntrial.shots = [9, 12]");
    let run = |keys: &str| {
        rig.run(&format!("ECHOLITH migrate job.toml --set migrate.method=kirchhoff-depth {keys}"))
    };
    let old = "--set kirchhoff.gathers_at_m=[900] --set kirchhoff.gather_offsets_m=[0,600,200]";
    let [first, second] =
        [old, "--restart --set gathers.at_m=[900] --set gathers.offsets_m=[0,600,200]"].map(
            |keys| {
                run(keys).succeeds();
                read(&rig, "out/gathers.sgy")
            },
        );
    assert!(relative_error(&first, &second) < 1e-5);
    run(&format!("{old} --set gathers.at_m=[900]")).exits(2).says("keep the second");
    run("--set gathers.at_m=[900] --set gathers.angles_deg=[0,40,4]")
        .succeeds()
        .says("only RTM makes");
}
