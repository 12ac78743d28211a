//! The traveltimes of first arrivals, for a tomography of the near surface.

use crate::Pulse;
use crate::statistics::{RobustLine, quantile};
use echolith_grid::{Gather, dot};
use echolith_imaging::{Band, peak_of};

/// An arrival has this share of its trace's peak, and this many times the strength of all before it.
const WEAKEST: f32 = 0.005;
const ABOVE_NOISE: f64 = 5.0;
/// It sets in at this share of its peak in the period that follows.
const ONSET: f32 = 0.15;
/// First arrivals come from the source: near it, their line meets its time within so many periods.
const MOST_INTERCEPT: f64 = 1.5;

/// The fractional sample at which the first arrival sets in.
fn onset(values: &[f32], period: usize) -> Option<f64> {
    let (least, lead) = (WEAKEST * peak_of(values), period.div_ceil(2));
    let strength = |part: &[f32]| (dot(part, part) / part.len().max(1) as f64).sqrt();
    let following = |at: usize| &values[at..values.len().min(at + period)];
    let noise =
        |at: usize| strength(&values[at.saturating_sub(6 * period)..at.saturating_sub(lead)]);
    let stands_out = |&at: &usize| {
        let own = values[at].abs();
        own > least
            && f64::from(own) > 3.0 * noise(at)
            && strength(following(at)) > ABOVE_NOISE * noise(at)
    };
    // At a trace's start nothing shows the noise, so only an arrival that is far from weak is believed.
    let is_strong = |at: usize| peak_of(following(at)) > 0.2 * peak_of(values);
    let loud = (0..values.len()).filter(|&at| at >= period || is_strong(at)).find(stands_out)?;
    let threshold = ONSET * peak_of(following(loud));
    let first =
        (loud.saturating_sub(lead / 2)..values.len()).find(|&at| values[at].abs() > threshold)?;
    let [below, above] = [first.checked_sub(1)?, first].map(|at| values[at].abs());
    Some(first as f64 - f64::from((above - threshold) / (above - below).max(above - threshold)))
}

/// Each trace's traveltime, where it can be picked. The traces still have the wavelet that was `fired`.
pub fn first_arrivals_s(gather: &Gather, fired: &Pulse) -> Vec<Option<f64>> {
    let (interval_s, band) = (gather.interval_s, Band { max_hz: 1.5 * fired.highest_hz });
    let period = ((fired.dominant_hz * interval_s).recip() as usize).max(2);
    let fired_s = fired.wavelet.sampled(band, interval_s).and_then(|(start_s, values)| {
        let padded = [vec![0.0; period], values].concat();
        Some(start_s + (onset(&padded, period)? - period as f64) * interval_s)
    });
    let pick = |(values, start_s): (&[f32], &f64)| {
        Some(start_s + onset(values, period)? * interval_s - fired_s?)
    };
    gather.traces.iter().zip(&gather.starts_s).map(pick).collect()
}

/// Whether picks, each a distance and a time, are of waves along the ground and not of a reflection.
pub fn are_from_the_source(picks: &[[f64; 2]], period_s: f64) -> bool {
    let near_m = quantile(picks.iter().map(|it| it[0]), 0.25);
    let line =
        RobustLine::through(&Vec::from_iter(picks.iter().copied().filter(|it| it[0] <= near_m)));
    line.is_some_and(|it| it.slope > 1.0 / 8000.0 && it.intercept.abs() < MOST_INTERCEPT * period_s)
}
