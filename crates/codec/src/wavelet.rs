//! The CDF 9/7 wavelet by lifting (Daubechies and Sweldens, 1998), on sixteen lines at once.
//!
//! A line has any length and is mirrored about its end samples. Its coefficients are in band order,
//! with the coarsest first. The four lifting steps of a level share one sweep.

use crate::lanes::{Lanes, Row};

const FIRST_PREDICT: f32 = -1.586_134_3;
const FIRST_UPDATE: f32 = -0.052_980_117;
const SECOND_PREDICT: f32 = 0.882_911_1;
const SECOND_UPDATE: f32 = 0.443_506_87;
/// The bands' gains make the transform nearly orthonormal, so that one quantiser step suits all.
const LOW_GAIN: f32 = 1.149_604_4;
const HIGH_GAIN: f32 = 0.869_864_46;

/// Lines that take every `stride`-th row. A transform needs `length + levels` rows of scratch.
#[derive(Clone, Copy, PartialEq)]
pub struct Line {
    pub length: usize,
    pub stride: usize,
    pub levels: usize,
}

impl Line {
    /// How many samples enter `level`.
    #[inline(always)]
    fn length_at(self, level: usize) -> usize {
        ((self.length - 1) >> level) + 1
    }

    /// Levels end when one sample is left.
    #[inline(always)]
    fn useful_levels(self) -> usize {
        self.levels.min((usize::BITS - (self.length - 1).leading_zeros()) as usize)
    }

    #[inline(always)]
    pub fn forward<L: Lanes>(self, samples: &[Row], bands: &mut [Row], mut scratch: &mut [Row]) {
        let (mut source, mut stride) = (samples, self.stride);
        for level in 0..self.useful_levels() {
            let (lows, rest) = scratch.split_at_mut(self.length_at(level + 1));
            let highs = &mut bands[lows.len() * self.stride..];
            split::<L>(self.length_at(level), (source, stride), lows, (highs, self.stride));
            (source, stride, scratch) = (lows, 1, rest);
        }
        for i in 0..self.length_at(self.useful_levels()) {
            bands[i * self.stride] = L::load(&source[i * stride]).row();
        }
    }

    #[inline(always)]
    pub fn inverse<L: Lanes>(self, bands: &[Row], samples: &mut [Row], mut scratch: &mut [Row]) {
        if self.length == 1 {
            samples[0] = bands[0];
            return;
        }
        let mut lows = (bands, self.stride);
        for level in (1..self.useful_levels()).rev() {
            let (merged, rest) = scratch.split_at_mut(self.length_at(level));
            let highs = (&bands[self.length_at(level + 1) * self.stride..], self.stride);
            merge::<L>(self.length_at(level), lows, highs, (merged, 1));
            (lows, scratch) = ((&*merged, 1), rest);
        }
        let highs = (&bands[self.length_at(1) * self.stride..], self.stride);
        merge::<L>(self.length, lows, highs, (samples, self.stride));
    }
}

#[inline(always)]
fn lifted<L: Lanes>(centre: L, weight: f32, before: L, after: L) -> L {
    before.add(after).mul_add(L::splat(weight), centre)
}

#[inline(always)]
fn scaled<L: Lanes>(value: L, gain: f32) -> L {
    value.mul(L::splat(gain))
}

/// One level, on at least two samples. The second pair of steps trails the first by one position.
#[inline(always)]
fn split<L: Lanes>(
    length: usize,
    (samples, stride): (&[Row], usize),
    lows: &mut [Row],
    (highs, high_stride): (&mut [Row], usize),
) {
    let first = L::load(&samples[0]);
    let mut even = if length > 2 { L::load(&samples[2 * stride]) } else { first };
    let mut rough_high = lifted(L::load(&samples[stride]), FIRST_PREDICT, first, even);
    let mut rough_low = lifted(first, FIRST_UPDATE, rough_high, rough_high);
    let mut earlier_high = rough_high;
    for i in 0..length / 2 {
        let (mut next_high, mut next_low) = (rough_high, rough_low);
        if 2 * i + 4 < length {
            let later_even = L::load(&samples[(2 * i + 4) * stride]);
            next_high =
                lifted(L::load(&samples[(2 * i + 3) * stride]), FIRST_PREDICT, even, later_even);
            next_low = lifted(even, FIRST_UPDATE, rough_high, next_high);
            even = later_even;
        } else if 2 * i + 2 < length {
            if 2 * i + 3 < length {
                next_high =
                    lifted(L::load(&samples[(2 * i + 3) * stride]), FIRST_PREDICT, even, even);
            }
            next_low = lifted(even, FIRST_UPDATE, rough_high, next_high);
        }
        let high = lifted(rough_high, SECOND_PREDICT, rough_low, next_low);
        if i == 0 {
            earlier_high = high;
        }
        lows[i] = scaled(lifted(rough_low, SECOND_UPDATE, earlier_high, high), LOW_GAIN).row();
        highs[i * high_stride] = scaled(high, HIGH_GAIN).row();
        (rough_high, rough_low, earlier_high) = (next_high, next_low, high);
    }
    if length % 2 == 1 {
        let low = lifted(rough_low, SECOND_UPDATE, earlier_high, earlier_high);
        lows[length / 2] = scaled(low, LOW_GAIN).row();
    }
}

/// Undoes `split`. Even sample 2i is known one turn before odd sample 2i + 1.
#[inline(always)]
fn merge<L: Lanes>(
    length: usize,
    (lows, low_stride): (&[Row], usize),
    (highs, high_stride): (&[Row], usize),
    (samples, stride): (&mut [Row], usize),
) {
    let mut high = scaled(L::load(&highs[0]), LOW_GAIN);
    let mut rough_low = lifted(scaled(L::load(&lows[0]), HIGH_GAIN), -SECOND_UPDATE, high, high);
    let (mut earlier_rough_high, mut earlier_even) = (high, high);
    for i in 0..length / 2 {
        let (mut next_high, mut next_low) = (high, rough_low);
        if 2 * i + 2 < length {
            if 2 * i + 3 < length {
                next_high = scaled(L::load(&highs[(i + 1) * high_stride]), LOW_GAIN);
            }
            let low = scaled(L::load(&lows[(i + 1) * low_stride]), HIGH_GAIN);
            next_low = lifted(low, -SECOND_UPDATE, high, next_high);
        }
        let rough_high = lifted(high, -SECOND_PREDICT, rough_low, next_low);
        let even;
        if i == 0 {
            even = lifted(rough_low, -FIRST_UPDATE, rough_high, rough_high);
        } else {
            even = lifted(rough_low, -FIRST_UPDATE, earlier_rough_high, rough_high);
            samples[(2 * i - 1) * stride] =
                lifted(earlier_rough_high, -FIRST_PREDICT, earlier_even, even).row();
        }
        samples[2 * i * stride] = even.row();
        (high, rough_low, earlier_rough_high, earlier_even) =
            (next_high, next_low, rough_high, even);
    }
    let mut even = earlier_even;
    if length % 2 == 1 {
        even = lifted(rough_low, -FIRST_UPDATE, earlier_rough_high, earlier_rough_high);
        samples[(length - 1) * stride] = even.row();
    }
    samples[(length / 2 * 2 - 1) * stride] =
        lifted(earlier_rough_high, -FIRST_PREDICT, earlier_even, even).row();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::{LANES, Portable};

    /// One level as a convolution with the taps of Cohen, Daubechies and Feauveau.
    fn filtered(samples: &[f32]) -> Vec<f32> {
        let low = [0.852_699, 0.377_403, -0.110_624, -0.023_849, 0.037_828];
        let high = [0.788_486, -0.418_092, -0.040_689, 0.064_539, 0.0];
        let period = 2 * samples.len() as isize - 2;
        let mirrored =
            |at: isize| samples[at.rem_euclid(period).min((-at).rem_euclid(period)) as usize];
        let output = |at: usize| {
            let taps = [low, high][at % 2];
            (-4..=4isize).map(|lag| taps[lag.unsigned_abs()] * mirrored(at as isize + lag)).sum()
        };
        (0..samples.len()).step_by(2).chain((1..samples.len()).step_by(2)).map(output).collect()
    }

    #[test]
    fn lifting_equals_the_published_filters_and_is_undone() {
        for length in 1..40 {
            let line = Line { length, stride: 1, levels: 3 };
            let mut expected: Vec<f32> = (0..length).map(|i| ((i * i) as f32).cos()).collect();
            let samples: Vec<Row> = expected.iter().map(|&sample| [sample; LANES]).collect();
            for count in (0..3).map(|level| length.div_ceil(1 << level)).filter(|&count| count > 1)
            {
                let bands = filtered(&expected[..count]);
                expected[..count].copy_from_slice(&bands);
            }
            let (mut bands, mut back) = (vec![[0.0; LANES]; length], vec![[0.0; LANES]; length]);
            let mut scratch = vec![[0.0; LANES]; length + line.levels];
            line.forward::<Portable>(&samples, &mut bands, &mut scratch);
            line.inverse::<Portable>(&bands, &mut back, &mut scratch);
            for i in 0..length {
                assert!((bands[i][0] - expected[i]).abs() < 2e-5, "{i} of {length}");
                assert!((back[i][0] - samples[i][0]).abs() < 3e-6, "{i} of {length}");
            }
        }
    }
}
