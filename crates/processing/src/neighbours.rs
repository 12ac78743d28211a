//! Which stations lie near a place.

use echolith_grid::Point;
use kd_tree::KdTree;

pub struct StationTree(KdTree<(Point, usize)>);

/// The same place on axes at odd angles. Stations often share a depth or a northing, and a tree that
/// splits on such an axis has to search both of its sides.
fn turned([x, y, z]: Point) -> Point {
    [[2.0, 3.0, 6.0], [3.0, -6.0, 2.0], [6.0, 2.0, -3.0]]
        .map(|[a, b, c]| (a * x + b * y + c * z) / 7.0)
}

impl StationTree {
    /// Builds the tree from the stations' positions and numbers.
    pub fn of(stations: impl IntoIterator<Item = (Point, usize)>) -> Self {
        Self(KdTree::build_by_ordered_float(
            stations.into_iter().map(|(at_m, number)| (turned(at_m), number)).collect(),
        ))
    }

    /// The numbers of at most `count`, with their distances, the nearest first.
    pub fn nearest(&self, to_m: Point, count: usize) -> impl Iterator<Item = (usize, f64)> {
        let found = self.0.nearests(&turned(to_m), count).into_iter();
        found.map(|found| (found.item.1, found.squared_distance.sqrt()))
    }
}
