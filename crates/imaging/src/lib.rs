//! Modelling, migration and their linearisation, one shot at a time.
//!
//! Internal to echolith, with no stable interface. It knows nothing of files, ranks or which
//! back end computes; what runs in parallel does so on the current rayon pool.

mod acoustics;
mod axis;
mod band;
mod born;
mod conditioning;
mod depth_steps;
mod error;
mod fade;
mod fold;
mod gathers;
mod model;
mod modelling;
mod plan;
mod rtm;
mod shear;
mod stack;
mod subsurface_offsets;
mod time_map;
mod values;
mod velocity_bounds;
mod vertical;
mod wavelet;

pub use acoustics::Acoustics;
pub use axis::Axis;
pub use band::{Band, LOW_PASS_END, band_pass, holds_band, low_pass, ramp};
pub use born::{BornOperator, SlownessChange};
pub use conditioning::{
    Conditioning, Mute, filter_each, filter_traces, mean_spectrum, smooth_slowness,
};
pub use echolith_wave::equation::{AZIMUTH, DELTA, EPSILON, Rock, TILT};
pub use error::Error;
pub use fold::{Fold, Incidence, Midpoints};
pub use gathers::Gathers;
pub use model::{Model, SAME};
pub use modelling::model_shot;
pub use plan::{Plan, Spread};
pub use rtm::{Patch, ShotGather, migrate_shot, migrate_to_gathers};
pub use stack::{apply_gain, compensate, compensation, compensation_bytes, fold_gain, gain_bytes};
pub use subsurface_offsets::SubsurfaceOffsets;
pub use values::Values;
pub use vertical::{Reflection, Vertical};
pub use wavelet::Wavelet;

/// The largest magnitude, and never zero. What enters a propagator is divided by it, so that its
/// unit cannot take the wavefield out of range.
pub fn peak_of(values: &[f32]) -> f32 {
    use rayon::prelude::*;
    // The bits of magnitudes sort as they do, and integers have a vector maximum.
    let most = |part: &[f32]| part.iter().fold(0, |most, value| value.abs().to_bits().max(most));
    let bits = values.par_chunks(1 << 16).map(most).max().unwrap_or(0);
    f32::from_bits(bits).max(f32::MIN_POSITIVE)
}
