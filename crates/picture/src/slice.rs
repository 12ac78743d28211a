//! A section with no axes, as a JPEG of bounded size, for a page that draws the rest.

use crate::ColourMap;
use crate::canvas::Colour;
use crate::resample::{Interpolator, resample};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rayon::prelude::*;

/// The colour of missing values, as dark as the page behind them.
const MISSING: Colour = [24; 3];
const SHADES: usize = 1024;
/// Tried in turn. Only noise needs the lower ones.
const QUALITIES: [u8; 4] = [88, 70, 45, 25];

/// Values on a rectangle, in columns that run downwards.
pub struct Layer<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    /// The values at the two ends of the colour map.
    pub range: [f64; 2],
    pub colours: ColourMap,
}

impl Layer<'_> {
    /// Row by row; none where there is no value.
    fn pixels(&self, [width, height]: [usize; 2]) -> Vec<Option<Colour>> {
        let interpolator = if self.colours == ColourMap::Turbo {
            Interpolator::Linear
        } else {
            Interpolator::Cubic
        };
        let values = resample(self.values, self.rows, [width, height], interpolator);
        let shade = |shade| self.colours.colour((shade as f64 + 0.5) / SHADES as f64);
        let shades: Vec<Colour> = (0..SHADES).map(shade).collect();
        let [low, high] = self.range;
        let scale = SHADES as f64 / (high - low);
        let mut pixels = vec![None; values.len()];
        pixels.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            for (pixel, column) in row.iter_mut().zip(values.chunks_exact(height)) {
                let shade = ((f64::from(column[y]) - low) * scale) as usize;
                *pixel = (!column[y].is_nan()).then_some(shades[shade.min(SHADES - 1)]);
            }
        });
        pixels
    }
}

/// `tint` is laid over the section, with a strength from 0 to 1. Each side of `size_px` is from 1 to
/// 65,535; the picture is made smaller if nothing else brings it within `most_bytes`.
pub fn draw_slice(
    section: &Layer,
    tint: Option<(&Layer, f32)>,
    size_px: [usize; 2],
    most_bytes: usize,
) -> Vec<u8> {
    let mut pixels = section.pixels(size_px);
    if let Some((tint, strength)) = tint {
        for pixel in pixels.iter_mut().zip(tint.pixels(size_px)) {
            if let (Some(under), Some(over)) = pixel {
                *under = [0, 1, 2].map(|i| tinted(under[i], over[i], strength));
            }
        }
    }
    let colours = pixels.iter().map(|pixel| pixel.unwrap_or(MISSING));
    let (bytes, kind): (Vec<u8>, _) = match (section.colours, tint) {
        (ColourMap::Grey, None) => (colours.map(|colour| colour[0]).collect(), ColorType::Luma),
        _ => (colours.collect::<Vec<_>>().into_flattened(), ColorType::Rgb),
    };
    let mut qualities = QUALITIES.into_iter();
    while let Some(quality) = qualities.next() {
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, quality);
        encoder.set_sampling_factor(match quality == QUALITIES[0] {
            true => SamplingFactor::F_1_1,
            false => SamplingFactor::F_2_2,
        });
        let encoded = encoder.encode(&bytes, size_px[0] as u16, size_px[1] as u16, kind);
        encoded.expect("the pixels match the size, and writing to memory cannot fail");
        if jpeg.len() <= most_bytes || size_px == [1, 1] {
            return jpeg;
        }
        // One step down saves little more than a third.
        if jpeg.len() > 2 * most_bytes {
            qualities.next();
        }
    }
    draw_slice(section, tint, size_px.map(|side| side.div_ceil(2)), most_bytes)
}

/// Darkens and lightens the tint by the section, so that reflections keep their contrast.
fn tinted(under: u8, over: u8, strength: f32) -> u8 {
    let (under, over) = (f32::from(under), f32::from(over));
    (under + strength * (over - 127.5)).clamp(0.0, 255.0) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn even_noise_keeps_to_its_bytes() {
        let noise =
            (0..640_000_u32).map(|i| (i.wrapping_mul(i).wrapping_mul(2_654_435_761) >> 24) as f32);
        let values = &noise.collect::<Vec<_>>();
        let layer = Layer { values, rows: 800, range: [0.0, 255.0], colours: ColourMap::Seismic };
        let lengths = [usize::MAX, 300_000, 20_000]
            .map(|most| draw_slice(&layer, None, [800, 800], most).len());
        assert!(
            lengths[0] > 300_000 && lengths[1] <= 300_000 && lengths[2] <= 20_000,
            "{lengths:?}"
        );
    }
}
