//! `echolith model`, `migrate`, `tomo` and `invert`.

use crate::flags::{ComputeFlags, Force};
use crate::launch::{self, LaunchFlags, Member};
use anyhow::Result;
use echolith_engine::{Command, Job, Options};
use std::path::PathBuf;

#[derive(Default, clap::Args)]
pub struct Arguments {
    /// The job file
    pub job: PathBuf,
    /// Override a key of the job file
    #[arg(long, value_name = "SECTION.KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    compute: ComputeFlags,
    #[command(flatten)]
    launch: LaunchFlags,
    /// Ignore the progress of an earlier run
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    force: Force,
}

impl Arguments {
    /// Runs `job` from the start, with no other flag.
    pub fn afresh(job: PathBuf) -> Self {
        Self { job, restart: true, ..Self::default() }
    }
}

pub fn run(command: Command, arguments: &Arguments) -> Result<()> {
    let Arguments { job, set, compute, launch, restart, force } = arguments;
    if let Some(ranks) = launch.ranks.filter(|_| !Member::is_launched()) {
        return launch::supervise_job(launch, ranks as usize, &Job::load(job, set)?, None);
    }
    let member = Member::join(compute.resources().device)?;
    // A relaunch repeats the command line, but must keep what the first launch did.
    let restart = *restart && !member.team.is_relaunched;
    let options = Options { resources: compute.resources(), restart, force: force.force };
    member.run(command, job, set, options)
}
