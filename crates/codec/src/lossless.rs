//! The lossless coder: differences of bit patterns, packed sixteen at a time.
//!
//! The sign is moved to the lowest bit, so that a zero crossing is a small difference too.

use crate::bits;
use crate::lanes::{LANES, Lanes};
use bytemuck::cast;

/// Leaves the differences in `samples`.
#[inline(always)]
pub fn encode<L: Lanes>(samples: &mut [f32], out: &mut Vec<u8>) {
    let mut previous = 0;
    for sample in samples.iter_mut() {
        let key = sample.to_bits().rotate_left(1);
        *sample = f32::from_bits(key.wrapping_sub(previous));
        previous = key;
    }
    for run in samples.chunks(LANES) {
        let differences = L::load_start(run);
        let mut width = differences.integer_width();
        if width == 1 && differences.bytes_at(0) == [0; 2] {
            width = 0;
        }
        out.push(width as u8);
        bits::pack(differences, width, out);
    }
}

/// Undoes [`encode`]. None if the bytes are not exactly these samples.
#[inline(always)]
pub fn decode<L: Lanes>(bytes: &[u8], samples: &mut [f32]) -> Option<()> {
    let (mut at, mut key) = (0, 0u32);
    for run in samples.chunks_mut(LANES) {
        let width = usize::from(*bytes.get(at)?);
        let differences: [i32; LANES] = match width {
            0 => [0; LANES],
            1..=32 => cast(bits::unpack::<L>(bytes, at + 1, width).row()),
            _ => return None,
        };
        for (sample, difference) in run.iter_mut().zip(differences) {
            key = key.wrapping_add_signed(difference);
            *sample = f32::from_bits(key.rotate_right(1));
        }
        at += 1 + 2 * width;
    }
    (at == bytes.len()).then_some(())
}
