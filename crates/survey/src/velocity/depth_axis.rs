//! The depth axis of a SEG-Y velocity, which the standard has no field for.

use super::{VelocityKind, VelocitySpec};
use crate::Notes;
use crate::headers::metres_per_unit;
use crate::span::rounded;
use anyhow::{Result, bail, ensure};
use echolith_formats::{Field, FieldType, TraceFile};

/// Opens the line of an output's text header that gives its depth axis exactly.
const FIRST_DEPTH: &str = "First depth ";
/// Opens the line that gives the axis of an image in time.
pub(crate) const FIRST_TIME: &str = "First time ";
/// Nothing that a seismic survey images lies deeper.
const DEEPEST_M: f64 = 100_000.0;

/// `top` and `step` are in the file's unit of length.
pub(crate) fn depth_axis_line(top: f64, step: f64, in_feet: bool) -> String {
    let [top, step] = [top, step].map(|value| (value * 1e9).round() / 1e9 + 0.0);
    let unit = if in_feet { "ft" } else { "m" };
    format!("{FIRST_DEPTH}{top} {unit}, depth step {step} {unit}")
}

/// The first depth and the step, and their unit in metres.
fn parse_line(line: &str) -> Option<(f64, f64, f64)> {
    let words: Vec<_> = line.split_once(FIRST_DEPTH)?.1.split(' ').collect();
    let [top, _, "depth", "step", step, unit @ ("m" | "ft")] = words[..] else { return None };
    Some((top.parse().ok()?, step.parse().ok()?, metres_per_unit(unit == "ft")))
}

/// What the text header of one of echolith's outputs says of its vertical axis.
pub enum StatedAxis {
    Depth { top_m: f64, step_m: f64 },
    Time,
}

pub(crate) fn states_axis(text: &[String]) -> bool {
    text.iter().any(|line| parse_line(line).is_some() || line.contains(FIRST_TIME))
}

/// `interval` and `delay` are as stored: another program may have resampled the file and kept its
/// text.
pub fn stated_axis(text: &[String], interval: f64, delay: f64) -> Option<StatedAxis> {
    let Some((top, step, unit_m)) = text.iter().find_map(|line| parse_line(line)) else {
        return text.iter().any(|line| line.contains(FIRST_TIME)).then_some(StatedAxis::Time);
    };
    let has_step = [step * 1000.0, step].iter().any(|step| (step - interval).abs() <= 0.5);
    let [top_m, step_m] = [top, step].map(|value| (value * unit_m * 1e9).round() / 1e9);
    (has_step && (top - delay).abs() <= 5.0).then_some(StatedAxis::Depth { top_m, step_m })
}

/// The first depth and, unless the job file gives it, the step.
pub fn read(
    spec: &VelocitySpec,
    file: &TraceFile,
    in_feet: bool,
    notes: &mut Notes,
) -> Result<(f64, Option<f64>)> {
    let layout = file.layout();
    let stored = layout.interval_us();
    let mut header = Vec::new();
    file.for_each_header(0..1, |_, first| {
        header = first.bytes.to_vec();
        Ok(())
    })?;
    let header = echolith_formats::TraceHeader { bytes: &header, order: layout.order };
    let delay = layout.delay(header, Field::DELAY);
    if spec.kind == VelocityKind::Rms {
        return Ok((delay / 1e3, (stored > 0.0).then_some(stored / 1e6)));
    }
    let own = stated_axis(&file.text_header()?, stored, delay);
    if let Some(StatedAxis::Depth { top_m, step_m }) = own {
        return Ok((top_m, Some(step_m)));
    }

    let unit_m = metres_per_unit(in_feet);
    let [su_step, su_top] = [181, 185].map(|byte| header.get(Field { byte, kind: FieldType::F32 }));
    if layout.is_su && su_step > 0.0 {
        notes.assume(format!("SU's d1 and f1 give the depth step {su_step} and top {su_top}"));
        return Ok((su_top * unit_m, Some(su_step * unit_m)));
    }
    let top_m = delay * unit_m;
    if spec.spacing.is_some() {
        return Ok((top_m, None));
    }

    let advice = "set velocity.spacing, whose last number is the depth step in metres";
    let [binary, trace] = layout.intervals_us;
    ensure!(stored > 0.0, "has a sample interval of 0, so its depth step is unknown; {advice}");
    ensure!(
        !layout.contradicts_interval(trace),
        "has a sample interval of {binary} in its binary header and {trace} in trace 1; {advice}"
    );
    let depth_m = |step: f64| step * unit_m * (layout.samples - 1) as f64;
    let step = match stored {
        1000.0.. => stored / 1000.0,
        ..=100.0 if depth_m(stored) < DEEPEST_M => stored,
        _ => bail!(
            "has a sample interval of {stored}, which could make the model {} m or {} m deep; \
             {advice}",
            rounded(depth_m(stored / 1000.0)),
            rounded(depth_m(stored)),
        ),
    };
    notes.assume(format!(
        "the velocity's sample interval of {stored} is a depth step of {} m, so it ends at {} m \
         (velocity.spacing overrides this)",
        rounded(step * unit_m),
        rounded(top_m + depth_m(step)),
    ));
    Ok((top_m, Some(step * unit_m)))
}
