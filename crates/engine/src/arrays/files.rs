//! Volumes and shots, between their files and memory.

use crate::error::{Error, bad_input};
use crate::job::Job;
use crate::observer::Observer;
use crate::outputs::first_line;
use crate::replacing::{check_replaceable, start_of};
use crate::resources::Resources;
use anyhow::{Result, ensure};
use echolith_grid::{Gather, Volume, all_finite};
use echolith_survey::{
    Model, Notes, ShotWriter, StatedTime, Survey, VelocityKind, VelocitySpec, WorldTransform,
};
use std::path::Path;

const FROM_AN_ARRAY: &str = ", from an array";

/// A volume, and where its frame lies in the world.
pub struct PlacedVolume {
    pub volume: Volume,
    pub frame: WorldTransform,
    /// Whether its last axis is two-way time, in seconds.
    pub is_in_time: bool,
}

/// Tells the `observer` what `work` assumed. Every error is bad input.
fn noting<T: Send>(
    observer: &dyn Observer,
    work: impl FnOnce(&mut Notes) -> Result<T> + Send,
) -> Result<T, Error> {
    let mut notes = Notes::default();
    let done = Resources::default().pool()?.install(|| work(&mut notes));
    observer.pass_on(&notes);
    Ok(done.map_err(bad_input)?)
}

fn load(
    path: &Path,
    keys: &[String],
    is_velocity: bool,
    notes: &mut Notes,
) -> Result<(Model, bool)> {
    let spec = Job::velocity_spec(path, keys)?;
    if is_velocity {
        let mut model = Model::load(&spec, notes)?;
        let times = model.times.take();
        times.iter().for_each(|times| model.velocity.grid = times.of(model.velocity.grid));
        return Ok((model, times.is_some()));
    }
    let is_in_time = spec.kind == VelocityKind::Rms
        || (StatedTime::of(path).is_in_time == Some(true) && !spec.in_depth);
    let kind = if is_in_time { VelocityKind::Rms } else { VelocityKind::Interval };
    Ok((Model::load_any(&VelocitySpec { kind, ..spec }, notes)?, is_in_time))
}

/// `keys` are assignments to those of `[velocity]`. If it `is_velocity`, it is checked and brought to
/// m/s as a job's would be.
pub fn read_volume(
    path: &Path,
    keys: &[String],
    is_velocity: bool,
    observer: &dyn Observer,
) -> Result<PlacedVolume, Error> {
    let (model, is_in_time) = noting(observer, |notes| load(path, keys, is_velocity, notes))?;
    let volume = Volume { grid: model.velocity.grid, values: model.velocity.values.into_vec() };
    Ok(PlacedVolume { volume, frame: model.frame, is_in_time })
}

fn check_path(path: &Path, force: bool) -> Result<()> {
    let name = path.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(name == "sgy" || name == "segy", "{} must end in .sgy or .segy", path.display());
    check_replaceable(path, "give another name", force, || {
        let cards = echolith_formats::text_lines(&start_of(path, 3200));
        let is_own = cards.first().is_some_and(|it| it.contains(FROM_AN_ARRAY));
        (!is_own).then(|| "was not written from an array".into())
    })
}

/// Writes SEG-Y. With `like`, it takes the line numbers of that file, which has the same grid.
pub fn write_volume(
    path: &Path,
    PlacedVolume { volume, frame, is_in_time }: PlacedVolume,
    like: Option<&Path>,
    force: bool,
) -> Result<(), Error> {
    noting(&(), |notes| {
        check_path(path, force)?;
        ensure!(all_finite(&volume.values), "the volume has values that are not finite");
        let grid = volume.grid;
        let mut own = Model::from_volume(Volume { grid, values: Vec::new() });
        own.frame = frame;
        let model = like.map_or(Ok(own), |like| load(like, &[], false, notes).map(|it| it.0))?;
        let other = model.velocity.grid;
        let is_alike = |a: usize| {
            let apart_m =
                (grid.origin_m[a] - other.origin_m[a]).hypot(grid.end_m()[a] - other.end_m()[a]);
            grid.shape[a] == other.shape[a] && apart_m < 0.01 * grid.spacing_m[a]
        };
        ensure!(
            is_alike(0) && is_alike(1),
            "the volume's traces are not those of the file that it is like"
        );
        let description = [first_line(&format!("a volume{FROM_AN_ARRAY}"))];
        match is_in_time {
            true => model.write_time_volume(path, &volume, &description),
            false => model.write_volume(path, &volume, &description),
        }
    })
}

/// `keys` are assignments to those of `[shots]`. The stations are in the world's coordinates.
pub fn read_shots(keys: &[String], observer: &dyn Observer) -> Result<Vec<Gather>, Error> {
    noting(observer, |notes| {
        let survey = Survey::in_world(&Job::shots_spec(keys)?, notes)?;
        let read = |shot| {
            ensure!(!observer.is_cancelled(), Error::Cancelled);
            survey.gather(shot)
        };
        (0..survey.shot_count()).map(read).collect()
    })
}

/// Writes SEG-Y. The stations are in the world's coordinates.
pub fn write_shots(path: &Path, shots: Vec<Gather>, force: bool) -> Result<(), Error> {
    noting(&(), |_| {
        check_path(path, force)?;
        let survey = Survey::around(shots)?;
        let writer =
            ShotWriter::create(path, &survey, &[first_line(&format!("shots{FROM_AN_ARRAY}"))])?;
        let mut shots = survey.gathers_in_memory().iter().enumerate();
        shots.try_for_each(|(shot, gather)| writer.put(shot, &gather.traces))?;
        writer.finish()
    })
}
