//! The shots of a job, recorded or laid out by rule.

use crate::regular::Regular;
use crate::shots::{Recorded, Stations, all_finite};
use crate::{Tally, limits, text_header};
use anyhow::Result;
use echolith_grid::{Gather, Point, Traces};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// What is known of a shot without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShotSummary {
    /// Its place in the whole survey, from 1, whichever shots are selected.
    pub number: usize,
    pub record: i64,
    pub source_m: Point,
    /// Corners of the box around the source and the receivers.
    pub low_m: Point,
    pub high_m: Point,
    /// Usable as far as headers tell; at least one.
    pub traces: usize,
    pub samples: usize,
    pub interval_s: f64,
    /// Record time of the earliest and the latest sample.
    pub start_s: f64,
    pub end_s: f64,
}

impl ShotSummary {
    pub(crate) fn of_trace(
        stations: &Stations,
        start_s: f64,
        interval_s: f64,
        samples: usize,
    ) -> Self {
        let &Stations { source_m, receiver_m, .. } = stations;
        Self {
            number: 0,
            record: 0,
            source_m,
            low_m: [0, 1, 2].map(|axis| source_m[axis].min(receiver_m[axis])),
            high_m: [0, 1, 2].map(|axis| source_m[axis].max(receiver_m[axis])),
            traces: 1,
            samples,
            interval_s,
            start_s,
            end_s: start_s + (samples - 1) as f64 * interval_s,
        }
    }

    /// Whether a trace with these stations can be one of this shot's.
    pub(crate) fn holds(&self, stations: &Stations) -> bool {
        (0..3).all(|axis| {
            (stations.source_m[axis] - self.source_m[axis]).abs() < 0.01
                && (self.low_m[axis]..=self.high_m[axis]).contains(&stations.receiver_m[axis])
        })
    }

    /// Adds more traces of the same shot.
    pub(crate) fn absorb(&mut self, more: &Self) {
        for axis in 0..3 {
            self.low_m[axis] = self.low_m[axis].min(more.low_m[axis]);
            self.high_m[axis] = self.high_m[axis].max(more.high_m[axis]);
        }
        self.traces += more.traces;
        self.start_s = self.start_s.min(more.start_s);
        self.end_s = self.end_s.max(more.end_s);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Origin {
    Recorded(Box<Recorded>),
    Regular(Box<Regular>),
}

/// What a gather's traces are to hold.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    Nothing,
    Zeros,
    Samples,
}

/// An index of shots, which count from 0. It holds no open file and no samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    summaries: Vec<ShotSummary>,
    tally: Tally,
    pub(crate) origin: Origin,
}

impl Survey {
    pub(crate) fn new(summaries: Vec<ShotSummary>, tally: Tally, origin: Origin) -> Self {
        Self { summaries, tally, origin }
    }

    pub fn shot_count(&self) -> usize {
        self.summaries.len()
    }

    pub fn summary(&self, shot: usize) -> &ShotSummary {
        &self.summaries[shot]
    }

    pub fn summaries(&self) -> &[ShotSummary] {
        &self.summaries
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Whether the shots come from files, and so have samples.
    pub fn is_recorded(&self) -> bool {
        matches!(self.origin, Origin::Recorded(_))
    }

    /// If the gathers are the receivers': how many shots they hold.
    pub fn reciprocal_shots(&self) -> Option<usize> {
        match &self.origin {
            Origin::Recorded(recorded) => recorded.reciprocal_shots,
            Origin::Regular(_) => None,
        }
    }

    /// Makes every shot's box reach up to `depth_m`, for stations that will be moved there.
    pub fn allow_stations_at(&mut self, depth_m: f64) {
        self.summaries.iter_mut().for_each(|shot| shot.low_m[2] = shot.low_m[2].min(depth_m));
    }

    /// The memory that it holds.
    pub fn held_bytes(&self) -> usize {
        let own = match &self.origin {
            Origin::Recorded(recorded) => recorded.held_bytes(),
            Origin::Regular(_) => 0,
        };
        own + size_of_val(&self.summaries[..]) + size_of_val(&self.tally.fold.counts[..])
    }

    /// The most memory that making it and [`Self::check_samples`] take, with what it holds.
    pub fn indexing_bytes(&self) -> usize {
        let Origin::Recorded(recorded) = &self.origin else { return self.held_bytes() };
        recorded.indexing_bytes(size_of_val(&self.tally.fold.counts[..]))
    }

    /// Leaves shots out. Those that remain count from 0 again.
    pub fn retain(&mut self, keep: impl FnMut(&ShotSummary) -> bool) {
        self.summaries.retain(keep);
        self.summaries.shrink_to_fit();
    }

    /// The shot files, in order.
    pub fn files(&self) -> Vec<PathBuf> {
        match &self.origin {
            Origin::Recorded(recorded) => recorded.files.iter().map(|f| f.path.clone()).collect(),
            Origin::Regular(_) => Vec::new(),
        }
    }

    /// What the first shot file, or else the model, says of the map projection.
    pub(crate) fn map_lines(&self) -> Result<Vec<String>> {
        match &self.origin {
            Origin::Recorded(recorded) => text_header::map_lines(&recorded.files[0].open()?),
            Origin::Regular(regular) => Ok(regular.map_lines.clone()),
        }
    }

    /// Names a shot in a message.
    pub fn label(&self, shot: usize) -> String {
        let ShotSummary { number, record, .. } = self.summaries[shot];
        match &self.origin {
            Origin::Recorded(recorded) => {
                let first = recorded.name_trace(recorded.runs[number - 1].all()[0].traces().start);
                match recorded.rules.by_receiver {
                    true => format!("receiver {number} (from {first})"),
                    false => format!("shot {number} (record {record}, from {first})"),
                }
            }
            Origin::Regular(_) => format!("shot {number}"),
        }
    }

    /// A shot's usable traces, in the files' order. Those with a sample that is not finite are
    /// left out too, so there may be fewer than its summary says, or none.
    pub fn gather(&self, shot: usize) -> Result<Gather> {
        self.read(shot, Content::Samples, 1)
    }

    /// As [`Self::gather`], but with at most `most_traces` evenly spread traces.
    pub fn thinned_gather(&self, shot: usize, most_traces: usize) -> Result<Gather> {
        self.read(shot, Content::Samples, self.summaries[shot].traces.div_ceil(most_traces))
    }

    /// A shot's receivers alone.
    pub fn receivers_m(&self, shot: usize) -> Result<Vec<Point>> {
        Ok(self.read(shot, Content::Nothing, 1)?.receivers_m)
    }

    /// A shot's stations and sampling, with a trace of zeros for each receiver.
    pub fn geometry(&self, shot: usize) -> Result<Gather> {
        self.read(shot, Content::Zeros, 1)
    }

    fn read(&self, shot: usize, content: Content, every: usize) -> Result<Gather> {
        let summary = &self.summaries[shot];
        let ShotSummary { source_m, interval_s, samples, .. } = *summary;
        let held = if content == Content::Nothing { 0 } else { summary.traces.div_ceil(every) };
        let mut values = limits::zeros(&self.label(shot), held * samples)?;
        let (mut receivers_m, mut starts_s) = (Vec::new(), Vec::new());
        match &self.origin {
            Origin::Regular(regular) => {
                receivers_m.extend(regular.receivers_m(source_m).step_by(every));
                starts_s.resize(receivers_m.len(), 0.0);
            }
            Origin::Recorded(recorded) => {
                let (with_samples, mut seen) = (content == Content::Samples, 0);
                recorded.for_each_usable(
                    summary,
                    with_samples,
                    |_, reading, stations, trace| {
                        seen += 1;
                        if (seen - 1) % every != 0 {
                            return Ok(());
                        }
                        if let Some(trace) = trace {
                            let slot = &mut values[receivers_m.len() * samples..][..samples];
                            trace.decode(slot);
                            if !all_finite(slot) {
                                return Ok(());
                            }
                        }
                        receivers_m.push(stations.receiver_m);
                        starts_s.push(reading.start_s);
                        Ok(())
                    },
                )?;
            }
        }
        values.truncate(receivers_m.len() * samples);
        Ok(Gather {
            source_m,
            receivers_m,
            starts_s,
            interval_s,
            traces: Traces { samples, values },
        })
    }
}
