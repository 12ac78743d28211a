//! The wave back end on a GPU. Runs are only queued; the host waits for results, and for the sizes
//! of compressed snapshots.

mod backend;
mod benchmark;
mod boxes;
mod check;
mod codec;
mod compressed;
mod cpml;
mod kernels;
mod layout;
mod stations;
mod tuning;
mod wavefield;
mod workspace;

pub use backend::{Cuda, Options, programs};
pub(crate) use backend::{RESERVE_BYTES, try_kernel};
pub use benchmark::RoundTrip;
pub use tuning::Tuning;
