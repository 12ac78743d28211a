//! Sixteen floats at a time, on the best instructions that the processor has.
//!
//! Every operation is one correctly rounded IEEE operation, and only `mul_add` is fused, so all
//! instruction sets give the same bits.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

use std::array::from_fn;

pub const LANES: usize = 16;

pub type Row = [f32; LANES];

/// Code that is compiled once for each instruction set.
///
/// `run`, and all that it calls with lanes, must be `#[inline(always)]` and hold no closures: a
/// function that is not inlined is compiled without the wider instructions.
pub trait Kernel {
    type Output;
    fn run<L: Lanes>(self) -> Self::Output;
}

pub fn dispatch<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    return x86::dispatch(kernel);
    #[cfg(not(target_arch = "x86_64"))]
    kernel.run::<Portable>()
}

pub trait Lanes: Copy {
    /// Whether sixteen of these fit in registers, or nearly, so that unrolling for them pays.
    const IS_WIDE: bool = true;

    fn splat(value: f32) -> Self;
    fn load(row: &Row) -> Self;
    fn row(self) -> Row;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self` where it is greater, else `other`.
    fn max(self, other: Self) -> Self;
    /// `self` where it is less, else `other`.
    fn min(self, other: Self) -> Self;
    fn abs(self) -> Self;
    /// The greater bit pattern: for magnitudes, a maximum that sees subnormals and NaN.
    fn max_of_bits(self, other: Self) -> Self;
    /// Zero except where `size` is above `floor`.
    fn keep_above(self, size: Self, floor: Self) -> Self;
    /// A bit for each lane that is above `floor`.
    fn bits_above(self, floor: Self) -> u16;
    /// The bits of the nearest i32, with ties to even. The value must fit.
    fn round_to_integer_bits(self) -> Self;
    fn integer_bits_to_float(self) -> Self;
    /// Each lane gets (a + b) + (c + d) of its group of four.
    fn sums_of_four(self) -> Self;
    /// Adds the squares of lanes i and i + 8 to `sums[i]`.
    fn add_squares(self, sums: &mut [f64; 8]);
    fn greatest(self) -> f32;
    fn transpose(rows: &mut [Self; LANES]);

    /// The fewest bits that hold each lane's i32 in two's complement: at least one.
    fn integer_width(self) -> usize;
    /// Bits `shift..shift + 8` of each lane, as little-endian words.
    fn bytes_at(self, shift: usize) -> [u64; 2];
    /// Sets bits `shift..shift + 8` of each lane, which must be clear.
    fn with_bytes_at(self, shift: usize, bytes: [u64; 2]) -> Self;
    /// Repeats bit `width - 1` of each lane in all the bits above it.
    fn sign_extended(self, width: usize) -> Self;

    /// Asks for the memory at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(_address: *const f32) {}

    /// Loads fewer than sixteen values, and zeros after them.
    #[inline(always)]
    fn load_few(values: &[f32]) -> Self {
        let mut row = [0.0; LANES];
        row[..values.len()].copy_from_slice(values);
        Self::load(&row)
    }

    #[inline(always)]
    fn store_few(self, values: &mut [f32]) {
        values.copy_from_slice(&self.row()[..values.len()]);
    }

    /// Loads the first sixteen values, or as many as there are.
    #[inline(always)]
    fn load_start(values: &[f32]) -> Self {
        match values.first_chunk() {
            Some(row) => Self::load(row),
            None => Self::load_few(values),
        }
    }

    #[inline(always)]
    fn store_start(self, values: &mut [f32]) {
        match values.first_chunk_mut() {
            Some(row) => *row = self.row(),
            None => self.store_few(values),
        }
    }
}

/// Rows that start on cache lines.
#[derive(Default)]
pub struct Rows {
    storage: Vec<f32>,
    count: usize,
}

impl Rows {
    /// Leaves the contents arbitrary.
    pub fn resize(&mut self, count: usize) {
        self.count = count;
        self.storage.resize(self.storage.len().max((count + 1) * LANES), 0.0);
    }

    #[inline(always)]
    pub fn get(&mut self) -> &mut [Row] {
        let skipped =
            self.storage.as_ptr().addr().wrapping_neg() % size_of::<Row>() / size_of::<f32>();
        &mut self.storage[skipped..].as_chunks_mut().0[..self.count]
    }
}

/// The definition of each operation, and the fallback.
#[derive(Clone, Copy)]
pub struct Portable(Row);

impl Portable {
    #[inline(always)]
    fn zip(self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self(from_fn(|i| combine(self.0[i], other.0[i])))
    }
}

impl Lanes for Portable {
    const IS_WIDE: bool = false;

    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }
    fn load(row: &Row) -> Self {
        Self(*row)
    }
    fn row(self) -> Row {
        self.0
    }
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
    fn mul(self, other: Self) -> Self {
        self.zip(other, |a, b| a * b)
    }
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(from_fn(|i| self.0[i].mul_add(factor.0[i], addend.0[i])))
    }
    fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a > b { a } else { b })
    }
    fn min(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { a } else { b })
    }
    fn abs(self) -> Self {
        Self(self.0.map(f32::abs))
    }
    fn max_of_bits(self, other: Self) -> Self {
        self.zip(other, |a, b| f32::from_bits(a.to_bits().max(b.to_bits())))
    }
    fn keep_above(self, size: Self, floor: Self) -> Self {
        Self(from_fn(|i| if size.0[i] > floor.0[i] { self.0[i] } else { 0.0 }))
    }
    fn bits_above(self, floor: Self) -> u16 {
        (0..LANES).map(|i| u16::from(self.0[i] > floor.0[i]) << i).sum()
    }
    fn round_to_integer_bits(self) -> Self {
        Self(self.0.map(|value| f32::from_bits(value.round_ties_even() as i32 as u32)))
    }
    fn integer_bits_to_float(self) -> Self {
        Self(self.0.map(|value| value.to_bits() as i32 as f32))
    }
    fn sums_of_four(self) -> Self {
        let row = self.0;
        Self(from_fn(|i| (row[i] + row[i ^ 1]) + (row[i ^ 2] + row[i ^ 3])))
    }
    fn add_squares(self, sums: &mut [f64; 8]) {
        for (i, sum) in sums.iter_mut().enumerate() {
            let (low, high) = (f64::from(self.0[i]), f64::from(self.0[i + 8]));
            *sum += low * low + high * high;
        }
    }
    fn greatest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
    fn integer_width(self) -> usize {
        let integers = self.0.map(|lane| lane.to_bits() as i32);
        33 - integers.into_iter().fold(0, |any, lane| any | lane ^ lane >> 31).leading_zeros()
            as usize
    }
    fn bytes_at(self, shift: usize) -> [u64; 2] {
        from_fn(|half| {
            u64::from_le_bytes(from_fn(|i| (self.0[8 * half + i].to_bits() >> shift) as u8))
        })
    }
    fn with_bytes_at(self, shift: usize, bytes: [u64; 2]) -> Self {
        let bytes = bytes.map(u64::to_le_bytes);
        Self(from_fn(|i| {
            f32::from_bits(self.0[i].to_bits() | u32::from(bytes[i / 8][i % 8]) << shift)
        }))
    }
    fn sign_extended(self, width: usize) -> Self {
        let unused = 32 - width;
        Self(
            self.0.map(|lane| f32::from_bits(((lane.to_bits() << unused) as i32 >> unused) as u32)),
        )
    }
    fn transpose(rows: &mut [Self; LANES]) {
        *rows = from_fn(|i| Self(from_fn(|j| rows[j].0[i])));
    }
}
