//! Fits predicted multiples to a shot: by one filter for all its traces, and then by shorter ones in
//! smaller windows.
//!
//! A sample counts inversely to the power that is left around it, so a strong primary cannot pull a
//! filter. The later filters are damped towards no change, so a weak prediction cannot grow to fit one.

use super::{Demultiple, tune};
use crate::neighbours::StationTree;
use crate::statistics::{running_power, solve_symmetric};
use echolith_grid::{Gather, Traces, dot, scale};
use rayon::prelude::*;

/// Which filters are fitted.
struct Stage {
    /// Their taps to either side.
    reach: usize,
    /// Their windows' spacing in periods, and the traces in each; all, if None.
    window: Option<(f64, usize)>,
    /// What a tap of 1 costs, as so many periods of each trace that are not fitted.
    damping: f64,
}

const WHOLE_SHOT: Stage = Stage { reach: 4, window: None, damping: 0.01 };
/// A fit is never taken to leave less than this share of the multiples' power, or of the trace's.
const LEAST_LEFT: [f64; 2] = [0.03, 1e-5];

pub struct Matching<'a> {
    gather: &'a Gather,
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
        Self { gather, period: demultiple.period_s() / gather.interval_s, tap }
    }

    fn power(&self, values: &[f32]) -> Vec<f64> {
        running_power(values, (0.6 * self.period) as usize)
    }

    /// The prediction at the strength that the records have where it is strongest.
    fn scaled(&self, predicted: &Traces) -> Traces {
        let mut sums = [0.0, f64::MIN_POSITIVE];
        for (recorded, predicted) in self.gather.traces.iter().zip(predicted.iter()) {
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
        let [plain, filtered] = [&predicted, &self.fit_roughly(&predicted)].map(|multiples| {
            let mut sums = [0.0; 3];
            for ((recorded, own), predicted) in
                self.gather.traces.iter().zip(multiples.iter()).zip(predicted.iter())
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
        if tune("MV", 0.0) > 0.0 {
            eprintln!("likeness {plain:.2} {filtered:.2}");
        }
        if plain < -0.6 * filtered { -filtered } else { filtered }
    }

    pub fn fit_roughly(&self, predicted: &Traces) -> Traces {
        self.refit(&self.scaled(predicted), &WHOLE_SHOT)
    }

    pub fn fit(&self, predicted: &Traces) -> Traces {
        let stages = [
            Stage {
                reach: 2,
                window: Some((12.0, tune("MN1", 9.0) as usize)),
                damping: tune("MD1", 0.3),
            },
            Stage {
                reach: 1,
                window: Some((tune("MW", 2.5), tune("MN2", 5.0) as usize)),
                damping: tune("MD2", 0.5),
            },
        ];
        stages.iter().fold(self.fit_roughly(predicted), |fitted, stage| self.refit(&fitted, stage))
    }

    /// The copies of a trace that a filter combines.
    fn copies(&self, trace: &[f32], reach: usize) -> Vec<Vec<f32>> {
        (0..=2 * reach)
            .map(|tap| delayed(trace, (tap as isize - reach as isize) * self.tap as isize))
            .collect()
    }

    /// For each window of one trace: the normal matrix, and then the right side.
    fn equations(
        &self,
        trace: usize,
        multiples: &[f32],
        stage: &Stage,
        windows: &[Window],
    ) -> Vec<f64> {
        let (recorded, is_first) = (self.gather.traces.trace(trace), stage.window.is_none());
        let mut left = recorded.to_vec();
        left.iter_mut().zip(multiples).filter(|_| !is_first).for_each(|(it, own)| *it -= own);
        let share = if is_first { 1.0 } else { tune("ML", LEAST_LEFT[0]) };
        let least = LEAST_LEFT[1] * dot(recorded, recorded) / recorded.len() as f64 + 1e-60;
        let powers = self.power(&left).into_iter().zip(self.power(multiples));
        let weights: Vec<_> = powers
            .map(|(left, own)| ((left + share * own).max(0.0) + least).sqrt().recip() as f32)
            .collect();
        let mut rows = self.copies(multiples, stage.reach);
        rows.push(left);
        let mut equations = Vec::new();
        for (first, taper) in windows {
            let weighted = |row: &Vec<f32>| {
                let factors = weights[*first..].iter().zip(taper);
                Vec::from_iter(row[*first..].iter().zip(factors).map(|(it, (a, b))| it * a * b))
            };
            let rows: Vec<_> = rows.iter().map(weighted).collect();
            for one in &rows {
                equations.extend(rows[..rows.len() - 1].iter().map(|other| dot(one, other)));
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
        let of_trace = |trace| self.equations(trace, multiples.trace(trace), stage, &windows);
        let equations: Vec<_> = (0..count).into_par_iter().map(of_trace).collect();
        let filters = |traces: Vec<usize>| {
            let mut sums = vec![0.0; equations[0].len()];
            for &trace in &traces {
                sums.iter_mut().zip(&equations[trace]).for_each(|(sum, it)| *sum += it);
            }
            let solve = |sums: &mut [f64]| {
                let (normal, right) = sums.split_at_mut(taps * taps);
                let damping = stage.damping * self.period * traces.len() as f64;
                normal.iter_mut().step_by(taps + 1).for_each(|it| *it = 1.001 * *it + damping);
                solve_symmetric(normal, right);
                Vec::from_iter(right.iter().map(|&it| it as f32))
            };
            Vec::from_iter(sums.chunks_mut(taps * (taps + 1)).map(solve))
        };
        let receivers_m = &self.gather.receivers_m;
        let tree = StationTree::of(receivers_m.iter().copied().zip(0..));
        let shared = stage.window.is_none().then(|| filters((0..count).collect()));
        let mut fitted = if shared.is_some() {
            Traces::zeros(count, multiples.samples)
        } else {
            multiples.clone()
        };
        fitted.values.par_chunks_mut(multiples.samples).enumerate().for_each(|(trace, out)| {
            let around = tree.nearest(receivers_m[trace], stage.window.map_or(1, |it| it.1));
            let own = shared.clone().unwrap_or_else(|| filters(around.map(|it| it.0).collect()));
            let copies = self.copies(multiples.trace(trace), stage.reach);
            for ((first, taper), filter) in windows.iter().zip(own) {
                for (copy, tap) in copies.iter().zip(filter) {
                    let values = out[*first..].iter_mut().zip(&copy[*first..]).zip(taper);
                    values.for_each(|((out, it), taper)| *out += tap * taper * taper * it);
                }
            }
        });
        fitted
    }
}

/// Its first sample, and its taper. The squares of all tapers sum to 1.
type Window = (usize, Vec<f32>);
