//! The values of the job's `[medium]`.

use crate::job::{Job, NumberOrFile};
use anyhow::{Context, Result, bail, ensure};
use echolith_grid::{Point, Volume, cells_of};
use echolith_imaging::{AZIMUTH, DELTA, EPSILON, SAME, TILT, Values};
use echolith_survey::{Model, Notes, Span};
use echolith_wave::equation;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::f64::consts::{FRAC_PI_2, TAU};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// Its one value, unless it has a `volume`, which is in the model's frame. So is an azimuth.
    uniform: f32,
    pub volume: Option<Volume>,
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Parameter {
    pub fn load_all(job: &Job, model: &Model, notes: &mut Notes) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (name, given) in job.medium.iter().map(|(name, given)| (name.0, given)) {
            let mut own = Self { name: name.into(), uniform: 0.0, volume: None, file: None };
            let array = job.arrays.as_ref().and_then(|it| it.medium.get(name));
            match given {
                _ if array.is_some() => own.volume = array.cloned(),
                NumberOrFile::Number(value) => own.uniform = *value as f32,
                NumberOrFile::File(path) => {
                    let volume = model.load_parameter(&job.velocity, path, notes);
                    own.volume = Some(volume.with_context(|| format!("medium.{name}"))?);
                    own.file = Some(path.clone());
                }
            }
            own.check(model, notes)?;
            if name == AZIMUTH.name {
                let values = own.volume.iter_mut().flat_map(|it| &mut it.values);
                for value in values.chain([&mut own.uniform]) {
                    *value = model.frame.angle_in_model_deg((*value).into()) as f32;
                }
            }
            all.push(own);
        }
        check_anisotropy(job, &all, model, notes)?;
        Ok(all)
    }

    pub fn values(&self) -> Values<'_> {
        self.volume.as_ref().map_or(Values::Uniform(self.uniform), |it| Values::Volume(it))
    }

    /// Refuses values that are implausible, or likely to be in another unit.
    fn check(&self, model: &Model, notes: &mut Notes) -> Result<()> {
        let Self { name, uniform, volume, .. } = self;
        let is_filled = |it: &Volume| it.values.len() == it.grid.cells() && it.grid.cells() > 0;
        ensure!(volume.iter().all(is_filled), "medium.{name} does not fill its grid");
        let values = volume.as_ref().map_or(std::slice::from_ref(uniform), |it| &it.values);
        let span: Span = values.iter().map(|&value| f64::from(value)).collect();
        let echolith_wave::Parameter { unit, plausible: [low, high], .. } =
            *equation::parameters()[name.as_str()];
        let (unit, largest) = (format!(" {unit}"), span.high.max(-span.low));
        let unit = unit.trim_end();
        let at = |index: usize| {
            volume.as_ref().map_or(String::new(), |it| {
                format!(" at {}", model.frame.describe_point(it.grid.point_m(index)))
            })
        };
        if let Some(index) = values.iter().position(|value| !(low..=high).contains(value)) {
            let (value, fits) = (values[index], |value: f32| (low..=high).contains(&value));
            let cause = match unit {
                _ if !value.is_finite() => "it is not finite",
                _ if value.abs() >= 999.0 && values.iter().any(|&it| fits(it)) => {
                    "is that a mark for no value?"
                }
                "" if fits(value / 100.0) && largest > 1.0 => {
                    "is it in percent? 20% is written 0.2"
                }
                _ => "is it in another unit?",
            };
            bail!(
                "medium.{name} is {value}{}, and must lie between {low} and {high}{unit}; {cause}",
                at(index)
            );
        }
        // No tilt this small would be worth giving, and no azimuth has so narrow a range.
        let radians = match name.as_str() {
            name if name == TILT.name => FRAC_PI_2,
            name if name == AZIMUTH.name => TAU,
            _ => 0.0,
        };
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        if largest <= radians + 1e-3 && !is_whole && largest > 1e-3 {
            let index = values.iter().position(|it| f64::from(it.abs()) == largest).unwrap_or(0);
            bail!(
                "medium.{name} reaches only {:.3}{}, so it seems to be in radians; give degrees, \
                 which would be {:.1}. If it is in degrees, round it to whole ones",
                values[index],
                at(index),
                values[index].to_degrees()
            );
        }
        notes.assume(format!("medium.{name} is {span}{unit}"));
        Ok(())
    }
}

fn check_anisotropy(job: &Job, all: &[Parameter], model: &Model, notes: &mut Notes) -> Result<()> {
    let parameters = all.iter().map(|it| (it.name.as_str(), it.values())).collect();
    let medium = echolith_imaging::Model { velocity: &model.velocity, parameters };
    let given =
        |parameter: &echolith_wave::Parameter| job.medium.keys().any(|it| it.0 == parameter.name);
    let [epsilon, delta] = [EPSILON, DELTA].map(|it| medium.values(&it));
    if let Some(at_m) = excess_of_delta(epsilon, delta) {
        let has_place = [epsilon, delta].iter().any(|it| matches!(it, Values::Volume(_)));
        let place = if has_place {
            format!(" at {}", model.frame.describe_point(at_m))
        } else {
            String::new()
        };
        let advice = if given(&EPSILON) { "are they swapped?" } else { "give medium.epsilon too" };
        bail!(
            "medium.delta is {} and above medium.epsilon, which is {}{place}. Waves would grow \
             without bound there, so delta must not exceed epsilon; {advice}",
            delta.at(at_m),
            epsilon.at(at_m)
        );
    }
    ensure!(given(&TILT) || !given(&AZIMUTH), "medium.tilt_azimuth_deg needs medium.tilt_deg");
    let equation = medium.equation()?.0;
    if equation.anisotropy.is_some() {
        notes.assume(format!(
            "the equation is {}, and the velocity is the speed along the symmetry axis",
            equation.name
        ));
        if given(&TILT) && !given(&AZIMUTH) {
            let azimuth_deg = model.frame.azimuth_deg();
            notes.assume(format!("a positive tilt leans the axis's lower end along the model's x, to azimuth {azimuth_deg:.0} (medium.tilt_azimuth_deg)"));
        }
    } else if (medium.values(&TILT))
        .find_with(&Values::Uniform(0.0), |tilt, _| tilt != 0.0)
        .is_some()
    {
        notes.warn("medium.tilt_deg has no effect, since epsilon and delta are zero".to_string());
    }
    Ok(())
}

/// A point at which δ exceeds ε. On grids that differ, a step in both seems to do so for a cell,
/// which the equations mend. So it must hold against the cells around, too.
fn excess_of_delta(epsilon: Values, delta: Values) -> Option<Point> {
    let exceeds = |epsilon: f32, delta: f32| delta > epsilon + SAME;
    let (Values::Volume(epsilons), Values::Volume(deltas)) = (epsilon, delta) else {
        return epsilon.find_with(&delta, exceeds);
    };
    if epsilons.grid == deltas.grid {
        return epsilon.find_with(&delta, exceeds);
    }
    let reach_m = [0, 1, 2].map(|a| epsilons.grid.spacing_m[a].max(deltas.grid.spacing_m[a]));
    let holds = |at_m: &Point| {
        let beside =
            |cell: [usize; 3]| [0, 1, 2].map(|a| at_m[a] + (cell[a] as f64 - 1.0) * reach_m[a]);
        let value = delta.at(*at_m);
        exceeds(epsilon.at(*at_m), value)
            && cells_of(&[0..3, 0..3, 0..3]).all(|cell| exceeds(epsilon.at(beside(cell)), value))
    };
    (0..deltas.values.len())
        .into_par_iter()
        .map(|index| deltas.grid.point_m(index))
        .find_first(holds)
}
