//! What a rank knows of its job's processes.

use crate::resources::{HostShare, host_name};
use echolith_farm::{Rank, SharedSegment};
use rustix::process::{Pid, test_kill_process};
use std::time::Instant;

#[derive(Clone)]
pub struct Team {
    /// This process's.
    pub rank: Rank,
    /// Each rank's host.
    pub hosts: Vec<String>,
    /// How many ranks, this one included, are bound to the same cores as this one.
    pub ranks_sharing_cores: usize,
    /// For each rank, a digest of the GPUs that it sees.
    pub gpus: Vec<u64>,
    /// Where the ranks of this host hold their one copy of the velocity.
    pub segment: Option<SharedSegment>,
    pub mpi_library: Option<String>,
    /// Whether these ranks replace others, whose rank 0 may still be saving its work.
    pub is_relaunched: bool,
    /// The job's time counts from here.
    pub started: Instant,
}

impl Team {
    /// Of this process alone.
    pub fn alone() -> Self {
        Self {
            rank: 0,
            hosts: vec![host_name()],
            ranks_sharing_cores: 1,
            gpus: vec![0],
            segment: None,
            mpi_library: None,
            is_relaunched: false,
            started: Instant::now(),
        }
    }

    /// This rank's place on its host. `relays` compute nothing.
    pub fn host_share(&self, relays: &[Rank]) -> HostShare {
        let rank = self.rank;
        let neighbours = (0..self.hosts.len()).filter(|&it| self.hosts[it] == self.hosts[rank]);
        let sharing_gpus = neighbours
            .clone()
            .filter(|other| self.gpus[*other] == self.gpus[rank] && !relays.contains(other));
        HostShare {
            sharing_memory: self.segment.as_ref().map_or(1, |_| neighbours.clone().count()),
            processes: neighbours.count(),
            sharing_cores: self.ranks_sharing_cores,
            gpu_turn: sharing_gpus.clone().filter(|&other| other < rank).count(),
            sharing_gpus: sharing_gpus.count(),
        }
    }
}

pub fn process_exists(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid).is_ok())
}
