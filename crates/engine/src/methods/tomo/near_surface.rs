//! Tomography's first stage on land: a shallow velocity from first arrivals and uphole times.

use crate::inputs::{Inputs, evenly};
use crate::job::Job;
use crate::resources::Budget;
use anyhow::Result;
use echolith_grid::{Gather, Point};
use echolith_processing::{
    Finding, StationTree, TRACES_READ, are_from_the_source, first_arrivals_s,
};
use echolith_survey::Notes;
use echolith_tomography::{FirstArrivals, NearSurface};

/// On a line and in 3-D: the most shots that are picked, and their longest offset in wavelengths.
const MOST_SHOTS: [usize; 2] = [1000, 400];
const LONGEST: [f64; 2] = [12.0, 8.0];
const PICKS: [usize; 2] = [50, 40_000];
/// Unasked, the velocity is changed if the picks miss by so many periods, and then by this share of that.
const LEAST_MISFIT: f64 = 0.15;
const MOST_LEFT: f64 = 0.5;
/// An uphole time is believed if it gives a speed in this range.
const UPHOLE_M_S: std::ops::Range<f64> = 150.0..6000.0;
const KEY: &str = "tomo.first_breaks";

#[derive(Default)]
struct Picked {
    shots: Vec<(usize, FirstArrivals)>,
    /// Those that were tried, which lie on the ground.
    receivers_m: Vec<Point>,
}

fn pick(inputs: &Inputs, longest_m: f64) -> Result<Picked> {
    let (survey, Some(processing)) = (&inputs.survey, &inputs.processing) else {
        return Ok(Default::default());
    };
    let shots: Vec<_> =
        evenly(survey, MOST_SHOTS[usize::from(inputs.model.velocity.grid.is_3d())]).collect();
    let (mut all, mut ground_m, each) = (Vec::new(), Vec::new(), PICKS[1] / shots.len());
    for shot in shots {
        let near = survey.near_traces(shot, TRACES_READ)?;
        // Statics have taken the near surface out of traces that they moved.
        let is_as_recorded = |it: usize| {
            near.recorded[it]
                == ([near.gather.source_m, near.gather.receivers_m[it]], near.gather.starts_s[it])
        };
        let mut gather: Gather =
            near.gather.part(|it| is_as_recorded(it) && near.gather.offset_m(it) < longest_m);
        if gather.receivers_m.is_empty() {
            continue;
        }
        processing.edit(&mut gather);
        let picked =
            gather.receivers_m.iter().zip(first_arrivals_s(&gather, &processing.source.fired));
        let picks: Vec<_> = picked
            .filter_map(|(&at_m, time_s)| Some((at_m, time_s.filter(|&it| it > 0.0)?)))
            .collect();
        let stride = gather.receivers_m.len().div_ceil(each);
        ground_m.extend(gather.receivers_m.iter().step_by(stride));
        let picks = picks.into_iter().step_by(stride).collect();
        all.push((shot, FirstArrivals { source_m: gather.source_m, picks }));
    }
    Ok(Picked { shots: all, receivers_m: ground_m })
}

pub fn update(
    job: &Job,
    inputs: &mut Inputs,
    is_free: impl Fn(usize) -> bool,
    budget: &mut Budget,
    notes: &mut Notes,
) -> Result<()> {
    let is_on_land = inputs.processing.as_ref().is_some_and(|it| !it.is_at_sea);
    // Waves along the ground do not have the speed along a symmetry axis.
    let suits = is_on_land
        && job.tomo.fixed_above_m.is_none()
        && inputs.medium().equation()?.0.anisotropy.is_none();
    if !job.tomo.first_breaks.unwrap_or(suits && job.tomo.iterations > 0) {
        return Ok(());
    }
    let (velocity, period_s, is_asked) =
        (&inputs.model.velocity, inputs.period_s(), job.tomo.first_breaks.is_some());
    let [x_m, y_m, z_m] = inputs.survey.summary(inputs.survey.shot_count() / 2).source_m;
    let wavelength_m = period_s * velocity.at([x_m, y_m, z_m + 2000.0 * period_s]);
    let longest = LONGEST[usize::from(velocity.grid.is_3d())];
    let Picked { shots: picked, receivers_m } = pick(inputs, longest * wavelength_m)?;
    let points: Vec<_> = picked.iter().flat_map(|it| it.1.by_offset()).collect();
    if points.len() < PICKS[0].max(receivers_m.len() / 3) || !are_from_the_source(&points, period_s)
    {
        if is_asked {
            notes.warn(format!(
                "too few first arrivals can be picked for a tomography of them ({KEY})"
            ));
        }
        return Ok(());
    }

    let tree = StationTree::of(receivers_m.iter().map(|&[x, y, _]| [x, y, 0.0]).zip(0..));
    let ground_m =
        |[x, y, _]: Point| tree.nearest([x, y, 0.0], 1).map(|it| receivers_m[it.0][2]).sum::<f64>();
    let (mut shots, mut upholes) = (Vec::new(), 0);
    for (shot, mut own) in picked {
        let top_m = [own.source_m[0], own.source_m[1], ground_m(own.source_m)];
        let time_s = inputs.survey.uphole_s(shot)?;
        if UPHOLE_M_S.contains(&((own.source_m[2] - top_m[2]) / time_s)) {
            own.picks.push((top_m, time_s));
            upholes += 1;
        }
        shots.push(own);
    }
    let deepest_m =
        inputs.survey.tally().receiver_depth_m.high.max(inputs.survey.tally().source_depth_m.high);
    let nodes = NearSurface::nodes(&velocity.grid, deepest_m, wavelength_m);
    let bytes =
        NearSurface::working_bytes(&nodes, points.len(), longest, rayon::current_num_threads());
    budget.take_while_loading(
        "first-break tomography",
        inputs.held_bytes() + bytes as u64,
        "tomo.first_breaks = false needs less",
    )?;
    let close_s = if is_asked { 0.0 } else { LEAST_MISFIT * period_s };
    let found =
        NearSurface::find(velocity, nodes, &shots, ground_m, [period_s, wavelength_m, close_s]);
    let [before_ms, after_ms] = found.misfits_s.map(|it| 1e3 * it);
    let is_taken = is_asked || after_ms < MOST_LEFT * before_ms;
    let picks = format!("{} first breaks and {upholes} uphole times", points.len());
    inputs.findings.push(match is_taken {
        true => Finding::new(
            "near surface",
            "by first-break tomography",
            format!("{picks} were {before_ms:.1} ms off, and are {after_ms:.1} ms"),
            KEY,
        ),
        false => Finding::new(
            "near surface",
            "as given",
            format!("{picks} are {before_ms:.1} ms off"),
            KEY,
        ),
    });
    if is_taken {
        inputs.identity.add("the first breaks", &())?;
        inputs.model.change_velocity(|velocity| found.apply(velocity, is_free));
    }
    Ok(())
}
