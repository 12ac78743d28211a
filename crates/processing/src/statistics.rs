//! Statistics that a few wild values do not move.

use echolith_grid::{Traces, dot, is_live};

/// The value that `share` of the others lie below. Zero if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    if values.is_empty() {
        return 0.0;
    }
    let rank = (share * (values.len() - 1) as f64).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// At most `count` of the items, evenly spread.
pub fn thinned<I: ExactSizeIterator>(items: I, count: usize) -> std::iter::StepBy<I> {
    let stride = items.len().div_ceil(count).max(1);
    items.step_by(stride)
}

/// A line through points, by the median slope between pairs of them (Theil, 1950; Sen, 1968).
pub struct RobustLine {
    pub intercept: f64,
    pub slope: f64,
    /// The median distance of a point from it.
    pub scatter: f64,
}

impl RobustLine {
    /// Fits a line; none unless the points are spread along x.
    pub fn through(points: &[[f64; 2]]) -> Option<Self> {
        let xs = || points.iter().map(|point| point[0]);
        let least_apart = 0.25 * (quantile(xs(), 0.9) - quantile(xs(), 0.1));
        let some: Vec<_> = thinned(points.iter(), 150).collect();
        let pairs = some.iter().flat_map(|a| some.iter().map(move |b| [b[0] - a[0], b[1] - a[1]]));
        let slopes: Vec<_> = pairs.filter(|[x, _]| *x > least_apart).map(|[x, y]| y / x).collect();
        if least_apart <= 0.0 || slopes.is_empty() {
            return None;
        }
        let slope = median(slopes);
        let intercept = median(points.iter().map(|[x, y]| y - slope * x));
        let scatter = median(points.iter().map(|[x, y]| (y - intercept - slope * x).abs()));
        Some(Self { intercept, slope, scatter })
    }
}

/// The normalised correlation, from −1 to 1; 0 if either is empty.
pub fn correlation(a: &[f32], b: &[f32]) -> f64 {
    let norms = dot(a, a).sqrt() * dot(b, b).sqrt();
    if norms > 0.0 { dot(a, b) / norms } else { 0.0 }
}

/// The mean of the squares within `half` samples of each.
pub fn running_power(values: &[f32], half: usize) -> Vec<f64> {
    let (mut sums, mut sum) = (vec![0.0; values.len() + 1], 0.0);
    for (to, &value) in sums[1..].iter_mut().zip(values) {
        sum += f64::from(value).powi(2);
        *to = sum;
    }
    let around = |at: usize| (at.saturating_sub(half), values.len().min(at + half + 1));
    let mean = |(first, end): (usize, usize)| (sums[end] - sums[first]) / (end - first) as f64;
    (0..values.len()).map(around).map(mean).collect()
}

/// The value at a fractional sample, by a cubic through four; zero beyond the ends.
#[inline]
pub fn cubic(values: &[f32], sample: f64) -> f32 {
    let second = sample as usize;
    let Some(&[a, b, c, d]) = values.get(second.wrapping_sub(1)..second.saturating_add(3)) else {
        return 0.0;
    };
    let on = (sample - second as f64) as f32;
    b + 0.5 * on * (c - a + on * (2.0 * a - 5.0 * b + 4.0 * c - d + on * (3.0 * (b - c) + d - a)))
}

/// Solves normal equations in place. An unknown that they do not determine becomes zero.
pub fn solve_symmetric(normal: &mut [f64], right: &mut [f64]) {
    let size = right.len();
    let over = |value: f64, pivot: f64| if pivot > 0.0 { value / pivot } else { 0.0 };
    for pivot in 0..size {
        for row in (0..size).filter(|&row| row != pivot) {
            let factor = over(normal[row * size + pivot], normal[pivot * (size + 1)]);
            (pivot..size)
                .for_each(|it| normal[row * size + it] -= factor * normal[pivot * size + it]);
            right[row] -= factor * right[pivot];
        }
    }
    (0..size).for_each(|it| right[it] = over(right[it], normal[it * (size + 1)]));
}

/// The dominant period in samples: four times the lag at which a trace's autocorrelation first falls
/// to zero, which white noise does not move.
pub fn period_samples(traces: &Traces) -> f64 {
    let longest = (traces.samples as f64 / 4.0).max(4.0);
    let period = |trace: &[f32]| {
        let mean = trace.iter().map(|&value| f64::from(value)).sum::<f64>() / trace.len() as f64;
        let trace: Vec<_> = trace.iter().map(|&value| value - mean as f32).collect();
        let (mut before, mut stride, mut lag) = (dot(&trace, &trace), 1, 1);
        while lag < trace.len() / 16 {
            let now = dot(&trace[lag..], &trace[..trace.len() - lag]);
            if now <= 0.0 {
                return 4.0 * (lag as f64 + stride as f64 * now / (before - now).max(1e-300));
            }
            stride = lag.div_ceil(8);
            (before, lag) = (now, lag + stride);
        }
        longest
    };
    let live: Vec<_> = traces.iter().filter(|trace| is_live(trace)).collect();
    median(thinned(live.into_iter(), 15).map(period)).clamp(4.0, longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_ignores_a_fifth_of_its_points_going_wild() {
        let point =
            |i: i32| [f64::from(i), if i % 5 == 0 { 1e6 } else { 3.0 - 0.5 * f64::from(i) }];
        let line = RobustLine::through(&(0..40).map(point).collect::<Vec<_>>()).unwrap();
        assert_eq!([line.intercept, line.slope, line.scatter], [3.0, -0.5, 0.0]);
        assert!(RobustLine::through(&[[1.0, 2.0], [1.0, 3.0]]).is_none());
    }

    #[test]
    fn the_period_is_found_through_a_bias_and_noise() {
        let sample = |i: i32| {
            let noise = (f64::from(i * i) * 12.9898).sin();
            (5.0 + (std::f64::consts::TAU * f64::from(i) / 60.0).sin() + noise) as f32
        };
        let period =
            period_samples(&Traces { samples: 3000, values: (0..3000).map(sample).collect() });
        assert!((period - 60.0).abs() < 3.0, "{period}");
    }
}
