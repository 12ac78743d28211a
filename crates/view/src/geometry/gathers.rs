//! Traces in groups, by shot or by bin.

use super::headers::{Headers, TraceKeys};
use super::{Axis, Kind, Numbers, TraceOrder, TraceRun, TraceTable};
use anyhow::Result;

const MOST_GATHERS: usize = 1 << 20;

pub fn find(headers: &mut Headers) -> Result<Option<TraceOrder>> {
    let are_shots = headers.are_shots();
    let (name, runs) = if are_shots {
        ("Shot", headers.runs(TraceKeys::shot, MOST_GATHERS)?)
    } else if headers.is_steady(TraceKeys::bin) && headers.opening[0].bin() != Default::default() {
        ("Gather", headers.runs(TraceKeys::bin, MOST_GATHERS)?)
    } else {
        return Ok(None);
    };
    // A stacked line may well give all its traces one record number.
    let has_offsets = !headers.is_steady(|keys| keys.offset_m);
    let Some(runs) = runs.filter(|runs| runs.len() > 1 || has_offsets) else { return Ok(None) };
    let widest = runs.iter().map(|run| run[1]).fold(1, u64::max);
    let mut across = Axis::counted("Trace", widest as usize);
    if let Some([first_m, step_m]) = shared_offsets(headers, &runs)? {
        across = Axis::counted("Offset", across.count).measured("Offset", "m", first_m, step_m);
    }
    let rows = runs.iter().map(|&[first, count]| vec![TraceRun::packed(first, count)]).collect();
    let (mut own_numbers, mut bins_m) = (Vec::new(), Vec::new());
    for &[first, _] in &runs {
        let TraceKeys { record, source_point, cdp, places_m, .. } = headers.get(first)?;
        own_numbers.push(if are_shots { [record, source_point] } else { [cdp, 0] });
        bins_m.extend((!are_shots).then_some(places_m[0]));
    }
    let names = if are_shots { &["Record", "Source point"][..] } else { &["CDP"] };
    let along =
        Axis { numbers: distinguishing(names, &own_numbers), ..Axis::counted(name, runs.len()) };
    let table = TraceTable { slow: 0, rows };
    Ok(Some(TraceOrder {
        kind: Kind::Gathers,
        axes: [along, across],
        placement: None,
        bins_m,
        table,
    }))
}

/// The first of the fields with these `names` that tells gathers apart, or that a lone one has set.
fn distinguishing(names: &[&'static str], gathers: &[[i64; 2]]) -> Option<Numbers> {
    names.iter().enumerate().find_map(|(field, name)| {
        let numbers = gathers.iter().map(|numbers| numbers[field]);
        let blank = if gathers.len() > 1 { gathers[0][field] } else { 0 };
        numbers.clone().any(|number| number != blank).then(|| Numbers::new(name, numbers))
    })
}

/// The first offset and the step, if the first gather's are even and all gathers start and end alike.
fn shared_offsets(headers: &mut Headers, runs: &[[u64; 2]]) -> Result<Option<[f64; 2]>> {
    let count = runs[0][1];
    let ends_m = [headers.get(0)?.offset_m, headers.get(count - 1)?.offset_m];
    let step_m = (ends_m[1] - ends_m[0]) / (count - 1).max(1) as f64;
    // The field holds whole numbers.
    let is_in_step = |(keys, at): (&TraceKeys, u64)| {
        (keys.offset_m - ends_m[0] - step_m * at as f64).abs() <= 1.0
    };
    if step_m == 0.0 || !headers.opening.iter().zip(0..count).all(is_in_step) {
        return Ok(None);
    }
    for &[first, length] in runs {
        if length != count
            || [headers.get(first)?, headers.get(first + count - 1)?].map(|end| end.offset_m)
                != ends_m
        {
            return Ok(None);
        }
    }
    Ok(Some([ends_m[0], step_m]))
}
