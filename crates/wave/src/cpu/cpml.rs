//! The arithmetic of [`crate::cpml`] on vectors, for the stencil to inline.
//!
//! Every function needs `V`'s instruction set, and cells that lie in the layer in question.

use super::step::{Position, Step};
use crate::cpml::{CpmlCoefficients, THICK};
use crate::scheme::FIRST;
use echolith_simd::Vector;

/// The first derivative in the middle of four values.
#[inline(always)]
unsafe fn slope<V: Vector>([a, b, c, d]: [V; 4]) -> V {
    // SAFETY: the caller vouches for the instruction set.
    unsafe { c.sub(b).mul_add(V::splat(FIRST[0] as f32), d.sub(a).mul(V::splat(FIRST[1] as f32))) }
}

/// A [`CpmlCoefficients`] from some index on.
#[derive(Clone, Copy)]
struct Coefficients {
    decay: *const f32,
    gain: *const f32,
}

impl Coefficients {
    #[inline(always)]
    fn from(coefficients: &CpmlCoefficients, index: usize) -> Self {
        Self {
            decay: coefficients.decay.as_ptr().wrapping_add(index),
            gain: coefficients.gain.as_ptr().wrapping_add(index),
        }
    }

    /// Advances a vector of a memory variable, and returns its new value. Along z, each lane has
    /// its own coefficients.
    #[inline(always)]
    unsafe fn recurse<V: Vector>(self, axis: usize, index: usize, memory: *mut f32, input: V) -> V {
        // SAFETY: the coefficients are padded to whole lines, and by one entry more.
        unsafe {
            let (decay, gain) = (self.decay.add(index), self.gain.add(index));
            let (decay, gain) = if axis == 2 {
                (V::load(decay), V::load(gain))
            } else {
                (V::splat(*decay), V::splat(*gain))
            };
            let value = gain.mul_add(input, decay.mul(V::load(memory)));
            value.store(memory);
            value
        }
    }
}

/// Some rows' part of one of the two layers of `AXIS`.
pub struct CpmlLayer<const AXIS: usize> {
    psi: *mut f32,
    zeta: *mut f32,
    /// Floats between the memory variables of neighbours in x, and in y.
    strides: [usize; 2],
    for_psi: Coefficients,
    for_zeta: Coefficients,
}

impl<const AXIS: usize> CpmlLayer<AXIS> {
    /// The part for the rows from `x` on at `y`; in z, their top layer or else their bottom one.
    #[inline(always)]
    pub fn new(step: &Step, x: usize, y: usize, at_top: bool) -> Self {
        let (layout, cpml) = (step.layout, &step.cpml[AXIS]);
        let skipped = if AXIS == 2 && !at_top { layout.bottom - THICK } else { 0 };
        let start = |array: *mut f32| {
            array.wrapping_add(layout.memory_offset(AXIS, x, y)).wrapping_sub(skipped)
        };
        let first = [x, y, 0][AXIS];
        Self {
            psi: start(step.psi[AXIS]),
            zeta: start(step.zeta[AXIS]),
            strides: layout.memory_strides(AXIS),
            for_psi: Coefficients::from(&cpml.between_cells, first),
            for_zeta: Coefficients::from(&cpml.at_cells, first),
        }
    }

    /// ψ and ζ at `position`, and its index along the axis.
    #[inline(always)]
    fn at(&self, Position { plane, z }: Position) -> (*mut f32, *mut f32, usize) {
        let offset = plane * self.strides[0] + z;
        (self.psi.wrapping_add(offset), self.zeta.wrapping_add(offset), [plane, 0, z][AXIS])
    }

    /// Asks for what the same position will need in a row soon to come.
    #[inline(always)]
    pub unsafe fn prefetch<V: Vector>(&self, position: Position) {
        let (psi, zeta, _) = self.at(position);
        // Rows of the layers in z are short, and need more notice.
        let (ahead, leading) = if AXIS == 2 {
            (2 * self.strides[1], 0)
        } else {
            (self.strides[1], self.strides[AXIS % 2])
        };
        // SAFETY: prefetches cannot fault.
        unsafe {
            V::prefetch(psi.wrapping_add(ahead + leading));
            V::prefetch(zeta.wrapping_add(ahead));
        }
    }

    /// Stretches the second derivative in x or y; `ahead` is the field from this cell on. Cells are
    /// updated in rising order, so of the four ψ that it needs only the last is still to advance.
    #[inline(always)]
    pub unsafe fn stretch_across<V: Vector>(
        &self,
        curvature: V,
        ahead: [V; 4],
        position: Position,
    ) -> V {
        let ((psi, zeta, index), stride) = (self.at(position), self.strides[AXIS % 2]);
        // SAFETY: each layer has two spare slots on either side.
        unsafe {
            let last = self.for_psi.recurse(AXIS, index + 1, psi.add(stride), slope(ahead));
            let total = curvature.add(slope([
                V::load(psi.sub(2 * stride)),
                V::load(psi.sub(stride)),
                V::load(psi),
                last,
            ]));
            total.add(self.for_zeta.recurse(AXIS, index, zeta, total))
        }
    }
}

impl CpmlLayer<2> {
    /// All of a layer's ψ must be advanced before any is used, since vectors run along z.
    #[inline(always)]
    pub unsafe fn advance_psi<V: Vector>(&self, cell: *const f32, position: Position) {
        let (psi, _, index) = self.at(position);
        // SAFETY: a line of halo lies on either side of every row.
        unsafe {
            let centre = V::load(cell);
            let [[above, below], [_, two_below], ..] = centre.lane_neighbours(cell);
            self.for_psi.recurse(2, index, psi, slope([above, centre, below, two_below]));
        }
    }

    #[inline(always)]
    pub unsafe fn stretch_down<V: Vector>(&self, curvature: V, position: Position) -> V {
        let (psi, zeta, index) = self.at(position);
        // SAFETY: the layout puts a line before and after each row's memory variables. The lanes
        // that are used of those belong to another layer's outermost ψ, which are always zero.
        unsafe {
            let centre = V::load(psi);
            let [[above, below], [two_above, _], ..] = centre.lane_neighbours(psi);
            let total = curvature.add(slope([two_above, above, centre, below]));
            total.add(self.for_zeta.recurse(2, index, zeta, total))
        }
    }
}
