//! Predicts a job's time, memory and traffic, and names its bottleneck.

mod findings;
mod machines;
mod numbers;
mod overheads;
mod planned_job;
mod sampling;

pub use findings::Planned;
pub use machines::PlanOptions;
pub use sampling::{Sampler, sample};

use crate::driver::PLAN_FILE;
use crate::job::{Command, Job};
use crate::observer::Observer;
use crate::outputs::write_whole;
use anyhow::Result;
use planned_job::PlannedJob;
use std::path::Path;
use std::sync::Arc;

/// `sampler_for` finds the method that a job has for a command.
pub fn run(
    path: &Path,
    table: toml::Table,
    options: &PlanOptions,
    observer: Arc<dyn Observer>,
    sampler_for: fn(Command, &Job) -> Result<Sampler>,
) -> Result<Planned> {
    let (planned_job, machines) = if table.contains_key(numbers::SECTION) {
        numbers::load(path, table, options, &*observer)?
    } else {
        let job = Job::from_keys(table, path)?;
        let command = options.command.unwrap_or_else(|| job.command());
        PlannedJob::sample(&job, command, sampler_for(command, &job)?, options, &observer)?
    };
    let mut findings = Planned::new(&planned_job, &machines, &options.sweep, &*observer)?;

    let (folder, picture) = (&planned_job.folder, planned_job.folder.join("plan.png"));
    findings.picture = Some(picture.display().to_string());
    let save = || {
        std::fs::create_dir_all(folder)?;
        write_whole(&picture, &findings.draw())?;
        write_whole(&folder.join(PLAN_FILE), &serde_json::to_vec_pretty(&findings)?)
    };
    if let Err(error) = save() {
        observer.warn(format!(
            "the plan is not saved in {}: {error:#}; see output.dir",
            folder.display()
        ));
        findings.picture = None;
    }
    Ok(findings)
}
