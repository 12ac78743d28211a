//! A computing grid's depth steps, which follow the slowest velocity at each depth.

use crate::velocity_bounds::Slabs;
use echolith_wave::scheme::RADIUS;

/// The most by which a step differs from the one above it, as a share of itself.
const MOST_GROWTH: f64 = 0.05;

/// The steps are averaged with these weights, so that their changes scatter no wave.
const SMOOTHING: [f64; 9] = [1.0, 2.0, 3.0, 4.0, 5.0, 4.0, 3.0, 2.0, 1.0];
const SMOOTHING_RADIUS: usize = SMOOTHING.len() / 2;

/// Each step from `top_m` to past `bottom_m`, over `cell_m`. A step of `cell_m` suits a velocity of
/// `suited_m_s`, and none is shorter. The first `even_cells` are 1, and the last are alike too.
pub fn stretches(
    slabs: &Slabs,
    [top_m, bottom_m]: [f64; 2],
    even_cells: usize,
    cell_m: f64,
    suited_m_s: f64,
) -> Vec<f64> {
    let allowed = |range: &[f32; 2]| (f64::from(range[0]) / suited_m_s).max(1.0);
    // At the top of each slab, the longest step that can shrink in time for all the slabs below.
    let mut at_tops: Vec<_> = slabs.ranges_m_s.iter().map(allowed).collect();
    for slab in (1..at_tops.len()).rev() {
        let from_below = at_tops[slab] + MOST_GROWTH * slabs.thickness_m / cell_m;
        at_tops[slab - 1] = at_tops[slab - 1].min(from_below);
    }

    let mut steps = vec![1.0; even_cells.max(RADIUS + 1) + SMOOTHING_RADIUS];
    let (mut depth_m, mut step) = (top_m + steps.len() as f64 * cell_m, 1.0_f64);
    while depth_m < bottom_m {
        let slab = slabs.index_at(depth_m);
        let cells_left = (slabs.top_m + (slab + 1) as f64 * slabs.thickness_m - depth_m) / cell_m;
        let from_below = at_tops.get(slab + 1).map_or(f64::MAX, |it| it + MOST_GROWTH * cells_left);
        step = (step * (1.0 + MOST_GROWTH)).min(allowed(&slabs.ranges_m_s[slab])).min(from_below);
        steps.push(step);
        depth_m += step * cell_m;
    }

    let even_from = steps.len() - SMOOTHING_RADIUS;
    let last = steps.drain(even_from..).fold(f64::MAX, f64::min);
    steps.extend([last; SMOOTHING_RADIUS + 1]);
    let smoothed = |z: usize| {
        let at =
            |tap: usize| steps[(z + tap).saturating_sub(SMOOTHING_RADIUS).min(steps.len() - 1)];
        let sum: f64 = SMOOTHING.iter().enumerate().map(|(tap, weight)| weight * at(tap)).sum();
        sum / SMOOTHING.iter().sum::<f64>()
    };
    (0..steps.len()).map(smoothed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use echolith_grid::DepthMap;
    use echolith_wave::conformance::Noise;

    #[test]
    fn steps_are_smooth_and_suit_every_slow_layer() {
        let mut noise = Noise::new(5);
        for thickness_m in [7.0, 40.0, 300.0].repeat(20) {
            let mut range = |_| [if noise.between(0.0, 1.0) < 0.1 { 1500.0 } else { 6000.0 }; 2];
            let slabs =
                Slabs { top_m: 0.0, thickness_m, ranges_m_s: (0..64).map(&mut range).collect() };
            let steps = stretches(&slabs, [-160.0, 64.0 * thickness_m], 16, 10.0, 1500.0);
            assert!(steps[..16].iter().all(|&step| step == 1.0));
            assert!(steps.windows(2).all(|two| (two[1] / two[0]).ln().abs() < 1.6 * MOST_GROWTH));
            let map = DepthMap::new(-160.0, 10.0, steps.clone());
            for (z, step) in steps.into_iter().enumerate() {
                let depth_m = map.true_m(10.0 * z as f64 - 160.0);
                assert!(
                    step < 1.1 * slabs.range_m_s(depth_m, depth_m)[0] / 1500.0,
                    "{step} at {z}"
                );
            }
        }
    }
}
