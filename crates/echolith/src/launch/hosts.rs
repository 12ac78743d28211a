//! The host file, less the hosts that have gone since the job began.

use super::launcher::Launcher;
use anyhow::{Context, Result, anyhow, ensure};
use echolith_engine::front_end::bad_input;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// How many hosts are tried at once.
const BATCH: usize = 32;
const ANSWER: &str = "echolith-reached";

pub struct Hosts {
    lines: Vec<String>,
    file: NamedTempFile,
}

fn write(lines: &[String]) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    std::fs::write(&file, lines.join("\n") + "\n").context("cannot write a host file")?;
    Ok(file)
}

impl Hosts {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the host file {}", path.display()))
            .map_err(bad_input)?;
        let lines = text.trim_start_matches('\u{feff}').lines();
        let lines = lines.filter_map(|line| line.split('#').next()).map(str::trim);
        let lines: Vec<String> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
        if lines.is_empty() {
            return Err(bad_input(anyhow!("the host file {} names no host", path.display())));
        }
        Ok(Self { file: write(&lines)?, lines })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter_map(|line| line.split([' ', '\t', ':']).next())
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    /// Keeps the hosts on which the launcher can start a program in time, and returns the others.
    /// It leaves launchers that hang to its caller.
    pub fn drop_unreachable(
        &mut self,
        launcher: &Launcher,
        patience: Duration,
    ) -> Result<Vec<String>> {
        let (mut reached, mut gone) = (Vec::new(), Vec::new());
        for batch in self.lines.chunks(BATCH) {
            let trials: Result<Vec<_>> =
                batch.chunks(1).map(|line| Trial::start(launcher, line)).collect();
            let deadline = Instant::now() + patience;
            for (line, trial) in batch.iter().zip(trials?) {
                if trial.succeeds_by(deadline)? { &mut reached } else { &mut gone }
                    .push(line.clone());
            }
        }
        ensure!(!reached.is_empty(), "none of the hosts can be reached");
        (self.file, self.lines) = (write(&reached)?, reached);
        Ok(gone)
    }
}

/// An attempt to run `echo` on one host. Its output is the proof, because with recovery turned on
/// mpirun may exit with 0 whatever happened.
struct Trial {
    launcher: Child,
    output: NamedTempFile,
    _hostfile: NamedTempFile,
}

impl Trial {
    fn start(launcher: &Launcher, line: &[String]) -> Result<Self> {
        let (hostfile, output) = (write(line)?, NamedTempFile::new()?);
        let mut command = launcher.command(1, Some(hostfile.path()));
        command.args(["echo", ANSWER]).stdin(Stdio::null()).stderr(Stdio::null());
        Ok(Self {
            launcher: command.stdout(output.reopen()?).spawn()?,
            output,
            _hostfile: hostfile,
        })
    }

    fn succeeds_by(mut self, deadline: Instant) -> Result<bool> {
        while self.launcher.try_wait()?.is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(std::fs::read_to_string(&self.output)?.contains(ANSWER))
    }
}
