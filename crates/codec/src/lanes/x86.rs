//! Lanes on AVX-512 and AVX2.
//!
//! The two types are private, and only `dispatch` names them, after it has found their instruction
//! set. That is what makes the intrinsics in their methods sound.

use super::{Kernel, LANES, Lanes, Portable, Row};
use bytemuck::cast;
use std::arch::x86_64::*;

pub fn dispatch<K: Kernel>(kernel: K) -> K::Output {
    #[target_feature(enable = "avx512f,bmi1,bmi2,lzcnt,popcnt")]
    fn on_avx512<K: Kernel>(kernel: K) -> K::Output {
        kernel.run::<Avx512>()
    }
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    fn on_avx2<K: Kernel>(kernel: K) -> K::Output {
        kernel.run::<Avx2>()
    }
    let has_bit_instructions = is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt");
    let widest_bits = if has_bit_instructions { widest_allowed_bits() } else { 0 };
    if widest_bits >= 512 && is_x86_feature_detected!("avx512f") {
        // SAFETY: each feature that the function enables was just detected.
        unsafe { on_avx512(kernel) }
    } else if widest_bits >= 256
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
    {
        // SAFETY: each feature that the function enables was just detected.
        unsafe { on_avx2(kernel) }
    } else {
        kernel.run::<Portable>()
    }
}

#[cfg(not(test))]
fn widest_allowed_bits() -> usize {
    512
}

#[cfg(test)]
use tests::widest_allowed_bits;

/// Defines methods whose bodies call intrinsics.
macro_rules! with_intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: the instruction set was detected; see the top of the file. The only accesses
            // through pointers are masked to the length of their slice.
            unsafe { $body }
        }
    )*};
}

#[derive(Clone, Copy)]
struct Avx512(__m512);

/// A shift count, as the instructions want it.
#[inline(always)]
fn count(bits: usize) -> __m128i {
    cast([bits, 0])
}

fn first_lanes(count: usize) -> u16 {
    ((1u32 << count.min(LANES)) - 1) as u16
}

impl Lanes for Avx512 {
    with_intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn load(row: &Row) -> Self { Self(cast(*row)) }
        fn row(self) -> Row { cast(self.0) }
        fn add(self, other: Self) -> Self { Self(_mm512_add_ps(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm512_sub_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm512_mul_ps(self.0, other.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn max_of_bits(self, other: Self) -> Self {
            Self(cast(_mm512_max_epu32(cast(self.0), cast(other.0))))
        }
        fn keep_above(self, size: Self, floor: Self) -> Self {
            Self(_mm512_maskz_mov_ps(size.bits_above(floor), self.0))
        }
        fn bits_above(self, floor: Self) -> u16 { _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, floor.0) }
        fn round_to_integer_bits(self) -> Self { Self(cast(_mm512_cvtps_epi32(self.0))) }
        fn integer_bits_to_float(self) -> Self { Self(_mm512_cvtepi32_ps(cast(self.0))) }
        fn sums_of_four(self) -> Self {
            let pairs = _mm512_add_ps(self.0, _mm512_permute_ps::<0xb1>(self.0));
            Self(_mm512_add_ps(pairs, _mm512_permute_ps::<0x4e>(pairs)))
        }
        fn add_squares(self, sums: &mut [f64; 8]) {
            let [low, high]: [__m256; 2] = cast(self.0);
            let (low, high) = (_mm512_cvtps_pd(low), _mm512_cvtps_pd(high));
            let squares = _mm512_add_pd(_mm512_mul_pd(low, low), _mm512_mul_pd(high, high));
            *sums = cast(_mm512_add_pd(cast(*sums), squares));
        }
        fn greatest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn integer_width(self) -> usize {
            let magnitudes = _mm512_xor_si512(cast(self.0), _mm512_srai_epi32::<31>(cast(self.0)));
            33 - _mm512_reduce_or_epi32(magnitudes).leading_zeros() as usize
        }
        fn bytes_at(self, shift: usize) -> [u64; 2] {
            cast(_mm512_cvtepi32_epi8(_mm512_srl_epi32(cast(self.0), count(shift))))
        }
        fn with_bytes_at(self, shift: usize, bytes: [u64; 2]) -> Self {
            let shifted = _mm512_sll_epi32(_mm512_cvtepu8_epi32(cast(bytes)), count(shift));
            Self(cast(_mm512_or_si512(cast(self.0), shifted)))
        }
        fn sign_extended(self, width: usize) -> Self {
            let unused = count(32 - width);
            Self(cast(_mm512_sra_epi32(_mm512_sll_epi32(cast(self.0), unused), unused)))
        }
        fn transpose(rows: &mut [Self; LANES]) {
            let mut mixed = *rows;
            for i in 0..4 {
                let (a, b, c, d) = (rows[4 * i].0, rows[4 * i + 1].0, rows[4 * i + 2].0, rows[4 * i + 3].0);
                let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
                mixed[4 * i].0 = _mm512_shuffle_ps::<0x44>(ab_low, cd_low);
                mixed[4 * i + 1].0 = _mm512_shuffle_ps::<0xee>(ab_low, cd_low);
                mixed[4 * i + 2].0 = _mm512_shuffle_ps::<0x44>(ab_high, cd_high);
                mixed[4 * i + 3].0 = _mm512_shuffle_ps::<0xee>(ab_high, cd_high);
            }
            for i in 0..4 {
                let (a, b, c, d) = (mixed[i].0, mixed[4 + i].0, mixed[8 + i].0, mixed[12 + i].0);
                let (ab_even, ab_odd) = (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xdd>(a, b));
                let (cd_even, cd_odd) = (_mm512_shuffle_f32x4::<0x88>(c, d), _mm512_shuffle_f32x4::<0xdd>(c, d));
                rows[i].0 = _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even);
                rows[4 + i].0 = _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd);
                rows[8 + i].0 = _mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even);
                rows[12 + i].0 = _mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd);
            }
        }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn load_few(values: &[f32]) -> Self {
            Self(_mm512_maskz_loadu_ps(first_lanes(values.len()), values.as_ptr()))
        }
        fn store_few(self, values: &mut [f32]) {
            _mm512_mask_storeu_ps(values.as_mut_ptr(), first_lanes(values.len()), self.0)
        }
    }
}

#[derive(Clone, Copy)]
struct Avx2([__m256; 2]);

/// Evaluates an expression on the low halves of some lanes, then on the high halves.
macro_rules! halves {
    ($($name:ident = $lanes:expr),+ => $result:expr) => {
        Avx2([{ $(let $name = $lanes.0[0];)+ $result }, { $(let $name = $lanes.0[1];)+ $result }])
    };
}

impl Avx2 {
    with_intrinsics! {
        fn transposed_quarter(rows: &[Self], half: usize) -> [__m256; 8] {
            let mut mixed = [_mm256_setzero_ps(); 8];
            for i in [0, 4] {
                let (a, b) = (rows[i].0[half], rows[i + 1].0[half]);
                let (c, d) = (rows[i + 2].0[half], rows[i + 3].0[half]);
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                mixed[i] = _mm256_shuffle_ps::<0x44>(ab_low, cd_low);
                mixed[i + 1] = _mm256_shuffle_ps::<0xee>(ab_low, cd_low);
                mixed[i + 2] = _mm256_shuffle_ps::<0x44>(ab_high, cd_high);
                mixed[i + 3] = _mm256_shuffle_ps::<0xee>(ab_high, cd_high);
            }
            let mut columns = mixed;
            for i in 0..4 {
                columns[i] = _mm256_permute2f128_ps::<0x20>(mixed[i], mixed[4 + i]);
                columns[4 + i] = _mm256_permute2f128_ps::<0x31>(mixed[i], mixed[4 + i]);
            }
            columns
        }
    }
}

impl Lanes for Avx2 {
    with_intrinsics! {
        fn splat(value: f32) -> Self { Self([_mm256_set1_ps(value); 2]) }
        fn load(row: &Row) -> Self { Self(cast(*row)) }
        fn row(self) -> Row { cast(self.0) }
        fn add(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_add_ps(a, b)) }
        fn sub(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_sub_ps(a, b)) }
        fn mul(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_mul_ps(a, b)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            halves!(a = self, b = factor, c = addend => _mm256_fmadd_ps(a, b, c))
        }
        fn max(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_max_ps(a, b)) }
        fn min(self, other: Self) -> Self { halves!(a = self, b = other => _mm256_min_ps(a, b)) }
        fn abs(self) -> Self { halves!(a = self => _mm256_andnot_ps(_mm256_set1_ps(-0.0), a)) }
        fn max_of_bits(self, other: Self) -> Self {
            halves!(a = self, b = other => cast(_mm256_max_epu32(cast(a), cast(b))))
        }
        fn keep_above(self, size: Self, floor: Self) -> Self {
            halves!(a = self, size = size, floor = floor =>
                _mm256_and_ps(a, _mm256_cmp_ps::<_CMP_GT_OQ>(size, floor)))
        }
        fn bits_above(self, floor: Self) -> u16 {
            let Self([low, high]) = halves!(a = self, b = floor => _mm256_cmp_ps::<_CMP_GT_OQ>(a, b));
            (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16
        }
        fn round_to_integer_bits(self) -> Self { halves!(a = self => cast(_mm256_cvtps_epi32(a))) }
        fn integer_bits_to_float(self) -> Self { halves!(a = self => _mm256_cvtepi32_ps(cast(a))) }
        fn sums_of_four(self) -> Self {
            let pairs = halves!(a = self => _mm256_add_ps(a, _mm256_permute_ps::<0xb1>(a)));
            halves!(a = pairs => _mm256_add_ps(a, _mm256_permute_ps::<0x4e>(a)))
        }
        fn add_squares(self, sums: &mut [f64; 8]) {
            let quarters: [__m128; 4] = cast(self.0);
            let mut totals: [__m256d; 2] = cast(*sums);
            for i in 0..2 {
                let (low, high) = (_mm256_cvtps_pd(quarters[i]), _mm256_cvtps_pd(quarters[i + 2]));
                let squares = _mm256_add_pd(_mm256_mul_pd(low, low), _mm256_mul_pd(high, high));
                totals[i] = _mm256_add_pd(totals[i], squares);
            }
            *sums = cast(totals);
        }
        fn greatest(self) -> f32 {
            let [low, high]: [__m128; 2] = cast(_mm256_max_ps(self.0[0], self.0[1]));
            let four = _mm_max_ps(low, high);
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ps(two, _mm_movehdup_ps(two)))
        }
        fn integer_width(self) -> usize {
            let Self([low, high]) =
                halves!(a = self => _mm256_xor_ps(a, cast(_mm256_srai_epi32::<31>(cast(a)))));
            let [low, high]: [__m128; 2] = cast(_mm256_or_ps(low, high));
            let [low, high]: [u64; 2] = cast(_mm_or_ps(low, high));
            33 - (((low | high) >> 32 | low | high) as u32).leading_zeros() as usize
        }
        fn bytes_at(self, shift: usize) -> [u64; 2] {
            let Self([low, high]) = halves!(a = self =>
                cast(_mm256_and_si256(_mm256_srl_epi32(cast(a), count(shift)), _mm256_set1_epi32(255))));
            let words = _mm256_permute4x64_epi64::<0xd8>(_mm256_packus_epi32(cast(low), cast(high)));
            let [low, high]: [__m128i; 2] = cast(words);
            cast(_mm_packus_epi16(low, high))
        }
        fn with_bytes_at(self, shift: usize, bytes: [u64; 2]) -> Self {
            let low = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes[0] as i64));
            let high = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes[1] as i64));
            let widened = Self(cast([low, high]));
            halves!(a = self, b = widened => _mm256_or_ps(a, cast(_mm256_sll_epi32(cast(b), count(shift)))))
        }
        fn sign_extended(self, width: usize) -> Self {
            let unused = count(32 - width);
            halves!(a = self => cast(_mm256_sra_epi32(_mm256_sll_epi32(cast(a), unused), unused)))
        }
        fn transpose(rows: &mut [Self; LANES]) {
            let source = *rows;
            for half in 0..2 {
                let top = Self::transposed_quarter(&source[..8], half);
                let bottom = Self::transposed_quarter(&source[8..], half);
                for i in 0..8 {
                    rows[8 * half + i] = Self([top[i], bottom[i]]);
                }
            }
        }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Compression, ErrorBound, Stream, encode};
    use std::cell::Cell;

    thread_local!(static WIDEST_BITS: Cell<usize> = const { Cell::new(512) });

    pub fn widest_allowed_bits() -> usize {
        WIDEST_BITS.get()
    }

    #[test]
    fn bytes_and_values_depend_on_neither_instruction_set_nor_threads() {
        let sample = |i: usize| (0.05 * i as f32).sin() * (1e-4 * i as f32).cos().powi(40);
        for shape in [[35, 41, 70], [300, 1, 333]] {
            let values: Vec<f32> = (0..shape.iter().product()).map(sample).collect();
            for contract in [ErrorBound::SnrDb(45.0), ErrorBound::MaxError(1e-4)] {
                for method in [
                    Compression::Fast(contract),
                    Compression::Small(contract),
                    Compression::Lossless,
                ] {
                    let [widest, others @ ..] =
                        [(512, 1), (256, 2), (0, 5)].map(|(bits, threads)| {
                            let pool = rayon::ThreadPoolBuilder::new()
                                .num_threads(threads)
                                .start_handler(move |_| WIDEST_BITS.set(bits));
                            pool.build().unwrap().install(|| {
                                let (mut bytes, mut back) = (Vec::new(), values.clone());
                                encode(&values, shape, method, &mut bytes).unwrap();
                                Stream::parse(&bytes).unwrap().decode(&mut back).unwrap();
                                (bytes, bytemuck::cast_slice::<f32, u32>(&back).to_vec())
                            })
                        });
                    assert!(others.iter().all(|other| *other == widest), "{shape:?} {method:?}");
                }
            }
        }
    }
}
