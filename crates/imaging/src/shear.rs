//! Keeps the coupled equations' shear wave, which is an artefact, out of traces and images.
//!
//! It arises where a station lies in anelliptic rock, and where ε − δ changes abruptly. So δ is changed
//! to make ε − δ smooth, and zero at the stations. A traveltime depends on the integral of ε − δ along
//! its ray, and both changes keep that.

use crate::{Acoustics, Values};
use echolith_grid::{Gather, Grid, Point, Volume};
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
) {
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
    let is_anelliptic = |&&[x_m, y_m, z_m]: &&Point| {
        let [x, y, _] = grid.nearest([x_m, y_m, 0.0]);
        excess.column(x, y)[depths_m.partition_point(|&it| it < z_m).min(depths_m.len() - 1)]
            > LEAST_EXCESS
    };
    let receivers_m = gather.receivers_m.iter().filter(|_| acoustics.is_for_image);
    let stations_m: Vec<_> =
        receivers_m.chain([&gather.source_m]).filter(is_anelliptic).copied().collect();
    if let Some(&first_m) = stations_m.last() {
        let speed_m_s = Values::Volume(acoustics.velocity).at(first_m);
        let wavelength_m = speed_m_s * acoustics.band.period_s() as f32;
        let squared = squared_distances(&grid, depths_m, &stations_m, MAKING_UP[1] * wavelength_m);
        let pairs = excess.values.par_iter_mut().zip(squared).filter(|(_, it)| it.is_finite());
        pairs.for_each(|(value, squared)| *value *= share(squared.sqrt() / wavelength_m));
    }
    exchange(epsilon, excess);
}

/// What ε − δ is multiplied by, so many wavelengths from a station. Its mean is 1.
fn share(wavelengths: f32) -> f32 {
    let way = |[start, end]: [f32; 2]| ((wavelengths - start) / (end - start)).clamp(0.0, 1.0);
    let extra = 2.0 * 0.625 * RISE / (MAKING_UP[1] - MAKING_UP[0]);
    // The fields' coupling goes as the root of ε − δ, and it is that which must start smoothly.
    (FRAC_PI_2 * way([0.0, RISE])).sin().powi(4) + extra * (PI * way(MAKING_UP)).sin().powi(2)
}

/// The squared distance from each cell to the nearest station, found an axis at a time. It may be
/// infinite beyond `reach_m`. Each station counts as lying in its nearest column.
fn squared_distances(
    grid: &Grid,
    depths_m: &[f64],
    stations_m: &[Point],
    reach_m: f32,
) -> Vec<f32> {
    let [_, rows, depths] = grid.shape;
    let mut squared = vec![f32::INFINITY; grid.cells()];
    let near = |at_m: &Point, by: f32| {
        depths_m.partition_point(|&it| it < at_m[2] + f64::from(by * reach_m))
    };
    let (mut top, mut bottom) = (depths, 0);
    for at_m in stations_m {
        let [x, y, _] = grid.nearest(*at_m);
        (top, bottom) = (top.min(near(at_m, -1.0)), bottom.max(near(at_m, 1.0)));
        for z in near(at_m, -1.0)..near(at_m, 1.0) {
            let least = &mut squared[grid.index([x, y, z])];
            *least = least.min((depths_m[z] - at_m[2]).powi(2) as f32);
        }
    }
    for &axis in grid.axes().iter().filter(|&&axis| axis < 2) {
        let (from, step_m) = (squared.clone(), grid.spacing_m[axis] as f32);
        let reach = (reach_m / step_m) as usize;
        squared.par_chunks_mut(depths).enumerate().for_each(|(row, column)| {
            let mut other = [row / rows, row % rows, top];
            let own = other[axis];
            for index in own.saturating_sub(reach)..grid.shape[axis].min(own + reach + 1) {
                other[axis] = index;
                let aside = (index.abs_diff(own) as f32 * step_m).powi(2);
                let pairs = column[top..bottom].iter_mut().zip(&from[grid.index(other)..]);
                pairs.for_each(|(least, value)| *least = least.min(value + aside));
            }
        });
    }
    squared
}
