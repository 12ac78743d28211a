//! The absorbing layers' memory variables and coefficients, as kernels/cpml.cuh wants them.

use super::layout::{LINE, Layout, QUAD};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu};
use echolith_wave::cpml::{Cpml, LAYER};

const _: () = assert!(LAYER.is_multiple_of(QUAD));

/// The most slots, and a quad of zeros at either end.
pub const TABLE_WIDTH: usize = 2 * LAYER + 3 * QUAD;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CpmlArguments {
    psi: Address,
    next_psi: Address,
    zeta: Address,
    table: Address,
    high: i32,
    slots: i32,
}

/// Both layers of one axis.
pub struct DeviceCpml {
    /// ψ at even and at odd steps, and ζ.
    memory: [Buffer<f32>; 3],
    padding: usize,
    table: Buffer<f32>,
    high: usize,
    slots: usize,
}

/// The first cell of an axis's high layer, the slots of both layers, and the floats in each memory
/// variable and in the padding at either of its ends.
fn extents(layout: &Layout, axis: usize) -> [usize; 4] {
    let [planes, rows, _] = layout.shape();
    let (cells, multiple) = (layout.shape()[axis], if axis == 2 { QUAD } else { 1 });
    let high = (cells - LAYER) / multiple * multiple;
    let slots = LAYER + cells.next_multiple_of(multiple) - high;
    let (planes, plane) = match axis {
        0 => (slots, layout.plane()),
        1 => (planes, slots * layout.pitch()),
        _ => (planes, rows * slots),
    };
    // Reads and prefetches go up to two planes beyond the ends.
    let padding = (2 * plane).next_multiple_of(LINE);
    [high, slots, planes * plane + 2 * padding, padding]
}

impl DeviceCpml {
    pub fn bytes(layout: &Layout, axis: usize) -> usize {
        let [_, _, floats, _] = extents(layout, axis);
        size_of::<f32>() * (3 * floats + 4 * TABLE_WIDTH)
    }

    pub fn new(gpu: &Gpu, layout: &Layout, axis: usize, cpml: &Cpml) -> Result<Self, Error> {
        let (cells, [high, slots, floats, padding]) = (layout.shape()[axis], extents(layout, axis));
        let memory = || gpu.memory.take(floats);
        let (psi, zeta) = (&cpml.between_cells, &cpml.at_cells);
        let seams = [0, LAYER - 2, LAYER - 1, high, cells - 2, cells - 1];
        assert!(seams.iter().all(|&i| psi.decay[i] == 0.0 && psi.gain[i] == 0.0));
        let mut table = [[0.0; TABLE_WIDTH]; 4];
        for (row, all) in table.iter_mut().zip([&psi.decay, &psi.gain, &zeta.decay, &zeta.gain]) {
            let in_layers = [&all[..LAYER], &all[high..]].concat();
            row[QUAD..][..in_layers.len()].copy_from_slice(&in_layers);
        }
        let table = gpu.copy_of(table.as_flattened())?;
        Ok(Self { memory: [memory()?, memory()?, memory()?], padding, table, high, slots })
    }

    pub fn reset(&self, gpu: &Gpu) -> Result<(), Error> {
        self.memory.iter().try_for_each(|memory| gpu.stream.clear(memory))
    }

    /// The arguments of the step after `steps` others.
    pub fn arguments(&self, steps: usize) -> CpmlArguments {
        let [psi, next_psi, zeta] =
            [steps % 2, 1 - steps % 2, 2].map(|which| self.memory[which].at(self.padding));
        let (high, slots) = (self.high as i32, self.slots as i32);
        CpmlArguments { psi, next_psi, zeta, table: self.table.at(QUAD), high, slots }
    }
}
