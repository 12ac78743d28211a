//! A scan of stacking velocities on the records (Taner and Koehler, Geophysics 34, 1969).

use crate::signal::{between, local_strength, running_mean};
use echolith_grid::{Grid, Volume, sinc_taps};
use rayon::prelude::*;

const VELOCITIES: usize = 400;
const TIMES_A_PERIOD: usize = 4;
const MOST_TIMES: usize = 1500;
/// Traces are balanced over so many periods to either side.
const BALANCING_PERIODS: usize = 8;
/// A sample is left out if the moveout would stretch it by more than this.
const MOST_STRETCH: f32 = 1.5;
/// As a share of a trace's highest.
const STRONG_ENERGY: f32 = 0.15;
const OFFSET_GROUPS: usize = 8;
/// As a share of all pairs of traces.
const FEWEST_PAIRS: f32 = 0.1;

/// Where a gather's midpoints differ, dip would pass for moveout. So these sines of a dip are tried,
/// each with the share of its semblance that counts.
const DIPS: [(f32, f32); 5] = [(0.0, 1.0), (-0.05, 0.95), (0.05, 0.95), (-0.1, 0.8), (0.1, 0.8)];

pub struct ScanTrace {
    pub offset_m: f64,
    /// From the gather's place to its midpoint, along x.
    pub aside_m: f64,
    /// The time of its first sample since the shot, as if its stations lay on the datum.
    pub start_s: f64,
    pub interval_s: f64,
    pub values: Vec<f32>,
}

/// From 0 for noise to 1. Its first axis is the RMS velocity in m/s, and its last is two-way time.
pub struct Semblance(pub Volume);

impl Semblance {
    /// The mean over some `gathers`, each of traces with nearly one midpoint, by rising offset.
    pub fn scan(
        gathers: &[Vec<ScanTrace>],
        range_m_s: [f64; 2],
        period_s: f64,
        end_s: f64,
    ) -> Self {
        let step_s = (period_s / TIMES_A_PERIOD as f64).max(end_s / MOST_TIMES as f64);
        let step_m_s = ((range_m_s[1] - range_m_s[0]) / VELOCITIES as f64).ceil();
        let shape = [VELOCITIES, 1, (end_s / step_s) as usize + 2];
        let origin_m = [range_m_s[0].floor(), 0.0, 0.0];
        let grid = Grid { origin_m, spacing_m: [step_m_s, step_m_s, step_s], shape };
        let mut volume = Volume::zeros(grid);
        for gather in gathers {
            let traces: Vec<_> = gather.par_iter().map(|it| it.balanced(&grid)).collect();
            volume.values.par_chunks_mut(shape[2]).enumerate().for_each(|(index, column)| {
                let samples_per_m = (grid.position_m(0, index) * step_s).recip();
                let along = |(sine, share): (f32, f32)| {
                    let shifts = gather.iter().map(|it| {
                        [it.offset_m, 2.0 * f64::from(sine) * it.aside_m]
                            .map(|m| (m * samples_per_m) as f32)
                    });
                    let own = semblance(&Vec::from_iter(traces.iter().zip(shifts)), shape[2]);
                    Vec::from_iter(own.into_iter().map(|it| it * share))
                };
                let higher =
                    |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a.max(b)).collect();
                let own = DIPS.into_iter().map(along).reduce(higher).unwrap_or_default();
                let pairs = column.iter_mut().zip(own);
                pairs.for_each(|(sum, value)| *sum += value / gathers.len() as f32);
            });
        }
        Self(volume)
    }

    /// The RMS velocity with the most semblance at this time.
    pub fn best_m_s(&self, time_s: f64) -> f64 {
        let Self(Volume { grid, values }) = self;
        let column = values.iter().skip(grid.nearest([time_s; 3])[2]).step_by(grid.shape[2]);
        let best = column.enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        grid.position_m(0, best.map_or(0, |it| it.0))
    }
}

impl ScanTrace {
    /// The two-way time at zero offset of its first strong event, if that came through water.
    pub fn seabed_s(&self, water_m_s: f64, period_s: f64) -> Option<f64> {
        // The slope's energy ignores both the wavelet's phase and the direct wave's slow tail.
        let slopes: Vec<_> = self.values.windows(2).map(|it| (it[1] - it[0]).powi(2)).collect();
        let reach = (period_s / self.interval_s / 4.0).ceil() as usize;
        let energies = running_mean(&running_mean(&slopes, reach), reach);
        let least = STRONG_ENERGY * energies.iter().copied().fold(0.0, f32::max);
        let sample = energies.windows(2).position(|it| it[0] > least && it[1] < it[0])?;
        let time_s = self.start_s + (sample as f64 + 0.5) * self.interval_s;
        Some((time_s.powi(2) - (self.offset_m / water_m_s).powi(2)).sqrt()).filter(|&it| it > 0.0)
    }

    /// At half the time step of `grid`, with an even strength.
    fn balanced(&self, grid: &Grid) -> Vec<f32> {
        let at = |sample: usize| {
            let place = (sample as f64 * grid.spacing_m[2] / 2.0 - self.start_s) / self.interval_s;
            let held = |(index, weight): (f64, f32)| {
                Some(self.values.get(index as usize).filter(|_| index >= 0.0)? * weight)
            };
            sinc_taps(place, 2).filter_map(held).sum::<f32>()
        };
        let trace: Vec<_> = (0..2 * grid.shape[2]).map(at).collect();
        let strengths = local_strength(&trace, 2 * TIMES_A_PERIOD * BALANCING_PERIODS);
        // What is far weaker than the trace's events is not brought up to them.
        let floor = 0.02 * strengths.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        trace.iter().zip(strengths).map(|(value, strength)| value / (strength + floor)).collect()
    }
}

/// Each trace comes with its offset over the velocity and its delay by dip, in time steps, and
/// they come by rising offset.
///
/// Only the products of traces in different groups of offsets count. Neighbours are alike at any
/// velocity, and would smear each peak over all of them.
fn semblance(traces: &[(&Vec<f32>, [f32; 2])], times: usize) -> Vec<f32> {
    // Of all traces: the sum, that of the squares, and the count. Of each group: the squared sum and count.
    let [mut sums, mut squares, mut counts, mut within, mut pairs_within] =
        [(); 5].map(|()| vec![0.0_f32; times]);
    for group in traces.chunks(traces.len().div_ceil(OFFSET_GROUPS).max(1)) {
        let [mut own_sums, mut own_counts] = [(); 2].map(|()| vec![0.0_f32; times]);
        for &(trace, [shift, delay]) in group {
            let first = (shift / (MOST_STRETCH * MOST_STRETCH - 1.0).sqrt()) as usize;
            for time in first..times {
                let value =
                    between(trace, 2.0 * ((time as f32 + delay).powi(2) + shift * shift).sqrt());
                own_sums[time] += value;
                squares[time] += value * value;
                own_counts[time] += f32::from(value != 0.0);
            }
        }
        for (time, (sum, count)) in own_sums.into_iter().zip(own_counts).enumerate() {
            (sums[time], within[time]) = (sums[time] + sum, within[time] + sum * sum);
            (counts[time], pairs_within[time]) =
                (counts[time] + count, pairs_within[time] + count * count);
        }
    }
    let shared = Vec::from_iter((0..times).map(|time| sums[time].powi(2) - within[time]));
    // Few pairs agree by chance, so they count as more.
    let fewest = FEWEST_PAIRS * (traces.len() as f32).powi(2);
    let most = (0..times).map(|time| {
        let pairs = (counts[time].powi(2) - pairs_within[time]).max(fewest);
        (squares[time] / counts[time].max(1.0) + 0.05) * pairs
    });
    let [shared, most] = [shared, most.collect()].map(|it| running_mean(&it, TIMES_A_PERIOD));
    shared.iter().zip(most).map(|(shared, most)| (shared / most.max(1e-6)).max(0.0)).collect()
}
