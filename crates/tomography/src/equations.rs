//! The linear equations of the picks, and their robust solution.
//!
//! The unknown is the change in the logarithm of the slowness. A change makes each trace of an event
//! earlier by its sum along that trace's rays. An event's own depth is unknown, so only the differences
//! among its traces count.

use crate::covariance::Covariance;
use crate::signal::quantile;
use echolith_grid::dot;
use rayon::prelude::*;

/// Events are shared among so many sums, whatever the threads, so that the result is always the same.
const PARTS: usize = 16;
/// Outliers are weighed down after each of so many solutions.
const REWEIGHTINGS: usize = 4;
const MOST_ITERATIONS: usize = 80;
/// Neighbouring picks err together, so their variance counts as this many times what is left of them.
/// No pick is surer than this share of a period.
const CORRELATED: f64 = 3.0;
const LEAST_ERROR: f64 = 0.03;

/// One event's traces, with times in periods.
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

impl Row {
    fn explained(&self, change: &[f32]) -> f32 {
        self.entries.iter().map(|&(node, it)| it * change[node as usize]).sum()
    }
}

impl Event {
    /// What is left of each trace's time, or of none, after a `change`; less the mean of that.
    fn residuals(&self, change: &[f32], has_times: bool) -> Vec<f32> {
        let of_row = |row: &Row| f32::from(has_times) * row.late - row.explained(change);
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

/// The likeliest change from the first model, given the one that the picks were made with `so_far`.
///
/// It is found by conjugate gradients with the covariance as their preconditioner. Its inverse is
/// never needed, since each vector is kept with what it was made from.
pub fn solve(mut events: Vec<Event>, covariance: &Covariance, so_far: &[f32]) -> Vec<f32> {
    events
        .par_iter_mut()
        .flat_map_iter(|it| &mut it.rows)
        .for_each(|row| row.late += row.explained(so_far));
    let (events, nodes) = (&events, so_far.len());
    let (mut change, mut made_from) = (vec![0.0; nodes], vec![0.0; nodes]);
    for round in 0..REWEIGHTINGS {
        let latest = if round == 0 { so_far } else { &change };
        let misfit =
            |event: &Event| event.mean(event.residuals(latest, true).iter().map(|it| it * it));
        let misfits: Vec<_> = events.par_iter().map(misfit).collect();
        let weighted =
            misfits.iter().zip(events).map(|(&it, event)| (it.into(), event.quality.into()));
        // The picks' errors are judged by what is left of them, and outliers get Cauchy's weights.
        let variance = (CORRELATED * quantile(weighted, 0.5) + LEAST_ERROR.powi(2)) as f32;
        let weights: Vec<_> = misfits
            .iter()
            .zip(events)
            .map(|(it, event)| event.quality / (variance + 2.0 * it))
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
