//! Automatic picks of a semblance scan: the layers whose RMS velocities run through the most semblance.
//!
//! The search is over interval velocities, by dynamic programming, so every path is a possible earth.

use crate::signal::between;
use crate::{Semblance, TimeDepth};
use echolith_grid::Volume;
use std::collections::BTreeMap;

const LAYERS: usize = 30;
/// Interval velocities are tried in steps of this share, from so many steps down to so many up.
const STEP: f64 = 0.025;
const CHANGES: std::ops::RangeInclusive<i32> = -8..=20;
/// What a change of the interval velocity's logarithm costs, over its square, and how many times more
/// if it is a fall. A layer gains up to 1 from its semblance.
const ROUGHNESS: f64 = 40.0;
const FALL: f64 = 4.0;
/// Rock is at least this much faster than the water above it.
const LEAST_RISE_AT_SEABED: f64 = 1.05;
const FASTEST_M_S: f64 = 7000.0;

/// The water, as the records show it.
#[derive(Clone, Copy)]
pub struct Sea {
    /// Two-way, to the seabed.
    pub time_s: f64,
    pub m_s: f64,
}

#[derive(Clone)]
struct Path {
    score: f64,
    /// The integral of the squared interval velocity over time.
    integral: f64,
    /// The layers' velocities, in steps from the first one tried.
    steps: Vec<i32>,
}

impl Semblance {
    /// Returns the earth below the sea, or below the datum if there is none; and the RMS velocity at
    /// some times. `surface_m_s` is about the speed near the stations.
    pub fn pick(&self, sea: Option<Sea>, surface_m_s: f64) -> (TimeDepth, Vec<[f64; 2]>) {
        let scores = self.scores(sea);
        let grid = scores.grid;
        let top_s = sea.map_or(0.0, |it| it.time_s);
        let layer_s = (grid.end_m()[2] - top_s).max(grid.spacing_m[2]) / LAYERS as f64;
        let (first_m_s, lowest) = match sea {
            Some(sea) => (LEAST_RISE_AT_SEABED * sea.m_s, 0),
            None => (surface_m_s, ((grid.origin_m[0] / surface_m_s).ln() / STEP) as i32),
        };
        let m_s = |step: i32| first_m_s * (STEP * f64::from(step)).exp();
        let index_of = |integral: f64, time_s: f64| grid.index_at(0, (integral / time_s).sqrt());
        let above = sea.map_or(0.0, |it| it.time_s * it.m_s * it.m_s);

        let mut paths = vec![Path { score: 0.0, integral: above, steps: Vec::new() }];
        for layer in 0..LAYERS {
            let start_s = top_s + layer as f64 * layer_s;
            let samples = [start_s, start_s + layer_s].map(|it| grid.index_at(2, it) as usize + 1);
            let times = samples[0]..samples[1].min(grid.shape[2]);
            // Of the paths that agree in their RMS and interval velocities, only the best goes on.
            let mut best = BTreeMap::<_, (f64, usize)>::new();
            for (number, path) in paths.iter().enumerate() {
                let last = path.steps.last().copied().unwrap_or(0);
                let steps = CHANGES.map(|by| last + by);
                for step in steps.filter(|&it| it >= lowest && m_s(it) <= FASTEST_M_S) {
                    let squared = m_s(step).powi(2);
                    let place =
                        |time_s| index_of(path.integral + (time_s - start_s) * squared, time_s);
                    let gained = times.clone().map(|time| {
                        let velocity = place(grid.position_m(2, time)).round() as usize;
                        scores
                            .values
                            .get(velocity * grid.shape[2] + time)
                            .map_or(0.0, |&it| it.into())
                    });
                    let change = STEP * f64::from(step - last);
                    // The speed near the stations says little of the first layer.
                    let weight = if layer == 0 {
                        0.25
                    } else if change < 0.0 {
                        FALL
                    } else {
                        1.0
                    };
                    let score = path.score + gained.sum::<f64>() / times.len().max(1) as f64
                        - ROUGHNESS * weight * change * change;
                    let key = (place(start_s + layer_s).round() as i64, step);
                    let held = best.entry(key).or_insert((score, number));
                    *held = if score > held.0 { (score, number) } else { *held };
                }
            }
            let extended = |((_, step), (score, number)): (_, (f64, usize))| {
                let Path { integral, steps, .. } = &paths[number];
                let integral = integral + layer_s * m_s(step).powi(2);
                Path { score, integral, steps: [&steps[..], &[step]].concat() }
            };
            let mut next: Vec<_> = best.into_iter().map(extended).collect();
            next.sort_by(|a, b| b.score.total_cmp(&a.score));
            next.truncate(MOST_PATHS);
            paths = next;
        }

        // The layers' edges are arbitrary, so the velocity runs straight from middle to middle.
        let layers: Vec<_> = paths[0].steps.iter().map(|&step| m_s(step) as f32).collect();
        let parts = (0..LAYERS * PARTS).map(|part| {
            let place = (part as f32 + 0.5) / PARTS as f32 - 0.5;
            let m_s = between(&layers, place.clamp(0.0, LAYERS as f32 - 1.001));
            [layer_s / PARTS as f64, m_s.into()]
        });
        let curve = parts.clone().scan([top_s, above], |[time_s, integral], [across_s, m_s]| {
            (*time_s, *integral) = (*time_s + across_s, *integral + across_s * m_s * m_s);
            Some([*time_s, (*integral / *time_s).sqrt()])
        });
        (TimeDepth::of_layers(parts), curve.collect())
    }

    /// The semblance without the sea's multiples, against the strongest at about the same time.
    fn scores(&self, sea: Option<Sea>) -> Volume {
        let Self(all @ Volume { grid, .. }) = self;
        let [velocities, _, times] = grid.shape;
        let mut scores = all.clone();
        if let Some(Sea { time_s: sea_s, m_s }) = sea {
            // A multiple is an earlier event with one more round trip in the water. Each peak is judged
            // at its top and scaled as a whole, so that it stays where it is.
            let tops = tops(all);
            let mut only_tops = all.clone();
            let values = only_tops.values.iter_mut().zip(&tops).enumerate();
            values.for_each(|(index, (value, &top))| *value *= f32::from(top == index));
            let parents = widened(&only_tops, [3, 6]);
            for (score, &top) in scores.values.iter_mut().zip(&tops) {
                let [rms_m_s, _, time_s] = grid.point_m(top);
                let earlier_s = time_s - sea_s;
                if earlier_s > 0.9 * sea_s && *score > 0.0 {
                    let squared = (rms_m_s * rms_m_s * time_s - m_s * m_s * sea_s) / earlier_s;
                    let parent = parents.at([squared.max(0.0).sqrt(), 0.0, earlier_s]) as f32;
                    let is_rock = rms_m_s >= LEAST_RISE_AT_SEABED * m_s;
                    *score *= f32::from(is_rock) * (1.0 - parent / all.values[top]).max(0.0);
                }
            }
        }
        let highest = widened(&scores, [velocities, times / 12]).values;
        let floor = 0.1 * highest.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        scores.values.iter_mut().zip(highest).for_each(|(it, highest)| *it /= highest + floor);
        scores
    }
}

const MOST_PATHS: usize = 3000;
const PARTS: usize = 8;

/// For each sample, the index of the peak that it climbs to by changing only the velocity.
fn tops(Volume { grid, values }: &Volume) -> Vec<usize> {
    let stride = grid.shape[2];
    let mut tops: Vec<_> = (0..values.len()).collect();
    for index in stride..values.len() {
        if values[index - stride] > values[index] {
            tops[index] = tops[index - stride];
        }
    }
    for index in (0..values.len() - stride).rev() {
        if values[index + stride] > values[index] {
            tops[index] = tops[index + stride];
        }
    }
    tops
}

/// The highest value within so many velocities and times of each.
fn widened(volume: &Volume, reach: [usize; 2]) -> Volume {
    let ([velocities, _, times], mut values) = (volume.grid.shape, volume.values.clone());
    for (count, stride, reach) in [(velocities, times, reach[0]), (times, 1, reach[1])] {
        // Each pass doubles what has been covered.
        let mut covered = 0;
        while covered < reach {
            let (by, from) = ((covered + 1).min(reach - covered), values.clone());
            for (index, value) in values.iter_mut().enumerate() {
                let own = index / stride % count;
                let [before, after] = [by.min(own), by.min(count - 1 - own)];
                *value = value.max(from[index - before * stride]).max(from[index + after * stride]);
            }
            covered += by;
        }
    }
    Volume { grid: volume.grid, values }
}
