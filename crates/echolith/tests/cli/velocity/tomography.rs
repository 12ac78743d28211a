//! `tomo` from a velocity that is 4% slow and has no lens.

use super::{GRID, MODELLING, SEABED_M, bedded, read, site, smooth, write};
use crate::cluster::rig::{Rig, signal};
use echolith_grid::relative_error;
use rustix::process::Signal;
use std::sync::LazyLock;

const TOMO: &str = "ECHOLITH tomo job.toml";

fn slow() -> Rig {
    let rig = site("velocity.file = 'start.sgy'");
    write(&rig, "start.sgy", GRID, |at| smooth(0.96, 0.0, at));
    rig
}

/// The root mean square, under the middle of the line and above the deepest bed.
fn error(velocity: &[f32]) -> f64 {
    let samples = velocity.iter().enumerate().map(|(index, &m_s)| (GRID.point_m(index), m_s));
    let is_lit = |[x, _, z]: [f64; 3]| (700.0..2300.0).contains(&x) && (160.0..850.0).contains(&z);
    let square = |(at, m_s)| (f64::from(m_s) / smooth(1.0, 0.1, at) - 1.0).powi(2);
    let squares: Vec<_> = samples.filter(|it| is_lit(it.0)).map(square).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

/// What two iterations find in one process, when nothing disturbs it.
static EARLY: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let rig = slow();
    rig.run(&format!("{TOMO} --set tomo.iterations=2")).succeeds();
    read(&rig, "out/velocity.sgy")
});

#[test]
fn it_finds_a_lens_under_fixed_water_and_stops() {
    let rig = slow();
    rig.run(TOMO).succeeds().says("done, since the gathers");
    let [start, found] = ["start.sgy", "out/velocity.sgy"].map(|it| read(&rig, it));
    assert!(error(&start) > 0.05 && error(&found) < 0.02, "{}", error(&found));
    let is_water = |index: &usize| GRID.point_m(*index)[2] < SEABED_M;
    assert!((0..GRID.cells()).filter(is_water).all(|index| found[index] == start[index]));

    let report = rig.report();
    let [before, after] = [&report["iterations"][0], &report["gathers"]];
    assert!(before["velocity_error_percent"].as_f64().unwrap() < -2.0, "{before}");
    assert!(after["velocity_error_percent"].as_f64().unwrap().abs() < 0.5, "{after}");
    assert_eq!(read(&rig, "out/velocity-iteration-00.sgy"), start);
    for picture in ["velocity", "update", "tomo-gathers", "tomo-image"] {
        assert!(rig.path(&format!("out/{picture}.png")).exists(), "{picture}");
    }
}

#[test]
fn it_honours_the_medium() {
    let (rig, medium) = (Rig::empty(), "medium = { epsilon = 0.1, delta = 0.1 }\n");
    write(&rig, "true.sgy", GRID, bedded);
    write(&rig, "start.sgy", GRID, |at| smooth(0.96, 0.1, at));
    rig.write("model.toml", format!("output.dir = 'data'\n{medium}{MODELLING}"));
    let job = "velocity.file = 'start.sgy'\nshots.files = ['data/shots.sgy']\ntomo.iterations = 2";
    rig.write("job.toml", format!("{medium}{job}"));
    rig.run("ECHOLITH model model.toml").succeeds();
    rig.run(TOMO).succeeds();
    // Isotropic rays would make it 10% too fast.
    let found = error(&read(&rig, "out/velocity.sgy"));
    assert!(found < 0.02, "{found}");
}

#[test]
fn ranks_resume_what_a_killed_process_began() {
    let (rig, line) = (slow(), format!("{TOMO} --set tomo.iterations=2"));
    let run = rig.start(&line).when(|out| out.join("tomo.state").exists());
    signal(run.pid(), Signal::KILL);
    run.finish();
    rig.run(&format!("{line} --ranks 2")).succeeds().says("resuming");
    let apart = relative_error(&read(&rig, "out/velocity.sgy"), &EARLY);
    assert!(apart < 1e-3, "{apart}");
}

#[test]
fn an_inversion_that_spoils_the_gathers_is_taken_back() {
    // Waves along the surface are faster than those that reflect, which the job does not say.
    let rig = Rig::empty();
    write(&rig, "true.sgy", GRID, bedded);
    write(&rig, "start.sgy", GRID, |at| smooth(1.0, 0.1, at));
    rig.write("model.toml", format!("output.dir = 'data'\nmedium.epsilon = 0.12\n{MODELLING}"));
    rig.run("ECHOLITH model model.toml --set trial.every=2").succeeds();
    let invert = "bands_hz = [6]\niterations = 5\nfixed_above_m = 0\ndirect_wave_weight = 1\njudge_by_gathers = true";
    rig.write(
        "job.toml",
        format!(
            "velocity.file = 'start.sgy'\nshots.files = ['data/shots.sgy']\n[invert]\n{invert}"
        ),
    );
    rig.run("ECHOLITH invert job.toml").succeeds().says("is taken back");
    let [start, kept, found] =
        ["start.sgy", "out/velocity.sgy", "out/velocity-stage-1.sgy"].map(|it| read(&rig, it));
    assert!(kept == start && found != start && rig.report()["taken_back"] == true);
}
