//! The GPU as a back end: what it has, and what a shot needs of it.

use super::layout::Layout;
use super::tuning::Tuning;
use super::workspace::CudaShot;
use super::{boxes, codec, cpml, kernels, stations};
use crate::Error;
use crate::driver::{Gpu, Program};
use echolith_wave::backend::{Backend, Capabilities, Request, Workspace};
use echolith_wave::{ActiveRegion, ArrayBytes, Needs, Size, equation};
use std::sync::Arc;

/// The memory that is left to the driver, for its context, machine code and graphs; or an eighth, if that is less.
pub(crate) const RESERVE_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Options {
    /// Which of the GPUs that the process sees.
    pub ordinal: usize,
    /// The devices, in all processes, that share this GPU's memory equally.
    pub sharers: usize,
    /// A lower limit than that share.
    pub memory_bytes: u64,
    /// Host memory that may be pinned, for snapshots that the GPU has no room for.
    pub spill_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { ordinal: 0, sharers: 1, memory_bytes: u64::MAX, spill_bytes: 0 }
    }
}

impl Options {
    /// What a device may take of a GPU. The other sharers may or may not have allocated yet, so a
    /// share is one of the total.
    pub fn limit_bytes(&self, free_bytes: u64, total_bytes: u64) -> u64 {
        let share = free_bytes.min(total_bytes / self.sharers as u64);
        (share - RESERVE_BYTES.min(share / 8)).min(self.memory_bytes)
    }
}

/// A queue on a GPU, and a share of its memory. Clones have the same ones.
#[derive(Clone)]
pub struct Cuda {
    pub(crate) gpu: Arc<Gpu>,
    ordinal: usize,
    pub tuning: Tuning,
}

impl Cuda {
    pub fn new(options: Options) -> Result<Self, Error> {
        let limit_bytes = |free_bytes, total_bytes| options.limit_bytes(free_bytes, total_bytes);
        let gpu = Arc::new(Gpu::open(options.ordinal, limit_bytes, options.spill_bytes)?);
        Ok(Self { gpu, ordinal: options.ordinal, tuning: Tuning::default() })
    }

    /// The device memory that a shot takes. It needs no GPU.
    pub fn needs(size: &Size) -> Needs {
        let layout = Layout::new(&size.grid);
        let (array, columns) = (size_of::<f32>() * layout.floats(), layout.block_columns());
        // Each block has its levels, and each column of blocks two spans and at most one stamp a block.
        let region = columns * (12 * size.grid.shape[2].div_ceil(ActiveRegion::SPAN_STEP) + 16);
        let medium = (1 + size.coefficients()) * array;
        let layers = size
            .grid
            .axes()
            .iter()
            .map(|&axis| cpml::DeviceCpml::bytes(&layout, size.layers, axis));
        // A sampled shot's profile, the weights by depth, and the rounding of small allocations.
        let small =
            size_of::<f32>() * (size.grid.shape.iter().sum::<usize>() + 3 * layout.pitch()) + 1024;
        let arrays = ArrayBytes {
            shared: (medium + region + stations::DeviceStations::most_bytes(size) + small) as u64,
            wavefield: (size.equation.fields * (2 * array + layers.sum::<usize>())
                + size.fluxes() * array) as u64,
            volume: array as u64,
            codec: codec::Codec::bytes(size.grid.shape) as u64,
        };
        Needs::new(size, arrays)
    }

    /// The host memory that a shot takes on its way to and from the GPU: the image and the
    /// illumination, or before them two snapshots for the disk, and the stations' index.
    pub fn host_bytes(size: &Size) -> u64 {
        let index_bytes = stations::DeviceStations::most_bytes(&Size { levels: 0, ..*size });
        (2 * size_of::<f32>() * size.grid.cells() + 2 * index_bytes) as u64
    }
}

impl Backend for Cuda {
    fn describe(&self) -> String {
        format!("GPU {} ({})", self.ordinal, self.gpu.name())
    }

    fn capabilities(&self, size: &Size) -> Capabilities {
        Capabilities {
            needs: Self::needs(size),
            memory_name: "GPU memory",
            memory_bytes: self.gpu.memory.limit_bytes(),
            spill_bytes: self.gpu.pinned.room_bytes(),
            run_steps: 16,
            // The least that a GPU reads or writes at once.
            depth_multiple: 8,
            is_asynchronous: true,
        }
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Workspace>, echolith_wave::Error> {
        let open = || CudaShot::new(&self.gpu, request, self.tuning);
        let shot = open().or_else(|error| {
            // The pool reuses allocations that are a little too large, and fresh ones may fit.
            self.gpu.memory.free_idle();
            if error.is_lack_of_memory() { open() } else { Err(error) }
        });
        Ok(Box::new(shot?))
    }
}

/// Loads the smallest program, which compiles and loads for any GPU that the others do.
pub(crate) fn try_kernel(gpu: &Gpu) -> Result<(), Error> {
    gpu.kernel(&boxes::program(), "copy_box", 0).map(drop)
}

pub fn programs() -> Vec<Program> {
    let mut programs = vec![boxes::program(), codec::program(false), codec::program(true)];
    for (is_3d, free_surface) in [(false, false), (false, true), (true, false), (true, true)] {
        let step =
            |equation| kernels::step_program(equation, is_3d, free_surface, Tuning::default());
        let fluxes = |terms| kernels::flux_program(terms, is_3d, free_surface, Tuning::default());
        let all = equation::ALL.iter().copied();
        programs.extend(all.clone().filter(|it| it.anisotropy.is_none()).flat_map(step));
        programs.extend(all.filter_map(|it| it.anisotropy).map(fluxes));
    }
    let tuned = |tuning| kernels::step_program(&equation::ACOUSTIC, true, false, tuning);
    programs.extend(Tuning::extremes().into_iter().flat_map(tuned));
    programs
}
