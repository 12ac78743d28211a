//! Where each cell lies in memory.

use crate::cpml::THICK;
use crate::scheme::RADIUS;
use crate::{Layers, Size};
use echolith_simd::{HalfFloatSliceExt, f16};
use rayon::prelude::*;

/// Floats in a cache line, and in the widest vector.
pub const LINE: usize = 16;

/// Slots along x or y for one of the absorbing layer's memory variables: both layers, each with
/// two slots of zeros on either side.
const SLOTS: usize = 2 * (THICK + 4);

/// A row holds the depths under one x and y. It starts on a cache line, and is followed by at
/// least one line of zeros, which is the halo of both this row and the next. Rows of zeros
/// surround the grid in x and y. Cells that pad a row to whole lines have no velocity, and stay zero.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub shape: [usize; 3],
    pub layers: Layers,
    /// The depths, rounded up to whole lines.
    pub depths: usize,
    /// The first depth of the lines that hold the bottom layer.
    pub bottom: usize,
    /// Floats from one row to the next in y.
    pub row: usize,
    /// Floats from one row to the next in x.
    pub plane: usize,
    halo_rows: usize,
    /// A wavefield's fields, and its fluxes in x and y.
    pub fields: usize,
    pub fluxes: usize,
    /// The number of the medium's arrays, which come before the wavefields'.
    pub medium_arrays: usize,
    /// The coefficients of 16 bits, which fill the last of those.
    pub halves: usize,
}

impl Layout {
    pub fn new(size @ Size { grid, equation, layers, .. }: &Size) -> Self {
        let [_, rows, cells_in_z] = grid.shape;
        let depths = cells_in_z.next_multiple_of(LINE);
        let row = odd_lines(depths + LINE);
        let halo_rows = if grid.is_3d() { RADIUS } else { 0 };
        let plane = odd_lines((rows + halo_rows) * row);
        let halves =
            equation.anisotropy.map_or(0, |it| size.coefficients() - usize::from(it.has_density));
        Self {
            shape: grid.shape,
            layers: *layers,
            depths,
            bottom: (cells_in_z - THICK) / LINE * LINE,
            row,
            plane,
            halo_rows,
            fields: equation.fields,
            fluxes: size.fluxes().saturating_sub(equation.fields),
            halves,
            medium_arrays: 1 + size.coefficients() - halves / 2,
        }
    }

    pub fn is_3d(&self) -> bool {
        self.halo_rows > 0
    }

    /// Where the row at `x` and `y` starts in a field.
    pub fn offset(&self, x: usize, y: usize) -> usize {
        LINE + (x + RADIUS) * self.plane + (y + self.halo_rows) * self.row
    }

    /// The size of one level of a wavefield, and of each of the medium's arrays.
    pub fn array_floats(&self) -> usize {
        staggered(self.offset(self.shape[0] + RADIUS, 0))
    }

    pub fn halves_start(&self) -> usize {
        (self.medium_arrays - self.halves.div_ceil(2)) * self.array_floats()
    }

    /// The sizes of a field's arrays: two levels, then ψ and ζ for each axis.
    fn sizes(&self) -> [usize; 8] {
        let [x, y, z] = [0, 1, 2].map(|axis| staggered(self.memory_floats(axis)));
        [self.array_floats(), self.array_floats(), x, y, z, x, y, z]
    }

    pub fn field_floats(&self) -> usize {
        self.sizes().iter().sum()
    }

    /// A wavefield has its fields, and then its fluxes.
    pub fn wavefield_floats(&self) -> usize {
        self.fields * self.field_floats() + self.fluxes * self.array_floats()
    }

    pub fn wavefield_start(&self, wavefield: usize) -> usize {
        self.medium_arrays * self.array_floats() + wavefield * self.wavefield_floats()
    }

    /// Where each of a field's arrays starts. Past the last field, the first is that of the fluxes.
    pub fn arrays_of(&self, wavefield: usize, field: usize) -> [usize; 8] {
        let (start, sizes) =
            (self.wavefield_start(wavefield) + field * self.field_floats(), self.sizes());
        std::array::from_fn(|array| start + sizes[..array].iter().sum::<usize>())
    }

    /// Fills each row of `array` from the start of `values(x, y)`.
    pub fn fill_rows<'a>(
        &self,
        array: &mut [f32],
        values: impl Fn(usize, usize) -> &'a [f32] + Sync,
    ) {
        let [planes, rows, depths] = self.shape;
        let planes = array[self.offset(0, 0)..].par_chunks_mut(self.plane).take(planes);
        planes.enumerate().for_each(|(x, plane)| {
            for (y, row) in plane.chunks_mut(self.row).take(rows).enumerate() {
                row[..depths].copy_from_slice(&values(x, y)[..depths]);
            }
        });
    }

    /// Fills the block of 16-bit coefficients with a line of each of `arrays` by turns.
    pub fn fill_halves(&self, block: &mut [f16], arrays: &[&Vec<f32>]) {
        let ([planes, rows, depths], count) = (self.shape, self.halves);
        let planes =
            block[self.offset(0, 0) * count..].par_chunks_mut(self.plane * count).take(planes);
        planes.enumerate().for_each(|(x, plane)| {
            for (y, row) in plane.chunks_mut(self.row * count).take(rows).enumerate() {
                for (index, array) in arrays.iter().enumerate() {
                    let lines = row.chunks_mut(LINE).skip(index).step_by(count);
                    for (line, values) in
                        lines.zip(array[(x * rows + y) * depths..][..depths].chunks(LINE))
                    {
                        line[..values.len()].convert_from_f32_slice(values);
                    }
                }
            }
        });
    }

    pub fn in_layer(&self, axis: usize, index: usize) -> bool {
        let [low, high] = self.layers.absorbing(axis);
        index < low || index >= self.shape[axis] - high
    }

    /// Where the memory variables for `axis` start for the row at `x` and `y`. For x and y, the
    /// row must lie in that axis's layer.
    pub fn memory_offset(&self, axis: usize, x: usize, y: usize) -> usize {
        let slot = |i: usize| if i < THICK { i + 2 } else { i + SLOTS - 2 - self.shape[axis] };
        let [plane, row] = match axis {
            0 => [slot(x), y],
            1 => [x, slot(y)],
            _ => [x, y + 1],
        };
        let strides = self.memory_strides(axis);
        plane * strides[0] + row * strides[1]
    }

    /// Floats between the memory variables for `axis` of neighbours in x, and in y. For z, a row has
    /// only its top and bottom lines, and a spare row lies before each plane.
    pub fn memory_strides(&self, axis: usize) -> [usize; 2] {
        let (rows, row) = match axis {
            0 => (self.shape[1], self.row),
            1 => (SLOTS, self.row),
            _ => (self.shape[1] + 1, THICK + self.depths - self.bottom),
        };
        [odd_lines(rows * row), row]
    }

    /// The size of each of the two memory variables for `axis`.
    fn memory_floats(&self, axis: usize) -> usize {
        let planes = [SLOTS, if self.is_3d() { self.shape[0] } else { 0 }, self.shape[0] + 1][axis];
        planes * self.memory_strides(axis)[0]
    }
}

/// Adds spare lines to an array, so that the same cell of the next falls elsewhere in the cache.
fn staggered(floats: usize) -> usize {
    floats.next_multiple_of(1024) + 21 * LINE
}

/// With strides of an odd number of lines, neighbours fall in different sets of the cache.
fn odd_lines(floats: usize) -> usize {
    ((floats / LINE) | 1) * LINE
}
