//! How one shot's traces depend on the squared slowness m = 1/v²: Born modelling and its adjoint.
//!
//! A change δm scatters the source's wave p as the source −δm ∂²p/∂t² would. The second derivative
//! commutes with propagation, so it is taken on the traces, where it is exactly −ω².

use crate::error::{Error, ensure_finite};
use crate::plan::OVERSHOOT;
use crate::time_map::TimeMap;
use crate::{Acoustics, Patch, Plan, Spread, band_pass, peak_of};
use echolith_grid::{Gather, Grid, Interpolation, Regrid, Traces, Volume, Window, cells_of};
use echolith_wave::{Correlation, ForwardState, Propagator, Shot};
use std::f64::consts::TAU;
use std::sync::Arc;

/// The time step shortens by whole powers of this. So a small change seldom alters it, and a wide
/// bound on the velocity costs nothing until it is reached.
const STEP_RUNG: f64 = 1.04;

/// What an inversion has added to the squared slowness.
#[derive(Clone, Copy)]
pub struct SlownessChange<'a> {
    /// The change at each of the velocity's samples.
    pub values: &'a [f32],
    /// No velocity exceeds this, before the change or after it.
    pub fastest_m_s: f64,
    /// Whether no change gives the very traces of modelling. That leaves the time step no margin, so
    /// any faster velocity shortens it.
    pub is_as_modelled: bool,
}

/// A shot's modelling, linearised for changes on some grid.
///
/// Changes enter the absorbing layers only if those are imaged. The computing grid and the layers'
/// damping follow the unchanged velocity, so the traces change smoothly.
pub struct BornOperator {
    time_map: TimeMap,
    band_hz: Option<[f64; 4]>,
    plan: Plan,
    shot: Arc<Shot>,
    source: Traces,
    /// The samples of the changes' grid that matter, and the computing cells that they reach.
    window: Window,
    cells: Window,
    regrid: Regrid,
    /// Indices among `cells` where the band-limited velocity overshot its bound and is clipped.
    clipped: Vec<usize>,
}

impl BornOperator {
    /// The operator for changes on `grid`; none if the shot's aperture misses it. Traces have the stations and
    /// sampling of `gather`, and pass the band-pass `band_hz`. It is for the team of `propagator`.
    pub fn new(
        grid: &Grid,
        acoustics: &Acoustics,
        gather: &Gather,
        band_hz: Option<[f64; 4]>,
        propagator: &Propagator,
    ) -> Result<Option<Self>, Error> {
        let plan = Plan::of_member(acoustics, &Spread::of(gather), propagator.team.as_ref())?;
        let window = plan.image_window(acoustics, grid);
        let Some(cells) = cells_under(&plan, grid, &window, false) else { return Ok(None) };
        let window = plan.within_reach(grid, window);
        let to = (plan.size.grid.part(&cells), &plan.depth_map);
        let regrid = Regrid::onto_mapped(*grid, &window, to, Interpolation::AntiAliased);
        let ((shot, source), clipped) = (plan.build(acoustics, gather)?, Vec::new());
        let time_map = TimeMap::of_shot(plan.steps, gather, &shot);
        Ok(Some(Self { time_map, band_hz, plan, shot, source, window, cells, regrid, clipped }))
    }

    /// As [`Self::new`] on the velocity's grid, in the velocity that `change` makes. Past the model's
    /// edges the change goes on as the velocity does, or stations at the surface would hear a step.
    pub fn after_change(
        change: SlownessChange,
        acoustics: &Acoustics,
        gather: &Gather,
        band_hz: Option<[f64; 4]>,
        propagator: &Propagator,
    ) -> Result<Option<Self>, Error> {
        let plan = Plan::of_member(acoustics, &Spread::of(gather), propagator.team.as_ref())?;
        let (grid, window) = (plan.size.grid, plan.aperture.clone());
        let model = &acoustics.velocity.grid;
        let Some(cells) = cells_under(&plan, model, &window, true) else { return Ok(None) };
        let window = plan.within_reach(model, window);
        let to = (grid.part(&cells), &plan.depth_map);
        let regrid = Regrid::onto_mapped(*model, &window, to, Interpolation::Material);
        let mut unchanged = plan.squared_slowness(acoustics);
        if change.is_as_modelled {
            plan.keep_stable(&mut unchanged);
        }
        let mut changed = unchanged.values.clone();
        let (least, mut clipped) = ((OVERSHOOT * change.fastest_m_s).powi(-2) as f32, Vec::new());
        let added = regrid.apply(change.values, |value| value).values;
        for (index, (cell, added)) in cells_of(&cells).zip(added).enumerate() {
            let value = &mut changed[grid.index(cell)];
            *value += added;
            clipped.extend((*value < least).then_some(index));
        }
        changed.iter_mut().for_each(|value| *value = value.max(least));

        let mut least = vec![f32::MAX; grid.shape[2]];
        for column in changed.chunks(grid.shape[2]) {
            least.iter_mut().zip(column).for_each(|(least, &value)| *least = least.min(value));
        }
        plan.slab.iter().try_for_each(|slab| slab.combine(&mut least, f32::min))?;
        let step_s = plan.stable_step_s(least.into_iter().map(|it| f64::from(it).powf(-0.5)));
        // What `keep_stable` has clipped lies at the limit, give or take a rounding.
        let rungs = ((plan.step_s() / step_s).log(STEP_RUNG) - 1e-4).ceil().max(0.0);
        let step_s = match change.is_as_modelled {
            true => plan.step_s() / STEP_RUNG.powf(rungs),
            false => STEP_RUNG.powf(step_s.log(STEP_RUNG).floor()),
        };
        let plan = plan.with_step(step_s);
        let mut medium = plan.medium(acoustics, gather, unchanged)?;
        medium.set_squared_slowness(&changed);
        drop(changed);
        let (shot, source) = plan.build_in(medium, acoustics, gather)?;
        let time_map = TimeMap::of_shot(plan.steps, gather, &shot);
        Ok(Some(Self { time_map, band_hz, plan, shot, source, window, cells, regrid, clipped }))
    }

    /// The most that it holds, besides a back end's arrays.
    pub fn host_bytes(&self) -> u64 {
        self.plan.host_bytes()
    }

    /// The width of a computing cell.
    pub fn cell_m(&self) -> f64 {
        self.plan.size.grid.spacing_m[0]
    }

    /// The traces of the whole wave.
    pub fn forward(&self, propagator: &mut Propagator) -> Result<Traces, Error> {
        self.in_record_time(&propagator.forward(&self.shot, &self.source)?, |_| 1.0)
    }

    /// The derivative of those traces along `change`, which covers the changes' whole grid.
    pub fn jacobian(&self, propagator: &mut Propagator, change: &[f32]) -> Result<Traces, Error> {
        let mut in_cells = self.regrid.apply(change, |value| value).values;
        self.clipped.iter().for_each(|&index| in_cells[index] = 0.0);
        // The waves of all slabs are one, and so have one unit.
        let mut peak = [peak_of(&in_cells)];
        self.plan.slab.iter().try_for_each(|slab| slab.combine(&mut peak, f32::max))?;
        let [peak] = peak;
        let mut strength = vec![0.0; self.plan.size.imaged_grid().cells()];
        for ((first, stretch), column) in self.columns().zip(in_cells.chunks(self.cells[2].len())) {
            let cells = strength[first..].iter_mut().zip(column).zip(stretch);
            cells.for_each(|((strength, value), stretch)| {
                *strength = value * *stretch as f32 / peak
            });
        }
        let stepped = propagator.born(&self.shot, &self.source, strength)?;
        let scale = f64::from(peak) * self.cell_weight();
        self.in_record_time(&stepped, |hz| scale * (TAU * hz).powi(2))
    }

    /// Stores the source wavefield for [`Self::jacobian_adjoint`].
    pub fn store(&self, propagator: &mut Propagator) -> Result<ForwardState, Error> {
        Ok(propagator.forward_store(&self.shot, &self.source, false)?.0)
    }

    /// [`Self::forward`] and [`Self::store`], for the cost of one propagation.
    pub fn forward_store(
        &self,
        propagator: &mut Propagator,
    ) -> Result<(Traces, ForwardState), Error> {
        let (state, stepped) = propagator.forward_store(&self.shot, &self.source, true)?;
        Ok((self.in_record_time(&stepped.expect("it was asked for"), |_| 1.0)?, state))
    }

    /// The adjoint of [`Self::jacobian`] under plain sums over samples, from this shot's `state`.
    pub fn jacobian_adjoint(
        &self,
        state: ForwardState,
        traces: Traces,
        with_illumination: bool,
    ) -> Result<Patch, Error> {
        let (steps, storage) = (self.plan.steps, state.storage());
        let (peak, max_hz) = (peak_of(&traces.values), steps.band.max_hz);
        let gain = |hz: f64| (self.passed(hz) * (hz / max_hz).powi(2)).into();
        let injected = self.time_map.to_steps(&traces, 1.0 / peak, gain);
        drop(traces);
        let Correlation { image, illumination, .. } =
            state.adjoint_image(injected, with_illumination)?;

        let back = self.regrid.transposed();
        let returned = |sums: Volume, clipped: &[usize], scale: f64| {
            let mut values =
                Vec::with_capacity(self.cells.iter().map(ExactSizeIterator::len).product());
            for (first, stretch) in self.columns() {
                values.extend(
                    sums.values[first..].iter().zip(stretch).map(|(sum, by)| sum * *by as f32),
                );
            }
            clipped.iter().for_each(|&index| values[index] = 0.0);
            let values = back.apply(&values, |value| (f64::from(value) * scale) as f32).values;
            ensure_finite(&values).map(|()| values)
        };
        let weight = self.cell_weight() * steps.step_s;
        let scale = weight / self.time_map.interval_s * f64::from(peak) * (TAU * max_hz).powi(2);
        Ok(Patch {
            window: self.window.clone(),
            image: returned(image, &self.clipped, scale)?,
            illumination: illumination.map(|sums| returned(sums, &[], weight)).transpose()?,
            storage,
        })
    }

    fn passed(&self, hz: f64) -> f64 {
        self.band_hz.map_or(1.0, |corners_hz| band_pass(hz, corners_hz))
    }

    fn in_record_time(&self, stepped: &Traces, gain: impl Fn(f64) -> f64) -> Result<Traces, Error> {
        self.time_map.to_gather(&self.shot, stepped, |hz| self.passed(hz) * gain(hz))
    }

    /// The volume and the steps that a cubic cell stands for at a snapshot.
    fn cell_weight(&self) -> f64 {
        let size = &self.plan.size;
        self.cell_m().powi(size.grid.axes().len() as i32) * size.snapshot_every as f64
    }

    /// Where each column of `cells` starts among the imaged ones, and its cells' volumes in cubes.
    fn columns(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let (imaged, grid) = (self.plan.size.imaged(), self.plan.size.imaged_grid());
        let [xs, ys, zs] = &self.cells;
        let tops = xs.clone().flat_map(move |x| ys.clone().map(move |y| [x, y, zs.start]));
        let stretch = &self.plan.depth_map.stretches()[zs.clone()];
        tops.map(move |top| (grid.index([0, 1, 2].map(|a| top[a] - imaged[a].start)), stretch))
    }
}

/// The changeable cells within half a cell of `window`, if there are any. If it `extends`, also those
/// beyond each edge of `grid` that it touches.
fn cells_under(plan: &Plan, grid: &Grid, window: &Window, extends: bool) -> Option<Window> {
    let (part, computing) = (Some(grid.part(window)).filter(|it| it.cells() > 0)?, plan.size.grid);
    let mut cells = plan.size.layers.changeable(&computing);
    if extends && plan.size.layers.are_imaged() {
        return Some(cells);
    }
    let [first, last] = [part.origin_m, part.end_m()]
        .map(|[x, y, z]| computing.nearest([x, y, plan.depth_map.mapped_m(z)]));
    for &axis in computing.axes() {
        if !extends || window[axis].start > 0 {
            cells[axis].start = cells[axis].start.max(first[axis]);
        }
        if !extends || window[axis].end < grid.shape[axis] {
            cells[axis].end = cells[axis].end.min(last[axis] + 1);
        }
    }
    cells.iter().all(|range| !range.is_empty()).then_some(cells)
}
