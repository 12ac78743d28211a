//! The stations' terms that best explain all pairs. Delays are in samples of the flattened traces.

use super::pairs::{Flattened, MOST_LAG, Pair, Pairs, SAMPLES_A_PERIOD};
use crate::statistics::cubic;
use echolith_grid::dot;

/// The damping of a station's term and of the others, as shares of a usual station's weight. So what
/// either a station or the structure could explain is left to the structure.
const DAMPING: [f64; 2] = [0.03, 1e-4];
const SWEEPS: usize = 4;
const REPICKINGS: usize = 3;
const ITERATIONS: usize = 80;
/// In a sweep, a delay of a period costs this much of the correlation of each of its pairs.
const COST_OF_A_PERIOD: f32 = 0.1;

type Table = [f32; 2 * MOST_LAG + 1];

impl Pair {
    fn explained(&self, unknowns: &[f32]) -> f32 {
        self.terms.iter().map(|&(it, by)| by * unknowns[it as usize]).sum()
    }

    /// The lag and the height of the peak that lies uphill of `lag`.
    fn peak_near(&self, lag: f32) -> (f32, f32) {
        let values = &self.correlations;
        let mut at = ((lag + MOST_LAG as f32).round() as usize).clamp(1, 2 * MOST_LAG - 1);
        while values[at - 1].max(values[at + 1]) > values[at] {
            at = if values[at - 1] > values[at + 1] { at - 1 } else { at + 1 };
            if at.is_multiple_of(2 * MOST_LAG) {
                return (lag, 0.0);
            }
        }
        let [before, here, after] = [at - 1, at, at + 1].map(|it| values[it]);
        (
            at as f32 - MOST_LAG as f32
                + 0.5 * (after - before) / (2.0 * here - before - after).max(1e-9),
            here,
        )
    }

    /// Its correlation's power, smoothed so that it has one peak to an event and not one to a cycle.
    fn envelope(&self) -> Table {
        let power = |lag: usize| self.correlations.get(lag).map_or(0.0, |it| it * it);
        let around = |lag: usize| {
            (0..7).map(move |it| {
                (4 - 3_usize.abs_diff(it)) as f32 * power((lag + it).wrapping_sub(3))
            })
        };
        std::array::from_fn(|lag| (around(lag).sum::<f32>() / 8.0).sqrt())
    }
}

impl Pairs {
    fn likeness(&self, unknowns: &[f32]) -> f64 {
        let of = |it: &Pair| {
            f64::from(cubic(&it.correlations, f64::from(it.explained(unknowns)) + MOST_LAG as f64))
        };
        self.all.iter().map(of).sum::<f64>() / self.all.len().max(1) as f64
    }

    /// Damped least squares of a value and a weight for each pair, by conjugate gradients. Without
    /// `stations`, theirs stay zero.
    fn fit(&self, observed: &[[f32; 2]], stations: bool) -> Vec<f32> {
        let gathered = |of_pair: &dyn Fn(&Pair, f32) -> f32, power: i32| {
            let mut sums = vec![0.0; self.unknowns];
            for (pair, &[value, weight]) in self.all.iter().zip(observed) {
                let value = weight * of_pair(pair, value);
                pair.terms.iter().for_each(|&(it, by)| {
                    sums[it as usize] += value * if power == 1 { by } else { by * by }
                });
            }
            sums
        };
        let diagonal = gathered(&|_, _| 1.0, 2);
        let usual =
            f64::from(diagonal[..self.stations].iter().sum::<f32>()) / self.stations as f64 + 1e-9;

        let damping = |it: usize| (usual * DAMPING[usize::from(it >= self.stations)]) as f32;
        let (mut left, mut last) = (gathered(&|_, value| value, 1), f64::INFINITY);
        let [mut unknowns, mut direction] = [(); 2].map(|()| vec![0.0; self.unknowns]);
        let mut first = None;
        for _ in 0..ITERATIONS {
            let step = |it: usize| {
                f32::from(stations || it >= self.stations) * left[it] / (diagonal[it] + damping(it))
            };
            let step: Vec<_> = (0..self.unknowns).map(step).collect();
            let size = dot(&step, &left);
            if size <= 1e-6 * *first.get_or_insert(size) {
                break;
            }
            direction
                .iter_mut()
                .zip(step)
                .for_each(|(it, new)| *it = new + (size / last) as f32 * *it);
            let mut response = gathered(&|pair, _| pair.explained(&direction), 1);
            (0..self.unknowns).for_each(|it| response[it] += damping(it) * direction[it]);
            let length = (size / dot(&direction, &response)) as f32;
            unknowns.iter_mut().zip(&direction).for_each(|(it, by)| *it += length * by);
            left.iter_mut().zip(response).for_each(|(it, by)| *it -= length * by);
            last = size;
        }
        unknowns
    }

    /// Fits the peaks that lie nearest to what `unknowns` explain, a few times over.
    fn refined(&self, unknowns: Vec<f32>, stations: bool) -> Vec<f32> {
        (0..REPICKINGS).fold(unknowns, |unknowns, _| {
            let pick = |pair: &Pair| {
                let explained = pair.explained(&unknowns);
                let (lag, height) = pair.peak_near(explained);
                [lag, height.max(0.0).powi(2) / (1.0 + (lag - explained).powi(2) / 2.0)]
            };
            self.fit(&Vec::from_iter(self.all.iter().map(pick)), stations)
        })
    }

    /// Moves each station in turn to the best delay within a period, whichever cycle that is in.
    fn sweep(&self, unknowns: &mut [f32], tables: &[Table], of_station: &[Vec<(u32, bool)>]) {
        const REACH: usize = SAMPLES_A_PERIOD as usize;
        for (station, pairs) in of_station.iter().enumerate().cycle().take(SWEEPS * self.stations) {
            let cost = |step: usize| {
                let periods = (unknowns[station] + step as f32) / REACH as f32 - 1.0;
                -COST_OF_A_PERIOD * pairs.len() as f32 * periods * periods
            };
            let mut sums: [f32; 2 * REACH + 1] = std::array::from_fn(cost);
            for &(pair, is_first) in pairs {
                let now = (self.all[pair as usize].explained(unknowns).round() as isize)
                    .saturating_add(MOST_LAG as isize);
                for (sum, step) in sums.iter_mut().zip(-(REACH as isize)..) {
                    *sum += tables[pair as usize]
                        .get((if is_first { now + step } else { now - step }) as usize)
                        .unwrap_or(&0.0);
                }
            }
            let best = (0..sums.len())
                .fold(REACH, |best, it| if sums[it] > sums[best] { it } else { best });
            unknowns[station] += best as f32 - REACH as f32;
        }
    }

    /// The stations' delays, and the pairs' likeness without and with them. They are zero if even a
    /// free lag for each pair could not raise that by the share `wanted`.
    pub fn delays(&self, wanted: f64) -> (Vec<f32>, [f64; 2]) {
        let structure = self.refined(vec![0.0; self.unknowns], false);
        let before = self.likeness(&structure);
        let peaks =
            self.all.iter().map(|it| f64::from(it.correlations.into_iter().fold(0.0, f32::max)));
        if peaks.sum::<f64>() <= (1.0 + wanted) * before * self.all.len() as f64 && wanted > 0.0 {
            return (structure, [before; 2]);
        }
        let mut of_station = vec![Vec::new(); self.stations];
        for (pair, index) in self.all.iter().zip(0..) {
            let stations = pair.terms[..4].iter().filter(|it| it.1 != 0.0);
            stations.for_each(|&(it, by)| of_station[it as usize].push((index, by > 0.0)));
        }
        // Envelopes skip no cycle, but in noisy records they say little.
        let mut by_envelopes = vec![0.0; self.unknowns];
        self.sweep(
            &mut by_envelopes,
            &Vec::from_iter(self.all.iter().map(Pair::envelope)),
            &of_station,
        );
        let tables = Vec::from_iter(self.all.iter().map(|it| it.correlations));
        let improved = |mut unknowns: Vec<f32>| {
            self.sweep(&mut unknowns, &tables, &of_station);
            self.refined(unknowns, true)
        };
        let (one, other) = rayon::join(|| improved(structure), || improved(by_envelopes));
        let best = improved(if self.likeness(&one) >= self.likeness(&other) { one } else { other });
        let after = self.likeness(&best);
        (best, [before, after])
    }

    /// The logarithms of the stations' gains, and the share of the pairs' squared log ratios that they leave.
    pub fn log_gains(&self, traces: &[Flattened]) -> (Vec<f32>, f64) {
        let ratio = |it: &Pair| {
            [
                traces[it.traces[0] as usize].log_strength
                    - traces[it.traces[1] as usize].log_strength,
                1.0,
            ]
        };
        let ratios: Vec<_> = self.all.iter().map(ratio).collect();
        let [without, with] = [false, true].map(|stations| self.fit(&ratios, stations));
        let [before, after] = [&without, &with].map(|unknowns| {
            self.all
                .iter()
                .zip(&ratios)
                .map(|(it, [ratio, _])| f64::from(ratio - it.explained(unknowns)).powi(2))
                .sum::<f64>()
        });
        (with, after / before.max(f64::MIN_POSITIVE))
    }
}
