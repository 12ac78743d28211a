//! The job file's sections that do not describe an input file.

use anyhow::{Result, ensure};
use echolith_processing::Phase;
use echolith_wave::Storage;
use serde::Deserialize;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// From earthquakes to ultrasonic models.
pub const FREQUENCIES_HZ: RangeInclusive<f64> = 0.001..=10_000_000.0;

pub const MOST_ITERATIONS: f64 = 10_000.0;

/// Refuses a value that is given and outside `range`, as NaN always is.
pub fn check_range(
    key: &str,
    value: impl Into<Option<f64>>,
    range: RangeInclusive<f64>,
) -> Result<()> {
    let Some(value) = value.into() else { return Ok(()) };
    ensure!(
        range.contains(&value),
        "{key} is {value}, and must lie between {} and {}",
        range.start(),
        range.end()
    );
    Ok(())
}

pub fn check_corners(key: &str, corners_hz: Option<[f64; 4]>) -> Result<()> {
    let Some(corners_hz @ [lowest, _, flat_to, highest]) = corners_hz else { return Ok(()) };
    ensure!(
        corners_hz.is_sorted()
            && (0.0..flat_to).contains(&lowest)
            && FREQUENCIES_HZ.contains(&highest),
        "{key} is {corners_hz:?}, and needs four rising frequencies, such as [3, 6, 40, 50]"
    );
    Ok(())
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaveletSection {
    /// At most one of these three is present.
    pub ricker_hz: Option<f64>,
    pub band_hz: Option<[f64; 4]>,
    pub file: Option<PathBuf>,
    /// Record time of the wavelet's peak, or of a minimum-phase one's start.
    pub delay_s: Option<f64>,
    pub phase: Option<Phase>,
}

impl WaveletSection {
    pub(super) fn validate(&self) -> Result<()> {
        let given = [self.ricker_hz.is_some(), self.band_hz.is_some(), self.file.is_some()];
        ensure!(
            given.iter().filter(|&&is_given| is_given).count() <= 1,
            "[wavelet] takes at most one of ricker_hz, band_hz and file"
        );
        ensure!(
            self.file.is_none() || self.phase.is_none(),
            "wavelet.file has a phase of its own; remove wavelet.phase"
        );
        check_range("wavelet.ricker_hz", self.ricker_hz, FREQUENCIES_HZ)?;
        check_corners("wavelet.band_hz", self.band_hz)?;
        check_range("wavelet.delay_s", self.delay_s, -1000.0..=1000.0)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PropagationSection {
    /// Loading the inputs supplies the defaults.
    pub max_hz: Option<f64>,
    pub aperture_m: Option<f64>,
    pub free_surface: Option<bool>,
}

impl PropagationSection {
    pub(super) fn validate(&self) -> Result<()> {
        check_range("propagation.max_hz", self.max_hz, FREQUENCIES_HZ)?;
        check_range("propagation.aperture_m", self.aperture_m, 0.0..=1e9)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MigrateSection {
    /// Is checked against the list of methods when the job is run.
    pub method: Option<String>,
    pub raw: bool,
    iterations: Option<usize>,
    pub storage: StorageChoice,
    pub(super) scratch_dir: Option<PathBuf>,
}

impl MigrateSection {
    pub(super) fn validate(&self) -> Result<()> {
        check_range("migrate.iterations", self.iterations() as f64, 1.0..=MOST_ITERATIONS)
    }

    /// Of least-squares migration.
    pub fn iterations(&self) -> usize {
        self.iterations.unwrap_or(10)
    }

    /// Not /tmp by default, since that is often memory.
    pub fn scratch(&self) -> PathBuf {
        let default = || std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from);
        self.scratch_dir.clone().unwrap_or_else(default)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StorageChoice {
    #[default]
    Auto,
    Memory,
    Compressed,
    Boundary,
    Disk,
}

impl StorageChoice {
    pub fn forced(self) -> Option<Storage> {
        match self {
            Self::Auto => None,
            Self::Memory => Some(Storage::Memory),
            Self::Compressed => Some(Storage::Compressed),
            Self::Boundary => Some(Storage::Boundary),
            Self::Disk => Some(Storage::Disk),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OutputSection {
    pub dir: PathBuf,
    pub spacing: Option<Vec<f64>>,
    pub like: Option<PathBuf>,
    pub conditioned_shots: bool,
    pub partial_stacks: bool,
    pub middle_offsets_m: Option<[f64; 2]>,
    pub illumination: bool,
    pub velocity: bool,
}

impl Default for OutputSection {
    fn default() -> Self {
        Self {
            dir: "out".into(),
            spacing: None,
            like: None,
            conditioned_shots: false,
            partial_stacks: false,
            middle_offsets_m: None,
            illumination: false,
            velocity: false,
        }
    }
}

impl OutputSection {
    /// For what only saves a later run time.
    pub fn kept_folder(&self) -> PathBuf {
        self.dir.join(".finished")
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(!self.dir.as_os_str().is_empty(), "output.dir is empty");
        ensure!(
            self.spacing.is_none() || self.like.is_none(),
            "output.spacing and output.like each set the image's grid; keep one"
        );
        ensure!(
            self.partial_stacks || self.middle_offsets_m.is_none(),
            "output.middle_offsets_m needs output.partial_stacks = true"
        );
        Ok(())
    }
}
