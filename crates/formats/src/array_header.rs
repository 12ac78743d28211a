//! What a file says of the array in it.

use crate::{ByteOrder, SampleFormat};
use std::path::{Path, PathBuf};

/// One axis of an array, with whatever its file says about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    pub length: usize,
    pub origin: Option<f64>,
    pub step: Option<f64>,
    pub unit: Option<String>,
    pub label: Option<String>,
}

/// The shape of an array, and how and where its values are stored.
#[derive(Debug)]
pub struct ArrayHeader {
    /// Slowest first, as NumPy lists them; RSF's first axis comes last.
    pub axes: Vec<Axis>,
    pub format: SampleFormat,
    pub order: ByteOrder,
    /// Whether the file stores the first axis fastest.
    pub is_fortran_order: bool,
    /// The file that holds the values, which for RSF is seldom the header.
    pub data_path: PathBuf,
    /// Bytes before the first value.
    pub data_offset: u64,
    /// The unit of the values, where an RSF header gives it.
    pub unit: Option<String>,
    /// The most memory that unpacking or parsing took; zero if the values are read where they lie.
    pub unpacking_bytes: usize,
}

impl ArrayHeader {
    /// Little-endian values from the file's start, with no axes yet.
    pub(crate) fn of(path: &Path, format: SampleFormat) -> Self {
        Self {
            axes: Vec::new(),
            format,
            order: ByteOrder::Little,
            is_fortran_order: false,
            data_path: path.to_owned(),
            data_offset: 0,
            unit: None,
            unpacking_bytes: 0,
        }
    }
}
