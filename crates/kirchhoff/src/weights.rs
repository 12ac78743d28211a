//! How much of a trace goes to a point, and how much of its band.
//!
//! With one-way times tₛ and tᵣ, and the rays' angles from the vertical at the stations, the
//! weights are those that recover the reflection coefficient from a common-offset section in a
//! uniform medium:
//!
//! - in 2-D, cos θₛ √(tᵣ/tₛ) + cos θᵣ √(tₛ/tᵣ);
//! - in 3-D, (cos θₛ / tₛ + cos θᵣ / tᵣ) (tₛ + tᵣ).
//!
//! The horizontal slowness at a station is taken from the image point, as Snell's law has it in
//! flat layers. The CUDA kernel repeats this file.

use crate::{Domain, Settings};
use echolith_imaging::{Band, Incidence, holds_band};

/// The share of the aperture over which a trace fades out.
const APERTURE_TAPER: f64 = 0.25;
const DIP_TAPER_DEG: f64 = 10.0;
/// The last has a 24th of the band.
const MOST_LEVELS: usize = 10;

/// Rises smoothly from 0 at `zero_at` to 1, over 1 / `rate`.
#[derive(Clone, Copy, Debug)]
pub struct Taper {
    pub zero_at: f32,
    pub rate: f32,
}

impl Taper {
    fn between(zero_at: f64, one_at: f64) -> Self {
        Self { zero_at: zero_at as f32, rate: (one_at - zero_at).recip().clamp(-1e9, 1e9) as f32 }
    }

    #[inline(always)]
    pub(crate) fn at(self, value: f32) -> f32 {
        let progress = least(most((value - self.zero_at) * self.rate, 0.0), 1.0);
        progress * progress * (3.0 - 2.0 * progress)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Weights {
    /// The taper over the distance beyond a trace's stations, along x or y.
    pub aperture: Taper,
    /// The taper over cos θ |cos θ|, for a dip θ.
    pub dip: Taper,
    /// The taper over the squared cosine of half the angle between the rays.
    pub stretch: Taper,
    /// Added to one-way times, so that weights stay finite at a station.
    pub near_s: f32,
    /// The factors on the operator's slope along each axis that give how many times too wide the band
    /// is for the midpoints' spacing, or the image's.
    pub aliasing_m_s: [f32; 3],
    /// How many copies of a trace there are, each with a narrower band.
    pub levels: usize,
}

/// One ray at an image point.
#[derive(Clone, Copy)]
pub(crate) struct Ray {
    pub time_s: f32,
    pub slowness: [f32; 3],
    pub station_m_s: f32,
}

impl Weights {
    pub(crate) fn new(settings: &Settings, slowest_m_s: f64) -> Self {
        let signed_square = |degrees: f64| {
            let cosine = degrees.to_radians().cos();
            cosine * cosine.abs()
        };
        let Settings { aperture_m, max_dip_deg, max_hz, .. } = *settings;
        let whole_dip_deg = max_dip_deg - DIP_TAPER_DEG.min(max_dip_deg / 2.0);
        let cosine = settings.max_stretch.recip();
        let ([dx, dy, dz], [between_x, between_y]) =
            (settings.image.spacing_m, settings.midpoint_spacing_m);
        // The filter's flank would cost detail on a depth step that nearly holds the band.
        let is_coarse = settings.domain == Domain::Depth && !holds_band(dz, slowest_m_s, max_hz);
        let spacings_m = [dx.max(between_x), dy.max(between_y), if is_coarse { dz } else { 0.0 }];
        let aliasing_m_s = spacings_m.map(|spacing_m| match settings.anti_alias {
            true => (2.0 * spacing_m * Band { max_hz }.top_hz()) as f32,
            false => 0.0,
        });
        let widest_m_s =
            settings.image.axes().iter().map(|&axis| aliasing_m_s[axis]).fold(0.0, f32::max);
        let last_level = level_of(widest_m_s * 2.0 / slowest_m_s as f32).ceil() as usize;
        Self {
            aperture: Taper::between(aperture_m, aperture_m * (1.0 - APERTURE_TAPER) - 1e-3),
            dip: Taper::between(signed_square(max_dip_deg), signed_square(whole_dip_deg)),
            stretch: Taper::between(cosine.powi(2), (0.3 + 0.7 * cosine).powi(2)),
            near_s: max_hz.recip() as f32,
            aliasing_m_s,
            levels: (last_level + 1).min(MOST_LEVELS),
        }
    }

    /// The weight and the level.
    #[inline(always)]
    pub(crate) fn at<const IS_3D: bool>(&self, source: Ray, receiver: Ray) -> (f32, f32) {
        const TINY: f32 = 1e-20;
        let ([sx, sy, sz], [rx, ry, rz]) = (source.slowness, receiver.slowness);
        let (x, y, z) = (sx + rx, sy + ry, sz + rz);
        let (source_flat, receiver_flat) = (sx * sx + sy * sy, rx * rx + ry * ry);
        let both = x * x + y * y + z * z + TINY;
        let apart = 2.0 * (source_flat + sz * sz + receiver_flat + rz * rz) + TINY;
        let limits = self.dip.at(z * z.abs() / both) * self.stretch.at(both / apart);

        let source_cosine = cosine(source_flat, source.station_m_s);
        let receiver_cosine = cosine(receiver_flat, receiver.station_m_s);
        let (source_s, receiver_s) = (source.time_s + self.near_s, receiver.time_s + self.near_s);
        let oblique = source_cosine * receiver_s + receiver_cosine * source_s;
        let weight = match IS_3D {
            true => oblique * (source_s + receiver_s) / (source_s * receiver_s),
            false => oblique / (source_s * receiver_s).sqrt(),
        };
        let too_wide = most(x.abs() * self.aliasing_m_s[0], y.abs() * self.aliasing_m_s[1]);
        (limits * weight, level_of(most(too_wide, z.abs() * self.aliasing_m_s[2])))
    }

    /// The share of a trace that a flat reflector gets at this incidence.
    pub fn strength(&self, incidence: Incidence) -> f64 {
        self.stretch.at(incidence.at_reflector as f32).into()
    }
}

#[inline(always)]
fn cosine(squared_flat_slowness: f32, velocity_m_s: f32) -> f32 {
    most(1.0 - squared_flat_slowness * (velocity_m_s * velocity_m_s), 0.0).sqrt()
}

/// Levels 0, 1, 2, 3, 4… divide the band by 1, 1.5, 2, 3, 4…, which is how a float's bits count.
#[inline(always)]
fn level_of(divisor: f32) -> f32 {
    (most(divisor, 1.0).to_bits() - 1.0_f32.to_bits()) as i32 as f32 / (1 << 22) as f32
}

pub(crate) fn divisor_of(level: usize) -> f64 {
    f32::from_bits(1.0_f32.to_bits() + ((level as u32) << 22)).into()
}

/// As `f32::max`, in one instruction.
#[inline(always)]
pub(crate) fn most(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(crate) fn least(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
