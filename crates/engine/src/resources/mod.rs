//! A process's threads, memory and GPU, and how they are divided among the tasks that run at once.

mod budget;
mod gpu;
mod memory;
mod share;
mod sockets;

pub use budget::Budget;
pub use gpu::{GPU_LIBRARY_BYTES, GpuClaim, tuning_folder, visible_gpus};
pub use memory::{forget_peak, peak_resident_bytes, resident_bytes};
pub use share::{DeviceChoice, HostShare, ResourcePlan, Resources, Share, host_name};
pub use sockets::Sockets;
