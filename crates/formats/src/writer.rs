//! Writes big-endian SEG-Y with IEEE samples.

use crate::binary_header::FILE_HEADER_BYTES;
use crate::layout::MAX_SAMPLES;
use crate::{ByteOrder, Field, HEADER_BYTES, HeaderBuffer, PendingFile, SampleFormat, text};
use anyhow::{Context, Result, ensure};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct SegyDescription<'a> {
    /// Lines for the text header; 38 of 76 characters fit.
    pub text: &'a [String],
    pub traces: u64,
    pub samples: usize,
    /// The sample interval as stored: microseconds, or millimetres in depth.
    pub interval: f64,
    pub in_feet: bool,
    pub sorting: Sorting,
    /// The traces in the largest shot or gather; 1 for a stack.
    pub ensemble_traces: usize,
}

/// The discriminants are the codes of byte 3229.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sorting {
    AsRecorded = 1,
    CdpEnsembles = 2,
    Stacked = 4,
}

/// Takes traces in any order and from any thread. Samples never written are zero.
#[derive(Debug)]
pub struct SegyWriter {
    output: PendingFile,
    traces: u64,
    samples: usize,
    /// Sample count and interval for the 16-bit fields; 0 where they do not fit.
    short_fields: [u16; 2],
}

impl SegyWriter {
    pub fn create(path: &Path, description: &SegyDescription) -> Result<Self> {
        Self::create_in(PendingFile::create(path)?, description)
    }

    /// Traces that `output` already holds are kept.
    pub fn create_in(output: PendingFile, description: &SegyDescription) -> Result<Self> {
        let &SegyDescription { text, traces, samples, interval, in_feet, sorting, ensemble_traces } =
            description;
        ensure!(
            (1..=MAX_SAMPLES).contains(&(samples as u64)),
            "{} would have {samples} samples a trace; the limit is {MAX_SAMPLES}",
            output.destination().display()
        );
        let short = |value: f64| u16::try_from(value.round() as i64).unwrap_or(0);
        let short_fields = [short(samples as f64), short(interval)];
        // Revision 1 is read everywhere, so revision 2 is kept for what needs its longer fields.
        let is_extended =
            short_fields[0] == 0 || (f64::from(short_fields[1]) - interval).abs() > 1e-6;

        let mut header =
            text::encode(text, if is_extended { "SEG-Y_REV2.0" } else { "SEG Y REV1" });
        header.resize(FILE_HEADER_BYTES, 0);
        let mut set = |byte: usize, width: usize, value: u64| {
            ByteOrder::Big.store(value, &mut header[byte - 1..][..width]);
        };
        set(3213, 2, ensemble_traces.min(i16::MAX as usize) as u64);
        set(3217, 2, short_fields[1].into());
        set(3221, 2, short_fields[0].into());
        set(3225, 2, SampleFormat::F32 as u64);
        set(3227, 2, ensemble_traces.min(i16::MAX as usize) as u64);
        set(3229, 2, sorting as u64);
        set(3255, 2, if in_feet { 2 } else { 1 });
        set(3501, 1, if is_extended { 2 } else { 1 });
        set(3503, 2, 1);
        if is_extended {
            set(3269, 4, samples as u64);
            set(3273, 8, interval.to_bits());
            set(3297, 4, 0x0102_0304);
        }

        let writer = Self { output, traces, samples, short_fields };
        writer.write(0, &header)?;
        writer.output.file().set_len(writer.offset(traces)).with_context(|| writer.failure())?;
        Ok(writer)
    }

    /// Writes a trace's header, with the file's sample count and interval in it.
    pub fn put_header(&self, trace: u64, header: HeaderBuffer) -> Result<()> {
        assert!(trace < self.traces);
        self.write(self.offset(trace), &self.complete(header).0)
    }

    pub fn put_samples(&self, trace: u64, values: &[f32]) -> Result<()> {
        assert!(trace < self.traces && values.len() == self.samples);
        let bytes: Vec<[u8; 4]> = values.iter().map(|value| value.to_be_bytes()).collect();
        self.write(self.offset(trace) + HEADER_BYTES as u64, bytes.as_flattened())
    }

    /// Writes whole traces one after another, from trace `first` on.
    pub fn put_traces<'a>(
        &self,
        first: u64,
        traces: impl IntoIterator<Item = (HeaderBuffer, &'a [f32])>,
    ) -> Result<()> {
        const WRITE_BYTES: usize = 1 << 20;
        let (mut offset, mut bytes) = (self.offset(first), Vec::new());
        for (trace, (header, values)) in (first..).zip(traces) {
            assert!(trace < self.traces && values.len() == self.samples);
            bytes.extend(self.complete(header).0);
            bytes.extend(values.iter().flat_map(|value| value.to_be_bytes()));
            if bytes.len() >= WRITE_BYTES {
                self.write(offset, &bytes)?;
                offset += bytes.len() as u64;
                bytes.clear();
            }
        }
        self.write(offset, &bytes)
    }

    /// Makes what was put so far outlast a crash.
    pub fn sync(&self) -> Result<()> {
        self.output.file().sync_all().with_context(|| self.failure())
    }

    /// Makes the file appear under its name.
    pub fn finish(self) -> Result<()> {
        self.output.commit()
    }

    fn complete(&self, mut header: HeaderBuffer) -> HeaderBuffer {
        header.set(Field::SAMPLES, self.short_fields[0]).set(Field::INTERVAL, self.short_fields[1]);
        header
    }

    fn offset(&self, trace: u64) -> u64 {
        FILE_HEADER_BYTES as u64 + trace * (HEADER_BYTES + 4 * self.samples) as u64
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.output.file().write_all_at(bytes, offset).with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.output.destination().display())
    }
}
