//! What outputs record of how their inputs were treated.

use super::Inputs;
use super::modelled::Modelled;
use crate::job::Job;
use echolith_imaging::{Conditioning, Wavelet};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Open the lines of a text header that give the run's id, and say that it was a trial.
pub const RUN_LINE: &str = "Run ";
pub const TRIAL_LINE: &str = "Trial: ";
/// One card of a text header.
const CARD: usize = 76;

/// Each key as `section.key=value`, apart from those that only say where files are or how ranks work.
fn settings(prefix: &str, table: &toml::Table) -> Vec<String> {
    let of_key = |(key, value): (&String, &toml::Value)| match value {
        _ if ["file", "files", "dir", "cluster", "trial", "version"].contains(&key.as_str()) => {
            Vec::new()
        }
        toml::Value::Table(inner) => settings(&format!("{prefix}{key}."), inner),
        _ => vec![format!("{prefix}{key}={}", value.to_string().replace(", ", ","))],
    };
    table.iter().flat_map(of_key).collect()
}

impl Inputs {
    /// What tells this run from others.
    fn describe_run(&self, job: &Job) -> Vec<String> {
        let mut lines = vec![format!(
            "{RUN_LINE}{}: report.json has its whole job and its inputs",
            self.run_id
        )];
        lines.extend((job.trial != Default::default()).then(|| {
            let keys = job.table.get("trial").and_then(toml::Value::as_table);
            format!(
                "{TRIAL_LINE}{}",
                keys.map(|keys| settings("", keys)).unwrap_or_default().join(" ")
            )
        }));
        let names: Vec<_> = self
            .survey
            .files()
            .iter()
            .filter_map(|it| Some(it.file_name()?.display().to_string()))
            .collect();
        let listed = format!("{} shot file(s): {}", names.len(), names.join(" "));
        lines.extend((!names.is_empty()).then(|| listed.chars().take(CARD).collect()));
        lines
    }

    fn describe_top(&self) -> String {
        let parameters: String =
            self.parameters.iter().map(|it| format!(" with {}", it.name)).collect();
        let top = if self.free_surface { "free surface" } else { "absorbing top" };
        format!("Acoustic{parameters}, {top}")
    }

    /// For the text header of modelled shots.
    pub fn describe_modelling(&self, job: &Job) -> Vec<String> {
        [self.describe_run(job), vec![self.describe_top()], Modelled::lines(self)].concat()
    }

    /// The band, the wavelet and what was done to the inputs, for an output's text header.
    pub fn describe(&self, job: &Job) -> Vec<String> {
        let wavelet = match (&self.wavelet, &self.wavelet_file) {
            (Wavelet::Ricker { peak_hz, .. }, _) => format!("Ricker {peak_hz} Hz"),
            (Wavelet::Band { corners_hz, .. }, _) => format!("flat band {corners_hz:?} Hz"),
            (_, Some(file)) => file.file_name().unwrap_or_default().display().to_string(),
            (_, None) => "from the records".into(),
        };
        let Conditioning {
            fired_s,
            band_hz,
            point_to_line,
            mute,
            gain_power,
            reverse_polarity,
            balance,
        } = self.conditioning;
        let lines = [
            Some(self.describe_top()),
            Some(format!("Up to {:.1} Hz. Wavelet {wavelet}, peak at {fired_s:.4} s", self.max_hz)),
            job.velocity.smooth_m.map(|radius_m| format!("Slowness smoothed over {radius_m} m")),
            job.shots
                .as_ref()
                .and_then(|shots| shots.offset_m)
                .map(|range| format!("Offsets {range:?} m")),
            band_hz.map(|corners_hz| format!("Band-pass {corners_hz:?} Hz")),
            point_to_line.then(|| "Point source corrected to line source".into()),
            mute.map(|mute| format!("Mute at {} m/s plus {:.3} s", mute.m_per_s, mute.lag_s)),
            (gain_power != 0.0).then(|| format!("Gain by time to the power {gain_power}")),
            reverse_polarity.then(|| "Polarity of the traces reversed".into()),
            balance.then(|| "Traces balanced".into()),
        ];
        let measured = self.findings.iter().map(|it| format!("Measured {}: {}", it.name, it.value));
        let measured = measured.map(|line| line.chars().take(CARD).collect());
        let keys = format!("Keys: {}", settings("", &job.table).join(" "));
        let lines = self.describe_run(job).into_iter().chain(lines.into_iter().flatten());
        lines.chain(measured).chain([keys]).collect()
    }

    /// For `report.json`.
    pub fn report(&self, job: &Job) -> impl Iterator<Item = (String, Value)> {
        let by_receiver = self.survey.reciprocal_shots().map(|_| self.survey.shot_count());
        let names = |files: &[PathBuf]| {
            json!(files.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>())
        };
        let inputs = json!({
            "velocity": names(&self.model.files),
            "medium": names(&Vec::from_iter(self.parameters.iter().flat_map(|it| it.file.clone()))),
            "wavelet": names(self.wavelet_file.as_slice()),
            "mask": names(self.mask_file.as_slice()),
            "shots": self.identity.shot_files.report(),
        });
        let always = [
            ("version", json!(env!("CARGO_PKG_VERSION"))),
            ("run", json!(self.run_id)),
            ("job", json!(job.table)),
            ("inputs", inputs),
            ("measured", json!(self.findings)),
            ("edits", json!(self.edits)),
        ];
        let keys =
            always.into_iter().chain(by_receiver.map(|count| ("receiver_gathers", json!(count))));
        keys.map(|(key, value)| (key.into(), value))
    }
}
