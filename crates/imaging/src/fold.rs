//! The fold of a flat reflector: how many traces image it at each place and depth, and how strongly.
//!
//! It is counted on nodes that are far coarser than the image, with straight rays in the RMS velocity
//! under each midpoint. [`crate::fold_gain`] turns its sum over shots into the gain that evens it out.

use crate::vertical::Level;
use crate::{Conditioning, Vertical, ramp};
use echolith_grid::{Gather, Grid, Point, Volume, Window, is_live, offset_m};
use rayon::prelude::*;

/// Nodes to a wavelength, sideways and down.
const NODES_A_WAVELENGTH: [f64; 3] = [6.0, 6.0, 2.0];
/// A trace that is muted or stretched away still counts for this much, so that what little images
/// near the stations is not magnified without bound.
const LEAST_HIT: f64 = 0.03;
/// A trace counts fully up to the first of these one-way times from its stations, in periods, and only
/// for what it images from the second. So near, there is little but what the mute has left.
const NEAR_PERIODS: [f64; 2] = [0.8, 1.5];

/// Enough to share among threads, in under a megabyte.
const HITS_AT_ONCE: usize = 1 << 15;

/// The angles of a reflection, as the squares of their cosines.
#[derive(Clone, Copy)]
pub struct Incidence {
    pub at_reflector: f64,
    pub at_receiver: f64,
}

/// The live traces of some shots, without their samples.
#[derive(Default)]
pub struct Midpoints(Vec<Midpoint>);

#[derive(Clone, Copy)]
struct Midpoint {
    stations_m: [Point; 2],
    weight: f64,
    /// The traveltimes between which its mute fades.
    mute_s: [f64; 2],
}

impl Midpoints {
    /// What is kept of each trace.
    pub const BYTES_PER_TRACE: usize = size_of::<Midpoint>();

    pub fn within(&self, offsets_m: &std::ops::Range<f64>) -> Self {
        let is_within =
            |it: &Midpoint| offsets_m.contains(&offset_m(it.stations_m[0], it.stations_m[1]));
        Self(self.0.iter().copied().filter(is_within).collect())
    }

    /// Multiplies each trace by its weight, and counts it.
    pub fn weigh(&mut self, gather: &mut Gather, weights: &[f32], conditioning: &Conditioning) {
        let traces = gather.traces.iter_mut().zip(&gather.receivers_m).zip(weights);
        for ((trace, &receiver_m), &weight) in traces {
            if !is_live(trace) {
                continue;
            }
            trace.iter_mut().for_each(|value| *value *= weight);
            let end_s = conditioning.mute_end_s(gather.source_m, receiver_m);
            let end_s = end_s.map_or(-1.0, |end_s| end_s - conditioning.fired_s);
            let mute_s = [end_s, end_s + conditioning.mute.map_or(1.0, |mute| mute.taper_s)];
            self.0.push(Midpoint {
                stations_m: [gather.source_m, receiver_m],
                weight: weight.into(),
                mute_s,
            });
        }
    }
}

/// The nodes on which the fold of an image is counted.
#[derive(Clone, Copy)]
pub struct Fold<'a> {
    pub nodes: Grid,
    pub vertical: Vertical<'a>,
    /// The dominant one.
    pub period_s: f64,
}

impl<'a> Fold<'a> {
    /// Every n-th sample of `image`, and one beyond its end. `wavelengths` are the shortest
    /// dominant one, along each axis in that axis's unit.
    pub fn nodes(image: &Grid, wavelengths: [f64; 3]) -> Grid {
        let mut nodes = *image;
        for &axis in image.axes() {
            let stride = wavelengths[axis] / NODES_A_WAVELENGTH[axis] / image.spacing_m[axis];
            let stride = (stride.round() as usize).max(1);
            nodes.spacing_m[axis] *= stride as f64;
            nodes.shape[axis] = (image.shape[axis] - 1).div_ceil(stride) + 1;
        }
        nodes
    }

    /// Weighted traces to a metre, or in 3-D to a square metre, on a window of the nodes that is zero
    /// along its sides unless they are the grid's. `strength` is the method's, from 0 to 1.
    pub fn count(
        &self,
        midpoints: &Midpoints,
        strength: impl Fn(Incidence) -> f64 + Sync,
    ) -> (Window, Volume) {
        let nodes = &self.nodes;

        let mut window = nodes.whole();
        for axis in 0..nodes.axes().len() - 1 {
            let places = midpoints
                .0
                .iter()
                .flat_map(|it| it.stations_m)
                .map(|at_m| nodes.index_at(axis, at_m[axis]));
            let [low, high] =
                places.fold([f64::MAX, 0.0], |[low, high], at| [low.min(at), at.max(high)]);
            let end = (high as usize + 3).min(nodes.shape[axis]);
            window[axis] = ((low - 1.0) as usize).min(end - 1)..end;
        }
        let mut fold = Volume::zeros(nodes.part(&window));
        let area: f64 = (0..nodes.axes().len() - 1).map(|axis| nodes.spacing_m[axis]).product();
        // At each depth: where a trace's ray turns, in the window's nodes, and what it counts for.
        let hits = |column: &mut Option<([usize; 2], _, Vec<Level>)>, midpoint: &Midpoint| {
            let Midpoint { stations_m: [source_m, receiver_m], weight, mute_s } = *midpoint;
            let middle_m = [0, 1, 2].map(|axis| source_m[axis].midpoint(receiver_m[axis]));
            let [x, y, _] = nodes.nearest(middle_m);
            // Only the latest column is kept, since a 3-D shot can have one for each trace.
            column.take_if(|(node, ..)| *node != [x, y]);
            let (_, level_at, levels) = column.get_or_insert_with(|| {
                let level_at =
                    self.vertical.column([nodes.position_m(0, x), nodes.position_m(1, y)]);
                let levels: Vec<_> =
                    (0..nodes.shape[2]).map(|z| level_at(nodes.position_m(2, z))).collect();
                ([x, y], level_at, levels)
            });
            let [source, receiver] =
                [source_m, receiver_m].map(|at| level_at(self.vertical.place_of(at)));
            let offset_m = offset_m(source_m, receiver_m);
            let hit_at = |level: &Level| {
                let (down_s, up_s) = (level.time_s - source.time_s, level.time_s - receiver.time_s);
                let near = ramp(down_s.min(up_s) / self.period_s, NEAR_PERIODS[1], NEAR_PERIODS[0]);
                let (mut hit, mut share) = (1.0, 0.5);
                if near < 1.0 {
                    let [down, up] = [source, receiver].map(|it| level.spreading - it.spreading);
                    let (vertical_s, spreading) =
                        (down_s + up_s, (down + up).max(f64::MIN_POSITIVE));
                    let time_s =
                        (vertical_s * (vertical_s + offset_m * offset_m / spreading)).sqrt();
                    let slowness = offset_m * vertical_s / (spreading * time_s);
                    let [at_reflector, at_receiver] = [level, &receiver]
                        .map(|it| (1.0 - (slowness * it.speed_m_s).powi(2)).max(0.0));
                    let live = ramp(time_s, mute_s[0], mute_s[1]);
                    hit = (live * strength(Incidence { at_reflector, at_receiver }))
                        .max(near)
                        .max(LEAST_HIT);
                    // A ray turns nearer to the deeper station.
                    share = down / spreading;
                }
                let turn_m = [0, 1].map(|a| source_m[a] + (receiver_m[a] - source_m[a]) * share);
                let [x, y] = [0, 1]
                    .map(|axis| nodes.index_at(axis, turn_m[axis]) - window[axis].start as f64);
                ([x, if nodes.is_3d() { y } else { 0.0 }], hit * weight / area)
            };
            Vec::from_iter(levels.iter().map(hit_at))
        };
        for some in midpoints.0.chunks(HITS_AT_ONCE.div_ceil(nodes.shape[2])) {
            for hits in some.par_iter().map_init(|| None, hits).collect::<Vec<_>>() {
                hits.into_iter()
                    .zip(0..)
                    .for_each(|((at, amount), z)| share_out(&mut fold, at, z, amount));
            }
        }
        (window, fold)
    }
}

/// Adds `amount` to the nodes around a place that is given in nodes, as far as they are in the volume.
fn share_out(fold: &mut Volume, [x, y]: [f64; 2], z: usize, amount: f64) {
    let grid = fold.grid;
    let around = |axis: usize, at: f64| {
        let nodes = [at.floor(), at.floor() + 1.0].into_iter();
        let inside = nodes.filter(move |node| (0.0..grid.shape[axis] as f64).contains(node));
        inside.map(move |node| (node as usize, 1.0 - (node - at).abs()))
    };
    for (x, along_x) in around(0, x) {
        for (y, along_y) in around(1, y) {
            fold.values[grid.index([x, y, z])] += (amount * along_x * along_y) as f32;
        }
    }
}
