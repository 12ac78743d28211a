//! Undoes constant-Q attenuation, with a gain that is limited (Wang, Geophysics 71, 2006).
//!
//! After a time t* = ∫ dt / Q, a wave of frequency f has lost exp(−π f t*) of its amplitude, and is
//! later than one of the reference frequency f₀ by t* ln(f₀ / f) / π.

use crate::water::water_samples;
use echolith_grid::{Gather, Point, Volume};
use echolith_imaging::{Vertical, ramp};
use rayon::prelude::*;
use realfft::RealFftPlanner;
use realfft::num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};
use std::f64::consts::PI;

/// A trace is filtered for values of t* that differ by this many nepers at the highest frequency, and
/// interpolated between them.
const STEP_NEPERS: f64 = 0.3;
const MOST_STEPS: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attenuation {
    /// Its one value, unless it has a volume.
    pub q: (f64, Option<Volume>),
    /// At which the velocity holds.
    pub reference_hz: f64,
    pub gain_db: f64,
    pub max_hz: f64,
    /// The seabed's recorded two-way time, for a velocity in time; else zero.
    pub seabed_s: f64,
}

impl Attenuation {
    /// Of a shot's filters.
    pub fn working_bytes(samples: usize, threads: usize) -> usize {
        (MOST_STEPS + 1 + 8 * threads) * size_of::<Complex32>() * (2 * samples).next_power_of_two()
            / 2
    }

    /// t* at each of a trace's `times_s`, for flat reflectors under its midpoint. Water attenuates nothing.
    fn losses_s(
        &self,
        vertical: Vertical,
        stations_m: [Point; 2],
        times_s: impl Iterator<Item = f64> + Clone,
    ) -> Vec<f64> {
        let [x_m, y_m, top_m] = [0, 1, 2].map(|a| stations_m[0][a].midpoint(stations_m[1][a]));
        let (seabed_m, seabed_s) = match vertical {
            Vertical::Depth(velocity) => {
                let ([x, y, _], grid) = (velocity.grid.nearest([x_m, y_m, 0.0]), velocity.grid);
                (
                    grid.position_m(
                        2,
                        water_samples(velocity.column(x, y), grid.spacing_m[2] as f32),
                    ),
                    0.0,
                )
            }
            Vertical::Time { .. } => (f64::MIN, self.seabed_s),
        };
        // Each reflector's time, and the mean of 1 / Q above it.
        let (mut reflectors, mut sum, last_s) =
            (Vec::new(), 0.0, times_s.clone().fold(0.0, f64::max));
        for it in vertical.reflections(stations_m, top_m, 0.25 / self.max_hz, 0.0).skip(1) {
            let q = self.q.1.as_ref().map_or(self.q.0, |q| q.at([x_m, y_m, it.depth_m]));
            sum += f64::from(it.depth_m >= seabed_m && it.vertical_s >= seabed_s) / q;
            reflectors.push([it.time_s, sum / (reflectors.len() + 1) as f64]);
            if it.vertical_s > last_s || it.vertical_s.is_nan() {
                break;
            }
        }
        // Under a slow layer a shallow reflection may come after deep ones, which are then what is seen.
        (1..reflectors.len())
            .rev()
            .for_each(|it| reflectors[it - 1][0] = reflectors[it - 1][0].min(reflectors[it][0]));
        let at = |time_s: f64| {
            time_s.max(0.0)
                * reflectors[reflectors.partition_point(|it| it[0] <= time_s).saturating_sub(1)][1]
        };
        times_s.map(at).collect()
    }

    fn response(&self, hz: f64, loss_s: f64) -> Complex32 {
        let (most, left) = (10_f64.powf(self.gain_db / 20.0), (-PI * hz * loss_s).exp());
        // It follows the inverse until that nears the limit. Beyond the band there is only noise.
        let gain = (left.powi(4) + (1.0 - left.powi(4)) / most.powi(4)).powf(-0.25);
        let gain = 1.0 + (gain - 1.0) * ramp(hz / self.max_hz, 1.3, 1.0);
        let turn = if hz > 0.0 { 2.0 * hz * loss_s * (self.reference_hz / hz).ln() } else { 0.0 };
        let response = Complex64::from_polar(gain, turn);
        Complex32::new(response.re as f32, response.im as f32)
    }

    pub fn compensate(&self, gather: &mut Gather, vertical: Vertical, fired_s: f64) {
        let Gather { source_m, ref receivers_m, ref starts_s, interval_s, ref mut traces } =
            *gather;
        let (samples, mut planner) = (traces.samples, RealFftPlanner::<f32>::new());
        let length = (2 * samples).next_power_of_two();
        let (forward, inverse) =
            (planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
        let step_s = STEP_NEPERS / (PI * self.max_hz);
        let filters: Vec<_> = (0..=MOST_STEPS).map(|_| std::sync::OnceLock::new()).collect();
        let filter = |step: usize| -> &Vec<_> {
            let at = |bin: usize| {
                self.response(bin as f64 / (length as f64 * interval_s), step as f64 * step_s)
                    / length as f32
            };
            filters[step].get_or_init(|| (0..=length / 2).map(at).collect())
        };
        traces.values.par_chunks_mut(samples).enumerate().for_each(|(trace, values)| {
            let times_s = (0..samples).map(|it| starts_s[trace] + it as f64 * interval_s - fired_s);
            let mut steps = self.losses_s(vertical, [source_m, receivers_m[trace]], times_s);
            steps.iter_mut().for_each(|it| *it = (*it / step_s).min(MOST_STEPS as f64));
            let (mut padded, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
            padded[..samples].copy_from_slice(values);
            forward.process(&mut padded, &mut spectrum).expect("the sizes are the plan's");
            values.fill(0.0);
            for step in 0..=steps.iter().fold(0.0_f64, |a, b| a.max(*b)).ceil() as usize {
                let mut own: Vec<_> =
                    spectrum.iter().zip(filter(step)).map(|(a, b)| a * b).collect();
                (own[0].im, own[length / 2].im) = (0.0, 0.0);
                inverse.process(&mut own, &mut padded).expect("the sizes are the plan's");
                for ((value, filtered), at) in values.iter_mut().zip(&padded).zip(&steps) {
                    *value += filtered * (1.0 - (at - step as f64).abs()).max(0.0) as f32;
                }
            }
        });
    }
}
