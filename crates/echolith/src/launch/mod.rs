//! Running a job as one process or as many: launching, supervising and joining the ranks.

mod flags;
mod hosts;
mod launcher;
mod member;
mod mpi_costs;
mod processes;
mod signals;
mod status;
mod supervisor;
mod wrappers;

pub use flags::LaunchFlags;
pub use hosts::Hosts;
pub use member::Member;
pub use mpi_costs::{tell_mpi_costs, time_mpi, with_mpi_costs};
pub use status::exit_status;
pub use supervisor::supervise_job;
pub use wrappers::{DaemonStart, RankStart, remember_invocation};
