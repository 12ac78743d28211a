//! Integers packed into bytes, least significant bit first.

use crate::lanes::Lanes;

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const EACH_U16: u64 = 0x0001_0001_0001_0001;
const EACH_U32: u64 = 0x0000_0001_0000_0001;

/// Appends 2 × `width` bytes: the low eight bits of every lane, then the next eight, and so on.
#[inline(always)]
pub fn pack<L: Lanes>(integers: L, width: usize, out: &mut Vec<u8>) {
    let mut shift = 0;
    while shift < width {
        let bits = (width - shift).min(8);
        let [low, high] = integers.bytes_at(shift);
        let start = out.len();
        out.extend_from_slice(&[0; 16]);
        out[start..start + 8].copy_from_slice(&squeeze(low, bits).to_le_bytes());
        out[start + bits..][..8].copy_from_slice(&squeeze(high, bits).to_le_bytes());
        out.truncate(start + 2 * bits);
        shift += 8;
    }
}

/// Reads what `pack` wrote at `at`, for a width from 1 to 32. Bytes past the end read as zero.
#[inline(always)]
pub fn unpack<L: Lanes>(bytes: &[u8], at: usize, width: usize) -> L {
    let mut integers = L::splat(0.0).with_bytes_at(0, spread_both(bytes, at, width.min(8)));
    let mut shift = 8;
    while shift < width {
        let slice = spread_both(bytes, at + 2 * shift, (width - shift).min(8));
        integers = integers.with_bytes_at(shift, slice);
        shift += 8;
    }
    integers.sign_extended(width)
}

#[inline(always)]
fn spread_both(bytes: &[u8], at: usize, bits: usize) -> [u64; 2] {
    [spread(word_at(bytes, at), bits), spread(word_at(bytes, at + bits), bits)]
}

/// Closes the gaps between the low `bits` bits of eight bytes.
#[inline(always)]
fn squeeze(word: u64, bits: usize) -> u64 {
    let word = word & (EACH_BYTE * ((1 << bits) - 1));
    let word = word & (EACH_U16 * 0xff) | (word >> 8 & (EACH_U16 * 0xff)) << bits;
    let word = word & (EACH_U32 * 0xffff) | (word >> 16 & (EACH_U32 * 0xffff)) << (2 * bits);
    word & 0xffff_ffff | (word >> 32) << (4 * bits)
}

#[inline(always)]
fn spread(word: u64, bits: usize) -> u64 {
    let mask = (1 << (4 * bits)) - 1;
    let word = word & mask | (word >> (4 * bits) & mask) << 32;
    let mask = EACH_U32 * ((1 << (2 * bits)) - 1);
    let word = word & mask | (word >> (2 * bits) & mask) << 16;
    let mask = EACH_U16 * ((1 << bits) - 1);
    word & mask | (word >> bits & mask) << 8
}

#[inline(always)]
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn near_the_end(bytes: &[u8], at: usize) -> u64 {
        bytes.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    match bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => near_the_end(bytes, at),
    }
}

#[derive(Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    pending: u64,
    pending_bits: u32,
}

impl BitWriter {
    /// `value` must fit in `bits`, which is at most 32.
    #[inline(always)]
    pub fn write(&mut self, value: u32, bits: u32) {
        self.pending |= u64::from(value) << self.pending_bits;
        self.pending_bits += bits;
        if self.pending_bits >= 32 {
            self.bytes.extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_bits -= 32;
        }
    }

    /// Elias gamma code of `value + 1`: short for small values.
    pub fn write_small(&mut self, value: u8) {
        let number = u32::from(value) + 1;
        let bits = number.ilog2();
        self.write(1 << bits, bits + 1);
        self.write(number - (1 << bits), bits);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.extend(&self.pending.to_le_bytes()[..self.pending_bits.div_ceil(8) as usize]);
        self.bytes
    }
}

/// Bits past the end read as zero.
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline(always)]
    pub fn read(&mut self, bits: u32) -> u32 {
        let word = word_at(self.bytes, self.position / 8) >> (self.position % 8);
        self.position += bits as usize;
        (word & ((1 << bits) - 1)) as u32
    }

    pub fn read_small(&mut self) -> Option<u8> {
        let bits = (0..=8).find(|_| self.read(1) == 1)?;
        u8::try_from((1 << bits) + self.read(bits) - 1).ok()
    }

    pub fn bytes_read(&self) -> usize {
        self.position.div_ceil(8)
    }
}
