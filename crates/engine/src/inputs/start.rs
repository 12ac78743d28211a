//! The job's velocity: a volume as it is, or one that is made of a profile or of stacking velocities.

use crate::job::{Job, NumberOrFile};
use anyhow::{Context, Result, bail, ensure};
use echolith_grid::{Grid, Volume};
use echolith_survey::{Footprint, Model, Notes, VelocityPicks};
use echolith_tomography::{TimeDepth, from_stacking_velocities};
use rayon::prelude::*;

/// In a cube, each column blends the picks of so many places.
const PLACES_BLENDED: usize = 6;

/// A migration that `is_in_time` takes a volume of RMS velocities as it is.
pub fn model(job: &Job, is_in_time: bool, notes: &mut Notes) -> Result<Model> {
    if let Some(arrays) = &job.arrays {
        return Model::from_velocity(arrays.velocity.clone());
    } else if let Some(points) = &job.velocity.profile {
        return of_profile(job, &footprint(job)?, points, notes).context("velocity.profile");
    }
    ensure!(
        job.has_velocity(),
        "{}: needs a [velocity] section, with a file or a profile; `echolith tomo` builds one from \
         the shots",
        job.path.display()
    );
    let picks = VelocityPicks::read(&job.velocity, notes)?;
    let model = match picks.filter(|it| !(is_in_time && it.is_gridded)) {
        Some(picks) => of_picks(job, &picks, notes)?,
        None => match Model::load(&job.velocity, notes)? {
            model if is_in_time || model.times.is_none() => return Ok(model),
            model => in_depth(model),
        },
    };
    let is_plain = |name, given: &_| name == "density" && matches!(given, NumberOrFile::Number(_));
    ensure!(
        job.medium.iter().all(|(name, given)| is_plain(name.0, given)),
        "[medium] goes with a velocity in depth, along the symmetry axis; `echolith convert` turns \
         stacking velocities into a volume in depth"
    );
    notes.assume(
        "the RMS velocities are turned into interval velocities in depth, by Dix's formula",
    );
    Ok(model)
}

pub fn footprint(job: &Job) -> Result<Footprint> {
    match (&job.shots, &job.survey) {
        (Some(shots), _) => Footprint::of_shots(shots, &job.velocity),
        (_, Some(rule)) => Footprint::of_rule(rule),
        _ => bail!("the job has no shots"),
    }
}

/// Gives each column of `model` the values that `fill` finds for its x and y, at its depths.
pub fn fill_columns(model: &mut Model, fill: impl Fn([f64; 2], &Grid, &mut [f32]) + Sync) {
    model.change_velocity(|Volume { grid, values }| {
        values.par_chunks_mut(grid.shape[2]).enumerate().for_each(|(index, column)| {
            let [x_m, y_m, _] = grid.point_m(index * grid.shape[2]);
            fill([x_m, y_m], grid, column);
        });
    });
}

/// A velocity that is linear between `points` of depth and velocity. With one point, it reaches as
/// deep as the records do.
pub fn of_profile(
    job: &Job,
    footprint: &Footprint,
    points: &[[f64; 2]],
    notes: &mut Notes,
) -> Result<Model> {
    let ([first_m, first_m_s], [last_m, _]) = (points[0], points[points.len() - 1]);
    let stations_m = footprint.spans_m[2];
    let recorded_m = stations_m.high + footprint.end_s * first_m_s / 2.0;
    let bottom_m = if last_m > first_m { last_m } else { recorded_m };
    // The sea's surface lies at zero, above its stations.
    let top_m = if first_m > stations_m.low { stations_m.low.min(0.0) } else { first_m };
    let mut model = footprint.model([top_m, bottom_m], &job.velocity, notes)?;
    if last_m > first_m && first_m - stations_m.low > 0.05 * (last_m - first_m) {
        notes.warn(format!(
            "velocity.profile begins at {first_m} m and the stations lie at {stations_m} m, so its \
             first velocity goes on above it; depth is below elevation zero"
        ));
    }
    fill_columns(&mut model, |_, grid, column| {
        for (z, value) in column.iter_mut().enumerate() {
            let depth_m = grid.position_m(2, z);
            let next = points.partition_point(|it| it[0] < depth_m);
            let [[z0, v0], [z1, v1]] =
                [next.saturating_sub(1), next.min(points.len() - 1)].map(|it| points[it]);
            *value = if z1 > z0 { v0 + (v1 - v0) * (depth_m - z0) / (z1 - z0) } else { v1 } as f32;
        }
    });
    Ok(model)
}

fn of_picks(job: &Job, picks: &VelocityPicks, notes: &mut Notes) -> Result<Model> {
    let footprint = footprint(job)?;
    // On land, picks count from the ground.
    let ground_m = footprint.spans_m[2].low.midpoint(footprint.spans_m[2].high).min(0.0);
    let datum_m = job.velocity.datum_m.unwrap_or(ground_m.round());
    notes.assume(format!("the picks' time zero is at a depth of {datum_m} m (velocity.datum_m)"));
    let earths: Vec<_> =
        picks.places.par_iter().map(|it| from_stacking_velocities(&it.1)).collect();
    let bottom_m =
        datum_m + earths.iter().map(|it| it.depth_m(footprint.end_s)).fold(0.0, f64::max);
    let mut model = footprint.model([datum_m, bottom_m], &job.velocity, notes)?;
    let (frame, grid) = (model.frame, model.velocity.grid);
    ensure!(
        picks.coordinates != 1 || !(grid.is_3d() || frame.is_rotated()),
        "{}: its picks need y as well as x, since the survey is not a line along x",
        job.velocity.file.display()
    );
    let places_m: Vec<_> = picks.places.iter().map(|it| frame.to_model(it.0)).collect();
    let reach_m = (0..2).map(|axis| grid.end_m()[axis] - grid.origin_m[axis]).fold(0.0, f64::max);
    let is_near = |at_m: &[f64; 2]| {
        let on_axis =
            |a: usize| (grid.origin_m[a] - reach_m..grid.end_m()[a] + reach_m).contains(&at_m[a]);
        on_axis(0) && (on_axis(1) || !grid.is_3d())
    };
    ensure!(
        places_m.len() == 1 || places_m.iter().any(is_near),
        "{}: none of its picks lies near the survey; give their places in the shots' coordinates",
        job.velocity.file.display()
    );
    fill_columns(&mut model, |at_m, grid, column| {
        let weights = blend(&places_m, at_m, grid.is_3d());
        let total: f64 = weights.iter().map(|it| it.1).sum();
        for (z, value) in column.iter_mut().enumerate() {
            let own = |place: usize| {
                earths[place].velocity_m_s(grid.position_m(2, z) - datum_m, grid.spacing_m[2])
            };
            *value =
                (weights.iter().map(|&(place, it)| it * own(place)).sum::<f64>() / total) as f32;
        }
    });
    model.files = vec![job.velocity.file.clone()];
    Ok(model)
}

/// The places that count at a point, with weights: along a line the two around it, and in a cube the
/// nearest few, each of which has faded out by the time that another takes its place.
fn blend(places_m: &[[f64; 2]], [x_m, y_m]: [f64; 2], is_3d: bool) -> Vec<(usize, f64)> {
    let distance_m = |&[x, y]: &[f64; 2]| (x - x_m).hypot(if is_3d { y - y_m } else { 0.0 }) + 1e-6;
    let mut all: Vec<_> = places_m.iter().map(distance_m).enumerate().collect();
    let nearer = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
    if !is_3d {
        let on_side = |is_before: bool| {
            all.iter().copied().filter(|it| (places_m[it.0][0] <= x_m) == is_before).min_by(nearer)
        };
        return [true, false]
            .into_iter()
            .filter_map(on_side)
            .map(|(it, m)| (it, m.recip()))
            .collect();
    }
    let mut beyond_m = f64::INFINITY;
    if all.len() > PLACES_BLENDED {
        beyond_m = 1.001 * all.select_nth_unstable_by(PLACES_BLENDED, nearer).1.1;
        all.truncate(PLACES_BLENDED);
    }
    all.into_iter().map(|(it, m)| (it, (m.recip() - beyond_m.recip()).powi(2))).collect()
}

/// The earth under each column of a model of RMS velocities, whose last axis is that of `times`.
pub fn earth_of_rms(times: &Grid, column: &[f32]) -> TimeDepth {
    let picks = column.iter().enumerate().map(|(z, &m_s)| [times.position_m(2, z), m_s.into()]);
    from_stacking_velocities(&Vec::from_iter(picks))
}

/// Turns a model of RMS velocities into one of interval velocities in depth, with as many samples.
fn in_depth(mut model: Model) -> Model {
    let Some(times) = model.times.take().map(|it| it.of(model.velocity.grid)) else { return model };
    model.change_velocity(|Volume { grid, values }| {
        let deepest_m = |column: &[f32]| earth_of_rms(&times, column).depth_m(times.end_m()[2]);
        let deepest_m = values.par_chunks(grid.shape[2]).map(deepest_m).reduce(|| 0.0, f64::max);
        // To three figures, which SEG-Y can hold.
        let step_m = deepest_m / (grid.shape[2] - 1) as f64;
        grid.spacing_m[2] = format!("{step_m:.2e}").parse().unwrap_or(step_m);
        values.par_chunks_mut(grid.shape[2]).for_each(|column| {
            let (earth, step_m) = (earth_of_rms(&times, column), grid.spacing_m[2]);
            for (value, z) in column.iter_mut().zip(0_u32..) {
                *value = earth.velocity_m_s(f64::from(z) * step_m, step_m) as f32;
            }
        });
    });
    model.file_grid = model.velocity.grid;
    model
}
