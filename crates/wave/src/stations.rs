//! Sources and receivers between grid points.

use crate::Medium;
use echolith_grid::{Point, windowed_sinc};

/// The cells that one station drives or listens to: a band-limited point, separable by axis.
#[derive(Clone, Debug)]
pub struct Footprint {
    pub first_cell: [usize; 3],
    /// In 2-D only the first weight in y is used, and it is 1.
    pub weights: [[f32; Footprint::WIDTH]; 3],
}

impl Footprint {
    pub const WIDTH: usize = 8;
    /// Cells that a station needs between itself and an absorbing layer.
    pub const CLEARANCE: usize = 2;

    /// The station must lie inside the medium, clear of its absorbing layers.
    pub fn new(medium: &Medium, station_m: Point) -> Self {
        const HALF: usize = Footprint::WIDTH / 2;
        let grid = &medium.grid;
        let mut footprint = Self { first_cell: [0; 3], weights: [[0.0; Self::WIDTH]; 3] };
        if !grid.is_3d() {
            footprint.weights[1][0] = 1.0;
        }
        for &axis in grid.axes() {
            let position = (station_m[axis] - grid.origin_m[axis]) / grid.spacing_m[axis];
            let first = (position as usize).saturating_sub(HALF - 1);
            assert!(first + Self::WIDTH <= grid.shape[axis], "a station lies outside the medium");
            let weight = |distance| windowed_sinc(distance, HALF);
            footprint.first_cell[axis] = first;
            footprint.weights[axis] = std::array::from_fn(|i| {
                let cell = (first + i) as f64;
                // A free surface adds the station's mirror image, with the opposite sign.
                let mirrored = axis == 2 && medium.free_surface;
                (weight(cell - position) - if mirrored { weight(cell + position) } else { 0.0 })
                    as f32
            });
        }
        footprint
    }

    /// The x and y of each column of cells under the station, with its weight.
    pub fn columns(&self) -> impl Iterator<Item = ([usize; 2], f32)> + '_ {
        let along = |axis: usize| {
            (self.first_cell[axis]..).zip(self.weights[axis]).filter(|&(_, weight)| weight != 0.0)
        };
        along(0).flat_map(move |(x, in_x)| along(1).map(move |(y, in_y)| ([x, y], in_x * in_y)))
    }

    /// Each cell of the footprint, with its weight.
    pub fn cells(&self) -> impl Iterator<Item = ([usize; 3], f32)> + '_ {
        self.columns().flat_map(|([x, y], weight)| {
            let depths = (self.first_cell[2]..).zip(self.weights[2]);
            depths.map(move |(z, in_z)| ([x, y, z], weight * in_z))
        })
    }
}
