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
const FLAT_PERIODS: f64 = 0.005;
/// An update is taken back if it lowers the semblance by more than this share, and half of it is tried.
const MOST_LOSS: f64 = 0.005;
/// Once all scales are free, an update must raise the semblance, or lower the moveout, by these shares.
const LEAST_GAINS: [f64; 2] = [0.002, 0.05];
/// With fewer events than this share of the gathers, an update would follow noise.
const FEWEST_EVENTS: f64 = 0.5;

/// Its serialised form is a stored format.
#[derive(Serialize, Deserialize)]
pub struct State {
    /// The change that has been accepted, and what was measured on it and on those that led to it.
    accepted: Vec<f32>,
    flatness: Vec<[f64; 4]>,
    /// The change to try next, and whether it is half of one that was taken back.
    next: Vec<f32>,
    is_halved: bool,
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
    let (setup @ Setup { observer, .. }, root) = (driver.setup, tomo.root());
    let first = || {
        let [accepted, next] = [(); 2].map(|()| root.problem.no_change());
        State { accepted, flatness: Vec::new(), next, is_halved: false, before: Vec::new() }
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

    let State { accepted, flatness, .. } = &saved.state;
    let velocity = changed(tomo, setup, accepted);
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

fn changed(tomo: &Tomo, Setup { inputs, .. }: &Setup, change: &[f32]) -> Volume {
    let first = &inputs.model.velocity;
    let mut velocity = Volume { grid: first.grid, values: first.values.to_vec() };
    tomo.root().problem.apply(&mut velocity, change);
    velocity
}

/// Migrates with the next velocity. Returns why that was the last, if it was.
fn iterate(
    tomo: &Tomo,
    driver: &mut Driver,
    saved: &mut IterationState<State>,
) -> Result<Option<&'static str>> {
    let (setup @ Setup { job, inputs, observer }, root) = (driver.setup, tomo.root());
    let (iteration, most) = (saved.state.flatness.len(), job.tomo.iterations);
    let velocity = changed(tomo, setup, &saved.state.next);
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
    let moveouts = gathers.moveouts(&velocity, &is_covered);
    let flatness @ Flatness { semblance, events, velocity_error, residual_s } =
        Flatness::of(&moveouts);
    let [gain, fall] = state.history().last().map_or([f64::INFINITY; 2], |it| {
        [semblance / it.semblance - 1.0, 1.0 - residual_s / it.residual_s]
    });
    if gain < -MOST_LOSS {
        observer.info(format!(
            "{place}: semblance {semblance:.3}, which is lower, so it is taken back"
        ));
        state.next.iter_mut().zip(&state.accepted).for_each(|(it, old)| *it = it.midpoint(*old));
        return Ok(
            std::mem::replace(&mut state.is_halved, true).then_some("the gathers get no flatter")
        );
    }
    observer.info(format!("{place}: {}", describe_flatness(&flatness)));
    (state.accepted, state.is_halved) = (state.next.clone(), false);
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
        () if residual_s < FLAT_PERIODS * inputs.period_s() => Some("the gathers are flat"),
        () if is_finest && gain < LEAST_GAINS[0] && fall < LEAST_GAINS[1] => {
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
        state.next =
            root.problem.change(&model, &image, picks, azimuths, (iteration, &state.accepted))?;
    }
    Ok(ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_state_still_reads() {
        let bytes = include_bytes!("../../../tests/samples/tomo-state-v1.bin");
        let stored: (u32, IterationState<State>) = postcard::from_bytes(bytes).unwrap();
        assert!(postcard::to_stdvec(&stored).unwrap() == bytes);
        let (version, IterationState { rounds, state, .. }) = stored;
        assert_eq!((version, rounds, state.history().count()), (1, 1, 1));
        assert!(state.next.len() == state.accepted.len() && state.next != state.accepted);
    }
}
