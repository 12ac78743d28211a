//! The `mpirun` on this machine, and the options that each kind needs.

use super::LaunchFlags;
use super::wrappers::{DaemonStart, PASSED_ON, RankStart};
use anyhow::{Context, Result, anyhow};
use echolith_engine::front_end::bad_input;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const PROGRAM_VARIABLE: &str = "ECHOLITH_MPIRUN";

pub struct Launcher {
    program: OsString,
    kind: Kind,
    user_arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    OpenMpi4,
    OpenMpi5,
    /// MPICH's and MVAPICH's. It ends the whole job when a rank dies.
    Hydra,
    /// Hydra too, with other defaults.
    Intel,
}

impl Kind {
    fn from_version(text: &str) -> Self {
        let first = text.lines().next().unwrap_or_default();
        let major = || first.rsplit(' ').next()?.split('.').next()?.parse::<u32>().ok();
        match first.contains("Open MPI") || first.contains("OpenRTE") {
            true if major().is_some_and(|major| major < 5) => Self::OpenMpi4,
            true => Self::OpenMpi5,
            false if first.contains("Intel") => Self::Intel,
            false => Self::Hydra,
        }
    }

    /// Survive a rank's death, spread ranks over hosts, and leave each all cores for its threads.
    fn options(self) -> &'static [OwnOption] {
        const fn option(
            words: &'static [&'static str],
            yields_to: &'static [&'static str],
        ) -> OwnOption {
            OwnOption { words, yields_to }
        }
        const PLACEMENTS: &[&str] = &["oversubscribe", "npernode", "N", "pernode"];
        const UNBOUND: OwnOption = option(&["--bind-to", "none"], &[]);
        const OPEN_MPI_4: &[OwnOption] = &[
            option(&["--enable-recovery"], &[]),
            option(&["--oversubscribe"], &[]),
            option(&["--map-by", "node"], PLACEMENTS),
            UNBOUND,
        ];
        // `--with-ft ulfm` also survives a death, but turns off UCX, libfabric and PSM2.
        const OPEN_MPI_5: &[OwnOption] = &[
            option(&["--runtime-options", "recoverable"], &["with-ft", "enable-recovery"]),
            option(&["--map-by", "node:OVERSUBSCRIBE"], PLACEMENTS),
            UNBOUND,
        ];
        // Intel's gives a host a rank for each core before it turns to the next.
        const INTEL: &[OwnOption] =
            &[option(&["-ppn", "1"], &["perhost", "grr", "rr", "machine", "machinefile"])];
        match self {
            Self::OpenMpi4 => OPEN_MPI_4,
            Self::OpenMpi5 => OPEN_MPI_5,
            Self::Hydra => &[],
            Self::Intel => INTEL,
        }
    }

    /// Defaults for the launcher's environment.
    fn variables(self) -> Result<Vec<(&'static str, String)>> {
        let with_daemon = |name, daemon| -> Result<_> {
            Ok(DaemonStart::line(daemon)?.map(|line| (name, line)).into_iter().collect())
        };
        match self {
            Self::OpenMpi4 => with_daemon("OMPI_MCA_orte_launch_agent", "orted"),
            Self::OpenMpi5 => with_daemon("PRTE_MCA_prte_launch_agent", "prted"),
            Self::Hydra => Ok(Vec::new()),
            // Under a batch system, `-ppn` would have no effect.
            Self::Intel => Ok(vec![("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off".into())]),
        }
    }

    fn hostfile_option(self) -> &'static str {
        match self {
            Self::OpenMpi4 | Self::OpenMpi5 => "--hostfile",
            Self::Hydra | Self::Intel => "-f",
        }
    }
}

struct OwnOption {
    words: &'static [&'static str],
    /// The user's options that replace it, beside the one of its own name.
    yields_to: &'static [&'static str],
}

impl Launcher {
    pub fn find(flags: &LaunchFlags) -> Result<Self> {
        let user_arguments = shlex::split(flags.launcher_args.as_deref().unwrap_or_default())
            .ok_or_else(|| bad_input(anyhow!("--launcher-args has an unclosed quote")))?;
        let program = std::env::var_os(PROGRAM_VARIABLE).unwrap_or("mpirun".into());
        let version = Command::new(&program).arg("--version").output().with_context(|| {
            format!(
                "--ranks cannot start {}; install Open MPI or MPICH, or name its mpirun in \
                 {PROGRAM_VARIABLE}",
                program.display()
            )
        })?;
        let kind = Kind::from_version(&String::from_utf8_lossy(&version.stdout));
        Ok(Self { program, kind, user_arguments })
    }

    /// The launcher's command line, up to the program.
    pub fn command(&self, ranks: usize, hostfile: Option<&Path>) -> Command {
        let mut command = Command::new(&self.program);
        // Ctrl-C must reach the supervisor alone, as mpirun would not wait for a checkpoint.
        command.process_group(0);
        // Nor would it when a batch system signals every process. SIGINT still ends it.
        echolith_mpi::block_stop_signals(&mut command);
        // The user chose whom the job runs as, which in a container is often root.
        command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        command.args(self.own_options()).args(&self.user_arguments);
        if let Some(hostfile) = hostfile {
            command.arg(self.kind.hostfile_option()).arg(hostfile);
        }
        command.args(["-n", &ranks.to_string()]);
        command
    }

    /// The command line that starts this program as ranks, up to the program's own arguments. They
    /// get `variables`, and those of this process that the user's options do not set.
    pub fn ranks_command(
        &self,
        ranks: usize,
        hostfile: Option<&Path>,
        variables: &[(&str, &str)],
    ) -> Result<Command> {
        let is_users = |name: &str| {
            self.user_arguments.iter().any(|text| text.split(['=', ';']).any(|word| word == name))
        };
        let inherited = PASSED_ON.into_iter().filter(|name| !is_users(name)).filter_map(|name| {
            Some((name, std::env::var_os(name).filter(|value| !value.is_empty())?))
        });
        let given = variables.iter().map(|&(name, value)| (name, value.into()));
        let mut command = self.command(ranks, hostfile);
        let defaults = self.kind.variables()?.into_iter();
        command.envs(defaults.filter(|(name, _)| std::env::var_os(name).is_none()));
        command.args(RankStart::words(&inherited.chain(given).collect::<Vec<_>>())?);
        Ok(command)
    }

    /// Open MPI refuses an option given twice, so the user's replaces ours.
    fn own_options(&self) -> Vec<&'static str> {
        let given = |name: &&str| {
            let mut arguments = self.user_arguments.iter().filter(|text| text.starts_with('-'));
            let name = name.trim_start_matches('-');
            arguments.any(|text| text.trim_start_matches('-').split('=').next() == Some(name))
        };
        let wanted = |own: &&OwnOption| !own.words[..1].iter().chain(own.yields_to).any(given);
        self.kind.options().iter().filter(wanted).flat_map(|own| own.words.to_vec()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_told_apart_and_the_users_options_win() {
        assert_eq!(Kind::from_version("mpirun.openmpi (OpenRTE) 4.1.4\n\nReport"), Kind::OpenMpi4);
        assert_eq!(Kind::from_version("mpirun (Open MPI) 5.0.11\n"), Kind::OpenMpi5);
        assert_eq!(Kind::from_version("HYDRA build details:\n Version: 4.0.2"), Kind::Hydra);
        let user_arguments = ["-bind-to", "socket", "-x", "A"].map(String::from).to_vec();
        let options =
            Launcher { program: "".into(), kind: Kind::OpenMpi4, user_arguments }.own_options();
        assert!(!options.contains(&"--bind-to") && options.contains(&"--map-by"));
    }
}
