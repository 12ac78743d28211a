//! What a finished run keeps, so that a later one with more shots or iterations goes on from it.
//!
//! The files are checkpoints in a hidden folder, and may be deleted at any time. One that does not
//! match the job in every other respect, echolith's version included, is passed over.

use super::checkpoint::{Bytes, Checkpoint};
use crate::error::bad_input;
use crate::inputs::{Content, Inputs, SHOT_FILES, digest};
use crate::job::Job;
use crate::setup::Setup;
use anyhow::{Context, Result, anyhow};
use echolith_farm::checkpoint::{self, Fingerprint};
use echolith_farm::{Array, Stack, TaskSet};
use echolith_survey::ShotSummary;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::PathBuf;

/// The fingerprint's entry for the run that this one adds to.
const ADDS_TO: &str = "the finished run that it adds to";
/// More shots change a little what is measured. Within this share, their images still add up.
const TOLERANCE: f64 = 0.03;

/// Where `command` keeps the part that has this `extension`.
pub fn path(job: &Job, command: &str, extension: &str) -> PathBuf {
    job.output.kept_folder().join(command).with_extension(extension)
}

pub fn make_folder(job: &Job) -> std::io::Result<()> {
    std::fs::create_dir_all(job.output.kept_folder())
}

/// A shot that is in a stack: what tells it from others, and its weight.
pub type StackedShot = (u64, f32);

/// What a migration's stack was made of.
#[derive(Serialize, Deserialize)]
struct Contents {
    files: Vec<(String, Content)>,
    shots: Vec<StackedShot>,
    stacking: Stacking,
}

/// How shots were imaged: what must be the same for their images to add up, and what must be nearly so.
#[derive(Default, Serialize, Deserialize)]
pub struct Stacking {
    pub exact: Vec<u8>,
    pub approximate: Vec<f64>,
}

impl Stacking {
    /// A method's own part, with what all methods share.
    fn with(&self, inputs: &Inputs) -> Result<Self> {
        let conditioning = &inputs.conditioning;
        let source = inputs.processing.as_ref().map(|processing| &processing.source);
        let exact = (
            inputs.output_grid,
            (&self.exact, &inputs.gathers),
            source.map(|it| (it.is_estimated, it.ghosts_from_m)),
            (
                inputs.corrections.multiples.is_some(),
                inputs.corrections.statics.is_some(),
                inputs.middle_offsets_m,
            ),
            (conditioning.reverse_polarity, conditioning.point_to_line, conditioning.gain_power),
        );
        let mut approximate = vec![inputs.max_hz, inputs.aperture_m];
        // Within a thirtieth of a period.
        approximate.push((conditioning.fired_s / inputs.period_s()).clamp(-700.0, 700.0).exp());
        approximate.extend(conditioning.mute.map(|mute| mute.m_per_s));
        approximate.extend(&self.approximate);
        Ok(Self { exact: postcard::to_stdvec(&exact)?, approximate })
    }

    fn is_like(&self, other: &Self) -> bool {
        let mut pairs = self.approximate.iter().zip(&other.approximate);
        self.exact == other.exact && pairs.all(|(&a, &b)| is_near(a, b))
    }
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= TOLERANCE * a.abs()
}

fn stacked_shot(inputs: &Inputs, shot: usize) -> StackedShot {
    let unnumbered = format!("{:?}", ShotSummary { number: 0, ..*inputs.survey.summary(shot) });
    // Two checksums, since one would be the same for some two of many shots.
    let backwards: Vec<_> = unnumbered.bytes().rev().collect();
    (digest(unnumbered.as_bytes()) << 32 | digest(&backwards), inputs.shot_weight(shot))
}

/// The job's, without what says which shots it has.
fn settings(inputs: &Inputs) -> Fingerprint {
    let mut parts = inputs.identity.fingerprint.clone();
    parts.retain(|name, _| {
        ![SHOT_FILES, ADDS_TO, "trial.shots", "trial.every"].contains(&name.as_str())
    });
    parts
}

/// Keeps a migration's stack, which has the shots `done` and those that it started from.
pub fn keep_stack(
    Setup { job, inputs, .. }: &Setup,
    stacking: &Stacking,
    stack: &Stack,
    pieces: usize,
    done: impl Iterator<Item = usize>,
) -> Result<()> {
    let own = done.map(|shot| stacked_shot(inputs, shot));
    let shots = inputs.stacked_before.iter().copied().chain(own).collect();
    let files = inputs.identity.shot_files.contents();
    let bytes = postcard::to_stdvec(&Contents { files, shots, stacking: stacking.with(inputs)? })?;
    let mut parts = settings(inputs);
    make_folder(job)?;
    let adds_to = digest(&bytes);
    Bytes(bytes).save(&path(job, "migrate", "shots"), &parts)?;
    parts.insert(ADDS_TO.into(), adds_to);
    Ok(checkpoint::save(
        &path(job, "migrate", "stack"),
        &parts,
        &TaskSet::default(),
        stack,
        pieces,
    )?)
}

/// If a finished migration has some of the job's shots, and no others, leaves those out of the survey.
pub fn leave_out_stacked(
    Setup { job, inputs, observer }: &mut Setup,
    own: &Stacking,
) -> Option<()> {
    // More shots change the multiples and the statics of the others.
    let is_linked = inputs.corrections.multiples.is_some() || inputs.corrections.statics.is_some();
    if is_linked || job.output.conditioned_shots {
        return None;
    }
    // Only files are known to hold the same traces as before.
    if job.arrays.is_some() || !path(job, "migrate", "stack").exists() {
        return None;
    }
    let bytes = Bytes::load(&path(job, "migrate", "shots"), &settings(inputs)).ok()??;
    let Contents { files, shots, stacking } = postcard::from_bytes(&bytes).ok()?;
    let weights: HashMap<_, _> = shots.iter().copied().collect();
    let is_stacked = |shot: usize| {
        let (identity, weight) = stacked_shot(inputs, shot);
        weights.get(&identity).is_some_and(|&earlier| is_near(earlier.into(), weight.into()))
    };
    let is_stacked: Vec<_> = (0..inputs.survey.shot_count()).map(is_stacked).collect();
    let adds =
        is_stacked.iter().filter(|&&is| is).count() == shots.len() && is_stacked.contains(&false);
    if !adds
        || !stacking.is_like(&own.with(inputs).ok()?)
        || !inputs.identity.shot_files.hold(&files)
    {
        return None;
    }
    observer.info(format!(
        "going on from the finished migration, which has {} of the {} shots; --restart begins again",
        shots.len(),
        is_stacked.len()
    ));
    inputs.leave_out(&is_stacked);
    inputs.stacked_before = shots;
    inputs.identity.fingerprint.insert(ADDS_TO.into(), digest(&bytes));
    Some(())
}

/// The stack of the shots that [`leave_out_stacked`] left out.
pub fn earlier_stack(Setup { job, inputs, .. }: &Setup, arrays: &[Array]) -> Result<Stack> {
    let Some(&adds_to) = inputs.identity.fingerprint.get(ADDS_TO) else {
        return Ok(Stack::default());
    };
    let (mut parts, path) = (settings(inputs), path(job, "migrate", "stack"));
    parts.insert(ADDS_TO.into(), adds_to);
    let loaded = Checkpoint { path: path.clone(), fingerprint: parts }
        .load(arrays)
        .map_err(anyhow::Error::new);
    let (_, stack) = loaded.and_then(|loaded| loaded.context("it is gone")).map_err(|error| {
        bad_input(anyhow!("cannot go on from {}: {error}; --restart begins again", path.display()))
    })?;
    Ok(stack)
}
