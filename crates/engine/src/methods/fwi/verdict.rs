//! Whether an inversion's result is kept. Where acoustic waves explain the records badly, as on land,
//! a falling misfit may come of fitting other waves as velocity. The gathers show that.

use crate::driver::Driver;
use crate::error::Error;
use crate::methods::tomo::semblances;
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::Volume;
use serde_json::json;

/// A misfit below this share of that of no wave speaks for itself.
const WELL_FITTED: f64 = 0.25;
/// Ray theory suits a sharp velocity less well than a smooth one, so a small loss means nothing.
const MOST_LOSS: f64 = 0.05;

/// If the velocity that was `found`, with this last `misfit`, is worse than the `first`: why.
pub fn objection(
    driver: &mut Driver,
    [first, found]: [&Volume; 2],
    misfit: f64,
) -> Result<Option<String>> {
    let Setup { job, inputs, observer } = driver.setup;
    if !job.invert.judge_by_gathers.unwrap_or(!inputs.is_synthetic && misfit > WELL_FITTED) {
        return Ok(None);
    }
    let judged =
        driver.share_left().and_then(|it| semblances(job, &it, &[first, found], &**observer));
    let [before, after] = match judged {
        Ok(both) => [both[0], both[1]],
        Err(_) if observer.is_cancelled() => return Err(Error::Cancelled.into()),
        Err(error) => {
            driver.live.warn(&format!("the result is not judged by its gathers: {error:#}"));
            return Ok(None);
        }
    };
    observer.info(format!("the gathers' semblance was {before:.3}, and is {after:.3}"));
    driver.findings.insert("semblance".into(), json!({ "before": before, "after": after }));
    let text = format!("the gathers' semblance falls from {before:.3} to {after:.3}");
    Ok((after < (1.0 - MOST_LOSS) * before).then_some(text))
}
