//! One trace's time, weight and level on the nodes around a tile.
//!
//! These are plain loops, which the compiler vectorises for the instruction set that they are
//! inlined into.

use crate::lattice::shape_of;
use crate::weights::{Ray, most};
use crate::{Operator, Rays, Station, Trace, Weights};
use echolith_grid::{Point, Window, cells_of};
use echolith_simd::MOST_LANES;

/// Arrays are in C order over `window`. They are longer than that, so that whole vectors can be
/// loaded anywhere in it, and what lies outside the part last filled is stale.
pub struct Nodes {
    pub window: Window,
    /// Where in a copy of the trace each node's time lies.
    pub samples: Vec<f32>,
    pub weights: Vec<f32>,
    pub levels: Vec<f32>,
    /// The traveltimes from the source and from the receiver.
    times: [StationTimes; 2],
    /// The depth of each node in a column, or its one-way vertical time.
    verticals: Vec<f32>,
    /// What makes a vertical difference in time a slowness.
    per_vertical_m: Vec<f32>,
}

struct StationTimes {
    values_s: Vec<f32>,
    /// The station and the part that they hold; the next trace often has the same.
    of: Option<(Point, Window)>,
}

impl Nodes {
    pub fn new(operator: &Operator, window: Window) -> Self {
        let grid = &operator.lattice().grid;
        let zeros = vec![0.0; shape_of(&window).iter().product::<usize>() + 2 * MOST_LANES];
        let mut per_vertical_m = vec![0.5 / grid.spacing_m[2] as f32; zeros.len()];
        let mut verticals: Vec<f32> =
            window[2].clone().map(|z| grid.position_m(2, z) as f32).collect();
        if let Some(rms) = operator.rms() {
            verticals.iter_mut().for_each(|two_way_s| *two_way_s /= 2.0);
            for (factor, node) in per_vertical_m.iter_mut().zip(cells_of(&window)) {
                *factor *= 2.0 / rms.values[grid.index(node)];
            }
        }
        Self {
            window,
            times: [(); 2].map(|()| StationTimes { values_s: zeros.clone(), of: None }),
            samples: zeros.clone(),
            weights: zeros.clone(),
            levels: zeros,
            verticals,
            per_vertical_m,
        }
    }

    /// Where the column at `x` and `y` of the lattice starts.
    #[inline(always)]
    pub fn column(&self, x: usize, y: usize) -> usize {
        let [xs, ys, zs] = &self.window;
        ((x - xs.start) * ys.len() + y - ys.start) * zs.len()
    }

    /// Fills `part`, which has all the window's depths. Weights and levels leave out its faces.
    #[inline(always)]
    pub fn fill(&mut self, operator: &Operator, trace: &Trace, part: &Window) {
        for (which, station) in [&trace.source, &trace.receiver].into_iter().enumerate() {
            let wanted = Some((station.position_m, part.clone()));
            if self.times[which].of != wanted {
                self.fill_times(operator, which, station, part);
                self.times[which].of = wanted;
            }
        }
        let [xs, ys, zs] = part;
        let all = self.column(xs.start, ys.start)..self.column(xs.end - 1, ys.end);
        let [from_source, from_receiver] = &self.times;
        let both =
            from_source.values_s[all.clone()].iter().zip(&from_receiver.values_s[all.clone()]);
        let (at_zero, per_s) = (trace.sample_at_zero, trace.samples_per_s);
        for (sample, (down_s, up_s)) in self.samples[all].iter_mut().zip(both) {
            *sample = at_zero + (down_s + up_s) * per_s;
        }
        let Some(weights) = operator.weights() else { return };
        if operator.lattice().grid.is_3d() {
            for x in xs.start + 1..xs.end - 1 {
                let first = self.column(x, ys.start + 1);
                self.weigh::<true>(operator, weights, trace, first, (ys.len() - 2) * zs.len());
            }
        } else {
            let first = self.column(xs.start + 1, 0);
            self.weigh::<false>(operator, weights, trace, first, (xs.len() - 2) * zs.len());
        }
    }

    #[inline(always)]
    fn fill_times(&mut self, operator: &Operator, which: usize, station: &Station, part: &Window) {
        let grid = &operator.lattice().grid;
        let [xs, ys, zs] = part;
        for x in xs.clone() {
            for y in ys.clone() {
                let x_m = grid.position_m(0, x) - station.position_m[0];
                let y_m = grid.position_m(1, y) - station.position_m[1];
                let flat_m2 = (x_m * x_m + y_m * y_m) as f32;
                let first = self.column(x, y);
                let times = &mut self.times[which].values_s[first..][..zs.len()];
                match (&station.rays, operator.rms()) {
                    (Rays::Tabled(tables), _) => {
                        times.fill(0.0);
                        for (table, share) in tables {
                            for (sum, slowness) in
                                times.iter_mut().zip(&table.column(x, y)[zs.clone()])
                            {
                                *sum += share * slowness;
                            }
                        }
                        let station_m = station.position_m[2] as f32;
                        for (time, depth_m) in times.iter_mut().zip(&self.verticals) {
                            *time *=
                                (flat_m2 + (depth_m - station_m) * (depth_m - station_m)).sqrt();
                        }
                    }
                    (&Rays::Straight { below_datum_s, rms_above_m_s }, Some(rms)) => {
                        let column = self.verticals.iter().zip(&rms.column(x, y)[zs.clone()]);
                        for (time, (vertical_s, rms_m_s)) in times.iter_mut().zip(column) {
                            // The RMS velocity without what lies above the station.
                            let (down_s, whole) = (vertical_s - below_datum_s, rms_m_s * rms_m_s);
                            let above =
                                below_datum_s / most(down_s, below_datum_s.abs() / 4.0 + 1e-6);
                            let squared = most(
                                whole + (whole - rms_above_m_s * rms_above_m_s) * above,
                                whole / 4.0,
                            );
                            *time = flat_m2 / squared;
                        }
                        let downs_s = self.verticals.iter().map(|it| it - below_datum_s);
                        let pairs = times.iter_mut().zip(downs_s);
                        match operator.eta() {
                            None => pairs.for_each(|(time, down_s)| {
                                *time = (down_s * down_s + *time).sqrt()
                            }),
                            Some(eta) => {
                                for ((time, down_s), &eta) in
                                    pairs.zip(&eta.column(x, y)[zs.clone()])
                                {
                                    *time = anelliptic_time_s(down_s * down_s, *time, eta);
                                }
                            }
                        }
                    }
                    (Rays::Straight { .. }, None) => {
                        unreachable!("the station is another operator's")
                    }
                }
            }
        }
    }

    /// Weighs `count` nodes from `first`, with slownesses from centred differences.
    #[inline(always)]
    fn weigh<const IS_3D: bool>(
        &mut self,
        operator: &Operator,
        weights: &Weights,
        trace: &Trace,
        first: usize,
        count: usize,
    ) {
        let [_, rows, depths] = shape_of(&self.window);
        let strides = [rows * depths, if IS_3D { depths } else { 0 }, 1];
        let [per_x_m, per_y_m, _] =
            operator.lattice().grid.spacing_m.map(|step| (0.5 / step) as f32);
        let weights = *weights;
        let [from_source, from_receiver] = &self.times;
        // Results go through local blocks, which the compiler knows that nothing else overlaps.
        for first in (first..first + count).step_by(MOST_LANES) {
            let per_m =
                [[per_x_m; MOST_LANES], [per_y_m; MOST_LANES], *block(&self.per_vertical_m, first)];
            let source = Stencil::new(&from_source.values_s, first, strides);
            let receiver = Stencil::new(&from_receiver.values_s, first, strides);
            let (mut shares, mut levels) = ([0.0; MOST_LANES], [0.0; MOST_LANES]);
            for lane in 0..MOST_LANES {
                (shares[lane], levels[lane]) = weights.at::<IS_3D>(
                    source.ray::<IS_3D>(lane, &per_m, trace.source.velocity_m_s),
                    receiver.ray::<IS_3D>(lane, &per_m, trace.receiver.velocity_m_s),
                );
            }
            self.weights[first..][..MOST_LANES].copy_from_slice(&shares);
            self.levels[first..][..MOST_LANES].copy_from_slice(&levels);
        }
    }
}

/// The one-way time, from the two squares that a hyperbola adds (Fomel, Geophysical Prospecting 52,
/// 2004). It holds out to any angle.
#[inline(always)]
fn anelliptic_time_s(down_s2: f32, aside_s2: f32, eta: f32) -> f32 {
    let aside_s2 = aside_s2 / (1.0 + 2.0 * eta);
    let ellipse = down_s2 + aside_s2;
    let root = (ellipse * ellipse + 16.0 * eta * (1.0 + eta) * down_s2 * aside_s2).sqrt();
    (((3.0 + 4.0 * eta) * ellipse + root) / (4.0 * (1.0 + eta))).sqrt()
}

type Block = [f32; MOST_LANES];

#[inline(always)]
fn block(values: &[f32], first: usize) -> &Block {
    values[first..].first_chunk().expect("the arrays have room for a last block")
}

/// The times at a block of nodes, and at their neighbours along each axis.
struct Stencil<'a> {
    here: &'a Block,
    before: [&'a Block; 3],
    after: [&'a Block; 3],
}

impl<'a> Stencil<'a> {
    #[inline(always)]
    fn new(times: &'a [f32], first: usize, [x, y, z]: [usize; 3]) -> Self {
        Self {
            here: block(times, first),
            before: [block(times, first - x), block(times, first - y), block(times, first - z)],
            after: [block(times, first + x), block(times, first + y), block(times, first + z)],
        }
    }

    #[inline(always)]
    fn ray<const IS_3D: bool>(&self, lane: usize, per_m: &[Block; 3], station_m_s: f32) -> Ray {
        let along = |a: usize| (self.after[a][lane] - self.before[a][lane]) * per_m[a][lane];
        let slowness = [along(0), if IS_3D { along(1) } else { 0.0 }, along(2)];
        Ray { time_s: self.here[lane], slowness, station_m_s }
    }
}
