//! Loads the `[velocity]` section.

mod array;
mod axes;
mod bin_grid;
mod depth_axis;
mod line_numbers;
mod orientation;
mod parameter;
mod picks;
mod range;
mod segy;
mod segy_checks;
mod times;

pub(crate) use depth_axis::{FIRST_TIME, depth_axis_line, states_axis};
pub use depth_axis::{StatedAxis, stated_axis};
pub use picks::VelocityPicks;
pub use times::VelocityKind;

use crate::bins::Bins;
use crate::frame::{self, WorldTransform};
use crate::headers::{LengthUnit, Remap};
use crate::lists::per_axis;
use crate::span::rounded;
use crate::{Model, Notes, limits};
use anyhow::{Context, Result, bail, ensure};
use echolith_formats::{ByteOrder, FileKind, OtherKind, SampleFormat};
use echolith_grid::{Grid, Volume};
use serde::Deserialize;
use std::path::PathBuf;

/// Files are read through buffers of at most this size.
const BUFFER_BYTES: usize = 6 << 20;
const IN_TIME: &str = "Interval velocities must be in depth, which `echolith convert` does; for \
                       RMS velocities set velocity.kind = \"rms\"; or, if the axis is depth after all, \
                       velocity.in_depth = true";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VelocitySpec {
    /// Empty if there is none.
    #[serde(default)]
    pub file: PathBuf,
    /// Depths with their velocities. It is left to the caller, who knows the survey.
    pub profile: Option<Vec<[f64; 2]>>,
    pub spacing: Option<Vec<f64>>,
    pub origin: Option<Vec<f64>>,
    pub azimuth_deg: Option<f64>,
    pub shape: Option<Vec<usize>>,
    pub axes: Option<axes::AxisOrder>,
    pub first_sample: Option<orientation::FirstSample>,
    /// Which of a .npz file's.
    pub array: Option<String>,
    pub byte_order: Option<ByteOrder>,
    pub unit: Option<range::Unit>,
    /// Overrules a header that says that the vertical axis is time.
    #[serde(default)]
    pub in_depth: bool,
    #[serde(default)]
    pub kind: VelocityKind,
    pub datum_m: Option<f64>,
    /// Left to the caller, since smoothing is a part of imaging.
    pub smooth_m: Option<f64>,
    pub length_unit: Option<LengthUnit>,
    pub coordinate_scalar: Option<f64>,
    pub sample_format: Option<SampleFormat>,
    #[serde(default)]
    pub bytes: CubeBytes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CubeBytes {
    inline: Option<Remap>,
    crossline: Option<Remap>,
    x: Option<Remap>,
    y: Option<Remap>,
    weight: Option<Remap>,
}

/// What a file is read for. Only a velocity has its values judged.
#[derive(Clone, Copy, PartialEq)]
enum VolumeRole {
    Velocity,
    /// Another property of the medium. As in a velocity, holes are filled, but zero is a value.
    Parameter,
    /// A mask, whose holes are zero.
    Overlay,
    /// The headers alone.
    Geometry,
}

/// A file's values, and as much about their grid as it says.
struct FileVolume {
    values: Vec<f32>,
    shape: [usize; 3],
    spacing_m: [Option<f64>; 3],
    /// World position and depth of the first sample.
    corner_m: [Option<f64>; 3],
    axes: [[f64; 2]; 2],
    bins: Option<Bins>,
    files: Vec<PathBuf>,
    /// The unit of the values, if the file names one.
    unit: Option<range::Unit>,
    map_lines: Vec<String>,
    /// How an array's axes were found; none for SEG-Y and SU.
    storage: Option<orientation::ArrayLayout>,
    /// The most that reading took besides the values and the headers that are kept.
    scratch_bytes: usize,
}

/// Reads the file as what its content shows it to be. Only a raw file needs a `shape`.
fn read(
    spec: &VelocitySpec,
    shape: Option<&[usize]>,
    role: VolumeRole,
    notes: &mut Notes,
) -> Result<FileVolume> {
    let name = || spec.file.display().to_string();
    if let Some(array) = array::open(spec, shape)? {
        return array::read(spec, array, notes).with_context(name);
    }
    let is_named = FileKind::from_name(&spec.file).is_some();
    let raw = shape.map(|shape| array::open_raw(spec, shape));
    let stored = match (segy::open(spec), raw) {
        (Ok(file), Some(Ok(_))) if is_named => segy::read(spec, &file, role, notes),
        (_, Some(Ok(array))) => array::read(spec, array, notes),
        (Ok(file), _) => segy::read(spec, &file, role, notes),
        (Err(_), Some(Err(error))) if !is_named => return Err(error),
        (Err(error), _) if is_named || error.is::<OtherKind>() => return Err(error),
        (Err(error), _) => bail!("{error:#}. If it is a raw file, give velocity.shape"),
    };
    stored.with_context(name)
}

impl Model {
    pub fn load(spec: &VelocitySpec, notes: &mut Notes) -> Result<Self> {
        let path = &spec.file;
        let mut stored = read(spec, spec.shape.as_deref(), VolumeRole::Velocity, notes)?;
        let mut finish = || -> Result<(Grid, WorldTransform)> {
            check_shape(spec, stored.shape)?;
            let (grid, frame) = resolve_grid(spec, &stored)?;
            if spec.kind == VelocityKind::Interval {
                notes.assume(describe(&grid, &frame));
            }
            range::fill_above_ground(&mut stored.values, &grid, notes);
            range::convert_and_check(&mut stored.values, &grid, spec, stored.unit, notes)?;
            orientation::check(&stored.values, stored.shape, stored.storage.as_ref(), spec)?;
            Ok((grid, frame))
        };
        let (grid, frame) = finish().with_context(|| path.display().to_string())?;
        let bins = stored.bins.map(|bins| bins.placed(&grid, &frame));
        let mut velocity = Volume { grid, values: stored.values };
        let times = (spec.kind == VelocityKind::Rms)
            .then(|| times::take_time_axis(&mut velocity, spec, notes));
        let times = times.transpose().with_context(|| path.display().to_string())?;
        if times.is_some() {
            notes.assume(describe(&velocity.grid, &frame));
        }
        let FileVolume { files, map_lines, scratch_bytes, .. } = stored;
        Ok(Self {
            times,
            frame,
            files,
            bins,
            map_lines,
            scratch_bytes,
            ..Self::from_volume(velocity)
        })
    }

    /// An image, or any other volume, with its values as they are. With `kind` RMS, its last axis is
    /// in seconds.
    pub fn load_any(spec: &VelocitySpec, notes: &mut Notes) -> Result<Self> {
        let stored = read(spec, spec.shape.as_deref(), VolumeRole::Overlay, notes)?;
        let placed = check_shape(spec, stored.shape).and_then(|()| resolve_grid(spec, &stored));
        let (grid, frame) = placed.with_context(|| spec.file.display().to_string())?;
        let FileVolume { values, bins, files, map_lines, .. } = stored;
        let bins = bins.map(|bins| bins.placed(&grid, &frame));
        Ok(Self { frame, files, bins, map_lines, ..Self::from_volume(Volume { grid, values }) })
    }

    /// The grid, frame and trace headers of a SEG-Y volume, whatever its samples are.
    pub(crate) fn load_geometry(spec: &VelocitySpec) -> Result<Self> {
        let name = || spec.file.display().to_string();
        let stored =
            segy::read(spec, &segy::open(spec)?, VolumeRole::Geometry, &mut Notes::default());
        let stored = stored.with_context(name)?;
        let (grid, frame) = resolve_grid(spec, &stored).with_context(name)?;
        let bins = stored.bins.map(|bins| bins.placed(&grid, &frame));
        let empty = Self::from_volume(Volume { grid, values: Vec::new() });
        Ok(Self { frame, files: stored.files, bins, map_lines: stored.map_lines, ..empty })
    }
}

fn allocate(shape: [usize; 3]) -> Result<Vec<f32>> {
    limits::check_grid("the model", shape.map(|count| count as f64))?;
    limits::zeros("the model", shape.iter().product())
}

fn check_shape(spec: &VelocitySpec, shape: [usize; 3]) -> Result<()> {
    let [nx, ny, nz] = shape;
    ensure!(
        nx > 1 && nz > 1,
        "a model needs at least two samples in x and in depth, and this has {nx} and {nz}"
    );
    let agrees = |stated: &Vec<usize>| *stated == shape || (ny == 1 && *stated == [nx, nz]);
    ensure!(
        spec.shape.as_ref().is_none_or(agrees),
        "has the shape {shape:?}; remove velocity.shape, which is for raw files"
    );
    Ok(())
}

/// The grid and its place in the world, from the job file's keys or else from the file's headers.
fn resolve_grid(spec: &VelocitySpec, stored: &FileVolume) -> Result<(Grid, WorldTransform)> {
    let is_3d = stored.shape[1] > 1;
    let stated = |key: &str, values: &Option<Vec<f64>>| match values {
        Some(values) => per_axis(key, values, is_3d),
        None => Ok([None; 3]),
    };
    let spacing = stated("velocity.spacing", &spec.spacing)?;
    let mut origin = stated("velocity.origin", &spec.origin)?;

    let mut spacing_m = [0.0; 3];
    for (axis, name) in ["x", "y", "depth"].into_iter().enumerate() {
        let unused = (axis == 1 && !is_3d).then_some(spacing_m[0]);
        let step = unused.or(spacing[axis]).or(stored.spacing_m[axis]).with_context(|| {
            let example = if is_3d { "[dx, dy, dz]" } else { "[dx, dz]" };
            format!("does not give its step in {name}; set velocity.spacing = {example} in metres")
        })?;
        ensure!(
            limits::STEPS_M.contains(&step),
            "the step in {name} is {step} m, and must lie between 1e-6 and 1e6; see velocity.spacing"
        );
        spacing_m[axis] = step;
    }

    let axes = match spec.azimuth_deg {
        Some(azimuth) => {
            ensure!(azimuth.is_finite(), "velocity.azimuth_deg must be finite");
            let along = azimuth.to_radians().sin_cos().into();
            [along, frame::left_of(along)]
        }
        None => stored.axes,
    };
    let is_rotated = !frame::runs_east_and_north(axes);
    // An easting alone cannot place a rotated line, so it only numbers the distance along it.
    let mut first_x = 0.0;
    if is_rotated && origin[1].is_none() && stored.corner_m[1].is_some() {
        first_x = origin[0].take().unwrap_or(0.0);
    }
    let corner = [0, 1, 2].map(|axis| origin[axis].or(stored.corner_m[axis]));
    let [east, north, top] = corner.map(|value| value.unwrap_or(0.0));
    ensure!(
        [east, north, top, first_x].iter().all(|value| value.abs() < limits::MAX_COORDINATE_M),
        "the first sample lies at ({east}, {north}, {top}) m; see velocity.origin"
    );
    let [x, y] = if is_rotated { [first_x, 0.0] } else { [east, if is_3d { north } else { 0.0 }] };
    let turned = WorldTransform { origin_m: [0.0; 2], axes, ignores_y: false }.to_world([x, y]);
    let frame = WorldTransform {
        origin_m: frame::difference([east, north], turned),
        axes,
        ignores_y: !is_3d && !is_rotated && corner[1].is_none(),
    };
    Ok((Grid { origin_m: [x, y, top], spacing_m, shape: stored.shape }, frame))
}

pub(crate) fn describe(grid: &Grid, frame: &WorldTransform) -> String {
    let list = |item: &dyn Fn(usize) -> String| {
        grid.axes().iter().map(|&axis| item(axis)).collect::<Vec<_>>().join(" x ")
    };
    let heading = match frame.is_rotated() {
        true => format!("; its x axis has azimuth {:.2} degrees", frame.azimuth_deg()),
        false => String::new(),
    };
    format!(
        "the model is {}-D, {} samples at {} m, over {}{heading}",
        grid.axes().len(),
        list(&|axis| grid.shape[axis].to_string()),
        list(&|axis| rounded(grid.spacing_m[axis])),
        frame.describe_extent(grid),
    )
}
