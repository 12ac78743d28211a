//! `echolith bench collectives`: times each algorithm, and the cost model's choice among them.

use crate::launch::{LaunchFlags, Member};
use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use echolith_engine::front_end::{bad_input, load_cluster};
use echolith_engine::units::{bytes, duration, table};
use echolith_engine::{DeviceChoice, Resources};
use echolith_farm::ROOT;
use echolith_planner::{Cluster, Placement};
use echolith_probe::{Benchmark, Collective, run_benchmarks};
use std::io::Write;
use std::path::PathBuf;

/// MPI counts in 32 bits.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    Reduce,
    Broadcast,
    AllToAll,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Of each rank's buffer
    #[arg(
        long,
        value_name = "SIZE,...",
        value_delimiter = ',',
        default_value = "16B,4KiB,256KiB,4MiB"
    )]
    sizes: Vec<ByteSize>,
    #[arg(
        long,
        value_enum,
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "reduce,broadcast,all-to-all"
    )]
    operations: Vec<Operation>,
    /// The cluster file for the cost model [default: probe first]
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Time only MPI_Reduce and MPI_Bcast, as when tuning the library
    #[arg(long)]
    library_only: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: LaunchFlags,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if arguments.sizes.iter().any(|size| size.0 > MOST_BYTES) {
        return Err(bad_input(anyhow!("--sizes go up to 1GiB")));
    }
    let sizes: Vec<usize> = arguments.sizes.iter().map(|size| size.0 as usize).collect();
    let operations = arguments.operations.iter().map(|operation| match operation {
        Operation::Reduce => Collective::Reduce,
        Operation::Broadcast => Collective::Broadcast,
        Operation::AllToAll => Collective::AllToAll,
    });
    let operations: Vec<_> = operations.collect();
    Member::in_step(&arguments.launch, DeviceChoice::Cpu, |peers, member| {
        let team = &member.team;
        let peers = peers.filter(|_| team.hosts.len() > 1);
        let peers =
            peers.ok_or_else(|| bad_input(anyhow!("collectives need --ranks 2 or more")))?;
        let cluster = match &arguments.cluster {
            Some(path) => {
                // Only rank 0 need see the file.
                let text = (peers.rank == ROOT).then(|| {
                    load_cluster(path).and_then(|it| it.to_toml()).map_err(|it| format!("{it:#}"))
                });
                let text = peers.share(&text)?.swap_remove(ROOT).expect("rank 0 has read it");
                Cluster::parse(&text.map_err(|reason| bad_input(anyhow!(reason)))?)?
            }
            None if arguments.library_only => Cluster::default(),
            None => super::measure_cluster(Some(peers), member, Resources::default())?.cluster,
        };
        let placement = Placement::of_names(&cluster, &team.hosts).map_err(bad_input)?;
        let benchmarks =
            run_benchmarks((peers, &placement), &operations, &sizes, arguments.library_only)?;
        let text = match arguments.json {
            _ if peers.rank != ROOT => String::new(),
            true => serde_json::to_string(&benchmarks)? + "\n",
            false => benchmarks.iter().map(to_text).collect(),
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    })
}

fn to_text(benchmark: &Benchmark) -> String {
    let mut rows = vec![["algorithm", "predicted", "measured"].map(String::from).to_vec()];
    let candidates = benchmark.algorithms.iter();
    rows.extend(
        candidates.map(|it| vec![it.name.clone(), duration(it.predicted_s), duration(it.seconds)]),
    );
    rows.extend(
        benchmark.library_s.map(|it| vec!["MPI's own".into(), String::new(), duration(it)]),
    );
    let verdict = benchmark
        .chosen_over_best
        .map(|it| format!(": the first is chosen, and takes {it:.2} times the best"));
    let (operation, size) = (benchmark.operation, bytes(benchmark.bytes as f64));
    format!("{operation:?} of {size}{}\n{}\n", verdict.unwrap_or_default(), table(&rows))
}
