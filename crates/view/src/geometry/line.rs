//! Traces side by side, in the file's order.

use super::headers::Headers;
use super::{Axis, Kind, TraceOrder, TraceRun, TraceTable, WorldPosition};
use anyhow::Result;

const CHECKS: u64 = 16;
/// A line that strays more than this many steps from an even spacing is shown by trace number.
const MOST_STRAY: f64 = 2.0;

pub fn find(headers: &mut Headers) -> Result<TraceOrder> {
    let (count, placement) = (headers.count(), place(headers)?);
    let mut across = Axis::counted("Trace", count as usize);
    if let Some(WorldPosition { first_m, steps_m }) = placement {
        across = across.placed("Along the line", first_m, steps_m[1]);
    }
    let table = TraceTable { slow: 0, rows: vec![vec![TraceRun::packed(0, count)]] };
    let axes = [Axis::counted("Line", 1), across];
    Ok(TraceOrder { kind: Kind::Line, axes, placement, bins_m: Vec::new(), table })
}

fn place(headers: &mut Headers) -> Result<Option<WorldPosition>> {
    let Some(place) = headers.varying_position() else { return Ok(None) };
    let last = headers.count() - 1;
    let (first_m, last_m) =
        (headers.opening[0].places_m[place], headers.get(last)?.places_m[place]);
    let step_m = [0, 1].map(|i| (last_m[i] - first_m[i]) / last as f64);
    let placement = WorldPosition { first_m, steps_m: [[0.0; 2], step_m] };
    for trace in (1..CHECKS).map(|check| last * check / CHECKS) {
        let steps = placement.position(headers.get(trace)?.places_m[place])[1];
        if !(-MOST_STRAY..=MOST_STRAY).contains(&(steps - trace as f64)) {
            return Ok(None);
        }
    }
    Ok(Some(placement))
}
