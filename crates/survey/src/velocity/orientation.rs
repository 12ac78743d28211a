//! Refuses a model that seems to be transposed, upside down, or cut into rows at the wrong places.
//!
//! The earth is layered, and mostly faster with depth. Salt, gas and permafrost break that rule in
//! places, so each test asks for the opposite to hold nearly throughout.

use super::VelocitySpec;
use super::axes::AxisOrder;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;

/// An axis with fewer samples shows no trend.
const FEWEST_SAMPLES: usize = 8;
/// Lines along an axis, and pairs of samples, that are looked at.
const LINES_SAMPLED: usize = 509;
const PAIRS_SAMPLED: usize = 20_000;
/// A change from one end of an axis to the other that is a trend, as a share of the velocity.
const CLEAR_RISE: f64 = 0.08;
/// Slowness is below this when it is read as a velocity, whatever its unit.
const SLOWNESS_BELOW_M_S: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FirstSample {
    Top,
    Bottom,
}

/// How an array's layout was found.
pub struct ArrayLayout {
    pub order: AxisOrder,
    /// Whether the job or a label tells which axis is depth.
    pub is_depth_known: bool,
    /// Whether only `velocity.shape` tells where its rows end.
    pub is_shaped_by_job: bool,
}

/// How velocity changes along one axis.
struct Trend {
    /// The mean at each position.
    profile: Vec<f64>,
    /// The median line's change from its first quarter to its last, as a share of its mean.
    rise: f64,
    /// The mean change from one sample to the next.
    roughness: f64,
    /// The range of the lines' first samples, or of their last if that is less.
    face_range: f64,
}

impl Trend {
    fn along(values: &[f32], shape: [usize; 3], axis: usize) -> Self {
        let length = shape[axis];
        let (stride, lines): (usize, _) =
            (shape[axis + 1..].iter().product(), values.len() / length);
        let count = lines.min(LINES_SAMPLED);
        let (mut profile, mut rises, mut roughness) = (vec![0.0; length], Vec::new(), 0.0);
        let mut faces = [crate::Span::default(); 2];
        for line in (0..count).map(|index| index * lines / count) {
            let first = line / stride * stride * length + line % stride;
            let line: Vec<f64> = (0..length).map(|i| values[first + i * stride].into()).collect();
            profile.iter_mut().zip(&line).for_each(|(sum, value)| *sum += value / count as f64);
            rises.push(rise(&line));
            roughness += line.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>();
            faces[0].include(line[0]);
            faces[1].include(line[length - 1]);
        }
        rises.sort_by(f64::total_cmp);
        Self {
            profile,
            rise: rises[count / 2],
            roughness: roughness / (count * (length - 1)) as f64,
            face_range: faces[0].width().min(faces[1].width()),
        }
    }

    /// Whether this axis behaves as depth should, and `depth` does not.
    fn is_more_like_depth_than(&self, depth: &Self) -> bool {
        // Falling, the model would have to be upside down as well, which takes more to show.
        let is_clear = self.rise > CLEAR_RISE || self.rise < -2.0 * CLEAR_RISE;
        let ends_in_one_layer = self.face_range < 0.05 * depth.face_range;
        // Where columns lie far apart, they differ by more than the samples in one do.
        let lead = match (ends_in_one_layer, self.roughness > depth.roughness) {
            (true, true) => 1.5,
            (true, false) | (false, true) => 4.0,
            (false, false) => return false,
        };
        is_clear && self.rise.abs() > lead * depth.rise.abs()
    }

    /// Whether velocity falls to its lowest at the bottom: through several layers, or into water or
    /// air. One fast layer on a slow one could be permafrost, ice or basalt.
    fn is_upside_down(&self) -> bool {
        let span: crate::Span = self.profile.iter().copied().collect();
        let (top, bottom) = (self.profile[0], self.profile[self.profile.len() - 1]);
        let is_between = |mean: &&f64| (0.1..0.9).contains(&((**mean - bottom) / (top - bottom)));
        let is_gradual = 6 * self.profile.iter().filter(is_between).count() >= self.profile.len();
        let is_fluid = (1430.0..=1550.0).contains(&bottom) || bottom < 400.0;
        self.rise < -CLEAR_RISE
            && bottom < span.low + 0.05 * span.width()
            && (is_gradual || is_fluid)
    }
}

fn rise(line: &[f64]) -> f64 {
    let mean = |part: &[f64]| part.iter().sum::<f64>() / part.len() as f64;
    let quarter = (line.len() / 4).max(1);
    (mean(&line[line.len() - quarter..]) - mean(&line[..quarter])) / mean(line)
}

/// `values` are in m/s, with depth fastest. `storage` is none for SEG-Y and SU, whose traces run down.
pub fn check(
    values: &[f32],
    shape: [usize; 3],
    storage: Option<&ArrayLayout>,
    spec: &VelocitySpec,
) -> Result<()> {
    let is_all_stated = spec.axes.is_some() && spec.first_sample.is_some();
    if let Some(storage) = storage.filter(|storage| storage.is_shaped_by_job && !is_all_stated) {
        check_rows(values, shape, &storage.order)?;
    }
    let depth = Trend::along(values, shape, 2);
    let ends = |Trend { profile, .. }: &Trend| {
        format!("from {:.0} to {:.0} m/s", profile[0], profile[profile.len() - 1])
    };
    if let Some(ArrayLayout { order, is_shaped_by_job, .. }) =
        storage.filter(|it| !it.is_depth_known)
    {
        let long = (0..2).filter(|&axis| shape[axis] >= FEWEST_SAMPLES);
        let trends = long.map(|axis| (axis, Trend::along(values, shape, axis)));
        let likeliest = trends.max_by(|a, b| a.1.rise.abs().total_cmp(&b.1.rise.abs()));
        if let Some((axis, trend)) = likeliest.filter(|it| it.1.is_more_like_depth_than(&depth)) {
            let swapped = order.swapping(axis, 2);
            let shape = if *is_shaped_by_job { ", and keep nz last in velocity.shape" } else { "" };
            bail!(
                "its axes look swapped: velocity changes {} along {}, and little with depth. Give \
                 the order of its axes, slowest first, such as velocity.axes = \"{swapped}\"{shape}; \
                 or \"{order}\" if it is right as it is",
                ends(&trend),
                ["x", "y"][axis],
            );
        }
    }
    if spec.first_sample.is_some() || shape[2] < FEWEST_SAMPLES {
        return Ok(());
    }
    let right_as_it_is = "velocity.first_sample = \"top\" if it is right as it is";
    ensure!(
        depth.rise > -0.01 || depth.profile.iter().any(|&mean| mean > SLOWNESS_BELOW_M_S),
        "its values fall with depth, {}, which is too slow for rock. They look like slowness: name \
         its unit in velocity.unit, such as \"s/km\", \"s^2/km^2\" or \"us/ft\"; or set {right_as_it_is}",
        ends(&depth)
    );
    ensure!(
        !depth.is_upside_down(),
        "it seems to be upside down: velocity falls with depth, {}, and is lowest at the bottom. Set \
         velocity.first_sample = \"bottom\" to flip it, or {right_as_it_is}",
        ends(&depth)
    );
    Ok(())
}

/// Neighbouring rows are alike, so a file's values repeat best after the length of one row.
fn check_rows(values: &[f32], shape: [usize; 3], order: &AxisOrder) -> Result<()> {
    let strides = [shape[1] * shape[2], shape[2], 1];
    let stored = |index: usize| {
        let cell = |(rest, cell): (usize, usize), &axis: &usize| {
            (rest / shape[axis], cell + rest % shape[axis] * strides[axis])
        };
        f64::from(values[order.0.iter().rev().fold((index, 0), cell).1])
    };
    let change = |lag: usize| {
        let pairs = values.len() - lag;
        // Steps of the golden ratio meet every part of a row equally often.
        let firsts = (0..PAIRS_SAMPLED)
            .map(|i| ((i as f64 * 0.618_033_988_75).fract() * pairs as f64) as usize);
        firsts.map(|first| (stored(first + lag) - stored(first)).abs()).sum::<f64>()
    };
    // First the rows' length in samples, and in 3-D then the planes' in rows.
    let mut unit = 1;
    for &axis in order.0[1..].iter().rev() {
        let (given, count) = (shape[axis], values.len() / unit);
        if given.min(count / given) < FEWEST_SAMPLES {
            break;
        }
        // Less than 1 where values repeat better after this length than after those beside it.
        let dip = |length: usize| {
            2.0 * change(length * unit)
                / (change((length - 1) * unit) + change((length + 1) * unit))
        };
        let divisors = (FEWEST_SAMPLES..=count.isqrt()).filter(|n| count.is_multiple_of(*n));
        let others = divisors.flat_map(|n| [n, count / n]).filter(|n| !n.is_multiple_of(given));
        if dip(given) > 0.8 {
            let as_given = change(given * unit);
            let better = others.map(|length| (length, change(length * unit)));
            let better =
                better.filter(|&(length, change)| change < 0.25 * as_given && dip(length) < 0.6);
            if let Some((length, _)) = better.min_by(|a, b| a.1.total_cmp(&b.1)) {
                let (what, of) = if unit == 1 { ("rows", "samples") } else { ("planes", "rows") };
                bail!(
                    "its values lie in {what} of {length} {of}, and not of {given}, so the order of \
                     its axes or their lengths seem wrong. velocity.shape is [nx, (ny,) nz] whatever \
                     the file's order, which velocity.axes gives, slowest first: \"zx\" has x \
                     fastest. If it is right as it is, set velocity.axes = \"{order}\" and \
                     velocity.first_sample = \"top\""
                );
            }
        }
        unit *= given;
    }
    Ok(())
}
