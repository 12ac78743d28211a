//! `echolith convert`.

use crate::flags::Force;
use crate::terminal::Terminal;
use anyhow::Result;
use echolith_engine::Conversion;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Domain {
    Time,
    Depth,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// An image or a velocity
    input: PathBuf,
    /// The SEG-Y file to write
    output: PathBuf,
    /// The output's vertical axis; time is two-way
    #[arg(long, value_enum)]
    to: Domain,
    /// The velocity to stretch by
    #[arg(long, value_name = "FILE")]
    velocity: PathBuf,
    /// Give a key of a job's [velocity] section, such as velocity.kind=rms
    #[arg(long, value_name = "velocity.KEY=VALUE")]
    set: Vec<String>,
    /// The velocity is interval velocity in time, though its header does not say so
    #[arg(long)]
    velocity_in_time: bool,
    /// The output's sample interval, in seconds or metres [default: one that loses nothing]
    #[arg(long, value_name = "STEP")]
    step: Option<f64>,
    #[command(flatten)]
    force: Force,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { input, output, to, velocity, set, velocity_in_time, step, force } = arguments;
    let conversion = Conversion {
        input,
        output,
        is_to_time: to == Domain::Time,
        velocity,
        overrides: set,
        is_velocity_in_time: velocity_in_time,
        step,
        force: force.force,
    };
    Ok(echolith_engine::convert(&conversion, &Terminal::new())?)
}
