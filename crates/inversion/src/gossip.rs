//! One rank's descent in an inversion with no master (Lian and others, ICML 2018).
//!
//! Each rank steps its own model on a few shots at a time, and averages it with its neighbours' as
//! their models come. A model counts in each column by how well its rank's shots light that.

use crate::fwi_state::Evaluation;
use crate::preconditioner::Preconditioner;
use crate::vectors::{add_scaled, divided, scale};
use echolith_grid::{Volume, dot};
use serde::{Deserialize, Serialize};

/// Polyak's step would bring a quadratic misfit halfway to zero. This many of it are taken at first.
const POLYAK_SHARE: f64 = 0.7;
const MOMENTUM: f64 = 0.6;
/// The weight of each batch in the means that set the step.
const FORGETTING: f64 = 0.2;
/// No step changes a sample by more than this share of it.
const MOST_CHANGE: f64 = 0.02;
/// A model or a gradient that is so many steps of each rank behind the newest is not used.
const MOST_STALENESS: f64 = 12.0;
/// Columns with less than this share of a rank's best light are not sent.
const LEAST_LIGHT: f32 = 0.003;
/// The result is a mean of all ranks' models, by this power of how late each was.
const LATENESS_POWER: i32 = 16;

/// What all ranks are told at the start.
#[derive(Serialize, Deserialize)]
pub struct DescentSettings {
    /// The preconditioner's, and the radius of its smoothing.
    pub weights: Vec<f32>,
    pub radius_m: f64,
    pub bounds_m_s: [f32; 2],
    /// The steps that all ranks take together, and the share of the stage that was done before them.
    pub steps: usize,
    pub share_done: f64,
}

/// Some columns of a rank's model.
#[derive(Serialize, Deserialize)]
pub struct Gossip {
    step: usize,
    /// Each with its light.
    columns: Vec<(u32, f32)>,
    change: Vec<f32>,
}

pub struct Descent {
    start: Volume,
    settings: DescentSettings,
    preconditioner: Preconditioner,
    /// How many slots descend at once, in all ranks.
    workers: f64,
    change: Vec<f32>,
    momentum: Vec<f32>,
    /// The mean light of its batches in each column, and their number.
    light: Vec<f32>,
    batches: usize,
    /// Running means of a batch's misfit, and of its slope along the step.
    means: [f64; 2],
    /// The latest step, of any rank, that its model has taken in.
    newest: usize,
}

impl Descent {
    pub fn new(start: Volume, settings: DescentSettings, workers: usize) -> Self {
        let (grid, weights) = (start.grid, settings.weights.clone());
        Self {
            preconditioner: Preconditioner::new(
                Volume { grid, values: weights },
                settings.radius_m,
                [0.0, 1.0],
            ),
            workers: workers as f64,
            change: vec![0.0; grid.cells()],
            momentum: vec![0.0; grid.cells()],
            light: vec![0.0; grid.shape[0] * grid.shape[1]],
            batches: 0,
            means: [0.0; 2],
            newest: 0,
            start,
            settings,
        }
    }

    pub fn velocity(&self) -> Vec<f32> {
        self.start.values.iter().zip(&self.change).map(|(start, change)| start + change).collect()
    }

    pub fn newest(&self) -> usize {
        self.newest
    }

    fn staleness(&self, step: usize) -> f64 {
        self.newest.saturating_sub(step) as f64 / self.workers
    }

    /// Averages its model with its neighbours'. Each counts half as much for each step that it lags.
    pub fn merge(&mut self, others: &[Gossip]) {
        let (own_step, depths) = (self.newest, self.start.grid.shape[2]);
        self.newest = others.iter().map(|it| it.step).fold(own_step, usize::max);
        let freshness = |step| (-self.staleness(step)).exp2() as f32;
        let mut totals: Vec<_> = self.light.iter().map(|it| it * freshness(own_step)).collect();
        let fresh = others.iter().filter(|it| self.staleness(it.step) <= MOST_STALENESS);
        for (other, freshness) in Vec::from_iter(fresh.map(|it| (it, freshness(it.step)))) {
            for (&(column, light), values) in other.columns.iter().zip(other.change.chunks(depths))
            {
                totals[column as usize] += light * freshness;
                let share =
                    divided((light * freshness).into(), totals[column as usize].into()) as f32;
                let own = self.change[column as usize * depths..].iter_mut().zip(values);
                own.for_each(|(own, other)| *own += share * (other - *own));
            }
        }
    }

    /// Takes the numbered `step`, from what a batch gave at `velocity`.
    pub fn step(&mut self, step: usize, velocity: &[f32], evaluation: Evaluation) {
        let Evaluation { score, mut gradient, illumination } = evaluation;
        if self.staleness(step) > MOST_STALENESS || score.unfitted == 0.0 {
            return;
        }
        (self.newest, self.batches) = (self.newest.max(step), self.batches + 1);
        let (depths, weights) = (self.start.grid.shape[2], &self.settings.weights);
        let lit = illumination.iter().flat_map(|it| it.chunks(depths)).zip(weights.chunks(depths));
        for (mean, (lit, weights)) in self.light.iter_mut().zip(lit) {
            let own: f32 = lit.iter().zip(weights).map(|(lit, by)| lit.max(0.0) * by * by).sum();
            *mean += (own - *mean) / self.batches as f32;
        }

        for (slope, &velocity) in gradient.iter_mut().zip(velocity) {
            *slope =
                (f64::from(*slope) * -2.0 / f64::from(velocity).powi(3) / score.unfitted) as f32;
        }
        let mut direction = self.preconditioner.apply(gradient.clone());
        let share = FORGETTING.max(1.0 / self.batches as f64);
        for (mean, own) in
            self.means.iter_mut().zip([score.misfit / score.unfitted, dot(&gradient, &direction)])
        {
            *mean += share * (own - *mean);
        }
        let DescentSettings { steps, share_done, bounds_m_s: [low, high], .. } = self.settings;
        let left = (1.0 - share_done) * (1.0 - step as f64 / steps as f64);
        let length = POLYAK_SHARE * left.sqrt() * divided(self.means[0], self.means[1]);
        let largest =
            direction.iter().zip(velocity).map(|(it, v)| (it / v).abs()).fold(0.0, f32::max);
        scale(&mut direction, length.min(divided(MOST_CHANGE * left.sqrt(), largest.into())));
        scale(&mut self.momentum, MOMENTUM);
        add_scaled(&mut self.momentum, -1.0, &direction);
        for ((change, start), by) in
            self.change.iter_mut().zip(&self.start.values).zip(&self.momentum)
        {
            // A fixed sample may lie beyond the bounds.
            if *by != 0.0 {
                *change = (start + *change + by).clamp(low, high) - start;
            }
        }
    }

    pub fn gossip(&self) -> Gossip {
        let (least, depths) =
            (LEAST_LIGHT * echolith_imaging::peak_of(&self.light), self.start.grid.shape[2]);
        let columns: Vec<_> =
            (0..).zip(self.light.iter().copied()).filter(|it| it.1 > least).collect();
        let change = columns.iter().flat_map(|it| &self.change[it.0 as usize * depths..][..depths]);
        Gossip { step: self.newest, change: change.copied().collect(), columns }
    }

    /// Its model's change times a weight for each column, and those weights. Over any steps of any
    /// ranks, the ratio of their sums is a good model; see [`agreed`].
    pub fn contribution(&self) -> [Vec<f32>; 2] {
        let lateness =
            ((self.newest + 1) as f32 / self.settings.steps as f32).max(0.05).powi(LATENESS_POWER);
        let unit = lateness / echolith_imaging::peak_of(&self.light);
        let weights: Vec<_> = self.light.iter().map(|light| light * unit).collect();
        let columns = self.change.chunks(self.start.grid.shape[2]).zip(&weights);
        [columns.flat_map(|(column, by)| column.iter().map(move |it| it * by)).collect(), weights]
    }
}

/// Moves `velocity` by the sums of some contributions.
pub fn agreed(velocity: &mut Volume, [changes, weights]: [Vec<f32>; 2]) {
    let depths = velocity.grid.shape[2];
    for ((column, changes), weight) in
        velocity.values.chunks_mut(depths).zip(changes.chunks(depths)).zip(weights)
    {
        let pairs = column.iter_mut().zip(changes).filter(|_| weight.is_normal());
        pairs.for_each(|(value, change)| *value += change / weight);
    }
}
