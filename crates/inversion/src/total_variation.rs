//! Total variation (Rudin, Osher and Fatemi, 1992), which favours layers with sharp edges over ripples.

use echolith_grid::{Grid, cells_of};

/// A smaller change of the velocity's logarithm from one sample to the next counts as its square, so
/// that the variation has a slope everywhere.
const SMALL_STEP: f64 = 0.003;

/// The sum of the lengths of the gradient of the velocity's logarithm, and its derivative by each
/// sample.
pub fn total_variation(grid: &Grid, velocity: &[f32]) -> (f64, Vec<f32>) {
    let (mut total, mut slopes) = (0.0, vec![0.0; velocity.len()]);
    let strides = [grid.shape[1] * grid.shape[2], grid.shape[2], 1];
    let per_step = grid.spacing_m.map(|step_m| grid.spacing_m[2] / step_m);
    for (index, cell) in cells_of(&grid.whole()).enumerate() {
        let next =
            [0, 1, 2].map(|a| if cell[a] + 1 < grid.shape[a] { index + strides[a] } else { index });
        let steps = [0, 1, 2].map(|a| {
            per_step[a] * (f64::from(velocity[next[a]]) / f64::from(velocity[index])).ln()
        });
        let length = steps.iter().fold(SMALL_STEP, |length, &step| length.hypot(step));
        total += length;
        for axis in 0..3 {
            let slope = (per_step[axis] * steps[axis] / length) as f32;
            slopes[next[axis]] += slope / velocity[next[axis]];
            slopes[index] -= slope / velocity[index];
        }
    }
    (total, slopes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use echolith_grid::{Volume, dot};

    #[test]
    fn the_slopes_are_those_of_the_variation() {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [20.0, 25.0, 10.0], shape: [7, 4, 9] };
        let direction = Volume::from_fn(grid, |[x, y, z]| (x + y * z).sin() as f32);
        let at = |length: f64| {
            let velocity = |at @ [x, y, z]: [f64; 3]| {
                2000.0 + 90.0 * (x * z + y).cos() + length * direction.at(at)
            };
            total_variation(&grid, &Volume::from_fn(grid, |at| velocity(at) as f32).values)
        };
        let ratio = (at(0.5).0 - at(-0.5).0) / dot(&at(0.0).1, &direction.values);
        assert!((ratio - 1.0).abs() < 0.01, "{ratio}");
    }
}
