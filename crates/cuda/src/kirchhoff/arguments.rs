//! The twins of the structs in kernels/kirchhoff.cu.

use crate::driver::{Address, THREADS};
use echolith_grid::Window;
use echolith_kirchhoff::{self as kirchhoff, Operator, Rays, Table};

/// A thread sums this many columns along x, and in 3-D along y.
pub const PATCH: usize = 4;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Share {
    values: Address,
    corner: [i32; 2],
    rows: i32,
    weight: f32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Station {
    tables: [Share; 8],
    position_m: [f32; 3],
    velocity_m_s: f32,
    below_datum_s: f32,
    rms_above_m_s: f32,
    count: i32,
    unused: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Trace {
    stations: [Station; 2],
    nodes: i64,
    copies: i64,
    first_node: [i32; 2],
    node_counts: [i32; 2],
    columns: [[i32; 2]; 2],
    length: i32,
    unused: i32,
    sample_at_zero: f32,
    samples_per_s: f32,
}

impl Trace {
    /// Its nodes start at `nodes` in the group's arrays.
    pub fn new(
        operator: &Operator,
        trace: &kirchhoff::Trace,
        nodes: usize,
        address_of: impl Fn(&Table) -> Address,
    ) -> Self {
        let lattice = operator.lattice();
        let station = |station: &kirchhoff::Station| {
            let position_m =
                [0, 1, 2].map(|a| (station.position_m[a] - lattice.grid.origin_m[a]) as f32);
            let mut twin =
                Station { position_m, velocity_m_s: station.velocity_m_s, ..Station::default() };
            match &station.rays {
                &Rays::Straight { below_datum_s, rms_above_m_s } => {
                    (twin.below_datum_s, twin.rms_above_m_s) = (below_datum_s, rms_above_m_s);
                }
                Rays::Tabled(tables) => {
                    twin.count = tables.len() as i32;
                    for (index, (table, weight)) in tables.iter().enumerate() {
                        twin.tables[index] = Share {
                            values: address_of(table),
                            corner: [0, 1].map(|axis| table.nodes[axis].start as i32),
                            rows: table.nodes[1].len() as i32,
                            weight: *weight,
                        };
                    }
                }
            }
            twin
        };
        let own = lattice.nodes_for(&trace.window);
        Self {
            stations: [&trace.source, &trace.receiver].map(station),
            nodes: nodes as i64,
            copies: trace.copies.start as i64,
            first_node: [0, 1].map(|axis| own[axis].start as i32),
            node_counts: [0, 1].map(|axis| own[axis].len() as i32),
            columns: [0, 1]
                .map(|axis| [trace.window[axis].start as i32, trace.window[axis].end as i32]),
            length: trace.length as i32,
            unused: 0,
            sample_at_zero: trace.sample_at_zero,
            samples_per_s: trace.samples_per_s,
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Arrays {
    pub traces: Address,
    pub copies: Address,
    pub rms: Address,
    pub eta: Address,
    pub samples: Address,
    pub times: Address,
    pub weights: Address,
    pub image: Address,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Group {
    arrays: Arrays,
    count: i32,
    blocks_a_trace: i32,
    lattice_shape: [i32; 2],
    node_z: i32,
    depths: i32,
    first: [i32; 3],
    strides: [i32; 3],
    steps: [f32; 3],
    top: f32,
    start: [i32; 3],
    shape: [i32; 3],
    cell: [i32; 2],
    patches: [i32; 2],
    patches_a_cell: [i32; 2],
    tapers: [[f32; 2]; 3],
    near_s: f32,
    aliasing_m_s: [f32; 3],
    levels: i32,
}

impl Group {
    /// For `count` traces of at most `most_nodes` each, summed into `window` of the image.
    pub fn new(
        operator: &Operator,
        window: &Window,
        arrays: Arrays,
        count: usize,
        most_nodes: usize,
    ) -> Self {
        let (lattice, weights) = (operator.lattice(), operator.weights());
        let (strides, depths) = (lattice.strides, lattice.nodes_for(window)[2].clone());
        let cells =
            [0, 1].map(|a| window[a].start / strides[a]..(window[a].end - 1) / strides[a] + 1);
        let patches_a_cell = [0, 1].map(|axis| strides[axis].div_ceil(PATCH));
        let tapers = weights.map(|w| [w.aperture, w.dip, w.stretch].map(|t| [t.zero_at, t.rate]));
        Self {
            arrays,
            count: count as i32,
            blocks_a_trace: most_nodes.div_ceil(THREADS) as i32,
            lattice_shape: [1, 2].map(|axis| lattice.grid.shape[axis] as i32),
            node_z: depths.start as i32,
            depths: depths.len() as i32,
            first: lattice.first.map(|node| node as i32),
            strides: strides.map(|stride| stride as i32),
            steps: lattice.grid.spacing_m.map(|step| step as f32),
            top: lattice.grid.origin_m[2] as f32,
            start: [0, 1, 2].map(|axis| window[axis].start as i32),
            shape: [0, 1, 2].map(|axis| window[axis].len() as i32),
            cell: [0, 1].map(|axis| cells[axis].start as i32),
            patches: [0, 1].map(|axis| (cells[axis].len() * patches_a_cell[axis]) as i32),
            patches_a_cell: patches_a_cell.map(|count| count as i32),
            tapers: tapers.unwrap_or_default(),
            near_s: weights.map_or(0.0, |weights| weights.near_s),
            aliasing_m_s: weights.map_or([0.0; 3], |weights| weights.aliasing_m_s),
            levels: weights.map_or(1, |weights| weights.levels as i32),
        }
    }

    pub fn node_blocks(&self) -> usize {
        self.count as usize * self.blocks_a_trace as usize
    }

    pub fn image_blocks(&self) -> usize {
        (self.patches[0] as usize * self.patches[1] as usize * self.shape[2] as usize)
            .div_ceil(THREADS)
    }
}
