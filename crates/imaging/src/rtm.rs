//! Reverse-time migration of one shot.

use crate::error::{Error, ensure_finite};
use crate::time_map::TimeMap;
use crate::{Acoustics, Gathers, Incidence, Midpoints, Plan, Spread, apply_gain, fade, peak_of};
use echolith_grid::{DepthMap, Gather, Grid, Interpolation, Regrid, Traces, Volume, Window};
use echolith_wave::scheme::{RADIUS, SECOND};
use echolith_wave::stretch::neighbour_weights;
use echolith_wave::{ForwardState, Propagator, Storage};
use rayon::prelude::*;
use realfft::num_complex::Complex64;
use std::collections::BTreeSet;

/// One shot's part of a stack.
pub struct Patch {
    /// The samples of the output grid that it covers.
    pub window: Window,
    pub image: Vec<f32>,
    /// The source's illumination, unless the image is raw. Its sum over shots is for [`crate::compensate`].
    pub illumination: Option<Vec<f32>>,
    /// How the source wavefield was held.
    pub storage: Storage,
}

impl Patch {
    /// Leaves of the source's illumination what a flat reflector returns to the shot's receivers.
    pub fn weigh_by_fold(&mut self, midpoints: &Midpoints, acoustics: &Acoustics, output: &Grid) {
        let Some(illumination) = self.illumination.as_mut().filter(|it| !it.is_empty()) else {
            return;
        };
        // The Laplacian weighs by the first. Receivers that fire as points weigh by the second.
        let strength =
            |Incidence { at_reflector, at_receiver }| at_reflector / at_receiver.max(0.1).sqrt();
        let (_, fold) = acoustics.fold(output).count(midpoints, strength);
        let mut lit =
            Volume { grid: output.part(&self.window), values: std::mem::take(illumination) };
        apply_gain(&mut lit, &fold);
        *illumination = lit.values;
    }
}

/// One shot's part of one gather, on the output's depths.
pub struct ShotGather {
    /// Which of the gathers it is.
    pub index: usize,
    /// A trace for each bin of surface offsets, and one for each ring of subsurface offsets.
    pub by_offset: Vec<f32>,
    pub by_ring: Vec<f32>,
}

/// Images `gather`, which has a receiver, on `output`. A `raw` image is the plain correlation;
/// any other is zero phase and free of backscatter.
pub fn migrate_shot(
    propagator: &mut Propagator,
    acoustics: &Acoustics,
    gather: Gather,
    output: &Grid,
    raw: bool,
) -> Result<Patch, Error> {
    let gathers = &Gathers::default();
    migrate_to_gathers(propagator, acoustics, gather, output, raw, gathers).map(|it| it.0)
}

/// As [`migrate_shot`], with the `gathers` that the shot reaches. The receivers of each bin are fired
/// apart, and their images add up to the shot's.
pub fn migrate_to_gathers(
    propagator: &mut Propagator,
    acoustics: &Acoustics,
    gather: Gather,
    output: &Grid,
    raw: bool,
    gathers: &Gathers,
) -> Result<(Patch, Vec<ShotGather>), Error> {
    let spread = Spread::of(&gather);
    let plan = Plan::of_member(acoustics, &spread, propagator.team.as_ref())?;
    let (shot, source) = plan.build(acoustics, &gather)?;
    let peak = peak_of(&gather.traces.values);
    let is_3d = plan.size.grid.is_3d();
    let sharpening = sharpening(acoustics);
    let shaping = |hz| zero_phase_response(hz / acoustics.band.max_hz, is_3d) * sharpening(hz);
    let response = |hz| if raw { Complex64::ONE } else { shaping(hz) };
    let recorded =
        TimeMap::of_shot(plan.steps, &gather, &shot).to_steps(&gather.traces, 1.0 / peak, response);
    let stations = Gather { traces: Traces::zeros(0, 1), ..gather };
    drop(gather.traces);

    let whole = plan.image_window(acoustics, output);
    let window = plan.within_reach(output, whole.clone());
    let (part, snapshot_s) =
        (output.part(&window), (plan.size.snapshot_every as f64 * plan.step_s()) as f32);
    let interpolation = if raw { Interpolation::BandLimited } else { Interpolation::Image };
    let to_output = |sums: Volume, to: Grid, interpolation, factor: f32| {
        let regrid = Regrid::from_mapped((sums.grid, &plan.depth_map), to, interpolation);
        sums.regridded(&regrid, |value| value * snapshot_s * factor)
    };
    let finished = |mut image: Volume| {
        if raw {
            return to_output(image, part, interpolation, peak);
        }
        image = without_backscatter(&image, &plan.depth_map);
        let Gather { source_m, receivers_m, .. } = &stations;
        fade::near_stations(&mut image, &plan, *source_m, receivers_m, acoustics);
        image = to_output(image, part, interpolation, peak);
        fade::at_aperture(&mut image, &spread, acoustics);
        image
    };

    let is_in = |window: &Window, index: usize| {
        (0..2).all(|a| window[a].contains(&gathers.columns[index][a]))
    };
    let empty = |index| {
        let by_offset = vec![0.0; gathers.bins * output.shape[2]];
        ShotGather { index, by_offset, by_ring: Vec::new() }
    };
    let indices = 0..gathers.columns.len();
    let mut reached: Vec<_> = indices.clone().filter(|&it| is_in(&window, it)).map(empty).collect();
    // Every slab takes the passes of the whole shot.
    let has_bins = indices.clone().any(|index| is_in(&whole, index));
    let bin_of = |trace| gathers.bin_of(stations.offset_m(trace)).filter(|_| has_bins);
    let bins: BTreeSet<_> = (0..stations.receivers_m.len()).map(bin_of).collect();
    let own_bins: Vec<_> = shot.receiver_traces().iter().map(|it| bin_of(it.0)).collect();
    let mut patch = Patch {
        window: window.clone(),
        image: Vec::new(),
        illumination: (!raw).then(Vec::new),
        storage: Storage::Memory,
    };
    let (mut forward, mut pairs) = (None::<ForwardState>, Vec::new());
    for (bin, traces) in by_bin(recorded, &own_bins, &bins) {
        let mut state = match forward.take() {
            Some(state) => state,
            None => propagator.forward_store(&shot, &source, false)?.0,
        };
        patch.storage = state.storage();
        let is_first = patch.image.is_empty();
        let sums = state.correlate(traces, !raw && is_first)?;
        forward = Some(state).filter(|it| it.is_reusable() && Some(&bin) < bins.last());
        if part.cells() == 0 {
            return Ok((patch, Vec::new()));
        }
        let image = finished(sums.image);
        if let Some(sums) = sums.illumination {
            patch.illumination = Some(to_output(sums, part, Interpolation::Average, 1.0).values);
        }
        for gather in reached.iter_mut().filter(|_| bin.is_some()) {
            let [x, y] = [0, 1].map(|a| gathers.columns[gather.index][a] - window[a].start);
            let start = bin.unwrap_or(0) * output.shape[2] + window[2].start;
            gather.by_offset[start..][..window[2].len()].copy_from_slice(image.column(x, y));
        }
        add(&mut patch.image, image.values);
        add(&mut pairs, sums.pairs);
    }

    for (index, rings) in
        acoustics.subsurface_offsets.iter().flat_map(|it| it.on_rings(&plan.size, &pairs))
    {
        let Some(gather) = reached.iter_mut().find(|it| it.index == index) else { continue };
        let mut to = rings.grid;
        (to.origin_m[2], to.spacing_m[2], to.shape[2]) =
            (output.origin_m[2], output.spacing_m[2], output.shape[2]);
        let [x, y] = gathers.columns[index];
        let mut fade = Volume { grid: output.part(&[x..x + 1, y..y + 1, 0..1]), values: vec![1.0] };
        if !raw {
            fade::at_aperture(&mut fade, &spread, acoustics);
        }
        gather.by_ring = to_output(rings, to, interpolation, peak * fade.values[0]).values;
        ensure_finite(&gather.by_ring)?;
    }
    ensure_finite(&patch.image)?;
    ensure_finite(patch.illumination.as_deref().unwrap_or_default())?;
    Ok((patch, reached))
}

/// For each of the `distinct` bins, in order: the traces, with those zero whose `bins` are others.
fn by_bin(
    mut traces: Traces,
    bins: &[Option<usize>],
    distinct: &BTreeSet<Option<usize>>,
) -> impl Iterator<Item = (Option<usize>, Traces)> {
    let last = distinct.last().copied();
    distinct.iter().copied().map(move |bin| {
        let is_last = Some(bin) == last;
        let values =
            if is_last { std::mem::take(&mut traces.values) } else { traces.values.clone() };
        let mut own = Traces { values, ..traces };
        own.iter_mut().zip(bins).filter(|it| *it.1 != bin).for_each(|it| it.0.fill(0.0));
        (bin, own)
    })
}

/// Empty `sums` count as zeros.
fn add(sums: &mut Vec<f32>, values: Vec<f32>) {
    match sums.is_empty() {
        true => *sums = values,
        false => sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value),
    }
}

/// The filter on the traces that makes a step in velocity a symmetric peak, at a `frequency`
/// relative to the band's highest.
///
/// Traces fired as sources give the time integral of the wave that was recorded, which −iω undoes.
/// The Laplacian brings ω², and in 2-D the two line-source wavefields bring 1/ω between them.
fn zero_phase_response(frequency: f64, is_3d: bool) -> Complex64 {
    // Below this the gain falls again, so that drift in the traces is not magnified.
    const LOWEST: f64 = 0.02;
    let softened = frequency.hypot(LOWEST);
    Complex64::new(0.0, -frequency / if is_3d { softened * softened } else { softened })
}

/// The gain, by frequency, that gives the image the resolution of the data. Correlation multiplies
/// the data by the wavelet's spectrum a second time; this undoes that above the wavelet's peak,
/// up to fivefold. Below the peak it would only bring back backscatter.
fn sharpening<'a>(acoustics: &'a Acoustics) -> impl Fn(f64) -> f64 + 'a {
    const FLOOR: f64 = 0.2;
    let amplitude = |hz| acoustics.wavelet.spectrum(hz).norm();
    let frequencies = (0..=100).map(|step| f64::from(step) / 100.0 * acoustics.band.top_hz());
    let higher =
        |best: (f64, f64), hz| if amplitude(hz) > best.1 { (hz, amplitude(hz)) } else { best };
    let (peak_hz, peak) = frequencies.fold((0.0, f64::MIN_POSITIVE), higher);
    move |hz| if hz > peak_hz { FLOOR.hypot(1.0) / FLOOR.hypot(amplitude(hz) / peak) } else { 1.0 }
}

/// The negative Laplacian, which weighs each product of waves by the squared cosine of half the
/// angle between them, and so removes those of waves that travel together.
fn without_backscatter(image: &Volume, map: &DepthMap) -> Volume {
    let (grid, per_cell) = (image.grid, image.grid.spacing_m[0].powi(-2));
    let [planes, rows, depths] = grid.shape;
    let stretch: Vec<_> = (0..depths).map(|z| map.stretch_at(grid.position_m(2, z))).collect();
    // By distance, side and depth.
    let in_depth: [[Vec<f32>; 2]; RADIUS] = std::array::from_fn(|i| {
        let weight = |z, side: usize| neighbour_weights(&stretch, z)[i][side] / stretch[z].powi(2);
        [0, 1].map(|side| (0..depths).map(|z| (per_cell * weight(z, side)) as f32).collect())
    });
    let across = SECOND.map(|weight| (per_cell * weight) as f32);
    let mut filtered = Volume::zeros(grid);
    filtered.values.par_chunks_mut(depths).enumerate().for_each(|(row, sums)| {
        let (x, y) = (row / rows, row % rows);
        let centre = image.column(x, y);
        let extended = [&[centre[0]; RADIUS], centre, &[centre[depths - 1]; RADIUS]].concat();
        for (distance, ([upper, lower], across)) in (1..).zip(in_depth.iter().zip(across)) {
            // In 2-D the neighbours in y are the column itself, and add nothing.
            let [centre, upper, lower, above, below, west, east, south, north] = [
                centre,
                upper,
                lower,
                &extended[RADIUS - distance..],
                &extended[RADIUS + distance..],
                image.column(x.saturating_sub(distance), y),
                image.column((x + distance).min(planes - 1), y),
                image.column(x, y.saturating_sub(distance)),
                image.column(x, (y + distance).min(rows - 1)),
            ]
            .map(|values| &values[..sums.len()]);
            for z in 0..sums.len() {
                let from = |neighbour: &[f32]| centre[z] - neighbour[z];
                sums[z] += across * ((from(west) + from(east)) + (from(south) + from(north)))
                    + upper[z] * from(above)
                    + lower[z] * from(below);
            }
        }
    });
    filtered
}
