//! Sources and receivers, and their traces, as kernels/stations.cuh wants them.

use super::layout::QUAD;
use crate::Error;
use crate::driver::{Address, Buffer, Gpu};
use echolith_wave::{Footprint, Medium};

/// A footprint's depths, widened to whole quads.
const DEPTHS: usize = Footprint::WIDTH + QUAD;

#[repr(C)]
#[derive(Clone, Copy)]
struct Station {
    in_z: [f32; DEPTHS],
    in_x: [f32; Footprint::WIDTH],
    in_y: [f32; Footprint::WIDTH],
    first_cell: [i32; 3],
    unused: i32,
}

const _: () = assert!(Footprint::WIDTH == 8 && size_of::<Station>() == 128);

impl Station {
    fn new(footprint: &Footprint) -> Self {
        let Footprint { first_cell: [x, y, z], weights: [in_x, in_y, weights] } = *footprint;
        let mut in_z = [0.0; DEPTHS];
        in_z[z % QUAD..][..Footprint::WIDTH].copy_from_slice(&weights);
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

/// Stations with a trace each.
pub struct Stations {
    table: Buffer<Station>,
    pub traces: Buffer<f32>,
    pub samples: usize,
}

impl Stations {
    /// The traces are zero.
    pub fn new(gpu: &Gpu, footprints: &[Footprint], samples: usize) -> Result<Self, Error> {
        let table = gpu.copy_of(&footprints.iter().map(Station::new).collect::<Vec<_>>())?;
        Ok(Self { table, traces: gpu.zeros(footprints.len() * samples)?, samples })
    }

    pub fn count(&self) -> usize {
        self.table.count()
    }

    pub fn table(&self) -> Address {
        self.table.at(0)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FiringArguments {
    stations: Address,
    column_starts: Address,
    links: Address,
    traces: Address,
    samples: i32,
    corner: [i32; 3],
    shape: [i32; 3],
}

/// Stations that drive a field, indexed by the columns of cells that they touch.
pub struct Firing {
    pub stations: Stations,
    column_starts: Buffer<u32>,
    links: Buffer<Link>,
    corner: [usize; 3],
    shape: [usize; 3],
}

impl Firing {
    pub fn new(
        gpu: &Gpu,
        medium: &Medium,
        footprints: &[Footprint],
        samples: usize,
    ) -> Result<Self, Error> {
        let stations = Stations::new(gpu, footprints, samples)?;
        let widths = [Footprint::WIDTH, Footprint::WIDTH.min(medium.grid.shape[1]), DEPTHS];
        let firsts = |axis: usize| footprints.iter().map(move |it| it.first_cell[axis]);
        let mut corner = [0, 1, 2].map(|axis| firsts(axis).min().unwrap_or(0));
        corner[2] -= corner[2] % QUAD;
        let shape = [0, 1, 2]
            .map(|axis| firsts(axis).max().map_or(0, |last| last + widths[axis] - corner[axis]));
        let column = |[x, y]: [usize; 2]| (x - corner[0]) * shape[1] + y - corner[1];

        // A counting sort by column, of stations that are in order of depth.
        let mut column_starts = vec![0_u32; shape[0] * shape[1] + 1];
        for (at, _) in footprints.iter().flat_map(Footprint::columns) {
            column_starts[column(at) + 1] += 1;
        }
        let mut total = 0_u32;
        for start in &mut column_starts {
            total = total.checked_add(*start).expect("the traces of so many would not have fitted");
            *start = total;
        }
        let mut by_depth: Vec<_> = footprints.iter().zip(0..).collect();
        by_depth.sort_by_key(|(footprint, _)| footprint.first_cell[2]);
        let (mut next, mut links) = (column_starts.clone(), vec![Link::default(); total as usize]);
        let scale = medium.source_scale() as f32;
        for (footprint, station) in by_depth {
            let z = (footprint.first_cell[2] / QUAD * QUAD) as i32;
            for (at, weight) in footprint.columns() {
                links[next[column(at)] as usize] = Link { station, z, weight: scale * weight };
                next[column(at)] += 1;
            }
        }
        let (column_starts, links) = (gpu.copy_of(&column_starts)?, gpu.copy_of(&links)?);
        Ok(Self { stations, column_starts, links, corner, shape })
    }

    pub fn load(&self, gpu: &Gpu, traces: &echolith_grid::Traces) -> Result<(), Error> {
        assert_eq!(traces.samples, self.stations.samples);
        gpu.stream.upload(&traces.values, &self.stations.traces)
    }

    pub fn columns(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    pub fn arguments(&self) -> FiringArguments {
        FiringArguments {
            stations: self.stations.table(),
            column_starts: self.column_starts.at(0),
            links: self.links.at(0),
            traces: self.stations.traces.at(0),
            samples: self.stations.samples as i32,
            corner: self.corner.map(|i| i as i32),
            shape: self.shape.map(|i| i as i32),
        }
    }
}
