//! Wave propagation on a regular grid.
//!
//! Internal to echolith, with no stable interface. A [`Shot`] is one discrete problem of some
//! [`Equation`], and a [`Propagator`] solves it. The time loops, storage and imaging conditions are
//! in `drivers/`; they hand runs of steps to a [`Backend`]. [`mod@reference`] is the plainest one,
//! and every other must pass [`conformance`] against it.

mod active_region;
pub mod backend;
pub mod conformance;
pub mod cpml;
pub mod cpu;
mod drivers;
pub mod equation;
mod error;
mod first_arrivals;
mod host_codec;
mod imaged_layers;
mod medium;
mod memory;
pub mod reference;
mod saved_boundary;
pub mod scheme;
mod shot;
mod size;
mod slab;
mod station;
mod storage;
pub mod stretch;
mod team;

pub use active_region::{ActiveLevels, ActiveRegion};
pub use backend::Backend;
pub use cpml::{LayerImaging, Layers, Thickness};
pub use drivers::{Correlation, ForwardState, Options, Profile, Propagator, SteppingLimit};
pub use equation::{Equation, Parameter};
pub use error::Error;
pub use medium::Medium;
pub use memory::{ArrayBytes, Needs};
pub use shot::{ColumnPair, Shot};
pub use size::Size;
pub use slab::Slab;
pub use station::Station;
pub use storage::Storage;
pub use team::Team;
