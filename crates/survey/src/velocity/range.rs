//! Converts velocities to m/s, and refuses those that no rock or fluid has.

use super::VelocitySpec;
use crate::headers::METRES_PER_FOOT;
use crate::limits::VELOCITIES_M_S;
use crate::span::rounded;
use crate::{Notes, Span};
use anyhow::{Result, bail};
use echolith_grid::Grid;
use rayon::prelude::*;
use serde::Deserialize;

const FASTEST_M_PER_S: f64 = *VELOCITIES_M_S.end();
/// Water is 4,850 ft/s or more, and hardly any model in m/s is that fast throughout.
const WATER_FT_PER_S: f64 = 4700.0;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Unit {
    #[serde(rename = "m/s")]
    Metres,
    #[serde(rename = "km/s")]
    Kilometres,
    #[serde(rename = "ft/s")]
    Feet,
    #[serde(rename = "s/m")]
    Slowness,
    #[serde(rename = "s/km")]
    SlownessPerKm,
    #[serde(rename = "us/m")]
    MicrosecondsPerMetre,
    #[serde(rename = "us/ft")]
    MicrosecondsPerFoot,
    #[serde(rename = "s^2/m^2")]
    SquaredSlowness,
    #[serde(rename = "s^2/km^2")]
    SquaredSlownessPerKm,
}

impl Unit {
    /// The unit of velocity that a file's header names.
    pub fn named(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace("/sec", "/s");
        [Self::Metres, Self::Kilometres, Self::Feet, Self::Slowness, Self::SlownessPerKm]
            .into_iter()
            .find(|unit| unit.name() == text)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Metres => "m/s",
            Self::Kilometres => "km/s",
            Self::Feet => "ft/s",
            Self::Slowness => "s/m",
            Self::SlownessPerKm => "s/km",
            Self::MicrosecondsPerMetre => "us/m",
            Self::MicrosecondsPerFoot => "us/ft",
            Self::SquaredSlowness => "s^2/m^2",
            Self::SquaredSlownessPerKm => "s^2/km^2",
        }
    }

    fn to_m_per_s(self, value: f64) -> f64 {
        match self {
            Self::Metres => value,
            Self::Kilometres => value * 1000.0,
            Self::Feet => value * METRES_PER_FOOT,
            Self::Slowness => 1.0 / value,
            Self::SlownessPerKm => 1e3 / value,
            Self::MicrosecondsPerMetre => 1e6 / value,
            Self::MicrosecondsPerFoot => 1e6 * METRES_PER_FOOT / value,
            Self::SquaredSlowness => 1.0 / value.sqrt(),
            Self::SquaredSlownessPerKm => 1e3 / value.sqrt(),
        }
    }

    fn convert(self, Span { low, high }: Span) -> Span {
        [low, high].into_iter().map(|value| self.to_m_per_s(value)).collect()
    }
}

fn is_credible(Span { low, high }: Span) -> bool {
    low >= *VELOCITIES_M_S.start() && high <= FASTEST_M_PER_S
}

/// Exporters write zero, a negative number or NaN above the ground. If every column that has any
/// such values has them at its top, and a tenth of the columns do, they take the first one below.
pub fn fill_above_ground(values: &mut [f32], grid: &Grid, notes: &mut Notes) {
    let is_null = |value: &f32| value.is_nan() || *value <= 0.0;
    let nulls_on_top = |column: &[f32]| column.iter().take_while(|value| is_null(value)).count();
    let (depths, mut filled) = (grid.shape[2], 0);
    for column in values.chunks(depths) {
        let count = nulls_on_top(column);
        if count == depths || column[count..].iter().any(is_null) {
            return;
        }
        filled += usize::from(count > 0);
    }
    if 10 * filled < values.len() / depths {
        return;
    }
    for column in values.chunks_mut(depths) {
        let (above, below) = column.split_at_mut(nulls_on_top(column));
        above.fill(below[0]);
    }
    notes.assume("the velocity has no values above the ground; each column's first is used there");
}

/// `labelled` is the unit that the file names.
pub fn convert_and_check(
    values: &mut [f32],
    grid: &Grid,
    spec: &VelocitySpec,
    labelled: Option<Unit>,
    notes: &mut Notes,
) -> Result<()> {
    let span_of = |part: &[f32]| {
        Span::from_iter(part.iter().filter(|v| v.is_finite()).map(|&v| f64::from(v)))
    };
    let mut found = Span::default();
    values
        .par_chunks(1 << 16)
        .map(span_of)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|it| found.merge(it));
    let is_unusable = |value: &f32| !(value.is_finite() && *value > 0.0);
    if let Some(first) = values.par_iter().position_first(is_unusable) {
        let nz = grid.shape[2];
        let is_garbled = found.low < -1e6 || found.high * METRES_PER_FOOT > FASTEST_M_PER_S;
        bail!(
            "{} of {} velocities are zero, negative or not finite; the first is {}, at sample {} \
             of trace {} (depth {} m), and the finite ones range from {found}. {}",
            values.iter().filter(|value| is_unusable(value)).count(),
            values.len(),
            values[first],
            first % nz + 1,
            first / nz + 1,
            rounded(grid.position_m(2, first % nz)),
            match is_garbled {
                true => GARBLED,
                false => {
                    "Fill them from their neighbours; or, if they lie above the ground, check \
                     velocity.axes and velocity.first_sample"
                }
            }
        );
    }
    // A header keeps its unit when the values are scaled, so it counts only where it can be true.
    let stated = spec.unit.or(labelled.filter(|unit| is_credible(unit.convert(found))));
    let unit = stated.unwrap_or(Unit::Metres);
    let converted @ Span { low, high } = unit.convert(found);
    let mean = || values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    let advice = match stated {
        Some(_) if is_credible(converted) => None,
        _ if found.low < 1e-9 || found.high > 1e6 => Some(GARBLED),
        _ if found.high < 1e-5 => {
            Some("They look like squared slowness; set velocity.unit = \"s^2/m^2\"")
        }
        _ if found.high < 0.01 => Some("They look like slowness; set velocity.unit = \"s/m\""),
        _ if found.low < 1.0 && mean() < 1.0 => Some(
            "They look like slowness or its square; set velocity.unit = \"s/km\" or \"s^2/km^2\", or \
             \"km/s\" if the ground is that slow",
        ),
        _ if found.high < 15.0 && unit != Unit::Kilometres => {
            Some("They look like km/s; set velocity.unit = \"km/s\"")
        }
        None if low > WATER_FT_PER_S && high <= FASTEST_M_PER_S => {
            Some("They look like ft/s; set velocity.unit = \"ft/s\", or \"m/s\" if that is right")
        }
        _ if high > FASTEST_M_PER_S
            && unit == Unit::Metres
            && is_credible(Unit::Feet.convert(found)) =>
        {
            Some("They look like ft/s; set velocity.unit = \"ft/s\"")
        }
        _ if !is_credible(converted) => Some(
            "Velocities must lie between 50 and 10000 m/s; check velocity.unit, which may be one of \
             slowness, and for SEG-Y that may hold IEEE samples labelled as IBM, \
             velocity.sample_format = \"ieee\"",
        ),
        _ => None,
    };
    let name = unit.name();
    if let Some(advice) = advice {
        let found = match found.high < 1e-3 {
            true => format!("{:.2e} to {:.2e}", found.low, found.high),
            false => found.to_string(),
        };
        bail!("velocities range from {found}, which is not credible in {name}. {advice}");
    }
    if unit != Unit::Metres {
        values.par_iter_mut().for_each(|value| *value = unit.to_m_per_s(f64::from(*value)) as f32);
    }
    notes.assume(format!("velocities are read as {name}, which makes them {converted} m/s"));
    Ok(())
}

const GARBLED: &str = "The bytes may be misread: check velocity.sample_format, and for a raw file \
                       velocity.byte_order";
