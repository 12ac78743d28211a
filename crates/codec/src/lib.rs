//! Wavelet compression of f32 arrays, for files, wavefield snapshots and messages.
//!
//! Internal to echolith, with no stable interface; the stream format, in docs/compression-format.md,
//! is stable. Blocks are coded independently, on the current rayon pool. The encoder decodes each
//! block that it writes and measures the error, so a contract is never a matter of estimates.
//!
//! ```
//! use echolith_codec::{ErrorBound, Compression, Stream, encode};
//!
//! let shape = [100, 1, 200];
//! let values: Vec<f32> = (0..20_000).map(|i| (0.1 * (i % 200 + i / 200) as f32).sin()).collect();
//! let mut bytes = Vec::new();
//! encode(&values, shape, Compression::Fast(ErrorBound::MaxError(0.01)), &mut bytes)?;
//!
//! let mut back = vec![0.0; values.len()];
//! Stream::parse(&bytes)?.decode(&mut back)?;
//! assert!(values.iter().zip(&back).all(|(a, b)| (a - b).abs() <= 0.01));
//! # Ok::<(), echolith_codec::Error>(())
//! ```

mod bits;
mod block;
mod block_stats;
mod encoder;
mod entropy;
mod groups;
mod lanes;
mod lossless;
mod packed;
mod rans;
mod rate;
mod stream;
mod tile;
mod tiling;
mod wavelet;

pub use encoder::encode;
pub use stream::{Stream, most_bytes};

/// What the decoded values must satisfy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorBound {
    /// 20 log₁₀(‖values‖ / ‖error‖) over the whole array is at least this, which is above zero.
    SnrDb(f64),
    /// No value is off by more than this, which is not negative.
    MaxError(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    /// For files: large blocks and entropy coding.
    Small(ErrorBound),
    /// For snapshots and messages: small blocks and bit packing.
    Fast(ErrorBound),
    /// Keeps every bit, NaN and infinity included. Saves much only on zeros and constants.
    Lossless,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("value {index} is {value}, which only lossless compression can keep")]
    NotFinite { index: usize, value: f32 },
    #[error("the signal-to-noise ratio must be a number above 0 dB, not {0}")]
    BadSnr(f64),
    #[error("the largest error must be a number that is 0 or more, not {0}")]
    BadMaxError(f64),
    #[error("{values} values do not fit an array of shape {shape:?}")]
    Shape { values: usize, shape: [usize; 3] },
    #[error("not compressed by echolith")]
    Foreign,
    #[error("compressed in format version {0}, which needs a newer echolith")]
    Version(u8),
    #[error("the compressed data is damaged: {0}")]
    Damaged(&'static str),
}

impl ErrorBound {
    pub fn validate(self) -> Result<Self, Error> {
        match self {
            Self::SnrDb(db) if !(db.is_finite() && db > 0.0) => Err(Error::BadSnr(db)),
            Self::MaxError(most) if !(most.is_finite() && most >= 0.0) => {
                Err(Error::BadMaxError(most))
            }
            _ => Ok(self),
        }
    }
}
