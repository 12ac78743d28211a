//! The sum over bounce points, along the line from each source to its receiver.

use super::Demultiple;
use super::seabed_plane::SeabedPlane;
use crate::neighbours::StationTree;
use crate::statistics::cubic;
use echolith_grid::{Gather, Traces, is_live};
use echolith_imaging::ramp;
use rayon::prelude::*;
use realfft::RealFftPlanner;
use realfft::num_complex::{Complex32, Complex64};
use std::f64::consts::TAU;

/// In 3-D, a trace is kept for each offset in so many directions.
const AZIMUTHS: usize = 12;
/// Frequencies at which the wavelet is weaker than this share of its peak are not restored in full.
const DAMPING: f64 = 0.1;
/// Delays are tabulated at so many steps to a period, and up to so many steps either way.
const DELAYS_A_PERIOD: f64 = 32.0;
const MOST_DELAY: usize = 128;

/// A shot's traces as a line source would give them, at evenly spaced offsets from zero.
pub struct Legs(Vec<Vec<Leg>>);

struct Leg {
    midpoint_m: [f64; 2],
    spectrum: Vec<Complex32>,
}

/// The unit vector from the source to a trace's receiver.
fn direction(gather: &Gather, trace: usize) -> [f64; 2] {
    let [x_m, y_m] = [0, 1].map(|a| gather.receivers_m[trace][a] - gather.source_m[a]);
    let (sine, cosine) = y_m.atan2(x_m).sin_cos();
    [cosine, sine]
}

impl Demultiple {
    /// Between bounce points, so that the sum over them does not alias.
    fn spacing_m(&self) -> f64 {
        0.6 * self.water_m_s / self.max_hz
    }

    /// How far beyond a trace's stations its bounce points reach: about two Fresnel zones.
    pub fn margin_m(&self) -> f64 {
        (self.wavelength_m() * self.water_m_s * self.interval_s * self.samples as f64).sqrt()
    }

    fn padded(&self) -> usize {
        let least = 2 * self.samples;
        [least.next_power_of_two(), 3 * least.div_ceil(3).next_power_of_two()]
            .into_iter()
            .fold(usize::MAX, usize::min)
            .max(8)
    }

    fn frequencies_hz(&self) -> impl ExactSizeIterator<Item = f64> {
        let step_hz = (self.padded() as f64 * self.interval_s).recip();
        (0..(1.2 * self.max_hz / step_hz) as usize).map(move |bin| bin as f64 * step_hz)
    }

    /// Of the legs of a shot with offsets up to this.
    pub fn legs_bytes(&self, offset_m: f64) -> usize {
        let legs =
            ((offset_m / self.spacing_m()) as usize + 2) * if self.is_3d { AZIMUTHS } else { 2 };
        legs * (size_of::<Leg>() + size_of::<Complex32>() * self.frequencies_hz().len())
    }

    pub(super) fn delays_bytes(&self) -> usize {
        (2 * MOST_DELAY + 1) * size_of::<Complex32>() * self.frequencies_hz().len()
    }

    /// When an event of the water's speed that comes at `time_s` at one offset, comes at another.
    fn moved_s(&self, time_s: f64, [from_m, to_m]: [f64; 2]) -> f64 {
        (time_s * time_s + (to_m * to_m - from_m * from_m) / self.water_m_s.powi(2)).max(0.0).sqrt()
    }

    pub fn legs(&self, gather: &Gather) -> Legs {
        // A trace in the wrong direction counts as one that is a wavelength off in offset.
        let place = |[x, y]: [f64; 2], offset_m| {
            [x * self.wavelength_m() / 2.0, y * self.wavelength_m() / 2.0, offset_m]
        };
        let live = (0..gather.receivers_m.len()).filter(|&it| is_live(gather.traces.trace(it)));
        let tree = StationTree::of(
            live.clone().map(|it| (place(direction(gather, it), gather.offset_m(it)), it)),
        );
        let Some(farthest_m) = live.map(|it| gather.offset_m(it)).reduce(f64::max) else {
            return Legs(Vec::new());
        };
        let azimuths = if self.is_3d { AZIMUTHS } else { 2 };
        let (forward, period_s) =
            (RealFftPlanner::<f32>::new().plan_fft_forward(self.padded()), self.period_s());
        let seabed = SeabedPlane::around(self, gather.source_m);

        let leg = |trace: usize, offset_m: f64| {
            let (own_m, mut values) = (gather.offset_m(trace), forward.make_input_vec());
            let midpoint_m =
                [0, 1].map(|a| gather.source_m[a].midpoint(gather.receivers_m[trace][a]));
            // A direct wave that was left would predict the primaries themselves.
            let seabed_s = own_m.hypot(1.7 * seabed.depth_m) / self.water_m_s;
            let first_s = (own_m / self.water_m_s + 0.4 * period_s).max(seabed_s - 1.5 * period_s);
            let fade = ramp(offset_m - farthest_m, self.spacing_m(), -self.wavelength_m());
            for (sample, value) in values[..self.samples].iter_mut().enumerate().skip(1) {
                let time_s = sample as f64 * self.interval_s;
                let own_s = self.moved_s(time_s, [offset_m, own_m]);
                if own_s > first_s {
                    let at =
                        (self.pulse.peak_s + own_s - gather.starts_s[trace]) / gather.interval_s;
                    let spreading =
                        if self.is_point { own_s } else { own_s.sqrt() } / time_s.sqrt();
                    let weight = fade * spreading * ramp(own_s - first_s, 0.0, 0.5 * period_s);
                    *value = cubic(gather.traces.trace(trace), at) / self.unit * weight as f32;
                }
            }
            let mut spectrum = forward.make_output_vec();
            forward.process(&mut values, &mut spectrum).expect("the sizes are the plan's");
            Leg { midpoint_m, spectrum: spectrum[..self.frequencies_hz().len()].into() }
        };
        let at_offset = |step: usize| {
            let offset_m = step as f64 * self.spacing_m();
            let ways = (0..azimuths).map(|it| (TAU * it as f64 / azimuths as f64).sin_cos());
            let nearest = ways.flat_map(|(y, x)| tree.nearest(place([x, y], offset_m), 1));
            let traces = std::collections::BTreeSet::from_iter(nearest.map(|it| it.0));
            traces.into_iter().map(|trace| leg(trace, offset_m)).collect()
        };
        Legs(
            (0..=(farthest_m / self.spacing_m()).round() as usize)
                .into_par_iter()
                .map(at_offset)
                .collect(),
        )
    }
}

pub struct Predictor<'a> {
    demultiple: &'a Demultiple,
    gather: &'a Gather,
    seabed: SeabedPlane,
    delays: Vec<Vec<Complex32>>,
    /// Takes one of the two wavelets out of a product, and reflects at the surface.
    reflection: Vec<Complex32>,
}

impl<'a> Predictor<'a> {
    pub fn new(demultiple: &'a Demultiple, gather: &'a Gather) -> Self {
        let narrow = |it: Complex64| Complex32::new(it.re as f32, it.im as f32);
        let delay = |step: usize| {
            let delay_s =
                (step as f64 - MOST_DELAY as f64) / DELAYS_A_PERIOD * demultiple.period_s();
            demultiple
                .frequencies_hz()
                .map(|hz| narrow(Complex64::cis(-TAU * hz * delay_s)))
                .collect()
        };
        let Demultiple { ref pulse, is_point, is_reversed, max_hz, .. } = *demultiple;
        let wavelet =
            |hz: f64| pulse.wavelet.spectrum(hz) * Complex64::cis(TAU * hz * pulse.peak_s);
        let peak = demultiple
            .frequencies_hz()
            .map(|hz| wavelet(hz).norm())
            .fold(f64::MIN_POSITIVE, f64::max);
        let reflection = |hz: f64| {
            let (own, sign) = (wavelet(hz) / peak, if is_reversed { 1.0 } else { -1.0 });
            let derivative =
                Complex64::new(0.0, hz / max_hz).powf(if is_point { 0.5 } else { 1.0 });
            let band = sign * ramp(hz / max_hz, 1.2, 1.0);
            let taps =
                demultiple.filter.iter().map(|[lag_s, it]| it * Complex64::cis(-TAU * hz * lag_s));
            narrow(
                band * taps.sum::<Complex64>() * derivative * own.conj()
                    / (own.norm_sqr() + DAMPING * DAMPING),
            )
        };
        Self {
            demultiple,
            gather,
            seabed: SeabedPlane::around(demultiple, gather.source_m),
            delays: (0..=2 * MOST_DELAY).map(delay).collect(),
            reflection: demultiple.frequencies_hz().map(reflection).collect(),
        }
    }

    /// The leg of these shots that best stands for one between two steps along a direction from the
    /// source, and how much longer the wanted one is.
    fn borrow<'b>(
        &self,
        shots: &[&'b Legs],
        direction: [f64; 2],
        [from, to]: [i64; 2],
    ) -> Option<(&'b [Complex32], f64)> {
        let (spacing_m, steps) = (self.demultiple.spacing_m(), from.abs_diff(to) as usize);
        let wanted_m = [0, 1]
            .map(|a| self.gather.source_m[a] + direction[a] * (from + to) as f64 * spacing_m / 2.0);
        let apart = |leg: &&Leg| {
            (0..2).map(|a| (leg.midpoint_m[a] - wanted_m[a]).powi(2)).sum::<f64>().to_bits()
        };
        let leg = shots.iter().filter_map(|it| it.0.get(steps)).flatten().min_by_key(apart)?;
        Some((
            &leg.spectrum,
            self.seabed.longer_m([wanted_m, leg.midpoint_m], steps as f64 * spacing_m),
        ))
    }

    /// The shot's multiples, but for a gain and a short filter.
    pub fn predict(&self, primaries: &Legs, shots: &[&Legs]) -> Traces {
        let Self { demultiple: own, gather, .. } = *self;
        let mut predicted = Traces::zeros(gather.traces.count(), gather.traces.samples);
        let inverse = RealFftPlanner::<f32>::new().plan_fft_inverse(own.padded());
        let margin = (own.margin_m() / own.spacing_m()).ceil();
        let each = predicted.values.par_chunks_mut(gather.traces.samples).enumerate();
        each.filter(|it| is_live(gather.traces.trace(it.0))).for_each(|(trace, out)| {
            let (offset_m, direction) = (gather.offset_m(trace), direction(gather, trace));
            let (last, mut sum) =
                ((offset_m / own.spacing_m()).round() as i64, inverse.make_input_vec());
            // Each leg lacks the way between its station and the surface.
            let sunk_m = gather.source_m[2] + gather.receivers_m[trace][2] - 2.0 * own.surface_m;
            let sunk_m = if own.has_ghosts { 0.0 } else { sunk_m };
            for point in -margin as i64..=last + margin as i64 {
                let legs = self.borrow(&[primaries], direction, [0, point]).zip(self.borrow(
                    shots,
                    direction,
                    [point, last],
                ));
                let Some(((first, first_m), (second, second_m))) = legs else { continue };
                let steps = (first_m + second_m + sunk_m) / own.wavelength_m() * DELAYS_A_PERIOD;
                let delay = &self.delays
                    [((steps + MOST_DELAY as f64).round() as usize).min(2 * MOST_DELAY)];
                let weight =
                    ramp((-point).max(point - last) as f64, margin + 1.0, 0.3 * margin) as f32;
                for (((sum, first), second), delay) in
                    sum.iter_mut().zip(first).zip(second).zip(delay)
                {
                    *sum += first * second * delay * weight;
                }
            }
            sum.iter_mut().zip(&self.reflection).for_each(|(sum, by)| *sum *= by);
            (sum[0], sum[own.padded() / 2]) = Default::default();
            let mut values = inverse.make_output_vec();
            inverse.process(&mut sum, &mut values).expect("the sizes are the plan's");
            for (sample, value) in out.iter_mut().enumerate() {
                let time_s =
                    gather.starts_s[trace] + sample as f64 * gather.interval_s - own.pulse.peak_s;
                if time_s > offset_m / own.water_m_s + own.period_s() / 2.0 {
                    let at = own.moved_s(time_s, [offset_m, last as f64 * own.spacing_m()])
                        / own.interval_s;
                    *value =
                        cubic(&values, at) / if own.is_point { time_s.sqrt() as f32 } else { 1.0 };
                }
            }
        });
        predicted
    }
}
