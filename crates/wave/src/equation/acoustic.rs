//! The constant-density acoustic equation, p_tt / v² = ∇²p + f.
//!
//! With c = (v Δt / h)² on cubic cells of side h, and L the Laplacian in cell units:
//!
//! ```text
//! p[n+1] = 2 p[n] − p[n−1] + c (L p[n] + h^(2−dimensions) f[n])
//! ```

use super::definition::{Coefficients, Equation};
use crate::scheme::{LARGEST_EIGENVALUE, RADIUS, stable_courant};

pub static ACOUSTIC: Equation = Equation {
    name: "acoustic",
    parameters: &[],
    fields: 1,
    anisotropy: None,
    coefficients: |_| 0,
    reach: RADIUS,
    has_margins: false,
    stable_courant: |axes, _| stable_courant(axes * LARGEST_EIGENVALUE),
    discretise: |_, _, _| Coefficients::default(),
    reference_terms: |_| (),
};
