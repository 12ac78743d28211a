//! The few SIMD operations that the summation needs, for each instruction set.

use crate::weights::{least, most};
use std::array::from_fn;

pub const MOST_LANES: usize = 16;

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
    /// Between zero and `top`, also if it is not a number.
    unsafe fn limit(self, top: Self) -> Self;
    /// For small values that are not negative.
    unsafe fn floor(self) -> Self;
    unsafe fn any_positive(self) -> bool;
    /// Each lane takes the one that `lanes` names.
    unsafe fn pick(self, lanes: *const i32) -> Self;
    /// The value at each lane's whole index, and the one after it; both must exist.
    unsafe fn pairs(self, values: &[f32]) -> [Self; 2];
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

/// For any processor; the compiler turns it into NEON or SSE.
impl Vector for [f32; 4] {
    const LANES: usize = 4;
    operations! {
        fn splat(value: f32) -> Self = [value; 4];
        fn load(from: *const f32) -> Self = from.cast::<Self>().read();
        fn store(self, to: *mut f32) = to.cast::<Self>().write(self);
        fn add(self, other: Self) -> Self = from_fn(|i| self[i] + other[i]);
        fn sub(self, other: Self) -> Self = from_fn(|i| self[i] - other[i]);
        fn mul(self, other: Self) -> Self = from_fn(|i| self[i] * other[i]);
        fn mul_add(self, factor: Self, term: Self) -> Self = self.mul(factor).add(term);
        fn limit(self, top: Self) -> Self = from_fn(|i| least(most(self[i], 0.0), top[i]));
        fn floor(self) -> Self = from_fn(|i| self[i].to_int_unchecked::<i32>() as f32);
        fn any_positive(self) -> bool = self.iter().fold(false, |any, &lane| any | (lane > 0.0));
        fn pick(self, lanes: *const i32) -> Self = from_fn(|i| self[*lanes.add(i) as usize % 4]);
        fn pairs(self, values: &[f32]) -> [Self; 2] = {
            let at: [_; 4] = from_fn(|i| values.as_ptr().add(self[i].to_int_unchecked::<i32>() as usize));
            [from_fn(|i| *at[i]), from_fn(|i| *at[i].add(1))]
        };
    }
}

/// A pair is gathered as one 64-bit value, which halves the loads.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::Vector;
    use std::arch::x86_64::*;

    /// Neighbouring depths read neighbouring samples. If all lie in a window of `WIDTH`, permuting
    /// it is several times faster than gathering.
    #[inline(always)]
    unsafe fn pairs_within<const WIDTH: i32>(
        indices: __m512i,
        values: &[f32],
    ) -> Option<[__m512; 2]> {
        let last_start = values.len().checked_sub(WIDTH as usize)? as i32;
        // SAFETY: the caller vouches for AVX-512, and the window is kept within `values`.
        unsafe {
            let middle = _mm512_permutexvar_epi32(_mm512_set1_epi32(8), indices);
            let start = _mm512_sub_epi32(middle, _mm512_set1_epi32(WIDTH / 2));
            let start = _mm512_min_epi32(
                _mm512_max_epi32(start, _mm512_setzero_si512()),
                _mm512_set1_epi32(last_start),
            );
            let here = _mm512_sub_epi32(indices, start);
            if _mm512_cmpge_epu32_mask(here, _mm512_set1_epi32(WIDTH - 1)) != 0 {
                return None;
            }
            let window =
                values.as_ptr().add(_mm_cvtsi128_si32(_mm512_castsi512_si128(start)) as usize);
            let next = _mm512_add_epi32(here, _mm512_set1_epi32(1));
            let (low, high) = (_mm512_loadu_ps(window), _mm512_loadu_ps(window.add(16)));
            let mut pairs =
                [_mm512_permutex2var_ps(low, here, high), _mm512_permutex2var_ps(low, next, high)];
            for part in 1..WIDTH / 32 {
                let from = window.add(32 * part as usize);
                let (low, high) = (_mm512_loadu_ps(from), _mm512_loadu_ps(from.add(16)));
                for (found, wanted) in pairs.iter_mut().zip([here, next]) {
                    let is_beyond = _mm512_cmpge_epi32_mask(wanted, _mm512_set1_epi32(32 * part));
                    *found = _mm512_mask_mov_ps(
                        *found,
                        is_beyond,
                        _mm512_permutex2var_ps(low, wanted, high),
                    );
                }
            }
            Some(pairs)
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
            fn limit(self, top: Self) -> Self =
                _mm512_min_ps(_mm512_max_ps(self, _mm512_setzero_ps()), top);
            fn floor(self) -> Self = _mm512_cvtepi32_ps(_mm512_cvttps_epi32(self));
            fn any_positive(self) -> bool =
                _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self, _mm512_setzero_ps()) != 0;
            fn pick(self, lanes: *const i32) -> Self =
                _mm512_permutexvar_ps(_mm512_loadu_epi32(lanes), self);
            fn pairs(self, values: &[f32]) -> [Self; 2] = {
                let indices = _mm512_cvttps_epi32(self);
                if let Some(pairs) = pairs_within::<64>(indices, values) {
                    return pairs;
                }
                if let Some(pairs) = pairs_within::<128>(indices, values) {
                    return pairs;
                }
                let low = _mm512_i32gather_pd::<4>(_mm512_castsi512_si256(indices), values.as_ptr().cast());
                let high =
                    _mm512_i32gather_pd::<4>(_mm512_extracti64x4_epi64::<1>(indices), values.as_ptr().cast());
                let (low, high) = (_mm512_castpd_ps(low), _mm512_castpd_ps(high));
                let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
                let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
                [_mm512_permutex2var_ps(low, even, high), _mm512_permutex2var_ps(low, odd, high)]
            };
        }
    }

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
            fn limit(self, top: Self) -> Self =
                _mm256_min_ps(_mm256_max_ps(self, _mm256_setzero_ps()), top);
            fn floor(self) -> Self = _mm256_cvtepi32_ps(_mm256_cvttps_epi32(self));
            fn any_positive(self) -> bool =
                _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(self, _mm256_setzero_ps())) != 0;
            fn pick(self, lanes: *const i32) -> Self =
                _mm256_permutevar8x32_ps(self, _mm256_loadu_si256(lanes.cast()));
            fn pairs(self, values: &[f32]) -> [Self; 2] = {
                // Lanes 0 1 4 5, then 2 3 6 7: the shuffles work within each half.
                let indices = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_cvttps_epi32(self));
                let low = _mm256_i32gather_pd::<4>(values.as_ptr().cast(), _mm256_castsi256_si128(indices));
                let high =
                    _mm256_i32gather_pd::<4>(values.as_ptr().cast(), _mm256_extracti128_si256::<1>(indices));
                let (low, high) = (_mm256_castpd_ps(low), _mm256_castpd_ps(high));
                [_mm256_shuffle_ps::<0b10_00_10_00>(low, high), _mm256_shuffle_ps::<0b11_01_11_01>(low, high)]
            };
        }
    }
}
