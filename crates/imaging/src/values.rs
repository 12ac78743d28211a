//! A parameter of the medium, as a number or a volume.

use echolith_grid::{AnyVolume, Grid, Point};
use rayon::prelude::*;

/// A parameter's values, in the unit of its [`echolith_wave::Parameter`].
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Uniform(f32),
    /// Values on any grid in the model's frame. Beyond its edges they go on.
    Volume(&'a AnyVolume),
}

impl Values<'_> {
    /// The value at the nearest sample.
    pub fn at(&self, point_m: Point) -> f32 {
        match self {
            Self::Uniform(value) => *value,
            Self::Volume(volume) => volume.values[volume.grid.index(volume.grid.nearest(point_m))],
        }
    }

    /// The first point at which `test` holds for these values and `other`, on the finer of their grids.
    pub fn find_with(&self, other: &Self, test: impl Fn(f32, f32) -> bool + Sync) -> Option<Point> {
        let grids = [self, other].map(|values| match values {
            Values::Volume(volume) => Some(volume.grid),
            Values::Uniform(_) => None,
        });
        let one = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape: [1; 3] };
        let grid = grids.into_iter().flatten().max_by_key(Grid::cells).unwrap_or(one);
        let holds = |at_m: &Point| test(self.at(*at_m), other.at(*at_m));
        (0..grid.cells()).into_par_iter().map(|index| grid.point_m(index)).find_first(holds)
    }
}
