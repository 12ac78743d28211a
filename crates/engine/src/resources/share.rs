//! What a process may use of its host.

use super::memory::available_bytes;
use crate::observer::Observer;
use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::num::NonZero;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    /// A GPU if there is one, else the CPU.
    #[default]
    Auto,
    Cpu,
    Cuda,
}

/// What a job may use in each process. By default, that process's share of its host; so jobs that run
/// at once in one process should each be given their part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resources {
    pub threads: Option<usize>,
    pub device: DeviceChoice,
    pub memory_bytes: Option<u64>,
}

/// This process's place among those of its job on the same host.
#[derive(Clone, Copy, Debug)]
pub struct HostShare {
    pub processes: usize,
    /// How many of them add to the same stack as this one.
    pub sharing_memory: usize,
    /// How many of them are bound to the same cores as this one.
    pub sharing_cores: usize,
    /// How many of those that compute see the same GPUs as this one, and its place among them.
    pub sharing_gpus: usize,
    pub gpu_turn: usize,
}

impl HostShare {
    pub const ALONE: Self =
        Self { processes: 1, sharing_memory: 1, sharing_cores: 1, sharing_gpus: 1, gpu_turn: 0 };
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Resources {
    pub fn threads(&self, host: HostShare) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        self.threads.unwrap_or(cores / host.sharing_cores).max(1)
    }

    pub fn limit_bytes(&self, host: HostShare) -> Result<u64> {
        self.memory_bytes.map_or_else(|| Ok(available_bytes()? / host.processes as u64), Ok)
    }

    /// For reading, writing and whatever else runs outside the slots.
    pub fn pool(&self) -> Result<ThreadPool> {
        Ok(ThreadPoolBuilder::new().num_threads(self.threads(HostShare::ALONE)).build()?)
    }
}

/// One rank's part in a job.
#[derive(Clone)]
pub struct Share {
    pub resources: Resources,
    pub host: HostShare,
    pub rank: usize,
    pub ranks: usize,
    /// Hears if the GPU is passed over.
    pub observer: Arc<dyn Observer>,
}

impl Share {
    pub fn alone(resources: Resources, observer: Arc<dyn Observer>) -> Self {
        Self { resources, host: HostShare::ALONE, rank: 0, ranks: 1, observer }
    }

    pub fn threads(&self) -> usize {
        self.resources.threads(self.host)
    }
}

/// How a process will work through its tasks. A relay has no slots.
#[derive(Clone, Debug, Default)]
pub struct ResourcePlan {
    /// How many tasks run at once.
    pub slots: usize,
    pub threads_per_slot: usize,
    pub uses_gpu: bool,
    /// The most that the process will hold, and the part of that which is its slots'.
    pub memory_bytes: u64,
    pub slots_bytes: u64,
    /// For the user: what a task is, and how the devices use their memory.
    pub task_name: &'static str,
    pub storage: Option<String>,
}

impl ResourcePlan {
    /// One line for the user.
    pub fn describe(&self, device: &str) -> String {
        let Self { slots, threads_per_slot: threads, task_name, .. } = self;
        let memory = crate::units::bytes(self.memory_bytes as f64);
        let storage = self.storage.as_ref().map_or(String::new(), |words| format!("; {words}"));
        format!(
            "{device}: {slots} {task_name} at a time on {threads} thread(s) each, in at most \
             {memory}{storage}"
        )
    }
}
