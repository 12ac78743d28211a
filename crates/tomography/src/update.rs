//! One update of the velocity, from an image and the picks of its gathers.

use crate::covariance::Covariance;
use crate::equations::{Event, Row, solve};
use crate::rays::{RayModel, Reflection, corners};
use crate::{Moveout, Pick, dips};
use echolith_grid::{AnyVolume, Grid, Interpolation, Point, Regrid, Volume};
use echolith_imaging::{Error, Model};
use rayon::prelude::*;
use std::f64::consts::FRAC_PI_2;

/// Each scale is this many times the next.
const SCALE_RATIO: f64 = 2.5;
/// By default, the shortest scale along the layers. Each is so many times shorter across them.
const FINEST_WAVELENGTHS: f64 = 2.0;
const ASPECT: f64 = 2.5;
/// The share by which the first velocity is expected to be wrong at each scale.
const DEVIATION: f64 = 0.02;
/// No update changes the logarithm of a velocity by more than this.
const MOST_CHANGE: f32 = 0.12;
const MOST_DEPTHS: f64 = 120.0;
/// The equations have at most this many entries, which take eight bytes each.
const MOST_ENTRIES: usize = 25_000_000;
const EVENTS_A_GATHER: usize = 24;

/// The directions of a survey's offsets.
#[derive(Clone, Copy, Default)]
pub struct Azimuths {
    /// The sums of (x² − y²), 2xy and x² + y² over its offsets (x, y).
    pub moments: [f64; 3],
}

impl Azimuths {
    pub fn add(&mut self, [x, y]: [f64; 2]) {
        let more = [x * x - y * y, 2.0 * x * y, x * x + y * y];
        self.moments = [0, 1, 2].map(|it| self.moments[it] + more[it]);
    }

    /// The main azimuth, and the one square to it if it matters; each with its share.
    fn shares(&self) -> Vec<(f64, f64)> {
        let [cosines, sines, all] = self.moments;
        let (main, share) = (sines.atan2(cosines) / 2.0, 0.5 + 0.5 * cosines.hypot(sines) / all);
        if share < 0.8 {
            vec![(main, share), (main + FRAC_PI_2, 1.0 - share)]
        } else {
            vec![(main, 1.0)]
        }
    }
}

/// What stays the same through a tomography's iterations.
pub struct Problem {
    /// On which each update is found.
    nodes: Grid,
    period_s: f64,
    wavelength_m: f64,
    stations_m: f64,
    /// For each column of the velocity, how many samples from the top are fixed.
    fixed_top: Vec<u32>,
    /// The lengths, sideways, over which updates are smooth; the longest first.
    scales_m: Vec<f64>,
    most_entries: usize,
}

impl Problem {
    /// `gathers` has a sample for each gather, and on its last axis one for each offset. Updates are
    /// smooth over at least `smooth_m`, by default about two wavelengths.
    pub fn new(
        velocity: &AnyVolume,
        gathers: &Grid,
        [period_s, stations_m]: [f64; 2],
        fixed_top: Vec<u32>,
        smooth_m: Option<f64>,
    ) -> Self {
        let (model, wavelength_m) = (velocity.grid, Self::wavelength_m(velocity, period_s));
        let (mut nodes, lengths_m) =
            (model, [0, 1, 2].map(|a| model.end_m()[a] - model.origin_m[a]));
        for &axis in model.axes() {
            // Beyond the gathers and the reach of their rays, the edge of an update goes on.
            let span_m = match axis {
                2 => [model.origin_m[2], model.end_m()[2]],
                _ => [
                    model.origin_m[axis].max(gathers.origin_m[axis] - lengths_m[2]),
                    model.end_m()[axis].min(gathers.end_m()[axis] + lengths_m[2]),
                ],
            };
            let step_m = match axis {
                2 => (wavelength_m / 4.0).max(lengths_m[2] / MOST_DEPTHS),
                _ => gathers.spacing_m[axis],
            };
            (nodes.origin_m[axis], nodes.spacing_m[axis]) = (span_m[0], step_m);
            nodes.shape[axis] = (((span_m[1] - span_m[0]) / step_m).ceil() as usize + 1).max(2);
        }
        let finest_m =
            smooth_m.unwrap_or(FINEST_WAVELENGTHS * wavelength_m).max(1.5 * nodes.spacing_m[0]);
        let width_m =
            (0..2).map(|a| gathers.end_m()[a] - gathers.origin_m[a]).fold(lengths_m[2], f64::max);
        let longer = |&it: &f64| (it < width_m / 2.0).then_some(SCALE_RATIO * it);
        let mut scales_m: Vec<_> = std::iter::successors(Some(finest_m), longer).collect();
        scales_m.reverse();
        let each_row = 3 * nodes.shape[2] * if nodes.is_3d() { 4 } else { 1 };
        let most_entries = (gathers.cells() * EVENTS_A_GATHER * each_row / 2).min(MOST_ENTRIES);
        Self { nodes, period_s, wavelength_m, stations_m, fixed_top, scales_m, most_entries }
    }

    /// The dominant one, at the mean slowness.
    pub fn wavelength_m(velocity: &AnyVolume, period_s: f64) -> f64 {
        let slowness: f64 = velocity.values.iter().map(|&it| f64::from(it).recip()).sum();
        period_s * velocity.values.len() as f64 / slowness
    }

    /// The most that [`Self::change`] holds.
    pub fn bytes(&self) -> usize {
        12 * self.most_entries + 400 * self.nodes.cells() + size_of_val(&self.fixed_top[..])
    }

    /// The number of updates after which every scale is free, and the shortest that one has.
    pub fn updates_to_finest(&self) -> usize {
        self.scales_m.len()
    }

    pub fn shortest_scale_m(&self, update: usize) -> f64 {
        self.scales_m[update.min(self.scales_m.len() - 1)]
    }

    /// The change in the logarithm of the first slowness that flattens the picks, which are those of
    /// the image's `columns`. The `model` has the change `so_far`. It is the whole change that is kept
    /// small and smooth, so that noise does not build up. `update` counts from 0, and frees ever
    /// shorter scales.
    pub fn change(
        &self,
        model: &Model,
        image: &Volume,
        (columns, moveouts): (&[[usize; 2]], &[Moveout]),
        azimuths: Azimuths,
        (update, so_far): (usize, &[f32]),
    ) -> Result<Vec<f32>, Error> {
        let rays = RayModel::new(model, self.nodes, 1.5 * self.wavelength_m, self.stations_m)?;
        let slopes = dips::slopes(image, self.nodes, 1.5 * self.wavelength_m);
        let mut picks: Vec<_> = (columns.iter().zip(moveouts))
            .flat_map(|(column, it)| it.picks.iter().map(move |pick| (column, pick)))
            .collect();
        picks.sort_by(|a, b| b.1.quality.total_cmp(&a.1.quality));
        let (mut events, mut entries, shares) = (Vec::new(), 0, azimuths.shares());
        for some in picks.chunks(64) {
            let event = |&(&[x, y], pick): &(&[usize; 2], &Pick)| {
                let depth_m = image.grid.origin_m[2] + pick.place * image.grid.spacing_m[2];
                let at_m = [image.grid.position_m(0, x), image.grid.position_m(1, y), depth_m];
                self.event(&rays, &model.velocity.grid, (at_m, &slopes), pick, &shares)
            };
            let more: Vec<Event> = some.par_iter().filter_map(event).collect();
            entries +=
                more.iter().flat_map(|it| &it.rows).map(|it| it.entries.len()).sum::<usize>();
            events.extend(more);
            if entries > self.most_entries {
                break;
            }
        }

        let free_m = &self.scales_m[..=update.min(self.scales_m.len() - 1)];
        let down_m = |&sideways_m: &f64| (sideways_m / ASPECT).max(self.wavelength_m);
        let mut scales: Vec<_> = free_m.iter().map(|it| ([*it, down_m(it)], DEVIATION)).collect();
        // Layers may be wrong each on its own.
        scales.push(([free_m[0], down_m(&free_m[free_m.len() - 1])], DEVIATION));
        let mut values = solve(events, &Covariance::new(&slopes, &scales), so_far);
        let limit = |(new, old): (&mut f32, &f32)| {
            *new = old + MOST_CHANGE * ((*new - old) / MOST_CHANGE).tanh()
        };
        values.iter_mut().zip(so_far).for_each(limit);
        Ok(values)
    }

    pub fn no_change(&self) -> Vec<f32> {
        vec![0.0; self.nodes.cells()]
    }

    /// Applies a change to the samples of the first `velocity` that are free.
    pub fn apply(&self, velocity: &mut Volume, change: &[f32]) {
        let regrid = Regrid::new(self.nodes, velocity.grid, Interpolation::Linear);
        let (changes, depths) = (regrid.apply(change, |it| it).values, velocity.grid.shape[2]);
        let columns = velocity.values.chunks_mut(depths).zip(changes.chunks(depths));
        for ((column, changes), &fixed) in columns.zip(&self.fixed_top) {
            let free = column.iter_mut().zip(changes).skip(fixed as usize);
            free.for_each(|(value, change)| {
                *value = (*value * (-change).exp()).clamp(50.0, 10_000.0)
            });
        }
    }

    /// The equations of a pick at a point of the image; None if too few of its rays arrive.
    fn event(
        &self,
        rays: &RayModel,
        velocity: &Grid,
        (at_m, slopes): (Point, &[Volume; 2]),
        pick: &Pick,
        azimuths: &[(f64, f64)],
    ) -> Option<Event> {
        let [in_x, in_y] = slopes.each_ref().map(|slopes| {
            let mut slope = 0.0;
            corners(&self.nodes, at_m, |node, weight| slope += weight * slopes.values[node]);
            f64::from(slope)
        });
        let unit = |it: Point| it.map(|part| part / echolith_grid::distance_m(it, [0.0; 3]));
        let is_free = |at_m: Point| {
            let [x, y, z] = velocity.nearest(at_m);
            z >= self.fixed_top[x * velocity.shape[1] + y] as usize
        };
        let (period_s, vertical_s_per_m) = (self.period_s, 2.0 / rays.velocity_m_s(at_m));
        let mut guesses = vec![0.5 / (at_m[2] - self.stations_m); azimuths.len()];
        let row = |residual: &crate::moveout::Residual| {
            let mut entries = Vec::new();
            for (&(azimuth, share), guess) in azimuths.iter().zip(&mut guesses) {
                let (y, x) = azimuth.sin_cos();
                let (normal, along) = (unit([in_x, in_y, -1.0]), unit([x, y, x * in_x + y * in_y]));
                let pair =
                    rays.aim(&Reflection { at_m, normal, along }, residual.offset_m, guess)?;
                let scale = share * vertical_s_per_m / pair.s_per_m / period_s;
                for &(at_m, step_s) in pair.steps.iter().filter(|it| is_free(it.0)) {
                    let by = (scale * step_s) as f32;
                    corners(&self.nodes, at_m, |node, it| entries.push((node as u32, by * it)));
                }
            }
            entries.sort_unstable_by_key(|it| it.0);
            let same_node = entries.chunk_by(|a, b| a.0 == b.0);
            let mut entries: Vec<_> =
                same_node.map(|it| (it[0].0, it.iter().map(|it| it.1).sum())).collect();
            entries.shrink_to_fit();
            Some(Row {
                entries,
                late: (residual.late_s / period_s) as f32,
                weight: residual.weight as f32,
            })
        };
        let rows: Vec<_> = pick.residuals.iter().filter_map(row).collect();
        (rows.len() > 2).then_some(Event { rows, quality: pick.quality as f32 })
    }
}
