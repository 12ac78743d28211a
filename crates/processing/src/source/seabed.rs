//! The seabed's reflection: the first event after the direct wave on the nearest traces.
//!
//! It left the guns and reached the cable nearly upright, as all that is imaged did. The direct wave
//! runs along the arrays, which filter it differently.

use super::direct::DirectWave;
use super::spectrum::{Sampling, Spectrum};
use super::trace::NearTrace;
use crate::statistics::{RobustLine, correlation, median, running_power};
use crate::water::RecordedSeabed;
use echolith_grid::dot;
use echolith_imaging::ramp;
use rayon::prelude::*;

/// The waveform comes from this many of each shot's nearest traces. All show the moveout.
const TRACES_A_SHOT: usize = 6;
/// The moveout is the water's if it gives that speed within this share.
const SPEED_TOLERANCE: f64 = 0.05;
/// The reflection has this share of the strongest later amplitude, once spreading is undone.
const LEAST_SHARE: f64 = 0.15;
/// The reflection's window, in periods from its strongest part, and how long each end fades.
const WAVEFORM: [f64; 2] = [-2.5, 2.5];
const FADE: f64 = 1.0;
const LEAST_COHERENCE: f64 = 0.7;

pub struct Seabed {
    /// Traces without their direct wave, each with the record time of the reflection's strongest part.
    picks: Vec<(NearTrace, f64)>,
    /// For each shot, the offsets and times of all its picks.
    moveouts: Vec<Vec<[f64; 2]>>,
    /// The offset and time at which the direct wave is typically over on a shot's nearest trace.
    direct_ends: [f64; 2],
    /// The mean waveform, whose first sample lies `start_s` from that time.
    start_s: f64,
    values: Vec<f32>,
    pub coherence: f64,
}

/// A trace after its direct wave.
struct LateTrace {
    trace: NearTrace,
    /// Its place among the shot's traces, the nearest first.
    rank: usize,
    after_s: f64,
    first: usize,
    /// The running power, from sample `first` on.
    powers: Vec<f64>,
}

impl LateTrace {
    fn of(mut trace: NearTrace, rank: usize, direct: &DirectWave, period: f64) -> Self {
        let after_s = direct.subtract_from(&mut trace);
        let first = ((after_s - trace.start_s) / trace.interval_s) as usize;
        let mut powers = running_power(&trace.values, (period / 2.0) as usize);
        powers.drain(..first.min(powers.len()));
        Self { trace, rank, after_s, first, powers }
    }

    /// The powers with spreading undone.
    fn gained(&self) -> impl Iterator<Item = f64> {
        let times_s = (self.first..).map(|at| self.trace.time_s(at));
        self.powers.iter().zip(times_s).map(|(power, time_s)| power * time_s * time_s)
    }

    fn strongest(&self) -> f64 {
        self.gained().fold(0.0, f64::max)
    }

    /// The time of the first event. `usual` is the median of all traces' strongest, so that a bright
    /// body under some shots, such as salt, does not hide their seabed.
    fn pick(&self, usual: f64, period: f64) -> Option<f64> {
        let least = LEAST_SHARE.powi(2) * self.strongest().min(usual);
        // What is already there when the direct wave ends cannot be told from it.
        let first = self.gained().position(|power| power > least).filter(|&first| first > 0)?;
        let event = first..self.powers.len().min(first + (2.5 * period) as usize);
        let strongest = event.max_by(|&a, &b| self.powers[a].total_cmp(&self.powers[b]))?;
        Some(self.trace.time_s(self.first + strongest))
    }
}

impl Seabed {
    pub fn find(traces: &[NearTrace], direct: &DirectWave, period_s: f64) -> Option<Self> {
        let period = period_s / traces.first()?.interval_s;
        let nearest_first = |shot: &[NearTrace]| -> Vec<LateTrace> {
            let mut nearest = shot.to_vec();
            nearest.sort_by(|a, b| a.offset_m().total_cmp(&b.offset_m()));
            let ranked = nearest.into_iter().enumerate();
            ranked.map(|(rank, trace)| LateTrace::of(trace, rank, direct, period)).collect()
        };
        let shots: Vec<_> =
            traces.par_chunk_by(|a, b| a.shot == b.shot).map(nearest_first).collect();
        let near = || shots.iter().flatten().filter(|later| later.rank < TRACES_A_SHOT);
        let (tried, usual) = (near().count(), median(near().map(LateTrace::strongest)));
        let ends: Vec<_> =
            shots.iter().map(|shot| [shot[0].trace.offset_m(), shot[0].after_s]).collect();
        let (mut picks, mut moveouts) = (Vec::new(), Vec::new());
        for shot in shots {
            let mut moveout = Vec::new();
            for later in shot {
                let Some(time_s) = later.pick(usual, period) else { continue };
                moveout.push([later.trace.offset_m(), time_s]);
                picks.extend((later.rank < TRACES_A_SHOT).then_some((later.trace, time_s)));
            }
            moveouts.push(moveout);
        }
        let direct_ends = [0, 1].map(|i| median(ends.iter().map(|end| end[i])));
        if 2 * picks.len() <= tried {
            return None;
        }
        let (start_s, samples) =
            (WAVEFORM[0] * period_s, ((WAVEFORM[1] - WAVEFORM[0]) * period) as usize);
        let window = |trace: &NearTrace, time_s: f64| {
            let mut window = trace.window(time_s + start_s, samples);
            for (at, value) in window.iter_mut().enumerate() {
                *value *= ramp(at.min(samples - at) as f64, 0.0, FADE * period) as f32;
            }
            window
        };
        let mut values = window(&picks[picks.len() / 2].0, picks[picks.len() / 2].1);
        for lag_step in [0.1, 0.02] {
            let mut sums = vec![0.0; samples];
            for (trace, time_s) in &mut picks {
                let times_s = (-8..=8).map(|step| *time_s + f64::from(step) * lag_step * period_s);
                let matches =
                    times_s.map(|time_s| (time_s, correlation(&window(trace, time_s), &values)));
                *time_s = matches.max_by(|a, b| a.1.total_cmp(&b.1))?.0;
                let own = window(trace, *time_s);
                let norm = dot(&own, &own).sqrt().max(f64::MIN_POSITIVE);
                sums.iter_mut()
                    .zip(own)
                    .for_each(|(sum, value)| *sum += (f64::from(value) / norm) as f32);
            }
            values = sums;
        }
        let similarity =
            |(trace, time_s): &(NearTrace, f64)| correlation(&window(trace, *time_s), &values);
        let coherence = median(picks.iter().map(similarity));
        picks.retain(|pick| similarity(pick) > LEAST_COHERENCE);
        (coherence > LEAST_COHERENCE).then_some(Self {
            picks,
            moveouts,
            direct_ends,
            start_s,
            values,
            coherence,
        })
    }

    pub fn traces(&self) -> usize {
        self.picks.len()
    }

    /// The spectrum of the mean waveform, with time counted from the picks.
    pub fn waveform(&self, sampling: Sampling) -> Spectrum {
        sampling.analyse(self.start_s, self.values.iter().map(|&value| value.into()))
    }

    /// A pick lies `late_s` after the reflection's traveltime from stations at `stations_m`.
    pub fn locate(&self, late_s: f64, stations_m: f64, speed_m_s: f64) -> RecordedSeabed {
        let depth_m = |[offset_m, time_s]: [f64; 2]| {
            let down_and_up = ((time_s - late_s) * speed_m_s).powi(2) - offset_m.powi(2);
            stations_m + down_and_up.max(0.0).sqrt() / 2.0
        };
        let point = |(trace, time_s): &(NearTrace, f64)| {
            let [x, y] = [0, 1].map(|axis| trace.source_m[axis].midpoint(trace.receiver_m[axis]));
            [x, y, depth_m([trace.offset_m(), *time_s])]
        };
        let shots = self.picks.chunk_by(|a, b| a.0.shot == b.0.shot);
        let points =
            shots.map(|shot| [0, 1, 2].map(|a| median(shot.iter().map(|it| point(it)[a]))));
        let slowness = |moveout: &Vec<[f64; 2]>| {
            let squared = moveout
                .iter()
                .map(|[offset_m, time_s]| [offset_m.powi(2), (time_s - late_s).powi(2)]);
            Some(RobustLine::through(&squared.collect::<Vec<_>>())?.slope.max(0.0).sqrt())
        };
        let slowness = median(self.moveouts.iter().filter_map(slowness));
        RecordedSeabed {
            points_m: points.collect(),
            hidden_above_m: depth_m(self.direct_ends),
            has_water_moveout: (slowness * speed_m_s - 1.0).abs() < SPEED_TOLERANCE,
        }
    }
}
