//! The anisotropic terms, written plainly.

use super::{Anisotropy, SHEAR_SHARE};
use crate::equation::{ReferenceStep, density};
use crate::scheme::{CENTRED, filtered};

pub fn add_terms(terms: Anisotropy, step: &mut ReferenceStep) {
    if terms.has_density {
        density::subtract_potential(step);
    }
    let ReferenceStep { grid, free_surface, depth_slope, coefficients, ref now, .. } = *step;
    let (axes, cells) = (grid.axes().len(), 0..grid.cells());
    let coefficient = |array: usize, i: usize| f64::from(coefficients[array][i]);
    // D plus `sign` times γ. Fields are odd about a free surface, and their fluxes in z are even.
    let derivative = |values: &[f64], a: usize, sign: f64| {
        let taps = (1..).zip(CENTRED).flat_map(|(by, weight)| [(by, weight), (-by, -weight)]);
        let mirror = if free_surface { sign } else { 0.0 };
        let mut sums = filtered(grid, grid.axes()[a], values, taps, mirror);
        for (i, sum) in sums.iter_mut().enumerate() {
            let slope = match terms.has_density {
                true => coefficient(Anisotropy::SLOPES + a, i),
                false if a == axes - 1 => depth_slope[i % grid.shape[2]].into(),
                false => 0.0,
            };
            *sum += sign * slope * values[i];
        }
        sums
    };
    let gradient = |field: &&[f64]| Vec::from_iter((0..axes).map(|a| derivative(field, a, -1.0)));
    let gradients: Vec<_> = now.iter().map(gradient).collect();

    let tensor = |a: usize, b: usize, i: usize| match a == b {
        true => coefficient(terms.diagonal(axes) + a, i),
        false if terms.is_tilted => coefficient(terms.cross(axes, a, b), i),
        false => 0.0,
    };
    let coupled = terms.first_coupled_axis(axes)..axes;
    let u = |a: usize, i| coefficient(terms.coupling(axes, a), i);
    let along_u = |field: usize, i: usize| -> f64 {
        coupled.clone().map(|a| u(a, i) * gradients[field][a][i]).sum()
    };
    let mut add = |field: usize, a: usize, flux: Vec<f64>| {
        let pairs = step.terms[field].iter_mut().zip(derivative(&flux, a, 1.0));
        pairs.for_each(|(term, divergence)| *term += divergence);
    };
    for a in 0..axes {
        let own = |i| (0..axes).map(|b| tensor(a, b, i) * gradients[0][b][i]).sum::<f64>();
        let other = |i| if coupled.contains(&a) { u(a, i) * along_u(1, i) } else { 0.0 };
        add(0, a, cells.clone().map(|i| own(i) + other(i)).collect());
    }
    if let Some(laplacian) = step.terms.get_mut(1) {
        laplacian.iter_mut().for_each(|term| *term *= f64::from(SHEAR_SHARE));
    }
    for a in coupled.clone() {
        let flux = |i| u(a, i) * (along_u(0, i) + u(axes, i) * along_u(1, i));
        let divergence = derivative(&Vec::from_iter(cells.clone().map(flux)), a, 1.0);
        step.terms[1].iter_mut().zip(divergence).for_each(|(term, more)| *term += more);
    }
}
