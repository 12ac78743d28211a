//! Sections and plots as PNG, drawn with no system fonts or libraries.
//!
//! Internal to echolith, with no stable interface. Drawing never fails: values that are not finite
//! are left out, and the size of a picture does not depend on the size of its data.
//!
//! ```
//! use echolith_picture::{Axis, Marker, Palette, Panel, draw_figure};
//!
//! let samples = vec![0.0; 48 * 500];
//! let traces = Axis::new("Trace", 1.0, 1.0, 48);
//! let time = Axis::new("Time (s)", 0.0, 0.004, 500);
//! let gather = Panel::section("Shot 1", &samples, traces, time, Palette::Amplitude)
//!     .line("Mute", [[1.0, 0.1], [48.0, 0.9]]);
//! let map = Panel::plot("Stations", "x (m)", "y (m)")
//!     .points("Sources", Marker::Large, [[0.0, 0.0], [100.0, 50.0]])
//!     .equal_scales();
//! let png = draw_figure("Survey", &[vec![gather, map]]);
//! # assert!(png.starts_with(b"\x89PNG"));
//! ```

mod canvas;
mod figure;
mod palette;
mod panel;
mod resample;
mod scale;
mod slice;
mod volume;

pub use canvas::is_own_png;
pub use figure::draw_figure;
pub use palette::{ColourMap, Palette};
pub use panel::{Axis, Marker, Panel};
pub use slice::{Layer, draw_slice};
pub use volume::{draw_volume, drawing_bytes};
