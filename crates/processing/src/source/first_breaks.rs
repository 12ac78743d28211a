//! First breaks, for records whose first arrivals are too unlike each other to be stacked.
//!
//! They cannot give a waveform. But if they set in where a recorder that started with the shot would
//! have them, they confirm time zero, and tell a causal source from a zero-phase one.

use super::Acquisition;
use super::trace::NearTrace;
use crate::statistics::{RobustLine, median, quantile};
use echolith_imaging::peak_of;
use std::ops::Range;

/// A break is the first sample with this share of the peak that follows within two periods.
pub const THRESHOLD: f32 = 0.05;
/// The peak that follows a break is this many times the peak of all that went before it.
const ABOVE_NOISE: f32 = 3.0;
const FEWEST_PICKS: usize = 8;
const LEAST_AGREEMENT: f64 = 0.75;
/// First breaks may cross the spread at these multiples of the model's speed.
const SPEEDS: Range<f64> = 0.3..2.5;
/// The intercepts, in periods, of a zero-phase pulse's first lobe and of a causal one's, which the
/// weathering delays.
const ZERO_PHASE: Range<f64> = -1.6..-0.3;
const CAUSAL: Range<f64> = -0.3..1.0;

pub struct FirstBreaks {
    pub picks: usize,
    pub intercept_s: f64,
    pub is_causal: bool,
    /// The median distance of a pick from their line.
    pub scatter_s: f64,
    /// The picked traces, each moved in time so that its pick lies on that line.
    pub aligned: Vec<NearTrace>,
    /// The share of traces whose first motion, or for a zero-phase pulse whose peak, is negative.
    pub negative_share: f64,
}

/// A first break's record time, and whether its first motion and the next peak are negative.
fn pick(trace: &NearTrace, period: usize) -> Option<(f64, [bool; 2])> {
    let values = &trace.values;
    let following = |at: usize| &values[at..values.len().min(at + 2 * period)];
    let loudness = THRESHOLD * peak_of(values);
    let loud = values.iter().position(|value| value.abs() > loudness)?;
    let least = THRESHOLD * peak_of(following(loud));
    let mut before =
        (loud.saturating_sub(2 * period)..=loud).filter(|&at| values[at].abs() > least);
    let first = before.next()?;
    let quiet = &values[..first.saturating_sub(period / 2)];
    let is_clear = ABOVE_NOISE * peak_of(quiet) < peak_of(following(first));
    let peak = following(first).iter().max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
    let [below, above] = [first.checked_sub(1)?, first].map(|at| values[at].abs());
    let time_s = trace.time_s(first)
        - f64::from((above - least) / (above - below).max(above - least)) * trace.interval_s;
    is_clear.then_some((time_s, [values[first] < 0.0, *peak < 0.0]))
}

impl FirstBreaks {
    pub fn find(traces: &[NearTrace], acquisition: &Acquisition) -> Option<Self> {
        let &Acquisition { period_s, speed_m_s, is_at_sea, .. } = acquisition;
        let mut distances_m: Vec<_> = traces.iter().map(NearTrace::distance_m).collect();
        distances_m.sort_by(f64::total_cmp);
        let farthest_m = distances_m.first()? + 4.0 * speed_m_s * period_s;
        let near: Vec<_> = traces.iter().filter(|trace| trace.distance_m() < farthest_m).collect();
        let picks = near.iter().filter_map(|trace| {
            let (time_s, signs) = pick(trace, (period_s / trace.interval_s) as usize)?;
            Some(([trace.distance_m(), time_s], (signs, *trace)))
        });
        let (points, (signs, picked)): (Vec<_>, (Vec<_>, Vec<_>)) = picks.unzip();
        if points.len() < FEWEST_PICKS.max(near.len() / 2) {
            return None;
        }
        let RobustLine { intercept, slope, scatter } = RobustLine::through(&points)?;
        // At sea the speed is known, and refractions overtake the direct wave on all but the nearest.
        let nearest_m = quantile(points.iter().map(|point| point[0]), 0.2);
        let nearest = points.iter().filter(|point| point[0] <= nearest_m);
        let by_water_s =
            median(nearest.map(|[distance_m, time_s]| time_s - distance_m / speed_m_s));
        let intercept_s = if is_at_sea { by_water_s } else { intercept };
        let (periods, share) = (intercept_s / period_s, (slope * speed_m_s).recip());
        let is_causal = CAUSAL.contains(&periods);
        let moveout_s = slope * median(points.iter().map(|[distance_m, _]| *distance_m));
        let is_direct = SPEEDS.contains(&share) && scatter < period_s / 2.0 && moveout_s > scatter;
        let negative = signs.iter().filter(|signs| signs[usize::from(!is_causal)]).count();
        let negative_share = negative as f64 / signs.len() as f64;
        let align = |(trace, [distance_m, time_s]): (&&NearTrace, &[f64; 2])| {
            let start_s = trace.start_s + intercept + slope * distance_m - time_s;
            NearTrace { start_s, ..(*trace).clone() }
        };
        // The edge of a mute lines up too, but cuts the waves at any phase.
        let is_alike = negative_share.max(1.0 - negative_share) >= LEAST_AGREEMENT;
        (is_direct && is_alike && (is_causal || ZERO_PHASE.contains(&periods))).then(|| Self {
            picks: points.len(),
            intercept_s,
            is_causal,
            scatter_s: scatter,
            aligned: picked.iter().zip(&points).map(align).collect(),
            negative_share,
        })
    }
}
