//! The acoustic equation with variable density, b p_tt / v² = div (b ∇p) + b f, where b = 1/ρ.
//!
//! With s = √b, the wavefield that is stepped is q = s p (Bergmann, JASA 17, 1946):
//!
//! ```text
//! q[n+1] = 2 q[n] − q[n−1] + c (L q[n] − V q[n] + h^(2−dimensions) s f[n]),    V = (L s) / s
//! ```
//!
//! That is the Laplacian L with the geometric mean of b between each pair of cells. So it is its own
//! adjoint, reaches no further than L, and is the acoustic step wherever the density is constant.

use super::definition::{Coefficients, Equation, Parameter, ReferenceStep};
use crate::Layers;
use crate::scheme::{CENTRE, LARGEST_EIGENVALUE, RADIUS, SECOND, stable_courant};
use crate::stretch::neighbour_weights;
use echolith_grid::Volume;
use rayon::prelude::*;

/// The most by which s may differ between neighbours, which is a factor of 6.25 in density. Two of
/// the stencil's weights are negative, and thin layers whose s differs 3.6-fold would feed the wave.
pub(super) const MOST_CONTRAST: f32 = 2.5;

pub(super) const PARAMETER: Parameter = Parameter {
    name: "density",
    unit: "kg/m³",
    plausible: [100.0, 20_000.0],
    usual: [1000.0, 3000.0],
    default: 1000.0,
    has_effect: |[low, high]| low < high,
    // A step reflects by half the change in ln ρ, so that is what a cell must average.
    to_interpolated: f32::ln,
    from_interpolated: f32::exp,
};

pub static DENSITY: Equation = Equation {
    name: "density",
    parameters: &[PARAMETER],
    fields: 1,
    anisotropy: None,
    coefficients: |_| 1,
    reach: RADIUS,
    has_margins: false,
    stable_courant: |axes, ranges| {
        stable_courant(axes * (LARGEST_EIGENVALUE + most_potential(ranges[0])))
    },
    discretise,
    reference_terms: subtract_potential,
};

pub(super) fn subtract_potential(
    ReferenceStep { coefficients, now, terms, .. }: &mut ReferenceStep,
) {
    for (terms, now) in terms.iter_mut().zip(now) {
        for (i, term) in terms.iter_mut().enumerate() {
            *term -= f64::from(coefficients[0][i]) * now[i];
        }
    }
}

/// A bound on one axis's part of V, for densities in this range.
pub(super) fn most_potential([low, high]: [f32; 2]) -> f64 {
    let term = |(distance, weight): (i32, f64)| {
        let ratio = f64::from((high / low).sqrt().min(MOST_CONTRAST.powi(distance)));
        2.0 * (weight * ratio).max(weight / ratio)
    };
    CENTRE + (1..).zip(SECOND).map(term).sum::<f64>()
}

fn discretise(mut parameters: Vec<Volume>, layers: Layers, stretch: &[f64]) -> Coefficients {
    let Volume { grid, values: mut roots } = parameters.remove(0);
    let [_, rows, depths] = grid.shape;
    let strides = [rows * depths, depths, 1];
    roots.par_iter_mut().for_each(|value| *value = value.sqrt().recip());

    // The absorbing layers are stable only if the density does not change across them.
    let inner = layers.interior(&grid, 0);
    for &axis in grid.axes() {
        let (stride, cells) = (strides[axis], grid.shape[axis]);
        roots.par_chunks_mut(stride * cells).for_each(|slab| {
            limit_contrast(&mut slab[stride * inner[axis].start..stride * inner[axis].end], stride);
            for index in (0..inner[axis].start).chain(inner[axis].end..cells) {
                let edge = index.clamp(inner[axis].start, inner[axis].end - 1);
                slab.copy_within(edge * stride..(edge + 1) * stride, index * stride);
            }
        });
    }

    let weights_at = |z: usize| {
        let across = SECOND.map(|weight| [weight * stretch[z].powi(2); 2]);
        [across, across, neighbour_weights(stretch, z)]
            .map(|it| it.map(|pair| pair.map(|weight| weight as f32)))
    };
    let weights: Vec<_> = (0..depths).map(weights_at).collect();
    let mut potential = vec![0.0; grid.cells()];
    potential.par_chunks_mut(depths).enumerate().for_each(|(row, column)| {
        for (z, potential) in column.iter_mut().enumerate() {
            let (cell, index) = ([row / rows, row % rows, z], row * depths + z);
            let mut sum = 0.0;
            for &axis in grid.axes() {
                let first = index - cell[axis] * strides[axis];
                for (distance, weights) in (1..).zip(weights[z][axis]) {
                    // The density is even about a free surface, and constant at any other end.
                    let [before, after] = [cell[axis].abs_diff(distance), cell[axis] + distance]
                        .map(|i| roots[first + i.min(grid.shape[axis] - 1) * strides[axis]]);
                    sum +=
                        weights[0] * (before - roots[index]) + weights[1] * (after - roots[index]);
                }
            }
            *potential = sum / roots[index];
        }
    });
    Coefficients {
        arrays: vec![potential],
        wavefield_per_pressure: Some(roots),
        ..Coefficients::default()
    }
}

/// Spreads any step of more than [`MOST_CONTRAST`] into its lighter side, along the axis whose
/// neighbours lie `stride` apart.
fn limit_contrast(roots: &mut [f32], stride: usize) {
    for i in stride..roots.len() {
        roots[i] = roots[i].min(MOST_CONTRAST * roots[i - stride]);
    }
    for i in (stride..roots.len()).rev() {
        roots[i - stride] = roots[i - stride].min(MOST_CONTRAST * roots[i]);
    }
}
