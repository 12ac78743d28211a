//! Where a shot's image is not to be trusted, and is faded out before it joins the stack.

use crate::band::ramp;
use crate::{Acoustics, Plan, Spread};
use echolith_grid::{Grid, Interpolation, Point, Regrid, Volume};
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

/// The weights are kept on a grid with this many nodes to a dominant wavelength.
const NODES_PER_WAVELENGTH: f64 = 5.0;

/// The nodes from a station at which the image begins, and is whole. The direct wave, fired back from the
/// receivers, comes to a long focus under the source, so that needs more room.
const AROUND_RECEIVERS: [usize; 2] = [2, 5];
const AROUND_SOURCE: [usize; 2] = [3, 10];

/// Fades an image on the computing grid near the stations. Both wavefields are singular there, and
/// the Laplacian turns that into a false reflector, far brighter than any true one.
pub fn near_stations(
    image: &mut Volume,
    Plan { size, slab, depth_map: map, .. }: &Plan,
    source_m: Point,
    receivers_m: &[Point],
    acoustics: &Acoustics,
) {
    let (grid, whole) = (image.grid, slab.as_ref().map_or(size, |it| &it.whole).imaged_grid());
    let wavelength_m =
        acoustics.velocity.at(source_m) / acoustics.wavelet.dominant_hz(acoustics.band);
    let node_cells =
        ((wavelength_m / NODES_PER_WAVELENGTH / grid.spacing_m[0]).round() as usize).max(2);
    let mut nodes = Grid {
        origin_m: whole.origin_m,
        spacing_m: grid.spacing_m.map(|cell_m| cell_m * node_cells as f64),
        shape: whole.shape.map(|cells| (cells - 1).div_ceil(node_cells) + 1),
    };
    // Only the depths down to where the deepest station's fade ends are touched.
    let deepest_m = receivers_m.iter().map(|at| at[2]).fold(source_m[2], f64::max);
    nodes.shape[2] = nodes.index_at(2, deepest_m) as usize + AROUND_SOURCE[1] + 2;
    let depths = (grid.index_at(2, map.mapped_m(nodes.end_m()[2])) as usize + 1).min(grid.shape[2]);
    let mut weights = Volume { grid: nodes, values: vec![1.0; nodes.cells()] };
    lower_around(&mut weights, &[source_m], AROUND_SOURCE);
    lower_around(&mut weights, receivers_m, AROUND_RECEIVERS);
    let faded = Grid { shape: [grid.shape[0], grid.shape[1], depths], ..grid };
    let regrid = Regrid::onto_mapped(nodes, &nodes.whole(), (faded, map), Interpolation::Linear);
    let weights = weights.regridded(&regrid, |weight| weight).values;
    let columns = image.values.par_chunks_mut(grid.shape[2]).zip(weights.par_chunks(depths));
    columns.for_each(|(column, weights)| {
        column.iter_mut().zip(weights).for_each(|(it, by)| *it *= by)
    });
}

fn lower_around(weights: &mut Volume, stations_m: &[Point], [silent, clear]: [usize; 2]) {
    let shape = weights.grid.shape;
    let mut occupied: Vec<_> = stations_m.iter().map(|at| weights.grid.nearest(*at)).collect();
    occupied.sort_unstable();
    occupied.dedup();
    let weight_at =
        |squared: usize| ramp((squared as f64).sqrt(), silent as f64, clear as f64) as f32;
    let by_squared_distance: Vec<_> = (0..=3 * clear * clear).map(weight_at).collect();
    weights.values.par_chunks_mut(shape[1] * shape[2]).enumerate().for_each(|(x, plane)| {
        let near = occupied.partition_point(|it| it[0] + clear <= x)
            ..occupied.partition_point(|it| it[0] < x + clear);
        for station in &occupied[near] {
            let [ys, zs] = [1, 2]
                .map(|a| station[a].saturating_sub(clear - 1)..shape[a].min(station[a] + clear));
            for y in ys {
                let across = x.abs_diff(station[0]).pow(2) + y.abs_diff(station[1]).pow(2);
                for (weight, z) in plane[y * shape[2]..][zs.clone()].iter_mut().zip(zs.clone()) {
                    *weight =
                        weight.min(by_squared_distance[across + z.abs_diff(station[2]).pow(2)]);
                }
            }
        }
    });
}
