//! `echolith probe`: measures hosts and network, and writes the cluster file.

pub mod collectives;
mod picture;
mod summary;

use crate::flags::{ComputeFlags, Force};
use crate::launch::{LaunchFlags, Member, with_mpi_costs};
use crate::terminal::Terminal;
use anyhow::{Result, anyhow};
use echolith_engine::Resources;
use echolith_engine::front_end::{
    HostShare, bad_input, check_replaceable, foreign_picture, kernel_gpts_per_s, start_of,
    write_whole,
};
use echolith_farm::ROOT;
use echolith_formats::PendingFile;
use echolith_mpi::Peers;
use echolith_planner::{Cluster, Placement};
use echolith_probe::{
    Measurements, Processor, check_transform, describe_hosts, measure_memory, measure_network,
};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const HEADING: &str =
    "# Measured by `echolith probe`. Edit it as you like; docs/planning.md has every key.\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster file to write; its plots go beside it, as a PNG
    #[arg(long, value_name = "FILE", default_value = "cluster.toml")]
    out: PathBuf,
    #[command(flatten)]
    compute: ComputeFlags,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    force: Force,
}

/// The last line of a cluster file, by which an edit of the `text` before it shows.
fn seal(text: &str) -> String {
    format!("# Checksum as measured: {:08x}\n", crc32fast::hash(text.as_bytes()))
}

fn check_outputs(out: &Path, picture: &Path, Force { force }: Force) -> Result<()> {
    const WAY_OUT: &str = "name another file with --out";
    check_replaceable(out, WAY_OUT, force, || {
        let file = String::from_utf8(start_of(out, 1 << 26)).unwrap_or_default();
        let text = file.get(..file.len().saturating_sub(seal("").len())).unwrap_or_default();
        (!file.ends_with(&seal(text))).then(|| "is not as `echolith probe` left it".into())
    })?;
    check_replaceable(picture, WAY_OUT, force, || foreign_picture(picture))?;
    PendingFile::create(out).map(drop)
}

pub fn run(Arguments { out, compute, launch, force }: Arguments) -> Result<()> {
    let picture = out.with_extension("png");
    if picture == out {
        return Err(bad_input(anyhow!("--out names the cluster file, such as cluster.toml")));
    }
    Member::in_step(&launch, compute.resources().device, |peers, member| {
        let is_root = peers.is_none_or(|peers| peers.rank == ROOT);
        // Tried first, so that no measurement is made in vain.
        let tried =
            is_root.then(|| check_outputs(&out, &picture, force).map_err(|it| format!("{it:#}")));
        let tried = match peers {
            Some(peers) => peers.share(&tried)?.swap_remove(ROOT),
            None => tried,
        };
        tried.transpose().map_err(|reason| bad_input(anyhow::Error::msg(reason)))?;

        let measured = measure_cluster(peers, member, compute.resources())?;
        let placement = Placement::of_names(&measured.cluster, &member.team.hosts)?;
        let transform =
            peers.map(|peers| check_transform(peers, &placement)).transpose()?.flatten();
        if !is_root {
            return Ok(());
        }
        write_whole(&picture, &picture::draw(&measured))?;
        let file = format!("{HEADING}{}", measured.cluster.to_toml()?);
        write_whole(&out, format!("{file}{}", seal(&file)).as_bytes())?;
        summary::laggards(&measured.cluster).iter().for_each(|text| eprintln!("warning: {text}"));
        let text = summary::to_text(&measured.cluster, transform.as_ref());
        let written = format!("{text}\nWritten\n  {}\n  {}\n", out.display(), picture.display());
        Ok(std::io::stdout().write_all(written.as_bytes())?)
    })
}

/// All ranks call this, and get the same.
fn measure_cluster(
    peers: Option<Peers>,
    member: &Member,
    resources: Resources,
) -> Result<Measurements> {
    let (team, host) = (&member.team, member.team.host_share(&[]));
    // A host's rates are those of all its cores, whatever a job would leave idle.
    let all_cores = Resources { threads: None, ..resources };
    let measure = || {
        let (gpu, kernel_gpts_per_s) =
            kernel_gpts_per_s(all_cores, host, Arc::new(Terminal::new()))?;
        Ok(Processor { gpu, kernel_gpts_per_s, ..measure_memory(all_cores.threads(host)) })
    };
    let memory_bytes = Resources::default().limit_bytes(HostShare::ALONE)?;
    let hosts = describe_hosts((peers, &team.hosts), memory_bytes, measure)?;
    let Some(peers) = peers else {
        let cluster = Cluster { hosts, ..Cluster::default() };
        return Ok(Measurements { cluster, ..Measurements::default() });
    };
    let measured = measure_network(peers, hosts)?;
    Ok(Measurements { cluster: with_mpi_costs(measured.cluster, peers, member)?, ..measured })
}
