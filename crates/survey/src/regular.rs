//! The `[survey]` section: shots and receivers laid out by rule, for modelling.

use crate::lists::{one_or_more, per_axis};
use crate::shots::{Bounds, FREE_SURFACE, Stations};

use crate::{Dropped, FoldMap, HeaderStatistics, Model, Notes, ShotSummary, Span, limits};
use anyhow::{Result, bail, ensure};
use echolith_grid::{Point, offset_m};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegularSpec {
    pub sources: Pattern,
    pub receivers: Pattern,
    /// Whether the receivers' horizontal positions count from each source.
    #[serde(default)]
    pub moving: bool,
    pub record_s: f64,
    pub interval_s: f64,
}

/// Stations at one depth, evenly spaced along the model's axes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    /// x, (y,) z in the model's frame.
    pub first: Vec<f64>,
    /// One number for each horizontal axis; in 2-D the brackets may be left off.
    #[serde(default, deserialize_with = "one_or_more")]
    pub step: Vec<f64>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub count: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct StationGrid {
    first_m: Point,
    step_m: [f64; 2],
    count: [usize; 2],
}

impl StationGrid {
    fn new(key: &str, pattern: &Pattern, is_3d: bool) -> Result<Self> {
        let first = per_axis(&format!("{key}.first"), &pattern.first, is_3d)?;
        let (step_m, count) = match (&pattern.step[..], &pattern.count[..], is_3d) {
            ([], [] | [1] | [1, 1], _) => ([0.0; 2], [1, 1]),
            (&[dx], &[nx], false) => ([dx, 0.0], [nx, 1]),
            (&[dx, dy], &[nx, ny], true) => ([dx, dy], [nx, ny]),
            (.., true) => bail!("{key} needs step = [dx, dy] and count = [nx, ny] in 3-D"),
            (.., false) => bail!("{key} needs one number each for step and count in 2-D"),
        };
        let is_sound = |axis: usize| {
            count[axis] > 0 && step_m[axis].is_finite() && (step_m[axis] != 0.0 || count[axis] == 1)
        };
        ensure!(is_sound(0) && is_sound(1), "{key} needs a count above 0 and a step other than 0");
        Ok(Self { first_m: first.map(|value| value.unwrap_or(0.0)), step_m, count })
    }

    fn total(&self) -> f64 {
        self.count[0] as f64 * self.count[1] as f64
    }

    fn position_m(&self, axis: usize, index: usize) -> f64 {
        self.first_m[axis] + index as f64 * self.step_m[axis]
    }

    /// The indices on each axis that lie in the model.
    fn inside(&self, bounds: &Bounds) -> [Range<usize>; 2] {
        [0, 1].map(|axis| {
            if axis == 1 && !bounds.grid.is_3d() {
                return 0..1;
            }
            let is_outside =
                |index: usize| bounds.admit_on(axis, self.position_m(axis, index)).is_none();
            let is_before = |index: usize| {
                (self.position_m(axis, index) - bounds.grid.origin_m[axis]) * self.step_m[axis]
                    < 0.0
            };
            let start = partition_point(0..self.count[axis], |i| is_outside(i) && is_before(i));
            start..partition_point(start..self.count[axis], |i| !is_outside(i))
        })
    }

    fn point_m(&self, [x, y]: [usize; 2], bounds: &Bounds) -> Option<Point> {
        bounds.admit([self.position_m(0, x), self.position_m(1, y), self.first_m[2]])
    }

    /// The stations in the model, with x slowest.
    fn points_m(self, bounds: &Bounds) -> impl Iterator<Item = Point> {
        let [xs, ys] = self.inside(bounds);
        xs.flat_map(move |x| ys.clone().filter_map(move |y| self.point_m([x, y], bounds)))
    }
}

/// The first index for which `holds` no longer does.
fn partition_point(mut range: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Regular {
    bounds: Bounds,
    receivers: StationGrid,
    moving: bool,
}

impl Regular {
    fn spread(&self, source_m: Point) -> StationGrid {
        let mut spread = self.receivers;
        if self.moving {
            (0..2).for_each(|axis| spread.first_m[axis] += source_m[axis]);
        }
        spread
    }

    pub fn receivers_m(&self, source_m: Point) -> impl Iterator<Item = Point> {
        self.spread(source_m).points_m(&self.bounds)
    }

    /// Summarises a shot from its spread's corners alone, so that the cost does not follow the traces.
    fn summarise(
        &self,
        source_m: Point,
        interval_s: f64,
        samples: usize,
        offsets_m: &mut Span,
    ) -> Option<ShotSummary> {
        let spread = self.spread(source_m);
        let inside = spread.inside(&self.bounds);
        let traces = Some(inside[0].len() * inside[1].len()).filter(|&traces| traces > 0)?;
        let [first, last] = [inside.clone().map(|r| r.start), inside.clone().map(|r| r.end - 1)];
        let nearest = [0, 1].map(|axis| {
            let index = (source_m[axis] - spread.first_m[axis]) / spread.step_m[axis];
            (index.round() as usize).clamp(first[axis], last[axis])
        });
        let mut summary: Option<ShotSummary> = None;
        for index in [first, last, [first[0], last[1]], [last[0], first[1]], nearest] {
            let receiver_m = spread.point_m(index, &self.bounds)?;
            offsets_m.include(offset_m(source_m, receiver_m));
            let stations = Stations { source_m, receiver_m, off_line_m: [0.0; 2] };
            let one = ShotSummary::of_trace(&stations, 0.0, interval_s, samples);
            summary.get_or_insert(one).absorb(&one);
        }
        summary.map(|summary| ShotSummary { traces, ..summary })
    }
}

impl Regular {
    /// Lays out the shots. Stations outside the model are left out.
    pub fn lay_out(
        spec: &RegularSpec,
        model: &Model,
        free_surface: bool,
        notes: &mut Notes,
    ) -> Result<(Self, Vec<ShotSummary>, HeaderStatistics)> {
        let grid = model.velocity.grid;
        let sources = StationGrid::new("survey.sources", &spec.sources, grid.is_3d())?;
        let receivers = StationGrid::new("survey.receivers", &spec.receivers, grid.is_3d())?;
        let samples = check_sizes(spec, &sources, &receivers)?;
        let bounds = Bounds { grid, free_surface, margins_m: [0.0; 3] };
        let regular = Self { bounds, receivers, moving: spec.moving };

        let mut tally = HeaderStatistics {
            fold: FoldMap::over(&regular.bounds),
            ..HeaderStatistics::default()
        };
        let mut summaries = Vec::new();
        for source_m in sources.points_m(&regular.bounds) {
            let summary =
                regular.summarise(source_m, spec.interval_s, samples, &mut tally.offset_m);
            let number = summaries.len() + 1;
            summaries.extend(summary.map(|s| ShotSummary { number, record: number as i64, ..s }));
        }
        let [x, y, z] = [0, 1, 2].map(|a| Span { low: grid.origin_m[a], high: grid.end_m()[a] });
        let y = if grid.is_3d() { format!(" y {y},") } else { String::new() };
        let extent = format!("the model, which in its own frame spans x {x},{y} depth {z} m");
        ensure!(
            !summaries.is_empty(),
            "no shot of [survey] has a source and a receiver inside {extent}"
        );
        let depths_m = [sources.first_m[2], receivers.first_m[2]];
        ensure!(
            !regular.bounds.is_on_free_surface(depths_m[0].min(depths_m[1])),
            "[survey] puts stations {FREE_SURFACE}; move them down"
        );

        tally.usable = summaries.iter().map(|summary| summary.traces as u64).sum();
        tally.source_depth_m.include(depths_m[0]);
        tally.receiver_depth_m.include(depths_m[1]);
        tally.start_s.include(0.0);
        let asked = (sources.total() * receivers.total()) as u64;
        let placed = sources.inside(&regular.bounds).iter().map(Range::len).product::<usize>();
        let with_source = placed as u64 * receivers.total() as u64;
        for (reason, station, count) in [
            (Dropped::SourceOutside, "source", asked - with_source),
            (Dropped::ReceiverOutside, "receiver", with_source - tally.usable),
        ] {
            if count > 0 {
                tally.dropped.insert(reason, (count, 0));
                notes.warn(format!(
                    "left out: {count} of {asked} traces have their {station} outside {extent}"
                ));
            }
        }
        count_fold(&regular, &summaries, &mut tally);
        Ok((regular, summaries, tally))
    }
}

/// Returns the number of samples in a trace.
fn check_sizes(
    spec: &RegularSpec,
    sources: &StationGrid,
    receivers: &StationGrid,
) -> Result<usize> {
    let RegularSpec { record_s, interval_s, .. } = *spec;
    ensure!(
        (1e-9..=1.0).contains(&interval_s) && record_s >= interval_s,
        "survey.interval_s and survey.record_s are in seconds; the interval must lie between \
         1e-9 and 1, and the record be no shorter"
    );
    let samples = (record_s / interval_s + 1e-6).floor() + 1.0;
    limits::check_gather("a shot of [survey]", receivers.total(), samples)?;
    let bytes = sources.total() * receivers.total() * (240.0 + 4.0 * samples);
    ensure!(
        sources.total() <= limits::MAX_SHOTS as f64 && bytes <= limits::MAX_MODELLED_BYTES,
        "[survey] has {:.0} shots and would fill {}; the limits are {} shots and {}",
        sources.total(),
        limits::size(bytes),
        limits::MAX_SHOTS,
        limits::size(limits::MAX_MODELLED_BYTES),
    );
    Ok(samples as usize)
}

/// Exact up to ten million traces; beyond that, estimated from evenly spread shots.
fn count_fold(regular: &Regular, summaries: &[ShotSummary], tally: &mut HeaderStatistics) {
    let every = tally.usable.div_ceil(10_000_000) as usize;
    for &ShotSummary { source_m, .. } in summaries.iter().step_by(every) {
        for receiver_m in regular.receivers_m(source_m).take(10_000_000) {
            let bin = tally.fold.bin(&Stations { source_m, receiver_m, off_line_m: [0.0; 2] });
            tally.fold.add(bin);
        }
    }
    tally.fold.counts.iter_mut().for_each(|count| *count = count.saturating_mul(every as u32));
}
