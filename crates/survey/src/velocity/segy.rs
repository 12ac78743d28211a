//! A velocity in a SEG-Y or SU file: a trace for each surface position.

use super::bin_grid::{self, BinGrid};
use super::orientation::FirstSample;
use super::{
    BUFFER_BYTES, FileVolume, VelocitySpec, VolumeRole, allocate, depth_axis, line_numbers,
    segy_checks,
};
use crate::bins::{Bin, Bins};
use crate::frame::{WORLD_AXES, difference, length};
use crate::headers::{self, Remap, metres_per_unit};
use crate::{Notes, limits, text_header};
use anyhow::{Result, bail, ensure};
use echolith_formats::{
    Field, FieldType, ReadOptions, TraceFile, apply_scalar, is_standard_scalar,
};
use echolith_grid::is_live;
use std::collections::VecDeque;

/// What fitting a grid to the traces takes for each of its columns.
const FITTING_BYTES: usize = 160;

pub fn open(spec: &VelocitySpec) -> Result<TraceFile> {
    TraceFile::open(&spec.file, ReadOptions { format: spec.sample_format, allow_cut_short: false })
}

pub fn read(
    spec: &VelocitySpec,
    file: &TraceFile,
    role: VolumeRole,
    notes: &mut Notes,
) -> Result<FileVolume> {
    let layout = file.layout();
    limits::check_grid("the model", [layout.traces as f64, 1.0, layout.samples as f64])?;
    // Finds out now, rather than after a long scan, whether the values can be held at all.
    let mut room = Vec::<f32>::new();
    let cells = layout.traces as usize * (layout.samples + size_of::<Bin>());
    ensure!(
        room.try_reserve_exact(cells).is_ok(),
        "the model needs {}, more memory than this process may use",
        limits::size(4.0 * cells as f64)
    );
    drop(room);
    segy_checks::check(spec, file, role)?;
    let in_feet = headers::is_in_feet(spec.length_unit, layout);
    let unit_m = metres_per_unit(in_feet);
    if in_feet {
        notes.assume("the velocity's coordinates and depths are in feet (velocity.length_unit)");
    }
    let (top_m, step_m) = depth_axis::read(spec, file, in_feet, notes)?;

    let (mut traces, has_coordinates) = scan(spec, file, role, notes)?;
    let lines: Vec<[i64; 2]> = traces.iter().map(|bin| bin.lines.map(i64::from)).collect();
    let world_m: Vec<[f64; 2]> = traces.iter().map(|bin| bin.world.map(|v| v * unit_m)).collect();
    let bin_grid = bin_grid::fit(&lines, has_coordinates.then_some(&world_m), notes);
    if !bin_grid
        .as_ref()
        .is_ok_and(|bin_grid| bin_grid.shape[1] > 1 || bin_grid.placement.is_some())
    {
        refuse_unnumbered_cube(spec, file, bin_grid.is_ok())?;
    }
    let bin_grid = bin_grid?;
    let shape = [bin_grid.shape[0], bin_grid.shape[1], layout.samples];
    let weight = headers::remap("velocity.bytes.weight", spec.bytes.weight, Field::WEIGHT)?;
    let weight = weight.filter(|_| role != VolumeRole::Geometry);
    let mut values = read_values(file, &bin_grid, weight, role, notes)?;
    if spec.first_sample == Some(FirstSample::Bottom) {
        values.chunks_mut(layout.samples).for_each(<[f32]>::reverse);
    }
    if role == VolumeRole::Velocity {
        segy_checks::check_floats(spec, file, &values)?;
    }

    traces
        .iter_mut()
        .zip(&bin_grid.cells)
        .for_each(|(bin, cell)| bin.cell = cell.map(|i| i as u32));
    let numbers: Vec<[f64; 2]> = traces.iter().map(|bin| bin.lines.map(f64::from)).collect();
    let bins = Bins {
        traces,
        has_coordinates,
        in_feet,
        y_is_slowest: bin_grid.y_is_slowest(),
        line_strides: bin_grid.strides_m(&numbers),
    };
    let mut stored = FileVolume {
        values,
        shape,
        spacing_m: [None, None, step_m],
        corner_m: [None, None, Some(top_m)],
        axes: WORLD_AXES,
        bins: Some(bins),
        files: vec![spec.file.clone()],
        unit: None,
        map_lines: text_header::map_lines(file)?,
        storage: None,
        scratch_bytes: BUFFER_BYTES + FITTING_BYTES * shape[0] * shape[1],
    };
    if let Some(placement) = bin_grid.placement {
        let has_y = world_m.iter().any(|point| point[1] != 0.0);
        stored.spacing_m[..2].copy_from_slice(&placement.spacing_m.map(Some));
        stored.corner_m[0] = Some(placement.corner_m[0]);
        stored.corner_m[1] = has_y.then_some(placement.corner_m[1]);
        stored.axes = placement.axes;
    } else if layout.is_su {
        file.for_each_header(0..1, |_, header| {
            let [d2, f2] = [189, 193].map(|byte| header.get(Field { byte, kind: FieldType::F32 }));
            if d2 > 0.0 {
                (stored.spacing_m[0], stored.corner_m[0]) = (Some(d2 * unit_m), Some(f2 * unit_m));
            }
            Ok(())
        })?;
    }
    Ok(stored)
}

/// A cube whose line numbers were not found would pass for a line of all its traces.
fn refuse_unnumbered_cube(spec: &VelocitySpec, file: &TraceFile, is_line: bool) -> Result<()> {
    if spec.bytes.inline.is_some() || spec.bytes.crossline.is_some() {
        return Ok(());
    }
    let as_line = "or, if it is a 2-D line, velocity.bytes.inline = 0";
    let is_standard = |bytes: &[usize; 2]| [[189, 193], [193, 189]].contains(bytes);
    if let Some([slow, fast]) = line_numbers::find(file)?.filter(|bytes| !is_standard(bytes)) {
        bail!(
            "seems to be a cube whose line numbers are at bytes {slow} and {fast}; set \
             velocity.bytes.inline = {slow} and velocity.bytes.crossline = {fast}; {as_line}"
        );
    }
    ensure!(
        !is_line || spec.spacing.as_ref().is_none_or(|spacing| spacing.len() < 3),
        "velocity.spacing has three steps, but bytes 189 and 193 do not number a cube's lines; set \
         velocity.bytes.inline and velocity.bytes.crossline; {as_line}"
    );
    Ok(())
}

/// Each trace's numbers and position, and whether the positions say anything.
fn scan(
    spec: &VelocitySpec,
    file: &TraceFile,
    role: VolumeRole,
    notes: &mut Notes,
) -> Result<(Vec<Bin>, bool)> {
    let layout = file.layout();
    let field = |name: &str, stated: Option<Remap>, standard: Field| -> Result<Option<Field>> {
        let field = headers::remap(&format!("velocity.bytes.{name}"), stated, standard)?;
        Ok(field.filter(|field| stated.is_some() || !layout.is_su || field.is_in_su()))
    };
    let bytes = &spec.bytes;
    let line_fields = [
        field("inline", bytes.inline, Field::INLINE)?,
        field("crossline", bytes.crossline, Field::CROSSLINE)?,
    ];
    let mut choices =
        vec![[field("x", bytes.x, Field::CDP_X)?, field("y", bytes.y, Field::CDP_Y)?]];
    if bytes.x.is_none() && bytes.y.is_none() {
        choices.push([Field::SOURCE_X, Field::SOURCE_Y].map(Some));
        choices.push([Field::RECEIVER_X, Field::RECEIVER_Y].map(Some));
    }

    let mut traces = Vec::new();
    for (choice, fields) in choices.into_iter().enumerate() {
        traces.clear();
        let mut odd_scalar = None;
        let mut top = None;
        file.for_each_header(0..layout.traces, |number, header| {
            let scalar = spec.coordinate_scalar.unwrap_or(header.get(Field::COORDINATE_SCALAR));
            let world = fields.map(|field| field.map_or(0.0, |field| header.scaled(field, scalar)));
            if world != [0.0; 2] {
                ensure!(length(world) < 1e12, "trace {} lies at {world:?}", number + 1);
                if spec.length_unit.is_none() {
                    headers::refuse_angles(header, "velocity")?;
                }
                if spec.coordinate_scalar.is_none() && !is_standard_scalar(scalar) {
                    odd_scalar = Some(scalar);
                }
            }
            let delay = layout.delay(header, Field::DELAY);
            ensure!(
                *top.get_or_insert(delay) == delay,
                "trace {} starts at {delay} (byte 109), unlike trace 1; bring them to one datum",
                number + 1
            );
            let lines = line_fields.map(|field| field.map_or(0, |field| header.get(field) as i32));
            traces.push(Bin { cell: [0; 2], lines, world, scalar: exact_scalar(world, scalar) });
            Ok(())
        })?;
        if traces.iter().any(|bin| difference(bin.world, traces[0].world) != [0.0; 2]) {
            if let (1.., [Some(x), Some(y)]) = (choice, fields) {
                let (x, y) = (x.byte, y.byte);
                notes.assume(format!("the velocity's coordinates are at bytes {x} and {y}"));
            }
            if let Some(scalar) = odd_scalar {
                // The job's spacing and origin take the place of the coordinates.
                ensure!(
                    role != VolumeRole::Velocity
                        || (spec.spacing.is_some() && spec.origin.is_some()),
                    "its coordinate scalar (byte 71) is {scalar}, which is no power of ten; set \
                     velocity.coordinate_scalar to 1 if the values need no scaling, or to {scalar} \
                     to apply it"
                );
            }
            return Ok((traces, true));
        }
    }
    Ok((traces, false))
}

/// The file's scalar, if it stores this position exactly in the standard fields.
fn exact_scalar(world: [f64; 2], scalar: f64) -> i16 {
    let is_exact = world.iter().all(|&value| {
        let stored = apply_scalar(value, -scalar);
        (stored - stored.round()).abs() < 1e-4 && stored.abs() <= f64::from(i32::MAX)
    });
    match is_exact && f64::from(scalar as i16) == scalar {
        true => scalar as i16,
        false => headers::coordinate_scalar(world[0].abs().max(world[1].abs())).0,
    }
}

/// Reads each trace into its cell, and fills the holes of a medium from the nearest traces.
fn read_values(
    file: &TraceFile,
    bin_grid: &BinGrid,
    weight: Option<Field>,
    role: VolumeRole,
    notes: &mut Notes,
) -> Result<Vec<f32>> {
    let (layout, [nx, ny]) = (file.layout(), bin_grid.shape);
    let nz = layout.samples;
    let mut values = allocate([nx, ny, nz])?;
    let mut owners: Vec<Option<u64>> = vec![None; nx * ny];
    let mut is_filled = vec![false; nx * ny];
    let mut filled = VecDeque::new();
    file.for_each_trace(0..file.layout().traces, |number, trace| {
        let [x, y] = bin_grid.cells[number as usize];
        let cell = x * ny + y;
        if let Some(other) = owners[cell].replace(number) {
            bail!(
                "traces {} and {} lie at the same position, and a velocity has one trace at \
                 each; check velocity.bytes.inline, .crossline, .x and .y",
                other + 1,
                number + 1
            );
        }
        let column = &mut values[cell * nz..][..nz];
        let header = trace.header;
        trace.with_gain(headers::weight(header, layout, weight, "velocity")?).decode(column);
        // Exporters pad a ragged edge to a rectangle with dead or empty traces.
        let is_dead = [2.0, 3.0].contains(&header.get(Field::TRACE_ID));
        if !is_dead && (role == VolumeRole::Parameter || is_live(column)) {
            is_filled[cell] = true;
            filled.push_back(cell);
        }
        Ok(())
    })?;
    if !matches!(role, VolumeRole::Velocity | VolumeRole::Parameter) {
        return Ok(values);
    }
    ensure!(!filled.is_empty(), "all its traces are zero or marked as dead (byte 29)");
    if filled.len() < nx * ny {
        notes.warn(format!(
            "{} of {} {} positions have no trace, or a dead or empty one; each takes \
             the nearest live trace",
            nx * ny - filled.len(),
            if role == VolumeRole::Velocity { "the velocity's" } else { "its" },
            nx * ny
        ));
    }
    while let Some(cell) = filled.pop_front() {
        let (x, y) = (cell / ny, cell % ny);
        for (x, y) in [(x.wrapping_sub(1), y), (x + 1, y), (x, y.wrapping_sub(1)), (x, y + 1)] {
            if x < nx && y < ny && !std::mem::replace(&mut is_filled[x * ny + y], true) {
                values.copy_within(cell * nz..(cell + 1) * nz, (x * ny + y) * nz);
                filled.push_back(x * ny + y);
            }
        }
    }
    Ok(values)
}
