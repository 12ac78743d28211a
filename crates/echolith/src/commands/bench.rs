//! `echolith bench`: times parts of the engine.

use crate::flags::ComputeFlags;
use crate::terminal::Terminal;
use anyhow::{Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use echolith_engine::DeviceChoice;
use echolith_engine::front_end::{HostShare, KernelBenchmark, bad_input};
use echolith_wave::cpu::Instructions;
use echolith_wave::{Equation, Medium, equation};
use std::sync::Arc;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Time the production propagator on a random field and velocity
    Kernel(Arguments),
    /// Under MPI: time each algorithm of each collective, and the library's own
    Collectives(super::probe::collectives::Arguments),
    /// What `plan` starts, to learn what MPI costs on this machine
    #[command(hide = true)]
    MpiCosts,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Cells in x, (y,) and z, absorbing layers included
    #[arg(long, value_name = "X,[Y,]Z", value_delimiter = ',', default_value = "400,400,400", value_parser = clap::value_parser!(u32).range(Medium::MIN_CELLS as i64..=100_000))]
    shape: Vec<u32>,
    /// Time steps
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    steps: u32,
    /// The wave equation
    #[arg(long, default_value = "acoustic", value_parser = equation_parser())]
    equation: &'static Equation,
    /// Time the CPU with this instruction set: avx512, avx2, neon or portable [default: the fastest]
    #[arg(long, value_name = "SET", value_parser = parse_instructions)]
    instructions: Option<Instructions>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeFlags,
}

fn equation_parser() -> impl TypedValueParser<Value = &'static Equation> {
    let names = PossibleValuesParser::new(equation::ALL.iter().map(|it| it.name));
    names.try_map(|name| equation::named(&name).ok_or("unknown"))
}

fn parse_instructions(name: &str) -> Result<Instructions, String> {
    let available = Instructions::available();
    available.iter().copied().find(|set| set.name() == name).ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|set| set.name()).collect();
        format!("this processor has {}", names.join(", "))
    })
}

pub fn run(benchmark: Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Kernel(arguments) => time_kernel(arguments),
        Benchmark::Collectives(arguments) => super::probe::collectives::run(arguments),
        Benchmark::MpiCosts => crate::launch::tell_mpi_costs(),
    }
}

fn time_kernel(arguments: Arguments) -> Result<()> {
    let Arguments { shape: given, steps, equation, instructions, json, compute } = arguments;
    let mut resources = compute.resources();
    if instructions.is_some() {
        resources.device = DeviceChoice::Cpu;
    }
    let shape = match given[..] {
        [x, z] => [x, 1, z],
        [x, y, z] => [x, y, z],
        _ => return Err(bad_input(anyhow!("--shape takes two or three numbers, as in 2400,800"))),
    };
    let (instructions, terminal) =
        (instructions.unwrap_or_else(Instructions::fastest), Arc::new(Terminal::new()));
    let mut kernel = KernelBenchmark::open(resources, HostShare::ALONE, instructions, terminal)?;
    let seconds = kernel.time(equation, shape.map(|cells| cells as usize), steps as usize)?;
    let updates = shape.into_iter().chain([steps]).map(f64::from).product::<f64>();
    let (gpts_per_s, device, threads) =
        (updates / seconds / 1e9, kernel.describe(), resources.threads(HostShare::ALONE));
    if json {
        let figures = serde_json::json!({
            "gpts_per_s": gpts_per_s, "seconds": seconds, "shape": given, "steps": steps,
            "threads": threads, "device": device, "equation": equation.name,
        });
        println!("{figures}");
    } else {
        println!(
            "{gpts_per_s:.3} Gpts/s: {steps} steps in {seconds:.3} s on {device}, {threads} thread(s)"
        );
    }
    Ok(())
}
