//! An earth model: a velocity and named parameters, and the equation that they call for.

use crate::error::Error;
use crate::{Axis, Values};
use echolith_grid::{AnyVolume, Grid, Interpolation, Regrid, Volume};
use echolith_wave::equation::{AZIMUTH, DELTA, EPSILON, Rock, TILT};
use echolith_wave::{Equation, Parameter, equation};
use rayon::prelude::*;

/// A band-limited step overshoots. This share of a parameter's range is kept at either end.
const OVERSHOOT_SHARE: f32 = 0.1;

/// ε and δ that differ by no more than this are equal but for rounding.
pub const SAME: f32 = 1e-5;

#[derive(Clone)]
pub struct Model<'a> {
    /// The velocity, which is positive and finite, in m/s.
    pub velocity: &'a AnyVolume,
    /// Any of [`equation::parameters`], by name.
    pub parameters: Vec<(&'a str, Values<'a>)>,
}

impl<'a> Model<'a> {
    pub fn new(velocity: &'a AnyVolume) -> Self {
        Self { velocity, parameters: Vec::new() }
    }

    pub fn with(mut self, name: &'a str, values: Values<'a>) -> Self {
        self.parameters.push((name, values));
        self
    }

    /// The values of a parameter, given or not.
    pub fn values(&self, parameter: &Parameter) -> Values<'a> {
        let given = self.parameters.iter().find(|(name, _)| *name == parameter.name);
        given.map_or(Values::Uniform(parameter.default), |&(_, values)| values)
    }

    pub fn axis(&self) -> Axis<'a> {
        Axis { tilt_deg: self.values(&TILT), azimuth_deg: self.values(&AZIMUTH) }
    }

    /// The anisotropy averaged around each sample of `grid`; None if the model is isotropic.
    pub fn rocks_on(&self, grid: Grid) -> Result<Option<Vec<Rock>>, Error> {
        if self.equation()?.0.anisotropy.is_none() {
            return Ok(None);
        }
        let properties =
            equation::TTI.parameters.iter().map(|it| Property::new(it, self.values(it)));
        let regrid = |own: &Grid| Regrid::new(*own, grid, Interpolation::Average);
        let depths_m = Vec::from_iter((0..grid.shape[2]).map(|z| grid.position_m(2, z)));
        let all = resampled(&properties.collect::<Result<Vec<_>, _>>()?, regrid, grid, &depths_m);
        let rock = |i: usize| {
            let [epsilon, delta, tilt, azimuth] = [0, 1, 2, 3].map(|it| all[it].values[i]);
            let mut rock = Rock::new(epsilon, delta, tilt, azimuth);
            rock.axis[1] *= f32::from(grid.is_3d());
            rock
        };
        Ok(Some((0..grid.cells()).into_par_iter().map(rock).collect()))
    }

    /// The cheapest equation that leaves out no parameter that has an effect, and its parameters.
    pub fn equation(&self) -> Result<(&'static Equation, Vec<Property<'a>>), Error> {
        let property = |&(name, values): &(&str, _)| match equation::parameters().get(name) {
            Some(parameter) => Property::new(parameter, values),
            None => Err(Error::NoEquation(name.into())),
        };
        let given = self.parameters.iter().map(property).collect::<Result<Vec<_>, _>>()?;
        let effective = given.iter().filter(|it| (it.parameter.has_effect)(it.given_range));
        let mut names: Vec<_> = effective.map(|it| it.parameter.name).collect();
        // δ counts where it differs from ε, and the axis only if there is some anisotropy.
        let is_isotropic = !names.contains(&EPSILON.name) && !names.contains(&DELTA.name);
        let is_upright = is_isotropic || !names.contains(&TILT.name);
        names.retain(|&name| {
            name != DELTA.name && !(is_upright && [TILT.name, AZIMUTH.name].contains(&name))
        });
        let is_anelliptic = |epsilon: f32, delta: f32| epsilon - delta > SAME;
        if !is_isotropic
            && self.values(&EPSILON).find_with(&self.values(&DELTA), is_anelliptic).is_some()
        {
            names.push(DELTA.name);
        }
        let equation =
            equation::cheapest_with(&names).ok_or(Error::NoEquation(names.join(", ")))?;
        let property = |parameter: &'static Parameter| {
            let found = given.iter().find(|it| it.parameter.name == parameter.name).copied();
            found.map_or_else(|| Property::new(parameter, Values::Uniform(parameter.default)), Ok)
        };
        Ok((equation, equation.parameters.iter().map(property).collect::<Result<_, _>>()?))
    }
}

/// A parameter whose values have been checked.
#[derive(Clone, Copy)]
pub struct Property<'a> {
    parameter: &'static Parameter,
    pub values: Values<'a>,
    given_range: [f32; 2],
}

impl<'a> Property<'a> {
    fn new(parameter: &'static Parameter, values: Values<'a>) -> Result<Self, Error> {
        let all = match &values {
            Values::Uniform(value) => std::slice::from_ref(value),
            Values::Volume(volume) => &volume.values[..],
        };
        let [low, high] = parameter.plausible;
        if let Some(&value) = all.par_iter().find_first(|value| !(low..=high).contains(value)) {
            return Err(Error::Implausible { parameter, value });
        }
        let widen = |a: [f32; 2], b: [f32; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let given_range = all.par_iter().map(|&value| [value; 2]).reduce(|| [high, low], widen);
        Ok(Self { parameter, values, given_range })
    }

    /// The bounds on its values on any computing grid.
    pub fn range(&self) -> [f32; 2] {
        let [low, high] = self.given_range.map(self.parameter.to_interpolated);
        let overshoot = OVERSHOOT_SHARE * (high - low);
        // A negative ε would shorten the time step.
        let least = if low >= 0.0 { (low - overshoot).max(0.0) } else { low - overshoot };
        [least, high + overshoot].map(self.parameter.from_interpolated)
    }

    fn resampled(&self, regrid: impl Fn(&Grid) -> Regrid, to: Grid) -> Volume {
        let from = match self.values {
            Values::Uniform(value) => return Volume { grid: to, values: vec![value; to.cells()] },
            Values::Volume(volume) => volume,
        };
        let mut volume = regrid(&from.grid).apply(&from.values, self.parameter.to_interpolated);
        let ([low, high], restore) = (self.range(), self.parameter.from_interpolated);
        volume.values.par_iter_mut().for_each(|value| *value = restore(*value).clamp(low, high));
        volume
    }
}

/// An equation's properties on the grid `to`, whose samples lie at `depths_m`. `regrid` leads there
/// from a property's own grid.
pub(crate) fn resampled(
    properties: &[Property],
    regrid: impl Fn(&Grid) -> Regrid,
    to: Grid,
    depths_m: &[f64],
) -> Vec<Volume> {
    let (mut volumes, mut rest) = (Vec::new(), properties.iter());
    while let Some(property) = rest.next() {
        if property.parameter.name == TILT.name {
            let azimuth_deg = rest.next().expect("the azimuth follows the tilt").values;
            volumes.extend(Axis { tilt_deg: property.values, azimuth_deg }.angles_on(to, depths_m));
        } else {
            volumes.push(property.resampled(&regrid, to));
        }
    }
    volumes
}
