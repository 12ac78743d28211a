//! From values to colours.

use crate::canvas::Colour;
use crate::resample::Interpolator;
use crate::scale::Scale;

const MISSING: Colour = [250, 232, 236];
/// The percentile is taken from this many values, which keeps it steady.
const MOST_INSPECTED: usize = 200_000;

/// What a section shows, which decides its colours and their range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Palette {
    /// Grey with peaks white, symmetric about zero, clipped at the 99th percentile of live values.
    Amplitude,
    /// Blue to red, from the lowest value to the highest.
    Velocity,
    /// Purple to yellow, from zero to the highest value: for fold and illumination.
    Count,
}

impl Palette {
    pub(crate) fn range(self, values: &[f32]) -> Scale {
        let finite = values.iter().copied().filter(|value| value.is_finite());
        let highest = || f64::from(finite.clone().fold(f32::NEG_INFINITY, f32::max));
        match self {
            Self::Amplitude => {
                let clip = amplitude_clip(finite);
                Scale::new(-clip, clip)
            }
            Self::Velocity => {
                Scale::new(f64::from(finite.clone().fold(f32::INFINITY, f32::min)), highest())
            }
            Self::Count => Scale::new(0.0, Some(highest()).filter(|&top| top > 0.0).unwrap_or(1.0)),
        }
    }

    pub(crate) fn interpolator(self) -> Interpolator {
        if self == Self::Amplitude { Interpolator::Cubic } else { Interpolator::Linear }
    }

    /// `fraction` runs from 0 to 1 over the range, and is NaN where there is no value.
    pub(crate) fn colour(self, fraction: f64) -> Colour {
        match self {
            _ if fraction.is_nan() => MISSING,
            Self::Amplitude => ColourMap::Grey.colour(fraction),
            Self::Velocity => ColourMap::Turbo.colour(fraction),
            Self::Count => ColourMap::Viridis.colour(fraction),
        }
    }

    /// The values at which the colours end.
    pub fn limits(self, values: &[f32]) -> [f64; 2] {
        let Scale { start, end } = self.range(values);
        [start, end]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColourMap {
    Grey,
    /// Blue troughs and red peaks.
    Seismic,
    Turbo,
    Viridis,
}

impl ColourMap {
    pub const NAMED: [(&str, Self); 4] = [
        ("Grey", Self::Grey),
        ("Blue-red", Self::Seismic),
        ("Turbo", Self::Turbo),
        ("Viridis", Self::Viridis),
    ];

    /// `fraction` runs from 0 to 1.
    pub fn colour(self, fraction: f64) -> Colour {
        let fraction = fraction.clamp(0.0, 1.0);
        match self {
            Self::Grey => [(255.0 * fraction).round() as u8; 3],
            Self::Seismic => colorous::RED_BLUE.eval_continuous(1.0 - fraction).as_array(),
            // Turbo's ends are nearly black, which would hide overlays.
            Self::Turbo => colorous::TURBO.eval_continuous(0.06 + 0.89 * fraction).as_array(),
            Self::Viridis => colorous::VIRIDIS.eval_continuous(fraction).as_array(),
        }
    }
}

/// Mutes, and the numerical dust ahead of a wave, do not count as live.
fn amplitude_clip(values: impl Iterator<Item = f32> + Clone) -> f64 {
    let sizes = values.map(f32::abs);
    let noise = 1e-7 * sizes.clone().fold(0.0, f32::max);
    let live = sizes.filter(|&size| size > noise);
    let stride = (live.clone().count() / MOST_INSPECTED) | 1;
    let mut inspected: Vec<f32> = live.step_by(stride).collect();
    if inspected.is_empty() {
        return 1.0;
    }
    let rank = inspected.len() * 99 / 100;
    f64::from(*inspected.select_nth_unstable_by(rank, f32::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clip_ignores_spikes_mutes_and_missing_values() {
        let mut values: Vec<f32> = (0..1000).map(|i| (i as f32).sin()).collect();
        values.extend([1e4, f32::NAN, f32::INFINITY]);
        values.resize(500_000, 0.0);
        let range = Palette::Amplitude.range(&values);
        assert!((0.99..=1.0).contains(&range.end) && range.start == -range.end, "{range:?}");
    }
}
