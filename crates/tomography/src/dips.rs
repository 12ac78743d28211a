//! The slopes of an image's reflectors, from the products of its derivatives.

use echolith_grid::{Grid, Volume, cells_of};
use echolith_imaging::peak_of;
use rayon::prelude::*;

/// Centred differences that hold down to four samples a wavelength.
const WEIGHTS: [f32; 4] = [0.855_361_3, -0.262_549_4, 0.071_006_3, -0.010_986_3];
const STEEPEST: f32 = 1.7;
/// Where the image is weaker than this share of its usual power, the slopes fade to those of a wider
/// region.
const WEAK: f32 = 0.02;

/// dz/dx and dz/dy at each of `nodes`, averaged over about `radius_m`.
pub fn slopes(image: &Volume, nodes: Grid, radius_m: f64) -> [Volume; 2] {
    let (grid, scale) = (image.grid, peak_of(&image.values).recip());
    let derivative = |cell: [usize; 3], axis: usize| {
        let at = |index: usize| {
            let mut other = cell;
            other[axis] = index.min(grid.shape[axis] - 1);
            image.values[grid.index(other)] * scale
        };
        let terms = (1..).zip(WEIGHTS);
        let sum: f32 = terms
            .map(|(by, it)| it * (at(cell[axis] + by) - at(cell[axis].saturating_sub(by))))
            .sum();
        sum * (grid.spacing_m[2] / grid.spacing_m[axis]) as f32
    };
    let products = |node: usize| {
        let at_m = nodes.point_m(node);
        let around = [0, 1, 2].map(|axis| {
            let edge =
                |by: f64| grid.index_at(axis, at_m[axis] + by * nodes.spacing_m[axis]).ceil();
            let [first, end] = [-0.5, 0.5].map(|by| (edge(by) as usize).min(grid.shape[axis]));
            if grid.shape[axis] == 1 { 0..1 } else { first..end }
        });
        cells_of(&around).fold([0.0; 3], |sums: [f32; 3], cell| {
            let gradient = [0, 1, 2].map(|axis| derivative(cell, axis));
            [0, 1, 2].map(|axis| sums[axis] + gradient[axis] * gradient[2])
        })
    };
    let all: Vec<_> = (0..nodes.cells()).into_par_iter().map(products).collect();
    let smoothed = |axis: usize, radius_m: f64| {
        let mut volume = Volume { grid: nodes, values: all.iter().map(|it| it[axis]).collect() };
        volume.smooth(radius_m);
        volume.values
    };
    let mean = all.iter().map(|it| it[2]).sum::<f32>() / all.len() as f32;
    let [near_power, wide_power] = [1.0, 5.0].map(|times| smoothed(2, times * radius_m));
    [0, 1].map(|axis| {
        let [near, wide] = [1.0, 5.0].map(|times| smoothed(axis, times * radius_m));
        let slope = |node: usize| {
            let power = near_power[node] + 0.2 * wide_power[node] + WEAK * WEAK * mean;
            (-(near[node] + 0.2 * wide[node]) / power.max(f32::MIN_POSITIVE))
                .clamp(-STEEPEST, STEEPEST)
        };
        Volume { grid: nodes, values: (0..nodes.cells()).map(slope).collect() }
    })
}
