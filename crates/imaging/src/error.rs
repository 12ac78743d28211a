//! What can go wrong in planning or computing a shot.

use rayon::prelude::*;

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
    #[error("no equation has the parameters {0}")]
    NoEquation(String),
    #[error(
        "the {} has the value {value}, and must lie between {} and {} {}; check the units",
        parameter.name, parameter.plausible[0], parameter.plausible[1], parameter.unit
    )]
    Implausible { parameter: &'static echolith_wave::Parameter, value: f32 },
    #[error(transparent)]
    Wave(#[from] echolith_wave::Error),
}

pub fn ensure_finite(values: &[f32]) -> Result<(), Error> {
    let all_finite = values.par_chunks(1 << 16).all(echolith_grid::all_finite);
    if all_finite { Ok(()) } else { Err(Error::NotFinite) }
}
