//! Groups traces into shots, and reads them again.
//!
//! Traces are numbered through all files in order. A shot is a list of runs of such numbers, so
//! a sorted survey costs one run a shot. A run may hold dropped traces: the rules that dropped
//! them in the scan drop them again on reading.

use super::header_values::HeaderValues;
use super::rules::{Conventions, Dropped, Rules, Stations};
use super::{FoldMap, HeaderStatistics, ShotSummary};
use crate::limits;
use anyhow::{Context, Result, ensure};
use echolith_formats::{Layout, Trace, TraceFile, TraceHeader};
use echolith_grid::Point;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::path::PathBuf;

/// Headers that one thread scans at a time.
const PIECE_TRACES: u64 = 8192;
/// So many pieces at most are scanned at once.
const MOST_PIECES: usize = 16;
/// A shot's share of the table of [`ShotKey`]s, at the moment when that doubles.
const KEY_TABLE_BYTES: usize = 72;
/// The threads' read buffers, and the tables that find repeated traces.
const BUFFER_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShotFile {
    #[serde(with = "crate::paths::as_bytes")]
    pub path: PathBuf,
    pub layout: Layout,
    /// The number of its first trace over all files.
    pub first_trace: u64,
    pub interval_s: f64,
}

impl ShotFile {
    pub fn open(&self) -> Result<TraceFile> {
        TraceFile::reopen(&self.path, self.layout.clone())
    }
}

/// Consecutive traces of one file. Packed, since unsorted files need one for each trace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run(u64);

impl Run {
    const COUNT_BITS: u32 = 23;

    fn new(traces: Range<u64>) -> Option<Self> {
        let count = traces.end - traces.start;
        (count < 1 << Self::COUNT_BITS).then_some(Self(traces.start << Self::COUNT_BITS | count))
    }

    pub fn traces(self) -> Range<u64> {
        let first = self.0 >> Self::COUNT_BITS;
        first..first + (self.0 & ((1 << Self::COUNT_BITS) - 1))
    }
}

/// The runs of one shot, stored as a list. Most shots have one, which then takes no allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Run>", into = "Vec<Run>")]
pub(crate) enum Runs {
    One(Run),
    Many(Vec<Run>),
}

impl Runs {
    pub fn all(&self) -> &[Run] {
        match self {
            Self::One(run) => std::slice::from_ref(run),
            Self::Many(runs) => runs,
        }
    }
}

impl From<Vec<Run>> for Runs {
    fn from(runs: Vec<Run>) -> Self {
        if let [run] = runs[..] { Self::One(run) } else { Self::Many(runs) }
    }
}

impl From<Runs> for Vec<Run> {
    fn from(runs: Runs) -> Self {
        match runs {
            Runs::One(run) => vec![run],
            Runs::Many(runs) => runs,
        }
    }
}

/// The shot files, and where in them each shot lies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileIndex {
    pub rules: Rules,
    pub files: Vec<ShotFile>,
    /// The runs of each shot, by its number less one.
    pub runs: Vec<Runs>,
    /// The number of shots, if the gathers are the receivers'.
    pub reciprocal_shots: Option<usize>,
}

impl FileIndex {
    pub fn held_bytes(&self) -> usize {
        let listed = self.runs.iter().map(|runs| match runs {
            Runs::One(_) => 0,
            // A list grows by doubling, and the allocator adds a little.
            Runs::Many(runs) => 2 * size_of_val(&runs[..]) + 32,
        });
        let files = self.files.iter().map(|file| size_of_val(file) + file.path.as_os_str().len());
        size_of_val(&self.runs[..]) + listed.chain(files).sum::<usize>()
    }

    /// The most that scanning the headers and checking the samples held. `fold_bytes` are the tally's.
    pub fn indexing_bytes(&self, fold_bytes: usize) -> usize {
        let shots = self.runs.len().max(self.reciprocal_shots.unwrap_or(0));
        let traces: u64 = self.files.iter().map(|file| file.layout.traces).sum();
        // If the gathers are the receivers', the scan by shot may have found a run for each trace.
        let most_runs = shots * (size_of::<Runs>() + 32) + 2 * size_of::<Run>() * traces as usize;
        let runs = if self.reciprocal_shots.is_some() { most_runs } else { self.held_bytes() };
        let index = fold_bytes + runs + shots * size_of::<ShotSummary>();
        let pieces = traces.min(MOST_PIECES as u64 * PIECE_TRACES) as usize;
        // A second scan may run beside the first's result, and the stored form is no larger than that.
        2 * index + KEY_TABLE_BYTES * shots + pieces * (size_of::<Segment>() + 4) + BUFFER_BYTES
    }

    /// Decodes the traces with these numbers over all files, one after another.
    pub fn read_traces(&self, numbers: &[u64], values: &mut [f32]) -> Result<()> {
        let mut slots = values.chunks_mut(self.file_of(numbers[0]).layout.samples);
        let start = |&number: &u64| self.file_of(number).first_trace;
        for numbers in numbers.chunk_by(|a, b| start(a) == start(b)) {
            let file = self.file_of(numbers[0]);
            let open = file.open()?;
            for (number, slot) in numbers.iter().zip(&mut slots) {
                let number = number - file.first_trace;
                open.for_each_trace(number..number + 1, |_, trace| {
                    self.rules.with_gain(trace, &file.layout).decode(slot);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    pub fn file_of(&self, trace: u64) -> &ShotFile {
        &self.files[self.files.partition_point(|file| file.first_trace <= trace) - 1]
    }

    pub fn name_trace(&self, trace: u64) -> String {
        let file = self.file_of(trace);
        format!("trace {} of {}", trace - file.first_trace + 1, file.path.display())
    }

    /// Visits a shot's usable traces with their number over all files, and with their samples
    /// if `with_samples`.
    pub fn for_each_usable(
        &self,
        shot: &ShotSummary,
        with_samples: bool,
        mut visit: impl FnMut(u64, &HeaderValues, &Stations, Option<Trace>) -> Result<()>,
    ) -> Result<()> {
        let (runs, mut seen) = (self.runs[shot.number - 1].all(), 0);
        let start = |run: &Run| self.file_of(run.traces().start).first_trace;
        let changed = "the shot files have changed since they were indexed";
        for runs in runs.chunk_by(|a, b| start(a) == start(b)) {
            let file = self.file_of(runs[0].traces().start);
            let open = file.open()?;
            let mut offer = |number: u64, header: TraceHeader, trace: Option<Trace>| {
                let decoded = self.rules.read(header, &file.layout);
                let Ok(stations) = self.rules.locate(&decoded) else { return Ok(()) };
                seen += 1;
                ensure!(seen <= shot.traces && shot.holds(&stations), changed);
                let trace = trace.map(|trace| self.rules.with_gain(trace, &file.layout));
                visit(file.first_trace + number, &decoded, &stations, trace)
            };
            for Range { start, end } in runs.iter().map(|run| run.traces()) {
                let traces = start - file.first_trace..end - file.first_trace;
                if with_samples {
                    open.for_each_trace(traces, |n, trace| offer(n, trace.header, Some(trace)))?;
                } else {
                    open.for_each_header(traces, |n, header| offer(n, header, None))?;
                }
            }
        }
        ensure!(seen == shot.traces, changed);
        Ok(())
    }
}

/// What a scan of the headers finds, as it is kept between runs.
#[derive(Serialize, Deserialize)]
pub(crate) struct ScanResult {
    pub runs: Vec<Runs>,
    pub summaries: Vec<ShotSummary>,
    pub tally: HeaderStatistics,
    /// The number of shots, if the gathers are the receivers'.
    pub reciprocal_shots: Option<usize>,
    /// The conventions under which the headers were read.
    pub conventions: Conventions,
}

/// A 128-bit digest of what the traces of one shot share, which is a third of the size. Among ten
/// million shots, two collide with a chance of 1e-25.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ShotKey([[u8; 8]; 2]);

impl ShotKey {
    fn of(shared: impl Hash) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self([0_u8, 1].map(|half| hasher.hash_one((half, &shared)).to_le_bytes()))
    }
}

/// Usable traces of one shot with nothing but dropped traces between them.
struct Segment {
    key: ShotKey,
    summary: ShotSummary,
    traces: Range<u64>,
}

#[derive(Default)]
struct Piece {
    segments: Vec<Segment>,
    tally: HeaderStatistics,
    fold_bins: Vec<u32>,
}

/// Scans all headers in parallel. Shots are numbered as they first appear. It breaks off once there are
/// more than `most_shots`.
pub(crate) fn scan(rules: &Rules, files: &[ShotFile], most_shots: usize) -> Result<ScanResult> {
    let mut tally =
        HeaderStatistics { fold: FoldMap::over(&rules.bounds), ..HeaderStatistics::default() };
    let mut shots = ShotTable::default();
    let mut pieces = files.iter().flat_map(|file| {
        let (count, step) = (file.layout.traces, PIECE_TRACES as usize);
        (0..count).step_by(step).map(move |first| (file, first..count.min(first + PIECE_TRACES)))
    });
    while shots.summaries.len() <= most_shots {
        // Pieces are merged a batch at a time, so that memory follows the shots, not the traces.
        let batch: Vec<_> =
            pieces.by_ref().take(MOST_PIECES.min(2 * rayon::current_num_threads())).collect();
        if batch.is_empty() {
            break;
        }
        let scan = |(file, traces): &(&ShotFile, Range<u64>)| {
            scan_piece(rules, &tally.fold, file, traces.clone())
        };
        let scanned: Vec<Result<Piece>> = batch.par_iter().map(scan).collect();
        for ((file, _), piece) in batch.iter().zip(scanned) {
            let piece = piece?;
            tally.merge(piece.tally);
            piece.fold_bins.into_iter().for_each(|bin| tally.fold.add(bin));
            piece.segments.into_iter().try_for_each(|segment| shots.add(segment, file))?;
        }
    }
    Ok(ScanResult {
        runs: shots.runs,
        summaries: shots.summaries,
        tally,
        reciprocal_shots: None,
        conventions: rules.conventions,
    })
}

pub(crate) fn in_millimetres(position_m: Point) -> [i64; 3] {
    position_m.map(|metres| (metres * 1e3).round() as i64)
}

fn scan_piece(rules: &Rules, fold: &FoldMap, file: &ShotFile, traces: Range<u64>) -> Result<Piece> {
    let (layout, mut piece, mut latest) = (&file.layout, Piece::default(), None);
    file.open()?.for_each_header(traces, |number, header| {
        let trace = file.first_trace + number;
        let decoded = rules.read(header, layout);
        let placed = rules.locate(&decoded);
        if !matches!(placed, Err(Dropped::TraceId)) {
            rules
                .check_header(header, &decoded, layout)
                .with_context(|| format!("{}, trace {}", file.path.display(), number + 1))?;
        }
        piece.tally.add(trace, &decoded, &placed);
        let Ok(stations) = placed else { return Ok(()) };
        piece.fold_bins.push(fold.bin(&stations));

        let position_mm = in_millimetres(rules.in_order(decoded.world_m)[0]);
        let record = if rules.by_receiver { 0 } else { decoded.record };
        let shared = (position_mm, record, layout.samples, file.interval_s.to_bits());
        let is_same_shot = latest.replace(shared) == Some(shared);
        let summary = ShotSummary {
            record,
            ..ShotSummary::of_trace(&stations, decoded.start_s, file.interval_s, layout.samples)
        };
        match piece.segments.last_mut().filter(|_| is_same_shot) {
            Some(last) => {
                last.summary.absorb(&summary);
                last.traces.end = trace + 1;
            }
            None => piece.segments.push(Segment {
                key: ShotKey::of(shared),
                summary,
                traces: trace..trace + 1,
            }),
        }
        Ok(())
    })?;
    Ok(piece)
}

#[derive(Default)]
struct ShotTable {
    numbers: HashMap<ShotKey, u32>,
    summaries: Vec<ShotSummary>,
    runs: Vec<Runs>,
    /// The shot of the stretch before.
    last: Option<usize>,
}

impl ShotTable {
    fn add(&mut self, Segment { key, summary, traces }: Segment, file: &ShotFile) -> Result<()> {
        let run = Run::new(traces.clone()).expect("a piece is shorter than the longest run");
        let shot = *self.numbers.entry(key).or_insert(self.summaries.len() as u32) as usize;
        let follows_itself = self.last.replace(shot) == Some(shot);
        if shot == self.summaries.len() {
            ensure!(
                shot < limits::MAX_SHOTS,
                "{}: the survey has more than {} shots, which is the limit; check \
                 shots.bytes.record, .source_x and .source_y",
                file.path.display(),
                limits::MAX_SHOTS
            );
            self.summaries.push(ShotSummary { number: shot + 1, ..summary });
            self.runs.push(Runs::One(run));
            return Ok(());
        }
        self.summaries[shot].absorb(&summary);
        let mut runs = Vec::from(std::mem::replace(&mut self.runs[shot], Runs::One(run)));
        let last = runs.len() - 1;
        let start = runs[last].traces().start;
        match Run::new(start..traces.end).filter(|_| follows_itself && start >= file.first_trace) {
            Some(longer) => runs[last] = longer,
            None => runs.push(run),
        }
        self.runs[shot] = runs.into();
        Ok(())
    }
}
