//! Sources and receivers, and their traces, as kernels/stations.cuh wants them.

use super::layout::QUAD;
use crate::Error;
use crate::driver::{Address, Buffer, Gpu};
use echolith_wave::{Shot, Size, Station};

/// A station's depths, widened to whole quads.
const DEPTHS: usize = Station::WIDTH + QUAD;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DeviceStation {
    in_z: [f32; DEPTHS],
    in_x: [f32; Station::WIDTH],
    in_y: [f32; Station::WIDTH],
    first_cell: [i32; 3],
    unused: i32,
}

const _: () = assert!(Station::WIDTH == 8 && size_of::<DeviceStation>() == 128);

impl DeviceStation {
    fn new(station: &Station) -> Self {
        let Station { first_cell: [x, y, z], weights: [in_x, in_y, weights] } = *station;
        let mut in_z = [0.0; DEPTHS];
        in_z[z % QUAD..][..Station::WIDTH].copy_from_slice(&weights);
        Self { in_z, in_x, in_y, first_cell: [x, y, z - z % QUAD].map(|i| i as i32), unused: 0 }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Link {
    station: i32,
    z: i32,
    weight: f32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct InjectionArguments {
    stations: Address,
    column_starts: Address,
    links: Address,
    traces: Address,
    samples: i32,
    corner: [i32; 3],
    shape: [i32; 3],
}

impl InjectionArguments {
    /// The number of columns of cells in the box around the stations.
    pub fn columns(&self) -> usize {
        self.shape[0] as usize * self.shape[1] as usize
    }
}

/// Stations with a trace each, which starts as zeros.
pub struct DeviceStations {
    pub table: Buffer<DeviceStation>,
    pub traces: Buffer<f32>,
    pub samples: usize,
    /// It covers no cells unless the stations may inject.
    pub injection: InjectionArguments,
    /// The links of each column of cells, which `injection` points to.
    _index: (Buffer<u32>, Buffer<Link>),
}

impl DeviceStations {
    /// The most that a shot's stations take.
    pub fn most_bytes(size: &Size) -> usize {
        let links = Station::WIDTH.pow(size.grid.axes().len() as u32 - 1) * size_of::<Link>();
        let each = size_of::<DeviceStation>() + links + size_of::<f32>() * size.levels;
        (size.receivers + size.sources) * each
            + 2 * size_of::<u32>() * size.grid.shape[0] * size.grid.shape[1]
    }

    pub fn new(gpu: &Gpu, shot: &Shot, stations: &[Station], injects: bool) -> Result<Self, Error> {
        let (grid, samples) = (shot.size().grid, shot.size().levels);
        let table = gpu.copy_of(&stations.iter().map(DeviceStation::new).collect::<Vec<_>>())?;
        let traces = gpu.zeros(stations.len() * samples)?;
        let indexed = if injects { stations } else { &[] };
        let widths = [Station::WIDTH, Station::WIDTH.min(grid.shape[1]), DEPTHS];
        let firsts = |axis: usize| indexed.iter().map(move |it| it.first_cell[axis]);
        let mut corner = [0, 1, 2].map(|axis| firsts(axis).min().unwrap_or(0));
        corner[2] -= corner[2] % QUAD;
        let shape = [0, 1, 2]
            .map(|axis| firsts(axis).max().map_or(0, |last| last + widths[axis] - corner[axis]));
        let column = |[x, y]: [usize; 2]| (x - corner[0]) * shape[1] + y - corner[1];

        // A counting sort by column, of stations that are in order of depth.
        let mut column_starts = vec![0_u32; shape[0] * shape[1] + 1];
        indexed
            .iter()
            .flat_map(Station::columns)
            .for_each(|(at, _)| column_starts[column(at) + 1] += 1);
        let mut total = 0_u32;
        for start in &mut column_starts {
            total = total.checked_add(*start).expect("the traces of so many would not have fitted");
            *start = total;
        }
        let mut by_depth: Vec<_> = indexed.iter().zip(0..).collect();
        by_depth.sort_by_key(|(station, _)| station.first_cell[2]);
        let (mut next, mut links) = (column_starts.clone(), vec![Link::default(); total as usize]);
        let scale = shot.medium().source_scale() as f32;
        for (cells, station) in by_depth {
            let z = (cells.first_cell[2] / QUAD * QUAD) as i32;
            for (at, weight) in cells.columns() {
                links[next[column(at)] as usize] = Link { station, z, weight: scale * weight };
                next[column(at)] += 1;
            }
        }
        let (column_starts, links) = (gpu.copy_of(&column_starts)?, gpu.copy_of(&links)?);
        let injection = InjectionArguments {
            stations: table.at(0),
            column_starts: column_starts.at(0),
            links: links.at(0),
            traces: traces.at(0),
            samples: samples as i32,
            corner: corner.map(|i| i as i32),
            shape: shape.map(|i| i as i32),
        };
        Ok(Self { table, traces, samples, injection, _index: (column_starts, links) })
    }
}
