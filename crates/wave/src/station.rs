//! Sources and receivers between grid points, as windowed sincs (Hicks, Geophysics 67, 2002).

use crate::Medium;
use crate::error::{Error, require};
use echolith_grid::{Grid, Point, windowed_sinc};

const HALF: usize = Station::WIDTH / 2;

/// The cells that a source drives or a receiver records: a band-limited point, separable by axis.
#[derive(Clone, Debug)]
pub struct Station {
    pub first_cell: [usize; 3],
    /// In 2-D only the first weight in y is used, and it is 1.
    pub weights: [[f32; Station::WIDTH]; 3],
}

impl Station {
    pub const WIDTH: usize = 8;
    /// Cells that a station needs between itself and an absorbing layer.
    pub const CLEARANCE: usize = 2;

    /// A station of strength `gain`, at a mapped depth, on the whole shot's grid. It should lie clear of
    /// the absorbing layers.
    pub(crate) fn new(medium: &Medium, station_m: Point, gain: f32) -> Result<Self, Error> {
        let grid = &medium.whole_grid();
        let mut station = Self { first_cell: [0; 3], weights: [[0.0; Self::WIDTH]; 3] };
        if !grid.is_3d() {
            station.weights[1][0] = 1.0;
        }
        for &axis in grid.axes() {
            let position = (station_m[axis] - grid.origin_m[axis]) / grid.spacing_m[axis];
            let first = (position as usize).saturating_sub(HALF - 1);
            let is_inside = position > -1.0 && first <= grid.shape[axis] - Self::WIDTH;
            require(is_inside, "a station lies outside the medium")?;
            let weight = |distance| windowed_sinc(distance, HALF);
            station.first_cell[axis] = first;
            station.weights[axis] = std::array::from_fn(|i| {
                let cell = (first + i) as f64;
                // A free surface adds the station's mirror image, with the opposite sign.
                let mirrored = axis == 2 && medium.layers.free_surface();
                (weight(cell - position) - if mirrored { weight(cell + position) } else { 0.0 })
                    as f32
            });
        }
        station.weights[0] = station.weights[0].map(|weight| gain * weight);
        // The pressure is √J times the wavefield.
        let steps = &medium.stretch.steps[station.first_cell[2]..];
        station.weights[2].iter_mut().zip(steps).for_each(|(weight, step)| *weight *= step.sqrt());
        Ok(station)
    }

    /// The value at `point_m` of a property of the medium, which is even about a free surface. It
    /// is kept within the range of the cells that it comes from.
    pub(crate) fn interpolate(grid: &Grid, values: &[f32], point_m: Point) -> f32 {
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            let position = (point_m[axis] - grid.origin_m[axis]) / grid.spacing_m[axis];
            let tap = |i: usize| {
                let cell = position.floor() + i as f64 - (HALF - 1) as f64;
                let index = (cell.abs() as usize).min(grid.shape[axis] - 1);
                (index, windowed_sinc(cell - position, HALF))
            };
            if grid.shape[axis] > 1 { (0..Self::WIDTH).map(tap).collect() } else { vec![(0, 1.0)] }
        });
        let (mut sum, mut total, mut range) = (0.0, 0.0, [f32::MAX, f32::MIN]);
        for (&(x, in_x), &(y, in_y)) in xs.iter().flat_map(|x| ys.iter().map(move |y| (x, y))) {
            for &(z, in_z) in &zs {
                let (value, weight) = (values[grid.index([x, y, z])], in_x * in_y * in_z);
                (sum, total) = (sum + weight * f64::from(value), total + weight);
                range = [range[0].min(value), range[1].max(value)];
            }
        }
        ((sum / total) as f32).max(range[0]).min(range[1])
    }

    /// The x and y of each column of cells under the station, with its weight.
    pub fn columns(&self) -> impl Iterator<Item = ([usize; 2], f32)> + '_ {
        let along = |axis: usize| {
            (self.first_cell[axis]..).zip(self.weights[axis]).filter(|&(_, weight)| weight != 0.0)
        };
        along(0).flat_map(move |(x, in_x)| along(1).map(move |(y, in_y)| ([x, y], in_x * in_y)))
    }

    /// The index in `grid` of each of the station's cells, with its weight.
    pub(crate) fn cells(&self, grid: &Grid) -> impl Iterator<Item = (usize, f64)> {
        self.columns().flat_map(|([x, y], weight)| {
            let depths = (grid.index([x, y, self.first_cell[2]])..).zip(self.weights[2]);
            depths.map(move |(index, in_z)| (index, f64::from(weight) * f64::from(in_z)))
        })
    }
}
