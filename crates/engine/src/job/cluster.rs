//! The job file's `[cluster]` section.

use super::sections::check_range;
use anyhow::{Result, ensure};
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSection {
    pub file: Option<PathBuf>,
    pub collect: Collect,
    pub traces: TraceSource,
    /// Ranks that compute nothing.
    pub relays: Vec<usize>,
    pub checkpoint_s: f64,
    pub timeout_s: f64,
    pub skip_failed_shots: bool,
    /// `None` is lossless.
    pub snr_db: Option<f64>,
    pub shot_image_every: Option<usize>,
    pub share_stacks: bool,
    pub ranks_per_shot: Option<usize>,
    pub halo_steps: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Collect {
    Auto,
    Tree,
    Flat,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TraceSource {
    /// Each rank reads its shots.
    Shared,
    /// Rank 0 reads them and sends them.
    Sent,
}

impl Default for ClusterSection {
    fn default() -> Self {
        Self {
            file: None,
            collect: Collect::Auto,
            traces: TraceSource::Shared,
            relays: Vec::new(),
            checkpoint_s: 600.0,
            timeout_s: 20.0,
            skip_failed_shots: false,
            snr_db: None,
            shot_image_every: None,
            share_stacks: true,
            ranks_per_shot: None,
            halo_steps: None,
        }
    }
}

impl ClusterSection {
    pub fn validate(&self) -> Result<()> {
        check_range("cluster.checkpoint_s", self.checkpoint_s, 0.0..=1e9)?;
        check_range("cluster.timeout_s", self.timeout_s, 1.0..=1e6)?;
        check_range("cluster.snr_db", self.snr_db, 10.0..=140.0)?;
        check_range("cluster.ranks_per_shot", self.ranks_per_shot.map(|it| it as f64), 1.0..=1e5)?;
        check_range("cluster.halo_steps", self.halo_steps.map(|it| it as f64), 1.0..=1000.0)?;
        ensure!(self.shot_image_every != Some(0), "cluster.shot_image_every must be 1 or more");
        Ok(())
    }
}
