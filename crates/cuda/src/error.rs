//! What can go wrong with a GPU.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This machine has no GPU.
    #[error("{0}")]
    Absent(&'static str),
    /// It has one, but the GPU or its software will not do.
    #[error("{0}")]
    Unusable(String),
    #[error("NVRTC could not compile the {program} kernels for sm_{architecture}: {log}")]
    Compile { program: &'static str, architecture: u32, log: String },
    #[error("the GPU failed in {call}: {meaning} (CUDA error {code})")]
    Driver { call: &'static str, code: u32, meaning: String },
    #[error(
        "a shot needs at least {:.1} MB of GPU memory, and may use {:.1} MB",
        *needed_bytes as f64 / 1e6, *limit_bytes as f64 / 1e6
    )]
    OutOfMemory { needed_bytes: u64, limit_bytes: u64 },
    #[error(
        "a shot needs at least {:.1} MB of GPU memory, and another program has taken it",
        *needed_bytes as f64 / 1e6
    )]
    MemoryTaken { needed_bytes: u64 },
    #[error("the GPU's results for a test shot differ from the CPU's by {error:.1e}, with {how}")]
    Mismatch { error: f64, how: String },
    #[error(transparent)]
    Wave(#[from] echolith_wave::Error),
}

impl Error {
    pub fn is_lack_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::MemoryTaken { .. })
    }
}

impl From<Error> for echolith_wave::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Wave(error) => error,
            other if other.is_lack_of_memory() => Self::DeviceMemory(other.to_string()),
            other => Self::Device(other.to_string()),
        }
    }
}
