//! Files of nothing but values, which Fortran may have wrapped in records.

use crate::input::Input;
use crate::{ArrayHeader, Axis, ByteOrder, SampleFormat, kind};
use anyhow::{Result, bail, ensure};
use std::ops::Range;
use std::path::Path;

const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];
/// The byte order is found from this many evenly spread values.
const VALUES_SAMPLED: u64 = 1024;

/// What is known of a raw file's values. The rest is found from its size and content.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawOptions {
    pub format: Option<SampleFormat>,
    pub order: Option<ByteOrder>,
}

pub(crate) fn describe(
    path: &Path,
    shape: &[usize],
    options: RawOptions,
) -> Result<(ArrayHeader, Input)> {
    let mut input = Input::open(path)?;
    let count = shape.iter().fold(1_u64, |count, &length| count.saturating_mul(length as u64));
    let formats = options.format.map_or(vec![SampleFormat::F32, SampleFormat::F64], |it| vec![it]);
    let needed = |format: &SampleFormat| count.saturating_mul(format.bytes() as u64);
    let fitting = |bytes: u64| formats.iter().copied().find(|format| needed(format) == bytes);
    if let Some(values) = without_records(&input, |bytes| fitting(bytes).is_some())? {
        input = Input::in_memory(values);
    }
    let misfit = format!(
        "the shape {shape:?} needs {} bytes of {}s, but there are {}, enough for {} values",
        needed(&formats[0]),
        formats[0].name(),
        input.length,
        input.length / formats[0].bytes() as u64
    );
    let Some(format) = fitting(input.length).filter(|_| count > 0) else {
        kind::refuse_other_kinds(&input, path)?;
        bail!(misfit);
    };
    let [little, big] = ORDERS.map(|order| ordinary_share(&input, format, order));
    let (little, big) = (little?, big?);
    // Twice as many single floats as the shape says have the size of doubles.
    ensure!(format == formats[0] || little.max(big) > 0.5, "{misfit}, and they are no doubles");
    let description = ArrayHeader {
        axes: shape.iter().map(|&length| Axis { length, ..Axis::default() }).collect(),
        order: options.order.unwrap_or(ORDERS[usize::from(big > little)]),
        ..ArrayHeader::of(path, format)
    };
    Ok((description, input))
}

/// The share of values whose size a property of rocks could have, in some unit. Bytes in the wrong
/// order give floats of any size, and large integers.
fn ordinary_share(input: &Input, format: SampleFormat, order: ByteOrder) -> Result<f64> {
    let (width, mut value) = (format.bytes(), [0.0]);
    let count = input.length / width as u64;
    let (mut ordinary, sampled) = (0, count.min(VALUES_SAMPLED));
    for index in 0..sampled {
        let bytes = input.bytes(index * count / sampled * width as u64, width)?;
        format.decode_f64(order, &bytes, &mut value);
        ordinary += u32::from(value[0] == 0.0 || (1e-9..33_000.0).contains(&value[0]));
    }
    Ok(f64::from(ordinary) / sampled as f64)
}

/// The content of a Fortran unformatted file, whose records lie between two copies of their length.
/// First records are passed over as a heading until the size of the rest `fits`.
fn without_records(input: &Input, fits: impl Fn(u64) -> bool) -> Result<Option<Vec<u8>>> {
    for (order, width) in ORDERS.into_iter().flat_map(|order| [(order, 4), (order, 8)]) {
        // A record of over 2 GB is split into parts, which a negative length links.
        let length_at = |offset: u64| {
            let bytes = input.bytes(offset, width).ok().filter(|bytes| bytes.len() == width);
            bytes.map(|bytes| order.signed(&bytes).unsigned_abs())
        };
        let record_at = |offset: u64| -> Option<Range<u64>> {
            let length = length_at(offset).filter(|length| (1..input.length).contains(length))?;
            let start = offset + width as u64;
            (length_at(start + length)? == length).then_some(start..start + length)
        };
        let next = |record: &Range<u64>| record_at(record.end + width as u64);
        let records: Vec<_> = std::iter::successors(record_at(0), next).collect();
        if records.last().is_none_or(|last| last.end + width as u64 != input.length) {
            continue;
        }
        let mut left: u64 = records.iter().map(|record| record.end - record.start).sum();
        for (heading, record) in records.iter().enumerate().take(4) {
            if fits(left) {
                let (mut bytes, mut end) = (input.bytes(0, usize::MAX)?, 0);
                for record in &records[heading..] {
                    bytes.copy_within(record.start as usize..record.end as usize, end);
                    end += (record.end - record.start) as usize;
                }
                bytes.truncate(end);
                return Ok(Some(bytes));
            }
            left -= record.end - record.start;
        }
    }
    Ok(None)
}
