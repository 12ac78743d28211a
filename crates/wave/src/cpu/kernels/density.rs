//! The kernel of the variable-density equation: L q − V q.

use crate::cpu::stencil::SpatialTerm;
use echolith_simd::Vector;

pub struct Density;

impl SpatialTerm for Density {
    const COEFFICIENTS: usize = 1;

    #[inline(always)]
    unsafe fn of<V: Vector>(laplacian: V, centre: V, potential: *const f32, _: usize) -> V {
        // SAFETY: the caller vouches for the instructions and the coefficient.
        unsafe { laplacian.sub(V::load(potential).mul(centre)) }
    }
}
