//! Ground roll, and other noise that crosses the spread more slowly than a reflection can.
//!
//! A reflection is about as strong a few wavelengths further along the spread, within the time that a
//! wave needs to get there. What is far stronger than that is turned down, in each of three bands, so
//! that reflections at other frequencies stay. Only envelopes are compared, so aliasing does no harm.

use crate::neighbours::StationTree;
use crate::statistics::{quantile, running_power, thinned};
use echolith_grid::{Gather, Traces, is_live, scale};
use echolith_imaging::{filter_traces, peak_of, ramp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The traces to compare with lie these many wavelengths further from the source.
const COMPARED_AT: [f64; 10] = [-6.0, -4.5, -3.0, -1.5, -0.9, 0.9, 1.5, 3.0, 4.5, 6.0];
/// At an offset within this many wavelengths, as across the source, ground roll comes at the same time.
const SAME_OFFSET: f64 = 0.6;
const FEWEST_COMPARED: usize = 2;
const PASSES: usize = 3;
/// A trace is turned down where it exceeds this multiple of the others' peaks.
const EXCESS: f64 = 1.5;
/// The flanks between the bands, in multiples of the dominant frequency.
const FLANKS: [[f64; 2]; 2] = [[0.5, 0.8], [0.9, 1.4]];
const BANDS: usize = FLANKS.len() + 1;
/// About this many samples are split into bands at a time.
const GROUP_SAMPLES: usize = 1 << 20;

/// Reverberations last so many periods to either side, at this many times the gather's median level.
const REVERBERATION_PERIODS: f64 = 4.0;
const REVERBERATION_EXCESS: f64 = 1.5;

/// The period, speed and time zero of the direct wave, which tell reflections from slower waves.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DirectArrival {
    pub period_s: f64,
    /// The speed of waves near the stations.
    pub speed_m_s: f64,
    /// Record time from which traveltimes count.
    pub fired_s: f64,
}

pub fn suppress(gather: &mut Gather, arrival: DirectArrival) {
    let (count, samples) = (gather.traces.count(), gather.traces.samples);
    let block = block_samples(arrival.period_s, gather.interval_s);
    let group = GROUP_SAMPLES.div_ceil(samples);
    let groups = (0..count).step_by(group).map(|first| first..count.min(first + group));
    let mut gains = [(); BANDS].map(|()| Traces::zeros(count, samples.div_ceil(block)));
    let mut latest = None;
    for traces in groups.clone() {
        drop(latest.take());
        let bands = latest.insert(split_into_bands(gather, traces.clone(), arrival));
        for (band, peaks) in bands.iter().zip(&mut gains) {
            for (own, trace) in traces.clone().zip(band.iter()) {
                find_peaks(gather, own, trace, arrival, peaks.trace_mut(own));
            }
        }
    }
    let (compared, block_s) = (compared_traces(gather, arrival), block as f64 * gather.interval_s);
    gains.iter_mut().for_each(|peaks| peaks_to_gains(peaks, &compared, block_s));
    // The last group's bands are still at hand, so most shots are filtered only once.
    for traces in groups.rev() {
        let bands =
            latest.take().unwrap_or_else(|| split_into_bands(gather, traces.clone(), arrival));
        let sums = &mut gather.traces.values[traces.start * samples..traces.end * samples];
        sums.par_chunks_mut(samples).enumerate().for_each(|(index, sum)| {
            sum.fill(0.0);
            for (band, gains) in bands.iter().zip(&gains) {
                add_gained(sum, band.trace(index), gains.trace(traces.start + index), block);
            }
        });
    }
}

/// The most that [`suppress`] holds for a gather, apart from the neighbours of its traces.
pub fn working_bytes(traces: usize, samples: usize, period_s: f64, interval_s: f64) -> usize {
    let blocks = traces * samples.div_ceil(block_samples(period_s, interval_s));
    let group = (traces * samples).min(GROUP_SAMPLES + samples);
    size_of::<f32>() * (BANDS * group + (BANDS + 2) * blocks)
}

/// Envelopes are taken in blocks of a period.
fn block_samples(period_s: f64, interval_s: f64) -> usize {
    ((period_s / interval_s) as usize).max(2)
}

/// The low, middle and high band of some traces, which add up to them.
fn split_into_bands(
    gather: &Gather,
    traces: Range<usize>,
    arrival: DirectArrival,
) -> [Traces; BANDS] {
    let Traces { samples, ref values } = gather.traces;
    let values = values[traces.start * samples..traces.end * samples].to_vec();
    let mut rest = Traces { samples, values };
    let [low, middle] = FLANKS.map(|[whole, none]| {
        let mut band = rest.clone();
        let low_pass = |hz: f64| ramp(hz * arrival.period_s, none, whole).into();
        filter_traces(&mut band, gather.interval_s, low_pass);
        rest.values.iter_mut().zip(&band.values).for_each(|(rest, taken)| *rest -= taken);
        band
    });
    [low, middle, rest]
}

/// Gives each trace the same strength after its direct wave.
pub fn balance(gather: &mut Gather, arrival: DirectArrival) {
    let first = |own: usize| {
        let direct_s = gather.distance_m(own) / arrival.speed_m_s + arrival.period_s;
        ((arrival.fired_s + direct_s - gather.starts_s[own]) / gather.interval_s) as usize
    };
    let firsts: Vec<_> = (0..gather.traces.count()).map(first).collect();
    for (trace, first) in gather.traces.iter_mut().zip(firsts) {
        let peak = peak_of(trace.get(first..).unwrap_or_default());
        scale(trace, if peak > 0.0 { f64::from(peak).recip() } else { 1.0 });
    }
}

/// Turns down long stretches that are much louder than most of a gather whose gain is even. They are
/// reverberations of the near surface, which fill the traces near the source at all speeds.
pub fn limit_reverberations(gather: &mut Gather, period_s: f64) {
    let half = ((REVERBERATION_PERIODS * period_s / gather.interval_s) as usize).max(1);
    let levels = |trace: &[f32]| -> Vec<f64> {
        // The mute's zeros do not count.
        let first = trace.iter().position(|&value| value != 0.0).unwrap_or(trace.len());
        running_power(&trace[first..], half)
            .into_iter()
            .map(|power| power.max(0.0).sqrt())
            .collect()
    };
    let some =
        thinned(gather.traces.iter(), 200).flat_map(|it| levels(it).into_iter().step_by(half));
    let ceiling = REVERBERATION_EXCESS * quantile(some, 0.5);
    gather.traces.values.par_chunks_mut(gather.traces.samples).for_each(|trace| {
        let levels = levels(trace);
        let loud = trace.iter_mut().rev().zip(levels.iter().rev()).filter(|(_, it)| **it > ceiling);
        loud.for_each(|(value, level)| *value *= (ceiling / level) as f32);
    });
}

/// The traces that each is compared with, and the time that a reflection may take to each of them.
fn compared_traces(gather: &Gather, arrival: DirectArrival) -> Vec<Vec<(usize, f64)>> {
    let receivers = gather.receivers_m.iter().copied().zip(0..);
    let tree = StationTree::of(receivers.filter(|&(_, own)| is_live(gather.traces.trace(own))));
    let wavelength_m = arrival.speed_m_s * arrival.period_s;
    let around = |own: usize| {
        let (at_m, offset_m) = (gather.receivers_m[own], gather.offset_m(own));
        let away = match offset_m > 0.0 {
            true => [0, 1].map(|axis| (at_m[axis] - gather.source_m[axis]) / offset_m),
            false => [1.0, 0.0],
        };
        let mut others = Vec::new();
        for along_m in COMPARED_AT.map(|wavelengths| wavelengths * wavelength_m) {
            let place_m = [at_m[0] + along_m * away[0], at_m[1] + along_m * away[1], at_m[2]];
            let mut nearest = tree.nearest(place_m, 3).map(|(other, _)| other);
            others.extend(nearest.find(|other| !others.contains(other)));
        }
        others.retain(|&other| {
            (gather.offset_m(other) - offset_m).abs() > SAME_OFFSET * wavelength_m
        });
        let lag_s = |other: usize| {
            echolith_grid::distance_m(at_m, gather.receivers_m[other]) / arrival.speed_m_s
                + (gather.starts_s[other] - gather.starts_s[own]).abs()
        };
        others.into_iter().map(|other| (other, lag_s(other))).collect()
    };
    (0..gather.traces.count()).into_par_iter().map(around).collect()
}

/// The peak of each block of one band of trace `own`, with spreading undone. It stays zero until the
/// direct wave has passed.
fn find_peaks(
    gather: &Gather,
    own: usize,
    band: &[f32],
    arrival: DirectArrival,
    peaks: &mut [f32],
) {
    let block = block_samples(arrival.period_s, gather.interval_s);
    let block_s = block as f64 * gather.interval_s;
    let direct_s = gather.distance_m(own) / arrival.speed_m_s + arrival.period_s;
    for ((peak, samples), at) in peaks.iter_mut().zip(band.chunks(block)).zip(0..) {
        let time_s = gather.starts_s[own] + f64::from(at) * block_s - arrival.fired_s;
        if time_s > direct_s {
            *peak = time_s as f32 * peak_of(samples);
        }
    }
}

/// Replaces each peak by the gain that brings it down to those of the traces compared with.
fn peaks_to_gains(peaks: &mut Traces, compared: &[Vec<(usize, f64)>], block_s: f64) {
    let blocks = peaks.samples;
    // The traces compared with may hold ground roll too, so each pass compares with what the last left.
    let mut left = peaks.clone();
    for _ in 0..PASSES {
        let ceiling = |own: usize, at: usize| {
            let around = compared[own].iter().map(|&(other, lag_s)| {
                let reach = (lag_s / block_s) as usize + 1;
                let near = left.trace(other).iter().take(at + reach + 1);
                near.skip(at.saturating_sub(reach)).fold(0.0, |most: f64, &it| most.max(it.into()))
            });
            let around: Vec<_> = around.filter(|&peak| peak > 0.0).collect();
            if around.len() >= FEWEST_COMPARED { EXCESS * quantile(around, 0.4) } else { f64::MAX }
        };
        let mut lowered = peaks.clone();
        lowered.values.par_chunks_mut(blocks).enumerate().for_each(|(own, peaks)| {
            for (at, peak) in peaks.iter_mut().enumerate().filter(|(_, peak)| **peak > 0.0) {
                let gain = (ceiling(own, at) / f64::from(*peak)).min(1.0).powi(2);
                // Zero would mean that the direct wave is still to come.
                *peak = (*peak * gain as f32).max(f32::from_bits(1));
            }
        });
        left = lowered;
    }
    for (peaks, left) in peaks.iter_mut().zip(left.iter()) {
        // Near the source, ground roll sets in with the direct wave, before it can be judged.
        let first = peaks.iter().position(|&peak| peak > 0.0).unwrap_or(0);
        peaks
            .iter_mut()
            .zip(left)
            .for_each(|(it, left)| *it = if *it > 0.0 { left / *it } else { 1.0 });
        let gain = peaks[first];
        peaks[..first].fill(gain);
    }
}

/// Adds `band` to `sums`, under a gain that is interpolated from those of its blocks.
fn add_gained(sums: &mut [f32], band: &[f32], gains: &[f32], block: usize) {
    // Each border takes the lower gain of its two blocks, so that no loud sample slips through.
    let border = |at: usize| gains[at.saturating_sub(1)].min(gains[at.min(gains.len() - 1)]);
    for (sample, (sum, value)) in sums.iter_mut().zip(band).enumerate() {
        let (at, share) = (sample / block, (sample % block) as f32 / block as f32);
        *sum += value * ((1.0 - share) * border(at) + share * border(at + 1));
    }
}
