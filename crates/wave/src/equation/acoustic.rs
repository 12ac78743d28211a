//! The constant-density acoustic equation, p_tt / v² = ∇²p + f.
//!
//! With c = (v Δt / h)² on cubic cells of side h, and L the Laplacian in cell units:
//!
//! ```text
//! p[n+1] = 2 p[n] − p[n−1] + c (L p[n] + h^(2−dimensions) f[n])
//! ```

use super::definition::{Coefficients, Equation, ReferenceStep};
use crate::scheme::{LARGEST_EIGENVALUE, RADIUS, stable_courant};

pub static ACOUSTIC: Equation = Equation {
    name: "acoustic",
    parameters: &[],
    coefficient_fields: &[],
    reach: RADIUS,
    stable_courant: |axes, _| stable_courant(axes * LARGEST_EIGENVALUE),
    discretise: |_, _, _| Coefficients::default(),
    reference_step,
};

fn reference_step(ReferenceStep { now, laplacian, courant_squared, next, .. }: ReferenceStep) {
    for (i, next) in next.iter_mut().enumerate() {
        *next = 2.0 * now[i] - *next + f64::from(courant_squared[i]) * laplacian[i];
    }
}
