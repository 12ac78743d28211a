//! Everything that can be known of a job before computing.

mod findings;
mod pictures;

pub use findings::Checked;

use crate::details::Details;
use crate::error::bad_input;
use crate::job::{Command, Job};
use crate::method::Method;
use crate::outputs::write_whole;
use crate::prepared::Loaded;
use crate::replacing::{check_replaceable, start_of};
use crate::resources::{ResourcePlan, Resources, Share};
use crate::results::ResultFiles;
use crate::setup::Setup;
use crate::solver::Solver;
use anyhow::{Result, anyhow};
use echolith_survey::Notes;

#[derive(Clone, Copy, Debug, Default)]
pub struct CheckOptions {
    pub resources: Resources,
    /// The number of the shot to draw; by default the middle one.
    pub shot: Option<usize>,
    /// Replaces files at the pictures' paths that are no pictures.
    pub force: bool,
}

/// A job as one method would run it; or, if its inputs load, why that method would then refuse it.
pub struct Examined {
    setup: Setup,
    found: Result<Found>,
}

struct Found {
    plan: ResourcePlan,
    of_solver: Details,
    of_method: Details,
}

pub type Examiner = fn(Command, &Job, &Share, &mut Notes) -> Result<Examined>;

pub fn examine<M: Method>(
    command: Command,
    job: &Job,
    share: &Share,
    notes: &mut Notes,
) -> Result<Examined> {
    let loaded = Loaded::<M>::read(job, share, notes)?;
    let Loaded { setup, method, .. } = &loaded;
    let results = ResultFiles { setup, command, files: method.outputs(setup) };
    let found = results.check_inputs().and_then(|()| {
        // What `--force` would let a run replace is only warned of.
        if let Err(error) = results.check(false) {
            notes.warn(format!("`echolith {}` will refuse: {error:#}", command.name()));
        }
        let (_, solver, plan) = loaded.allot(share)?;
        Ok(Found {
            of_solver: solver.details(setup),
            of_method: method.details(setup, &plan)?,
            plan,
        })
    });
    Ok(Examined { setup: loaded.setup, found })
}

/// Examines the job for its `first` command, and for an `inversion` if it has one.
pub fn run(
    job: &Job,
    options: &CheckOptions,
    share: &Share,
    (command, examine): (Command, Examiner),
    inversion: Option<(Command, Examiner)>,
) -> Result<Checked> {
    let mut notes = Notes::default();
    let mut check = || {
        let Examined { setup, mut found } = examine(command, job, share, &mut notes)?;
        let mut of_inversion = Details::default();
        if let Some((command, examine)) = inversion {
            let mut own = Notes::default();
            let examined = examine(command, job, share, &mut own);
            own.assumptions.retain(|text| !notes.assumptions.contains(text));
            own.warnings.retain(|text| !notes.warnings.contains(text));
            notes.assumptions.append(&mut own.assumptions);
            notes.warnings.append(&mut own.warnings);
            let mut inverted = examined?.found?;
            of_inversion = std::mem::take(&mut inverted.of_method);
            // An inversion keeps to lower frequencies, and may fit where a migration does not.
            found = Ok(found.unwrap_or_else(|error| {
                notes.warn(format!("this job can be inverted, but not migrated: {error:#}"));
                inverted
            }));
        }
        let Found { plan, mut of_solver, of_method } = found?;
        of_solver.json.extend(of_method.json);
        of_solver.rows.extend(of_method.rows);
        let pictures =
            if job.is_temporary() { Vec::new() } else { draw(&setup, options, &mut notes)? };
        anyhow::Ok(Checked::new(&setup.inputs, &plan, of_solver, of_inversion, pictures))
    };
    let mut checked = check().inspect_err(|_| share.observer.pass_on(&notes))?;
    notes.warnings.iter().for_each(|text| share.observer.warn(text));
    checked.notes = notes;
    Ok(checked)
}

/// Returns the paths of the pictures that could be saved.
fn draw(
    setup @ Setup { job, inputs, .. }: &Setup,
    options: &CheckOptions,
    notes: &mut Notes,
) -> Result<Vec<String>> {
    let mut saved = Vec::new();
    let shots = inputs.survey.summaries();
    let shot = match options.shot {
        None => shots.len() / 2,
        Some(number) => shots.iter().position(|shot| shot.number == number).ok_or_else(|| {
            let [first, last] = [0, shots.len() - 1].map(|shot| shots[shot].number);
            bad_input(anyhow!(
                "--shot {number} is not among the job's shots, which run from {first} to {last}"
            ))
        })?,
    };
    let mut drawn = vec![("check-geometry.png", pictures::geometry(inputs)?)];
    if inputs.has_traces {
        drawn.push(("check-shot.png", pictures::shot(setup, shot)?));
    }
    for (name, png) in drawn {
        let path = job.output.dir.join(name);
        let save = || {
            std::fs::create_dir_all(&job.output.dir)?;
            check_replaceable(&path, "remove it", options.force, || {
                (start_of(&path, 8) != png[..8]).then(|| "is no picture".into())
            })?;
            write_whole(&path, &png)
        };
        match save() {
            Ok(()) => saved.push(path.display().to_string()),
            Err(error) => {
                notes.warn(format!("{} is not saved: {error:#}; see output.dir", path.display()))
            }
        }
    }
    Ok(saved)
}
