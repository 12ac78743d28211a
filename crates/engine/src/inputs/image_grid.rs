//! The image's grid, and the spacing of the midpoints that it has to hold.

use super::Inputs;
use crate::details::steps;
use crate::job::Job;
use anyhow::{Result, bail, ensure};
use echolith_grid::Grid;
use echolith_imaging::holds_band;
use echolith_kirchhoff::{deepest_time_s, spacing_m};
use echolith_processing::Finding;
use echolith_survey::{Notes, ShotSummary, Survey};

/// The velocity's own spacing is kept sideways unless it is this many times what is needed, since an
/// image on the velocity's traces overlays it.
const MOST_COARSENESS: f64 = 2.05;
/// Of an image in time: of a trace, and of all.
const MOST_TIME_SAMPLES: f64 = 65_535.0;
const MOST_IMAGE_SAMPLES: f64 = 2e10;

/// The last number of `output.spacing`, if it is a time step. A job that is also run in depth has a
/// depth step there.
fn time_step_s(job: &Job, inputs @ Inputs { model, survey, .. }: &Inputs) -> Result<Option<f64>> {
    let last = job.output.spacing.as_ref().and_then(|spacing| spacing.last().copied());
    let Some(last) = last.filter(|&last| last > 0.0 && inputs.is_in_time) else {
        return Ok(None);
    };
    let (depth_step_m, shot) = (model.velocity.grid.spacing_m[2], survey.summary(0));
    if last <= (8.0 * shot.interval_s).max(depth_step_m / 100.0) {
        return Ok(Some(last));
    }
    let in_intervals = (last / 1e3 / shot.interval_s).log2();
    let may_be_ms = in_intervals.abs() < 2.01 && (in_intervals - in_intervals.round()).abs() < 1e-6;
    let may_be_time = may_be_ms || 16.0 * last <= shot.end_s - shot.start_s;
    if model.times.is_some() || may_be_time && (last / depth_step_m - 1.0).abs() > 1e-4 {
        bail!(
            "the last number of output.spacing is {last}, which is too large for a time step in \
             seconds; for this image in time give one such as {}",
            shot.interval_s
        );
    }
    Ok(None)
}

/// On `output.spacing`, with the model's depth step in the place of a time step.
pub fn stated(job: &Job, inputs: &Inputs, own: Grid) -> Result<Grid> {
    let mut spacing = job.output.spacing.clone();
    if time_step_s(job, inputs)?.is_some() {
        spacing.iter_mut().flat_map(|it| it.last_mut()).for_each(|last| *last = own.spacing_m[2]);
    }
    inputs.model.output_grid(own, spacing.as_deref())
}

/// `own`, with its cells divided where they are too coarse for the band and the midpoints.
pub fn refined(
    inputs @ Inputs { model, survey, .. }: &Inputs,
    own: Grid,
) -> Result<(Grid, Finding)> {
    let (max_hz, slowest_m_s) = (inputs.usable_hz(), inputs.velocity_m_per_s().low);
    let (finest_m, midpoints_m) = (slowest_m_s / (4.0 * max_hz), midpoint_spacing_m(survey, &own)?);
    let parts = |axis: usize| {
        let step_m = own.spacing_m[axis];
        if axis < 2 {
            let coarseness = step_m / midpoints_m[axis].unwrap_or(0.0).max(finest_m);
            return if coarseness > MOST_COARSENESS { (coarseness - 0.02).ceil() } else { 1.0 };
        } else if inputs.is_in_time || holds_band(step_m, slowest_m_s, max_hz) {
            return 1.0;
        }
        // SEG-Y holds a depth step in whole millimetres.
        let least = (step_m / finest_m - 0.02).ceil() as u32;
        let is_whole = |parts: &u32| (step_m * 1e3).round() % f64::from(*parts) == 0.0;
        (least..least + least / 2 + 1).take(100).find(is_whole).unwrap_or(least).into()
    };
    let spacing: Vec<_> =
        own.axes().iter().map(|&axis| own.spacing_m[axis] / parts(axis)).collect();
    let is_own = own.axes().iter().all(|&axis| parts(axis) == 1.0);
    let grid = if is_own { own } else { model.output_grid(own, Some(&spacing))? };
    let mut evidence = format!("{max_hz:.1} Hz at {slowest_m_s:.0} m/s is held by {finest_m:.1} m");
    if midpoints_m[0].is_some() {
        evidence += &format!(
            ", and midpoints are {} m apart",
            steps(&Vec::from_iter(midpoints_m.into_iter().flatten()))
        );
    }
    let value = format!("{} m", steps(&spacing));
    Ok((grid, Finding::new("image grid", value, evidence, "output.spacing, output.like")))
}

/// From time zero to the end of the records or of the model, whichever comes first.
pub fn in_time(job: &Job, inputs: &Inputs, notes: &mut Notes) -> Result<Grid> {
    let (model, shots) = (&inputs.model, inputs.survey.summaries());
    let finest_s = shots.iter().fold(f64::MAX, |finest_s, shot| finest_s.min(shot.interval_s));
    let like_s = inputs.like.as_ref().map(|like| like.grid().spacing_m[2]);
    let step_s = like_s.or(time_step_s(job, inputs)?).unwrap_or(finest_s);
    let model_s = match model.times {
        Some(times) => times.of(model.velocity.grid).end_m()[2],
        None => deepest_time_s(&model.velocity),
    };
    // A station below the datum sees further down than its record is long.
    let top_m = model.velocity.grid.origin_m[2];
    let slowest_m_s = inputs.velocity_m_per_s().low;
    let seen_s = |shot: &ShotSummary| {
        shot.end_s - inputs.conditioning.fired_s + 2.0 * (shot.high_m[2] - top_m) / slowest_m_s
    };
    let last_s = shots.iter().map(seen_s).fold(0.0, f64::max).min(model_s);
    let samples = ((last_s / step_s + 1e-6).floor() + 1.0).max(2.0);
    let mut grid = inputs.output_grid;
    ensure!(
        samples <= MOST_TIME_SAMPLES
            && samples * (grid.shape[0] * grid.shape[1]) as f64 <= MOST_IMAGE_SAMPLES,
        "an image of {last_s:.3} s in steps of {step_s} s is too large: the limits are \
         {MOST_TIME_SAMPLES} samples a trace and {MOST_IMAGE_SAMPLES:.0e} in all; see output.spacing"
    );
    (grid.origin_m[2], grid.spacing_m[2], grid.shape[2]) = (0.0, step_s, samples as usize);
    notes.assume(format!(
        "the image's axis is two-way time from a depth of {top_m} m, to {:.3} s in steps of {step_s} s \
         (the last number of output.spacing sets the step, if it is in seconds)",
        grid.end_m()[2]
    ));
    Ok(grid)
}

/// Along x and y: half the receivers' spacing or, if it is less, how far the midpoints move from shot
/// to shot. None where neither is known.
pub fn midpoint_spacing_m(survey: &Survey, image: &Grid) -> Result<[Option<f64>; 2]> {
    const SHOTS_READ: usize = 5;
    /// Headers are rounded to a centimetre.
    const SAME_M: f64 = 0.011;
    let across = f64::from(image.is_3d());
    let middle = |shot: &ShotSummary| {
        let [x, y] = [0, 1].map(|axis| {
            let centre_m = (shot.low_m[axis] + shot.high_m[axis]) / 2.0;
            if shot.traces == 1 { centre_m } else { (centre_m + shot.source_m[axis]) / 2.0 }
        });
        [x, y * across]
    };
    let middles: Vec<_> = survey.summaries().iter().map(middle).collect();
    let mut in_shots = [Vec::new(), Vec::new()];
    for shot in (0..survey.shot_count()).step_by(survey.shot_count().div_ceil(SHOTS_READ)) {
        let receivers = survey.receivers_m(shot)?;
        let midpoints: Vec<_> =
            receivers.iter().map(|&[x, y, _]| [x / 2.0, y / 2.0 * across]).collect();
        (0..2).for_each(|axis| in_shots[axis].extend(spacing_m(&midpoints, axis, SAME_M)));
    }
    Ok([0, 1].map(|axis| {
        in_shots[axis].sort_by(f64::total_cmp);
        let in_shot_m = in_shots[axis].get(in_shots[axis].len() / 2).copied();
        // A shot that is fired again close by does not sample the survey more finely.
        let same_m = in_shot_m.map_or(SAME_M, |spacing_m| spacing_m / 5.0);
        let found = in_shot_m.into_iter().chain(spacing_m(&middles, axis, same_m));
        found.reduce(f64::min)
    }))
}
