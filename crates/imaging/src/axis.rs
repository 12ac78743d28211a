//! The symmetry axis between its samples.
//!
//! An axis has no sign, and angles wrap round. So it is n nᵀ that is interpolated.

use crate::Values;
use echolith_grid::{Grid, Volume};
use echolith_wave::equation::Rock;
use rayon::prelude::*;

type Dyad = [[f32; 3]; 3];

/// See [`echolith_wave::equation::TILT`].
#[derive(Clone, Copy)]
pub struct Axis<'a> {
    pub tilt_deg: Values<'a>,
    pub azimuth_deg: Values<'a>,
}

impl Axis<'_> {
    /// The tilt and the azimuth on a grid whose samples lie at `depths_m`.
    pub fn angles_on(&self, to: Grid, depths_m: &[f64]) -> [Volume; 2] {
        let own = match (self.tilt_deg, self.azimuth_deg) {
            (Values::Volume(volume), _) | (_, Values::Volume(volume)) => volume.grid,
            (Values::Uniform(tilt), Values::Uniform(azimuth)) => {
                return [tilt, azimuth].map(|it| Volume { grid: to, values: vec![it; to.cells()] });
            }
        };
        let [mut tilts, mut azimuths] = [to; 2].map(Volume::zeros);
        let columns = tilts.values.par_chunks_mut(depths_m.len()).enumerate();
        let columns = columns.zip(azimuths.values.par_chunks_mut(depths_m.len()));
        columns.for_each(|((row, tilts), azimuths)| {
            let at_m = [to.position_m(0, row / to.shape[1]), to.position_m(1, row % to.shape[1])];
            let dyads = self.column(&own, at_m);
            for ((tilt, azimuth), &depth_m) in tilts.iter_mut().zip(azimuths).zip(depths_m) {
                let mut dyad = Dyad::default();
                around(&own, 2, depth_m).for_each(|(z, weight)| add(&mut dyad, &dyads[z], weight));
                let [x, y, z] = principal(dyad);
                (*tilt, *azimuth) = (x.hypot(y).atan2(z).to_degrees(), y.atan2(x).to_degrees());
            }
        });
        [tilts, azimuths]
    }

    /// n nᵀ at each depth of `grid`, between its columns.
    fn column(&self, grid: &Grid, [x_m, y_m]: [f64; 2]) -> Vec<Dyad> {
        let mut dyads = vec![Dyad::default(); grid.shape[2]];
        for (x, in_x) in around(grid, 0, x_m) {
            for (y, in_y) in around(grid, 1, y_m) {
                for (z, dyad) in dyads.iter_mut().enumerate() {
                    let at_m =
                        [grid.position_m(0, x), grid.position_m(1, y), grid.position_m(2, z)];
                    let axis = Rock::axis_of(self.tilt_deg.at(at_m), self.azimuth_deg.at(at_m));
                    add(dyad, &axis.map(|a| axis.map(|b| a * b)), in_x * in_y);
                }
            }
        }
        dyads
    }
}

/// The one or two samples around a position, with their weights.
fn around(grid: &Grid, axis: usize, at_m: f64) -> impl Iterator<Item = (usize, f32)> {
    let index = grid.index_at(axis, at_m).clamp(0.0, (grid.shape[axis] - 1) as f64);
    (index as usize..=index.ceil() as usize)
        .map(move |i| (i, 1.0 - (index - i as f64).abs() as f32))
}

fn add(sum: &mut Dyad, dyad: &Dyad, weight: f32) {
    let pairs = sum.as_flattened_mut().iter_mut().zip(dyad.as_flattened());
    pairs.for_each(|(sum, value)| *sum += weight * value);
}

/// The direction of the largest eigenvalue, which repeated squaring leaves in every row.
fn principal(mut dyad: Dyad) -> [f32; 3] {
    for _ in 0..4 {
        dyad = dyad.map(|a| dyad.map(|b| a[0] * b[0] + a[1] * b[1] + a[2] * b[2]));
    }
    dyad[(0..3).max_by(|&a, &b| dyad[a][a].total_cmp(&dyad[b][b])).unwrap_or(2)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_that_is_written_two_ways_does_not_swing_between_them() {
        let own = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [1, 1, 5] };
        let [tilts, azimuths]: [Volume; 2] =
            [[30.0, -30.0, 150.0, 80.0, -80.0], [350.0, 170.0, 170.0, 0.0, 0.0]]
                .map(|values| Volume { grid: own, values: values.into() });
        let axis =
            Axis { tilt_deg: Values::Volume(&tilts), azimuth_deg: Values::Volume(&azimuths) };
        let [tilts, azimuths] =
            axis.angles_on(Grid { shape: [1, 1, 3], ..own }, &[4.0, 15.0, 35.0]);
        for (z, expected) in [(30.0, -10.0), (30.0, -10.0), (90.0, 0.0)].into_iter().enumerate() {
            let found = Rock::axis_of(tilts.values[z], azimuths.values[z]);
            let pairs = found.into_iter().zip(Rock::axis_of(expected.0, expected.1));
            assert!(pairs.map(|(a, b)| a * b).sum::<f32>().abs() > 0.999_99, "{found:?} at {z}");
        }
    }
}
