//! The kernels of the anisotropic equations: the fluxes, their divergence, and the term of m.
//!
//! Memory limits these, so they move as little as they can. The coefficients have 16 bits. They lie
//! in one block, a line of each by turns, and so do the fluxes in x and y. Those in z are used at once.

use crate::cpu::layout::LINE;
use crate::cpu::stencil::SpatialTerm;
use crate::cpu::step::{Step, Tile};
use crate::equation::{Anisotropy, SHEAR_SHARE};
use crate::scheme::{CENTRED, RADIUS};
use echolith_simd::{Instructions, Kernel, Vector, f16, opaque, opaque_bytes};
use std::marker::PhantomData;

/// Repeats a statement for each axis, since the compiler will not unroll a loop around `opaque`.
macro_rules! each_axis {
    ($axis:ident < $axes:expr, $body:expr) => {{
        let $axis: usize = 0;
        $body;
        if $axes > 1 {
            let $axis: usize = 1;
            $body;
        }
        if $axes > 2 {
            let $axis: usize = 2;
            $body;
        }
    }};
}

/// The term of m, which is a share of that of p.
pub struct Shear<T>(PhantomData<T>);

impl<T: SpatialTerm> SpatialTerm for Shear<T> {
    const COEFFICIENTS: usize = T::COEFFICIENTS;

    #[inline(always)]
    unsafe fn of<V: Vector>(laplacian: V, centre: V, coefficients: *const f32, stride: usize) -> V {
        // SAFETY: the caller's promises are passed on.
        unsafe { T::of(laplacian, centre, coefficients, stride).mul(V::splat(SHEAR_SHARE)) }
    }
}

/// Finds the fluxes of the newest level; or if it `DIVERGES`, adds the divergence of those in x and
/// y to the next.
///
/// # Safety
/// As for [`crate::cpu::stencil::update`], with the step of p in the equation that has these terms.
pub unsafe fn update<
    const COUPLED: bool,
    const TILTED: bool,
    const DENSITY: bool,
    const DIVERGES: bool,
>(
    instructions: Instructions,
    step: &Step,
    tile: &Tile,
) {
    struct Update<'a, const C: bool, const T: bool, const D: bool, const DIVERGES: bool>(
        &'a Step<'a>,
        &'a Tile,
    );

    impl<const C: bool, const T: bool, const D: bool, const DIVERGES: bool> Kernel
        for Update<'_, C, T, D, DIVERGES>
    {
        #[inline(always)]
        unsafe fn run<V: Vector>(self) {
            // SAFETY: only `update` makes this kernel, and passes on its caller's promises.
            unsafe {
                match self.0.layout.is_3d() {
                    true => Row::<C, T, D, 3>::update_tile::<V, DIVERGES>(self.0, self.1),
                    false => Row::<C, T, D, 2>::update_tile::<V, DIVERGES>(self.0, self.1),
                }
            }
        }
    }
    instructions.run(Update::<COUPLED, TILTED, DENSITY, DIVERGES>(step, tile));
}

/// The start of one row in each array. Its methods need what [`update`] needs, and a depth in the row.
struct Row<const COUPLED: bool, const TILTED: bool, const DENSITY: bool, const AXES: usize> {
    now: *const f32,
    next: *mut f32,
    courant_squared: *const f32,
    coefficients: *const f16,
    fluxes: *mut f32,
    /// The fluxes in z of p and of m, each with a line of halo at either end.
    down: [*mut f32; 2],
    depth_slope: *const f32,
    /// From p to m.
    field_bytes: usize,
    /// From one row to the next in x, and in y: in a field, and among the fluxes.
    strides_bytes: [usize; 2],
    flux_strides_bytes: [usize; 2],
}

impl<const COUPLED: bool, const TILTED: bool, const DENSITY: bool, const AXES: usize>
    Row<COUPLED, TILTED, DENSITY, AXES>
{
    const TERMS: Anisotropy =
        Anisotropy { is_coupled: COUPLED, is_tilted: TILTED, has_density: DENSITY };
    const FIELDS: usize = 1 + COUPLED as usize;
    const HALVES: usize = Self::TERMS.coefficients(AXES) - DENSITY as usize;
    const FLUXES: usize = Self::TERMS.fluxes(AXES) - Self::FIELDS;

    #[inline(always)]
    unsafe fn update_tile<V: Vector, const DIVERGES: bool>(step: &Step, Tile { xs, ys }: &Tile) {
        let layout = step.layout;
        assert_eq!([layout.halves, layout.fluxes], [Self::HALVES, Self::FLUXES]);
        let halves = step.courant_squared.wrapping_add(layout.halves_start()).cast::<f16>();
        let length = if DIVERGES { 0 } else { layout.depths + 2 * LINE };
        let mut down = vec![0.0; 2 * length];
        let down = down.as_mut_ptr().wrapping_add(LINE);
        for y in ys.clone() {
            for x in xs.clone() {
                let (span, offset) = (step.spans.depths(x, y), layout.offset(x, y));
                let row = Self {
                    now: step.now.wrapping_add(offset),
                    next: step.next.wrapping_add(offset),
                    courant_squared: step.courant_squared.wrapping_add(offset),
                    coefficients: halves.wrapping_add(offset * Self::HALVES),
                    fluxes: step.fluxes.wrapping_add(offset * Self::FLUXES),
                    down: [down, down.wrapping_add(length)],
                    depth_slope: step.depth_weights[2].as_ptr(),
                    field_bytes: opaque_bytes(layout.field_floats()),
                    strides_bytes: [opaque_bytes(layout.plane), opaque_bytes(layout.row)],
                    flux_strides_bytes: [
                        opaque_bytes(layout.plane * Self::FLUXES),
                        opaque_bytes(layout.row * Self::FLUXES),
                    ],
                };
                let (top, bottom) =
                    (span.start / V::LANES * V::LANES, span.end.next_multiple_of(V::LANES));
                // SAFETY: the vectors lie in the tile's rows, which the layout surrounds with halos.
                unsafe {
                    for z in (top..bottom).step_by(V::LANES) {
                        if DIVERGES { row.add_divergence::<V>(z) } else { row.find_fluxes::<V>(z) }
                    }
                    if !DIVERGES {
                        row.close_ends(top, bottom, layout.layers.free_surface());
                        for z in (top..bottom).step_by(V::LANES) {
                            row.diverge_down::<V>(z);
                        }
                    }
                }
            }
        }
    }

    /// Where a depth lies in a block that has `count` arrays.
    #[inline(always)]
    fn interleaved(z: usize, count: usize) -> usize {
        z / LINE * LINE * count + z % LINE
    }

    #[inline(always)]
    fn halves_at(&self, z: usize) -> *const f16 {
        opaque(self.coefficients.wrapping_add(Self::interleaved(z, Self::HALVES)).cast()).cast()
    }

    #[inline(always)]
    unsafe fn coefficient<V: Vector>(halves: *const f16, index: usize) -> V {
        // SAFETY: the block has all the coefficients but the density's potential.
        unsafe { V::load_halves(halves.add((index - usize::from(DENSITY)) * LINE)) }
    }

    /// D + γ along an axis if it `ADDS`, and else D − γ. `strides_bytes` are those in x and y.
    #[inline(always)]
    unsafe fn derivative<V: Vector, const ADDS: bool>(
        &self,
        (at, strides_bytes): (*const f32, [usize; 2]),
        axis: usize,
        (z, halves): (usize, *const f16),
    ) -> V {
        // SAFETY: the caller vouches for the cell and its neighbours.
        unsafe {
            let pairs = if axis == AXES - 1 {
                V::load(at).lane_neighbours(at)
            } else {
                // With these three, every address is a pointer plus a multiple of the stride that needs no register.
                let stride = strides_bytes[axis % 2];
                let before = opaque(at.byte_sub(RADIUS * stride));
                let (near, after) = (opaque(at.byte_sub(stride)), opaque(at.byte_add(2 * stride)));
                [
                    [V::load(near), V::load(at.byte_add(stride))],
                    [V::load(before.byte_add(2 * stride)), V::load(after)],
                    [V::load(before.byte_add(stride)), V::load(after.byte_add(stride))],
                    [V::load(before), V::load(after.byte_add(2 * stride))],
                ]
            };
            let mut sum = V::splat(-0.0);
            for i in (0..RADIUS).rev() {
                sum = pairs[i][1].sub(pairs[i][0]).mul_add(V::splat(CENTRED[i] as f32), sum);
            }
            if DENSITY || axis == AXES - 1 {
                let slope: V = match DENSITY {
                    true => Self::coefficient(halves, Anisotropy::SLOPES + axis),
                    false => V::load(self.depth_slope.add(z)),
                };
                sum = if ADDS {
                    slope.mul_add(V::load(at), sum)
                } else {
                    sum.sub(slope.mul(V::load(at)))
                };
            }
            sum
        }
    }

    /// Asks for the lines of the next row that this one has not touched, among the neighbours of
    /// `at` along an axis. There are more streams than the processor follows by itself.
    #[inline(always)]
    unsafe fn prefetch<V: Vector>(at: *const f32, [plane, row]: [usize; 2], axis: usize) {
        // SAFETY: prefetches cannot fault.
        unsafe {
            let ahead = at.wrapping_byte_add(if AXES == 3 { row } else { plane });
            V::prefetch(ahead.wrapping_byte_add(RADIUS * if axis == 0 { plane } else { row }));
            if AXES == 3 && axis == 0 {
                V::prefetch(ahead);
                V::prefetch(ahead.wrapping_byte_sub(RADIUS * plane));
            }
        }
    }

    #[inline(always)]
    unsafe fn find_fluxes<V: Vector>(&self, z: usize) {
        let (terms, first) = (Self::TERMS, Self::TERMS.first_coupled_axis(AXES));
        // SAFETY: the caller vouches for the cell, and the layout has the equation's arrays.
        unsafe {
            let (halves, zero, strides) = (self.halves_at(z), V::splat(-0.0), self.strides_bytes);
            let p = opaque(self.now.add(z));
            let m = opaque(p.wrapping_byte_add(self.field_bytes));
            let to = opaque(self.fluxes.add(Self::interleaved(z, Self::FLUXES))).cast_mut();
            if z.is_multiple_of(LINE) {
                each_axis!(a < AXES - 1, Self::prefetch::<V>(p, strides, a));
                each_axis!(
                    a < AXES - 1,
                    if COUPLED {
                        Self::prefetch::<V>(m, strides, a)
                    }
                );
                let ahead = strides[AXES - 2];
                let (to, halves) = (
                    opaque(to.wrapping_byte_add(ahead * Self::FLUXES)),
                    opaque(halves.wrapping_byte_add(ahead / 2 * Self::HALVES).cast()),
                );
                (0..Self::FLUXES).for_each(|line| V::prefetch(to.wrapping_add(line * LINE)));
                (0..Self::HALVES.div_ceil(2))
                    .for_each(|line| V::prefetch(halves.wrapping_add(line * LINE)));
                V::prefetch(self.courant_squared.wrapping_add(z));
                (0..Self::FIELDS).for_each(|field| {
                    V::prefetch(
                        self.next.wrapping_add(z).wrapping_byte_add(field * self.field_bytes),
                    )
                });
            }
            let (mut gradient, mut u, mut along_p, mut along_m) =
                ([zero; 3], [zero; 3], zero, zero);
            each_axis!(
                a < AXES,
                if a >= first {
                    u[a] = Self::coefficient(halves, terms.coupling(AXES, a));
                    along_m = u[a].mul_add(
                        self.derivative::<V, false>((m, strides), a, (z, halves)),
                        along_m,
                    );
                }
            );
            each_axis!(
                a < AXES,
                gradient[a] = self.derivative::<V, false>((p, strides), a, (z, halves))
            );
            let mut fluxes = [zero; 3];
            each_axis!(a < AXES, {
                let diagonal = Self::coefficient::<V>(halves, terms.diagonal(AXES) + a);
                fluxes[a] = diagonal.mul_add(gradient[a], fluxes[a]);
                each_axis!(
                    b < AXES,
                    if TILTED && b > a {
                        let cross = Self::coefficient::<V>(halves, terms.cross(AXES, a, b));
                        fluxes[a] = cross.mul_add(gradient[b], fluxes[a]);
                        fluxes[b] = cross.mul_add(gradient[a], fluxes[b]);
                    }
                );
                if a >= first {
                    along_p = u[a].mul_add(gradient[a], along_p);
                    fluxes[a] = u[a].mul_add(along_m, fluxes[a]);
                }
            });
            if COUPLED {
                along_p = Self::coefficient::<V>(halves, terms.coupling(AXES, AXES))
                    .mul_add(along_m, along_p);
                u[AXES - 1].mul(along_p).store(self.down[1].add(z));
            }
            fluxes[AXES - 1].store(self.down[0].add(z));
            each_axis!(a < AXES - 1, {
                fluxes[a].store(to.add(a * LINE));
                if a >= first {
                    u[a].mul(along_p).store(to.add((AXES - 1 + a) * LINE));
                }
            });
        }
    }

    /// No flux runs beyond the active depths. About a free surface, it is even.
    #[inline(always)]
    unsafe fn close_ends(&self, top: usize, bottom: usize, free_surface: bool) {
        for down in self.down {
            for by in 1..=RADIUS {
                // SAFETY: each of the two has its halos.
                unsafe {
                    *down.add(bottom + by - 1) = 0.0;
                    *down.add(top).sub(by) =
                        if free_surface && top == 0 { *down.add(by) } else { 0.0 };
                }
            }
        }
    }

    /// The step subtracts the earlier level, so what is taken from that is added to the next.
    #[inline(always)]
    unsafe fn diverge_down<V: Vector>(&self, z: usize) {
        // SAFETY: the caller vouches for the cell. The step before is done with its earlier level.
        unsafe {
            let (courant_squared, halves) =
                (V::load(self.courant_squared.add(z)), self.halves_at(z));
            each_axis!(field < Self::FIELDS, {
                let flux = (self.down[field % 2].add(z).cast_const(), [0; 2]);
                let divergence = self.derivative::<V, true>(flux, AXES - 1, (z, halves));
                let earlier = self.next.add(z).byte_add(field * self.field_bytes);
                V::load(earlier).sub(courant_squared.mul(divergence)).store(earlier);
            });
        }
    }

    #[inline(always)]
    unsafe fn add_divergence<V: Vector>(&self, z: usize) {
        // SAFETY: the caller vouches for the cell, and the layout has the equation's arrays.
        unsafe {
            let (courant_squared, halves) =
                (V::load(self.courant_squared.add(z)), self.halves_at(z));
            let (first, strides) =
                (self.fluxes.add(Self::interleaved(z, Self::FLUXES)), self.flux_strides_bytes);
            each_axis!(field < Self::FLUXES / (AXES - 1), {
                let mut sum = V::splat(-0.0);
                each_axis!(a < AXES - 1, {
                    let flux = opaque(first.add((field * (AXES - 1) + a) * LINE));
                    if AXES == 3 && z.is_multiple_of(LINE) {
                        Self::prefetch::<V>(flux, strides, a);
                    }
                    sum = sum.add(self.derivative::<V, true>((flux, strides), a, (z, halves)));
                });
                let next = self.next.add(z).byte_add(field * self.field_bytes);
                courant_squared.mul_add(sum, V::load(next)).store(next);
            });
        }
    }
}
