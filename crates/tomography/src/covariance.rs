//! How the velocity's errors are expected to vary: smoothly, and most smoothly along the reflectors.
//!
//! Each scale is a cascade of one-pole filters. Those that run sideways follow the slopes, as in
//! plane-wave shaping (Fomel and Guitton, Geophysics 71, 2006).

use echolith_grid::{Grid, Volume, cells_of};
use rayon::prelude::*;

/// Four poles fall to a half at this many times their length.
const HALF_WIDTH: f64 = 2.3;

pub struct Covariance<'a> {
    grid: Grid,
    slopes: &'a [Volume; 2],
    scales: Vec<Scale>,
}

struct Scale {
    /// What each filter keeps of one node at the next, along each axis.
    decays: [f32; 3],
    /// Applied before and after, so that each node has about the same variance.
    gains: Vec<f32>,
}

impl<'a> Covariance<'a> {
    /// Each scale is the distances, sideways and down, at which errors are half alike, and their
    /// standard deviation.
    pub fn new(slopes: &'a [Volume; 2], scales: &[([f64; 2], f64)]) -> Self {
        let mut all = Self { grid: slopes[0].grid, slopes, scales: Vec::new() };
        let grid = all.grid;
        for &(lengths_m, deviation) in scales {
            let decays = [0, 1, 2]
                .map(|a| (-HALF_WIDTH * grid.spacing_m[a] / lengths_m[a / 2]).exp() as f32);
            let mut gains = all.filtered(vec![1.0; grid.cells()], decays);
            gains.iter_mut().for_each(|gain| *gain = gain.sqrt().recip());
            let (middle, mut spike) =
                (grid.index(grid.shape.map(|it| it / 2)), vec![0.0; grid.cells()]);
            spike[middle] = gains[middle];
            let variance = all.filtered(spike, decays)[middle] * gains[middle];
            gains.iter_mut().for_each(|gain| *gain *= deviation as f32 / variance.sqrt());
            all.scales.push(Scale { decays, gains });
        }
        all
    }

    pub fn apply(&self, values: &[f32]) -> Vec<f32> {
        let of_scale = |Scale { decays, gains }: &Scale| {
            let gained =
                |values: &[f32]| Vec::from_iter(values.iter().zip(gains).map(|(a, b)| a * b));
            gained(&self.filtered(gained(values), *decays))
        };
        let (each, mut sums) =
            (Vec::from_par_iter(self.scales.par_iter().map(of_scale)), vec![0.0; values.len()]);
        each.iter().for_each(|own| sums.iter_mut().zip(own).for_each(|(sum, value)| *sum += value));
        sums
    }

    /// The passes come in an order that is its own transpose.
    fn filtered(&self, mut values: Vec<f32>, decays: [f32; 3]) -> Vec<f32> {
        let axes = self.grid.axes();
        for &axis in axes.iter().chain(axes.iter().rev()) {
            match axis {
                2 => {
                    values.chunks_mut(self.grid.shape[2]).for_each(|it| filter_down(it, decays[2]))
                }
                _ => self.filter_sideways(&mut values, axis, decays[axis]),
            }
        }
        values
    }

    /// Backwards and then forwards; the first is the transpose of the second.
    fn filter_sideways(&self, values: &mut [f32], axis: usize, decay: f32) {
        let (grid, [planes, rows, depths]) = (&self.grid, self.grid.shape);
        let (stride, nodes_a_slope) =
            ([rows * depths, depths][axis], (grid.spacing_m[axis] / grid.spacing_m[2]) as f32);
        let columns: Vec<_> =
            cells_of(&[0..planes, 0..rows, 0..1]).filter(|it| it[axis] > 0).collect();
        // The two nodes of the column before, from between which a node's reflector comes.
        let taps = |first: usize, z: usize| {
            let place = z as f32 - self.slopes[axis].values[first + z] * nodes_a_slope;
            let place = place.clamp(0.0, depths as f32 - 1.001);
            let (above, beyond) =
                (first - stride + place as usize, place - (place as usize) as f32);
            [(above, decay * (1.0 - beyond)), (above + 1, decay * beyond)]
        };
        for first in columns.iter().rev().map(|&it| grid.index(it)) {
            for z in 0..depths {
                taps(first, z)
                    .into_iter()
                    .for_each(|(to, it)| values[to] += it * values[first + z]);
            }
        }
        values.iter_mut().for_each(|value| *value *= (1.0 - decay).powi(2));
        for first in columns.iter().map(|&it| grid.index(it)) {
            for z in 0..depths {
                taps(first, z)
                    .into_iter()
                    .for_each(|(from, it)| values[first + z] += it * values[from]);
            }
        }
    }
}

fn filter_down(column: &mut [f32], decay: f32) {
    (1..column.len()).rev().for_each(|z| column[z - 1] += decay * column[z]);
    column.iter_mut().for_each(|value| *value *= (1.0 - decay).powi(2));
    (1..column.len()).for_each(|z| column[z] += decay * column[z - 1]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use echolith_grid::dot;

    #[test]
    fn it_is_symmetric_and_spreads_a_point_along_the_slope() {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [100.0, 100.0, 25.0], shape: [31, 5, 61] };
        let slopes = [0.5, -0.1].map(|slope| Volume::from_fn(grid, |_| slope));
        let covariance = Covariance::new(&slopes, &[([800.0, 60.0], 2.0)]);
        let [a, b] = [7.0, 13.0]
            .map(|k| Volume::from_fn(grid, |[x, y, z]| (k * x + y * z).sin() as f32).values);
        let [one, other] = [dot(&covariance.apply(&a), &b), dot(&a, &covariance.apply(&b))];
        assert!((one / other - 1.0).abs() < 1e-3, "{one} and {other}");

        let spike = Volume::from_fn(grid, |at| f32::from(at == [1500.0, 200.0, 750.0]));
        let spread = Volume { grid, values: covariance.apply(&spike.values) };
        assert!((spread.at([1500.0, 200.0, 750.0]) - 4.0).abs() < 1e-3);
        assert!(
            spread.at([2100.0, 200.0, 1050.0]) > 2.0 && spread.at([2100.0, 200.0, 750.0]) < 0.1
        );
    }
}
