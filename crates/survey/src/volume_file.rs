//! Writes an image or a velocity as SEG-Y that overlays the velocity file.

use crate::bins::Bins;
use crate::headers::{coordinate_scalar, is_whole, metres_per_unit, scaled_delay};
use crate::span::rounded;
use crate::time_axis::DATUM;
use crate::velocity::{FIRST_TIME, depth_axis_line};
use crate::{Model, Span};
use anyhow::Result;
use echolith_formats::{
    Field, HeaderBuffer, SegyDescription, SegyWriter, Sorting, TEXT_CARDS, apply_scalar,
};
use echolith_grid::{AnyVolume, Grid, Volume};
use std::path::Path;

/// One output trace.
#[derive(Clone, Copy)]
struct OutputTrace {
    cell: [usize; 2],
    lines: [i32; 2],
    /// The position, in the output's unit of length.
    world: [f64; 2],
    scalar: i16,
}

/// The vertical axis, as SEG-Y stores it and as the text header explains it.
struct VerticalAxis {
    interval: f64,
    first: f64,
    text: Vec<String>,
    /// The elevation of time zero, in the output's unit of length.
    datum_elevation: f64,
}

impl VerticalAxis {
    fn depth(grid: &Grid, in_feet: bool) -> Self {
        let [top, step] =
            [grid.origin_m[2], grid.spacing_m[2]].map(|m| m / metres_per_unit(in_feet));
        let thousandths = (step * 1000.0).round();
        let fits = (1.0..=65_535.0).contains(&thousandths);
        let unit = match (in_feet, fits) {
            (false, true) => "millimetres",
            (false, false) => "metres",
            (true, true) => "0.001 ft",
            (true, false) => "feet",
        };
        Self {
            interval: if fits { thousandths } else { step.round() },
            first: top,
            text: vec![
                depth_axis_line(top, step, in_feet),
                format!("Depth is below elevation zero. The sample interval is in {unit}"),
            ],
            datum_elevation: 0.0,
        }
    }

    fn time(grid: &Grid, datum_m: Option<f64>, in_feet: bool) -> Self {
        let (first_s, step_s) = (grid.origin_m[2], grid.spacing_m[2]);
        let elevation = datum_m.map(|depth_m| 0.0 - depth_m / metres_per_unit(in_feet));
        let mut text = vec![
            format!("{FIRST_TIME}{first_s} s, time step {step_s} s"),
            "Time is two-way. The sample interval is in microseconds".to_owned(),
        ];
        text.extend(elevation.map(|elevation| {
            let (elevation, unit) = (rounded(elevation), if in_feet { "ft" } else { "m" });
            format!("{DATUM}{elevation} {unit} (bytes 53, 57; scalar 69)")
        }));
        let datum_elevation = elevation.unwrap_or(0.0);
        Self { interval: step_s * 1e6, first: first_s * 1e3, text, datum_elevation }
    }
}

/// What tells a gather's traces apart, and so stands at byte 37.
#[derive(Clone, Copy, PartialEq)]
pub enum GatherKey {
    Offset,
    AngleInDegrees,
}

/// Some columns of an image, each as a trace for each offset.
pub struct OffsetGathers<'a> {
    pub grid: &'a Grid,
    pub is_in_time: bool,
    /// Sorted.
    pub cells: &'a [[usize; 2]],
    pub key: GatherKey,
    /// In the unit of that key.
    pub offsets_m: &'a [f64],
    /// The traces, by cell and then offset.
    pub values: &'a [f32],
}

impl Model {
    /// Writes `volume`, whose grid is in this model's frame. `description` opens the text header
    /// and has room for 23 lines of 76 characters. Writing takes a megabyte and one trace of memory.
    pub fn write_volume(
        &self,
        path: &Path,
        volume: &AnyVolume,
        description: &[String],
    ) -> Result<()> {
        let samples = |[x, y]: [usize; 2]| Some(volume.column(x, y));
        self.write(path, &volume.grid, description, false, None, samples)
    }

    /// As [`Self::write_volume`], for a volume whose third axis is two-way time in seconds.
    pub fn write_time_volume(
        &self,
        path: &Path,
        volume: &AnyVolume,
        description: &[String],
    ) -> Result<()> {
        let samples = |[x, y]: [usize; 2]| Some(volume.column(x, y));
        self.write(path, &volume.grid, description, true, None, samples)
    }

    /// Writes `thin`, which holds every n-th sample of `full`. Its traces keep their numbers there.
    pub fn write_thinned(
        &self,
        path: &Path,
        full: &Grid,
        thin: &Volume,
        is_in_time: bool,
        description: &[String],
    ) -> Result<()> {
        let strides = [0, 1].map(|a| (thin.grid.spacing_m[a] / full.spacing_m[a]).round() as usize);
        let mut grid = *full;
        (grid.spacing_m[2], grid.shape[2]) = (thin.grid.spacing_m[2], thin.grid.shape[2]);
        let samples = |[x, y]: [usize; 2]| {
            let is_kept = x.is_multiple_of(strides[0]) && y.is_multiple_of(strides[1]);
            is_kept.then(|| thin.column(x / strides[0], y / strides[1]))
        };
        self.write(path, &grid, description, is_in_time, None, samples)
    }

    /// Writes gathers, each with the headers of its trace in the image, and its offsets.
    pub fn write_gathers(
        &self,
        path: &Path,
        gathers: &OffsetGathers,
        description: &[String],
    ) -> Result<()> {
        let &OffsetGathers { grid, is_in_time, cells, key, offsets_m, values } = gathers;
        let samples = |cell| {
            values.chunks(offsets_m.len() * grid.shape[2]).nth(cells.binary_search(&cell).ok()?)
        };
        let in_feet = key == GatherKey::Offset && self.bins.as_ref().is_some_and(|it| it.in_feet);
        let keys: Vec<_> = offsets_m.iter().map(|it| it / metres_per_unit(in_feet)).collect();
        self.write(path, grid, description, is_in_time, Some(&keys), samples)
    }

    /// `samples` gives a cell's trace, or one for each of `offsets`, if the cell is to be written.
    fn write<'a>(
        &self,
        path: &Path,
        grid: &Grid,
        description: &[String],
        is_in_time: bool,
        offsets: Option<&[f64]>,
        samples: impl Fn([usize; 2]) -> Option<&'a [f32]>,
    ) -> Result<()> {
        let in_feet = self.bins.as_ref().is_some_and(|bins| bins.in_feet);
        // A model of geometry alone has no top that time could start at.
        let top_m = (!self.velocity.values.is_empty()).then_some(self.velocity.grid.origin_m[2]);
        let vertical = match is_in_time {
            true => VerticalAxis::time(grid, self.time_datum_m.or(top_m), in_feet),
            false => VerticalAxis::depth(grid, in_feet),
        };
        let sorting = offsets.map_or(Sorting::Stacked, |_| Sorting::CdpEnsembles);
        let offsets = offsets.unwrap_or(&[0.0]);
        let mut text = self.loading_notes(grid, in_feet);
        text.splice(0..0, vertical.text);
        text.extend_from_slice(&self.map_lines);
        // What tells how to load the file must not be crowded out.
        let cards = description.iter().flat_map(|line| {
            let characters: Vec<char> = line.chars().collect();
            characters.chunks(76).map(String::from_iter).collect::<Vec<_>>()
        });
        text.splice(0..0, cards.take(TEXT_CARDS - text.len()));
        let written = || {
            let numbered = self.columns(grid, in_feet).zip(1..);
            numbered
                .filter_map(|(column, cdp): (_, i32)| Some((column, cdp, samples(column.cell)?)))
        };
        let writer = SegyWriter::create(
            path,
            &SegyDescription {
                text: &text,
                traces: (written().count() * offsets.len()) as u64,
                samples: grid.shape[2],
                interval: vertical.interval,
                in_feet,
                sorting,
                ensemble_traces: offsets.len(),
            },
        )?;
        let (delay, delay_scalar) = scaled_delay(vertical.first);
        let (datum_scalar, datum_factor) = coordinate_scalar(vertical.datum_elevation.abs());
        let traces = written().flat_map(|(column, cdp, samples)| {
            samples.chunks(grid.shape[2]).zip(offsets).map(move |trace| (column, cdp, trace))
        });
        let traces = traces.zip(1..).map(|((column, cdp, (samples, offset)), number): (_, i32)| {
            let [x, y] = column.world.map(|value| apply_scalar(value, -f64::from(column.scalar)));
            let mut header = HeaderBuffer::default();
            header
                .set(Field::SEQUENCE, number)
                .set(Field::SEQUENCE_IN_FILE, number)
                .set(Field::CDP, cdp)
                .set(Field::OFFSET, offset.round())
                .set(Field::TRACE_ID, 1)
                .set(Field::COORDINATE_SCALAR, column.scalar)
                .set(Field::SOURCE_X, x)
                .set(Field::SOURCE_Y, y)
                .set(Field::COORDINATE_UNITS, 1)
                .set(Field::DELAY, delay)
                .set(Field::TIME_SCALAR, delay_scalar)
                .set(Field::CDP_X, x)
                .set(Field::CDP_Y, y)
                .set(Field::INLINE, column.lines[0])
                .set(Field::CROSSLINE, column.lines[1]);
            if vertical.datum_elevation != 0.0 {
                header
                    .set(Field::ELEVATION_SCALAR, datum_scalar)
                    .set(Field::RECEIVER_DATUM, vertical.datum_elevation * datum_factor)
                    .set(Field::SOURCE_DATUM, vertical.datum_elevation * datum_factor);
            }
            (header, samples)
        });
        writer.put_traces(0, traces)?;
        writer.finish()
    }

    /// The output's traces in the order in which they are written.
    fn columns<'a>(
        &'a self,
        grid: &'a Grid,
        in_feet: bool,
    ) -> Box<dyn Iterator<Item = OutputTrace> + 'a> {
        let own = &self.file_grid;
        let unit_m = metres_per_unit(in_feet);
        let corners = self.frame.corners_m(grid);
        let largest = corners.as_flattened().iter().fold(0.0, |a: f64, b| a.max(b.abs()));
        let (scalar, _) = coordinate_scalar(largest / unit_m);
        let computed = move |cell: [usize; 2], lines: [i32; 2]| {
            let world_m = self.frame.to_world([0, 1].map(|axis| grid.position_m(axis, cell[axis])));
            OutputTrace { cell, lines, world: world_m.map(|value| value / unit_m), scalar }
        };
        // Where `grid` starts and how far it steps, in cells of the velocity.
        let start = [0, 1].map(|a| (grid.origin_m[a] - own.origin_m[a]) / own.spacing_m[a]);
        let step = [0, 1]
            .map(|a| if own.shape[a] > 1 { grid.spacing_m[a] / own.spacing_m[a] } else { 1.0 });
        let is_on_velocity = (0..2).all(|a| {
            let is_inside =
                start[a] > -0.5 && start[a].round() as usize + grid.shape[a] <= own.shape[a];
            is_inside && is_whole(start[a]) && (step[a] - 1.0).abs() < 1e-9
        });

        if let Some(bins) = self.bins.as_ref().filter(|_| is_on_velocity) {
            let inside = bins.traces.iter().filter_map(move |bin| {
                let cell =
                    [0, 1].map(|a| (f64::from(bin.cell[a]) - start[a].round()) as isize as usize);
                let kept =
                    OutputTrace { cell, lines: bin.lines, world: bin.world, scalar: bin.scalar };
                (cell[0] < grid.shape[0] && cell[1] < grid.shape[1])
                    .then(|| if bins.has_coordinates { kept } else { computed(cell, bin.lines) })
            });
            return Box::new(inside);
        }
        let carried = self.bins.as_ref().and_then(|bins| carried_numbers(bins, start, step));
        let y_is_slowest = self.bins.as_ref().is_some_and(|bins| bins.y_is_slowest);
        let [nx, ny, _] = grid.shape;
        let column = move |index: usize| {
            let cell =
                if y_is_slowest { [index % nx, index / nx] } else { [index / ny, index % ny] };
            let counted = [0, 1].map(|a| (start[a] / step[a]).round() as i32 + cell[a] as i32 + 1);
            let lines = match &carried {
                Some(numbers_at) => numbers_at(cell),
                None if grid.is_3d() && !y_is_slowest => counted,
                None => [counted[1], counted[0]],
            };
            computed(cell, lines)
        };
        Box::new((0..nx * ny).map(column))
    }

    fn loading_notes(&self, grid: &Grid, in_feet: bool) -> Vec<String> {
        let columns = || self.columns(grid, in_feet);
        let [inlines, crosslines] =
            [0, 1].map(|i| Span::from_iter(columns().map(|column| column.lines[i].into())));
        let [nx, ny, nz] = grid.shape;
        let [dx, dy, _] = grid.spacing_m;
        let unit = if in_feet { "feet" } else { "metres" };
        let mut text = vec![
            format!("{nz} samples a trace, IEEE float, starting at the delay at byte 109"),
            format!("Inline at byte 189: {inlines}"),
            format!("Crossline at byte 193: {crosslines}"),
            format!("X at byte 181, Y at byte 185, in {unit}; their scalar at byte 71"),
            match grid.is_3d() {
                true => format!("Grid of {nx} x {ny} positions at {dx:.3} x {dy:.3} m"),
                false => format!("Line of {nx} positions at {dx:.3} m"),
            },
            format!("Azimuth of the first axis {:.3} degrees", self.frame.azimuth_deg()),
        ];
        for (name, column) in [("First", columns().next()), ("Last", columns().last())] {
            text.extend(column.map(
                |OutputTrace { lines: [inline, crossline], world: [x, y], .. }| {
                    format!(
                        "{name} trace: inline {inline}, crossline {crossline}, X {x:.2}, Y {y:.2}"
                    )
                },
            ));
        }
        text
    }
}

/// The velocity's own numbering on another grid, if it gives whole and distinct numbers there.
fn carried_numbers(
    bins: &Bins,
    start: [f64; 2],
    step: [f64; 2],
) -> Option<impl Fn([usize; 2]) -> [i32; 2]> {
    let (first_bin, [by_x, by_y]) = (bins.traces.first()?, bins.line_strides);
    let [x, y] = [0, 1].map(|axis| start[axis] - f64::from(first_bin.cell[axis]));
    let first = [0, 1].map(|i| f64::from(first_bin.lines[i]) + x * by_x[i] + y * by_y[i]);
    let (by_x, by_y) = (by_x.map(|n| n * step[0]), by_y.map(|n| n * step[1]));
    let is_usable = [first, by_x, by_y].as_flattened().iter().all(|&number| is_whole(number))
        && by_x.iter().any(|stride| stride.abs() > 0.5);
    is_usable.then_some(move |[x, y]: [usize; 2]| {
        [0, 1].map(|i| {
            (first[i].round() + x as f64 * by_x[i].round() + y as f64 * by_y[i].round()) as i32
        })
    })
}
