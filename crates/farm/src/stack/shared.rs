//! A stack in a host's shared memory.
//!
//! It begins with a list of its arrays and its scalars. Each array has a count of terms for each tile,
//! and then a place for each tile. A tile is read, added to and written while it is in the cache.
//!
//! Tiles lie, and are added, in the order of a grid that is halved again and again. So a patch of any
//! size is a few long runs of memory, whatever the sizes of the caches and the pages.

use super::tiles::Tile;
use super::{Stack, Tiles};
use crate::HostSum;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;

const CONTENTS_BYTES: u64 = 1 << 24;
const COUNT_BYTES: usize = size_of::<u32>();

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    arrays: BTreeMap<String, Place>,
    scalars: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    shape: [usize; 3],
    is_weight: bool,
    start: u64,
}

impl Place {
    /// How many tiles come before this one.
    fn turn(&self, tile: usize) -> usize {
        let (mut counts, mut before) = (Tiles::counts(self.shape), 0);
        let mut position = Tiles::position(self.shape, tile);
        while let Some(axis) = (0..3).filter(|&a| counts[a] > 1).max_by_key(|&a| counts[a]) {
            let half = counts[axis] / 2;
            if position[axis] < half {
                counts[axis] = half;
            } else {
                before += counts.iter().product::<usize>() / counts[axis] * half;
                position[axis] -= half;
                counts[axis] -= half;
            }
        }
        before
    }

    fn of_count(&self, turn: usize) -> u64 {
        self.start + (turn * COUNT_BYTES) as u64
    }

    fn of_tile(&self, turn: usize) -> u64 {
        let tile_bytes = Tiles::tile_shape(self.shape).iter().product::<usize>() * size_of::<f64>();
        self.of_count(Tiles::count(self.shape)).next_multiple_of(4096) + (turn * tile_bytes) as u64
    }

    fn read(&self, sum: &HostSum, turn: usize, cells: usize) -> io::Result<Option<Tile>> {
        let mut terms = [0; COUNT_BYTES];
        sum.read(self.of_count(turn), &mut terms)?;
        let Some(mut values) = Tile::zeros(u32::from_ne_bytes(terms), cells) else {
            return Ok(None);
        };
        sum.read(self.of_tile(turn), values.bytes())?;
        Ok(Some(values))
    }
}

impl Contents {
    fn read(sum: &HostSum) -> io::Result<Self> {
        let mut length = [0; COUNT_BYTES];
        sum.read(0, &mut length)?;
        let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
        sum.read(COUNT_BYTES as u64, &mut bytes)?;
        if bytes.is_empty() {
            Ok(Self::default())
        } else {
            postcard::from_bytes(&bytes).map_err(io::Error::other)
        }
    }
}

impl Stack {
    pub(super) fn add_into(self, sum: &HostSum) -> io::Result<()> {
        assert!(self.gathers.is_empty(), "gathers go straight to the root");
        let mut contents = Contents::read(sum)?;
        for (name, tiles) in self.arrays {
            let ends = contents.arrays.values().map(|it| it.of_tile(Tiles::count(it.shape)));
            let (start, Tiles { shape, is_weight, .. }) =
                (ends.fold(CONTENTS_BYTES, u64::max), &tiles);
            let place = *contents.arrays.entry(name).or_insert(Place {
                shape: *shape,
                is_weight: *is_weight,
                start,
            });
            assert_eq!(place.shape, *shape, "sums on different grids");
            let in_turn =
                tiles.into_tiles().map(|(index, cells, it)| (place.turn(index), (cells, it)));
            for (turn, (cells, mut tile)) in BTreeMap::from_iter(in_turn) {
                place.read(sum, turn, cells)?.inspect(|earlier| tile.add(earlier));
                sum.write(place.of_tile(turn), tile.bytes())?;
                sum.write(place.of_count(turn), &tile.terms().to_ne_bytes())?;
            }
        }
        for (name, value) in self.scalars {
            *contents.scalars.entry(name).or_default() += value;
        }
        let bytes = postcard::to_stdvec(&contents).map_err(io::Error::other)?;
        assert!(bytes.len() < CONTENTS_BYTES as usize - COUNT_BYTES);
        sum.write(0, &[&(bytes.len() as u32).to_ne_bytes(), &bytes[..]].concat())
    }

    pub(super) fn piece_from(sum: &HostSum, index: usize, pieces: usize) -> io::Result<Self> {
        let Contents { arrays, scalars } = Contents::read(sum)?;
        let mut piece =
            Self { scalars: if index == 0 { scalars } else { BTreeMap::new() }, ..Self::default() };
        for (name, place) in arrays {
            let mut tiles = Tiles::zeros(place.shape, place.is_weight);
            for tile in tiles.of_piece(index, pieces) {
                let cells = tiles.cells_of(tile).expect("a piece's tiles are the grid's");
                place
                    .read(sum, place.turn(tile), cells)?
                    .into_iter()
                    .for_each(|values| tiles.put(tile, values));
            }
            piece.arrays.extend((tiles.bytes() > 0).then_some((name, tiles)));
        }
        Ok(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tile_has_a_turn_of_its_own_and_neighbours_stay_together() {
        let turns = |shape| {
            let place = Place { shape, is_weight: false, start: 0 };
            Vec::from_iter((0..Tiles::count(shape)).map(|tile| place.turn(tile)))
        };
        for shape in [[700, 1, 130], [100, 230, 70], [5, 5, 5]] {
            let mut turns = turns(shape);
            turns.sort();
            assert!(turns.into_iter().eq(0..Tiles::count(shape)));
        }
        let square = turns([256, 1, 256]);
        assert_eq!([0, 4, 1, 5].map(|tile| square[tile]), [0, 1, 2, 3]);
    }
}
