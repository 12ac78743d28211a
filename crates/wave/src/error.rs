//! What can go wrong in a propagation.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cancelled")]
    Cancelled,
    #[error("the shot is too narrow for this member of its team")]
    NoPart,
    /// Another member has failed, or cannot be reached.
    #[error("{0}")]
    Team(String),
    #[error("the shot is not valid: {0}")]
    InvalidShot(&'static str),
    #[error("this back end has no kernel for the {0} equation")]
    NoKernel(&'static str),
    #[error("could not allocate {bytes} bytes for the wavefields: {cause}")]
    Allocation { bytes: usize, cause: std::io::Error },
    #[error(
        "a shot needs at least {:.1} MB of {memory}, and may use {:.1} MB",
        *needed_bytes as f64 / 1e6, *budget_bytes as f64 / 1e6
    )]
    Memory { needed_bytes: u64, budget_bytes: u64, memory: &'static str },
    #[error("the scratch file in {}: {cause}", folder.display())]
    Scratch { folder: std::path::PathBuf, cause: std::io::Error },
    #[error("a snapshot of the source wavefield: {0}")]
    Snapshot(#[from] echolith_codec::Error),
    /// A device has less memory than it seemed to, so a smaller storage may still do.
    #[error("{0}")]
    DeviceMemory(String),
    #[error("{0}")]
    Device(String),
}

/// Refuses a shot with `fault` unless it `is_valid`.
pub fn require(is_valid: bool, fault: &'static str) -> Result<(), Error> {
    if is_valid { Ok(()) } else { Err(Error::InvalidShot(fault)) }
}
