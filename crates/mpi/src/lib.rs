//! The farm's link and the probe's transfers over MPI, with the library loaded at run time.
//!
//! Internal to echolith, with no stable interface. One binary thus runs without MPI, under Open
//! MPI, and under MPICH and the libraries that share its ABI. Nothing here retries or schedules.

#![allow(unsafe_code)]

mod abi;
mod environment;
mod host_memory;
mod library;
mod link;
mod peers;
mod shared_segment;
mod signals;

pub use environment::{LIBRARY_VARIABLE, Launch};
pub use host_memory::HostMemory;
pub use link::{MpiLink, allowed_cores};
pub use peers::{Floats, Peers, Pending, Tag, thread_cpu_s};
pub use shared_segment::SharedFloats;
pub use signals::{STOP_SIGNALS, block_stop_signals, is_ignored, unblock_stop_signals};
