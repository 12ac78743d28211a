//! The seabed around a shot, as a plane through the depths that were recorded nearest to it.

use super::Demultiple;
use crate::statistics::solve_symmetric;
use echolith_grid::{Point, offset_m};

const NEAREST: usize = 12;

#[derive(Default)]
pub struct SeabedPlane {
    /// Below the surface. It is zero if none was recorded.
    pub depth_m: f64,
    pub slopes: [f64; 2],
}

impl SeabedPlane {
    pub fn around(demultiple: &Demultiple, at_m: Point) -> Self {
        let mut points_m = demultiple.seabed_m.clone();
        points_m.sort_by(|a, b| offset_m(*a, at_m).total_cmp(&offset_m(*b, at_m)));
        // Points that lie within a wavelength of each other tell no slope.
        let (mut normal, mut right) = ([0.0; 9], [0.0; 3]);
        (normal[4], normal[8]) =
            (demultiple.wavelength_m().powi(2), demultiple.wavelength_m().powi(2));
        for [x_m, y_m, z_m] in points_m.into_iter().take(NEAREST) {
            let row = [1.0, x_m - at_m[0], y_m - at_m[1]];
            (0..9).for_each(|it| normal[it] += row[it / 3] * row[it % 3]);
            (0..3).for_each(|it| right[it] += row[it] * (z_m - demultiple.surface_m));
        }
        solve_symmetric(&mut normal, &mut right);
        Self { depth_m: right[0].max(0.0), slopes: [right[1], right[2]] }
    }

    /// How much longer the path of its reflection is at one midpoint than at another, at this offset.
    pub fn longer_m(&self, [one_m, other_m]: [[f64; 2]; 2], offset_m: f64) -> f64 {
        let deeper_m: f64 = (0..2).map(|a| self.slopes[a] * (one_m[a] - other_m[a])).sum();
        2.0 * deeper_m * self.depth_m / self.depth_m.hypot(offset_m / 2.0).max(1.0)
    }
}
