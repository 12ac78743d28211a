//! The direct wave: the first event that lines up along a straight moveout, in all shots alike.
//!
//! Its intercept is time zero, whatever the error of the model's speed. Its decay with distance r tells
//! how it spread: as r^−½ from a line source and r^−1 from a point, and by one more power under a sea
//! surface, whose ghost nearly cancels it and leaves its derivative.

use super::spectrum::{Sampling, Spectrum, line_source};
use super::trace::NearTrace;
use crate::statistics::{RobustLine, correlation, median, quantile, running_power, thinned};
use echolith_grid::dot;
use echolith_imaging::{peak_of, ramp};
use rayon::prelude::*;
use realfft::num_complex::Complex64;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;
use std::ops::Range;

/// The window in which the wave is looked for, in periods from its predicted arrival.
const SEARCHED: [f64; 2] = [-6.0, 24.0];
/// The window that holds the wave and its bubble, in periods from its first coherent part.
const WAVEFORM: [f64; 2] = [-3.0, 13.0];
/// Traces are used from this many wavelengths, over this many more.
const NEAREST: f64 = 0.3;
const USED_RANGE: f64 = 3.0;
/// With less moveout than this, in periods, a reflection would line up as well.
const LEAST_MOVEOUT: f64 = 0.75;
const FEWEST_DISTANCES: usize = 5;
const SCANNED_TRACES: usize = 64;
const MOST_BINS: usize = 24;
const LEAST_SEMBLANCE: f64 = 0.35;

/// The speeds and the path with which the direct wave is looked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DirectSearch {
    pub period_s: f64,
    /// The lowest and the highest speed to try.
    pub speeds_m_s: [f64; 2],
    /// The depth that a ghost would come from. If there is one, the wave arrives midway between the two.
    pub surface_m: f64,
    pub has_ghost: bool,
}

pub struct DirectWave {
    pub(super) search: DirectSearch,
    pub speed_m_s: f64,
    /// The mean waveform, whose first sample lies `start_s` after the arrival.
    pub(super) start_s: f64,
    pub(super) values: Vec<f32>,
    /// The samples of its main pulse.
    pub(super) pulse: Range<usize>,
    /// The median correlation of a trace's pulse with that.
    pub coherence: f64,
    /// The correlation of the nearer traces' pulse with the further ones'.
    pub steadiness: f64,
    /// The traces used, the nearest first.
    pub(super) used: Vec<UsedTrace>,
}

pub(super) struct UsedTrace {
    pub distance_m: f64,
    /// How much longer the path of its ghost is.
    further_m: f64,
    amplitude: f64,
}

impl DirectSearch {
    pub fn path_m(&self, trace: &NearTrace) -> f64 {
        let direct_m = trace.distance_m();
        if self.has_ghost {
            direct_m.midpoint(trace.ghost_path_m(self.surface_m))
        } else {
            direct_m
        }
    }

    /// The nearest traces in order of distance, if they have enough moveout.
    fn choose<'t>(&self, traces: &'t [NearTrace]) -> Option<Vec<&'t NearTrace>> {
        let wavelength_m = self.period_s * self.speeds_m_s[0].midpoint(self.speeds_m_s[1]);
        let mut chosen: Vec<_> =
            traces.iter().filter(|trace| trace.distance_m() > NEAREST * wavelength_m).collect();
        chosen.sort_by(|a, b| a.distance_m().total_cmp(&b.distance_m()));
        let mut distances_m: Vec<_> = chosen.iter().map(|trace| trace.distance_m()).collect();
        distances_m.dedup_by(|later, earlier| *later - *earlier < 0.05 * wavelength_m);
        let farthest_m = (distances_m.get(FEWEST_DISTANCES - 1).or(distances_m.get(2))?)
            .max(distances_m[0] + USED_RANGE * wavelength_m);
        chosen.retain(|trace| trace.distance_m() <= farthest_m + 0.05 * wavelength_m);
        let distance_at = |share| quantile(chosen.iter().map(|trace| trace.distance_m()), share);
        (distance_at(0.9) - distance_at(0.1) > LEAST_MOVEOUT * wavelength_m).then_some(chosen)
    }

    /// The semblance (Neidell and Taner, 1971) and the stack's power at each time after the arrival.
    fn semblance(&self, traces: &[&NearTrace], speed_m_s: f64) -> Vec<[f64; 2]> {
        let period = self.period_s / traces[0].interval_s;
        let (samples, half) = (((SEARCHED[1] - SEARCHED[0]) * period) as usize, period as usize);
        let (mut evened, mut stack) = (vec![0.0; samples], vec![0.0; samples]);
        for trace in traces {
            let from_s = self.path_m(trace) / speed_m_s + SEARCHED[0] * self.period_s;
            let (window, peak) = (trace.window(from_s, samples), f64::from(peak_of(&trace.values)));
            for (at, power) in running_power(&window, half).into_iter().enumerate() {
                let value = f64::from(window[at]) / traces.len() as f64;
                // A modeller's rounding errors line up too, but are faint.
                evened[at] += (value / (power.max(0.0).sqrt() + 1e-3 * peak)) as f32;
                stack[at] += (value / peak) as f32;
            }
        }
        let [semblances, powers] = [evened, stack].map(|sums| running_power(&sums, half));
        semblances.into_iter().zip(powers).map(Into::into).collect()
    }

    /// The speed, and the time after the arrival at which the traces first agree.
    fn scan(&self, traces: &[&NearTrace]) -> Option<(f64, f64)> {
        let traces: Vec<_> = thinned(traces.iter().copied(), SCANNED_TRACES).collect();
        let best = |[low, high]: [f64; 2], steps: u32| {
            let score = |step: u32| {
                let speed_m_s = low * (high / low).powf(f64::from(step) / f64::from(steps));
                let scores = self.semblance(&traces, speed_m_s).into_iter();
                (speed_m_s, scores.map(|[semblance, power]| semblance.powi(4) * power).sum::<f64>())
            };
            let scores: Vec<_> = (0..=steps).into_par_iter().map(score).collect();
            scores.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(low, |best| best.0)
        };
        let steps = ((self.speeds_m_s[1] / self.speeds_m_s[0]).ln() / 0.03).ceil().max(1.0);
        let rough_m_s = best(self.speeds_m_s, steps as u32);
        let speed_m_s = best([rough_m_s / 1.02, rough_m_s * 1.02], 16);
        let coherent = self.semblance(&traces, speed_m_s).into_iter();
        let coherent: Vec<_> = coherent
            .map(|[semblance, power]| power * f64::from(semblance > LEAST_SEMBLANCE))
            .collect();
        let strongest = coherent.iter().copied().fold(0.0, f64::max);
        let first = coherent.iter().position(|&power| power > 0.2 * strongest)?;
        Some((speed_m_s, SEARCHED[0] * self.period_s + first as f64 * traces[0].interval_s))
    }

    pub fn find(self, traces: &[NearTrace]) -> Option<DirectWave> {
        let chosen = self.choose(traces)?;
        let (speed_m_s, first_s) = self.scan(&chosen)?;
        let period = self.period_s / chosen[0].interval_s;
        let sample = |periods: f64| ((periods - WAVEFORM[0]) * period) as usize;
        let (start_s, pulse) = (first_s + WAVEFORM[0] * self.period_s, sample(0.0)..sample(2.5));
        let window = |trace: &&NearTrace| {
            trace.window(self.path_m(trace) / speed_m_s + start_s, sample(WAVEFORM[1]))
        };
        let windows: Vec<_> = chosen.iter().map(window).collect();
        let norm = |window: &[f32]| dot(&window[pulse.clone()], &window[pulse.clone()]).sqrt();
        let pilot = median_of(windows.iter().map(|window| (&window[..], norm(window))));
        let along_pilot = |window: &Vec<f32>| {
            dot(&window[pulse.clone()], &pilot[pulse.clone()]) / norm(&pilot).powi(2)
        };
        let similarity =
            |window: &Vec<f32>| correlation(&window[pulse.clone()], &pilot[pulse.clone()]);
        let coherence = median(windows.iter().map(similarity));
        // Something as strong before it would make it a later arrival.
        let earlier = |(trace, window): (&&NearTrace, &Vec<f32>)| {
            let before_s = self.path_m(trace) / speed_m_s + first_s - 0.5 * self.period_s;
            let before = ((before_s - trace.start_s) / trace.interval_s) as usize;
            let before = &trace.values[..before.min(trace.values.len())];
            f64::from(peak_of(before) / peak_of(&window[pulse.clone()]))
        };
        if median(chosen.iter().zip(&windows).map(earlier)) > 0.7 {
            return None;
        }

        let alike = chosen.iter().zip(&windows).filter(|(_, window)| similarity(window) > 0.3);
        let alike: Vec<_> =
            alike.map(|(trace, window)| (*trace, &window[..], along_pilot(window))).collect();
        if alike.len() < FEWEST_DISTANCES {
            return None;
        }
        // Traces at one distance share their reflections, so together they count as one.
        let span_m = alike[alike.len() - 1].0.distance_m() - alike[0].0.distance_m();
        let bin = |trace: &NearTrace| (trace.distance_m() / span_m * MOST_BINS as f64) as usize;
        let bins = alike.chunk_by(|a, b| bin(a.0) == bin(b.0));
        let bins: Vec<_> = bins.map(|bin| median_of(bin.iter().map(|it| (it.1, it.2)))).collect();
        let third =
            |bins: &[Vec<f32>]| median_of(bins.iter().map(|bin| (&bin[pulse.clone()], 1.0)));
        let count = bins.len().div_ceil(3);
        let steadiness = correlation(&third(&bins[..count]), &third(&bins[bins.len() - count..]));
        let values = common_part(&bins, (period / 2.0) as usize);
        let describe = |&(trace, _, amplitude): &(&NearTrace, _, f64)| {
            let further_m = trace.ghost_path_m(self.surface_m) - trace.distance_m();
            UsedTrace { distance_m: trace.distance_m(), further_m, amplitude }
        };
        let used = alike.iter().map(describe).collect();
        Some(DirectWave {
            search: self,
            speed_m_s,
            start_s,
            values,
            pulse,
            coherence,
            steadiness,
            used,
        })
    }
}

/// Sample by sample, of windows that are each divided by their number.
fn median_of<'a>(windows: impl Iterator<Item = (&'a [f32], f64)> + Clone) -> Vec<f32> {
    let samples = windows.clone().next().map_or(0, |(window, _)| window.len());
    let usable = windows.filter(|(_, by)| *by > 0.0);
    let at = |at: usize| median(usable.clone().map(|(window, by)| f64::from(window[at]) / by));
    (0..samples).map(|sample| at(sample) as f32).collect()
}

/// What the windows share. At each time those that stray least count most, as reflections spoil the
/// far ones first; and where even those disagree, nothing is kept.
fn common_part(windows: &[Vec<f32>], half: usize) -> Vec<f32> {
    let mut stack = median_of(windows.iter().map(|window| (&window[..], 1.0)));
    let mut noise = vec![0.0; stack.len()];
    for _ in 0..3 {
        let stray = |window: &Vec<f32>| {
            running_power(&window.iter().zip(&stack).map(|(a, b)| a - b).collect::<Vec<_>>(), half)
        };
        let strays: Vec<_> = windows.iter().map(stray).collect();
        for at in 0..stack.len() {
            noise[at] = quantile(strays.iter().map(|stray| stray[at]), 0.3).max(0.0) + 1e-12;
            let weights = strays.iter().map(|stray| 1.0 / (stray[at].max(0.0) + noise[at]));
            let weighted =
                weights.clone().zip(windows).map(|(by, window)| by * f64::from(window[at]));
            stack[at] = (weighted.sum::<f64>() / weights.sum::<f64>()) as f32;
        }
    }
    let kept = running_power(&stack, half).into_iter().zip(noise);
    let kept: Vec<_> =
        kept.map(|(power, noise)| ramp(power / noise, 0.7, 2.5).sqrt() as f32).collect();
    let length = stack.len();
    let fade = |at: usize| ramp(at.min(length - at) as f64, 0.0, 2.0 * half as f64);
    let smooth = running_power(&kept, half / 2);
    (0..length).map(|at| stack[at] * (smooth[at] * fade(at)) as f32).collect()
}

impl DirectWave {
    pub fn traces(&self) -> usize {
        self.used.len()
    }

    /// The power of distance by which it decays, and the scatter about that as a share.
    pub fn decay(&self) -> Option<(f64, f64)> {
        let points: Vec<_> =
            self.used.iter().map(|it| [it.distance_m, it.amplitude].map(f64::ln)).collect();
        RobustLine::through(&points).map(|line| (-line.slope, line.scatter))
    }

    /// How much a ghost would add to [`Self::decay`]. Stations on the surface stand for shallow ones.
    pub fn ghost_decay(&self) -> f64 {
        let below = self.used.iter().filter(|it| it.further_m > 0.0);
        let points: Vec<_> = below.map(|it| [it.distance_m, it.further_m].map(f64::ln)).collect();
        RobustLine::through(&points).map_or(1.0, |line| -line.slope)
    }

    /// How long after it a ghost would typically come.
    pub fn ghost_lag_s(&self) -> f64 {
        median(self.used.iter().map(|it| it.further_m / self.speed_m_s))
    }

    /// The source's own wavelet, in record time.
    pub fn source(&self, sampling: Sampling, is_point: bool) -> Spectrum {
        let spreading = if is_point { 1.0 } else { 0.5 };
        // The ghost is weaker for its longer path, so a little of the wave itself is left.
        let left = spreading * self.speed_m_s / median(self.used.iter().map(|it| it.distance_m));
        let recorded = sampling.analyse(self.start_s, self.values.iter().map(|&it| it.into()));
        recorded.map(|hz, value| {
            let ghost =
                if self.search.has_ghost { Complex64::new(left, TAU * hz) } else { 1.0.into() };
            if is_point || hz == 0.0 { value / ghost } else { value / ghost / line_source(hz) }
        })
    }

    /// Record time of the waveform's first sample on a trace.
    fn start_on(&self, trace: &NearTrace) -> f64 {
        self.search.path_m(trace) / self.speed_m_s + self.start_s
    }

    /// Takes as much of it from a trace as its pulse shows. Returns when that pulse is over.
    pub fn subtract_from(&self, trace: &mut NearTrace) -> f64 {
        let (start_s, pulse) = (self.start_on(trace), &self.values[self.pulse.clone()]);
        let window = trace.window(start_s, self.pulse.end);
        let amplitude = (dot(&window[self.pulse.clone()], pulse) / dot(pulse, pulse)) as f32;
        let own = NearTrace { start_s, values: self.values.clone(), ..trace.clone() };
        let moved = own.window(trace.start_s, trace.values.len());
        trace.values.iter_mut().zip(moved).for_each(|(value, wave)| *value -= amplitude * wave);
        start_s + self.pulse.end as f64 * trace.interval_s
    }
}
