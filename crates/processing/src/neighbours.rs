//! Which stations lie near a place.

use echolith_grid::Point;
use kd_tree::KdTree;

pub struct StationTree(KdTree<(Point, usize)>);

impl StationTree {
    /// Builds the tree from the stations' positions and numbers.
    pub fn of(stations: impl IntoIterator<Item = (Point, usize)>) -> Self {
        Self(KdTree::build_by_ordered_float(stations.into_iter().collect()))
    }

    /// The numbers of at most `count`, with their distances, the nearest first.
    pub fn nearest(&self, to_m: Point, count: usize) -> impl Iterator<Item = (usize, f64)> {
        let found = self.0.nearests(&to_m, count).into_iter();
        found.map(|found| (found.item.1, found.squared_distance.sqrt()))
    }
}
