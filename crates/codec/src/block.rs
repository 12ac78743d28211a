//! One block to bytes and back.
//!
//! No bytes mean zeros, and four bytes a sample mean the samples themselves. Anything between
//! belongs to the setting's coder; for the lossy ones it starts with the quantiser step.

use crate::block_stats::BlockStats;
use crate::groups::Rounding;
use crate::lanes::{Kernel, LANES, Lanes, dispatch};
use crate::tile::{ErrorMeter, InputBlock, OutputBlock, Tile};
use crate::tiling::{Block, Planes, Setting, Tiling};
use crate::{entropy, lossless, packed};
use bytemuck::cast_slice_mut;
use std::cell::Cell;

/// A step, its reciprocal and its negligible part must all be normal numbers.
const STEPS: std::ops::RangeInclusive<f64> = 5e-35..=1e36;
/// The largest sample, in steps. Beyond it the transform's own rounding rivals the step, and
/// coefficients leave an i32.
const MOST_STEPS_A_SAMPLE: f64 = 4e6;
const MOST_TRIES: usize = 8;

/// What the encoder is to achieve in one block.
#[derive(Clone, Copy)]
pub enum ErrorGoal {
    Step(f64),
    MaxError(f64),
    Lossless,
}

pub struct BlockCoder<'a> {
    tiling: &'a Tiling,
    tile: Tile,
    /// A block's samples in C order, for the lossless coder.
    dense: Vec<f32>,
}

thread_local! {
    /// The thread's last tile, kept because new pages would take as long as a small array's transform.
    static SPARE_TILE: Cell<Tile> = Cell::default();
}

impl Drop for BlockCoder<'_> {
    fn drop(&mut self) {
        SPARE_TILE.set(std::mem::take(&mut self.tile));
    }
}

impl<'a> BlockCoder<'a> {
    pub fn new(tiling: &'a Tiling) -> Self {
        Self { tiling, tile: SPARE_TILE.take(), dense: Vec::new() }
    }

    /// Appends the block's bytes to `out`, if given, and returns a bound on its squared error.
    pub fn encode(
        &mut self,
        values: &[f32],
        index: usize,
        stats: BlockStats,
        aim: ErrorGoal,
        out: Option<&mut Vec<u8>>,
    ) -> f64 {
        let is_negligible = match aim {
            ErrorGoal::Step(step) => {
                stats.is_within(0.0) || (step >= *STEPS.start() && stats.energy < step * step)
            }
            ErrorGoal::MaxError(bound) => stats.is_within(bound),
            ErrorGoal::Lossless => false,
        };
        if is_negligible {
            return stats.energy;
        }
        let block = self.tiling.block(index);
        let Some(out) = out else {
            return self
                .quantise(values, &block, stats, aim)
                .map_or(0.0, |found| found.squared_error);
        };
        let start = out.len();
        let mut squared_error = Some(0.0);
        if let ErrorGoal::Lossless = aim {
            self.dense.clear();
            block.rows().for_each(|row| self.dense.extend_from_slice(&values[row]));
            if self.dense.iter().any(|sample| sample.to_bits() != 0) {
                dispatch(Write { coder: self, out });
            }
        } else {
            let found = self.quantise(values, &block, stats, aim);
            squared_error = found.as_ref().map(|found| found.squared_error);
            if let Some(Quantised { step, is_live: true, .. }) = found {
                out.extend(step.to_le_bytes());
                dispatch(Write { coder: self, out });
            }
        }
        squared_error.filter(|_| out.len() - start < 4 * block.samples()).unwrap_or_else(|| {
            out.truncate(start);
            for row in block.rows() {
                out.extend(values[row].iter().flat_map(|sample| sample.to_le_bytes()));
            }
            0.0
        })
    }

    /// Leaves coefficients in the tile. None if only the samples themselves will do.
    fn quantise(
        &mut self,
        values: &[f32],
        block: &Block,
        stats: BlockStats,
        aim: ErrorGoal,
    ) -> Option<Quantised> {
        let (mut step, bound, rounding) = match (aim, self.tiling.setting) {
            (ErrorGoal::Step(step), Setting::Small) => {
                (step, f64::INFINITY, Rounding { bias: 0.1, least_gain: 0.25 })
            }
            (ErrorGoal::Step(step), _) => {
                (step, f64::INFINITY, Rounding { bias: 0.0, least_gain: 2.5 })
            }
            (ErrorGoal::MaxError(bound), _) => {
                (0.85 * bound, bound, Rounding { bias: 0.0, least_gain: 0.0 })
            }
            (ErrorGoal::Lossless, _) => return None,
        };
        self.tile.fit(self.tiling, block);
        for _ in 0..MOST_TRIES {
            step = step.min(*STEPS.end());
            if !STEPS.contains(&step) || f64::from(stats.peak) > MOST_STEPS_A_SAMPLE * step {
                return None;
            }
            let source = InputBlock { values, block, step: step as f32 };
            let found = dispatch(Quantise { tile: &mut self.tile, source, rounding });
            if found.largest_error < bound {
                return Some(found);
            }
            if found.largest_error.is_infinite() {
                break;
            }
            step *= 0.95 * bound / found.largest_error;
        }
        None
    }

    /// Writes a block that has bytes. None if they are malformed.
    pub fn decode(&mut self, bytes: &[u8], index: usize, planes: &mut Planes) -> Option<()> {
        let block = self.tiling.block(index);
        if bytes.len() == 4 * block.samples() {
            self.dense.clear();
            self.dense.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        } else {
            dispatch(Read { coder: self, bytes, block: &block, planes })?;
            if self.tiling.setting != Setting::Lossless {
                return Some(());
            }
        }
        let [_, rows, length] = block.extent;
        for (plane, dense) in planes.iter_mut().zip(self.dense.chunks(rows * length)) {
            for (y, row) in dense.chunks(length).enumerate() {
                plane[y * block.pitch() + block.corner[2]..][..length].copy_from_slice(row);
            }
        }
        Some(())
    }
}

struct Quantised {
    step: f32,
    is_live: bool,
    squared_error: f64,
    largest_error: f64,
}

/// Quantises a block, and decodes it again to measure the error.
struct Quantise<'a> {
    tile: &'a mut Tile,
    source: InputBlock<'a>,
    rounding: Rounding,
}

impl Kernel for Quantise<'_> {
    type Output = Quantised;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Quantised {
        let Self { tile, source, rounding } = self;
        tile.transform::<L>(source);
        let is_live = tile.groups.quantise::<L>(tile.coefficients.get(), rounding);
        let mut meter = ErrorMeter { source, sum_squares: 0.0, largest: 0.0 };
        tile.untransform::<L>(&mut meter);
        // The margin covers rounding in the measurement itself.
        let unit = f64::from(source.step) * (1.0 + 1e-6);
        Quantised {
            step: source.step,
            is_live,
            squared_error: meter.sum_squares * unit * unit,
            largest_error: f64::from(meter.largest) * unit,
        }
    }
}

struct Write<'a, 'b> {
    coder: &'a mut BlockCoder<'b>,
    out: &'a mut Vec<u8>,
}

impl Kernel for Write<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let BlockCoder { tiling, tile, dense } = self.coder;
        match tiling.setting {
            Setting::Lossless => lossless::encode::<L>(dense, self.out),
            Setting::Fast => packed::encode::<L>(tile.coefficients.get(), &tile.groups, self.out),
            Setting::Small => {
                let layout = tile.coefficient_layout();
                let coefficients = tile.coefficients.get();
                for row in coefficients.iter_mut() {
                    *row = L::load(row).round_to_integer_bits().row();
                }
                entropy::encode(cast_slice_mut(coefficients), layout, self.out);
            }
        }
    }
}

struct Read<'a, 'b, 'c> {
    coder: &'a mut BlockCoder<'b>,
    bytes: &'a [u8],
    block: &'a Block,
    planes: &'a mut Planes<'c>,
}

impl Kernel for Read<'_, '_, '_> {
    type Output = Option<()>;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Option<()> {
        let BlockCoder { tiling, tile, dense } = self.coder;
        if tiling.setting == Setting::Lossless {
            dense.resize(self.block.samples(), 0.0);
            return lossless::decode::<L>(self.bytes, dense);
        }
        let (step, bytes) = self.bytes.split_first_chunk()?;
        tile.fit(tiling, self.block);
        let layout = tile.coefficient_layout();
        let coefficients = tile.coefficients.get();
        coefficients.fill([0.0; LANES]);
        if tiling.setting == Setting::Fast {
            packed::decode::<L>(bytes, &tile.groups, coefficients)?;
        } else {
            entropy::decode(bytes, layout, cast_slice_mut(coefficients))?;
            for row in coefficients {
                *row = L::load(row).integer_bits_to_float().row();
            }
        }
        let step = f32::from_le_bytes(*step);
        tile.untransform::<L>(&mut OutputBlock { planes: self.planes, block: self.block, step });
        Some(())
    }
}
