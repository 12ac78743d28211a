//! An earth model: a velocity and named parameters, and the equation that they call for.

use crate::error::Error;
use echolith_grid::{AnyVolume, DepthMap, Grid, Interpolation, Regrid, Volume, Window};
use echolith_wave::{Equation, Parameter, equation};
use rayon::prelude::*;

/// A band-limited step overshoots. This share of a parameter's range is kept at either end.
const OVERSHOOT_SHARE: f32 = 0.1;

/// A parameter's values, in the unit of its [`Parameter`].
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Uniform(f32),
    /// Values on any grid in the model's frame. Beyond its edges they go on.
    Volume(&'a AnyVolume),
}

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

    /// The cheapest equation that leaves out no parameter that has an effect, and its parameters.
    pub(crate) fn equation(&self) -> Result<(&'static Equation, Vec<Property<'a>>), Error> {
        let property = |&(name, values): &(&str, _)| match equation::parameters().get(name) {
            Some(parameter) => Property::new(parameter, values),
            None => Err(Error::NoEquation(name.into())),
        };
        let given = self.parameters.iter().map(property).collect::<Result<Vec<_>, _>>()?;
        let effective = given.iter().filter(|it| (it.parameter.has_effect)(it.given_range));
        let names: Vec<_> = effective.map(|it| it.parameter.name).collect();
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
        [low - overshoot, high + overshoot].map(self.parameter.from_interpolated)
    }

    /// Its values on the grid `to`, from the part of its own that `window` picks.
    pub fn resampled(
        &self,
        window: impl Fn(&Grid) -> Window,
        (to, map): (Grid, &DepthMap),
    ) -> Volume {
        let from = match self.values {
            Values::Uniform(value) => return Volume { grid: to, values: vec![value; to.cells()] },
            Values::Volume(volume) => volume,
        };
        let regrid =
            Regrid::onto_mapped(from.grid, &window(&from.grid), (to, map), Interpolation::Material);
        let mut volume = regrid.apply(&from.values, self.parameter.to_interpolated);
        let ([low, high], restore) = (self.range(), self.parameter.from_interpolated);
        volume.values.par_iter_mut().for_each(|value| *value = restore(*value).clamp(low, high));
        volume
    }
}
