//! The CDF 9/7 wavelet by lifting, on sixteen lines at once.
//!
//! A line has any length and is mirrored about its end samples. Each level works in place on every
//! 2ˡᵉᵛᵉˡ-th sample; `bands` then says where each coefficient belongs and how it is scaled.

use crate::lanes::{Lanes, Row};

/// The weights of predict and update, in the two rounds of a level.
const ROUNDS: [[f32; 2]; 2] = [[-1.586_134_3, -0.052_980_117], [0.882_911_1, 0.443_506_87]];
/// Makes the transform nearly orthonormal, so that one quantiser step suits every band.
const GAIN: f64 = 1.149_604_398_860_241;

/// What becomes of one sample of a lifted line.
#[derive(Clone, Copy)]
pub struct Coefficient {
    /// Its position when bands are in order, with the coarsest first.
    pub place: usize,
    pub forward_gain: f32,
    pub inverse_gain: f32,
}

pub fn bands(length: usize, most_levels: usize) -> Vec<Coefficient> {
    let levels = most_levels.min(length.next_power_of_two().ilog2() as usize);
    let coefficient = |index: usize| {
        let level = (index.trailing_zeros() as usize).min(levels);
        let (place, power) = if level == levels {
            (index >> levels, levels as i32)
        } else {
            (length.div_ceil(2 << level) + (index >> (level + 1)), level as i32 - 1)
        };
        let gain = (0..=power).fold(1.0 / GAIN, |gain, _| gain * GAIN);
        Coefficient { place, forward_gain: gain as f32, inverse_gain: (1.0 / gain) as f32 }
    };
    (0..length).map(coefficient).collect()
}

#[inline(always)]
pub fn lift<L: Lanes>(line: &mut [Row], levels: usize) {
    for level in 0..levels {
        if line.len() > 1 << level {
            lift_round::<L>(line, 1 << level, ROUNDS[0]);
            lift_round::<L>(line, 1 << level, ROUNDS[1]);
        }
    }
}

#[inline(always)]
pub fn unlift<L: Lanes>(line: &mut [Row], levels: usize) {
    for level in (0..levels).rev() {
        if line.len() > 1 << level {
            unlift_round::<L>(line, 1 << level, ROUNDS[1]);
            unlift_round::<L>(line, 1 << level, ROUNDS[0]);
        }
    }
}

/// Predicts odd samples from even ones, and updates even ones from the result, in one sweep.
#[inline(always)]
fn lift_round<L: Lanes>(line: &mut [Row], stride: usize, [predict, update]: [f32; 2]) {
    let (predict, update) = (L::splat(predict), L::splat(update));
    let (mut even, mut earlier_odd) = (L::load(&line[0]), L::splat(0.0));
    let mut at = 0;
    while at + stride < line.len() {
        let next = at + 2 * stride;
        let later_even = if next < line.len() { L::load(&line[next]) } else { even };
        let odd = L::load(&line[at + stride]).add(predict.mul(even.add(later_even)));
        if at == 0 {
            earlier_odd = odd;
        }
        line[at] = even.add(update.mul(earlier_odd.add(odd))).row();
        line[at + stride] = odd.row();
        (even, earlier_odd, at) = (later_even, odd, next);
    }
    if at < line.len() {
        line[at] = even.add(update.mul(earlier_odd.add(earlier_odd))).row();
    }
}

#[inline(always)]
fn unlift_round<L: Lanes>(line: &mut [Row], stride: usize, [predict, update]: [f32; 2]) {
    let (predict, update) = (L::splat(predict), L::splat(update));
    let mut odd = L::load(&line[stride]);
    let mut even = L::load(&line[0]).sub(update.mul(odd.add(odd)));
    line[0] = even.row();
    let mut at = stride;
    while at + stride < line.len() {
        let next = at + 2 * stride;
        let later_odd = if next < line.len() { L::load(&line[next]) } else { odd };
        let later_even = L::load(&line[at + stride]).sub(update.mul(odd.add(later_odd)));
        line[at] = odd.sub(predict.mul(even.add(later_even))).row();
        line[at + stride] = later_even.row();
        (even, odd, at) = (later_even, later_odd, next);
    }
    if at < line.len() {
        line[at] = odd.sub(predict.mul(even.add(even))).row();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::{LANES, Portable};

    #[test]
    fn one_level_applies_the_published_filters() {
        // The taps of Cohen, Daubechies and Feauveau from the centre outwards, with gain √2.
        let low = [0.852_699, 0.377_403, -0.110_624, -0.023_849, 0.037_828];
        let high = [0.788_486, -0.418_092, -0.040_689, 0.064_539];
        for spike in [16, 17] {
            let mut line = vec![[0.0; LANES]; 32];
            line[spike] = [1.0; LANES];
            lift::<Portable>(&mut line, 1);
            for (index, coefficient) in bands(32, 1).iter().enumerate() {
                let taps: &[f32] = if index % 2 == 0 { &low } else { &high };
                let expected = taps.get(index.abs_diff(spike)).unwrap_or(&0.0);
                assert!((line[index][0] * coefficient.forward_gain - expected).abs() < 2e-6);
            }
        }
    }
}
