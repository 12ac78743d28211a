//! The derivative of the traces by the velocity inside the absorbing layers.
//!
//! A layer of damping d stretches its axis by s = 1 + d / (1 + α − z⁻¹), and the scheme is symmetric
//! only once it is multiplied by s. So there the true adjoint wavefield is s times the one that is
//! propagated. If the receivers' traces first pass through 1 / (1 + α − z⁻¹), and u is their wavefield,
//! that is (1 + α + d) u[n] − u[n + 1]: two correlations, and no further propagation.
//!
//! Where layers cross, their stretches multiply, and the higher powers of the filter take a second
//! propagation. Little returns from there unless the source is near. So those corners are otherwise left
//! out, of Born modelling and of its adjoint alike.

use crate::Medium;
use echolith_grid::Traces;
use rayon::prelude::*;

impl Medium {
    /// The filter 1 / (1 + α − z⁻¹), in reversed time.
    pub(crate) fn integrate_backwards(&self, traces: &mut Traces) {
        let decay = 1.0 / (1.0 + self.cpml[0].shift);
        traces.values.par_chunks_mut(traces.samples).for_each(|trace| {
            let mut sum = 0.0;
            for value in trace.iter_mut().rev() {
                sum = decay * (sum + f64::from(*value));
                *value = sum as f32;
            }
        });
    }

    /// Turns the correlations with the newest level of u and with the earlier into the image. The
    /// corners need the same of a wavefield that was filtered `thrice`.
    pub(crate) fn join_correlations(
        &self,
        [mut newest, earlier]: [Vec<f32>; 2],
        thrice: Option<[Vec<f32>; 2]>,
    ) -> Vec<f32> {
        let one = 1.0 + self.cpml[0].shift;
        self.map_cells(&mut newest, thrice.is_some(), |value, index, [x, y, z]| {
            let [pairs, triple] = [x * y + y * z + z * x, x * y * z];
            let higher = thrice.as_ref().map_or(0.0, |[newest, earlier]| {
                (one * pairs + triple) * f64::from(newest[index])
                    - pairs * f64::from(earlier[index])
            });
            ((one + x + y + z) * f64::from(value) - f64::from(earlier[index]) + higher) as f32
        });
        newest
    }

    /// The same weights for the `strength` of Born's scatterers.
    pub(crate) fn weigh_scatterers(&self, strength: &mut [f32], with_corners: bool) {
        self.map_cells(strength, with_corners, |value, _, _| value);
    }

    /// `map` takes a cell's value, index and dampings. Its result is weighted as the second derivative
    /// in time is.
    fn map_cells(
        &self,
        values: &mut [f32],
        with_corners: bool,
        map: impl Fn(f32, usize, [f64; 3]) -> f32 + Sync,
    ) {
        let dampings = self.cpml.each_ref().map(|cpml| {
            let pairs = cpml.at_cells.gain.iter().zip(&cpml.at_cells.decay);
            Vec::from_iter(
                pairs.map(|(gain, decay)| f64::from(-gain / decay.max(f32::MIN_POSITIVE))),
            )
        });
        let ([_, rows, depths], inertia) = (self.grid.shape, self.coefficients.inertia.as_ref());
        values.par_chunks_mut(depths).enumerate().for_each(|(row, column)| {
            for (z, value) in column.iter_mut().enumerate() {
                let (index, [x, y]) = (row * depths + z, [row / rows, row % rows]);
                let each = [dampings[0][x], dampings[1][y], dampings[2][z]];
                *value = match with_corners || each.iter().filter(|&&it| it > 0.0).count() < 2 {
                    true => map(*value, index, each) * inertia.map_or(1.0, |it| it[index]),
                    false => 0.0,
                };
            }
        });
    }
}
