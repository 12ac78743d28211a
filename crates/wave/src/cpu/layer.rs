//! The arithmetic of [`crate::absorber`] on vectors, for [`super::stencil`] to inline.
//!
//! Every function needs `V`'s instruction set, and cells that lie in the layer in question.

use super::stencil::Step;
use super::vector::Vector;
use crate::absorber::Recursion;
use crate::scheme::FIRST;

/// The first derivative in the middle of four values.
#[inline(always)]
unsafe fn slope<V: Vector>([a, b, c, d]: [V; 4]) -> V {
    // SAFETY: the caller vouches for the instruction set.
    unsafe { c.sub(b).mul_add(V::splat(FIRST[0] as f32), d.sub(a).mul(V::splat(FIRST[1] as f32))) }
}

#[inline(always)]
unsafe fn strided_slope<V: Vector>(first: *const f32, stride: usize) -> V {
    // SAFETY: the caller vouches for the instruction set and the four addresses.
    unsafe {
        slope([
            V::load(first),
            V::load(first.add(stride)),
            V::load(first.add(2 * stride)),
            V::load(first.add(3 * stride)),
        ])
    }
}

/// A vector of a [`Recursion`].
struct Coefficients<V> {
    decay: V,
    gain: V,
}

impl<V: Vector> Coefficients<V> {
    #[inline(always)]
    unsafe fn along(recursion: &Recursion, z: usize) -> Self {
        // SAFETY: the coefficients are padded to whole lines.
        unsafe {
            Self {
                decay: V::load(recursion.decay.as_ptr().add(z)),
                gain: V::load(recursion.gain.as_ptr().add(z)),
            }
        }
    }

    #[inline(always)]
    unsafe fn at(recursion: &Recursion, index: usize) -> Self {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            Self { decay: V::splat(recursion.decay[index]), gain: V::splat(recursion.gain[index]) }
        }
    }

    /// Advances a memory variable, and returns its new value.
    #[inline(always)]
    unsafe fn recurse(&self, memory: *mut f32, input: V) -> V {
        // SAFETY: the caller vouches for the instruction set and the address.
        unsafe {
            let value = self.gain.mul_add(input, self.decay.mul(V::load(memory)));
            value.store(memory);
            value
        }
    }
}

/// One row's part of the layer of x or y.
pub struct SideLayer<V> {
    psi: *mut f32,
    zeta: *mut f32,
    memory_stride: usize,
    field_stride: usize,
    for_psi: Coefficients<V>,
    for_zeta: Coefficients<V>,
}

impl<V: Vector> SideLayer<V> {
    #[inline(always)]
    pub unsafe fn new(step: &Step, axis: usize, x: usize, y: usize) -> Self {
        let (layout, absorber, index) = (step.layout, &step.absorbers[axis], [x, y][axis]);
        let offset = layout.memory_offset(axis, x, y);
        // SAFETY: the caller vouches that the row lies in this layer.
        unsafe {
            Self {
                psi: step.psi[axis].add(offset),
                zeta: step.zeta[axis].add(offset),
                memory_stride: layout.memory_stride(axis),
                field_stride: [layout.plane, layout.row][axis],
                for_psi: Coefficients::at(&absorber.between_cells, index + 1),
                for_zeta: Coefficients::at(&absorber.at_cells, index),
            }
        }
    }

    /// Stretches the second derivative at `cell`. Rows are updated in rising order, so of the four
    /// values of ψ that it needs, only the farthest ahead is still to be advanced.
    #[inline(always)]
    pub unsafe fn stretch(&self, curvature: V, cell: *const f32, z: usize) -> V {
        // SAFETY: each layer has two spare slots on either side, and the halo covers the slope.
        unsafe {
            let psi = self.psi.add(z);
            self.for_psi
                .recurse(psi.add(self.memory_stride), strided_slope(cell, self.field_stride));
            let total =
                curvature.add(strided_slope(psi.sub(2 * self.memory_stride), self.memory_stride));
            total.add(self.for_zeta.recurse(self.zeta.add(z), total))
        }
    }
}

/// One vector of depths in the top or bottom layer, in the rows of neighbouring planes.
pub struct EndLayer<V> {
    psi: *mut f32,
    zeta: *mut f32,
    plane_stride: usize,
    for_psi: Coefficients<V>,
    for_zeta: Coefficients<V>,
}

impl<V: Vector> EndLayer<V> {
    /// The first plane's memory variables lie at `offset`, and each next one's `plane_stride` on.
    #[inline(always)]
    pub unsafe fn new(step: &Step, z: usize, (offset, plane_stride): (usize, usize)) -> Self {
        // SAFETY: the caller vouches that the depths lie in a layer.
        unsafe {
            Self {
                psi: step.psi[2].add(offset),
                zeta: step.zeta[2].add(offset),
                plane_stride,
                for_psi: Coefficients::along(&step.absorbers[2].between_cells, z),
                for_zeta: Coefficients::along(&step.absorbers[2].at_cells, z),
            }
        }
    }

    /// A whole layer's ψ must be advanced before any of it is used, since vectors run along z.
    #[inline(always)]
    pub unsafe fn advance_psi<const PLANES: usize>(
        &self,
        first_cell: *const f32,
        field_stride: usize,
    ) {
        for plane in 0..PLANES {
            // SAFETY: a line of halo lies on either side of every row.
            unsafe {
                let at = first_cell.add(plane * field_stride);
                let centre = V::load(at);
                let [[above, below], [_, two_below], ..] = centre.lane_neighbours(at);
                self.for_psi.recurse(
                    self.psi.add(plane * self.plane_stride),
                    slope([above, centre, below, two_below]),
                );
            }
        }
    }

    #[inline(always)]
    pub unsafe fn stretch(&self, curvature: V, plane: usize) -> V {
        // SAFETY: the layout puts a line before and after each row's memory variables. The lanes
        // that are used of those belong to another layer's outermost ψ, which are always zero.
        unsafe {
            let psi = self.psi.add(plane * self.plane_stride);
            let centre = V::load(psi);
            let [[above, below], [two_above, _], ..] = centre.lane_neighbours(psi);
            let total = curvature.add(slope([two_above, above, centre, below]));
            total.add(self.for_zeta.recurse(self.zeta.add(plane * self.plane_stride), total))
        }
    }
}
