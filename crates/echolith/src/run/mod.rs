//! Runs a job's shots and writes its outputs.

use crate::compute::{Allotment, Flags, Tenancy, Workload, peak_resident_bytes};
use crate::failure::bad_input;
use crate::inputs::Inputs;
use crate::job::Job;
use crate::outputs::{provenance, write_image, write_whole};
use anyhow::{Context, Result};
use echolith_grid::{Volume, cells_of};
use echolith_imaging::{compensate, migrate_shot, model_shot};
use echolith_survey::ShotWriter;
use echolith_wave::Device;
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

#[derive(Default, clap::Args)]
pub struct Arguments {
    /// The job file
    pub job: PathBuf,
    /// Override a key of the job file
    #[arg(long, value_name = "SECTION.KEY=VALUE")]
    pub set: Vec<String>,
    #[command(flatten)]
    pub compute: Flags,
}

fn load(arguments: &Arguments, read: fn(&Job) -> Result<Inputs>) -> Result<(Job, Inputs)> {
    arguments.compute.limit_threads();
    let job = Job::load(&arguments.job, &arguments.set)?;
    let inputs = read(&job)?;
    let folder = &job.output.dir;
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make {}", folder.display()))
        .map_err(bad_input)?;
    Ok((job, inputs))
}

pub fn model(arguments: &Arguments) -> Result<()> {
    let started = Instant::now();
    let (job, inputs) = load(arguments, Inputs::load)?;
    let acoustics = inputs.acoustics(&job)?;
    let workload = Workload::modelling(&inputs, &acoustics)?;
    let path = job.output.dir.join("shots.sgy");
    let writer = ShotWriter::create(&path, &inputs.survey, &provenance(&job, "modelled shots"))
        .map_err(bad_input)?;
    for_each_shot(&arguments.compute, &inputs, &workload, |device, shot| {
        writer.put(shot, &model_shot(device, &acoustics, &inputs.survey.geometry(shot)?)?)
    })?;
    writer.finish()?;
    println!("{}", path.display());
    write_report(&job, &inputs, started)
}

pub fn migrate(arguments: &Arguments) -> Result<()> {
    let started = Instant::now();
    let (job, inputs) = load(arguments, Inputs::load_recorded)?;
    let (acoustics, grid) = (inputs.acoustics(&job)?, inputs.output_grid);
    let workload = Workload::migration(&job, &inputs, &acoustics)?;
    let stack = Mutex::new([Volume::zeros(grid), Volume::zeros(grid)]);
    for_each_shot(&arguments.compute, &inputs, &workload, |device, shot| {
        let gather = inputs.conditioned_gather(shot)?;
        if gather.receivers_m.is_empty() {
            return Ok(());
        }
        let patch = migrate_shot(device, &acoustics, gather, &grid, job.migrate.raw)?;
        let channels = [patch.image, patch.illumination.unwrap_or_default()];
        for (sum, values) in stack.lock().expect("no lane panics").iter_mut().zip(channels) {
            cells_of(&patch.window)
                .zip(values)
                .for_each(|(cell, value)| sum.values[grid.index(cell)] += value);
        }
        Ok(())
    })?;
    let [mut image, illumination] = stack.into_inner().expect("no lane panics");
    if !job.migrate.raw {
        compensate(&mut image, illumination, &acoustics);
    }
    write_image(&job, &inputs, &image)?;
    println!("{}", job.output.dir.join("image.sgy").display());
    write_report(&job, &inputs, started)
}

fn for_each_shot(
    flags: &Flags,
    inputs: &Inputs,
    workload: &Workload,
    work: impl Fn(&mut dyn Device, usize) -> Result<()> + Sync,
) -> Result<()> {
    let shots = workload.costs.len();
    let allotment = Allotment::new(flags, Tenancy::ALONE, workload, shots)?;
    let lanes = allotment.open_lanes(flags, Tenancy::ALONE)?;
    eprintln!("{}", allotment.describe(&lanes[0].describe_device()));
    let bar = ProgressBar::new(shots as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} shots, {eta} left")?);
    let queue = Mutex::new(0..shots);
    let next = || queue.lock().expect("no lane panics").next();
    std::thread::scope(|scope| {
        let start = |mut lane: crate::compute::Lane| {
            let (work, bar) = (&work, &bar);
            scope.spawn(move || {
                std::iter::from_fn(next).try_for_each(|shot| {
                    lane.run(|device| work(device, shot))
                        .with_context(|| inputs.survey.label(shot))
                        .inspect(|()| bar.inc(1))
                })
            })
        };
        let threads: Vec<_> = lanes.into_iter().map(start).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no lane panics"))
    })
}

fn write_report(job: &Job, inputs: &Inputs, started: Instant) -> Result<()> {
    let report = serde_json::json!({
        "seconds": started.elapsed().as_secs_f64(),
        "shots_total": inputs.survey.shot_count(),
        "shots_stacked": inputs.survey.shot_count(),
        "shots_resumed": 0,
        "peak_memory_bytes": peak_resident_bytes(),
    });
    write_whole(&job.output.dir.join("report.json"), &serde_json::to_vec_pretty(&report)?)
}
