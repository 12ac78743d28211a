//! What a run does besides its tasks: the sizes of what it sends, and the time to pack sums and to
//! write outputs.

use crate::batches::Batches;
use crate::outputs::ImageLabel;
use crate::resources::{forget_peak, peak_resident_bytes};
use crate::setup::Setup;
use crate::solver::{affordable, layers, timed};
use crate::workload::{MethodNeeds, Workload};
use anyhow::{Context, Result, anyhow};
use echolith_farm::{Array, Portable, Stack, Sum};
use echolith_grid::Grid;
use echolith_planner::{Footprint, Image, Results, Work};
use std::io::Write;
use std::ops::Range;
use tempfile::TempDir;

/// Of larger things, this much is tried.
const MOST_PACKED_BYTES: usize = 8 << 20;
const MOST_WRITTEN_BYTES: usize = 16 << 20;
const TRACE_HEADER_BYTES: usize = 240;

/// A round of so many evenly spread `tasks`, or of all; with nothing yet that takes a trial to know.
pub fn work(Setup { inputs, .. }: &Setup, workload: &Workload, tasks: Option<usize>) -> Work {
    let (all, arrays) = (workload.costs.len(), &workload.arrays);
    let count = tasks.unwrap_or(all);
    let tasks = || (0..count).map(|run| (2 * run + 1) * all / (2 * count));
    let trace_bytes = |task| {
        let shots = workload.batches.shots(task).iter().map(|&shot| inputs.survey.summary(shot));
        shots.map(Batches::trace_bytes).sum::<u64>() as usize
    };
    let costs = tasks().map(|task| workload.costs[task]).collect();
    let Some(image) = arrays.first() else {
        return Work::new(costs, Results::Apart(tasks().map(trace_bytes).collect()));
    };
    let image = Image {
        bytes: workload.array_bytes() as usize,
        packed_share: 1.0,
        pieces: Stack::pieces(arrays),
        most_pieces: Stack::most_pieces(arrays),
        footprints: tasks().map(|task| footprint(image, &workload.footprints[task])).collect(),
    };
    let trace_bytes = tasks().map(trace_bytes).sum::<usize>() / count;
    Work { trace_bytes, ..Work::new(costs, Results::Stacked(image)) }
}

/// The tiles of `image` that hold some `columns`.
fn footprint(image: &Array, columns: &[Range<u32>; 2]) -> Footprint {
    let [xs, ys] = columns.clone().map(|cells| cells.start as usize..cells.end as usize);
    let lit = (xs.len() * ys.len()) as f64;
    let tiled = image.tiled(&[xs, ys, 0..1]);
    let [xs, ys] = [0, 1].map(|axis| {
        let share = |cell: usize| cell as f64 / image.shape[axis] as f64;
        share(tiled[axis].start)..share(tiled[axis].end)
    });
    let mut footprint = Footprint::new(xs, (image.shape[1] > 1).then_some(ys));
    footprint.padding = (1.0 - lit / (tiled[0].len() * tiled[1].len()) as f64).max(0.0);
    footprint
}

/// Finds how fast sums are packed, and to what size: from some of `stack`, if that is a real one.
pub fn time_packing(work: &mut Work, stack: Option<Stack>, snr_db: Option<f64>) -> Result<()> {
    let Results::Stacked(image) = &mut work.results else { return Ok(()) };
    let mut sample = match stack.filter(|stack| stack.bytes() > 0) {
        Some(stack) => {
            let stride = stack.bytes().div_ceil(MOST_PACKED_BYTES);
            let pieces = (stride / 2..image.most_pieces).step_by(stride);
            pieces.fold(Stack::default(), |mut sample, index| {
                sample.add(stack.piece(index, image.most_pieces));
                sample
            })
        }
        None => Stack::default(),
    };
    if sample.bytes() == 0 {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape: [64; 3] };
        sample.add_patch(Array::new("layers", grid.shape), &grid.whole(), &layers(grid).values);
    }
    let mut packed = Vec::new();
    let (packing_s, done) = timed(|| sample.encode(snr_db, &mut packed));
    let (unpacking_s, restored) = timed(|| done.and_then(|()| Stack::decode(&packed)));
    restored.map_err(|reason| anyhow!(reason))?;
    image.packed_share = packed.len() as f64 / sample.bytes() as f64;
    work.pack_s_per_byte = packing_s / packed.len() as f64;
    work.unpack_s_per_byte = unpacking_s / packed.len() as f64;
    Ok(())
}

/// A folder for trial outputs, on the output's own disk if that can be written.
pub struct TrialFolder<'a> {
    setup: &'a Setup,
    folder: TempDir,
}

impl<'a> TrialFolder<'a> {
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let (out, builder) = (&setup.job.output.dir, tempfile::Builder::new());
        let beside = std::fs::create_dir_all(out).and_then(|()| builder.tempdir_in(out));
        let folder =
            beside.or_else(|_| builder.tempdir()).context("cannot write a trial output")?;
        Ok(Self { setup, folder })
    }

    /// To write `bytes`, `at_once` in each call, and make them last.
    fn writing_s(&self, bytes: usize, at_once: usize) -> Result<f64> {
        let (mut file, part) = (tempfile::tempfile_in(&self.folder)?, vec![1; at_once]);
        let parts = bytes.min(MOST_WRITTEN_BYTES).div_ceil(at_once).max(1);
        let (seconds, written) = timed(|| {
            (0..parts).try_for_each(|_| file.write_all(&part)).and_then(|()| file.sync_all())
        });
        written.context("cannot write a trial output")?;
        Ok(seconds * (bytes as f64 / (parts * at_once) as f64).max(1.0))
    }

    /// Times what rank 0 writes during the job and after it. Returns the memory that was held before
    /// an image was made, and what that added.
    pub fn time_outputs(&self, work: &mut Work, needs: MethodNeeds) -> Result<[u64; 2]> {
        let (setup @ Setup { inputs, .. }, saving_s) =
            (self.setup, |bytes| self.writing_s(bytes, 1 << 16));
        let Results::Stacked(image) = &work.results else {
            let shots = inputs.survey.summaries();
            let trace_bytes = TRACE_HEADER_BYTES + size_of::<f32>() * shots[0].samples;
            let traces: usize = shots.iter().map(|shot| shot.traces).sum();
            work.after_s += self.writing_s(traces * trace_bytes, trace_bytes)?;
            return Ok([0; 2]);
        };
        let bytes = image.packed_share * image.bytes as f64;
        work.saving_s = bytes * work.pack_s_per_byte + saving_s(bytes as usize)?;
        if needs.optimiser > 0 {
            // Half of what the optimiser holds is its state, and the rest mostly a copy to save.
            work.between_s += saving_s(needs.optimiser as usize / 2)?;
        }
        let (part, base_bytes) = (affordable(inputs.output_grid), forget_peak());
        let (label, path) =
            (ImageLabel { title: "A trial", raw: "" }, self.folder.path().join("image.sgy"));
        let (seconds, written) =
            timed(|| label.write(setup, &inputs.model, &layers(part), &path, ""));
        written?;
        let scale = inputs.output_grid.cells() as f64 / part.cells() as f64;
        work.after_s += scale * seconds;
        let grown_bytes = scale * peak_resident_bytes().saturating_sub(base_bytes) as f64;
        // The other arrays are held beside the image.
        Ok([
            base_bytes,
            grown_bytes as u64
                + (image.bytes - size_of::<f32>() * inputs.output_grid.cells()) as u64,
        ])
    }
}
