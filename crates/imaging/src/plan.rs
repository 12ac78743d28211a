//! Each shot's own computing grid and time step, from the band and the velocities under it.

use crate::model::{Property, Values};
use crate::time_map::TimeAxis;
use crate::{Acoustics, Error};
use echolith_grid::{Gather, Grid, Interpolation, Point, Regrid, Traces, Volume, Window};
use echolith_wave::{ActiveRegion, Medium, Shot, Size, Station, cpml, scheme};
use rayon::prelude::*;
use std::f64::consts::TAU;
use std::sync::Arc;

/// Limits for one shot, each far above what a machine can finish.
const MOST_CELLS: f64 = 5e10;
const MOST_STEPS: f64 = 1e7;

/// A band-limited step in velocity overshoots. This much is kept, and costs as much in time.
pub(crate) const OVERSHOOT: f64 = 1.03;

/// Positions that differ by less than this share of a cell count as the same.
const SLACK: f64 = 1e-4;

/// What planning needs to know of a shot.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// Corners of the box around its source and receivers.
    pub low_m: Point,
    pub high_m: Point,
    pub receivers: usize,
    /// Whether the receivers are known to share a depth, which takes less memory.
    pub receivers_at_one_depth: bool,
    /// Record time of its last sample.
    pub end_s: f64,
}

impl Spread {
    pub fn of(gather: &Gather) -> Self {
        let corner = |pick: fn(f64, f64) -> f64| {
            [0, 1, 2].map(|axis| {
                gather.receivers_m.iter().map(|at| at[axis]).fold(gather.source_m[axis], pick)
            })
        };
        let last_start_s = gather.starts_s.iter().copied().fold(f64::MIN, f64::max);
        let end_s = last_start_s + (gather.traces.samples - 1) as f64 * gather.interval_s;
        Self {
            low_m: corner(f64::min),
            high_m: corner(f64::max),
            receivers: gather.receivers_m.len(),
            receivers_at_one_depth: gather.receivers_m.windows(2).all(|two| two[0][2] == two[1][2]),
            end_s,
        }
    }
}

/// How one shot is computed. Making it is quick, and allocates no array.
#[derive(Clone, Debug)]
pub struct Plan {
    pub size: Size,
    pub(crate) steps: TimeAxis,
    /// The shot's aperture, in the velocity's cells.
    pub(crate) aperture: Window,
    /// The most planes of the model that regridding holds at once.
    regridded_planes: usize,
    /// The longest stable v Δt / h.
    courant: f64,
    fastest_m_s: f64,
    duration_s: f64,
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
        let [slowest_m_s, fastest_m_s] = acoustics.range_m_s(&aperture);
        let fastest_m_s = OVERSHOOT * fastest_m_s;
        let within_limit = |what, count: f64, limit| {
            if count <= limit {
                Ok(())
            } else {
                Err(Error::TooLarge { what, count, limit, max_hz: band.max_hz, slowest_m_s })
            }
        };

        let (cell_m, lit) =
            (scheme::cell_m(slowest_m_s, band.max_hz), velocity.grid.part(&aperture));
        let (mut origin_m, mut cells) = (lit.origin_m, [1.0; 3]);
        for &axis in velocity.grid.axes() {
            let (clearance_m, layer_m) =
                (Station::CLEARANCE as f64 * cell_m, cpml::LAYER as f64 * cell_m);
            if axis != 2 || !free_surface {
                origin_m[axis] = origin_m[axis].min(spread.low_m[axis] - clearance_m) - layer_m;
            }
            let end_m = lit.end_m()[axis].max(spread.high_m[axis] + clearance_m) + layer_m;
            // Whole tiles and whole vectors cost no more than parts of them.
            let multiple = if axis == 2 { cpml::LAYER } else { ActiveRegion::BLOCK } as f64;
            let least =
                ((end_m - origin_m[axis]) / cell_m + 1.0 - SLACK).max(Medium::MIN_CELLS as f64);
            cells[axis] = (least / multiple).ceil() * multiple;
        }
        within_limit("cells for one shot", cells.iter().product(), MOST_CELLS)?;
        let grid =
            Grid { origin_m, spacing_m: [cell_m; 3], shape: cells.map(|cells| cells as usize) };

        if spread.end_s <= onset_s {
            return Err(Error::RecordTooEarly { end_s: spread.end_s, onset_s });
        }
        let duration_s = spread.end_s + TimeAxis::fade_s(band) - onset_s;
        let ranges: Vec<_> = properties.iter().map(Property::range).collect();
        let courant = (equation.stable_courant)(grid.axes().len(), &ranges);
        let step_s = courant * cell_m / fastest_m_s;
        within_limit("time steps", duration_s / step_s, MOST_STEPS)?;
        let steps = TimeAxis { start_s: onset_s, step_s, levels: 0, band };
        let Spread { receivers, receivers_at_one_depth, .. } = *spread;
        let size = Size {
            equation,
            grid,
            free_surface,
            sources: 1,
            receivers,
            receivers_at_one_depth,
            levels: 0,
            snapshot_every: 0,
        };
        let planes_of = |property: &Property| match property.values {
            Values::Volume(own) => covering(&own.grid, lit.origin_m, lit.end_m())[0].len(),
            Values::Uniform(_) => 0,
        };
        let regridded_planes = properties.iter().map(planes_of).fold(aperture[0].len(), usize::max);
        let plan =
            Self { size, steps, aperture, regridded_planes, courant, fastest_m_s, duration_s };
        Ok(plan.with_step_for(fastest_m_s))
    }

    /// The same grid, with the longest step that is stable up to `fastest_m_s`.
    pub(crate) fn with_step_for(mut self, fastest_m_s: f64) -> Self {
        let (size, steps) = (&mut self.size, &mut self.steps);
        steps.step_s = self.courant * size.grid.spacing_m[0] / fastest_m_s;
        // A sum of products is exact as long as no two frequencies add up to the sampling rate.
        size.snapshot_every = (TAU / (2.0 * steps.phase_per_step(steps.band.top_hz()))) as usize;
        let least_steps = (self.duration_s / steps.step_s) as usize + 1;
        steps.levels = least_steps.next_multiple_of(size.snapshot_every) + 1;
        size.levels = steps.levels;
        Self { fastest_m_s, ..self }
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
        let Size { equation, grid, receivers, levels, .. } = self.size;
        // Each parameter may leave a copy of itself beside the coefficients that are made of it.
        let arrays = 1 + 2 * equation.parameters.len() + equation.coefficient_fields.len();
        let region = 4 * grid.cells() / ActiveRegion::BLOCK.pow(grid.axes().len() as u32);
        let regridding = self.regridded_planes * grid.shape[1] * grid.shape[2];
        (size_of::<f32>() * (arrays * grid.cells() + regridding + region + receivers * levels)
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
        self.build_in(self.medium(acoustics, self.squared_slowness(acoustics))?, acoustics, gather)
    }

    /// 1/v² on the computing grid. The equation is linear in it, so a coarser cell must average it.
    pub(crate) fn squared_slowness(&self, Acoustics { velocity, .. }: &Acoustics) -> Volume {
        Regrid::within(velocity.grid, &self.aperture, self.size.grid, Interpolation::Material)
            .apply(&velocity.values, |v| 1.0 / (v * v))
    }

    pub(crate) fn medium(
        &self,
        acoustics: &Acoustics,
        squared_slowness: Volume,
    ) -> Result<Medium, Error> {
        let (mut velocity, least) = (squared_slowness, self.fastest_m_s.powi(-2) as f32);
        velocity.values.par_iter_mut().for_each(|value| *value = 1.0 / value.max(least).sqrt());
        let Size { equation, grid, free_surface, .. } = self.size;
        let lit = acoustics.velocity.grid.part(&self.aperture);
        let under_aperture = |own: &Grid| covering(own, lit.origin_m, lit.end_m());
        let parameters = acoustics.properties.iter().map(|it| it.resampled(under_aperture, grid));
        Ok(Medium::new(equation, velocity, parameters.collect(), self.steps.step_s, free_surface)?)
    }

    /// As [`Self::build`], in a medium that is already made.
    pub(crate) fn build_in(
        &self,
        medium: Medium,
        acoustics: &Acoustics,
        gather: &Gather,
    ) -> Result<(Arc<Shot>, Traces), Error> {
        let Size { levels, snapshot_every, .. } = self.size;
        let intervals = (levels - 1) / snapshot_every;
        let shot =
            Shot::new(medium, &[gather.source_m], &gather.receivers_m, intervals, snapshot_every)?;
        let source = self.steps.source(&acoustics.wavelet, acoustics.wavelet_extent_s[1]);
        Ok((Arc::new(shot.skipping(acoustics.band.max_hz)), source))
    }
}
