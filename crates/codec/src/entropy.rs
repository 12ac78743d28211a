//! The small setting's coder: each coefficient's size is entropy coded, in a context given by the
//! sizes of its coded neighbours. Signs and low bits are nearly random, and are stored as they are.

use crate::bits::{BitReader, BitWriter};
use crate::rans::{self, CONTEXTS, Symbol, TOKENS};

/// Extents on three axes, and the strides of the first two.
type Layout = ([usize; 3], [usize; 2]);

/// Where all neighbours are zero, one flag can stand for this many zeros.
const RUN: usize = 16;
const RUN_CONTEXT: usize = CONTEXTS - 1;
/// Keeps a weighted sum of neighbours within sixteen bits.
const LARGEST_NEIGHBOUR: u32 = 4095;

/// The direction of coding. One walk serves both, so their contexts cannot differ.
trait Coder {
    fn is_zero(&mut self, run: &[i32]) -> bool;
    /// Returns the magnitude without its low bits, so that the next context need not wait for them.
    fn code(&mut self, context: usize, value: &mut i32) -> u32;
}

/// Below 8 a magnitude is its own token; above, the token holds its top three bits and its length.
#[inline(always)]
fn low_bits_of(magnitude: u32) -> u32 {
    (magnitude | 4).ilog2() - 2
}

/// Exact for small sums, then four contexts for each doubling, then two.
const fn context_of(neighbours: u32) -> usize {
    (match neighbours {
        0..8 => neighbours,
        8..32 => (neighbours >> (neighbours.ilog2() - 2)) + 4 * neighbours.ilog2() - 8,
        _ => (neighbours >> (neighbours.ilog2() - 1)) + 2 * neighbours.ilog2() + 4,
    }) as usize
}

const SMALL_SUM_CONTEXTS: [u8; 1024] = {
    let (mut contexts, mut sum) = ([0; 1024], 0);
    while sum < contexts.len() {
        contexts[sum] = context_of(sum as u32) as u8;
        sum += 1;
    }
    contexts
};

#[inline(always)]
fn walk(coder: &mut impl Coder, values: &mut [i32], ([planes, rows, columns], strides): Layout) {
    // Magnitudes of this plane and the one before, inside a border of zeros.
    let pitch = columns + 2;
    let (mut here, mut before) = (vec![0u16; (rows + 3) * pitch], vec![0u16; (rows + 3) * pitch]);
    let mut known = vec![0u16; columns];
    for plane in 0..planes {
        for row in 0..rows {
            let at = (row + 2) * pitch + 1;
            known.fill(0);
            let (above, after) = (at - pitch, at + pitch);
            add_neighbours(&mut known, &here, above, [above - 1, above + 1, above - pitch]);
            if plane > 0 {
                add_neighbours(&mut known, &before, at, [at - 1, at + 1, above, after]);
            }
            let values = &mut values[plane * strides[0] + row * strides[1]..][..columns];
            let runs = values
                .chunks_mut(RUN)
                .zip(known.chunks(RUN))
                .zip(here[at..at + columns].chunks_mut(RUN));
            let (mut left, mut far_left) = (0, 0);
            for ((values, known), magnitudes) in runs {
                let quiet = left | far_left == 0 && known.iter().fold(0, |any, sum| any | sum) == 0;
                if quiet && coder.is_zero(values) {
                    magnitudes.fill(0);
                    continue;
                }
                for ((value, &known), magnitude) in values.iter_mut().zip(known).zip(magnitudes) {
                    let sum = u32::from(known) + far_left + 2 * left;
                    let context = match SMALL_SUM_CONTEXTS.get(sum as usize) {
                        Some(&context) => context.into(),
                        None => context_of(sum),
                    };
                    (far_left, left) = (left, coder.code(context, value).min(LARGEST_NEIGHBOUR));
                    *magnitude = left as u16;
                }
            }
        }
        std::mem::swap(&mut here, &mut before);
    }
}

/// Adds the magnitudes that start at `nearest` twice, and those that start at `others` once.
#[inline(always)]
fn add_neighbours<const N: usize>(
    sums: &mut [u16],
    plane: &[u16],
    nearest: usize,
    others: [usize; N],
) {
    let count = sums.len();
    let (nearest, others) = (&plane[nearest..][..count], others.map(|at| &plane[at..][..count]));
    for i in 0..count {
        sums[i] += 2 * nearest[i] + others.iter().map(|other| other[i]).sum::<u16>();
    }
}

struct Writer {
    symbols: Vec<Symbol>,
    plain_bits: BitWriter,
}

impl Coder for Writer {
    #[inline(always)]
    fn is_zero(&mut self, run: &[i32]) -> bool {
        let is_zero = run.iter().fold(0, |any, value| any | value) == 0;
        self.symbols.push((RUN_CONTEXT * TOKENS) as Symbol + Symbol::from(!is_zero));
        is_zero
    }

    #[inline(always)]
    fn code(&mut self, context: usize, value: &mut i32) -> u32 {
        let magnitude = value.unsigned_abs();
        let low_bits = low_bits_of(magnitude);
        self.symbols.push(
            (context * TOKENS) as Symbol + ((magnitude >> low_bits) + 4 * low_bits) as Symbol,
        );
        let plain = (magnitude & ((1 << low_bits) - 1)) << 1 | u32::from(*value < 0);
        self.plain_bits.write(plain, low_bits + u32::from(magnitude > 0));
        magnitude >> low_bits << low_bits
    }
}

struct Reader<'a> {
    symbols: rans::Decoder<'a>,
    plain_bits: BitReader<'a>,
}

impl Coder for Reader<'_> {
    #[inline(always)]
    fn is_zero(&mut self, _: &[i32]) -> bool {
        self.symbols.token(RUN_CONTEXT) == 0
    }

    #[inline(always)]
    fn code(&mut self, context: usize, value: &mut i32) -> u32 {
        let token = u32::from(self.symbols.token(context));
        let low_bits = (token / 4).saturating_sub(1);
        let plain = self.plain_bits.read(low_bits + u32::from(token > 0));
        let top = (token - 4 * low_bits) << low_bits;
        let sign = -((plain & 1) as i32);
        *value = ((top | plain >> 1) as i32 ^ sign).wrapping_sub(sign);
        top
    }
}

#[inline(always)]
pub fn encode(values: &mut [i32], layout: Layout, out: &mut Vec<u8>) {
    let symbols = Vec::with_capacity(values.len());
    let mut writer = Writer { symbols, plain_bits: BitWriter::default() };
    walk(&mut writer, values, layout);
    let plain = writer.plain_bits.finish();
    out.extend((plain.len() as u32).to_le_bytes());
    out.extend(plain);
    rans::encode(&writer.symbols, out);
}

/// None if the bytes are not exactly one block. `values` must be zero.
#[inline(always)]
pub fn decode(bytes: &[u8], layout: Layout, values: &mut [i32]) -> Option<()> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (plain, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let mut reader =
        Reader { symbols: rans::Decoder::new(rest)?, plain_bits: BitReader::new(plain) };
    walk(&mut reader, values, layout);
    (reader.symbols.is_finished() && reader.plain_bits.bytes_read() == plain.len()).then_some(())
}
