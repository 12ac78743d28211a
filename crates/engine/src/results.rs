//! The results that a run leaves in its folder: which files it may replace, and which it clears away.
//!
//! A result's text header says what kind of run wrote it, and gives that run's id.

use crate::companions;
use crate::conditioned::{self, CONDITIONED_SHOTS};
use crate::inputs::{RUN_LINE, TRIAL_LINE};
use crate::job::Command;
use crate::outputs::{ANGLE_GATHERS, OFFSET_GATHERS, SHOT_IMAGES, shot_image_path};
use crate::replacing::{check_replaceable, foreign_picture, start_of};
use crate::setup::Setup;
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const REPORT_FILE: &str = "report.json";
const WAY_OUT: &str = "set another output.dir";

/// Who wrote a SEG-Y file.
struct Writer {
    command: Command,
    is_trial: bool,
    run_id: Option<String>,
}

impl Writer {
    fn of(path: &Path) -> Option<Self> {
        let cards = echolith_formats::text_lines(&start_of(path, 3200));
        let mut lines = cards.iter().filter_map(|card| card.get(4..));
        let (_, what) = lines.next()?.strip_prefix("echolith ")?.split_once(": ")?;
        let command = match what {
            "modelled shots" => Command::Model,
            _ if what.ends_with("inversion") => Command::Invert,
            _ if what.ends_with("tomography") => Command::Tomo,
            _ if what.ends_with("migration") => Command::Migrate,
            _ => return None,
        };
        let is_trial = lines.clone().any(|line| line.starts_with(TRIAL_LINE));
        let run_id = lines.find_map(|line| line.strip_prefix(RUN_LINE)?.split(':').next());
        Some(Self { command, is_trial, run_id: run_id.map(str::to_owned) })
    }

    /// Whether it is version 0.1.0, whose pictures cannot be told from others.
    fn is_unmarked(writer: &Option<Self>) -> bool {
        writer.as_ref().is_some_and(|writer| writer.run_id.is_none())
    }
}

fn report_at(path: &Path) -> Option<Value> {
    let report = serde_json::from_slice(&std::fs::read(path).ok()?).ok();
    report.filter(|report: &Value| report.get("shots_stacked").is_some())
}

pub fn files_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_str().is_some_and(&is_wanted));
    wanted.map(|entry| entry.path()).collect()
}

/// The files that a method writes in the output folder.
#[derive(Default)]
pub struct OutputFiles {
    /// The SEG-Y files, the main one first, and whether a picture lies beside each.
    pub volumes: Vec<PathBuf>,
    pub are_drawn: bool,
    /// The names of the pictures that belong to none.
    pub pictures: Vec<&'static str>,
    /// SEG-Y files that another run of the same command may have left.
    pub leftovers: Vec<PathBuf>,
    /// Whether an input may be replaced.
    pub replaces_inputs: bool,
}

impl OutputFiles {
    /// Those of every migration.
    pub fn of_image(Setup { job, inputs, .. }: &Setup) -> Self {
        let folder = &job.output.dir;
        let every = job.cluster.shot_image_every.into_iter();
        let shots = every.flat_map(|every| inputs.survey.summaries().iter().step_by(every));
        let shots = shots.map(|shot| shot_image_path(job, shot.number));
        // The shots of a finished run that this one adds to are a part of it.
        let is_stale = |name: &str| name.ends_with(".sgy") && inputs.stacked_before.is_empty();
        let mut leftovers = files_in(&folder.join(SHOT_IMAGES), is_stale);
        let others = [
            (OFFSET_GATHERS, inputs.gathers.offsets.bins > 0),
            (ANGLE_GATHERS, inputs.gathers.angles.is_some()),
            (CONDITIONED_SHOTS, job.output.conditioned_shots),
        ];
        let others = others
            .map(|(name, is_made)| (name.into(), is_made))
            .into_iter()
            .chain(companions::files(job));
        let others: Vec<_> = others.map(|(name, is_made)| (folder.join(name), is_made)).collect();
        leftovers.extend(others.iter().map(|it| it.0.clone()));
        let others = others.into_iter().filter_map(|(it, is_made)| is_made.then_some(it));
        let volumes = [folder.join("image.sgy")].into_iter().chain(shots).chain(others).collect();
        Self { volumes, are_drawn: true, leftovers, ..Self::default() }
    }
}

pub struct ResultFiles<'a> {
    pub setup: &'a Setup,
    pub command: Command,
    pub files: OutputFiles,
}

impl ResultFiles<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.setup.job.output.dir.join(name)
    }

    /// The leftovers of another run of this command, unless they are inputs of this one.
    fn stale(&self) -> Vec<PathBuf> {
        let inputs = &self.setup.inputs;
        let is_stale = |path: &&PathBuf| {
            Writer::of(path).is_some_and(|writer| {
                writer.command == self.command && writer.run_id.as_ref() != Some(&inputs.run_id)
            }) && inputs.find_among([path.to_path_buf()]).is_none()
        };
        self.files.leftovers.iter().filter(is_stale).cloned().collect()
    }

    /// Refuses a run that would overwrite one of its inputs, whatever is forced.
    pub fn check_inputs(&self) -> Result<()> {
        let volumes = self.files.volumes.iter().filter(|_| !self.files.replaces_inputs);
        self.setup.inputs.refuse_to_overwrite(volumes.cloned())
    }

    /// Refuses a run that would replace or remove what it may not.
    pub fn check(&self, force: bool) -> Result<()> {
        self.check_inputs()?;
        let OutputFiles { volumes, are_drawn, pictures, .. } = &self.files;
        let is_trial = self.setup.job.trial != Default::default();
        let check_picture = |path: PathBuf, writer: &Option<Writer>| {
            let objection = || foreign_picture(&path).filter(|_| !Writer::is_unmarked(writer));
            check_replaceable(&path, WAY_OUT, force, objection)
        };
        for volume in volumes.iter().chain(&self.stale()) {
            let writer = Writer::of(volume).filter(|writer| writer.command == self.command);
            check_replaceable(volume, WAY_OUT, force, || match &writer {
                None => Some(format!("was not written by `echolith {}`", self.command.name())),
                Some(writer) if is_trial && !writer.is_trial => {
                    Some("is the result of a whole job, while this one is a [trial]".into())
                }
                Some(_) => None,
            })?;
            if *are_drawn {
                check_picture(volume.with_extension("png"), &writer)?;
            }
        }
        let writer = Writer::of(&volumes[0]);
        let pictures = pictures.iter().copied().chain(conditioned::pictures(self.setup));
        { pictures }.try_for_each(|name| check_picture(self.path(name), &writer))?;
        let aside = self.last_command().into_iter().chain([self.command]).map(|it| self.aside(it));
        aside.chain([self.path(REPORT_FILE)]).try_for_each(|path| {
            check_replaceable(&path, WAY_OUT, force, || {
                report_at(&path).is_none().then(|| "is no report of echolith's".into())
            })
        })
    }

    /// Where a command's report goes when another takes the folder.
    fn aside(&self, command: Command) -> PathBuf {
        self.path(&format!("report-{}.json", command.name()))
    }

    /// That of the folder's report, if it is another than this.
    fn last_command(&self) -> Option<Command> {
        let last = report_at(&self.path(REPORT_FILE))?;
        let mut others = Command::ALL.into_iter();
        others.find(|&other| other != self.command && last["command"] == other.name())
    }

    /// Once the new results are written: removes the stale ones, and sets another command's report aside.
    pub fn clear_stale(&self) -> Result<()> {
        let mut paths = self.stale();
        paths.extend(paths.clone().iter().map(|path| path.with_extension("png")));
        paths.extend(conditioned::stale_pictures(self.setup, self.command));
        let last = report_at(&self.path(REPORT_FILE)).unwrap_or_default();
        if last.get("residuals").is_some()
            && self.command == Command::Migrate
            && !self.files.pictures.contains(&"misfit.png")
        {
            paths.push(self.path("misfit.png"));
        }
        for path in paths.iter().filter(|path| path.symlink_metadata().is_ok()) {
            std::fs::remove_file(path)
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
        let _ = std::fs::remove_dir(self.path(SHOT_IMAGES));

        let _ = std::fs::remove_file(self.aside(self.command));
        match self.last_command() {
            Some(other) => Ok(std::fs::rename(self.path(REPORT_FILE), self.aside(other))?),
            None => Ok(()),
        }
    }
}
