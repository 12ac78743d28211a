//! RMS velocities in two-way time.

use crate::lattice::clamped_index;
use crate::{Rays, Station};
use echolith_grid::{AnyVolume, Grid, Point, Volume};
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

/// Converts interval velocities in depth along vertical rays. Time counts from the model's top,
/// and the result has as many samples as the model.
pub fn rms_velocity(velocity: &AnyVolume) -> Volume {
    let (mut grid, samples) = (velocity.grid, velocity.grid.shape[2]);
    let step_s = deepest_time_s(velocity) / (samples - 1) as f64;
    (grid.origin_m[2], grid.spacing_m[2]) = (0.0, step_s);
    let mut rms = Volume::zeros(grid);
    let columns = rms.values.par_chunks_mut(samples).zip(velocity.values.par_chunks(samples));
    columns.for_each(|(rms, column)| {
        let below_the_model = (f64::INFINITY, f64::from(column[samples - 1]).powi(2));
        let mut layers = layers(column, velocity.grid.spacing_m[2]).peekable();
        let (mut top_s, mut integral) = (0.0, 0.0);
        rms[0] = column[0];
        for (sample, value) in rms.iter_mut().enumerate().skip(1) {
            let time_s = sample as f64 * step_s;
            while let Some((across_s, squared)) = layers.next_if(|layer| top_s + layer.0 < time_s) {
                (top_s, integral) = (top_s + across_s, integral + across_s * squared);
            }
            let (_, squared) = layers.peek().unwrap_or(&below_the_model);
            *value = ((integral + (time_s - top_s) * squared) / time_s).sqrt() as f32;
        }
    });
    rms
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
