//! Which of the velocity's samples an inversion may change.

use crate::job::Job;
use anyhow::{Result, ensure};
use echolith_grid::{Grid, Volume};

/// For each sample: 0 if it is fixed, and up to 1 as it is free. `fluid` says how many samples at the
/// top of each column are air or water.
pub fn update_mask(
    job: &Job,
    grid: Grid,
    mask: Option<&Volume>,
    fluid: &[u32],
) -> Result<Vec<f32>> {
    let mut update_mask = vec![1.0; grid.cells()];
    if let Some((path, mask)) = job.invert.mask.as_ref().zip(mask) {
        // A trial may have cut the velocity short.
        let columns = mask.values.chunks(mask.grid.shape[2]);
        update_mask = columns.flat_map(|column| &column[..grid.shape[2]]).copied().collect();
        let stray = update_mask.iter().find(|value| !(0.0..=1.0).contains(*value));
        ensure!(
            stray.is_none(),
            "invert.mask: {} holds {}, and needs values from 0, which is fixed, to 1",
            path.display(),
            stray.unwrap_or(&0.0)
        );
    }
    if let Some(depth_m) = job.invert.fixed_above_m {
        let is_fixed = |&z: &usize| grid.position_m(2, z) <= depth_m + 1e-6 * grid.spacing_m[2];
        let fixed = (0..grid.shape[2]).take_while(is_fixed).count();
        update_mask.chunks_mut(grid.shape[2]).for_each(|column| column[..fixed].fill(0.0));
    } else if job.invert.mask.is_none() {
        for (column, &count) in update_mask.chunks_mut(grid.shape[2]).zip(fluid) {
            column.iter_mut().take(count as usize).for_each(|free| *free = 0.0);
        }
    }
    ensure!(
        update_mask.iter().any(|&free| free > 0.0),
        "invert.fixed_above_m and invert.mask leave no sample free; the model ends at {} m",
        grid.end_m()[2]
    );
    Ok(update_mask)
}
