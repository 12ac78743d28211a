//! A file's traces as a volume: two axes that pick a trace, and a third along it.

mod cube;
mod gathers;
mod headers;
mod line;

use crate::reader::{Contents, TraceReader};
use anyhow::Result;
use echolith_formats::{Field, Layout, TraceHeader};
use echolith_survey::{StatedAxis, stated_axis};
use headers::Headers;
pub use headers::TraceKeys;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cube,
    /// A 2-D line, whose first axis has one position.
    Line,
    /// Gathers, which the first axis counts.
    Gathers,
}

#[derive(Clone, Debug, Serialize)]
pub struct Axis {
    /// The name of a slice across it.
    name: String,
    label: String,
    unit: &'static str,
    pub first: f64,
    pub step: f64,
    pub count: usize,
    numbers: Option<Numbers>,
}

/// What the headers call each position on an axis.
#[derive(Clone, Debug, Serialize)]
struct Numbers {
    name: &'static str,
    /// Even series of numbers, each as its first number, its step and its count.
    series: Vec<[i64; 3]>,
}

impl Numbers {
    fn new(name: &'static str, numbers: impl IntoIterator<Item = i64>) -> Self {
        let mut series: Vec<[i64; 3]> = Vec::new();
        for number in numbers {
            match series.last_mut() {
                Some([first, step, count @ 1]) => (*step, *count) = (number - *first, 2),
                Some([first, step, count]) if number == *first + *step * *count => *count += 1,
                _ => series.push([number, 1, 1]),
            }
        }
        Self { name, series }
    }
}

/// Where the traces lie in the world.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct WorldPosition {
    pub first_m: [f64; 2],
    /// The vector from one trace to the next along each axis; zero along a line's first.
    pub steps_m: [[f64; 2]; 2],
}

#[derive(Serialize)]
pub struct Geometry {
    pub kind: Kind,
    pub axes: [Axis; 3],
    pub placement: Option<WorldPosition>,
    /// The position of each gather, if they are sorted by bin.
    #[serde(skip)]
    pub bins_m: Vec<[f64; 2]>,
    /// Whether the traces' delays differ, so that the vertical axis counts from each one's own.
    #[serde(skip)]
    pub delays_differ: bool,
    #[serde(skip)]
    table: TraceTable,
}

/// Which trace each position has. It grows with the number of lines, not of traces.
struct TraceTable {
    /// The axis that changes least often in the file.
    slow: usize,
    /// The runs at each position on that axis, in order.
    rows: Vec<Vec<TraceRun>>,
}

/// Traces that follow one another in the file, at evenly spaced positions.
#[derive(Clone, Copy)]
struct TraceRun {
    first_trace: u64,
    count: i64,
    first: i64,
    /// Not zero.
    step: i64,
}

impl TraceRun {
    fn packed(first_trace: u64, count: u64) -> Self {
        Self { first_trace, count: count as i64, first: 0, step: 1 }
    }

    fn last(&self) -> i64 {
        self.first + self.step * (self.count - 1)
    }

    fn bounds(&self) -> [i64; 2] {
        [self.first.min(self.last()), self.first.max(self.last())]
    }
}

impl Axis {
    /// Counted from 1.
    pub fn counted(name: &str, count: usize) -> Self {
        let (name, label) = (name.into(), name.into());
        Self { name, label, unit: "", first: 1.0, step: 1.0, count, numbers: None }
    }

    pub fn measured(self, label: &str, unit: &'static str, first: f64, step: f64) -> Self {
        Self { label: label.into(), unit, first, step, ..self }
    }

    /// A header's delay, in this vertical axis's unit.
    pub fn of_delay(&self, delay_ms: f64) -> f64 {
        if self.unit == "s" { delay_ms / 1e3 } else { delay_ms }
    }

    /// Takes the label and scale from an RSF header, if that gives a step.
    fn described(self, header: Option<&echolith_formats::Axis>) -> Self {
        let Some((header, step)) = header.and_then(|it| Some((it, it.step?))) else { return self };
        if !step.is_normal() {
            return self;
        }
        let name = header.label.as_ref().unwrap_or(&self.label);
        let label = header.unit.as_ref().map_or(name.clone(), |unit| format!("{name} ({unit})"));
        self.measured(&label, "", header.origin.unwrap_or(0.0), step)
    }

    /// Measures it in the world's x or y if it runs along one, and else in distance from its start.
    fn placed(self, otherwise: &str, first_m: [f64; 2], step_m: [f64; 2]) -> Self {
        let length_m = step_m[0].hypot(step_m[1]);
        match (0..2).find(|&axis| step_m[1 - axis].abs() < 1e-4 * length_m) {
            Some(axis) => self.measured(["x", "y"][axis], "m", first_m[axis], step_m[axis]),
            None => self.measured(otherwise, "m", 0.0, length_m),
        }
    }

    /// SEG-Y has no field that tells time from depth, so only echolith's own text and shot
    /// records are sure.
    fn vertical(layout: &Layout, text: &[String], first: TraceHeader, is_record: bool) -> Self {
        let (stored, delay) = (layout.interval_us(), layout.delay(first, Field::DELAY));
        let named = |name| Self::counted(name, layout.samples);
        match stated_axis(text, stored, delay) {
            Some(StatedAxis::Depth { top_m, step_m }) => {
                named("Depth").measured("Depth", "m", top_m, step_m)
            }
            _ if stored == 0.0 => named("Sample"),
            Some(StatedAxis::Time) => {
                named("Time").measured("Time", "s", delay / 1e3, stored / 1e6)
            }
            None if is_record => named("Time").measured("Time", "s", delay / 1e3, stored / 1e6),
            None => {
                let label = if layout.in_feet {
                    "Time (ms) or depth (ft)"
                } else {
                    "Time (ms) or depth (m)"
                };
                // No survey is sampled this finely in time or in thousandths of a metre.
                let step = if stored <= 100.0 { stored } else { stored / 1e3 };
                named("Time or depth").measured(label, "", delay, step)
            }
        }
    }
}

impl WorldPosition {
    pub fn world_m(&self, [a, b]: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|i| self.first_m[i] + a * self.steps_m[0][i] + b * self.steps_m[1][i])
    }

    /// The inverse of [`Self::world_m`]. A point beside a line is projected on it.
    pub fn position(&self, world_m: [f64; 2]) -> [f64; 2] {
        let ([east, north], [a, b]) = ([0, 1].map(|i| world_m[i] - self.first_m[i]), self.steps_m);
        match a[0] * b[1] - a[1] * b[0] {
            0.0 => [0.0, (east * b[0] + north * b[1]) / (b[0] * b[0] + b[1] * b[1])],
            area => [(east * b[1] - north * b[0]) / area, (north * a[0] - east * a[1]) / area],
        }
    }
}

/// A geometry without its vertical axis.
struct TraceOrder {
    kind: Kind,
    axes: [Axis; 2],
    placement: Option<WorldPosition>,
    bins_m: Vec<[f64; 2]>,
    table: TraceTable,
}

impl Geometry {
    /// Reads a few headers of each inline or gather.
    pub fn find(reader: &mut TraceReader, contents: &Contents) -> Result<Self> {
        let (layout, text) = match contents {
            Contents::Traces { layout, text } => (layout, text),
            Contents::Array(axes) => return Ok(Self::of_array(axes, reader.described_axes())),
        };
        let first = TraceHeader { bytes: &reader.header(0)?, order: layout.order };
        let mut headers = Headers::new(reader, layout)?;
        let plan = match cube::find(&mut headers)? {
            None => gathers::find(&mut headers)?,
            cube => cube,
        };
        let TraceOrder { kind, axes: [a, mut b], mut placement, bins_m, table } =
            plan.map_or_else(|| line::find(&mut headers), Ok)?;
        // SEG-Y has no field for these, so echolith keeps them in the offset and in x.
        let says = |words| text.iter().any(|line| line.contains(words));
        if kind == Kind::Gathers && says(" angles, in degrees") {
            b = Axis::counted("Angle", b.count).measured("Angle", "degrees", b.first, b.step);
        } else if kind == Kind::Line && says("X is its RMS velocity") {
            (b.label, b.unit, placement) = ("RMS velocity".into(), "m/s", None);
        }
        let mut vertical =
            Axis::vertical(layout, text, first, kind == Kind::Gathers && headers.are_shots());
        let delays_differ = headers.delays_differ;
        if delays_differ {
            vertical.label += " after each trace's delay";
            vertical.first = 0.0;
        }
        Ok(Self { kind, axes: [a, b, vertical], placement, bins_m, delays_differ, table })
    }

    fn of_array(stored: &[(usize, usize)], described: &[echolith_formats::Axis]) -> Self {
        let axis = |position: usize| match stored.len().checked_sub(3 - position) {
            Some(index) => {
                let (number, count) = stored[index];
                let axis = Axis { first: 0.0, ..Axis::counted(&format!("Axis {number}"), count) };
                axis.described(described.get(number))
            }
            None => Axis::counted("Line", 1),
        };
        let axes = [0, 1, 2].map(axis);
        let [rows, across] = [0, 1].map(|axis| axes[axis].count as u64);
        let rows = (0..rows).map(|row| vec![TraceRun::packed(row * across, across)]).collect();
        let kind = if stored.len() == 3 { Kind::Cube } else { Kind::Line };
        let table = TraceTable { slow: 0, rows };
        Self { kind, axes, placement: None, bins_m: Vec::new(), delays_differ: false, table }
    }

    pub fn is_in_depth(&self) -> bool {
        self.axes[2].unit == "m"
    }

    pub fn trace_at(&self, position: [usize; 2]) -> Option<u64> {
        let (row, at) =
            (&self.table.rows[position[self.table.slow]], position[1 - self.table.slow] as i64);
        let span = row.get(row.partition_point(|span| span.bounds()[1] < at))?;
        let steps = (at - span.first) / span.step;
        let is_held = (0..span.count).contains(&steps) && span.first + steps * span.step == at;
        is_held.then(|| span.first_trace + steps as u64)
    }
}
