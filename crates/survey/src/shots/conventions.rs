//! Finds the conventions of the program that wrote the headers.

use super::header_values::{PRESSURE_ID, VERTICAL_IDS};
use super::index::{self, FileIndex, ScanResult, ShotFile};
use super::rules::Rules;
use super::{reciprocity, repeats};
use anyhow::Result;

/// Scans under the usual conventions, and again if the headers show others.
pub(super) fn scan(
    rules: &Rules,
    files: &[ShotFile],
    reciprocity: Option<bool>,
) -> Result<ScanResult> {
    let usual = reciprocity::scan(rules, files, reciprocity)?;
    let (mut rules, tally) = (rules.clone(), &usual.tally);
    let mut repeats_depth = tally.repeats_depth;
    let has_vertical = VERTICAL_IDS.iter().any(|id| tally.dropped_ids.contains(id));
    if has_vertical && !tally.usable_ids.contains(&PRESSURE_ID) && rules.keep_ids.is_empty() {
        rules.conventions.uses_vertical = true;
        let wider = index::scan(&rules, files, usize::MAX)?;
        let (files, runs) = (files.to_vec(), wider.runs);
        let recorded = FileIndex { rules: rules.clone(), files, runs, reciprocal_shots: None };
        if tally.usable > 0 && repeats::shares_receivers(&recorded, &wider.summaries)? {
            rules.conventions.uses_vertical = false;
        } else {
            repeats_depth = wider.tally.repeats_depth;
        }
    }
    rules.conventions.has_true_elevations = repeats_depth == [true; 2];
    if rules.conventions == usual.conventions {
        return Ok(usual);
    }
    drop(usual);
    reciprocity::scan(&rules, files, reciprocity)
}
