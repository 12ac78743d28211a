//! The active region: where and when a shot's wave must be computed.
//!
//! A cell is active from the moment that the source's wave can first be there, until the last
//! moment at which a wave from there could still reach a receiver. The same interval holds for the
//! receiver wavefield, which is the same problem in reversed time.

use crate::scheme::RADIUS;
use crate::{Error, Medium, Station, first_arrivals};
use echolith_grid::{Grid, Window, cells_of};
use rayon::prelude::*;

use std::ops::Range;

/// The levels during which each block of cells is active.
#[derive(Clone, Debug)]
pub struct ActiveRegion {
    cells: [usize; 3],
    levels: Vec<[u32; 2]>,
}

/// The levels, ends included, at any of which a cell must be active to be computed.
#[derive(Clone, Copy, PartialEq)]
pub struct ActiveLevels {
    /// None takes every cell that the sources' wave can have reached, wherever the receivers are.
    pub from: Option<usize>,
    pub to: usize,
}

impl ActiveLevels {
    pub fn at(level: usize) -> Self {
        Self { from: Some(level), to: level }
    }
}

/// The active depths under each column of blocks, during some levels.
#[derive(Clone, Debug)]
pub struct Spans {
    blocks_in_y: usize,
    depths: Vec<Range<u32>>,
    /// The box around them all, in cells; empty if there are none.
    pub bounds: Window,
}

impl Spans {
    /// The span under the cells at `x` and `y`.
    #[inline(always)]
    pub fn depths(&self, x: usize, y: usize) -> Range<usize> {
        let span =
            &self.depths[x / ActiveRegion::BLOCK * self.blocks_in_y + y / ActiveRegion::BLOCK];
        span.start as usize..span.end as usize
    }
}

impl ActiveRegion {
    /// The cells along each side of a block in x and y.
    pub const BLOCK: usize = RADIUS;

    /// The depths in a block, and so the step of a span. Fewer would split most vectors.
    pub const SPAN_STEP: usize = 2 * Self::BLOCK;

    /// Skips nothing.
    pub(crate) fn everywhere(grid: &Grid) -> Self {
        let [xs, ys, zs] = grid.shape;
        let count =
            xs.div_ceil(Self::BLOCK) * ys.div_ceil(Self::BLOCK) * zs.div_ceil(Self::SPAN_STEP);
        Self { cells: grid.shape, levels: vec![[0, u32::MAX]; count] }
    }

    /// Bounds the wave by traveltimes that err on the early side. `max_hz` is the top of the
    /// band, which time stepping makes a little faster than the rest.
    pub(crate) fn between(
        medium: &Medium,
        [sources, receivers]: &[Vec<[usize; 3]>; 2],
        levels: usize,
        max_hz: f64,
    ) -> Result<Self, Error> {
        let (cells, blocks) = (medium.grid.shape, Blocks::of(medium));
        let earliness =
            (1.0 - (std::f64::consts::PI * max_hz * medium.step_s).powi(2)).max(0.0).sqrt();
        let scale = earliness / first_arrivals::detour(&blocks.grid);
        let mut crossing_levels = blocks.crossing_levels(medium, scale as f32);
        // A wave may take any way through the whole shot, and blocks are few enough for every member.
        medium.slab.iter().try_for_each(|slab| slab.combine(&mut crossing_levels, f32::min))?;
        let earliest = |stations: &Vec<_>| blocks.earliest_levels(&crossing_levels, stations);
        let (from_sources, to_receivers) =
            rayon::join(|| earliest(sources), || earliest(receivers));
        let plane = from_sources.len() / blocks.grid.shape[0];
        let first = medium.slab.as_ref().map_or(0, |slab| slab.planes.start / Self::BLOCK);
        let ends = from_sources.into_iter().zip(to_receivers);
        let ends = ends.skip(first * plane).take(cells[0].div_ceil(Self::BLOCK) * plane);
        let levels =
            ends.map(|(first, lag)| [first, (levels as u32).saturating_sub(lag)]).collect();
        Ok(Self { cells, levels })
    }

    pub(crate) fn bring_forward(&mut self, levels: usize) {
        self.levels.iter_mut().for_each(|[first, _]| *first = first.saturating_sub(levels as u32));
    }

    /// The first and the last level at which each block is active, in C order.
    pub fn block_levels(&self) -> &[[u32; 2]] {
        &self.levels
    }

    /// About how many cells each of a shot's `steps` updates, if the spans are found anew every
    /// `period`, and cells that have become active stay so if it `keeps_cells`.
    pub(crate) fn updates(&self, steps: usize, period: usize, keeps_cells: bool) -> Vec<f64> {
        let periods = steps.div_ceil(period);
        let mut changes = vec![0.0; periods + 1];
        for &[first, last] in self.levels.iter().filter(|it| keeps_cells || it[0] <= it[1]) {
            let end = if keeps_cells { periods } else { (last / period as u32) as usize + 1 };
            changes[periods.min((first.saturating_sub(1) / period as u32) as usize)] += 1.0;
            changes[periods.min(end)] -= 1.0;
        }
        (1..periods).for_each(|i| changes[i] += changes[i - 1]);
        let block_cells = self.cells.iter().product::<usize>() as f64 / self.levels.len() as f64;
        (0..steps).map(|step| block_cells * changes[step / period]).collect()
    }

    /// The cells that are active at some levels, with all that lie between them in a column.
    pub(crate) fn spans(&self, ActiveLevels { from, to }: ActiveLevels) -> Spans {
        let [planes, rows, depths] = self.cells;
        let (blocks_in_y, to) = (rows.div_ceil(Self::BLOCK), to as u32);
        let is_active = |&[first, last]: &[u32; 2]| match from {
            Some(from) => first.max(from as u32) <= last.min(to),
            None => first <= to,
        };
        let (mut low, mut high) = (self.cells, [0; 3]);
        let mut columns = self.levels.chunks(depths.div_ceil(Self::SPAN_STEP));
        let mut spans = Vec::with_capacity(columns.len());
        for x in (0..planes).step_by(Self::BLOCK) {
            for (y, column) in (0..rows).step_by(Self::BLOCK).zip(&mut columns) {
                let Some(top) = column.iter().position(is_active) else {
                    spans.push(0..0);
                    continue;
                };
                let bottom = column.iter().rposition(is_active).unwrap_or(top) + 1;
                let (top, bottom) = (top * Self::SPAN_STEP, depths.min(bottom * Self::SPAN_STEP));
                low = [low[0].min(x), low[1].min(y), low[2].min(top)];
                high = [x + Self::BLOCK, high[1].max(y + Self::BLOCK), high[2].max(bottom)];
                spans.push(top as u32..bottom as u32);
            }
        }
        let bounds = [0, 1, 2].map(|a| low[a].min(high[a])..high[a].min(self.cells[a]));
        Spans { blocks_in_y, depths: spans, bounds }
    }
}

/// The part of `range` that lies in `bounds`; if there is none, an empty range in `bounds`.
#[inline]
pub fn overlap(range: &Range<usize>, bounds: &Range<usize>) -> Range<usize> {
    let start = range.start.max(bounds.start).min(bounds.end);
    start..range.end.min(bounds.end).max(start)
}

/// Cubes of [`ActiveRegion::BLOCK`] cells a side in true depth, on which traveltimes are found.
struct Blocks {
    grid: Grid,
    /// For each depth of the cells, the blocks that its cells overlap.
    at_depth: Vec<Range<usize>>,
}

impl Blocks {
    fn of(medium: &Medium) -> Self {
        let (mut top, side) = (0.0, ActiveRegion::BLOCK as f64);
        let overlapped = |step: &f64| {
            let first = (top / side) as usize;
            top += step;
            first..(top / side).ceil() as usize
        };
        let at_depth: Vec<_> = medium.depth_map.stretches().iter().map(overlapped).collect();
        let mut shape = medium.whole_grid().shape.map(|cells| cells.div_ceil(ActiveRegion::BLOCK));
        shape[2] = at_depth[at_depth.len() - 1].end;
        Self { grid: Grid { shape, ..medium.grid }, at_depth }
    }

    fn overlapped_by(&self, depths: Range<usize>) -> Range<usize> {
        self.at_depth[depths.start].start
            ..self.at_depth[depths.end.min(self.at_depth.len()) - 1].end
    }

    /// The levels that the fastest wave of each block takes to cross it, times `scale`.
    fn crossing_levels(&self, medium: &Medium, scale: f32) -> Vec<f32> {
        const BLOCK: usize = ActiveRegion::BLOCK;
        let ([planes, rows, depths], [_, blocks_in_y, blocks_in_z]) =
            (medium.grid.shape, self.grid.shape);
        let mut levels = vec![f32::MAX; self.grid.cells()];
        let (first, own) =
            medium.slab.as_ref().map_or((0, 0..planes), |it| (it.planes.start, it.own.clone()));
        let columns =
            levels[first / BLOCK * blocks_in_y * blocks_in_z..].par_chunks_mut(blocks_in_z);
        let columns = columns.enumerate().filter(|it| own.contains(&(it.0 / blocks_in_y * BLOCK)));
        columns.for_each_with(vec![0.0_f32; depths], |fastest, (index, levels)| {
            let (x, y) = (index / blocks_in_y * BLOCK, index % blocks_in_y * BLOCK);
            fastest.fill(0.0);
            for cell in cells_of(&[x..planes.min(x + BLOCK), y..rows.min(y + BLOCK), 0..1]) {
                let first = medium.grid.index(cell);
                let pairs = fastest.iter_mut().zip(&medium.courant_squared[first..]);
                match &medium.coefficients.fastest {
                    None => pairs.for_each(|(most, &value)| *most = most.max(value)),
                    Some(factors) => pairs
                        .zip(&factors[first..])
                        .for_each(|((most, value), by)| *most = most.max(value * by)),
                }
            }
            for ((squared, step), blocks) in
                fastest.iter().zip(&medium.stretch.steps).zip(&self.at_depth)
            {
                let crossing = scale * BLOCK as f32 / (squared.sqrt() * step);
                levels[blocks.clone()].iter_mut().for_each(|it| *it = it.min(crossing));
            }
        });
        levels
    }

    /// The first level at which a wave from `stations`, given by their first cells, can be in each
    /// of the region's blocks.
    fn earliest_levels(&self, crossing_levels: &[f32], stations: &[[usize; 3]]) -> Vec<u32> {
        let mut earliest = vec![f32::MAX; self.grid.cells()];
        for &[x, y, z] in stations {
            let across = |first: usize, axis: usize| {
                let end = (first + Station::WIDTH).div_ceil(ActiveRegion::BLOCK);
                first / ActiveRegion::BLOCK..end.min(self.grid.shape[axis])
            };
            let touched = [across(x, 0), across(y, 1), self.overlapped_by(z..z + Station::WIDTH)];
            cells_of(&touched).for_each(|block| earliest[self.grid.index(block)] = 0.0);
        }
        first_arrivals::spread(&self.grid, crossing_levels, &mut earliest);
        let tops = (0..self.at_depth.len()).step_by(ActiveRegion::SPAN_STEP);
        // With a cell to spare, since a wave's precursor is longest where the cells are.
        let part = |top: usize| top.saturating_sub(1)..top + ActiveRegion::SPAN_STEP + 1;
        let parts: Vec<_> = tops.map(|top| self.overlapped_by(part(top))).collect();
        let least = |levels: &[f32]| levels.iter().copied().fold(f32::MAX, f32::min) as u32;
        let columns = earliest.chunks(self.grid.shape[2]);
        columns.flat_map(|column| parts.iter().map(|part| least(&column[part.clone()]))).collect()
    }
}
