//! Traces and their headers, from whichever kind of file holds them.

use anyhow::{Context, Result, ensure};
use echolith_archive::Archive;
use echolith_formats::{
    ArrayFile, Axis, FileKind, Layout, ReadOptions, TraceFile, npy_shape, text_lines,
};
use rayon::prelude::*;
use std::ops::Range;
use std::path::Path;

/// Copying this much costs about as much as another call to the system, so such a gap is read too.
const MOST_GAP_BYTES: usize = 6000;
const MOST_TRACES_A_READ: usize = 64;

pub enum TraceReader {
    Traces(TraceFile),
    Array(ArrayFile, usize),
    Archive(Archive),
}

pub enum Contents {
    Traces {
        layout: Layout,
        text: Vec<String>,
    },
    /// The axes that are longer than one, slowest first, each with its number in the array.
    Array(Vec<(usize, usize)>),
}

fn stored_axes(shape: Vec<usize>, is_fortran_order: bool) -> Result<Vec<(usize, usize)>> {
    let mut axes: Vec<_> = shape.into_iter().enumerate().filter(|axis| axis.1 > 1).collect();
    ensure!(
        (2..=3).contains(&axes.len()),
        "is an array of {} dimension(s), not 2 or 3",
        axes.len()
    );
    if is_fortran_order {
        axes.reverse();
    }
    Ok(axes)
}

impl TraceReader {
    pub fn open(path: &Path) -> Result<(Self, Contents)> {
        let name = || path.display().to_string();
        if Archive::is_at(path) {
            return Self::open_archive(path).with_context(name);
        }
        let array = match FileKind::from_name(path) {
            Some(FileKind::Npy) => ArrayFile::open_npy(path)?,
            Some(FileKind::Rsf) => ArrayFile::open_rsf(path)?,
            _ => {
                let file =
                    TraceFile::open(path, ReadOptions { format: None, allow_cut_short: true })?;
                let contents =
                    Contents::Traces { layout: file.layout().clone(), text: file.text_header()? };
                return Ok((Self::Traces(file), contents));
            }
        };
        let axes = stored_axes(array.shape(), array.is_fortran_order).with_context(name)?;
        Ok((Self::Array(array, axes[axes.len() - 1].1), Contents::Array(axes)))
    }

    fn open_archive(path: &Path) -> Result<(Self, Contents)> {
        let mut archive = Archive::open(path)?;
        let contents = match archive.layout()? {
            Some(layout) => Contents::Traces { layout, text: text_lines(archive.file_header()) },
            None => {
                let (shape, is_fortran_order) = npy_shape(archive.file_header())?;
                let axes = stored_axes(shape, is_fortran_order)?;
                let (&(_, samples), slower) = axes.split_last().context("has no axes")?;
                let traces = slower.iter().fold(1_u64, |n, axis| n.saturating_mul(axis.1 as u64));
                ensure!(
                    (traces, samples) == (archive.traces(), archive.samples()),
                    "has rows too long to show"
                );
                Contents::Array(axes)
            }
        };
        Ok((Self::Archive(archive), contents))
    }

    /// What an array's header says of its axes.
    pub fn described_axes(&self) -> &[Axis] {
        if let Self::Array(file, _) = self { &file.axes } else { &[] }
    }

    /// Whether a trace costs as much to read as thousands of its neighbours.
    pub fn is_in_blocks(&self) -> bool {
        matches!(self, Self::Archive(_))
    }

    /// What the user should know before trusting a picture.
    pub fn warning(&self) -> Result<Option<&'static str>> {
        Ok(match self {
            Self::Traces(file) if file.layout().is_cut_short => {
                Some("The file is cut short; its whole traces are shown.")
            }
            Self::Traces(file) if file.looks_like_ieee()? => {
                Some("The samples are labelled IBM, and read so, but look like IEEE floats.")
            }
            _ => None,
        })
    }

    /// The bytes of a trace's header; empty for an array.
    pub fn header(&mut self, trace: u64) -> Result<Vec<u8>> {
        match self {
            Self::Traces(file) => {
                let mut bytes = vec![0; file.layout().header_bytes];
                file.read_bytes(file.layout().trace_offset(trace), &mut bytes).map(|()| bytes)
            }
            Self::Array(..) => Ok(Vec::new()),
            Self::Archive(archive) => archive.header(trace),
        }
    }

    /// The `samples` of each trace in turn; NaN where there is no trace.
    pub fn read(&mut self, traces: &[Option<u64>], samples: Range<usize>) -> Result<Vec<f32>> {
        let mut values = vec![f32::NAN; traces.len() * samples.len()];
        let slots = traces.iter().zip(values.chunks_mut(samples.len()));
        let mut wanted: Vec<_> = slots.filter_map(|(&trace, slot)| Some((trace?, slot))).collect();
        wanted.sort_unstable_by_key(|wanted| wanted.0);
        match self {
            Self::Traces(file) => read_traces(file, &mut wanted, samples)?,
            Self::Array(file, length) => {
                let buffer = || vec![0.0; samples.len()];
                wanted.par_iter_mut().try_for_each_init(buffer, |wide, (trace, slot)| {
                    let read = file.read_stored(*trace as usize * *length + samples.start, wide);
                    read.map(|()| {
                        slot.iter_mut().zip(wide).for_each(|(to, from)| *to = *from as f32)
                    })
                })?;
            }
            Self::Archive(archive) => archive.read(&mut wanted, samples.start)?,
        }
        Ok(values)
    }
}

/// Fills each of `wanted`, which are in order of their traces.
fn read_traces(
    file: &TraceFile,
    wanted: &mut [(u64, &mut [f32])],
    samples: Range<usize>,
) -> Result<()> {
    let layout = file.layout();
    let [skipped, length] =
        [samples.start, samples.len()].map(|count| count * layout.format.bytes());
    let start = |trace: u64| layout.trace_offset(trace) + (layout.header_bytes + skipped) as u64;
    let distance = |from: u64, to: u64| (start(to) - start(from)) as usize;
    wanted.par_chunks_mut(MOST_TRACES_A_READ).try_for_each_init(Vec::new, |bytes, wanted| {
        for run in wanted.chunk_by_mut(|a, b| distance(a.0, b.0) <= length + MOST_GAP_BYTES) {
            let first = run[0].0;
            bytes.resize(distance(first, run[run.len() - 1].0) + length, 0);
            file.read_bytes(start(first), bytes)?;
            for (trace, slot) in run {
                layout.format.decode(
                    layout.order,
                    &bytes[distance(first, *trace)..][..length],
                    slot,
                );
            }
        }
        Ok(())
    })
}
