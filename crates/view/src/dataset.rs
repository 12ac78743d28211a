//! An open file: its shape, its range of values, and planes through it.

use crate::geometry::{Geometry, TraceKeys};
use crate::reader::{Contents, TraceReader};
use crate::scaling::Scaling;
use anyhow::{Context, Result};
use echolith_formats::{Field, TraceHeader};
use echolith_picture::Palette;
use rayon::prelude::*;
use serde::Serialize;
use std::ops::Range;
use std::path::Path;

/// The range of values is judged by about this many.
const SAMPLES_FOR_RANGE: usize = 1 << 19;
/// In a compressed file, those samples come from this many places.
const PLACES_FOR_RANGE: usize = 6;
/// One negative value that is rarer than this marks gaps, as -999.25 does in a velocity.
const MOST_GAP_SHARE: f64 = 0.25;
const NUMBERING_FIELDS: [Field; 6] =
    [Field::INLINE, Field::CROSSLINE, Field::RECORD, Field::CHANNEL, Field::CDP, Field::OFFSET];

/// The fields of a header that say which trace it is, where they are set.
#[derive(Default, Serialize)]
pub struct Tags {
    numbers: Vec<(&'static str, f64)>,
    places_m: Vec<(&'static str, [f64; 2])>,
}

#[derive(Serialize)]
pub struct Dataset {
    #[serde(flatten)]
    pub geometry: Geometry,
    /// The values at the ends of the colour map, until the user says otherwise.
    pub range: [f64; 2],
    /// Whether the values swing about zero, unlike velocities.
    pub is_amplitude: bool,
    text: Vec<String>,
    warning: Option<&'static str>,
    #[serde(skip)]
    reader: TraceReader,
    #[serde(skip)]
    contents: Contents,
    /// The traces by which the range is judged.
    #[serde(skip)]
    sampled: Vec<Option<u64>>,
    /// The latest that was asked for.
    #[serde(skip)]
    scaled_range: (Scaling, [f64; 2]),
}

/// A rectangle of samples across one axis.
#[derive(Clone, PartialEq)]
pub struct SliceWindow {
    /// The horizontal one, and the vertical one.
    pub axes: [usize; 2],
    pub window: [Range<usize>; 2],
    /// The index on the third axis.
    pub at: usize,
}

impl SliceWindow {
    /// The middles of `count` equal parts of one side, in samples.
    pub fn spread(&self, side: usize, count: usize) -> impl Iterator<Item = f64> + Clone {
        let (start, length) = (self.window[side].start as f64, self.window[side].len() as f64);
        (0..count).map(move |part| start - 0.5 + (part as f64 + 0.5) * length / count as f64)
    }

    /// The positions of `counts` points spread over it, the vertical fastest.
    pub fn points(&self, counts: [usize; 2]) -> impl Iterator<Item = [f64; 3]> {
        self.spread(0, counts[0]).flat_map(move |across| {
            self.spread(1, counts[1]).map(move |down| {
                let mut point = [self.at as f64; 3];
                (point[self.axes[0]], point[self.axes[1]]) = (across, down);
                point
            })
        })
    }

    pub fn follows_traces(&self) -> bool {
        self.axes[1] == 2
    }
}

impl Dataset {
    pub fn open(path: &Path) -> Result<Self> {
        let (mut reader, contents) = TraceReader::open(path)?;
        let geometry =
            Geometry::find(&mut reader, &contents).with_context(|| path.display().to_string())?;
        let (traces, text) = match &contents {
            Contents::Traces { layout, text } => (layout.traces, text.clone()),
            Contents::Array(_) => {
                ((geometry.axes[0].count * geometry.axes[1].count) as u64, Vec::new())
            }
        };
        let sampled = some_traces(&reader, traces, geometry.axes[2].count);
        let mut values = reader.read(&sampled, 0..geometry.axes[2].count)?;
        // Zeros are mutes and padding.
        values.retain(|&value| value != 0.0 && value.is_finite());
        let negatives: Vec<_> = values.iter().filter(|&&value| value < 0.0).collect();
        let is_amplitude = negatives.len() as f64 >= MOST_GAP_SHARE * values.len() as f64
            || negatives.windows(2).any(|pair| pair[0] != pair[1]);
        let range = limits(&values, is_amplitude);
        Ok(Self {
            geometry,
            range,
            is_amplitude,
            text,
            warning: reader.warning()?,
            reader,
            contents,
            sampled,
            scaled_range: (Scaling::default(), range),
        })
    }

    /// The colour range that the file would have if it held only `values`.
    pub fn range_of(&self, values: &[f32]) -> [f64; 2] {
        limits(values, self.is_amplitude)
    }

    /// The colour range of its traces once they are scaled.
    pub fn range_after(&mut self, scaling: Scaling) -> Result<[f64; 2]> {
        if self.scaled_range.0 != scaling {
            let values = self.read_scaled(&self.sampled.clone(), scaling)?;
            self.scaled_range = (scaling, self.range_of(&values));
        }
        Ok(self.scaled_range.1)
    }

    pub fn is_in_blocks(&self) -> bool {
        self.reader.is_in_blocks()
    }

    /// The samples nearest to [`SliceWindow::points`]. Along traces, `counts` must take every one.
    pub fn read(
        &mut self,
        cut: &SliceWindow,
        counts: [usize; 2],
        scaling: Scaling,
    ) -> Result<Vec<f32>> {
        let (counts, samples) = match cut.follows_traces() {
            true => ([counts[0], 1], cut.window[1].clone()),
            false => (counts, cut.at..cut.at + 1),
        };
        let trace_at =
            |[a, b, _]: [f64; 3]| self.geometry.trace_at([a, b].map(|at| at.round() as usize));
        let traces: Vec<_> = cut.points(counts).map(trace_at).collect();
        if scaling.is_none() {
            return self.reader.read(&traces, samples);
        }
        let whole = self.read_scaled(&traces, scaling)?;
        let whole = whole.chunks(self.geometry.axes[2].count);
        Ok(whole.flat_map(|trace| &trace[samples.clone()]).copied().collect())
    }

    /// Whole traces, so that zooming does not change their scaling.
    fn read_scaled(&mut self, traces: &[Option<u64>], scaling: Scaling) -> Result<Vec<f32>> {
        let (axis, is_in_depth) = (&self.geometry.axes[2], self.geometry.is_in_depth());
        let mut first_of = |trace: &Option<u64>| match (trace, &self.contents) {
            _ if is_in_depth || scaling.gain == 0.0 => Ok(0.0),
            (&Some(trace), Contents::Traces { layout, .. }) if self.geometry.delays_differ => {
                let header =
                    TraceHeader { bytes: &self.reader.header(trace)?, order: layout.order };
                Ok(axis.of_delay(layout.delay(header, Field::DELAY)))
            }
            _ => Ok(axis.first),
        };
        let firsts = traces.iter().map(&mut first_of).collect::<Result<Vec<_>>>()?;
        let mut values = self.reader.read(traces, 0..axis.count)?;
        let each = values.par_chunks_mut(axis.count).zip(firsts);
        each.for_each(|(trace, first)| scaling.apply(trace, axis, first));
        Ok(values)
    }

    pub fn value(&mut self, trace: u64, sample: usize) -> Result<f32> {
        Ok(self.reader.read(&[Some(trace)], sample..sample + 1)?[0])
    }

    /// The numbers and positions in a trace's header; empty for an array.
    pub fn tags(&mut self, trace: u64) -> Result<Tags> {
        let Contents::Traces { layout, .. } = &self.contents else { return Ok(Tags::default()) };
        let header = TraceHeader { bytes: &self.reader.header(trace)?, order: layout.order };
        let fields = Field::NAMED.iter().filter(|(_, field)| NUMBERING_FIELDS.contains(field));
        let fields = fields.filter(|(_, field)| !layout.is_su || field.is_in_su());
        let numbers = fields.map(|&(name, field)| (name, header.get(field)));
        let numbers = numbers.chain([("delay", layout.delay(header, Field::DELAY))]);
        let places =
            ["bin", "source", "receiver"].into_iter().zip(TraceKeys::of(header, layout).places_m);
        Ok(Tags {
            numbers: numbers.filter(|number| number.1 != 0.0).collect(),
            places_m: places.filter(|place| place.1 != [0.0; 2]).collect(),
        })
    }
}

/// Zeros and gaps do not count.
fn limits(values: &[f32], is_amplitude: bool) -> [f64; 2] {
    if is_amplitude {
        return Palette::Amplitude.limits(values);
    }
    let positives: Vec<_> = values.iter().copied().filter(|&value| value > 0.0).collect();
    Palette::Velocity.limits(&positives)
}

fn some_traces(reader: &TraceReader, traces: u64, samples: usize) -> Vec<Option<u64>> {
    let wanted = (SAMPLES_FOR_RANGE.div_ceil(samples) as u64).min(traces);
    let places = if reader.is_in_blocks() { wanted.min(PLACES_FOR_RANGE as u64) } else { wanted };
    let (each, stretch) = (wanted / places, traces as f64 / places as f64);
    let picks = (0..places).flat_map(|place| {
        // Even steps could keep to one edge of a cube, so each is shifted by the golden ratio.
        let shift = (place as f64 * 0.618_034).fract() * (stretch - each as f64);
        let first = ((place as f64 * stretch + shift) as u64).min(traces - each);
        (first..first + each).map(Some)
    });
    picks.collect()
}
