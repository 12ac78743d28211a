//! A run of traces, with their headers, to a record and back.
//!
//! The codec works in f32 and promises nothing about rounding to another format. So samples in any
//! other format are decoded, rounded as they will be written, and compared with the original.

use crate::record::{FieldReader, deflate};
use anyhow::{Context, Result, ensure};
use echolith_codec::{Compression, ErrorBound, Stream};
use echolith_formats::{ByteOrder, SampleFormat};
use rayon::prelude::*;

pub const MOST_SAMPLES: usize = 1 << 24;
const MOST_TRIES: i32 = 6;

/// How traces lie in the original file.
#[derive(Clone, Copy, PartialEq)]
pub struct TraceEncoding {
    pub format: SampleFormat,
    pub order: ByteOrder,
    pub header_bytes: usize,
}

impl TraceEncoding {
    /// Reads the fields with which a slab's record starts.
    pub fn read(fields: &mut FieldReader) -> Result<Self> {
        let [format, order] = fields.take()?;
        Ok(Self {
            format: SampleFormat::from_code(format.into())
                .context("its sample format is unknown")?,
            order: if order == 0 { ByteOrder::Big } else { ByteOrder::Little },
            header_bytes: fields.number()?,
        })
    }

    pub fn bytes_of(self, [planes, across, length]: [usize; 3]) -> usize {
        planes * across * (self.header_bytes + length * self.format.bytes())
    }

    /// Whether the codec can take a value: not NaN, beyond f32, or an integer that even f64 rounds.
    pub fn can_code(self, value: f64) -> bool {
        value.abs() <= if self.format.is_integer() { 9e15 } else { f64::from(f32::MAX) }
    }

    pub fn write(self, values: &[f32], samples: &mut [u8]) {
        match (self.format, self.order) {
            (SampleFormat::F32, order) => {
                let convert = if order == ByteOrder::Big { u32::to_be } else { u32::to_le };
                for (bytes, value) in samples.as_chunks_mut().0.iter_mut().zip(values) {
                    *bytes = convert(value.to_bits()).to_ne_bytes();
                }
            }
            (format, order) => {
                for (bytes, &value) in samples.chunks_exact_mut(format.bytes()).zip(values) {
                    format.encode(order, value.into(), bytes);
                }
            }
        }
    }
}

/// The error that a slab may have.
#[derive(Clone, Copy)]
pub enum ErrorLimit {
    Each(f64),
    Total { squared_error: f64, energy: f64 },
}

pub struct Slab {
    pub encoding: TraceEncoding,
    pub shape: [usize; 3],
    pub bytes: Vec<u8>,
}

impl Slab {
    fn trace_bytes(&self) -> usize {
        self.encoding.bytes_of([1, 1, self.shape[2]])
    }

    fn samples_by_trace(&self) -> impl IndexedParallelIterator<Item = &[u8]> {
        self.bytes.par_chunks(self.trace_bytes()).map(|trace| &trace[self.encoding.header_bytes..])
    }

    /// Appends the slab to `record`, and returns how many of its samples are not finite.
    pub fn encode(
        &self,
        limit: ErrorLimit,
        method: fn(ErrorBound) -> Compression,
        record: &mut Vec<u8>,
    ) -> Result<u64> {
        let TraceEncoding { format, order, header_bytes } = self.encoding;
        record.extend([format as u8, u8::from(order == ByteOrder::Little)]);
        record.extend((header_bytes as u32).to_le_bytes());
        deflate(&self.header_changes(), record);

        let count = self.shape.iter().product();
        let (mut values, mut kept) = (vec![0.0; count], vec![false; count]);
        let non_finite = self.read_values(&mut values, &mut kept);
        let lossy = self.lossy_stream(limit, method, &mut values, &mut kept)?;
        let lossy = lossy.map(|stream| self.with_kept(&kept, &stream));
        // At a tight contract, exact samples can be the smaller, above all if they are narrow.
        if let Some(lossy) = lossy.as_ref().filter(|lossy| lossy.len() < count * format.bytes() / 2)
        {
            record.extend_from_slice(lossy);
            return Ok(non_finite);
        }
        values.fill(0.0);
        kept.fill(true);
        let mut zeros = Vec::new();
        echolith_codec::encode(
            &values,
            self.shape,
            Compression::Small(ErrorBound::MaxError(0.0)),
            &mut zeros,
        )?;
        drop(values);
        let exact = self.with_kept(&kept, &zeros);
        record.extend_from_slice(
            lossy.as_ref().filter(|lossy| lossy.len() < exact.len()).unwrap_or(&exact),
        );
        Ok(non_finite)
    }

    /// Headers change little from trace to trace, so their differences are long runs.
    fn header_changes(&self) -> Vec<u8> {
        let (traces, width) = (self.shape[0] * self.shape[1], self.encoding.header_bytes);
        let (mut changes, mut earlier) = (vec![0; traces * width], &vec![0; width][..]);
        for (number, trace) in self.bytes.chunks(self.trace_bytes()).enumerate() {
            for byte in 0..width {
                changes[byte * traces + number] = trace[byte].wrapping_sub(earlier[byte]);
            }
            earlier = trace;
        }
        changes
    }

    /// Marks what the codec cannot take as kept, with zero in its place. Counts what is not finite.
    fn read_values(&self, values: &mut [f32], kept: &mut [bool]) -> u64 {
        let (encoding, length) = (self.encoding, self.shape[2]);
        let traces = self
            .samples_by_trace()
            .zip(values.par_chunks_mut(length))
            .zip(kept.par_chunks_mut(length));
        let read =
            |exact: &mut Vec<f64>, ((bytes, values), kept): ((&[u8], &mut [f32]), &mut [bool])| {
                encoding.format.decode_f64(encoding.order, bytes, exact);
                for ((&exact, value), kept) in exact.iter().zip(values).zip(kept) {
                    *kept = !encoding.can_code(exact);
                    *value = if *kept { 0.0 } else { exact as f32 };
                }
                exact.iter().filter(|value| !value.is_finite()).count() as u64
            };
        traces.map_init(|| vec![0.0; length], read).sum()
    }

    /// A stream that is within the allowance once the `kept` samples are put back, if one is found.
    fn lossy_stream(
        &self,
        limit: ErrorLimit,
        method: fn(ErrorBound) -> Compression,
        values: &mut [f32],
        kept: &mut [bool],
    ) -> Result<Option<Vec<u8>>> {
        let (mut contract, each, total) = match limit {
            ErrorLimit::Each(bound) if self.encoding.format.is_integer() => {
                // Rounding to an integer takes back anything short of a half.
                (ErrorBound::MaxError(bound.floor() + 0.499), bound, f64::INFINITY)
            }
            ErrorLimit::Each(0.0) => return Ok(None),
            ErrorLimit::Each(bound) => (ErrorBound::MaxError(bound), bound, f64::INFINITY),
            ErrorLimit::Total { squared_error, energy } => {
                let db = 10.0 * (energy / squared_error).log10();
                match energy {
                    // Only f64 can be so small that its square is lost.
                    0.0 if self.encoding.format == SampleFormat::F64 => {
                        (ErrorBound::MaxError(0.0), 0.0, 0.0)
                    }
                    _ if squared_error >= energy => {
                        (ErrorBound::MaxError(f64::MAX), f64::INFINITY, f64::INFINITY)
                    }
                    _ => (ErrorBound::SnrDb(db.clamp(1e-9, 1e3)), f64::INFINITY, squared_error),
                }
            }
        };
        let mut stream = Vec::new();
        for attempt in 0..MOST_TRIES {
            stream.clear();
            echolith_codec::encode(values, self.shape, method(contract), &mut stream)?;
            if self.encoding.format == SampleFormat::F32 {
                return Ok(Some(stream));
            }
            Stream::parse(&stream)?.decode(values)?;
            let squared_error = self.error_as_written(values, each, kept);
            if squared_error <= total {
                return Ok(Some(stream));
            }
            let ErrorBound::SnrDb(db) = &mut contract else { break };
            let missing_db = 10.0 * (squared_error / total).log10();
            *db = (*db + (missing_db + 0.02) * 1.5f64.powi(attempt)).min(1e3);
            self.read_values(values, kept);
        }
        Ok(None)
    }

    /// Marks samples that are off by more than `each` as kept, and sums the others' squared errors.
    fn error_as_written(&self, decoded: &[f32], each: f64, kept: &mut [bool]) -> f64 {
        let (encoding, length) = (self.encoding, self.shape[2]);
        let scratch =
            || (vec![0; length * encoding.format.bytes()], vec![0.0; length], vec![0.0; length]);
        let traces = self
            .samples_by_trace()
            .zip(decoded.par_chunks(length))
            .zip(kept.par_chunks_mut(length));
        let errors: Vec<f64> = traces
            .map_init(scratch, |(bytes, written, exact), ((original, decoded), kept)| {
                encoding.write(decoded, bytes);
                encoding.format.decode_f64(encoding.order, bytes, written);
                encoding.format.decode_f64(encoding.order, original, exact);
                let mut sum = 0.0;
                for ((written, exact), kept) in written.iter().zip(exact.iter()).zip(kept) {
                    let error = (written - exact).abs();
                    *kept |= error > each;
                    sum += if *kept { 0.0 } else { error * error };
                }
                sum
            })
            .collect();
        errors.iter().sum()
    }

    /// The part of a record after the headers.
    fn with_kept(&self, kept: &[bool], stream: &[u8]) -> Vec<u8> {
        let (width, count) =
            (self.encoding.format.bytes(), kept.iter().filter(|&&kept| kept).count());
        let (mut bitmap, mut planes) = (Vec::new(), vec![0; count * width]);
        if count > 0 {
            bitmap.extend(
                kept.chunks(8)
                    .map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))),
            );
            let traces = self.bytes.chunks(self.trace_bytes());
            let samples =
                traces.flat_map(|trace| trace[self.encoding.header_bytes..].chunks(width));
            for (rank, (sample, _)) in samples.zip(kept).filter(|(_, kept)| **kept).enumerate() {
                sample
                    .iter()
                    .enumerate()
                    .for_each(|(byte, &value)| planes[byte * count + rank] = value);
            }
        }
        let mut out = Vec::new();
        deflate(&bitmap, &mut out);
        deflate(&planes, &mut out);
        out.extend_from_slice(stream);
        out
    }
}

/// Undoes [`Slab::header_changes`]. The headers stay ordered by byte position, then trace.
pub fn sum_header_changes(mut bytes: Vec<u8>, traces: usize) -> Vec<u8> {
    for changes in bytes.chunks_mut(traces) {
        (1..changes.len()).for_each(|at| changes[at] = changes[at].wrapping_add(changes[at - 1]));
    }
    bytes
}

/// The slab's bytes in the original file, of which there may be at most `most_bytes`.
pub fn decode(fields: &mut FieldReader, most_bytes: usize) -> Result<Vec<u8>> {
    let encoding = TraceEncoding::read(fields)?;
    let changes = fields.inflated(most_bytes)?;
    let bitmap = fields.inflated(MOST_SAMPLES / 8)?;
    let planes = fields.inflated(most_bytes - changes.len())?;
    let stream = Stream::parse(fields.0)?;

    let shape = stream.shape();
    let (count, width) = (shape.iter().product(), encoding.format.bytes());
    ensure!(
        (1..=MOST_SAMPLES).contains(&count) && encoding.bytes_of(shape) <= most_bytes,
        "its shape, {shape:?}, does not fit the file"
    );
    let (traces, length) = (shape[0] * shape[1], shape[2]);
    let kept_count: usize = bitmap.iter().map(|bits| bits.count_ones() as usize).sum();
    ensure!(
        changes.len() == traces * encoding.header_bytes && planes.len() == kept_count * width,
        "its parts differ in size"
    );

    let mut values = vec![0.0; count];
    stream.decode(&mut values)?;
    let (mut bytes, trace_bytes) =
        (vec![0; encoding.bytes_of(shape)], encoding.bytes_of([1, 1, length]));
    bytes.par_chunks_mut(trace_bytes).zip(values.par_chunks(length)).for_each(|(trace, values)| {
        encoding.write(values, &mut trace[encoding.header_bytes..]);
    });
    let headers = sum_header_changes(changes, traces);
    for (number, trace) in bytes.chunks_mut(trace_bytes).enumerate() {
        let own = headers.iter().skip(number).step_by(traces);
        trace.iter_mut().zip(own).for_each(|(to, &from)| *to = from);
    }
    let samples = bytes
        .chunks_mut(trace_bytes)
        .flat_map(|trace| trace[encoding.header_bytes..].chunks_mut(width));
    let kept = bitmap.iter().flat_map(|bits| (0..8).map(move |bit| bits >> bit & 1 == 1));
    for (rank, (_, sample)) in kept.zip(samples).filter(|(is_kept, _)| *is_kept).enumerate() {
        sample
            .iter_mut()
            .enumerate()
            .for_each(|(byte, value)| *value = planes[byte * kept_count + rank]);
    }
    Ok(bytes)
}
