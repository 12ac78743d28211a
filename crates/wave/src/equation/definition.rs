//! What an equation must state.

use crate::Layers;
use echolith_grid::Volume;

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
    /// Whether values in this range change the waves. If not, a cheaper equation may serve.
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
    /// The names of the fields that a step reads, besides the wavefield and c.
    pub coefficient_fields: &'static [&'static str],
    /// The cells that a step reads on each side.
    pub reach: usize,
    /// The longest stable v Δt / h, given the sum over the axes of (h / step)², which on cubic cells
    /// is the dimensions, and the range of each parameter.
    pub stable_courant: fn(f64, &[[f32; 2]]) -> f64,
    /// Turns the parameters on the computing grid, given its layers and Δz / h at each depth.
    pub discretise: fn(Vec<Volume>, Layers, &[f64]) -> Coefficients,
    /// The step written plainly, which every kernel must match.
    pub reference_step: fn(ReferenceStep),
}

/// What an equation makes of its parameters, with a value for each cell.
#[derive(Default)]
pub struct Coefficients {
    /// One array for each of [`Equation::coefficient_fields`].
    pub fields: Vec<Vec<f32>>,
    /// The wavefield that stands for a pressure of 1, unless the wavefield is the pressure.
    pub wavefield_per_pressure: Option<Vec<f32>>,
}

/// The arrays of one step, with a value for each cell.
pub struct ReferenceStep<'a> {
    pub now: &'a [f64],
    /// The Laplacian of `now` in units of Δz, stretched in the absorbing layers.
    pub laplacian: &'a [f64],
    pub courant_squared: &'a [f32],
    pub coefficients: &'a [Vec<f32>],
    /// Holds the level before `now`, and receives the one after.
    pub next: &'a mut [f64],
}
