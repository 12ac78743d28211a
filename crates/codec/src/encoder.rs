//! Encodes all the blocks of an array, and sees to its contract.

use crate::block::{BlockCoder, ErrorGoal};
use crate::block_stats::{self, BlockStats};
use crate::tiling::{Setting, Tiling};
use crate::{Compression, Error, ErrorBound, rate, stream};
use rayon::prelude::*;
use std::ops::Range;

const SAMPLES_A_TASK: usize = 1 << 16;
/// Bounds the bytes that wait to be joined.
const TASKS_A_THREAD: usize = 16;

/// Appends the compressed form of `values`, an array of `shape` in C order, to `out`.
///
/// A 2-D array has 1 for any of its three extents. At most [`most_bytes`](crate::most_bytes) are
/// appended, and nothing on an error. The lossy methods refuse NaN and infinity.
pub fn encode(
    values: &[f32],
    shape: [usize; 3],
    method: Compression,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    if stream::samples_in(shape) != Some(values.len()) {
        return Err(Error::Shape { values: values.len(), shape });
    }
    let (setting, contract) = match method {
        Compression::Small(contract) => (Setting::Small, Some(contract.validate()?)),
        Compression::Fast(contract) => (Setting::Fast, Some(contract.validate()?)),
        Compression::Lossless => (Setting::Lossless, None),
    };
    let tiling = Tiling::new(shape, setting);
    let block_stats = match contract {
        Some(_) => block_stats::measure(values, &tiling),
        None => vec![BlockStats::default(); tiling.block_count()],
    };
    if block_stats.iter().any(|stats| !stats.peak.is_finite()) {
        let index = values.iter().take_while(|value| value.is_finite()).count();
        return Err(Error::NotFinite { index, value: values[index] });
    }

    let start = out.len();
    stream::begin(shape, &tiling, out);
    let mut encoder = Encoder { values, tiling, block_stats, written: Vec::new(), out };
    match contract {
        Some(ErrorBound::SnrDb(db)) => encoder.write_at_snr(db),
        Some(ErrorBound::MaxError(bound)) => encoder.write_remaining(ErrorGoal::MaxError(bound)),
        None => encoder.write_remaining(ErrorGoal::Lossless),
    }
    stream::finish(start, &tiling, encoder.written.iter().map(|block| block.bytes), encoder.out);
    Ok(())
}

struct Written {
    bytes: usize,
    squared_error: f64,
}

struct Encoder<'a> {
    values: &'a [f32],
    tiling: Tiling,
    block_stats: Vec<BlockStats>,
    written: Vec<Written>,
    out: &'a mut Vec<u8>,
}

impl Encoder<'_> {
    fn write_at_snr(&mut self, db: f64) {
        let energy: f64 = self.block_stats.iter().map(|stats| stats.energy).sum();
        // The margin covers rounding in the sums, and subnormals that went uncounted.
        let budget = energy * 10f64.powf(-db / 10.0) * (1.0 - 1e-4);
        let mut step = rate::step_for(budget, self.values, &self.tiling, &self.block_stats);
        // An overshoot is mended by redoing the last blocks more finely. Each round takes more blocks
        // and a smaller step, so at worst all end up exact.
        let mut redone_over_excess = 3.0;
        loop {
            self.write_remaining(ErrorGoal::Step(step));
            let excess = self.written.iter().map(|block| block.squared_error).sum::<f64>() - budget;
            if excess <= 0.0 {
                return;
            }
            let mut undone = 0.0;
            while undone < redone_over_excess * excess
                && let Some(block) = self.written.pop()
            {
                self.out.truncate(self.out.len() - block.bytes);
                undone += block.squared_error;
            }
            step *= (1.0 - 1.1 * excess / undone).clamp(0.5, 0.98);
            redone_over_excess *= 2.0;
        }
    }

    fn write_remaining(&mut self, aim: ErrorGoal) {
        let blocks_a_task = SAMPLES_A_TASK.div_ceil(self.tiling.block_shape.iter().product());
        let blocks_a_round = blocks_a_task * TASKS_A_THREAD * rayon::current_num_threads();
        while self.written.len() < self.block_stats.len() {
            let end = self.block_stats.len().min(self.written.len() + blocks_a_round);
            let firsts = (self.written.len()..end).into_par_iter().step_by(blocks_a_task);
            let piece_from = |first: usize| self.piece(first..end.min(first + blocks_a_task), aim);
            for (bytes, blocks) in firsts.map(piece_from).collect::<Vec<_>>() {
                self.out.extend_from_slice(&bytes);
                self.written.extend(blocks);
            }
        }
    }

    fn piece(&self, blocks: Range<usize>, aim: ErrorGoal) -> (Vec<u8>, Vec<Written>) {
        let (mut coder, mut bytes) = (BlockCoder::new(&self.tiling), Vec::new());
        let write = |index: usize| {
            let (start, stats) = (bytes.len(), self.block_stats[index]);
            let squared_error = coder.encode(self.values, index, stats, aim, Some(&mut bytes));
            Written { bytes: bytes.len() - start, squared_error }
        };
        let written = blocks.map(write).collect();
        (bytes, written)
    }
}
