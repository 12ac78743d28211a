//! Checks a SEG-Y velocity's headers against the job, and against its samples.

use super::orientation::FirstSample;
use super::range::Unit;
use super::{FIRST_TIME, IN_TIME, VelocityKind, VelocitySpec, VolumeRole};
use crate::headers::is_in_feet;
use crate::text_header::{is_by_echolith, line_saying_time};
use anyhow::{Result, bail, ensure};
use echolith_formats::{SampleFormat, TraceFile};
use std::ops::RangeInclusive;

/// What IBM floats from 1,400 to 10,000 become when they are read as IEEE.
const IBM_AS_IEEE: RangeInclusive<f32> = 215.0..=670.0;

pub fn check(spec: &VelocitySpec, file: &TraceFile, role: VolumeRole) -> Result<()> {
    let text = file.text_header()?;
    let is_own = is_by_echolith(&text);
    if is_own {
        refuse_keys_of_another_file(spec, file)?;
    }
    if role == VolumeRole::Geometry {
        return Ok(());
    }
    ensure!(
        spec.sample_format.is_some() || !file.looks_like_ieee()?,
        "its samples are labelled IBM but look like IEEE floats; set velocity.sample_format = \
         \"ieee\", or \"ibm\" if the label is right"
    );
    if role != VolumeRole::Velocity {
        return Ok(());
    }
    ensure!(
        is_own || spec.axes.as_ref().is_none_or(|order| order.0.last() == Some(&2)),
        "is {}, whose traces must run down; velocity.axes is for arrays",
        file.layout().kind()
    );
    let saying_time = match is_own {
        true => text.iter().find(|line| line.contains(FIRST_TIME)).map(String::as_str),
        false => line_saying_time(&text, file.layout().interval_us()),
    };
    match (saying_time, spec.kind) {
        (Some(line), VelocityKind::Interval) if !spec.in_depth => {
            bail!("its text header says that its vertical axis is time: {line:?}. {IN_TIME}")
        }
        _ => Ok(()),
    }
}

/// A job that goes on from its own result still has the keys that described its first velocity.
fn refuse_keys_of_another_file(spec: &VelocitySpec, file: &TraceFile) -> Result<()> {
    let layout = file.layout();
    let (wrote, key) = match () {
        () if spec.unit.is_some_and(|unit| unit != Unit::Metres) => ("in m/s", "unit = \"m/s\""),
        () if is_in_feet(spec.length_unit, layout) != layout.in_feet => match layout.in_feet {
            true => ("with lengths in feet", "length_unit = \"ft\""),
            false => ("with lengths in metres", "length_unit = \"m\""),
        },
        () if spec.first_sample == Some(FirstSample::Bottom) => {
            ("from the top down", "first_sample = \"top\"")
        }
        () if spec.sample_format.is_some_and(|format| format != SampleFormat::F32) => {
            ("in IEEE floats", "sample_format = \"ieee\"")
        }
        () => return Ok(()),
    };
    bail!(
        "its text header says that echolith wrote it {wrote}; set velocity.{key}, or correct the \
         header if it was converted"
    )
}

/// IBM floats that are labelled IEEE give velocities that are wrong, but not impossible.
pub fn check_floats(spec: &VelocitySpec, file: &TraceFile, values: &[f32]) -> Result<()> {
    let layout = file.layout();
    let is_labelled_ieee = layout.format == SampleFormat::F32 && spec.sample_format.is_none();
    ensure!(
        !is_labelled_ieee
            || layout.is_su
            || spec.unit.is_some()
            || !values.iter().all(|value| IBM_AS_IEEE.contains(value)),
        "its values all lie between {} and {}, as velocities in IBM floats do when they are labelled \
         IEEE; set velocity.sample_format = \"ibm\", or velocity.unit = \"m/s\" if they are right, or \
         the unit of a slowness",
        IBM_AS_IEEE.start(),
        IBM_AS_IEEE.end()
    );
    Ok(())
}
