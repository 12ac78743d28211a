//! Kirchhoff prestack migration in depth and time, one batch of traces at a time.
//!
//! Internal to echolith, with no stable interface. It knows nothing of files or ranks; what runs
//! in parallel does so on the current rayon pool.
//!
//! A trace's time, weight and anti-alias level are worked out on the nodes of a coarse
//! [`Lattice`] and interpolated from there to the image. A [`Summation`] does both.

mod batch;
mod chunk;
#[allow(unsafe_code)]
mod cpu;
mod eikonal;
mod filter;
mod lattice;
mod migration;
mod operator;
mod rms;
mod settings;
mod spacing;
mod summation;
mod sweeping;
mod tables;
mod weights;

pub use chunk::{Chunk, Rays, Station, Trace};
pub use cpu::Cpu;
pub use echolith_imaging::Gathers;
pub use eikonal::mean_slowness;
pub use lattice::Lattice;
pub use migration::Migrated;
pub use operator::{MemoryNeeds, Operator};
pub use rms::{deepest_time_s, rms_model, rms_velocity};
pub use settings::{Domain, Settings, StationExtent};
pub use spacing::spacing_m;
pub use summation::Summation;
pub use tables::Table;
pub use weights::{Taper, Weights};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the wavelet has no energy below propagation.max_hz, which is {max_hz}")]
    WaveletOutOfBand { max_hz: f64 },
    #[error("{what} would have {count:.1e} samples, and the limit is {limit:.0e}; {way_out}")]
    TooLarge { what: &'static str, count: f64, limit: f64, way_out: &'static str },
    #[error("a trace's stations lie outside the spread that the traveltimes were laid out for")]
    OutsideSpread,
    #[error("the result holds values that are not finite; are the amplitudes beyond about 1e30?")]
    NotFinite,
    #[error(transparent)]
    Model(#[from] echolith_imaging::Error),
    #[error("the migration was cancelled")]
    Cancelled,
    #[error("{0}")]
    Device(String),
}

fn ensure_at_most(
    count: f64,
    limit: f64,
    what: &'static str,
    way_out: &'static str,
) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { Err(Error::TooLarge { what, count, limit, way_out }) }
}
