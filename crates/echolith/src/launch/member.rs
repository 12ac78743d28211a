//! This process as one rank of a job, be it the only one.

use super::status::{self, End, Status, exit_status};
use super::supervisor::supervise;
use super::{LaunchFlags, signals};
use crate::terminal::Terminal;
use anyhow::{Result, anyhow, ensure};
use echolith_engine::front_end::{
    ClusterSection, RankEnd, Team, host_name, peak_resident_bytes, run_as_rank, visible_gpus,
};
use echolith_engine::{Command, DeviceChoice, Error, Event, Job, Observer, Options};
use echolith_farm::{Link, ROOT, ThreadLink};
use echolith_mpi::{Launch, MpiLink, Peers};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Member {
    mpi: Option<MpiLink>,
    pub team: Team,
    /// What starting MPI took, and what the library then holds.
    pub mpi_start_s: f64,
    pub mpi_bytes: u64,
    interrupt: Arc<AtomicBool>,
    /// At rank 0, the keys of a job that came through the supervisor.
    piped_job: Option<String>,
}

/// Shows a job on the terminal or to its supervisor, and cancels it at a signal.
struct RankObserver {
    terminal: Terminal,
    interrupt: Arc<AtomicBool>,
}

impl Observer for RankObserver {
    fn notify(&self, event: Event) {
        match event {
            Event::Progress(progress) if status::is_supervised() => {
                Status::Progress(progress).tell()
            }
            Event::Begun => Status::Begun.tell(),
            Event::Saved => Status::Saved.tell(),
            // The process ends at once, with no chance to write another file.
            Event::FolderLost(text) => {
                match status::is_supervised() {
                    true => end(Some(&Error::Failed(text)), false).tell(),
                    false => eprintln!("error: {text}"),
                }
                signal_hook::low_level::exit(1)
            }
            event => self.terminal.notify(event),
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }
}

impl Member {
    /// Whether a launcher started this process, or was meant to.
    pub fn is_launched() -> bool {
        Launch::detect().is_some() || status::is_supervised()
    }

    /// Starts MPI, if a launcher started this process.
    pub fn join(device: DeviceChoice) -> Result<Self, Error> {
        Self::connect(device)
            .map_err(Error::from)
            .inspect_err(|error| end(Some(error), false).tell())
    }

    fn connect(device: DeviceChoice) -> Result<Self> {
        let (launch, mut team, held_bytes) =
            (Launch::detect(), Team::alone(), peak_resident_bytes());
        ensure!(launch.is_some() || !status::is_supervised(), "this mpirun is of an unknown kind");
        let open = |launch: Launch| {
            Status::Started { rank: launch.rank, host: host_name(), pid: std::process::id() }
                .tell();
            MpiLink::open(&launch, env!("CARGO_PKG_VERSION")).map_err(|reason| anyhow!(reason))
        };
        let mpi = launch.map(open).transpose()?;
        let (mpi_start_s, mpi_bytes) =
            (team.started.elapsed().as_secs_f64(), peak_resident_bytes() - held_bytes);
        let interrupt = signals::interrupt_flag()?;
        if let Some(mpi) = &mpi {
            team = Team {
                rank: mpi.rank(),
                hosts: mpi.hosts().to_vec(),
                ranks_sharing_cores: mpi.ranks_sharing_cores(),
                gpus: mpi.peers(&interrupt).share(&visible_gpus(device))?,
                segment: mpi.shared_segment(),
                mpi_library: Some(mpi.library()),
                is_relaunched: status::is_relaunched(),
                started: team.started,
            };
        }
        let is_watched = team.rank == ROOT && status::is_supervised();
        let piped_job =
            is_watched.then(|| status::attend(interrupt.clone())).flatten().transpose()?;
        Ok(Self { mpi, team, mpi_start_s, mpi_bytes, interrupt, piped_job })
    }

    /// Takes part in the job at `path`, and then ends MPI. Only rank 0 need see any file.
    pub fn run(
        mut self,
        command: Command,
        path: &Path,
        overrides: &[String],
        options: Options,
    ) -> Result<()> {
        let job = (self.team.rank == ROOT).then(|| match &self.piped_job {
            Some(keys) => Job::from_keys(keys.parse().map_err(anyhow::Error::new)?, path),
            None => Job::load(path, overrides),
        });
        let mut alone = ThreadLink::mesh(&self.team.hosts[..1]);
        let link: &mut dyn Link = match &mut self.mpi {
            Some(mpi) => mpi,
            None => &mut alone[ROOT],
        };
        let observer =
            Arc::new(RankObserver { terminal: Terminal::new(), interrupt: self.interrupt.clone() });
        let RankEnd { result, all_present } =
            run_as_rank(command, job, link, self.team.clone(), options, observer.clone());
        observer.terminal.clear_bar();
        if let Some(path) = result.iter().flatten().find_map(|outcome| outcome.path.as_ref()) {
            // The results are written, whoever is left to read this.
            let _ = writeln!(std::io::stdout(), "{}", path.display());
        }
        self.leave(result.map(drop), all_present)
    }

    /// Runs `work` on all ranks at once, outside the farm; with no peers if there is no launcher.
    /// Bad input must be found by all ranks alike.
    pub fn in_step(
        flags: &LaunchFlags,
        device: DeviceChoice,
        work: impl FnOnce(Option<Peers>, &Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(ranks) = flags.ranks.filter(|_| !Self::is_launched()) {
            return supervise(
                flags,
                ranks as usize,
                ClusterSection::default().timeout_s,
                None,
                None,
            );
        }
        let member = Self::join(device)?;
        let peers = member.mpi.as_ref().map(|mpi| mpi.peers(&member.interrupt));
        let result = work(peers, &member).map_err(Error::from);
        let all_present = result.as_ref().err().is_none_or(Error::is_bad_input);
        let result = if all_present && member.team.rank != ROOT { Ok(()) } else { result };
        member.leave(result, all_present)
    }

    fn leave(self, mut result: Result<(), Error>, all_present: bool) -> Result<()> {
        if self.team.rank == ROOT && status::is_supervised() {
            // The supervisor gives the message and the status, so the launcher need not.
            end(result.as_ref().err(), all_present).tell();
            result = Ok(());
        }
        if let Some(mpi) = self.mpi {
            mpi.close(all_present, result.as_ref().map_or_else(exit_status, |()| 0));
        }
        Ok(result?)
    }
}

fn end(error: Option<&Error>, all_present: bool) -> Status {
    Status::Ended(End {
        status: error.map_or(0, exit_status),
        error: error.map(Error::to_string),
        relaunch: matches!(error, Some(Error::NoRanksLeft)),
        all_present,
    })
}
