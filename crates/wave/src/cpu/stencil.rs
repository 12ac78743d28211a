//! One time step of one tile: the arithmetic of [`crate::scheme`].
//!
//! Arrays follow [`Layout`]. The new level overwrites the one before the last. Vectors run along
//! z; away from the side layers, several x-planes are updated at once, so that they share their
//! neighbours in registers. Everything is inlined into one function for each instruction set.

use super::layer::{EndLayer, SideLayer};
use super::layout::{LINE, Layout};
use super::vector::{Vector, opaque};
use crate::absorber::{Absorber, LAYER};
use crate::scheme::{CENTRE, RADIUS, SECOND};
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
/// The processor has `V`'s instructions; `step` points at arrays of its layout's sizes, all in one allocation; the tile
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
        let Self { step, x, y } = *self;
        let layout = step.layout;
        let top = if step.free_surface { 0 } else { LAYER };
        let above = depths.start..depths.end.min(top);
        let between = depths.start.max(top)..depths.end.min(layout.bottom);
        let below = depths.start.max(layout.bottom)..depths.end;
        // With the depths that lie above each end and have no memory variables.
        let ends = [(above, 0), (below, layout.bottom - LAYER)];
        // SAFETY: all three ranges lie in the row, and the two ends in its layers.
        unsafe {
            let stencil = Stencil::<V, SOLID, COUNT> {
                now: step.now.add(layout.offset(x, y)),
                to_next: step.next.cast_const().offset_from(step.now),
                to_courant_squared: step.courant_squared.offset_from(step.now),
                row: layout.row,
                plane: layout.plane,
                in_x: if IN_X { Some(SideLayer::new(step, 0, x, y)) } else { None },
                in_y: if IN_Y { Some(SideLayer::new(step, 1, x, y)) } else { None },
            };
            let memory = layout.memory_offset(2, x, y);
            let end_layer = |z: usize, skipped: usize| {
                (memory + z - skipped, layout.memory_offset(2, x + 1, y) - memory)
            };
            for (depths, skipped) in ends.clone() {
                for z in depths.step_by(V::LANES) {
                    EndLayer::<V>::new(step, z, end_layer(z, skipped))
                        .advance_psi::<COUNT>(stencil.now.add(z), layout.plane);
                }
            }
            for z in between.step_by(V::LANES) {
                stencil.update(z, None);
            }
            for (depths, skipped) in ends {
                for z in depths.step_by(V::LANES) {
                    stencil.update(z, Some(&EndLayer::new(step, z, end_layer(z, skipped))));
                }
            }
        }
    }
}

/// The stencil on `COUNT` rows. Which layers are present is known wherever it is inlined.
struct Stencil<V, const SOLID: bool, const COUNT: usize> {
    /// The first of the rows.
    now: *const f32,
    /// From a cell of `now` to the same cell in the other arrays.
    to_next: isize,
    to_courant_squared: isize,
    row: usize,
    plane: usize,
    in_x: Option<SideLayer<V>>,
    in_y: Option<SideLayer<V>>,
}

impl<V: Vector, const SOLID: bool, const COUNT: usize> Stencil<V, SOLID, COUNT> {
    /// Updates one vector, at `z`, in each row.
    #[inline(always)]
    unsafe fn update(&self, z: usize, in_z: Option<&EndLayer<V>>) {
        // SAFETY: the layout surrounds every cell with a halo of `RADIUS`.
        unsafe {
            let mut across = [V::splat(0.0); PLANES + 2 * RADIUS];
            let mut at = opaque(self.now.add(z));
            let mut ahead = at.sub(RADIUS * self.plane);
            // Unrolled by hand, since the compiler will not unroll a loop around `opaque`.
            macro_rules! load_planes {
                ($($plane:expr),*) => {$(
                    across[$plane] = V::load(ahead);
                    ahead = opaque(ahead.wrapping_add(self.plane));
                )*};
            }
            macro_rules! update_planes {
                ($($plane:literal),*) => {$(
                    if $plane < COUNT {
                        if SOLID {
                            // The next row's first touches. In 2-D, blocking in time has them in cache.
                            V::prefetch(ahead.wrapping_add(self.row));
                            V::prefetch(at.wrapping_offset(self.to_next).wrapping_add(self.row));
                            V::prefetch(at.wrapping_offset(self.to_courant_squared).wrapping_add(self.row));
                        }
                        load_planes!($plane + 2 * RADIUS);
                        self.update_vector(at, &across[$plane..], z, in_z, $plane);
                        at = opaque(at.wrapping_add(self.plane));
                    }
                )*};
            }
            load_planes!(0, 1, 2, 3, 4, 5, 6, 7);
            update_planes!(0, 1, 2, 3);
            let _ = (at, ahead);
        }
    }

    /// `across` starts with the nine vectors along x whose middle one lies `at`.
    #[inline(always)]
    unsafe fn update_vector(
        &self,
        at: *const f32,
        across: &[V],
        z: usize,
        in_z: Option<&EndLayer<V>>,
        plane: usize,
    ) {
        // SAFETY: as for `update`; and the three arrays are parts of one allocation.
        unsafe {
            let centre = across[RADIUS];
            let in_lanes = centre.lane_neighbours(at);
            let [mut pairs_x, mut pairs_y] = [[centre; RADIUS]; 2];
            for distance in 1..RADIUS + 1 {
                pairs_x[distance - 1] = across[RADIUS - distance].add(across[RADIUS + distance]);
                if SOLID {
                    let reach = distance * self.row;
                    pairs_y[distance - 1] = V::load(at.sub(reach)).add(V::load(at.add(reach)));
                }
            }
            let pairs_z = [
                in_lanes[0][0].add(in_lanes[0][1]),
                in_lanes[1][0].add(in_lanes[1][1]),
                in_lanes[2][0].add(in_lanes[2][1]),
                in_lanes[3][0].add(in_lanes[3][1]),
            ];

            // Axes outside their layers share one set of multiplications.
            let mut plain = Pairs::none();
            plain.include(self.in_x.is_none(), pairs_x);
            plain.include(SOLID && self.in_y.is_none(), pairs_y);
            plain.include(in_z.is_none(), pairs_z);
            let mut laplacian = curvature(centre, plain.sums, plain.axes);
            if let Some(layer) = &self.in_x {
                laplacian = laplacian.add(layer.stretch(curvature(centre, pairs_x, 1.0), at, z));
            }
            if let Some(layer) = &self.in_y {
                laplacian = laplacian.add(layer.stretch(curvature(centre, pairs_y, 1.0), at, z));
            }
            if let Some(layer) = in_z {
                laplacian = laplacian.add(layer.stretch(curvature(centre, pairs_z, 1.0), plane));
            }

            let next = at.offset(self.to_next).cast_mut();
            let carried = centre.mul_add(V::splat(2.0), V::splat(-0.0).sub(V::load(next)));
            V::load(at.offset(self.to_courant_squared)).mul_add(laplacian, carried).store(next);
        }
    }
}

/// The neighbours at each distance, summed over some axes.
struct Pairs<V> {
    sums: [V; RADIUS],
    axes: f64,
}

impl<V: Vector> Pairs<V> {
    /// Adding to minus zero changes nothing, so the compiler leaves it out.
    #[inline(always)]
    unsafe fn none() -> Self {
        // SAFETY: the caller vouches for the instruction set.
        Self { sums: [unsafe { V::splat(-0.0) }; RADIUS], axes: 0.0 }
    }

    #[inline(always)]
    unsafe fn include(&mut self, wanted: bool, pairs: [V; RADIUS]) {
        if wanted {
            for (sum, pair) in self.sums.iter_mut().zip(&pairs) {
                // SAFETY: the caller vouches for the instruction set.
                *sum = unsafe { sum.add(*pair) };
            }
            self.axes += 1.0;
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
