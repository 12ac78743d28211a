//! Writes modelled or conditioned shots as SEG-Y.

use crate::headers::{coordinate_scalar, is_in_feet, scaled_delay};

use crate::shots::FileIndex;

use crate::text_header::is_by_echolith;
use crate::{ShotSummary, Survey};
use anyhow::{Result, bail, ensure};
use echolith_formats::{Field, HeaderBuffer, PendingFile, SegyDescription, SegyWriter, Sorting};
use echolith_grid::Traces;
use std::path::Path;

/// Takes shots in any order, from any thread, and as often as they come. For recorded shots the
/// file has the input's traces and headers, and traces that are never put stay zero.
pub struct ShotWriter<'a> {
    survey: &'a Survey,
    writer: SegyWriter,
    /// The number of each shot's first trace, for a survey without files.
    first_traces: Vec<u64>,
}

impl Survey {
    /// Refuses shots that one SEG-Y file cannot hold, as [`ShotWriter::create`] would.
    fn check_one_sampling(&self) -> Result<()> {
        let Some(recorded) = self.recorded() else {
            let sampling = |shot: &ShotSummary| (shot.samples, shot.interval_s);
            let odd =
                self.summaries().iter().position(|it| sampling(it) != sampling(self.summary(0)));
            return odd.map_or(Ok(()), |shot| {
                bail!(
                    "{} is sampled unlike {}; give each a job of its own",
                    self.label(shot),
                    self.label(0)
                )
            });
        };
        let sampling = |index: usize| {
            let file = &recorded.files[index];
            let in_feet = is_in_feet(recorded.rules.length_unit, &file.layout);
            let unit = if in_feet { "feet" } else { "metres" };
            format!(
                "{} samples at {} s and lengths in {unit}",
                file.layout.samples, file.interval_s
            )
        };
        for (index, file) in recorded.files.iter().enumerate() {
            ensure!(
                sampling(index) == sampling(0),
                "{} has {}, but {} has {}; give each a job of its own",
                recorded.files[0].path.display(),
                sampling(0),
                file.path.display(),
                sampling(index),
            );
        }
        Ok(())
    }
}

/// Modelled shots can be made again, but recorded ones cannot.
fn refuse_to_replace_records(path: &Path, survey: &Survey) -> Result<()> {
    let (Some(recorded), Ok(target)) = (survey.recorded(), path.canonicalize()) else {
        return Ok(());
    };
    for file in &recorded.files {
        if file.path.canonicalize()? == target {
            ensure!(
                is_by_echolith(&file.open()?.text_header()?),
                "{} is one of shots.files, and would be replaced; choose another output.dir",
                path.display()
            );
        }
    }
    Ok(())
}

impl<'a> ShotWriter<'a> {
    /// `description` opens the text header.
    pub fn create(path: &Path, survey: &'a Survey, description: &[String]) -> Result<Self> {
        Self::create_in(PendingFile::create(path)?, survey, description)
    }

    /// Shots that `file` already holds are kept.
    pub fn create_in(
        file: PendingFile,
        survey: &'a Survey,
        description: &[String],
    ) -> Result<Self> {
        survey.check_one_sampling()?;
        refuse_to_replace_records(file.destination(), survey)?;
        let mut text = description.to_vec();
        let mut first_traces = Vec::new();
        let (traces, in_feet) = match survey.recorded() {
            Some(recorded) => {
                text.push("Trace order and trace headers are those of the input shots".to_owned());
                let traces = recorded.files.iter().map(|file| file.layout.traces).sum();
                (traces, is_in_feet(recorded.rules.length_unit, &recorded.files[0].layout))
            }
            None => {
                text.extend(
                    [
                        "Shot number at byte 9, channel at 13, offset at 37",
                        "Source X, Y at bytes 73, 77; receiver X, Y at 81, 85; scalar at 71",
                        "Receiver elevation at byte 41, source depth at 49; scalar at 69",
                    ]
                    .map(str::to_owned),
                );
                let mut next = 0;
                for summary in survey.summaries() {
                    first_traces.push(next);
                    next += summary.traces as u64;
                }
                (next, false)
            }
        };
        text.extend(survey.map_lines()?);
        let ShotSummary { samples, interval_s, .. } = *survey.summary(0);
        let interval = interval_s * 1e6;
        let ensemble_traces = survey.summaries().iter().map(|shot| shot.traces).fold(1, usize::max);
        let sorting = Sorting::AsRecorded;
        let text = &text;
        let description =
            SegyDescription { text, traces, samples, interval, in_feet, sorting, ensemble_traces };
        let this =
            Self { survey, writer: SegyWriter::create_in(file, &description)?, first_traces };
        match survey.recorded() {
            Some(recorded) => this.copy_headers(recorded)?,
            None => this.make_headers()?,
        }
        Ok(this)
    }

    /// `traces` are in the order of [`Survey::geometry`].
    pub fn put(&self, shot: usize, traces: &Traces) -> Result<()> {
        let summary = self.survey.summary(shot);
        assert_eq!((traces.count(), traces.samples), (summary.traces, summary.samples));
        match self.survey.recorded() {
            Some(recorded) => {
                let mut next = 0;
                recorded.for_each_usable(summary, false, |number, _, _, _| {
                    next += 1;
                    self.writer.put_samples(number, traces.trace(next - 1))
                })
            }
            None => (self.first_traces[shot]..)
                .zip(traces.iter())
                .try_for_each(|(number, values)| self.writer.put_samples(number, values)),
        }
    }

    /// Makes the shots put so far outlast a crash.
    pub fn sync(&self) -> Result<()> {
        self.writer.sync()
    }

    /// Makes the file appear under its name.
    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }

    fn copy_headers(&self, recorded: &FileIndex) -> Result<()> {
        for file in &recorded.files {
            file.open()?.for_each_header(0..file.layout.traces, |number, header| {
                let mut header = header.to_segy(file.layout.is_su);
                // Some readers would apply the integers' weight to these floats.
                if file.layout.format.is_integer() {
                    header.set(Field::WEIGHT, 0);
                }
                self.writer.put_header(file.first_trace + number, header)
            })?;
        }
        Ok(())
    }

    fn make_headers(&self) -> Result<()> {
        let Survey { grid, frame, .. } = self.survey;
        let largest = |values: &[f64]| values.iter().fold(0.0, |a: f64, b| a.max(b.abs()));
        let (scalar, factor) = coordinate_scalar(largest(frame.corners_m(grid).as_flattened()));
        let (z_scalar, z_factor) = coordinate_scalar(largest(&[grid.origin_m[2], grid.end_m()[2]]));
        let stored = |[x, y, _]: [f64; 3]| frame.to_world([x, y]).map(|value| value * factor);
        for (summary, &first) in self.survey.summaries().iter().zip(&self.first_traces) {
            let (source_m, mut written) = (summary.source_m, Ok(()));
            self.survey.for_each_trace(summary, false, |trace, _| {
                let (channel, receiver_m) = (trace.number, trace.receiver_m);
                let (delay, delay_scalar) = scaled_delay(trace.start_s * 1e3);
                let ([sx, sy], [rx, ry]) = (stored(source_m), stored(receiver_m));
                let [along_m, across_m] = [0, 1].map(|axis| receiver_m[axis] - source_m[axis]);
                let mut header = HeaderBuffer::default();
                header
                    .set(Field::SEQUENCE, (first + channel + 1) as f64)
                    .set(Field::SEQUENCE_IN_FILE, (first + channel + 1) as f64)
                    .set(Field::RECORD, summary.number as f64)
                    .set(Field::CHANNEL, (channel + 1) as f64)
                    .set(Field::TRACE_ID, 1)
                    .set(Field::OFFSET, along_m.hypot(across_m).copysign(along_m))
                    .set(Field::RECEIVER_ELEVATION, -receiver_m[2] * z_factor)
                    .set(Field::SOURCE_DEPTH, source_m[2].max(0.0) * z_factor)
                    .set(Field::SOURCE_ELEVATION, -source_m[2].min(0.0) * z_factor)
                    .set(Field::ELEVATION_SCALAR, z_scalar)
                    .set(Field::COORDINATE_SCALAR, scalar)
                    .set(Field::SOURCE_X, sx)
                    .set(Field::SOURCE_Y, sy)
                    .set(Field::RECEIVER_X, rx)
                    .set(Field::RECEIVER_Y, ry)
                    .set(Field::DELAY, delay)
                    .set(Field::TIME_SCALAR, delay_scalar)
                    .set(Field::COORDINATE_UNITS, 1);
                if written.is_ok() {
                    written = self.writer.put_header(first + channel, header);
                }
            })?;
            written?;
        }
        Ok(())
    }
}
