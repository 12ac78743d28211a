//! The active region: where and when a shot's wave must be computed.
//!
//! A cell is active from the moment that the source's wave can first be there, until the last
//! moment at which a wave from there could still reach a receiver. The same interval holds for the
//! receiver wavefield, which is the same problem in reversed time.

use crate::scheme::RADIUS;
use crate::{Medium, Station};
use echolith_grid::{Grid, Window, cells_of};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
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
    pub fn depths(&self, x: usize, y: usize) -> Range<usize> {
        let span =
            &self.depths[x / ActiveRegion::BLOCK * self.blocks_in_y + y / ActiveRegion::BLOCK];
        span.start as usize..span.end as usize
    }
}

impl ActiveRegion {
    /// The cells along each side of a block in x and y.
    pub const BLOCK: usize = RADIUS;

    /// The depths in a block, and so the step of a span. Fewer would split a vector.
    pub const SPAN_STEP: usize = 4 * Self::BLOCK;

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
        sources: &[Station],
        receivers: &[Station],
        levels: usize,
        max_hz: f64,
    ) -> Self {
        let cells = medium.grid.shape;
        let blocks = Grid { shape: cells.map(|cells| cells.div_ceil(Self::BLOCK)), ..medium.grid };
        // The most by which a path from neighbour to neighbour exceeds the straight line.
        let detour = if medium.grid.is_3d() { 1.129 } else { 1.083 };
        let earliness =
            (1.0 - (std::f64::consts::PI * max_hz * medium.step_s).powi(2)).max(0.0).sqrt();
        let crossing_levels = Self::crossing_levels(&blocks, medium, (earliness / detour) as f32);
        let (from_sources, to_receivers) = rayon::join(
            || earliest_levels(&blocks, &crossing_levels, sources),
            || earliest_levels(&blocks, &crossing_levels, receivers),
        );
        let by_span_step = |earliest: Vec<f32>| -> Vec<u32> {
            let steps = earliest
                .chunks(blocks.shape[2])
                .flat_map(|column| column.chunks(Self::SPAN_STEP / Self::BLOCK));
            steps.map(|levels| levels.iter().copied().fold(f32::MAX, f32::min) as u32).collect()
        };
        let ends = by_span_step(from_sources).into_iter().zip(by_span_step(to_receivers));
        let levels =
            ends.map(|(first, lag)| [first, (levels as u32).saturating_sub(lag)]).collect();
        Self { cells, levels }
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

    /// The levels that the fastest wave of each block takes to cross it, times `scale`.
    fn crossing_levels(blocks: &Grid, medium: &Medium, scale: f32) -> Vec<f32> {
        let [_, blocks_in_y, blocks_in_z] = blocks.shape;
        let [_, cells_in_y, cells_in_z] = medium.grid.shape;
        let mut fastest = vec![0.0_f32; blocks.cells()];
        let slabs = medium.courant_squared.par_chunks(Self::BLOCK * cells_in_y * cells_in_z);
        fastest.par_chunks_mut(blocks_in_y * blocks_in_z).zip(slabs).for_each(|(plane, slab)| {
            for (row, column) in slab.chunks(cells_in_z).enumerate() {
                let blocks = &mut plane[row % cells_in_y / Self::BLOCK * blocks_in_z..];
                for (block, cells) in blocks.iter_mut().zip(column.chunks(Self::BLOCK)) {
                    *block = cells.iter().copied().fold(*block, f32::max);
                }
            }
        });
        fastest.iter().map(|squared| scale * Self::BLOCK as f32 / squared.sqrt()).collect()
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

/// Dijkstra's shortest paths over the blocks, from those that the stations touch.
fn earliest_levels(blocks: &Grid, crossing_levels: &[f32], stations: &[Station]) -> Vec<f32> {
    let mut earliest = vec![f32::MAX; blocks.cells()];
    // The bits of non-negative floats sort as the floats do.
    let mut frontier = BinaryHeap::new();
    for station in stations {
        let touched = [0, 1, 2].map(|axis| {
            let first = station.first_cell[axis];
            let last = (first + Station::WIDTH - 1) / ActiveRegion::BLOCK;
            first / ActiveRegion::BLOCK..(last + 1).min(blocks.shape[axis])
        });
        for block in cells_of(&touched) {
            if std::mem::replace(&mut earliest[blocks.index(block)], 0.0) != 0.0 {
                frontier.push(Reverse((0_u32, blocks.index(block))));
            }
        }
    }
    let distances = [0.0, 1.0, 2.0, 3.0].map(f32::sqrt);
    let [_, blocks_in_y, blocks_in_z] = blocks.shape;
    while let Some(Reverse((level_bits, index))) = frontier.pop() {
        let level = f32::from_bits(level_bits);
        if level > earliest[index] {
            continue;
        }
        let row = index / blocks_in_z;
        let block = [row / blocks_in_y, row % blocks_in_y, index % blocks_in_z];
        let around =
            [0, 1, 2].map(|a| block[a].saturating_sub(1)..(block[a] + 2).min(blocks.shape[a]));
        cells_of(&around).for_each(|neighbour| {
            let next = blocks.index(neighbour);
            let distance = distances[(0..3).filter(|&axis| neighbour[axis] != block[axis]).count()];
            let arrival = level + distance * crossing_levels[index].min(crossing_levels[next]);
            if arrival < earliest[next] {
                earliest[next] = arrival;
                frontier.push(Reverse((arrival.to_bits(), next)));
            }
        });
    }
    earliest
}
