//! Fits predicted multiples to a shot: by a long filter for the whole survey, a short one for the shot,
//! and then shorter ones in smaller windows.
//!
//! A sample counts inversely to the power that is left around it, so a strong primary cannot pull a
//! filter. The later filters are damped towards no change, as much as it takes to keep them from
//! fitting primaries by chance.

use super::Demultiple;
use crate::neighbours::StationTree;
use crate::statistics::{running_power, solve_symmetric, thinned};
use echolith_grid::{Gather, Traces, dot, scale};
use echolith_imaging::{band_pass, filter_traces, mean_spectrum};
use rayon::prelude::*;

/// Which filters are fitted.
struct Stage {
    /// Their taps to either side.
    reach: usize,
    /// Their windows' spacing in periods, and the traces in each; all, if None.
    window: Option<(f64, usize)>,
    /// The periods to either side over which a sample's weight is taken.
    weighed_over: f64,
}

const WHOLE_SHOT: Stage = Stage { reach: 4, window: None, weighed_over: 1.5 };
/// What a tap of 1 costs, as so many periods of each trace that are not fitted: in a filter for a whole
/// shot, and the choices for one in a window.
const LEAST_DAMPING: f64 = 0.01;
const DAMPINGS: [f64; 6] = [30.0, 10.0, 3.0, 1.0, 0.3, 0.1];
/// A filter is also fitted to what comes so many periods later, which it can explain only by chance.
/// Stein's estimate of its error counts that twice.
const DECOYS: [f64; 2] = [3.3, 5.9];
const CHANCE_COUNTS: f64 = 2.0;
/// The survey's filter reaches this far. A wavelet that was measured on the seabed's reflection takes
/// some beds below it along, which the prediction then lacks.
const LONGEST_PERIODS: f64 = 2.0;
/// A filter for a whole shot is fitted on so many of its traces.
const TRACES_FITTED: usize = 24;
/// Frequencies with less than this share of the highest power are not whitened in full.
const WEAKEST_WHITENED: f64 = 0.02;
/// A fit is never taken to leave less than this share of the multiples' power, or of the trace's.
const LEAST_LEFT: [f64; 2] = [0.03, 1e-5];

pub struct Matching<'a> {
    gather: &'a Gather,
    /// Frequencies in even steps, with the gains that whiten the records; and those so whitened. Filters
    /// are fitted to white traces, or the strongest few frequencies would decide them.
    whitening: Vec<[f64; 2]>,
    recorded: Traces,
    /// In samples: the dominant period, and the step between taps.
    period: f64,
    tap: usize,
}

/// `values`, later by `lag` samples.
fn delayed(values: &[f32], lag: isize) -> Vec<f32> {
    let at = |sample: usize| values.get(sample.wrapping_add_signed(-lag)).copied().unwrap_or(0.0);
    (0..values.len()).map(at).collect()
}

impl<'a> Matching<'a> {
    pub fn new(demultiple: &Demultiple, gather: &'a Gather) -> Self {
        let tap = ((0.45 / demultiple.max_hz / gather.interval_s) as usize).max(1);
        let period = demultiple.period_s() / gather.interval_s;
        let mut level =
            gather.part(|it| it % gather.traces.count().div_ceil(TRACES_FITTED) == 0).traces;
        for trace in level.iter_mut() {
            let powers = running_power(trace, (4.0 * period) as usize);
            let least = LEAST_LEFT[1] * powers.iter().copied().fold(1e-60, f64::max);
            trace
                .iter_mut()
                .zip(powers)
                .for_each(|(it, power)| *it /= (power + least).sqrt() as f32);
        }
        let mut whitening = mean_spectrum(&level, gather.interval_s);
        let (amplitudes, max_hz) =
            (Vec::from_iter(whitening.iter().map(|it| it[1] as f32)), demultiple.max_hz);
        let powers = running_power(&amplitudes, (0.06 * max_hz / whitening[1][0]) as usize);
        let least = WEAKEST_WHITENED * powers.iter().copied().fold(1e-30, f64::max);
        for ([hz, gain], power) in whitening.iter_mut().zip(powers) {
            *gain = band_pass(*hz / max_hz, [0.02, 0.12, 0.8, 1.1]) / (power + least).sqrt();
        }
        let mut own = Self { gather, whitening, recorded: Traces::zeros(0, 1), period, tap };
        own.recorded = own.whitened(&gather.traces);
        own
    }

    fn whitened(&self, traces: &Traces) -> Traces {
        let (mut whitened, step_hz) = (traces.clone(), self.whitening[1][0]);
        let gain = |hz: f64| {
            self.whitening.get((hz / step_hz).round() as usize).map_or(0.0, |it| it[1]).into()
        };
        filter_traces(&mut whitened, self.gather.interval_s, gain);
        whitened
    }

    fn power(&self, values: &[f32]) -> Vec<f64> {
        running_power(values, (0.6 * self.period) as usize)
    }

    /// The prediction at the strength that the records have where it is strongest.
    fn scaled(&self, predicted: &Traces) -> Traces {
        let mut sums = [0.0, f64::MIN_POSITIVE];
        for (recorded, predicted) in self.recorded.iter().zip(self.whitened(predicted).iter()) {
            for (recorded, own) in self.power(recorded).into_iter().zip(self.power(predicted)) {
                sums = [sums[0] + (own * recorded.max(0.0)).abs().sqrt(), sums[1] + own];
            }
        }
        let mut scaled = predicted.clone();
        scale(&mut scaled.values, sums[0] / sums[1]);
        scaled
    }

    /// See [`Demultiple::evidence`].
    pub fn likeness(&self, predicted: &Traces) -> f64 {
        let predicted = self.scaled(predicted);
        let [predicted, fitted] =
            [&predicted, &self.refit(&predicted, &WHOLE_SHOT)].map(|it| self.whitened(it));
        let [plain, filtered] = [&predicted, &fitted].map(|multiples| {
            let mut sums = [0.0; 3];
            for ((recorded, own), predicted) in
                self.recorded.iter().zip(multiples.iter()).zip(predicted.iter())
            {
                let powers = self.power(recorded).into_iter().zip(self.power(predicted));
                for ((&recorded, &own), (power, predicted)) in recorded.iter().zip(own).zip(powers)
                {
                    let weight = predicted.max(0.0).sqrt() / (power + predicted).max(1e-300);
                    let [a, b] = [recorded, own].map(f64::from);
                    sums = [
                        sums[0] + weight * a * b,
                        sums[1] + weight * a * a,
                        sums[2] + weight * b * b,
                    ];
                }
            }
            sums[0] / (sums[1].sqrt() * sums[2].sqrt()).max(f64::MIN_POSITIVE)
        });
        if plain < -0.6 * filtered { -filtered } else { filtered }
    }

    /// The strongest multiples count most, since the weak ones of high order are still overpredicted.
    pub fn fit_roughly(&self, predicted: &Traces) -> Traces {
        self.refit(&self.scaled(predicted), &Stage { weighed_over: 4.0, ..WHOLE_SHOT })
    }

    /// The filter that takes the predictions of these shots to their multiples, as each tap's lag in
    /// seconds and its weight. They have one sampling.
    pub fn long_filter(shots: &[(Self, Traces)]) -> Vec<[f64; 2]> {
        let Self { period, tap, gather, .. } = shots[0].0;
        let stage = Stage {
            reach: (LONGEST_PERIODS * period / tap as f64) as usize,
            window: None,
            weighed_over: 0.6,
        };
        let taps = 2 * stage.reach + 1;
        let (mut sums, mut traces) = (vec![0.0; taps * (taps + 1 + DECOYS.len())], 0.0);
        for (shot, predicted) in shots {
            let (predicted, windows) =
                (shot.whitened(&shot.scaled(predicted)), shot.windows(&stage));
            for trace in thinned(0..predicted.count(), TRACES_FITTED) {
                let own = shot.equations(trace, predicted.trace(trace), &stage, &windows);
                sums.iter_mut().zip(own).for_each(|(sum, it)| *sum += it);
                traces += 1.0;
            }
        }
        let (normal, right) = sums.split_at_mut(taps * taps);
        let lag = |it: usize| (it as f64 - stage.reach as f64) * tap as f64;
        // A long lag must earn its weight.
        let damping =
            |it: usize| (LEAST_DAMPING + 0.3 * (lag(it) / period).abs()) * period * traces;
        (0..taps).for_each(|it| normal[it * (taps + 1)] += damping(it));
        solve_symmetric(normal, &mut right[..taps]);
        (0..taps).map(|it| [lag(it) * gather.interval_s, right[it]]).collect()
    }

    pub fn fit(&self, predicted: &Traces) -> Traces {
        let stages = [
            Stage { reach: 2, window: Some((12.0, 9)), weighed_over: 0.6 },
            Stage { reach: 1, window: Some((2.5, 5)), weighed_over: 0.6 },
        ];
        stages.iter().fold(self.refit(&self.scaled(predicted), &WHOLE_SHOT), |fitted, stage| {
            self.refit(&fitted, stage)
        })
    }

    /// The copies of a trace that a filter combines.
    fn copies(&self, trace: &[f32], reach: usize) -> Vec<Vec<f32>> {
        (0..=2 * reach)
            .map(|tap| delayed(trace, (tap as isize - reach as isize) * self.tap as isize))
            .collect()
    }

    /// For each window of one trace: the normal matrix, the right side, and those of the decoys.
    fn equations(
        &self,
        trace: usize,
        multiples: &[f32],
        stage: &Stage,
        windows: &[Window],
    ) -> Vec<f64> {
        let (recorded, is_first) = (self.recorded.trace(trace), stage.window.is_none());
        let mut left = recorded.to_vec();
        left.iter_mut().zip(multiples).filter(|_| !is_first).for_each(|(it, own)| *it -= own);
        let share = if is_first { 1.0 } else { LEAST_LEFT[0] };
        let least = LEAST_LEFT[1] * dot(recorded, recorded) / recorded.len() as f64 + 1e-60;
        let [left_powers, powers] = [&left, multiples]
            .map(|it| running_power(it, (stage.weighed_over * self.period) as usize));
        let weight =
            |(left, own): (f64, f64)| ((left + share * own).max(0.0) + least).sqrt().recip() as f32;
        let weights: Vec<_> = left_powers.into_iter().zip(powers).map(weight).collect();
        let mut rows = self.copies(multiples, stage.reach);
        let (taps, last) = (rows.len(), left.len() - 1);
        rows.push(left);
        rows.iter_mut().for_each(|row| row.iter_mut().zip(&weights).for_each(|(it, by)| *it *= by));
        for periods in DECOYS {
            let later = (0..=last).map(|it| {
                last.saturating_sub(last.abs_diff(it + (periods * self.period) as usize))
            });
            rows.push(later.map(|it| rows[taps][it]).collect());
        }
        let mut equations = Vec::new();
        for (first, taper) in windows {
            let tapered = |row: &Vec<f32>| {
                Vec::from_iter(row[*first..].iter().zip(taper).map(|(a, b)| a * b))
            };
            let (rows, start) = (Vec::from_iter(rows.iter().map(tapered)), equations.len());
            for (row, column) in (0..rows.len()).flat_map(|row| (0..taps).map(move |it| (row, it)))
            {
                let mirrored =
                    (column < row && row < taps).then(|| equations[start + column * taps + row]);
                equations.push(mirrored.unwrap_or_else(|| dot(&rows[row], &rows[column])));
            }
        }
        equations
    }

    fn windows(&self, stage: &Stage) -> Vec<Window> {
        let samples = self.gather.traces.samples;
        let Some((periods, _)) = stage.window else { return vec![(0, vec![1.0; samples])] };
        let step = ((periods * self.period) as usize).max(1);
        let window = |middle: usize| {
            let own = (middle + 1).saturating_sub(step)..samples.min(middle + step);
            (
                own.start,
                own.map(|it| (1.0 - it.abs_diff(middle) as f32 / step as f32).sqrt()).collect(),
            )
        };
        (0..samples + step - 1).step_by(step).map(window).collect()
    }

    fn refit(&self, multiples: &Traces, stage: &Stage) -> Traces {
        let (count, taps, windows) = (multiples.count(), 2 * stage.reach + 1, self.windows(stage));
        let whitened = self.whitened(multiples);
        let of_trace = |trace| self.equations(trace, whitened.trace(trace), stage, &windows);
        let stride = if stage.window.is_none() { count.div_ceil(TRACES_FITTED) } else { 1 };
        let equations: Vec<_> = (0..count).into_par_iter().step_by(stride).map(of_trace).collect();
        let (receivers_m, each) = (&self.gather.receivers_m, taps * (taps + 1 + DECOYS.len()));
        let tree = StationTree::of(receivers_m.iter().copied().zip(0..));
        // The mean equations of the traces that share a trace's filters.
        let around = |trace: usize| {
            let traces: Vec<_> = match stage.window {
                Some((_, count)) => {
                    tree.nearest(receivers_m[trace], count).map(|it| it.0).collect()
                }
                None => (0..equations.len()).collect(),
            };
            let (mut means, share) =
                (vec![0.0; equations[0].len()], (traces.len() as f64 * self.period).recip());
            traces.iter().for_each(|&it| {
                means.iter_mut().zip(&equations[it]).for_each(|(mean, it)| *mean += share * it)
            });
            means
        };
        let tried = Vec::from_iter(
            thinned(0..count, TRACES_FITTED).filter(|_| stage.window.is_some()).map(around),
        );
        let error = |damping: &f64| {
            tried
                .iter()
                .flat_map(|it| it.chunks(each))
                .map(|it| change_in_error(it, taps, *damping))
                .sum::<f64>()
        };
        let errors = DAMPINGS.iter().filter(|_| stage.window.is_some()).map(|it| (error(it), *it));
        let damping = errors.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(LEAST_DAMPING, |it| it.1);
        let filters = |trace| {
            Vec::from_iter(around(trace).chunks(each).map(|it| filter(it, taps, 0, damping)))
        };
        let shared = stage.window.is_none().then(|| filters(0));
        let mut fitted = if shared.is_some() {
            Traces::zeros(count, multiples.samples)
        } else {
            multiples.clone()
        };
        fitted.values.par_chunks_mut(multiples.samples).enumerate().for_each(|(trace, out)| {
            let own = shared.clone().unwrap_or_else(|| filters(trace));
            let copies = self.copies(multiples.trace(trace), stage.reach);
            for ((first, taper), filter) in windows.iter().zip(own) {
                for (copy, tap) in copies.iter().zip(filter) {
                    let values = out[*first..].iter_mut().zip(&copy[*first..]).zip(taper);
                    values.for_each(|((out, it), taper)| *out += tap as f32 * taper * taper * it);
                }
            }
        });
        fitted
    }
}

/// The taps that fit one of the right sides of a window's `equations`.
fn filter(equations: &[f64], taps: usize, side: usize, damping: f64) -> Vec<f64> {
    let (mut normal, mut right) =
        (equations[..taps * taps].to_vec(), equations[(taps + side) * taps..][..taps].to_vec());
    normal.iter_mut().step_by(taps + 1).for_each(|it| *it = 1.001 * *it + damping);
    solve_symmetric(&mut normal, &mut right);
    right
}

/// How much a window's filter is expected to add to the error in the primaries.
fn change_in_error(equations: &[f64], taps: usize, damping: f64) -> f64 {
    let times_row = |filter: &[f64], row: usize| {
        filter.iter().zip(&equations[row * taps..]).map(|(a, b)| a * b).sum::<f64>()
    };
    let own = filter(equations, taps, 0, damping);
    let added: f64 = own.iter().enumerate().map(|(row, it)| it * times_row(&own, row)).sum();
    let by_chance = (1..=DECOYS.len())
        .map(|side| times_row(&filter(equations, taps, side, damping), taps + side));
    added - 2.0 * times_row(&own, taps)
        + CHANCE_COUNTS * by_chance.sum::<f64>() / DECOYS.len() as f64
}

/// Its first sample, and its taper. The squares of all tapers sum to 1.
type Window = (usize, Vec<f32>);
