//! Arrays with no trace headers: RSF, NumPy, text and raw files.

use crate::input::Input;
use crate::{ArrayHeader, FileKind, RawOptions, npy, npz, raw, rsf, text_array};
use anyhow::{Context, Result, ensure};
use std::path::Path;

const READ_VALUES: usize = 1 << 18;

/// What some kinds of file leave open.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrayOptions<'a> {
    /// Which array of a .npz file.
    pub name: Option<&'a str>,
    /// How many values a text file should have. If it does, its rows may be of any length.
    pub count: Option<usize>,
}

/// An open array. Every error names its file.
#[derive(Debug)]
pub struct ArrayFile {
    pub header: ArrayHeader,
    input: Input,
}

impl std::ops::Deref for ArrayFile {
    type Target = ArrayHeader;

    fn deref(&self) -> &ArrayHeader {
        &self.header
    }
}

impl ArrayFile {
    /// Opens the array that [`FileKind::of_array`] finds, whatever the file's name.
    pub fn open(path: &Path, options: ArrayOptions) -> Result<Option<(FileKind, Self)>> {
        let Some(kind) = FileKind::of_array(path)? else { return Ok(None) };
        let file = match kind {
            FileKind::Rsf => Self::open_rsf(path),
            FileKind::Npz => Self::new(path, npz::unpack(path, options.name)),
            FileKind::Text => Self::new(path, text_array::describe(path, options.count)),
            _ => Self::open_npy(path),
        };
        Ok(Some((kind, file?)))
    }

    pub fn open_npy(path: &Path) -> Result<Self> {
        Self::new(path, npy::describe(path).and_then(with_data))
    }

    pub fn open_rsf(path: &Path) -> Result<Self> {
        Self::new(path, rsf::describe(path).and_then(with_data))
    }

    /// Opens values in C order: floats or doubles, unless `options` name another format.
    pub fn open_raw(path: &Path, shape: &[usize], options: RawOptions) -> Result<Self> {
        Self::new(path, raw::describe(path, shape, options))
    }

    fn new(path: &Path, found: Result<(ArrayHeader, Input)>) -> Result<Self> {
        found.and_then(Self::checked).with_context(|| path.display().to_string())
    }

    fn checked((mut header, input): (ArrayHeader, Input)) -> Result<Self> {
        header.unpacking_bytes += input.held_bytes();
        let ArrayHeader { ref axes, format, data_offset, .. } = header;
        let shape: Vec<usize> = axes.iter().map(|axis| axis.length).collect();
        ensure!(!shape.is_empty() && !shape.contains(&0), "holds no array: its shape is {shape:?}");
        let needed = shape.iter().map(|&n| n as f64).product::<f64>() * format.bytes() as f64;
        let present = input.length.saturating_sub(data_offset);
        ensure!(
            needed == present as f64,
            "the shape {shape:?} needs {needed} bytes of {}s, but there are {present}, \
             enough for {} values",
            format.name(),
            present / format.bytes() as u64
        );
        Ok(Self { header, input })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.length).product()
    }

    /// Fills `values` in the file's own order, from value number `first` on.
    pub fn read_stored(&self, first: usize, values: &mut [f64]) -> Result<()> {
        let mut bytes = vec![0; values.len() * self.format.bytes()];
        self.input
            .fill(self.data_offset + (first * self.format.bytes()) as u64, &mut bytes)
            .with_context(|| self.data_path.display().to_string())?;
        self.format.decode_f64(self.order, &bytes, values);
        Ok(())
    }

    /// Visits all values in the file's own order, a few megabytes at a time.
    pub fn for_each_stored(&self, mut visit: impl FnMut(&[f64])) -> Result<()> {
        let mut values = vec![0.0; self.count().min(READ_VALUES)];
        for first in (0..self.count()).step_by(READ_VALUES) {
            values.truncate(self.count() - first);
            self.read_stored(first, &mut values)?;
            visit(&values);
        }
        Ok(())
    }

    /// Fills `values` with the whole array in C order.
    pub fn read(&self, values: &mut [f32]) -> Result<()> {
        assert_eq!(values.len(), self.count());
        let shape = self.shape();
        let mut position = vec![0; shape.len()];
        let mut next = 0;
        self.for_each_stored(|stored| {
            if !self.is_fortran_order {
                values[next..].iter_mut().zip(stored).for_each(|(to, &from)| *to = from as f32);
                next += stored.len();
                return;
            }
            for &value in stored {
                let index = position.iter().zip(&shape).fold(0, |index, (at, n)| index * n + at);
                values[index] = value as f32;
                for (at, &length) in position.iter_mut().zip(&shape) {
                    *at = (*at + 1) % length;
                    if *at > 0 {
                        break;
                    }
                }
            }
        })
    }
}

fn with_data(description: ArrayHeader) -> Result<(ArrayHeader, Input)> {
    Input::open(&description.data_path).map(|input| (description, input))
}
