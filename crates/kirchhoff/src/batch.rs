//! Orders the traces of a batch of shots, and cuts them into chunks that fit in memory.

use crate::chunk::go_on_unless;
use crate::filter::{Filter, LONGEST_GHOST_PERIODS, TraceScaling};
use crate::lattice::overlap;
use crate::operator::CHUNK_SAMPLES;
use crate::tables::ControlPoint;
use crate::{Chunk, Error, Operator, Rays, Trace};
use echolith_grid::{Gather, Point, Window};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The side of a block of receivers' control points that is worked through before the next.
const BLOCK_POINTS: usize = 4;
/// What a chunk holds of a trace besides its copies, counted in samples.
const TRACE_OVERHEAD: usize = 128;

/// A trace of a batch that reaches the image.
pub(crate) struct Entry {
    pub shot: usize,
    pub trace: usize,
    /// The source and the receiver.
    stations_m: [Point; 2],
}

pub(crate) struct Batch<'a> {
    operator: &'a Operator,
    /// Traces that share tables are next to each other. The order does not depend on the cache.
    entries: Vec<Entry>,
    /// The filter for each sampling: a number of samples, and the bits of an interval.
    filters: BTreeMap<(usize, u64), Filter>,
    /// The entries of each chunk.
    chunks: Vec<Range<usize>>,
    /// For each table, the chunks that need it, in order.
    uses: BTreeMap<ControlPoint, Vec<usize>>,
}

fn sampling(shot: &Gather) -> (usize, u64) {
    (shot.traces.samples, shot.interval_s.to_bits())
}

impl<'a> Batch<'a> {
    pub fn new(operator: &'a Operator, shots: &[Gather]) -> Result<Self, Error> {
        let settings = operator.settings();
        let (chunks, filters, uses) = Default::default();
        let mut batch = Self { operator, entries: Vec::new(), filters, chunks, uses };
        for key @ (samples, interval) in shots.iter().map(sampling).collect::<BTreeSet<_>>() {
            let interval_s = f64::from_bits(interval);
            let filter = Filter::new(settings, operator.weights.levels, samples, interval_s)?;
            batch.filters.insert(key, filter);
        }
        let line_m = (!settings.image.is_3d()).then_some(operator.lattice().grid.origin_m[1]);
        let mut entries = Vec::new();
        for (shot, gather) in shots.iter().enumerate() {
            for (trace, &receiver_m) in gather.receivers_m.iter().enumerate() {
                let stations_m =
                    [gather.source_m, receiver_m].map(|[x, y, z]| [x, line_m.unwrap_or(y), z]);
                if operator.window(stations_m[0], stations_m[1]).is_some() {
                    entries.push(Entry { shot, trace, stations_m });
                }
            }
        }
        if let Some(tables) = operator.tables() {
            entries.sort_by_cached_key(|entry| {
                let [source, receiver] = entry.stations_m.map(|at| tables.first_control_point(at));
                ([receiver[0] / BLOCK_POINTS, receiver[1] / BLOCK_POINTS], source, receiver)
            });
        }
        batch.entries = entries;
        batch.cut_into_chunks(shots);
        Ok(batch)
    }

    fn cut_into_chunks(&mut self, shots: &[Gather]) {
        let (mut most_tables, count) = (self.operator.tables_per_batch, self.entries.len());
        // If the batch's tables do not all fit, small chunks leave most of the cache to the next batch.
        if self.control_points_of(&self.entries).collect::<BTreeSet<_>>().len() > most_tables {
            most_tables = (most_tables / 4).max(self.operator.needs().fewest_tables);
        }
        let mut first = 0;
        while first < count {
            let (mut samples, mut points) = (0, BTreeSet::new());
            let fitting = self.entries[first..].iter().take_while(|&entry| {
                let filter = self.filter(&shots[entry.shot]);
                samples += filter.length * filter.levels + TRACE_OVERHEAD;
                points.extend(self.control_points_of(std::slice::from_ref(entry)));
                samples <= CHUNK_SAMPLES && points.len() <= most_tables
            });
            let (index, end) = (self.chunks.len(), first + fitting.count().max(1));
            self.chunks.push(first..end);
            for point in self.control_points_of_chunk(index) {
                self.uses.entry(point).or_default().push(index);
            }
            first = end;
        }
    }

    fn control_points_of(&self, entries: &[Entry]) -> impl Iterator<Item = ControlPoint> {
        let stations_m = entries.iter().flat_map(|entry| entry.stations_m);
        let around =
            stations_m.filter_map(|at_m| Some(self.operator.tables()?.control_points_of(at_m)));
        around.flatten().map(|(point, _)| point)
    }

    pub fn control_points_of_chunk(&self, index: usize) -> BTreeSet<ControlPoint> {
        let mut points = BTreeSet::new();
        points.extend(self.control_points_of(&self.entries[self.chunks[index].clone()]));
        points
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn filter(&self, shot: &Gather) -> &Filter {
        &self.filters[&sampling(shot)]
    }

    fn window_of(&self, &Entry { stations_m: [source_m, receiver_m], .. }: &Entry) -> Window {
        self.operator.window(source_m, receiver_m).expect("an entry reaches the image")
    }

    /// The part of the image that its traces reach.
    pub fn window(&self) -> Option<Window> {
        self.entries.iter().map(|entry| self.window_of(entry)).reduce(|a, b| {
            [0, 1, 2].map(|axis| a[axis].start.min(b[axis].start)..a[axis].end.max(b[axis].end))
        })
    }

    /// A chunk with its tables solved and its samples zero, and the traces that it stands for.
    pub fn chunk(
        &self,
        index: usize,
        shots: &[Gather],
        cancelled: &Arc<AtomicBool>,
    ) -> Result<(Chunk, &[Entry]), Error> {
        let (operator, entries) = (self.operator, &self.entries[self.chunks[index].clone()]);
        go_on_unless(cancelled)?;
        // The next batch lies nearby, so it is taken to need the same tables in the same order.
        let next_use = |point: &ControlPoint| {
            let uses = self.uses.get(point)?;
            let later = uses.get(uses.partition_point(|&chunk| chunk < index));
            Some(later.copied().unwrap_or(uses[0] + self.chunks.len()))
        };
        let solved = operator.tables().map(|tables| {
            tables.get(self.control_points_of_chunk(index), next_use, || go_on_unless(cancelled))
        });
        let (solved, mut end) = (solved.transpose()?.unwrap_or_default(), 0);
        let traces = entries.iter().map(|entry| {
            let window = self.window_of(entry);
            let [source, receiver] = entry.stations_m.map(|at_m| operator.station(at_m, &solved));
            let nodes = operator.lattice().nodes_for(&window);
            let covers = |tabled: &Window| overlap(tabled, &nodes).as_ref() == Some(&nodes);
            for rays in [&source.rays, &receiver.rays] {
                if matches!(rays, Rays::Tabled(blend) if !blend.iter().all(|it| covers(&it.0.nodes))) {
                    return Err(Error::OutsideSpread);
                }
            }
            let shot = &shots[entry.shot];
            let filter = self.filter(shot);
            let copies = end..end + filter.length * filter.levels;
            end = copies.end;
            Ok(Trace {
                source,
                receiver,
                window,
                copies,
                length: filter.length,
                sample_at_zero: filter.sample_at_zero(shot.starts_s[entry.trace]) as f32,
                samples_per_s: filter.samples_per_s as f32,
            })
        });
        let traces = traces.collect::<Result<_, _>>()?;
        Ok((Chunk { traces, samples: vec![0.0; end], cancelled: cancelled.clone() }, entries))
    }

    /// The part of a trace's filter that depends on its stations.
    pub fn scale(&self, trace: &Trace) -> TraceScaling {
        let settings = self.operator.settings();
        let [x, y] = settings.midpoint_spacing_m;
        let bin_size = if settings.image.is_3d() { x * y } else { x } as f32;
        TraceScaling {
            gain: 4.0 * bin_size / (trace.source.velocity_m_s + trace.receiver.velocity_m_s),
            ghosts_s: [&trace.source, &trace.receiver].map(|station| {
                let depth_m = station.position_m[2] - settings.free_surface_m?;
                let lag_s = 2.0 * depth_m / f64::from(station.velocity_m_s);
                (lag_s * settings.max_hz < LONGEST_GHOST_PERIODS).then_some(lag_s)
            }),
        }
    }
}
