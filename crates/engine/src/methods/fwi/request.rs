//! What a round of an inversion asks of each shot, and the scalars that come back.

use echolith_farm::Stack;
use echolith_inversion::{Fit, Score};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The velocity at the start of this stage. It comes first, and so is sent once in a stage.
    pub stage_start: Vec<f32>,
    /// The current one.
    pub velocity: Vec<f32>,
    pub fit: Fit,
    pub wanted: Wanted,
}

#[derive(Serialize, Deserialize)]
pub enum Wanted {
    Gradient {
        with_illumination: bool,
        warns: bool,
    },
    /// One shot's recorded and modelled traces.
    Traces,
    Gossip(super::gossip::Round),
}

const SCALARS: [&str; 4] = ["misfit", "unfitted", "traces", "cycle_skipped"];

pub fn add_score(stack: &mut Stack, Score { misfit, unfitted, traces, cycle_skipped }: Score) {
    for (name, value) in SCALARS.into_iter().zip([misfit, unfitted, traces, cycle_skipped]) {
        stack.add_scalar(name, value);
    }
}

pub fn score(stack: &Stack) -> Score {
    let [misfit, unfitted, traces, cycle_skipped] = SCALARS.map(|name| stack.scalar(name));
    Score { misfit, unfitted, traces, cycle_skipped }
}
