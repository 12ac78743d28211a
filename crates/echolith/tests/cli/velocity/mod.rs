//! Judging and building a velocity, on a lens among thin beds.

mod gathers;
mod starts;
mod tomography;

use crate::cluster::rig::Rig;
use crate::inputs::read_samples;
use echolith_grid::{Grid, Point, Volume};
use echolith_survey::Model;
use std::sync::LazyLock;

const GRID: Grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [301, 1, 101] };
const SEABED_M: f64 = 150.0;
const BEDS_M: [f64; 4] = [330.0, 500.0, 680.0, 860.0];
const MODELLING: &str = "velocity.file = 'true.sgy'
wavelet.ricker_hz = 16
[survey]
sources = { first = [300, 10], step = 80, count = 31 }
receivers = { first = [-1000, 10], step = 20, count = 101 }
moving = true
record_s = 1.2
interval_s = 0.004
";

/// Without the beds, and with the rock's velocity times `factor`.
fn smooth(factor: f64, lens: f64, [x, _, z]: Point) -> f64 {
    let shape = (-((x - 1800.0) / 300.0).powi(2) - ((z - 450.0) / 130.0).powi(2)).exp();
    if z < SEABED_M { 1500.0 } else { factor * (1750.0 + 0.6 * z) * (1.0 + lens * shape) }
}

fn bedded(at: Point) -> f64 {
    let beds = BEDS_M.iter().map(|bed_m| (-((at[2] - bed_m) / 12.0).powi(2)).exp());
    smooth(1.0, 0.1, at) * (1.0 + 0.05 * beds.sum::<f64>())
}

fn write(rig: &Rig, name: &str, grid: Grid, value_at: impl Fn(Point) -> f64) {
    let model = Model::from_volume(Volume::from_fn(grid, |at| value_at(at) as f32));
    model.write_volume(&rig.path(name), &model.velocity, &[]).unwrap();
}

fn read(rig: &Rig, name: &str) -> Vec<f32> {
    read_samples(&rig.path(name))
}

static SHOTS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let rig = Rig::empty();
    write(&rig, "true.sgy", GRID, bedded);
    rig.write("model.toml", MODELLING);
    rig.run("ECHOLITH model model.toml").succeeds();
    std::fs::read(rig.path("out/shots.sgy")).unwrap()
});

/// A job of the shots and of `more`.
fn site(more: &str) -> Rig {
    let rig = Rig::empty();
    rig.write("shots.sgy", &*SHOTS);
    rig.write("job.toml", format!("shots.files = ['shots.sgy']\n{more}"));
    rig
}
