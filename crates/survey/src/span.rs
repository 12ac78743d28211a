//! The range of a set of numbers.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Default for Span {
    /// Empty. The bounds are finite so that every serial format can hold them.
    fn default() -> Self {
        Self { low: f64::MAX, high: f64::MIN }
    }
}

impl Span {
    #[inline]
    pub fn include(&mut self, value: f64) {
        self.low = self.low.min(value);
        self.high = self.high.max(value);
    }

    pub fn merge(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
    }

    pub fn is_empty(&self) -> bool {
        self.low > self.high
    }

    pub fn width(&self) -> f64 {
        (self.high - self.low).max(0.0)
    }
}

impl FromIterator<f64> for Span {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut span = Self::default();
        values.into_iter().for_each(|value| span.include(value));
        span
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = [self.low, self.high].map(rounded);
        match () {
            _ if self.is_empty() => write!(out, "none"),
            _ if low == high => write!(out, "{low}"),
            _ => write!(out, "{low} to {high}"),
        }
    }
}

/// A number for a message: to three decimals, with no trailing zeros.
pub(crate) fn rounded(value: f64) -> String {
    if value != 0.0 && !(1e-3..1e12).contains(&value.abs()) && value.abs() > 1e-6 {
        return format!("{value:.3e}");
    }
    // Adding zero turns −0 into 0.
    ((value * 1e3).round() / 1e3 + 0.0).to_string()
}
