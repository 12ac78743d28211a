//! Groups of sixteen neighbouring coefficients, which the quantiser keeps or drops together.
//!
//! A group is four neighbouring lanes in each of four rows: 4 × 4 coefficients in z and y of a flat
//! block, or 2 × 2 × 4 in x, z and y of a cube. So four rows hold a run of four groups.

use crate::lanes::{Lanes, Row};

/// The encoder's freedom in rounding coefficients; a decoder need not know of it.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// Magnitudes shrink by this many steps before they are rounded.
    pub bias: f32,
    /// A group is dropped unless it lowers the squared error by more than this.
    pub least_gain: f32,
}

#[derive(Default)]
pub struct Groups {
    /// The first row of each run.
    pub first_rows: Vec<usize>,
    /// The four rows of a run, counted from its first.
    pub row_offsets: [usize; 4],
    /// A bit for each group that holds more than zeros.
    pub live: Vec<u8>,
}

impl Groups {
    /// Lays groups over planes that are `wide` rows across, and returns how many rows they cover.
    pub fn arrange(
        &mut self,
        is_flat: bool,
        planes: usize,
        plane_rows: usize,
        wide: usize,
    ) -> usize {
        let (along_x, along_z) = if is_flat { (1, 4) } else { (2, 2) };
        let rows = planes.next_multiple_of(along_x) * plane_rows;
        self.row_offsets = [0, 1, 2, 3].map(|i| i / along_z * plane_rows + i % along_z * wide);
        self.first_rows.clear();
        for x in (0..rows).step_by(along_x * plane_rows) {
            for first in (x..x + plane_rows).step_by(along_z * wide) {
                self.first_rows.extend(first..first + wide);
            }
        }
        self.live.resize(self.first_rows.len() / 2, 0);
        rows
    }

    /// Rounds the coefficients, marks the live groups, and tells whether there are any.
    #[inline(always)]
    pub fn quantise<L: Lanes>(&mut self, rows: &mut [Row], rounding: Rounding) -> bool {
        let (bias, negative_bias) = (L::splat(rounding.bias), L::splat(-rounding.bias));
        let (least_gain, offsets) = (L::splat(rounding.least_gain), self.row_offsets);
        for (live, firsts) in self.live.iter_mut().zip(self.first_rows.as_chunks::<2>().0) {
            let mut lanes = 0;
            for (run, first) in firsts.iter().enumerate() {
                let (mut rounded, mut gain) = ([L::splat(0.0); 4], L::splat(0.0));
                for i in 0..4 {
                    let exact = L::load(&rows[first + offsets[i]]);
                    let shrunk = if rounding.bias > 0.0 {
                        exact.sub(exact.max(negative_bias).min(bias))
                    } else {
                        exact
                    };
                    rounded[i] = shrunk.round_to_integer_bits().integer_bits_to_float();
                    gain = rounded[i].mul_add(exact.add(exact).sub(rounded[i]), gain);
                }
                let gain = gain.sums_of_four();
                for i in 0..4 {
                    rows[first + offsets[i]] = rounded[i].keep_above(gain, least_gain).row();
                }
                lanes |= u32::from(gain.bits_above(least_gain)) << (16 * run);
            }
            *live = every_fourth_bit(lanes);
        }
        self.live.iter().any(|&bits| bits != 0)
    }
}

#[inline(always)]
fn every_fourth_bit(bits: u32) -> u8 {
    let bits = bits & 0x1111_1111;
    let bits = (bits | bits >> 3) & 0x0303_0303;
    let bits = bits | bits >> 6;
    (bits & 0xf | bits >> 12 & 0xf0) as u8
}
