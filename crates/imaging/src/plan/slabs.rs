//! What a shot's plan needs when it is shared: where the work lies, and what each slab touches.

use super::{Plan, Spread};
use crate::Acoustics;
use echolith_grid::{Grid, Window, distance_m};
use echolith_wave::ActiveRegion;

/// Each plane is sampled at so many places along each of its axes.
const SAMPLES: usize = 12;
/// How far the widest interpolation reaches, in samples of the coarser grid; with the Laplacian's reach.
const REACH: f64 = 13.0;

/// For each block of planes, about how long its cells are active. Rays are taken to be straight.
pub(crate) fn work_by_block(plan: &Plan, acoustics: &Acoustics, spread: &Spread) -> Vec<f64> {
    let grid = plan.size.grid;
    let across = |axis: usize| {
        let count = SAMPLES.min(grid.shape[axis]);
        (0..count)
            .map(move |it| grid.position_m(axis, (2 * it + 1) * grid.shape[axis] / (2 * count)))
    };
    let of_block = |plane: usize| {
        let x_m = grid.position_m(0, plane + ActiveRegion::BLOCK / 2);
        let active_s = |(y_m, z_m): (f64, f64)| {
            let at_m = [x_m, y_m, plan.depth_map.true_m(z_m)];
            let nearest_m = [0, 1, 2].map(|a| at_m[a].clamp(spread.low_m[a], spread.high_m[a]));
            let speed_m_s = acoustics.velocity.at(at_m).midpoint(acoustics.velocity.at(nearest_m));
            let path_m = distance_m(spread.source_m, at_m) + distance_m(at_m, nearest_m);
            (plan.duration_s - path_m / speed_m_s).max(0.01 * plan.duration_s)
        };
        across(1).flat_map(|y_m| across(2).map(move |z_m| (y_m, z_m))).map(active_s).sum()
    };
    (0..grid.shape[0]).step_by(ActiveRegion::BLOCK).map(of_block).collect()
}

impl Plan {
    /// The part of a `window` of `grid` that interpolation joins to this plan's planes. It is empty
    /// only if the window is.
    pub(crate) fn within_reach(&self, grid: &Grid, mut window: Window) -> Window {
        let own = self.size.grid;
        if self.slab.is_some() && !window[0].is_empty() {
            let reach_m = REACH * own.spacing_m[0].max(grid.spacing_m[0]);
            let [first, last] = [own.origin_m[0] - reach_m, own.end_m()[0] + reach_m]
                .map(|x_m| grid.nearest([x_m; 3])[0].clamp(window[0].start, window[0].end - 1));
            window[0] = first..last + 1;
        }
        window
    }
}
