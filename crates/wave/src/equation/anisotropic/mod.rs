//! Transverse isotropy, by the self-adjoint pair of Bube, Washbourne, Ergas and Nemeth (SEG 2016).
//!
//! With the axis n, b = 1/ρ, f = 1 − vs²/v², a² = 2(ε − δ)/(f + 2ε) and c² = 1 − a²:
//!
//! ```text
//! b p_tt / v² = div b [(1 + 2ε) ∇p + n (f a (c n·∇m − a n·∇p) − 2ε n·∇p)] + source
//! b m_tt / v² = div b [(1 − f) ∇m + n f a (c n·∇p + a n·∇m)]
//! ```
//!
//! Where ε = δ the rock is elliptic, and m drops out. Each field takes the isotropic step, m with
//! 1 − f of it, and adds the divergence of a flux that holds all the rest:
//!
//! ```text
//! flux of p = T g(p) + u (u·g(m)),    flux of m = u (u·g(p) + r u·g(m))
//! ```
//!
//! Here g is the centred gradient, and the divergence is minus its transpose. The Laplacian exceeds
//! that pair at every wavenumber. So the energy is positive however rough T and u are, and no mode
//! grows. Where the rock is isotropic the fluxes are exactly zero.
//!
//! The fields are stepped times s = √(b/J), as for density and for the depth map. So g(q) = D q − γ q,
//! where γ = (D s)/s, and T and u are scaled by J in x and y.

mod coefficients;
mod margin;
mod reference;
mod rock;

pub use rock::{Rock, SHEAR_SHARE};

use super::definition::{Equation, Parameter};
use super::density::{self, most_potential};
use super::flux_terms::Anisotropy;
use crate::scheme::{CENTRED, RADIUS, centred_symbol, second_symbol, stable_courant};
use std::convert::identity;

const fn parameter(name: &'static str, unit: &'static str, ranges: [[f32; 2]; 2]) -> Parameter {
    Parameter {
        name,
        unit,
        plausible: ranges[0],
        usual: ranges[1],
        default: 0.0,
        has_effect: |range| range != [0.0; 2],
        to_interpolated: identity,
        from_interpolated: identity,
    }
}

pub const EPSILON: Parameter = parameter("epsilon", "", [[-0.1, 1.0], [0.0, 0.3]]);
/// Where it exceeds ε, it is taken to be ε.
pub const DELTA: Parameter = parameter("delta", "", [[-0.3, 1.0], [-0.05, 0.1]]);
/// With z down, the axis is (sin tilt cos azimuth, sin tilt sin azimuth, cos tilt) on the grid.
pub const TILT: Parameter = parameter("tilt_deg", "degrees", [[-180.0, 180.0], [-50.0, 70.0]]);
pub const AZIMUTH: Parameter =
    parameter("tilt_azimuth_deg", "degrees", [[-360.0, 360.0], [-30.0, 60.0]]);

impl Anisotropy {
    /// The fluxes' largest eigenvalue is 2ε. The centred derivative vanishes where the Laplacian is
    /// largest, so ordinary rock hardly shortens the step.
    fn stable_courant(self, axes: f64, ranges: &[[f32; 2]]) -> f64 {
        let [least, most] = ranges[0].map(|epsilon| 2.0 * f64::from(epsilon));
        let densities = if self.has_density { ranges[ranges.len() - 1] } else { [1.0; 2] };
        let contrast = f64::from((densities[1] / densities[0]).sqrt().min(density::MOST_CONTRAST));
        let slope = CENTRED.iter().map(|weight| weight.abs()).sum::<f64>() * (contrast - 1.0);
        let eigenvalue = |step: i32| {
            let k = f64::from(step) / 32.0 * std::f64::consts::PI;
            second_symbol(k) + most.max(0.0) * (centred_symbol(k) + slope).powi(2)
        };
        let largest = (16..=32).map(eigenvalue).fold(0.0, f64::max) + most_potential(densities);
        // Under a negative ε, the margins are faster than the rock.
        stable_courant(axes * largest) * (1.0 + least.min(0.0))
    }
}

macro_rules! equations {
    ($($item:ident, $name:literal, $terms:expr, $parameters:expr;)*) => {$(
        pub static $item: Equation = {
            const TERMS: Anisotropy = {
                let [is_coupled, is_tilted, has_density] = $terms;
                Anisotropy { is_coupled, is_tilted, has_density }
            };
            Equation {
                name: $name,
                parameters: &$parameters,
                fields: 1 + TERMS.is_coupled as usize,
                anisotropy: Some(TERMS),
                coefficients: |axes| TERMS.coefficients(axes),
                reach: 2 * RADIUS,
                has_margins: true,
                stable_courant: |axes, ranges| TERMS.stable_courant(axes, ranges),
                discretise: |parameters, layers, stretch| {
                    coefficients::discretise(TERMS, parameters, layers, stretch)
                },
                reference_terms: |step| reference::add_terms(TERMS, step),
            }
        };
    )*};
}

use density::PARAMETER as DENSITY;
equations! {
    ELLIPTIC, "elliptic", [false, true, false], [EPSILON, TILT, AZIMUTH];
    ELLIPTIC_DENSITY, "elliptic-density", [false, true, true], [EPSILON, TILT, AZIMUTH, DENSITY];
    VTI, "vti", [true, false, false], [EPSILON, DELTA];
    VTI_DENSITY, "vti-density", [true, false, true], [EPSILON, DELTA, DENSITY];
    TTI, "tti", [true, true, false], [EPSILON, DELTA, TILT, AZIMUTH];
    TTI_DENSITY, "tti-density", [true, true, true], [EPSILON, DELTA, TILT, AZIMUTH, DENSITY];
}
