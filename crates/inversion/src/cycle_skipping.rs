//! Cycle skipping: a modelled arrival more than half a period from the recorded one is drawn towards
//! the wrong cycle.

use crate::vectors::norm;
use echolith_grid::dot;

/// How many periods early or late an arrival is looked for.
const SEARCHED_PERIODS: f64 = 3.0;

/// With a lower normalised correlation, two traces have no arrival in common.
const LEAST_CORRELATION: f64 = 0.5;

/// Whether the traces agree best at a lag of more than half a `period`, which is in samples. None if
/// they agree at no lag, as when one is empty.
pub fn is_cycle_skipped(modelled: &[f32], recorded: &[f32], period: f64) -> Option<bool> {
    let (samples, mut best) =
        (modelled.len(), (LEAST_CORRELATION * norm(modelled) * norm(recorded), None));
    for lag in 0..samples.min((SEARCHED_PERIODS * period) as usize + 1) {
        let late = dot(&modelled[lag..], &recorded[..samples - lag]);
        let agreement = late.max(dot(&modelled[..samples - lag], &recorded[lag..]));
        if agreement > best.0 {
            best = (agreement, Some(lag as f64 > period / 2.0));
        }
    }
    best.1
}
