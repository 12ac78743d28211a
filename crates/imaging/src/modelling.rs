//! Forward modelling of one shot.

use crate::error::{Error, ensure_finite};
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
    let plan = Plan::new(acoustics, &Spread::of(gather))?;
    let (shot, source) = plan.build(acoustics, gather)?;
    let stepped = propagator.forward(&shot, &source)?;
    let traces = TimeMap::new(plan.steps, gather).to_record(&stepped, |_| 1.0);
    ensure_finite(&traces.values)?;
    Ok(traces)
}
