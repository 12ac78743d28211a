//! Weights that make a sum over traces an even one over the surface.

use crate::neighbours::StationTree;
use crate::statistics::median;
use echolith_grid::Point;
use echolith_imaging::ramp;
use rayon::prelude::*;

/// The taper at a spread's edge is so many wavelengths long, and at most this share of its width.
const TAPER_WAVELENGTHS: f64 = 2.0;
const MOST_TAPERED: f64 = 0.25;
/// A shot's room is the distance to its fourth neighbour, so that a point shot twice has some.
const SPACING_NEIGHBOUR: usize = 4;
const MOST_WEIGHT: f64 = 8.0;

/// For each receiver, a weight that falls towards the edges of the spread. An abrupt edge would image
/// as an arc; in 3-D those of all sides focus under the middle.
pub fn spread_taper(receivers_m: &[Point], wavelength_m: f64) -> Vec<f32> {
    let along = |[x, y]: [f64; 2]| receivers_m.iter().map(move |at| x * at[0] + y * at[1]);
    let ends = |direction| {
        along(direction).fold([f64::MAX, f64::MIN], |[low, high], at| [low.min(at), high.max(at)])
    };
    let sides = |degrees: u8| {
        let (sine, cosine) = f64::from(degrees).to_radians().sin_cos();
        [[cosine, sine], [-sine, cosine]]
    };
    // The smallest rectangle around the spread gives its directions, whatever the model's are.
    let area = |degrees| sides(degrees).map(ends).iter().map(|[low, high]| high - low).product();
    let is_along_x = receivers_m.iter().all(|at| at[1] == receivers_m[0][1]);
    let areas = (0..if is_along_x { 1 } else { 90 }).map(|degrees| (degrees, area(degrees)));
    let (degrees, _) = areas.min_by(|a: &(u8, f64), b| a.1.total_cmp(&b.1)).unwrap_or_default();

    let mut weights = vec![1.0; receivers_m.len()];
    for direction in sides(degrees) {
        let [low, high] = ends(direction);
        let length_m = (TAPER_WAVELENGTHS * wavelength_m).min(MOST_TAPERED * (high - low));
        // The outermost receivers still count a little, and so do those of a narrow spread.
        let beyond_m = 0.25 * length_m.max(wavelength_m);
        for (weight, at) in weights.iter_mut().zip(along(direction)) {
            let fade = |inside_m| ramp(inside_m, -beyond_m, length_m);
            *weight *= fade((at - low).min(high - at)) as f32 / fade((high - low) / 2.0) as f32;
        }
    }
    weights
}

/// A weight for each source: how far it is from others, as a share of what is usual. The median over
/// its neighbours leaves out the ends of lines and the edges of gaps, which no weight could fill.
pub fn shot_weights(sources_m: &[Point]) -> Vec<f32> {
    let level = |&[x, y, _]: &Point| [x, y, 0.0];
    let tree = StationTree::of(sources_m.iter().map(level).zip(0..));
    let gap = |at| tree.nearest(level(at), SPACING_NEIGHBOUR + 1).last().map_or(0.0, |it| it.1);
    let gaps_m: Vec<_> = sources_m.par_iter().map(gap).collect();
    let around = |at| median(tree.nearest(level(at), 9).map(|(shot, _)| gaps_m[shot]));
    let gaps_m: Vec<_> = sources_m.par_iter().map(around).collect();
    let usual_m = median(gaps_m.iter().copied());
    let weight = |gap_m: f64| match usual_m > 0.0 {
        true => (gap_m / usual_m).clamp(MOST_WEIGHT.recip(), MOST_WEIGHT) as f32,
        false => 1.0,
    };
    gaps_m.into_iter().map(weight).collect()
}

/// The most that [`shot_weights`] holds: a search tree, and four numbers for each shot.
pub fn shot_weights_bytes(shots: usize) -> usize {
    shots * (size_of::<(Point, usize)>() + 4 * size_of::<f64>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turned_spread_is_tapered_as_a_straight_one() {
        let spread = |degrees: f64| -> Vec<Point> {
            let (sine, cosine) = degrees.to_radians().sin_cos();
            let place = |i: u32| (25.0 * f64::from(i % 60), 100.0 * f64::from(i / 60));
            (0..540)
                .map(place)
                .map(|(x, y)| [cosine * x - sine * y, sine * x + cosine * y, 0.0])
                .collect()
        };
        let [straight, turned] = [0.0, 37.0].map(|degrees| spread_taper(&spread(degrees), 100.0));
        assert!(echolith_grid::relative_error(&turned, &straight) < 1e-5);
        assert!(straight[0] < 0.02 && straight[30] < 0.15 && straight[4 * 60 + 30] == 1.0);
        assert_eq!(spread_taper(&[[5.0, 0.0, 0.0]], 100.0), [1.0]);
    }

    #[test]
    fn close_shots_count_less_and_the_ends_and_a_gap_do_not_count_more() {
        let xs = (0..30).map(|i| 100 * i).chain((0..20).map(|i| 5000 + 25 * i));
        let weights = shot_weights(&xs.map(|x| [x.into(), 0.0, 0.0]).collect::<Vec<_>>());
        assert_eq!(weights, [vec![1.0; 30], vec![0.25; 20]].concat());
    }
}
