//! Whole jobs. Their reports go to Python as JSON.

use crate::calls::{OnInterrupt, call, exception};
use crate::values::{Compute, NewFloats, Placement, Problem, unplaced};
use echolith_engine::{
    CheckOptions, Command, Error, Job, Options, Outcome, PlacedVolume, PlanOptions,
};
use pyo3::prelude::*;
use std::path::PathBuf;

/// A job's file if it has one, and assignments to its keys.
#[derive(FromPyObject)]
pub struct Source(Option<PathBuf>, Vec<String>);

impl Source {
    /// A job with no file has this name in messages, and its paths lead from the current folder.
    fn keys(self) -> Result<(PathBuf, toml::Table), Error> {
        match self {
            Self(Some(path), keys) => Job::read(&path, &keys).map(|keys| (path, keys)),
            Self(None, keys) => Ok(("job".into(), Job::assign(&keys)?)),
        }
    }

    fn job(self) -> Result<Job, Error> {
        self.keys().and_then(|(path, keys)| Job::from_keys(keys, &path))
    }
}

fn command(name: &str) -> PyResult<Command> {
    let unknown =
        || exception(Error::BadInput(format!("{name:?} is not model, migrate, invert or tomo")));
    Command::ALL.into_iter().find(|it| it.name() == name).ok_or_else(unknown)
}

/// The volume, the main file and the report.
type Results<'py> = (Option<(NewFloats<'py>, Placement)>, Option<PathBuf>, String);

fn results(py: Python<'_>, outcome: Outcome) -> Results<'_> {
    let Outcome { volume, frame, is_in_time, path, report, .. } = outcome;
    let volume = volume.map(|volume| unplaced(py, PlacedVolume { volume, frame, is_in_time }));
    (volume, path, report.to_string())
}

#[pyfunction]
pub fn run<'py>(
    listener: &Bound<'py, PyAny>,
    name: &str,
    source: Source,
    compute: Compute,
    restart: bool,
    force: bool,
) -> PyResult<Results<'py>> {
    let (command, options) =
        (command(name)?, Options { resources: compute.resources()?, restart, force });
    let work = move |observer| echolith_engine::run(command, &source.job()?, options, observer);
    Ok(results(listener.py(), call(listener, OnInterrupt::Wait, work)?))
}

#[pyfunction]
pub fn migrate_arrays<'py>(
    listener: &Bound<'py, PyAny>,
    problem: Problem,
    is_modelled: bool,
    compute: Compute,
) -> PyResult<Results<'py>> {
    let (job, resources) = (problem.job(is_modelled)?, compute.resources()?);
    let options = Options { resources, ..Options::default() };
    let work = move |observer| echolith_engine::run(Command::Migrate, &job, options, observer);
    Ok(results(listener.py(), call(listener, OnInterrupt::Wait, work)?))
}

/// Returns the findings as JSON and as text.
#[pyfunction]
pub fn check(
    listener: &Bound<PyAny>,
    source: Source,
    compute: Compute,
    shot: Option<usize>,
    force: bool,
) -> PyResult<(String, String)> {
    let options = CheckOptions { resources: compute.resources()?, shot, force };
    call(listener, OnInterrupt::Leave, move |observer| {
        let checked = echolith_engine::check(&source.job()?, options, observer)?;
        Ok((serde_json::json!(checked).to_string(), checked.to_text()))
    })
}

/// Likewise.
#[pyfunction]
pub fn plan(
    listener: &Bound<PyAny>,
    source: Source,
    compute: Compute,
    name: Option<&str>,
    cluster_file: Option<PathBuf>,
    nodes: Option<usize>,
    ranks: Option<usize>,
) -> PyResult<(String, String)> {
    let (resources, command) = (compute.resources()?, name.map(command).transpose()?);
    let options =
        PlanOptions { resources, command, cluster_file, nodes, ranks, ..Default::default() };
    call(listener, OnInterrupt::Leave, move |observer| {
        let (path, keys) = source.keys()?;
        let planned = echolith_engine::plan(&path, keys, &options, observer)?;
        Ok((serde_json::json!(planned).to_string(), planned.to_text()))
    })
}
