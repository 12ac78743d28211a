//! Seismic files: bytes to traces and back.
//!
//! Internal to echolith, with no stable interface. [`TraceFile`] reads SEG-Y and SU, [`ArrayFile`]
//! reads RSF, NumPy, text and raw arrays, and [`SegyWriter`] writes SEG-Y. Byte positions count
//! from 1, as in the standard; trace numbers count from 0 in code and from 1 in messages.

mod array;
mod array_header;
mod binary_header;
mod header;
mod input;
mod kind;
mod layout;
mod npy;
mod npz;
mod pending;
mod raw;
mod rsf;
mod samples;
mod text;
mod text_array;
mod trace_file;
mod writer;

pub use array::{ArrayFile, ArrayOptions};
pub use array_header::{ArrayHeader, Axis};
pub use header::{
    Field, FieldType, HEADER_BYTES, HeaderBuffer, TraceHeader, apply_scalar, is_standard_scalar,
};
pub use kind::{FileKind, OtherKind};
pub use layout::{CutShort, Layout, ReadOptions};
pub use npy::npy_shape;
pub use npz::WhichArray;
pub use pending::PendingFile;
pub use raw::RawOptions;
pub use samples::{ByteOrder, SampleFormat};
pub use text::{TEXT_CARDS, text_lines};
pub use text_array::Table;
pub use trace_file::{Trace, TraceFile};
pub use writer::{SegyDescription, SegyWriter, Sorting};
