//! Reads the file that `wavelet.file` names, and finds the peak and the band of its samples.

use anyhow::{Context, Result, bail, ensure};
use echolith_formats::{
    ArrayFile, ArrayOptions, Field, FileKind, ReadOptions, SampleFormat, TraceFile,
};
use echolith_grid::Traces;
use echolith_imaging::{Wavelet, mean_spectrum};
use echolith_processing::Pulse;
use echolith_survey::Notes;
use std::path::Path;

/// Sixteen seconds at a quarter of a millisecond; the cost of using a wavelet follows its length.
const MAX_SAMPLES: usize = 65_536;
/// An interval with no unit that is longer than this could be in milliseconds.
const LONGEST_PLAIN_S: f64 = 0.05;

/// The first trace: its start, interval and samples.
pub fn read(path: &Path, notes: &mut Notes) -> Result<(f64, f64, Vec<f32>)> {
    match ArrayFile::open(path, ArrayOptions::default())? {
        Some((kind, file)) => read_array(path, kind, &file, notes),
        None => read_traces(path, notes),
    }
}

fn check_size(path: &Path, traces: u64, samples: usize, notes: &mut Notes) -> Result<()> {
    let name = path.display();
    ensure!(
        samples <= MAX_SAMPLES,
        "{name}: has {samples} samples; a wavelet's limit is {MAX_SAMPLES}"
    );
    if traces > 1 {
        notes.warn(format!("{name} has {traces} traces; the first is taken as the wavelet"));
    }
    Ok(())
}

fn read_array(
    path: &Path,
    kind: FileKind,
    file: &ArrayFile,
    notes: &mut Notes,
) -> Result<(f64, f64, Vec<f32>)> {
    let (name, axis) = (path.display(), &file.axes[file.axes.len() - 1]);
    let Some(step) = axis.step else {
        bail!(
            "{name}: is {kind} with no sample interval; give the wavelet as SEG-Y, SU or RSF, or as \
             text with an evenly spaced time in seconds and an amplitude on each line"
        );
    };
    check_size(path, (file.count() / axis.length) as u64, axis.length, notes)?;
    let unit_s = match axis.unit.as_ref().map(|unit| unit.to_ascii_lowercase()).as_deref() {
        Some("ms" | "msec") => 1e-3,
        Some("s" | "sec" | "second" | "seconds") => 1.0,
        None if step <= LONGEST_PLAIN_S => 1.0,
        _ => bail!(
            "{name}: is {kind} whose times step by {step}, in no unit that is known to be s or ms; \
             give them in seconds, or name the unit, as in unit1=ms or a heading \"time_ms\""
        ),
    };
    let mut values = vec![0.0; axis.length];
    file.read_stored(0, &mut values)?;
    let values = values.into_iter().map(|value| value as f32).collect();
    Ok((axis.origin.unwrap_or(0.0) * unit_s, step * unit_s, values))
}

fn read_traces(path: &Path, notes: &mut Notes) -> Result<(f64, f64, Vec<f32>)> {
    let (name, file) = (path.display(), TraceFile::open(path, ReadOptions::default())?);
    let layout = file.layout();
    check_size(path, layout.traces, layout.samples, notes)?;
    let [binary, trace] = layout.intervals_us;
    ensure!(
        !layout.contradicts_interval(trace),
        "{name}: the sample interval is {binary} in its binary header and {trace} in trace 1"
    );
    let other_format = file.other_float_format(1)?;
    let (mut start_s, mut values) = (0.0, vec![0.0; layout.samples]);
    file.for_each_trace(0..1, |_, trace| {
        start_s = layout.delay(trace.header, Field::DELAY) / 1e3;
        let decode = |format: SampleFormat| {
            let mut values = vec![0.0; layout.samples];
            format.decode(layout.order, trace.sample_bytes, &mut values);
            values
        };
        values = decode(layout.format);
        // A wavelet has a limited band, and reading it as the wrong kind of float gives it corners.
        if let Some(format) = other_format.filter(|&it| roughness(&decode(it)) < roughness(&values))
        {
            notes.assume(format!("{name} holds {}s, whatever its label says", format.name()));
            values = decode(format);
        }
        Ok(())
    })?;
    if layout.has_negative_polarity {
        notes.assume(format!("{name} is reversed, since byte 3257 says that pressure is negative"));
        values.iter_mut().for_each(|value| *value = -*value);
    }
    Ok((start_s, layout.interval_us() / 1e6, values))
}

/// The energy of the fourth differences, as a share of the samples'.
fn roughness(values: &[f32]) -> f64 {
    let energy = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
    let values: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    let differences: Vec<f64> =
        values.windows(5).map(|v| v[0] - 4.0 * v[1] + 6.0 * v[2] - 4.0 * v[3] + v[4]).collect();
    Some(energy(&differences) / energy(&values)).filter(|it| it.is_finite()).unwrap_or(f64::MAX)
}

pub fn from_samples(start_s: f64, interval_s: f64, values: Vec<f32>) -> Result<Pulse> {
    ensure!(
        (1e-9..=1.0).contains(&interval_s) && start_s.abs() <= 1000.0,
        "its sample interval is {interval_s} s and its start {start_s} s; mend its header"
    );
    ensure!(values.iter().all(|value| value.is_finite()), "has samples that are not finite");
    let magnitude = |sample: usize| values.get(sample).map_or(0.0, |&v| f64::from(v.abs()));
    let largest = (0..values.len()).rev().max_by(|&a, &b| magnitude(a).total_cmp(&magnitude(b)));
    let largest =
        largest.filter(|&sample| magnitude(sample) > 0.0).context("its samples are all zero")?;
    // The peak of a parabola through three samples.
    let [before, at, after] = [largest.wrapping_sub(1), largest, largest + 1].map(magnitude);
    let from_start_s =
        (largest as f64 + (before - after) / (2.0 * (before - 2.0 * at + after))) * interval_s;

    let traces = Traces { samples: values.len(), values };
    let spectrum = mean_spectrum(&traces, interval_s);
    let highest_with =
        |least: f64| spectrum.iter().rfind(|bin| bin[1] >= least).map_or(0.0, |bin| bin[0]);
    let highest_hz = highest_with(Pulse::WEAKEST_CARRIED).max(spectrum[1][0]);
    Ok(Pulse {
        wavelet: Wavelet::Sampled { start_s, interval_s, values: traces.values },
        peak_s: start_s + from_start_s,
        // A bubble's or a bias's peak lies far below what gives a pulse its width.
        dominant_hz: highest_with(1.0).max(highest_hz / 10.0),
        highest_hz,
    })
}
