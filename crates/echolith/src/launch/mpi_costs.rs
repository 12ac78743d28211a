//! What MPI itself costs a rank.

use super::launcher::Launcher;
use super::status::{LAUNCHED, SUPERVISED};
use super::{LaunchFlags, Member, processes};
use anyhow::{Context, Result};
use echolith_engine::DeviceChoice;
use echolith_farm::ROOT;
use echolith_mpi::Peers;
use echolith_planner::Cluster;
use rustix::process::Signal;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// More ranks than this are not started only to be timed.
const MOST_RANKS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(20);

/// Starts a few ranks on this machine, which run [`tell_mpi_costs`]. Only MPI's costs are filled in.
pub fn time_mpi(flags: &LaunchFlags, ranks: usize) -> Result<Cluster> {
    let mut command = Launcher::find(flags)?.ranks_command(
        ranks.min(MOST_RANKS),
        None,
        &[(SUPERVISED, LAUNCHED)],
    )?;
    command.args(["bench", "mpi-costs"]).stdin(Stdio::null());
    let output = NamedTempFile::new()?;
    command.stdout(output.reopen()?).stderr(Stdio::null());
    let (mut launcher, started) =
        (command.spawn().context("mpirun does not start")?, Instant::now());
    while launcher.try_wait()?.is_none() {
        if started.elapsed() > PATIENCE {
            processes::signal(launcher.id(), Signal::INT);
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let text = std::fs::read_to_string(&output)?;
    text.lines()
        .find_map(|line| serde_json::from_str(line).ok())
        .context("mpirun starts no rank here")
}

pub fn tell_mpi_costs() -> Result<()> {
    Member::in_step(&LaunchFlags::default(), DeviceChoice::Cpu, |peers, member| {
        let peers = peers.context("no launcher started this")?;
        let costs = with_mpi_costs(Cluster::default(), peers, member)?;
        if peers.rank == ROOT {
            println!("{}", serde_json::to_string(&costs)?);
        }
        Ok(())
    })
}

/// All ranks call this.
pub fn with_mpi_costs(cluster: Cluster, peers: Peers, member: &Member) -> Result<Cluster> {
    // A job's time is rank 0's.
    let (seconds, bytes) = peers.share(&(member.mpi_start_s, member.mpi_bytes))?[ROOT];
    let mpi_polling_share = Some(peers.polling_share()?.min(1.0));
    Ok(Cluster {
        mpi_start_s: Some(seconds),
        mpi_bytes: Some(bytes as f64),
        mpi_polling_share,
        ..cluster
    })
}
