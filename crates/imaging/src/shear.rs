//! Keeps the coupled equations' shear wave, which is an artefact, out of traces and images.
//!
//! It arises where a station lies in anelliptic rock, and where ε − δ changes abruptly. So δ is changed
//! to make ε − δ smooth, and zero at the stations. A traveltime depends on the integral of ε − δ along
//! its ray, and both changes keep that.

use crate::{Acoustics, Values};
use echolith_grid::{Gather, Grid, Point, Volume};
use echolith_wave::{Error, Slab};
use rayon::prelude::*;
use std::f32::consts::{FRAC_PI_2, PI};

/// The dominant wavelengths from a station over which ε − δ rises from zero, and those over which it
/// makes up for that.
const RISE: f32 = 1.6;
const MAKING_UP: [f32; 2] = [1.0, 4.0];

/// A station in rock with less ε − δ than this fires no shear wave that matters.
const LEAST_EXCESS: f32 = 0.002;

/// `depths_m` are the true depths of the volumes' samples.
pub fn suppress(
    [epsilon, delta]: [&mut Volume; 2],
    depths_m: &[f64],
    acoustics: &Acoustics,
    gather: &Gather,
    slab: Option<&Slab>,
) -> Result<(), Error> {
    let exchange = |epsilon: &Volume, other: &mut Volume| {
        let pairs = other.values.par_iter_mut().zip(&epsilon.values);
        pairs.for_each(|(value, epsilon)| *value = epsilon - *value);
    };
    let excess = delta;
    exchange(epsilon, excess);
    if acoustics.is_for_image {
        excess.smooth(acoustics.wavelength_m());
    }
    let grid = excess.grid;
    let is_anelliptic = |&[x_m, y_m, z_m]: &Point| {
        let [x, y, _] = grid.nearest([x_m, y_m, 0.0]);
        excess.column(x, y)[depths_m.partition_point(|&it| it < z_m).min(depths_m.len() - 1)]
            > LEAST_EXCESS
    };
    let receivers_m = gather.receivers_m.iter().filter(|_| acoustics.is_for_image);
    let all_m = receivers_m.chain([&gather.source_m]);
    let vote =
        |at_m: &Point| f32::from(slab.is_none_or(|it| it.owns(at_m[0])) && is_anelliptic(at_m));
    let mut votes: Vec<_> = all_m.clone().map(vote).collect();
    slab.iter().try_for_each(|slab| slab.combine(&mut votes, f32::max))?;
    let stations_m: Vec<_> = all_m.zip(votes).filter(|it| it.1 > 0.0).map(|it| *it.0).collect();
    if let Some(&first_m) = stations_m.last() {
        let speed_m_s = Values::Volume(acoustics.velocity).at(first_m);
        let wavelength_m = speed_m_s * acoustics.band.period_s() as f32;
        let squared = squared_distances(&grid, depths_m, &stations_m, MAKING_UP[1] * wavelength_m);
        let pairs = excess.values.par_iter_mut().zip(squared).filter(|(_, it)| it.is_finite());
        pairs.for_each(|(value, squared)| *value *= share(squared.sqrt() / wavelength_m));
    }
    exchange(epsilon, excess);
    Ok(())
}

/// What ε − δ is multiplied by, so many wavelengths from a station. Its mean is 1.
fn share(wavelengths: f32) -> f32 {
    let way = |[start, end]: [f32; 2]| ((wavelengths - start) / (end - start)).clamp(0.0, 1.0);
    let extra = 2.0 * 0.625 * RISE / (MAKING_UP[1] - MAKING_UP[0]);
    // The fields' coupling goes as the root of ε − δ, and it is that which must start smoothly.
    (FRAC_PI_2 * way([0.0, RISE])).sin().powi(4) + extra * (PI * way(MAKING_UP)).sin().powi(2)
}

/// The squared distance from each cell to the nearest station. It may be infinite beyond `reach_m`.
/// Each station counts as lying in its nearest column, which may be beyond the grid in x.
fn squared_distances(
    grid: &Grid,
    depths_m: &[f64],
    stations_m: &[Point],
    reach_m: f32,
) -> Vec<f32> {
    let ([_, rows, depths], step_m) = (grid.shape, grid.spacing_m[0] as f32);
    let near = |at_m: &Point| {
        let [top, bottom] = [-reach_m, reach_m]
            .map(|by| depths_m.partition_point(|&it| it < at_m[2] + f64::from(by)));
        (grid.index_at(0, at_m[0]).round() as isize, grid.nearest(*at_m)[1], top..bottom, at_m[2])
    };
    let mut stations: Vec<_> = stations_m.iter().map(near).collect();
    stations.sort_by_key(|it| it.0);
    let top = stations.iter().map(|it| it.2.start).fold(depths, usize::min);
    let bottom = stations.iter().map(|it| it.2.end).fold(top, usize::max);
    let (reach, mut squared) = ((reach_m / step_m) as usize, vec![f32::INFINITY; grid.cells()]);
    let aside = |cells: usize| (cells as f32 * step_m).powi(2);
    squared.par_chunks_mut(rows * depths).enumerate().for_each(|(x, plane)| {
        let before = |by: isize| stations.partition_point(|it| it.0 < x as isize + by);
        // Along x and z from each station, and then along y from each row that has any.
        for (from, y, zs, z_m) in &stations[before(-(reach as isize))..before(reach as isize + 1)] {
            let across = aside(from.abs_diff(x as isize));
            for (least, depth_m) in
                plane[y * depths..][zs.clone()].iter_mut().zip(&depths_m[zs.clone()])
            {
                *least = least.min((depth_m - z_m).powi(2) as f32 + across);
            }
        }
        let from = plane.to_vec();
        for (y, column) in plane.chunks_mut(depths).enumerate() {
            for other in y.saturating_sub(reach)..rows.min(y + reach + 1) {
                let pairs = column[top..bottom].iter_mut().zip(&from[other * depths + top..]);
                pairs.for_each(|(least, value)| {
                    *least = least.min(value + aside(other.abs_diff(y)))
                });
            }
        }
    });
    squared
}
