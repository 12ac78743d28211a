//! The frequencies that a computation carries.

/// Everything up to a little above `max_hz`, and then a gentle fall to nothing, so that what the
/// grid would disperse never enters it.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    pub max_hz: f64,
}

impl Band {
    /// Nothing passes above this.
    pub fn top_hz(self) -> f64 {
        1.3 * self.max_hz
    }

    pub fn gain(self, hz: f64) -> f64 {
        ramp(hz, self.top_hz(), 1.1 * self.max_hz)
    }
}

/// Half a cosine, from 0 at `zero_at` and beyond to 1 at `one_at` and beyond.
pub fn ramp(position: f64, zero_at: f64, one_at: f64) -> f64 {
    if zero_at == one_at {
        return 1.0;
    }
    let progress = ((position - zero_at) / (one_at - zero_at)).clamp(0.0, 1.0);
    0.5 - 0.5 * (std::f64::consts::PI * progress).cos()
}
