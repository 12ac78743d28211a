//! Reversed traces: those that match their neighbours best with the opposite sign.
//!
//! A shift of half a period also makes a trace look reversed. But it then matches better still at
//! that lag, so the best match over all lags decides.

use super::{Edit, Fault, Neighbour};
use echolith_grid::{Traces, dot, scale};
use rayon::prelude::*;
use std::borrow::Cow;

const VOTERS: usize = 6;
/// A neighbour votes if it correlates this well with one sign, and this share as well with the other.
const LEAST_SIMILARITY: f32 = 0.6;
const MOST_AMBIGUITY: f32 = 0.9;
/// Late arrivals are brought up by this power of time, and compared with so many neighbours'.
const LATE_GAIN_POWER: i32 = 3;
const CONFIRMING: usize = 4;
/// The margins by which the reversed sign must correlate better: if the neighbours voted so too, and if
/// they could not tell. Noise alone stays under the least similarity.
const MARGINS: [f32; 2] = [0.06, 0.1];
const LEAST_LATE_SIMILARITY: f32 = 0.4;
/// A trace is not judged if most of its energy lies within so many periods of its end: half an event
/// has no polarity.
const CUT_OFF_PERIODS: f64 = 2.0;
const SAMPLES_A_PERIOD: f64 = 8.0;
const MOST_LAG_PERIODS: f64 = 3.0;
/// So many samples of normalised traces are kept. The rest are made anew for each comparison.
pub(super) const KEPT_SAMPLES: usize = 1 << 20;

pub(super) fn restore(
    traces: &mut Traces,
    neighbours: &[Vec<Neighbour>],
    period: f64,
) -> Vec<Edit> {
    let stride = ((period / SAMPLES_A_PERIOD) as usize).max(1);
    let normalised = |trace: &[f32], gain_power: i32| {
        let gain = |at: usize| (at as f32 / trace.len() as f32).powi(gain_power);
        let thin = trace.iter().enumerate().step_by(stride).map(|(at, value)| value * gain(at));
        let mut thin: Vec<_> = thin.collect();
        let norm = dot(&thin, &thin).sqrt();
        // Values that add nothing would be slow to multiply.
        thin.iter_mut().filter(|it| f64::from(it.abs()) < 1e-9 * norm).for_each(|it| *it = 0.0);
        scale(&mut thin, if norm > 0.0 { norm.recip() } else { 0.0 });
        thin
    };
    let kept = traces
        .values
        .par_chunks(traces.samples)
        .take(KEPT_SAMPLES / traces.samples.div_ceil(stride));
    let kept: Vec<_> = kept.map(|trace| normalised(trace, 0)).collect();
    let thin = |trace: usize| match kept.get(trace) {
        Some(thin) => Cow::Borrowed(&thin[..]),
        None => Cow::Owned(normalised(traces.trace(trace), 0)),
    };
    let extremes = |own: &[f32], other: &[f32], neighbour: &Neighbour| {
        let most_lag = (neighbour.most_lag + period).min(MOST_LAG_PERIODS * period);
        extreme_correlations(own, other, most_lag as usize / stride)
    };
    // Whether it is reversed beside that neighbour, if that is plain.
    let vote = |own: &[f32], other: &Neighbour| {
        let [lowest, highest] = extremes(own, &thin(other.trace), other);
        let (best, other_sign) = (highest.max(-lowest), highest.min(-lowest));
        (best > LEAST_SIMILARITY && other_sign < MOST_AMBIGUITY * best).then_some(-lowest > highest)
    };
    // By how much its late arrivals must match worse than their negative; None if it is plainly right.
    let margin = |own: &[f32], neighbours: &[Neighbour]| {
        let (mut reversed, mut alike) = (0, 0);
        for other in neighbours.iter().take(VOTERS) {
            match vote(own, other) {
                Some(true) => reversed += 1,
                Some(false) if alike == 1 && reversed == 0 => return None,
                Some(false) => alike += 1,
                None => {}
            }
        }
        let is_suspect = reversed >= 2 && reversed >= 2 * alike;
        (alike <= reversed).then_some(if is_suspect { MARGINS[0] } else { MARGINS[1] })
    };
    // First arrivals are the loudest, but they may ring and be aliased. So the later ones decide.
    let is_reversed = |&own: &usize| {
        let thin = thin(own);
        let cut_off = thin.len().saturating_sub((CUT_OFF_PERIODS * period) as usize / stride);
        let is_whole = || dot(&thin[cut_off..], &thin[cut_off..]) < 0.5;
        let Some(margin) = margin(&thin, &neighbours[own]).filter(|_| is_whole()) else {
            return false;
        };
        let (late, mut sums) = (normalised(traces.trace(own), LATE_GAIN_POWER), [0.0; 2]);
        for other in neighbours[own].iter().take(CONFIRMING) {
            let found =
                extremes(&late, &normalised(traces.trace(other.trace), LATE_GAIN_POWER), other);
            sums = [0, 1].map(|i| sums[i] + found[i] / CONFIRMING as f32);
        }
        let [lowest, highest] = sums;
        lowest + highest < -margin && (margin == MARGINS[0] || -lowest > LEAST_LATE_SIMILARITY)
    };
    let reversed: Vec<_> = (0..traces.count()).into_par_iter().filter(is_reversed).collect();
    reversed.iter().for_each(|&own| scale(traces.trace_mut(own), -1.0));
    reversed.into_iter().map(|own| Edit { fault: Fault::ReversedTrace, trace: Some(own) }).collect()
}

fn extreme_correlations(a: &[f32], b: &[f32], most_lag: usize) -> [f32; 2] {
    let product = |a: &[f32], b: &[f32]| {
        // Several sums at once, so that they fill vectors.
        let runs = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
        let sums =
            runs.fold([0.0; 16], |sums, (a, b)| std::array::from_fn(|i| sums[i] + a[i] * b[i]));
        sums.iter().sum::<f32>()
    };
    let lags = 0..a.len().min(most_lag + 1);
    let values = lags.flat_map(|lag| [product(&a[lag..], b), product(a, &b[lag..])]);
    values.fold([0.0; 2], |[low, high]: [f32; 2], value| [low.min(value), high.max(value)])
}
