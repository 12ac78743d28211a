//! Sizes past which a job is refused. docs/inputs.md lists them.

use anyhow::{Result, anyhow, ensure};
use std::ops::{Range, RangeInclusive};

/// The velocities of rocks and fluids. Nothing in the crust or the upper mantle is faster.
pub const VELOCITIES_M_S: RangeInclusive<f64> = 50.0..=10_000.0;
pub const STEPS_M: Range<f64> = 1e-6..1e6;
/// The largest coordinate: far beyond any map projection, yet f64 keeps its micrometres.
pub const MAX_COORDINATE_M: f64 = 1e9;

/// The most cells of a velocity model or an image: 64 GiB of values.
const MAX_CELLS: f64 = (1_u64 << 34) as f64;
/// Traces of a SEG-Y velocity, or of an image.
const MAX_COLUMNS: f64 = (1_u64 << 28) as f64;
pub const MAX_SHOTS: usize = 10_000_000;
/// The most traces of all shot files together: petabytes at usual trace lengths.
pub const MAX_TRACES: u64 = 1 << 40;
/// Samples of one shot: 16 GiB.
const MAX_GATHER_SAMPLES: f64 = (1_u64 << 32) as f64;
/// The largest output of a `[survey]` section.
pub const MAX_MODELLED_BYTES: f64 = 1e14;

pub fn check_grid(what: &str, shape: [f64; 3]) -> Result<()> {
    let [nx, ny, nz] = shape;
    ensure!(
        nx * ny * nz <= MAX_CELLS && nx * ny <= MAX_COLUMNS,
        "{what} would have {nx:.0} x {ny:.0} x {nz:.0} cells, {}; the limits are {MAX_CELLS} \
         cells ({}) and {MAX_COLUMNS} surface positions",
        size(4.0 * nx * ny * nz),
        size(4.0 * MAX_CELLS),
    );
    Ok(())
}

pub fn check_gather(what: &str, traces: f64, samples: f64) -> Result<()> {
    ensure!(
        traces * samples <= MAX_GATHER_SAMPLES,
        "{what} has {traces:.0} traces of {samples:.0} samples, {}; the limit for a shot is {}",
        size(4.0 * traces * samples),
        size(4.0 * MAX_GATHER_SAMPLES),
    );
    Ok(())
}

/// Zeros, or an error where the process may not have that much memory.
pub fn zeros(what: &str, count: usize) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| {
        anyhow!("{what} needs {}, more memory than this process may use", size(4.0 * count as f64))
    })?;
    values.resize(count, 0.0);
    Ok(values)
}

pub fn size(bytes: f64) -> String {
    match bytes {
        1e18.. => format!("{:.1e} TB", bytes / 1e12),
        1e12.. => format!("{:.1} TB", bytes / 1e12),
        _ => format!("{:.1} GB", bytes / 1e9),
    }
}
