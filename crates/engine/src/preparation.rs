//! Rounds that come before a method's own, and are the same for every method.

use crate::batches::Batches;
use crate::inputs::Neighbours;
use crate::setup::Setup;
use crate::solver::Shots;
use anyhow::{Result, ensure};
use echolith_farm::{Stack, Task};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Preparation {
    /// Predicts and keeps the multiples of these runs of shots.
    Multiples(Vec<Vec<usize>>),
    /// Returns each shot as it is imaged.
    ConditionedShots,
}

impl Preparation {
    pub fn batches(&self, setup: &Setup) -> Batches {
        match self {
            Self::Multiples(runs) => Batches::of_runs(runs),
            Self::ConditionedShots => Batches::one_shot_each(setup.inputs.survey.shot_count()),
        }
    }

    pub fn run(
        &self,
        setup: &Setup,
        task: Task,
        shots: &mut Shots,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<Stack> {
        let mut stack = Stack::default();
        if let (Self::Multiples(runs), Some(multiples)) =
            (self, &setup.inputs.corrections.multiples)
        {
            let mut neighbours = Neighbours::new();
            for &shot in &runs[task] {
                ensure!(!is_cancelled(), crate::error::Error::Cancelled);
                // If the shot itself is at fault, its migration will say so.
                if let Err(error) =
                    multiples.keep((&setup.job, &setup.inputs), shot, &mut neighbours)
                {
                    let shot = setup.inputs.survey.label(shot);
                    setup.observer.note(format!("{shot}: its multiples are not kept: {error:#}"));
                }
            }
            return Ok(stack);
        }
        for (shot, gather) in shots()? {
            let (mut gather, _) = setup.process(shot, gather, false)?;
            setup.filter_and_gain(&mut gather);
            stack.gathers.push((shot, gather));
        }
        Ok(stack)
    }
}
