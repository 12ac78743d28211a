//! Where the model lies in the world.

use crate::Span;
use echolith_grid::{Grid, Point};
use serde::{Deserialize, Serialize};

pub(crate) const WORLD_AXES: [[f64; 2]; 2] = [[1.0, 0.0], [0.0, 1.0]];

/// A rigid map between world coordinates (east, north) and the model's x and y. It may mirror,
/// which no wave notices. Where the model runs east and north, its coordinates are the world's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorldTransform {
    /// World position of the model's x = 0, y = 0.
    pub origin_m: [f64; 2],
    /// World directions of the model's x and y, as unit vectors.
    pub axes: [[f64; 2]; 2],
    /// True for a 2-D model that is placed in x alone, so that any northing lies on it.
    pub ignores_y: bool,
}

impl WorldTransform {
    pub fn to_model(&self, world_m: [f64; 2]) -> [f64; 2] {
        let from_origin = difference(world_m, self.origin_m);
        self.axes.map(|axis| dot(axis, from_origin))
    }

    pub fn to_world(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|i| self.origin_m[i] + x * self.axes[0][i] + y * self.axes[1][i])
    }

    /// The azimuth of the model's x axis, clockwise from north.
    pub fn azimuth_deg(&self) -> f64 {
        self.axes[0][0].atan2(self.axes[0][1]).to_degrees().rem_euclid(360.0)
    }

    pub fn is_rotated(&self) -> bool {
        !runs_east_and_north(self.axes)
    }

    /// World positions of a grid's corners, in order around it.
    pub fn corners_m(&self, grid: &Grid) -> [[f64; 2]; 4] {
        let ([x0, y0, _], [x1, y1, _]) = (grid.origin_m, grid.end_m());
        [[x0, y0], [x1, y0], [x1, y1], [x0, y1]].map(|corner| self.to_world(corner))
    }

    /// A point of the model in the world, for a message.
    pub fn describe_point(&self, [x, y, z]: Point) -> String {
        let [east, north] = self.to_world([x, y]);
        match self.ignores_y {
            true => format!("x {east:.0}, depth {z:.0} m"),
            false => format!("x {east:.0}, y {north:.0}, depth {z:.0} m"),
        }
    }

    /// The angle from the model's x towards its y of a direction that is clockwise from north.
    pub fn angle_in_model_deg(&self, azimuth_deg: f64) -> f64 {
        let [x, y] = self.axes.map(|axis| dot(axis, azimuth_deg.to_radians().sin_cos().into()));
        y.atan2(x).to_degrees()
    }

    /// A grid's bounding box in the world, for a message.
    pub(crate) fn describe_extent(&self, grid: &Grid) -> String {
        let [x, y] = [0, 1].map(|i| Span::from_iter(self.corners_m(grid).map(|corner| corner[i])));
        let z = Span { low: grid.origin_m[2], high: grid.end_m()[2] };
        match self.ignores_y {
            true => format!("x {x}, depth {z} m"),
            false => format!("x {x}, y {y}, depth {z} m"),
        }
    }
}

pub(crate) fn runs_east_and_north(axes: [[f64; 2]; 2]) -> bool {
    (0..2).all(|i| length(difference(axes[i], WORLD_AXES[i])) < 1e-4)
}

pub(crate) fn dot(a: [f64; 2], b: [f64; 2]) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}

pub(crate) fn difference(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0] - b[0], a[1] - b[1]]
}

pub(crate) fn length(vector: [f64; 2]) -> f64 {
    dot(vector, vector).sqrt()
}

/// A quarter turn anticlockwise.
pub(crate) fn left_of([east, north]: [f64; 2]) -> [f64; 2] {
    [-north, east]
}
