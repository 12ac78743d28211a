//! The solver of every method that propagates waves, and what those methods share.

mod benchmark;
mod needs;
pub mod rtm;
mod solver;
mod team;
mod timing;

pub use benchmark::{KernelBenchmark, kernel_gpts_per_s};
pub use needs::Passes;
pub use solver::WaveSolver;

use anyhow::Result;
use echolith_farm::{Array, Stack};
use echolith_grid::{Gather, Grid};
use echolith_imaging::Patch;
use echolith_phases::{Phase, enter};
use echolith_wave::Propagator;

/// An image or a gradient, and its illumination.
pub fn image_arrays(grid: &Grid) -> [Array; 2] {
    [Array::new("image", grid.shape), Array::weight("illumination", grid.shape)]
}

/// Adds a shot's patch to the [`image_arrays`] on `grid`.
pub fn add_patch(stack: &mut Stack, patch: Patch, grid: &Grid) {
    add_patch_to(stack, patch, image_arrays(grid));
}

fn add_patch_to(stack: &mut Stack, patch: Patch, arrays: [Array; 2]) {
    enter(Phase::Stacking);
    for (array, values) in arrays.into_iter().zip([Some(patch.image), patch.illumination]) {
        values.inspect(|values| stack.add_patch(array, &patch.window, values));
    }
}

/// Computes a task by giving `work` each of its shots, and the stack to add to.
pub fn each_shot(
    work: impl Fn(&mut Propagator, usize, Gather, &mut Stack) -> Result<()> + Sync,
) -> impl Fn(&mut Propagator, Vec<(usize, Gather)>) -> Result<Stack> + Sync {
    move |propagator, shots| {
        let mut stack = Stack::default();
        shots.into_iter().try_for_each(|(shot, it)| work(propagator, shot, it, &mut stack))?;
        Ok(stack)
    }
}
