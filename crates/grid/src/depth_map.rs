//! Depth steps that vary smoothly.

/// Relates the evenly spaced *mapped* depths of a grid to true ones. Above its first sample and
/// below its last, the step stays as it is there.
#[derive(Clone, Debug)]
pub struct DepthMap {
    origin_m: f64,
    cell_m: f64,
    /// At each sample, its true step over `cell_m`. Between samples it changes linearly.
    stretch: Vec<f64>,
    /// The true distance of each sample from the first, in units of `cell_m`.
    distances: Vec<f64>,
}

impl DepthMap {
    /// The first sample lies at `origin_m` in either kind of depth. `stretch` is not empty.
    pub fn new(origin_m: f64, cell_m: f64, stretch: Vec<f64>) -> Self {
        let mut distances = vec![0.0; stretch.len()];
        for i in 1..stretch.len() {
            distances[i] = distances[i - 1] + stretch[i - 1].midpoint(stretch[i]);
        }
        Self { origin_m, cell_m, stretch, distances }
    }

    /// The stretch of each sample.
    pub fn stretches(&self) -> &[f64] {
        &self.stretch
    }

    /// The sample at or above a mapped depth, the distance from it, and how fast the stretch grows.
    fn place(&self, mapped_m: f64) -> (usize, f64, f64) {
        let position = (mapped_m - self.origin_m) / self.cell_m;
        let sample = (position as usize).min(self.stretch.len() - 1);
        (sample, position - sample as f64, self.growth(sample, position))
    }

    fn growth(&self, sample: usize, position: f64) -> f64 {
        let next = self.stretch.get(sample + 1).filter(|_| position > 0.0);
        next.map_or(0.0, |next| next - self.stretch[sample])
    }

    pub fn stretch_at(&self, mapped_m: f64) -> f64 {
        let (sample, past, growth) = self.place(mapped_m);
        self.stretch[sample] + growth * past
    }

    pub fn true_m(&self, mapped_m: f64) -> f64 {
        let (sample, past, growth) = self.place(mapped_m);
        let distance = self.distances[sample] + past * (self.stretch[sample] + growth * past / 2.0);
        self.origin_m + self.cell_m * distance
    }

    /// The inverse of [`Self::true_m`].
    pub fn mapped_m(&self, true_m: f64) -> f64 {
        let distance = (true_m - self.origin_m) / self.cell_m;
        let sample = self.distances.partition_point(|&it| it <= distance).saturating_sub(1);
        let (left, stretch) = (distance - self.distances[sample], self.stretch[sample]);
        let root = (stretch * stretch + 2.0 * self.growth(sample, distance) * left).sqrt();
        self.origin_m + self.cell_m * (sample as f64 + 2.0 * left / (stretch + root))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_that_grows_linearly_gives_a_parabola_and_back() {
        let map = DepthMap::new(-30.0, 10.0, (0..50).map(|i| 1.0 + 0.04 * f64::from(i)).collect());
        for cells in [0.0, 0.3, 17.5, 49.0] {
            let expected_m = -30.0 + 10.0 * (cells + 0.02 * cells * cells);
            assert!((map.true_m(-30.0 + 10.0 * cells) - expected_m).abs() < 1e-9);
        }
        for mapped_m in [-500.0, -30.0, 3.3, 255.5, 460.0, 2000.0] {
            assert!((map.mapped_m(map.true_m(mapped_m)) - mapped_m).abs() < 1e-9);
        }
    }
}
