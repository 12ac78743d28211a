//! Seismic imaging as a library: a [`Job`] in, an [`Outcome`] out.
//!
//! [`run`] models, migrates or builds a velocity, and [`check`] and [`plan`] say what that would take. Nothing
//! here prints, handles signals or touches a global thread pool, so a process may run several jobs,
//! in turn or at once. An [`Observer`] hears of each job's progress, and can cancel it.
//! `examples/migrate.rs` shows all this on arrays held in memory.

mod arrays;
mod batches;
mod check;
mod companions;
mod conditioned;
mod convert;
mod details;
mod driver;
mod error;
mod gathers;
mod inputs;
mod job;
mod method;
mod methods;
mod observer;
mod outputs;
mod plan;
mod preparation;
mod prepared;
mod profile;
mod replacing;
mod resources;
mod results;
mod routing;
mod run;
mod session;
mod setup;
mod solver;
mod team;
pub mod units;
mod waves;
mod worker;
mod workload;

pub use arrays::{
    ArraySolver, Linearisation, PlacedVolume, read_shots, read_volume, write_shots, write_volume,
};
pub use check::{CheckOptions, Checked};
pub use convert::{Conversion, convert};
pub use driver::{HOW_TO_RESUME, Outcome};
pub use echolith_grid::{Gather, Grid, Traces, Volume};
pub use echolith_survey::WorldTransform;
pub use error::Error;
pub use job::{Arrays, Command, Job};
pub use observer::{Event, Observer, Progress};
pub use plan::{PlanOptions, Planned};
pub use resources::{DeviceChoice, Resources};
pub use run::Options;
pub use session::{check, plan, run};

/// What a front end needs to run a job over many processes, and to offer the other commands.
pub mod front_end {
    pub use crate::error::bad_input;
    pub use crate::job::ClusterSection;
    pub use crate::outputs::write_whole;
    pub use crate::replacing::{check_replaceable, foreign_picture, is_same_file, start_of};
    pub use crate::resources::{HostShare, host_name, peak_resident_bytes, visible_gpus};
    pub use crate::routing::load_cluster;
    pub use crate::session::{RankEnd, run_as_rank};
    pub use crate::team::{Team, process_exists};
    pub use crate::waves::{KernelBenchmark, kernel_gpts_per_s};
    pub use echolith_cuda::look_for_nvrtc_in;
}
