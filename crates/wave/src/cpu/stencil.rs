//! One time step of one tile: the arithmetic of [`crate::scheme`] and [`crate::absorber`].
//!
//! Arrays follow [`Layout`]. The new level overwrites the one before the last. Vectors run along
//! z; away from the side layers, several x-planes are updated at once, so that they share their
//! neighbours in registers. Everything is inlined into one function for each instruction set.

use super::layout::{LINE, Layout};
use super::vector::Vector;
use crate::absorber::{Absorber, LAYER, Recursion};
use crate::scheme::{CENTRE, FIRST, RADIUS, SECOND};
use crate::{Reach, Spans};
use std::ops::Range;

/// Planes in a tile.
pub const PLANES: usize = Reach::BLOCK;

/// The arrays of one time step.
pub struct Step<'a> {
    pub layout: &'a Layout,
    pub now: *const f32,
    /// Holds the level before `now`, and receives the one after.
    pub next: *mut f32,
    pub courant_squared: *const f32,
    pub psi: [*mut f32; 3],
    pub zeta: [*mut f32; 3],
    /// Padded with zeros to whole lines, and by one entry more.
    pub absorbers: &'a [Absorber; 3],
    pub free_surface: bool,
    pub spans: &'a Spans,
}

/// Some rows of up to [`PLANES`] planes, which lie in one block of the [`Reach`].
pub struct Tile {
    pub xs: Range<usize>,
    pub ys: Range<usize>,
}

/// # Safety
/// The processor has `V`'s instructions; `step` points at arrays of its layout's sizes; the tile
/// lies in the grid; and no other thread writes within [`RADIUS`] of it or reads what it writes.
#[inline(always)]
pub unsafe fn update<V: Vector>(step: &Step, tile: &Tile) {
    // SAFETY: the caller's promises are passed on.
    unsafe {
        if step.layout.is_3d() {
            update_rows::<V, true>(step, tile)
        } else {
            update_rows::<V, false>(step, tile)
        }
    }
}

#[inline(always)]
unsafe fn update_rows<V: Vector, const SOLID: bool>(step: &Step, Tile { xs, ys }: &Tile) {
    let layout = step.layout;
    let clear_in_x = !layout.in_layer(0, xs.start) && !layout.in_layer(0, xs.end - 1);
    for y in ys.clone() {
        let span = step.spans.depths(xs.start, y);
        if span.is_empty() {
            continue;
        }
        let depths = span.start / LINE * LINE..span.end.next_multiple_of(LINE);
        let in_y = SOLID && layout.in_layer(1, y);
        // SAFETY: the rows lie in the tile, and each variant gets only rows of its own layers.
        unsafe {
            if clear_in_x && !in_y {
                Rows::<SOLID, PLANES, false, false> { step, x: xs.start, y }.update::<V>(&depths);
                continue;
            }
            for x in xs.clone() {
                match (layout.in_layer(0, x), in_y) {
                    (false, false) => {
                        Rows::<SOLID, 1, false, false> { step, x, y }.update::<V>(&depths)
                    }
                    (false, true) => {
                        Rows::<SOLID, 1, false, true> { step, x, y }.update::<V>(&depths)
                    }
                    (true, false) => {
                        Rows::<SOLID, 1, true, false> { step, x, y }.update::<V>(&depths)
                    }
                    (true, true) => {
                        Rows::<SOLID, 1, true, true> { step, x, y }.update::<V>(&depths)
                    }
                }
            }
        }
    }
}

/// The rows at `y` of `COUNT` planes from `x` on, in 3-D if `SOLID`, and in the layers of x and y
/// if `IN_X` and `IN_Y`. Its methods need what [`update`] needs.
struct Rows<'a, const SOLID: bool, const COUNT: usize, const IN_X: bool, const IN_Y: bool> {
    step: &'a Step<'a>,
    x: usize,
    y: usize,
}

impl<const SOLID: bool, const COUNT: usize, const IN_X: bool, const IN_Y: bool>
    Rows<'_, SOLID, COUNT, IN_X, IN_Y>
{
    #[inline(always)]
    unsafe fn update<V: Vector>(&self, depths: &Range<usize>) {
        let top = if self.step.free_surface { 0 } else { LAYER };
        let bottom = self.step.layout.bottom;
        let above = depths.start..depths.end.min(top);
        let between = depths.start.max(top)..depths.end.min(bottom);
        let below = depths.start.max(bottom)..depths.end;
        let ends = [(above, 0), (below, bottom - LAYER)];
        // SAFETY: all three ranges lie in the row, and the two ends in its layers.
        unsafe {
            for (depths, skipped) in ends.clone() {
                self.update_psi_in_z::<V>(depths, skipped);
            }
            self.update_depths::<V, false>(between, 0);
            for (depths, skipped) in ends {
                self.update_depths::<V, true>(depths, skipped);
            }
        }
    }

    /// `skipped` depths of the row have no memory variables, and lie above `depths`.
    #[inline(always)]
    unsafe fn update_psi_in_z<V: Vector>(&self, depths: Range<usize>, skipped: usize) {
        let Self { step, x, y } = *self;
        for z in depths.step_by(V::LANES) {
            // SAFETY: the halo covers the slope's reach, and the depths lie in a layer.
            unsafe {
                let with = Coefficients::<V>::along(&step.absorbers[2].between_cells, z);
                for plane in 0..COUNT {
                    let now = step.now.add(step.layout.offset(x + plane, y) + z);
                    let psi =
                        step.psi[2].add(step.layout.memory_offset(2, x + plane, y) + z - skipped);
                    with.recurse(psi, slope(now.sub(1), 1));
                }
            }
        }
    }

    /// The stencil. `IN_Z` says that the depths lie in the top or bottom layer.
    #[inline(always)]
    unsafe fn update_depths<V: Vector, const IN_Z: bool>(
        &self,
        depths: Range<usize>,
        skipped: usize,
    ) {
        let Self { step, x, y } = *self;
        let layout = *step.layout;
        let (now, next, courant_squared) = (step.now, step.next, step.courant_squared);
        // The rows that this thread comes to next, and that are not yet in its cache.
        let ahead = if SOLID { layout.row } else { PLANES * layout.plane };
        // SAFETY: the layout surrounds every cell with a halo of `RADIUS`, and gives memory
        // variables to every cell of a layer. Prefetches use wrapping offsets and cannot fault.
        unsafe {
            let in_x = if IN_X { Some(SideLayer::<V>::new(step, 0, x, y)) } else { None };
            let in_y = if IN_Y { Some(SideLayer::<V>::new(step, 1, x, y)) } else { None };
            for z in depths.step_by(V::LANES) {
                let first = layout.offset(x, y) + z;
                let mut across = [V::splat(0.0); PLANES + 2 * RADIUS];
                for (plane, value) in across.iter_mut().enumerate().take(COUNT + 2 * RADIUS) {
                    *value = V::load(now.add(first + plane * layout.plane - RADIUS * layout.plane));
                }
                for plane in 0..COUNT {
                    let cell = first + plane * layout.plane;
                    V::prefetch(now.wrapping_add(cell + RADIUS * layout.plane + ahead));
                    V::prefetch(next.wrapping_add(cell + ahead));
                    V::prefetch(courant_squared.wrapping_add(cell + ahead));

                    let (at, centre) = (now.add(cell), across[plane + RADIUS]);
                    let (mut pairs_x, mut pairs_y) = ([centre; RADIUS], [centre; RADIUS]);
                    for distance in 1..=RADIUS {
                        pairs_x[distance - 1] = across[plane + RADIUS - distance]
                            .add(across[plane + RADIUS + distance]);
                        if SOLID {
                            let reach = distance * layout.row;
                            pairs_y[distance - 1] =
                                V::load(at.sub(reach)).add(V::load(at.add(reach)));
                        }
                    }
                    let pairs_z = centre.lane_pairs(at);

                    // Axes outside their layers share one set of multiplications.
                    let (mut plain, mut plain_axes) = ([V::splat(-0.0); RADIUS], 0.0);
                    for (is_plain, pairs) in
                        [(!IN_X, pairs_x), (SOLID && !IN_Y, pairs_y), (!IN_Z, pairs_z)]
                    {
                        if is_plain {
                            for distance in 0..RADIUS {
                                plain[distance] = plain[distance].add(pairs[distance]);
                            }
                            plain_axes += 1.0;
                        }
                    }
                    let mut laplacian = curvature(centre, plain, plain_axes);
                    if let Some(layer) = &in_x {
                        laplacian =
                            laplacian.add(layer.stretch(curvature(centre, pairs_x, 1.0), at, z));
                    }
                    if let Some(layer) = &in_y {
                        laplacian =
                            laplacian.add(layer.stretch(curvature(centre, pairs_y, 1.0), at, z));
                    }
                    if IN_Z {
                        let memory = layout.memory_offset(2, x + plane, y) + z - skipped;
                        let total = curvature(centre, pairs_z, 1.0)
                            .add(slope(step.psi[2].add(memory).sub(2), 1));
                        let with = Coefficients::<V>::along(&step.absorbers[2].at_cells, z);
                        laplacian =
                            laplacian.add(total).add(with.recurse(step.zeta[2].add(memory), total));
                    }

                    let carried = centre.add(centre).sub(V::load(next.add(cell)));
                    V::load(courant_squared.add(cell))
                        .mul_add(laplacian, carried)
                        .store(next.add(cell));
                }
            }
        }
    }
}

/// The second derivative summed over some axes, from the sums of their neighbours.
#[inline(always)]
unsafe fn curvature<V: Vector>(centre: V, pairs: [V; RADIUS], axes: f64) -> V {
    // SAFETY: the caller vouches for the instruction set.
    unsafe {
        let mut sum = centre.mul(V::splat((axes * CENTRE) as f32));
        for distance in 0..RADIUS {
            sum = pairs[distance].mul_add(V::splat(SECOND[distance] as f32), sum);
        }
        sum
    }
}

/// The first derivative in the middle of four values that lie `stride` apart.
#[inline(always)]
unsafe fn slope<V: Vector>(first: *const f32, stride: usize) -> V {
    // SAFETY: the caller vouches for the instruction set and the four addresses.
    unsafe {
        let near = V::load(first.add(2 * stride)).sub(V::load(first.add(stride)));
        let far = V::load(first.add(3 * stride)).sub(V::load(first));
        near.mul_add(V::splat(FIRST[0] as f32), far.mul(V::splat(FIRST[1] as f32)))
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
struct SideLayer<V> {
    psi: *mut f32,
    zeta: *mut f32,
    memory_stride: usize,
    field_stride: usize,
    for_psi: Coefficients<V>,
    for_zeta: Coefficients<V>,
}

impl<V: Vector> SideLayer<V> {
    #[inline(always)]
    unsafe fn new(step: &Step, axis: usize, x: usize, y: usize) -> Self {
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
    unsafe fn stretch(&self, curvature: V, cell: *const f32, z: usize) -> V {
        // SAFETY: each layer has two spare slots on either side, and the halo covers the slope.
        unsafe {
            let psi = self.psi.add(z);
            self.for_psi.recurse(psi.add(self.memory_stride), slope(cell, self.field_stride));
            let total = curvature.add(slope(psi.sub(2 * self.memory_stride), self.memory_stride));
            total.add(self.for_zeta.recurse(self.zeta.add(z), total))
        }
    }
}
