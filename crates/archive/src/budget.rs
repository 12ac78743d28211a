//! Shares a file's error budget among its slabs.
//!
//! Bits go furthest when the error has the same power everywhere, except where the data is weaker
//! still and can be dropped. So each short run of samples adds the lesser of the two to its slab.

use crate::slab::{ErrorLimit, Slab};
use rayon::prelude::*;
use std::collections::BTreeMap;

const RUN_SAMPLES: usize = 256;
/// Cutting a power's bits here leaves four classes for each doubling.
const CLASS_SHIFT: u32 = 50;

#[derive(Clone, Copy, Default)]
struct Run {
    samples: f64,
    energy: f64,
}

/// Samples that are kept exactly count as zeros.
fn runs(slab: &Slab) -> Vec<Run> {
    let Slab { encoding, bytes, shape } = slab;
    let width = encoding.format.bytes();
    let run_of = |bytes: &[u8]| {
        let values = &mut [0.0; RUN_SAMPLES][..bytes.len() / width];
        encoding.format.decode_f64(encoding.order, bytes, values);
        let energy = values
            .iter()
            .filter(|&&value| encoding.can_code(value))
            .map(|value| value * value)
            .sum();
        Run { samples: values.len() as f64, energy }
    };
    let traces = bytes.par_chunks(encoding.bytes_of([1, 1, shape[2]]));
    traces
        .flat_map_iter(|trace| {
            trace[encoding.header_bytes..].chunks(RUN_SAMPLES * width).map(run_of)
        })
        .collect()
}

/// All runs of a file, summed in classes of similar power.
#[derive(Default)]
pub struct PowerHistogram(BTreeMap<u64, Run>);

impl PowerHistogram {
    pub fn include(&mut self, slab: &Slab) {
        for run in runs(slab) {
            let class =
                self.0.entry((run.energy / run.samples).to_bits() >> CLASS_SHIFT).or_default();
            class.samples += run.samples;
            class.energy += run.energy;
        }
    }

    pub fn budget(&self, snr_db: f64) -> ErrorBudget {
        let energy: f64 = self.0.values().map(|class| class.energy).sum();
        // The margin covers rounding in the sums.
        let total = energy * 10f64.powf(-snr_db / 10.0) * (1.0 - 1e-6);
        // At the edge of a class, the classes give exactly what the runs will add.
        let power_at = |class: u64| f64::from_bits(class << CLASS_SHIFT);
        let error_at = |class: u64| {
            let weaker: f64 = self.0.range(..class).map(|(_, sum)| sum.energy).sum();
            weaker
                + power_at(class) * self.0.range(class..).map(|(_, sum)| sum.samples).sum::<f64>()
        };
        let classes: Vec<u64> = (1..f64::MAX.to_bits() >> CLASS_SHIFT).collect();
        let class = classes.partition_point(|&class| error_at(class) < total) as u64 + 1;
        let factor = if total > 0.0 { total / error_at(class) } else { 0.0 };
        ErrorBudget { noise_power: power_at(class), factor }
    }
}

#[derive(Default)]
pub struct ErrorBudget {
    noise_power: f64,
    /// The factor that makes the slabs' shares add up to the whole.
    factor: f64,
}

impl ErrorBudget {
    pub fn share_of(&self, slab: &Slab) -> ErrorLimit {
        let runs = runs(slab);
        let error: f64 =
            runs.iter().map(|run| run.energy.min(self.noise_power * run.samples)).sum();
        ErrorLimit::Total {
            squared_error: self.factor * error,
            energy: runs.iter().map(|run| run.energy).sum(),
        }
    }
}
