//! What field records need before they are imaged, and how that is measured from them.
//!
//! Internal to echolith, with no stable interface. [`measure`] looks once at a sample of the shots.
//! The [`Processing`] that it returns is then applied to every shot, on whichever rank. It knows
//! nothing of files; its messages name the job's keys.

mod air;
mod aperture;
mod attenuation;
mod editing;
mod finding;
mod first_arrivals;
mod ground_roll;
mod measure;
mod multiples;
mod neighbours;
mod reflections;
mod source;
mod statics;
mod statistics;
mod water;
mod weights;

pub use air::Air;
pub use aperture::aperture_m;
pub use attenuation::Attenuation;
pub use editing::{Edit, Fault, describe_edits};
pub use finding::Finding;
pub use first_arrivals::{are_from_the_source, first_arrivals_s};
pub use measure::{
    Measured, Processing, Records, SampledShot, Stated, TRACES_READ, each_shot, measure,
    measuring_bytes,
};
pub use multiples::{Demultiple, Legs};
pub use neighbours::StationTree;
pub use source::{Phase, Pulse, Source, StatedSource};
pub use statics::{Benefit, Flattened, Statics};
pub use water::{RecordedSeabed, WATER_M_S, Water};
pub use weights::{shot_weights, shot_weights_bytes};
