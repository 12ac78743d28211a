//! The kernels on NVIDIA GPUs.
//!
//! Internal to echolith, with no stable interface. The driver and NVRTC are loaded at run time, so
//! building needs no toolkit and the same binary runs without a GPU. The CUDA C is in kernels/;
//! each kernel takes one struct, which has a `repr(C)` twin here.

#![allow(unsafe_code)]

mod driver;
mod error;
mod kirchhoff;
mod reservation;
mod waves;

pub use driver::{Compiled, Program, gpu_count, gpu_uuids, look_for_nvrtc_in};
pub use error::Error;
pub use kirchhoff::Kirchhoff;
pub use reservation::Reservation;
pub use waves::{Cuda, Options, RoundTrip, Tuning};

/// Every variant of every program, for the compile check.
pub fn programs() -> Vec<Program> {
    [waves::programs(), kirchhoff::programs()].concat()
}
