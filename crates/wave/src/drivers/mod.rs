//! The algorithms, written once for every equation and back end.

mod born;
mod halos;
mod imaging;
mod modelling;
mod propagator;
mod sampling;
mod scratch_file;
mod snapshots;
mod source_store;
mod time_loop;

pub use imaging::{Correlation, ForwardState};
pub use propagator::{Options, Propagator};
pub use sampling::{Profile, SteppingLimit};
