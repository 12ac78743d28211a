//! Builds a velocity: a start from stacking velocities or semblance, and updates by ray tomography on
//! the residual moveout of image gathers (Jones, First Break 28, 2010).
//!
//! Internal to echolith, with no stable interface. It knows nothing of files or ranks, and migrates
//! nothing itself; what runs in parallel does so on the current rayon pool.

mod covariance;
mod dips;
mod dix;
mod equations;
mod moveout;
mod rays;
mod refraction;
mod semblance;
mod semblance_picks;
mod signal;
mod time_depth;
mod timeline;
mod update;

pub use dix::from_stacking_velocities;
pub use moveout::{Flatness, Moveout, Pick};
pub use refraction::{FirstArrivals, NearSurface};
pub use semblance::{ScanTrace, Semblance};
pub use semblance_picks::Sea;
pub use time_depth::TimeDepth;
pub use timeline::Timeline;
pub use update::{Azimuths, Problem};
