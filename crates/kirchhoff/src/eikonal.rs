//! First arrivals from a point in isotropic rock: |∇T| = s, by second-order fast marching (Sethian, 1996).
//!
//! The time is factored as T = r τ, where r is the distance from the source. The mean slowness τ
//! is smooth at the source, where T is a cone, so it is τ that is differenced, kept and
//! interpolated (Fomel, Luo and Zhao, 2009; Treister and Haber, 2016).

use crate::lattice::{clamped_index, shape_of};
use echolith_grid::{Point, Volume, Window, cells_of};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What the solver holds for each node, with the heap's share.
pub(crate) const BYTES_PER_NODE: usize = size_of::<Node>() + 2;
/// Nodes that are never reached surround the window, so that stencils need no test for edges.
const BORDER: usize = 2;

#[derive(Clone, Copy)]
struct Node {
    /// Infinite until it is final.
    time_s: f32,
    trial_s: f32,
    mean_slowness: f32,
    /// The node's slowness, or zero once no more updates are wanted.
    slowness: f32,
}

/// The first arrival's time over its distance, in a `window` that holds the source.
pub fn mean_slowness(slowness: &Volume, window: &Window, source_m: Point) -> Volume {
    let (solved, grid) =
        (FastMarching::solve(slowness, window, source_m), slowness.grid.part(window));
    Volume {
        grid,
        values: cells_of(&grid.whole()).map(|cell| solved.mean_slowness(cell)).collect(),
    }
}

pub(crate) struct FastMarching {
    nodes: Vec<Node>,
    strides: [usize; 3],
    border: [usize; 3],
    spacing_m: [f64; 3],
    /// The vector from the source to the first node of the border.
    corner_m: Point,
}

impl FastMarching {
    /// Solves within `window` of `slowness`, which holds the source.
    pub fn solve(slowness: &Volume, window: &Window, source_m: Point) -> Self {
        let grid = slowness.grid.part(window);
        let border = [BORDER, if slowness.grid.is_3d() { BORDER } else { 0 }, BORDER];
        let padded = [0, 1, 2].map(|axis| shape_of(window)[axis] + 2 * border[axis]);
        let never = f32::INFINITY;
        let outside = Node { time_s: never, trial_s: never, mean_slowness: 0.0, slowness: 0.0 };
        let mut this = Self {
            nodes: vec![outside; padded.iter().product()],
            strides: [padded[1] * padded[2], padded[2], 1],
            border,
            spacing_m: grid.spacing_m,
            corner_m: [0, 1, 2]
                .map(|a| grid.origin_m[a] - border[a] as f64 * grid.spacing_m[a] - source_m[a]),
        };
        for [x, y, _] in cells_of(&[0..grid.shape[0], 0..grid.shape[1], 0..1]) {
            let column = slowness.column(window[0].start + x, window[1].start + y);
            let first = this.index([x, y, 0]);
            for (node, &value) in this.nodes[first..].iter_mut().zip(&column[window[2].clone()]) {
                node.slowness = value;
            }
        }

        // Rays are straight as far as the nearest nodes.
        let mut front = BinaryHeap::new();
        let near = [0, 1, 2].map(|axis| {
            let nearest = clamped_index(&grid, axis, source_m[axis]).round() as usize;
            nearest.saturating_sub(1)..(nearest + 2).min(grid.shape[axis])
        });
        for cell in cells_of(&near) {
            let ray_m = [0, 1, 2].map(|axis| grid.position_m(axis, cell[axis]) - source_m[axis]);
            let at =
                |part: f64| value_at(slowness, [0, 1, 2].map(|a| source_m[a] + part * ray_m[a]));
            let index = this.index(cell);
            this.nodes[index].slowness = 0.0;
            front.push(this.propose(
                index,
                (at(0.0) + 4.0 * at(0.5) + at(1.0)) / 6.0,
                length(ray_m),
            ));
        }
        match slowness.grid.is_3d() {
            true => this.march(front, [0, 1, 2]),
            false => this.march(front, [0, 2]),
        }
        this
    }

    /// The time to a cell of the window over its distance.
    pub fn mean_slowness(&self, cell: [usize; 3]) -> f32 {
        self.nodes[self.index(cell)].mean_slowness
    }

    fn index(&self, cell: [usize; 3]) -> usize {
        (0..3).map(|axis| (cell[axis] + self.border[axis]) * self.strides[axis]).sum()
    }

    /// Returns the node's entry for the heap: the bits of positive floats sort as they do.
    fn propose(&mut self, index: usize, mean_slowness: f64, distance_m: f64) -> Reverse<u64> {
        let node = &mut self.nodes[index];
        node.mean_slowness = mean_slowness as f32;
        node.trial_s = (mean_slowness * distance_m) as f32;
        Reverse(u64::from(node.trial_s.to_bits()) << 32 | index as u64)
    }

    fn march<const AXES: usize>(
        &mut self,
        mut front: BinaryHeap<Reverse<u64>>,
        axes: [usize; AXES],
    ) {
        let [plane, row, _] = self.strides.map(|stride| stride as u32);
        let per_m = self.spacing_m.map(f64::recip);
        while let Some(Reverse(entry)) = front.pop() {
            let (index, time_s) = (entry as u32, f32::from_bits((entry >> 32) as u32));
            let node = &mut self.nodes[index as usize];
            if node.trial_s != time_s || node.time_s.is_finite() {
                continue;
            }
            (node.time_s, node.slowness) = (time_s, 0.0);
            let cell = [index / plane, index % plane / row, index % row];
            let ray_m =
                [0, 1, 2].map(|a| self.corner_m[a] + f64::from(cell[a]) * self.spacing_m[a]);
            for axis in axes {
                for side in [-1, 1] {
                    let next =
                        (index as usize).wrapping_add_signed(side * self.strides[axis] as isize);
                    if self.nodes[next].slowness > 0.0 {
                        let mut ray_m = ray_m;
                        ray_m[axis] += side as f64 * self.spacing_m[axis];
                        let distance_m = length(ray_m);
                        let mean_slowness = self.update(next, ray_m, distance_m, axes, &per_m);
                        front.push(self.propose(next, mean_slowness, distance_m));
                    }
                }
            }
        }
    }

    /// The mean slowness at a node that has a final neighbour.
    #[inline(always)]
    fn update<const AXES: usize>(
        &self,
        index: usize,
        ray_m: Point,
        distance_m: f64,
        axes: [usize; AXES],
        per_m: &[f64; 3],
    ) -> f64 {
        let per_distance = distance_m.recip();
        let mut slopes = [Slope::default(); AXES];
        for (slope, axis) in slopes.iter_mut().zip(axes) {
            let stride = self.strides[axis];
            let (before, after) = (&self.nodes[index - stride], &self.nodes[index + stride]);
            let (near, far, sign) = match before.time_s < after.time_s {
                true => (before, &self.nodes[index - 2 * stride], 1.0),
                false => (after, &self.nodes[index + 2 * stride], -1.0),
            };
            let (cosine, cells) = (sign * ray_m[axis] * per_distance, distance_m * per_m[axis]);
            let [near_mean, far_mean] = [near, far].map(|node| f64::from(node.mean_slowness));
            *slope = if near.time_s.is_infinite() {
                // Level with a source that lies between nodes, only the cone has a slope.
                let is_level = ray_m[axis].abs() * per_m[axis] < 0.51;
                Slope { gain: if is_level { cosine.abs() } else { 0.0 }, ..Slope::default() }
            } else if far.time_s < near.time_s {
                let bias = cells * (2.0 * near_mean - 0.5 * far_mean);
                Slope { gain: cosine + 1.5 * cells, bias, from_s: near.time_s }
            } else {
                Slope { gain: cosine + cells, bias: cells * near_mean, from_s: near.time_s }
            };
        }
        let slowness = f64::from(self.nodes[index].slowness);
        // While the wave would have to run towards a neighbour, leave the latest one out.
        for _ in 0..AXES {
            let (mut a, mut b, mut c) = (0.0, 0.0, -slowness * slowness);
            for Slope { gain, bias, .. } in slopes {
                (a, b, c) = (a + gain * gain, b + gain * bias, c + bias * bias);
            }
            let mean = (b + (b * b - a * c).sqrt()) / a;
            if mean > 0.0 && slopes.iter().all(|slope| slope.gain * mean >= slope.bias) {
                return mean;
            }
            let latest = slopes.iter_mut().max_by(|a, b| a.from_s.total_cmp(&b.from_s));
            *latest.expect("there are axes") = Slope::default();
        }
        // Only beside an extreme contrast: step straight from a neighbour.
        let steps = axes.into_iter().map(|axis| {
            let stride = self.strides[axis];
            let from_s = self.nodes[index - stride].time_s.min(self.nodes[index + stride].time_s);
            f64::from(from_s) + slowness * self.spacing_m[axis]
        });
        steps.fold(f64::INFINITY, f64::min) * per_distance
    }
}

/// The time's derivative away from a final neighbour, as `gain` τ − `bias`.
#[derive(Clone, Copy, Default)]
struct Slope {
    gain: f64,
    bias: f64,
    from_s: f32,
}

pub(crate) fn length([x, y, z]: Point) -> f64 {
    (x * x + y * y + z * z).sqrt()
}

/// The value at a point, by linear interpolation.
pub(crate) fn value_at(volume: &Volume, point: Point) -> f64 {
    let grid = &volume.grid;
    let at = [0, 1, 2].map(|axis| clamped_index(grid, axis, point[axis]));
    let around = at.map(|at| at as usize..at.ceil() as usize + 1);
    let terms = cells_of(&around).map(|cell| {
        let weight: f64 = (0..3).map(|axis| 1.0 - (at[axis] - cell[axis] as f64).abs()).product();
        weight * f64::from(volume.values[grid.index(cell)])
    });
    terms.sum()
}
