//! A module for each command.

mod check;
mod info;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Describe a SEG-Y, SU, RSF or .npy file
    Info(info::Arguments),
    /// Check a job and its inputs without computing
    Check(check::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Info(arguments) => info::run(arguments),
            Self::Check(arguments) => check::run(arguments),
        }
    }
}
