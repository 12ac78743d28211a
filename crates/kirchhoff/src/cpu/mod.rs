//! The summation on the processor: tiles over threads, and SIMD chosen at run time.

mod nodes;
mod tile;

use crate::lattice::{overlap, shape_of};
use crate::{Chunk, Error, Gathers, Operator, Summation, Trace};
use echolith_grid::{Window, cells_of};
use echolith_simd::{Instructions, Kernel, MOST_LANES, Vector};
use rayon::prelude::*;
use tile::{Demigrate, Direction, Migrate, Tile};

/// A tile stays in the second-level cache while a chunk's traces pass.
const TILE_2D: [usize; 3] = [96, 1, 320];
const TILE_3D: [usize; 3] = [24, 24, 192];

/// The processor, with an instruction set that it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cpu(Instructions);

/// Hands out each trace with its flow in turn.
trait TraceQueue {
    fn next(&mut self) -> Option<(&Trace, impl Direction)>;
}

/// Sums traces into one of several stacks of a tile.
struct Migrating<'a, I> {
    chunk: &'a Chunk,
    /// The traces, each with the number of its stack.
    traces: I,
    stacks: &'a mut [f32],
    cells: usize,
}

impl<'a, I: Iterator<Item = (&'a Trace, usize)>> TraceQueue for Migrating<'a, I> {
    #[inline(always)]
    fn next(&mut self) -> Option<(&Trace, impl Direction)> {
        let (trace, stack) = self.traces.next()?;
        let cells = &mut self.stacks[stack * self.cells..][..self.cells];
        Some((trace, Migrate { cells, copies: &self.chunk.samples[trace.copies.clone()] }))
    }
}

struct Demigrating<'a, 'b> {
    cells: &'a [f32],
    traces: std::slice::IterMut<'a, (&'b Trace, &'b mut [f32])>,
}

impl TraceQueue for Demigrating<'_, '_> {
    #[inline(always)]
    fn next(&mut self) -> Option<(&Trace, impl Direction)> {
        let (trace, copies) = self.traces.next()?;
        Some((*trace, Demigrate { cells: self.cells, copies }))
    }
}

impl Cpu {
    /// Fastest first; never empty.
    pub fn available() -> Vec<Self> {
        Instructions::available().into_iter().map(Self).collect()
    }

    pub fn fastest() -> Self {
        Self(Instructions::fastest())
    }

    fn run(self, operator: &Operator, tile: &Window, work: impl TraceQueue) {
        self.0.run(OnTile { operator, window: tile, work });
    }

    fn cells_in(self, tile: &Window) -> usize {
        tile[0].len() * tile[1].len() * tile[2].len().next_multiple_of(self.0.lanes())
    }

    /// Calls `copy(place in the tile, place in the window's C order, length)` for all its cells.
    fn runs(self, tile: &Window, window: &Window, mut copy: impl FnMut(usize, usize, usize)) {
        let ([planes, rows, depths], [_, all_rows, all_depths]) =
            (shape_of(tile), shape_of(window));
        let [x0, y0, z0] = [0, 1, 2].map(|axis| tile[axis].start - window[axis].start);
        for [x, y, strip] in cells_of(&[0..planes, 0..rows, 0..depths.div_ceil(self.0.lanes())]) {
            let z = strip * self.0.lanes();
            let in_window = ((x0 + x) * all_rows + y0 + y) * all_depths + z0 + z;
            copy(
                ((strip * rows + y) * planes + x) * self.0.lanes(),
                in_window,
                self.0.lanes().min(depths - z),
            );
        }
    }

    /// Adds a chunk to `sums`, which are by position, then offset, then depth.
    pub(crate) fn sum_by_offset(
        self,
        operator: &Operator,
        chunk: &Chunk,
        gathers: &Gathers,
        sums: &mut [f32],
    ) {
        let depths = operator.settings().image.shape[2];
        let each = sums.par_chunks_mut((gathers.bins * depths).max(1)).zip(&gathers.columns);
        each.for_each(|(gather, &[x, y])| {
            let tile = [x..x + 1, y..y + 1, 0..depths];
            let reaching =
                chunk.traces.iter().filter(|trace| overlap(&trace.window, &tile).is_some());
            let mut traces = reaching
                .filter_map(|trace| Some((trace, gathers.bin_of(trace.offset_m())?)))
                .peekable();
            if traces.peek().is_some() {
                let cells = self.cells_in(&tile);
                let mut stacks = vec![0.0; gathers.bins * cells];
                self.run(operator, &tile, Migrating { chunk, traces, stacks: &mut stacks, cells });
                for (sums, stack) in gather.chunks_mut(depths).zip(stacks.chunks(cells)) {
                    sums.iter_mut().zip(stack).for_each(|(sum, value)| *sum += value);
                }
            }
        });
    }

    /// Adds to the samples of `chunk` from the whole `image`.
    pub(crate) fn demigrate(self, operator: &Operator, image: &[f32], chunk: &mut Chunk) {
        let whole = operator.settings().image.whole();
        let mut traces: Vec<_> = chunk.each_trace().collect();
        for tile in tiles(operator, &whole) {
            traces.par_chunks_mut(32).for_each(|traces| {
                if traces.iter().any(|(trace, _)| overlap(&trace.window, &tile).is_some()) {
                    let mut cells = vec![0.0; self.cells_in(&tile)];
                    self.runs(&tile, &whole, |to, from, count| {
                        cells[to..][..count].copy_from_slice(&image[from..][..count]);
                    });
                    self.run(
                        operator,
                        &tile,
                        Demigrating { cells: &cells, traces: traces.iter_mut() },
                    );
                }
            });
        }
    }
}

impl Summation for Cpu {
    fn describe(&self) -> String {
        format!("CPU ({})", self.0.name())
    }

    fn sum(
        &mut self,
        operator: &Operator,
        window: &Window,
        chunks: &mut dyn Iterator<Item = Result<Chunk, Error>>,
    ) -> Result<Vec<f32>, Error> {
        let cpu = *self;
        let mut tiles: Vec<_> =
            tiles(operator, window).into_iter().map(|tile| (tile, Vec::new())).collect();
        for chunk in chunks {
            let chunk = &chunk?;
            tiles.par_iter_mut().with_max_len(1).try_for_each(|(tile, stacks)| {
                if chunk.traces.iter().any(|trace| overlap(&trace.window, tile).is_some()) {
                    let (cells, traces) =
                        (cpu.cells_in(tile), chunk.traces.iter().map(|trace| (trace, 0)));
                    // The spare values let the cells start on a cache line.
                    stacks.resize(cells + MOST_LANES, 0.0);
                    let start = aligned(stacks);
                    cpu.run(
                        operator,
                        tile,
                        Migrating { chunk, traces, stacks: &mut stacks[start..], cells },
                    );
                }
                crate::chunk::go_on_unless(&chunk.cancelled)
            })?;
        }
        let mut image = vec![0.0; shape_of(window).iter().product()];
        for (tile, cells) in tiles.into_iter().filter(|(_, cells)| !cells.is_empty()) {
            let cells = &cells[aligned(&cells)..];
            cpu.runs(&tile, window, |from, to, count| {
                image[to..][..count].copy_from_slice(&cells[from..][..count]);
            });
        }
        Ok(image)
    }
}

fn aligned(values: &[f32]) -> usize {
    values.as_ptr().align_offset(MOST_LANES * size_of::<f32>()).min(MOST_LANES)
}

/// Cuts `window` into tiles of about equal size.
fn tiles(operator: &Operator, window: &Window) -> Vec<Window> {
    let largest = if operator.settings().image.is_3d() { TILE_3D } else { TILE_2D };
    let counts = [0, 1, 2].map(|axis| window[axis].len().div_ceil(largest[axis]));
    let mut size = [0, 1, 2].map(|axis| window[axis].len().div_ceil(counts[axis]));
    size[2] = size[2].next_multiple_of(MOST_LANES);
    let places = counts.map(|count| 0..count);
    let tiles = cells_of(&places).filter_map(|place| {
        let start = [0, 1, 2].map(|axis| window[axis].start + place[axis] * size[axis]);
        overlap(&[0, 1, 2].map(|axis| start[axis]..start[axis] + size[axis]), window)
    });
    tiles.collect()
}

struct OnTile<'a, W> {
    operator: &'a Operator,
    window: &'a Window,
    work: W,
}

impl<W: TraceQueue> Kernel for OnTile<'_, W> {
    #[inline(always)]
    unsafe fn run<V: Vector>(mut self) {
        // SAFETY: the caller's promise is passed on.
        let mut tile = unsafe { Tile::<V>::new(self.operator, self.window.clone()) };
        while let Some((trace, mut direction)) = self.work.next() {
            tile.couple(self.operator, trace, &mut direction);
        }
    }
}
