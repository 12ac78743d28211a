//! Compressed SEG-Y, SU and .npy files, a slab of traces at a time.
//!
//! Internal to echolith, with no stable interface; the file format, in docs/compression-format.md,
//! is stable. All but the samples comes back exactly, and a contract holds on the samples as they
//! are written back, in their own format.

mod budget;
mod original;
mod random_access;
mod record;
mod slab;

pub use original::Original;
pub use random_access::Archive;

use anyhow::{anyhow, ensure};
use budget::{ErrorBudget, PowerHistogram};
use echolith_codec::{Compression, ErrorBound};
use record::{FieldReader, RecordReader, RecordWriter};
use slab::{ErrorLimit, Slab};
use std::io::{Read, Write};

/// Kinds of record.
const BYTES: u8 = 0;
const SLAB: u8 = 1;
/// How much of a file's headers or trailers goes into one record.
const BYTES_A_RECORD: u64 = 1 << 24;
/// The time to measure a slab's energy over the time to compress it, for the progress bar.
const ENERGY_PASS_COST: f64 = 0.2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:#}")]
    Input(anyhow::Error),
    #[error(transparent)]
    Output(std::io::Error),
}

#[derive(Debug, Default)]
pub struct Summary {
    pub compressed_bytes: u64,
    /// Samples that are NaN or infinite. They are kept exactly, and count in no signal-to-noise ratio.
    pub non_finite_samples: u64,
}

/// `method` is `Compression::Small` or `Compression::Fast`. `progress` hears of the fraction that is done.
pub fn compress(
    original: &Original,
    contract: ErrorBound,
    method: fn(ErrorBound) -> Compression,
    out: impl Write,
    progress: impl Fn(f64),
) -> Result<Summary, Error> {
    let contract = contract.validate().map_err(|error| Error::Input(error.into()))?;
    let mut read = 0.0;
    let passes =
        if matches!(contract, ErrorBound::SnrDb(_)) { 1.0 + ENERGY_PASS_COST } else { 1.0 };
    let mut advance = |slab: &Slab, cost: f64| {
        read += cost * slab.bytes.len() as f64;
        progress(read / (passes * original.length() as f64));
    };
    // A ratio over the whole file needs the whole file's energy first.
    let mut budget = ErrorBudget::default();
    if let ErrorBound::SnrDb(db) = contract {
        let mut powers = PowerHistogram::default();
        for slab in original.slabs() {
            let slab = slab.map_err(Error::Input)?;
            powers.include(&slab);
            advance(&slab, ENERGY_PASS_COST);
        }
        budget = powers.budget(db);
    }

    let mut writer = RecordWriter::new(out, original.length()).map_err(Error::Output)?;
    let mut summary = Summary::default();
    let [before, after] = original.outside_traces();
    copy_bytes(original, before, &mut writer)?;
    for slab in original.slabs() {
        let slab = slab.map_err(Error::Input)?;
        let limit = match contract {
            ErrorBound::SnrDb(_) => budget.share_of(&slab),
            ErrorBound::MaxError(bound) => ErrorLimit::Each(bound),
        };
        let mut record = vec![SLAB];
        summary.non_finite_samples +=
            slab.encode(limit, method, &mut record).map_err(Error::Input)?;
        writer.write(&record).map_err(Error::Output)?;
        advance(&slab, 1.0);
    }
    copy_bytes(original, after, &mut writer)?;
    summary.compressed_bytes = writer.finish().map_err(Error::Output)?;
    Ok(summary)
}

fn copy_bytes(
    original: &Original,
    range: std::ops::Range<u64>,
    writer: &mut RecordWriter<impl Write>,
) -> Result<(), Error> {
    for start in range.clone().step_by(BYTES_A_RECORD as usize) {
        let bytes =
            original.bytes(start..range.end.min(start + BYTES_A_RECORD)).map_err(Error::Input)?;
        let mut record = vec![BYTES];
        record::deflate(&bytes, &mut record);
        writer.write(&record).map_err(Error::Output)?;
    }
    Ok(())
}

/// Returns the number of bytes written. After an error, they are to be thrown away.
pub fn decompress(
    compressed: impl Read,
    mut out: impl Write,
    progress: impl Fn(f64),
) -> Result<u64, Error> {
    let (mut reader, length) = RecordReader::new(compressed).map_err(Error::Input)?;
    let mut written = 0;
    while written < length {
        let bytes = restore(&mut reader, length - written).map_err(Error::Input)?;
        out.write_all(&bytes).map_err(Error::Output)?;
        written += bytes.len() as u64;
        progress(written as f64 / length as f64);
    }
    reader.finish().map_err(Error::Input)?;
    out.flush().map_err(Error::Output)?;
    Ok(written)
}

fn restore(reader: &mut RecordReader<impl Read>, remaining: u64) -> anyhow::Result<Vec<u8>> {
    let start = reader.position();
    let record = reader.read()?;
    let most_bytes = remaining.min(record::MOST_RESTORED_BYTES) as usize;
    let mut fields = FieldReader(&record);
    let mut decode = || {
        let bytes = match fields.take()? {
            [BYTES] => fields.inflated(most_bytes)?,
            [SLAB] => slab::decode(&mut fields, most_bytes)?,
            [kind] => anyhow::bail!("its kind, {kind}, is unknown"),
        };
        ensure!(!bytes.is_empty(), "it is empty");
        Ok(bytes)
    };
    decode().map_err(|error| anyhow!("is damaged in the record at byte {start}: {error}"))
}
