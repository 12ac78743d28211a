//! The way back from a velocity as it is computed to the grid of its file.

use super::Inputs;
use echolith_grid::Volume;

/// The velocity as it was read, if it is computed on another grid or without its air.
pub struct AsRead(Option<Volume>);

impl AsRead {
    pub fn new(velocity: Volume, inputs: &Inputs) -> Self {
        let differs = inputs.air.is_some() || inputs.model.velocity.grid != inputs.model.file_grid;
        Self(differs.then_some(velocity))
    }

    /// A changed velocity as the file had its own: without what was added at its edges, and with its
    /// air and whatever lies below a trial.
    pub fn on_file_grid(&self, inputs: &Inputs, velocity: Volume) -> Volume {
        let Some(as_read) = &self.0 else { return velocity };
        let grid = velocity.grid;
        Volume::from_fn(as_read.grid, |at_m| {
            let [x, y, z] = grid.nearest(at_m);
            let is_air = inputs
                .air
                .as_ref()
                .is_some_and(|air| z < air.samples[x * grid.shape[1] + y] as usize);
            let is_below = at_m[2] > grid.end_m()[2] + grid.spacing_m[2] / 2.0;
            (if is_air || is_below { as_read.at(at_m) } else { velocity.at(at_m) }) as f32
        })
    }
}
