//! Small parts of a survey, from which things are measured without reading it all.

use crate::survey::TraceGeometry;
use crate::{ShotSummary, Survey};
use anyhow::{Result, ensure};
use echolith_formats::{Field, FieldType};
use echolith_grid::{Gather, Point, Traces, all_finite, distance_m};

/// Files from one source were made alike, so the text headers of this many speak for all.
const MOST_FILES: usize = 16;

/// The traces of a shot that lie nearest to its source, in the files' order.
pub struct NearTraces {
    /// The traces, with their stations as they are imaged.
    pub gather: Gather,
    /// Each trace's source, receiver and start before statics moved its stations to a datum.
    pub recorded: Vec<([Point; 2], f64)>,
    /// Each trace's place among the shot's usable ones.
    pub numbers: Vec<usize>,
}

impl Survey {
    /// Reads a shot's headers, and the samples of `most_traces` at most. Those that are not finite
    /// are left out.
    pub fn near_traces(&self, shot: usize, most_traces: usize) -> Result<NearTraces> {
        ensure!(self.is_recorded(), "the shots are not recorded");
        let summary @ &ShotSummary { source_m, interval_s, samples, .. } = self.summary(shot);
        let (mut found, mut seen) = (Vec::new(), 0);
        let keep_nearest = |found: &mut Vec<(TraceGeometry, usize)>| {
            // The bits of distances sort as they do.
            found.sort_by_key(|(trace, _)| distance_m(source_m, trace.receiver_m).to_bits());
            found.truncate(most_traces);
        };
        self.for_each_trace(summary, false, |trace, _| {
            found.push((trace, seen));
            seen += 1;
            if found.len() / 2 > most_traces {
                keep_nearest(&mut found);
            }
        })?;
        keep_nearest(&mut found);
        found.sort_by_key(|(trace, _)| trace.number);
        let mut read = Traces::zeros(found.len(), samples);
        if let Some(recorded) = self.recorded() {
            let in_files: Vec<_> = found.iter().map(|(trace, _)| trace.number).collect();
            recorded.read_traces(&in_files, &mut read.values)?;
        } else {
            let held = &self.gathers_in_memory()[summary.number - 1].traces;
            read.iter_mut()
                .zip(&found)
                .for_each(|(to, (_, own))| to.copy_from_slice(held.trace(*own)));
        }

        let (receivers_m, starts_s, traces) = (Vec::new(), Vec::new(), Traces::zeros(0, samples));
        let mut gather = Gather { source_m, receivers_m, starts_s, interval_s, traces };
        let (mut recorded, mut numbers) = (Vec::new(), Vec::new());
        for (trace, (geometry, number)) in read.iter().zip(found) {
            if all_finite(trace) {
                gather.traces.values.extend(trace);
                gather.receivers_m.push(geometry.receiver_m);
                gather.starts_s.push(geometry.start_s);
                recorded.push(geometry.recorded);
                numbers.push(number);
            }
        }
        Ok(NearTraces { gather, recorded, numbers })
    }

    /// The time from a buried source up to the ground, by its first trace's header; else zero.
    pub fn uphole_s(&self, shot: usize) -> Result<f64> {
        const UPHOLE_MS: Field = Field { byte: 95, kind: FieldType::I16 };
        let Some(recorded) = self.recorded().filter(|it| !it.rules.by_receiver) else {
            return Ok(0.0);
        };
        let first = recorded.runs[self.summary(shot).number - 1].all()[0].traces().start;
        let (file, mut time_ms) = (recorded.file_of(first), 0.0);
        let own = first - file.first_trace;
        file.open()?.for_each_header(own..own + 1, |_, header| {
            time_ms = header.scaled(
                UPHOLE_MS,
                if file.layout.is_su { 0.0 } else { header.get(Field::TIME_SCALAR) },
            );
            Ok(())
        })?;
        Ok(time_ms / 1e3)
    }

    /// The text headers of some evenly spread shot files.
    pub fn text_headers(&self) -> Result<Vec<Vec<String>>> {
        let Some(recorded) = self.recorded() else { return Ok(Vec::new()) };
        let files = recorded.files.iter().step_by(recorded.files.len().div_ceil(MOST_FILES));
        files.map(|file| file.open()?.text_header()).collect()
    }
}
