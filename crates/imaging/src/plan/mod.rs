//! Each shot's own computing grid and time step, from the band and the velocities under it.

mod slabs;
mod spread;

pub use spread::Spread;

use crate::model::{self, Property};
use crate::time_map::TimeAxis;
use crate::{Acoustics, Error, depth_steps, shear};
use echolith_grid::{DepthMap, Gather, Grid, Interpolation, Point, Regrid, Traces, Volume, Window};
use echolith_phases::{Phase, enter};
use echolith_wave::{
    ActiveRegion, ColumnPair, LayerImaging, Layers, Medium, Shot, Size, Slab, Station, Team,
    Thickness, scheme,
};
use rayon::prelude::*;
use std::f64::consts::TAU;
use std::sync::Arc;

/// Limits for one shot, each far above what a machine can finish.
const MOST_CELLS: f64 = 5e10;
const MOST_DEPTHS: f64 = 1e6;
const MOST_STEPS: f64 = 1e7;

/// A band-limited step in velocity overshoots. This much is kept, and costs as much in time.
pub(crate) const OVERSHOOT: f64 = 1.03;

/// How much sooner cells become active for the sake of subsurface offsets, in dominant periods.
const PAIR_LEAD_PERIODS: f64 = 1.0;

/// Positions that differ by less than this share of a cell count as the same.
const SLACK: f64 = 1e-4;

/// How one shot is computed. Making it is quick, and allocates no volume.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Of the slab, if it has one.
    pub size: Size,
    pub(crate) slab: Option<Slab>,
    pub(crate) steps: TimeAxis,
    /// The shot's aperture, in the velocity's cells.
    pub(crate) aperture: Window,
    /// The true depths of the grid's mapped ones.
    pub(crate) depth_map: DepthMap,
    /// The longest stable v Δt / h at each depth.
    courants: Vec<f64>,
    pub(crate) duration_s: f64,
}

/// The samples of `grid` from the last at or before `low_m` to the first at or after `high_m`.
fn covering(grid: &Grid, low_m: Point, high_m: Point) -> Window {
    [0, 1, 2].map(|axis| {
        let index = |position_m: f64| (position_m - grid.origin_m[axis]) / grid.spacing_m[axis];
        let last = grid.shape[axis] - 1;
        ((index(low_m[axis]) + SLACK) as usize).min(last)
            ..((index(high_m[axis]) - SLACK).ceil() as usize).min(last) + 1
    })
}

fn stable_step_s(courants: &[f64], cell_m: f64, fastest_m_s: impl Iterator<Item = f64>) -> f64 {
    courants
        .iter()
        .zip(fastest_m_s)
        .map(|(courant, v)| courant * cell_m / v)
        .fold(f64::MAX, f64::min)
}

impl Plan {
    pub fn new(acoustics: &Acoustics, spread: &Spread) -> Result<Self, Error> {
        let Acoustics {
            velocity,
            equation,
            ref properties,
            band,
            aperture_m,
            free_surface,
            wavelet_extent_s: [onset_s, _],
            ..
        } = *acoustics;
        let widened = |[x, y, _]: Point, by_m: f64, z_m: f64| [x + by_m, y + by_m, z_m];
        let low_m = widened(spread.low_m, -aperture_m, velocity.grid.origin_m[2]);
        let aperture = covering(
            &velocity.grid,
            low_m,
            widened(spread.high_m, aperture_m, velocity.grid.end_m()[2]),
        );
        let slabs = acoustics.bounds.under(&aperture);
        let [slowest_m_s, _] = slabs.range_m_s(f64::MIN, f64::MAX);
        let within_limit = |what, count: f64, limit| {
            if count <= limit {
                Ok(())
            } else {
                Err(Error::TooLarge { what, count, limit, max_hz: band.max_hz, slowest_m_s })
            }
        };

        let (cell_m, lit) =
            (scheme::cell_m(slowest_m_s, band.max_hz), velocity.grid.part(&aperture));
        let mut layers =
            Layers::new(free_surface, |axis, end| match spread.may_graze(&lit, axis, end) {
                _ if acoustics.is_for_rtm => Thickness::Thin,
                false => Thickness::Moderate,
                true => Thickness::Thick,
            })
            .with_margins(equation.has_margins);
        if acoustics.images_layers {
            let is_near = spread.is_near_a_corner(&lit, acoustics.wavelength_m(), free_surface);
            layers.imaging =
                if is_near { LayerImaging::Whole } else { LayerImaging::WithoutCorners };
        }
        let (clearance_m, mut origin_m) = (Station::CLEARANCE as f64 * cell_m, lit.origin_m);
        for &axis in velocity.grid.axes().iter().filter(|&&axis| axis != 2 || !free_surface) {
            let layer_m = layers.cells(axis)[0] as f64 * cell_m;
            origin_m[axis] = origin_m[axis].min(spread.low_m[axis] - clearance_m) - layer_m;
        }
        let cells_to = |axis: usize, model_end_m: f64, last_station_m: f64| {
            let end_m = model_end_m.max(last_station_m + clearance_m);
            let layer = layers.cells(axis)[1];
            let least = (end_m - origin_m[axis]) / cell_m + 1.0 + layer as f64;
            // Whole tiles and whole vectors cost no more than parts of them.
            let multiple = if axis == 2 {
                layers.absorbing(2)[1].next_power_of_two()
            } else {
                ActiveRegion::BLOCK
            } as f64;
            ((least - SLACK).max(layers.fewest_cells(axis) as f64) / multiple).ceil() * multiple
        };
        let mut cells = [1.0; 3];
        for &axis in velocity.grid.axes() {
            cells[axis] = cells_to(axis, lit.end_m()[axis], spread.high_m[axis]);
        }
        within_limit("cells for one shot", cells.iter().product(), MOST_CELLS)?;
        within_limit("depths for one shot", cells[2], MOST_DEPTHS)?;

        let (ends_m, top_cells) = ([origin_m[2], lit.end_m()[2]], layers.cells(2)[0]);
        let suited_m_s = slowest_m_s / acoustics.slowest_share;
        let mut stretch = depth_steps::stretches(&slabs, ends_m, top_cells, cell_m, suited_m_s);
        let map = DepthMap::new(origin_m[2], cell_m, stretch.clone());
        cells[2] = cells_to(2, map.mapped_m(ends_m[1]), map.mapped_m(spread.high_m[2]));
        stretch.resize(cells[2] as usize, stretch[stretch.len() - 1]);
        let depth_map = DepthMap::new(origin_m[2], cell_m, stretch);
        let grid =
            Grid { origin_m, spacing_m: [cell_m; 3], shape: cells.map(|cells| cells as usize) };

        if spread.end_s <= onset_s {
            return Err(Error::RecordTooEarly { end_s: spread.end_s, onset_s });
        }
        let duration_s = spread.end_s + TimeAxis::fade_s(band) - onset_s;
        let ranges: Vec<_> = properties.iter().map(Property::range).collect();
        let lateral_axes = (grid.axes().len() - 1) as f64;
        let courant =
            |stretch: &f64| (equation.stable_courant)(lateral_axes + stretch.powi(-2), &ranges);
        let courants: Vec<_> = depth_map.stretches().iter().map(courant).collect();
        let fastest_m_s = (0..grid.shape[2]).map(|z| {
            let depth_m = |cells: f64| depth_map.true_m(grid.position_m(2, z) + cells * cell_m);
            OVERSHOOT * slabs.range_m_s(depth_m(-1.0), depth_m(1.0))[1]
        });
        let step_s = stable_step_s(&courants, cell_m, fastest_m_s);
        within_limit("time steps", duration_s / step_s, MOST_STEPS)?;
        let steps = TimeAxis { start_s: onset_s, step_s, levels: 0, band };
        let receivers = spread.receivers;

        let (sources, levels, snapshot_every, column_pairs) = (1, 0, 0, 0);
        let mut size = Size {
            equation,
            grid,
            layers,
            sources,
            receivers,
            levels,
            snapshot_every,
            column_pairs,
        };
        size.column_pairs = acoustics.subsurface_offsets.map_or(0, |it| it.lags(&size).count());
        let plan = Self { size, slab: None, steps, aperture, depth_map, courants, duration_s };
        Ok(plan.with_step(step_s))
    }

    /// The plan of this member of a `team`, or else of the whole shot.
    pub(crate) fn of_member(
        acoustics: &Acoustics,
        spread: &Spread,
        team: Option<&Arc<dyn Team>>,
    ) -> Result<Self, Error> {
        let plan = Self::new(acoustics, spread)?;
        let Some(team) = team else { return Ok(plan) };
        let work = slabs::work_by_block(&plan, acoustics, spread);
        let slab = Slab::of(&plan.size, team, &work)?;
        Ok(Self { size: slab.as_ref().map_or(plan.size, Slab::size), slab, ..plan })
    }

    /// The same for the largest slab among so many `members`, as far as memory goes.
    pub fn shared_among(self, members: usize, halo_steps: usize) -> Self {
        Self { size: Slab::largest(&self.size, members, halo_steps), ..self }
    }

    /// The longest step that is stable, given the fastest velocity at each depth.
    pub(crate) fn stable_step_s(&self, fastest_m_s: impl Iterator<Item = f64>) -> f64 {
        stable_step_s(&self.courants, self.size.grid.spacing_m[0], fastest_m_s)
    }

    pub(crate) fn with_step(mut self, step_s: f64) -> Self {
        let (size, steps) = (&mut self.size, &mut self.steps);
        steps.step_s = step_s;
        // A sum of products is exact as long as no two frequencies add up to the sampling rate.
        size.snapshot_every = (TAU / (2.0 * steps.phase_per_step(steps.band.top_hz()))) as usize;
        let least_steps = (self.duration_s / steps.step_s) as usize + 1;
        steps.levels = least_steps.next_multiple_of(size.snapshot_every) + 1;
        size.levels = steps.levels;
        self
    }

    /// The least and the greatest true depth step.
    pub fn depth_steps_m(&self) -> [f64; 2] {
        let most = self.depth_map.stretches().iter().copied().fold(1.0, f64::max);
        [1.0, most].map(|stretch| stretch * self.size.grid.spacing_m[2])
    }

    pub fn step_s(&self) -> f64 {
        self.steps.step_s
    }

    /// Cell updates in one propagation, if none were skipped.
    pub fn updates(&self) -> f64 {
        self.size.grid.cells() as f64 * self.size.levels as f64
    }

    /// The most that a shot holds besides its gather and the back end's own arrays.
    pub fn host_bytes(&self) -> u64 {
        let Size { grid, receivers, levels, .. } = self.size;
        let arrays = self.size.medium_volumes();
        let cubes =
            self.depth_map.stretches().iter().sum::<f64>() as usize * grid.shape[0] * grid.shape[1];
        let region = 4 * cubes / ActiveRegion::BLOCK.pow(grid.axes().len() as u32);

        // Each thread regrids a plane at a time.
        let plane =
            self.aperture[1].len().max(grid.shape[1]) * self.aperture[2].len().max(grid.shape[2]);
        let regridding = 2 * plane * rayon::current_num_threads();
        (size_of::<f32>() * (arrays * grid.cells() + regridding + region + receivers * levels)
            + size_of::<f32>() * 2 * self.size.pair_floats()
            + size_of::<ColumnPair>() * self.size.column_pairs
            + 2 * size_of::<Station>() * receivers) as u64
    }

    /// The samples of `output` that the shot's image covers.
    pub fn image_window(&self, acoustics: &Acoustics, output: &Grid) -> Window {
        let lit = acoustics.velocity.grid.part(&self.aperture);
        [0, 1, 2].map(|axis| {
            let index =
                |position_m: f64| (position_m - output.origin_m[axis]) / output.spacing_m[axis];
            let end = ((index(lit.end_m()[axis]) + 1.0 + SLACK) as usize).min(output.shape[axis]);
            ((index(lit.origin_m[axis]) - SLACK).ceil() as usize).min(end)..end
        })
    }

    /// The discrete problem, and its source trace.
    pub(crate) fn build(
        &self,
        acoustics: &Acoustics,
        gather: &Gather,
    ) -> Result<(Arc<Shot>, Traces), Error> {
        let medium = self.medium(acoustics, gather, self.squared_slowness(acoustics))?;
        self.build_in(medium, acoustics, gather)
    }

    /// 1/v² on the computing grid. The equation is linear in it, so a coarser cell must average it.
    pub(crate) fn squared_slowness(&self, Acoustics { velocity, .. }: &Acoustics) -> Volume {
        enter(Phase::Regridding);
        let to = (self.size.grid, &self.depth_map);
        Regrid::onto_mapped(velocity.grid, &self.aperture, to, Interpolation::Material)
            .apply(&velocity.values, |v| 1.0 / (v * v))
    }

    /// Clips the overshoots that are too fast for the time step.
    pub(crate) fn keep_stable(&self, squared_slowness: &mut Volume) {
        let Grid { spacing_m, shape, .. } = self.size.grid;
        let least = |courant: &f64| (self.steps.step_s / (courant * spacing_m[0])).powi(2) as f32;
        let least: Vec<_> = self.courants.iter().map(least).collect();
        squared_slowness.values.par_chunks_mut(shape[2]).for_each(|column| {
            column.iter_mut().zip(&least).for_each(|(it, &least)| *it = it.max(least));
        });
    }

    pub(crate) fn medium(
        &self,
        acoustics: &Acoustics,
        gather: &Gather,
        squared_slowness: Volume,
    ) -> Result<Medium, Error> {
        let (Size { equation, grid, layers, .. }, mut velocity) = (self.size, squared_slowness);
        self.keep_stable(&mut velocity);
        velocity.values.par_chunks_mut(grid.shape[2]).for_each(|column| {
            column.iter_mut().for_each(|it| *it = 1.0 / it.sqrt());
        });
        let lit = acoustics.velocity.grid.part(&self.aperture);
        let under_aperture = |own: &Grid| covering(own, lit.origin_m, lit.end_m());
        // Suppressing shear waves smooths the parameters, so a slab needs them beyond its planes.
        let margin =
            (equation.fields - 1) * (acoustics.wavelength_m() / grid.spacing_m[0] + 1.0) as usize;
        let (wide, first) = self.slab.as_ref().map_or((grid, 0), |slab| slab.grid(margin));
        let regrid = |own: &Grid| {
            let to = (wide, &self.depth_map);
            Regrid::onto_mapped(*own, &under_aperture(own), to, Interpolation::Material)
        };
        let depths_m = Vec::from_iter(
            (0..grid.shape[2]).map(|z| self.depth_map.true_m(grid.position_m(2, z))),
        );
        let mut parameters = model::resampled(&acoustics.properties, regrid, wide, &depths_m);
        if let ([epsilon, delta, ..], 2) = (&mut parameters[..], equation.fields) {
            shear::suppress([epsilon, delta], &depths_m, acoustics, gather, self.slab.as_ref())?;
        }
        for parameter in parameters.iter_mut().filter(|_| wide != grid) {
            parameter.values.drain(..first * grid.shape[1] * grid.shape[2]);
            parameter.values.truncate(grid.cells());
            parameter.grid = grid;
        }
        let steps = (self.steps.step_s, self.depth_map.stretches());
        Ok(Medium::of_slab(equation, velocity, parameters, steps, layers, self.slab.clone())?)
    }

    /// As [`Self::build`], in a medium that is already made.
    pub(crate) fn build_in(
        &self,
        medium: Medium,
        acoustics: &Acoustics,
        gather: &Gather,
    ) -> Result<(Arc<Shot>, Traces), Error> {
        enter(Phase::Bounding);
        let Size { levels, snapshot_every, .. } = self.size;
        let intervals = (levels - 1) / snapshot_every;
        let shot =
            Shot::new(medium, &[gather.source_m], &gather.receivers_m, intervals, snapshot_every)?;
        let mut source = self.steps.source(&acoustics.wavelet, acoustics.wavelet_extent_s[1]);
        // A slab may have several parts of the source, or none.
        source.values = source.values.repeat(shot.sources().len());

        let lags = acoustics.subsurface_offsets.iter().flat_map(|it| it.lags(&self.size));
        let lead = (PAIR_LEAD_PERIODS * acoustics.band.period_s() / self.step_s()) as usize;
        let shot = shot.skipping(acoustics.band.max_hz)?;
        Ok((Arc::new(shot.with_column_pairs(lags.map(|it| it.pair).collect(), lead)?), source))
    }
}
