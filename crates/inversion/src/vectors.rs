//! Arithmetic on slices of floats.

pub fn add_scaled(sums: &mut [f32], weight: f64, values: &[f32]) {
    let add = |(sum, &value): (&mut f32, &f32)| *sum += (weight * f64::from(value)) as f32;
    sums.iter_mut().zip(values).for_each(add);
}

pub fn scale(values: &mut [f32], factor: f64) {
    values.iter_mut().for_each(|value| *value = (factor * f64::from(*value)) as f32);
}

pub fn multiply(values: &mut [f32], weights: &[f32]) {
    values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
}

pub fn product(values: &[f32], weights: &[f32]) -> Vec<f32> {
    values.iter().zip(weights).map(|(value, weight)| value * weight).collect()
}

pub fn norm(values: &[f32]) -> f64 {
    echolith_grid::dot(values, values).sqrt()
}

/// The quotient, or zero if the denominator is not positive.
pub fn divided(numerator: f64, denominator: f64) -> f64 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}
