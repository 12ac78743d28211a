//! From the sum over shots to an image that is ready to look at.

use crate::Acoustics;
use echolith_grid::{Interpolation, Regrid, Volume};
use rayon::prelude::*;

/// The share of the mean illumination that is added everywhere, so that noise in the dark is not
/// magnified without bound.
const FLOOR: f32 = 0.02;

/// Divides the stack of images by the stack of illuminations, and undoes the 1/v² of the
/// Laplacian. Both weights are smoothed over a wavelength or so, so that they move no reflector.
pub fn compensate(image: &mut Volume, illumination: Volume, acoustics: &Acoustics) {
    let velocity = acoustics.velocity;
    let [slowest_m_s, _] = acoustics.range_m_s(&velocity.grid.shape.map(|cells| 0..cells));
    let wavelength_m = 2.5 * slowest_m_s / acoustics.band.max_hz;

    let illumination = illumination
        .regridded(&Regrid::smoothing(image.grid, wavelength_m), |value| value.max(0.0))
        .values;
    let lit = illumination.iter().filter(|&&value| value > 0.0);
    let (count, total) =
        lit.fold((0_u64, 0.0), |(count, total), &value| (count + 1, total + f64::from(value)));
    let floor = (FLOOR * (total / count as f64) as f32).max(f32::MIN_POSITIVE);
    image
        .values
        .par_iter_mut()
        .zip(illumination)
        .for_each(|(value, light)| *value /= light + floor);

    let slowness = Regrid::new(velocity.grid, image.grid, Interpolation::Linear)
        .apply(&velocity.values, f32::recip);
    let slowness =
        slowness.regridded(&Regrid::smoothing(image.grid, 2.0 * wavelength_m), |value| value);
    image
        .values
        .par_iter_mut()
        .zip(slowness.values)
        .for_each(|(value, slowness)| *value /= slowness * slowness);
}
