//! A loaded job, and the way from a shot as it was recorded to the shot that is imaged.

use crate::inputs::Inputs;
use crate::job::Job;
use crate::observer::Observer;
use anyhow::Result;
use echolith_farm::Stack;
use echolith_grid::Gather;
use echolith_imaging::Midpoints;
use echolith_processing::{Edit, describe_edits};
use serde_json::{Map, Value, json};
use std::sync::Arc;

/// A job, and all that it reads but its traces.
pub struct Setup {
    pub job: Job,
    pub inputs: Inputs,
    pub observer: Arc<dyn Observer>,
}

impl Setup {
    /// Edits a gather, and removes its source, multiples, statics and attenuation. If it `notifies`, the
    /// user hears what was wrong with it.
    pub fn process(
        &self,
        shot: usize,
        mut gather: Gather,
        notifies: bool,
    ) -> Result<(Gather, Vec<Edit>)> {
        let Inputs { survey, conditioning, corrections, .. } = &self.inputs;
        let lost = survey.summary(shot).traces - gather.traces.count();
        if lost > 0 && notifies {
            let shot = survey.label(shot);
            self.observer.warn(format!("{shot}: {lost} trace(s) are not finite, and left out"));
        }
        let edits = self.inputs.edit(&mut gather);
        if let Some(multiples) = &corrections.multiples {
            let multiples = multiples.of((&self.job, &self.inputs), shot, &gather)?;
            gather.traces.subtract(&multiples);
        }
        corrections.statics.iter().for_each(|it| it.apply(&mut gather));
        self.inputs.mute_early(&mut gather);
        if let Some(attenuation) = &corrections.attenuation {
            attenuation.compensate(&mut gather, self.inputs.vertical(), conditioning.fired_s);
        }
        if !edits.is_empty() && notifies {
            self.observer.note(format!("{}: {}", survey.label(shot), describe_edits(&edits)));
        }
        Ok((gather, edits))
    }

    /// What follows [`Self::process`] in a migration.
    pub fn filter_and_gain(&self, gather: &mut Gather) {
        self.inputs.conditioning.apply(gather, &self.inputs.model.velocity);
        self.inputs.processing.iter().for_each(|processing| processing.after_gain(gather));
    }

    /// Makes a shot's recorded `gather` what is migrated. It has no traces if none is finite. Its
    /// faults are counted in `stack`, and its weighted traces join `midpoints`.
    pub fn condition(
        &self,
        (shot, gather): (usize, Gather),
        notifies: bool,
        stack: &mut Stack,
        midpoints: &mut Midpoints,
    ) -> Result<Gather> {
        let (inputs, (mut gather, edits)) = (&self.inputs, self.process(shot, gather, notifies)?);
        edits.iter().for_each(|edit| count(stack, FAULTS, edit.fault));
        self.filter_and_gain(&mut gather);
        if let Some((processing, weight)) =
            inputs.processing.as_ref().zip(inputs.shot_weights.get(shot))
        {
            let wavelength_m = inputs.model.velocity.at(gather.source_m) * inputs.period_s();
            let mut weights = processing.trace_weights(&gather, wavelength_m);
            weights.iter_mut().for_each(|taper| *taper *= weight);
            midpoints.weigh(&mut gather, &weights, &inputs.conditioning);
        }
        Ok(gather)
    }
}

/// The key of `report.json` under which faults are counted.
pub const FAULTS: &str = "faults";

/// Counts one more of `what`, which serialises as a name, under a `key` of the report.
pub fn count(stack: &mut Stack, key: &str, what: impl serde::Serialize) {
    stack.add_scalar(format!("{key}.{}", json!(what).as_str().unwrap_or_default()), 1.0);
}

/// The entry of `report.json` for all that was counted under `key`.
pub fn counted(stack: &Stack, key: &str) -> (String, Value) {
    let own = stack.scalars.iter().filter_map(|(name, &count)| {
        Some((name.strip_prefix(key)?.strip_prefix('.')?.to_owned(), json!(count as u64)))
    });
    (key.into(), Map::from_iter(own).into())
}
