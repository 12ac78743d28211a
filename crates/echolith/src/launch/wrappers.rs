//! Hidden commands that a launcher runs on each host. Each prepares its process, and then becomes
//! a rank or the launcher's daemon.

use anyhow::{Context, Result};
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const TEMPORARY_FOLDER: &str = "TMPDIR";
/// Those that a rank takes from the supervisor.
pub const PASSED_ON: [&str; 3] = [LIBRARY_PATH, TEMPORARY_FOLDER, echolith_mpi::LIBRARY_VARIABLE];

/// Carries the supervisor's variables to a rank, on its command line.
///
/// Open MPI passes few to other hosts. Its `-x` and its `mca_base_env_list` each name more, but it
/// refuses the two together, and a site or a user may have set either.
#[derive(clap::Args)]
pub struct RankStart {
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    env: Vec<OsString>,
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl RankStart {
    /// The words that have a launcher start this program with `variables`. Its own arguments follow.
    pub fn words(variables: &[(&str, OsString)]) -> Result<Vec<OsString>> {
        let mut words = vec![own_path()?, "start-rank".into()];
        for (name, value) in variables {
            words.extend(["--env".into(), name.into(), value.clone()]);
        }
        words.push("--".into());
        Ok(words)
    }

    /// Runs this program anew in this process, since the loader reads its path only at the start.
    pub fn run(self) -> Result<()> {
        let mut command = Command::new(own_path()?);
        for [name, value] in self.env.as_chunks().0 {
            if name == LIBRARY_PATH {
                command.env(name, extended_library_path(value)?);
            } else if name == TEMPORARY_FOLDER && !Path::new(value).is_dir() {
                let (host, folder) = (echolith_engine::front_end::host_name(), value.display());
                eprintln!("warning: {host} has no folder {folder}, so it keeps its own TMPDIR");
            } else {
                command.env(name, value);
            }
        }
        Err(command.args(self.command).exec()).context("cannot start a rank")
    }
}

/// Keeps the stop signals from Open MPI's daemon, which would kill its ranks before they have saved.
#[derive(clap::Args)]
pub struct DaemonStart {
    daemon: OsString,
    arguments: Vec<OsString>,
}

impl DaemonStart {
    /// The command line that starts `daemon` so. None if this program's path would need quotes,
    /// which Open MPI does not understand.
    pub fn line(daemon: &str) -> Result<Option<String>> {
        let path = own_path()?.into_string().ok();
        let plain = path.filter(|path| shlex::try_quote(path).is_ok_and(|quoted| quoted == *path));
        Ok(plain.map(|path| format!("{path} start-daemon -- {daemon}")))
    }

    pub fn run(self) -> Result<()> {
        let mut command = Command::new(&self.daemon);
        echolith_mpi::block_stop_signals(command.args(self.arguments));
        Err(command.exec()).with_context(|| format!("cannot start {}", self.daemon.display()))
    }
}

/// The script that runs this command, if it is no binary of its own; and its arguments.
static INVOCATION: OnceLock<(Option<PathBuf>, Vec<OsString>)> = OnceLock::new();

pub fn remember_invocation(script: Option<PathBuf>, arguments: Vec<OsString>) {
    INVOCATION.get_or_init(|| (script, arguments));
}

pub fn own_arguments() -> &'static [OsString] {
    INVOCATION.get().map_or(&[], |it| &it.1)
}

fn own_path() -> Result<OsString> {
    let script = INVOCATION.get().and_then(|it| it.0.clone());
    Ok(script
        .map_or_else(env::current_exe, Ok)
        .context("cannot find this program's own path")?
        .into())
}

/// This rank's own folders stay first, as a launcher puts its library's there.
fn extended_library_path(more: &OsStr) -> Result<OsString> {
    let own = env::var_os(LIBRARY_PATH).filter(|own| !own.is_empty());
    let mut folders: Vec<_> = own.iter().flat_map(env::split_paths).collect();
    for folder in env::split_paths(more) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    Ok(env::join_paths(folders)?)
}
