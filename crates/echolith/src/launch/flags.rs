//! The flags that start MPI ranks.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LaunchFlags {
    /// Run as this many MPI ranks, which echolith starts and supervises
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub ranks: Option<u32>,
    /// The hosts for --ranks, as mpirun reads them
    #[arg(long, value_name = "FILE", requires = "ranks")]
    pub hostfile: Option<PathBuf>,
    /// More options for mpirun, as one quoted argument
    #[arg(long, value_name = "OPTIONS", requires = "ranks", allow_hyphen_values = true)]
    pub launcher_args: Option<String>,
}
