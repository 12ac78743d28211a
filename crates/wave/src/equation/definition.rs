//! What an equation must state.

use super::Anisotropy;
use crate::Layers;
use echolith_grid::{Grid, Volume};

/// A property of the earth other than the velocity.
#[derive(Debug)]
pub struct Parameter {
    /// Its key in a job's `[medium]`.
    pub name: &'static str,
    pub unit: &'static str,
    /// The least and the greatest value that a model may have.
    pub plausible: [f32; 2],
    /// The range of ordinary rock, for tests and benchmarks.
    pub usual: [f32; 2],
    /// The value of a model that does not give it.
    pub default: f32,
    /// Whether values in this range can change the waves. If not, a cheaper equation may serve.
    pub has_effect: fn([f32; 2]) -> bool,
    /// The rising function of it that is interpolated between grids, and that function's inverse.
    pub to_interpolated: fn(f32) -> f32,
    pub from_interpolated: fn(f32) -> f32,
}

/// A wave equation, discretised so that it is its own adjoint. With c = (v Δt / Δz)², a source f
/// adds c f to the new level, and the velocity enters the step only through c.
#[derive(Debug)]
#[non_exhaustive]
pub struct Equation {
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    /// The arrays that a wavefield has of each level. Stations fire and record the first.
    pub fields: usize,
    /// The fluxes that a step adds to its Laplacians, if it has any.
    pub anisotropy: Option<Anisotropy>,
    /// The arrays that a step reads besides the wavefield and c, given the dimensions.
    pub coefficients: fn(usize) -> usize,
    /// The cells that a step reads on each side.
    pub reach: usize,
    /// Whether each layer needs a margin on its inner side, before it absorbs.
    pub has_margins: bool,
    /// The longest stable v Δt / h, given the sum over the axes of (h / step)², which on cubic cells
    /// is the dimensions, and the range of each parameter.
    pub stable_courant: fn(f64, &[[f32; 2]]) -> f64,
    /// Turns the parameters on the computing grid, given its layers and Δz / h at each depth.
    pub discretise: fn(Vec<Volume>, Layers, &[f64]) -> Coefficients,
    /// What c multiplies in a step, written plainly. Every kernel must match it.
    pub reference_terms: fn(&mut ReferenceStep),
}

/// What an equation makes of its parameters, with a value for each cell.
#[derive(Default)]
pub struct Coefficients {
    /// As many as [`Equation::coefficients`] says.
    pub arrays: Vec<Vec<f32>>,
    /// The wavefield that stands for a pressure of 1, unless the wavefield is the pressure.
    pub wavefield_per_pressure: Option<Vec<f32>>,
    /// What c is divided by. It is 1 outside the layers' margins.
    pub inertia: Option<Vec<f32>>,
    /// A bound on the squared speed of any wave, over the one that c then stands for.
    pub fastest: Option<Vec<f32>>,
}

/// The arrays of one step, with a value for each cell.
pub struct ReferenceStep<'a> {
    pub grid: &'a Grid,
    pub free_surface: bool,
    /// See [`crate::stretch::Stretch::slope`].
    pub depth_slope: &'a [f32],
    pub coefficients: &'a [Vec<f32>],
    /// The newest level of each field.
    pub now: Vec<&'a [f64]>,
    /// Holds the Laplacian of each in units of Δz, stretched in the absorbing layers, and receives
    /// the whole term.
    pub terms: Vec<Vec<f64>>,
}
