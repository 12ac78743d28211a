//! The interface to the devices that sum traces.

use crate::{Chunk, Error, Operator};
use echolith_grid::Window;

/// Sums traces into an image on some device.
pub trait Summation: Send {
    /// Names the device for the user.
    fn describe(&self) -> String;

    /// Returns `window` of the image in C order. It holds the window of every trace.
    fn sum(
        &mut self,
        operator: &Operator,
        window: &Window,
        chunks: &mut dyn Iterator<Item = Result<Chunk, Error>>,
    ) -> Result<Vec<f32>, Error>;
}
