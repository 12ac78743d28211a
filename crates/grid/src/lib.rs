//! Regularly sampled data: the plain types that the other crates hand to each other.
//!
//! Internal to echolith, with no stable interface. Everything is in the model's own frame: x and
//! y run along its axes and z is depth. A 2-D model is a 3-D one with a single sample in y.

mod depth_map;
mod gather;
mod regrid;
mod sinc;
mod smoothing;
mod values;
mod volume;

pub use depth_map::DepthMap;
pub use gather::{Gather, Traces};
pub use regrid::{Interpolation, Regrid};
pub use sinc::{kaiser, sinc_taps, windowed_sinc};
pub use values::{all_finite, dot, is_live, relative_error, scale};
pub use volume::{AnyVolume, Grid, Point, Volume, Window, cells_of, distance_m, offset_m};
