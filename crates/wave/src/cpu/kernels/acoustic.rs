//! The kernel of the constant-density acoustic equation.

use crate::cpu::stencil::SpatialTerm;
use echolith_simd::Vector;

pub struct Acoustic;

impl SpatialTerm for Acoustic {
    const COEFFICIENTS: usize = 0;

    #[inline(always)]
    unsafe fn of<V: Vector>(laplacian: V, _: V, _: *const f32, _: usize) -> V {
        laplacian
    }
}
