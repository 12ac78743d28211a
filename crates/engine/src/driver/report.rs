//! What a finished job gives back, and its `report.json`.

use super::folder::Folder;
use super::prediction::Predicted;
use crate::observer::Observer;
use crate::outputs::write_whole;
use crate::results::REPORT_FILE;
use crate::team::Team;
use anyhow::Result;
use echolith_farm::{ROOT, RankReport};
use echolith_grid::{Gather, Volume};
use echolith_survey::WorldTransform;
use serde_json::{Map, Value, json};
use std::path::PathBuf;

/// What a job made.
#[derive(Debug)]
pub struct Outcome {
    /// The image, or the inverted velocity, in the model's frame.
    pub volume: Option<Volume>,
    /// Where that frame lies in the world, and whether the volume's last axis is two-way time.
    pub frame: WorldTransform,
    pub is_in_time: bool,
    /// Modelled shots in their order, for a job that leaves no files.
    pub shots: Vec<Gather>,
    /// The main output file, for a job that leaves any.
    pub path: Option<PathBuf>,
    /// As `report.json`.
    pub report: Value,
}

/// A method's part of the [`Outcome`].
#[derive(Default)]
pub struct Product {
    pub volume: Option<Volume>,
    pub shots: Vec<Gather>,
}

impl From<Volume> for Product {
    fn from(volume: Volume) -> Self {
        Self { volume: Some(volume), shots: Vec::new() }
    }
}

/// A job whose outputs are written. It keeps the folder locked for the report.
pub struct Finished {
    pub(super) folder: Folder,
    pub(super) path: PathBuf,
    pub(super) product: Product,
    pub(super) frame: WorldTransform,
    pub(super) is_in_time: bool,
    pub(super) findings: Map<String, Value>,
    pub(super) predicted: Option<Predicted>,
}

impl Finished {
    /// Writes the report, once the ranks have said what they did.
    pub fn report(
        self,
        ranks: &[RankReport],
        team: &Team,
        observer: &dyn Observer,
    ) -> Result<Outcome> {
        let describe = |(rank, report): (usize, &RankReport)| {
            json!({
                "rank": rank,
                "host": team.hosts[rank],
                "lost": report.usage.is_none(),
                "shots": report.tasks,
                "shots_at_once": report.slots,
                "computing_s": report.computing_s,
                "waiting_s": report.waiting_s,
                "bytes_sent": report.usage.map(|usage| usage.bytes_sent),
                "bytes_received": report.usage.map(|usage| usage.bytes_received),
                "peak_memory_bytes": report.usage.map(|usage| usage.peak_memory_bytes),
            })
        };
        let peaks = ranks.iter().filter_map(|report| Some(report.usage?.peak_memory_bytes));
        let (seconds, peak_bytes) = (team.started.elapsed().as_secs_f64(), peaks.max());
        let mut report = Value::Object(self.findings);
        report["seconds"] = json!(seconds);
        report["predicted"] = json!(self.predicted);
        report["peak_memory_bytes"] = json!(peak_bytes);
        report["ranks"] = ranks.iter().enumerate().map(describe).collect();
        if let Some(library) = &team.mpi_library {
            report["mpi_library"] = json!(library);
            report["root_bytes_received"] =
                json!(ranks[ROOT].usage.map(|usage| usage.bytes_received));
        }
        write_whole(&self.folder.path.join(REPORT_FILE), &serde_json::to_vec_pretty(&report)?)?;
        let lost = ranks.iter().enumerate().filter(|(_, report)| report.usage.is_none());
        let lost: Vec<String> = lost.map(|(rank, _)| rank.to_string()).collect();
        if !lost.is_empty() {
            observer.warn(format!("the job finished without rank(s) {}", lost.join(", ")));
        }
        if let Some(predicted) = &self.predicted {
            observer.info(predicted.against(seconds, peak_bytes.unwrap_or(0)));
        }
        let Product { volume, shots } = self.product;
        let Self { frame, is_in_time, .. } = self;
        Ok(Outcome { volume, frame, is_in_time, shots, path: Some(self.path), report })
    }
}
