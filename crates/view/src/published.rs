//! What a job leaves in its output folder for the page. docs/view.md describes the format.

use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// The version of the folder's format, which [`Status`] states.
pub const VERSION: u32 = 1;

/// The subfolder of the output folder that holds the files below, each of which is replaced whole.
pub const FOLDER: &str = ".view";
pub const STATUS: &str = "status.json";
pub const MAP: &str = "map.json";
/// The job's own velocity, thinned. It outlasts the job, for the overlay.
pub const VELOCITY: &str = "velocity.sgy";
/// Previews, which go when the job has written its outputs.
pub const IMAGE: &str = "image.sgy";
pub const GATHERS: &str = "gathers.sgy";
pub const CURRENT_MODEL: &str = "current-model.sgy";
pub const PREVIEWS: [&str; 3] = [IMAGE, GATHERS, CURRENT_MODEL];
/// File times are coarser than the clock.
const CLOCK_SLACK_S: f64 = 1.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub version: u32,
    pub command: String,
    pub title: String,
    pub state: State,
    /// Where a job of many rounds is, or why a job stopped.
    pub detail: String,
    pub started_unix_s: f64,
    pub elapsed_s: f64,
    /// The share of the whole job's work that is done.
    pub fraction: f64,
    pub left_s: Option<f64>,
    pub shots: Shots,
    /// A [`ShotState`] for each position of the [`Map`].
    pub spots: String,
    pub ranks: Vec<Rank>,
    /// The latest, oldest first.
    pub events: Vec<Event>,
    pub misfits: Vec<Curve>,
    /// When the job's first run began, by the file system's clock. Older files are another job's.
    pub job_since_unix_ms: Option<i64>,
    /// The runs that this one resumes. The other times and the ranks are of this run alone.
    pub earlier: Option<Earlier>,
}

impl Status {
    /// When the job began: by the file system's clock if that is known, and else by the run's own.
    pub fn job_since_unix_ms(&self) -> i64 {
        self.job_since_unix_ms.unwrap_or((1e3 * (self.started_unix_s - CLOCK_SLACK_S)) as i64)
    }

    /// This run, added to those before it.
    pub fn totals(&self) -> Earlier {
        let first = Earlier { started_unix_s: self.started_unix_s, ..Earlier::default() };
        let mut totals = self.earlier.clone().unwrap_or(first);
        totals.runs += 1;
        totals.elapsed_s += self.elapsed_s;
        for rank in &self.ranks {
            totals.shots += rank.shots;
            totals.computing_s += rank.computing_s;
            totals.waiting_s += rank.waiting_s;
            totals.bytes_sent += rank.bytes_sent.unwrap_or(0);
            totals.bytes_received += rank.bytes_received.unwrap_or(0);
        }
        totals
    }
}

pub fn modified_unix_ms(file: &Metadata) -> i64 {
    file.mtime().saturating_mul(1000).saturating_add(file.mtime_nsec() / 1_000_000)
}

/// Sums over runs, and over their ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Earlier {
    pub runs: usize,
    /// When the first run started.
    pub started_unix_s: f64,
    pub elapsed_s: f64,
    pub shots: usize,
    pub computing_s: f64,
    pub waiting_s: f64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The job runs, or was killed. A living one keeps rewriting its status.
    #[default]
    Running,
    Done,
    Stopped,
}

/// Counts of the current round's shots.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shots {
    pub total: usize,
    pub done: usize,
    pub running: usize,
    pub failed: usize,
    /// The shots in the preview of the image.
    pub previewed: usize,
}

/// Shots that share a position on the map show the last of these that any of them has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShotState {
    Done,
    Waiting,
    Running,
    Failed,
}

impl ShotState {
    pub fn letter(self) -> char {
        ['d', 'w', 'r', 'f'][self as usize]
    }
}

/// The keys are those of `report.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub host: String,
    pub lost: bool,
    pub shots: usize,
    pub computing_s: f64,
    pub waiting_s: f64,
    pub bytes_sent: Option<u64>,
    pub bytes_received: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub unix_s: f64,
    pub text: String,
}

/// The misfit of one stage: before its first iteration, and after each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    pub name: String,
    /// JSON has no NaN, so what is not finite is null.
    pub values: Vec<Option<f64>>,
}

/// The map of the survey, in world coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Map {
    /// The model's corners, in order around it.
    pub outline_m: [[f64; 2]; 4],
    pub sources_m: Vec<[f64; 2]>,
}
