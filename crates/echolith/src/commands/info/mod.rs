//! `echolith info`: describes a file of traces, or an array.

mod picture;

use crate::flags::Force;
use anyhow::{Result, anyhow, ensure};
use echolith_archive::Archive;
use echolith_engine::front_end::{bad_input, check_replaceable, foreign_picture, write_whole};
use echolith_formats::{
    ArrayFile, ArrayOptions, Field, FileKind, ReadOptions, SampleFormat, TraceFile, WhichArray,
};
use echolith_survey::Span;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

/// Traces that one thread reads at a time.
const PIECE_TRACES: u64 = 4096;

#[derive(clap::Args)]
pub struct Arguments {
    /// A SEG-Y, SU, RSF, .npy, .npz or text file
    file: PathBuf,
    /// Also read every sample, and give their range and sum of squares
    #[arg(long)]
    stats: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Draw the file
    #[arg(long, value_name = "FILE.png")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

#[derive(Default, Serialize)]
struct Description {
    kind: String,
    sample_format: String,
    byte_order: &'static str,
    traces: u64,
    samples: usize,
    /// 0 where the file gives none.
    interval_us: serde_json::Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shape: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    text_header: Vec<String>,
    /// Stored values, with no scalar applied, of the fields that are not all zero.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    header_ranges: BTreeMap<&'static str, [f64; 2]>,
    #[serde(flatten)]
    statistics: Option<Statistics>,
    #[serde(skip)]
    remarks: Vec<(&'static str, String)>,
}

/// Over the samples that are finite as 32-bit floats, as a job reads them.
#[derive(Clone, Copy, Serialize)]
struct Statistics {
    sum_squares: f64,
    min: f64,
    max: f64,
    non_finite: u64,
}

impl Statistics {
    const EMPTY: Self =
        Self { sum_squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, non_finite: 0 };

    fn of(values: &[f64]) -> Self {
        values.iter().fold(Self::EMPTY, |sum, &value| match (value as f32).is_finite() {
            true => {
                sum.and(Self { sum_squares: value * value, min: value, max: value, non_finite: 0 })
            }
            false => Self { non_finite: sum.non_finite + 1, ..sum },
        })
    }

    fn and(self, other: Self) -> Self {
        Self {
            sum_squares: self.sum_squares + other.sum_squares,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            non_finite: self.non_finite + other.non_finite,
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, stats, json, picture, force } = &arguments;
    let is_png = |path: &Path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png"));
    if picture.as_deref().is_some_and(|path| !is_png(path)) {
        return Err(bad_input(anyhow!("--picture takes the name of the .png file to write")));
    }
    if let Some(path) = picture {
        check_replaceable(path, "give the picture another name", force.force, || {
            foreign_picture(path)
        })?;
    }
    let (description, png) = examine(file, *stats, picture.is_some()).map_err(bad_input)?;
    if let Some((path, png)) = picture.as_ref().zip(png) {
        write_whole(path, &png)?;
    }
    let text = match json {
        true => serde_json::to_string_pretty(&description)? + "\n",
        false => description.to_text()?,
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn examine(
    path: &Path,
    with_statistics: bool,
    with_picture: bool,
) -> Result<(Description, Option<Vec<u8>>)> {
    ensure!(
        !Archive::is_at(path),
        "{}: is compressed; `echolith view` shows it, and `echolith decompress` restores it",
        path.display()
    );
    let title = path.file_name().unwrap_or_default().to_string_lossy();
    let opened = ArrayFile::open(path, ArrayOptions::default()).or_else(|error| {
        let names = error.downcast_ref::<WhichArray>().map(|which| which.0.clone());
        let Some(names @ [first, ..]) = names.as_deref() else { return Err(error) };
        eprintln!("note: of the arrays {names:?}, this is the first");
        ArrayFile::open(path, ArrayOptions { name: Some(first), count: None })
    });
    let Some((kind, array)) = opened? else {
        let file = TraceFile::open(path, ReadOptions::default())?;
        let png = with_picture.then(|| picture::of_traces(&file, &title)).transpose()?;
        return Ok((describe_traces(&file, with_statistics)?, png));
    };
    let png = with_picture.then(|| picture::of_array(&array, &title)).transpose()?;
    Ok((describe_array(kind, &array, with_statistics)?, png))
}

fn describe_array(kind: FileKind, file: &ArrayFile, with_statistics: bool) -> Result<Description> {
    let mut statistics = with_statistics.then_some(Statistics::EMPTY);
    if let Some(sum) = &mut statistics {
        file.for_each_stored(|values| *sum = sum.and(Statistics::of(values)))?;
    }
    let mut remarks = vec![("shape", format!("{:?}", file.shape()))];
    for (axis, number) in file.axes.iter().rev().zip(1..) {
        if let Some(step) = axis.step {
            let [label, unit] = [&axis.label, &axis.unit].map(|text| text.as_deref().unwrap_or(""));
            let (count, origin) = (axis.length, axis.origin.unwrap_or(0.0));
            let (label, unit) = (label.escape_debug(), unit.escape_debug());
            remarks.push((
                "axis",
                format!("{number}: {count} from {origin} at {step} {unit}  {label}"),
            ));
        }
    }
    let fastest = &file.axes[file.axes.len() - 1];
    let interval_s = fastest.step.filter(|_| fastest.unit.as_deref() == Some("s"));
    Ok(Description {
        kind: kind.to_string(),
        sample_format: file.format.name(),
        byte_order: file.order.name(),
        traces: (file.count() / fastest.length) as u64,
        samples: fastest.length,
        interval_us: plain_number(interval_s.map_or(0.0, |step| (step * 1e9).round() / 1e3)),
        shape: file.shape(),
        statistics,
        remarks,
        ..Description::default()
    })
}

fn describe_traces(file: &TraceFile, with_statistics: bool) -> Result<Description> {
    let layout = file.layout();
    let fields: Vec<_> =
        Field::NAMED.iter().filter(|(_, field)| !layout.is_su || field.is_in_su()).collect();
    let scan = |piece: u64| -> Result<(Vec<Span>, Statistics)> {
        let traces = piece * PIECE_TRACES..layout.traces.min((piece + 1) * PIECE_TRACES);
        let (mut spans, mut statistics) = (vec![Span::default(); fields.len()], Statistics::EMPTY);
        file.for_each_header(traces.clone(), |_, header| {
            spans
                .iter_mut()
                .zip(&fields)
                .for_each(|(span, field)| span.include(header.get(field.1)));
            Ok(())
        })?;
        if with_statistics {
            let mut values = vec![0.0; layout.samples];
            file.for_each_trace(traces, |_, trace| {
                trace.decode_f64(&mut values);
                statistics = statistics.and(Statistics::of(&values));
                Ok(())
            })?;
        }
        Ok((spans, statistics))
    };
    // Summed in order, so that the last digits do not depend on the threads.
    let pieces: Vec<_> =
        (0..layout.traces.div_ceil(PIECE_TRACES)).into_par_iter().map(scan).collect();
    let (mut spans, mut statistics) = (vec![Span::default(); fields.len()], Statistics::EMPTY);
    for piece in pieces {
        let piece = piece?;
        spans.iter_mut().zip(piece.0).for_each(|(span, more)| span.merge(more));
        statistics = statistics.and(piece.1);
    }

    warn_of_doubts(file)?;
    let mut remarks = Vec::new();
    if !layout.is_su {
        remarks.push(("revision", format!("{}.{}", layout.revision[0], layout.revision[1])));
        remarks.push(("lengths in", if layout.in_feet { "feet" } else { "metres" }.to_owned()));
    }
    if layout.has_negative_polarity {
        remarks.push(("polarity", "a rise in pressure is negative".to_owned()));
    }
    let ranges = fields.iter().zip(spans).map(|(field, span)| (field.0, [span.low, span.high]));
    Ok(Description {
        kind: layout.kind().to_string(),
        sample_format: layout.format.name(),
        byte_order: layout.order.name(),
        traces: layout.traces,
        samples: layout.samples,
        interval_us: plain_number(layout.interval_us()),
        text_header: file.text_header()?,
        header_ranges: ranges.filter(|(_, range)| *range != [0.0; 2]).collect(),
        statistics: with_statistics.then_some(statistics),
        remarks,
        ..Description::default()
    })
}

fn warn_of_doubts(file: &TraceFile) -> Result<()> {
    let [binary, trace] = file.layout().intervals_us;
    if file.layout().contradicts_interval(trace) {
        eprintln!(
            "warning: the sample interval is {binary} in the binary header and {trace} in trace \
             1; a job must set shots.interval_s"
        );
    } else if file.layout().interval_us() == 0.0 {
        eprintln!("warning: no header gives the sample interval; a job must set shots.interval_s");
    }
    match file.other_float_format(32)? {
        Some(SampleFormat::Ibm) => eprintln!(
            "warning: samples are labelled IEEE but look like IBM floats; a job must set \
             shots.sample_format"
        ),
        Some(_) => eprintln!(
            "warning: samples are labelled IBM but look like IEEE floats; a job must set \
             shots.sample_format"
        ),
        None => {}
    }
    if file.is_uncorrelated()? {
        eprintln!("warning: the headers say that this is uncorrelated vibroseis");
    }
    Ok(())
}

/// A whole number without its ".0".
fn plain_number(value: f64) -> serde_json::Value {
    if value.fract() == 0.0 { (value as i64).into() } else { value.into() }
}

impl Description {
    fn to_text(&self) -> Result<String> {
        let mut rows = vec![
            ("kind", format!("{}, {}, {}", self.kind, self.byte_order, self.sample_format)),
            ("traces", self.traces.to_string()),
            ("samples", self.samples.to_string()),
        ];
        if self.interval_us != 0 {
            rows.push(("interval", format!("{} microseconds", self.interval_us)));
        }
        rows.extend(self.remarks.iter().cloned());
        if let Some(Statistics { sum_squares, min, max, non_finite }) = self.statistics {
            rows.push(("values", format!("{:e} to {:e}", min as f32, max as f32)));
            rows.push(("sum of squares", format!("{sum_squares:e}")));
            rows.push(("not finite", non_finite.to_string()));
        }
        let mut text = String::new();
        for (name, value) in rows {
            writeln!(text, "{name:<16}{}", value.trim_end())?;
        }
        if !self.header_ranges.is_empty() {
            writeln!(text, "\nTrace headers, as stored; fields that are all zero are left out")?;
        }
        for (name, field) in Field::NAMED {
            if let Some(&[low, high]) = self.header_ranges.get(name) {
                writeln!(text, "  byte {:<5}{name:<20}{}", field.byte, Span { low, high })?;
            }
        }
        if self.text_header.iter().any(|line| !line.is_empty()) {
            writeln!(text, "\nText header\n{}", self.text_header.join("\n").trim_end())?;
        }
        Ok(text)
    }
}
