//! Evens out a trace's amplitudes for the picture: gain, then AGC, then balance.

use crate::geometry::Axis;
use anyhow::{Result, ensure};
use serde::Deserialize;

const MOST_GAIN_POWER: f64 = 4.0;
/// Samples this far below a trace's peak are numerical noise, which AGC must not bring up.
const DEAD_SHARE: f64 = 1e-7;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Scaling {
    /// Samples are multiplied by their time, or their depth below the top, to this power.
    pub gain: f64,
    /// The length of the window, in the vertical axis's unit; zero is none.
    agc: f64,
    /// Scales each trace to a root mean square of 1.
    balance: bool,
}

impl Scaling {
    pub fn check(&self) -> Result<()> {
        let powers = 0.0..=MOST_GAIN_POWER;
        ensure!(powers.contains(&self.gain), "the gain's power is from 0 to {MOST_GAIN_POWER}");
        ensure!(self.agc >= 0.0 && self.agc.is_finite(), "the AGC window needs a length");
        Ok(())
    }

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// `trace` is whole, and its first sample is at `first` on `axis`. Zeros stay zero, and values
    /// that are not finite stay so.
    pub fn apply(&self, trace: &mut [f32], axis: &Axis, first: f64) {
        let gained = |(&value, index): (&f32, u32)| {
            f64::from(value) * (first + f64::from(index) * axis.step).abs().powf(self.gain)
        };
        let mut values: Vec<f64> = trace.iter().zip(0..).map(gained).collect();
        if self.agc > 0.0 {
            let reach = (self.agc / axis.step.abs() / 2.0).round() as usize;
            control_gain(&mut values, reach.clamp(1, trace.len()));
        }
        let live = values.iter().filter(|value| self.balance && value.is_normal());
        let energy: f64 = live.clone().map(|value| value * value).sum();
        let scale = if energy > 0.0 { (live.count() as f64 / energy).sqrt() } else { 1.0 };
        trace.iter_mut().zip(values).for_each(|(to, value)| *to = (value * scale) as f32);
    }
}

/// Divides each sample by the root mean square of the live ones within `reach` of it.
fn control_gain(values: &mut [f64], reach: usize) {
    let sizes = values.iter().map(|value| if value.is_finite() { value.abs() } else { 0.0 });
    let dead = DEAD_SHARE * sizes.clone().fold(0.0, f64::max);
    let live = sizes.map(|size| if size > dead { size } else { 0.0 });
    let energies = window_sums(live.clone().map(|size| size * size), reach);
    let counts = window_sums(live.map(|size| f64::from(size > 0.0)), reach);
    for (value, (energy, count)) in values.iter_mut().zip(energies.zip(counts)) {
        if value.is_finite() {
            *value = if value.abs() > dead { *value * (count / energy).sqrt() } else { 0.0 };
        }
    }
}

/// Sums over sliding windows, each as the end of one block and the start of the next. A running sum
/// would lose weak samples in the rounding of strong ones that have left it.
fn window_sums(
    terms: impl Iterator<Item = f64>,
    reach: usize,
) -> impl Iterator<Item = f64> + 'static {
    let padding = |count| std::iter::repeat_n(0.0, count);
    let mut to_end: Vec<f64> = padding(reach).chain(terms).chain(padding(reach + 1)).collect();
    let (length, mut before) = (2 * reach + 1, to_end.clone());
    for (to_end, before) in to_end.chunks_mut(length).zip(before.chunks_mut(length)) {
        (1..to_end.len()).rev().for_each(|at| to_end[at - 1] += to_end[at]);
        before.iter_mut().fold(0.0, |sum, term| sum + std::mem::replace(term, sum));
    }
    to_end.into_iter().zip(before.into_iter().skip(length)).map(|(end, start)| end + start)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaled(scaling: Scaling, first_s: f64, mut trace: Vec<f32>) -> Vec<f32> {
        let axis = Axis::counted("Time", trace.len()).measured("Time", "s", 0.0, 0.5);
        scaling.apply(&mut trace, &axis, first_s);
        trace
    }

    #[test]
    fn windows_are_centred_and_cut_at_the_ends() {
        let terms: Vec<f64> = (0..11).map(|at| f64::from(1 << at)).collect();
        for reach in [1, 2, 5, 11] {
            let plain = |at: usize| terms[at.saturating_sub(reach)..11.min(at + reach + 1)].iter();
            let expected: Vec<f64> = (0..11).map(|at| plain(at).sum()).collect();
            assert_eq!(window_sums(terms.iter().copied(), reach).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn gain_counts_from_the_shot() {
        let gain = Scaling { gain: 2.0, ..Scaling::default() };
        assert_eq!(scaled(gain, 1.0, vec![1.0, -4.0, 1.0]), [1.0, -9.0, 4.0]);
    }

    #[test]
    fn agc_evens_out_a_million_to_one_and_leaves_mutes_and_noise_dead() {
        let parts = [1e-20, 0.0, -1e6, 0.0, 0.5].map(|value| [value; 8]);
        let agc = Scaling { agc: 2.0, ..Scaling::default() };
        let expected = [0.0, 0.0, -1.0, 0.0, 1.0].map(|value| [value; 8]);
        assert_eq!(scaled(agc, 0.0, parts.concat()), expected.concat());
    }

    #[test]
    fn dead_traces_and_missing_samples_stay_as_they_are() {
        for agc in [0.0, 1e300] {
            let scaling = Scaling { gain: 0.0, agc, balance: true };
            assert_eq!(scaled(scaling, 0.0, vec![0.0; 3]), [0.0; 3]);
            let trace = scaled(scaling, 0.0, vec![3e30, f32::NAN, 0.0, -3e30]);
            assert_eq!(format!("{trace:?}"), "[1.0, NaN, 0.0, -1.0]");
        }
    }
}
