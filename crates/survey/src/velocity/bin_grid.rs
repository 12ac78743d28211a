//! Fits a regular grid to the line numbers and coordinates of a velocity's traces.

use crate::frame::{self, WORLD_AXES, difference, dot, length};
use crate::span::rounded;
use crate::{Notes, Span};
use anyhow::{Result, ensure};

/// A ragged survey fills at least this part of its bounding rectangle.
const LEAST_FILL: f64 = 0.05;
const CHECK_BYTES: &str = "check velocity.bytes.inline, .crossline, .x and .y";

/// The grid that a file's traces lie on.
pub struct BinGrid {
    /// The cell of each trace.
    pub cells: Vec<[usize; 2]>,
    pub shape: [usize; 2],
    /// The grid's place in the world, if the traces have coordinates.
    pub placement: Option<BinPosition>,
}

pub struct BinPosition {
    /// World position of cell (0, 0).
    pub corner_m: [f64; 2],
    pub axes: [[f64; 2]; 2],
    pub spacing_m: [f64; 2],
}

/// `lines` holds each trace's inline and crossline.
pub fn fit(lines: &[[i64; 2]], world_m: Option<&[[f64; 2]]>, notes: &mut Notes) -> Result<BinGrid> {
    let distinct = [0, 1].map(|axis| {
        let mut numbers: Vec<i64> = lines.iter().map(|line| line[axis]).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    });
    // Along a line cut through a cube, both numbers change, but one of them at nearly every trace.
    let is_cube = distinct
        .iter()
        .all(|numbers| numbers.len() > 1 && lines.len() as f64 > 1.45 * numbers.len() as f64);
    match (is_cube, world_m) {
        (true, _) => fit_cube(lines, &distinct, world_m),
        (false, Some(world_m)) => fit_line(world_m, notes),
        (false, None) => {
            let cells = (0..lines.len()).map(|trace| [trace, 0]).collect();
            Ok(BinGrid { cells, shape: [lines.len(), 1], placement: None })
        }
    }
}

fn fit_cube(
    lines: &[[i64; 2]],
    distinct: &[Vec<i64>; 2],
    world_m: Option<&[[f64; 2]]>,
) -> Result<BinGrid> {
    let steps = distinct.each_ref().map(|n| n.windows(2).fold(0, |step, w| gcd(step, w[1] - w[0])));
    let index = |axis: usize, number: i64| ((number - distinct[axis][0]) / steps[axis]) as usize;
    let shape = [0, 1].map(|axis| index(axis, distinct[axis][distinct[axis].len() - 1]) + 1);
    ensure!(
        lines.len() as f64 >= LEAST_FILL * shape[0] as f64 * shape[1] as f64,
        "its {} traces are scattered over {} inlines and {} crosslines; {CHECK_BYTES}",
        lines.len(),
        shape[0],
        shape[1]
    );
    let cells = lines.iter().map(|line| [index(0, line[0]), index(1, line[1])]).collect();
    let mut bin_grid = BinGrid { cells, shape, placement: None };
    if bin_grid.y_is_slowest() {
        bin_grid.swap_axes();
    }
    let Some(world_m) = world_m else { return Ok(bin_grid) };

    // A cube that is square with the world takes the world's x and y.
    let mut strides = bin_grid.strides_m(world_m);
    if strides[0][0].abs() < 1e-4 * strides[0][1].abs() {
        bin_grid.swap_axes();
        strides.swap(0, 1);
    }
    if strides[0][1].abs() < 1e-4 * strides[0][0].abs() {
        (0..2).filter(|&axis| strides[axis][axis] < 0.0).for_each(|axis| bin_grid.reverse(axis));
        strides = bin_grid.strides_m(world_m);
    }
    let spacing_m = strides.map(length);
    let handedness = dot(frame::left_of(strides[0]), strides[1]).signum();
    // Each side says which way the grid is turned, and the longer one knows better.
    let turned_back = frame::left_of(strides[1]).map(|part| -handedness * part);
    let [wx, wy] = [0, 1].map(|axis| (bin_grid.shape[axis] as f64).powi(2) * spacing_m[axis]);
    let along = [0, 1].map(|i| wx * strides[0][i] + wy * turned_back[i]);
    let along = along.map(|part| part / length(along));
    let axes = [along, frame::left_of(along).map(|part| handedness * part)];
    let (placement, misfits) = bin_grid.place(world_m, axes, spacing_m);
    let (trace, misfit) = worst(
        misfits
            .iter()
            .map(|misfit| (misfit[0] / spacing_m[0]).abs().max((misfit[1] / spacing_m[1]).abs())),
    );
    ensure!(
        spacing_m.iter().all(|&step| step > 1e-6) && misfit <= 0.2,
        "its coordinates do not form a rectangular grid: trace {} lies {} m from where its \
         inline and crossline put it; {CHECK_BYTES}",
        trace + 1,
        rounded(length(misfits[trace]))
    );
    bin_grid.placement = Some(placement);
    Ok(bin_grid)
}

fn fit_line(world_m: &[[f64; 2]], notes: &mut Notes) -> Result<BinGrid> {
    let centre = mean(world_m.iter().copied());
    let from_centre = || world_m.iter().map(|&point| difference(point, centre));
    let [spread, skew] = mean(from_centre().map(|[x, y]| [x * x - y * y, 2.0 * x * y]));
    let (sine, cosine) = (skew.atan2(spread) / 2.0).sin_cos();
    let mut along = if sine.abs() < 1e-12 { WORLD_AXES[0] } else { [cosine, sine] };
    let runs_back = dot(along, difference(world_m[world_m.len() - 1], world_m[0])) < 0.0;
    if runs_back && sine.abs() >= 1e-4 {
        along = along.map(|part| -part);
    }
    let axes = [along, frame::left_of(along)];

    let distances: Vec<f64> = from_centre().map(|point| dot(point, along)).collect();
    let width: Span = from_centre().map(|point| dot(point, axes[1])).collect();
    let mut order: Vec<usize> = (0..distances.len()).collect();
    order.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    let gaps: Vec<f64> = order.windows(2).map(|w| distances[w[1]] - distances[w[0]]).collect();
    let mut sorted = gaps.clone();
    sorted.sort_by(f64::total_cmp);
    // Coordinates are rounded, so the usual gap is the mean of those near the median.
    let median = sorted[sorted.len() / 2];
    let near = sorted.iter().filter(|&&gap| (gap - median).abs() <= 0.5 * median);
    let [usual, _] = mean(near.map(|&gap| [gap, 0.0]));
    let extent: f64 = gaps.iter().sum();
    ensure!(
        usual * gaps.len() as f64 > LEAST_FILL * extent && width.width() < 0.25 * extent,
        "its traces are not evenly spaced along one line, and their inline and crossline numbers \
         do not describe a cube; {CHECK_BYTES}"
    );

    let mut cells = vec![[0, 0]; order.len()];
    for (pair, gap) in order.windows(2).zip(&gaps) {
        cells[pair[1]][0] = cells[pair[0]][0] + (gap / usual).round() as usize;
    }
    let shape = [cells[order[order.len() - 1]][0] + 1, 1];
    let mut bin_grid = BinGrid { cells, shape, placement: None };
    let step = dot(bin_grid.strides_m(world_m)[0], along);
    let (placement, misfits) = bin_grid.place(world_m, axes, [step; 2]);
    let (trace, misfit) = worst(misfits.iter().map(|misfit| misfit[0].abs()));
    let uneven = format!(
        "trace {} lies {} m along the line from its place on an even {} m grid",
        trace + 1,
        rounded(misfit),
        rounded(step)
    );
    ensure!(misfit <= 2.0 * step, "{uneven}; resample the velocity to an even spacing");
    if misfit > 0.5 * step {
        notes.warn(format!("the velocity's {uneven}"));
    }
    if width.width() > 0.5 * step {
        let stray = rounded(width.high.max(-width.low));
        notes.assume(format!("the velocity's line is straight; it strays by up to {stray} m"));
    }
    bin_grid.placement = Some(placement);
    Ok(bin_grid)
}

impl BinGrid {
    /// Whether the file holds rows of constant y one after another.
    pub fn y_is_slowest(&self) -> bool {
        let changes =
            |axis: usize| self.cells.windows(2).filter(|w| w[0][axis] != w[1][axis]).count();
        self.shape[1] > 1 && changes(1) < changes(0)
    }

    fn swap_axes(&mut self) {
        self.shape.swap(0, 1);
        self.cells.iter_mut().for_each(|cell| cell.swap(0, 1));
    }

    fn reverse(&mut self, axis: usize) {
        self.cells.iter_mut().for_each(|cell| cell[axis] = self.shape[axis] - 1 - cell[axis]);
    }

    fn indices(&self) -> impl Iterator<Item = [f64; 2]> {
        self.cells.iter().map(|cell| cell.map(|index| index as f64))
    }

    /// How a pair of values changes over one cell in x and over one in y, by least squares.
    pub fn strides_m(&self, values: &[[f64; 2]]) -> [[f64; 2]; 2] {
        let (middle, centre) = (mean(self.indices()), mean(values.iter().copied()));
        let centred = || self.indices().map(|index| difference(index, middle));
        let [xx, xy] = mean(centred().map(|[x, y]| [x * x, x * y]));
        let [_, yy] = mean(centred().map(|[_, y]| [0.0, y * y]));
        let [by_x, by_y] = [0, 1].map(|axis| {
            let pairs = centred().zip(values);
            mean(pairs.map(|(index, &value)| difference(value, centre).map(|v| v * index[axis])))
        });
        let yy = if self.shape[1] > 1 { yy } else { 1.0 };
        let determinant = xx * yy - xy * xy;
        [
            [0, 1].map(|i| (by_x[i] * yy - by_y[i] * xy) / determinant),
            [0, 1].map(|i| (by_y[i] * xx - by_x[i] * xy) / determinant),
        ]
    }

    /// Centres a grid on the traces; also gives how far each lies from its cell, along the axes.
    fn place(
        &self,
        world_m: &[[f64; 2]],
        axes: [[f64; 2]; 2],
        spacing_m: [f64; 2],
    ) -> (BinPosition, Vec<[f64; 2]>) {
        // Rounded coordinates leave 12.5 as 12.4998. The round number is taken if it moves the
        // traces no further than they stray anyway.
        let (_, misfits) = self.centre(world_m, axes, spacing_m);
        let round_m = [0, 1].map(|axis| {
            let (step, (_, stray)) = (spacing_m[axis], worst(misfits.iter().map(|m| m[axis])));
            let round = (step * 100.0).round() / 100.0;
            let shift = (round - step).abs() * (self.shape[axis] - 1) as f64;
            if shift < stray.max(1e-3 * step).min(0.05 * step) { round } else { step }
        });
        self.centre(world_m, axes, round_m)
    }

    fn centre(
        &self,
        world_m: &[[f64; 2]],
        axes: [[f64; 2]; 2],
        spacing_m: [f64; 2],
    ) -> (BinPosition, Vec<[f64; 2]>) {
        let turn = crate::WorldTransform { origin_m: [0.0; 2], axes, ignores_y: false };
        let corners = self.indices().zip(world_m).map(|([x, y], &point)| {
            difference(point, turn.to_world([x * spacing_m[0], y * spacing_m[1]]))
        });
        let corners: Vec<[f64; 2]> = corners.collect();
        let corner_m = mean(corners.iter().copied()).map(|part| (part * 1e6).round() / 1e6);
        let misfits = corners.iter().map(|&corner| turn.to_model(difference(corner, corner_m)));
        (BinPosition { corner_m, axes, spacing_m }, misfits.collect())
    }
}

/// Summed relative to the first pair, so that large coordinates lose nothing.
fn mean(mut pairs: impl Iterator<Item = [f64; 2]>) -> [f64; 2] {
    let first = pairs.next().unwrap_or_default();
    let (sum, count) = pairs.fold(([0.0; 2], 1.0), |(sum, count), pair| {
        ([0, 1].map(|i| sum[i] + (pair[i] - first[i])), count + 1.0)
    });
    [0, 1].map(|i| first[i] + sum[i] / count)
}

/// The largest value and its place. NaN counts as largest.
fn worst(values: impl Iterator<Item = f64>) -> (usize, f64) {
    values.map(f64::abs).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
