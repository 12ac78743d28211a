//! Forward modelling of one shot.

use crate::error::Error;
use crate::time_map::TimeMap;
use crate::{Acoustics, Plan, Spread};
use echolith_grid::{Gather, Traces};
use echolith_wave::Propagator;

/// The traces that the stations of `gather` would record, at its sampling. It has a receiver.
pub fn model_shot(
    propagator: &mut Propagator,
    acoustics: &Acoustics,
    gather: &Gather,
) -> Result<Traces, Error> {
    let plan = Plan::of_member(acoustics, &Spread::of(gather), propagator.team.as_ref())?;
    let (shot, source) = plan.build(acoustics, gather)?;
    let stepped = propagator.forward(&shot, &source)?;
    TimeMap::of_shot(plan.steps, gather, &shot).to_gather(&shot, &stepped, |_| 1.0)
}
