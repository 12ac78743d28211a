//! The anisotropy at one point, and the speed of its P wave.

/// (vs / v)² along the axis, which is 1 − f. It hardly changes a P wave. With none, the shear wave's
/// front has cusps, and nothing keeps the scheme's energy above zero.
pub const SHEAR_SHARE: f32 = 0.15;

const F: f32 = 1.0 - SHEAR_SHARE;

#[derive(Clone, Copy, Debug)]
pub struct Rock {
    pub epsilon: f32,
    /// a², which is 0 if the rock is elliptic.
    pub anellipticity: f32,
    /// A unit vector, or in 2-D its part in the plane.
    pub axis: [f32; 3],
}

impl Rock {
    pub fn new(epsilon: f32, delta: f32, tilt_deg: f32, azimuth_deg: f32) -> Self {
        let anellipticity = (2.0 * (epsilon - delta) / (F + 2.0 * epsilon)).clamp(0.0, 0.95);
        Self { epsilon, anellipticity, axis: Self::axis_of(tilt_deg, azimuth_deg) }
    }

    pub fn axis_of(tilt_deg: f32, azimuth_deg: f32) -> [f32; 3] {
        let [(across, down), (in_y, in_x)] =
            [tilt_deg, azimuth_deg].map(|degrees| degrees.to_radians().sin_cos());
        [across * in_x, across * in_y, down]
    }

    /// Alkhalifah and Tsvankin's (ε − δ)/(1 + 2δ).
    pub fn eta(&self) -> f32 {
        let apart = self.anellipticity * (F / 2.0 + self.epsilon);
        apart / (1.0 + 2.0 * (self.epsilon - apart))
    }

    /// The weights of the squared derivatives along the axis: f a² within each field, and f a c
    /// between the two.
    pub(super) fn axial_weights(&self) -> [f32; 2] {
        let squared = self.anellipticity;
        [F * squared, F * (squared * (1.0 - squared)).sqrt()]
    }

    /// The group velocity of the plane P wave with this `normal`, over the speed along the axis.
    /// The normal may have any length. Its product with the result is its length times its speed.
    #[inline]
    pub fn group_velocity(&self, normal: [f32; 3]) -> [f32; 3] {
        let dot = |a: [f32; 3]| a[0] * normal[0] + a[1] * normal[1] + a[2] * normal[2];
        let (whole, along) = (dot(normal), dot(self.axis));
        let (twice, within) = (2.0 * self.epsilon, F * self.anellipticity);
        // The squared speed is the larger eigenvalue of a 2 × 2 matrix. Each pair of weights is that
        // of the normal's squared length, and that of its squared part along the axis.
        let sum = [1.0 + twice + SHEAR_SHARE, -twice];
        let difference = [F + twice, -twice - 2.0 * within];
        let (axial, between) = (along * along, 4.0 * within * (F - within));
        let apart = difference[0] * whole + difference[1] * axial;
        let root = (apart * apart + between * axial * axial).sqrt().max(f32::MIN_POSITIVE);
        let by_whole = sum[0] + apart * difference[0] / root;
        let by_axial = sum[1] + (apart * difference[1] + between * axial) / root;
        let scale = (2.0 * (sum[0] * whole + sum[1] * axial + root)).sqrt().recip();
        [0, 1, 2].map(|a| scale * (by_whole * normal[a] + by_axial * along * self.axis[a]))
    }
}
