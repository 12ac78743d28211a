//! A module for each command.

mod bench;
mod check;
mod compress;
mod convert;
mod demo;
mod info;
mod plan;
mod probe;
mod run;
pub mod support_files;
mod view;

use echolith_engine as engine;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build a salt model, model a survey over it, and migrate that
    Demo(demo::Arguments),
    /// Describe a SEG-Y, SU, RSF or .npy file
    Info(info::Arguments),
    /// Check a job and its inputs without computing
    Check(check::Arguments),
    /// Model a survey; writes shots.sgy
    Model(run::Arguments),
    /// Migrate a survey; writes image.sgy and image.png
    Migrate(run::Arguments),
    /// Build a velocity from the moveout of gathers; writes velocity.sgy and velocity.png
    Tomo(run::Arguments),
    /// Improve the velocity by full-waveform inversion; writes velocity.sgy and velocity.png
    Invert(run::Arguments),
    /// Stretch an image or a velocity between time and depth
    Convert(convert::Arguments),
    /// Serve a page that shows a job as it runs, or any volume
    View(view::Arguments),
    /// Predict a job's time, memory and traffic, and name its bottleneck
    Plan(plan::Arguments),
    /// Measure a cluster's hosts and network; writes cluster.toml
    Probe(probe::Arguments),
    /// Time parts of the engine
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Compress a SEG-Y, SU or .npy file, to within a stated error
    Compress(compress::CompressArguments),
    /// Restore a compressed file to the format that it came from
    Decompress(compress::DecompressArguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(arguments) => demo::run(arguments),
            Self::Model(arguments) => run::run(engine::Command::Model, &arguments),
            Self::Migrate(arguments) => run::run(engine::Command::Migrate, &arguments),
            Self::Invert(arguments) => run::run(engine::Command::Invert, &arguments),
            Self::Tomo(arguments) => run::run(engine::Command::Tomo, &arguments),
            Self::Convert(arguments) => convert::run(arguments),
            Self::View(arguments) => view::run(arguments),
            Self::Plan(arguments) => plan::run(arguments),
            Self::Probe(arguments) => probe::run(arguments),
            Self::Bench(benchmark) => bench::run(benchmark),
            Self::Info(arguments) => info::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Compress(arguments) => compress::compress(arguments),
            Self::Decompress(arguments) => compress::decompress(arguments),
        }
    }
}
