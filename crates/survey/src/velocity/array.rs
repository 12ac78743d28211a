//! A velocity in an RSF, NumPy, text or raw file.

use super::axes::{self, AxisMeaning, AxisOrder};
use super::orientation::{ArrayLayout, FirstSample};
use super::range::Unit;
use super::{BUFFER_BYTES, FileVolume, IN_TIME, VelocityKind, VelocitySpec, allocate, times};
use crate::frame::WORLD_AXES;
use crate::headers::{LengthUnit, METRES_PER_FOOT, metres_per_unit};
use crate::{Notes, limits};
use anyhow::{Result, anyhow, bail, ensure};
use echolith_formats::{
    ArrayFile, ArrayOptions, Axis, FileKind, OtherKind, RawOptions, WhichArray,
};

/// With no unit, a step under this is more likely kilometres than metres.
const SMALLEST_PLAIN_STEP_M: f64 = 0.2;

/// An open array, and its kind unless it is raw.
pub struct OpenArray {
    file: ArrayFile,
    kind: Option<FileKind>,
    /// Whether only `velocity.shape` tells where its rows end.
    is_shaped_by_job: bool,
}

/// `shape` as the file stores it.
fn stored_shape(spec: &VelocitySpec, shape: &[usize]) -> Result<Vec<usize>> {
    match *shape {
        [nx, nz] => limits::check_grid("velocity.shape", [nx as f64, 1.0, nz as f64])?,
        [nx, ny, nz] => limits::check_grid("velocity.shape", [nx, ny, nz].map(|n| n as f64))?,
        _ => bail!("velocity.shape needs [nx, nz] or [nx, ny, nz]; it is {shape:?}"),
    }
    spec.axes.as_ref().map_or(Ok(shape.to_vec()), |order| order.stored_shape(shape))
}

/// The array, if the file's content shows it to be one. Text takes `shape` if it has as many values.
pub fn open(spec: &VelocitySpec, shape: Option<&[usize]>) -> Result<Option<OpenArray>> {
    let count = shape.map(|shape| shape.iter().fold(1, |count: usize, &n| count.saturating_mul(n)));
    let options = ArrayOptions { name: spec.array.as_deref(), count };
    let opened =
        ArrayFile::open(&spec.file, options).map_err(|error| match error.is::<WhichArray>() {
            true => anyhow!("{error:#}; set velocity.array to one of them"),
            false => error,
        })?;
    let Some((kind, mut file)) = opened else { return Ok(None) };
    let mut is_shaped_by_job = false;
    if let Some(shape) = shape.filter(|_| kind == FileKind::Text && count == Some(file.count())) {
        let (stored, rows) = (stored_shape(spec, shape)?, file.shape());
        if spec.axes.is_none() && shape.len() == 2 && rows != shape && rows == [shape[1], shape[0]]
        {
            // A line for each depth.
            file.header.axes[0].label = Some("z".into());
        } else if rows != stored {
            file.header.axes =
                stored.iter().map(|&length| Axis { length, ..Axis::default() }).collect();
            is_shaped_by_job = true;
        }
    }
    Ok(Some(OpenArray { file, kind: Some(kind), is_shaped_by_job }))
}

pub fn open_raw(spec: &VelocitySpec, shape: &[usize]) -> Result<OpenArray> {
    let options = RawOptions { format: spec.sample_format, order: spec.byte_order };
    let file = ArrayFile::open_raw(&spec.file, &stored_shape(spec, shape)?, options);
    let file = file.map_err(|error| match error.is::<OtherKind>() {
        true => error,
        false => anyhow!("{error:#}; check velocity.shape and velocity.sample_format"),
    })?;
    Ok(OpenArray { file, kind: None, is_shaped_by_job: true })
}

pub fn read(spec: &VelocitySpec, array: OpenArray, notes: &mut Notes) -> Result<FileVolume> {
    let OpenArray { file, kind, is_shaped_by_job } = array;
    if kind.is_none() {
        let (order, format) = (file.order.name(), file.format.name());
        notes.assume(format!("the velocity is a raw file of {order} {format}s"));
    }
    // Axes of one sample, such as a batch's, do not change where a value lies.
    let wanted = spec.axes.as_ref().map_or(2, |order| order.0.len());
    let kept: Vec<_> =
        file.axes.iter().filter(|axis| axis.length > 1 || file.axes.len() == wanted).collect();
    let (order, is_depth_known) = axes::find(spec, kind, &kept, notes)?;
    let mut axes = [(); 3].map(|()| Axis { length: 1, ..Axis::default() });
    order.0.iter().zip(&kept).for_each(|(&axis, &stored)| axes[axis] = stored.clone());
    let shape = axes.each_ref().map(|axis| axis.length);
    refuse_time(spec, &axes[2])?;

    let mut is_reversed = [false; 3];
    let (mut spacing_m, mut corner_m) = ([None; 3], [None; 3]);
    for (index, axis) in axes.iter_mut().enumerate().filter(|(_, axis)| axis.length > 1) {
        if index == 2 && is_elevation(axis, kind) {
            (axis.origin, axis.step) = (axis.origin.map(|it| 0.0 - it), axis.step.map(|it| -it));
        }
        if let Some(step) = axis.step.filter(|&step| step < 0.0) {
            is_reversed[index] = true;
            axis.origin = Some(axis.origin.unwrap_or(0.0) + step * (axis.length - 1) as f64);
            axis.step = Some(-step);
        }
        let is_overridden =
            spec.spacing.is_some() && (spec.origin.is_some() || axis.origin.unwrap_or(0.0) == 0.0);
        if !is_overridden {
            let unit_m = match (index, spec.kind) {
                (2, VelocityKind::Rms) => times::unit_s(axis),
                _ => unit_m(axis, spec.length_unit),
            }?;
            spacing_m[index] = axis.step.map(|step| step * unit_m);
            corner_m[index] = axis.origin.map(|origin| origin * unit_m);
        }
    }
    if let Some(first) = spec.first_sample {
        is_reversed[2] = first == FirstSample::Bottom;
    }
    let values = read_values(&file, &order, shape, is_reversed)?;

    let unit = file.unit.as_deref().and_then(Unit::named);
    let scratch_bytes = BUFFER_BYTES + file.unpacking_bytes;
    let mut files = vec![spec.file.clone(), file.header.data_path];
    files.dedup();
    Ok(FileVolume {
        values,
        shape,
        spacing_m,
        corner_m,
        axes: WORLD_AXES,
        bins: None,
        files,
        unit,
        map_lines: Vec::new(),
        storage: Some(ArrayLayout { order, is_depth_known, is_shaped_by_job }),
        scratch_bytes,
    })
}

/// The values with x slowest and depth fastest.
fn read_values(
    file: &ArrayFile,
    order: &AxisOrder,
    shape @ [_, ny, nz]: [usize; 3],
    is_reversed: [bool; 3],
) -> Result<Vec<f32>> {
    let mut values = allocate(shape)?;
    let mut fastest_first = order.0.clone();
    if !file.is_fortran_order {
        fastest_first.reverse();
    }
    if fastest_first.is_sorted_by(|a, b| a > b)
        && !file.is_fortran_order
        && is_reversed == [false; 3]
    {
        return file.read(&mut values).map(|()| values);
    }
    let mut cell = [0; 3];
    file.for_each_stored(|stored| {
        for &value in stored {
            let [x, y, z] =
                [0, 1, 2].map(|a| if is_reversed[a] { shape[a] - 1 - cell[a] } else { cell[a] });
            values[(x * ny + y) * nz + z] = value as f32;
            for &axis in &fastest_first {
                cell[axis] = (cell[axis] + 1) % shape[axis];
                if cell[axis] > 0 {
                    break;
                }
            }
        }
    })?;
    Ok(values)
}

/// Whether the vertical axis counts upwards: by its label, or since it runs from zero down.
fn is_elevation(axis: &Axis, kind: Option<FileKind>) -> bool {
    let (Some(origin), Some(step)) = (axis.origin, axis.step) else { return false };
    let last = origin + step * (axis.length - 1) as f64;
    let ends_at_zero = kind == Some(FileKind::Text) && last.abs() < 1e-6 * step;
    let is_depth = axis.label.as_ref().is_some_and(|it| it.to_ascii_lowercase().contains("depth"));
    AxisMeaning::of(axis) == AxisMeaning::Elevation
        || (!is_depth && (ends_at_zero || (step < 0.0 && origin <= 0.0)))
}

/// Madagascar labels an axis as time unless it is told otherwise, so the label yields to a job that
/// gives the same step in metres.
fn refuse_time(spec: &VelocitySpec, axis: &Axis) -> Result<()> {
    let step = axis.step.unwrap_or(1.0);
    let is_repeated =
        |step_m: &f64| [step, 1e3 * step].iter().any(|it| (it / step_m - 1.0).abs() < 1e-4);
    let unit = axis
        .unit
        .as_deref()
        .filter(|_| AxisMeaning::of(&Axis { label: None, ..axis.clone() }) == AxisMeaning::Time);
    let is_time =
        AxisMeaning::of(axis) == AxisMeaning::Time && (unit.is_some() || axis.unit.is_none());
    let stated_m = spec.spacing.as_ref().and_then(|spacing| spacing.last());
    let is_in_metres = stated_m.map_or(unit.is_none() && step >= 1.0, is_repeated);
    ensure!(
        !is_time || is_in_metres || spec.in_depth || spec.kind == VelocityKind::Rms,
        "its vertical axis is labelled as time, with a step of {step} in {:?}. {IN_TIME}",
        unit.unwrap_or("s")
    );
    Ok(())
}

fn unit_m(axis: &Axis, stated: Option<LengthUnit>) -> Result<f64> {
    if let Some(unit) = stated {
        return Ok(metres_per_unit(unit == LengthUnit::Feet));
    }
    let advice = "set velocity.spacing and velocity.origin in metres";
    match axis.unit.as_ref().map(|unit| unit.to_ascii_lowercase()).as_deref() {
        Some("m" | "meter" | "meters" | "metre" | "metres") => Ok(1.0),
        Some("km") => Ok(1000.0),
        Some("ft" | "feet") => Ok(METRES_PER_FOOT),
        Some("kft") => Ok(1000.0 * METRES_PER_FOOT),
        Some(unit) => bail!("has an axis in {unit:?}, which is not m, km, ft or kft; {advice}"),
        None => {
            let step = axis.step.unwrap_or(1.0);
            ensure!(
                step.abs() >= SMALLEST_PLAIN_STEP_M,
                "has an axis with a step of {step} and no unit, which could be km or m; {advice}"
            );
            Ok(1.0)
        }
    }
}
