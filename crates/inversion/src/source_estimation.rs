//! Source estimation: the one filter that best turns a shot's modelled traces into its records.
//!
//! With X and D the spectra of the windowed modelled and recorded traces, and sums over traces,
//! the filter is A = Σ X̄ D / (Σ |X|² + ε). The wavelet times A is the estimated source
//! (Pratt, Geophysics 64, 1999).

use crate::vectors::{add_scaled, divided, multiply, product};
use realfft::num_complex::Complex64;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use std::sync::Arc;

/// ε, as a share of the mean of Σ |X|² over all frequencies.
const DAMPING: f64 = 1e-3;

type Spectrum = Vec<Complex64>;

pub struct SourceEstimation {
    transform: Transform,
    /// The spectra of the modelled traces, whole and windowed, and of the windowed records.
    whole: Vec<Spectrum>,
    windowed: Vec<Spectrum>,
    recorded: Vec<Spectrum>,
    /// 1 / (Σ |X|² + ε), and A.
    inverse_power: Vec<f64>,
    filter: Spectrum,
}

impl SourceEstimation {
    /// Traces have `samples` each. `recorded` is already windowed.
    pub fn new(samples: usize, modelled: &[f32], window: &[f32], recorded: &[f32]) -> Self {
        let transform = Transform::new(samples);
        let [whole, windowed, recorded] = [modelled, &product(modelled, window), recorded]
            .map(|traces| transform.analyse(traces));
        let power: Vec<_> = correlate(&windowed, &windowed).iter().map(|sum| sum.re).collect();
        let damping = DAMPING * mean_of_both_sides(&power);
        let inverse_power: Vec<_> = power.iter().map(|it| divided(1.0, it + damping)).collect();
        let cross = correlate(&windowed, &recorded);
        let filter = cross.iter().zip(&inverse_power).map(|(cross, by)| cross * by).collect();
        Self { transform, whole, windowed, recorded, inverse_power, filter }
    }

    /// The modelled traces, had they come from the estimated source.
    pub fn filtered(&self) -> Vec<f32> {
        let at = |trace: usize, bin: usize| self.filter[bin] * self.whole[trace][bin];
        self.transform.synthesise(self.whole.len(), at)
    }

    /// Turns a derivative by the filtered samples into one by the modelled samples, which also act
    /// through A.
    pub fn adjoint(&self, derivative: &[f32], window: &[f32]) -> Vec<f32> {
        let (spectra, count) = (self.transform.analyse(derivative), self.whole.len());
        let by_filter = correlate(&spectra, &self.whole);
        let by_cross: Vec<_> =
            by_filter.iter().zip(&self.inverse_power).map(|(a, b)| a * b).collect();
        let by_power: Vec<_> =
            by_cross.iter().zip(&self.filter).map(|(a, b)| -(a * b).re).collect();
        let by_damping = DAMPING * mean_of_both_sides(&by_power);
        let mut pulled = self.transform.synthesise(count, |trace, bin| {
            by_cross[bin] * self.recorded[trace][bin]
                + 2.0 * (by_power[bin] + by_damping) * self.windowed[trace][bin]
        });
        multiply(&mut pulled, window);
        let direct = |trace: usize, bin: usize| self.filter[bin].conj() * spectra[trace][bin];
        add_scaled(&mut pulled, 1.0, &self.transform.synthesise(count, direct));
        pulled
    }
}

/// Σ ā b over traces.
fn correlate(a: &[Spectrum], b: &[Spectrum]) -> Spectrum {
    let mut sums = vec![Complex64::ZERO; a[0].len()];
    for (a, b) in a.iter().zip(b) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += a.conj() * b);
    }
    sums
}

/// The mean over all frequencies. Each but the first and the last also stands for its negative.
fn mean_of_both_sides(values: &[f64]) -> f64 {
    let last = values.len() - 1;
    (values.iter().sum::<f64>() - values[0].midpoint(values[last])) / last as f64
}

struct Transform {
    samples: usize,
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
}

impl Transform {
    /// A transform with room for a filter half as long as the traces.
    fn new(samples: usize) -> Self {
        let (length, mut planner) =
            ((samples * 3 / 2 + 1).next_power_of_two(), RealFftPlanner::new());
        let (forward, inverse) =
            (planner.plan_fft_forward(length), planner.plan_fft_inverse(length));
        Self { samples, forward, inverse }
    }

    fn analyse(&self, traces: &[f32]) -> Vec<Spectrum> {
        let analyse = |trace: &[f32]| {
            let (mut padded, mut bins) =
                (self.forward.make_input_vec(), self.forward.make_output_vec());
            padded.iter_mut().zip(trace).for_each(|(to, &from)| *to = from.into());
            self.forward.process(&mut padded, &mut bins).expect("the sizes are the plan's");
            bins
        };
        traces.chunks(self.samples).map(analyse).collect()
    }

    fn synthesise(&self, count: usize, at: impl Fn(usize, usize) -> Complex64) -> Vec<f32> {
        let (mut bins, mut padded) =
            (self.inverse.make_input_vec(), self.inverse.make_output_vec());
        let (mut traces, length) = (Vec::with_capacity(count * self.samples), padded.len());
        for trace in 0..count {
            bins.iter_mut().enumerate().for_each(|(bin, value)| *value = at(trace, bin));
            (bins[0].im, bins[length / 2].im) = (0.0, 0.0);
            self.inverse.process(&mut bins, &mut padded).expect("the sizes are the plan's");
            traces
                .extend(padded[..self.samples].iter().map(|value| (value / length as f64) as f32));
        }
        traces
    }
}
