//! What is done to recorded traces, and to the velocity, before they are imaged.

mod filter;

pub use filter::{filter_each, filter_traces, mean_spectrum};

use crate::band::{band_pass, ramp};
use echolith_grid::{AnyVolume, Gather, Point, Volume, distance_m, scale};
use rayon::prelude::*;
use realfft::num_complex::Complex64;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

/// Filters come first, then weights in time, then balancing. The default does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditioning {
    /// Record time of the wavelet's peak, from which traveltimes count.
    pub fired_s: f64,
    /// Corners of a zero-phase band-pass.
    pub band_hz: Option<[f64; 4]>,
    /// Makes a point source's traces like a line source's, for a 2-D model.
    pub point_to_line: bool,
    pub mute: Option<Mute>,
    /// Multiplies by the traveltime in seconds to this power.
    pub gain_power: f64,
    pub reverse_polarity: bool,
    /// Scales each trace to a root mean square of 1.
    pub balance: bool,
}

/// Zeroes each trace until `lag_s` after a wave of `m_per_s` has come straight from the source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mute {
    pub m_per_s: f64,
    pub lag_s: f64,
    pub taper_s: f64,
}

impl Conditioning {
    pub fn apply(&self, gather: &mut Gather, velocity: &AnyVolume) {
        self.filter(gather);
        self.weigh(gather, velocity);
        if self.balance {
            gather.traces.values.par_chunks_mut(gather.traces.samples).for_each(balance);
        }
    }

    /// Record time up to which a trace is zeroed.
    pub fn mute_end_s(&self, source_m: Point, receiver_m: Point) -> Option<f64> {
        self.mute
            .map(|mute| self.fired_s + distance_m(source_m, receiver_m) / mute.m_per_s + mute.lag_s)
    }

    fn filter(&self, gather: &mut Gather) {
        if self.band_hz.is_none() && !self.point_to_line {
            return;
        }
        // The half integration forgets within a record's length, so that a bias cannot pile up.
        let forgetting = 3.0 / (gather.traces.samples as f64 * gather.interval_s);
        filter_traces(&mut gather.traces, gather.interval_s, |hz| {
            let passed = self.band_hz.map_or(1.0, |corners_hz| band_pass(hz, corners_hz));
            match self.point_to_line {
                true => passed / Complex64::new(forgetting, TAU * hz).sqrt(),
                false => passed.into(),
            }
        });
    }

    fn weigh(&self, gather: &mut Gather, velocity: &AnyVolume) {
        let mut scale = if self.reverse_polarity { -1.0 } else { 1.0 };
        let mut power = self.gain_power;
        if self.point_to_line {
            // Far from it, a line source's wave is a point source's times v √(2πt / iω).
            scale *= velocity.at(gather.source_m) * TAU.sqrt();
            power += 0.5;
        }
        if scale == 1.0 && power == 0.0 && self.mute.is_none() {
            return;
        }
        let Gather { source_m, ref receivers_m, ref starts_s, interval_s, ref mut traces } =
            *gather;
        let taper_s = self.mute.map_or(0.0, |mute| mute.taper_s);
        let stations = receivers_m.par_iter().zip(starts_s);
        traces.values.par_chunks_mut(traces.samples).zip(stations).for_each(
            |(trace, (&receiver_m, start_s))| {
                let end_s = self.mute_end_s(source_m, receiver_m).unwrap_or(f64::MIN);
                for (value, sample) in trace.iter_mut().zip(0..) {
                    let time_s = start_s + f64::from(sample) * interval_s;
                    let muted = match time_s {
                        _ if time_s <= end_s => 0.0,
                        _ if time_s >= end_s + taper_s => 1.0,
                        _ => ramp(time_s, end_s, end_s + taper_s),
                    };
                    let traveltime_s = (time_s - self.fired_s).max(0.0);
                    let gain = if power == 0.0 { 1.0 } else { traveltime_s.powf(power) };
                    *value = (f64::from(*value) * scale * muted * gain) as f32;
                }
            },
        );
    }
}

fn balance(trace: &mut [f32]) {
    let energy: f64 = trace.iter().map(|&value| f64::from(value).powi(2)).sum();
    if energy > 0.0 {
        scale(trace, (trace.len() as f64 / energy).sqrt());
    }
}

/// Averages the slowness, which keeps traveltimes, under a triangle that reaches `radius_m` to
/// either side. It works in place.
pub fn smooth_slowness(velocity: &mut Volume, radius_m: f64) {
    velocity.values.par_iter_mut().for_each(|value| *value = value.recip());
    velocity.smooth(radius_m);
    velocity.values.par_iter_mut().for_each(|value| *value = value.recip());
}
