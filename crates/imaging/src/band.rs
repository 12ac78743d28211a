//! The frequencies that a computation carries.

/// Everything up to a little above `max_hz`, and then a gentle fall to nothing, so that what the
/// grid would disperse never enters it.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    pub max_hz: f64,
}

impl Band {
    /// Everything passes up to this multiple of `max_hz`.
    pub const WHOLE_SHARE: f64 = 1.1;

    /// The period of the Ricker wavelet that has this band.
    pub fn period_s(self) -> f64 {
        2.5 / self.max_hz
    }

    /// Nothing passes above this.
    pub fn top_hz(self) -> f64 {
        1.3 * self.max_hz
    }

    pub fn gain(self, hz: f64) -> f64 {
        ramp(hz, self.top_hz(), Self::WHOLE_SHARE * self.max_hz)
    }
}

/// Whether an image with this depth step holds a flat reflection up to about `max_hz`. A wavelet has
/// little left in the top fifth of its band.
pub fn holds_band(step_m: f64, slowest_m_s: f64, max_hz: f64) -> bool {
    slowest_m_s / (4.0 * step_m) >= 0.8 * max_hz
}

/// The gain of a filter that is flat between the middle two of four rising frequencies.
pub fn band_pass(hz: f64, [a, b, c, d]: [f64; 4]) -> f64 {
    if (a..=d).contains(&hz) { ramp(hz, a, b) * ramp(hz, d, c) } else { 0.0 }
}

/// The multiple of its corner at which [`low_pass`] has fallen to nothing.
pub const LOW_PASS_END: f64 = 2.0;

/// The gain of a filter that passes 85% at `corner_hz`, and nothing an octave higher. Its flank is
/// wide, so that it rings for little more than a period.
pub fn low_pass(hz: f64, corner_hz: f64) -> f64 {
    ramp(hz / corner_hz, LOW_PASS_END, LOW_PASS_END / 3.0)
}

/// Half a cosine, from 0 at `zero_at` and beyond to 1 at `one_at` and beyond.
pub fn ramp(position: f64, zero_at: f64, one_at: f64) -> f64 {
    if zero_at == one_at {
        return 1.0;
    }
    match (position - zero_at) / (one_at - zero_at) {
        ..=0.0 => 0.0,
        1.0.. => 1.0,
        progress => 0.5 - 0.5 * (std::f64::consts::PI * progress).cos(),
    }
}
