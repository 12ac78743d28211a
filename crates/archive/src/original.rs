//! The file that is to be compressed, and how it is cut into slabs.

use crate::slab::{MOST_SAMPLES, Slab, TraceEncoding};
use anyhow::{Context, Result, bail};
use echolith_formats::{ArrayFile, Field, FileKind, ReadOptions, SampleFormat, TraceFile};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The codec's blocks are cubes only if each axis is this long.
const THINNEST_CUBE: usize = 8;
/// The row into which an array is folded if its own rows are too few or too long.
const FOLDED_ROW: usize = 256;

pub struct Original {
    path: PathBuf,
    file: File,
    length: u64,
    /// The open trace file. An array has none, and no trace headers to check.
    traces: Option<TraceFile>,
    encoding: TraceEncoding,
    first_trace: u64,
    /// The shapes of the slabs, in order.
    shapes: Vec<[usize; 3]>,
}

impl Original {
    /// `format` takes the place of a SEG-Y file's own label.
    pub fn open(path: &Path, format: Option<SampleFormat>) -> Result<Self> {
        let (traces, encoding, first_trace, shapes) = match FileKind::of_array(path)? {
            Some(FileKind::Npy) => {
                let array = ArrayFile::open_npy(path)?;
                let encoding =
                    TraceEncoding { format: array.format, order: array.order, header_bytes: 0 };
                (None, encoding, array.data_offset, array_slabs(&array, encoding))
            }
            Some(kind) => {
                bail!("{}: {kind} cannot be compressed; SEG-Y, SU and .npy can", path.display())
            }
            None => {
                let file = TraceFile::open(path, ReadOptions { format, allow_cut_short: false })?;
                let layout = file.layout().clone();
                let encoding = TraceEncoding {
                    format: layout.format,
                    order: layout.order,
                    header_bytes: layout.header_bytes,
                };
                let across = traces_an_inline(&file)?;
                let shapes =
                    slabs([layout.traces as usize / across, across, layout.samples], encoding);
                (Some(file), encoding, layout.first_trace, shapes)
            }
        };
        let file = File::open(path).with_context(|| path.display().to_string())?;
        let length = file.metadata()?.len();
        Ok(Self { path: path.to_owned(), file, length, traces, encoding, first_trace, shapes })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether samples that are labelled IBM look like IEEE floats.
    pub fn has_doubtful_format(&self) -> Result<bool> {
        self.traces.as_ref().map_or(Ok(false), TraceFile::looks_like_ieee)
    }

    /// The bytes before the first trace, and after the last.
    pub(crate) fn outside_traces(&self) -> [Range<u64>; 2] {
        let inside: u64 =
            self.shapes.iter().map(|&shape| self.encoding.bytes_of(shape) as u64).sum();
        [0..self.first_trace, self.first_trace + inside..self.length]
    }

    pub(crate) fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).with_context(|| {
            format!("{}: cannot read at byte {}", self.path.display(), range.start)
        })?;
        Ok(bytes)
    }

    pub(crate) fn slabs(&self) -> impl Iterator<Item = Result<Slab>> {
        let (mut end, mut end_trace) = (self.first_trace, 0);
        self.shapes.iter().map(move |&shape| {
            let (start, first_trace) = (end, end_trace);
            end += self.encoding.bytes_of(shape) as u64;
            end_trace += (shape[0] * shape[1]) as u64;
            let mut bytes = Vec::new();
            match &self.traces {
                // This notices a trace of another length, whose header must not pass for samples.
                Some(file) => {
                    bytes.reserve_exact((end - start) as usize);
                    file.for_each_trace(first_trace..end_trace, |_, trace| {
                        bytes.extend_from_slice(trace.header.bytes);
                        bytes.extend_from_slice(trace.sample_bytes);
                        Ok(())
                    })?;
                }
                None => bytes = self.bytes(start..end)?,
            }
            Ok(Slab { encoding: self.encoding, shape, bytes })
        })
    }
}

/// The length of the first inline if the file may be a regular cube, else 1. A mistake costs only
/// compression.
fn traces_an_inline(file: &TraceFile) -> Result<usize> {
    let layout = file.layout();
    let most = (layout.traces as usize).min(MOST_SAMPLES / layout.samples) / THINNEST_CUBE;
    if layout.is_su || most < THINNEST_CUBE {
        return Ok(1);
    }
    let mut lines = Vec::new();
    file.for_each_header(0..most as u64 + 1, |_, header| {
        lines.push([header.get(Field::INLINE), header.get(Field::CROSSLINE)]);
        Ok(())
    })?;
    // Either number may be the slow one.
    let run = |slow: usize| lines.iter().take_while(|line| line[slow] == lines[0][slow]).count();
    let is_regular = |&across: &usize| {
        (THINNEST_CUBE..=most).contains(&across) && layout.traces.is_multiple_of(across as u64)
    };
    Ok([run(0), run(1)].into_iter().find(is_regular).unwrap_or(1))
}

fn array_slabs(array: &ArrayFile, encoding: TraceEncoding) -> Vec<[usize; 3]> {
    let mut shape: Vec<usize> = array.shape().into_iter().filter(|&extent| extent > 1).collect();
    if array.is_fortran_order {
        shape.reverse();
    }
    let (length, across) = (shape.pop().unwrap_or(1), shape.pop().unwrap_or(1));
    let count = array.count();
    if count > length && length <= MOST_SAMPLES {
        return slabs([count / length / across, across, length], encoding);
    }
    let mut shapes = slabs([1, count / FOLDED_ROW, FOLDED_ROW], encoding);
    shapes.extend(Some([1, 1, count % FOLDED_ROW]).filter(|shape| shape[2] > 0));
    shapes
}

/// Cuts along the slowest axis, between the codec's blocks where possible.
fn slabs([planes, across, length]: [usize; 3], encoding: TraceEncoding) -> Vec<[usize; 3]> {
    let trace_bytes = encoding.bytes_of([1, 1, length]).max(4 * length);
    let most_traces = (4 * MOST_SAMPLES / trace_bytes).max(1);
    let is_cube = across > 1 && planes.min(most_traces / across) >= THINNEST_CUBE;
    let (count, across, block_sides) =
        if is_cube { (planes, across, [64, 16]) } else { (planes * across, 1, [256, 64]) };
    let most = most_traces / across;
    let side = block_sides.into_iter().find(|&side| side <= most && most < count).unwrap_or(1);
    let each = most / side * side;
    (0..count).step_by(each).map(|first| [each.min(count - first), across, length]).collect()
}
