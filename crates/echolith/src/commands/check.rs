//! `echolith check`.

use crate::flags::{ComputeFlags, Force};
use crate::terminal::Terminal;
use anyhow::Result;
use echolith_engine::{CheckOptions, Job};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job file
    job: PathBuf,
    /// Override a key of the job file
    #[arg(long, value_name = "SECTION.KEY=VALUE")]
    set: Vec<String>,
    /// The shot to draw, counted from 1 [default: the middle one]
    #[arg(long, value_name = "N")]
    shot: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    compute: ComputeFlags,
}

pub fn run(Arguments { job, set, shot, json, force, compute }: Arguments) -> Result<()> {
    let options = CheckOptions { resources: compute.resources(), shot, force: force.force };
    let checked =
        echolith_engine::check(&Job::load(&job, &set)?, options, Arc::new(Terminal::new()))?;
    let text =
        if json { serde_json::to_string_pretty(&checked)? + "\n" } else { checked.to_text() };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
