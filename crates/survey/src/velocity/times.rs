//! RMS velocities, whose last axis is two-way time.

use super::VelocitySpec;
use crate::span::rounded;
use crate::{Notes, TimeAxis};
use anyhow::{Result, bail, ensure};
use echolith_formats::Axis;
use echolith_grid::Volume;
use serde::Deserialize;

/// The longest time axis: more than any reflection record, and far less than one in milliseconds.
pub(super) const LONGEST_S: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VelocityKind {
    #[default]
    Interval,
    Rms,
}

/// Takes the times out of `velocity`, and leaves nominal depths.
pub(super) fn take_time_axis(
    velocity: &mut Volume,
    spec: &VelocitySpec,
    notes: &mut Notes,
) -> Result<TimeAxis> {
    let Volume { grid, values } = velocity;
    let (first_s, step_s, last_s) = (grid.origin_m[2], grid.spacing_m[2], grid.end_m()[2]);
    ensure!(
        last_s > 0.0 && last_s.max(-first_s) < LONGEST_S,
        "its times would run from {} to {} s; with velocity.kind = \"rms\", the last numbers of \
             velocity.spacing and velocity.origin are in seconds",
        rounded(first_s),
        rounded(last_s),
    );
    let datum_m = spec.datum_m.unwrap_or(0.0);
    ensure!(datum_m.abs() < 1e5, "velocity.datum_m is {datum_m}, which is no depth on earth");
    let mean_m_s = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    (grid.origin_m[2], grid.spacing_m[2]) = (datum_m, step_s * mean_m_s / 2.0);
    notes.assume(format!(
        "the velocities are RMS, at two-way times from {first_s} to {} s in steps of {step_s} s; \
             time zero is at a depth of {datum_m} m (velocity.datum_m), and the model's depths are \
             nominal",
        rounded(last_s),
    ));
    Ok(TimeAxis { first_s, step_s })
}

pub(super) fn unit_s(axis: &Axis) -> Result<f64> {
    match axis.unit.as_ref().map(|unit| unit.to_ascii_lowercase()).as_deref() {
        None | Some("s" | "sec" | "second" | "seconds") => Ok(1.0),
        Some("ms") => Ok(1e-3),
        Some(unit) => {
            bail!("has its vertical axis in {unit:?}, and velocity.kind = \"rms\" needs s or ms")
        }
    }
}
