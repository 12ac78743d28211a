//! What a kernel is given: the arrays of one time step, and a tile of them to update.

use super::layout::Layout;
use crate::active_region::{ActiveRegion, Spans};
use crate::cpml::Cpml;
use std::ops::Range;

/// The number of x-planes that are updated together.
pub const PLANES: usize = ActiveRegion::BLOCK;

/// The arrays of one time step of one field, which all lie in one allocation.
pub struct Step<'a> {
    pub layout: &'a Layout,
    pub now: *const f32,
    /// Holds the level before `now`, and receives the one after.
    pub next: *mut f32,
    /// (v Δt / Δz)². The equation's coefficients follow it, [`Layout::array_floats`] apart.
    pub courant_squared: *const f32,
    /// The block of the wavefield's fluxes.
    pub fluxes: *mut f32,
    pub psi: [*mut f32; 3],
    pub zeta: [*mut f32; 3],
    /// The layers' coefficients, padded with zeros to whole lines, and by one entry more.
    pub cpml: &'a [Cpml; 3],
    /// At each depth, padded likewise: the weight of the derivatives in x and y, and the weight that
    /// the one in z gives to the cell itself; and [`crate::stretch::Stretch::slope`].
    pub depth_weights: &'a [Vec<f32>; 3],
    pub spans: &'a Spans,
}

// SAFETY: only kernels use the pointers, and their callers keep threads apart.
unsafe impl Sync for Step<'_> {}

/// Some rows of some planes, from the start of a block of the active region.
pub struct Tile {
    pub xs: Range<usize>,
    pub ys: Range<usize>,
}

/// A vector's position among the rows that are updated together.
#[derive(Clone, Copy)]
pub struct Position {
    pub plane: usize,
    pub z: usize,
}
