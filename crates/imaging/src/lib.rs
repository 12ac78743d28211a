//! Modelling, migration and their linearisation, one shot at a time.
//!
//! Internal to echolith, with no stable interface. It knows nothing of files, ranks or which
//! device computes; what runs in parallel does so on the current rayon pool.

mod acoustics;
mod band;
mod born;
mod conditioning;
mod fade;
mod fold;
mod modelling;
mod plan;
mod rtm;
mod stack;
mod time_map;
mod wavelet;

pub use acoustics::Acoustics;
pub use band::{Band, LOW_PASS_END, band_pass, holds_band, low_pass, ramp};
pub use born::{BornOperator, SlownessChange};
pub use conditioning::{
    Conditioning, Mute, filter_each, filter_traces, mean_spectrum, smooth_slowness,
};
pub use fold::{Fold, Incidence, Midpoints, Vertical};
pub use modelling::model_shot;
pub use plan::{Plan, Spread};
pub use rtm::{Patch, migrate_shot};
pub use stack::{apply_gain, compensate, even_gain};
pub use wavelet::Wavelet;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the record ends at {end_s:.3} s, before the wavelet starts at {onset_s:.3} s; \
         see wavelet.delay_s"
    )]
    RecordTooEarly { end_s: f64, onset_s: f64 },
    #[error("the wavelet has no energy below propagation.max_hz, which is {max_hz}")]
    WaveletOutOfBand { max_hz: f64 },
    #[error(
        "{max_hz} Hz at {slowest_m_s:.0} m/s needs {count:.1e} {what}, and the limit is \
         {limit:.0e}; lower propagation.max_hz or propagation.aperture_m, or check the units"
    )]
    TooLarge { what: &'static str, count: f64, limit: f64, max_hz: f64, slowest_m_s: f64 },
    #[error("the result holds values that are not finite; are the amplitudes beyond about 1e30?")]
    NotFinite,
    #[error(transparent)]
    Wave(#[from] echolith_wave::Error),
}

/// Never zero. What enters a propagator is scaled to a peak of 1, so that its unit cannot take the
/// wavefield out of range.
pub fn peak_of(values: &[f32]) -> f32 {
    // The bits of magnitudes sort as they do, and integers have a vector maximum.
    let bits = values.iter().fold(0, |most, value| value.abs().to_bits().max(most));
    f32::from_bits(bits).max(f32::MIN_POSITIVE)
}

fn ensure_finite(values: &[f32]) -> Result<(), Error> {
    let all_finite = values.iter().fold(true, |so_far, value| so_far & value.is_finite());
    if all_finite { Ok(()) } else { Err(Error::NotFinite) }
}
