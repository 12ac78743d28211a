//! Describes a cluster, and predicts what collectives and jobs take on it.
//!
//! Internal to echolith, with no stable interface. A [`Cluster`] is the cluster file, and a
//! [`Placement`] puts ranks on it. Collectives are priced by formula, and jobs by running the farm's
//! own scheduler in its simulator. Nothing here measures, or knows seismology or MPI.

mod all_to_all;
mod cluster;
mod forecast;
mod halos;
mod placement;
#[cfg(test)]
mod tests;
mod trees;
mod work;

pub use all_to_all::Exchange;
pub use cluster::{Cluster, Group, Host, Level, Network};
pub use forecast::{Bottleneck, Forecast, Slots, forecast};
pub use halos::Halos;
pub use placement::{Placement, Site};
pub use trees::{Algorithm, Estimate, Operation, Routes, SEGMENTS_IN_FLIGHT};
pub use work::{Footprint, Image, Results, Sharing, Stage, Work};
