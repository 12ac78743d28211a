//! Exact traveltimes, and records made from them.

use crate::{DELAY_S, PEAK_HZ};
use echolith_grid::{Gather, Grid, Point, Traces, Volume};
use std::f64::consts::{FRAC_PI_4, PI, TAU};
use std::sync::LazyLock;

pub const INTERVAL_S: f64 = 0.004;

pub fn dot(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

pub fn distance_m(a: Point, b: Point) -> f64 {
    let between = [0, 1, 2].map(|axis| a[axis] - b[axis]);
    dot(between, between).sqrt()
}

/// Velocity that is linear in position.
#[derive(Clone, Copy)]
pub struct Medium {
    pub at_origin_m_s: f64,
    pub gradient: Point,
}

pub const UNIFORM: Medium = Medium { at_origin_m_s: 2000.0, gradient: [0.0; 3] };

impl Medium {
    pub fn velocity(self, at: Point) -> f64 {
        self.at_origin_m_s + dot(self.gradient, at)
    }

    pub fn on(self, grid: Grid) -> Volume {
        Volume::from_fn(grid, |at| self.velocity(at) as f32)
    }

    /// Along an arc of a circle.
    pub fn time_s(self, from: Point, to: Point) -> f64 {
        let straight_s = distance_m(from, to) / (self.velocity(from) * self.velocity(to)).sqrt();
        let gradient = dot(self.gradient, self.gradient).sqrt().max(1e-9);
        2.0 / gradient * (gradient * straight_s / 2.0).asinh()
    }
}

/// The wave of a Ricker wavelet in the uniform medium, `after_s` after it has gone `distance_m`.
pub fn wave(is_3d: bool, distance_m: f64, after_s: f64) -> f64 {
    const STEP_S: f64 = 2e-4;
    /// The far field of a line source: the wavelet's spectrum over √(8πiω).
    static FROM_LINE: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let at = |time_s: f64| {
            let terms = (1..200).map(|bin| {
                let (hz, step_hz) = (0.5 * f64::from(bin), 0.5);
                let squared = (hz / PEAK_HZ).powi(2);
                let spectrum = 2.0 / PI.sqrt() / PEAK_HZ * squared * (-squared).exp();
                2.0 * step_hz * spectrum * (TAU * hz * time_s - FRAC_PI_4).cos()
                    / (4.0 * TAU * TAU * hz).sqrt()
            });
            terms.sum()
        };
        (-1000..=1000).map(|step| at(f64::from(step) * STEP_S)).collect()
    });
    if after_s.abs() > 0.19 {
        0.0
    } else if is_3d {
        let squared = (PI * PEAK_HZ * after_s).powi(2);
        (1.0 - 2.0 * squared) * (-squared).exp() / (4.0 * PI * distance_m)
    } else {
        FROM_LINE[(after_s / STEP_S + 1000.5) as usize]
            * (UNIFORM.at_origin_m_s / distance_m).sqrt()
    }
}

/// A shot for each pair of stations, with samples from `value(source, receiver)(time since firing)`.
pub fn record<F: Fn(f64) -> f64>(
    pairs: impl IntoIterator<Item = [Point; 2]>,
    samples: usize,
    value: impl Fn(Point, Point) -> F,
) -> Vec<Gather> {
    let shots = pairs.into_iter().map(|[source_m, receiver_m]| {
        let at = value(source_m, receiver_m);
        let values =
            (0..samples).map(|sample| at(sample as f64 * INTERVAL_S - DELAY_S) as f32).collect();
        Gather {
            source_m,
            receivers_m: vec![receiver_m],
            starts_s: vec![0.0],
            interval_s: INTERVAL_S,
            traces: Traces { samples, values },
        }
    });
    shots.collect()
}

/// A common-offset section at the surface, with midpoints from the origin on.
pub fn section(
    [nx, ny]: [usize; 2],
    spacing_m: f64,
    offset_m: f64,
) -> impl Iterator<Item = [Point; 2]> {
    (0..nx * ny).map(move |index| {
        let [x, y] = [index / ny, index % ny].map(|index| index as f64 * spacing_m);
        [-0.5, 0.5].map(|side| [x + side * offset_m, y, 0.0])
    })
}

/// A plane with a reflection coefficient of 1 in the uniform medium.
#[derive(Clone, Copy)]
pub struct Plane {
    pub through_m: Point,
    /// Downwards.
    pub normal: Point,
}

impl Plane {
    /// Deepens towards `azimuth_deg` from x.
    pub fn dipping(through_m: Point, dip_deg: f64, azimuth_deg: f64) -> Self {
        let ((sine, cosine), (y, x)) =
            (dip_deg.to_radians().sin_cos(), azimuth_deg.to_radians().sin_cos());
        Self { through_m, normal: [-sine * x, -sine * y, cosine] }
    }

    fn above_m(self, at: Point) -> f64 {
        dot(self.normal, self.through_m) - dot(self.normal, at)
    }

    pub fn depth_m(self, x: f64, y: f64) -> f64 {
        self.above_m([x, y, 0.0]) / self.normal[2]
    }

    /// From the source's mirror image.
    pub fn reflection(
        self,
        is_3d: bool,
        source_m: Point,
        receiver_m: Point,
    ) -> impl Fn(f64) -> f64 {
        let mirrored_m =
            [0, 1, 2].map(|a| source_m[a] + 2.0 * self.above_m(source_m) * self.normal[a]);
        let path_m = distance_m(mirrored_m, receiver_m);
        let is_lit = self.above_m(source_m).min(self.above_m(receiver_m)) > 50.0;
        move |time_s| {
            if is_lit { wave(is_3d, path_m, time_s - path_m / UNIFORM.at_origin_m_s) } else { 0.0 }
        }
    }
}
