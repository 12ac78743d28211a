//! Where a job's gathers lie in another volume.

use crate::geometry::{Geometry, Kind};
use serde::Serialize;

/// More gathers than this are thinned evenly.
const MOST_MARKERS: usize = 5000;
/// A gather more than this many traces from a line is not on it.
const MOST_STRAY: f64 = 2.0;

#[derive(Serialize)]
pub struct GatherMarker {
    /// The gather's number in its file, from 0.
    gather: usize,
    /// Its position on the volume's first two axes, in samples.
    position: [f64; 2],
}

pub fn find(gathers: &Geometry, volume: &Geometry) -> Vec<GatherMarker> {
    let Some(placement) = volume.placement else { return Vec::new() };
    let mark = |(gather, &place_m): (usize, &[f64; 2])| {
        let position = placement.position(place_m);
        // Thinning may have cut up to a step off the far edges.
        let holds = |axis: usize| (-1.0..=volume.axes[axis].count as f64).contains(&position[axis]);
        let (foot_m, [east_m, north_m]) = (placement.world_m(position), placement.steps_m[1]);
        let stray = (foot_m[0] - place_m[0]).hypot(foot_m[1] - place_m[1]) / east_m.hypot(north_m);
        let is_on_it = holds(0) && holds(1) && (volume.kind == Kind::Cube || stray <= MOST_STRAY);
        let within = |axis: usize| position[axis].clamp(0.0, (volume.axes[axis].count - 1) as f64);
        is_on_it.then(|| GatherMarker { gather, position: [0, 1].map(within) })
    };
    let stride = gathers.bins_m.len().div_ceil(MOST_MARKERS).max(1);
    gathers.bins_m.iter().enumerate().step_by(stride).filter_map(mark).collect()
}
