//! Modelling as a smooth function of the velocity, with its derivative and that one's adjoint.

use super::devices::{Devices, IdleDevices};
use crate::error::{Error, bad_input};
use crate::job::Job;
use crate::methods::Modelling;
use crate::observer::Observer;
use crate::prepared::Loaded;
use crate::resources::{Resources, Share};
use anyhow::{Context, Result, anyhow, ensure};
use echolith_grid::{Gather, Traces, Volume, all_finite, cells_of};
use echolith_imaging::{Acoustics, BornOperator, Model, SlownessChange, Wavelet, peak_of};
use echolith_inversion::Physics;
use echolith_wave::{ForwardState, Propagator};
use std::sync::{Arc, Mutex};

/// The computing grids and the absorbing layers that were made for one velocity serve another that
/// is nowhere slower than the first share of it, and on no face faster than the second.
const SLOWEST_SHARE: f32 = 0.9;
const FASTEST_SHARE_ON_A_FACE: f32 = 1.2;
/// How long the band-limited impulse rings before it peaks, in periods of the highest frequency.
const RINGING_PERIODS: f64 = 12.0;

/// Models the shots of a job that is [in memory](Job::in_memory), in any velocity on its grid.
pub struct ArraySolver {
    loaded: Loaded<Modelling>,
    resources: Resources,
    idle: IdleDevices,
    own: Arc<Volume>,
    /// The velocity whose grids the latest gradient used, if not the job's own.
    anchor: Mutex<Option<Arc<Volume>>>,
}

/// Some shots of a solver, at one velocity. Their traces follow one another in one array.
pub struct Linearisation {
    solver: Arc<ArraySolver>,
    shots: Vec<usize>,
    physics: Physics,
    /// The samples that each trace has before its own first.
    lead: usize,
    velocity: Arc<Volume>,
    /// The velocity that sets the grids, and what the squared slowness adds to its own.
    anchor: Arc<Volume>,
    change: Vec<f32>,
    held: Mutex<Option<Held>>,
}

/// Each shot's source wavefield, until the adjoint pass takes it.
struct Held {
    shots: Vec<Mutex<Option<(BornOperator, ForwardState)>>>,
    /// Last, so that they are idle only once the wavefields are gone.
    devices: Devices,
}

fn suits(anchor: &Volume, velocity: &Volume) -> bool {
    let (grid, ratio) = (anchor.grid, |index: usize| velocity.values[index] / anchor.values[index]);
    let is_near_on_face = |axis: usize, index: usize| {
        let mut face = grid.whole();
        face[axis] = index..index + 1;
        cells_of(&face).all(|cell| ratio(grid.index(cell)) <= FASTEST_SHARE_ON_A_FACE)
    };
    (0..grid.cells()).all(|index| ratio(index) >= SLOWEST_SHARE)
        && grid
            .axes()
            .iter()
            .all(|&a| is_near_on_face(a, 0) && is_near_on_face(a, grid.shape[a] - 1))
}

impl ArraySolver {
    pub fn new(
        job: &Job,
        resources: Resources,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, Error> {
        let share = Share::alone(resources, observer);
        let mut loaded = resources.pool()?.install(|| Loaded::read_and_notify(job, &share))?;
        // The survey has its own copy, and each call its own observer.
        (loaded.setup.job.arrays, loaded.setup.observer) = (None, Arc::new(()));
        let Volume { grid, values } = &loaded.setup.inputs.model.velocity;
        let own = Arc::new(Volume { grid: *grid, values: values.to_vec() });
        Ok(Self { loaded, resources, idle: IdleDevices::default(), own, anchor: Mutex::default() })
    }

    /// The highest frequency that is computed.
    pub fn max_hz(&self) -> f64 {
        self.loaded.setup.inputs.max_hz
    }

    /// Some `shots`, counted from 0, at a `velocity` other than the job's own.
    ///
    /// A derivative needs grids that stay as they are. So the job's own serve while they can, and then
    /// those of the latest velocity that `is_differentiated`. With `impulse`, a unit sample at time
    /// zero takes the wavelet's place, and the traces begin [`Linearisation::lead`] samples sooner.
    pub fn at(
        self: &Arc<Self>,
        velocity: Option<Vec<f32>>,
        shots: Vec<usize>,
        [is_differentiated, impulse]: [bool; 2],
    ) -> Result<Linearisation, Error> {
        let (inputs, grid) = (&self.loaded.setup.inputs, self.own.grid);
        let count = inputs.survey.shot_count();
        if shots.is_empty() || shots.iter().any(|&shot| shot >= count) {
            return Err(Error::BadInput(format!("give one or more shots from 0 to {}", count - 1)));
        }
        let checked = |values| {
            let model = echolith_survey::Model::from_velocity(Volume { grid, values });
            model.map(|it| Arc::new(Volume { grid, values: it.velocity.values.into_vec() }))
        };
        let velocity = velocity.map_or(Ok(self.own.clone()), checked).map_err(bad_input)?;
        let mut latest = self.anchor.try_lock().ok();
        let known = [Some(&self.own), latest.as_deref().and_then(Option::as_ref)];
        let anchor = known
            .into_iter()
            .flatten()
            .find(|it| Arc::ptr_eq(it, &velocity) || suits(it, &velocity));
        let anchor = anchor.unwrap_or(&velocity).clone();
        latest.iter_mut().filter(|_| is_differentiated).for_each(|it| **it = Some(anchor.clone()));
        let squared_slowness = |&velocity: &f32| f64::from(velocity).powi(-2);
        let difference = |(now, first)| (squared_slowness(now) - squared_slowness(first)) as f32;
        let change = velocity.values.iter().zip(&anchor.values).map(difference).collect();

        let (mut physics, mut lead) = (Physics { images_layers: true, ..inputs.physics() }, 0);
        if impulse {
            let gathers = inputs.survey.gathers_in_memory();
            let last_start_s =
                gathers.iter().flat_map(|it| &it.starts_s).fold(0.0, |a, b| b.max(a));
            let interval_s = inputs.survey.summary(0).interval_s;
            physics.wavelet = Wavelet::Sampled { start_s: 0.0, interval_s, values: vec![1.0] };
            lead = ((last_start_s + RINGING_PERIODS / physics.max_hz) / interval_s).ceil() as usize;
        }
        let (solver, held) = (self.clone(), Mutex::default());
        Ok(Linearisation { solver, shots, physics, lead, velocity, anchor, change, held })
    }
}

impl Linearisation {
    pub fn lead(&self) -> usize {
        self.lead
    }

    /// The traces. If it is to `hold` them, the source wavefields stay for the next [`Self::adjoint`].
    pub fn forward(&self, hold: bool, observer: Arc<dyn Observer>) -> Result<Vec<f32>, Error> {
        self.run(|acoustics| {
            let mut devices = self.devices(hold, &observer)?;
            let shots_each = if hold { self.shots.len().div_ceil(devices.count()) } else { 1 };
            let shots: Vec<_> = self.shots.iter().map(|_| Mutex::default()).collect();
            let traces = self.traces(&mut devices, &*observer, |propagator, place| {
                let born = self.born(propagator, acoustics, place)?;
                propagator.hold_at_once(shots_each);
                if !hold {
                    return Ok(born.forward(propagator)?);
                }
                let advice = "all the shots of a gradient are held at once; take fewer at a time";
                let (traces, state) =
                    born.forward_store(propagator).map_err(|it| refusal(it, advice))?;
                shots[place].lock().map(|mut it| *it = Some((born, state))).ok();
                Ok(traces)
            })?;
            if let (true, Ok(mut held)) = (hold, self.held.try_lock()) {
                let of_shot = |shot: &Mutex<Option<(BornOperator, _)>>| {
                    Some(shot.lock().ok()?.as_ref()?.0.host_bytes())
                };
                devices.hold(shots.iter().filter_map(of_shot).sum());
                *held = Some(Held { shots, devices });
            }
            Ok(traces)
        })
    }

    /// The derivative of the traces along a `change` of the velocity.
    pub fn jacobian(
        &self,
        mut change: Vec<f32>,
        observer: Arc<dyn Observer>,
    ) -> Result<Vec<f32>, Error> {
        self.run(|acoustics| {
            check("the change of velocity", &change, self.change.len())?;
            self.to_squared_slowness(&mut change);
            self.traces(&mut self.devices(true, &observer)?, &*observer, |propagator, place| {
                propagator.hold_at_once(1);
                Ok(self.born(propagator, acoustics, place)?.jacobian(propagator, &change)?)
            })
        })
    }

    /// The adjoint of [`Self::jacobian`].
    pub fn adjoint(&self, values: &[f32], observer: Arc<dyn Observer>) -> Result<Vec<f32>, Error> {
        self.run(|acoustics| {
            let (grid, parts) = (self.velocity.grid, self.parts());
            check("the traces", values, parts.last().map_or(0, |it| it.end))?;
            let held = self.held.try_lock().ok().and_then(|mut it| it.take());
            let Held { shots, mut devices } =
                match held.filter(|it| it.devices.are_of_this_process()) {
                    Some(held) => held,
                    None => Held { shots: Vec::new(), devices: self.devices(true, &observer)? },
                };
            let add = |sum: &mut Vec<f32>, propagator: &mut Propagator, place: usize| {
                let (born, state) = match shots.get(place).and_then(|it| it.lock().ok()?.take()) {
                    Some(held) => held,
                    None => {
                        propagator.hold_at_once(1);
                        let born = self.born(propagator, acoustics, place)?;
                        born.store(propagator).map(|state| (born, state))?
                    }
                };
                let samples = self.stations(place).traces.samples;
                let traces = Traces { samples, values: values[parts[place].clone()].to_vec() };
                let patch = born.jacobian_adjoint(state, traces, false)?;
                sum.resize(grid.cells(), 0.0);
                let cells = cells_of(&patch.window).zip(patch.image);
                cells.for_each(|(cell, value)| sum[grid.index(cell)] += value);
                Ok(())
            };
            let sums = devices.fold(self.shots.len(), &*observer, add);
            drop(shots);
            let mut gradient = vec![0.0; grid.cells()];
            for sum in sums? {
                gradient.iter_mut().zip(sum).for_each(|(total, value)| *total += value);
            }
            self.to_squared_slowness(&mut gradient);
            Ok(gradient)
        })
    }

    /// Multiplies by the derivative of 1/v², which is its own adjoint.
    fn to_squared_slowness(&self, values: &mut [f32]) {
        for (value, &velocity) in values.iter_mut().zip(&self.velocity.values) {
            *value = (f64::from(*value) * -2.0 / f64::from(velocity).powi(3)) as f32;
        }
    }

    fn run<T: Send>(&self, work: impl FnOnce(&Acoustics) -> Result<T> + Send) -> Result<T, Error> {
        let medium = Model { velocity: &*self.anchor, ..self.solver.loaded.setup.inputs.medium() };
        let work = || work(&self.physics.acoustics(&medium).map_err(bad_input)?);
        Ok(self.solver.resources.pool()?.install(work)?)
    }

    fn devices(&self, has_derivatives: bool, observer: &Arc<dyn Observer>) -> Result<Devices> {
        let ArraySolver { loaded, resources, idle, .. } = &*self.solver;
        idle.take(loaded, &Share::alone(*resources, observer.clone()), has_derivatives)
    }

    /// A shot's gather, without its values.
    fn stations(&self, place: usize) -> Gather {
        let own = &self.solver.loaded.setup.inputs.survey.gathers_in_memory()[self.shots[place]];
        Gather {
            source_m: own.source_m,
            receivers_m: own.receivers_m.clone(),
            starts_s: own
                .starts_s
                .iter()
                .map(|it| it - self.lead as f64 * own.interval_s)
                .collect(),
            interval_s: own.interval_s,
            traces: Traces::zeros(0, own.traces.samples + self.lead),
        }
    }

    /// Where each shot lies among all the values.
    fn parts(&self) -> Vec<std::ops::Range<usize>> {
        let survey = &self.solver.loaded.setup.inputs.survey;
        let next = |end: &mut usize, &shot: &usize| {
            let (start, shot) = (*end, survey.summary(shot));
            *end += shot.traces * (shot.samples + self.lead);
            Some(start..*end)
        };
        self.shots.iter().scan(0, next).collect()
    }

    fn born(
        &self,
        propagator: &Propagator,
        acoustics: &Acoustics,
        place: usize,
    ) -> Result<BornOperator> {
        // A bound that clipped any cell would move with the velocity, and put a kink in the traces.
        let fastest_m_s =
            2.0 * f64::from(peak_of(&self.velocity.values).max(peak_of(&self.anchor.values)));
        let change = SlownessChange { values: &self.change, fastest_m_s, is_as_modelled: true };
        let born =
            BornOperator::after_change(change, acoustics, &self.stations(place), None, propagator);
        born.map_err(bad_input)?.context("a shot misses the model")
    }

    /// Joins the traces that `make` makes of each shot.
    fn traces(
        &self,
        devices: &mut Devices,
        observer: &dyn Observer,
        make: impl Fn(&mut Propagator, usize) -> Result<Traces> + Sync,
    ) -> Result<Vec<f32>> {
        let parts = self.parts();
        let all = Mutex::new(vec![0.0; parts.last().map_or(0, |it| it.end)]);
        devices.fold(parts.len(), observer, |(), propagator, place| {
            let values = make(propagator, place)?.values;
            all.lock().map(|mut all| all[parts[place].clone()].copy_from_slice(&values)).ok();
            Ok(())
        })?;
        all.into_inner().ok().context("an internal error")
    }
}

fn check(what: &str, values: &[f32], count: usize) -> Result<()> {
    let fault = |text| bad_input(anyhow!("{what}: {text}"));
    ensure!(values.len() == count, fault(format!("{} values, and not {count}", values.len())));
    ensure!(all_finite(values), fault("some values are not finite".into()));
    Ok(())
}

/// Gives a shot's want of memory its own kind.
fn refusal(error: echolith_imaging::Error, advice: &str) -> anyhow::Error {
    match error {
        echolith_imaging::Error::Wave(echolith_wave::Error::Memory {
            needed_bytes,
            budget_bytes,
            ..
        }) => {
            let message = format!("{error}; {advice}");
            Error::Memory { needed_bytes, limit_bytes: budget_bytes, message }.into()
        }
        other => other.into(),
    }
}
