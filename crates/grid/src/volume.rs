//! Grids, and values on them.

use serde::{Deserialize, Serialize};
use std::ops::{Deref, Range};

/// x, y and depth, in metres. In 2-D, y is zero.
pub type Point = [f64; 3];

pub fn distance_m(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>().sqrt()
}

/// The horizontal distance between two points.
pub fn offset_m(a: Point, b: Point) -> f64 {
    (b[0] - a[0]).hypot(b[1] - a[1])
}

/// A box of samples: a range of indices on each axis.
pub type Window = [Range<usize>; 3];

/// The indices of a window's samples, in C order.
pub fn cells_of([xs, ys, zs]: &Window) -> impl Iterator<Item = [usize; 3]> + '_ {
    xs.clone().flat_map(move |x| ys.clone().flat_map(move |y| zs.clone().map(move |z| [x, y, z])))
}

/// A regular grid. Arrays on it are in C order, with z fastest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub origin_m: Point,
    /// Positive on every axis, also for y in 2-D.
    pub spacing_m: [f64; 3],
    pub shape: [usize; 3],
}

impl Grid {
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_3d(&self) -> bool {
        self.shape[1] > 1
    }

    /// The axes along which waves travel.
    pub fn axes(&self) -> &'static [usize] {
        if self.is_3d() { &[0, 1, 2] } else { &[0, 2] }
    }

    pub fn index(&self, [x, y, z]: [usize; 3]) -> usize {
        (x * self.shape[1] + y) * self.shape[2] + z
    }

    pub fn position_m(&self, axis: usize, index: usize) -> f64 {
        self.origin_m[axis] + index as f64 * self.spacing_m[axis]
    }

    /// The fractional index of a position on `axis`: the inverse of [`Self::position_m`].
    pub fn index_at(&self, axis: usize, position_m: f64) -> f64 {
        (position_m - self.origin_m[axis]) / self.spacing_m[axis]
    }

    /// The position of the sample with this index in C order.
    pub fn point_m(&self, index: usize) -> Point {
        let [_, rows, depths] = self.shape;
        let cell = [index / (rows * depths), index / depths % rows, index % depths];
        [0, 1, 2].map(|axis| self.position_m(axis, cell[axis]))
    }

    /// The sample nearest to a point, which may lie outside.
    pub fn nearest(&self, point_m: Point) -> [usize; 3] {
        [0, 1, 2].map(|a| (self.index_at(a, point_m[a]).round() as usize).min(self.shape[a] - 1))
    }

    /// The window of all its samples.
    pub fn whole(&self) -> Window {
        self.shape.map(|count| 0..count)
    }

    /// The position of the last sample.
    pub fn end_m(&self) -> Point {
        [0, 1, 2].map(|axis| self.position_m(axis, self.shape[axis] - 1))
    }

    /// The part of this grid inside `window`.
    pub fn part(&self, window: &Window) -> Grid {
        Grid {
            origin_m: [0, 1, 2].map(|axis| self.position_m(axis, window[axis].start)),
            spacing_m: self.spacing_m,
            shape: [0, 1, 2].map(|axis| window[axis].len()),
        }
    }
}

/// A value for each sample of a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Volume<Values: ?Sized = Vec<f32>> {
    pub grid: Grid,
    pub values: Values,
}

/// A volume to read, wherever its values are held. A reference to any other coerces to one.
pub type AnyVolume = Volume<dyn Deref<Target = [f32]> + Sync>;

impl Volume {
    pub fn zeros(grid: Grid) -> Self {
        Self { grid, values: vec![0.0; grid.cells()] }
    }

    pub fn from_fn(grid: Grid, mut value_at: impl FnMut(Point) -> f32) -> Self {
        let mut values = Vec::with_capacity(grid.cells());
        let position_m = |cell: [usize; 3]| [0, 1, 2].map(|a| grid.position_m(a, cell[a]));
        cells_of(&grid.whole()).for_each(|cell| values.push(value_at(position_m(cell))));
        Self { grid, values }
    }
}

impl<Values: ?Sized + Deref<Target = [f32]>> Volume<Values> {
    /// The value of the sample nearest to a point.
    pub fn at(&self, point_m: Point) -> f64 {
        self.values[self.grid.index(self.grid.nearest(point_m))].into()
    }

    /// The values at all depths under one surface position.
    pub fn column(&self, x: usize, y: usize) -> &[f32] {
        &self.values[self.grid.index([x, y, 0])..][..self.grid.shape[2]]
    }
}
