//! Refuses geometry that fits in the model, but that the headers give reason to doubt.

use super::tally::OffsetSums;
use super::{FileIndex, HeaderStatistics, ShotsSpec};
use crate::span::rounded;
use crate::{Notes, Span};
use anyhow::{Result, bail, ensure};

/// Byte 37 holds whole numbers, so offsets below this say little.
const SHORTEST_OFFSET_M: f64 = 3.0;
/// Receivers that spread over less of the model than this, and less of the way that sound travels in
/// water during a record, are too close together to be meant.
const TINY_SHARE: f64 = 0.01;
const WATER_M_S: f64 = 1500.0;

/// How many times longer the coordinates make the offsets than byte 37 does, if that is set. It is 1
/// where they agree.
fn offset_ratio(recorded: &FileIndex, tally: &HeaderStatistics) -> Option<f64> {
    let OffsetSums { stated_m, level_m, slant_m, traces } = tally.offset_sums;
    let agrees = |ratio: f64| (0.67..1.5).contains(&ratio);
    // DENISE and SOFI2D write millimetres there.
    let is_in_mm = tally.has_depth_in_y || recorded.files[0].layout.is_su;
    let units = [1.0, if is_in_mm && !is_tiny(recorded, tally) { 1e3 } else { 1.0 }];
    if units.iter().any(|unit| [level_m, slant_m].iter().any(|sum| agrees(unit * sum / stated_m))) {
        return Some(1.0);
    }
    let is_telling = stated_m.max(level_m) > SHORTEST_OFFSET_M * traces as f64;
    (is_telling && level_m > 0.0).then_some(level_m / stated_m)
}

fn is_tiny(recorded: &FileIndex, tally: &HeaderStatistics) -> bool {
    let (grid, file) = (&recorded.rules.bounds.grid, &recorded.files[0]);
    let model_m = (0..2).map(|axis| grid.end_m()[axis] - grid.origin_m[axis]).fold(0.0, f64::max);
    let travelled_m = WATER_M_S * file.interval_s * file.layout.samples as f64;
    let spread_m = tally.receivers_m.iter().map(Span::width).fold(0.0, f64::max);
    spread_m > 0.0 && spread_m.max(tally.offset_m.high) < TINY_SHARE * model_m.min(travelled_m)
}

pub(super) fn check_scalars(
    spec: &ShotsSpec,
    recorded: &FileIndex,
    tally: &HeaderStatistics,
    notes: &mut Notes,
) -> Result<()> {
    let grid = &recorded.rules.bounds.grid;
    let ratio = offset_ratio(recorded, tally);
    let is_inside = tally.dropped.keys().all(|reason| !reason.is_outside());
    let fills_model =
        is_inside && tally.along_m.width() > 0.5 * (grid.end_m()[0] - grid.origin_m[0]);
    let [coordinates, _] = tally.odd_scalars.map(|odd| odd.map(|(scalar, _)| scalar));
    for (odd, (name, byte)) in tally.odd_scalars.iter().zip([("coordinate", 71), ("elevation", 69)])
    {
        let Some((scalar, trace)) = *odd else { continue };
        let fact = format!(
            "the {name} scalar (byte {byte}) is {scalar} in {}, which is no power of ten",
            recorded.name_trace(trace)
        );
        ensure!(
            coordinates == Some(scalar) && ratio.map_or(fills_model, |ratio| ratio == 1.0),
            "{fact}. If the values need no scaling, set shots.{name}_scalar = 1; to apply it, {scalar}; \
             and if it is an exponent, the power itself, as -100 to divide by 100"
        );
        notes.assume(format!("{fact}; it fits the geometry, and is applied (shots.{name}_scalar)"));
    }
    let Some(ratio) = ratio.filter(|&ratio| ratio != 1.0 && tally.usable > 0) else {
        return Ok(());
    };
    let fact =
        format!("offsets from the coordinates are {} times those at byte 37", rounded(ratio));
    ensure!(
        spec.coordinate_scalar.is_some(),
        "{}: {fact}. If the coordinates are wrongly scaled, set shots.coordinate_scalar; if they are \
         right, shots.bytes.offset = 0",
        recorded.files[0].path.display()
    );
    notes.warn(format!("{fact}; the coordinates are used, under shots.coordinate_scalar"));
    Ok(())
}

pub(super) fn check_stations(
    spec: &ShotsSpec,
    recorded: &FileIndex,
    tally: &HeaderStatistics,
) -> Result<()> {
    let (name, bytes) = (recorded.files[0].path.display(), &spec.bytes);
    let shots = recorded.reciprocal_shots.unwrap_or(recorded.runs.len()) as u64;
    // One shot may well be fired at the origin, one receiver lie there, or a well stand there.
    let stations = [
        ("source", 73, shots > 1 && bytes.source_x.is_none(), tally.source_depth_m),
        (
            "receiver",
            81,
            tally.usable > shots && bytes.receiver_x.is_none(),
            tally.receiver_depth_m,
        ),
    ];
    for ((station, byte, is_suspect, depths_m), at_zero) in stations.into_iter().zip(tally.at_zero)
    {
        let is_well = depths_m.width() > 0.1 * tally.offset_m.high;
        ensure!(
            !is_suspect || is_well || at_zero < tally.usable,
            "{name}: every {station} lies at (0, 0). Say where their coordinates are with \
             shots.bytes.{station}_x and shots.bytes.{station}_y; the first is {byte} if they do lie \
             there"
        );
    }
    if is_tiny(recorded, tally)
        && spec.coordinate_scalar.is_none()
        && offset_ratio(recorded, tally) != Some(1.0)
    {
        bail!(
            "{name}: the survey is tiny beside the model: its offsets are {} m, and the model spans \
             {}. If the coordinates are in km or wrongly scaled, set shots.coordinate_scalar to the \
             one that makes them metres; if they are right, to that at byte 71",
            tally.offset_m,
            recorded.rules.frame.describe_extent(&recorded.rules.bounds.grid)
        );
    }
    let stations = [
        ("source", "bytes 45 and 49 are", 57, spec.source_depth_m, bytes.source_elevation),
        ("receiver", "byte 41 is", 53, spec.receiver_depth_m, bytes.receiver_elevation),
    ];
    for (i, (station, empty, byte, depth_m, field)) in stations.into_iter().enumerate() {
        ensure!(
            tally.has_depth[i] || !tally.has_datum_alone[i] || depth_m.is_some() || field.is_some(),
            "{name}: {empty} zero throughout, but the {station}s' datum (byte {byte}) is set. If that \
             holds their elevation, set shots.bytes.{station}_elevation = {byte}; or else give \
             shots.{station}_depth_m"
        );
    }
    Ok(())
}
