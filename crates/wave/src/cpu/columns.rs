//! Stations, arranged for the tiles.
//!
//! A station covers 64 columns of 8 cells in 3-D. Neighbouring stations at one depth share most of
//! their columns, so traces are first spread to the distinct columns, many steps at a time. What
//! is left for each step is one short multiply-add for each column.

use super::step::Tile;
use crate::{Size, Station};
use echolith_grid::{Grid, Traces};
use rayon::prelude::*;
use std::collections::HashMap;
use std::ops::Range;

/// The cells of one row that the stations of one depth touch.
pub struct Column {
    y: u32,
    first_z: u32,
    pub weights: [f32; Station::WIDTH],
}

impl Column {
    pub fn depths(&self) -> Range<usize> {
        self.first_z as usize..self.first_z as usize + Station::WIDTH
    }
}

/// The weight of a station in a column, with the index of one or the other.
type Link = (u32, f32);

/// Lists of links, stored one after another.
struct Lists {
    starts: Vec<usize>,
    links: Vec<Link>,
}

impl Lists {
    fn of(&self, index: usize) -> &[Link] {
        &self.links[self.starts[index]..self.starts[index + 1]]
    }

    /// The same links, listed by their other end, of which there are `count`.
    fn transposed(&self, count: usize) -> Self {
        let starts = starts_of(self.links.iter().map(|link| link.0 as usize), count);
        let (mut free, mut links) = (starts.clone(), vec![(0, 0.0); self.links.len()]);
        for index in 0..self.starts.len() - 1 {
            for &(other, weight) in self.of(index) {
                links[free[other as usize]] = (index as u32, weight);
                free[other as usize] += 1;
            }
        }
        Self { starts, links }
    }
}

/// Where each of `count` keys would start, and the last end, if `keys` were sorted.
fn starts_of(keys: impl Iterator<Item = usize>, count: usize) -> Vec<usize> {
    let mut starts = vec![0; count + 1];
    keys.for_each(|key| starts[key + 1] += 1);
    (0..count).for_each(|key| starts[key + 1] += starts[key]);
    starts
}

pub struct Columns {
    /// The distinct columns, sorted by x and then y.
    columns: Vec<Column>,
    rows_in_plane: usize,
    row_starts: Vec<usize>,
    by_station: Lists,
    by_column: Lists,
}

impl Columns {
    pub fn new(grid: &Grid, stations: &[Station]) -> Self {
        let [planes, rows_in_plane, _] = grid.shape;
        // Each depth goes by the first station that has it.
        let mut depths = HashMap::new();
        let (mut keys, mut by_station) = (Vec::new(), Lists { starts: vec![0], links: Vec::new() });
        for (index, station) in stations.iter().enumerate() {
            let depth = (station.first_cell[2], station.weights[2].map(f32::to_bits));
            let first_at_depth = *depths.entry(depth).or_insert(index as u32);
            for ([x, y], weight) in station.columns() {
                keys.push(((x * rows_in_plane + y) as u32, first_at_depth));
                by_station.links.push((0, weight));
            }
            by_station.starts.push(keys.len());
        }
        let mut distinct = keys.clone();
        distinct.par_sort_unstable();
        distinct.dedup();
        let row_starts =
            starts_of(distinct.iter().map(|key| key.0 as usize), planes * rows_in_plane);
        by_station.links.par_iter_mut().zip(keys).for_each(|(link, key)| {
            let row = row_starts[key.0 as usize]..row_starts[key.0 as usize + 1];
            link.0 = (row.start + distinct[row].partition_point(|&other| other < key)) as u32;
        });
        let column = |&(row, station): &(u32, u32)| {
            let station = &stations[station as usize];
            Column {
                y: row % rows_in_plane as u32,
                first_z: station.first_cell[2] as u32,
                weights: station.weights[2],
            }
        };
        let columns: Vec<_> = distinct.iter().map(column).collect();
        let by_column = by_station.transposed(columns.len());
        Self { columns, rows_in_plane, row_starts, by_station, by_column }
    }

    /// The most that a shot's stations take, with their tables for runs of `run_steps`.
    pub fn most_bytes(size: &Size, run_steps: usize) -> u64 {
        let rows = size.grid.shape[0] * size.grid.shape[1];
        let each = Station::WIDTH.pow(size.grid.axes().len() as u32 - 1);
        let links = each * (size.receivers + size.sources);
        let columns =
            if size.receivers_at_one_depth { links.min(rows + each * size.sources) } else { links };
        let column_bytes = size_of::<Column>() + size_of::<usize>() + size_of::<f32>() * run_steps;
        // Links are listed twice, and sorted by two keys. Stations have a start and a hashed depth.
        let link_bytes = 4 * size_of::<Link>();
        (links * link_bytes + columns * column_bytes + 128 * size.receivers + 16 * rows) as u64
    }

    /// Calls `visit` with the index, the x and y, and the cells of each column in a tile.
    #[inline(always)]
    pub fn for_each_in(&self, tile: &Tile, mut visit: impl FnMut(usize, [usize; 2], &Column)) {
        for x in tile.xs.clone() {
            let start = |y: usize| self.row_starts[x * self.rows_in_plane + y];
            for index in start(tile.ys.start)..start(tile.ys.end) {
                visit(index, [x, self.columns[index].y as usize], &self.columns[index]);
            }
        }
    }

    /// Makes `table` hold zeros, for `samples` of each column.
    pub fn clear(&self, table: &mut Vec<f32>, samples: usize) {
        table.clear();
        table.reserve_exact(self.columns.len() * samples);
        table.resize(self.columns.len() * samples, 0.0);
    }

    /// Makes `table` hold `samples` of each column's trace, one column after another.
    pub fn spread(&self, traces: &Traces, samples: Range<usize>, table: &mut Vec<f32>) {
        self.clear(table, samples.len());
        let columns = table.par_chunks_mut(samples.len()).enumerate().with_min_len(1024);
        columns.for_each(|(column, sums)| {
            for &(station, weight) in self.by_column.of(column) {
                add_scaled(sums, weight, &traces.trace(station as usize)[samples.clone()]);
            }
        });
    }

    /// The adjoint of [`Self::spread`].
    pub fn gather(&self, table: &[f32], samples: Range<usize>, traces: &mut Traces) {
        let stations = traces.values.par_chunks_mut(traces.samples).enumerate().with_min_len(256);
        stations.for_each(|(station, trace)| {
            for &(column, weight) in self.by_station.of(station) {
                add_scaled(
                    &mut trace[samples.clone()],
                    weight,
                    &table[column as usize * samples.len()..],
                );
            }
        });
    }
}

pub fn add_scaled(sums: &mut [f32], weight: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
}
