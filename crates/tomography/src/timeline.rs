//! A gather's vertical axis as two-way time below the stations, in which every event has about the
//! same wavelet.

use crate::TimeDepth;
use echolith_grid::{AnyVolume, Grid, sinc_taps};

pub const SAMPLES_A_PERIOD: usize = 8;

pub struct Timeline {
    pub step_s: f64,
    /// At each time: the fractional index on the image's vertical axis, and two velocities.
    pub places: Vec<f64>,
    pub rms_m_s: Vec<f64>,
    pub interval_m_s: Vec<f64>,
}

/// The column of `volume` that is nearest to one of `image`.
fn column_under<'a>(volume: &'a AnyVolume, image: &Grid, [x, y]: [usize; 2]) -> &'a [f32] {
    let [x, y, _] = volume.grid.nearest([image.position_m(0, x), image.position_m(1, y), 0.0]);
    volume.column(x, y)
}

impl Timeline {
    /// For a `column` of an image in depth, whose stations lie at about `stations_m`.
    pub fn in_depth(
        velocity: &AnyVolume,
        image: &Grid,
        column: [usize; 2],
        stations_m: f64,
        period_s: f64,
    ) -> Self {
        let (top_m, step_s) = (velocity.grid.origin_m[2], period_s / SAMPLES_A_PERIOD as f64);
        let earth =
            TimeDepth::in_depth(column_under(velocity, image, column), velocity.grid.spacing_m[2]);
        let [first_s, last_s] = [stations_m, image.end_m()[2]].map(|it| earth.time_s(it - top_m));
        let depth_m = |sample: f64| top_m + earth.depth_m(first_s + sample * step_s);
        let samples = (0..((last_s - first_s) / step_s) as usize + 1).map(|it| it as f64);
        let interval_m_s: Vec<_> =
            samples.clone().map(|it| 2.0 * (depth_m(it + 1.0) - depth_m(it)) / step_s).collect();
        let rms_m_s = interval_m_s.iter().zip(1..).scan(0.0, |sum, (m_s, count): (_, u32)| {
            *sum += m_s * m_s;
            Some((*sum / f64::from(count)).sqrt())
        });
        let places = samples.map(|it| image.index_at(2, depth_m(it))).collect();
        Self { step_s, places, rms_m_s: rms_m_s.collect(), interval_m_s }
    }

    /// The same for an image in time, and its `rms` velocities.
    pub fn in_time(rms: &AnyVolume, image: &Grid, column: [usize; 2], period_s: f64) -> Self {
        let (step_s, own) = (period_s / SAMPLES_A_PERIOD as f64, column_under(rms, image, column));
        let times_s = (0..(image.end_m()[2] / step_s) as usize + 1).map(|it| it as f64 * step_s);
        let rms_m_s: Vec<_> =
            times_s.clone().map(|it| own[rms.grid.nearest([0.0, 0.0, it])[2]].into()).collect();
        let places = times_s.map(|it| image.index_at(2, it)).collect();
        Self { step_s, places, interval_m_s: rms_m_s.clone(), rms_m_s }
    }

    /// Resamples `traces` that each have so many `samples`.
    pub(crate) fn resample(&self, traces: &[f32], samples: usize) -> Vec<Vec<f32>> {
        let is_held = |(index, _): &(f64, f32)| (0.0..samples as f64).contains(index);
        let taps_at = |&place: &f64| Vec::from_iter(sinc_taps(place, 4).filter(is_held));
        let taps: Vec<_> = self.places.iter().map(taps_at).collect();
        let value = |trace: &[f32], taps: &[(f64, f32)]| {
            taps.iter().map(|&(index, weight)| trace[index as usize] * weight).sum()
        };
        traces.chunks(samples).map(|it| taps.iter().map(|taps| value(it, taps)).collect()).collect()
    }
}
