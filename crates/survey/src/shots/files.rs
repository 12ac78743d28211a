//! Finds the files that `shots.files` names.

use super::ShotsSpec;
use crate::text_header::is_by_echolith;
use crate::velocity::states_axis;
use crate::{Model, Notes, path_from, paths};
use anyhow::{Context, Result, ensure};
use echolith_formats::text_lines;
use rayon::prelude::*;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// What a file is to a job that a pattern of its shots takes it into.
#[derive(Clone, Copy, PartialEq)]
enum MatchedFile {
    Shots,
    /// The velocity, or an image, a velocity or gathers that echolith wrote.
    Volume,
    /// Shots that echolith wrote in the output folder, or another of its results.
    Result,
}

/// The matches of each pattern in order of their names, with no file twice.
pub(super) fn find(spec: &ShotsSpec, model: &Model, notes: &mut Notes) -> Result<Vec<PathBuf>> {
    ensure!(!spec.files.is_empty(), "shots.files is empty");
    let real = |path: &Path| path.canonicalize().unwrap_or(path.to_owned());
    let velocity: Vec<_> = model.files.iter().map(|path| real(path)).collect();
    let output_dir =
        spec.output_dir.as_ref().and_then(|dir| Path::new(".").join(dir).canonicalize().ok());
    let classify = |path: &PathBuf| {
        let text = opening_text(path);
        let is_in_output = output_dir.as_ref().is_some_and(|dir| real(path).starts_with(dir));
        match is_by_echolith(&text) {
            _ if velocity.contains(&real(path)) => MatchedFile::Volume,
            true if states_axis(&text) => MatchedFile::Volume,
            true if is_in_output => MatchedFile::Result,
            _ => MatchedFile::Shots,
        }
    };
    let (mut paths, mut seen) = (Vec::new(), HashSet::new());
    for pattern in &spec.files {
        let literal = path_from(&spec.folder, pattern);
        let mut matches = vec![literal.clone()];
        if literal.exists() || !paths::is_pattern(pattern) {
            ensure!(
                classify(&literal) != MatchedFile::Volume,
                "shots.files: {} is an image or a velocity, and holds no shots",
                literal.display()
            );
        } else {
            let found = paths::matches(&spec.folder, pattern)
                .with_context(|| format!("shots.files: {pattern:?}"))?;
            let kinds: Vec<_> = found.par_iter().map(classify).collect();
            // A pattern may be meant for shots that an earlier job modelled.
            let wanted = if kinds.contains(&MatchedFile::Shots) {
                MatchedFile::Shots
            } else {
                MatchedFile::Result
            };
            let (kept, others): (Vec<_>, Vec<_>) =
                found.into_iter().zip(kinds).partition(|(_, kind)| *kind == wanted);
            if let Some((first, _)) = others.first() {
                notes.assume(format!(
                    "{pattern:?} passes over {} file(s) that are the velocity or echolith's results, \
                     the first being {}",
                    others.len(),
                    first.display()
                ));
            }
            matches = kept.into_iter().map(|(path, _)| path).collect();
        }
        ensure!(!matches.is_empty(), "shots.files: no file matches {}", literal.display());
        paths.extend(matches.into_iter().filter(|path| seen.insert(real(path))));
    }
    Ok(paths)
}

/// Nothing if the file cannot be read, which is reported when it is opened for its traces.
fn opening_text(path: &Path) -> Vec<String> {
    let mut bytes = [0; 3200];
    // Opening a pipe would wait for its writer.
    let is_read =
        path.is_file() && File::open(path).and_then(|mut it| it.read_exact(&mut bytes)).is_ok();
    if is_read { text_lines(&bytes) } else { Vec::new() }
}
