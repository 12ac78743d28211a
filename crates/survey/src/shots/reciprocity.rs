//! Gathers traces by receiver where that leaves far fewer waves to compute, as with nodes.
//!
//! A trace is the same if its source and receiver change places, so a receiver can stand for a shot.

use super::index::{self, FileIndex, ScanResult, ShotFile, in_millimetres};
use super::rules::Rules;
use anyhow::Result;
use std::collections::HashSet;

/// Reading the files out of order pays if it leaves this many times fewer gathers.
const LEAST_GAIN: usize = 3;
/// Shots whose receivers are counted before all headers are scanned a second time.
const SHOTS_SAMPLED: usize = 64;

/// Scans by shot, or by receiver if that is `wanted` or, by default, if it pays.
pub(super) fn scan(rules: &Rules, files: &[ShotFile], wanted: Option<bool>) -> Result<ScanResult> {
    let mut by_shot = index::scan(rules, files, usize::MAX)?;
    let shots = by_shot.summaries.len();
    let is_tried = match wanted {
        Some(wanted) => wanted,
        None => looks_promising(rules, files, &mut by_shot)?,
    };
    if !is_tried || shots == 0 {
        return Ok(by_shot);
    }
    let most = if wanted.is_some() { usize::MAX } else { shots / LEAST_GAIN };
    let by_receiver = index::scan(&Rules { by_receiver: true, ..rules.clone() }, files, most)?;
    Ok(match by_receiver.summaries.len() <= most {
        true => ScanResult { tally: by_shot.tally, reciprocal_shots: Some(shots), ..by_receiver },
        false => by_shot,
    })
}

/// Whether a sample of the shots has few receivers, and meets them again and again.
fn looks_promising(rules: &Rules, files: &[ShotFile], index: &mut ScanResult) -> Result<bool> {
    let most = index.summaries.len() / LEAST_GAIN;
    if most == 0 || index.summaries.iter().any(|shot| shot.traces > most) {
        return Ok(false);
    }
    let runs = std::mem::take(&mut index.runs);
    let recorded =
        FileIndex { rules: rules.clone(), files: files.to_vec(), runs, reciprocal_shots: None };
    let (mut receivers, mut traces) = (HashSet::new(), 0);
    for shot in index.summaries.iter().step_by(index.summaries.len().div_ceil(SHOTS_SAMPLED)) {
        traces += shot.traces;
        recorded.for_each_usable(shot, false, |_, decoded, _, _| {
            receivers.insert(in_millimetres(decoded.world_m[1]));
            Ok(())
        })?;
    }
    index.runs = recorded.runs;
    Ok(receivers.len() <= most && 2 * receivers.len() <= traces)
}
