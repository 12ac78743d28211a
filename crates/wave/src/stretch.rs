//! The Laplacian on a grid whose depth step varies.
//!
//! Let the step be J(z) times the cell's side. The wavefield that is stepped is w = p / √J, for
//! which the Laplacian, in units of the step, is
//!
//! ```text
//! J² (D²ₓ + D²ᵧ) w + D²_z w − U w,    U = √J D²_z (1 / √J)
//! ```
//!
//! That is symmetric, needs no first derivative, and reaches no further than on cubic cells.

use crate::scheme::{CENTRED, RADIUS, SECOND};

/// The factors that vary with depth.
#[derive(Clone, Debug)]
pub struct Stretch {
    /// J.
    pub steps: Vec<f32>,
    /// J², and U.
    pub lateral_weight: Vec<f32>,
    pub potential: Vec<f32>,
    /// √J D_z (1 / √J), which the centred derivative of the wavefield exceeds that of the pressure by.
    pub slope: Vec<f32>,
}

impl Stretch {
    pub fn new(steps: &[f64]) -> Self {
        let potential = |z| {
            let terms = neighbour_weights(steps, z).into_iter().zip(SECOND);
            terms.map(|([above, below], weight)| above + below - 2.0 * weight).sum::<f64>() as f32
        };
        let slope = |z: usize| {
            let at = |other: usize| (steps[z] / steps[other.min(steps.len() - 1)]).sqrt();
            let terms = (1..).zip(CENTRED);
            terms.map(|(by, weight)| weight * (at(z + by) - at(z.saturating_sub(by)))).sum::<f64>()
                as f32
        };
        Self {
            slope: (0..steps.len()).map(slope).collect(),
            steps: steps.iter().map(|&step| step as f32).collect(),
            lateral_weight: steps.iter().map(|step| (step * step) as f32).collect(),
            potential: (0..steps.len()).map(potential).collect(),
        }
    }

    /// Multiplies each column of `values` by J, from the depth `first` on. That turns a product of
    /// two wavefields into the product of their pressures.
    pub(crate) fn scale(&self, values: &mut [f32], depths: std::ops::Range<usize>) {
        use rayon::prelude::*;
        let steps = &self.steps[depths];
        values.par_chunks_mut(steps.len()).for_each(|column| {
            column.iter_mut().zip(steps).for_each(|(value, step)| *value *= step);
        });
    }
}

/// The second derivative in depth of a pressure, in units of the step, is the sum of these times its
/// differences from the samples 1 to 4 above `z` and below.
pub fn neighbour_weights(steps: &[f64], z: usize) -> [[f64; 2]; RADIUS] {
    std::array::from_fn(|i| {
        [z.saturating_sub(i + 1), (z + i + 1).min(steps.len() - 1)]
            .map(|other| SECOND[i] * (steps[z] / steps[other]).sqrt())
    })
}
