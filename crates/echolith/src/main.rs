//! The `echolith` command line.

// First, so that its macros serve every other module.
#[macro_use]
mod printing;

mod commands;
mod flags;
mod launch;
mod terminal;

use clap::Parser;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    #[command(flatten)]
    Command(Box<commands::Command>),
    /// For the release script alone; no stable interface
    #[command(hide = true)]
    SupportFiles { share: std::path::PathBuf },
    /// For --ranks alone; no stable interface
    #[command(hide = true)]
    StartRank(launch::RankStart),
    /// For --ranks alone; no stable interface
    #[command(hide = true)]
    StartDaemon(launch::DaemonStart),
}

fn main() -> ExitCode {
    let result = match Arguments::parse().action {
        Action::Command(command) => command.run(),
        Action::SupportFiles { share } => commands::support_files::write(&share),
        Action::StartRank(start) => start.run(),
        Action::StartDaemon(start) => start.run(),
    };
    match result.and_then(|()| printing::check_output()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let error = echolith_engine::Error::from(error);
            eprintln!("error: {error}");
            ExitCode::from(launch::exit_status(&error))
        }
    }
}
