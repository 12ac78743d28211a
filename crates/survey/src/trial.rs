//! The `[trial]` section: a part of a job, for a quick look.

use crate::{Model, Notes, Span, Survey};
use anyhow::{Result, bail, ensure};
use echolith_grid::{Grid, Volume};
use serde::Deserialize;
use std::ops::Range;

/// Model cells kept below a depth limit, so that the bottom of the image is like its middle.
const MARGIN_CELLS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrialSpec {
    /// First and last, counted from 1.
    pub shots: Option<[usize; 2]>,
    pub every: Option<usize>,
    pub max_depth_m: Option<f64>,
    /// Lowest and highest world x and, optionally, the same of y.
    pub area_m: Option<Vec<f64>>,
}

impl TrialSpec {
    /// Narrows the image grid, and leaves out the shots and the depths that it does not need.
    pub fn apply(
        &self,
        model: &mut Model,
        survey: &mut Survey,
        image: &mut Grid,
        aperture_m: f64,
        notes: &mut Notes,
    ) -> Result<()> {
        let count = survey.shot_count();
        let ([first, last], every) = (self.shots.unwrap_or([1, count]), self.every.unwrap_or(1));
        ensure!(every > 0, "trial.every must be 1 or more");
        ensure!(
            (1..=count.min(last)).contains(&first),
            "trial.shots = [{first}, {last}] holds no shot: they count from 1 to {count}, in the \
             order of the files"
        );
        survey.retain(|shot| {
            (first..=last).contains(&shot.number) && (shot.number - first) % every == 0
        });

        let mut window = image.whole();
        if let Some(area_m) = &self.area_m {
            let spans = spans_in_model(area_m, model)?;
            let axes = 0..image.axes().len() - 1;
            for axis in axes.clone() {
                window[axis] = samples_within(image, axis, spans[axis]);
                ensure!(
                    window[axis].len() > 1,
                    "trial.area_m holds too little of the model, which spans {}",
                    model.frame.describe_extent(image)
                );
            }
            survey.retain(|shot| {
                axes.clone().all(|axis| {
                    shot.low_m[axis] - aperture_m <= spans[axis].high
                        && shot.high_m[axis] + aperture_m >= spans[axis].low
                })
            });
            ensure!(
                survey.shot_count() > 0,
                "no chosen shot lies within the aperture of trial.area_m"
            );
        }
        if let Some(depth_m) = self.max_depth_m {
            window[2] = samples_within(image, 2, Span { low: f64::MIN, high: depth_m });
            ensure!(
                window[2].len() > 1,
                "trial.max_depth_m is {depth_m}, and the model starts at {} m",
                image.origin_m[2]
            );
            let deepest_m =
                survey.summaries().iter().fold(depth_m, |z, shot| z.max(shot.high_m[2]));
            model.change_velocity(|velocity| cut_below(velocity, deepest_m));
        }
        *image = image.part(&window);
        if *self != Self::default() {
            notes.assume(format!(
                "[trial] keeps {} of the {count} shots, and an image over {}",
                survey.shot_count(),
                model.frame.describe_extent(image)
            ));
        }
        Ok(())
    }
}

/// The box in the model's frame that holds the world's box.
fn spans_in_model(area_m: &[f64], model: &Model) -> Result<[Span; 2]> {
    let (grid, frame) = (&model.velocity.grid, &model.frame);
    let is_ordered =
        area_m.chunks(2).all(|pair| pair.is_sorted() && pair.iter().all(|v| v.is_finite()));
    match *area_m {
        [low, high] if is_ordered && !grid.is_3d() && !frame.is_rotated() => {
            Ok([Span { low, high }, Span::default()])
        }
        [x0, x1, y0, y1] if is_ordered => {
            let corners = [[x0, y0], [x0, y1], [x1, y0], [x1, y1]].map(|at| frame.to_model(at));
            Ok([0, 1].map(|axis| corners.iter().map(|corner| corner[axis]).collect()))
        }
        _ => bail!(
            "trial.area_m needs [x_min, x_max, y_min, y_max] in world coordinates; a 2-D line \
             that runs along x may leave out y"
        ),
    }
}

fn samples_within(grid: &Grid, axis: usize, span: Span) -> Range<usize> {
    let end = ((grid.index_at(axis, span.high) + 1e-6).floor() + 1.0) as usize;
    (grid.index_at(axis, span.low) - 1e-6).ceil() as usize..end.min(grid.shape[axis])
}

fn cut_below(velocity: &mut Volume, depth_m: f64) {
    let stored = velocity.grid.shape[2];
    let needed = samples_within(&velocity.grid, 2, Span { low: f64::MIN, high: depth_m }).end;
    let kept = stored.min(needed + MARGIN_CELLS);
    let columns = velocity.values.len() / stored;
    for column in 0..columns {
        velocity.values.copy_within(column * stored..column * stored + kept, column * kept);
    }
    velocity.values.truncate(columns * kept);
    velocity.values.shrink_to_fit();
    velocity.grid.shape[2] = kept;
}
