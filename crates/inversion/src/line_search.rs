//! A line search under Wolfe's conditions (Nocedal and Wright, Numerical Optimization, chapter 3).

use crate::vectors::divided;
use serde::{Deserialize, Serialize};

/// A step must gain this share of what its slope promises, and should leave no more than that
/// share of the slope.
const LEAST_GAIN: f64 = 1e-4;
const MOST_SLOPE_LEFT: f64 = 0.9;
const MOST_TRIES: usize = 5;

/// A search along `direction`, from a point that has this `value` and `gradient`.
#[derive(Default, Serialize, Deserialize)]
pub struct LineSearch {
    pub value: f64,
    pub gradient: Vec<f32>,
    pub direction: Vec<f32>,
    /// The multiple of the direction to try next.
    pub length: f64,
    pub tries: usize,
    pub has_overshot: bool,
}

pub enum Verdict {
    Accepted,
    Retry,
    Failed,
}

impl LineSearch {
    /// Judges a trial step by its `value`, and by the slopes along it at its start and its end.
    pub fn judge(&mut self, value: f64, slope: f64, slope_left: f64) -> Verdict {
        self.tries += 1;
        let may_retry = self.tries < MOST_TRIES;
        if !(slope < 0.0 && value <= self.value + LEAST_GAIN * slope) {
            // To the bottom of the parabola with both values and the first slope.
            self.length *= divided(-slope, 2.0 * (value - self.value - slope)).clamp(0.1, 0.5);
            self.has_overshot = true;
            if may_retry { Verdict::Retry } else { Verdict::Failed }
        } else if slope_left < MOST_SLOPE_LEFT * slope && may_retry && !self.has_overshot {
            // To where the slope would vanish.
            self.length *=
                if slope_left > slope { (slope / (slope - slope_left)).min(8.0) } else { 4.0 };
            Verdict::Retry
        } else {
            Verdict::Accepted
        }
    }
}
