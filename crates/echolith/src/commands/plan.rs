//! `echolith plan`.

use crate::flags::ComputeFlags;
use crate::launch::{Hosts, LaunchFlags, Member, time_mpi};
use crate::terminal::Terminal;
use anyhow::{Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use echolith_engine::front_end::bad_input;
use echolith_engine::{Command, Job, PlanOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job file, or a file with a [workload] section of numbers
    job: PathBuf,
    /// The cluster file [default: the job's cluster.file, else this machine]
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// The command to predict [default: the one that the job's sections are for]
    #[arg(long = "for", value_name = "COMMAND", value_parser = command_parser())]
    command: Option<Command>,
    /// Use this many hosts; beyond the cluster file's, its last is repeated [default: all of them]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    nodes: Option<u32>,
    /// The numbers of hosts to compare with [default: fewer and more]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sweep: Vec<u32>,
    /// Override a key of the job file
    #[arg(long, value_name = "SECTION.KEY=VALUE")]
    set: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeFlags,
    #[command(flatten)]
    launch: LaunchFlags,
}

fn command_parser() -> impl TypedValueParser<Value = Command> {
    let named =
        |name: String| Command::ALL.into_iter().find(|it| it.name() == name).ok_or("unknown");
    PossibleValuesParser::new(Command::ALL.map(Command::name)).try_map(named)
}

pub fn run(arguments: Arguments) -> Result<()> {
    if Member::is_launched() {
        return Err(bad_input(anyhow!(
            "a plan is made by one process; give it --ranks, and no launcher"
        )));
    }
    let Arguments { job, cluster, command, nodes, sweep, set, json, compute, launch } = arguments;
    let table = Job::read(&job, &set)?;
    let hosts = launch.hostfile.as_deref().map(Hosts::read).transpose()?;
    let options = PlanOptions {
        resources: compute.resources(),
        command,
        cluster_file: cluster,
        hosts: hosts.map(|hosts| hosts.names().map(str::to_owned).collect()),
        nodes: nodes.map(|nodes| nodes as usize),
        ranks: launch.ranks.map(|ranks| ranks as usize),
        sweep: sweep.into_iter().map(|nodes| nodes as usize).collect(),
        time_mpi: Some(Box::new(move |ranks| time_mpi(&launch, ranks))),
    };
    let planned = echolith_engine::plan(&job, table, &options, Arc::new(Terminal::new()))?;
    let text =
        if json { serde_json::to_string_pretty(&planned)? + "\n" } else { planned.to_text() };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
