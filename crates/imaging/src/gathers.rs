//! Common-image gathers: columns of the image, kept apart by offset.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gathers {
    /// Indices in the image's x and y.
    pub columns: Vec<[usize; 2]>,
    /// The middle of the first bin of unsigned offsets.
    pub first_offset_m: f64,
    pub offset_step_m: f64,
    pub bins: usize,
}

impl Gathers {
    pub fn offset_m(&self, bin: usize) -> f64 {
        self.first_offset_m + bin as f64 * self.offset_step_m
    }

    pub fn bin_of(&self, offset_m: f64) -> Option<usize> {
        // Offsets on the edge of a bin all go the same way, however their coordinates round.
        let place = (offset_m - self.first_offset_m) / self.offset_step_m + 0.501;
        (place >= 0.0 && place < self.bins as f64).then_some(place as usize)
    }
}
