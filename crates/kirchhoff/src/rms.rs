//! RMS velocities, and the effective η, in two-way time.

use crate::lattice::clamped_index;
use crate::{Rays, Station};
use echolith_grid::{AnyVolume, Grid, Point, Volume};
use echolith_imaging::{DELTA, EPSILON, Model};
use rayon::prelude::*;

/// The two-way time across each cell of a column of velocities, with the cell's squared velocity.
fn layers(column: &[f32], step_m: f64) -> impl Iterator<Item = (f64, f64)> {
    column.windows(2).map(move |pair| {
        let [above, below] = [pair[0], pair[1]].map(f64::from);
        (step_m * (above.recip() + below.recip()), above * below)
    })
}

/// The longest vertical two-way time from the top of a model in depth to its bottom.
pub fn deepest_time_s(velocity: &AnyVolume) -> f64 {
    let columns = velocity.values.par_chunks(velocity.grid.shape[2]);
    let times = columns.map(|column| layers(column, velocity.grid.spacing_m[2]).map(|l| l.0).sum());
    times.reduce(|| 0.0, f64::max)
}

/// The RMS velocity of an isotropic model.
pub fn rms_velocity(velocity: &AnyVolume) -> Volume {
    rms_model(&Model::new(velocity), false).0
}

/// Converts a model in depth along vertical rays, to its RMS moveout velocity; and if it
/// `is_anisotropic`, to its effective η, which is the mean of η weighted by the fourth power of
/// that velocity (Alkhalifah, Geophysics 62, 1997). Time counts from the model's top, and the
/// results have as many samples as the model.
pub fn rms_model(model: &Model, is_anisotropic: bool) -> (Volume, Option<Volume>) {
    let (velocity, [epsilon, delta]) =
        (model.velocity, [EPSILON, DELTA].map(|it| model.values(&it)));
    let (in_depth, [_, rows, samples]) = (velocity.grid, velocity.grid.shape);
    let (mut grid, step_s) = (in_depth, deepest_time_s(velocity) / (samples - 1) as f64);
    (grid.origin_m[2], grid.spacing_m[2]) = (0.0, step_s);
    // Calls `keep` with each sample of a column, and the means of v² and of η v⁴ down to it.
    let integrate = |row: usize, keep: &mut dyn FnMut(usize, [f64; 2])| {
        let column = velocity.column(row / rows, row % rows);
        let moments = |z: usize, squared: f64| {
            let at_m = [
                in_depth.position_m(0, row / rows),
                in_depth.position_m(1, row % rows),
                in_depth.position_m(2, z),
            ];
            let [epsilon, delta] = [epsilon, delta].map(|it| f64::from(it.at(at_m)));
            let moveout = squared * (1.0 + 2.0 * delta);
            [moveout, (epsilon - delta) * moveout * squared]
        };
        let layers =
            layers(column, in_depth.spacing_m[2]).enumerate().map(|(z, (across_s, squared))| {
                let [above, below] = [z, z + 1].map(|z| moments(z, squared));
                (across_s, [0, 1].map(|i| (above[i] + below[i]) / 2.0))
            });
        let below_the_model =
            (f64::INFINITY, moments(samples - 1, f64::from(column[samples - 1]).powi(2)));
        let (mut layers, mut top_s, mut sums) = (layers.peekable(), 0.0, [0.0; 2]);
        keep(0, moments(0, f64::from(column[0]).powi(2)));
        for sample in 1..samples {
            let time_s = sample as f64 * step_s;
            while let Some((across_s, more)) = layers.next_if(|layer| top_s + layer.0 < time_s) {
                (top_s, sums) = (top_s + across_s, [0, 1].map(|i| sums[i] + across_s * more[i]));
            }
            let (_, last) = layers.peek().unwrap_or(&below_the_model);
            keep(sample, [0, 1].map(|i| (sums[i] + (time_s - top_s) * last[i]) / time_s));
        }
    };
    let volume = |of_means: fn([f64; 2]) -> f64| {
        let mut volume = Volume::zeros(grid);
        volume.values.par_chunks_mut(samples).enumerate().for_each(|(row, column)| {
            integrate(row, &mut |sample, means| column[sample] = of_means(means) as f32);
        });
        volume
    };
    let eta = |[second, fourth]: [f64; 2]| (fourth / (second * second)).clamp(0.0, 1.0);
    (volume(|[second, _]| second.sqrt()), is_anisotropic.then(|| volume(eta)))
}

/// Finds a station's time below the datum, going down the RMS velocities by Dix's formula (1955).
pub(crate) fn station(rms: &Volume, datum_m: f64, position_m: Point) -> Station {
    let grid: &Grid = &rms.grid;
    let [x, y] = [0, 1].map(|axis| clamped_index(grid, axis, position_m[axis]).round() as usize);
    let column = rms.column(x, y);
    let at_datum = f64::from(column[clamped_index(grid, 2, 0.0).round() as usize]);
    let (mut left_m, mut time_s, mut integral) = (position_m[2] - datum_m, 0.0, 0.0);
    let mut velocity = at_datum;
    for (node, &rms) in column.iter().enumerate() {
        let (rms, next_s) = (f64::from(rms), grid.position_m(2, node) / 2.0);
        if left_m <= 0.0 || next_s <= time_s + 1e-9 {
            continue;
        }
        // Picked velocities can fall faster than any rock allows.
        velocity =
            ((rms * rms * next_s - integral) / (next_s - time_s)).max(rms * rms / 4.0).sqrt();
        let across_s = (next_s - time_s).min(left_m / velocity);
        left_m -= across_s * velocity + 1e-9;
        (time_s, integral) = (time_s + across_s, integral + across_s * velocity * velocity);
    }
    let rms_above = if time_s > 0.0 { (integral / time_s).sqrt() } else { at_datum };
    let below_datum_s = (time_s + left_m / velocity) as f32;
    let rays = Rays::Straight { below_datum_s, rms_above_m_s: rms_above as f32 };
    Station { position_m, velocity_m_s: velocity as f32, rays }
}
