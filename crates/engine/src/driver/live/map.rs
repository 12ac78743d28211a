//! The map of shots, whose size does not grow with the survey.

use crate::batches::Batches;
use crate::inputs::Inputs;
use echolith_farm::Task;
use echolith_view::published::{Map, ShotState, Shots};
use std::collections::BTreeMap;

/// More would overlap on the page.
const MOST_SPOTS: usize = 4096;

/// Which position on the map each shot has.
pub struct ShotMap {
    of_shot: Vec<usize>,
    count: usize,
}

impl ShotMap {
    pub fn new(Inputs { model, survey, .. }: &Inputs) -> (Self, Map) {
        let sources = survey.summaries().iter().map(|shot| [shot.source_m[0], shot.source_m[1]]);
        let (of_shot, spots_m) = merge(&sources.collect::<Vec<_>>());
        let to_world = |at_m| model.frame.to_world(at_m).map(super::status_writer::rounded);
        let map = Map {
            outline_m: model.frame.corners_m(&model.velocity.grid),
            sources_m: spots_m.into_iter().map(to_world).collect(),
        };
        (Self { of_shot, count: map.sources_m.len() }, map)
    }

    /// Counts the shots, and spells the map.
    pub fn tally(
        &self,
        batches: &Batches,
        state_of: impl Fn(Task) -> ShotState,
    ) -> (Shots, String) {
        let (mut spots, mut counts) = (vec![None; self.count], [0; 4]);
        for (task, shots) in batches.iter().enumerate() {
            let state = state_of(task);
            counts[state as usize] += shots.len();
            for &shot in shots {
                spots[self.of_shot[shot]] = spots[self.of_shot[shot]].max(Some(state));
            }
        }
        let [done, _, running, failed] = counts;
        let shots = Shots { total: counts.iter().sum(), done, running, failed, previewed: 0 };
        (shots, spots.iter().map(|spot| spot.unwrap_or(ShotState::Waiting).letter()).collect())
    }
}

/// Merges the points of each square, on the finest mesh that leaves few enough. Returns each
/// point's number among those that are left, and those.
fn merge(points_m: &[[f64; 2]]) -> (Vec<usize>, Vec<[f64; 2]>) {
    let on_mesh = |side_m: f64| {
        let (mut numbers, mut kept) = (BTreeMap::new(), Vec::new());
        let number_of = |&point: &[f64; 2]| {
            let square = point.map(|at_m| (at_m / side_m).floor() as i64);
            let number = *numbers.entry(square).or_insert_with(|| {
                kept.push(point);
                kept.len() - 1
            });
            (number < MOST_SPOTS).then_some(number)
        };
        let numbers: Option<Vec<usize>> = points_m.iter().map(number_of).collect();
        numbers.map(|numbers| (numbers, kept))
    };
    (0..).find_map(|step| on_mesh(1.3_f64.powi(step))).expect("a wide enough mesh has four squares")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_survey_is_merged_into_nearby_spots() {
        let points: Vec<_> =
            (0..90_000).map(|i| [i / 300, i % 300].map(|n| 50.0 * n as f64)).collect();
        let (numbers, kept) = merge(&points);
        assert!((MOST_SPOTS / 2..=MOST_SPOTS).contains(&kept.len()), "{}", kept.len());
        for (point, &number) in points.iter().zip(&numbers) {
            assert!((0..2).all(|axis| (point[axis] - kept[number][axis]).abs() < 350.0));
        }
        assert_eq!(merge(&points[..500]).1, points[..500]);
    }
}
