//! The demo's earth: a salt dome with an overhang, which has pushed up faulted sediments.

use echolith_grid::{Grid, Point, Volume};

const WATER_M_S: f64 = 1500.0;
const SALT_M_S: f64 = 4400.0;

pub struct Earth {
    pub grid: Grid,
}

impl Earth {
    /// The velocity that makes the shots.
    pub fn true_velocity(&self) -> Volume {
        Volume::from_fn(self.grid, |at| self.velocity_m_s(at, true))
    }

    /// What a geophysicist would have: the salt's outline and the trend with depth, but no layers.
    pub fn migration_velocity(&self) -> Volume {
        Volume::from_fn(self.grid, |at| self.velocity_m_s(at, false))
    }

    fn velocity_m_s(&self, [x, y, z]: Point, layered: bool) -> f32 {
        let [width_m, length_m, depth_m] = self.grid.end_m();
        // Lengths from here on are in model depths, from the dome's axis.
        let (east, north, down) =
            ((x - 0.48 * width_m) / depth_m, (y - 0.5 * length_m) / depth_m, z / depth_m);
        let radius = (east - 0.12 * (0.6 - down)).hypot(1.15 * north);
        // Edges are a cell thick, since a staircase would diffract.
        let past =
            |distance: f64| (0.5 + distance * depth_m / self.grid.spacing_m[2]).clamp(0.0, 1.0);

        let uplift = (0.04 + 0.16 * down) * (-(radius / 0.62).powi(2)).exp();
        let throw = 0.045 * past(east - 0.72 - 0.45 * down) * (2.5 * down).min(1.0);
        let horizon = down + uplift - throw + 0.02 * east;
        let layer = |n: i32| {
            let n = f64::from(n);
            let top = 0.2 + 0.062 * n + 0.016 * (2.3 * n).sin();
            (-1.0_f64).powf(n) * (0.055 + 0.025 * (1.7 * n).sin()) * past(horizon - top)
        };
        let layering = if layered { (0..15).map(layer).sum::<f64>() - 0.03 } else { 0.0 };
        let sediment_m_s = (1600.0 + 1500.0 * down) * (1.0 + layering);

        let cap = 0.15 * (1.0 - (radius / 0.42).hypot((down - 0.43) / 0.15));
        let stem =
            (0.1 + 0.45 * (down - 0.66).abs().powf(1.4) - radius).min(down - 0.45).min(0.9 - down);
        let in_salt = past(((40.0 * cap).exp() + (40.0 * stem).exp()).ln() / 40.0);
        let below_seabed = past(down - 0.11 - 0.01 * (3.0 * east).sin() + 0.4 * uplift);
        let blend =
            |a: f64, b: f64, share: f64| ((1.0 - share) / (a * a) + share / (b * b)).powf(-0.5);
        blend(blend(WATER_M_S, sediment_m_s, below_seabed), SALT_M_S, in_salt) as f32
    }
}
