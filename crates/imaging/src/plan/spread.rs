//! Where a shot's stations lie, and what that asks of the absorbing layers.

use echolith_grid::{Gather, Grid, Point, distance_m};

/// The tangents of the widest angles from square at which a straight path may meet a moderate layer:
/// 75°, and at the bottom 45°, since rays flatten on their way down.
const WIDEST_TANGENT: f64 = 3.7;
const WIDEST_TANGENT_AT_BOTTOM: f64 = 1.0;

/// A corner further than this from the source adds little to a derivative.
const NEAR_WAVELENGTHS: f64 = 8.0;

/// What planning needs to know of a shot.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub source_m: Point,
    /// Corners of the box around its source and receivers.
    pub low_m: Point,
    pub high_m: Point,
    pub receivers: usize,
    /// Record time of its last sample.
    pub end_s: f64,
}

impl Spread {
    pub fn of(gather: &Gather) -> Self {
        let corner = |pick: fn(f64, f64) -> f64| {
            [0, 1, 2].map(|axis| {
                gather.receivers_m.iter().map(|at| at[axis]).fold(gather.source_m[axis], pick)
            })
        };

        let last_start_s = gather.starts_s.iter().copied().fold(f64::MIN, f64::max);
        let end_s = last_start_s + (gather.traces.samples - 1) as f64 * gather.interval_s;
        Self {
            source_m: gather.source_m,
            low_m: corner(f64::min),
            high_m: corner(f64::max),
            receivers: gather.receivers_m.len(),
            end_s,
        }
    }

    /// Whether the source lies near two absorbing faces of `model` that meet, or within a Fresnel zone.
    pub(super) fn is_near_a_corner(
        &self,
        model: &Grid,
        wavelength_m: f64,
        free_surface: bool,
    ) -> bool {
        let fresnel_m = (wavelength_m * distance_m(self.low_m, self.high_m)).sqrt();
        let radius_m = fresnel_m.max(NEAR_WAVELENGTHS * wavelength_m);
        let is_near = |&&axis: &&usize| {
            let at_m = self.source_m[axis];
            model.end_m()[axis] - at_m < radius_m
                || (at_m - model.origin_m[axis] < radius_m && (axis != 2 || !free_surface))
        };
        model.axes().iter().filter(is_near).count() >= 2
    }

    /// Whether a wave from the source to a receiver may graze the face of `model` at one `end` of an
    /// `axis`, straight or by way of a reflector at any depth.
    pub(super) fn may_graze(&self, model: &Grid, axis: usize, end: usize) -> bool {
        let (face_m, nearest_m) = [(model.origin_m, self.low_m), (model.end_m(), self.high_m)][end];
        let there_and_back_m =
            (self.source_m[axis] + nearest_m[axis] - 2.0 * face_m[axis]) * [1.0, -1.0][end];
        let along_m = |other: usize| match other {
            2 => 2.0 * (model.end_m()[2] - model.origin_m[2]),
            _ => (self.high_m[other] - self.source_m[other])
                .max(self.source_m[other] - self.low_m[other]),
        };
        let widest = if (axis, end) == (2, 1) { WIDEST_TANGENT_AT_BOTTOM } else { WIDEST_TANGENT };
        along_m((axis + 1) % 3).hypot(along_m((axis + 2) % 3)) > widest * there_and_back_m
    }
}
