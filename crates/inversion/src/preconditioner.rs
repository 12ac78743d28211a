//! Guesses at the inverse Hessian: a weight for each sample from the illumination, around a filter.

use crate::vectors::{add_scaled, divided, multiply, scale};
use echolith_grid::{Regrid, Volume};

/// The share of the mean illumination that is added everywhere, so that the dark is not magnified
/// without bound.
const FLOOR: f64 = 0.02;

/// The illumination with each source's focus spread out, and no ripple below zero.
pub fn smoothed(illumination: Volume, radius_m: f64) -> Vec<f32> {
    let smoothing = Regrid::smoothing(illumination.grid, radius_m);
    illumination.regridded(&smoothing, |value| value).values.iter().map(|it| it.max(0.0)).collect()
}

/// The square root of a diagonal preconditioner. It evens out the `illumination`, and favours fast
/// rock by the power `exponent` of the velocity.
pub fn weights(illumination: &[f32], velocity: &[f32], exponent: f64) -> Vec<f32> {
    let mean = |values: &[f32]| {
        let lit = values.iter().filter(|&&value| value > 0.0);
        divided(lit.clone().map(|&value| f64::from(value)).sum(), lit.count() as f64)
    };
    let (mean_light, mean_velocity) = (mean(illumination), mean(velocity));
    let weight = |(&light, &velocity): (&f32, &f32)| {
        let light = divided(light.into(), mean_light) + FLOOR;
        ((f64::from(velocity) / mean_velocity).powf(exponent) / light).sqrt() as f32
    };
    illumination.iter().zip(velocity).map(weight).collect()
}

/// W F Z Fᵀ W, which is symmetric and positive whatever the filter F. Z drops the samples of no weight.
pub struct Preconditioner {
    weights: Vec<f32>,
    /// F, as that share of the values plus this share of their smoothed ones; and its transpose.
    shares: [f64; 2],
    smoothings: [Regrid; 2],
}

impl Preconditioner {
    pub fn new(weights: Volume, radius_m: f64, shares: [f64; 2]) -> Self {
        let smoothing = Regrid::smoothing(weights.grid, radius_m);
        Self { weights: weights.values, shares, smoothings: [smoothing.transposed(), smoothing] }
    }

    pub fn apply(&self, mut values: Vec<f32>) -> Vec<f32> {
        multiply(&mut values, &self.weights);
        for smoothing in &self.smoothings {
            let smoothed = smoothing.apply(&values, |value| value).values;
            scale(&mut values, self.shares[0]);
            add_scaled(&mut values, self.shares[1], &smoothed);
            let dropped =
                values.iter_mut().zip(&self.weights).filter(|(_, weight)| **weight == 0.0);
            dropped.for_each(|(value, _)| *value = 0.0);
        }
        multiply(&mut values, &self.weights);
        values
    }
}
