//! Finds the quantiser step that spends an error budget, by trying steps on a sample of blocks.
//!
//! This only aims. The encoder measures every block, and mends an overshoot.

use crate::block::{BlockCoder, ErrorGoal};
use crate::block_stats::BlockStats;
use crate::tiling::{Setting, Tiling};
use rayon::prelude::*;

const MOST_TRIALS: usize = 8;

pub fn step_for(budget: f64, values: &[f32], tiling: &Tiling, block_stats: &[BlockStats]) -> f64 {
    let mut live: Vec<LiveBlock> = (0..block_stats.len())
        .filter(|&index| block_stats[index].energy > 0.0)
        .map(|index| {
            let samples = tiling.block(index).samples() as f64;
            LiveBlock { index, samples, power: block_stats[index].energy / samples }
        })
        .collect();
    live.sort_by(|a, b| a.power.total_cmp(&b.power));
    let Some(noise_power) = water_level(&live, budget) else { return 0.0 };

    let (sample_size, close_enough, aim) = match tiling.setting {
        Setting::Small => ((live.len() / 8).clamp(10, 64), 1.1, 0.99 * budget),
        _ => ((live.len() / 16).clamp(8, 96), 1.3, 0.98 * budget),
    };
    let sample = sample(&live, noise_power, sample_size);
    let excess_at = |step: f64| {
        let error_of = |&(index, weight): &(usize, f64)| {
            let mut coder = BlockCoder::new(tiling);
            weight * coder.encode(values, index, block_stats[index], ErrorGoal::Step(step), None)
        };
        let errors: Vec<f64> = sample.par_iter().map(error_of).collect();
        (errors.iter().sum::<f64>() / aim).clamp(1.0 / 16.0, 16.0)
    };

    // Rounding leaves step² / 12 a coefficient, and less where many are zero: the error grows with a
    // power of the step between 1 and 2, which the trials refine.
    let (mut step, mut exponent) = ((16.0 * noise_power).sqrt(), 1.6);
    let mut earlier: Option<(f64, f64)> = None;
    for _ in 0..MOST_TRIALS {
        let excess = excess_at(step);
        if let Some((earlier_step, earlier_excess)) = earlier {
            exponent =
                ((excess / earlier_excess).ln() / (step / earlier_step).ln()).clamp(1.0, 2.0);
        }
        earlier = Some((step, excess));
        step /= excess.powf(1.0 / exponent);
        if excess.max(1.0 / excess) < close_enough {
            break;
        }
    }
    step
}

/// A block that is not all zero.
struct LiveBlock {
    index: usize,
    samples: f64,
    power: f64,
}

/// The error power that spends the budget if each block suffers that or, if weaker, is dropped.
fn water_level(weakest_first: &[LiveBlock], mut budget: f64) -> Option<f64> {
    let mut samples: f64 = weakest_first.iter().map(|block| block.samples).sum();
    for block in weakest_first {
        if block.power * samples >= budget {
            return Some(budget / samples).filter(|&level| level > 0.0);
        }
        budget -= block.power * block.samples;
        samples -= block.samples;
    }
    None
}

/// Blocks of every strength, each with the weight by which its error stands for the array's.
fn sample(weakest_first: &[LiveBlock], noise_power: f64, size: usize) -> Vec<(usize, f64)> {
    if weakest_first.len() <= size {
        return weakest_first.iter().map(|block| (block.index, 1.0)).collect();
    }
    let expected_error = |block: &LiveBlock| block.power.min(noise_power) * block.samples;
    let interval = weakest_first.iter().map(expected_error).sum::<f64>() / size as f64;
    let mut position: f64 = 0.5;
    let pick = |block: &LiveBlock| {
        let (start, length) = (position, expected_error(block) / interval);
        position += length;
        let hits = position.floor() - start.floor();
        (hits > 0.0).then(|| (block.index, hits / length))
    };
    weakest_first.iter().filter_map(pick).collect()
}
