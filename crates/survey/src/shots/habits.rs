//! Readings of the headers that no single trace can decide, but the whole survey does.

use super::index::{self, Index, Recorded, ShotFile};
use super::rules::{PRESSURE_ID, Rules, VERTICAL_IDS};
use super::{reciprocity, repeats};
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Habits {
    /// Vertical components are used, since no other sensor shares their places.
    pub uses_vertical: bool,
    /// Some sources' elevations are not minus their depths, so in the others that is chance. fdelmodc
    /// writes the one depth in both fields throughout.
    pub has_true_elevations: bool,
}

/// Scans under the usual habits, and again if the headers show others.
pub(super) fn scan(rules: &Rules, files: &[ShotFile], reciprocity: Option<bool>) -> Result<Index> {
    let usual = reciprocity::scan(rules, files, reciprocity)?;
    let (mut rules, tally) = (rules.clone(), &usual.tally);
    let mut repeats_depth = tally.repeats_depth;
    let has_vertical = VERTICAL_IDS.iter().any(|id| tally.dropped_ids.contains(id));
    if has_vertical && !tally.usable_ids.contains(&PRESSURE_ID) && rules.keep_ids.is_empty() {
        rules.habits.uses_vertical = true;
        let wider = index::scan(&rules, files, usize::MAX)?;
        let (files, runs) = (files.to_vec(), wider.runs);
        let recorded = Recorded { rules: rules.clone(), files, runs, reciprocal_shots: None };
        if tally.usable > 0 && repeats::shares_receivers(&recorded, &wider.summaries)? {
            rules.habits.uses_vertical = false;
        } else {
            repeats_depth = wider.tally.repeats_depth;
        }
    }
    rules.habits.has_true_elevations = repeats_depth == [true; 2];
    if rules.habits == usual.habits {
        return Ok(usual);
    }
    drop(usual);
    reciprocity::scan(&rules, files, reciprocity)
}
