//! What all the shots of a job share.

use crate::band::Band;
use crate::model::{Model, Property};
use crate::velocity_bounds::VelocityBounds;
use crate::{Error, Fold, SubsurfaceOffsets, Vertical, Wavelet};
use echolith_grid::{AnyVolume, Grid};
use echolith_wave::Equation;

/// A model, a wavelet, and how waves are to be propagated with them.
#[derive(Clone)]
pub struct Acoustics<'a> {
    pub(crate) velocity: &'a AnyVolume,
    /// The model's equation, and its other parameters in that equation's order.
    pub(crate) equation: &'static Equation,
    pub(crate) properties: Vec<Property<'a>>,
    pub(crate) wavelet: Wavelet,
    /// When the wavelet starts and ends, in record time.
    pub(crate) wavelet_extent_s: [f64; 2],
    pub(crate) band: Band,
    pub(crate) aperture_m: f64,
    pub(crate) free_surface: bool,
    pub(crate) bounds: VelocityBounds,
    /// Each depth step suits this share of the slowest velocity at its depth.
    pub(crate) slowest_share: f64,
    /// Whether the waves only make an image, and no trace is taken from them.
    pub(crate) is_for_rtm: bool,
    /// Whether the receivers fire, for an image.
    pub(crate) is_for_image: bool,
    /// See [`echolith_wave::Layers::are_imaged`].
    pub(crate) images_layers: bool,
    pub(crate) subsurface_offsets: Option<&'a SubsurfaceOffsets>,
}

impl<'a> Acoustics<'a> {
    /// A free surface lies at the velocity's first depth.
    pub fn new(
        model: &Model<'a>,
        wavelet: Wavelet,
        max_hz: f64,
        aperture_m: f64,
        free_surface: bool,
    ) -> Result<Self, Error> {
        let (velocity, (equation, properties)) = (model.velocity, model.equation()?);
        let band = Band { max_hz };
        let wavelet_extent_s = wavelet.extent_s(band).ok_or(Error::WaveletOutOfBand { max_hz })?;
        Ok(Self {
            velocity,
            equation,
            properties,
            wavelet,
            wavelet_extent_s,
            band,
            aperture_m,
            free_surface,
            bounds: VelocityBounds::new(velocity),
            slowest_share: 1.0,
            is_for_rtm: false,
            is_for_image: false,
            images_layers: false,
            subsurface_offsets: None,
        })
    }

    /// Leaves room in the depth steps for the velocity to fall to a `share` of what it is. With 0,
    /// every cell is a cube.
    pub fn allowing_slower(self, share: f64) -> Self {
        Self { slowest_share: share, ..self }
    }

    /// Makes every absorbing layer thin. Their echoes would show in a trace, but not in an image.
    pub fn for_rtm(self) -> Self {
        Self { is_for_rtm: true, ..self.for_image() }
    }

    /// Keeps shear waves from arising anywhere, and not only at the source.
    pub fn for_image(self) -> Self {
        Self { is_for_image: true, ..self }
    }

    /// Whether a change of velocity goes on through the absorbing layers, as the velocity itself does.
    pub fn imaging_layers(self, images_layers: bool) -> Self {
        Self { images_layers, ..self }
    }

    /// Has a migration also correlate its wavefields at these.
    pub fn with(self, subsurface_offsets: Option<&'a SubsurfaceOffsets>) -> Self {
        Self { subsurface_offsets, ..self }
    }

    pub fn max_hz(&self) -> f64 {
        self.band.max_hz
    }

    /// The shortest dominant wavelength.
    pub(crate) fn wavelength_m(&self) -> f64 {
        self.bounds.slowest_m_s * self.band.period_s()
    }

    pub(crate) fn fold(&self, image: &Grid) -> Fold<'a> {
        let nodes = Fold::nodes(image, [self.wavelength_m(); 3]);
        Fold { nodes, vertical: Vertical::Depth(self.velocity), period_s: self.band.period_s() }
    }
}
