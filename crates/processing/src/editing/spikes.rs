//! Spikes, bursts and noisy traces: amplitudes that few neighbours come near to at about that time.

use super::{Edit, Fault, Neighbour};
use crate::statistics::{median, quantile};
use echolith_grid::Gather;
use echolith_imaging::{peak_of, ramp};
use rayon::prelude::*;

/// A spike begins and ends at these multiples of its neighbours' peaks.
const SPIKE: f32 = 6.0;
const SPIKE_FLANK: f32 = 2.0;
/// A trace is noisy if over half its length is this much louder than its neighbours, or this much
/// louder than three quarters of the shot.
const NOISY: f32 = 3.0;
const NOISY_IN_SHOT: f64 = 8.0;
/// With too few neighbours, a spike is a sample this much above those around it.
const LONE_SPIKE: f32 = 50.0;
const FEWEST_NEIGHBOURS: usize = 3;
pub(super) const MOST_BLOCKS: usize = 250;
/// For so many periods after the direct wave, a trace near the source may be far louder than others.
const NEAR_FIELD_PERIODS: f64 = 6.0;

/// The peak of each trace in blocks of about a period.
struct BlockPeaks<'a> {
    gather: &'a Gather,
    block: usize,
    blocks: Vec<Vec<f32>>,
    /// Each trace's amplitude that is too small beside its events to matter.
    slight: Vec<f64>,
    slowest_m_s: f64,
}

impl BlockPeaks<'_> {
    /// Whether fewer than a third of the neighbours reach `1 / times` of a block's peak.
    fn stands_out(
        &self,
        own: usize,
        at: usize,
        others: &[Neighbour],
        least: f32,
        times: f32,
    ) -> bool {
        let wanted = self.blocks[own][at] / times - least;
        if wanted <= 0.0 {
            return false;
        }
        let block_s = self.block as f64 * self.gather.interval_s;
        let own_m = self.gather.distance_m(own).max(0.05 * self.slowest_m_s * block_s);
        let is_early = self.gather.starts_s[own] + at as f64 * block_s
            < own_m / self.slowest_m_s + NEAR_FIELD_PERIODS * block_s;
        let supports = |other: &&Neighbour| {
            let spreading =
                if is_early { self.gather.distance_m(other.trace) / own_m } else { 1.0 };
            let wanted = wanted / spreading.max(1.0).powi(2) as f32;
            let reach = (other.most_lag / self.block as f64) as usize + 2;
            let blocks = &self.blocks[other.trace];
            let around = &blocks[at.saturating_sub(reach)..blocks.len().min(at + reach + 1)];
            around.iter().any(|&peak| peak >= wanted)
        };
        others.iter().filter(supports).nth(others.len().div_ceil(3) - 1).is_none()
    }

    /// The blocks to cut out, or None if the whole trace is noise.
    fn judge(&self, own: usize, others: &[Neighbour]) -> Option<Vec<bool>> {
        let least = median(others.iter().map(|other| self.slight[other.trace])) as f32;
        let stands_out = |at, times| self.stands_out(own, at, others, least, times);
        let count = self.blocks[own].len();
        let loud: Vec<_> = (0..count).filter(|&at| stands_out(at, NOISY)).collect();
        if 2 * loud.len() > count {
            return None;
        }
        let mut cut = vec![false; count];
        for &at in loud.iter().filter(|&&at| stands_out(at, SPIKE)) {
            let is_flank = |at: &usize| stands_out(*at, SPIKE_FLANK);
            let first = (0..at).rev().take_while(is_flank).last().unwrap_or(at);
            let last = (at..count).take_while(is_flank).last().unwrap_or(at);
            cut[first..=last].fill(true);
        }
        Some(cut)
    }
}

pub(super) fn remove(
    gather: &mut Gather,
    neighbours: &[Vec<Neighbour>],
    period: f64,
    slowest_m_s: f64,
) -> Vec<Edit> {
    let samples = gather.traces.samples;
    let block = (period as usize).max(samples.div_ceil(MOST_BLOCKS));
    let traces = gather.traces.values.par_chunks(samples);
    let blocks: Vec<Vec<f32>> =
        traces.map(|trace| trace.chunks(block).map(peak_of).collect()).collect();
    let at_share = |share| -> Vec<f64> {
        blocks.iter().map(|own| quantile(own.iter().map(|&peak| peak.into()), share)).collect()
    };
    let (levels, events, tops) = (at_share(0.5), at_share(0.9), at_share(1.0));
    let slight = events.iter().zip(&tops).map(|(event, top)| (0.2 * event).max(1e-3 * top));
    let of_most = |values: &[f64]| {
        let live = values.iter().zip(neighbours).filter(|(_, others)| !others.is_empty());
        quantile(live.map(|(value, _)| *value), 0.75)
    };
    let noisy_level = (NOISY_IN_SHOT * of_most(&levels)).max(0.3 * of_most(&tops));
    let near_field_m = slowest_m_s * period * gather.interval_s;
    let peaks = BlockPeaks { gather, block, blocks, slight: slight.collect(), slowest_m_s };
    let judge = |(own, others): (usize, &Vec<Neighbour>)| match others.len() {
        ..FEWEST_NEIGHBOURS => Some(lone_spikes(gather.traces.trace(own), block)),
        _ if levels[own] > noisy_level && gather.distance_m(own) > near_field_m => None,
        _ => peaks.judge(own, others),
    };
    let verdicts: Vec<_> = neighbours.par_iter().enumerate().map(judge).collect();

    let correct = |(own, (trace, verdict)): (usize, (&mut [f32], Option<Vec<bool>>))| {
        let fault = match verdict {
            None => {
                trace.fill(0.0);
                Fault::NoisyTrace
            }
            Some(cut) if cut.contains(&true) => {
                cut_out(trace, &cut, block);
                Fault::Spike
            }
            Some(_) => return None,
        };
        Some(Edit { fault, trace: Some(own) })
    };
    gather.traces.iter_mut().zip(verdicts).enumerate().filter_map(correct).collect()
}

/// The blocks with a sample so far above those around it that no recording filter could have passed it.
fn lone_spikes(trace: &[f32], block: usize) -> Vec<bool> {
    let typical = median(trace.chunks(block).map(|samples| peak_of(samples).into())) as f32;
    let is_spike = |at: usize| {
        let before = &trace[at.saturating_sub(block + 2)..at.saturating_sub(2)];
        let after = &trace[trace.len().min(at + 3)..trace.len().min(at + block + 3)];
        trace[at].abs() > LONE_SPIKE * peak_of(before).max(peak_of(after))
    };
    let has_spike = |first: usize| {
        let mut own = first..trace.len().min(first + block);
        own.any(|at| trace[at].abs() > LONE_SPIKE * typical && is_spike(at))
    };
    (0..trace.len()).step_by(block).map(has_spike).collect()
}

/// Zeroes blocks, and fades over half a block to either side.
fn cut_out(trace: &mut [f32], cut: &[bool], block: usize) {
    for first in (0..cut.len()).filter(|&at| cut[at]).map(|at| at * block) {
        let around = trace.iter_mut().enumerate().take(first + 2 * block);
        for (at, value) in around.skip(first.saturating_sub(block)) {
            let outside = first.saturating_sub(at).max((at + 1).saturating_sub(first + block));
            *value *= ramp(outside as f64, 0.0, block as f64 / 2.0) as f32;
        }
    }
}
