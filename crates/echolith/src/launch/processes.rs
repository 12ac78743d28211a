//! Ends everything that this process started, however far down.

use procfs::process::{Process, all_processes};
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::time::{Duration, Instant};

/// Makes orphans, such as a launcher's daemons, children of this process, so they can be found.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

pub fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        let _ = process::kill_process(pid, signal);
    }
}

fn parent(pid: u32) -> Option<u32> {
    Some(Process::new(pid as i32).ok()?.stat().ok()?.ppid as u32)
}

pub fn is_descendant(pid: u32) -> bool {
    std::iter::successors(parent(pid), |&pid| parent(pid)).any(|pid| pid == std::process::id())
}

pub fn children() -> Vec<u32> {
    let pids = all_processes().into_iter().flatten().flatten().map(|process| process.pid as u32);
    pids.filter(|&pid| parent(pid) == Some(std::process::id())).collect()
}

/// Kills each child but those `spared`, whose own children then become ours, until none is left.
pub fn kill_descendants(spared: &[u32]) {
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        let mut doomed = children();
        doomed.retain(|pid| !spared.contains(pid));
        if doomed.is_empty() || Instant::now() > deadline {
            return;
        }
        for pid in doomed {
            signal(pid, Signal::KILL);
            let _ = process::waitpid(Pid::from_raw(pid as i32), WaitOptions::NOHANG);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
