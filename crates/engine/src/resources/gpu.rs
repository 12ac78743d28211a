//! Which GPU a process takes.

use super::share::{DeviceChoice, HostShare, Share, host_name};
use crate::error::bad_input;
use anyhow::{Result, anyhow};
use echolith_cuda::{Cuda, Error, Options, Reservation, gpu_count, gpu_uuids};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

/// Host memory for the driver and NVRTC.
pub const GPU_LIBRARY_BYTES: u64 = 500_000_000;

/// The same for processes of a host that see the same GPUs. Their numbers would not tell: a batch
/// system may give each rank another GPU as number 0.
pub fn visible_gpus(choice: DeviceChoice) -> u64 {
    // `GpuClaim::new` reports a failure.
    let uuids = (choice != DeviceChoice::Cpu).then(|| gpu_uuids().ok()).flatten();
    BuildHasherDefault::<DefaultHasher>::default().hash_one(uuids)
}

/// Where the results of the GPU's trials are kept.
pub fn tuning_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("echolith"))
}

/// Gives up a GPU that will not do: for the CPU, unless the user asked for the GPU.
fn do_without(share: &Share, error: Error) -> Result<()> {
    if share.resources.device == DeviceChoice::Cuda {
        return Err(bad_input(anyhow!("--device cuda: {error}")));
    } else if !matches!(error, Error::Absent(_)) {
        share.observer.warn(format!("computing on the CPU, not the GPU: {error}"));
    }
    Ok(())
}

/// A process's claim on a GPU.
pub struct GpuClaim {
    options: Options,
    gpu: Reservation,
}

impl GpuClaim {
    /// None if the process is to compute on its CPU.
    pub fn new(share: &Share) -> Result<Option<Self>> {
        let (HostShare { gpu_turn, sharing_gpus, .. }, choice) =
            (share.host, share.resources.device);
        let claim = |gpus: usize| -> Result<_, Error> {
            if choice == DeviceChoice::Auto && gpu_turn >= gpus {
                if gpu_turn == gpus {
                    share.observer.info(format!(
                        "{sharing_gpus} ranks on {} see the same {gpus} GPU(s), so the other ranks \
                         compute on the CPU",
                        host_name()
                    ));
                }
                return Ok(None);
            }
            let ordinal = gpu_turn % gpus;
            let shared = choice == DeviceChoice::Cuda;
            let sharers = if shared { (sharing_gpus - ordinal).div_ceil(gpus) } else { 1 };
            let options = Options { ordinal, sharers, ..Options::default() };
            Ok(Some(Self { options, gpu: Reservation::new(ordinal, sharers)? }))
        };
        if choice == DeviceChoice::Cpu {
            return Ok(None);
        }
        gpu_count().and_then(claim).or_else(|error| do_without(share, error).map(|()| None))
    }

    /// All of the claim, as one device.
    pub fn open(&self) -> Result<Cuda> {
        Ok(Cuda::new(self.options.clone())?)
    }

    /// For each of so many devices that divide the claim.
    pub fn options_for(&self, devices: usize) -> Options {
        Options {
            memory_bytes: self.options.limit_bytes(self.gpu.free_bytes / devices as u64, u64::MAX),
            sharers: self.options.sharers * devices,
            ..self.options.clone()
        }
    }

    pub fn total_bytes(&self) -> u64 {
        self.gpu.total_bytes
    }

    /// Whether so many bytes would fit, if no other program held any.
    pub fn would_fit_if_idle(&self, bytes: u64) -> bool {
        bytes <= self.options.limit_bytes(u64::MAX, self.gpu.total_bytes)
    }

    pub fn give_up_as_busy(self, share: &Share) -> Result<()> {
        do_without(share, self.gpu.busy())
    }
}
