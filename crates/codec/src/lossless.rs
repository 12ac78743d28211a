//! The lossless coder: differences of bit patterns, packed sixteen at a time.
//!
//! The sign is moved to the lowest bit, so that a zero crossing is a small difference too.

use crate::bits;

#[inline(always)]
pub fn encode(samples: &[f32], out: &mut Vec<u8>) {
    let mut previous = 0;
    for run in samples.chunks(16) {
        let mut keys = [previous; 17];
        match run.first_chunk::<16>() {
            Some(run) => keys[1..].copy_from_slice(&run.map(key)),
            None => keys[1..].copy_from_slice(&std::array::from_fn::<_, 16, _>(|i| {
                key(run[i.min(run.len() - 1)])
            })),
        }
        let mut differences = [0; 16];
        for i in 0..16 {
            differences[i] = keys[i + 1].wrapping_sub(keys[i]);
        }
        let width = if differences == [0; 16] { 0 } else { bits::width(&differences) };
        out.push(width as u8);
        bits::pack(&differences, width, out);
        previous = keys[16];
    }
}

/// None if the bytes are not exactly these samples.
#[inline(always)]
pub fn decode(bytes: &[u8], samples: &mut [f32]) -> Option<()> {
    let (mut at, mut key) = (0, 0u32);
    for run in samples.chunks_mut(16) {
        let width = usize::from(*bytes.get(at)?);
        let differences = match width {
            0 => [0; 16],
            1..=32 => bits::unpack(bytes, at + 1, width),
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

#[inline(always)]
fn key(sample: f32) -> i32 {
    sample.to_bits().rotate_left(1) as i32
}
