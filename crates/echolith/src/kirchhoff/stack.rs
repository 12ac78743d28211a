//! The image and its gathers as one sum, so that they travel and resume together.

use super::Design;
use echolith_farm::{Sum, Tiles};
use echolith_grid::{Grid, Volume};
use echolith_kirchhoff::Migrated;

/// The gathers' traces follow the image's, as further planes of the same array.
pub struct StackLayout {
    image: Grid,
    gather_samples: usize,
    pub shape: [usize; 3],
}

impl StackLayout {
    pub fn new(Design { settings, gathers }: &Design) -> Self {
        let ([planes, rows, depths], traces) =
            (settings.image.shape, gathers.columns.len() * gathers.bins);
        let shape = [planes + traces.div_ceil(rows), rows, depths];
        Self { image: settings.image, gather_samples: traces * depths, shape }
    }

    pub fn tiles(&self, Migrated { window, image, mut gathers }: Migrated) -> Tiles {
        let [planes, rows, depths] = self.shape;
        let mut tiles = Tiles::from_patch(self.shape, &window, &[&image]);
        gathers.resize(planes * rows * depths - self.image.cells(), 0.0);
        let behind = [self.image.shape[0]..planes, 0..rows, 0..depths];
        tiles.add(Tiles::from_patch(self.shape, &behind, &[&gathers]));
        tiles
    }

    pub fn image_and_gathers(&self, tiles: Tiles) -> (Volume, Vec<f32>) {
        let mut values = tiles.into_channels(self.shape, 1).swap_remove(0);
        let mut gathers = values.split_off(self.image.cells());
        gathers.truncate(self.gather_samples);
        (Volume { grid: self.image, values }, gathers)
    }
}
