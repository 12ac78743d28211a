//! The interpolator for band-limited samples.

use std::f64::consts::PI;

/// A sinc under a Kaiser window that reaches `radius` samples. With a radius of 4 it is accurate
/// to about 0.1% up to half the Nyquist frequency; with 6, to two thirds.
pub fn windowed_sinc(distance: f64, radius: usize) -> f64 {
    const KAISER_SHAPE: f64 = 6.31;
    if distance.abs() >= radius as f64 {
        0.0
    } else if distance.fract() == 0.0 {
        f64::from(distance == 0.0)
    } else {
        let window = bessel_i0(KAISER_SHAPE * (1.0 - (distance / radius as f64).powi(2)).sqrt());
        (PI * distance).sin() / (PI * distance) * window / const { bessel_i0(KAISER_SHAPE) }
    }
}

/// The indices around a fractional `position`, with the weights that interpolate there.
pub fn sinc_taps(position: f64, radius: usize) -> impl Iterator<Item = (f64, f32)> {
    let indices = (0..2 * radius).map(move |tap| position.ceil() + tap as f64 - radius as f64);
    indices.map(move |index| (index, windowed_sinc(index - position, radius) as f32))
}

/// The Kaiser window, 1 at the middle of `position`'s range of −1 to 1.
pub fn kaiser(position: f64, shape: f64) -> f64 {
    bessel_i0(shape * (1.0 - position * position).max(0.0).sqrt()) / bessel_i0(shape)
}

const fn bessel_i0(x: f64) -> f64 {
    let (mut sum, mut term, mut order) = (1.0, 1.0, 0.0);
    while term > 1e-10 * sum {
        order += 1.0;
        term *= x * x / (4.0 * order * order);
        sum += term;
    }
    sum
}
