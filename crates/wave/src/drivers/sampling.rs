//! Timing a shot from an even sample of its runs of steps.

use crate::Storage;
use std::ops::Range;
use std::time::Duration;

/// Fewer runs than this would miss how the active region grows and shrinks.
const FEWEST_RUNS: usize = 6;

/// A limit under which a shot takes only an even sample of its runs. Unless the whole shot is within
/// the limit, the results are finite and nowhere zero, but meaningless.
#[derive(Clone, Copy, Debug)]
pub struct SteppingLimit {
    /// About how long one shot may step: in modelling, or in a forward and an adjoint pass.
    /// With zero it takes no step, and its time is a guess.
    pub time: Duration,
    /// The most memory that it may hold, whatever the full shot would.
    pub room_bytes: u64,
}

/// What some shots took, and what they would have taken with no [`SteppingLimit`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    /// Whether any step was skipped, and how much longer the shots would have taken if none were.
    pub is_sampled: bool,
    pub skipped_s: f64,
    /// The slowest storage that a full shot chooses; None if no wavefield is stored.
    pub storage: Option<Storage>,
    /// The most that a full shot holds in the back end's memory, and on scratch disk.
    pub memory_bytes: u64,
    pub scratch_bytes: u64,
    /// The most that was really held in memory.
    pub held_bytes: u64,
    /// The updates of active cells in all passes of the full shots.
    pub cell_updates: f64,
    /// Under a limit, the memory that was touched for the first time, and how long that took. A
    /// worker pays that once, and not for each shot.
    pub first_touch_bytes: u64,
    pub first_touch_s: f64,
}

impl SteppingLimit {
    /// How many of its `runs` a shot may take, if all of them would take `whole_s`.
    pub(super) fn runs(&self, runs: usize, whole_s: f64) -> usize {
        let affordable = (runs as f64 * self.time.as_secs_f64() / whole_s) as usize;
        if self.time.is_zero() { 0 } else { affordable.max(FEWEST_RUNS).min(runs) }
    }
}

/// Cuts `steps` into runs of `length`, and returns the middle run of each of `count` equal parts.
pub fn even_sample(steps: usize, length: usize, count: usize) -> Vec<Range<usize>> {
    let starts = (0..count).map(|part| (2 * part + 1) * steps.div_ceil(length) / (2 * count));
    starts.map(|run| run * length..steps.min((run + 1) * length)).collect()
}

/// Values that stand in for a wave: never zero, and smooth enough to compress about as well and as
/// fast as a real one.
pub fn stand_in_wave(count: usize) -> Vec<f32> {
    let value = |i: u16| {
        let i = f32::from(i);
        0.1 + (0.07 * i).sin() + 0.3 * (0.19 * i).sin()
    };
    let period: Vec<f32> = (0..4093).map(value).collect();
    period.iter().copied().cycle().take(count).collect()
}
