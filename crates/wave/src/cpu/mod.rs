//! The production back end for CPUs: SIMD, blocked in space and time, on the current rayon pool.
#![allow(unsafe_code)]

mod actions;
mod buffer;
mod column_pairs;
mod cpml;
mod halos;
mod kernels;
mod layout;
mod schedule;
mod stations;
mod stencil;
mod step;
mod workspace;

pub use echolith_simd::Instructions;

use crate::backend::{Backend, Capabilities, Request, Workspace};
use crate::memory::FLOAT;
use crate::{ArrayBytes, Error, Needs, Size};

use layout::Layout;
use schedule::Tiling;

pub struct Cpu {
    instructions: Instructions,
    idle: buffer::IdleMemory,
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new(Instructions::fastest())
    }
}

impl Cpu {
    pub fn new(instructions: Instructions) -> Self {
        Self { instructions, idle: Default::default() }
    }

    /// The memory that a shot takes on a CPU, with any number of threads.
    pub fn needs(size: &Size) -> Needs {
        let (layout, volume) = (Layout::new(size), FLOAT * size.imaged_grid().cells() as u64);
        let run_steps = Tiling::most_run_steps(&layout).max(size.snapshot_every);
        let medium = FLOAT * (layout.medium_arrays * layout.array_floats()) as u64;
        let arrays = ArrayBytes {
            shared: medium + stations::most_bytes(size, run_steps),
            wavefield: FLOAT * layout.wavefield_floats() as u64,
            volume,
            // A dense snapshot, and two on their way to or from the disk. Even noise compresses to
            // under three quarters.
            codec: size.equation.fields as u64 * volume * 5 / 2,
        };
        Needs::new(size, arrays)
    }
}

impl Backend for Cpu {
    fn describe(&self) -> String {
        format!("CPU ({})", self.instructions.name())
    }

    fn capabilities(&self, size: &Size) -> Capabilities {
        Capabilities::on_host(Self::needs(size), Tiling::run_steps(&Layout::new(size)))
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Workspace>, Error> {
        Ok(Box::new(workspace::CpuShot::new(request, self.instructions, &self.idle)?))
    }
}
