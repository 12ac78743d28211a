//! Running a job as one process or as many: launching, supervising and joining the ranks.

mod groups;
mod hosts;
mod launcher;
mod member;
mod processes;
mod section;
mod signals;
mod status;
mod supervisor;

pub use groups::Groups;
pub use member::{Member, NoRanksLeft, Team};
pub use section::{ClusterSection, Collect, TraceSource};
pub use status::{Shown, Status, is_supervised};
pub use supervisor::supervise;

use std::path::PathBuf;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ClusterFlags {
    /// Start this many MPI ranks, and relaunch them if the job is lost
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub ranks: Option<u32>,
    /// The hosts for --ranks, as mpirun reads them
    #[arg(long, value_name = "FILE", requires = "ranks")]
    pub hostfile: Option<PathBuf>,
    /// More options for mpirun, as one quoted argument
    #[arg(long, value_name = "OPTIONS", requires = "ranks", allow_hyphen_values = true)]
    pub launcher_args: Option<String>,
    /// Ignore the progress of an earlier run
    #[arg(long)]
    pub restart: bool,
}

impl ClusterFlags {
    /// A relaunch repeats the command line, but must keep what the first launch did.
    pub fn restarts(&self) -> bool {
        self.restart && !status::is_relaunched()
    }
}
