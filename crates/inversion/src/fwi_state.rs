//! The state of a full-waveform inversion: its stages, their iterations, and the shots of each.

use crate::fwi_objective::{Fit, MisfitConfig};
use crate::lbfgs::{HISTORY, Lbfgs, SearchOutcome, SearchSpace};
use crate::misfit::Score;
use crate::preconditioner::{Preconditioner, smoothed, weights};
use crate::total_variation::total_variation;
use crate::vectors::{add_scaled, divided, multiply};
use echolith_grid::Volume;
use serde::{Deserialize, Serialize};

/// The preconditioner's power of the velocity. A change alters the traces less in fast rock.
const VELOCITY_EXPONENT: f64 = 2.0;

/// The radii over which the illumination, and by default each step, are smoothed, in the stage's
/// shortest wavelengths. The second is about a computing cell, so it costs no detail; and it moves
/// the samples at the model's edge, which stand for all beyond it, together with their neighbours.
const ILLUMINATION_SMOOTHING: f64 = 0.5;
const SMOOTHING: f64 = 0.125;
/// Transport is to mend the trend. Detail would be put in the wrong place.
const TRANSPORT_SMOOTHING: f64 = 1.0;

/// The settings of an inversion.
pub struct FwiConfig {
    pub stages: Vec<Fit>,
    pub iterations: usize,
    pub misfit_config: MisfitConfig,
    pub bounds_m_s: [f32; 2],
    /// The weight of each sample's update, from 0 where it is fixed to 1.
    pub update_mask: Vec<f32>,
    /// How far each step is smoothed to either side.
    pub smooth_m: Option<f64>,
    /// What doubling a stage's first total variation would cost, as a share of its first misfit.
    pub total_variation: f64,
    /// The number of shots in an iteration; None is all of them.
    pub batch_shots: Option<usize>,
    pub seed: u64,
    /// Whether ranks descend by themselves. An iteration is then a pass over the shots.
    pub gossips: bool,
}

/// All that an inversion has found. Its serialised form is a stored format.
#[derive(Serialize, Deserialize)]
pub struct FwiState {
    /// For each stage so far, the misfit at its start and after each iteration, as a share of what
    /// traces of zeros would have.
    pub misfits: Vec<Vec<f64>>,
    pub stage: usize,
    pub evaluations: usize,
    /// The velocity at the start of this stage.
    pub stage_start: Volume,
    lbfgs: Lbfgs,
    /// The illumination, smoothed, and summed over the stage's batches.
    illumination: Vec<f32>,
}

/// A sum over shots.
pub struct Evaluation {
    pub score: Score,
    /// The misfit's derivative by the squared slowness.
    pub gradient: Vec<f32>,
    pub illumination: Option<Vec<f32>>,
}

/// What an evaluation led to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepOutcome {
    /// A stage has its first misfit.
    StageBegan,
    Searching,
    Iterated,
    /// The stage has had all its iterations, or can lower its misfit no more.
    StageEnded,
}

impl FwiState {
    /// The number of volumes that it holds at once in stages of so many `iterations`: its state, a
    /// copy to save, those of a step, and the gaps that they leave in the heap.
    pub fn volumes(iterations: usize) -> usize {
        2 * (2 * HISTORY.min(iterations) + 5) + 6 + 14
    }

    /// Starts from `velocity`, with its free samples brought within the bounds.
    pub fn new(mut velocity: Volume, config: &FwiConfig) -> Self {
        let [low, high] = config.bounds_m_s;
        let free =
            velocity.values.iter_mut().zip(&config.update_mask).filter(|(_, free)| **free > 0.0);
        free.for_each(|(value, _)| *value = value.clamp(low, high));
        Self {
            misfits: Vec::new(),
            stage: 0,
            evaluations: 0,
            lbfgs: Lbfgs::from(velocity.values.clone()),
            stage_start: velocity,
            illumination: Vec::new(),
        }
    }

    pub fn is_over(&self, config: &FwiConfig) -> bool {
        self.stage == config.stages.len()
    }

    /// The number of iterations that this stage has finished.
    pub fn iterations(&self) -> usize {
        self.misfits.get(self.stage).map_or(0, |misfits| misfits.len() - 1)
    }

    /// The best velocity so far.
    pub fn velocity(&self) -> Volume {
        Volume { grid: self.stage_start.grid, values: self.lbfgs.point.clone() }
    }

    /// This iteration's shots, of those that are `usable`: one at random from each of so many equal
    /// runs, so that a batch covers the survey.
    pub fn shots(&self, config: &FwiConfig, usable: &[usize]) -> Vec<usize> {
        let count = config.batch_shots.unwrap_or(usize::MAX).min(usable.len());
        let draw = (self.stage as u64) << 32 | self.iterations() as u64;
        let mut random =
            fastrand::Rng::with_seed(fastrand::Rng::with_seed(config.seed).u64(..) ^ draw);
        let run = |index: usize| (index * usable.len() / count) as u64;
        (0..count).map(|index| usable[random.u64(run(index)..run(index + 1)) as usize]).collect()
    }

    /// The velocity at which the next evaluation is wanted.
    pub fn next_velocity(&self, config: &FwiConfig) -> Vec<f32> {
        self.lbfgs.next_point(config.bounds_m_s)
    }

    pub fn wants_illumination(&self) -> bool {
        !self.lbfgs.is_searching()
    }

    /// Evaluates the best velocity again, since misfits before and after a lost shot differ.
    pub fn restart_line_search(&mut self) {
        self.lbfgs.forget_value();
    }

    /// Takes the sum over [`Self::shots`] at [`Self::next_velocity`].
    pub fn update(&mut self, config: &FwiConfig, evaluation: Evaluation) -> StepOutcome {
        let Evaluation { score, mut gradient, illumination } = evaluation;
        let (grid, bounds, fit) =
            (self.stage_start.grid, config.bounds_m_s, config.stages[self.stage]);
        let wavelength_m = self.wavelength_m(fit);
        if let Some(values) = illumination {
            self.illumination.resize(values.len(), 0.0);
            let added = smoothed(Volume { grid, values }, ILLUMINATION_SMOOTHING * wavelength_m);
            add_scaled(&mut self.illumination, 1.0, &added);
        }
        let (mut misfit, per_unfitted) =
            (divided(score.misfit, score.unfitted), divided(1.0, score.unfitted));
        for (slope, velocity) in gradient.iter_mut().zip(self.lbfgs.next_point(bounds)) {
            *slope = (f64::from(*slope) * per_unfitted * -2.0 / f64::from(velocity).powi(3)) as f32;
        }
        if config.total_variation > 0.0 {
            let (first, _) = total_variation(&grid, &self.stage_start.values);
            let (own, slopes) = total_variation(&grid, &self.lbfgs.next_point(bounds));
            let first_misfit = self
                .misfits
                .get(self.stage)
                .map_or(misfit * (1.0 + config.total_variation), |it| it[0]);
            let weight =
                config.total_variation / (1.0 + config.total_variation) * first_misfit / first;
            misfit += weight * own;
            add_scaled(&mut gradient, weight, &slopes);
        }
        let (values, radius_m) = self.preconditioning(config);
        let preconditioner = Preconditioner::new(Volume { grid, values }, radius_m, [0.0, 1.0]);
        let space = SearchSpace { bounds, precondition: &|values| preconditioner.apply(values) };

        self.evaluations += 1;
        let is_batched = config.batch_shots.is_some();
        match self.lbfgs.update(misfit, gradient, &space) {
            SearchOutcome::Measured if self.misfits.len() == self.stage => {
                self.misfits.push(vec![misfit]);
                return StepOutcome::StageBegan;
            }
            SearchOutcome::Measured | SearchOutcome::Searching => return StepOutcome::Searching,
            SearchOutcome::Stuck if !is_batched => return self.end_stage(),
            SearchOutcome::Stepped | SearchOutcome::Stuck => self.misfits[self.stage].push(misfit),
        }
        if is_batched {
            self.lbfgs.forget_value();
        }
        self.end_iteration(config)
    }

    fn end_iteration(&mut self, config: &FwiConfig) -> StepOutcome {
        if self.iterations() < config.iterations {
            StepOutcome::Iterated
        } else if self.stage + 1 < config.stages.len() {
            self.end_stage()
        } else {
            // The search stays as it is, for [`Self::resume`].
            self.stage += 1;
            StepOutcome::StageEnded
        }
    }

    /// The stage's shortest.
    fn wavelength_m(&self, fit: Fit) -> f64 {
        f64::from(self.stage_start.values.iter().copied().fold(f32::MAX, f32::min)) / fit.corner_hz
    }

    /// The preconditioner's weights, and the radius of its smoothing.
    pub fn preconditioning(&self, config: &FwiConfig) -> (Vec<f32>, f64) {
        let mut values = weights(&self.illumination, &self.stage_start.values, VELOCITY_EXPONENT);
        multiply(&mut values, &config.update_mask);
        let fit = config.stages[self.stage];
        let smoothing = fit.transport_s.map_or(SMOOTHING, |_| TRANSPORT_SMOOTHING);
        (values, config.smooth_m.unwrap_or(smoothing * self.wavelength_m(fit)))
    }

    /// Takes the `velocity` that gossip has reached, in passes of these `misfits`.
    pub fn descend(
        &mut self,
        config: &FwiConfig,
        velocity: Vec<f32>,
        misfits: &[f64],
    ) -> StepOutcome {
        self.lbfgs = Lbfgs::from(velocity);
        self.misfits[self.stage].extend(misfits);
        self.evaluations += misfits.len();
        self.end_iteration(config)
    }

    /// Takes up the last stage of a finished inversion, if the config now has more iterations than any
    /// stage had. Returns whether it does.
    pub fn resume(&mut self, config: &FwiConfig) -> bool {
        let has_more = self.misfits.iter().all(|misfits| misfits.len() <= config.iterations);
        let resumes = self.is_over(config) && has_more;
        self.stage -= usize::from(resumes);
        resumes
    }

    fn end_stage(&mut self) -> StepOutcome {
        (self.stage, self.stage_start) = (self.stage + 1, self.velocity());
        (self.lbfgs, self.illumination) =
            (Lbfgs::from(self.stage_start.values.clone()), Vec::new());
        StepOutcome::StageEnded
    }
}
