//! Shots that are split over several ranks give what one rank does.

use super::rig::Rig;
use crate::inputs::read_samples;
use echolith_grid::relative_error;
use rustix::process::Signal;

const CUBE: &str = "velocity = { file = 'v.bin', shape = [120, 16, 20], spacing = [20, 20, 20] }
wavelet.ricker_hz = 8
propagation = { free_surface = true, aperture_m = 3000 }
medium = { epsilon = 0.2, delta = 0.1, tilt_deg = 25, tilt_azimuth_deg = 60 }
";
/// The receivers are closer than the cells, so some lie on every seam. So does the source, of two ranks.
const CUBE_SURVEY: &str = "[survey]
sources.first = [1190, 150, 30]
receivers = { first = [5, 90, 25], step = [17, 110], count = [140, 2] }
record_s = 0.7
interval_s = 0.008
";
const LINE: &str = "velocity = { file = 'v.bin', shape = [300, 40], spacing = [10, 10] }
wavelet.ricker_hz = 12
";
const LINE_SURVEY: &str = "[survey]
sources = { first = [900, 10], step = 900, count = 2 }
receivers = { first = [0, 10], step = 23, count = 130 }
record_s = 0.6
interval_s = 0.004
";

/// Models the `survey` over two layers, in a model of so many columns and depths.
fn site(common: &str, survey: &str, [columns, depths]: [usize; 2]) -> Rig {
    let rig = Rig::empty();
    let write_velocity = |lower: f32| {
        let at = |cell: usize| if cell % depths < depths / 2 { 2000_f32 } else { lower };
        rig.write(
            "v.bin",
            Vec::from_iter((0..columns * depths).map(at).flat_map(f32::to_le_bytes)),
        );
    };
    write_velocity(2500.0);
    rig.write("model.toml", format!("{common}{survey}"));
    rig.write("job.toml", format!("{common}shots.files = ['data/shots.sgy']"));
    rig.run("ECHOLITH model model.toml --set output.dir=data").succeeds();
    write_velocity(2300.0);
    rig
}

fn split(ranks: usize) -> String {
    format!("--ranks {ranks} --threads 1 --set cluster.ranks_per_shot={ranks}")
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], most: f64, what: &str) {
    let error = relative_error(found, expected);
    assert!(error < most, "{what}: {error}");
}

#[test]
fn a_tilted_3_d_shot_under_a_free_surface_is_the_same_over_any_team() {
    let rig = site(CUBE, CUBE_SURVEY, [120 * 16, 20]);
    let expected = rig.migrate("");
    for (ranks, halos) in
        [(2, "--set cluster.halo_steps=3"), (3, ""), (4, "--set cluster.halo_steps=1")]
    {
        assert_close(&rig.migrate(&format!("{} {halos}", split(ranks))), &expected, 1e-4, halos);
        assert!(rig.report()["within_teams"]["messages"].as_u64() > Some(10));
    }
}

#[test]
fn every_method_equation_and_storage_may_be_split() {
    let rig = site(LINE, LINE_SURVEY, [300, 40]);
    let density = (0..300 * 40).map(|cell| 2000.0 + (cell % 47) as f32);
    rig.write("density.bin", Vec::from_iter(density.flat_map(f32::to_le_bytes)));
    // On disk, each slab's snapshots lose something of their own to compression.
    for (ranks, job, output, most) in [
        (2, "model model.toml --set medium.density=density.bin", "shots", 1e-5),
        (2, "migrate job.toml --set gathers.at_m=[1500]", "gathers", 1e-4),
        (2, "migrate job.toml --set migrate.storage=boundary", "image", 1e-4),
        (2, "migrate job.toml --set migrate.storage=disk --set medium.epsilon=0.1", "image", 1e-2),
        (
            3,
            "migrate job.toml --set migrate.method=lsrtm --set migrate.iterations=1",
            "image",
            1e-3,
        ),
        (
            2,
            "invert job.toml --set invert.bands_hz=[9] --set invert.iterations=1",
            "velocity",
            1e-5,
        ),
    ] {
        let [alone, shared] = [String::new(), split(ranks)].map(|team| {
            rig.run(&format!("ECHOLITH {job} --restart {team}")).succeeds();
            read_samples(&rig.path(&format!("out/{output}.sgy")))
        });
        assert_close(&shared, &alone, most, job);
        assert!(rig.report()["within_teams"]["messages"].as_u64() > Some(10), "{job}");
    }
    let migrate = "ECHOLITH migrate job.toml --set cluster.ranks_per_shot=2";
    rig.run(migrate).exits(2).says("only 1 rank(s) compute");
    rig.run(&format!("{migrate} --ranks 2 --set cluster.shot_image_every=1"))
        .exits(2)
        .says("needs each shot on one rank");
}

#[test]
fn a_shot_that_one_rank_cannot_hold_is_split_unasked() {
    let rig = site(CUBE, CUBE_SURVEY, [120 * 16, 20]);
    let finer = "--threads 1 --set propagation.max_hz=32 --set migrate.storage=memory";
    let refusal = rig.run(&format!("ECHOLITH migrate job.toml {finer} --memory 1MB"));
    let needs = refusal.exits(2).messages.split_once("needs ").unwrap().1;
    let needs_mb: f64 =
        needs.split(" MB").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let flags = format!("{finer} --memory {:.0}MB", 0.75 * needs_mb);
    rig.run(&format!("ECHOLITH migrate job.toml {flags}")).exits(2).says("of memory");
    rig.run(&format!("ECHOLITH plan job.toml {flags} --ranks 4")).succeeds();
    for ranks in ["--ranks 4", "--ranks 5 --set cluster.relays=[0] --restart"] {
        rig.run(&format!("ECHOLITH migrate job.toml {flags} {ranks}"))
            .succeeds()
            .says("does not fit one rank");
        assert!(rig.reported("peak_memory_bytes") as f64 <= 0.75e6 * needs_mb);
    }
}

#[test]
fn a_team_that_loses_a_member_has_its_shot_done_again() {
    let rig = Rig::new();
    let teams = "--ranks 4 --set cluster.ranks_per_shot=2 --set cluster.halo_steps=8";
    let watched = "--set cluster.checkpoint_s=0.1 --set cluster.timeout_s=3";
    let run = rig.start(&format!("ECHOLITH migrate job.toml {teams} {watched}"));
    let run = run.when(|out| out.join("migrate.checkpoint").exists());
    run.signal_rank(3, Signal::KILL);
    run.finish().succeeds().says("finished without rank(s) 3");
    rig.has_the_right_image();
}
