//! `echolith check`: everything that can be known before computing.

use crate::inputs::Inputs;
use crate::job::Job;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job file
    job: PathBuf,
    /// Override a key of the job file
    #[arg(long, value_name = "SECTION.KEY=VALUE")]
    set: Vec<String>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Inputs { survey, .. } = Inputs::load(&Job::load(&arguments.job, &arguments.set)?)?;
    println!("{} shots, {} usable traces", survey.shot_count(), survey.tally().usable);
    Ok(())
}
