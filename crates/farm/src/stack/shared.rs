//! A stack in a host's shared memory.
//!
//! It begins with a list of its arrays and its scalars. Each array has a count of terms for each tile,
//! and then a place for each tile. A tile is read, added to and written while it is in the cache.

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
    fn of_count(&self, tile: usize) -> u64 {
        self.start + (tile * COUNT_BYTES) as u64
    }

    fn of_tile(&self, tile: usize) -> u64 {
        let tile_bytes = Tiles::tile_shape(self.shape).iter().product::<usize>() * size_of::<f64>();
        self.of_count(Tiles::count(self.shape)).next_multiple_of(4096) + (tile * tile_bytes) as u64
    }

    fn read(&self, sum: &HostSum, tile: usize, cells: usize) -> io::Result<Option<Tile>> {
        let mut terms = [0; COUNT_BYTES];
        sum.read(self.of_count(tile), &mut terms)?;
        let Some(mut values) = Tile::zeros(u32::from_ne_bytes(terms), cells) else {
            return Ok(None);
        };
        sum.read(self.of_tile(tile), values.bytes())?;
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
            for (index, cells, mut tile) in tiles.into_tiles() {
                place.read(sum, index, cells)?.inspect(|earlier| tile.add(earlier));
                sum.write(place.of_tile(index), tile.bytes())?;
                sum.write(place.of_count(index), &tile.terms().to_ne_bytes())?;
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
                    .read(sum, tile, cells)?
                    .into_iter()
                    .for_each(|values| tiles.put(tile, values));
            }
            piece.arrays.extend((tiles.bytes() > 0).then_some((name, tiles)));
        }
        Ok(piece)
    }
}
