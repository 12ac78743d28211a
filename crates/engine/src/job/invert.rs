//! The `[invert]` section.

use super::sections::{FREQUENCIES_HZ, MOST_ITERATIONS, check_range};
use anyhow::{Result, ensure};
use echolith_inversion::Misfit;
use serde::Deserialize;
use std::path::PathBuf;

const MOST_STAGES: usize = 100;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InvertSection {
    /// The method supplies the defaults of these two, and of the misfit and its source.
    pub bands_hz: Option<Vec<f64>>,
    pub bounds: Option<[f64; 2]>,
    pub iterations: usize,
    pub fixed_above_m: Option<f64>,
    pub mask: Option<PathBuf>,
    pub smooth_m: Option<f64>,
    pub misfit: Option<Misfit>,
    pub estimate_source: Option<bool>,
    pub judge_by_gathers: Option<bool>,
    pub direct_wave_weight: f64,
    pub total_variation: f64,
    pub offsets_m: Option<Windows>,
    pub times_s: Option<Windows>,
    pub batch_shots: Option<usize>,
    pub seed: u64,
    pub optimizer: Optimizer,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Optimizer {
    Lbfgs,
    Gossip,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected [first, last], or a list with one such pair for each band")]
pub enum Windows {
    Same([f64; 2]),
    Each(Vec<[f64; 2]>),
}

impl Windows {
    /// One for each of so many `bands`. The job calls them `key`.
    pub fn for_each(
        given: &Option<Self>,
        key: &str,
        bands: usize,
    ) -> Result<Vec<Option<[f64; 2]>>> {
        let windows = match given {
            None => return Ok(vec![None; bands]),
            Some(Self::Same(window)) => vec![*window; bands],
            Some(Self::Each(windows)) => windows.clone(),
        };
        ensure!(
            windows.len() == bands,
            "{key} has {} pairs, and there are {bands} bands",
            windows.len()
        );
        ensure!(
            windows.iter().all(|[first, last]| first < last),
            "{key} needs pairs that rise, as [first, last]"
        );
        Ok(windows.into_iter().map(Some).collect())
    }
}

impl Default for InvertSection {
    fn default() -> Self {
        Self {
            bands_hz: None,
            bounds: None,
            iterations: 15,
            fixed_above_m: None,
            mask: None,
            smooth_m: None,
            misfit: None,
            estimate_source: None,
            judge_by_gathers: None,
            direct_wave_weight: 0.1,
            total_variation: 0.0,
            offsets_m: None,
            times_s: None,
            batch_shots: None,
            seed: 0,
            optimizer: Optimizer::Lbfgs,
        }
    }
}

impl InvertSection {
    pub(super) fn validate(&self) -> Result<()> {
        if let Some(bands_hz) = &self.bands_hz {
            ensure!(
                (1..=MOST_STAGES).contains(&bands_hz.len()),
                "invert.bands_hz needs from 1 to {MOST_STAGES} frequencies, such as [3, 5, 8]"
            );
            let check = |&hz| check_range("a value of invert.bands_hz", hz, FREQUENCIES_HZ);
            bands_hz.iter().try_for_each(check)?;
        }
        if let Some(bounds @ [low, high]) = self.bounds {
            ensure!(
                50.0 <= low && low < high && high <= 10_000.0,
                "invert.bounds is {bounds:?}, and needs two rising velocities in m/s, between 50 \
                 and 10000"
            );
        }
        check_range("invert.iterations", self.iterations as f64, 1.0..=MOST_ITERATIONS)?;
        check_range("invert.fixed_above_m", self.fixed_above_m, -1e6..=1e6)?;
        check_range("invert.smooth_m", self.smooth_m, 0.0..=1e6)?;
        check_range("invert.direct_wave_weight", self.direct_wave_weight, 0.0..=1.0)?;
        check_range("invert.total_variation", self.total_variation, 0.0..=100.0)?;
        ensure!(
            self.optimizer == Optimizer::Lbfgs || self.total_variation == 0.0,
            "invert.total_variation needs invert.optimizer = \"lbfgs\""
        );
        ensure!(self.batch_shots != Some(0), "invert.batch_shots must be 1 or more");
        Ok(())
    }
}
