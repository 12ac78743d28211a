//! Triangle smoothing in place, by running sums, at a cost that does not depend on the radius.

use crate::Volume;
use rayon::prelude::*;

/// Neighbouring lines are smoothed together, so that each cache line is fetched once.
const LINES_AT_ONCE: usize = 16;

impl Volume {
    /// Averages under a triangle that reaches `radius_m` to either side. Beyond the edges, the edge
    /// values go on. Each thread holds 17 lines of the volume at most.
    pub fn smooth(&mut self, radius_m: f64) {
        let grid = self.grid;
        for &axis in grid.axes() {
            let (length, radius) = (grid.shape[axis], radius_m / grid.spacing_m[axis]);
            let stride: usize = grid.shape[axis + 1..].iter().product();
            if radius <= 1.0 {
                continue;
            }
            let buffers = || (vec![0.0; stride.min(LINES_AT_ONCE) * length], vec![0.0; length]);
            let blocks = self.values.par_chunks_mut(length * stride);
            blocks.for_each_init(buffers, |(lines, smoothed), block| {
                for first in (0..stride).step_by(LINES_AT_ONCE) {
                    let own = first..stride.min(first + LINES_AT_ONCE);
                    for (at, row) in block.chunks(stride).enumerate() {
                        let values = row[own.clone()].iter().enumerate();
                        values.for_each(|(line, &value)| lines[line * length + at] = value);
                    }
                    for line in lines.chunks_mut(length).take(own.len()) {
                        smooth_line(line, radius, smoothed);
                        line.copy_from_slice(smoothed);
                    }
                    for (at, row) in block.chunks_mut(stride).enumerate() {
                        let values = row[own.clone()].iter_mut().enumerate();
                        values.for_each(|(line, value)| *value = lines[line * length + at]);
                    }
                }
            });
        }
    }
}

/// The weight at distance d is `radius` − |d|: a triangle of whole samples, on a box of the remainder.
fn smooth_line(line: &[f32], radius: f64, smoothed: &mut [f32]) {
    let last = line.len() as i64 - 1;
    let at = |index: i64| f64::from(line[index.clamp(0, last) as usize]);
    // On a line much shorter than the triangle, the ends' values have all the weight anyway.
    let reach = (radius as i64).min(8 * line.len() as i64);
    let remainder = radius - reach as f64;
    let total = (reach * reach) as f64 + remainder * (2 * reach + 1) as f64;
    let mut triangle: f64 = (-reach..=reach).map(|d| (reach - d.abs()) as f64 * at(d)).sum();
    let mut behind = reach as f64 * at(0);
    let mut ahead: f64 = (1..=reach).map(at).sum();
    for (value, index) in smoothed.iter_mut().zip(0..) {
        *value = ((triangle + remainder * (at(index - reach) + behind + ahead)) / total) as f32;
        triangle += ahead - behind;
        behind += at(index + 1) - at(index + 1 - reach);
        ahead += at(index + 1 + reach) - at(index + 1);
    }
}

#[cfg(test)]
mod tests {
    use crate::{Grid, Regrid, Volume, relative_error};

    #[test]
    fn running_sums_give_the_weighted_mean() {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0, 25.0, 4.0], shape: [30, 3, 21] };
        let rough = Volume::from_fn(grid, |[x, y, z]| (2.0 + (x * y + 7.0 * z * x).sin()) as f32);
        for radius_m in [3.0, 20.0, 47.0, 900.0] {
            let mut smoothed = rough.clone();
            smoothed.smooth(radius_m);
            let expected = Regrid::smoothing(grid, radius_m).apply(&rough.values, |it| it);
            assert!(relative_error(&smoothed.values, &expected.values) < 1e-6, "{radius_m}");
        }
    }
}
