//! A high-resolution hyperbolic Radon filter, for what a subtraction leaves of strong multiples.
//!
//! What is left of a shot is written as few hyperbolas as will do (Trad, Ulrych and Sacchi, Geophysics
//! 68, 2003). Those go that are slow and were nearly all multiple before, or that have the water's own
//! speed and were partly so. That needs no velocity below the seabed, and no primary is taken for its
//! moveout alone.

use super::Demultiple;
use crate::statistics::{cubic, running_power};
use echolith_grid::{Gather, Traces, dot, is_live};
use echolith_imaging::ramp;
use rayon::prelude::*;

const FEWEST_TRACES: usize = 12;
const MOST_CURVES: usize = 32;
const ITERATIONS: usize = 6;
/// Squared slownesses, over the water's: the largest, and those between which a hyperbola begins to
/// count as slow, and as of water.
const SLOWEST: f64 = 1.15;
const SLOW: [f64; 2] = [0.6, 0.8];
const AS_WATER: [f64; 2] = [0.86, 0.94];
/// Each of those two kinds goes if this many times its power has been subtracted there.
const WAS_MULTIPLE: [f64; 2] = [16.0, 0.3];

/// Between hyperbolas and traces, both of so many samples from the shot's time.
struct Radon {
    samples: usize,
    /// Each trace's offset, as the square of the samples in which water is crossed that far.
    squares: Vec<f32>,
    curves: Vec<f32>,
}

impl Radon {
    /// Calls `add` with each apex, the sample at which its hyperbola crosses a trace, and how far beyond.
    #[inline]
    fn cross(&self, curve: usize, trace: usize, mut add: impl FnMut(usize, usize, f32)) {
        let square = self.curves[curve] * self.squares[trace];
        let apexes = (((self.samples - 2).pow(2) as f32 - square).max(0.0).sqrt()) as u32;
        for apex in 0..apexes {
            let at = ((apex * apex) as f32 + square).sqrt();
            add(apex as usize, at as u32 as usize, at - at as u32 as f32);
        }
    }

    fn sum(&self, traces: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; self.curves.len() * self.samples];
        sums.par_chunks_mut(self.samples).enumerate().for_each(|(curve, sums)| {
            for (trace, it) in traces.chunks(self.samples).enumerate() {
                self.cross(curve, trace, |apex, at, on| {
                    sums[apex] += it[at] + on * (it[at + 1] - it[at])
                });
            }
        });
        sums
    }

    fn spread(&self, hyperbolas: &[f32]) -> Vec<f32> {
        let mut traces = vec![0.0; self.squares.len() * self.samples];
        traces.par_chunks_mut(self.samples).enumerate().for_each(|(trace, out)| {
            for (curve, it) in hyperbolas.chunks(self.samples).enumerate() {
                self.cross(curve, trace, |apex, at, on| {
                    out[at] += (1.0 - on) * it[apex];
                    out[at + 1] += on * it[apex];
                });
            }
        });
        traces
    }

    /// Least squares by conjugate gradients, with each hyperbola's expected `powers`.
    fn fit(&self, mut left: Vec<f32>, mut gradient: Vec<f32>, powers: &[f32]) -> Vec<f32> {
        let (mut fitted, mut direction, mut last) =
            (vec![0.0; powers.len()], vec![0.0; powers.len()], f64::INFINITY);
        for iteration in 0..ITERATIONS {
            if iteration > 0 {
                gradient = self.sum(&left);
            }
            let weighted = Vec::from_iter(gradient.iter().zip(powers).map(|(a, b)| a * b));
            let size = dot(&weighted, &gradient);
            direction
                .iter_mut()
                .zip(weighted)
                .for_each(|(it, new)| *it = new + (size / last) as f32 * *it);
            let response = self.spread(&direction);
            let length = (size / dot(&response, &response)) as f32;
            if !length.is_normal() {
                break;
            }
            fitted.iter_mut().zip(&direction).for_each(|(it, by)| *it += length * by);
            left.iter_mut().zip(response).for_each(|(it, by)| *it -= length * by);
            last = size;
        }
        fitted
    }
}

pub fn working_bytes(demultiple: &Demultiple) -> usize {
    12 * size_of::<f32>() * MOST_CURVES * demultiple.samples
}

/// Adds to the `multiples` of a 2-D shot, on each side of its source.
pub fn add_what_is_left(own: &Demultiple, gather: &Gather, multiples: &mut Traces) {
    let is_ahead = |trace: usize| gather.receivers_m[trace][0] > gather.source_m[0];
    for side in [false, true] {
        let is_used = |&it: &usize| is_ahead(it) == side && is_live(multiples.trace(it));
        let traces = Vec::from_iter((0..multiples.count()).filter(is_used));
        if traces.len() >= FEWEST_TRACES && (8..1 << 16).contains(&own.samples) {
            filter(own, gather, &traces, multiples);
        }
    }
}

fn filter(own: &Demultiple, gather: &Gather, traces: &[usize], multiples: &mut Traces) {
    let crossing_s = |&trace: &usize| gather.offset_m(trace) / own.water_m_s;
    let periods = traces.iter().map(crossing_s).fold(0.0, f64::max) / own.period_s();
    let curves = ((1.5 * periods) as usize).clamp(6, MOST_CURVES);
    let radon = Radon {
        samples: own.samples,
        squares: traces.iter().map(|it| (crossing_s(it) / own.interval_s).powi(2) as f32).collect(),
        curves: (1..=curves).map(|it| (SLOWEST * it as f64 / curves as f64) as f32).collect(),
    };
    let (mut left, mut fitted) = (Vec::new(), Vec::new());
    for (&trace, sample) in traces.iter().flat_map(|it| (0..own.samples).map(move |at| (it, at))) {
        let time_s = sample as f64 * own.interval_s;
        let at = (own.pulse.peak_s + time_s - gather.starts_s[trace]) / gather.interval_s;
        // The direct wave is no hyperbola.
        let weight =
            ramp((time_s - crossing_s(&trace)) / own.period_s(), 0.7, 1.5) as f32 / own.unit;
        let multiple = cubic(multiples.trace(trace), at);
        left.push(weight * (cubic(gather.traces.trace(trace), at) - multiple));
        fitted.push(weight * multiple);
    }
    let (sums, half) = (radon.sum(&left), (0.5 * own.period_s() / own.interval_s) as usize);
    let [powers, before] = [&sums, &radon.sum(&fitted)].map(|it| running_power(it, half));
    let peak = powers.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    // Each hyperbola is judged beside the others at its time, or late ones would never be reached.
    let most = |apex: usize| {
        powers[apex..].iter().step_by(own.samples).fold(1e-8 * peak, |a, b| a.max(*b))
    };
    let most: Vec<_> = (0..own.samples).map(most).collect();
    let expected = powers.iter().zip(most.iter().cycle()).map(|(it, most)| (it / most) as f32);
    let mut hyperbolas = radon.fit(left, sums, &Vec::from_iter(expected));

    for (index, value) in hyperbolas.iter_mut().enumerate() {
        let (curve, apex_s) = (
            f64::from(radon.curves[index / own.samples]),
            (index % own.samples) as f64 * own.interval_s,
        );
        let was_multiple = before[index] / powers[index].max(1e-12 * peak);
        let is_left_over = ramp(curve, SLOW[0], SLOW[1])
            * ramp(was_multiple, 0.25 * WAS_MULTIPLE[0], WAS_MULTIPLE[0]);
        // By then a primary is faster than water, if the offsets are long enough to show it.
        let far_s = (periods * own.period_s()).min(apex_s);
        let apart =
            (apex_s.hypot(far_s) - apex_s.hypot(far_s * AS_WATER[0].sqrt())) / own.period_s();
        let is_water = ramp(curve, AS_WATER[0], AS_WATER[1])
            * ramp(apart, 0.4, 0.8)
            * ramp(was_multiple, 0.2 * WAS_MULTIPLE[1], WAS_MULTIPLE[1]);
        *value *= is_left_over.max(is_water) as f32;
    }
    for (&trace, more) in traces.iter().zip(radon.spread(&hyperbolas).chunks(own.samples)) {
        for (sample, value) in multiples.trace_mut(trace).iter_mut().enumerate() {
            let time_s =
                gather.starts_s[trace] + sample as f64 * gather.interval_s - own.pulse.peak_s;
            *value += own.unit * cubic(more, time_s / own.interval_s);
        }
    }
}
