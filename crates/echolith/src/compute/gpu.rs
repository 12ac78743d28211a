//! Which GPU a process takes, and how many shots it gives it at once.

use super::{Allotment, DeviceChoice, Flags, Tenancy, Workload};
use crate::failure::bad_input;
use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use echolith_cuda::{Card, Cuda, Error, Options, gpu_count};
use echolith_wave::{Device, Size, Storage};

/// Host memory for the driver and NVRTC.
pub const LIBRARY_BYTES: u64 = 500_000_000;

/// Several shots keep a GPU busy while the host prepares one, and while a small one's launches
/// leave part of it idle.
const MOST_LANES: usize = 4;

/// A process's claim on a GPU.
pub struct Claim {
    options: Options,
    card: Card,
}

impl Claim {
    /// None if the process is to compute on its CPU.
    pub fn new(choice: DeviceChoice, tenancy: Tenancy) -> Result<Option<Self>> {
        let Tenancy { index, processes, .. } = tenancy;
        let claim = |gpus: usize| -> Result<_, Error> {
            if choice == DeviceChoice::Auto && index >= gpus {
                if index == gpus {
                    eprintln!("this host has {gpus} GPU(s), so its other ranks compute on the CPU");
                }
                return Ok(None);
            }
            let ordinal = index % gpus;
            let shared = choice == DeviceChoice::Cuda;
            let sharers = if shared { (processes - ordinal).div_ceil(gpus) } else { 1 };
            let options = Options { ordinal, sharers, ..Options::default() };
            Ok(Some(Self { options, card: Card::find(ordinal)? }))
        };
        if choice == DeviceChoice::Cpu {
            return Ok(None);
        }
        match gpu_count().and_then(claim) {
            Err(error) if choice == DeviceChoice::Cuda => {
                Err(bad_input(anyhow!("--device cuda: {error}")))
            }
            Err(Error::Absent(_)) => Ok(None),
            Err(error) => {
                eprintln!("warning: computing on the CPU, not the GPU: {error}");
                Ok(None)
            }
            Ok(claim) => Ok(claim),
        }
    }

    pub fn open(self) -> Result<Cuda> {
        Ok(Cuda::new(self.options)?)
    }

    /// As [`Allotment::new`]. What a shot needs on the CPU stands for what it needs on the GPU,
    /// which makes its own choice of storage from the true sizes.
    pub fn allot(
        self,
        flags: &Flags,
        tenancy: Tenancy,
        workload: &Workload,
        shots: usize,
    ) -> Result<Allotment> {
        let (threads, budget_bytes) = (flags.threads(tenancy), flags.memory_bytes(tenancy));
        let size = workload.largest.size;
        // The image and the illumination, and the receivers' links to their columns of cells.
        let lane_bytes =
            workload.lane_bytes + (8 * size.grid.cells() + 1000 * size.receivers) as u64;
        let host_bytes =
            |lanes: usize| workload.shared_bytes + LIBRARY_BYTES + lanes as u64 * lane_bytes;
        let options_for = |lanes: usize| Options {
            sharers: self.options.sharers * lanes,
            spill_bytes: budget_bytes.saturating_sub(host_bytes(lanes)) / lanes as u64,
            storage: workload.options.storage,
            scratch: workload.options.scratch.clone(),
            ..self.options.clone()
        };
        let gpu_bytes = |lanes| options_for(lanes).limit_bytes(u64::MAX, self.card.memory_bytes);
        let on_gpu = |lanes| workload.fit(gpu_bytes(lanes)).map(|(storage, _)| storage);
        let suits =
            |&lanes: &usize| host_bytes(lanes) <= budget_bytes && on_gpu(lanes) == on_gpu(1);
        let lanes = (2..=MOST_LANES.min(threads).min(shots)).rfind(suits).unwrap_or(1);
        let options = options_for(lanes);

        let refuse = |needed_bytes: u64, memory: &str, bytes: u64| {
            bad_input(anyhow!(
                "the largest shot needs {} of {memory}, and there is {}; a lower propagation.max_hz \
                 or propagation.aperture_m needs less, or see --device cpu",
                ByteSize(needed_bytes.next_multiple_of(100_000)).display().si(),
                ByteSize(bytes).display().si(),
            ))
        };
        if host_bytes(lanes) > budget_bytes {
            return Err(refuse(host_bytes(lanes), "host memory beside a GPU", budget_bytes));
        }
        let [unpacked_bytes, packed_bytes] =
            [Storage::Disk, Storage::Compressed].map(|it| workload.needs.to_correlate(it));
        let overflow_bytes = packed_bytes.saturating_sub(gpu_bytes(lanes));
        let spills = on_gpu(lanes) != Ok(None)
            && options.storage.is_none_or(|forced| forced == Storage::Compressed)
            && unpacked_bytes <= gpu_bytes(lanes)
            && (1..=options.spill_bytes).contains(&overflow_bytes);
        let storage = if spills { Ok(Some(Storage::Compressed)) } else { on_gpu(lanes) }
            .map_err(|needed_bytes| refuse(needed_bytes, "GPU memory", gpu_bytes(lanes)))?;
        super::check_scratch(storage, workload)?;
        // Snapshots that compress badly may take all that they are allowed.
        let may_spill = matches!(storage, Some(Storage::Compressed | Storage::Disk));
        let spilled_bytes =
            if may_spill { options.spill_bytes.min(workload.needs.snapshots) } else { 0 };
        Ok(Allotment {
            lanes,
            threads_per_lane: threads / lanes,
            storage,
            memory_bytes: host_bytes(lanes) + lanes as u64 * spilled_bytes,
            options: workload.options.clone(),
            gpu: Some(GpuLanes { options, size }),
        })
    }
}

/// What each lane of a process opens on its GPU.
#[derive(Clone, Debug)]
pub struct GpuLanes {
    options: Options,
    size: Size,
}

impl GpuLanes {
    /// The first lane checks the GPU against the CPU.
    pub fn open(&self, lane: usize) -> Result<Box<dyn Device>> {
        let mut device = Cuda::new(self.options.clone())?;
        if lane == 0 {
            device.check(self.size.grid.is_3d(), self.size.free_surface).with_context(|| {
                format!("{} failed its check; --device cpu does without it", device.describe())
            })?;
        }
        Ok(Box::new(device))
    }
}
