//! What a run's results depend on. It holds no path, so a job may be moved and resumed.

use super::shot_files::ShotFiles;
use crate::job::Job;
use anyhow::{Context, Result};
use crc32fast::Hasher;
use echolith_farm::checkpoint::Fingerprint;
use echolith_imaging::Wavelet;
use echolith_survey::{Model, Survey};
use toml::Value;

/// The fingerprint's entry for the shots.
pub const SHOT_FILES: &str = "the shot files";
const VELOCITY_OR_WAVELET: &str = "the velocity or wavelet file";

/// Keys that say how, where or how long a job runs. Every other key counts, so a new one cannot be
/// missed.
const HARMLESS: [&str; 19] = [
    "version",
    "cluster",
    "output.dir",
    "output.like",
    "output.conditioned_shots",
    "output.illumination",
    "output.velocity",
    "conditioning.q",
    "velocity.file",
    "medium",
    "wavelet.file",
    "invert.mask",
    "invert.iterations",
    "tomo.iterations",
    "migrate.iterations",
    "shots.files",
    "shots.index",
    "migrate.scratch_dir",
    "migrate.storage",
];

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub fingerprint: Fingerprint,
    pub shot_files: ShotFiles,
}

impl Identity {
    /// `model` is as it was read. Its values count and not its file, which may since have been replaced.
    pub fn of(job: &Job, model: &Model, survey: &Survey) -> Result<Self> {
        let mut parts = Fingerprint::new();
        for (key, value) in &job.table {
            add_setting(key, value, &mut parts);
        }
        // A lossy sum must not pass for a lossless one.
        parts.extend(job.cluster.snr_db.map(|snr_db| ("cluster.snr_db".into(), snr_db.to_bits())));
        parts.insert("echolith's version".into(), digest(env!("CARGO_PKG_VERSION").as_bytes()));
        let mut hasher = Hasher::new();
        hasher.update(&postcard::to_stdvec(&(model.velocity.grid, model.frame, model.times))?);
        hasher.update(bytemuck::cast_slice(&model.velocity.values));
        parts.insert(VELOCITY_OR_WAVELET.into(), hasher.finalize().into());
        let shot_files = ShotFiles::read(survey.files()).context("shots.files")?;
        let arrays = survey.gathers_in_memory().iter().map(postcard::to_stdvec);
        let in_memory = arrays.flatten().fold(0_u64, |all, it| all.rotate_left(7) ^ digest(&it));
        parts.insert(SHOT_FILES.into(), digest(shot_files.describe().as_bytes()) ^ in_memory);
        Ok(Self { fingerprint: parts, shot_files })
    }

    /// Adds the samples that `wavelet.file` held.
    pub fn add_wavelet(&mut self, wavelet: &Wavelet) -> Result<()> {
        let own = digest(&postcard::to_stdvec(wavelet)?) << 32;
        *self.fingerprint.entry(VELOCITY_OR_WAVELET.into()).or_default() |= own;
        Ok(())
    }

    /// Adds what another file held.
    pub fn add(&mut self, name: &str, content: &impl serde::Serialize) -> Result<()> {
        self.fingerprint.insert(name.into(), digest(&postcard::to_stdvec(content)?));
        Ok(())
    }

    /// The same for all results of the same inputs and settings.
    pub fn run_id(&self) -> String {
        format!("{:08x}", digest(format!("{:?}", self.fingerprint).as_bytes()))
    }
}

fn add_setting(key: &str, value: &Value, parts: &mut Fingerprint) {
    match value {
        _ if HARMLESS.contains(&key) => {}
        Value::Table(table) => {
            table
                .iter()
                .for_each(|(inner, value)| add_setting(&format!("{key}.{inner}"), value, parts));
        }
        _ => drop(parts.insert(key.into(), digest(spelling(value).as_bytes()))),
    }
}

/// The same for `15` and `15.0`.
fn spelling(value: &Value) -> String {
    match value {
        Value::Float(number) => number.to_string(),
        Value::Array(values) => values.iter().map(spelling).collect::<Vec<_>>().join(","),
        _ => value.to_string(),
    }
}

pub fn digest(bytes: &[u8]) -> u64 {
    crc32fast::hash(bytes).into()
}
