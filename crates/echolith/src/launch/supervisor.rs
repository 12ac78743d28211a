//! `--ranks`: starts the ranks, gives the job's true exit status, and relaunches it from its
//! checkpoint when rank 0 or the launcher is lost.

use super::hosts::Hosts;
use super::launcher::Launcher;
use super::status::{End, LAUNCHED, PIPED_JOB, RELAUNCHED, STOP, SUPERVISED, Status, WATCHING};
use super::{LaunchFlags, processes, signals};
use crate::terminal::Terminal;
use anyhow::{Context, Result, anyhow, bail};
use echolith_engine::front_end::{bad_input, host_name, process_exists};
use echolith_engine::{Event, HOW_TO_RESUME, Job, Observer};
use rustix::process::Signal;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Launches in a row that may end with no new checkpoint.
const MOST_FRUITLESS_LAUNCHES: usize = 5;
const POLL: Duration = Duration::from_millis(50);
/// For a dead process's last lines to come through the launcher.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// The ranks are given `arguments`, or else this process's own.
pub fn supervise_job(
    flags: &LaunchFlags,
    ranks: usize,
    job: &Job,
    arguments: Option<&[OsString]>,
) -> Result<()> {
    // To rank 0, `/dev/stdin` and its like are other files, even where they are no pipe here.
    let is_own = ["/dev", "/proc"].iter().any(|folder| job.path().starts_with(folder));
    let is_piped = is_own || !job.path().is_file();
    let piped_job = is_piped.then(|| serde_json::to_string(&job.keys().to_string())).transpose()?;
    supervise(flags, ranks, job.timeout_s(), piped_job, arguments)
}

pub fn supervise(
    flags: &LaunchFlags,
    mut ranks: usize,
    silence_s: f64,
    piped_job: Option<String>,
    arguments: Option<&[OsString]>,
) -> Result<()> {
    let mut hosts = flags.hostfile.as_deref().map(Hosts::read).transpose()?;
    let launcher = Launcher::find(flags)?;
    let silence = Duration::from_secs_f64(silence_s);
    let mut watch = Watch {
        interrupt: signals::interrupt_flag()?,
        // A shell that ran `exec` may have left children, which are not ours to end.
        spared: processes::children(),
        terminal: Terminal::new(),
        piped_job,
        silence,
        start_up: (3 * silence).max(Duration::from_secs(30))
            + Duration::from_millis(200) * ranks as u32,
        started: false,
        begun: false,
        fruitless: 0,
    };
    processes::adopt_orphans();
    loop {
        let mut variables = vec![(SUPERVISED, if watch.begun { RELAUNCHED } else { LAUNCHED })];
        variables.extend(watch.piped_job.is_some().then_some((PIPED_JOB, "1")));
        let hostfile = hosts.as_ref().map(Hosts::path);
        let mut command = launcher.ranks_command(ranks, hostfile, &variables)?;
        command.args(arguments.unwrap_or(super::wrappers::own_arguments()));
        watch.fruitless += 1;
        let loss = match watch.launch(command)? {
            Verdict::Ended(End { error: None, .. }) => return Ok(()),
            Verdict::Ended(End { error: Some(error), relaunch: true, .. }) => error,
            Verdict::Ended(End { error: Some(error), status: 2, .. }) => {
                return Err(bad_input(anyhow!(error)));
            }
            Verdict::Ended(End { error: Some(error), .. }) => bail!(error),
            Verdict::Lost(loss) => loss.into(),
        };
        if watch.interrupt.load(Ordering::Relaxed) {
            bail!("interrupted; {HOW_TO_RESUME}");
        } else if !watch.started {
            bail!("mpirun started no rank");
        } else if watch.fruitless >= MOST_FRUITLESS_LAUNCHES {
            bail!(
                "{loss}; giving up after {MOST_FRUITLESS_LAUNCHES} launches with no new checkpoint"
            );
        }
        watch.terminal.warn(&format!("{loss}; relaunching from the last checkpoint"));
        if let Some(hosts) = &mut hosts {
            let before = hosts.count();
            let gone = hosts.drop_unreachable(&launcher, silence.max(Duration::from_secs(15)));
            processes::kill_descendants(&watch.spared);
            gone?.iter().for_each(|host| watch.terminal.warn(&format!("going on without {host}")));
            ranks = (ranks * hosts.count()).div_ceil(before);
        }
    }
}

/// What is known across launches.
struct Watch {
    interrupt: Arc<AtomicBool>,
    spared: Vec<u32>,
    terminal: Terminal,
    /// The line that carries it to rank 0.
    piped_job: Option<String>,
    silence: Duration,
    start_up: Duration,
    started: bool,
    begun: bool,
    fruitless: usize,
}

enum Verdict {
    Ended(End),
    Lost(&'static str),
}

enum Line {
    Output(String),
    Error(String),
}

struct Running {
    launcher: Child,
    lines: Receiver<Line>,
    /// Lines for rank 0.
    input: Sender<String>,
    /// The ranks on this host, with their process ids.
    local: Vec<(usize, u32)>,
}

fn forward(from: impl Read + Send + 'static, wrap: fn(String) -> Line, to: Sender<Line>) {
    let lines = BufReader::new(from).split(b'\n').map_while(Result::ok);
    let mut lines = lines.map(move |line| wrap(String::from_utf8_lossy(&line).into_owned()));
    std::thread::spawn(move || lines.try_for_each(|line| to.send(line)));
}

/// Writes on a thread of its own, since a launcher may never read.
fn feed(mut to: impl Write + Send + 'static) -> Sender<String> {
    let (sender, lines) = mpsc::channel::<String>();
    std::thread::spawn(move || lines.iter().try_for_each(|line| to.write_all(line.as_bytes())));
    sender
}

impl Watch {
    /// Runs the job once. Nothing of it is left on this host afterwards.
    fn launch(&mut self, mut command: Command) -> Result<Verdict> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut launcher = command.spawn().context("cannot start mpirun")?;
        let (sender, lines) = mpsc::channel();
        launcher
            .stdout
            .take()
            .into_iter()
            .for_each(|out| forward(out, Line::Output, sender.clone()));
        launcher
            .stderr
            .take()
            .into_iter()
            .for_each(|err| forward(err, Line::Error, sender.clone()));
        drop(sender);
        let input = feed(launcher.stdin.take().context("mpirun has no input")?);
        let mut running = Running { launcher, lines, input, local: Vec::new() };
        running.say(WATCHING);
        let verdict = self.watch(&mut running);

        let orderly = matches!(verdict, Verdict::Ended(End { all_present: true, .. }));
        running.wait(if orderly { Duration::from_secs(10) } else { 4 * POLL });
        while let Ok(line) = running.lines.try_recv() {
            self.pass_on(line);
        }
        running.end();
        processes::kill_descendants(&self.spared);
        Ok(verdict)
    }

    fn watch(&mut self, running: &mut Running) -> Verdict {
        let (mut alive, mut stop_sent) = (false, false);
        // Counted in polls, so that time spent suspended is not held against the job.
        let mut quiet = Duration::ZERO;
        let mut dying: Option<(Instant, &str)> = None;
        loop {
            let status = match running.lines.recv_timeout(POLL) {
                Ok(line) => self.pass_on(line),
                Err(RecvTimeoutError::Disconnected) => return Verdict::Lost("mpirun has ended"),
                Err(RecvTimeoutError::Timeout) => {
                    quiet += POLL;
                    dying = dying.or(running.casualty(alive).map(|loss| (Instant::now(), loss)));
                    None
                }
            };
            match status {
                Some(Status::Started { rank, host, pid }) => {
                    self.started = true;
                    if host == host_name() && processes::is_descendant(pid) {
                        running.local.push((rank, pid));
                    }
                }
                Some(Status::Alive) => {
                    // Not sooner, as MPICH's launcher fails if rank 0 leaves much input unread.
                    self.piped_job.iter().filter(|_| !alive).for_each(|job| running.say(job));
                    (alive, quiet) = (true, Duration::ZERO);
                }
                Some(Status::Begun) => self.begun = true,
                Some(Status::Progress(progress)) => self.terminal.notify(Event::Progress(progress)),
                Some(Status::Saved) => self.fruitless = 0,
                Some(Status::Ended(end)) => return Verdict::Ended(end),
                None => {}
            }
            if self.interrupt.load(Ordering::Relaxed) && !stop_sent {
                if !alive {
                    return Verdict::Lost("interrupted");
                }
                running.say(STOP);
                stop_sent = true;
            }
            match dying {
                Some((since, loss)) if since.elapsed() > LAST_WORDS => return Verdict::Lost(loss),
                _ if alive && quiet > self.silence => return Verdict::Lost("rank 0 is silent"),
                _ if quiet > self.start_up => return Verdict::Lost("MPI has not started"),
                _ => {}
            }
        }
    }

    /// Prints a line, unless it is meant for the supervisor.
    fn pass_on(&self, line: Line) -> Option<Status> {
        match line {
            Line::Error(line) => self.terminal.print(&line),
            Line::Output(line) => match Status::parse(&line) {
                None => self.terminal.suspend(|| drop(writeln!(std::io::stdout(), "{line}"))),
                status => return status,
            },
        }
        None
    }
}

impl Running {
    fn say(&self, line: &str) {
        let _ = self.input.send(format!("{line}\n"));
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.launcher.try_wait(), Ok(None))
    }

    /// A death that the job cannot survive and that shows on this host, with no need to wait.
    fn casualty(&mut self, mpi_started: bool) -> Option<&'static str> {
        let vital = self.local.iter().filter(|(rank, _)| *rank == 0 || !mpi_started);
        if vital.into_iter().any(|&(_, pid)| !process_exists(pid)) {
            return Some(if mpi_started {
                "rank 0 has died"
            } else {
                "a rank died as MPI started"
            });
        }
        self.has_exited().then_some("mpirun has ended")
    }

    fn wait(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        while !self.has_exited() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Gives the launcher a chance to end the other hosts' ranks and remove its files.
    fn end(&mut self) {
        let ranks = self.local.iter().filter(|&&(_, pid)| processes::is_descendant(pid));
        ranks.for_each(|&(_, pid)| processes::signal(pid, Signal::KILL));
        self.wait(4 * POLL);
        if !self.has_exited() {
            processes::signal(self.launcher.id(), Signal::INT);
            self.wait(Duration::from_secs(3));
            let _ = self.launcher.kill();
        }
    }
}
