//! Loads the `[shots]` section: finds the files, indexes their headers and says what it found.

mod index;
mod report;
mod rules;
mod tally;

pub(crate) use index::Recorded;
pub(crate) use report::FREE_SURFACE;
pub use rules::Dropped;
pub(crate) use rules::{Bounds, Stations};
pub use tally::{Fold, Tally};

use crate::headers::{self, LengthUnit, Remap};
use crate::survey::Origin;
use crate::{Model, Notes, Survey, limits};
use anyhow::{Context, Result, ensure};
use echolith_formats::{ReadOptions, SampleFormat, TraceFile};
use index::ShotFile;
use rayon::prelude::*;
use rules::Rules;
use serde::Deserialize;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShotsSpec {
    /// Paths or patterns, relative to `folder`.
    #[serde(deserialize_with = "crate::lists::one_or_more")]
    pub files: Vec<String>,
    #[serde(skip)]
    pub folder: PathBuf,
    pub range: Option<[usize; 2]>,
    pub every: Option<usize>,
    pub offset_m: Option<[f64; 2]>,
    #[serde(default)]
    pub keep_ids: Vec<i16>,
    pub interval_s: Option<f64>,
    pub sample_format: Option<SampleFormat>,
    #[serde(default)]
    pub allow_cut_short: bool,
    pub length_unit: Option<LengthUnit>,
    pub coordinate_scalar: Option<f64>,
    pub elevation_scalar: Option<f64>,
    #[serde(default)]
    pub elevations_are_depths: bool,
    pub source_depth_m: Option<f64>,
    pub receiver_depth_m: Option<f64>,
    pub max_off_line_m: Option<f64>,
    #[serde(default)]
    pub bytes: ShotBytes,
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
}

impl Survey {
    /// Indexes recorded shots. With `free_surface`, stations on the model's top are left out.
    pub fn index(
        spec: &ShotsSpec,
        model: &Model,
        free_surface: bool,
        notes: &mut Notes,
    ) -> Result<Self> {
        let rules = Rules::new(spec, model, free_surface)?;
        let files = open_all(spec, &find_files(spec)?, notes)?;
        let (recorded, summaries, tally) = index::scan(rules, files)?;
        report::explain(&recorded, &tally, notes)?;
        let mut survey = Self::new(summaries, tally, Origin::Recorded(Box::new(recorded)));
        for shot in 0..survey.shot_count() {
            let summary = survey.summary(shot);
            if summary.traces as f64 * summary.samples as f64 > limits::MAX_GATHER_SAMPLES {
                limits::check_gather(
                    &survey.label(shot),
                    summary.traces as f64,
                    summary.samples as f64,
                )?;
            }
        }
        select(&mut survey, spec, notes)?;
        Ok(survey)
    }
}

/// The matches of each pattern in order of their names, with no file twice.
fn find_files(spec: &ShotsSpec) -> Result<Vec<PathBuf>> {
    ensure!(!spec.files.is_empty(), "shots.files is empty");
    let folder = glob::Pattern::escape(&spec.folder.to_string_lossy());
    let (mut paths, mut seen) = (Vec::new(), HashSet::new());
    for pattern in &spec.files {
        let literal = spec.folder.join(pattern);
        let matches: Vec<PathBuf> = if literal.exists() || !pattern.contains(['*', '?', '[']) {
            vec![literal.clone()]
        } else {
            // `*.sgy` is meant to find `LINE.SGY`, and not a `._line.sgy` that macOS left behind.
            let options = glob::MatchOptions {
                case_sensitive: false,
                require_literal_separator: true,
                require_literal_leading_dot: true,
            };
            glob::glob_with(&Path::new(&folder).join(pattern).to_string_lossy(), options)
                .with_context(|| format!("shots.files: {pattern:?} is not a valid pattern"))?
                .collect::<Result<_, _>>()?
        };
        ensure!(!matches.is_empty(), "shots.files: no file matches {}", literal.display());
        let is_new = |path: &PathBuf| seen.insert(path.canonicalize().unwrap_or(path.clone()));
        paths.extend(matches.into_iter().filter(is_new));
    }
    Ok(paths)
}

fn open_all(spec: &ShotsSpec, paths: &[PathBuf], notes: &mut Notes) -> Result<Vec<ShotFile>> {
    /// Files from one source share their faults, so samples are looked at in this many.
    const FILES_SAMPLED: usize = 16;
    let options = ReadOptions { format: spec.sample_format, allow_cut_short: spec.allow_cut_short };
    let open = |(number, path): (usize, &PathBuf)| -> Result<_> {
        let file = TraceFile::open(path, options).map_err(headers::offer_whole_traces)?;
        let is_sampled = number % paths.len().div_ceil(FILES_SAMPLED) == 0;
        let is_suspect = is_sampled && spec.sample_format.is_none() && file.looks_like_ieee()?;
        Ok((file.layout().clone(), is_suspect))
    };
    let opened: Vec<Result<_>> = paths.par_iter().enumerate().map(open).collect();
    let (mut files, mut first_trace) = (Vec::new(), 0);
    for (path, opened) in paths.iter().zip(opened) {
        let ((layout, is_suspect), name) = (opened?, path.display());
        if is_suspect {
            notes.warn(format!(
                "{name}: samples are labelled IBM but look like IEEE floats; if amplitudes are \
                 wrong, set shots.sample_format = \"ieee\""
            ));
        }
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

/// Applies `range` and `every`.
fn select(survey: &mut Survey, spec: &ShotsSpec, notes: &mut Notes) -> Result<()> {
    if spec.range.is_none() && spec.every.is_none() {
        return Ok(());
    }
    let count = survey.shot_count();
    let ([first, last], every) = (spec.range.unwrap_or([1, count]), spec.every.unwrap_or(1));
    ensure!(every > 0, "shots.every must be 1 or more");
    ensure!(
        (1..=count.min(last)).contains(&first),
        "shots.range = [{first}, {last}] holds no shot: they count from 1 to {count}, in the \
         order of the files"
    );
    survey
        .retain(|shot| (first..=last).contains(&shot.number) && (shot.number - first) % every == 0);
    let kept = survey.shot_count();
    notes.assume(format!("shots.range and shots.every keep {kept} of the {count} shots"));
    Ok(())
}
