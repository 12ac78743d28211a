//! The shape of the 3-D step's work, which is found by a trial on the GPU at hand, and kept.

use super::layout::QUAD;
use crate::Error;
use crate::driver::THREADS;
use echolith_wave::scheme::RADIUS;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// A change must gain this share of the time to be told from noise.
const LEAST_GAIN: f64 = 0.02;

/// None of these changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The depths in a tile.
    pub(super) tile_depths: usize,
    /// The planes on their way from device memory while a block computes.
    pub(super) planes_ahead: usize,
    /// A 3-D tile reads eight planes more than it computes. So it is as long as leaves each
    /// multiprocessor this many tiles, to even out the load.
    pub(super) tiles_per_multiprocessor: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { tile_depths: 64, planes_ahead: 2, tiles_per_multiprocessor: 12 }
    }
}

impl Tuning {
    /// The values that each field may have.
    const CHOICES: [&[usize]; 3] = [&[32, 64], &[1, 2, 3], &[4, 12, 32]];

    fn fields(&mut self) -> [&mut usize; 3] {
        [&mut self.tile_depths, &mut self.planes_ahead, &mut self.tiles_per_multiprocessor]
    }

    fn with(mut self, field: usize, value: usize) -> Self {
        *self.fields()[field] = value;
        self
    }

    fn is_valid(mut self) -> bool {
        self.fields().into_iter().zip(Self::CHOICES).all(|(value, all)| all.contains(value))
    }

    /// Those that, with the default, have every choice of every field.
    pub fn extremes() -> [Self; 2] {
        [(32, 1, 32), (32, 3, 4)].map(|(tile_depths, planes_ahead, tiles_per_multiprocessor)| {
            Self { tile_depths, planes_ahead, tiles_per_multiprocessor }
        })
    }

    /// The rows of a 3-D tile, and the planes of a 2-D one.
    pub(super) fn tile_rows(&self) -> usize {
        THREADS / (self.tile_depths / QUAD)
    }

    pub(super) fn shared_bytes(&self) -> usize {
        let plane = (self.tile_rows() + 2 * RADIUS) * (self.tile_depths + 2 * QUAD);
        let waiting = (self.planes_ahead + 1) * 2 * THREADS * QUAD;
        size_of::<f32>() * ((RADIUS + 1 + self.planes_ahead) * plane + waiting)
    }

    /// The one that is kept in `file`; or else the quickest by `time`, a field at a time, which is
    /// then kept there if it can be.
    pub fn kept_or_tried(
        file: Option<&Path>,
        mut time: impl FnMut(Self) -> Result<Duration, Error>,
    ) -> Result<Self, Error> {
        let read = |file| serde_json::from_slice::<Self>(&std::fs::read(file).ok()?).ok();
        if let Some(kept) = file.and_then(read).filter(|kept| kept.is_valid()) {
            return Ok(kept);
        }
        let mut best = (Self::default(), time(Self::default())?);
        for (field, choices) in Self::CHOICES.into_iter().enumerate() {
            let start = best.0;
            for other in choices.iter().map(|&it| start.with(field, it)).filter(|it| *it != start) {
                let taken = time(other)?;
                if taken < best.1.mul_f64(1.0 - LEAST_GAIN) {
                    best = (other, taken);
                }
            }
        }
        // Without the file, or with half of one, the next job only tries again.
        if let Some((file, folder)) = file.zip(file.and_then(Path::parent)) {
            let text = serde_json::to_vec(&best.0).expect("it has only numbers");
            let _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(file, text));
        }
        Ok(best.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quickest_is_found_once_and_a_damaged_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("new/tuning.json");
        let best = Tuning { tile_depths: 32, planes_ahead: 3, tiles_per_multiprocessor: 12 };
        let trials = || {
            let mut count = 0;
            let time = |it: Tuning| {
                count += 1;
                // More tiles are quicker, but by too little to tell.
                let ms = 1000 + 5 * it.tile_depths
                    - 100 * it.planes_ahead
                    - it.tiles_per_multiprocessor / 4;
                Ok(Duration::from_millis(ms as u64))
            };
            assert_eq!(Tuning::kept_or_tried(Some(&file), time).unwrap(), best);
            count
        };
        assert_eq!([trials(), trials()], [6, 0]);
        for damaged in ["{", r#"{"tile_depths":0,"planes_ahead":2,"tiles_per_multiprocessor":4}"#] {
            std::fs::write(&file, damaged).unwrap();
            assert_eq!([trials(), trials()], [6, 0]);
        }
    }
}
