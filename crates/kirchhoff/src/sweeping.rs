//! First arrivals from a point in anisotropic rock, by fast sweeping (Zhao, 2005).
//!
//! A ray is not normal to its front there, so nodes cannot be finished in the order of their times.
//! The time is factored as T = T₀ τ, where T₀ is exact for the rock at the source. First-order sweeps
//! run until nothing changes, and then a few of second order follow the rays that those found.

use crate::eikonal::{length, value_at};
use crate::lattice::{clamped_index, shape_of};
use echolith_grid::{Point, Volume, Window, cells_of};
use echolith_imaging::Rock;
use std::f32::consts::FRAC_PI_2;

pub(crate) const BYTES_PER_NODE: usize = size_of::<Node>();

/// A node's neighbours are solved again if its time falls by more than this share.
const TOLERANCE: f32 = 1e-4;
/// A round has a sweep in each direction. Each turn of a ray may take one more.
const MOST_ROUNDS: usize = 20;
const SECOND_ORDER_ROUNDS: usize = 2;
const MOST_ITERATIONS: usize = 16;

type Vector = [f32; 3];

#[derive(Clone, Copy)]
struct Node {
    /// τ, which is infinite until the node is reached, and T₀.
    ratio: f32,
    uniform_s: f32,
    /// The gradients of T₀ and of T.
    uniform_slowness: Vector,
    slowness: Vector,
    /// The sign of the ray along each axis.
    ray: [i8; 3],
    is_stale: bool,
    is_fixed: bool,
}

pub(crate) struct FastSweeping<'a> {
    slowness: &'a Volume,
    rocks: &'a [Rock],
    window: Window,
    shape: [usize; 3],
    source_m: Point,
    nodes: Vec<Node>,
}

impl<'a> FastSweeping<'a> {
    /// Solves within `window` of `slowness`, which holds the source. That is the slowness along the
    /// axis, and `rocks` has its grid.
    pub fn solve(
        slowness: &'a Volume,
        rocks: &'a [Rock],
        window: &Window,
        source_m: Point,
    ) -> Self {
        let (grid, shape) = (slowness.grid.part(window), shape_of(window));
        let at_source = value_at(slowness, source_m);
        let front = Front::new(rocks[slowness.grid.index(slowness.grid.nearest(source_m))]);
        let nearest = [0, 1, 2].map(|a| clamped_index(&grid, a, source_m[a]).round() as usize);
        let node = |cell: [usize; 3]| {
            let ray_m = [0, 1, 2].map(|a| grid.position_m(a, cell[a]) - source_m[a]);
            let uniform = front.slowness(ray_m.map(|m| m as f32)).map(|it| it * at_source as f32);
            let cells_away = (0..3).map(|a| cell[a].abs_diff(nearest[a])).max().unwrap_or(0);
            // Rays are straight as far as the nearest nodes.
            let at =
                |part: f64| value_at(slowness, [0, 1, 2].map(|a| source_m[a] + part * ray_m[a]));
            let straight = || ((at_source + 4.0 * at(0.5) + at(1.0)) / (6.0 * at_source)) as f32;
            Node {
                ratio: if cells_away <= 1 { straight() } else { f32::INFINITY },
                uniform_s: dot(uniform, ray_m.map(|m| m as f32)),
                uniform_slowness: uniform,
                slowness: uniform,
                ray: [0; 3],
                is_stale: cells_away == 2,
                is_fixed: cells_away <= 1,
            }
        };
        let mut nodes = Vec::with_capacity(grid.cells());
        nodes.extend(cells_of(&grid.whole()).map(node));
        let mut this = Self { slowness, rocks, window: window.clone(), shape, source_m, nodes };
        let directions = [[1, 1, 1], [-1, 1, 1], [1, -1, 1], [-1, -1, 1]];
        let directions = directions[..if grid.is_3d() { 4 } else { 2 }].iter();
        let round = directions.clone().copied().chain(directions.map(|&[x, y, _]| [x, y, -1]));
        for direction in std::iter::repeat_n(round.clone(), MOST_ROUNDS).flatten() {
            if !this.sweep::<false>(direction) {
                break;
            }
        }
        for direction in std::iter::repeat_n(round, SECOND_ORDER_ROUNDS).flatten() {
            this.sweep::<true>(direction);
        }
        this
    }

    /// The time to a cell of the window over its distance.
    pub fn mean_slowness(&self, cell: [usize; 3]) -> f32 {
        let (grid, node) = (self.slowness.grid.part(&self.window), &self.nodes[self.index(cell)]);
        match length([0, 1, 2].map(|a| grid.position_m(a, cell[a]) - self.source_m[a])) as f32 {
            ..1e-3 => value_at(self.slowness, self.source_m) as f32,
            distance_m => node.ratio * node.uniform_s / distance_m,
        }
    }

    fn index(&self, [x, y, z]: [usize; 3]) -> usize {
        (x * self.shape[1] + y) * self.shape[2] + z
    }

    /// The node `by` cells along an axis, if the window has it.
    fn beside(&self, mut cell: [usize; 3], axis: usize, by: i8) -> Option<usize> {
        cell[axis] = cell[axis].wrapping_add_signed(by.into());
        (cell[axis] < self.shape[axis]).then(|| self.index(cell))
    }

    /// Returns whether it solved any node.
    fn sweep<const SECOND_ORDER: bool>(&mut self, direction: [i8; 3]) -> bool {
        let (shape, mut solved) = (self.shape, false);
        let along = |a: usize| {
            (0..shape[a]).map(move |i| if direction[a] > 0 { i } else { shape[a] - 1 - i })
        };
        for (x, y) in along(0).flat_map(|x| along(1).map(move |y| (x, y))) {
            for cell in along(2).map(|z| [x, y, z]) {
                let index = self.index(cell);
                let old = &mut self.nodes[index];
                let is_due = match SECOND_ORDER {
                    true => (0..3).all(|a| old.ray[a] != -direction[a]),
                    false => std::mem::take(&mut old.is_stale),
                };
                if !is_due || old.is_fixed {
                    continue;
                }
                let old_ratio = old.ratio;
                let Some(new) = self.solved::<SECOND_ORDER>(cell) else { continue };
                solved = true;
                if SECOND_ORDER || new.ratio < old_ratio {
                    self.nodes[index] = new;
                }
                if !SECOND_ORDER && new.ratio < old_ratio * (1.0 - TOLERANCE) {
                    for (axis, by) in (0..3).flat_map(|axis| [(axis, -1), (axis, 1)]) {
                        self.beside(cell, axis, by).inspect(|&it| self.nodes[it].is_stale = true);
                    }
                }
            }
        }
        solved
    }

    /// The node with the time that its neighbours give it, by Newton's method on v·∇T = 1.
    fn solved<const SECOND_ORDER: bool>(&self, cell: [usize; 3]) -> Option<Node> {
        let grid = &self.slowness.grid;
        let in_model = grid.index([0, 1, 2].map(|a| self.window[a].start + cell[a]));
        let (rock, own) = (&self.rocks[in_model], self.slowness.values[in_model]);
        let mut node = self.nodes[self.index(cell)];
        // For each axis and each sign of the ray, the slope of T as gain τ − bias.
        let mut slopes = [[None; 2]; 3];
        for (&axis, sign) in grid.axes().iter().flat_map(|axis| [(axis, -1), (axis, 1)]) {
            let reached = |by: i8| {
                Some(&self.nodes[self.beside(cell, axis, -by * sign)?])
                    .filter(|it| it.ratio.is_finite())
            };
            let Some(near) = reached(1) else { continue };
            let (step_m, far) = (
                grid.spacing_m[axis] as f32,
                (SECOND_ORDER && near.ray[axis] == sign).then(|| reached(2)),
            );
            let [own_weight, others] = match far.flatten() {
                Some(far) => [1.5, 2.0 * near.ratio - 0.5 * far.ratio],
                None => [1.0, near.ratio],
            };
            let per_m = f32::from(sign) * node.uniform_s / step_m;
            let gain = node.uniform_slowness[axis] + own_weight * per_m;
            if gain * per_m > 0.0 {
                slopes[axis][usize::from(sign > 0)] = Some([gain, others * per_m]);
            }
            if self.nodes[self.index(cell)].ratio.is_infinite() {
                // No rock is slower than this, so Newton's method starts above its root.
                let late = (near.ratio * near.uniform_s + 1.3 * own * step_m) / node.uniform_s;
                if late < node.ratio {
                    (node.ratio, node.slowness) = (late, near.slowness);
                }
            }
        }

        let (start, mut ray) = (node, rock.group_velocity(node.slowness));
        for _ in 0..MOST_ITERATIONS {
            // Along each axis, the ray changes sign at about this slope. The neighbour whose slope
            // lies furthest on its own side of that is upwind; if neither is, the ray is level.
            let (size, mut upwind) = (dot(ray, node.slowness), [[0.0; 2]; 3]);
            for &axis in grid.axes() {
                let curvature = 1.0 + 2.0 * rock.epsilon * (1.0 - rock.axis[axis].powi(2));
                let level = node.slowness[axis] - ray[axis] * size / curvature;
                let mut most = 0.0;
                (upwind[axis], node.ray[axis]) = ([0.0, -level], 0);
                for (slope, sign) in slopes[axis].into_iter().zip([-1, 1]) {
                    let Some([gain, bias]) = slope else { continue };
                    let beyond = f32::from(sign) * (gain * node.ratio - bias - level);
                    if beyond > most {
                        (most, upwind[axis], node.ray[axis]) = (beyond, [gain, bias], sign);
                    }
                }
            }
            ray = rock.group_velocity(upwind.map(|[gain, bias]| gain * node.ratio - bias));
            // A step would overshoot while the ray disagrees with that choice.
            let disagrees = |a: usize| ray[a].abs() > 0.1 && f32::from(node.ray[a]) * ray[a] <= 0.0;
            if node.ray != [0; 3] && (0..3).any(disagrees) {
                node.slowness = upwind.map(|[gain, bias]| gain * node.ratio - bias);
                continue;
            }
            let [gain, bias] = [0, 1].map(|part| dot(ray, upwind.map(|it| it[part])));
            // With no neighbour upwind, the time so far is too early.
            let ratio = if gain > 0.0 { (own + bias) / gain } else { node.ratio * 1.02 };
            let is_settled = (ratio - node.ratio).abs() < 0.1 * TOLERANCE * ratio;
            (node.ratio, node.slowness) = (ratio, upwind.map(|[gain, bias]| gain * ratio - bias));
            if is_settled {
                return Some(node);
            }
        }
        start.ratio.is_finite().then_some(start)
    }
}

fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The wavefront of a point in uniform rock whose speed along the axis is 1.
struct Front {
    axis: Vector,
    /// By rising angle from the axis: a ray's squared sine, and its slowness along the axis and across.
    rays: Vec<Vector>,
}

impl Front {
    const RAYS: u16 = 512;

    fn new(rock: Rock) -> Self {
        let size = dot(rock.axis, rock.axis).sqrt();
        let upright = Rock { axis: [0.0, 0.0, size], ..rock };
        let ray = |index: u16| {
            let (across, along) = (FRAC_PI_2 * f32::from(index) / f32::from(Self::RAYS)).sin_cos();
            let ray = upright.group_velocity([across, 0.0, along]);
            let speed = dot(ray, [across, 0.0, along]);
            [ray[0] * ray[0] / dot(ray, ray), along / speed, across / speed]
        };
        let axis = if size > 1e-3 { rock.axis.map(|it| it / size) } else { [0.0, 0.0, 1.0] };
        Self { axis, rays: (0..=Self::RAYS).map(ray).collect() }
    }

    /// The gradient of the time at the end of `ray_m`.
    fn slowness(&self, ray_m: Vector) -> Vector {
        let along_m = dot(ray_m, self.axis);
        let across_m = [0, 1, 2].map(|a| ray_m[a] - along_m * self.axis[a]);
        let aside_m = dot(across_m, across_m).sqrt().max(1e-9);
        let sine = aside_m / aside_m.hypot(along_m);
        let after =
            self.rays.partition_point(|ray| ray[0] < sine * sine).clamp(1, self.rays.len() - 1);
        let [a, b] = [self.rays[after - 1], self.rays[after]];
        let share = ((sine - a[0].sqrt()) / (b[0].sqrt() - a[0].sqrt()).max(1e-9)).clamp(0.0, 1.0);
        let [along, across] = [1, 2].map(|part| a[part] + share * (b[part] - a[part]));
        [0, 1, 2].map(|a| along * along_m.signum() * self.axis[a] + across * across_m[a] / aside_m)
    }
}
