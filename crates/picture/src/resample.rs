//! From samples to pixels: interpolates when enlarging and averages when reducing.

use rayon::prelude::*;

/// How a sample's weight falls with distance.
#[derive(Clone, Copy)]
pub enum Interpolator {
    /// Never overshoots at an edge.
    Linear,
    /// Catmull-Rom, which keeps wavelets round.
    Cubic,
}

impl Interpolator {
    fn weight(self, distance: f64) -> f64 {
        let d = distance.abs();
        match self {
            Self::Linear => (1.0 - d).max(0.0),
            Self::Cubic if d < 1.0 => (1.5 * d - 2.5) * d * d + 1.0,
            Self::Cubic if d < 2.0 => ((2.5 - 0.5 * d) * d - 4.0) * d + 2.0,
            Self::Cubic => 0.0,
        }
    }

    /// For each pixel, its first sample and weights that sum to one.
    fn taps(self, samples: usize, pixels: usize) -> Vec<(usize, Vec<f32>)> {
        let samples_a_pixel = samples as f64 / pixels as f64;
        let stretch = samples_a_pixel.max(1.0);
        let taps_of = |pixel: usize| {
            let centre = (pixel as f64 + 0.5) * samples_a_pixel - 0.5;
            let first = (centre - 2.0 * stretch).ceil() as usize;
            let end = ((centre + 2.0 * stretch) as usize + 1).min(samples);
            let weights = (first..end).map(|i| self.weight((i as f64 - centre) / stretch));
            let total: f64 = weights.clone().sum();
            (first, weights.map(|weight| (weight / total) as f32).collect())
        };
        (0..pixels).map(taps_of).collect()
    }
}

/// Resamples columns of `rows` values each to `width` columns of `height` pixels. Each thread holds
/// one column besides.
pub fn resample(
    values: &[f32],
    rows: usize,
    [width, height]: [usize; 2],
    interpolator: Interpolator,
) -> Vec<f32> {
    let (horizontal, vertical) =
        (interpolator.taps(values.len() / rows, width), interpolator.taps(rows, height));
    let mut pixels = vec![0.0; width * height];
    pixels.par_chunks_mut(height).zip(horizontal).for_each(|(pixels, (first, weights))| {
        let mut means = vec![Mean::default(); rows];
        for (column, weight) in values[first * rows..].chunks(rows).zip(weights) {
            means
                .iter_mut()
                .zip(column)
                .for_each(|(mean, &value)| *mean = mean.with(value, weight));
        }
        let column: Vec<f32> = means.into_iter().map(Mean::value).collect();
        for (pixel, (first, weights)) in pixels.iter_mut().zip(&vertical) {
            let terms = column[*first..].iter().zip(weights);
            *pixel = terms.fold(Mean::default(), |mean, (&it, &by)| mean.with(it, by)).value();
        }
    });
    pixels
}

/// A weighted mean of the values that are finite.
#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f32,
    weight: f32,
}

impl Mean {
    fn with(self, value: f32, weight: f32) -> Self {
        let (value, weight) = if value.is_finite() { (value, weight) } else { (0.0, 0.0) };
        Self { sum: self.sum + value * weight, weight: self.weight + weight }
    }

    /// NaN where most of the weight fell on values that are not finite.
    fn value(self) -> f32 {
        if self.weight >= 0.5 { self.sum / self.weight } else { f32::NAN }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reduction_does_not_alias() {
        let stripes: Vec<f32> = (0..1000).map(|i| if i % 2 == 0 { 1.0 } else { -1.0 }).collect();
        let pixels = resample(&stripes, 1000, [1, 100], Interpolator::Cubic);
        assert!(pixels[2..98].iter().all(|pixel| pixel.abs() < 0.01), "{pixels:?}");
    }

    #[test]
    fn enlargement_interpolates_between_sample_centres() {
        assert_eq!(resample(&[0.0, 4.0], 1, [4, 1], Interpolator::Linear), [0.0, 1.0, 3.0, 4.0]);
    }
}
