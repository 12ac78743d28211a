//! The trace headers of a SEG-Y velocity, which the outputs repeat.

use crate::WorldTransform;
use crate::frame::length;
use crate::headers::metres_per_unit;
use echolith_grid::Grid;
use serde::{Deserialize, Serialize};

/// The headers of a velocity's traces, in the file's order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bins {
    pub traces: Vec<Bin>,
    /// Whether the traces have coordinates that the job file has left as they are.
    pub has_coordinates: bool,
    pub in_feet: bool,
    pub y_is_slowest: bool,
    /// The change in inline and crossline over one cell in x, and over one in y.
    pub line_strides: [[f64; 2]; 2],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bin {
    pub cell: [u32; 2],
    /// Inline and crossline.
    pub lines: [i32; 2],
    /// The position, in the file's unit of length.
    pub world: [f64; 2],
    pub scalar: i16,
}

impl Bins {
    /// Gives up the file's coordinates if the job file has put the model elsewhere.
    pub fn placed(mut self, grid: &Grid, frame: &WorldTransform) -> Self {
        let unit_m = metres_per_unit(self.in_feet);
        self.has_coordinates &= self.traces.iter().all(|bin| {
            let at = frame.to_model(bin.world.map(|part| part * unit_m));
            let cells_away = |axis: usize| {
                (at[axis] - grid.position_m(axis, bin.cell[axis] as usize)) / grid.spacing_m[axis]
            };
            match grid.is_3d() {
                true => length([cells_away(0), cells_away(1)]) <= 0.75,
                false => cells_away(0).abs() <= 2.0,
            }
        });
        self
    }
}
