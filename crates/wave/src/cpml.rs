//! The absorbing boundary: a convolutional perfectly matched layer, or CPML (Pasalic and McGarry,
//! SEG 2010).
//!
//! Along an axis, with D² the second derivative and G the staggered first one, each step does
//!
//! ```text
//! ψ ← decay ψ + gain G p      between cells
//! t = D² p + G ψ
//! ζ ← decay ζ + gain t        at cells
//! ```
//!
//! and uses t + ζ in place of D² p. That operator is symmetric, so the scheme is its own adjoint.
//! G reaches two cells, so the layer needs no wider halo than the stencil and no pass of its own.
//! It is stable where the velocity does not change across the layer.

use echolith_grid::{Grid, Window};

/// The cells at each absorbing end of an axis. The innermost two are not damped, and may hold the
/// outskirts of a station's footprint.
pub const LAYER: usize = 16;
pub const DAMPED: usize = LAYER - 2;

/// The natural logarithm of the loss, in theory, of a wave that crosses the layer squarely and comes
/// back. It is large for the sake of waves that graze the top, whose loss is a small part of it.
const ATTENUATION: f64 = 64.0;

/// Waves longer than about 100 cells are stretched rather than damped, which keeps the layer stable.
const SHIFT_PER_CELL: f64 = 0.06;

/// The coefficients of one memory variable along an axis; zero outside the layer.
#[derive(Clone, Debug)]
pub struct CpmlCoefficients {
    pub decay: Vec<f32>,
    pub gain: Vec<f32>,
}

/// The layers at the two ends of one axis.
#[derive(Clone, Debug)]
pub struct Cpml {
    /// The coefficients of ζ, at each cell.
    pub at_cells: CpmlCoefficients,
    /// Those of ψ; entry i lies between cells i and i + 1. The first and the last two are zero.
    pub between_cells: CpmlCoefficients,
}

impl Cpml {
    /// `end_courants` are v Δt / h of the fastest wave at each end, or zero for no layer there.
    pub(crate) fn new(cells: usize, end_courants: [f64; 2], slowest_courant: f64) -> Self {
        let coefficients = |position: f64| {
            let from_ends = [position, (cells - 1) as f64 - position];
            let end = usize::from(from_ends[1] < from_ends[0]);
            let depth = 1.0 - from_ends[end] / DAMPED as f64;
            if depth <= 0.0 || from_ends[end] < 1.0 || end_courants[end] == 0.0 {
                return (0.0, 0.0);
            }
            let damping = 1.5 * ATTENUATION / DAMPED as f64 * end_courants[end] * depth * depth;
            let rate = damping + SHIFT_PER_CELL * slowest_courant;
            let decay = (-rate).exp();
            (decay as f32, (damping / rate * (decay - 1.0)) as f32)
        };
        let from = |offset: f64| {
            let (decay, gain) = (0..cells).map(|i| coefficients(i as f64 + offset)).unzip();
            CpmlCoefficients { decay, gain }
        };
        Self { at_cells: from(0.0), between_cells: from(0.5) }
    }
}

/// The cells at least `margin` from every absorbing end.
pub(crate) fn interior(grid: &Grid, free_surface: bool, margin: usize) -> Window {
    let mut window = grid.shape.map(|cells| 0..cells);
    for &axis in grid.axes() {
        let start = if axis == 2 && free_surface { 0 } else { margin };
        window[axis] = start..grid.shape[axis] - margin;
    }
    window
}
