//! The farm's link over MPI, with the library loaded at run time.
//!
//! Internal to echolith, with no stable interface. One binary thus runs without MPI, under Open
//! MPI, and under MPICH and the libraries that share its ABI. Nothing here retries or schedules.

#![allow(unsafe_code)]

mod abi;
mod environment;
mod library;
mod link;

pub use environment::Launch;
pub use link::MpiLink;
