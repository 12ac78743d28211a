//! Reads parts of a compressed file, decoding only the blocks that hold them.

use crate::record::{FieldReader, MOST_RESTORED_BYTES, RecordReader, RecordStart, has_magic};
use crate::slab::{MOST_SAMPLES, TraceEncoding, sum_header_changes};
use crate::{BYTES, SLAB};
use anyhow::{Context, Result, bail, ensure};
use echolith_codec::Stream;
use echolith_formats::{FileKind, Layout, TraceHeader};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const MOST_BYTES: usize = MOST_RESTORED_BYTES as usize;
/// A search for the end of a run of traces goes back and forth between two slabs.
const SLABS_OF_HEADERS: usize = 2;

/// An open compressed file. The rows of an array count as its traces, and have no headers.
pub struct Archive {
    reader: RecordReader<File>,
    file_header: Vec<u8>,
    slabs: Vec<SlabEntry>,
    /// Some slabs' headers, a byte position at a time.
    headers: Vec<(usize, Vec<u8>)>,
}

#[derive(Clone, Copy)]
struct SlabEntry {
    record_start: RecordStart,
    encoding: TraceEncoding,
    shape: [usize; 3],
    first_trace: u64,
}

impl SlabEntry {
    fn traces(&self) -> usize {
        self.shape[0] * self.shape[1]
    }
}

impl Archive {
    /// Whether the file starts as a compressed one does. A pipe is not opened, which would wait for a
    /// writer.
    pub fn is_at(path: &Path) -> bool {
        path.is_file() && File::open(path).is_ok_and(has_magic)
    }

    /// Reads only a few bytes of each slab.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).context("cannot be opened")?;
        let (mut reader, length) = RecordReader::new(file.try_clone()?)?;
        let (mut file_header, mut slabs) = (Vec::new(), Vec::<SlabEntry>::new());
        let (mut restored, mut first_trace) = (0, 0);
        while restored < length {
            let record_start = reader.record_start();
            let damaged = || format!("is cut short or damaged at byte {}", record_start.position);
            match bytes_at(&file, record_start.body()).with_context(damaged)? {
                [BYTES] if slabs.is_empty() => {
                    let bytes = FieldReader(reader.read()?.get(1..).unwrap_or_default())
                        .inflated(MOST_BYTES)?;
                    restored += bytes.len() as u64;
                    if file_header.is_empty() {
                        file_header = bytes;
                    }
                }
                [BYTES] => break,
                [SLAB] => {
                    let entry = peek(&file, record_start, first_trace).with_context(damaged)?;
                    reader.skip()?;
                    restored += entry.encoding.bytes_of(entry.shape) as u64;
                    first_trace += entry.traces() as u64;
                    slabs.push(entry);
                }
                [kind] => bail!("{}: the kind of its record, {kind}, is unknown", damaged()),
            }
        }
        let first = slabs.first().context("holds no samples")?;
        let is_like_first =
            |slab: &SlabEntry| (slab.shape[2], slab.encoding) == (first.shape[2], first.encoding);
        ensure!(slabs.iter().all(is_like_first), "is not made of traces of one length");
        Ok(Self { reader, file_header, slabs, headers: Vec::new() })
    }

    /// What comes before the first trace, up to some megabytes.
    pub fn file_header(&self) -> &[u8] {
        &self.file_header
    }

    /// The kind of the original file.
    pub fn kind(&self) -> FileKind {
        match self.slabs[0].encoding.header_bytes {
            0 => FileKind::Npy,
            _ if self.file_header.is_empty() => FileKind::Su,
            _ => FileKind::Segy,
        }
    }

    pub fn samples(&self) -> usize {
        self.slabs[0].shape[2]
    }

    pub fn traces(&self) -> u64 {
        self.slabs.last().map_or(0, |slab| slab.first_trace + slab.traces() as u64)
    }

    /// The layout of the original file; none if it was an array.
    pub fn layout(&mut self) -> Result<Option<Layout>> {
        let TraceEncoding { format, order, header_bytes } = self.slabs[0].encoding;
        if header_bytes == 0 {
            return Ok(None);
        }
        let first = TraceHeader { bytes: &self.header(0)?, order };
        Layout::of_parts(&self.file_header, first, format, self.samples(), self.traces()).map(Some)
    }

    pub fn header(&mut self, trace: u64) -> Result<Vec<u8>> {
        let slab = slab_of(&self.slabs, trace);
        let (entry, held) = (self.slabs[slab], self.headers.iter().position(|held| held.0 == slab));
        let headers = match held {
            Some(position) => self.headers.remove(position),
            None => (slab, self.headers_of(entry)?),
        };
        let header = headers.1.iter().skip((trace - entry.first_trace) as usize);
        let header = header.step_by(entry.traces()).copied().collect();
        self.headers.insert(0, headers);
        self.headers.truncate(SLABS_OF_HEADERS);
        Ok(header)
    }

    fn headers_of(&mut self, entry: SlabEntry) -> Result<Vec<u8>> {
        let record = self.reader.read_at(entry.record_start)?;
        let mut fields = FieldReader(record.get(1..).unwrap_or_default());
        TraceEncoding::read(&mut fields)?;
        let bytes = fields.inflated(MOST_BYTES)?;
        ensure!(bytes.len() == entry.traces() * entry.encoding.header_bytes, "is damaged");
        Ok(sum_header_changes(bytes, entry.traces()))
    }

    /// Fills each of `wanted`, which are in order of their traces, from `first_sample` on.
    pub fn read(&mut self, wanted: &mut [(u64, &mut [f32])], first_sample: usize) -> Result<()> {
        let slabs = &self.slabs;
        for wanted in wanted.chunk_by_mut(|a, b| slab_of(slabs, a.0) == slab_of(slabs, b.0)) {
            let entry = slabs[slab_of(slabs, wanted[0].0)];
            let start =
                |trace| (trace - entry.first_trace) as usize * entry.shape[2] + first_sample;
            let mut runs: Vec<_> =
                wanted.iter_mut().map(|(trace, values)| (start(*trace), &mut **values)).collect();
            decode_runs(&self.reader.read_at(entry.record_start)?, entry, &mut runs).with_context(
                || format!("is damaged in the record at byte {}", entry.record_start.position),
            )?;
        }
        Ok(())
    }
}

fn slab_of(slabs: &[SlabEntry], trace: u64) -> usize {
    slabs.partition_point(|slab| slab.first_trace <= trace) - 1
}

fn bytes_at<const COUNT: usize>(file: &File, offset: u64) -> Result<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    Ok(file.read_exact_at(&mut bytes, offset).map(|()| bytes)?)
}

/// What a slab says of itself. Its checksum is tested only when it is read.
fn peek(file: &File, record_start: RecordStart, first_trace: u64) -> Result<SlabEntry> {
    let encoding =
        TraceEncoding::read(&mut FieldReader(&bytes_at::<6>(file, record_start.body() + 1)?))?;
    let mut offset = record_start.body() + 7;
    // The headers, and which samples are kept, and those.
    for _ in 0..3 {
        offset += 4 + u64::from(u32::from_le_bytes(bytes_at(file, offset)?));
    }
    let shape = Stream::stated_shape(&bytes_at(file, offset)?);
    let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
    ensure!(
        count.is_some_and(|count| (1..=MOST_SAMPLES).contains(&count))
            && encoding.bytes_of(shape) <= MOST_BYTES,
        "its shape, {shape:?}, is impossible"
    );
    Ok(SlabEntry { record_start, encoding, shape, first_trace })
}

/// Gives the values that decompressing would.
fn decode_runs(record: &[u8], entry: SlabEntry, runs: &mut [(usize, &mut [f32])]) -> Result<()> {
    let mut fields = FieldReader(record.get(1..).unwrap_or_default());
    let encoding = TraceEncoding::read(&mut fields)?;
    fields.deflated()?;
    let (bitmap, planes) = (fields.inflated(MOST_SAMPLES / 8)?, fields.inflated(MOST_BYTES)?);
    let stream = Stream::parse(fields.0)?;
    let ones = |bytes: &[u8]| bytes.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
    let (kept, width) = (ones(&bitmap), encoding.format.bytes());
    ensure!(stream.shape() == entry.shape && planes.len() == kept * width, "its parts differ");
    stream.decode_runs(runs)?;

    // `rank` samples are kept in the first `counted` bytes of the bitmap.
    let (mut bytes, mut counted, mut rank) = (Vec::new(), 0, 0);
    for (start, values) in runs {
        bytes.resize(values.len() * width, 0);
        encoding.write(values, &mut bytes);
        for (index, sample) in (*start..bitmap.len() * 8).zip(bytes.chunks_mut(width)) {
            let (bits, bit) = (bitmap[index / 8], index % 8);
            if bits >> bit & 1 == 1 {
                if index / 8 < counted {
                    (counted, rank) = (0, 0);
                }
                (counted, rank) = (index / 8, rank + ones(&bitmap[counted..index / 8]));
                let own = planes.iter().skip(rank + ones(&[bits & ((1 << bit) - 1)]));
                sample.iter_mut().zip(own.step_by(kept)).for_each(|(to, &from)| *to = from);
            }
        }
        encoding.format.decode(encoding.order, &bytes, values);
    }
    Ok(())
}
