//! Arithmetic on slices of samples.

/// The sum of products, in f64.
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    assert_eq!(a.len(), b.len());
    let product = |(&a, &b): (&f32, &f32)| f64::from(a) * f64::from(b);
    // Several sums at once, so that they fill vectors.
    let ((a_runs, a_rest), (b_runs, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a_runs.iter().zip(b_runs).fold([0.0; 8], |sums: [f64; 8], (a, b)| {
        std::array::from_fn(|lane| sums[lane] + product((&a[lane], &b[lane])))
    });
    a_rest.iter().zip(b_rest).map(product).chain(sums).sum()
}

/// ‖values − truth‖ / ‖truth‖.
pub fn relative_error(values: &[f32], truth: &[f32]) -> f64 {
    assert_eq!(values.len(), truth.len());
    let error: f64 =
        values.iter().zip(truth).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    (error / truth.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()).sqrt()
}

/// Multiplies in f64, so that `factor` may lie beyond the range of f32.
pub fn scale(values: &mut [f32], factor: f64) {
    values.iter_mut().for_each(|value| *value = (factor * f64::from(*value)) as f32);
}

/// Whether a trace has a sample that is not zero.
pub fn is_live(trace: &[f32]) -> bool {
    trace.iter().any(|&value| value != 0.0)
}

pub fn all_finite(values: &[f32]) -> bool {
    // With no early exit, the loop is vectorised.
    values.iter().fold(true, |all, value| all & value.is_finite())
}
