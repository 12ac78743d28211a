//! The job file. docs/job-file.md describes every key.

mod cluster;
mod command;
mod conditioning;
mod gathers;
mod in_memory;
mod invert;
mod kirchhoff;
mod medium;
mod overrides;
mod sections;
mod tomo;
mod unknown_key;
mod upgrade;

pub use cluster::{ClusterSection, Collect, TraceSource};
pub use command::Command;
pub use in_memory::Arrays;
pub use invert::{Optimizer, Windows};
pub use kirchhoff::Along;
pub use medium::NumberOrFile;
pub use sections::check_range;

use crate::error::{Error, bad_input};
use anyhow::{Context, Result, ensure};
use conditioning::ConditioningSection;
use echolith_survey::{RegularSpec, ShotsSpec, TrialSpec, VelocityKind, VelocitySpec, path_from};
use sections::{MigrateSection, OutputSection, PropagationSection, WaveletSection};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const VERSION: i64 = 1;
/// Far above any job file, and far below a data file that was named by mistake.
const MAX_BYTES: u64 = 16 << 20;

/// A job whose values are in range and whose paths lead from the current folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    #[serde(skip)]
    pub(crate) path: PathBuf,
    /// The keys as given, overrides included.
    #[serde(skip)]
    pub(crate) table: toml::Table,
    /// What takes the place of the velocity's and the shots' files.
    #[serde(skip)]
    pub(crate) arrays: Option<Arc<Arrays>>,
    #[serde(default, rename = "version")]
    _version: i64,
    #[serde(default)]
    pub(crate) velocity: VelocitySpec,
    #[serde(default)]
    pub(crate) medium: BTreeMap<medium::ParameterName, NumberOrFile>,
    /// Exactly one of `shots` and `survey` is present.
    pub(crate) shots: Option<ShotsSpec>,
    pub(crate) survey: Option<RegularSpec>,
    #[serde(default)]
    pub(crate) wavelet: WaveletSection,
    #[serde(default)]
    pub(crate) conditioning: ConditioningSection,
    #[serde(default)]
    pub(crate) propagation: PropagationSection,
    #[serde(default)]
    pub(crate) migrate: MigrateSection,
    #[serde(default)]
    pub(crate) kirchhoff: kirchhoff::KirchhoffSection,
    #[serde(default)]
    pub(crate) gathers: gathers::GathersSection,
    #[serde(default)]
    pub(crate) tomo: tomo::TomoSection,
    #[serde(default)]
    pub(crate) invert: invert::InvertSection,
    #[serde(default)]
    pub(crate) cluster: ClusterSection,
    #[serde(default)]
    pub(crate) output: OutputSection,
    #[serde(default)]
    pub(crate) trial: TrialSpec,
}

impl Job {
    /// Reads a job file. `overrides` are assignments such as `migrate.raw=true`. Every error is bad input.
    pub fn load(path: &Path, overrides: &[String]) -> Result<Self, Error> {
        Self::from_keys(Self::read(path, overrides)?, path)
    }

    /// Checks the keys of a job whose paths lead from the folder of `path`.
    pub fn from_keys(table: toml::Table, path: &Path) -> Result<Self, Error> {
        let job = Self::from_table(table, path).with_context(|| path.display().to_string());
        Ok(job.map_err(bad_input)?)
    }

    /// A job file's keys, which are not yet checked.
    pub fn read(path: &Path, overrides: &[String]) -> Result<toml::Table, Error> {
        let read = || {
            let metadata = path.metadata().context("cannot be opened")?;
            ensure!(!metadata.is_dir(), "is a folder; name the job file, such as job.toml");
            ensure!(metadata.len() <= MAX_BYTES, "is too large to be a job file");
            let text = std::fs::read_to_string(path)
                .context("cannot be read as a job file, which is TOML in UTF-8")?;
            Self::parse(&text, overrides)
        };
        Ok(read().with_context(|| path.display().to_string()).map_err(bad_input)?)
    }

    /// The keys that some assignments make, which are not yet checked.
    pub fn assign(assignments: &[String]) -> Result<toml::Table, Error> {
        Ok(Self::parse("", assignments).map_err(bad_input)?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// As they were given, overrides included.
    pub fn keys(&self) -> &toml::Table {
        &self.table
    }

    pub fn output_dir(&self) -> &Path {
        &self.output.dir
    }

    /// After how long a silent rank is given up.
    pub fn timeout_s(&self) -> f64 {
        self.cluster.timeout_s
    }

    /// The command that its sections are for.
    pub fn command(&self) -> Command {
        let has = |section| self.table.contains_key(section);
        match self.shots {
            None => Command::Model,
            _ if !self.has_velocity() || (has("tomo") && !has("migrate")) => Command::Tomo,
            _ if has("invert") && !has("migrate") => Command::Invert,
            _ => Command::Migrate,
        }
    }

    /// The `[velocity]` of a job that has this `file`, and these assignments to that section.
    pub(crate) fn velocity_spec(file: &Path, overrides: &[String]) -> Result<VelocitySpec> {
        Ok(VelocitySpec {
            file: file.into(),
            ..Self::of_one_section("velocity", overrides)?.velocity
        })
    }

    /// The `[shots]` that these assignments make.
    pub(crate) fn shots_spec(assignments: &[String]) -> Result<ShotsSpec> {
        Self::of_one_section("shots", assignments)?.shots.context("no shot file is named")
    }

    fn of_one_section(name: &str, assignments: &[String]) -> Result<Self> {
        let table = Self::parse("", assignments)?;
        ensure!(table.keys().all(|it| it == name), "--set takes only the keys of [{name}]");
        table.try_into().map_err(unknown_key::explain)
    }

    /// Only a tomography can do without.
    pub(crate) fn has_velocity(&self) -> bool {
        !self.velocity.file.as_os_str().is_empty() || self.velocity.profile.is_some()
    }

    fn parse(text: &str, overrides: &[String]) -> Result<toml::Table> {
        let mut table: toml::Table = text.parse()?;
        for assignment in overrides {
            overrides::apply(&mut table, assignment)?;
        }
        Ok(table)
    }

    /// Reads no file, so that a rank which sees none can do it.
    pub(crate) fn from_table(mut table: toml::Table, path: &Path) -> Result<Self> {
        if let Some(version) = table.get("version") {
            ensure!(
                version.as_integer() == Some(VERSION),
                "has version = {version}, and this echolith reads version {VERSION}"
            );
        }
        upgrade::upgrade(&mut table)?;
        let mut job: Self = table.clone().try_into().map_err(unknown_key::explain)?;
        job.validate()?;

        // A piped job has no folder of its own.
        let is_piped = ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
        let folder = path.parent().filter(|_| !is_piped).unwrap_or(Path::new(""));
        (job.path, job.table) = (path.to_owned(), table);
        job.cluster.file = job.cluster.file.map(|file| path_from(folder, file));
        if !job.velocity.file.as_os_str().is_empty() {
            job.velocity.file = path_from(folder, &job.velocity.file);
        }
        for parameter in job.medium.values_mut().chain(&mut job.conditioning.q) {
            if let NumberOrFile::File(file) = parameter {
                *file = path_from(folder, &*file);
            }
        }
        job.wavelet.file = job.wavelet.file.map(|file| path_from(folder, file));
        job.invert.mask = job.invert.mask.map(|file| path_from(folder, file));
        job.output.like = job.output.like.map(|file| path_from(folder, file));
        job.output.dir = path_from(folder, &job.output.dir).components().collect();
        job.migrate.scratch_dir = job.migrate.scratch_dir.map(|dir| path_from(folder, dir));
        if let Some(shots) = &mut job.shots {
            shots.folder = folder.to_owned();
            shots.index = shots.index.as_ref().map(|index| path_from(folder, index));
            shots.output_dir = Some(job.output.dir.clone());
            shots.default_index = Some(job.output.dir.join("shots.index"));
        }
        Ok(job)
    }

    /// What depends on the files as well is checked when they are loaded.
    fn validate(&self) -> Result<()> {
        ensure!(
            self.shots.is_some() || self.survey.is_some(),
            "needs a [shots] section with files = [...] or, for modelling, a [survey] section"
        );
        ensure!(
            self.shots.is_none() || self.survey.is_none(),
            "has both [shots] and [survey]; keep one"
        );
        sections::check_range("velocity.smooth_m", self.velocity.smooth_m, 0.0..=1e6)?;
        ensure!(
            self.velocity.kind == VelocityKind::Rms || self.velocity.datum_m.is_none(),
            "velocity.datum_m is for velocity.kind = \"rms\"; in a model in depth, time starts at the top"
        );
        self.validate_velocity()?;
        self.migrate.validate()?;
        self.kirchhoff.validate()?;
        self.gathers.validate()?;
        self.tomo.validate()?;
        self.invert.validate()?;
        self.wavelet.validate()?;
        self.conditioning.validate(self.migrate.raw)?;
        self.propagation.validate()?;
        self.cluster.validate()?;
        self.output.validate()
    }

    fn validate_velocity(&self) -> Result<()> {
        let VelocitySpec { file, profile, spacing, smooth_m, .. } = self.velocity.clone();
        if !file.as_os_str().is_empty() {
            ensure!(profile.is_none(), "has both velocity.file and velocity.profile; keep one");
            return Ok(());
        }
        ensure!(
            self.velocity == VelocitySpec { profile, spacing, smooth_m, ..Default::default() },
            "needs velocity.file; without one, [velocity] takes only profile, spacing and smooth_m"
        );
        let Some(points) = &self.velocity.profile else { return Ok(()) };
        ensure!(
            !points.is_empty() && points.is_sorted_by(|a, b| a[0] <= b[0]),
            "velocity.profile needs pairs of depth and velocity, from the top down, such as \
             [[0, 1500], [3000, 4000]]"
        );
        points.iter().try_for_each(|&[depth_m, m_s]| {
            check_range("a depth of velocity.profile, in m,", depth_m, -1e5..=1e6)?;
            check_range("a velocity of velocity.profile, in m/s,", m_s, 50.0..=10_000.0)
        })
    }
}

#[cfg(test)]
mod tests;
