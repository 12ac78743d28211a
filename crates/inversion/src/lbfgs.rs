//! L-BFGS within bounds (Nocedal, Mathematics of Computation 35, 1980). It names the next point and
//! is told the value and the gradient there, so it can be saved between any two evaluations.

use crate::line_search::{LineSearch, Verdict};
use crate::vectors::{add_scaled, divided, scale};
use echolith_grid::dot;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// The number of steps whose curvature is remembered.
pub const HISTORY: usize = 10;

/// The first step changes no unknown by more than this share of itself, and no step by more than
/// the second.
const FIRST_CHANGE: f64 = 0.02;
const MOST_CHANGE: f32 = 0.2;

/// The bounds and the preconditioner of the unknowns, which are positive.
pub struct SearchSpace<'a> {
    pub bounds: [f32; 2],
    /// A symmetric guess at the inverse Hessian. Where it gives zero, the unknown is fixed.
    pub precondition: &'a dyn Fn(Vec<f32>) -> Vec<f32>,
}

#[derive(Serialize, Deserialize)]
pub struct Lbfgs {
    /// The best point so far.
    pub point: Vec<f32>,
    /// Steps, each with the change of the gradient over it; the latest is last.
    pairs: VecDeque<[Vec<f32>; 2]>,
    /// None until the value at `point` is known.
    search: Option<LineSearch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchOutcome {
    /// The value was that of the best point.
    Measured,
    /// It was that of a better point, which is now the best.
    Stepped,
    Searching,
    /// No lower value can be found.
    Stuck,
}

impl Lbfgs {
    pub fn from(point: Vec<f32>) -> Self {
        Self { point, pairs: VecDeque::new(), search: None }
    }

    /// Whether the next point is a trial, rather than the best point itself.
    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Forgets the value, because the function has changed. What is known of its curvature is kept.
    pub fn forget_value(&mut self) {
        self.search = None;
    }

    /// The point at which the value and the gradient are wanted.
    pub fn next_point(&self, [low, high]: [f32; 2]) -> Vec<f32> {
        let Some(search) = &self.search else { return self.point.clone() };
        let moved = |(&from, &direction): (&f32, &f32)| {
            let most = MOST_CHANGE * from;
            let change = ((search.length * f64::from(direction)) as f32).clamp(-most, most);
            // A fixed unknown may lie beyond the bounds.
            if direction == 0.0 { from } else { (from + change).clamp(low, high) }
        };
        self.point.iter().zip(&search.direction).map(moved).collect()
    }

    /// Takes the value and the gradient at [`Self::next_point`].
    pub fn update(&mut self, value: f64, gradient: Vec<f32>, space: &SearchSpace) -> SearchOutcome {
        let tried = self.next_point(space.bounds);
        let Some(mut search) = self.search.take() else {
            self.start_search(value, gradient, space);
            return SearchOutcome::Measured;
        };
        let step = difference(&tried, &self.point);
        let (slope, slope_left) = (dot(&search.gradient, &step), dot(&gradient, &step));
        match search.judge(value, slope, slope_left) {
            Verdict::Retry => {
                self.search = Some(search);
                SearchOutcome::Searching
            }
            Verdict::Failed => {
                // The remembered curvature may be what misleads.
                let was_steepest = std::mem::take(&mut self.pairs).is_empty();
                self.start_search(search.value, search.gradient, space);
                if was_steepest { SearchOutcome::Stuck } else { SearchOutcome::Searching }
            }
            Verdict::Accepted => {
                if slope_left > slope {
                    self.pairs.drain(..(self.pairs.len() + 1).saturating_sub(HISTORY));
                    self.pairs.push_back([step, difference(&gradient, &search.gradient)]);
                }
                self.point = tried;
                self.start_search(value, gradient, space);
                SearchOutcome::Stepped
            }
        }
    }

    /// Begins a search from the best point.
    fn start_search(&mut self, value: f64, gradient: Vec<f32>, space: &SearchSpace) {
        let mut direction = self.direction(&gradient, space);
        if dot(&direction, &gradient) >= 0.0 && !std::mem::take(&mut self.pairs).is_empty() {
            direction = self.direction(&gradient, space);
        }
        let length = if self.pairs.is_empty() {
            let shares = direction.iter().zip(&self.point).map(|(by, from)| (by / from).abs());
            divided(FIRST_CHANGE, shares.fold(0.0, f32::max).into())
        } else {
            1.0
        };
        self.search = Some(LineSearch { value, gradient, direction, length, ..Default::default() });
    }

    /// The two-loop recursion, on the unknowns that no bound holds.
    fn direction(&self, gradient: &[f32], space: &SearchSpace) -> Vec<f32> {
        let [low, high] = space.bounds;
        let zero_at_bounds = |values: &mut [f32]| {
            for ((value, &at), &slope) in values.iter_mut().zip(&self.point).zip(gradient) {
                if (at <= low && slope > 0.0) || (at >= high && slope < 0.0) {
                    *value = 0.0;
                }
            }
        };
        let mut direction: Vec<_> = gradient.iter().map(|slope| -slope).collect();
        zero_at_bounds(&mut direction);
        let mut shares = Vec::new();
        for [step, gradient_change] in self.pairs.iter().rev() {
            let share = dot(step, &direction) / dot(step, gradient_change);
            add_scaled(&mut direction, -share, gradient_change);
            shares.push(share);
        }
        direction = (space.precondition)(direction);
        if let Some([step, gradient_change]) = self.pairs.back() {
            let guessed = dot(gradient_change, &(space.precondition)(gradient_change.clone()));
            scale(&mut direction, divided(dot(step, gradient_change), guessed));
        }
        for ([step, gradient_change], share) in self.pairs.iter().zip(shares.iter().rev()) {
            let share = share - dot(gradient_change, &direction) / dot(step, gradient_change);
            add_scaled(&mut direction, share, step);
        }
        zero_at_bounds(&mut direction);
        direction
    }
}

fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rosenbrock's valley in the first two unknowns, lowest at (1, 1), and a slope in the third.
    fn descend(bounds: [f32; 2]) -> Vec<f32> {
        let precondition = |values: Vec<f32>| vec![values[0], values[1], 0.0];
        let (space, mut lbfgs) =
            (SearchSpace { bounds, precondition: &precondition }, Lbfgs::from(vec![0.3, 0.7, 9.0]));
        let mut best = f64::MAX;
        for _ in 0..100 {
            let point = lbfgs.next_point(bounds);
            let [x, y, z] = [0, 1, 2].map(|i| f64::from(point[i]));
            let value = 100.0 * (y - x * x).powi(2) + (1.0 - x).powi(2) + z;
            let gradient = [-400.0 * x * (y - x * x) - 2.0 * (1.0 - x), 200.0 * (y - x * x), 1.0];
            match lbfgs.update(value, gradient.map(|it| it as f32).into(), &space) {
                SearchOutcome::Stepped => assert!(value <= std::mem::replace(&mut best, value)),
                SearchOutcome::Stuck => break,
                _ => {}
            }
        }
        lbfgs.point
    }

    #[test]
    fn it_finds_the_bottom_of_a_curved_valley_or_the_bound_before_it() {
        for (bounds, bottom) in [([0.1, 2.0], [1.0, 1.0, 9.0]), ([0.1, 0.8], [0.8, 0.64, 9.0])] {
            let found = descend(bounds);
            assert!(found.iter().zip(bottom).all(|(a, b)| (a - b).abs() < 1e-3), "{found:?}");
            assert_eq!(found[2], 9.0);
        }
    }
}
