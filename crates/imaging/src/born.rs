//! How one shot's traces depend on the squared slowness m = 1/v²: Born modelling and its adjoint.
//!
//! A change δm scatters the source's wave p as the source −δm ∂²p/∂t² would. The second derivative
//! commutes with propagation, so it is taken on the traces, where it is exactly −ω².

use crate::plan::OVERSHOOT;
use crate::time_map::TimeMap;
use crate::{Acoustics, Error, Patch, Plan, Spread, band_pass, ensure_finite, peak_of};
use echolith_grid::{Gather, Grid, Interpolation, Regrid, Traces, Volume, Window, cells_of};
use echolith_wave::{Correlation, Device, Medium, Shot};
use std::f64::consts::TAU;

/// The time step suits the fastest velocity rounded up to a whole power of this. So a small change
/// seldom alters it, and a wide bound on the velocity costs nothing until it is reached.
const VELOCITY_RUNG: f64 = 1.04;

/// What an inversion has added to the squared slowness.
#[derive(Clone, Copy)]
pub struct SlownessChange<'a> {
    /// On the velocity's grid.
    pub values: &'a [f32],
    /// No velocity exceeds this, before the change or after it.
    pub fastest_m_s: f64,
}

/// A shot, and the map from the changes on some grid to its computing cells.
///
/// Changes never enter the absorbing layers, where a correlation is not their derivative. The
/// computing grid and the layers follow the unchanged velocity, so the traces are a smooth function of the change.
pub struct BornOperator<'a> {
    gather: &'a Gather,
    band_hz: Option<[f64; 4]>,
    plan: Plan,
    shot: Shot,
    source: Traces,
    /// The samples of the changes' grid that matter, and the computing cells that they reach.
    window: Window,
    cells: Window,
    regrid: Regrid,
    /// Indices among `cells` where the band-limited velocity overshot its bound and is held there.
    held: Vec<usize>,
}

impl<'a> BornOperator<'a> {
    /// For changes on `grid`; none if the shot's aperture misses it. Traces have the stations and
    /// sampling of `gather`, and pass the band-pass `band_hz`.
    pub fn on(
        grid: &Grid,
        acoustics: &Acoustics,
        gather: &'a Gather,
        band_hz: Option<[f64; 4]>,
    ) -> Result<Option<Self>, Error> {
        let plan = Plan::new(acoustics, &Spread::of(gather))?;
        let window = plan.image_window(acoustics, grid);
        let Some(cells) = cells_under(&plan, grid, &window, false) else { return Ok(None) };
        let to = plan.size.grid.part(&cells);
        let regrid = Regrid::within(*grid, &window, to, Interpolation::AntiAliased);
        let ((shot, source), held) = (plan.build(acoustics, gather), Vec::new());
        Ok(Some(Self { gather, band_hz, plan, shot, source, window, cells, regrid, held }))
    }

    /// As [`Self::on`] the velocity's grid, in the velocity that `change` makes. Past the model's
    /// edges the change goes on as the velocity does, or stations at the surface would hear a step.
    pub fn after(
        change: SlownessChange,
        acoustics: &Acoustics,
        gather: &'a Gather,
        band_hz: Option<[f64; 4]>,
    ) -> Result<Option<Self>, Error> {
        let plan = Plan::new(acoustics, &Spread::of(gather))?;
        let (grid, window) = (plan.size.grid, plan.aperture.clone());
        let model = &acoustics.velocity.grid;
        let Some(cells) = cells_under(&plan, model, &window, true) else { return Ok(None) };
        let regrid = Regrid::within(*model, &window, grid.part(&cells), Interpolation::Material);
        let unchanged = plan.squared_slowness(acoustics);
        let mut changed = unchanged.values.clone();
        let (least, mut held) = ((OVERSHOOT * change.fastest_m_s).powi(-2) as f32, Vec::new());
        let added = regrid.apply(change.values, |value| value).values;
        for (index, (cell, added)) in cells_of(&cells).zip(added).enumerate() {
            let value = &mut changed[grid.index(cell)];
            *value += added;
            held.extend((*value < least).then_some(index));
        }
        changed.iter_mut().for_each(|value| *value = value.max(least));

        let fastest_m_s = f64::from(changed.iter().copied().fold(f32::MAX, f32::min)).powf(-0.5);
        let plan = plan.with_step_for(VELOCITY_RUNG.powf(fastest_m_s.log(VELOCITY_RUNG).ceil()));
        let mut medium = plan.medium(unchanged);
        let per_velocity_squared = (plan.step_s() / grid.spacing_m[0]).powi(2) as f32;
        for (courant_squared, value) in medium.courant_squared.iter_mut().zip(changed) {
            *courant_squared = per_velocity_squared / value;
        }
        let (shot, source) = plan.build_in(medium, acoustics, gather);
        Ok(Some(Self { gather, band_hz, plan, shot, source, window, cells, regrid, held }))
    }

    /// The side of a computing cell.
    pub fn cell_m(&self) -> f64 {
        self.plan.size.grid.spacing_m[0]
    }

    /// The traces of the whole wave.
    pub fn record(&self, device: &mut dyn Device) -> Result<Traces, Error> {
        self.in_record_time(&device.open(&self.shot)?.record(&self.source)?, |_| 1.0)
    }

    /// The derivative of those traces along `change`, which covers the changes' whole grid.
    pub fn born(&self, device: &mut dyn Device, change: &[f32]) -> Result<Traces, Error> {
        let mut in_cells = self.regrid.apply(change, |value| value).values;
        self.held.iter().for_each(|&index| in_cells[index] = 0.0);
        let peak = peak_of(&in_cells);
        let mut strength = Volume::zeros(self.plan.size.grid.part(&self.shot.imaged()));
        for (index, value) in self.among_imaged().zip(in_cells) {
            strength.values[index] = value / peak;
        }
        let stepped = device.open(&self.shot)?.scatter(&self.source, &strength)?;
        let scale = f64::from(peak) * self.cell_weight();
        self.in_record_time(&stepped, |hz| scale * (TAU * hz).powi(2))
    }

    /// The adjoint of [`Self::born`], under plain sums over samples, of what `respond` returns. If
    /// `listens`, that is given the traces of [`Self::record`], which cost no further propagation.
    pub fn adjoint(
        &self,
        device: &mut dyn Device,
        listens: bool,
        with_illumination: bool,
        respond: impl FnOnce(Option<Traces>) -> Traces,
    ) -> Result<Patch, Error> {
        let (shot, steps) = (&self.shot, self.plan.steps);
        let mut propagator = device.open(shot)?;
        let mut stepped = listens.then(|| Traces::zeros(shot.receivers.len(), shot.levels));
        let storage = propagator.keep(&self.source, stepped.as_mut())?;
        let response = respond(stepped.map(|it| self.in_record_time(&it, |_| 1.0)).transpose()?);
        let (peak, max_hz) = (peak_of(&response.values), steps.band.max_hz);
        let gain = |hz: f64| (self.passed(hz) * (hz / max_hz).powi(2)).into();
        let fired = TimeMap::new(steps, self.gather).to_steps(&response, 1.0 / peak, gain);
        drop(response);
        let Correlation { image, illumination } =
            propagator.correlate(&fired, with_illumination)?;
        drop((propagator, fired));

        let back = self.regrid.transposed();
        let returned = |sums: Volume, held: &[usize], scale: f64| {
            let mut values: Vec<_> = self.among_imaged().map(|index| sums.values[index]).collect();
            held.iter().for_each(|&index| values[index] = 0.0);
            let values = back.apply(&values, |value| (f64::from(value) * scale) as f32).values;
            ensure_finite(&values).map(|()| values)
        };
        let weight = self.cell_weight() * steps.step_s;
        let scale = weight / self.gather.interval_s * f64::from(peak) * (TAU * max_hz).powi(2);
        Ok(Patch {
            window: self.window.clone(),
            image: returned(image, &self.held, scale)?,
            illumination: illumination.map(|sums| returned(sums, &[], weight)).transpose()?,
            storage,
        })
    }

    fn passed(&self, hz: f64) -> f64 {
        self.band_hz.map_or(1.0, |corners_hz| band_pass(hz, corners_hz))
    }

    fn in_record_time(&self, stepped: &Traces, gain: impl Fn(f64) -> f64) -> Result<Traces, Error> {
        let map = TimeMap::new(self.plan.steps, self.gather);
        let traces = map.to_record(stepped, |hz| self.passed(hz) * gain(hz));
        ensure_finite(&traces.values).map(|()| traces)
    }

    /// A cell at a snapshot stands for its whole volume, during all the steps to the next.
    fn cell_weight(&self) -> f64 {
        let size = &self.plan.size;
        self.cell_m().powi(size.grid.axes().len() as i32) * size.snapshot_every as f64
    }

    /// Where each of `cells` lies among the imaged ones.
    fn among_imaged(&self) -> impl Iterator<Item = usize> {
        let imaged = self.shot.imaged();
        let grid = self.plan.size.grid.part(&imaged);
        cells_of(&self.cells)
            .map(move |cell| grid.index([0, 1, 2].map(|a| cell[a] - imaged[a].start)))
    }
}

/// The undamped cells within half a cell of `window`, if there are any. If it `goes_on`, also those
/// beyond each edge of `grid` that it touches.
fn cells_under(plan: &Plan, grid: &Grid, window: &Window, goes_on: bool) -> Option<Window> {
    let (part, computing) = (Some(grid.part(window)).filter(|it| it.cells() > 0)?, plan.size.grid);
    let mut cells = Medium::undamped(&computing, plan.size.free_surface);
    let [first, last] = [part.origin_m, part.end_m()].map(|at_m| computing.nearest(at_m));
    for &axis in computing.axes() {
        if !goes_on || window[axis].start > 0 {
            cells[axis].start = cells[axis].start.max(first[axis]);
        }
        if !goes_on || window[axis].end < grid.shape[axis] {
            cells[axis].end = cells[axis].end.min(last[axis] + 1);
        }
    }
    cells.iter().all(|range| !range.is_empty()).then_some(cells)
}
