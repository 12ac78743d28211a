//! What all the shots of a job share.

use crate::band::Band;
use crate::model::{Model, Property};
use crate::{Error, Fold, Vertical, Wavelet};
use echolith_grid::{AnyVolume, Grid, Window, cells_of};
use echolith_wave::Equation;
use rayon::prelude::*;

/// The most bins of columns for which the range of velocity is kept. Planning a shot looks at
/// each bin under it, so this bounds the time to plan.
const MOST_BINS: f64 = 1024.0;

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
    bin_columns: [usize; 2],
    /// The slowest and fastest velocity in each bin, by x and then y.
    bin_ranges_m_s: Vec<Vec<[f32; 2]>>,
}

fn widen([low, high]: [f32; 2], other: [f32; 2]) -> [f32; 2] {
    [low.min(other[0]), high.max(other[1])]
}

const NO_RANGE: [f32; 2] = [f32::MAX, 0.0];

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
        let (band, shape) = (Band { max_hz }, velocity.grid.shape);
        let wavelet_extent_s = wavelet.extent_s(band).ok_or(Error::WaveletOutOfBand { max_hz })?;
        let bins_along = if velocity.grid.is_3d() { MOST_BINS.sqrt() } else { MOST_BINS } as usize;
        let bin_columns = [0, 1].map(|axis| shape[axis].div_ceil(bins_along));
        let bin = |axis: usize, first: usize| first..shape[axis].min(first + bin_columns[axis]);
        let range_in = |x: usize, y: usize| {
            let columns = [bin(0, x), bin(1, y), 0..1];
            let values = cells_of(&columns).flat_map(|[x, y, _]| velocity.column(x, y));
            values.fold(NO_RANGE, |range, &value| widen(range, [value; 2]))
        };
        let xs = (0..shape[0]).into_par_iter().step_by(bin_columns[0]);
        let bin_ranges_m_s = xs
            .map(|x| (0..shape[1]).step_by(bin_columns[1]).map(|y| range_in(x, y)).collect())
            .collect();
        Ok(Self {
            velocity,
            equation,
            properties,
            wavelet,
            wavelet_extent_s,
            band,
            aperture_m,
            free_surface,
            bin_columns,
            bin_ranges_m_s,
        })
    }

    pub fn max_hz(&self) -> f64 {
        self.band.max_hz
    }

    /// The shortest dominant wavelength.
    pub(crate) fn wavelength_m(&self) -> f64 {
        let [slowest_m_s, _] = self.range_m_s(&self.velocity.grid.shape.map(|cells| 0..cells));
        slowest_m_s * self.band.period_s()
    }

    pub(crate) fn fold(&self, image: &Grid) -> Fold<'a> {
        let nodes = Fold::nodes(image, [self.wavelength_m(); 3]);
        Fold { nodes, vertical: Vertical::Depth(self.velocity), period_s: self.band.period_s() }
    }

    /// Bounds on the velocity in the columns of `window`.
    pub(crate) fn range_m_s(&self, window: &Window) -> [f64; 2] {
        let bins = |axis: usize| {
            window[axis].start / self.bin_columns[axis]
                ..window[axis].end.div_ceil(self.bin_columns[axis])
        };
        let ranges = self.bin_ranges_m_s[bins(0)].iter().flat_map(|row| &row[bins(1)]);
        ranges.copied().fold(NO_RANGE, widen).map(f64::from)
    }
}
