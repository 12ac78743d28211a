//! Angle gathers, by way of subsurface offsets (Sava and Fomel, Geophysics 68, 2003).
//!
//! The source wavefield at x − h is correlated with the receivers' at x + h. A wave that is reflected
//! at an angle γ from the normal then has tan γ = k_h / k_z. Only the length of h is kept, so the sums
//! lie on rings, and the angles of all azimuths add up.

use crate::ramp;
use echolith_grid::{Grid, Volume};
use echolith_wave::{ColumnPair, Size};
use rayon::prelude::*;
use realfft::RealFftPlanner;
use realfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};
use std::f64::consts::{FRAC_PI_2, PI};

/// The longest h, in dominant wavelengths, in 2-D and in 3-D. Angles are resolved to about 7°.
const REACH: [f64; 2] = [2.5, 2.0];
const RINGS_A_SHORTEST_WAVELENGTH: f64 = 8.0;
/// A wider bin is summed from parts, or it would miss what lies between the middles.
const WIDEST_PART_DEG: f64 = 3.0;
/// Beyond this share of the reach, the sums are tapered.
const UNTAPERED: f64 = 0.4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubsurfaceOffsets {
    /// Of the gathers, in the model's frame.
    places_m: Vec<[f64; 2]>,
    ring_step_m: f64,
    pub rings: usize,
}

/// A column pair, the gather that it belongs to, and its h.
pub(crate) struct Lag {
    pub pair: ColumnPair,
    gather: usize,
    length_m: f64,
}

impl SubsurfaceOffsets {
    /// `wavelengths_m` are the shortest, and the usual dominant one.
    pub fn new(places_m: Vec<[f64; 2]>, is_3d: bool, wavelengths_m: [f64; 2]) -> Self {
        let ring_step_m = wavelengths_m[0] / RINGS_A_SHORTEST_WAVELENGTH;
        let rings = (REACH[usize::from(is_3d)] * wavelengths_m[1] / ring_step_m) as usize + 2;
        Self { places_m, ring_step_m, rings }
    }

    fn reach_m(&self) -> f64 {
        (self.rings - 1) as f64 * self.ring_step_m
    }

    /// Those of the gathers that lie among a shot's imaged cells, in the gathers' order.
    pub(crate) fn lags(&self, size: &Size) -> impl Iterator<Item = Lag> {
        let (grid, imaged) = (size.grid, size.imaged());
        let along = move |axis: usize, at_m: f64| {
            let (cells, cell_m) = (imaged[axis].clone(), grid.spacing_m[axis]);
            let is_flat = grid.shape[axis] == 1;
            let twice = if is_flat { 0.0 } else { (2.0 * grid.index_at(axis, at_m)).round() };
            let reach = self.reach_m() / cell_m;
            let firsts =
                (twice / 2.0 - reach).ceil() as usize..(twice / 2.0 + reach + 1.0) as usize;
            firsts.filter_map(move |first| {
                let second = (twice as isize - first as isize) as usize;
                let lag_m = (second as f64 - first as f64) / 2.0 * cell_m;
                (cells.contains(&first) && cells.contains(&second))
                    .then_some((first, second, lag_m))
            })
        };
        self.places_m.iter().enumerate().flat_map(move |(gather, &[x_m, y_m])| {
            let (in_y, reach_m) = (along(1, y_m), self.reach_m());
            along(0, x_m).flat_map(move |x| {
                in_y.clone().filter_map(move |y| {
                    let (pair, length_m) = ([[x.0, y.0], [x.1, y.1]], x.2.hypot(y.2));
                    (length_m < reach_m).then_some(Lag { pair, gather, length_m })
                })
            })
        })
    }

    /// Shares the `sums` of a shot's pairs among the rings of each gather that it has. The volumes'
    /// first axis counts rings, and their depths are the shot's.
    pub(crate) fn on_rings(&self, size: &Size, sums: &[f32]) -> Vec<(usize, Volume)> {
        let own = size.imaged_grid();
        let grid = Grid { shape: [self.rings, 1, own.shape[2]], ..own };
        let cell_size = own.spacing_m[0].powi(own.axes().len() as i32 - 1);
        let mut all: Vec<(usize, Volume)> = Vec::new();
        for (Lag { gather, length_m, .. }, sums) in self.lags(size).zip(sums.chunks(grid.shape[2]))
        {
            if all.last().is_none_or(|last| last.0 != gather) {
                all.push((gather, Volume::zeros(grid)));
            }
            let (last, place) = (all.len() - 1, length_m / self.ring_step_m);
            let rings = all[last].1.values.chunks_mut(sums.len()).skip(place as usize);
            for (ring, share) in rings.zip([1.0 - place.fract(), place.fract()]) {
                let weight = (share * cell_size) as f32;
                ring.iter_mut().zip(sums).for_each(|(sum, value)| *sum += weight * value);
            }
        }
        all
    }

    /// Turns `rings`, which are by gather, ring and depth of `image`, into traces by gather, angle and
    /// depth. `angles_deg` are the middles of bins that are `step_deg` wide. Unless they are `raw`,
    /// they get the image's wavelet.
    pub fn to_angles(
        &self,
        rings: &[f32],
        image: &Grid,
        (angles_deg, step_deg): (&[f64], f64),
        raw: bool,
    ) -> Vec<f32> {
        // A trace goes on as its mirror image, so that its ends make no step.
        let (depths, mut planner) = (image.shape[2], RealFftPlanner::<f32>::new());
        let (forward, inverse) =
            (planner.plan_fft_forward(2 * depths), planner.plan_fft_inverse(2 * depths));
        let spectrum_of = |trace: &[f32]| {
            let mut mirrored: Vec<_> = trace.iter().chain(trace.iter().rev()).copied().collect();
            let mut spectrum = forward.make_output_vec();
            forward.process(&mut mirrored, &mut spectrum).expect("the lengths are the plan's");
            spectrum
        };
        let of_part = |angle_deg: f64, step_deg: f64| {
            let tangent = |by: f64| (angle_deg + by * step_deg).clamp(0.0, 85.0).to_radians().tan();
            let weight = |ring: usize, bin: usize| {
                let wavenumber = PI * bin as f64 / (depths as f64 * image.spacing_m[2]);
                let radius_m = ring as f64 * self.ring_step_m;
                // The slant stack's own filter, and the part in z of the image's Laplacian.
                let power = 1 + i32::from(image.is_3d()) + if raw { 0 } else { 2 };
                let scale = (tangent(0.5) - tangent(-0.5)) / (PI * 2.0 * depths as f64);
                let taper = ramp(radius_m / self.reach_m(), 1.0, UNTAPERED);
                let mean = around_ring(wavenumber * radius_m * tangent(0.0), image.is_3d());
                (scale * wavenumber.powi(power) * taper * mean) as f32
            };
            let rings = (0..self.rings).flat_map(|ring| (0..=depths).map(move |bin| (ring, bin)));
            rings.map(|(ring, bin)| weight(ring, bin)).collect::<Vec<_>>()
        };
        let of_angle = |middle_deg: &f64| {
            let parts = (step_deg / WIDEST_PART_DEG).ceil();
            let part = |number: u32| {
                let from_middle = (f64::from(number) + 0.5) / parts - 0.5;
                of_part(middle_deg + from_middle * step_deg, step_deg / parts)
            };
            let add = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a + b).collect();
            (0..parts as u32).map(part).reduce(add).unwrap_or_default()
        };
        let weights: Vec<_> = angles_deg.par_iter().map(of_angle).collect();
        let mut traces = vec![0.0; self.places_m.len() * angles_deg.len() * depths];
        let gathers = traces.par_chunks_mut(angles_deg.len() * depths);
        gathers.zip(rings.par_chunks(self.rings * depths)).for_each(|(gather, rings)| {
            let spectra: Vec<_> = rings.chunks(depths).map(spectrum_of).collect();
            for (trace, weights) in gather.chunks_mut(depths).zip(&weights) {
                let (mut sums, mut mirrored) =
                    (inverse.make_input_vec(), inverse.make_output_vec());
                for (spectrum, weights) in spectra.iter().zip(weights.chunks(depths + 1)) {
                    let terms = sums.iter_mut().zip(spectrum).zip(weights);
                    terms.for_each(|((sum, value), weight)| *sum += value * weight);
                }
                (sums[0].im, sums[depths]) = (0.0, Complex32::ZERO);
                inverse.process(&mut sums, &mut mirrored).expect("the ends are real");
                trace.copy_from_slice(&mirrored[..depths]);
            }
        });
        traces
    }
}

/// The mean of a plane wave around a ring, at whose radius it has this `phase`. In 2-D a ring is two
/// points; in 3-D the mean is Bessel's J₀.
fn around_ring(phase: f64, is_3d: bool) -> f64 {
    if !is_3d {
        return phase.cos();
    } else if phase > 8.0 {
        return (phase - PI / 4.0 - 0.125 / phase).cos() / (FRAC_PI_2 * phase).sqrt();
    }
    let azimuths = (0..6).map(|step| FRAC_PI_2 * (f64::from(step) + 0.5) / 6.0);
    azimuths.map(|azimuth| (phase * azimuth.cos()).cos()).sum::<f64>() / 6.0
}
