//! The flags that several commands share.

use bytesize::ByteSize;
use echolith_engine::{DeviceChoice, Resources};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Device {
    /// A GPU if there is one, else the CPU
    #[default]
    Auto,
    Cpu,
    Cuda,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct ComputeFlags {
    /// Threads of each process [default: its share of the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// What computes the waves
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    /// The most memory for each process, such as 4GB [default: its share of what is available]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
}

impl ComputeFlags {
    pub fn resources(self) -> Resources {
        let device = match self.device {
            Device::Auto => DeviceChoice::Auto,
            Device::Cpu => DeviceChoice::Cpu,
            Device::Cuda => DeviceChoice::Cuda,
        };
        let (threads, memory_bytes) = (self.threads.map(usize::from), self.memory.map(|it| it.0));
        Resources { threads, device, memory_bytes }
    }
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Force {
    /// Replace files that this command did not write, or that are read-only or linked
    #[arg(long)]
    pub force: bool,
}
