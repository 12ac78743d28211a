//! AVX-512 and AVX2. Where pairs are gathered, each is one 64-bit value, which halves the loads.

use crate::{Vector, f16};
use std::arch::x86_64::*;

impl Vector for __m512 {
    const LANES: usize = 16;
    operations! {
        fn splat(value: f32) -> Self = _mm512_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm512_loadu_ps(from);
        fn load_halves(from: *const f16) -> Self = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
        fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self);
        fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
        fn sub(self, other: Self) -> Self = _mm512_sub_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
        fn mul_add(self, factor: Self, term: Self) -> Self = _mm512_fmadd_ps(self, factor, term);
        fn limit(self, top: Self) -> Self =
            _mm512_min_ps(_mm512_max_ps(self, _mm512_setzero_ps()), top);
        fn store_floors(self, to: *mut i32) = _mm512_storeu_epi32(to, _mm512_cvttps_epi32(self));
        fn load_integers(from: *const i32) -> Self = _mm512_cvtepi32_ps(_mm512_loadu_epi32(from));
        fn any_positive(self) -> bool =
            _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self, _mm512_setzero_ps()) != 0;
        fn pick(self, lanes: *const i32) -> Self =
            _mm512_permutexvar_ps(_mm512_loadu_epi32(lanes), self);
        fn prefetch(at: *const f32) = _mm_prefetch::<_MM_HINT_T1>(at.cast());
        fn pairs(indices: *const i32, values: &[f32]) -> [Self; 2] = {
            // Read from memory, so that the window's loads need not wait for any vector.
            let (middle, indices) = (indices.add(8).read_volatile(), _mm512_loadu_epi32(indices));
            if let Some(pairs) = pairs_within::<64>(indices, middle, values) {
                return pairs;
            }
            if let Some(pairs) = pairs_within::<128>(indices, middle, values) {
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

    /// Shifts registers, since every unaligned load of 64 bytes would span two cache lines.
    #[inline(always)]
    unsafe fn lane_neighbours(self, at: *const f32) -> [[Self; 2]; 4] {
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

impl Vector for __m256 {
    const LANES: usize = 8;
    operations! {
        fn splat(value: f32) -> Self = _mm256_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm256_loadu_ps(from);
        fn load_halves(from: *const f16) -> Self = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
        fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self);
        fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
        fn sub(self, other: Self) -> Self = _mm256_sub_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
        fn mul_add(self, factor: Self, term: Self) -> Self = _mm256_fmadd_ps(self, factor, term);
        fn limit(self, top: Self) -> Self =
            _mm256_min_ps(_mm256_max_ps(self, _mm256_setzero_ps()), top);
        fn store_floors(self, to: *mut i32) = _mm256_storeu_si256(to.cast(), _mm256_cvttps_epi32(self));
        fn load_integers(from: *const i32) -> Self = _mm256_cvtepi32_ps(_mm256_loadu_si256(from.cast()));
        fn any_positive(self) -> bool =
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(self, _mm256_setzero_ps())) != 0;
        fn pick(self, lanes: *const i32) -> Self =
            _mm256_permutevar8x32_ps(self, _mm256_loadu_si256(lanes.cast()));
        fn prefetch(at: *const f32) = _mm_prefetch::<_MM_HINT_T1>(at.cast());
        fn pairs(indices: *const i32, values: &[f32]) -> [Self; 2] = {
            // Plain loads, since processors with nothing wider than AVX2 gather slowly.
            let two = |at: usize| indices.cast::<u64>().add(at).read_unaligned();
            // Lanes 0 1 4 5, then 2 3 6 7: the shuffles work within each half.
            let (low, high) = (four_pairs(values, two(0), two(2)), four_pairs(values, two(1), two(3)));
            [_mm256_shuffle_ps::<0b10_00_10_00>(low, high), _mm256_shuffle_ps::<0b11_01_11_01>(low, high)]
        };
    }

    /// Loads the vectors half a vector away, and shifts within halves for those between. Eight
    /// unaligned loads would keep the load ports busy while the shuffle ports idle.
    #[inline(always)]
    unsafe fn lane_neighbours(self, at: *const f32) -> [[Self; 2]; 4] {
        // SAFETY: the caller vouches for AVX2 and the neighbouring lanes.
        unsafe {
            let (before, after) = (Self::load(at.sub(4)), Self::load(at.add(4)));
            [
                [halves_shifted::<12>(before, self), halves_shifted::<4>(self, after)],
                [halves_shifted::<8>(before, self), halves_shifted::<8>(self, after)],
                [halves_shifted::<4>(before, self), halves_shifted::<12>(self, after)],
                [before, after],
            ]
        }
    }
}

/// The pairs at the indices in the halves of `first` and `second`.
#[inline(always)]
unsafe fn four_pairs(values: &[f32], first: u64, second: u64) -> __m256 {
    // SAFETY: the caller vouches for AVX2, and for both values at each index.
    unsafe {
        let at = |index: u32| values.as_ptr().add(index as usize).cast::<f64>().read_unaligned();
        let [a, b] = [_mm256_set1_pd(at(first as u32)), _mm256_set1_pd(at((first >> 32) as u32))];
        let [c, d] = [_mm256_set1_pd(at(second as u32)), _mm256_set1_pd(at((second >> 32) as u32))];
        let (low, high) = (_mm256_blend_pd::<0b0010>(a, b), _mm256_blend_pd::<0b1000>(c, d));
        _mm256_castpd_ps(_mm256_blend_pd::<0b1100>(low, high))
    }
}

/// In each half, the four lanes that start `BYTES` into `low` and go on into `high`. The compiler
/// turns the intrinsic for this into two shuffles.
#[inline]
#[target_feature(enable = "avx2")]
fn halves_shifted<const BYTES: u8>(low: __m256, high: __m256) -> __m256 {
    let lanes;
    // SAFETY: one AVX2 instruction, on registers alone.
    unsafe {
        std::arch::asm!(
            "vpalignr {lanes}, {high}, {low}, {BYTES}",
            lanes = lateout(ymm_reg) lanes, high = in(ymm_reg) high, low = in(ymm_reg) low, BYTES = const BYTES,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    lanes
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

/// If all `indices` lie in a window of `WIDTH` around `middle`, permuting it is several times faster
/// than gathering.
#[inline(always)]
unsafe fn pairs_within<const WIDTH: i32>(
    indices: __m512i,
    middle: i32,
    values: &[f32],
) -> Option<[__m512; 2]> {
    let last_start = values.len().checked_sub(WIDTH as usize)? as i32;
    let start = (middle - WIDTH / 2).max(0).min(last_start);
    // SAFETY: the caller vouches for AVX-512, and the window is kept within `values`.
    unsafe {
        let here = _mm512_sub_epi32(indices, _mm512_set1_epi32(start));
        if _mm512_cmpge_epu32_mask(here, _mm512_set1_epi32(WIDTH - 1)) != 0 {
            return None;
        }
        let wanted = [here, _mm512_add_epi32(here, _mm512_set1_epi32(1))];
        let mut pairs = [_mm512_castsi512_ps(wanted[0]), _mm512_castsi512_ps(wanted[1])];
        // Each lane holds its index until the part of the window that has its value comes up.
        for part in 0..WIDTH / 32 {
            let from = values.as_ptr().add((start + 32 * part) as usize);
            let (low, high) = (_mm512_loadu_ps(from), _mm512_loadu_ps(from.add(16)));
            for side in 0..2 {
                let in_part = match (WIDTH, part) {
                    (64, 0) => _mm512_testn_epi32_mask(wanted[side], _mm512_set1_epi32(32)),
                    (64, _) => _mm512_test_epi32_mask(wanted[side], _mm512_set1_epi32(32)),
                    _ => _mm512_cmpeq_epi32_mask(
                        _mm512_srli_epi32::<5>(wanted[side]),
                        _mm512_set1_epi32(part),
                    ),
                };
                pairs[side] = _mm512_mask2_permutex2var_ps(
                    low,
                    _mm512_castps_si512(pairs[side]),
                    in_part,
                    high,
                );
            }
        }
        Some(pairs)
    }
}
