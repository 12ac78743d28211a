//! The peak and energy of every block, from one sweep through the array.

use crate::lanes::{Kernel, LANES, Lanes, dispatch};
use crate::tiling::Tiling;
use rayon::prelude::*;

#[derive(Clone, Copy, Default)]
pub struct BlockStats {
    /// The largest magnitude; not finite if any value is not.
    pub peak: f32,
    /// The sum of squares.
    pub energy: f64,
}

impl BlockStats {
    /// Compares bits, since a thread may be set to treat subnormals as zero.
    pub fn is_within(&self, bound: f64) -> bool {
        let at_most =
            if f64::from(bound as f32) > bound { (bound as f32).next_down() } else { bound as f32 };
        self.peak.to_bits() <= at_most.abs().to_bits()
    }
}

pub fn measure(values: &[f32], tiling: &Tiling) -> Vec<BlockStats> {
    let mut block_stats = vec![BlockStats::default(); tiling.block_count()];
    let along_z = tiling.counts()[2].max(1);
    block_stats.par_chunks_mut(along_z).enumerate().for_each(|(column, block_stats)| {
        dispatch(Column { values, tiling, first_block: column * along_z, block_stats });
    });
    block_stats
}

/// Blocks that share x and y. Taking them together reads memory in order.
struct Column<'a> {
    values: &'a [f32],
    tiling: &'a Tiling,
    first_block: usize,
    block_stats: &'a mut [BlockStats],
}

impl Kernel for Column<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let block = self.tiling.block(self.first_block);
        let rows_a_block = (self.tiling.block_shape[2] / LANES).ilog2();
        let mut totals = vec![(L::splat(0.0), [0.0; 8]); self.block_stats.len()];
        for x in 0..block.extent[0] {
            for y in 0..block.extent[1] {
                let trace = &self.values[block.row(x, y).start..][..self.tiling.shape[2]];
                for (z, row) in trace.chunks(LANES).enumerate() {
                    L::prefetch(row.as_ptr().wrapping_add(32 * LANES));
                    let (peak, sums) = &mut totals[z >> rows_a_block];
                    let value = L::load_start(row);
                    *peak = peak.max_of_bits(value.abs());
                    value.add_squares(sums);
                }
            }
        }
        for (stats, (peak, sums)) in self.block_stats.iter_mut().zip(totals) {
            let peak = f32::from_bits(peak.row().map(f32::to_bits).into_iter().fold(0, u32::max));
            *stats = BlockStats { peak, energy: sums.iter().sum() };
        }
    }
}
