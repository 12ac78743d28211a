//! The time that a task spends in each of its phases, and how many threads were at work.
//!
//! Internal to echolith, with no stable interface. Code says which phase it [`enter`]s, and that
//! costs nothing unless its thread is within [`record`].

use rustix::time::{ClockId, clock_gettime};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Reading,
    /// Editing, filtering and comparing traces.
    Conditioning,
    /// From the model's grid to the computing one.
    Regridding,
    /// The stations' weights, and the bounds of the active region.
    Bounding,
    /// Between record time and the steps.
    Resampling,
    /// Allocating and filling the back end's arrays.
    Opening,
    Stepping,
    /// Kirchhoff's traveltimes and sums.
    Summing,
    /// Filtering a shot's image, and moving it to the output grid.
    Imaging,
    Stacking,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub seconds: f64,
    /// Summed over the threads, while they ran.
    pub core_seconds: f64,
}

impl Times {
    /// How long one of several `threads` would have had to run alone to leave the others as idle.
    pub fn serial_seconds(&self, threads: usize) -> Option<f64> {
        let idle_s = threads as f64 * self.seconds - self.core_seconds;
        (threads > 1).then(|| (idle_s / (threads - 1) as f64).clamp(0.0, self.seconds))
    }
}

struct Recording {
    phase: Phase,
    since: Instant,
    since_core_s: f64,
    totals: BTreeMap<Phase, Times>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// The processor time of all the threads of the current pool.
fn core_seconds() -> f64 {
    let times = rayon::broadcast(|_| clock_gettime(ClockId::ThreadCPUTime));
    times.iter().map(|time| time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9).sum()
}

/// Runs `work`, which starts in the `first` phase. It must have the current pool to itself.
pub fn record<T>(first: Phase, work: impl FnOnce() -> T) -> (T, BTreeMap<Phase, Times>) {
    let (since_core_s, since, totals) = (core_seconds(), Instant::now(), BTreeMap::new());
    RECORDING.set(Some(Recording { phase: first, since, since_core_s, totals }));
    let result = work();
    enter(first);
    (result, RECORDING.take().map(|recording| recording.totals).unwrap_or_default())
}

/// Ends the current phase, and begins another.
pub fn enter(phase: Phase) {
    let Some(mut recording) = RECORDING.take() else { return };
    let (core_s, now) = (core_seconds(), Instant::now());
    let times = recording.totals.entry(recording.phase).or_default();
    times.seconds += (now - recording.since).as_secs_f64();
    times.core_seconds += core_s - recording.since_core_s;
    RECORDING.set(Some(Recording { phase, since: now, since_core_s: core_s, ..recording }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn waiting_and_working_are_told_apart() {
        let own_s =
            || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap().as_secs_f64();
        let work = || {
            std::thread::sleep(Duration::from_millis(100));
            enter(Phase::Stepping);
            rayon::broadcast(|_| {
                let start_s = own_s();
                while own_s() < start_s + 0.05 {}
            });
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let (_, times) = pool.install(|| record(Phase::Reading, work));
        let [reading, stepping] = [Phase::Reading, Phase::Stepping].map(|phase| times[&phase]);
        assert!(reading.seconds >= 0.1 && reading.core_seconds < 0.04, "{reading:?}");
        assert_eq!(reading.serial_seconds(2), Some(reading.seconds));
        assert!((0.1..0.14).contains(&stepping.core_seconds), "{stepping:?}");
    }
}
