//! Sources and receivers, arranged for the tiles.
//!
//! A station covers 64 columns of 8 cells in 3-D. Each column is one vector, whatever its depth.

use super::actions::View;
use super::step::Tile;
use crate::active_region::{Spans, overlap};
use crate::{Size, Station};
use echolith_grid::{Grid, Traces};
use echolith_simd::{Instructions, Kernel, Vector};
use rayon::prelude::*;
use std::ops::Range;

const WIDTH: usize = Station::WIDTH;

/// A value for each cell of a column.
pub type Cells = [f32; WIDTH];

/// Items of one plane of the grid, in order of y, and where those of each y start.
struct ByRow<T> {
    items: Vec<T>,
    starts: Vec<u32>,
}

impl<T> ByRow<T> {
    fn new(items: Vec<T>, rows: usize, row_of: impl Fn(&T) -> usize) -> Self {
        let mut starts = vec![0; rows + 1];
        items.iter().for_each(|item| starts[row_of(item) + 1] += 1);
        (0..rows).for_each(|y| starts[y + 1] += starts[y]);
        Self { items, starts }
    }

    fn within(&self, ys: &Range<usize>) -> &[T] {
        &self.items[self.starts[ys.start] as usize..self.starts[ys.end] as usize]
    }
}

/// The stations' indices, by the plane of their first cell.
fn by_first_plane(grid: &Grid, stations: &[Station]) -> Vec<Vec<u32>> {
    let mut planes = vec![Vec::new(); grid.shape[0]];
    stations.iter().zip(0..).for_each(|(station, index)| planes[station.first_cell[0]].push(index));
    planes
}

/// The rows under a station.
fn rows_of(grid: &Grid) -> usize {
    WIDTH.min(grid.shape[1])
}

/// The most that a shot's stations take, with their forces for runs of `run_steps`.
pub fn most_bytes(Size { grid, sources, receivers, .. }: &Size, run_steps: usize) -> u64 {
    let links = WIDTH * rows_of(grid) * (2 * size_of::<Link>() + size_of::<Column>());
    let each = links + size_of::<Cells>() * run_steps + 32;
    let planes = grid.shape[0] * (size_of::<u32>() * grid.shape[1] + 128);
    ((sources + receivers) * each + 3 * planes) as u64
}

/// A station's weight in a column.
#[derive(Clone, Copy, Default)]
struct Link {
    station: u32,
    weight: f32,
}

/// The cells of a row from one depth on, and the links of the stations that have just those.
struct Column {
    y: u32,
    first_z: u32,
    pairs: Range<u32>,
}

/// Stations that drive the field, listed by the cells that they drive.
pub struct Injector {
    planes: Vec<(ByRow<Column>, Vec<[Link; 2]>)>,
    /// The planes from the first station to the last.
    xs: Range<usize>,
    stations: usize,
}

impl Injector {
    pub fn new(grid: &Grid, stations: &[Station]) -> Self {
        let by_plane = by_first_plane(grid, stations);
        let plane = |x: usize| {
            let mut entries = Vec::new();
            for &index in by_plane[x.saturating_sub(WIDTH - 1)..=x].iter().flatten() {
                let Station { first_cell, weights } = &stations[index as usize];
                let in_x = weights[0][x - first_cell[0]];
                let rows = (first_cell[1] as u32..).zip(weights[1].map(|in_y| in_x * in_y));
                let rows = rows.filter(|&(_, weight)| weight != 0.0);
                entries.extend(rows.map(|(y, weight)| ([y, first_cell[2] as u32, index], weight)));
            }
            entries.sort_unstable_by_key(|&([y, z, index], _)| {
                (u64::from(y) << 32 | u64::from(z), index)
            });
            let (mut columns, mut pairs) = (Vec::new(), Vec::new());
            for run in entries.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
                let link = |&([_, _, station], weight): &([u32; 3], f32)| Link { station, weight };
                let ([y, first_z, _], start) = (run[0].0, pairs.len() as u32);
                pairs.extend(
                    run.chunks(2)
                        .map(|two| [link(&two[0]), two.get(1).map(link).unwrap_or_default()]),
                );
                columns.push(Column { y, first_z, pairs: start..pairs.len() as u32 });
            }
            columns.shrink_to_fit();
            pairs.shrink_to_fit();
            (ByRow::new(columns, grid.shape[1], |it| it.y as usize), pairs)
        };
        let planes = (0..grid.shape[0]).into_par_iter().map(plane).collect();
        let firsts = || stations.iter().map(|station| station.first_cell[0]);
        let xs = firsts().min().unwrap_or(0)..firsts().max().map_or(0, |last| last + WIDTH);
        Self { planes, xs, stations: stations.len() }
    }

    /// Sets `forces` to those of each station on its depths, for one of `levels` after another.
    pub fn load(
        stations: &[Station],
        traces: &Traces,
        scale: f32,
        levels: Range<usize>,
        forces: &mut Vec<Cells>,
    ) {
        forces.reserve_exact((stations.len() * levels.len()).saturating_sub(forces.len()));
        forces.resize(stations.len() * levels.len(), [0.0; WIDTH]);
        let each = forces.par_chunks_mut(stations.len().max(1)).zip(levels);
        each.with_min_len(4096_usize.div_ceil(stations.len().max(1))).for_each(
            |(forces, level)| {
                for ((cells, station), value) in forces
                    .iter_mut()
                    .zip(stations)
                    .zip(traces.values[level..].iter().step_by(traces.samples))
                {
                    let force = scale * value;
                    cells
                        .iter_mut()
                        .zip(&station.weights[2])
                        .for_each(|(cell, weight)| *cell = force * weight);
                }
            },
        );
    }

    /// Adds c times the stations' `forces` to the rows of a tile that have active cells. The `arrays`
    /// are the newest level and c.
    ///
    /// # Safety
    /// No other thread touches the tile's rows of the newest level.
    pub unsafe fn inject(
        &self,
        instructions: Instructions,
        (tile, spans): (&Tile, &Spans),
        forces: &[Cells],
        arrays: [View; 2],
    ) {
        struct Inject<'a>(&'a Injector, &'a Tile, &'a Spans, &'a [Cells], &'a [View<'a>; 2]);

        impl Kernel for Inject<'_> {
            // Plain loops, which the compiler turns into the vectors of each instruction set.
            #[inline(always)]
            unsafe fn run<V: Vector>(self) {
                let Self(injector, Tile { xs, ys }, spans, forces, &[newest, courant_squared]) =
                    self;
                for (x, (columns, links)) in xs.clone().zip(&injector.planes[xs.clone()]) {
                    for column in columns.within(ys) {
                        let cell @ [_, y, z] = [x, column.y as usize, column.first_z as usize];
                        if spans.depths(x, y).is_empty() {
                            continue;
                        }
                        // Two sums, so that each addition need not wait for the one before.
                        let mut sums = [[0.0; WIDTH]; 2];
                        for pair in &links[column.pairs.start as usize..column.pairs.end as usize] {
                            for (sum, link) in sums.iter_mut().zip(pair) {
                                // SAFETY: there is a force for each station, as `inject` checked.
                                let force = unsafe { forces.get_unchecked(link.station as usize) };
                                for lane in 0..WIDTH {
                                    sum[lane] += link.weight * force[lane];
                                }
                            }
                        }
                        // SAFETY: the row is the tile's, and so this thread's.
                        let (by, mut cells): (Cells, Cells) =
                            unsafe { (courant_squared.read(cell), newest.read(cell)) };
                        for lane in 0..WIDTH {
                            cells[lane] += (sums[0][lane] + sums[1][lane]) * by[lane];
                        }
                        // SAFETY: likewise.
                        unsafe { newest.row([x, y], &(z..z + WIDTH)).copy_from_slice(&cells) };
                    }
                }
            }
        }
        assert!(forces.len() >= self.stations);
        if !overlap(&tile.xs, &self.xs).is_empty() {
            instructions.run(Inject(self, tile, spans, forces, &arrays));
        }
    }
}

/// Receivers, listed by their last column. When that has had a step, so have all their others.
pub struct Recorder {
    planes: Vec<ByRow<u32>>,
    rows: usize,
}

impl Recorder {
    pub fn new(grid: &Grid, stations: &[Station]) -> Self {
        let (mut by_plane, rows) = (by_first_plane(grid, stations), rows_of(grid));
        by_plane.rotate_right(WIDTH - 1);
        let last_row = |&index: &u32| stations[index as usize].first_cell[1] + rows - 1;
        let plane = |mut indices: Vec<u32>| {
            indices.sort_unstable_by_key(last_row);
            ByRow::new(indices, grid.shape[1], last_row)
        };
        Self { planes: by_plane.into_iter().map(plane).collect(), rows }
    }

    /// Gives `keep` the index and the value of each of the `stations` that ends in `tile`.
    ///
    /// # Safety
    /// No thread writes `newest` in the tile, or within seven cells before it in x and y.
    pub unsafe fn record(
        &self,
        instructions: Instructions,
        tile: &Tile,
        stations: &[Station],
        newest: View,
        keep: &impl Fn(usize, f32),
    ) {
        struct Record<'a, F>(&'a Recorder, &'a Tile, &'a [Station], View<'a>, &'a F);

        impl<F: Fn(usize, f32)> Kernel for Record<'_, F> {
            #[inline(always)]
            unsafe fn run<V: Vector>(self) {
                let Self(Recorder { planes, rows }, Tile { xs, ys }, stations, newest, keep) = self;
                for plane in &planes[xs.clone()] {
                    for &index in plane.within(ys) {
                        let Station { first_cell: [x, y, z], weights } = stations[index as usize];
                        let mut sum = [0.0; WIDTH];
                        for (y, in_y) in (y..y + rows).zip(weights[1]) {
                            let mut across = [0.0; WIDTH];
                            for (x, in_x) in (x..).zip(weights[0]) {
                                // SAFETY: the caller of `record` vouches for these cells.
                                let cells: Cells = unsafe { newest.read([x, y, z]) };
                                (0..WIDTH).for_each(|z| across[z] += in_x * cells[z]);
                            }
                            (0..WIDTH).for_each(|z| sum[z] += in_y * across[z]);
                        }
                        keep(index as usize, sum.iter().zip(weights[2]).map(|(a, b)| a * b).sum());
                    }
                }
            }
        }
        instructions.run(Record(self, tile, stations, newest, keep));
    }
}
