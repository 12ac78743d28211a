//! An inversion's rounds of gossip. Rank 0 only hands out the numbers of the steps. Each rank chooses
//! its shots, and sends its model to its neighbours; the farm's sum gives the model that they agree on.

use crate::driver::{Driver, IterationState};
use crate::method::Peers;
use crate::setup::Setup;
use crate::solver::{Run, Shots};
use crate::waves::WaveSolver;
use anyhow::{Context, Result};
use echolith_farm::{Array, Rank, Stack, Task};
use echolith_grid::{Grid, Point, Volume, cells_of, distance_m};
use echolith_inversion::{
    Descent, DescentSettings, Evaluation, FwiConfig, FwiObjective, FwiState, Gossip, Score,
    StepOutcome, agreed,
};
use echolith_wave::Propagator;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A rank draws on so many ranks' shares of the shots, so that others make up for a slow or dead one.
const SHARES: f64 = 4.0;
const NEIGHBOURS: usize = 4;
/// Its multiples spread evenly, however few are taken.
const GOLDEN: f64 = 0.618_033_988_749_895;

#[derive(Serialize, Deserialize)]
pub struct Round {
    settings: DescentSettings,
    /// Those that are usable, so that neighbours in the list lie close together.
    shots: Vec<usize>,
    batch_shots: usize,
}

impl Round {
    fn steps_a_pass(&self) -> usize {
        self.shots.len().div_ceil(self.batch_shots)
    }

    /// The shot at a `share` of the way along the list, which is mirrored at its ends.
    fn shot_at(&self, share: f64) -> usize {
        let share = 1.0 - (share.rem_euclid(2.0) - 1.0).abs();
        self.shots[((share * self.shots.len() as f64) as usize).min(self.shots.len() - 1)]
    }
}

fn arrays(grid: &Grid) -> [Array; 2] {
    [Array::new("change", grid.shape), Array::weight("weight", [grid.shape[0], grid.shape[1], 1])]
}

fn scalars(pass: usize) -> [String; 2] {
    ["misfit", "unfitted"].map(|name| format!("{name}.{pass}"))
}

/// Where a point lies on a Z-shaped curve through the model.
fn place_on_curve(grid: &Grid, at_m: Point) -> u64 {
    let side_m = (0..2).map(|a| grid.end_m()[a] - grid.origin_m[a]).fold(0.0, f64::max);
    let [x, y] =
        [0, 1].map(|a| ((at_m[a] - grid.origin_m[a]) / side_m * f64::from(u32::MAX)) as u32);
    (0..32).map(|bit| (u64::from(x >> bit & 1) << 1 | u64::from(y >> bit & 1)) << (2 * bit)).sum()
}

/// At rank 0: runs the passes that are left of a stage. `request` makes a whole request of a round.
pub fn descend<R: Serialize>(
    driver: &mut Driver,
    saved: &mut IterationState<FwiState>,
    config: &FwiConfig,
    request: impl FnOnce(&FwiState, Round) -> R,
) -> Result<StepOutcome> {
    let (Setup { job, inputs, .. }, state) = (driver.setup, &saved.state);
    let (mut velocity, mut shots) = (state.velocity(), saved.usable.clone());
    shots.sort_by_cached_key(|&it| {
        place_on_curve(&velocity.grid, inputs.survey.summary(it).source_m)
    });
    let batch_shots = job.invert.batch_shots.unwrap_or(1).min(shots.len());
    let (each, (weights, radius_m)) =
        (shots.len().div_ceil(batch_shots), state.preconditioning(config));
    let steps = each * config.iterations.saturating_sub(state.iterations()).max(1);
    let share_done = 1.0 - steps as f64 / (steps + each * state.iterations()) as f64;
    let settings =
        DescentSettings { weights, radius_m, bounds_m_s: config.bounds_m_s, steps, share_done };
    let (request, arrays) =
        (request(state, Round { settings, shots, batch_shots }), arrays(&velocity.grid));
    let began_at = [state.stage, state.iterations(), each];
    let (mut stack, steps) = driver.sum_steps(saved, (steps, began_at), request, &arrays)?;
    agreed(&mut velocity, arrays.map(|array| stack.take(array)));
    let misfit = |pass| {
        let [misfit, unfitted] = scalars(pass).map(|name| stack.scalar(&name));
        misfit / unfitted.max(f64::MIN_POSITIVE)
    };
    Ok(saved.state.descend(config, velocity.values, &Vec::from_iter((0..steps / each).map(misfit))))
}

/// The ranks whose shots lie nearest to this one's.
fn neighbours(
    Setup { inputs, .. }: &Setup,
    round: &Round,
    ranks: &[Rank],
    own: usize,
) -> Vec<Rank> {
    let middle_m = |place: usize| {
        inputs.survey.summary(round.shot_at((place as f64 + 0.5) / ranks.len() as f64)).source_m
    };
    let key = |&place: &usize| {
        (distance_m(middle_m(place), middle_m(own)).to_bits(), place.abs_diff(own))
    };
    let mut places = Vec::from_iter((0..ranks.len()).filter(|&place| place != own));
    places.sort_by_cached_key(key);
    places.into_iter().take(NEIGHBOURS).map(|place| ranks[place]).collect()
}

/// At every rank: descends from `start`. `objective` is the stage's, at any velocity.
pub fn serve<'a>(
    setup @ Setup { job, inputs, .. }: &Setup,
    (start, mut round): (Volume, Round),
    objective: impl Fn(&[f32]) -> Result<FwiObjective<'a>> + Sync,
    peers: &Peers,
    serve: &mut dyn FnMut(&Run<WaveSolver>),
) {
    let place_among = |ranks: &[Rank]| ranks.iter().position(|&it| it == peers.rank).unwrap_or(0);
    let (grid, ranks) = (start.grid, peers.ranks());
    let settings =
        DescentSettings { weights: std::mem::take(&mut round.settings.weights), ..round.settings };
    let descent = Mutex::new(Descent::new(start, settings, ranks.len() * peers.slots));
    // Ranks that share shots begin at different ones.
    let drawn = AtomicUsize::new(place_among(&ranks) * 1009 + job.invert.seed as usize % 1_000_003);
    let merged = || -> Result<_> {
        let heard = peers.mail.announcements();
        let heard =
            heard.iter().map(|it| postcard::from_bytes(it)).collect::<Result<Vec<Gossip>, _>>()?;
        let mut descent = descent.lock().unwrap_or_else(PoisonError::into_inner);
        descent.merge(&heard);
        Ok(descent)
    };
    serve(&|propagator: &mut Propagator, step: Task, _: &mut Shots| {
        // The survey is shared out among the ranks that are left, so a lost host leaves no gap.
        let ranks = peers.ranks();
        let own = place_among(&ranks);
        let neighbours = neighbours(setup, &round, &ranks, own);
        let (velocity, newest) = merged().map(|it| (it.velocity(), it.newest()))?;
        let (objective, mut stack) = (objective(&velocity)?, Stack::default());
        let (mut score, [mut gradient, mut lit]) =
            (Score::default(), [(); 2].map(|()| vec![0.0; grid.cells()]));
        for _ in 0..round.batch_shots {
            let away = SHARES * ((drawn.fetch_add(1, Relaxed) as f64 * GOLDEN).fract() - 0.5);
            let shot = round.shot_at((own as f64 + 0.5 + away) / ranks.len() as f64);
            let mut gradient_of = || {
                let (gather, _) = setup.process(shot, inputs.survey.gather(shot)?, false)?;
                anyhow::Ok(objective.gradient(propagator, gather, true)?)
            };
            let found = gradient_of()
                .with_context(|| format!("its step drew {}", inputs.survey.label(shot)));
            let Some((more, patch)) = found? else { continue };
            (score.misfit, score.unfitted) =
                (score.misfit + more.misfit, score.unfitted + more.unfitted);
            let values = patch.image.into_iter().zip(patch.illumination.unwrap_or_default());
            for (cell, (slope, light)) in cells_of(&patch.window).zip(values) {
                gradient[grid.index(cell)] += slope;
                lit[grid.index(cell)] += light;
            }
        }
        let mut descent = merged()?;
        // A step that a lost rank took comes again under its old number.
        descent.step(
            step.max(newest),
            &velocity,
            Evaluation { score, gradient, illumination: Some(lit) },
        );
        peers.mail.announce(&neighbours, || {
            postcard::to_stdvec(&descent.gossip()).expect("it is only numbers")
        });
        for (array, values) in arrays(&grid).into_iter().zip(descent.contribution()) {
            stack.add_patch(array, &array.shape.map(|count| 0..count), &values);
        }
        for (name, value) in
            scalars(step / round.steps_a_pass()).into_iter().zip([score.misfit, score.unfitted])
        {
            stack.add_scalar(name, value);
        }
        Ok(stack)
    });
}
