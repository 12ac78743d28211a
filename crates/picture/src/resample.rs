//! From samples to pixels: interpolates when enlarging and averages when reducing.

/// How a sample's weight falls with distance.
#[derive(Clone, Copy)]
pub enum Kernel {
    /// Never overshoots at an edge.
    Linear,
    /// Catmull-Rom, which keeps wavelets round.
    Cubic,
}

impl Kernel {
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

/// Resamples columns of `rows` values each to `width` columns of `height` pixels.
pub fn resample(
    values: &[f32],
    rows: usize,
    [width, height]: [usize; 2],
    kernel: Kernel,
) -> Vec<f32> {
    let vertical = kernel.taps(rows, height);
    let columns: Vec<f32> = values
        .chunks_exact(rows)
        .flat_map(|column| {
            vertical.iter().map(|(first, weights)| average(column[*first..].iter(), weights))
        })
        .collect();
    let mut pixels = Vec::with_capacity(width * height);
    for (first, weights) in kernel.taps(values.len() / rows, width) {
        let row = |y: usize| columns[first * height + y..].iter().step_by(height);
        pixels.extend((0..height).map(|y| average(row(y), &weights)));
    }
    pixels
}

/// NaN where most of the weight falls on values that are not finite.
fn average<'a>(values: impl Iterator<Item = &'a f32>, weights: &[f32]) -> f32 {
    let (sum, total) = values
        .zip(weights)
        .filter(|(value, _)| value.is_finite())
        .fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + value * weight, total + weight));
    if total >= 0.5 { sum / total } else { f32::NAN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reduction_does_not_alias() {
        let stripes: Vec<f32> = (0..1000).map(|i| if i % 2 == 0 { 1.0 } else { -1.0 }).collect();
        let pixels = resample(&stripes, 1000, [1, 100], Kernel::Cubic);
        assert!(pixels[2..98].iter().all(|pixel| pixel.abs() < 0.01), "{pixels:?}");
    }

    #[test]
    fn enlargement_interpolates_between_sample_centres() {
        assert_eq!(resample(&[0.0, 4.0], 1, [4, 1], Kernel::Linear), [0.0, 1.0, 3.0, 4.0]);
    }
}
