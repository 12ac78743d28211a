//! Air above the ground in a velocity model.
//!
//! Stations on the ground would lie half in it, and its slow waves would set the computing cell. So it
//! is replaced by the rock just below, through which waves then leave the model.

use crate::Finding;
use crate::statistics::{median, quantile};
use echolith_grid::{AnyVolume, Point, Volume};
use serde::{Deserialize, Serialize};

/// No ground is as slow as this for long.
const FASTEST_AIR_M_S: f32 = 400.0;
/// A filled layer keeps this near to its top value, and the ground is this much faster.
const UNIFORM: f32 = 1.01;
const LEAST_CONTRAST: f32 = 1.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Air {
    /// The number of air samples at the top of each column.
    pub samples: Vec<u32>,
    speed_m_s: f32,
}

impl Air {
    /// Air is a uniform, slow top layer on whose bottom the stations stand. Under water they would lie
    /// within it. `sources_m` and `receivers_m` are a sample.
    pub fn find(velocity: &AnyVolume, sources_m: &[Point], receivers_m: &[Point]) -> Option<Self> {
        let (grid, depths) = (&velocity.grid, velocity.grid.shape[2]);
        let columns = || velocity.values.chunks(depths);
        let fill_m_s = quantile(columns().map(|column| column[0].into()), 0.1) as f32;
        let is_slow = fill_m_s < FASTEST_AIR_M_S;
        let thickness = |column: &[f32]| {
            let is_fill = |v: &&f32| (fill_m_s / UNIFORM..fill_m_s * UNIFORM).contains(*v);
            let count = column.iter().take_while(is_fill).count();
            // Only real air is still known once it has been smoothed.
            let mut below = column[count..].iter().take(if is_slow { 8 } else { 1 });
            if below.any(|&v| v > LEAST_CONTRAST * fill_m_s) { count } else { 0 }
        };
        // In samples, how far each station lies below the first one of the ground.
        let buried = |stations_m: &[Point]| -> Vec<f64> {
            let of_station = |&at_m: &Point| {
                let [x, y, _] = grid.nearest(at_m);
                let ground = thickness(velocity.column(x, y));
                // A layer whose very top they stand on is weathered ground.
                let is_on_top = at_m[2] < grid.origin_m[2] + 0.1 * grid.spacing_m[2];
                let buried = (at_m[2] - grid.position_m(2, ground)) / grid.spacing_m[2];
                (ground > 0).then_some(if is_on_top { f64::MIN } else { buried })
            };
            stations_m.iter().filter_map(of_station).collect()
        };
        let (sources, receivers) = (buried(sources_m), buried(receivers_m));
        let is_in_it = |buried: &[f64]| median(buried.iter().copied()) < -1.5;
        let typical = median(receivers.iter().copied());
        // Stations that hang just above a shallow seabed are still in the sea.
        let is_under_sea = crate::WATER_M_S.contains(&fill_m_s)
            && median(receivers_m.iter().map(|at| at[2])) > 0.0;
        // A faster fill is told from a layer of rock by the stations following its relief.
        let [lowest, highest] =
            [0.05, 0.95].map(|share| quantile(receivers_m.iter().map(|at| at[2]), share));
        let follows =
            2 * receivers.len() > receivers_m.len() && highest - lowest > grid.spacing_m[2];
        let is_ground =
            is_slow || follows && quantile(receivers.iter().copied(), 0.9) < 0.5 && !is_under_sea;
        if !is_ground || is_in_it(&sources) || is_in_it(&receivers) {
            return None;
        }
        // Smoothing smears the air into samples that still lie above the ground.
        let smeared = (typical + 1.0 - 1e-6).floor() as usize;
        let mut air = Self { samples: Vec::new(), speed_m_s: fill_m_s };
        for column in columns() {
            let mut count = thickness(column);
            let rises = |at: &usize| column.get(at + 1).is_some_and(|&next| next > column[*at]);
            count += (count..count + smeared).take_while(rises).count() * usize::from(count > 0);
            air.samples.push(count as u32);
        }
        air.samples.iter().any(|&count| count > 0).then_some(air)
    }

    pub fn fill(&self, velocity: &mut Volume) {
        for (column, &count) in
            velocity.values.chunks_mut(velocity.grid.shape[2]).zip(&self.samples)
        {
            let (air, ground) = column.split_at_mut(count as usize);
            air.fill(ground[0]);
        }
    }

    pub fn finding(&self) -> Finding {
        let evidence = format!(
            "the model's top {} sample(s) at most hold {:.0} m/s, and the stations stand on their bottom",
            self.samples.iter().max().unwrap_or(&0),
            self.speed_m_s
        );
        Finding::new("air", "replaced by the ground below it", evidence, "conditioning.fill_air")
    }
}
