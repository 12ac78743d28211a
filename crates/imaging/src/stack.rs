//! From the sum over shots to an image in which equal reflectors are equally strong.
//!
//! A flat reflector images as its fold, seen through the Fresnel zone: a trace whose midpoint lies Δ
//! away adds to it Δ² / ∫ v dz late. The image is divided by that wherever the survey lights it. Beyond
//! the survey's edges, and in its holes, there are only steep dips and noise, and the gain is the usual one.

use crate::{Acoustics, Band, Fold, Vertical, Wavelet, ramp};
use echolith_grid::{Grid, Interpolation, Regrid, Volume};
use rayon::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::{Complex32, Complex64};
use std::f64::consts::TAU;

/// The shares of a depth's usual fold at which a node begins to be evened out, and fully is. `LIT`
/// judges its own fold, and `ENCLOSED` the most that lies on both sides of it.
const LIT: [f64; 2] = [0.03, 0.2];
const ENCLOSED: [f64; 2] = [0.2, 0.65];
/// Near the stations, a depth's usual fold counts as at least this share of any deeper one's.
const LEAST_SHALLOW: f64 = 0.15;
/// Further down, it falls no faster than this power of the spreading, even where no wave arrives.
const FASTEST_DECAY: i32 = 4;
/// The times at which a reflector's strength is taken, in periods before it. In a gap it is made of its
/// neighbours' arcs, and is strongest a little early.
const EARLY_PERIODS: [f64; 2] = [0.0, 0.35];
const FREQUENCIES: u32 = 48;
const LAGS: usize = 256;
/// Each thread applies the gain to about this many of the image's samples at a time.
const SLAB_CELLS: usize = 1 << 16;

/// The gain at each node of `fold`, which holds the sum over shots. Stations lie near `stations_m`.
pub fn fold_gain(
    mut fold: Volume,
    vertical: Vertical,
    stations_m: f64,
    wavelet: &Wavelet,
    band: Band,
) -> Volume {
    let (grid, depths) = (fold.grid, fold.grid.shape[2]);
    let columns = fold.values.chunks(depths).map(|column| column[depths / 2]).zip(0..);
    let (_, fullest) = columns.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let at_m =
        [grid.position_m(0, fullest / grid.shape[1]), grid.position_m(1, fullest % grid.shape[1])];
    let level_at = vertical.column(at_m);
    let above = level_at(vertical.place_of([at_m[0], at_m[1], stations_m])).spreading;
    let spreadings: Vec<_> =
        (0..depths).map(|z| (level_at(grid.position_m(2, z)).spreading - above).max(0.0)).collect();

    let fresnels = EARLY_PERIODS.map(|early| Fresnel::new(wavelet, band, early));
    let slice = |z: usize| {
        let own: Vec<_> =
            fold.values.iter().skip(z).step_by(depths).map(|it| it.max(0.0)).collect();
        let [on_time, early] = fresnels.each_ref().map(|it| it.blur(&own, &grid, spreadings[z]));
        on_time.into_iter().zip(early).map(|(a, b)| a.max(b)).collect::<Vec<_>>()
    };
    let slices: Vec<_> = (0..depths).into_par_iter().map(slice).collect();
    let usual = |slice: &Vec<f32>| {
        let sum = |power: i32| slice.iter().map(|&value| f64::from(value).powi(power)).sum::<f64>();
        sum(2) / sum(1).max(f64::MIN_POSITIVE)
    };
    let mut usuals: Vec<_> = slices.iter().map(usual).collect();
    let mut deeper = 0.0;
    for usual in usuals.iter_mut().rev() {
        deeper = usual.max(deeper);
        *usual = usual.max(LEAST_SHALLOW * deeper);
    }
    for z in (1..depths).filter(|&z| spreadings[z] > 0.0) {
        usuals[z] =
            usuals[z].max(usuals[z - 1] * (spreadings[z - 1] / spreadings[z]).powi(FASTEST_DECAY));
    }

    for (z, (slice, usual)) in slices.iter().zip(usuals).enumerate() {
        let gains = fold.values.iter_mut().skip(z).step_by(depths);
        for ((gain, &own), around) in gains.zip(slice).zip(enclosing(slice, grid.shape[1])) {
            let [own, around] = [own, around].map(|fold| f64::from(fold) / usual);
            let evened = ramp(own, LIT[0], LIT[1]) * ramp(around, ENCLOSED[0], ENCLOSED[1]);
            *gain = if usual > 0.0 { (usual * (own + 1.0 - evened)).recip() as f32 } else { 1.0 };
        }
    }
    fold
}

/// The largest fold that lies on both sides of each node, along x or along y.
fn enclosing(slice: &[f32], rows: usize) -> Vec<f32> {
    let mut most = slice.to_vec();
    let along_y = (0..slice.len() / rows).map(|x| (x * rows..(x + 1) * rows).step_by(1));
    for line in (0..rows).map(|y| (y..slice.len()).step_by(rows)).chain(along_y) {
        let running = |so_far: &mut f32, node: usize| {
            *so_far = so_far.max(slice[node]);
            Some(*so_far)
        };
        let before: Vec<_> = line.clone().scan(0.0, running).collect();
        let after = line.clone().rev().scan(0.0, running);
        for ((node, before), after) in line.rev().zip(before.into_iter().rev()).zip(after) {
            most[node] = most[node].max(before.min(after));
        }
    }
    most
}

/// How a ripple in the fold shows in the image. At wavenumber k and angular frequency ω its phase turns
/// by k² ∫ v dz / 4ω, so over the band it fades as that grows.
struct Fresnel {
    /// The response at even steps of k² ∫ v dz, up to where nothing is left.
    responses: Vec<Complex32>,
    step: f64,
}

impl Fresnel {
    fn new(wavelet: &Wavelet, band: Band, early_periods: f64) -> Self {
        let frequencies =
            (1..=FREQUENCIES).map(|at| f64::from(at) / f64::from(FREQUENCIES) * band.top_hz());
        let energies: Vec<_> =
            frequencies.map(|hz| (hz, wavelet.spectrum_in(band, hz, 0.0).norm_sqr())).collect();
        let total: f64 = energies.iter().map(|it| it.1).sum();
        // Three turns at the dominant frequency.
        let dominant_hz = wavelet.dominant_hz(band);
        let step = 3.0 * TAU * 4.0 * TAU * dominant_hz / LAGS as f64;
        let response = |lag: usize| {
            let turn = |hz: f64| {
                lag as f64 * step / (4.0 * TAU * hz) + TAU * early_periods * hz / dominant_hz
            };
            let turned = energies.iter().map(|&(hz, energy)| energy * Complex64::cis(turn(hz)));
            let mean = turned.sum::<Complex64>() / total
                * ramp(lag as f64, LAGS as f64, LAGS as f64 / 2.0);
            Complex32::new(mean.re as f32, mean.im as f32)
        };
        Self { responses: (0..LAGS).map(response).collect(), step }
    }

    /// The strength that a flat reflector has under one depth's fold.
    fn blur(&self, slice: &[f32], grid: &Grid, spreading: f64) -> Vec<f32> {
        let [planes, rows, _] = grid.shape;
        // The band's longest waves reach about this far, and must not come round the other side.
        let reach_m = TAU * (spreading * 20.0 / (self.step * LAGS as f64)).sqrt() * 2.0;
        let padded = [0, 1]
            .map(|axis| padded_length(grid.shape[axis], (reach_m / grid.spacing_m[axis]) as usize));
        // The grid may be cut out of a larger survey, so the fold goes on as it is at the nearer edge.
        let inside = |axis: usize, node: usize| {
            let is_before = 2 * node >= grid.shape[axis] + padded[axis];
            if is_before { 0 } else { node.min(grid.shape[axis] - 1) }
        };
        let at =
            |node: usize| slice[inside(0, node / padded[1]) * rows + inside(1, node % padded[1])];
        let mut values: Vec<_> =
            (0..padded[0] * padded[1]).map(|node| Complex32::from(at(node))).collect();
        let mut planner = FftPlanner::new();
        planner.plan_fft_forward(padded[1]).process(&mut values);
        let (forward, inverse) =
            (planner.plan_fft_forward(padded[0]), planner.plan_fft_inverse(padded[0]));
        let wavenumber = |axis: usize, bin: usize| {
            TAU * bin.min(padded[axis] - bin) as f64 / (padded[axis] as f64 * grid.spacing_m[axis])
        };
        for y in 0..padded[1] {
            let mut line: Vec<_> = values.iter().skip(y).step_by(padded[1]).copied().collect();
            forward.process(&mut line);
            for (x, value) in line.iter_mut().enumerate() {
                let lag =
                    (wavenumber(0, x).powi(2) + wavenumber(1, y).powi(2)) * spreading / self.step;
                *value *= self.responses.get(lag.round() as usize).unwrap_or(&Complex32::ZERO);
            }
            inverse.process(&mut line);
            values
                .iter_mut()
                .skip(y)
                .step_by(padded[1])
                .zip(line)
                .for_each(|(to, from)| *to = from);
        }
        planner.plan_fft_inverse(padded[1]).process(&mut values);
        let kept = values.chunks(padded[1]).take(planes).flat_map(|row| &row[..rows]);
        kept.map(|value| value.norm() / values.len() as f32).collect()
    }
}

/// The length of the FFT for an axis of `count` nodes, with room for a blur of `reach` more.
fn padded_length(count: usize, reach: usize) -> usize {
    if count == 1 { 1 } else { (count + reach.min(4 * count)).next_multiple_of(16) }
}

/// Evens out a stack of reverse-time images by that of their `illumination`, as
/// [`crate::Patch::weigh_by_fold`] leaves it, and undoes the 1/v² of the Laplacian.
pub fn compensate(
    image: &mut Volume,
    illumination: Volume,
    acoustics: &Acoustics,
    stations_m: f64,
) {
    apply_gain(image, &compensation(illumination, acoustics, stations_m));
}

/// The gain that [`compensate`] applies, on a coarser grid.
pub fn compensation(illumination: Volume, acoustics: &Acoustics, stations_m: f64) -> Volume {
    let (velocity, image) = (acoustics.velocity, illumination.grid);
    let Fold { nodes, vertical, .. } = acoustics.fold(&image);
    let fold = illumination.regridded(&Regrid::new(image, nodes, Interpolation::Average), |it| it);
    let mut gain = fold_gain(fold, vertical, stations_m, &acoustics.wavelet, acoustics.band);
    // Smoothed over two wavelengths, so that it moves no reflector.
    let mut slowness = Regrid::new(velocity.grid, nodes, Interpolation::Average)
        .apply(&velocity.values, f32::recip);
    slowness.smooth(2.0 * acoustics.wavelength_m());
    gain.values.iter_mut().zip(slowness.values).for_each(|(gain, it)| *gain /= it * it);
    gain
}

/// The most that [`compensate`] holds on so many threads, besides the image and its illumination.
pub fn compensation_bytes(image: &Grid, acoustics: &Acoustics, threads: usize) -> usize {
    let nodes = acoustics.fold(image).nodes;
    // Each thread averages a plane at a time onto the nodes.
    let plane = [image, &acoustics.velocity.grid].map(|grid| grid.shape[1] * grid.shape[2]);
    size_of::<f32>() * (nodes.cells() + threads * 2 * plane[0].max(plane[1]))
        + gain_bytes(image, &nodes, threads)
}

/// The most that [`fold_gain`] and [`apply_gain`] hold on so many threads, with the fold on `nodes`
/// and without the image.
pub fn gain_bytes(image: &Grid, nodes: &Grid, threads: usize) -> usize {
    let slab = image.cells().min(SLAB_CELLS) + 3 * image.shape[1] * image.shape[2];
    let [planes, rows] = [0, 1].map(|axis| padded_length(nodes.shape[axis], usize::MAX));
    let blurring = size_of::<Complex32>() * (2 * planes * rows + 8 * (planes + rows));
    let taps = 128 * image.shape.iter().sum::<usize>();
    size_of::<f32>() * 2 * nodes.cells() + threads * blurring.max(size_of::<f32>() * slab + taps)
}

/// Multiplies `image` by `gain`, which is interpolated from its coarser grid a slab at a time.
pub fn apply_gain(image: &mut Volume, gain: &Volume) {
    let (grid @ Grid { shape: [_, rows, depths], .. }, values) = (image.grid, &mut image.values);
    let planes = SLAB_CELLS.div_ceil(rows * depths);
    values.par_chunks_mut(planes * rows * depths).enumerate().for_each(|(index, slab)| {
        let xs = index * planes..index * planes + slab.len() / (rows * depths);
        let regrid =
            Regrid::new(gain.grid, grid.part(&[xs, 0..rows, 0..depths]), Interpolation::Linear);
        let gains = regrid.apply(&gain.values, |it| it).values;
        slab.iter_mut().zip(gains).for_each(|(value, gain)| *value *= gain);
    });
}
