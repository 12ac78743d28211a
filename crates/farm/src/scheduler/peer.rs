//! What the coordinator knows of a rank, from round to round.

use crate::{RankReport, Usage};

#[derive(Default)]
pub(super) struct Peer {
    pub heard_s: f64,
    pub lost: bool,
    pub leaving: bool,
    pub report: RankReport,
    /// At its latest heartbeat.
    pub usage: Usage,
}

impl Peer {
    pub fn is_expected(&self) -> bool {
        !self.lost && self.report.usage.is_none()
    }
}
