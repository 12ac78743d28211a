//! Graph-space optimal transport (Métivier and others, Inverse Problems 35, 2019).
//!
//! Each trace is a set of points in time and amplitude. The misfit is the least cost of moving one set
//! onto the other, so it goes on growing with a delay of many periods.

/// The assignment of least cost, by shortest augmenting paths (Jonker and Volgenant, 1987). Its buffers
/// serve one pair of traces after another.
#[derive(Default)]
pub struct Transport {
    /// For each recorded sample: its price, the modelled sample that it has, and in one search its
    /// distance and the modelled sample from which that was reached.
    prices: Vec<f32>,
    owners: Vec<usize>,
    distances: Vec<f32>,
    reached_from: Vec<u32>,
    /// The recorded samples whose distance is final, with that distance.
    settled: Vec<(usize, f32)>,
    /// For each modelled sample, the recorded one that it goes to.
    pub partners: Vec<usize>,
}

const FREE: usize = usize::MAX;

impl Transport {
    /// Moving a sample by one interval costs as much as changing it by `per_sample`, and none moves by
    /// more than `reach`. Returns the sum of the squared costs.
    pub fn solve(
        &mut self,
        modelled: &[f32],
        recorded: &[f32],
        per_sample: f32,
        reach: usize,
    ) -> f64 {
        let count = modelled.len();
        for (buffer, value) in [(&mut self.prices, 0.0), (&mut self.distances, f32::INFINITY)] {
            buffer.clear();
            buffer.resize(count, value);
        }
        (self.owners, self.partners) = (vec![FREE; count], vec![FREE; count]);
        self.reached_from.resize(count, 0);
        let cost = |from: usize, to: usize| {
            let moved = per_sample * (to as i32 - from as i32) as f32;
            moved * moved + (modelled[from] - recorded[to]).powi(2)
        };
        for first in 0..count {
            let (mut from, mut so_far, mut touched) = (first, 0.0, first..first);
            let end = loop {
                let near = from.saturating_sub(reach)..count.min(from + reach + 1);
                touched = touched.start.min(near.start)..touched.end.max(near.end);
                let each = self.distances[near.clone()]
                    .iter_mut()
                    .zip(&mut self.reached_from[near.clone()]);
                // A settled sample's distance is NaN, which no comparison lowers or picks.
                for (((distance, reached_from), price), to) in
                    each.zip(&self.prices[near.clone()]).zip(near)
                {
                    let through = so_far + cost(from, to) - price;
                    *reached_from = if through < *distance { from as u32 } else { *reached_from };
                    *distance = if through < *distance { through } else { *distance };
                }
                let (nearest, distance) = least(&self.distances[touched.clone()]);
                let to = touched.start + nearest;
                if self.owners[to] == FREE {
                    break (to, distance);
                }
                self.settled.push((to, distance));
                (self.distances[to], from) = (f32::NAN, self.owners[to]);
                so_far = distance - (cost(from, to) - self.prices[to]);
            };
            self.settled.drain(..).for_each(|(to, distance)| self.prices[to] += distance - end.1);
            self.distances[touched].fill(f32::INFINITY);
            let mut to = end.0;
            while to != FREE {
                let from = self.reached_from[to] as usize;
                self.owners[to] = from;
                to = std::mem::replace(&mut self.partners[from], to);
            }
        }
        self.partners.iter().enumerate().map(|(from, &to)| f64::from(cost(from, to))).sum()
    }
}

/// The first of the least values, passing over NaN.
fn least(values: &[f32]) -> (usize, f32) {
    let lower = |a: f32, b: f32| if b < a { b } else { a };
    let (runs, rest) = values.as_chunks::<8>();
    let lanes =
        runs.iter().fold([f32::INFINITY; 8], |a, b| std::array::from_fn(|i| lower(a[i], b[i])));
    let least = lanes.iter().chain(rest).copied().fold(f32::INFINITY, lower);
    (values.iter().position(|&it| it == least).unwrap_or(0), least)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cheapest(cost: &impl Fn(usize, usize) -> f64, from: usize, left: &[usize]) -> f64 {
        let with = |&to: &usize| {
            let rest: Vec<_> = left.iter().copied().filter(|&it| it != to).collect();
            cost(from, to) + cheapest(cost, from + 1, &rest)
        };
        left.iter().map(with).reduce(f64::min).unwrap_or(0.0)
    }

    #[test]
    fn it_finds_what_trying_every_order_does() {
        let (mut random, mut transport) = (fastrand::Rng::with_seed(3), Transport::default());
        for reach in [1, 2, 7].repeat(20) {
            let [a, b] = [(); 2].map(|()| [(); 7].map(|()| random.f32()));
            let cost = |from: usize, to: usize| match from.abs_diff(to) {
                by if by > reach => f64::INFINITY,
                by => (0.08 * by as f64).powi(2) + f64::from(a[from] - b[to]).powi(2),
            };
            let expected = cheapest(&cost, 0, &[0, 1, 2, 3, 4, 5, 6]);
            assert!((transport.solve(&a, &b, 0.08, reach) - expected).abs() < 1e-5);
        }
    }

    #[test]
    fn the_cost_grows_with_a_delay_of_several_periods() {
        let ricker = |at: f32| {
            let squared = |i: u8| ((f32::from(i) - at) * std::f32::consts::PI / 10.0).powi(2);
            Vec::from_iter((0..120).map(|i| (1.0 - 2.0 * squared(i)) * (-squared(i)).exp()))
        };
        let cost = |delay: f32| {
            Transport::default().solve(&ricker(40.0 + delay), &ricker(40.0), 0.01, 120)
        };
        assert!([0.0, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0].map(cost).is_sorted_by(|a, b| a < b));
    }
}
