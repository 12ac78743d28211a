//! Refuses shot files whose samples are not what the job takes them for.

use super::index::{FileIndex, ShotFile};
use super::rules::Rules;
use anyhow::{Context, Result, bail, ensure};
use echolith_formats::SampleFormat;
use rayon::prelude::*;

/// So many traces are looked at in all files together, and at least one in each.
const TRACES_FOR_FORMAT: u64 = 2048;

/// Looks at every file, since one among thousands may come from another program.
pub(crate) fn check_sample_labels(FileIndex { rules, files, .. }: &FileIndex) -> Result<()> {
    let traces = (TRACES_FOR_FORMAT / files.len() as u64).clamp(1, 32);
    let check = |file: &ShotFile| {
        check_file(rules, file, traces).with_context(|| file.path.display().to_string())
    };
    files.par_iter().find_map_first(|file| check(file).err()).map_or(Ok(()), Err)
}

fn check_file(rules: &Rules, file: &ShotFile, traces: u64) -> Result<()> {
    let file = file.open()?;
    ensure!(
        rules.allow_uncorrelated || !file.is_uncorrelated()?,
        "its headers say that it is uncorrelated vibroseis (bytes 3249 and 125), so correlate it \
         with its sweep. If that was done, or wavelet.file is the sweep, set \
         shots.allow_uncorrelated = true"
    );
    let other = if rules.has_format { None } else { file.other_float_format(traces)? };
    let [label, actual] = match other {
        None => return Ok(()),
        Some(SampleFormat::Ibm) => ["IEEE", "IBM"],
        Some(_) => ["IBM", "IEEE"],
    };
    bail!(
        "its samples are labelled {label} but look like {actual} floats; set shots.sample_format \
         = {:?}, or {:?} if the label is right",
        actual.to_lowercase(),
        label.to_lowercase()
    )
}
