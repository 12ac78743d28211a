//! The fast setting's coder: a bitmap of live groups, their widths, and their bits.
//!
//! A group's place follows from two prefix sums, so a GPU gives each group a thread.

use crate::bits;
use crate::groups::Groups;
use crate::lanes::{Lanes, Row};
use bytemuck::cast;

/// The width in bits that each four-bit code stands for.
const WIDTHS: [usize; 16] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 18, 23, 32];

/// The code of the narrowest width that is at least the index.
const CODES: [u8; 33] = {
    let (mut codes, mut width) = ([0; 33], 1);
    while width <= 32 {
        codes[width] = codes[width - 1] + (WIDTHS[codes[width - 1] as usize] < width) as u8;
        width += 1;
    }
    codes
};

/// Codes fill whole 16-bit words, which keeps everything after them aligned.
fn code_bytes(live: &[u8]) -> usize {
    2 * live.iter().map(|bits| bits.count_ones() as usize).sum::<usize>().div_ceil(4)
}

/// The numbers of the live groups, in order.
struct LiveGroups<'a> {
    bitmap: std::slice::Chunks<'a, u8>,
    word: u64,
    word_end: usize,
}

impl<'a> LiveGroups<'a> {
    fn new(bitmap: &'a [u8]) -> Self {
        Self { bitmap: bitmap.chunks(8), word: 0, word_end: 0 }
    }
}

impl Iterator for LiveGroups<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.word == 0 {
            self.word = bits::word_at(self.bitmap.next()?, 0);
            self.word_end += 64;
        }
        let group = self.word_end - 64 + self.word.trailing_zeros() as usize;
        self.word &= self.word - 1;
        Some(group)
    }
}

#[inline(always)]
pub fn encode<L: Lanes>(rows: &[Row], groups: &Groups, out: &mut Vec<u8>) {
    let quarters: &[[f32; 4]] = bytemuck::cast_slice(rows);
    out.extend_from_slice(&groups.live);
    let codes_at = out.len();
    out.resize(codes_at + code_bytes(&groups.live), 0);
    for (rank, group) in LiveGroups::new(&groups.live).enumerate() {
        let first = 4 * groups.first_rows[group / 4] + group % 4;
        let mut values = [[0.0; 4]; 4];
        for i in 0..4 {
            values[i] = quarters[first + 4 * groups.row_offsets[i]];
        }
        let integers = L::load(&cast(values)).round_to_integer_bits();
        let code = CODES[integers.integer_width()];
        out[codes_at + rank / 2] |= code << (rank % 2 * 4);
        bits::pack(integers, WIDTHS[usize::from(code)], out);
    }
}

/// Decodes into `rows`, which must be zero. None if the bytes are not exactly one block.
#[inline(always)]
pub fn decode<L: Lanes>(bytes: &[u8], groups: &Groups, rows: &mut [Row]) -> Option<()> {
    let quarters: &mut [[f32; 4]] = bytemuck::cast_slice_mut(rows);
    let (live, rest) = bytes.split_at_checked(groups.live.len())?;
    let (codes, packed) = rest.split_at_checked(code_bytes(live))?;
    let mut at = 0;
    for (rank, group) in LiveGroups::new(live).enumerate() {
        let width = WIDTHS[usize::from(codes[rank / 2] >> (rank % 2 * 4) & 15)];
        let values: [[f32; 4]; 4] =
            cast(bits::unpack::<L>(packed, at, width).integer_bits_to_float().row());
        let first = 4 * groups.first_rows[group / 4] + group % 4;
        for i in 0..4 {
            quarters[first + 4 * groups.row_offsets[i]] = values[i];
        }
        at += 2 * width;
    }
    (at == packed.len()).then_some(())
}
