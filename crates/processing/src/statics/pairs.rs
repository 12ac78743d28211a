//! Flattened traces, and the correlations of those that should look alike.

use crate::neighbours::StationTree;
use crate::statistics::{cubic, quantile, running_power};
use echolith_grid::{Gather, Point, dot, offset_m, scale};
use echolith_imaging::{Vertical, ramp};
use rayon::prelude::*;
use std::collections::BTreeMap;

pub const SAMPLES_A_PERIOD: f64 = 8.0;
/// Of a trace, this much is compared.
const MOST_SAMPLES: usize = 640;
/// Pairs are compared at lags of up to so many samples either way.
pub const MOST_LAG: usize = 14;
/// Each trace is paired with every third of its nearest, so that these span many offsets.
const PARTNERS: usize = 8;
const STRIDE: usize = 3;
/// In wavelengths: the furthest that a pair's midpoints lie apart, and the cells that have one dip.
const FURTHEST: f64 = 0.5;
const DIP_CELL: f64 = 1.0;
/// Moveout stretches a wavelet, and its delay too. Between these factors a trace fades out.
const STRETCH: [f64; 2] = [1.25, 1.5];
pub const BYTES_PER_TRACE: usize = 4 * MOST_SAMPLES + PARTNERS * (size_of::<Pair>() + 96) + 256;

/// A trace by vertical two-way time from the model's top, of unit energy.
pub struct Flattened {
    pub stations_m: [Point; 2],
    /// The logarithm of the strength that it had.
    pub log_strength: f32,
    values: Vec<f32>,
}

impl Flattened {
    /// The live traces of a conditioned shot, which was fired at `fired_s`. Nothing counts above `top_m`.
    pub fn all(
        gather: &Gather,
        vertical: Vertical,
        [fired_s, period_s, top_m]: [f64; 3],
    ) -> Vec<Self> {
        let flatten = |trace: usize| {
            let (stations_m, recorded) =
                ([gather.source_m, gather.receivers_m[trace]], gather.traces.trace(trace));
            let (mut values, mut live) = (Vec::new(), 0.0);
            let step_s = period_s / SAMPLES_A_PERIOD;
            for it in
                vertical.reflections(stations_m, top_m, step_s, 2.0 * period_s).take(MOST_SAMPLES)
            {
                let at = (fired_s + it.time_s - gather.starts_s[trace]) / gather.interval_s;
                if fired_s + it.vertical_s
                    > gather.starts_s[trace] + recorded.len() as f64 * gather.interval_s
                {
                    break;
                }
                let weight = ramp(it.time_s / it.vertical_s.max(1e-9), STRETCH[1], STRETCH[0])
                    * ramp(it.vertical_s / period_s, 1.0, 2.0);
                let value = cubic(recorded, at) * weight as f32;
                live += if value == 0.0 { 0.0 } else { weight * weight };
                values.push(value);
            }
            let power = dot(&values, &values) / live;
            if live < 3.0 * SAMPLES_A_PERIOD || !power.is_normal() {
                return None;
            }
            // No one event may decide, and no quiet stretch is brought up.
            let around = running_power(&values, 2 * SAMPLES_A_PERIOD as usize);
            values.iter_mut().zip(around).for_each(|(it, around)| {
                *it = (f64::from(*it) / (around + power / 2.0).sqrt()) as f32
            });
            let norm = dot(&values, &values).sqrt();
            scale(&mut values, norm.recip());
            Some(Self { stations_m, log_strength: power.ln() as f32 / 2.0, values })
        };
        (0..gather.traces.count()).into_par_iter().filter_map(flatten).collect()
    }

    fn midpoint_m(&self) -> [f64; 2] {
        [0, 1].map(|a| self.stations_m[0][a].midpoint(self.stations_m[1][a]))
    }

    fn offset_m(&self) -> f64 {
        offset_m(self.stations_m[0], self.stations_m[1])
    }

    /// At each lag by which it may be later than `other`.
    fn correlations(&self, other: &Self) -> [f32; 2 * MOST_LAG + 1] {
        std::array::from_fn(|lag| {
            let (own, other) = (
                &self.values[lag.saturating_sub(MOST_LAG)..],
                &other.values[MOST_LAG.saturating_sub(lag)..],
            );
            let runs = own.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
            let sums = runs.fold([0.0; 8], |sums: [f32; 8], (a, b)| {
                std::array::from_fn(|it| sums[it] + a[it] * b[it])
            });
            sums.iter().sum()
        })
    }
}

pub struct Pair {
    pub traces: [u32; 2],
    /// The unknowns that make the first later than the second, each with its factor: four stations,
    /// two dips and a residual moveout.
    pub terms: [(u32, f32); 7],
    pub correlations: [f32; 2 * MOST_LAG + 1],
}

pub struct Pairs {
    pub all: Vec<Pair>,
    /// The stations' come first.
    pub unknowns: usize,
    pub stations: usize,
}

impl Pairs {
    /// `numbers` are those of each trace's source and receiver, among so many `stations`.
    pub fn new(
        traces: &[Flattened],
        numbers: &[[usize; 2]],
        stations: usize,
        wavelength_m: f64,
    ) -> Self {
        let spread_m = quantile(traces.iter().map(Flattened::offset_m), 0.95).max(wavelength_m);
        let furthest_m = FURTHEST * wavelength_m;
        let place = |trace: &Flattened| {
            let [x, y] = trace.midpoint_m().map(|it| it / furthest_m);
            [x, y, trace.offset_m() / spread_m]
        };
        let tree = StationTree::of(traces.iter().map(place).zip(0..));
        let partners = |own: usize| {
            let near = tree
                .nearest(place(&traces[own]), PARTNERS * STRIDE + 1)
                .filter(|it| it.0 != own && it.1 < 1.2);
            let near: Vec<_> = near.map(|it| [own.min(it.0), own.max(it.0)]).collect();
            let stride = near.len().div_ceil(PARTNERS).max(1);
            near.into_iter().skip(own % stride).step_by(stride)
        };
        let mut chosen: Vec<_> =
            (0..traces.len()).into_par_iter().flat_map_iter(partners).collect();
        chosen.sort_unstable();
        chosen.dedup();

        let mut cells = BTreeMap::new();

        let mut pair = |[one, other]: [usize; 2]| {
            let [a_m, b_m] = [one, other].map(|it| traces[it].midpoint_m());
            let mut unknown = |kind: u8, cell_m: f64| {
                let (cell, next) = (
                    [0, 1].map(|a| (a_m[a].midpoint(b_m[a]) / cell_m).floor() as i64),
                    stations + cells.len(),
                );
                *cells.entry((kind, cell)).or_insert(next) as u32
            };
            let [sources, receivers] = [0, 1].map(|kind| {
                let [a, b] = [one, other].map(|it| numbers[it][kind] as u32);
                [(a, f32::from(a != b)), (b, -f32::from(a != b))]
            });
            let [along, across] = [0, 1].map(|a| {
                (unknown(a as u8, DIP_CELL * wavelength_m), ((a_m[a] - b_m[a]) / furthest_m) as f32)
            });
            let squares = (traces[one].offset_m().powi(2) - traces[other].offset_m().powi(2))
                / spread_m.powi(2);
            let moveout = (unknown(2, spread_m), squares as f32);
            let terms =
                [sources[0], sources[1], receivers[0], receivers[1], along, across, moveout];
            Pair { traces: [one as u32, other as u32], terms, correlations: [0.0; _] }
        };
        let mut all: Vec<_> = chosen.into_iter().map(&mut pair).collect();
        all.par_iter_mut().for_each(|it| {
            it.correlations =
                traces[it.traces[0] as usize].correlations(&traces[it.traces[1] as usize])
        });
        Self { all, unknowns: stations + cells.len(), stations }
    }
}
