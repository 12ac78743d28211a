//! One trace of the sample, as it was recorded.

use echolith_grid::{Gather, Point, distance_m, offset_m, sinc_taps};

const SINC_RADIUS: usize = 4;

#[derive(Clone)]
pub struct NearTrace {
    /// The number of its shot in the sample.
    pub shot: usize,
    pub source_m: Point,
    pub receiver_m: Point,
    pub start_s: f64,
    pub interval_s: f64,
    pub values: Vec<f32>,
}

impl NearTrace {
    /// A copy of a gather's trace.
    pub fn of(gather: &Gather, shot: usize, trace: usize) -> Self {
        let Gather { source_m, interval_s, .. } = *gather;
        let (receiver_m, start_s) = (gather.receivers_m[trace], gather.starts_s[trace]);
        let values = gather.traces.trace(trace).to_vec();
        Self { shot, source_m, receiver_m, start_s, interval_s, values }
    }

    pub fn distance_m(&self) -> f64 {
        distance_m(self.source_m, self.receiver_m)
    }

    pub fn offset_m(&self) -> f64 {
        offset_m(self.source_m, self.receiver_m)
    }

    /// The length of the path that turns at a surface above both stations.
    pub fn ghost_path_m(&self, surface_m: f64) -> f64 {
        self.offset_m().hypot(self.source_m[2] + self.receiver_m[2] - 2.0 * surface_m)
    }

    pub fn time_s(&self, sample: usize) -> f64 {
        self.start_s + sample as f64 * self.interval_s
    }

    /// Interpolates `samples` values from record time `from_s` on, with zeros beyond the record.
    pub fn window(&self, from_s: f64, samples: usize) -> Vec<f32> {
        let position = (from_s - self.start_s) / self.interval_s;
        let mut window = vec![0.0; samples];
        for (tap, weight) in sinc_taps(position, SINC_RADIUS) {
            let pairs =
                window.iter_mut().skip(-tap as usize).zip(self.values.iter().skip(tap as usize));
            pairs.for_each(|(sum, value)| *sum += weight * value);
        }
        window
    }
}
