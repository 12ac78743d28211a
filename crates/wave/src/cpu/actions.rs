//! A run's actions, done to each tile just after its step, while it is in cache.

use super::buffer::Shared;
use super::column_pairs::PairIndex;
use super::step::Tile;
use crate::ColumnPair;
use crate::active_region::{Spans, overlap};
use crate::backend::{Action, Array, Location, Snapshot, Wall, count_of};
use echolith_grid::Window;
use echolith_simd::{Instructions, Kernel, Vector};
use std::ops::Range;

/// A box of cells in some array.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: Shared<'a>,
    /// The box's first cell, and its offset among the values.
    pub corner: [usize; 3],
    pub start: usize,
    /// The floats from one row to the next in x, and in y.
    pub strides: [usize; 2],
}

impl<'a> View<'a> {
    /// A box with no gaps between its rows.
    pub fn dense(values: Shared<'a>, start: usize, [xs, ys, zs]: &Window) -> Self {
        let corner = [xs.start, ys.start, zs.start];
        Self { values, corner, start, strides: [ys.len() * zs.len(), zs.len()] }
    }

    #[inline(always)]
    fn offset(self, [x, y, z]: [usize; 3]) -> usize {
        let [i, j, k] = self.corner;
        self.start + (x - i) * self.strides[0] + (y - j) * self.strides[1] + z - k
    }

    /// # Safety
    /// Nothing else touches these cells while the slice lives.
    #[inline(always)]
    pub unsafe fn row(self, [x, y]: [usize; 2], depths: &Range<usize>) -> &'a mut [f32] {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.values.part(self.offset([x, y, depths.start]), depths.len()) }
    }

    /// # Safety
    /// No thread writes these cells while the slice lives.
    #[inline(always)]
    unsafe fn shared_row(self, [x, y]: [usize; 2], depths: &Range<usize>) -> &'a [f32] {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.values.shared_part(self.offset([x, y, depths.start]), depths.len()) }
    }

    /// # Safety
    /// No thread is writing so many cells from `cell` down.
    #[inline(always)]
    pub unsafe fn read<const COUNT: usize>(self, cell: [usize; 3]) -> [f32; COUNT] {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.values.read(self.offset(cell)) }
    }
}

/// The arrays that the actions after one step may name.
pub struct Operands<'a> {
    /// The wavefield that has just stepped.
    pub wavefield: usize,
    /// An array, given which field is meant.
    pub array: &'a dyn Fn(Array, usize) -> View<'a>,
    /// The store, which the codec also works in.
    pub store: Shared<'a>,
    /// The cells that are active at this level, if any action has a snapshot.
    pub active: Option<&'a Spans>,
    /// The shot's column pairs, their index and their sums.
    pub pairs: (&'a [ColumnPair], &'a PairIndex, Shared<'a>),
}

/// The x and y of the rows of `tile` that pass through `cells`.
fn rows_in(tile: &Tile, [xs, ys, _]: &Window) -> impl Iterator<Item = [usize; 2]> {
    let ys = overlap(&tile.ys, ys);
    overlap(&tile.xs, xs).flat_map(move |x| ys.clone().map(move |y| [x, y]))
}

impl Operands<'_> {
    fn newest(&self, field: usize) -> View<'_> {
        (self.array)(Array::Newest(self.wavefield), field)
    }

    fn view(&self, Snapshot { field, cells, location }: &Snapshot) -> View<'_> {
        match *location {
            Location::Wavefield => self.newest(*field),
            Location::Store(offset) => View::dense(self.store, offset, cells),
            Location::Codec => View::dense(self.store, field * count_of(cells), cells),
        }
    }

    fn active_depths(&self, [x, y]: [usize; 2], [_, _, zs]: &Window) -> Range<usize> {
        self.active.map_or(zs.clone(), |spans| overlap(&spans.depths(x, y), zs))
    }

    /// # Safety
    /// No other thread touches the tile's rows in any array.
    pub unsafe fn act(&self, instructions: Instructions, action: &Action, tile: &Tile) {
        struct Act<'a, 'b>(&'a Operands<'b>, &'a Action, &'a Tile);

        impl Kernel for Act<'_, '_> {
            #[inline(always)]
            unsafe fn run<V: Vector>(self) {
                // SAFETY: only `act` makes this kernel, and passes on its caller's promise.
                unsafe { self.0.act_inline(self.1, self.2) }
            }
        }
        instructions.run(Act(self, action, tile));
    }

    /// Plain loops, which the compiler turns into the vectors of each instruction set.
    #[inline(always)]
    unsafe fn act_inline(&self, action: &Action, tile: &Tile) {
        // SAFETY: only the tile's rows are touched. The drivers never write an array that the same
        // action reads, and give the boxes of one run separate parts of the store. Of a pair, the
        // other row is in an array that no step of this run writes, and only this tile has its sums.
        unsafe {
            match action {
                Action::Store(snapshot @ Snapshot { cells, .. }) => {
                    let (to, newest) = (self.view(snapshot), self.newest(snapshot.field));
                    for row in rows_in(tile, cells) {
                        let depths = self.active_depths(row, cells);
                        to.row(row, &depths).copy_from_slice(newest.row(row, &depths));
                        // Only the codec reads the cells that are not active.
                        if matches!(snapshot.location, Location::Codec) {
                            to.row(row, &(cells[2].start..depths.start)).fill(0.0);
                            to.row(row, &(depths.end..cells[2].end)).fill(0.0);
                        }
                    }
                }
                Action::Accumulate(snapshot @ Snapshot { cells, .. }, products) => {
                    for product in products {
                        let (from, sums) =
                            (self.view(snapshot), (self.array)(product.sum, snapshot.field));
                        let factor = product.factor.map(|it| (self.array)(it, snapshot.field));
                        for row in rows_in(tile, cells) {
                            let depths = self.active_depths(row, cells);
                            let values = &*from.row(row, &depths);
                            let factors = factor.map_or(values, |it| it.row(row, &depths));
                            let terms = sums.row(row, &depths).iter_mut().zip(values).zip(factors);
                            for ((sum, value), factor) in terms {
                                *sum += value * factor;
                            }
                        }
                    }
                }
                Action::CorrelatePairs(snapshot @ Snapshot { cells, field, .. }, adjoint) => {
                    let (pairs, index, sums) = self.pairs;
                    let views =
                        [self.view(snapshot), (self.array)(Array::Newest(*adjoint), *field)];
                    let is_held =
                        |[x, y]: &[usize; 2]| cells[0].contains(x) && cells[1].contains(y);
                    // A pair belongs to the tile in which its stepping wavefield lies.
                    for number in
                        index.in_tile(pairs, usize::from(*adjoint == self.wavefield), tile)
                    {
                        let pair = pairs[number];
                        if !pair.iter().all(is_held) {
                            continue;
                        }
                        let [first, second] = pair.map(|row| self.active_depths(row, cells));
                        let depths = overlap(&overlap(&first, &second), &index.depths);
                        if depths.is_empty() {
                            continue;
                        }
                        let start = number * index.depths.len() + depths.start - index.depths.start;
                        let [values, factors] =
                            [0, 1].map(|i| views[i].shared_row(pair[i], &depths));
                        let terms = sums.part(start, depths.len()).iter_mut().zip(values);
                        for ((sum, value), factor) in terms.zip(factors) {
                            *sum += value * factor;
                        }
                    }
                }
                Action::SaveWall(Wall { field, cells, offset }, level) => {
                    let (to, newest) =
                        (View::dense(self.store, level + offset, cells), self.newest(*field));
                    for row in rows_in(tile, cells) {
                        to.row(row, &cells[2]).copy_from_slice(newest.row(row, &cells[2]));
                    }
                }
                Action::RestoreWall(Wall { field, cells, offset }, terms) => {
                    let (saved, newest) = (View::dense(self.store, 0, cells), self.newest(*field));
                    for row in rows_in(tile, cells) {
                        let sums = newest.row(row, &cells[2]);
                        sums.fill(0.0);
                        for &(start, weight) in terms {
                            let values =
                                View { start: start + offset, ..saved }.row(row, &cells[2]);
                            sums.iter_mut()
                                .zip(values)
                                .for_each(|(sum, value)| *sum += weight * *value);
                        }
                    }
                }
            }
        }
    }
}
