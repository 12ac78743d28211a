//! A tomography's loop at rank 0: migrates, judges the gathers, and updates the velocity or ends.

use super::{Tomo, outputs};
use crate::driver::{Driver, IterationState};
use crate::gathers::{describe_flatness, flatness_json};
use crate::setup::{FAULTS, Setup, counted};
use anyhow::Result;
use echolith_grid::Volume;
use echolith_imaging::Model;
use echolith_tomography::Flatness;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Gathers are flat when their events lie within this share of a period, in the median.
const FLAT_PERIODS: f64 = 0.012;
/// An update is taken back if it lowers the semblance by more than this share. Half of it is then
/// tried. Once all scales are free, one that raises it by less is the last.
const LEAST_GAIN: f64 = 0.001;
const LEAST_SHARE: f32 = 0.4;
/// With fewer events than this share of the gathers, an update would follow noise.
const FEWEST_EVENTS: f64 = 0.5;

/// Its serialised form is a stored format.
#[derive(Serialize, Deserialize)]
pub struct State {
    /// The flattest velocity so far, and what was measured on it and on those that led to it.
    best: Vec<f32>,
    flatness: Vec<[f64; 4]>,
    /// The update to try on it next, and how much of that.
    change: Option<(Volume, f32)>,
    /// The first gathers that are drawn.
    before: Vec<Vec<f32>>,
}

impl State {
    fn history(&self) -> impl Iterator<Item = Flatness> {
        self.flatness.iter().map(|&[semblance, events, velocity_error, residual_s]| Flatness {
            semblance,
            events: events as usize,
            velocity_error,
            residual_s,
        })
    }
}

/// Returns the velocity as it is written.
pub fn run(tomo: &Tomo, driver: &mut Driver) -> Result<Volume> {
    let (setup @ Setup { inputs, observer, .. }, root) = (driver.setup, tomo.root());
    let first = || {
        let best = inputs.model.velocity.values.to_vec();
        State { best, flatness: Vec::new(), change: None, before: Vec::new() }
    };
    // A finished run has kept the state before its last round, which is run again.
    let mut saved = driver.resume_rounds(first, |_| true)?;
    let resumed = saved.state.flatness.len().saturating_sub(1);
    if saved.rounds > 0 {
        observer.info(format!("resuming: {resumed} iteration(s) are done"));
    }
    root.scan.iter().try_for_each(|scan| outputs::write_scan(setup, scan))?;
    let ending = loop {
        match iterate(tomo, driver, &mut saved)? {
            Some(ending) => break ending,
            None => driver.save_rounds(&saved),
        }
    };
    observer.info(format!("done, since {ending}"));

    let State { best, flatness, .. } = &saved.state;
    let velocity = Volume { grid: inputs.model.velocity.grid, values: best.clone() };
    let findings = [
        ("iterations", saved.state.history().map(|it| flatness_json(&it)).collect()),
        ("gathers", json!(saved.state.history().last().as_ref().map(flatness_json))),
        ("iterations_resumed", json!(resumed)),
        ("ending", json!(ending)),
    ];
    driver.findings.extend(findings.map(|(key, value)| (key.into(), value)));
    driver
        .findings
        .extend(root.scan.iter().map(|it| ("stacking_velocities".into(), json!(it.picks))));
    outputs::write_result(setup, root, velocity, flatness.len() - 1)
}

/// Migrates with the next velocity. Returns why that was the last, if it was.
fn iterate(
    tomo: &Tomo,
    driver: &mut Driver,
    saved: &mut IterationState<State>,
) -> Result<Option<&'static str>> {
    let (setup @ Setup { job, inputs, observer }, root) = (driver.setup, tomo.root());
    let (iteration, most) = (saved.state.flatness.len(), job.tomo.iterations);
    let mut velocity =
        Volume { grid: inputs.model.velocity.grid, values: saved.state.best.clone() };
    saved
        .state
        .change
        .iter()
        .for_each(|(change, share)| root.problem.apply(&mut velocity, change, *share));
    let place = format!("iteration {iteration} of at most {}", most.max(iteration));
    driver.announce_round(
        &place,
        [0, 1].map(|it| (iteration + it) as f64 / (most.max(iteration) + 1) as f64),
    );
    driver.live.show_model(&velocity);
    let mut stack = driver.sum_all(saved, (iteration > 0).then_some(&velocity.values))?;

    driver.findings.extend([counted(&stack, FAULTS)]);
    let (is_covered, azimuths) = tomo.lattice.take_coverage(&mut stack);
    let (image, gathers) = tomo.kirchhoff.take_results(inputs, &mut stack, None);
    let (state, layout) = (&mut saved.state, &inputs.gathers.offsets);
    let moveouts =
        gathers.moveouts(&velocity, 1, |gather, bin| is_covered[gather * layout.bins + bin]);
    let flatness @ Flatness { semblance, events, velocity_error, residual_s } =
        Flatness::of(&moveouts);
    let gain = state.history().last().map_or(f64::INFINITY, |it| semblance / it.semblance - 1.0);
    if let Some((_, share)) =
        state.change.as_mut().filter(|_| gain < -echolith_tomography::knob("LOSS", LEAST_GAIN))
    {
        observer.info(format!(
            "{place}: semblance {semblance:.3}, which is lower, so it is taken back"
        ));
        *share /= 2.0;
        return Ok((*share < LEAST_SHARE).then_some("the gathers get no flatter"));
    }
    observer.info(format!(
        "{place}: {} {:.4}",
        describe_flatness(&flatness),
        residual_s / inputs.period_s()
    ));
    state.flatness.push([semblance, events as f64, velocity_error, residual_s]);
    let residuals_s: Vec<_> = state.history().map(|it| it.residual_s).collect();
    driver.live.show_misfits([("Residual moveout".into(), &residuals_s[..])]);
    outputs::write_iteration(setup, root, &velocity, iteration)?;
    outputs::write_migration(setup, (&image, &gathers), &moveouts, &mut state.before)?;

    let is_finest = iteration >= root.problem.updates_to_finest();
    let ending = match () {
        () if (events as f64) < FEWEST_EVENTS * layout.columns.len() as f64 => {
            driver.live.warn(&format!(
                "only {events} events could be picked in {} gathers, too few for tomography; it needs \
                 reflections that are recorded at many offsets in one place",
                layout.columns.len()
            ));
            Some("the gathers have too few events")
        }
        () if residual_s < echolith_tomography::knob("FLAT", FLAT_PERIODS) * inputs.period_s() => {
            Some("the gathers are flat")
        }
        () if is_finest && gain < echolith_tomography::knob("GAIN", LEAST_GAIN) => {
            Some("the gathers get no flatter")
        }
        () if iteration >= most => Some("tomo.iterations are done"),
        () => None,
    };
    if ending.is_none() {
        let (model, picks) = (
            Model { velocity: &velocity, ..inputs.medium() },
            (&layout.columns[..], &moveouts[..]),
        );
        state.change =
            Some((root.problem.change(&model, &image, picks, azimuths, iteration)?, 1.0));
    }
    state.best = velocity.values;
    Ok(ending)
}
