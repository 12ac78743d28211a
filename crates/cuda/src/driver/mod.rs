//! What this crate needs of the CUDA driver and of NVRTC. It knows nothing of waves.

#[macro_use]
mod call;
mod context;
mod kernel;
mod libraries;
mod memory;
mod program;
mod stream;

pub use context::{gpu_count, gpu_uuids};
pub use kernel::{Kernel, Launch};
pub use libraries::look_for_nvrtc_in;
pub use memory::Part;
pub use memory::{Buffer, Pool};
pub use program::{Compiled, Program, THREADS};
pub use stream::{Address, Event, Graph, Stream};

use crate::Error;
use context::Context;
use memory::Side;
use std::sync::Arc;

/// One user's share of a GPU: a queue of work, and memory up to a limit.
pub struct Gpu {
    context: Arc<Context>,
    pub stream: Arc<Stream>,
    pub memory: Arc<Pool>,
    /// Host memory that the GPU can copy to and from while it computes.
    pub pinned: Arc<Pool>,
}

impl Gpu {
    /// `limit_bytes` is given the GPU's free and total memory.
    pub fn open(
        ordinal: usize,
        limit_bytes: impl FnOnce(u64, u64) -> u64,
        pinned_limit_bytes: u64,
    ) -> Result<Self, Error> {
        let context = Arc::new(Context::new(ordinal)?);
        let stream = Arc::new(Stream::new(&context)?);
        let (free_bytes, total_bytes) = context.memory_bytes()?;
        let memory = Pool::new(Side::Device, &stream, limit_bytes(free_bytes, total_bytes));
        let pinned = Pool::new(Side::PinnedHost, &stream, pinned_limit_bytes);
        Ok(Self { context, stream, memory, pinned })
    }

    pub fn name(&self) -> &str {
        &self.context.card.name
    }

    /// The free and the total memory.
    pub fn memory_bytes(&self) -> Result<(u64, u64), Error> {
        self.context.memory_bytes()
    }

    pub fn multiprocessors(&self) -> usize {
        self.context.card.multiprocessors
    }

    pub fn second_stream(&self) -> Result<Stream, Error> {
        Stream::new(&self.context)
    }

    /// Compiles and loads `program` if that is still to do. A block of the kernel gets
    /// `shared_bytes` of dynamic shared memory.
    pub fn kernel(
        &self,
        program: &Program,
        name: &'static str,
        shared_bytes: usize,
    ) -> Result<Kernel, Error> {
        Kernel::new(&self.context, program, name, shared_bytes)
    }

    /// A buffer of `count` values whose bytes are all zero.
    pub fn zeros<T: Copy>(&self, count: usize) -> Result<Buffer<T>, Error> {
        let buffer = self.memory.take(count)?;
        self.stream.clear(&buffer)?;
        Ok(buffer)
    }

    pub fn copy_of<T: Copy>(&self, values: &[T]) -> Result<Buffer<T>, Error> {
        let buffer = self.memory.take(values.len())?;
        self.stream.upload(values, &buffer)?;
        Ok(buffer)
    }
}
