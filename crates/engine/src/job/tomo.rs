//! The `[tomo]` section.

use super::sections::{MOST_ITERATIONS, check_range};
use anyhow::Result;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TomoSection {
    pub iterations: usize,
    pub smooth_m: Option<f64>,
    pub fixed_above_m: Option<f64>,
    pub first_breaks: Option<bool>,
}

impl Default for TomoSection {
    fn default() -> Self {
        Self { iterations: 12, smooth_m: None, fixed_above_m: None, first_breaks: None }
    }
}

impl TomoSection {
    pub(super) fn validate(&self) -> Result<()> {
        check_range("tomo.iterations", self.iterations as f64, 0.0..=MOST_ITERATIONS)?;
        check_range("tomo.smooth_m", self.smooth_m, 1e-6..=1e6)?;
        check_range("tomo.fixed_above_m", self.fixed_above_m, -1e6..=1e6)
    }
}
