//! How ranks and their supervisor talk.
//!
//! A launcher's exit status says little once a rank has died, and hosts may share no files. But
//! every launcher passes on the ranks' standard output and rank 0's standard input.

use anyhow::{Context, Result};
use echolith_engine::{Error, Progress};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Set for supervised ranks: to [`RELAUNCHED`] once `--restart` has had its effect.
pub const SUPERVISED: &str = "ECHOLITH_SUPERVISED";
pub const LAUNCHED: &str = "launched";
pub const RELAUNCHED: &str = "relaunched";
/// Set when the job came through a pipe, which only the supervisor could read. It then sends the
/// job's keys to rank 0 as a line after [`WATCHING`].
pub const PIPED_JOB: &str = "ECHOLITH_PIPED_JOB";
const MARK: &str = "@echolith ";
/// The supervisor's first and last lines to rank 0.
pub const WATCHING: &str = "watching";
pub const STOP: &str = "stop";

#[derive(Debug, Serialize, Deserialize)]
pub enum Status {
    /// From each rank, before it starts MPI.
    Started {
        rank: usize,
        host: String,
        pid: u32,
    },
    Alive,
    /// The output folder is locked, and holds no progress but this job's.
    Begun,
    Progress(Progress),
    Saved,
    Ended(End),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct End {
    pub status: u8,
    pub error: Option<String>,
    /// Whether new ranks might do better.
    pub relaunch: bool,
    /// Whether the launcher can be expected to end by itself.
    pub all_present: bool,
}

pub fn exit_status(error: &Error) -> u8 {
    if error.is_bad_input() { 2 } else { 1 }
}

pub fn is_supervised() -> bool {
    std::env::var_os(SUPERVISED).is_some()
}

pub fn is_relaunched() -> bool {
    std::env::var_os(SUPERVISED).is_some_and(|value| value == RELAUNCHED)
}

impl Status {
    /// Tells the supervisor, if there is one.
    pub fn tell(&self) {
        if let (true, Ok(json)) = (is_supervised(), serde_json::to_string(self)) {
            let _ = std::io::stdout().write_all(format!("{MARK}{json}\n").as_bytes());
        }
    }

    /// The launcher may have put a tag before the line.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}

/// At rank 0: shows life to the supervisor, and stops the job at its word or its death. Returns
/// the keys of a piped job, as TOML.
pub fn attend(interrupt: Arc<AtomicBool>) -> Option<Result<String>> {
    std::thread::spawn(|| {
        loop {
            Status::Alive.tell();
            std::thread::sleep(Duration::from_millis(250));
        }
    });
    let next_line = || std::io::stdin().lines().next()?.ok();
    // A launcher told to pass on no input must not look like a dead supervisor.
    let is_watched = move || next_line().is_some_and(|line| line == WATCHING);
    let is_piped = std::env::var_os(PIPED_JOB).is_some();
    let piped_job = (is_piped && is_watched()).then(next_line).flatten();
    let has_job = piped_job.is_some();
    std::thread::spawn(move || {
        if has_job || is_watched() {
            next_line();
            interrupt.store(true, Ordering::Relaxed);
        }
    });
    is_piped.then(|| {
        let advice = "mpirun gives rank 0 no input, so the job must be a file and not a pipe";
        Ok(serde_json::from_str(&piped_job.context(advice)?)?)
    })
}
