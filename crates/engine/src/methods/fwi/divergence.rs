//! Whether an inverted velocity looks like rock. A falling misfit does not show that.

use echolith_inversion::FwiConfig;

/// A sample has been reached by the waves if it changed by this share.
const LEAST_CHANGE: f32 = 0.005;
/// Of those samples, the most that may lie on a bound, or be slower than the water above them.
const MOST_ON_BOUNDS: f64 = 0.01;
const MOST_UNDER_WATER: f64 = 0.01;
/// Rock under the sea is no slower than this share of the water, gas pockets aside.
const SLOWEST_UNDER_WATER: f32 = 0.93;
/// Water is within this of the speed at its surface, and no first guess of it is further off.
const WATER_SPREAD_M_S: f32 = 60.0;
const MOST_SPOILT_WATER: f64 = 0.01;
/// The most that those samples may change, as a root mean square share.
const MOST_CHANGE: f64 = 0.25;

/// Each reason to think that `found`, which began as `first`, has diverged. Columns have `depths` samples.
pub fn signs(first: &[f32], found: &[f32], depths: usize, config: &FwiConfig) -> Vec<String> {
    let [low, high] = config.bounds_m_s;
    let (mut reached, mut on_bounds, mut under_water, mut squares) = (0.0, 0.0, 0.0, 0.0);
    let mut spoilt_water = 0.0;
    for (first, found) in first.chunks(depths).zip(found.chunks(depths)) {
        let water_m_s = Some(first[0]).filter(|top| echolith_processing::WATER_M_S.contains(top));
        // What gets faster with depth may be a smoothed seabed.
        let is_sea = |top: f32, speed: f32| (top - WATER_SPREAD_M_S..top + 1.0).contains(&speed);
        let sea = first.iter().take_while(|&&it| water_m_s.is_some_and(|top| is_sea(top, it)));
        // A column that is uniform to its bottom was a first guess.
        let sea = &found[..sea.count() % depths];
        let spoilt = sea.iter().zip(first).skip(1);
        let spoilt = spoilt.filter(|&(now, was)| (now - was).abs() > WATER_SPREAD_M_S);
        spoilt_water += spoilt.count() as f64;
        for (&first, &found) in first.iter().zip(found) {
            let change = found / first - 1.0;
            if change.abs() > LEAST_CHANGE && (low..=high).contains(&first) {
                reached += 1.0;
                squares += f64::from(change).powi(2);
                on_bounds += f64::from(found == low || found == high);
                let slowest = water_m_s.map_or(0.0, |water| SLOWEST_UNDER_WATER * water.min(first));
                under_water += f64::from(found < slowest);
            }
        }
    }
    let signs = [
        (on_bounds / reached, MOST_ON_BOUNDS, "of the samples that changed lie on invert.bounds"),
        (under_water / reached, MOST_UNDER_WATER, "of them are much slower than the water above"),
        (spoilt_water / reached, MOST_SPOILT_WATER, "of them were water, and no longer are"),
        ((squares / reached).sqrt(), MOST_CHANGE, "is the typical change"),
    ];
    let seen = signs.into_iter().filter(|(share, most, _)| share > most);
    seen.map(|(share, _, what)| format!("{:.0}% {what}", 100.0 * share)).collect()
}
