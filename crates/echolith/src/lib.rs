//! The `echolith` command line. It is a library only so that the Python package can hold it too.

// First, so that its macros serve every other module.
#[macro_use]
mod printing;

mod commands;
mod flags;
mod launch;
mod terminal;

use clap::Parser;
use std::ffi::OsString;

#[derive(Parser)]
#[command(name = "echolith", version, about)]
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

/// Runs the command, once in a process, and returns its exit status. `words` are its name and its
/// arguments. Ranks are started by `script`, or else by this process's own program.
pub fn main(words: Vec<OsString>, script: Option<std::path::PathBuf>) -> u8 {
    launch::remember_invocation(script, words.iter().skip(1).cloned().collect());
    let result = match Arguments::parse_from(words).action {
        Action::Command(command) => command.run(),
        Action::SupportFiles { share } => commands::support_files::write(&share),
        Action::StartRank(start) => start.run(),
        Action::StartDaemon(start) => start.run(),
    };
    let Err(error) = result.and_then(|()| printing::check_output()) else { return 0 };
    let error = echolith_engine::Error::from(error);
    eprintln!("error: {error}");
    launch::exit_status(&error)
}
