//! The wave of a Ricker line source in a velocity that varies only with depth, computed with none of
//! the product: by Numerov's method on a fine uniform grid, for each frequency and wavenumber.

use crate::{DELAY_S, PEAK_HZ};
use echolith_grid::Gather;
use rayon::prelude::*;
use rustfft::num_complex::Complex64;
use std::f64::consts::{PI, TAU};

/// Stations must lie at multiples of this depth.
const STEP_M: f64 = 4.0;
/// The wave repeats after these. What wraps round in time is damped by `DAMPING_PER_S`.
const PERIOD_S: f64 = 4.0;
const WIDTH_M: f64 = 24_000.0;
const DAMPING_PER_S: f64 = 1.5;
/// Wavenumbers fade out from half of this, where no wave travels, to it.
const MOST_PER_M: f64 = 0.3;

pub struct Layered {
    /// It goes on unchanged above 0 and below `bottom_m`.
    pub velocity_m_s: fn(f64) -> f64,
    pub bottom_m: f64,
    pub free_surface: bool,
}

impl Layered {
    /// The solution of p″ + (ω²/v² − k²) p = −δ at each depth, for a source at the node `source`.
    fn column(&self, omega: Complex64, wavenumber: f64, source: usize) -> Vec<Complex64> {
        let last = (self.bottom_m / STEP_M) as usize;
        let weight = |node: usize| {
            let in_depth = omega / (self.velocity_m_s)(node as f64 * STEP_M);
            1.0 + (in_depth * in_depth - wavenumber * wavenumber) * (STEP_M * STEP_M / 12.0)
        };
        let weights: Vec<_> = (0..=last).map(weight).collect();
        let diagonal = |node: usize| 12.0 / weights[node] - 10.0;
        let outgoing = |node: usize| {
            let half = diagonal(node) / 2.0;
            let root = half + (half * half - 1.0).sqrt();
            if root.norm() < 1.0 { root } else { root.inv() }
        };
        // Each node's value over that of its neighbour on the source's side.
        let mut values = vec![outgoing(last); last + 1];
        values[0] = if self.free_surface { 0.0.into() } else { outgoing(0) };
        (1..source).for_each(|node| values[node] = (diagonal(node) - values[node - 1]).inv());
        for node in (source + 1..last).rev() {
            values[node] = (diagonal(node) - values[node + 1]).inv();
        }
        let left = diagonal(source) - values[source - 1] - values[source + 1];
        values[source] = STEP_M / weights[source] / left;
        (0..source).rev().for_each(|node| values[node] = values[node] * values[node + 1]);
        (source + 1..=last).for_each(|node| values[node] = values[node] * values[node - 1]);
        values.iter().zip(weights).map(|(value, weight)| value / weight).collect()
    }

    pub fn fill(&self, gather: &mut Gather) {
        let node = |depth_m: f64| (depth_m / STEP_M).round() as usize;
        let spectrum = |index: usize| {
            let omega = Complex64::new(TAU * index as f64 / PERIOD_S, DAMPING_PER_S);
            let ratio = (omega / (TAU * PEAK_HZ)).powi(2);
            let ricker = 2.0 / PI.sqrt() / PEAK_HZ * ratio * (-ratio).exp();
            let source = ricker * (Complex64::I * omega * DELAY_S).exp() / (PERIOD_S * WIDTH_M);
            let both_signs = |index: usize| if index == 0 { 1.0 } else { 2.0 };
            let mut sums = vec![Complex64::ZERO; gather.receivers_m.len()];
            for across in 0..(MOST_PER_M * WIDTH_M / TAU) as usize {
                let wavenumber = TAU * across as f64 / WIDTH_M;
                let fade = (PI * (wavenumber / MOST_PER_M).max(0.5)).sin().powi(2);
                let column = self.column(omega, wavenumber, node(gather.source_m[2]));
                for (sum, at_m) in sums.iter_mut().zip(&gather.receivers_m) {
                    let wave = (wavenumber * (at_m[0] - gather.source_m[0])).cos();
                    let share = both_signs(across) * both_signs(index) * fade * wave;
                    *sum += share * source * column[node(at_m[2])];
                }
            }
            (omega, sums)
        };
        let count = (3.5 * PEAK_HZ * PERIOD_S) as usize;
        let spectra: Vec<_> = (0..count).into_par_iter().map(spectrum).collect();
        for (receiver, trace) in gather.traces.iter_mut().enumerate() {
            for (sample, value) in trace.iter_mut().enumerate() {
                let phase = -Complex64::I * (sample as f64 * gather.interval_s);
                let terms = spectra.iter().map(|(omega, at)| at[receiver] * (omega * phase).exp());
                *value = terms.sum::<Complex64>().re as f32;
            }
        }
    }
}
