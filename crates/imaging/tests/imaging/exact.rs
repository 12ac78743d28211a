//! The wave of a Ricker source in a uniform medium, computed in time with none of the product.

use crate::PEAK_HZ;
use echolith_grid::{Gather, Point};
use std::f64::consts::PI;

pub fn ricker(time_s: f64) -> f64 {
    let phase = (PI * PEAK_HZ * time_s).powi(2);
    (1.0 - 2.0 * phase) * (-phase).exp()
}

pub struct Uniform {
    pub velocity_m_s: f64,
    pub is_3d: bool,
    pub delay_s: f64,
}

impl Uniform {
    fn pressure(&self, distance_m: f64, time_s: f64) -> f64 {
        let (travel_s, time_s) = (distance_m / self.velocity_m_s, time_s - self.delay_s);
        if self.is_3d {
            return ricker(time_s - travel_s) / (4.0 * PI * distance_m);
        }
        // The line source's 1/√(t² − τ²) loses its singularity under t = τ cosh u.
        let bound = |lag_s: f64| ((time_s + lag_s) / travel_s).max(1.0).acosh();
        let (low, high) = (bound(-2.0 / PEAK_HZ), bound(2.0 / PEAK_HZ));
        let step = (high - low) / 100.0;
        let at = |i| ricker(time_s - travel_s * (low + (f64::from(i) + 0.5) * step).cosh());
        (0..100).map(at).sum::<f64>() * step / (2.0 * PI)
    }

    /// Fills `gather` with the sum of the waves of `sources`, each with its strength.
    pub fn fill(&self, gather: &mut Gather, sources: &[(Point, f64)]) {
        for ((trace, receiver_m), start_s) in
            gather.traces.iter_mut().zip(&gather.receivers_m).zip(&gather.starts_s)
        {
            for (sample, value) in trace.iter_mut().enumerate() {
                let wave = |(source_m, strength): &(Point, f64)| {
                    let distance_m = (0..3)
                        .map(|axis| (source_m[axis] - receiver_m[axis]).powi(2))
                        .sum::<f64>()
                        .sqrt();
                    strength
                        * self.pressure(distance_m, start_s + sample as f64 * gather.interval_s)
                };
                *value = sources.iter().map(wave).sum::<f64>() as f32;
            }
        }
    }
}
