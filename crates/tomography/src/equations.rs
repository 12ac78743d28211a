//! The linear equations of the picks, and their robust solution.
//!
//! The unknown is the change in the logarithm of the slowness. A change makes each trace of an event
//! earlier by its sum along that trace's rays. An event's own depth is unknown, so only the differences
//! among its traces count.

use crate::covariance::Covariance;
use crate::knob;
use echolith_grid::dot;
use rayon::prelude::*;

/// Events are shared among so many sums, whatever the threads, so that the result is always the same.
const PARTS: usize = 16;
/// Outliers are weighed down after each of so many solutions.
const REWEIGHTINGS: usize = 3;
const MOST_ITERATIONS: usize = 60;

/// One event's traces, with times in units of their expected error.
pub struct Event {
    pub rows: Vec<Row>,
    pub quality: f32,
}

pub struct Row {
    /// Nodes, with the time that each adds for a unit change.
    pub entries: Vec<(u32, f32)>,
    pub late: f32,
    pub weight: f32,
}

impl Event {
    /// What is left of each trace's time, or of none, after a `change`; less the mean of that.
    fn residuals(&self, change: &[f32], has_times: bool) -> Vec<f32> {
        let of_row = |Row { entries, late, .. }: &Row| {
            let explained: f32 = entries.iter().map(|&(node, it)| it * change[node as usize]).sum();
            f32::from(has_times) * late - explained
        };
        let mut residuals: Vec<_> = self.rows.iter().map(of_row).collect();
        let mean = self.mean(residuals.iter().copied());
        residuals.iter_mut().for_each(|residual| *residual -= mean);
        residuals
    }

    fn mean(&self, values: impl Iterator<Item = f32>) -> f32 {
        let sum: f32 = values.zip(&self.rows).map(|(value, row)| value * row.weight).sum();
        sum / self.rows.iter().map(|row| row.weight).sum::<f32>()
    }
}

/// The direction in which a `change` lowers the squared residuals fastest.
fn descent(events: &[Event], weights: &[f32], change: &[f32], has_times: bool) -> Vec<f32> {
    let size = events.len().div_ceil(PARTS).max(1);
    let of_part = |(events, weights): (&[Event], &[f32])| {
        let mut sums = vec![0.0; change.len()];
        for (event, weight) in events.iter().zip(weights) {
            for (row, residual) in event.rows.iter().zip(event.residuals(change, has_times)) {
                let by = weight * row.weight * residual;
                row.entries.iter().for_each(|&(node, it)| sums[node as usize] += by * it);
            }
        }
        sums
    };
    let parts: Vec<_> =
        events.par_chunks(size).zip(weights.par_chunks(size)).map(of_part).collect();
    (0..change.len()).map(|node| parts.iter().map(|part| part[node]).sum()).collect()
}

fn add(sums: &mut [f32], by: f64, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += by as f32 * value);
}

/// The likeliest change at so many `nodes`, by conjugate gradients with the covariance as their
/// preconditioner. Its inverse is never needed, since each vector is kept with what it was made from.
pub fn solve(events: &[Event], covariance: &Covariance, nodes: usize) -> Vec<f32> {
    let (mut change, mut made_from) = (vec![0.0; nodes], vec![0.0; nodes]);
    for _ in 0..REWEIGHTINGS {
        let misfit =
            |event: &Event| event.mean(event.residuals(&change, true).iter().map(|it| it * it));
        let misfits: Vec<_> = events.par_iter().map(misfit).collect();
        let weighted =
            misfits.iter().zip(events).map(|(&it, event)| (it.into(), event.quality.into()));
        // Cauchy's weights, around the usual misfit.
        let usual = (knob("CAUCHY", 2.0) * crate::signal::quantile(weighted, 0.5))
            .max(knob("LEAST", 1.0)) as f32;
        let weights: Vec<_> = misfits
            .iter()
            .zip(events)
            .map(|(it, event)| event.quality / (1.0 + it / usual))
            .collect();

        let mut gradient = descent(events, &weights, &change, true);
        add(&mut gradient, -1.0, &made_from);
        let (mut direction, mut direction_from) = (vec![0.0; nodes], vec![0.0; nodes]);
        let (mut first, mut last) = (None, f64::INFINITY);
        for _ in 0..MOST_ITERATIONS {
            let smooth = covariance.apply(&gradient);
            let size = dot(&smooth, &gradient);
            if size <= 1e-6 * *first.get_or_insert(size) {
                break;
            }
            for (kept, new) in [(&mut direction, &smooth), (&mut direction_from, &gradient)] {
                kept.iter_mut()
                    .zip(new)
                    .for_each(|(it, new)| *it = new + (size / last) as f32 * *it);
            }
            let mut response = descent(events, &weights, &direction, false);
            add(&mut response, -1.0, &direction_from);
            let length = -size / dot(&direction, &response);
            add(&mut change, length, &direction);
            add(&mut made_from, length, &direction_from);
            add(&mut gradient, length, &response);
            last = size;
        }
    }
    change
}
