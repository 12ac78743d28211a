//! Pairs of rays from a reflector up to the stations, in a smoothed model.
//!
//! Rays follow the anisotropy's group velocity, but are bent only by the velocity. They say where an
//! error lies, and not whether there is one, so that approximation leaves a flat gather as it is.

use echolith_grid::{Grid, Interpolation, Point, Regrid, Volume};
use echolith_imaging::{Error, Model, Rock};

const MOST_STEPS: usize = 4000;
/// The sine of the widest angle from the normal at which a ray leaves a reflector.
const WIDEST_SINE: f64 = 0.85;
const MOST_TRIES: usize = 5;

pub struct RayModel {
    grid: Grid,
    /// At each node: the gradient of the velocity's logarithm, and the velocity.
    nodes: Vec<[f32; 4]>,
    rocks: Option<Vec<Rock>>,
    stations_m: f64,
    step_m: f64,
}

/// A point on a reflector, its upward normal, and a unit vector along it.
pub struct Reflection {
    pub at_m: Point,
    pub normal: Point,
    pub along: Point,
}

#[derive(Default)]
pub struct RayPair {
    /// The middle of each step of either ray, and its time.
    pub steps: Vec<(Point, f64)>,
    /// How much later the reflection is for each metre that the reflector sinks.
    pub s_per_m: f64,
    offset_m: f64,
}

fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn plus(a: Point, by: f64, b: Point) -> Point {
    [0, 1, 2].map(|axis| a[axis] + by * b[axis])
}

/// The nodes of `grid` around a point, with their weights. Beyond its edges, it goes on.
#[inline]
pub fn corners(grid: &Grid, at_m: Point, mut visit: impl FnMut(usize, f32)) {
    let [xs, ys, zs] = [0, 1, 2].map(|axis| {
        let place = grid.index_at(axis, at_m[axis]).clamp(0.0, (grid.shape[axis] - 1) as f64);
        let (first, beyond) = (place as usize, (place - (place as usize) as f64) as f32);
        [(first, 1.0 - beyond), (first + 1, beyond)].into_iter().filter(|it| it.1 > 0.0)
    });
    for (x, in_x) in xs {
        for (y, in_y) in ys.clone() {
            zs.clone().for_each(|(z, in_z)| visit(grid.index([x, y, z]), in_x * in_y * in_z));
        }
    }
}

impl RayModel {
    /// The model on `grid`, smoothed over `radius_m`. Rays take steps of its depth step.
    pub fn new(model: &Model, grid: Grid, radius_m: f64, stations_m: f64) -> Result<Self, Error> {
        let mut slowness: Volume = Regrid::new(model.velocity.grid, grid, Interpolation::Average)
            .apply(&model.velocity.values, f32::recip);
        slowness.smooth(radius_m);
        let node = |index: usize| {
            let at_m = grid.point_m(index);
            let slope = |axis: usize| {
                let [before, after] = [-1.0, 1.0].map(|by| {
                    let mut other_m = at_m;
                    other_m[axis] += by * grid.spacing_m[axis];
                    slowness.at(other_m)
                });
                ((before / after).ln() / (2.0 * grid.spacing_m[axis])) as f32
            };
            [slope(0), slope(1), slope(2), slowness.values[index].recip()]
        };
        let (nodes, rocks) = ((0..grid.cells()).map(node).collect(), model.rocks_on(grid)?);
        Ok(Self { grid, nodes, rocks, stations_m, step_m: grid.spacing_m[2] })
    }

    /// For a wave with this `normal`: its slowness, its ray's velocity, and the gradient that bends it.
    fn wave(&self, at_m: Point, normal: Point) -> [Point; 3] {
        let mut node = [0.0; 4];
        corners(&self.grid, at_m, |index, weight| {
            node = std::array::from_fn(|part| node[part] + weight * self.nodes[index][part]);
        });
        let unit = plus([0.0; 3], dot(normal, normal).sqrt().recip(), normal);
        let ray = self.rocks.as_ref().map_or(unit, |rocks| {
            let rock = rocks[self.grid.index(self.grid.nearest(at_m))];
            rock.group_velocity(unit.map(|it| it as f32)).map(f64::from)
        });
        let ray = ray.map(|it| it * f64::from(node[3]));
        [plus([0.0; 3], dot(unit, ray).recip(), unit), ray, [0, 1, 2].map(|axis| node[axis].into())]
    }

    pub fn velocity_m_s(&self, at_m: Point) -> f64 {
        let [slowness, ..] = self.wave(at_m, [0.0, 0.0, 1.0]);
        slowness[2].recip()
    }

    /// Returns where the ray reaches the stations' depth; None if it turns first.
    fn trace(
        &self,
        mut at_m: Point,
        mut normal: Point,
        steps: &mut Vec<(Point, f64)>,
    ) -> Option<Point> {
        for _ in 0..MOST_STEPS {
            let [slowness, ray, bend] = self.wave(at_m, normal);
            let step_s = self.step_m / dot(ray, ray).sqrt();
            let middle_m = plus(at_m, step_s / 2.0, ray);
            let [_, ray, bend] = self.wave(middle_m, plus(slowness, -step_s / 2.0, bend));
            let left_s = Some((self.stations_m - at_m[2]) / ray[2]).filter(|_| ray[2] < 0.0)?;
            steps.push((middle_m, step_s.min(left_s)));
            if left_s <= step_s {
                return Some(plus(at_m, left_s, ray));
            }
            (at_m, normal) = (plus(at_m, step_s, ray), plus(slowness, -step_s, bend));
        }
        None
    }

    /// The rays whose slowness along the reflector is `sine` over the velocity, either way.
    fn pair(&self, reflection: &Reflection, sine: f64, pair: &mut RayPair) -> Option<()> {
        let Reflection { at_m, normal, along } = *reflection;
        let wanted = sine / self.velocity_m_s(at_m);
        let mut end_of = |side: f64| {
            // In anisotropic rock, Snell's law leaves the two at different angles.
            let (mut own, mut slowness) = (sine, [0.0; 3]);
            for _ in 0..if self.rocks.is_some() { 4 } else { 1 } {
                let direction =
                    plus(plus([0.0; 3], side * own, along), (1.0 - own * own).sqrt(), normal);
                slowness = self.wave(at_m, direction)[0];
                own = (wanted / dot(slowness, slowness).sqrt()).min(0.99);
            }
            pair.s_per_m -= slowness[2];
            self.trace(at_m, slowness, &mut pair.steps)
        };
        let [source_m, receiver_m] = [end_of(-1.0)?, end_of(1.0)?];
        pair.offset_m = echolith_grid::offset_m(source_m, receiver_m);
        Some(())
    }

    /// Finds the rays that reach the stations `offset_m` apart. `tangent_per_m` is a guess at the
    /// tangent of their angle over the offset, and is improved for the next.
    pub fn aim(
        &self,
        reflection: &Reflection,
        offset_m: f64,
        tangent_per_m: &mut f64,
    ) -> Option<RayPair> {
        let slack_m = 0.04 * offset_m + 0.25 * self.step_m;
        // The offset grows about as the tangent does.
        let (mut tangent, mut last) = (offset_m * *tangent_per_m, [0.0; 2]);
        for _ in 0..MOST_TRIES {
            let (mut pair, sine) = (RayPair::default(), tangent / tangent.hypot(1.0));
            if sine > WIDEST_SINE || self.pair(reflection, sine, &mut pair).is_none() {
                tangent = tangent.midpoint(last[0]);
                continue;
            } else if (pair.offset_m - offset_m).abs() <= slack_m {
                *tangent_per_m =
                    if pair.offset_m > slack_m { tangent / pair.offset_m } else { *tangent_per_m };
                return Some(pair);
            }
            let slope = Some((tangent - last[0]) / (pair.offset_m - last[1]))
                .filter(|it| it.is_finite())?;
            last = [tangent, pair.offset_m];
            tangent =
                (tangent + slope * (offset_m - pair.offset_m)).clamp(0.3 * tangent, 3.0 * tangent);
        }
        None
    }
}
