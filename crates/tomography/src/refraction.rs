//! Tomography of first arrivals, for the near surface (Zhang and Toksöz, Geophysics 63, 1998).
//!
//! Times come from the eikonal equation, and rays run down their gradient. Each step finds the likeliest
//! change in the logarithm of the slowness, which is expected to be smooth and to fade with depth.

use crate::covariance::Covariance;
use crate::rays::corners;
use crate::signal::quantile;
use echolith_grid::{
    AnyVolume, Grid, Interpolation, Point, Regrid, Volume, distance_m, dot, offset_m,
};
use echolith_kirchhoff::mean_slowness;
use rayon::prelude::*;

/// Nodes to a wavelength, sideways and down: on a line, and in 3-D.
const NODES: [[f64; 2]; 2] = [[6.0, 14.0], [2.5, 8.0]];
/// In wavelengths: the depth below the ground in which a change is expected to fall by e, and the deepest.
const FADING: f64 = 1.0;
const DEEPEST: f64 = 3.0;
/// The scales of a change: wavelengths sideways and down, and its standard deviation.
const SCALES: [([f64; 2], f64); 2] = [([6.0, 0.25], 0.4), ([1.0, 0.15], 0.2)];
/// A pick is never taken to be better than this many periods.
const LEAST_ERROR: f64 = 0.03;
const STEPS: usize = 14;
const ITERATIONS: usize = 25;
/// No step changes the slowness by more than e to this power.
const MOST_CHANGE: f32 = 0.35;

/// A source, and its receivers with their traveltimes.
pub struct FirstArrivals {
    pub source_m: Point,
    pub picks: Vec<(Point, f64)>,
}

pub struct NearSurface {
    /// In the logarithm of the slowness.
    change: Volume,
    /// The median distance of a pick from its computed time, before and after.
    pub misfits_s: [f64; 2],
}

struct Ray {
    /// Nodes, with the time that it spends at each.
    times_s: Vec<(u32, f32)>,
    late_s: f64,
}

fn trace(slowness: &Volume, shot: &FirstArrivals) -> Vec<Ray> {
    let (grid, source_m) = (slowness.grid, shot.source_m);
    let mut window = grid.whole();
    for (axis, own) in window.iter_mut().enumerate().take(2) {
        let nodes =
            shot.picks.iter().map(|it| it.0).chain([source_m]).map(|it| grid.nearest(it)[axis]);
        *own = nodes.clone().min().unwrap_or(0).saturating_sub(3)
            ..own.end.min(nodes.max().unwrap_or(0) + 4);
    }
    let mean = mean_slowness(slowness, &window, source_m);
    let time_s = |at_m| {
        let mut slowness = 0.0;
        corners(&mean.grid, at_m, |node, weight| {
            slowness += f64::from(weight) * f64::from(mean.values[node])
        });
        slowness * distance_m(at_m, source_m)
    };
    let (step_m, first_m, last_m) =
        (0.6 * grid.spacing_m[2], mean.grid.origin_m, mean.grid.end_m());
    let ray = |&(mut at_m, picked_s): &(Point, f64)| {
        let mut ray = Ray { times_s: Vec::new(), late_s: picked_s - time_s(at_m) };
        for _ in 0..(3.0 * distance_m(at_m, source_m) / step_m) as usize + 2 {
            let (node, left_m) = (grid.index(grid.nearest(at_m)), distance_m(at_m, source_m));
            let spent_s = slowness.values[node] * step_m.min(left_m) as f32;
            match ray.times_s.last_mut().filter(|it| it.0 == node as u32) {
                Some(last) => last.1 += spent_s,
                None => ray.times_s.push((node as u32, spent_s)),
            }
            if left_m <= step_m {
                break;
            }
            let mut slope = [0.0; 3];
            for &axis in grid.axes() {
                let beside = |way: f64| {
                    [0, 1, 2].map(|a| at_m[a] + if a == axis { way * step_m / 2.0 } else { 0.0 })
                };
                slope[axis] = time_s(beside(1.0)) - time_s(beside(-1.0));
            }
            let length = distance_m(slope, [0.0; 3]).max(1e-30);
            at_m = [0, 1, 2]
                .map(|a| (at_m[a] - step_m * slope[a] / length).clamp(first_m[a], last_m[a]));
        }
        ray
    };
    shot.picks.iter().map(ray).collect()
}

fn misfit_s(rays: &[Ray]) -> f64 {
    quantile(rays.iter().map(|it| (it.late_s.abs(), 1.0)), 0.5)
}

impl Ray {
    fn explained_s(&self, change: &[f32]) -> f32 {
        self.times_s.iter().map(|&(node, it)| it * change[node as usize]).sum()
    }
}

/// The likeliest further change, by conjugate gradients on a weight for each ray.
fn likeliest(
    rays: &[Ray],
    nodes: usize,
    error_s: f64,
    spread: impl Fn(Vec<f32>) -> Vec<f32>,
) -> Vec<f32> {
    // Outliers get Cauchy's weights.
    let errors_s = Vec::from_iter(rays.iter().map(|it| error_s.hypot(it.late_s / 2.0) as f32));
    let change = |weights: &[f32]| {
        let mut sums = vec![0.0; nodes];
        for ((ray, weight), error_s) in rays.iter().zip(weights).zip(&errors_s) {
            ray.times_s.iter().for_each(|&(node, it)| sums[node as usize] += it * weight / error_s);
        }
        spread(sums)
    };
    let mut left =
        Vec::from_iter(rays.iter().zip(&errors_s).map(|(it, error_s)| it.late_s as f32 / error_s));
    // Steps of least residual keep every iterate smooth, however early they stop.
    let respond = |weights: &[f32]| -> Vec<f32> {
        let change = change(weights);
        rays.par_iter()
            .zip(weights)
            .zip(&errors_s)
            .map(|((it, own), error_s)| own + it.explained_s(&change) / error_s)
            .collect()
    };
    let [mut weights, mut direction, mut response] = [(); 3].map(|()| vec![0.0; rays.len()]);
    let mut last = f64::INFINITY;
    for _ in 0..ITERATIONS {
        let own = respond(&left);
        let size = dot(&left, &own);
        for (kept, new) in [(&mut direction, &left), (&mut response, &own)] {
            kept.iter_mut().zip(new).for_each(|(it, new)| *it = new + (size / last) as f32 * *it);
        }
        let length = (size / dot(&response, &response)) as f32;
        if !length.is_normal() {
            break;
        }
        weights.iter_mut().zip(&direction).for_each(|(it, by)| *it += length * by);
        left.iter_mut().zip(&response).for_each(|(it, by)| *it -= length * by);
        last = size;
    }
    change(&weights)
}

impl NearSurface {
    /// The nodes for a `model` whose stations lie down to `deepest_m`.
    pub fn nodes(model: &Grid, deepest_m: f64, wavelength_m: f64) -> Grid {
        let (mut grid, mut end_m) = (*model, model.end_m());
        end_m[2] = end_m[2].min(deepest_m + DEEPEST * wavelength_m);
        for &axis in model.axes() {
            let length_m = end_m[axis] - grid.origin_m[axis];
            let steps = (length_m * NODES[usize::from(model.is_3d())][axis / 2] / wavelength_m)
                .ceil()
                .max(2.0);
            (grid.spacing_m[axis], grid.shape[axis]) = (length_m / steps, steps as usize + 1);
        }
        grid
    }

    /// The most that [`Self::find`] holds, for so many picks at up to so many wavelengths.
    pub fn working_bytes(nodes: &Grid, picks: usize, wavelengths: f64, threads: usize) -> usize {
        nodes.cells() * (64 + 28 * threads)
            + picks * (2 * 8 * (1.5 * NODES[0][0] * wavelengths) as usize + 200)
    }

    /// `ground_m` gives the ground's depth at a place. It gives up at once if the picks lie within
    /// `close_s` of their times.
    pub fn find(
        velocity: &AnyVolume,
        grid: Grid,
        shots: &[FirstArrivals],
        ground_m: impl Fn(Point) -> f64,
        [period_s, wavelength_m, close_s]: [f64; 3],
    ) -> Self {
        let first = Regrid::new(velocity.grid, grid, Interpolation::Average)
            .apply(&velocity.values, f32::recip);
        let (depths, flat) = (grid.shape[2], [(); 2].map(|()| Volume::zeros(grid)));
        let grounds_m: Vec<_> =
            (0..grid.cells()).step_by(depths).map(|it| ground_m(grid.point_m(it))).collect();
        let fading = |node: usize| {
            let below = (grid.point_m(node)[2] - grounds_m[node / depths]).max(0.0) / wavelength_m;
            ((-below / FADING).exp() * echolith_imaging::ramp(below, DEEPEST, DEEPEST - 1.0)) as f32
        };
        let fading: Vec<_> = (0..grid.cells()).map(fading).collect();
        let covariance = Covariance::new(
            &flat,
            &SCALES.map(|(lengths, it)| (lengths.map(|it| it * wavelength_m), it)),
        );
        let faded = |mut values: Vec<f32>| {
            values.iter_mut().zip(&fading).for_each(|(it, by)| *it *= by);
            values
        };
        // No ray may cut through the air, so that is as slow as the ground.
        let grounded = |mut change: Vec<f32>| {
            for (column, &ground_m) in change.chunks_mut(depths).zip(&grounds_m) {
                let top = grid.nearest([ground_m; 3])[2];
                let own = column[top];
                column[..top].iter_mut().for_each(|it| *it = it.max(own));
            }
            change
        };
        let rays_in = |change: &[f32]| -> Vec<Ray> {
            let values = first.values.iter().zip(change).map(|(it, by)| it * by.exp()).collect();
            let slowness = Volume { grid, values };
            shots.par_iter().flat_map_iter(|shot| trace(&slowness, shot)).collect()
        };
        let cost =
            |rays: &[Ray]| rays.iter().map(|it| it.late_s.abs().min(2.0 * period_s)).sum::<f64>();

        let mut change = vec![0.0; grid.cells()];
        let mut rays = rays_in(&change);
        let before_s = misfit_s(&rays);
        // A shot's picks share much of their error.
        let shared = (rays.len() as f64 / shots.len() as f64).powf(0.25);
        for _ in (0..STEPS).filter(|_| before_s > close_s) {
            let error_s = shared * (misfit_s(&rays) + LEAST_ERROR * period_s);
            let wanted =
                likeliest(&rays, grid.cells(), error_s, |it| faded(covariance.apply(&faded(it))));
            let tried = [1.0, 0.5, 0.2].into_iter().map(|share| {
                let moved = change
                    .iter()
                    .zip(&wanted)
                    .map(|(it, by)| it + share * by.clamp(-MOST_CHANGE, MOST_CHANGE));
                let moved = grounded(moved.collect());
                (rays_in(&moved), moved)
            });
            let Some(better) = { tried }.find(|it| cost(&it.0) < cost(&rays)) else { break };
            (rays, change) = better;
        }
        Self { change: Volume { grid, values: change }, misfits_s: [before_s, misfit_s(&rays)] }
    }

    /// Changes the samples, counted in C order, that are free.
    pub fn apply(&self, velocity: &mut Volume, is_free: impl Fn(usize) -> bool) {
        let (grid, mut top) = (velocity.grid, velocity.grid.whole());
        top[2].end = grid.nearest(self.change.grid.end_m())[2] + 1;
        let slower = Regrid::new(self.change.grid, grid.part(&top), Interpolation::Average)
            .apply(&self.change.values, f32::exp);
        for (cell, by) in
            echolith_grid::cells_of(&top).zip(slower.values).filter(|it| is_free(grid.index(it.0)))
        {
            velocity.values[grid.index(cell)] /= by;
        }
    }
}

impl FirstArrivals {
    /// Each pick's offset and time.
    pub fn by_offset(&self) -> impl Iterator<Item = [f64; 2]> {
        self.picks.iter().map(|&(at_m, time_s)| [offset_m(at_m, self.source_m), time_s])
    }
}
