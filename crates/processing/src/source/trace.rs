//! One trace of the sample, as it was recorded.

use echolith_grid::{Gather, Point, distance_m, is_live, windowed_sinc};

const SINC_RADIUS: usize = 4;

#[derive(Clone)]
pub struct NearTrace {
    /// Its place in the sample.
    pub shot: usize,
    pub source_m: Point,
    pub receiver_m: Point,
    pub start_s: f64,
    pub interval_s: f64,
    pub values: Vec<f32>,
}

impl NearTrace {
    /// The live traces of a gather that are `wanted`, each with its number there.
    pub fn all_of(
        gather: &Gather,
        shot: usize,
        wanted: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (usize, Self)> {
        let traces = gather.traces.iter().enumerate();
        let live = traces.filter(move |(own, values)| wanted(*own) && is_live(values));
        live.map(move |(own, values)| {
            let Gather { source_m, interval_s, .. } = *gather;
            let (receiver_m, start_s) = (gather.receivers_m[own], gather.starts_s[own]);
            (own, Self { shot, source_m, receiver_m, start_s, interval_s, values: values.to_vec() })
        })
    }

    pub fn distance_m(&self) -> f64 {
        distance_m(self.source_m, self.receiver_m)
    }

    pub fn offset_m(&self) -> f64 {
        (self.receiver_m[0] - self.source_m[0]).hypot(self.receiver_m[1] - self.source_m[1])
    }

    /// The length of the path that turns at a surface above both stations.
    pub fn ghost_path_m(&self, surface_m: f64) -> f64 {
        self.offset_m().hypot(self.source_m[2] + self.receiver_m[2] - 2.0 * surface_m)
    }

    pub fn time_s(&self, sample: usize) -> f64 {
        self.start_s + sample as f64 * self.interval_s
    }

    /// So many samples from record time `from_s` on, with zeros beyond the record.
    pub fn window(&self, from_s: f64, samples: usize) -> Vec<f32> {
        let position = (from_s - self.start_s) / self.interval_s;
        let mut window = vec![0.0; samples];
        for tap in (0..2 * SINC_RADIUS).map(|tap| position.ceil() + tap as f64 - SINC_RADIUS as f64)
        {
            let weight = windowed_sinc(tap - position, SINC_RADIUS) as f32;
            let pairs =
                window.iter_mut().skip(-tap as usize).zip(self.values.iter().skip(tap as usize));
            pairs.for_each(|(sum, value)| *sum += weight * value);
        }
        window
    }
}
