//! Acoustic wave propagation on a regular grid.
//!
//! Internal to echolith, with no stable interface. A [`Shot`] describes one discrete problem, and
//! a [`Device`] opens a [`Propagator`] for it. [`reference`] states the arithmetic plainly; every
//! other back end must pass [`conformance`] against it.

mod absorber;
pub mod conformance;
pub mod cpu;
mod medium;
mod propagator;
mod reach;
pub mod reference;
pub mod scheme;
mod shell;
mod stations;
mod storage;

pub use absorber::{Absorber, Recursion};
pub use medium::Medium;
pub use propagator::{Correlation, Device, Error, Propagator, Shot, Size};
pub use reach::{Reach, Spans};
pub use shell::Shell;
pub use stations::Footprint;
pub use storage::Storage;
