//! Tiles as bytes.

use super::{Layout, Tile, Tiles, cells};
use crate::Portable;
use std::sync::Arc;

impl Portable for Tiles {
    fn encode(&self, _snr_db: Option<f64>, bytes: &mut Vec<u8>) -> Result<(), String> {
        let values = |(&index, tile): (&usize, &Arc<Tile>)| {
            (index, tile.rounded(0, self.layout.channels * cells(&self.layout.window(index))))
        };
        let tiles: Vec<_> = self.tiles.iter().map(values).collect();
        postcard::to_io(&(self.layout, tiles), bytes).map(drop).map_err(|error| error.to_string())
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let (layout, tiles): (Layout, Vec<(usize, Vec<f32>)>) =
            postcard::from_bytes(bytes).map_err(|error| error.to_string())?;
        let tile = |(index, values)| (index, Arc::new(Tile::Narrow { terms: 1, values }));
        Ok(Self { layout, tiles: tiles.into_iter().map(tile).collect() })
    }
}
