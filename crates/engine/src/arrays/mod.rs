//! For programs that hold their data in memory: modelling with its derivatives, and files as arrays.

mod devices;
mod files;
mod linearisation;

pub use files::{PlacedVolume, read_shots, read_volume, write_shots, write_volume};
pub use linearisation::{ArraySolver, Linearisation};
