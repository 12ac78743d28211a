//! The small setting's coder: each coefficient's size is entropy coded, in a context given by the
//! sizes of its coded neighbours. Signs and low bits are nearly random, and are stored as they are.

use crate::bits::{BitReader, BitWriter};
use crate::lanes::LANES;
use crate::rans::{self, CONTEXTS, Symbol, TOKENS};

/// Extents on three axes, and the strides of the first two in runs.
type Layout = ([usize; 3], [usize; 2]);
/// Where all its neighbours are zero, one flag can stand for a run of zeros.
type Run<T> = [T; LANES];

const RUN_CONTEXT: usize = CONTEXTS - 1;
/// The cap on a size, which keeps a weighted sum of neighbours within sixteen bits.
const LARGEST_SIZE: u32 = 4095;

/// The direction of coding.
trait Coder {
    fn is_zero(&mut self, values: &Run<i32>) -> bool;

    /// Codes the first `count` values. `known` sums their neighbours in earlier rows. `sizes` starts
    /// with the two sizes before the run, and gets the run's: magnitudes without their low bits.
    fn code(
        &mut self,
        values: &mut Run<i32>,
        count: usize,
        known: &Run<u16>,
        sizes: &mut [u16; LANES + 2],
    );
}

/// About three contexts for each doubling: the bits of a float are nearly its logarithm.
#[inline(always)]
const fn context_of(neighbours: u16) -> u16 {
    let logarithm = (neighbours as f32 + 2.0).to_bits() - 2f32.to_bits();
    ((3 * logarithm) >> 23) as u16
}

#[inline(always)]
fn run_at(sizes: &[u16], at: usize) -> &Run<u16> {
    &sizes[at..at + LANES].as_chunks().0[0]
}

#[inline(always)]
fn walk(
    coder: &mut impl Coder,
    values: &mut [Run<i32>],
    ([planes, rows, columns], strides): Layout,
) {
    // The sizes in this plane and the one before, inside a border of zeros.
    let pitch = strides[1] * LANES + 2;
    let (mut here, mut before) = (vec![0u16; (rows + 4) * pitch], vec![0u16; (rows + 4) * pitch]);
    for plane in 0..planes {
        for row in 0..rows {
            for run in 0..strides[1] {
                let at = (row + 2) * pitch + 2 + run * LANES;
                let (above, below) = (at - pitch, at + pitch);
                let mut known = [0; LANES];
                for at in [above, above, above - 1, above + 1, above - pitch] {
                    add(&mut known, run_at(&here, at));
                }
                if plane > 0 {
                    for at in [at, at, at - 1, at + 1, above, below] {
                        add(&mut known, run_at(&before, at));
                    }
                }
                let values = &mut values[plane * strides[0] + row * strides[1] + run];
                let sizes: &mut [u16; LANES + 2] = &mut here[at - 2..].as_chunks_mut().0[0];
                sizes[2..].fill(0);
                let is_quiet = known == [0; LANES] && sizes[0] | sizes[1] == 0;
                if !(is_quiet && coder.is_zero(values)) {
                    coder.code(values, LANES.min(columns - run * LANES), &known, sizes);
                }
            }
        }
        std::mem::swap(&mut here, &mut before);
    }
}

#[inline(always)]
fn add(sums: &mut Run<u16>, sizes: &Run<u16>) {
    for i in 0..LANES {
        sums[i] += sizes[i];
    }
}

struct Writer {
    symbols: Vec<Symbol>,
    plain_bits: BitWriter,
}

impl Coder for Writer {
    #[inline(always)]
    fn is_zero(&mut self, values: &Run<i32>) -> bool {
        let is_zero = values.iter().fold(0, |any, value| any | value) == 0;
        self.symbols.push((RUN_CONTEXT * TOKENS) as Symbol + Symbol::from(!is_zero));
        is_zero
    }

    /// All sizes are known here, so each step runs on the whole run at once. Its padding is zero.
    #[inline(always)]
    fn code(
        &mut self,
        values: &mut Run<i32>,
        count: usize,
        known: &Run<u16>,
        sizes: &mut [u16; LANES + 2],
    ) {
        let (mut symbols, mut plain, mut plain_widths) = ([0; LANES], [0; LANES], [0; LANES]);
        for i in 0..LANES {
            // A magnitude below 8 is its own token; above, the token holds its length and top
            // three bits. It came from a float, so it converts back exactly.
            let magnitude = values[i].unsigned_abs();
            let low_bits = ((values[i].wrapping_abs().max(4) as f32).to_bits() >> 23) - 129;
            let top = magnitude >> low_bits;
            symbols[i] = (top + 4 * low_bits) as Symbol;
            sizes[i + 2] = (top << low_bits).min(LARGEST_SIZE) as u16;
            plain[i] = (magnitude - (top << low_bits)) << 1 | u32::from(values[i] < 0);
            plain_widths[i] = low_bits + u32::from(magnitude > 0);
        }
        for i in 0..LANES {
            symbols[i] += context_of(known[i] + sizes[i] + 2 * sizes[i + 1]) * TOKENS as Symbol;
        }
        let end = self.symbols.len() + count;
        self.symbols.extend_from_slice(&symbols);
        self.symbols.truncate(end);
        if plain_widths.iter().sum::<u32>() <= 32 {
            let (mut joined, mut width) = (0u64, 0);
            for i in 0..LANES {
                joined |= u64::from(plain[i]) << width;
                width += plain_widths[i];
            }
            self.plain_bits.write(joined as u32, width);
        } else {
            for i in 0..LANES {
                self.plain_bits.write(plain[i], plain_widths[i]);
            }
        }
    }
}

struct Reader<'a> {
    symbols: rans::Decoder<'a>,
    plain_bits: BitReader<'a>,
}

/// Looking a context up is quicker than computing it, and each one waits for the last token.
static CONTEXT_OF_SUM: [u8; 1 << 16] = {
    let (mut contexts, mut sum) = ([0; 1 << 16], 0);
    while sum < contexts.len() {
        contexts[sum] = context_of(sum as u16) as u8;
        sum += 1;
    }
    contexts
};

/// The size that each token stands for.
const SIZES: [u16; 256] = {
    let (mut sizes, mut token) = ([0; 256], 0);
    while token < TOKENS as u32 {
        let size = top_of(token);
        sizes[token as usize] = if size < LARGEST_SIZE { size } else { LARGEST_SIZE } as u16;
        token += 1;
    }
    sizes
};

#[inline(always)]
const fn low_bits_of(token: u32) -> u32 {
    (token / 4).saturating_sub(1)
}

#[inline(always)]
const fn top_of(token: u32) -> u32 {
    (token - 4 * low_bits_of(token)) << low_bits_of(token)
}

impl Coder for Reader<'_> {
    #[inline(always)]
    fn is_zero(&mut self, _: &Run<i32>) -> bool {
        self.symbols.token(RUN_CONTEXT) == 0
    }

    #[inline(always)]
    fn code(
        &mut self,
        values: &mut Run<i32>,
        count: usize,
        known: &Run<u16>,
        sizes: &mut [u16; LANES + 2],
    ) {
        let (mut far_left, mut left) = (sizes[0], sizes[1]);
        for i in 0..count.min(LANES) {
            let context = CONTEXT_OF_SUM[usize::from(known[i] + far_left + 2 * left)];
            let token = self.symbols.token(context.into());
            (far_left, left) = (left, SIZES[usize::from(token)]);
            sizes[i + 2] = left;
            let token = u32::from(token);
            let plain = self.plain_bits.read(low_bits_of(token) + u32::from(token > 0));
            let sign = -((plain & 1) as i32);
            values[i] = ((top_of(token) | plain >> 1) as i32 ^ sign).wrapping_sub(sign);
        }
    }
}

#[inline(always)]
pub fn encode(values: &mut [Run<i32>], layout: Layout, out: &mut Vec<u8>) {
    let mut writer = Writer {
        symbols: Vec::with_capacity(values.len() * (LANES + 1)),
        plain_bits: BitWriter::default(),
    };
    walk(&mut writer, values, layout);
    let plain = writer.plain_bits.finish();
    out.extend((plain.len() as u32).to_le_bytes());
    out.extend(plain);
    rans::encode(&mut writer.symbols, out);
}

/// Decodes into `values`, which must be zero. None if the bytes are not exactly one block.
#[inline(always)]
pub fn decode(bytes: &[u8], layout: Layout, values: &mut [Run<i32>]) -> Option<()> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (plain, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let mut reader =
        Reader { symbols: rans::Decoder::new(rest)?, plain_bits: BitReader::new(plain) };
    walk(&mut reader, values, layout);
    (reader.symbols.is_finished() && reader.plain_bits.bytes_read() == plain.len()).then_some(())
}
