//! Loads the `[shots]` section: finds the files, indexes their headers and says what it found.

mod cache;
mod conventions;
mod files;
mod geometry_checks;
mod header_values;
mod index;
mod reciprocity;
mod repeats;
mod report;
mod rules;
mod sample_labels;
mod statics;
mod summary;
mod tally;

pub(crate) use index::FileIndex;
pub(crate) use repeats::check_repeats;
pub(crate) use report::FREE_SURFACE;
pub use rules::Dropped;
pub(crate) use rules::{Bounds, Stations};
pub(crate) use sample_labels::check_sample_labels;
pub use statics::StaticsChoice;
pub use summary::ShotSummary;
pub use tally::{FoldMap, HeaderStatistics};

use crate::headers::{self, LengthUnit, Remap};
use crate::{Model, Notes, limits};
use anyhow::{Result, ensure};
use echolith_formats::{ReadOptions, SampleFormat, TraceFile};
use index::{ScanResult, ShotFile};
use rayon::prelude::*;
use rules::Rules;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShotsSpec {
    /// Paths or patterns, relative to `folder`.
    #[serde(deserialize_with = "crate::lists::one_or_more")]
    pub files: Vec<String>,
    #[serde(skip)]
    pub folder: PathBuf,
    /// Patterns pass over the results there.
    #[serde(skip)]
    pub output_dir: Option<PathBuf>,
    /// Where the index is kept between runs.
    pub index: Option<PathBuf>,
    /// Where it is kept otherwise, if the survey is large enough to gain by that.
    #[serde(skip)]
    pub default_index: Option<PathBuf>,
    pub offset_m: Option<[f64; 2]>,
    #[serde(default)]
    pub keep_ids: Vec<i16>,
    pub interval_s: Option<f64>,
    pub sample_format: Option<SampleFormat>,
    #[serde(default)]
    pub allow_cut_short: bool,
    #[serde(default)]
    pub allow_repeats: bool,
    #[serde(default)]
    pub allow_uncorrelated: bool,
    pub polarity: Option<Polarity>,
    pub length_unit: Option<LengthUnit>,
    pub coordinate_scalar: Option<f64>,
    pub elevation_scalar: Option<f64>,
    #[serde(default)]
    pub elevations_are_depths: bool,
    pub source_depth_m: Option<f64>,
    pub receiver_depth_m: Option<f64>,
    pub max_off_line_m: Option<f64>,
    pub statics: Option<StaticsChoice>,
    /// Whether to gather traces by receiver. By default, if that makes far fewer gathers.
    pub reciprocity: Option<bool>,
    /// Whether statics count, and stations a little beyond the model. Not for modelling, nor for a
    /// raw image.
    #[serde(skip)]
    pub is_refined: bool,
    #[serde(default)]
    pub bytes: ShotBytes,
}

/// The sign that a rise in pressure has in the files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Polarity {
    Positive,
    Negative,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShotBytes {
    record: Option<Remap>,
    trace_id: Option<Remap>,
    source_x: Option<Remap>,
    source_y: Option<Remap>,
    receiver_x: Option<Remap>,
    receiver_y: Option<Remap>,
    receiver_elevation: Option<Remap>,
    source_elevation: Option<Remap>,
    source_depth: Option<Remap>,
    coordinate_scalar: Option<Remap>,
    elevation_scalar: Option<Remap>,
    delay: Option<Remap>,
    offset: Option<Remap>,
    weight: Option<Remap>,
    source_static: Option<Remap>,
    receiver_static: Option<Remap>,
    applied_static: Option<Remap>,
    source_datum: Option<Remap>,
    receiver_datum: Option<Remap>,
}

impl ShotsSpec {
    fn statics_choice(&self) -> Option<StaticsChoice> {
        self.statics.or((!self.is_refined).then_some(StaticsChoice::Ignore))
    }
}

/// Indexes the shot files. With `free_surface`, stations on the model's top are left out.
pub(crate) fn index(
    spec: &ShotsSpec,
    model: &Model,
    free_surface: bool,
    notes: &mut Notes,
) -> Result<(FileIndex, Vec<ShotSummary>, HeaderStatistics)> {
    let mut rules = Rules::new(spec, model, free_surface)?;
    let files = open_all(spec, &files::find(spec, model, notes)?, notes)?;
    let ScanResult { runs, summaries, tally, reciprocal_shots, conventions } =
        scan_or_load(spec, &rules, &files, notes)?;
    (rules.by_receiver, rules.conventions) = (reciprocal_shots.is_some(), conventions);
    let recorded = FileIndex { rules, files, runs, reciprocal_shots };
    report::explain(spec, &recorded, &tally, notes)?;
    tally.statics.explain(spec, notes)?;
    if let Some(shots) = reciprocal_shots {
        notes.assume(format!(
            "by reciprocity, the {shots} shots are computed as the gathers of their {} \
             receivers (shots.reciprocity)",
            summaries.len()
        ));
    }
    Ok((recorded, summaries, tally))
}

fn scan_or_load(
    spec: &ShotsSpec,
    rules: &Rules,
    files: &[ShotFile],
    notes: &mut Notes,
) -> Result<ScanResult> {
    /// Fewer headers than this are scanned in a moment.
    const FEWEST_CACHED_TRACES: u64 = 20_000;
    let is_large = files.iter().map(|file| file.layout.traces).sum::<u64>() >= FEWEST_CACHED_TRACES;
    let wanted = spec.reciprocity.or((!spec.is_refined).then_some(false));
    let Some(path) = spec.index.as_ref().or(spec.default_index.as_ref().filter(|_| is_large))
    else {
        return conventions::scan(rules, files, wanted);
    };
    let key = cache::key(rules, wanted, files)?;
    if let Some(index) = cache::load(path, &key) {
        notes.assume(format!("the shot files are as they were when {} was made", path.display()));
        return Ok(index);
    }
    let index = conventions::scan(rules, files, wanted)?;
    if index.tally.usable > 0
        && let Err(error) = cache::save(path, key, &index)
    {
        notes.warn(format!(
            "the index cannot be kept as {}: {error:#}; shots.index names another place",
            path.display()
        ));
    }
    Ok(index)
}

fn open_all(spec: &ShotsSpec, paths: &[PathBuf], notes: &mut Notes) -> Result<Vec<ShotFile>> {
    let options = ReadOptions { format: spec.sample_format, allow_cut_short: spec.allow_cut_short };
    let open = |path: &PathBuf| TraceFile::open(path, options).map(|file| file.layout().clone());
    let layouts: Vec<Result<_>> = paths.par_iter().map(open).collect();
    let (mut files, mut first_trace) = (Vec::new(), 0);
    for (path, layout) in paths.iter().zip(layouts) {
        let (layout, name) = (layout.map_err(headers::offer_whole_traces)?, path.display());
        if layout.is_cut_short {
            notes.warn(format!("{name} is cut short; its {} whole traces are used", layout.traces));
        }
        let interval_s = spec.interval_s.unwrap_or(layout.interval_us() / 1e6);
        ensure!(
            interval_s > 0.0,
            "{name}: the sample interval is 0 in its file header and in trace 1; set \
             shots.interval_s"
        );
        let traces = layout.traces;
        files.push(ShotFile { path: path.clone(), layout, first_trace, interval_s });
        first_trace += traces;
        ensure!(
            first_trace <= limits::MAX_TRACES,
            "{name} brings the survey to {first_trace} traces; the limit is {}",
            limits::MAX_TRACES
        );
    }
    Ok(files)
}
