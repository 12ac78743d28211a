//! A shot's column pairs, indexed so that a tile finds its own.

use super::step::Tile;
use crate::{ColumnPair, Shot};
use std::ops::Range;

pub struct PairIndex {
    /// The pairs' numbers, in the order of their first column and in that of their second.
    orders: [Vec<u32>; 2],
    /// The depths that each pair has sums for.
    pub depths: Range<usize>,
}

impl PairIndex {
    pub fn new(shot: &Shot) -> Self {
        let (pairs, [.., depths]) = (shot.column_pairs(), shot.size().imaged());
        let orders = [0, 1].map(|side| {
            let mut order = Vec::from_iter(0..pairs.len() as u32);
            order.sort_by_key(|&pair| pairs[pair as usize][side]);
            order
        });
        Self { orders, depths }
    }

    /// The numbers of the `pairs` whose column on one `side` lies in `tile`.
    pub fn in_tile<'a>(
        &'a self,
        pairs: &'a [ColumnPair],
        side: usize,
        tile: &'a Tile,
    ) -> impl Iterator<Item = usize> {
        let order = &self.orders[side];
        let before = move |column| order.partition_point(|&it| pairs[it as usize][side] < column);
        let in_plane = move |x| &order[before([x, tile.ys.start])..before([x, tile.ys.end])];
        tile.xs.clone().filter(|_| !tile.ys.is_empty()).flat_map(in_plane).map(|&it| it as usize)
    }
}
