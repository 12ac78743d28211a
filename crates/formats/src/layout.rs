//! Finds where the traces of a SEG-Y or SU file lie.
//!
//! Headers are often wrong, so each statement in them is only a candidate: the layout taken is
//! the one that the file's size and the trace headers bear out.

use crate::binary_header::{BLOCK, BinaryHeader, FILE_HEADER_BYTES};
use crate::input::Input;
use crate::text;
use crate::{
    ByteOrder, Field, FileKind, HEADER_BYTES, SampleFormat, TraceHeader, apply_scalar,
    is_standard_scalar,
};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub(crate) const MAX_SAMPLES: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// Takes the place of the binary header's format code.
    pub format: Option<SampleFormat>,
    /// Reads the whole traces of a file that ends within one.
    pub allow_cut_short: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum CutShort {
    #[error(
        "cut short in trace {trace}: that trace starts at byte {start} and needs {needed} bytes, \
         but the file ends at byte {length}"
    )]
    InTrace { trace: u64, start: u64, needed: usize, length: u64 },
    #[error("cut short after trace {found}: byte 3513 says that it has {stated} traces")]
    BetweenTraces { found: u64, stated: u64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub is_su: bool,
    pub order: ByteOrder,
    pub format: SampleFormat,
    /// Major and minor.
    pub revision: [u8; 2],
    /// Bytes before the first trace.
    pub first_trace: u64,
    /// The standard trace header and any extra ones.
    pub header_bytes: usize,
    pub samples: usize,
    pub traces: u64,
    /// The sample interval in the binary header and in the first trace header; 0 where there is none.
    pub intervals_us: [f64; 2],
    pub in_feet: bool,
    /// Byte 3257 says that a rise in pressure gives a negative number.
    pub has_negative_polarity: bool,
    pub is_cut_short: bool,
    /// Whether the first trace header has the right sample count.
    pub(crate) headers_give_length: bool,
}

impl Layout {
    pub fn kind(&self) -> FileKind {
        if self.is_su { FileKind::Su } else { FileKind::Segy }
    }

    /// Headers and samples of one trace.
    pub fn trace_bytes(&self) -> usize {
        self.header_bytes + self.samples * self.format.bytes()
    }

    /// Where a trace's header starts. Trailers, if any, start at `trace_offset(traces)`.
    pub fn trace_offset(&self, trace: u64) -> u64 {
        self.first_trace + trace * self.trace_bytes() as u64
    }

    /// The binary header's interval, else the first trace's, else 0.
    pub fn interval_us(&self) -> f64 {
        self.intervals_us.into_iter().find(|&interval| interval > 0.0).unwrap_or(0.0)
    }

    /// Whether a trace header's interval leaves the file's in doubt. That field holds whole
    /// microseconds up to 65,535, so it cannot repeat every extended interval.
    pub fn contradicts_interval(&self, trace_us: f64) -> bool {
        let file_us = self.interval_us();
        trace_us > 0.0 && file_us <= 65_535.0 && (trace_us - file_us).abs() >= 1.0
    }

    /// A trace's delay, in milliseconds or units of depth. The scalar's bytes were free for any
    /// use before revision 1 and still are in SU, so a value that is no scalar is passed over.
    pub fn delay(&self, header: TraceHeader, field: Field) -> f64 {
        let scalar = header.get(Field::TIME_SCALAR);
        match !self.is_su && is_standard_scalar(scalar) {
            true => apply_scalar(header.get(field), scalar),
            false => header.get(field),
        }
    }

    /// The factor that a trace's weighting field gives its samples. Floats need none, and programs
    /// such as fdelmodc keep other things there.
    pub fn weight(&self, header: TraceHeader, field: Field) -> f64 {
        if self.format.is_integer() { (-header.get(field)).exp2() } else { 1.0 }
    }

    /// Reads the file as the kind that is `named`, unless only the other kind's headers fit.
    pub(crate) fn find(
        input: &Input,
        named: Option<FileKind>,
        options: ReadOptions,
    ) -> Result<Self> {
        let [first, second] = match named {
            Some(FileKind::Su) => [Self::of_su, Self::of_segy],
            _ => [Self::of_segy, Self::of_su],
        };
        let is_confirmed = |layout: &Self| {
            !layout.is_cut_short && layout.finds_headers(input, layout.samples).unwrap_or(false)
        };
        let as_named = first(input, options);
        if as_named.as_ref().is_ok_and(is_confirmed) {
            return as_named;
        }
        match second(input, ReadOptions { allow_cut_short: false, ..options }) {
            Ok(other) if is_confirmed(&other) => Ok(other),
            Ok(other) if as_named.is_err() && (named.is_none() || !other.is_su) => Ok(other),
            _ => as_named,
        }
    }

    fn of_segy(input: &Input, options: ReadOptions) -> Result<Self> {
        ensure!(
            input.length >= FILE_HEADER_BYTES as u64,
            "holds {} bytes, fewer than the {FILE_HEADER_BYTES} of SEG-Y's file headers",
            input.length
        );
        let header = BinaryHeader::new(input.bytes(0, FILE_HEADER_BYTES)?, options.format)?;
        let format = match (options.format, header.unsigned(3225, 2)) {
            (Some(format), _) => format,
            (None, 4) => bail!("sample format 4, fixed point with gain, is not supported"),
            (None, code) => match SampleFormat::from_code(code) {
                Some(format) => format,
                None => bail!("has the unknown sample format {code} at byte 3225"),
            },
        };
        let blank = Self::stated_by(&header, format);
        let mut candidates = Vec::new();
        for first_trace in header.first_traces(input)? {
            if text::is_blank(&input.bytes(first_trace + Field::SAMPLES.byte as u64 - 1, 4)?) {
                continue;
            }
            let in_trace = read_field(input, header.order, first_trace, Field::SAMPLES)?;
            for extra_headers in header.extra_headers() {
                for samples in header.sample_counts().into_iter().chain(in_trace) {
                    let header_bytes = HEADER_BYTES * (1 + extra_headers as usize);
                    let samples = samples as usize;
                    candidates.push(Self { first_trace, header_bytes, samples, ..blank.clone() });
                }
            }
        }
        ensure!(!candidates.is_empty(), "holds text where its first trace should be");
        match header.traces() {
            Some(stated) => {
                let lenient = ReadOptions { allow_cut_short: true, ..options };
                let layout = choose(input, candidates, &header.trailer_blocks(), lenient)?;
                layout.with_count(input, stated, options)
            }
            None => choose(input, candidates, &header.trailer_blocks(), options),
        }
    }

    /// Checks the traces that fit the file's size against the number that revision 2 states.
    fn with_count(self, input: &Input, stated: u64, options: ReadOptions) -> Result<Self> {
        let counted = Self { traces: stated.min(self.traces), is_cut_short: false, ..self.clone() };
        if stated > self.traces && !self.is_cut_short && !options.allow_cut_short {
            bail!(CutShort::BetweenTraces { found: self.traces, stated });
        } else if stated > self.traces {
            return cut_short(input, counted, options);
        }
        // What follows the stated traces is a trailer, unless more were appended.
        let sampling = |trace| self.sampling(input, trace);
        match (sampling(stated)? == sampling(0)?, self.is_cut_short) {
            (false, _) => Ok(counted),
            (true, false) => Ok(self),
            (true, true) => cut_short(input, self, options),
        }
    }

    fn of_su(input: &Input, options: ReadOptions) -> Result<Self> {
        let header = input.bytes(0, HEADER_BYTES)?;
        ensure!(
            header.len() == HEADER_BYTES,
            "holds {} bytes, fewer than one trace header",
            header.len()
        );
        // Where both orders fit the size, the true one has the smaller numbers in its header.
        let bits = |order: ByteOrder| -> u32 {
            let header = TraceHeader { bytes: &header, order };
            let common = Field::NAMED.iter().filter(|(_, field)| field.is_in_su());
            common.map(|&(_, field)| (header.get(field).abs() as u64 + 1).ilog2()).sum()
        };
        let mut orders = [ByteOrder::Little, ByteOrder::Big];
        orders.sort_by_key(|&order| bits(order));
        let candidates = orders.map(|order| Self {
            samples: TraceHeader { bytes: &header, order }.get(Field::SAMPLES) as usize,
            ..Self::blank(order, options.format.unwrap_or(SampleFormat::F32))
        });
        choose(input, candidates.into(), &[0], options)
    }

    /// The layout of traces that are held apart from their `file_header`, which for SU is empty.
    pub fn of_parts(
        file_header: &[u8],
        first: TraceHeader,
        format: SampleFormat,
        samples: usize,
        traces: u64,
    ) -> Result<Self> {
        ensure!(first.bytes.len() >= HEADER_BYTES, "has trace headers that are too short");
        let mut layout = match file_header.get(..FILE_HEADER_BYTES) {
            Some(bytes) => {
                Self::stated_by(&BinaryHeader { bytes: bytes.into(), order: first.order }, format)
            }
            None => Self::blank(first.order, format),
        };
        layout.intervals_us[1] = first.get(Field::INTERVAL);
        Ok(Self { header_bytes: first.bytes.len(), samples, traces, ..layout })
    }

    fn stated_by(header: &BinaryHeader, format: SampleFormat) -> Self {
        Self {
            is_su: false,
            revision: header.revision(),
            intervals_us: [header.interval_us(), 0.0],
            in_feet: header.unsigned(3255, 2) == 2,
            has_negative_polarity: header.unsigned(3257, 2) == 1,
            ..Self::blank(header.order, format)
        }
    }

    fn blank(order: ByteOrder, format: SampleFormat) -> Self {
        Self {
            is_su: true,
            order,
            format,
            revision: [0, 0],
            first_trace: 0,
            header_bytes: HEADER_BYTES,
            samples: 0,
            traces: 0,
            intervals_us: [0.0; 2],
            in_feet: false,
            has_negative_polarity: false,
            is_cut_short: false,
            headers_give_length: false,
        }
    }

    pub(crate) fn field(&self, input: &Input, trace: u64, field: Field) -> Result<Option<u64>> {
        read_field(input, self.order, self.trace_offset(trace), field)
    }

    /// The sample count and interval in a trace's header.
    fn sampling(&self, input: &Input, trace: u64) -> Result<[Option<u64>; 2]> {
        Ok([self.field(input, trace, Field::SAMPLES)?, self.field(input, trace, Field::INTERVAL)?])
    }

    /// Whether trace headers lie where this layout puts them: the first two and the last agree
    /// on sample count and interval, right or wrong. A lone header must hold `lone_count`.
    fn finds_headers(&self, input: &Input, lone_count: usize) -> Result<bool> {
        let sampling = |trace| self.sampling(input, trace);
        let first = sampling(0)?;
        if self.traces < 2 {
            return Ok(self.samples == lone_count && first[0] == Some(lone_count as u64));
        }
        Ok(first != [Some(0); 2] && first == sampling(1)? && first == sampling(self.traces - 1)?)
    }

    /// Refuses the file if, from `trace` on, traces of the lengths that their own headers state
    /// follow one another exactly to its end, and not all have this layout's length.
    pub(crate) fn refuse_varying_lengths(&self, input: &Input, trace: u64) -> Result<()> {
        let interval = self.field(input, 0, Field::INTERVAL)?;
        let (mut offset, mut number, mut first_odd) = (self.trace_offset(trace), trace, None);
        while let Some(samples @ 1..) = read_field(input, self.order, offset, Field::SAMPLES)? {
            if read_field(input, self.order, offset, Field::INTERVAL)? != interval {
                break;
            }
            number += 1;
            if samples != self.samples as u64 {
                first_odd.get_or_insert((number, samples));
            }
            offset += self.header_bytes as u64 + samples * self.format.bytes() as u64;
        }
        match first_odd {
            Some((number @ 2.., samples)) if offset == input.length => bail!(
                "traces vary in length: trace {number} has {samples} samples, and those before \
                 it {}; pad or cut them to one length",
                self.samples
            ),
            _ => Ok(()),
        }
    }
}

/// A two-byte field of the trace header at `offset`, if the file reaches that far.
fn read_field(input: &Input, order: ByteOrder, offset: u64, field: Field) -> Result<Option<u64>> {
    let bytes = input.bytes(offset + field.byte as u64 - 1, 2)?;
    Ok((bytes.len() == 2).then(|| order.unsigned(&bytes)))
}

/// `candidates` and `trailer_blocks` come most credible first.
fn choose(
    input: &Input,
    mut candidates: Vec<Layout>,
    trailer_blocks: &[u64],
    options: ReadOptions,
) -> Result<Layout> {
    candidates.retain(|layout| layout.samples > 0);
    let Some(stated) = candidates.first() else {
        bail!("no header gives the number of samples in a trace");
    };
    ensure!(stated.first_trace < input.length, "holds no traces");
    let largest = stated.samples;
    candidates.retain(|layout| layout.samples as u64 <= MAX_SAMPLES);
    ensure!(!candidates.is_empty(), "has {largest} samples a trace; the limit is {MAX_SAMPLES}");

    let mut fitting = Vec::new();
    for layout in &mut candidates {
        let (body, stride) = (input.length - layout.first_trace, layout.trace_bytes() as u64);
        layout.traces = body / stride;
        for bytes in trailer_blocks.iter().filter_map(|blocks| body.checked_sub(blocks * BLOCK)) {
            if bytes > 0 && bytes % stride == 0 {
                fitting.push(Layout { traces: bytes / stride, ..layout.clone() });
            }
        }
    }
    // A layout that finds only some of the headers has skipped traces, so the most traces win.
    let mut best: Option<(&Layout, bool)> = None;
    let whole = fitting.iter().map(|layout| (layout, true));
    for (layout, fits) in whole.chain(candidates.iter().map(|layout| (layout, false))) {
        let lone_count = if fits { layout.samples } else { candidates[0].samples };
        let has_more = best.is_none_or(|(best, _)| layout.traces > best.traces);
        if has_more && layout.finds_headers(input, lone_count)? {
            best = Some((layout, fits));
        }
    }
    if best.is_none() {
        candidates.iter().try_for_each(|layout| layout.refuse_varying_lengths(input, 0))?;
    }
    let mut layout = match (best, fitting.first()) {
        (Some((layout, true)), _) | (None, Some(layout)) => layout.clone(),
        (Some((layout, false)), _) => cut_short(input, layout.clone(), options)?,
        (None, None) => cut_short(input, candidates[0].clone(), options)?,
    };
    layout.intervals_us[1] = layout.field(input, 0, Field::INTERVAL)?.unwrap_or(0) as f64;
    layout.headers_give_length =
        layout.field(input, 0, Field::SAMPLES)? == Some(layout.samples as u64);
    Ok(layout)
}

fn cut_short(input: &Input, layout: Layout, options: ReadOptions) -> Result<Layout> {
    layout.refuse_varying_lengths(input, layout.traces)?;
    if options.allow_cut_short && layout.traces > 0 {
        return Ok(Layout { is_cut_short: true, ..layout });
    }
    bail!(CutShort::InTrace {
        trace: layout.traces + 1,
        start: layout.trace_offset(layout.traces),
        needed: layout.trace_bytes(),
        length: input.length,
    })
}
