//! Measures the first GPU: its copy bandwidth, the steps, whole shots and the codec.
//!
//! Usage: gpu_figures [CELLS_A_SIDE [SNAPSHOTS]]

use echolith_cuda::{Cuda, Options};
use echolith_grid::{Grid, Traces, Volume, relative_error};
use echolith_wave::conformance::Setup;
use echolith_wave::equation::ACOUSTIC;
use echolith_wave::{Error, Layers, Medium, Propagator, Shot, Storage};
use std::f64::consts::PI;
use std::sync::Arc;
use std::time::{Duration, Instant};

const CELL_M: f64 = 10.0;
/// Ten cells to a wavelength in the slowest rock, as a job would choose.
const PEAK_HZ: f64 = 15.0;
const SNAPSHOT_EVERY: usize = 10;

fn ricker(periods: f64) -> f32 {
    let phase = (PI * periods).powi(2);
    ((1.0 - 2.0 * phase) * (-phase).exp()) as f32
}

/// Layers from 1,500 to 4,500 m/s under a receiver every 40 m. No cell is skipped.
fn layered_shot(grid: Grid, snapshots: usize) -> Result<(Arc<Shot>, Traces), Error> {
    let side_m = grid.end_m()[2];
    let layer = |[x, y, z]: [f64; 3]| {
        let inside = |m: f64| m.clamp(16.0 * CELL_M, side_m - 16.0 * CELL_M);
        ((inside(z) + 0.1 * inside(x) + 0.05 * inside(y)) / side_m * 8.0).floor().min(8.0)
    };
    let velocity = Volume::from_fn(grid, |at| (1500.0 + 375.0 * layer(at)) as f32);
    let step_s = (ACOUSTIC.stable_courant)(3.0, &[]) * CELL_M / 4500.0;
    let medium = Medium::new(
        &ACOUSTIC,
        velocity,
        Vec::new(),
        step_s,
        Layers::usual(false),
        &vec![1.0; grid.shape[2]],
    )?;
    let levels = snapshots * SNAPSHOT_EVERY + 1;
    let mut source = Traces::zeros(1, levels);
    for (level, sample) in source.values.iter_mut().enumerate() {
        *sample = ricker(level as f64 * step_s * PEAK_HZ - 1.5);
    }
    let station = |x_m, y_m| [x_m, y_m, 18.5 * CELL_M];
    let along = || (18..grid.shape[0] - 19).step_by(4).map(|i| (i as f64 + 0.3) * CELL_M);
    let receivers: Vec<_> = along().flat_map(|x| along().map(move |y| station(x, y))).collect();
    let sources = [station(side_m / 2.0, side_m / 2.0)];
    Ok((Arc::new(Shot::new(medium, &sources, &receivers, snapshots, SNAPSHOT_EVERY)?), source))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let number = |index, default| std::env::args().nth(index).map_or(Ok(default), |it| it.parse());
    let (side, snapshots): (usize, usize) = (number(1, 512)?, number(2, 250)?);
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [CELL_M; 3], shape: [side; 3] };
    let per_ns = |count: usize, time: Duration| count as f64 / time.as_secs_f64() / 1e9;

    let gpu = Cuda::new(Options::default())?;
    let mut propagator = Propagator::new(Box::new(gpu.clone()), Default::default());
    println!("{}, {side}³ cells", propagator.describe());
    println!("copy: {:.0} GB/s read and written", gpu.copy_bytes_per_s(16 * grid.cells())? / 1e9);
    let time =
        propagator.time_steps(Setup::new(&ACOUSTIC, grid.shape, false, 1).medium()?, snapshots)?;
    let steps_rate = per_ns(grid.cells() * snapshots, time);
    println!("steps: {steps_rate:.3} Gpts/s");

    // Waves everywhere, so that no block is skipped as empty.
    let ripples =
        Volume::from_fn(grid, |[x, y, z]| ricker(x.hypot(y).hypot(z) / 100.0 % 3.0 - 1.5));
    let (trip, bytes) = (gpu.round_trip(&ripples, 10)?, size_of_val(&ripples.values[..]));
    println!(
        "codec: encodes {:.1} GB/s, decodes and correlates {:.1} GB/s; ratio {:.1} at {:.1} dB",
        per_ns(bytes, trip.encoding),
        per_ns(bytes, trip.decoding),
        bytes as f64 / trip.blocks.iter().map(Vec::len).sum::<usize>() as f64,
        -20.0 * relative_error(&trip.decoded, &ripples.values).log10(),
    );

    let (shot, source) = layered_shot(grid, snapshots)?;
    let recorded = propagator.forward(&shot, &source)?;
    drop((gpu, propagator));
    let spilling = Cuda::needs(shot.size()).imaging_bytes(Storage::Disk);
    for (name, storage, memory_bytes) in [
        ("as chosen", None, u64::MAX),
        ("spilled to the host", Some(Storage::Compressed), spilling),
        ("forced", Some(Storage::Boundary), u64::MAX),
    ] {
        let gpu = Cuda::new(Options { memory_bytes, spill_bytes: 48 << 30, ..Options::default() })?;
        let options = echolith_wave::Options { storage, ..Default::default() };
        let mut gpu = Propagator::new(Box::new(gpu), options);
        // The first shot compiles and allocates; a job's later ones do not.
        for shot_name in ["first", "second"] {
            let (traces, start) = (recorded.clone(), Instant::now());
            let (forward, _) = gpu.forward_store(&shot, &source, false)?;
            let storage = forward.storage();
            forward.adjoint_image(traces, true)?;
            let rate = per_ns(2 * grid.cells() * shot.size().levels, start.elapsed());
            let share = 100.0 * rate / steps_rate;
            println!(
                "{shot_name} shot, {storage:?} {name}: {rate:.3} Gpts/s, {share:.0}% of the steps"
            );
        }
    }
    Ok(())
}
