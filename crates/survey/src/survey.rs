//! The shots of a job: recorded in files, laid out by rule, or held in memory.

use crate::regular::Regular;
use crate::shots::{self, FileIndex};
use crate::{
    HeaderStatistics, Model, Notes, RegularSpec, ShotSummary, ShotsSpec, WorldTransform, in_memory,
    limits, text_header,
};
use anyhow::Result;
use echolith_grid::{Gather, Grid, Point, Traces, all_finite};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Where the shots come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ShotSource {
    Files(Box<FileIndex>),
    Regular(Box<Regular>),
    InMemory(Vec<Gather>),
}

/// What a gather's traces are to hold.
#[derive(Clone, Copy, PartialEq)]
enum TraceContent {
    Nothing,
    Zeros,
    Samples,
}

/// One usable trace of a shot, without its samples.
#[derive(Clone, Copy)]
pub(crate) struct TraceGeometry {
    /// Its number over all files or, if there are none, within its shot.
    pub number: u64,
    pub receiver_m: Point,
    pub start_s: f64,
    /// Its source, receiver and start before statics moved its stations to a datum.
    pub recorded: ([Point; 2], f64),
}

/// An index of shots, which count from 0. It holds no open file, and no samples that files hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    summaries: Vec<ShotSummary>,
    tally: HeaderStatistics,
    pub(crate) source: ShotSource,
    /// The model's place in the world, its grid and its map projection, for the headers of shots
    /// that have none of their own.
    pub(crate) frame: WorldTransform,
    pub(crate) grid: Grid,
    map_lines: Vec<String>,
}

impl Survey {
    /// Indexes recorded shots. With `free_surface`, stations on the model's top are left out.
    pub fn index(
        spec: &ShotsSpec,
        model: &Model,
        free_surface: bool,
        notes: &mut Notes,
    ) -> Result<Self> {
        let (recorded, summaries, tally) = shots::index(spec, model, free_surface, notes)?;
        Self::new(summaries, tally, ShotSource::Files(Box::new(recorded)), model)
    }

    /// Lays out shots by rule. Stations outside the model are left out.
    pub fn regular(
        spec: &RegularSpec,
        model: &Model,
        free_surface: bool,
        notes: &mut Notes,
    ) -> Result<Self> {
        let (regular, summaries, tally) = Regular::lay_out(spec, model, free_surface, notes)?;
        Self::new(summaries, tally, ShotSource::Regular(Box::new(regular)), model)
    }

    /// Takes shots whose stations are in the model's frame, with y zero in 2-D. It refuses, rather
    /// than leaves out, a station outside the model or on its `free_surface`, and samples that are
    /// not finite.
    pub fn from_gathers(
        mut gathers: Vec<Gather>,
        model: &Model,
        free_surface: bool,
    ) -> Result<Self> {
        let (summaries, tally) = in_memory::index(&mut gathers, model, free_surface)?;
        Self::new(summaries, tally, ShotSource::InMemory(gathers), model)
    }

    fn new(
        summaries: Vec<ShotSummary>,
        tally: HeaderStatistics,
        source: ShotSource,
        model: &Model,
    ) -> Result<Self> {
        let (frame, grid, map_lines) = (model.frame, model.velocity.grid, model.map_lines.clone());
        let survey = Self { summaries, tally, source, frame, grid, map_lines };
        let size = |(_, shot): &(_, &ShotSummary)| shot.traces.saturating_mul(shot.samples);
        if let Some((shot, largest)) = survey.summaries.iter().enumerate().max_by_key(size) {
            limits::check_gather(
                &survey.label(shot),
                largest.traces as f64,
                largest.samples as f64,
            )?;
        }
        Ok(survey)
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

    pub fn tally(&self) -> &HeaderStatistics {
        &self.tally
    }

    /// Whether the shots have samples, in files or in memory.
    pub fn is_recorded(&self) -> bool {
        !matches!(self.source, ShotSource::Regular(_))
    }

    /// All that [`Self::from_gathers`] took, whichever shots are selected. Other surveys have none.
    pub fn gathers_in_memory(&self) -> &[Gather] {
        if let ShotSource::InMemory(gathers) = &self.source { gathers } else { &[] }
    }

    /// The index of the shot files, if the shots come from files.
    pub(crate) fn recorded(&self) -> Option<&FileIndex> {
        if let ShotSource::Files(recorded) = &self.source { Some(recorded) } else { None }
    }

    /// The number of shots, if the gathers are the receivers'.
    pub fn reciprocal_shots(&self) -> Option<usize> {
        self.recorded()?.reciprocal_shots
    }

    /// Makes every shot's box reach up to `depth_m`, for stations that will be moved there.
    pub fn allow_stations_at(&mut self, depth_m: f64) {
        self.summaries.iter_mut().for_each(|shot| shot.low_m[2] = shot.low_m[2].min(depth_m));
    }

    /// The memory that it holds.
    pub fn held_bytes(&self) -> usize {
        let gathers = self.gathers_in_memory().iter().map(|gather| {
            let stations = gather.receivers_m.len() * size_of::<(Point, f64)>();
            size_of_val(gather) + stations + size_of_val(&gather.traces.values[..])
        });
        self.recorded().map_or(gathers.sum(), FileIndex::held_bytes)
            + size_of_val(&self.summaries[..])
            + size_of_val(&self.tally.fold.counts[..])
    }

    /// The most memory that making it and [`Self::check_samples`] take, with what it holds.
    pub fn indexing_bytes(&self) -> usize {
        let Some(recorded) = self.recorded() else { return self.held_bytes() };
        recorded.indexing_bytes(size_of_val(&self.tally.fold.counts[..]))
    }

    /// Leaves shots out. Those that remain count from 0 again.
    pub fn retain(&mut self, keep: impl FnMut(&ShotSummary) -> bool) {
        self.summaries.retain(keep);
        self.summaries.shrink_to_fit();
    }

    /// The shot files, in order.
    pub fn files(&self) -> Vec<PathBuf> {
        self.recorded().iter().flat_map(|it| &it.files).map(|file| file.path.clone()).collect()
    }

    /// What the first shot file, or else the model, says of the map projection.
    pub(crate) fn map_lines(&self) -> Result<Vec<String>> {
        let Some(recorded) = self.recorded() else { return Ok(self.map_lines.clone()) };
        text_header::map_lines(&recorded.files[0].open()?)
    }

    /// Names a shot in a message.
    pub fn label(&self, shot: usize) -> String {
        let ShotSummary { number, record, .. } = self.summaries[shot];
        let Some(recorded) = self.recorded() else { return format!("shot {number}") };
        let first = recorded.name_trace(recorded.runs[number - 1].all()[0].traces().start);
        match recorded.rules.by_receiver {
            true => format!("receiver {number} (from {first})"),
            false => format!("shot {number} (record {record}, from {first})"),
        }
    }

    /// A shot's usable traces, in the files' order. Those with a sample that is not finite are
    /// left out too, so there may be fewer than its summary says, or none.
    pub fn gather(&self, shot: usize) -> Result<Gather> {
        self.read(shot, TraceContent::Samples, 1)
    }

    /// As [`Self::gather`], but with at most `most_traces` evenly spread traces.
    pub fn thinned_gather(&self, shot: usize, most_traces: usize) -> Result<Gather> {
        self.read(shot, TraceContent::Samples, self.summaries[shot].traces.div_ceil(most_traces))
    }

    /// A shot's receivers alone.
    pub fn receivers_m(&self, shot: usize) -> Result<Vec<Point>> {
        Ok(self.read(shot, TraceContent::Nothing, 1)?.receivers_m)
    }

    /// A shot's stations and sampling, with a trace of zeros for each receiver.
    pub fn geometry(&self, shot: usize) -> Result<Gather> {
        self.read(shot, TraceContent::Zeros, 1)
    }

    fn read(&self, shot: usize, content: TraceContent, every: usize) -> Result<Gather> {
        let summary = &self.summaries[shot];
        let ShotSummary { source_m, interval_s, samples, .. } = *summary;
        let held =
            if content == TraceContent::Nothing { 0 } else { summary.traces.div_ceil(every) };
        let mut values = limits::zeros(&self.label(shot), held * samples)?;
        let (mut receivers_m, mut starts_s, mut seen) = (Vec::new(), Vec::new(), 0);
        self.for_each_trace(summary, content == TraceContent::Samples, |trace, read| {
            seen += 1;
            let mut is_kept = (seen - 1) % every == 0;
            if is_kept && content == TraceContent::Samples {
                let slot = &mut values[receivers_m.len() * samples..][..samples];
                read(slot);
                is_kept = all_finite(slot);
            }
            if is_kept {
                receivers_m.push(trace.receiver_m);
                starts_s.push(trace.start_s);
            }
        })?;
        values.truncate(receivers_m.len() * samples);
        let traces = Traces { samples, values };
        Ok(Gather { source_m, receivers_m, starts_s, interval_s, traces })
    }

    /// Visits a shot's usable traces in order. Each comes with a function that copies out its samples,
    /// if there are any and `with_samples` asks for them.
    pub(crate) fn for_each_trace(
        &self,
        shot: &ShotSummary,
        with_samples: bool,
        mut visit: impl FnMut(TraceGeometry, &dyn Fn(&mut [f32])),
    ) -> Result<()> {
        let unmoved = |number: u64, receiver_m: Point, start_s: f64| {
            let recorded = ([shot.source_m, receiver_m], start_s);
            TraceGeometry { number, receiver_m, start_s, recorded }
        };
        match &self.source {
            ShotSource::Regular(regular) => {
                let receivers = regular.receivers_m(shot.source_m).zip(0..);
                receivers.for_each(|(at_m, number)| visit(unmoved(number, at_m, 0.0), &|_| ()));
            }
            ShotSource::InMemory(gathers) => {
                let Gather { receivers_m, starts_s, traces, .. } = &gathers[shot.number - 1];
                for (own, values) in traces.iter().enumerate() {
                    let geometry = unmoved(own as u64, receivers_m[own], starts_s[own]);
                    visit(geometry, &|slot| slot.copy_from_slice(values));
                }
            }
            ShotSource::Files(recorded) => {
                recorded.for_each_usable(
                    shot,
                    with_samples,
                    |number, decoded, stations, trace| {
                        let mut geometry = unmoved(number, stations.receiver_m, decoded.start_s);
                        let (statics, ([source_m, receiver_m], start_s)) =
                            (decoded.statics, &mut geometry.recorded);
                        if statics.datums_m.is_some() {
                            [source_m[2], receiver_m[2]] =
                                recorded.rules.in_order(statics.recorded_m);
                            *start_s -= statics.shift_s + statics.applied_s;
                        }
                        visit(geometry, &|slot| trace.iter().for_each(|trace| trace.decode(slot)));
                        Ok(())
                    },
                )?;
            }
        }
        Ok(())
    }
}
