//! Interval velocities from stacking velocities.
//!
//! Dix's formula (1955) takes differences of t V², which magnifies every error of the picks. So t V² is
//! fitted by least squares first, with a penalty on changes of the interval velocity.

use crate::TimeDepth;

const LAYERS: usize = 200;
/// A pick's error, as a share of it. Picks nearer than this share of the whole time err together.
const PICK_ERROR: f64 = 0.004;
const CORRELATED_SHARE: f64 = 0.04;
/// The share by which the interval velocity is expected to wander over the whole time.
const WANDER: f64 = 0.4;
/// The interval velocity stays within these multiples of the stacking velocity, and below the fastest.
const RATIOS: [f64; 2] = [0.6, 2.5];
const FASTEST_M_S: f64 = 8000.0;

/// `picks` are two-way times, which rise, with their RMS velocities. At least one is after time zero.
pub fn from_stacking_velocities(picks: &[[f64; 2]]) -> TimeDepth {
    let end_s = picks[picks.len() - 1][0];
    let step_s = end_s / LAYERS as f64;
    let rms_m_s = |time_s: f64| {
        let next = picks.partition_point(|it| it[0] < time_s).min(picks.len() - 1);
        let ([t0, v0], [t1, v1]) = (picks[next.saturating_sub(1)], picks[next]);
        if t1 > t0 { v0 + (v1 - v0) * ((time_s - t0) / (t1 - t0)).min(1.0) } else { v1 }
    };
    // The unknowns are t V² at the layers' edges, over V² at the end and the layers' time.
    let unit = rms_m_s(end_s).powi(2);
    let mut normal =
        NormalEquations { bands: vec![[0.0; 3]; LAYERS + 1], sums: vec![0.0; LAYERS + 1] };
    normal.add(0, &[1.0], 0.0, 1e12);
    let mut before_s = 0.0;
    for &[time_s, m_s] in picks.iter().filter(|it| it[0] > 0.0) {
        let (place, value) = (time_s / step_s, time_s / step_s * m_s * m_s / unit);
        let (edge, own) = ((place as usize).min(LAYERS - 1), (time_s - before_s) / end_s);
        let weight = (own / CORRELATED_SHARE).min(1.0) / (2.0 * PICK_ERROR * value).powi(2);
        normal.add(edge, &[edge as f64 + 1.0 - place, place - edge as f64], value, weight);
        before_s = time_s;
    }
    for edge in 0..LAYERS - 1 {
        let squared = rms_m_s((edge + 1) as f64 * step_s).powi(2) / unit;
        normal.add(edge, &[1.0, -2.0, 1.0], 0.0, LAYERS as f64 / (2.0 * WANDER * squared).powi(2));
    }
    let sums = normal.solve();
    TimeDepth::of_layers(sums.windows(2).zip(1..).map(|(pair, edge): (_, u32)| {
        let [low, high] = RATIOS.map(|ratio| ratio * rms_m_s(f64::from(edge) * step_s));
        let m_s = ((pair[1] - pair[0]) * unit).max(0.0).sqrt();
        [step_s, m_s.min(high).min(FASTEST_M_S).max(low)]
    }))
}

/// A symmetric matrix by its diagonal and the two bands to the right, and the right-hand side.
struct NormalEquations {
    bands: Vec<[f64; 3]>,
    sums: Vec<f64>,
}

impl NormalEquations {
    /// Adds an equation whose `factors` begin at the unknown `first`.
    fn add(&mut self, first: usize, factors: &[f64], value: f64, weight: f64) {
        for (row, factor) in factors.iter().enumerate() {
            self.sums[first + row] += weight * factor * value;
            let entries = self.bands[first + row].iter_mut().zip(&factors[row..]);
            entries.for_each(|(entry, other)| *entry += weight * factor * other);
        }
    }

    /// By Gauss's elimination, which a positive matrix allows without pivoting.
    fn solve(self) -> Vec<f64> {
        let (Self { mut bands, mut sums }, count) = (self, LAYERS + 1);
        for row in 0..count {
            let own = bands[row];
            for by in (1..3).filter(|by| row + by < count) {
                let factor = own[by] / own[0];
                (by..3).for_each(|band| bands[row + by][band - by] -= factor * own[band]);
                sums[row + by] -= factor * sums[row];
            }
        }
        for row in (0..count).rev() {
            let known: f64 = bands[row][1..].iter().zip(&sums[row + 1..]).map(|(a, b)| a * b).sum();
            sums[row] = (sums[row] - known) / bands[row][0];
        }
        sums
    }
}
