//! A stacked cube: sorted by inline or by crossline, perhaps with ragged edges and holes.

use super::headers::{Headers, TraceKeys};
use super::{Axis, Kind, Numbers, TraceOrder, TraceRun, TraceTable, WorldPosition};
use anyhow::Result;

const MOST_SPANS: usize = 1 << 20;
/// A ragged survey fills at least this part of its bounding rectangle.
const LEAST_FILL: f64 = 0.05;

pub fn find(headers: &mut Headers) -> Result<Option<TraceOrder>> {
    let steady = [0, 1].map(|axis| headers.is_steady(|keys| keys.lines[axis]));
    let is_stacked = headers.is_steady(|keys| keys.offset_m)
        && !(headers.are_shots() && headers.opening[0].places_m[1] != [0.0; 2]);
    let slow = match steady {
        [true, false] if is_stacked => 0,
        [false, true] if is_stacked => 1,
        _ => return Ok(None),
    };
    let runs = headers.runs(|keys| keys.lines[slow], MOST_SPANS)?;
    let Some(runs) = runs.filter(|runs| runs.len() > 1) else { return Ok(None) };
    let mut spans = Vec::new();
    for run in runs {
        split(headers, slow, run, &mut spans)?;
        if spans.len() > MOST_SPANS {
            return Ok(None);
        }
    }

    let mut numbering = [
        Numbering::of(spans.iter().map(|&(line, _)| line)),
        Numbering::of(spans.iter().flat_map(|(_, span)| {
            [span.first, span.first + span.step * (span.count > 1) as i64, span.last()]
        })),
    ];
    let (traces, [rows, across]) = (headers.count() as f64, numbering.map(|n| n.count as f64));
    // A line that is cut through a cube has hardly more traces than crosslines.
    if traces < (LEAST_FILL * rows * across).max(1.45 * rows.max(across)) {
        return Ok(None);
    }
    let mut rows = vec![Vec::new(); numbering[0].count];
    for (line, span) in spans {
        let step = if span.count > 1 { span.step / numbering[1].step } else { 1 };
        let span = TraceRun { first: numbering[1].index(span.first), step, ..span };
        rows[numbering[0].index(line) as usize].push(span);
    }
    for row in &mut rows {
        row.sort_by_key(TraceRun::bounds);
        if row.windows(2).any(|pair| pair[0].bounds()[1] >= pair[1].bounds()[0]) {
            return Ok(None);
        }
    }

    let table = TraceTable { slow, rows };
    let placement = place(headers, &table)?;
    numbering.rotate_left(slow);
    let axes = [0, 1].map(|axis| {
        let Numbering { first, step, count } = numbering[axis];
        let name = ["Inline", "Crossline"][axis];
        let counted = Axis::counted(name, count);
        match placement {
            Some(WorldPosition { first_m, steps_m }) => {
                let along = ["Along the crossline", "Along the inline"][axis];
                let numbers = Some(Numbers { name, series: vec![[first, step, count as i64]] });
                Axis { numbers, ..counted }.placed(along, first_m, steps_m[axis])
            }
            None => counted.measured(name, "", first as f64, step as f64),
        }
    });
    Ok(Some(TraceOrder { kind: Kind::Cube, axes, placement, bins_m: Vec::new(), table }))
}

/// Adds the spans of a run, each with its slow number, and with fast numbers for positions. Only a
/// run whose ends and middle are out of step is read in full.
fn split(
    headers: &mut Headers,
    slow: usize,
    [first_trace, count]: [u64; 2],
    spans: &mut Vec<(i64, TraceRun)>,
) -> Result<()> {
    let mut numbers = |at: u64| {
        let TraceKeys { lines, .. } = headers.get(first_trace + at.min(count - 1))?;
        Ok::<_, anyhow::Error>([lines[slow], lines[1 - slow]])
    };
    let [line, first] = numbers(0)?;
    let step = numbers(1)?[1] - first;
    let expected = |at: u64| [line, first + step * at as i64];
    if step != 0
        && [numbers(count / 2)?, numbers(count - 1)?] == [count / 2, count - 1].map(expected)
    {
        spans.push((line, TraceRun { first_trace, count: count as i64, first, step }));
        return Ok(());
    }
    for at in 0..count {
        let [line, number] = numbers(at)?;
        match spans.last_mut().filter(|(own, span)| *own == line && number != span.first) {
            Some((_, span)) if span.count == 1 => {
                (span.count, span.step) = (2, number - span.first)
            }
            Some((_, span)) if number == span.last() + span.step => span.count += 1,
            _ => spans
                .push((line, TraceRun { first: number, ..TraceRun::packed(first_trace + at, 1) })),
        }
    }
    Ok(())
}

/// The coarsest even series that holds some numbers.
#[derive(Clone, Copy)]
struct Numbering {
    first: i64,
    step: i64,
    count: usize,
}

impl Numbering {
    fn of(numbers: impl Iterator<Item = i64> + Clone) -> Self {
        let [first, last] = [numbers.clone().min(), numbers.clone().max()].map(|n| n.unwrap_or(0));
        let divisor = |mut a: i64, mut b: i64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let step = numbers.map(|number| number - first).fold(0, divisor).max(1);
        Self { first, step, count: ((last - first) / step) as usize + 1 }
    }

    fn index(&self, number: i64) -> i64 {
        (number - self.first) / self.step
    }
}

/// Locates the cube by the ends of the longest run, and a trace of the first and of the last row.
fn place(
    headers: &mut Headers,
    TraceTable { slow, rows }: &TraceTable,
) -> Result<Option<WorldPosition>> {
    let longest = rows.iter().flatten().max_by_key(|span| span.count).filter(|span| span.count > 1);
    let (Some(place), Some(longest)) = (headers.varying_position(), longest) else {
        return Ok(None);
    };
    let mut world_m = |trace: u64| headers.get(trace).map(|keys| keys.places_m[place]);
    let start = world_m(longest.first_trace)?;
    let end = world_m(longest.first_trace + longest.count as u64 - 1)?;
    let along = [0, 1].map(|i| (end[i] - start[i]) / (longest.last() - longest.first) as f64);
    let mut start_of = |row: &[TraceRun]| {
        let at = world_m(row[0].first_trace)?;
        Ok::<_, anyhow::Error>([0, 1].map(|i| at[i] - along[i] * row[0].first as f64))
    };
    let (first_m, far_m) = (start_of(&rows[0])?, start_of(&rows[rows.len() - 1])?);
    let across = [0, 1].map(|i| (far_m[i] - first_m[i]) / (rows.len() - 1) as f64);
    let mut steps_m = [across, along];
    steps_m.rotate_left(*slow);
    let spans_an_area = (along[0] * across[1] - along[1] * across[0]).abs() > 1e-6;
    Ok(spans_an_area.then_some(WorldPosition { first_m, steps_m }))
}
