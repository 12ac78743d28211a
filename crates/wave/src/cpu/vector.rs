//! The few SIMD operations that the stencil needs, for each instruction set.

use crate::scheme::RADIUS;

/// # Safety
/// Every method needs a processor with the type's instruction set, and pointers that are valid
/// for the lanes that it touches. None needs alignment.
pub trait Vector: Copy {
    const LANES: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + term`
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;

    /// A hint, which never faults, to bring a line into the second-level cache.
    #[inline(always)]
    unsafe fn prefetch(_: *const f32) {}

    /// The values 1 to 4 lanes before and after `self`, which was loaded from `at`.
    /// May read 16 lanes on either side.
    #[inline(always)]
    unsafe fn lane_neighbours(self, at: *const f32) -> [[Self; 2]; RADIUS] {
        // SAFETY: the caller vouches for the neighbouring lanes.
        unsafe {
            [
                [Self::load(at.sub(1)), Self::load(at.add(1))],
                [Self::load(at.sub(2)), Self::load(at.add(2))],
                [Self::load(at.sub(3)), Self::load(at.add(3))],
                [Self::load(at.sub(4)), Self::load(at.add(4))],
            ]
        }
    }
}

/// Hides a pointer's value from the optimiser, at no cost. Otherwise it keeps a running pointer for
/// each of the stencil's fifty addresses, and has to fetch them all from the stack.
#[inline(always)]
pub fn opaque(mut pointer: *const f32) -> *const f32 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction, and the pointer comes back as it went in.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) pointer, options(pure, readonly, nostack, preserves_flags));
    }
    pointer
}

/// Implements the methods that are one expression each.
macro_rules! operations {
    ($(fn $name:ident($($argument:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($argument)*) $(-> $result)? {
            // SAFETY: the caller vouches for the instruction set and the pointers.
            unsafe { $body }
        }
    )*};
}

/// For processors with none of the sets below; the compiler vectorises it as it can.
impl Vector for [f32; 4] {
    const LANES: usize = 4;
    operations! {
        fn splat(value: f32) -> Self = [value; 4];
        fn load(from: *const f32) -> Self = from.cast::<Self>().read();
        fn store(self, to: *mut f32) = to.cast::<Self>().write(self);
        fn add(self, other: Self) -> Self = std::array::from_fn(|i| self[i] + other[i]);
        fn sub(self, other: Self) -> Self = std::array::from_fn(|i| self[i] - other[i]);
        fn mul(self, other: Self) -> Self = std::array::from_fn(|i| self[i] * other[i]);
        fn mul_add(self, factor: Self, term: Self) -> Self = self.mul(factor).add(term);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{RADIUS, Vector};
    use std::arch::x86_64::*;

    impl Vector for __m256 {
        const LANES: usize = 8;
        operations! {
            fn splat(value: f32) -> Self = _mm256_set1_ps(value);
            fn load(from: *const f32) -> Self = _mm256_loadu_ps(from);
            fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self);
            fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
            fn sub(self, other: Self) -> Self = _mm256_sub_ps(self, other);
            fn mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
            fn mul_add(self, factor: Self, term: Self) -> Self = _mm256_fmadd_ps(self, factor, term);
            fn prefetch(at: *const f32) = _mm_prefetch::<_MM_HINT_T1>(at.cast());
        }
    }

    impl Vector for __m512 {
        const LANES: usize = 16;
        operations! {
            fn splat(value: f32) -> Self = _mm512_set1_ps(value);
            fn load(from: *const f32) -> Self = _mm512_loadu_ps(from);
            fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self);
            fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
            fn sub(self, other: Self) -> Self = _mm512_sub_ps(self, other);
            fn mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
            fn mul_add(self, factor: Self, term: Self) -> Self = _mm512_fmadd_ps(self, factor, term);
            fn prefetch(at: *const f32) = _mm_prefetch::<_MM_HINT_T1>(at.cast());
        }

        /// Shifts registers, since every unaligned load of 64 bytes would span two cache lines.
        #[inline(always)]
        unsafe fn lane_neighbours(self, at: *const f32) -> [[Self; 2]; RADIUS] {
            // SAFETY: the caller vouches for AVX-512 and the neighbouring vectors.
            unsafe {
                let (before, after) = (Self::load(at.sub(16)), Self::load(at.add(16)));
                [
                    [shifted::<15>(before, self), shifted::<1>(self, after)],
                    [shifted::<14>(before, self), shifted::<2>(self, after)],
                    [shifted::<13>(before, self), shifted::<3>(self, after)],
                    [shifted::<12>(before, self), shifted::<4>(self, after)],
                ]
            }
        }
    }

    /// The 16 lanes that start at lane `START` of `low` and go on into `high`. The compiler turns
    /// the intrinsic for this into permutes, whose index tables crowd the stencil out of registers.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn shifted<const START: u8>(low: __m512, high: __m512) -> __m512 {
        let lanes;
        // SAFETY: one AVX-512 instruction, on registers alone.
        unsafe {
            std::arch::asm!(
                "valignd {lanes}, {high}, {low}, {START}",
                lanes = lateout(zmm_reg) lanes, high = in(zmm_reg) high, low = in(zmm_reg) low, START = const START,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        lanes
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use super::Vector;
    use std::arch::aarch64::*;

    impl Vector for float32x4_t {
        const LANES: usize = 4;
        operations! {
            fn splat(value: f32) -> Self = vdupq_n_f32(value);
            fn load(from: *const f32) -> Self = vld1q_f32(from);
            fn store(self, to: *mut f32) = vst1q_f32(to, self);
            fn add(self, other: Self) -> Self = vaddq_f32(self, other);
            fn sub(self, other: Self) -> Self = vsubq_f32(self, other);
            fn mul(self, other: Self) -> Self = vmulq_f32(self, other);
            fn mul_add(self, factor: Self, term: Self) -> Self = vfmaq_f32(term, self, factor);
        }
    }
}
