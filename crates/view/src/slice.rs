//! A picture that the page asks for, and the bounds on what it may cost.

use crate::dataset::{Dataset, SliceWindow};
use crate::overlay::Overlay;
use crate::scaling::Scaling;
use anyhow::{Context, Result, ensure};
use echolith_picture::{ColourMap, Layer, draw_slice};
use serde::Deserialize;
use std::cell::OnceCell;

const MOST_BYTES: usize = 290_000;
const LONGEST_SIDE_PX: usize = 2048;
const MOST_PIXELS: usize = 1_500_000;
/// Beyond three pixels a sample, the browser's own enlarging looks as good, unless there are few.
const PIXELS_A_SAMPLE: usize = 3;
const SMALL_SIDE_PX: usize = 600;
/// The most samples that are read along traces, for a draft and for a thorough picture.
const MOST_SAMPLES: [usize; 2] = [1_500_000, 6_000_000];
/// The most traces that are read across, where each sample is a read of its own.
const MOST_TRACES: [usize; 2] = [64_000, 1_200_000];
const OVERLAY_SIDE: usize = 400;

#[derive(Deserialize)]
pub struct Request {
    horizontal: usize,
    vertical: usize,
    at: usize,
    /// The window's edges in samples, with `right` and `bottom` just outside it.
    left: usize,
    right: usize,
    top: usize,
    bottom: usize,
    width: usize,
    height: usize,
    /// The ends of the colour map. Without both, they are the automatic range times `factor`.
    low: Option<f64>,
    high: Option<f64>,
    factor: Option<f64>,
    /// Whether the automatic range is that of the samples in sight, rather than the file's.
    #[serde(default)]
    fit: bool,
    colours: String,
    /// The strength of the velocity's colours, from 0 to 1.
    #[serde(default)]
    overlay: f32,
    #[serde(default)]
    thorough: bool,
}

pub struct Picture {
    pub jpeg: Vec<u8>,
    /// Whether a thorough request would read more traces.
    pub is_draft: bool,
    pub automatic_range: [f64; 2],
}

/// Kept, so that a change of colours reads nothing.
pub struct CachedSlice {
    cut: SliceWindow,
    counts: [usize; 2],
    scaling: Scaling,
    values: Vec<f32>,
    range: OnceCell<[f64; 2]>,
}

/// Shrinks both sides alike until their product is at most `most`.
fn within(sides: [usize; 2], most: usize) -> [usize; 2] {
    let scale = (most as f64 / (sides[0] * sides[1]) as f64).sqrt().min(1.0);
    sides.map(|side| ((side as f64 * scale) as usize).max(1))
}

impl Request {
    fn cut(&self, dataset: &Dataset) -> Result<SliceWindow> {
        let (axes, window) =
            ([self.horizontal, self.vertical], [self.left..self.right, self.top..self.bottom]);
        ensure!(axes[0] < 2 && axes[1] < 3 && axes[0] != axes[1], "there is no such slice");
        let count = |axis: usize| dataset.geometry.axes[axis].count;
        let fits = |side: usize| !window[side].is_empty() && window[side].end <= count(axes[side]);
        ensure!(
            fits(0) && fits(1) && self.at < count(3 - axes[0] - axes[1]),
            "the slice leaves the volume"
        );
        Ok(SliceWindow { axes, window, at: self.at })
    }

    pub fn draw(
        &self,
        dataset: &mut Dataset,
        scaling: Scaling,
        kept: &mut Option<CachedSlice>,
        overlay: Option<&Overlay>,
    ) -> Result<Picture> {
        let cut = self.cut(dataset)?;
        let colours = ColourMap::NAMED.iter().find(|named| named.0 == self.colours);
        let colours = colours.context("there is no such colour map")?.1;
        scaling.check()?;
        ensure!(scaling.is_none() || cut.follows_traces(), "only whole traces can be scaled");

        let lengths = cut.window.each_ref().map(|range| range.len());
        let side_px = |side: usize| {
            let useful = (PIXELS_A_SAMPLE * lengths[side]).clamp(SMALL_SIDE_PX, LONGEST_SIDE_PX);
            [self.width, self.height][side].clamp(1, useful)
        };
        let size_px = within([0, 1].map(side_px), MOST_PIXELS);
        let samples = if scaling.is_none() { lengths[1] } else { dataset.geometry.axes[2].count };
        let counts_at = |effort: usize| {
            let useful = [0, 1].map(|side| lengths[side].min(2 * size_px[side]));
            match cut.follows_traces() {
                true => [useful[0].min(MOST_SAMPLES[effort] / samples).max(1), lengths[1]],
                false => within(useful, MOST_TRACES[effort]),
            }
        };
        let counts = counts_at(usize::from(self.thorough || dataset.is_in_blocks()));
        let covers =
            |plane: &CachedSlice, [a, b]: [usize; 2]| plane.counts[0] >= a && plane.counts[1] >= b;
        let is_same = |plane: &CachedSlice| plane.cut == cut && plane.scaling == scaling;
        let plane = match kept.take().filter(|plane| is_same(plane) && covers(plane, counts)) {
            Some(plane) => plane,
            None => {
                let values = dataset.read(&cut, counts, scaling)?;
                CachedSlice { cut: cut.clone(), counts, scaling, values, range: OnceCell::new() }
            }
        };
        let plane = kept.insert(plane);

        let automatic_range = match self.fit {
            true => *plane.range.get_or_init(|| dataset.range_of(&plane.values)),
            false => dataset.range_after(scaling)?,
        };
        let scaled = automatic_range.map(|end| end * self.factor.unwrap_or(1.0));
        let range = self.low.zip(self.high).map_or(scaled, Into::into);
        // A range that ran backwards would reverse the polarity.
        let span = range[1] - range[0];
        ensure!(span.is_finite() && span > 0.0, "the colours need a range, from low to high");
        let section = Layer { values: &plane.values, rows: plane.counts[1], range, colours };
        let counts = size_px.map(|side| side.min(OVERLAY_SIDE));
        let velocities = overlay.filter(|_| self.overlay > 0.0).map(|overlay| {
            let values = cut.points(counts).map(|point| overlay.at(&dataset.geometry, point));
            (values.collect::<Vec<_>>(), overlay.range)
        });
        let tint = velocities.as_ref().map(|(values, range)| Layer {
            values,
            rows: counts[1],
            range: *range,
            colours: ColourMap::Turbo,
        });
        let tint = tint.as_ref().map(|layer| (layer, self.overlay.min(1.0)));
        let jpeg = draw_slice(&section, tint, size_px, MOST_BYTES);
        Ok(Picture { jpeg, is_draft: !covers(plane, counts_at(1)), automatic_range })
    }
}
