//! Depth against vertical two-way time, under one place.

/// Both count from a datum, and are linear between points. The end layers go on.
#[derive(Clone, Debug)]
pub struct TimeDepth {
    depths_m: Vec<f64>,
    times_s: Vec<f64>,
}

fn interpolate(from: &[f64], to: &[f64], at: f64) -> f64 {
    let next = from.partition_point(|&it| it <= at).clamp(1, from.len() - 1);
    to[next - 1] + (at - from[next - 1]) * (to[next] - to[next - 1]) / (from[next] - from[next - 1])
}

impl TimeDepth {
    /// Takes each layer's two-way time and velocity, from the top down. There must be one.
    pub fn of_layers(layers: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let (mut depths_m, mut times_s) = (vec![0.0], vec![0.0]);
        for [across_s, m_s] in layers.into_iter().filter(|[across_s, _]| *across_s > 0.0) {
            depths_m.push(depths_m[depths_m.len() - 1] + across_s * m_s / 2.0);
            times_s.push(times_s[times_s.len() - 1] + across_s);
        }
        assert!(times_s.len() > 1, "there is a layer");
        Self { depths_m, times_s }
    }

    /// From interval velocities at even steps of depth. Each holds for half a step to either side.
    pub fn in_depth(column: &[f32], step_m: f64) -> Self {
        Self::of_samples(column, |m_s| 2.0 * step_m / m_s)
    }

    /// The same at even steps of two-way time.
    pub fn in_time(column: &[f32], step_s: f64) -> Self {
        Self::of_samples(column, |_| step_s)
    }

    fn of_samples(column: &[f32], across_s: impl Fn(f64) -> f64) -> Self {
        Self::of_layers(column.iter().enumerate().map(|(index, &m_s)| {
            [across_s(m_s.into()) * if index == 0 { 0.5 } else { 1.0 }, m_s.into()]
        }))
    }

    pub fn depth_m(&self, time_s: f64) -> f64 {
        interpolate(&self.times_s, &self.depths_m, time_s)
    }

    pub fn time_s(&self, depth_m: f64) -> f64 {
        interpolate(&self.depths_m, &self.times_s, depth_m)
    }

    /// The velocity that crosses a cell around `depth_m` in the right time.
    pub fn velocity_m_s(&self, depth_m: f64, cell_m: f64) -> f64 {
        2.0 * cell_m / (self.time_s(depth_m + cell_m / 2.0) - self.time_s(depth_m - cell_m / 2.0))
    }
}
