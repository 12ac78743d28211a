//! The sea in a velocity model, checked against the seabed's recorded time.

use crate::Finding;
use crate::neighbours::StationTree;
use crate::statistics::median;
use echolith_grid::{AnyVolume, Grid, Point, Volume, cells_of};
use echolith_imaging::ramp;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

pub const WATER_M_S: RangeInclusive<f32> = 1430.0..=1560.0;
/// The gradient, in m/s a metre, that water stays below and sediment exceeds.
const STEEPEST_RISE: f32 = 0.12;
/// A step at the seabed is this many times any within the water, and at least so many m/s.
const SEABED_STEP: f32 = 3.0;
const LEAST_STEP_M_S: f32 = 40.0;
const FEWEST_SAMPLES: usize = 2;

/// The first reflection on the near traces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordedSeabed {
    /// One for each of some shots.
    pub points_m: Vec<Point>,
    /// A shallower seabed would lie under the direct wave, and a deeper reflector be taken for it.
    pub hidden_above_m: f64,
    /// Whether it has the water's moveout, so that there is only water above it.
    pub has_water_moveout: bool,
}

impl RecordedSeabed {
    pub fn finding(&self) -> Option<Finding> {
        let depths_m = || self.points_m.iter().map(|at_m| at_m[2]);
        let [low, high] =
            [depths_m().reduce(f64::min)?, depths_m().reduce(f64::max)?].map(f64::round);
        let value =
            if low < high { format!("{low} to {high} m deep") } else { format!("{low} m deep") };
        let evidence =
            format!("the first reflection of {} shots, at the water's speed", self.points_m.len());
        Some(Finding::new("seabed", value, evidence, "invert.fixed_above_m"))
    }
}

#[derive(Clone, Debug)]
pub struct Water {
    /// The number of water samples at the top of each column.
    pub samples: Vec<usize>,
    /// How far the recorded seabed lies below the model's, if that is more than it can be measured to.
    pub disagreement_m: Option<f64>,
    /// Whether the model itself has a seabed anywhere.
    pub is_in_model: bool,
}

/// How many samples at the top of a column are water. One that is water to its bottom is a first guess.
pub fn water_samples(column: &[f32], step_m: f32) -> usize {
    let possible = column.iter().take_while(|value| WATER_M_S.contains(value)).count();
    let mut steps = column[..possible].windows(2).map(|pair| pair[1] - pair[0]);
    let smooth = steps.clone().take_while(|&step| step <= (STEEPEST_RISE * step_m).max(1.0));
    // A thin layer with a steep gradient is water if a step far larger than its own ends it.
    let largest = steps.clone().fold(0.0, |most: f32, step| most.max(step.abs()));
    let is_steady = steps.next().is_none_or(|first| first.abs() > largest / SEABED_STEP);
    let ends_at_step = column.get(possible).filter(|_| possible > 0).is_some_and(|below| {
        below - column[possible - 1] > (SEABED_STEP * largest).max(LEAST_STEP_M_S)
    });
    let count = if is_steady && ends_at_step { possible } else { possible.min(1 + smooth.count()) };
    if (FEWEST_SAMPLES..column.len()).contains(&count) { count } else { 0 }
}

impl Water {
    /// The `recorded` depths may be off by `tolerance_m`. Beyond that, they are believed over the model.
    pub fn find(velocity: &AnyVolume, recorded: &RecordedSeabed, tolerance_m: f64) -> Self {
        let seabed_m = &recorded.points_m;
        let (grid, step_m) = (&velocity.grid, velocity.grid.spacing_m[2]);
        let columns = velocity.values.chunks(grid.shape[2]);
        let mut samples: Vec<_> =
            columns.map(|column| water_samples(column, step_m as f32)).collect();
        let is_in_model = samples.iter().any(|&count| count > 0);
        // A smoothed model passes from water to rock between two depths.
        let bottoms_m = |x: usize, y: usize, water: usize| {
            let possible =
                velocity.column(x, y).iter().take_while(|v| WATER_M_S.contains(v)).count();
            let lowest = if water == 0 { 0 } else { possible };
            [water, lowest].map(|count| grid.position_m(2, count) - step_m / 2.0)
        };
        let below_model_m = |&at_m: &Point| {
            let [x, y, _] = grid.nearest(at_m);
            let [upper_m, lower_m] = bottoms_m(x, y, samples[x * grid.shape[1] + y]);
            at_m[2] - at_m[2].clamp(upper_m, lower_m)
        };
        let differences_m: Vec<_> = seabed_m.iter().map(below_model_m).collect();
        let typical_m = median(differences_m.iter().copied());
        let model_m = median(seabed_m.iter().map(|at_m| at_m[2])) - typical_m;
        let may_be_hidden = model_m < recorded.hidden_above_m && !recorded.has_water_moveout;
        if typical_m.abs() <= tolerance_m + step_m || may_be_hidden {
            return Self { samples, disagreement_m: None, is_in_model };
        }
        let tree = StationTree::of(seabed_m.iter().map(|&[x, y, _]| [x, y, 0.0]).zip(0..));
        for (column, count) in samples.iter_mut().enumerate() {
            let [x, y] = [column / grid.shape[1], column % grid.shape[1]];
            let nearest = tree.nearest([grid.position_m(0, x), grid.position_m(1, y), 0.0], 3);
            let below_m = median(nearest.map(|(pick, _)| differences_m[pick]));
            let bottom_m = bottoms_m(x, y, *count)[usize::from(below_m > 0.0)] + below_m;
            let is_sea = WATER_M_S.contains(&velocity.column(x, y)[0]);
            *count = grid.nearest([0.0, 0.0, bottom_m])[2] * usize::from(is_sea);
        }
        Self { samples, disagreement_m: Some(typical_m), is_in_model }
    }

    /// Fades out an `image` between one and two wavelengths above the seabed: the shallower of that in
    /// the velocity's `grid`, and the shallowest that was `recorded`.
    pub fn mute(
        &self,
        image: &mut Volume,
        grid: &Grid,
        recorded: &RecordedSeabed,
        wavelength_m: f64,
    ) {
        let recorded_m = recorded.points_m.iter().map(|at_m| at_m[2]).fold(f64::MAX, f64::min);
        let (own, [planes, rows, depths]) = (image.grid, image.grid.shape);
        for (column, [x, y, _]) in
            image.values.chunks_mut(depths).zip(cells_of(&[0..planes, 0..rows, 0..1]))
        {
            let [x, y, _] = grid.nearest([own.position_m(0, x), own.position_m(1, y), 0.0]);
            let seabed_m = grid.position_m(2, self.samples[x * grid.shape[1] + y]).min(recorded_m);
            for (z, value) in column.iter_mut().enumerate() {
                *value *= ramp((own.position_m(2, z) - seabed_m) / wavelength_m, -2.0, -1.0) as f32;
            }
        }
    }

    /// Carries each column's own water down to the seabed.
    pub fn flood(&self, velocity: &mut Volume) {
        let step_m = velocity.grid.spacing_m[2] as f32;
        for (column, &count) in
            velocity.values.chunks_mut(velocity.grid.shape[2]).zip(&self.samples)
        {
            let own = water_samples(column, step_m).max(1);
            let deepest_m_s = column[own - 1];
            column.iter_mut().take(count).skip(own).for_each(|value| *value = deepest_m_s);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn water_is_told_from_sediment() {
        for (column, expected) in [
            (&[1500.0, 1500.0, 1500.0, 1800.0, 1900.0][..], 3),
            (&[1520.0, 1505.0, 1490.0, 1480.0, 1482.0, 1600.0], 5),
            (&[1480.0, 1490.0, 1500.0, 1800.0], 3),
            (&[1500.0, 1500.0, 1500.0, 1514.0, 1528.0, 1542.0, 1556.0, 1570.0], 3),
            (&[1500.0, 1500.0, 1500.0, 1540.0, 1700.0], 3),
            (&[1500.0, 1516.0, 1532.0, 1548.0, 1564.0], 0),
            (&[1500.0, 1500.0, 1500.0], 0),
            (&[1800.0, 1800.0, 1800.0, 2500.0], 0),
        ] {
            assert_eq!(water_samples(column, 20.0), expected, "{column:?}");
        }
    }
}
