//! The misfit between one shot's modelled and recorded traces, and its derivative.
//!
//! Both are first scaled to an energy of 1 a trace over the whole shot, before any mute. So neither
//! the unit of the records nor the strength of a shot matters.

use crate::cycle_skipping::is_cycle_skipped;
use crate::source_estimation::SourceEstimation;
use crate::transport::Transport;
use crate::vectors::{add_scaled, divided, multiply, norm, product, scale};
use echolith_grid::{Gather, Traces, distance_m, dot};
use echolith_imaging::{peak_of, ramp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// A trace begins to count as having an arrival, and then fully does, at these shares of the
/// strength that a tenth of its shot's traces exceed, once spreading is undone.
const ARRIVAL_SHARES: [f64; 2] = [0.01, 0.03];

/// Keeps a modelled trace that is this much weaker than expected from being divided by nothing.
const FAINT_SHARE: f64 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Misfit {
    /// Half the squared difference.
    #[default]
    LeastSquares,
    /// One less the normalised correlation of each pair of traces.
    Correlation,
    /// The cost of moving each normalised trace onto its record, in time and in amplitude.
    Transport,
}

/// How well some traces are modelled. Scores add up over shots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    pub misfit: f64,
    /// The misfit that traces of zeros would have.
    pub unfitted: f64,
    /// Traces with an arrival, and those of them that are more than half a period out.
    pub traces: f64,
    pub cycle_skipped: f64,
}

impl Score {
    pub fn to_vec(self) -> Vec<f64> {
        vec![self.misfit, self.unfitted, self.traces, self.cycle_skipped]
    }

    pub fn from_slice(values: &[f64]) -> Self {
        let [misfit, unfitted, traces, cycle_skipped] = values.try_into().unwrap_or_default();
        Self { misfit, unfitted, traces, cycle_skipped }
    }
}

pub struct ComparisonSettings {
    pub misfit: Misfit,
    pub estimates_source: bool,
    /// Whether least squares weighs each trace by the inverse of its recorded strength.
    pub balances: bool,
    pub is_3d: bool,
    /// The period of the band's strongest waves.
    pub period_s: f64,
    /// For transport, the delay that costs as much as the records' whole range of amplitude.
    pub longest_delay_s: f64,
}

/// One shot's records, ready to be compared.
pub struct Comparison {
    settings: ComparisonSettings,
    /// The number of samples in a trace, and in the dominant period.
    samples: usize,
    period: f64,
    /// Each sample's weight in scaling and in source estimation, and the records times that.
    window: Vec<f32>,
    windowed: Vec<f32>,
    /// Each sample's weight in the misfit, and the records times that.
    weights: Vec<f32>,
    pub observed: Vec<f32>,
    /// How surely each trace has an arrival that can be modelled, from 0 to 1.
    relevance: Vec<f64>,
}

pub struct MisfitTerms {
    pub score: Score,
    /// The modelled samples that were set against [`Comparison::observed`].
    pub fitted: Vec<f32>,
    /// The adjoint source: the misfit's derivative by each modelled sample.
    pub derivative: Traces,
}

impl Comparison {
    pub fn new(
        settings: ComparisonSettings,
        gather: &Gather,
        trace_weights: &[f64],
        tapers: Traces,
        mut weights: Traces,
    ) -> Self {
        let (samples, mut window) = (tapers.samples, tapers.values);
        let mut windowed = product(&gather.traces.values, &window);
        let exponent = if settings.is_3d { 1.0 } else { 0.5 };
        let spreading =
            gather.receivers_m.iter().map(|&at| distance_m(gather.source_m, at).powf(exponent));
        let strengths: Vec<_> =
            windowed.chunks(samples).zip(spreading).map(|(trace, by)| norm(trace) * by).collect();
        let mut sorted = strengths.clone();
        sorted.sort_by(f64::total_cmp);
        let strong = sorted[sorted.len() * 9 / 10];
        let arrival =
            |strength| ramp(divided(strength, strong), ARRIVAL_SHARES[0], ARRIVAL_SHARES[1]);
        let relevance: Vec<_> = strengths
            .iter()
            .zip(trace_weights)
            .map(|(&strength, trace_weights)| trace_weights * arrival(strength))
            .collect();

        let traces = window.chunks_mut(samples).zip(windowed.chunks_mut(samples));
        for (index, (window, windowed)) in traces.enumerate() {
            let (weight, evened) = match settings.misfit {
                Misfit::LeastSquares => (trace_weights[index], 1.0),
                // Nothing is left of a trace's own gain; the nearest, which are best modelled, lead.
                Misfit::Correlation | Misfit::Transport => {
                    (relevance[index], divided(strong, strengths[index]))
                }
            };
            scale(window, weight);
            scale(windowed, weight * evened);
        }
        let factor = divided((trace_weights.len() as f64).sqrt(), norm(&windowed));
        scale(&mut windowed, factor);

        if settings.balances {
            let traces = weights.iter_mut().zip(windowed.chunks(samples)).zip(&relevance);
            for ((weights, windowed), &relevance) in traces {
                scale(weights, divided(relevance, norm(&product(windowed, weights))));
            }
        }
        let observed = product(&windowed, &weights.values);
        multiply(&mut weights.values, &window);
        let (period, weights) = (settings.period_s / gather.interval_s, weights.values);
        Self { settings, samples, period, window, windowed, weights, observed, relevance }
    }

    pub fn compare(&self, modelled: Traces, counts_cycle_skips: bool) -> MisfitTerms {
        let (count, mut scaled) = (modelled.count() as f64, modelled.values);
        let factor = divided(count.sqrt(), norm(&product(&scaled, &self.window)));
        scale(&mut scaled, factor);
        let source_estimation = (self.settings.estimates_source)
            .then(|| SourceEstimation::new(self.samples, &scaled, &self.window, &self.windowed));
        let mut fitted =
            source_estimation.as_ref().map_or_else(|| scaled.clone(), SourceEstimation::filtered);
        multiply(&mut fitted, &self.weights);

        let (mut score, mut derivative) = match self.settings.misfit {
            Misfit::LeastSquares => self.least_squares(&fitted),
            Misfit::Correlation => self.correlation(&fitted),
            Misfit::Transport => self.transport(&fitted),
        };
        let pairs = fitted.chunks(self.samples).zip(self.observed.chunks(self.samples));
        for ((fitted, observed), relevance) in
            pairs.zip(&self.relevance).filter(|_| counts_cycle_skips)
        {
            if let Some(cycle_skipped) = is_cycle_skipped(fitted, observed, self.period) {
                score.traces += relevance;
                score.cycle_skipped += relevance * f64::from(cycle_skipped);
            }
        }

        // Back through each step in turn. The filter and the factor depend on the traces too.
        multiply(&mut derivative, &self.weights);
        if let Some(source_estimation) = source_estimation {
            derivative = source_estimation.adjoint(&derivative, &self.window);
        }
        let along = dot(&derivative, &scaled) / count;
        multiply(&mut scaled, &self.window);
        add_scaled(&mut derivative, -along, &product(&scaled, &self.window));
        scale(&mut derivative, factor);
        MisfitTerms {
            score,
            fitted,
            derivative: Traces { samples: self.samples, values: derivative },
        }
    }

    fn least_squares(&self, fitted: &[f32]) -> (Score, Vec<f32>) {
        let mut residual = fitted.to_vec();
        add_scaled(&mut residual, -1.0, &self.observed);
        let [misfit, unfitted] = [&residual, &self.observed].map(|it| 0.5 * dot(it, it));
        (Score { misfit, unfitted, ..Score::default() }, residual)
    }

    fn correlation(&self, fitted: &[f32]) -> (Score, Vec<f32>) {
        let (mut score, mut derivative) = (Score::default(), vec![0.0; fitted.len()]);
        let pairs = fitted.chunks(self.samples).zip(self.observed.chunks(self.samples));
        let traces = pairs.zip(derivative.chunks_mut(self.samples)).zip(&self.relevance);
        for (((fitted, observed), derivative), &relevance) in traces {
            let recorded = norm(observed);
            if recorded > 0.0 {
                let modelled = norm(fitted).hypot(FAINT_SHARE * recorded);
                let cosine = dot(fitted, observed) / (modelled * recorded);
                score.misfit += relevance * (1.0 - cosine);
                score.unfitted += relevance;
                add_scaled(derivative, -relevance / (modelled * recorded), observed);
                add_scaled(derivative, relevance * cosine / modelled.powi(2), fitted);
            }
        }
        (score, derivative)
    }

    fn transport(&self, fitted: &[f32]) -> (Score, Vec<f32>) {
        let (mut score, mut derivative) = (Score::default(), vec![0.0; fitted.len()]);
        let delay = self.settings.longest_delay_s / self.settings.period_s * self.period;
        let pairs = fitted.par_chunks(self.samples).zip(self.observed.par_chunks(self.samples));
        let traces = pairs.zip(derivative.par_chunks_mut(self.samples)).zip(&self.relevance);
        let traces = traces.filter(|(((_, observed), _), _)| norm(observed) > 0.0);
        let terms = traces.map_init(
            Transport::default,
            |transport, (((fitted, observed), derivative), &relevance)| {
                let recorded = norm(observed);
                let modelled = norm(fitted).hypot(FAINT_SHARE * recorded);
                let [fitted, observed] =
                    [(fitted, modelled), (observed, recorded)].map(|(trace, norm)| {
                        Vec::from_iter(trace.iter().map(|&it| (f64::from(it) / norm) as f32))
                    });
                let per_sample = 2.0 * peak_of(&observed) / delay as f32;
                let cost = transport.solve(&fitted, &observed, per_sample, delay as usize + 1);
                let moved =
                    fitted.iter().zip(&transport.partners).map(|(it, &to)| it - observed[to]);
                let residual: Vec<_> = moved.collect();
                add_scaled(derivative, relevance / modelled, &residual);
                add_scaled(derivative, -relevance * dot(&residual, &fitted) / modelled, &fitted);
                [0.5 * relevance * cost, 0.5 * relevance]
            },
        );
        for [misfit, unfitted] in Vec::from_par_iter(terms) {
            score.misfit += misfit;
            score.unfitted += unfitted;
        }
        (score, derivative)
    }
}
