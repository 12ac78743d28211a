//! The finite differences that the equations share, and the cell and step that they need.

use echolith_grid::Grid;

/// The cells that the stencil reaches on each side.
pub const RADIUS: usize = 4;

/// Second-derivative weights at distances 1 to 4. They are a least-squares fit of the phase
/// velocity, weighted by the spectrum of a Ricker wavelet with ten cells to its peak wavelength:
/// the error stays under 0.03% down to four cells a wavelength, where Taylor's weights give 0.3%.
pub const SECOND: [f64; RADIUS] = [1.684_595_81, -0.245_891_95, 0.040_500_39, -0.004_112_505];

/// The second derivative's weight at distance 0.
pub const CENTRE: f64 = -2.0 * (SECOND[0] + SECOND[1] + SECOND[2] + SECOND[3]);

/// The largest eigenvalue of the negative second derivative along one axis.
pub const LARGEST_EIGENVALUE: f64 = 4.0 * (SECOND[0] + SECOND[2]);

/// Staggered first-derivative weights at distances ½ and 1½, for the absorbing layer. Applied
/// twice they must nowhere exceed [`SECOND`], or the layer feeds the wave; hence the 0.9998.
pub const FIRST: [f64; 2] = [0.9998 * 9.0 / 8.0, -0.9998 / 24.0];

/// Centred first-derivative weights at distances 1 to 4. Of all that stay under [`SECOND`] when they
/// are applied twice, they have the least error down to four cells a wavelength. That is 0.14%, and
/// touches only the anisotropic part of a wave's speed.
pub const CENTRED: [f64; RADIUS] = [0.855_361_34, -0.262_549_38, 0.071_006_32, -0.010_986_27];

/// Four is what the stencil needs. It is also the least at which the product of two wavefields,
/// the image, is not aliased.
const CELLS_PER_SHORTEST_WAVELENGTH: f64 = 4.0;

/// The share of the stability limit that a step takes.
const STEP_MARGIN: f64 = 0.98;

/// The coarsest cell that carries frequencies up to `max_hz`.
pub fn cell_m(slowest_m_s: f64, max_hz: f64) -> f64 {
    slowest_m_s / max_hz / CELLS_PER_SHORTEST_WAVELENGTH
}

/// The longest stable v Δt / h for a spatial operator with this largest eigenvalue, in cell units.
/// Its time dispersion is large, and is the caller's to remove.
pub fn stable_courant(largest_eigenvalue: f64) -> f64 {
    STEP_MARGIN * 2.0 / largest_eigenvalue.sqrt()
}

/// What the negative second derivative makes of k², for a wave of `k` radians a cell.
pub(crate) fn second_symbol(k: f64) -> f64 {
    (1..).zip(SECOND).map(|(by, weight)| 2.0 * weight * (1.0 - (k * f64::from(by)).cos())).sum()
}

/// What the centred derivative makes of k.
pub(crate) fn centred_symbol(k: f64) -> f64 {
    (1..).zip(CENTRED).map(|(by, weight)| 2.0 * weight * (k * f64::from(by)).sin()).sum()
}

/// For each cell, the sum over `taps` of a weight times the value so many cells along an axis.
/// Values off the grid are zero, but above it they are `mirror` times those below.
pub(crate) fn filtered(
    grid: &Grid,
    axis: usize,
    values: &[f64],
    taps: impl IntoIterator<Item = (isize, f64)>,
    mirror: f64,
) -> Vec<f64> {
    let stride: usize = grid.shape[axis + 1..].iter().product();
    let (length, mut sums) = (stride * grid.shape[axis], vec![0.0; values.len()]);
    let taps = Vec::from_iter(taps);
    for (sums, values) in sums.chunks_mut(length).zip(values.chunks(length)) {
        for &(by, weight) in &taps {
            let shift = by.unsigned_abs() * stride;
            let (to, from) = if by < 0 { (shift, 0) } else { (0, shift) };
            sums[to..].iter_mut().zip(&values[from..]).for_each(|(sum, it)| *sum += weight * it);
            if axis == 2 {
                (0..to).for_each(|z| sums[z] += mirror * weight * values[to - z]);
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::PI;

    #[test]
    fn phase_velocity_is_right_throughout_the_band() {
        for k in (1..=200).map(|i| f64::from(i) / 200.0 * PI / 2.0) {
            let error = second_symbol(k).sqrt() / k - 1.0;
            assert!(error.abs() < 3e-4, "{error} at {k}");
            assert!((centred_symbol(k) / k - 1.0).abs() < 1.5e-3, "at {k}");
        }
    }

    #[test]
    fn the_first_derivatives_keep_under_the_second() {
        for k in (1..=400).map(|i| f64::from(i) / 400.0 * PI) {
            let first = 2.0 * (FIRST[0] * (0.5 * k).sin() + FIRST[1] * (1.5 * k).sin());
            assert!(first * first <= second_symbol(k), "at {k}");
            assert!(centred_symbol(k).powi(2) <= second_symbol(k), "at {k}");
        }
    }
}
