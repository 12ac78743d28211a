//! One shot's terms in least-squares migration, which fits the records d by B x: the Born traces of
//! a change x of the squared slowness, weighted as the records are
//! (Nemeth, Wu and Schuster, Geophysics 64, 1999).

use crate::records::{Physics, mute_ends_s, tapers, trace_weights};
use crate::vectors::{add_scaled, divided, multiply, norm, scale};
use echolith_grid::{AnyVolume, Gather, Grid, Traces, dot};
use echolith_imaging::{Acoustics, BornOperator, Conditioning, Error, Model, Patch};
use echolith_wave::Propagator;

pub struct LsrtmOperator<'a> {
    physics: &'a Physics,
    velocity: &'a AnyVolume,
    acoustics: Acoustics<'a>,
    /// The grid of x.
    grid: Grid,
    period_s: f64,
    onset_s: f64,
}

impl<'a> LsrtmOperator<'a> {
    pub fn new(physics: &'a Physics, model: &Model<'a>, grid: Grid) -> Result<Self, Error> {
        let (acoustics, period_s) =
            (physics.acoustics(model)?.for_image(), physics.dominant_hz().recip());
        let velocity = model.velocity;
        Ok(Self { physics, velocity, acoustics, grid, period_s, onset_s: physics.onset_s() })
    }

    /// ‖d‖² and Bᵀ d, with the illumination, for d in multiples of `unit`.
    ///
    /// No scattering explains the wave of the velocity itself, such as the direct one. As much of
    /// that as the records hold is first taken from them, unless a mute has removed most of it. The
    /// rest is then the velocity's own reflections, which belong in the image.
    pub fn migrate(
        &self,
        propagator: &mut Propagator,
        mut gather: Gather,
        unit: f64,
    ) -> Result<Option<(f64, Patch)>, Error> {
        let Some((born, weights, mut records)) = self.open(propagator, &mut gather, unit)? else {
            return Ok(None);
        };
        let (unscattered, state) = born.forward_store(propagator)?;
        if !is_mostly_muted(&unscattered, &weights) {
            let mut unscattered = unscattered.values;
            multiply(&mut unscattered, &weights);
            let share =
                divided(dot(&unscattered, &records.values), dot(&unscattered, &unscattered));
            add_scaled(&mut records.values, -share, &unscattered);
        }
        let energy = dot(&records.values, &records.values);
        multiply(&mut records.values, &weights);
        Ok(Some((energy, born.jacobian_adjoint(state, records, true)?)))
    }

    /// ‖B x‖² and Bᵀ B x.
    pub fn normal_operator(
        &self,
        propagator: &mut Propagator,
        mut gather: Gather,
        change: &[f32],
    ) -> Result<Option<(f64, Patch)>, Error> {
        let unit = echolith_imaging::peak_of(&gather.traces.values).into();
        let Some((born, weights, _)) = self.open(propagator, &mut gather, unit)? else {
            return Ok(None);
        };
        let mut traces = born.jacobian(propagator, change)?;
        multiply(&mut traces.values, &weights);
        let energy = dot(&traces.values, &traces.values);
        multiply(&mut traces.values, &weights);
        Ok(Some((energy, born.jacobian_adjoint(born.store(propagator)?, traces, false)?)))
    }

    /// The shot, the weight of each sample, and the records times that; none if it adds nothing.
    fn open(
        &self,
        propagator: &Propagator,
        gather: &mut Gather,
        unit: f64,
    ) -> Result<Option<(BornOperator, Vec<f32>, Traces)>, Error> {
        let Self { physics, velocity, period_s, onset_s, .. } = *self;
        let Conditioning { band_hz, balance, .. } = physics.conditioning;
        if gather.traces.values.iter().all(|&value| value == 0.0) {
            return Ok(None);
        }
        let mute_ends_s = mute_ends_s(gather);
        physics.prepare(gather, unit, |_| 1.0, velocity);
        let Some(born) =
            BornOperator::new(&self.grid, &self.acoustics, gather, band_hz, propagator)?
        else {
            return Ok(None);
        };

        let mut weights = physics.weights(gather, velocity);
        multiply(&mut weights.values, &tapers(gather, &mute_ends_s, period_s, onset_s).values);
        let traces = weights.iter_mut().zip(trace_weights(gather, born.cell_m()));
        traces.for_each(|(weights, trace_weights)| scale(weights, trace_weights));
        let mut records = gather.traces.clone();
        multiply(&mut records.values, &weights.values);
        if balance {
            let length = (records.samples as f64).sqrt();
            records.iter_mut().for_each(|trace| scale(trace, divided(length, norm(trace))));
        }
        Ok(Some((born, weights.values, records)))
    }
}

/// Whether most of the energy lies in samples of no weight, among the traces that have any.
fn is_mostly_muted(traces: &Traces, weights: &[f32]) -> bool {
    let pairs = traces.iter().zip(weights.chunks(traces.samples));
    let used = pairs.filter(|(_, weights)| weights.iter().any(|&weight| weight != 0.0));
    let mut energies = [0.0; 2];
    for (&value, &weight) in used.flat_map(|(trace, weights)| trace.iter().zip(weights)) {
        energies[usize::from(weight == 0.0)] += f64::from(value).powi(2);
    }
    let [kept, muted] = energies;
    muted > kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mute_counts_if_it_covers_the_direct_wave_and_a_dropped_trace_does_not() {
        let traces = Traces { samples: 3, values: vec![90.0, 0.0, 1.0, 0.0, 9.0, 1.0] };
        assert!(is_mostly_muted(&traces, &[0.0, 0.0, 0.0, 0.0, 0.0, 1.0]));
        assert!(!is_mostly_muted(&traces, &[0.0, 0.0, 0.0, 0.0, 0.5, 1.0]));
    }
}
