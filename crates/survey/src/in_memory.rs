//! Shots that a program hands over as arrays.

use crate::shots::{Bounds, FREE_SURFACE, Stations};
use crate::{FoldMap, HeaderStatistics, Model, ShotSummary, limits};
use anyhow::{Context, Result, ensure};
use echolith_grid::{Gather, Point, all_finite, offset_m};

/// Checks `gathers`, moves stations that rounding left just outside the model onto its edge, and
/// summarises them.
pub(crate) fn index(
    gathers: &mut [Gather],
    model: &Model,
    free_surface: bool,
) -> Result<(Vec<ShotSummary>, HeaderStatistics)> {
    let (count, most) = (gathers.len(), limits::MAX_SHOTS);
    ensure!((1..=most).contains(&count), "a survey needs 1 to {most} shots, and this has {count}");
    let bounds = Bounds { grid: model.velocity.grid, free_surface, margins_m: [0.0; 3] };
    let mut tally =
        HeaderStatistics { fold: FoldMap::over(&bounds), ..HeaderStatistics::default() };
    let mut summaries = Vec::with_capacity(count);
    for (gather, number) in gathers.iter_mut().zip(1..) {
        check(gather, &bounds).with_context(|| format!("shot {number}"))?;
        let Gather { source_m, interval_s, .. } = *gather;
        let mut summary: Option<ShotSummary> = None;
        for (&receiver_m, &start_s) in gather.receivers_m.iter().zip(&gather.starts_s) {
            let stations = Stations { source_m, receiver_m, off_line_m: [0.0; 2] };
            tally.add_usable(&stations, offset_m(source_m, receiver_m), start_s);
            tally.fold.add(tally.fold.bin(&stations));
            let one = ShotSummary::of_trace(&stations, start_s, interval_s, gather.traces.samples);
            summary.get_or_insert(ShotSummary { traces: 0, ..one }).absorb(&one);
        }
        summaries.extend(summary.map(|it| ShotSummary { number, record: number as i64, ..it }));
    }
    Ok((summaries, tally))
}

fn check(gather: &mut Gather, bounds: &Bounds) -> Result<()> {
    let Gather { source_m, receivers_m, starts_s, interval_s, traces } = gather;
    let (count, samples, values) = (receivers_m.len(), traces.samples, traces.values.len());
    ensure!(count > 0 && samples > 0, "has {count} receivers and {samples} samples a trace");
    ensure!(
        count.checked_mul(samples) == Some(values) && starts_s.len() == count,
        "has {count} receivers, but {} start times and {values} values for traces of {samples} samples",
        starts_s.len()
    );
    ensure!(
        (1e-9..=1.0).contains(interval_s) && starts_s.iter().all(|start_s| start_s.abs() < 1e6),
        "times are in seconds; the interval must lie between 1e-9 and 1, and each start within 1e6 of 0"
    );
    if let Some(trace) = traces.iter().position(|trace| !all_finite(trace)) {
        anyhow::bail!("trace {} has samples that are not finite", trace + 1);
    }
    admit(source_m, bounds).context("its source")?;
    let mut numbered = receivers_m.iter_mut().zip(1_usize..);
    numbered.try_for_each(|(at_m, n)| admit(at_m, bounds).with_context(|| format!("receiver {n}")))
}

fn admit(station_m: &mut Point, bounds: &Bounds) -> Result<()> {
    let is_in_plane = bounds.grid.is_3d() || station_m[1] == 0.0;
    *station_m = bounds.admit(*station_m).filter(|_| is_in_plane).with_context(|| {
        let (first_m, last_m) = (bounds.grid.origin_m, bounds.grid.end_m());
        format!("{station_m:?} lies outside the model, which spans {first_m:?} to {last_m:?} m")
    })?;
    ensure!(!bounds.is_on_free_surface(station_m[2]), "lies {FREE_SURFACE}; move it down");
    Ok(())
}
