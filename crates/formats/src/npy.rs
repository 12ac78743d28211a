//! The header of NumPy's .npy files.

use crate::input::Input;
use crate::{ArrayHeader, Axis, ByteOrder, SampleFormat};
use anyhow::{Context, Result, bail};
use std::path::Path;

pub(crate) const MAX_HEADER_BYTES: usize = 1 << 16;

pub(crate) fn describe(path: &Path) -> Result<ArrayHeader> {
    parse(&Input::open(path)?.bytes(0, MAX_HEADER_BYTES)?, path)
}

/// The shape that a header states, and whether it is in Fortran order.
pub fn npy_shape(header: &[u8]) -> Result<(Vec<usize>, bool)> {
    let ArrayHeader { axes, is_fortran_order, .. } = parse(header, Path::new(""))?;
    Ok((axes.iter().map(|axis| axis.length).collect(), is_fortran_order))
}

pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<ArrayHeader> {
    let start = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, _, _, ..]) => 10,
        Some([2 | 3, _, _, _, _, _, ..]) => 12,
        _ => bail!("is not a .npy file: it does not start as numpy.save starts one"),
    };
    let end = start + ByteOrder::Little.unsigned(&bytes[8..start]) as usize;
    let dictionary = String::from_utf8_lossy(bytes.get(start..end).context("ends in its header")?)
        .replace(char::is_whitespace, "")
        .replace('"', "'");
    let after = |opening: &str, closing: char| -> Result<&str> {
        let value = dictionary.split_once(opening).and_then(|(_, rest)| rest.split_once(closing));
        Ok(value.with_context(|| format!("is not a plain array: no {opening} in its header"))?.0)
    };

    let kind = after("'descr':'", '\'')?;
    let format = match kind.trim_start_matches(['<', '>', '|', '=']) {
        "f4" => SampleFormat::F32,
        "f8" => SampleFormat::F64,
        "i1" => SampleFormat::I8,
        "i2" => SampleFormat::I16,
        "i4" => SampleFormat::I32,
        "i8" => SampleFormat::I64,
        "u1" | "b1" => SampleFormat::U8,
        "u2" => SampleFormat::U16,
        "u4" => SampleFormat::U32,
        "u8" => SampleFormat::U64,
        _ => bail!("holds values of type {kind:?}; save them as float32 or float64"),
    };
    let axis = |length: &str| -> Result<Axis> {
        let parsed = length.trim_end_matches('L').parse();
        let length = parsed.with_context(|| format!("has {length:?} in its shape"))?;
        Ok(Axis { length, ..Axis::default() })
    };
    Ok(ArrayHeader {
        axes: after("'shape':(", ')')?.split_terminator(',').map(axis).collect::<Result<_>>()?,
        order: if kind.starts_with('>') { ByteOrder::Big } else { ByteOrder::Little },
        is_fortran_order: dictionary.contains("'fortran_order':True"),
        data_offset: end as u64,
        ..ArrayHeader::of(path, format)
    })
}
