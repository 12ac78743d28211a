//! Where a shot's image is not to be trusted, and is faded out before it joins the stack.

use crate::band::ramp;
use crate::{Acoustics, Spread};
use echolith_grid::{Grid, Interpolation, Point, Regrid, Volume, cells_of};
use rayon::prelude::*;

/// Fades the outer third of the aperture, so that shots leave no edges in the stack.
pub fn at_aperture(image: &mut Volume, spread: &Spread, acoustics: &Acoustics) {
    let (grid, model) = (image.grid, &acoustics.velocity.grid);
    let margin_m = acoustics.aperture_m;
    let weight = |axis: usize, index: usize| {
        let position_m = grid.position_m(axis, index);
        let (low_m, high_m) = (spread.low_m[axis] - margin_m, spread.high_m[axis] + margin_m);
        let fade = |inside_m: f64, cuts_model: bool| {
            if cuts_model { ramp(inside_m, 0.0, margin_m / 3.0) } else { 1.0 }
        };
        (fade(position_m - low_m, low_m > model.origin_m[axis])
            * fade(high_m - position_m, high_m < model.end_m()[axis])) as f32
    };
    image.values.par_chunks_mut(grid.shape[2]).enumerate().for_each(|(row, column)| {
        let weight = weight(0, row / grid.shape[1]) * weight(1, row % grid.shape[1]);
        column.iter_mut().for_each(|value| *value *= weight);
    });
}

/// Fades the image within a peak wavelength of any station. Both wavefields are singular at their
/// stations, and the Laplacian turns that into a false reflector, far brighter than any true one.
pub fn near_stations(image: &mut Volume, stations_m: &[Point]) {
    // The image is on the computing grid, which has ten cells to a peak wavelength.
    const NODE_CELLS: usize = 2;
    const SILENT_NODES: f64 = 2.0;
    const CLEAR_NODES: usize = 5;
    let grid = image.grid;
    let shape = grid.shape.map(|cells| (cells - 1).div_ceil(NODE_CELLS) + 1);
    let nodes =
        Grid { spacing_m: grid.spacing_m.map(|cell_m| cell_m * NODE_CELLS as f64), shape, ..grid };
    let node_of = |at: &Point| {
        [0, 1, 2].map(|a| {
            (((at[a] - nodes.origin_m[a]) / nodes.spacing_m[a]).round() as usize).min(shape[a] - 1)
        })
    };
    let mut occupied: Vec<_> = stations_m.iter().map(node_of).collect();
    occupied.sort_unstable();
    occupied.dedup();

    let by_squared_distance: Vec<_> = (0..=3 * CLEAR_NODES.pow(2))
        .map(|squared| ramp((squared as f64).sqrt(), SILENT_NODES, CLEAR_NODES as f64) as f32)
        .collect();
    let mut weights = vec![1.0_f32; nodes.cells()];
    for station in occupied {
        let around = [0, 1, 2].map(|a| {
            station[a].saturating_sub(CLEAR_NODES - 1)..shape[a].min(station[a] + CLEAR_NODES)
        });
        cells_of(&around).for_each(|node| {
            let squared: usize = (0..3).map(|axis| node[axis].abs_diff(station[axis]).pow(2)).sum();
            let weight = &mut weights[nodes.index(node)];
            *weight = weight.min(by_squared_distance[squared]);
        });
    }
    let weights = Regrid::new(nodes, grid, Interpolation::Linear).apply(&weights, |weight| weight);
    image.values.par_iter_mut().zip(weights.values).for_each(|(value, weight)| *value *= weight);
}
