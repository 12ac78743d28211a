//! Small operations on one trace.

/// The value at a fractional sample, by a straight line; zero beyond the ends.
#[inline]
pub fn between(trace: &[f32], sample: f32) -> f32 {
    let first = sample as usize;
    match trace.get(first..first.saturating_add(2)) {
        Some(&[here, next]) if sample >= 0.0 => here + (next - here) * (sample - first as f32),
        _ => 0.0,
    }
}

/// The mean of the samples within `reach` of each.
pub fn running_mean(values: &[f32], reach: usize) -> Vec<f32> {
    let mut sums = vec![0.0; values.len() + 1];
    values.iter().enumerate().for_each(|(i, &value)| sums[i + 1] = sums[i] + f64::from(value));
    let mean = |i: usize| {
        let (first, end) = (i.saturating_sub(reach), values.len().min(i + reach + 1));
        ((sums[end] - sums[first]) / (end - first) as f64) as f32
    };
    (0..values.len()).map(mean).collect()
}

/// The root mean square around each sample, under a triangle that reaches about so far.
pub fn local_strength(trace: &[f32], reach: usize) -> Vec<f32> {
    let squares: Vec<_> = trace.iter().map(|value| value * value).collect();
    let means = running_mean(&running_mean(&squares, reach / 2), reach / 2);
    means.into_iter().map(|mean| mean.max(0.0).sqrt()).collect()
}

/// The index of the highest value, and how far from it the parabola through its neighbours peaks.
pub fn peak(values: &[f32]) -> (usize, f32) {
    let best = (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
    match values.get(best.wrapping_sub(1)..best + 2) {
        Some(&[before, here, after]) if before + after < 2.0 * here => {
            (best, 0.5 * (before - after) / (before + after - 2.0 * here))
        }
        _ => (best, 0.0),
    }
}

/// The value that a `share` of the weight lies below; zero if there is none.
pub fn quantile(weighted: impl Iterator<Item = (f64, f64)>, share: f64) -> f64 {
    let mut all: Vec<_> = weighted.collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = share * all.iter().map(|it| it.1).sum::<f64>();
    let reaches = |(_, weight): &&(f64, f64)| {
        left -= weight;
        left <= 0.0
    };
    all.iter().find(reaches).or(all.last()).map_or(0.0, |it| it.0)
}
