//! Measures a cluster, and runs collectives on it.
//!
//! Internal to echolith, with no stable interface. All ranks work in step: each makes the same
//! calls, and learns every result, so all take the same decisions. Unlike the farm, nothing here
//! survives the loss of a rank.

mod benchmark;
mod collectives;
mod fft;
mod groups;
mod host;
mod levels;
mod network;
mod recursive;
mod transfers;

pub use benchmark::{Benchmark, Candidate, Collective, run_benchmarks};
pub use fft::{Transform, check_transform};
pub use groups::Sample;
pub use host::{Processor, describe_hosts, machine, measure_memory};
pub use network::{Measurements, measure_network};

const FLOAT: usize = size_of::<f32>();

/// The upper one of an even number, and zero of none.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
