//! The one model of a job's cost and memory, which `run`, `check` and `plan` all use.

use crate::batches::Batches;
use echolith_farm::Array;
use echolith_grid::Window;
use std::ops::Range;

/// A method's tasks, known before any trace is read. Of a job that iterates, its costliest round.
pub struct Workload {
    pub batches: Batches,
    /// Of each task, in any one unit.
    pub costs: Vec<f64>,
    /// What the tasks add to, the image first. Without any, their results are gathers.
    pub arrays: Vec<Array>,
    /// For each task, the image's columns that it lights, in x and y.
    pub footprints: Vec<[Range<u32>; 2]>,
    /// Whether there are many rounds. Devices then stay open while outputs are written.
    pub iterates: bool,
    pub needs: MethodNeeds,
}

/// The large buffers that a method holds besides its inputs, its stack and its solver's; in bytes.
#[derive(Clone, Copy, Default)]
pub struct MethodNeeds {
    /// The largest task's result.
    pub result: u64,
    /// What else each slot holds while it makes one.
    pub slot: u64,
    /// What each rank keeps from task to task.
    pub rank: u64,
    /// A round's request, once.
    pub request: u64,
    /// At rank 0: its optimiser, and what it takes to turn the stack into outputs.
    pub optimiser: u64,
    pub finishing: u64,
}

impl Workload {
    pub fn footprint_of([xs, ys, _]: &Window) -> [Range<u32>; 2] {
        [xs, ys].map(|cells| cells.start as u32..cells.end as u32)
    }

    /// Of all the arrays, as 32-bit floats.
    pub fn array_bytes(&self) -> u64 {
        self.arrays.iter().map(|array| array.bytes() as u64).sum()
    }
}
