//! An inversion's loop at rank 0: asks for each gradient, takes each step, and reports on it.

use super::request::{self, Request, Wanted};
use super::{divergence, gossip, outputs, verdict};
use crate::driver::{Driver, IterationState};
use crate::error::bad_input;
use crate::inputs::AsRead;
use crate::outputs::{draw_misfits, draw_update};
use crate::setup::Setup;
use crate::waves::image_arrays;
use anyhow::{Result, anyhow};
use echolith_grid::Volume;
use echolith_inversion::{Evaluation, Fit, FwiConfig, FwiState, Score, StepOutcome};
use serde_json::json;
use std::time::Instant;

/// With more than this share of its traces half a period out, a model looks cycle-skipped.
const MOST_SKIPPED: f64 = 0.2;

/// `works` has the cell updates of a gradient in each stage. Returns the velocity as it is written.
pub fn invert(
    driver: &mut Driver,
    config: &FwiConfig,
    as_read: &AsRead,
    works: Vec<f64>,
) -> Result<Volume> {
    let setup @ Setup { job, inputs, observer } = driver.setup;
    let Volume { grid, ref values } = inputs.model.velocity;
    let first = || Volume { grid, values: values.to_vec() };
    let mut saved =
        driver.resume_rounds(|| FwiState::new(first(), config), |state| state.resume(config))?;
    let resumed: usize = saved.state.misfits.iter().map(|stage| stage.len() - 1).sum();
    if saved.rounds > 0 {
        observer.info(format!("resuming: {resumed} iteration(s) are done"));
    }
    let mut inversion = Inversion { driver, config, as_read, works, seconds: Vec::new() };
    while !saved.state.is_over(config) {
        // Gossip begins each stage with one gradient of all shots, for its preconditioner.
        match config.gossips && saved.state.misfits.len() > saved.state.stage {
            true => inversion.descend(&mut saved)?,
            false => inversion.evaluate(&mut saved)?,
        }
        inversion.driver.save_rounds(&saved);
    }

    let misfit = saved.state.misfits.iter().flatten().next_back().copied().unwrap_or(0.0);
    let found = saved.state.velocity();
    let objection = verdict::objection(inversion.driver, [&first(), &found], misfit)?;
    let mut signs = divergence::signs(values, &found.values, grid.shape[2], config);
    let kept = if objection.is_some() { (first(), 0) } else { (found, config.stages.len()) };
    let path = outputs::velocity_path(job, None);
    let velocity = outputs::write_velocity(setup, config, as_read, kept, &path)?;
    let usable = saved.usable.clone();
    inversion.draw_a_shot(&mut saved)?;
    let stages = config.stages.iter().zip(&saved.state.misfits);
    let stages: Vec<_> =
        stages.map(|(fit, misfits)| json!({ "band_hz": fit.corner_hz, "transport_s": fit.transport_s, "misfits": misfits })).collect();
    if let Some(objection) = &objection {
        signs.push(objection.clone());
        inversion.driver.live.warn(&format!(
            "the inversion is taken back, since {objection}: velocity.sgy is the first velocity, and \
             velocity-stage-{}.sgy what was found. Waves that are not acoustic may have been fitted; \
             invert.times_s and invert.offsets_m can leave them out",
            config.stages.len()
        ));
    } else if !signs.is_empty() {
        let text = format!(
            "the velocity looks diverged, whatever its misfit: {}; begin with a lower \
             invert.bands_hz, shorter shots.offset_m or a better velocity",
            signs.join("; ")
        );
        inversion.driver.live.warn(&text);
    }
    let findings = [
        ("diverged", json!(!signs.is_empty())),
        ("taken_back", json!(objection.is_some())),
        ("signs_of_divergence", json!(signs)),
        ("stages", json!(stages)),
        ("iterations_resumed", json!(resumed)),
        ("gradients", json!(saved.state.evaluations)),
        ("gradient_seconds", json!(inversion.seconds)),
    ];
    driver.findings.extend(findings.map(|(key, value)| (key.into(), value)));
    driver.end_rounds(&usable);
    Ok(velocity)
}

struct Inversion<'a, 'h> {
    driver: &'a mut Driver<'h>,
    config: &'a FwiConfig,
    as_read: &'a AsRead,
    /// Of a gradient in each stage, in cell updates.
    works: Vec<f64>,
    /// Of each gradient of this run.
    seconds: Vec<f64>,
}

impl Inversion<'_, '_> {
    fn request(
        &self,
        state: &FwiState,
        stage: usize,
        velocity: Vec<f32>,
        wanted: Wanted,
    ) -> Request {
        let fit = self.config.stages[stage];
        Request { stage_start: state.stage_start.values.clone(), velocity, fit, wanted }
    }

    /// Runs one round, and moves the state on.
    fn evaluate(&mut self, saved: &mut IterationState<FwiState>) -> Result<()> {
        let (state, config, started) = (&saved.state, self.config, Instant::now());
        let (stage, arrays @ [gradient, illumination]) =
            (state.stage, image_arrays(&state.stage_start.grid));
        self.show(state);
        let with_illumination = state.wants_illumination();
        let wanted = Wanted::Gradient { with_illumination, warns: saved.rounds == 0 };
        let request = self.request(state, stage, state.next_velocity(config), wanted);
        let shots = state.shots(config, &saved.usable);
        let arrays = &arrays[..1 + usize::from(with_illumination)];
        let (mut stack, has_lost_shots) = self.driver.sum(saved, shots, request, arrays)?;
        let state = &mut saved.state;
        if has_lost_shots {
            state.restart_line_search();
            return Ok(());
        }
        let score = request::score(&stack);
        if score.unfitted == 0.0 && config.batch_shots.is_none() {
            return Err(bad_input(anyhow!(
                "the stage of {} Hz has nothing to fit: the traces are empty, muted away, outside \
                 invert.offsets_m and invert.times_s, or all within half a wavelength of their source",
                config.stages[stage].corner_hz
            )));
        }
        let gradient = stack.take(gradient);
        let illumination = with_illumination.then(|| stack.take(illumination));
        let outcome = state.update(config, Evaluation { score, gradient, illumination });
        self.seconds.push(started.elapsed().as_secs_f64());
        self.report(state, stage, outcome, score)
    }

    fn descend(&mut self, saved: &mut IterationState<FwiState>) -> Result<()> {
        let (stage, fit) = (saved.state.stage, self.config.stages[saved.state.stage]);
        self.show(&saved.state);
        let request = |state: &FwiState, round| {
            let (stage_start, velocity) =
                (state.stage_start.values.clone(), state.velocity().values);
            Request { stage_start, velocity, fit, wanted: Wanted::Gossip(round) }
        };
        let outcome = gossip::descend(self.driver, saved, self.config, request)?;
        self.report(&saved.state, stage, outcome, Score::default())
    }

    fn curves<'c>(&self, state: &'c FwiState) -> Vec<(String, &'c [f64])> {
        let stages = self.config.stages.iter().zip(&state.misfits);
        stages.map(|(fit, misfits)| (fit.name(), &misfits[..])).collect()
    }

    fn show(&mut self, state: &FwiState) {
        let FwiConfig { stages, iterations, .. } = self.config;
        let (name, done) = (stages[state.stage].name(), state.iterations());
        // A job may be resumed with fewer iterations than its stage has had.
        let iterations = (*iterations).max(done + 1);
        let before: f64 = self.works[..state.stage].iter().sum();
        let whole: f64 = self.works.iter().sum();
        let each = self.works[state.stage] / iterations as f64;
        let share = |done: usize| (before + each * done as f64) / whole;
        let text = format!("{name}, iteration {} of {iterations}", done + 1);
        match self.config.gossips && state.misfits.len() > state.stage {
            true => self
                .driver
                .announce_round(&format!("{name}, by gossip"), [done, iterations].map(share)),
            false => self.driver.announce_round(&text, [done, done + 1].map(share)),
        }
        self.driver.live.show_model(&state.velocity());
        self.driver.live.show_misfits(self.curves(state));
    }

    /// Tells the user of an `outcome` in `stage`, and at its end writes what there is.
    fn report(
        &self,
        state: &FwiState,
        stage: usize,
        outcome: StepOutcome,
        score: Score,
    ) -> Result<()> {
        if outcome == StepOutcome::Searching {
            return Ok(());
        }
        let (setup @ Setup { job, observer, .. }, config, misfits) =
            (self.driver.setup, self.config, &state.misfits[stage]);
        let (done, misfit) = (misfits.len() - 1, misfits[misfits.len() - 1]);
        let (fit @ Fit { corner_hz: hz, .. }, percent) =
            (config.stages[stage], 100.0 * misfit / misfits[0].max(f64::MIN_POSITIVE));
        let place = format!("{}, iteration {done} of {}", fit.name(), config.iterations.max(done));
        self.driver.live.show_misfits(self.curves(state));
        observer.info(match outcome {
            StepOutcome::StageEnded if done < config.iterations => {
                format!("{place}: the misfit falls no further")
            }
            _ => format!("{place}: misfit {misfit:.3e}, {percent:.1}% of the stage's first"),
        });
        if outcome == StepOutcome::StageBegan
            && fit.transport_s.is_none()
            && score.cycle_skipped > MOST_SKIPPED * score.traces
        {
            let text = format!(
                "the velocity looks cycle-skipped at {hz} Hz: {:.0}% of the traces are more than half \
                 a period early or late, so the result may be wrong though the misfit falls; begin \
                 with a lower invert.bands_hz, shorter invert.offsets_m or invert.misfit = \"transport\", \
                 and check wavelet.delay_s",
                100.0 * score.cycle_skipped / score.traces
            );
            self.driver.live.warn(&text);
        }
        if outcome == StepOutcome::StageEnded {
            let path = outputs::velocity_path(job, Some(state.stage));
            let found = (state.velocity(), state.stage);
            outputs::write_velocity(setup, config, self.as_read, found, &path)?;
            draw_update(setup, state.velocity())?;
            draw_misfits(job, "Misfit, as a share of that of no wave", self.curves(state))?;
        }
        Ok(())
    }

    /// The middle shot, in the last stage's band and the final velocity.
    fn draw_a_shot(&mut self, saved: &mut IterationState<FwiState>) -> Result<()> {
        let (state, Setup { job, inputs, .. }) = (&saved.state, self.driver.setup);
        let shot = saved.usable[saved.usable.len() / 2];
        let request = self.request(state, state.stage - 1, state.velocity().values, Wanted::Traces);
        let title = format!(
            "Shot {}, up to {} Hz",
            inputs.survey.summary(shot).number,
            request.fit.corner_hz
        );
        let (stack, _) = self.driver.sum(saved, vec![shot], request, &[])?;
        let Ok([(_, recorded), (_, modelled)]) = <[_; 2]>::try_from(stack.gathers) else {
            return Ok(());
        };
        outputs::draw_shot(job, &title, recorded, modelled.traces)
    }
}
