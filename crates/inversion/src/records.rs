//! Makes recorded traces comparable with computed ones.
//!
//! Filters are applied to the records and to the computed wave. Weights, which do not commute with
//! them, come afterwards on both.

use crate::vectors::{multiply, scale};
use echolith_grid::{AnyVolume, Gather, Point, Traces, distance_m};
use echolith_imaging::{
    Acoustics, Band, Conditioning, Error, Model, Wavelet, band_pass, filter_traces, peak_of, ramp,
};

/// Samples are left out while this many remain to a period of the highest frequency.
const SAMPLES_A_PERIOD: f64 = 4.0;

/// The computing cells from the source at which traces begin to count, and count fully.
/// Nearer than that, the footprints of source and receiver overlap, and the wave is not resolved.
const NEAR_FIELD: [f64; 2] = [2.0, 4.0];

/// The periods from a cut in a record at which its weight begins to rise, and is whole. A
/// filter rings at the cut in a recorded trace, and not in a computed one.
const TAPER: [f64; 2] = [0.25, 1.25];

/// A computed trace rises from zero through values below this share of its peak. A muted one does not.
const PRECURSOR: f32 = 1e-9;

/// What a job says of its waves and its traces.
#[derive(Clone, Debug)]
pub struct Physics {
    pub wavelet: Wavelet,
    pub max_hz: f64,
    pub aperture_m: f64,
    pub free_surface: bool,
    pub conditioning: Conditioning,
    /// See [`Acoustics::imaging_layers`].
    pub images_layers: bool,
}

impl Physics {
    pub fn acoustics<'a>(&self, model: &Model<'a>) -> Result<Acoustics<'a>, Error> {
        let Self { max_hz, aperture_m, free_surface, .. } = *self;
        let acoustics =
            Acoustics::new(model, self.wavelet.clone(), max_hz, aperture_m, free_surface);
        Ok(acoustics?.imaging_layers(self.images_layers))
    }

    /// The gain of the conditioning's band-pass.
    pub(crate) fn passed(&self, hz: f64) -> f64 {
        self.conditioning.band_hz.map_or(1.0, |corners_hz| band_pass(hz, corners_hz))
    }

    /// The wavelet's energy at each of many frequencies, after the band-pass.
    pub(crate) fn energies(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        let frequencies = (1..=400).map(|step| f64::from(step) / 400.0 * self.max_hz);
        frequencies.map(|hz| (hz, (self.wavelet.spectrum(hz) * self.passed(hz)).norm_sqr()))
    }

    /// The mean frequency of that energy.
    pub fn dominant_hz(&self) -> f64 {
        let moment: f64 = self.energies().map(|(hz, energy)| hz * energy).sum();
        moment / self.energies().map(|(_, energy)| energy).sum::<f64>()
    }

    /// About when the wavelet begins.
    pub(crate) fn onset_s(&self) -> f64 {
        self.conditioning.fired_s - 0.75 / self.dominant_hz()
    }

    /// The band needs one in this many samples of a trace.
    fn stride(&self, samples: usize, interval_s: f64) -> usize {
        let top_hz = Band { max_hz: self.max_hz }.top_hz();
        ((1.0 / (SAMPLES_A_PERIOD * top_hz * interval_s)) as usize).min(samples / 16).max(1)
    }

    /// How many of its `samples` a trace keeps.
    pub fn thinned(&self, samples: usize, interval_s: f64) -> usize {
        samples.div_ceil(self.stride(samples, interval_s))
    }

    /// Divides the traces by `unit`, gives them the spectrum that computed ones have after `gain`,
    /// thins their samples, and corrects their polarity and their source's shape.
    pub(crate) fn prepare(
        &self,
        gather: &mut Gather,
        unit: f64,
        gain: impl Fn(f64) -> f64,
        velocity: &AnyVolume,
    ) {
        scale(&mut gather.traces.values, unit.recip());
        let band = Band { max_hz: self.max_hz };
        // A computed wave passes the band going in and coming out.
        let response = |hz| (band.gain(hz).powi(2) * self.passed(hz) * gain(hz)).into();
        filter_traces(&mut gather.traces, gather.interval_s, response);
        let stride = self.stride(gather.traces.samples, gather.interval_s);
        let values = gather.traces.iter().flat_map(|trace| trace.iter().step_by(stride)).copied();
        gather.traces =
            Traces { samples: gather.traces.samples.div_ceil(stride), values: values.collect() };
        gather.interval_s *= stride as f64;
        let Conditioning { fired_s, point_to_line, reverse_polarity, .. } = self.conditioning;
        Conditioning { fired_s, point_to_line, reverse_polarity, ..Conditioning::default() }
            .apply(gather, velocity);
    }

    /// The conditioning's mute and gain, for each sample.
    pub(crate) fn weights(&self, gather: &Gather, velocity: &AnyVolume) -> Traces {
        let Conditioning { fired_s, mute, gain_power, .. } = self.conditioning;
        let mut ones = gather.clone();
        ones.traces.values.fill(1.0);
        Conditioning { fired_s, mute, gain_power, ..Conditioning::default() }
            .apply(&mut ones, velocity);
        ones.traces
    }
}

/// The weight of each trace: zero if it is dead, or in the source's near field.
pub fn trace_weights(gather: &Gather, cell_m: f64) -> Vec<f64> {
    let of_trace = |(trace, &receiver_m): (&[f32], &Point)| {
        let cells = distance_m(gather.source_m, receiver_m) / cell_m;
        let is_live = trace.iter().any(|&value| value != 0.0);
        f64::from(is_live) * ramp(cells, NEAR_FIELD[0], NEAR_FIELD[1])
    };
    gather.traces.iter().zip(&gather.receivers_m).map(of_trace).collect()
}

/// How long an earlier mute has left each trace zero.
pub fn mute_ends_s(gather: &Gather) -> Vec<f64> {
    let of_trace = |trace: &[f32]| {
        let first = trace.iter().position(|&value| value != 0.0).unwrap_or(0);
        // A taper that begins on a sample leaves a rounding error there, so the next counts too.
        let rise = peak_of(&trace[first..trace.len().min(first + 2)]);
        let is_cut = first > 0 && rise > PRECURSOR * peak_of(trace);
        if is_cut { first as f64 * gather.interval_s } else { 0.0 }
    };
    gather.traces.iter().map(of_trace).collect()
}

/// Fades each trace out at its end, over about a `period_s`. One whose samples or whose silence end
/// after `onset_s` may have missed some of the wave, and is faded in too.
pub fn tapers(gather: &Gather, mute_ends_s: &[f64], period_s: f64, onset_s: f64) -> Traces {
    let Gather { interval_s, traces: Traces { samples, .. }, .. } = *gather;
    let period = (period_s / interval_s).min(samples as f64 / 5.0);
    let rising: Vec<_> =
        (0..samples).map(|i| ramp(i as f64 / period, TAPER[0], TAPER[1]) as f32).collect();
    let mut tapers = Traces::zeros(gather.traces.count(), samples);
    for ((taper, start_s), mute_end_s) in tapers.iter_mut().zip(&gather.starts_s).zip(mute_ends_s) {
        taper.iter_mut().rev().zip(&rising).for_each(|(weight, rising)| *weight = *rising);
        if start_s + mute_end_s > onset_s {
            let (silent, rest) = taper.split_at_mut((mute_end_s / interval_s) as usize);
            silent.fill(0.0);
            multiply(rest, &rising);
        }
    }
    tapers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mute_is_told_from_a_computed_wave_that_rises_from_zero() {
        let muted = [0.0, 0.0, 0.0, 0.2, 1.0];
        let tapered_from_a_sample = [0.0, 0.0, 1e-17, 0.2, 1.0];
        let computed = [0.0, 1e-30, 1e-20, 1e-10, 1.0];
        let values = [muted, tapered_from_a_sample, computed].concat();
        let gather = Gather {
            source_m: [0.0; 3],
            receivers_m: vec![[0.0; 3]; 3],
            starts_s: vec![0.0; 3],
            interval_s: 0.5,
            traces: Traces { samples: 5, values },
        };
        assert_eq!(mute_ends_s(&gather), [1.5, 1.0, 0.0]);
    }
}
