//! Loud, weak and empty shots, judged by the sampled shots nearest to them.

use super::{Edit, Fault};
use crate::statistics::median;
use echolith_grid::{Gather, Point, distance_m, dot, is_live, scale};
use echolith_imaging::peak_of;
use serde::{Deserialize, Serialize};

/// A shot's strength is that of so many traces nearest to its source.
const NEAR_TRACES: usize = 48;
const COMPARED_SHOTS: usize = 9;
/// A shot is out of line if it differs from the others by this factor, and by so many times their
/// own median difference.
const LEAST_FACTOR: f64 = 2.5;
const LEAST_DEVIATIONS: f64 = 5.0;
/// A weak shot is noise alone if its peaks stand out less than this share of what others' do.
const LEAST_CREST: f64 = 0.6;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ShotStrength {
    source_m: Point,
    /// The root mean square of a typical trace, after spreading is undone.
    pub level: f64,
    /// The crest factor: a typical trace's peak over its root mean square.
    crest: f64,
}

impl ShotStrength {
    pub const TRACES: usize = NEAR_TRACES;

    /// Measures a shot; none if no trace is live.
    pub fn of(gather: &Gather) -> Option<Self> {
        let mut near: Vec<_> = (0..gather.traces.count()).collect();
        near.sort_by(|&a, &b| gather.distance_m(a).total_cmp(&gather.distance_m(b)));
        near.truncate(NEAR_TRACES);
        near.retain(|&own| is_live(gather.traces.trace(own)));
        let samples = gather.traces.samples as f64;
        let level = |&own: &usize| {
            let gained = gather.traces.trace(own).iter().zip(0..).map(|(&value, at)| {
                f64::from(value) * (gather.starts_s[own] + f64::from(at) * gather.interval_s)
            });
            (gained.map(|value| value * value).sum::<f64>() / samples).sqrt()
        };
        let crest = |&own: &usize| {
            let trace = gather.traces.trace(own);
            f64::from(peak_of(trace)) / (dot(trace, trace) / samples).sqrt()
        };
        let (level, crest) = (median(near.iter().map(level)), median(near.iter().map(crest)));
        (level > 0.0).then_some(Self { source_m: gather.source_m, level, crest })
    }
}

/// The strengths of the sampled shots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShotStrengths(pub Vec<ShotStrength>);

impl ShotStrengths {
    /// Brings a shot that is out of line to the others' strength, or zeroes it.
    pub fn level(&self, gather: &mut Gather) -> Option<Edit> {
        let own = ShotStrength::of(gather).filter(|_| self.0.len() >= 3)?;
        let mut others: Vec<_> =
            self.0.iter().map(|other| (distance_m(own.source_m, other.source_m), other)).collect();
        others.sort_by(|a, b| a.0.total_cmp(&b.0));
        let others = || others.iter().take(COMPARED_SHOTS).map(|(_, other)| other);
        let usual = median(others().map(|other| other.level.ln()));
        let deviation = median(others().map(|other| (other.level.ln() - usual).abs()));
        let excess = own.level.ln() - usual;
        let (fault, factor) = match excess {
            _ if excess.abs() < LEAST_FACTOR.ln().max(LEAST_DEVIATIONS * deviation) => return None,
            _ if own.crest < LEAST_CREST * median(others().map(|other| other.crest)) => {
                (Fault::EmptyShot, 0.0)
            }
            0.0.. => (Fault::LoudShot, (-excess).exp()),
            _ => (Fault::WeakShot, (-excess).exp()),
        };
        scale(&mut gather.traces.values, factor);
        Some(Edit { fault, trace: None })
    }
}
