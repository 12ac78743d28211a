//! The absorbing layers' memory variables and coefficients, as kernels/cpml.cuh wants them.

use super::layout::{LINE, Layout, QUAD};
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Part};
use echolith_wave::cpml::THICK;
use echolith_wave::{Layers, Shot};
use std::ops::Range;

const _: () = assert!(THICK.is_multiple_of(QUAD));

/// The most slots, and a quad of zeros at either end.
pub const TABLE_WIDTH: usize = 2 * THICK + 3 * QUAD;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CpmlArguments {
    psi: Address,
    next_psi: Address,
    zeta: Address,
    table: Address,
    low: i32,
    high: i32,
    slots: i32,
    unused: i32,
}

/// Both layers of one axis.
pub struct DeviceCpml {
    /// ψ at even and at odd steps, and ζ.
    memory: [Buffer<f32>; 3],
    padding: usize,
    plane: usize,
    table: Buffer<f32>,
    low: usize,
    high: usize,
    slots: usize,
}

/// The end of an axis's low layer, the start of its high one, the slots of both, and the floats in
/// each memory variable and in the padding at either of its ends.
fn extents(layout: &Layout, layers: Layers, axis: usize) -> [usize; 5] {
    let [planes, rows, _] = layout.shape();
    let (cells, multiple) = (layout.shape()[axis], if axis == 2 { QUAD } else { 1 });
    let [low, high] = layers.absorbing(axis);
    let (low, high) = (low.next_multiple_of(multiple), (cells - high) / multiple * multiple);
    let slots = low + cells.next_multiple_of(multiple) - high;
    let (planes, plane) = match axis {
        0 => (slots, layout.plane()),
        1 => (planes, slots * layout.pitch()),
        _ => (planes, rows * slots),
    };
    // Reads and prefetches go up to two planes beyond the ends.
    let padding = (2 * plane).next_multiple_of(LINE);
    [low, high, slots, planes * plane + 2 * padding, padding]
}

impl DeviceCpml {
    pub fn bytes(layout: &Layout, layers: Layers, axis: usize) -> usize {
        let [.., floats, _] = extents(layout, layers, axis);
        size_of::<f32>() * (3 * floats + 4 * TABLE_WIDTH)
    }

    pub fn new(gpu: &Gpu, layout: &Layout, axis: usize, shot: &Shot) -> Result<Self, Error> {
        let (cells, cpml) = (layout.shape()[axis], &shot.medium().cpml()[axis]);
        let [low, high, slots, floats, padding] = extents(layout, shot.size().layers, axis);
        let memory = || gpu.memory.take(floats);
        let (psi, zeta) = (&cpml.between_cells, &cpml.at_cells);
        let seams = [
            0,
            low.saturating_sub(2),
            low.saturating_sub(1),
            high.min(cells - 1),
            cells - 2,
            cells - 1,
        ];
        assert!(seams.iter().all(|&i| psi.decay[i] == 0.0 && psi.gain[i] == 0.0));
        let mut table = [[0.0; TABLE_WIDTH]; 4];
        for (row, all) in table.iter_mut().zip([&psi.decay, &psi.gain, &zeta.decay, &zeta.gain]) {
            let in_layers = [&all[..low], &all[high..]].concat();
            row[QUAD..][..in_layers.len()].copy_from_slice(&in_layers);
        }
        let table = gpu.copy_of(table.as_flattened())?;
        let plane = (floats - 2 * padding) / layout.shape()[0];
        Ok(Self {
            memory: [memory()?, memory()?, memory()?],
            padding,
            plane,
            table,
            low,
            high,
            slots,
        })
    }

    pub fn reset(&self, gpu: &Gpu) -> Result<(), Error> {
        self.memory.iter().try_for_each(|memory| gpu.stream.clear(memory))
    }

    /// Of the layers across y or z, after so many `steps`: some planes of ψ and of ζ.
    pub fn planes(&self, steps: usize, xs: &Range<usize>) -> [Part<'_>; 2] {
        let floats = self.padding + xs.start * self.plane..self.padding + xs.end * self.plane;
        [steps % 2, 2].map(|which| self.memory[which].part(floats.clone()))
    }

    /// The arguments of the step after `steps` others.
    pub fn arguments(&self, steps: usize) -> CpmlArguments {
        let [psi, next_psi, zeta] =
            [steps % 2, 1 - steps % 2, 2].map(|which| self.memory[which].at(self.padding));
        let [low, high, slots] = [self.low, self.high, self.slots].map(|it| it as i32);
        CpmlArguments {
            psi,
            next_psi,
            zeta,
            table: self.table.at(QUAD),
            low,
            high,
            slots,
            unused: 0,
        }
    }
}
