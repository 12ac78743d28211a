//! A first velocity for a job that has none: one profile, from a semblance scan of the records.

use super::IMAGING;
use crate::inputs::{Inputs, start};
use crate::job::Job;
use crate::resources::Budget;
use crate::setup::Setup;
use crate::units::float_bytes;
use anyhow::{Result, ensure};
use echolith_grid::{Point, is_live, offset_m};
use echolith_processing::WATER_M_S;
use echolith_survey::{Footprint, Model, Notes, ShotSummary};
use echolith_tomography::{ScanTrace, Sea, Semblance};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The records are first measured under these speeds at the surface, until one serves.
const GUESSES_M_S: [f64; 3] = [1500.0, 2200.0, 3500.0];
/// The scan has a gather at so many places, from so many shots each. Each class of offsets has the
/// traces whose midpoints are nearest.
const PLACES: usize = 6;
const SHOTS_A_PLACE: usize = 32;
const OFFSET_CLASSES: usize = 24;
const TRACES_A_CLASS: usize = 10;
/// An event whose stacking velocity is more than this many times the water's is not the seabed.
const FASTEST_SEABED: f64 = 1.08;
const PICKS_REPORTED: usize = 30;

pub struct Scan {
    pub semblance: Semblance,
    /// Two-way times, with their RMS velocities.
    pub picks: Vec<[f64; 2]>,
    /// The depth of time zero.
    pub datum_m: f64,
}

pub fn start(job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<(Model, Scan)> {
    let footprint = start::footprint(job)?;
    let setup = Setup {
        inputs: measure(job, &footprint, budget)?,
        job: job.clone(),
        observer: Arc::new(()),
    };
    let inputs = &setup.inputs;
    let (surface_m_s, seabed) = (surface_m_s(inputs), inputs.recorded_seabed());
    let is_at_sea = WATER_M_S.contains(&(surface_m_s as f32)) && footprint.spans_m[2].low >= 0.0;
    let datum_m = if is_at_sea { 0.0 } else { inputs.stations_m() };

    let samples = inputs.survey.summaries().iter().map(|it| it.samples).fold(3000, usize::max);
    let largest = inputs
        .survey
        .summaries()
        .iter()
        .map(|it| float_bytes(it.traces * it.samples) + inputs.processing_bytes(it));
    let bytes = inputs.held_bytes()
        + largest.fold(0, u64::max)
        + float_bytes((PLACES + 1) * OFFSET_CLASSES * TRACES_A_CLASS * samples + 3_000_000);
    budget.take_while_loading("the semblance scan", bytes, "a velocity.profile needs less")?;
    let (places_m, gathers) = midpoint_gathers(&setup, datum_m, surface_m_s)?;
    let end_s = footprint.end_s - inputs.conditioning.fired_s;
    let range_m_s = [(0.85 * surface_m_s).min(1400.0), (1.6 * surface_m_s).max(5000.0)];
    let semblance = Semblance::scan(&gathers, range_m_s, inputs.period_s(), end_s);
    let moveout_s = inputs.survey.tally().offset_m.width() / surface_m_s;
    ensure!(
        semblance.0.values.iter().any(|&it| it > 0.0) && moveout_s > 2.0 * inputs.period_s(),
        "the records show no reflections at different offsets, and so no velocity; give \
         velocity.file or velocity.profile"
    );
    // The seabed is measured with the source, and so not if the wavelet is known.
    let first_event = |(&[x, y, _], traces): (&Point, &Vec<ScanTrace>)| {
        let time_s = traces.first()?.seabed_s(surface_m_s, inputs.period_s())?;
        let is_water = semblance.best_m_s(time_s) < FASTEST_SEABED * surface_m_s;
        is_water.then_some([x, y, time_s * surface_m_s / 2.0])
    };
    let mut seabed_m = seabed.points_m;
    if seabed_m.is_empty() {
        seabed_m.extend(places_m.iter().zip(&gathers).filter_map(first_event));
    }
    let seabed_m = Some(seabed_m).filter(|it| is_at_sea && !it.is_empty());
    let mean_depth_m =
        seabed_m.as_ref().map(|all| all.iter().map(|it| it[2]).sum::<f64>() / all.len() as f64);
    let sea = mean_depth_m.map(|it| Sea { time_s: 2.0 * it / surface_m_s, m_s: surface_m_s });
    let (rock, picks) = semblance.pick(sea, surface_m_s);
    let picks: Vec<_> =
        picks.iter().rev().step_by(picks.len() / PICKS_REPORTED).rev().copied().collect();

    let rock_top_m = mean_depth_m.unwrap_or(datum_m);
    let bottom_m = rock_top_m + rock.depth_m(end_s - sea.map_or(0.0, |it| it.time_s));
    let top_m = footprint.spans_m[2].low.min(0.0).floor();
    let mut model = footprint.model([top_m, bottom_m], &job.velocity, notes)?;
    let frame = model.frame;
    let to_own = |&[x, y, z]: &Point| {
        let [x, y] = frame.to_model(inputs.model.frame.to_world([x, y]));
        [x, y, z]
    };
    let seabed_m: Vec<_> = seabed_m.iter().flatten().map(to_own).collect();
    start::fill_columns(&mut model, |[x_m, y_m], grid, column| {
        let floor_m = depth_under(&seabed_m, [x_m, y_m, 0.0]);
        for (z, value) in column.iter_mut().enumerate() {
            let below_m = grid.position_m(2, z) - floor_m.unwrap_or(datum_m);
            let is_water = floor_m.is_some() && below_m < 0.0;
            *value =
                if is_water { surface_m_s } else { rock.velocity_m_s(below_m, grid.spacing_m[2]) }
                    as f32;
        }
    });
    notes.assume(
        "the job has no velocity, so the first is picked from a semblance scan (semblance.png)",
    );
    Ok((model, Scan { semblance, picks, datum_m }))
}

fn surface_m_s(inputs: &Inputs) -> f64 {
    inputs.processing.as_ref().map_or(GUESSES_M_S[0], |it| it.speed_m_s)
}

/// Measures the records under a made-up velocity, whose speed at the surface they agree with.
fn measure(job: &Job, footprint: &Footprint, budget: &mut Budget) -> Result<Inputs> {
    let mut under = |surface_m_s: f64| {
        let (notes, stations_m) = (&mut Notes::default(), footprint.spans_m[2]);
        let depths_m = [stations_m.low.min(0.0), stations_m.high + footprint.end_s * surface_m_s];
        let model =
            start::of_profile(job, footprint, &depths_m.map(|it| [it, surface_m_s]), notes)?;
        IMAGING.load_in(model, job, budget, notes, |_, _, _| Ok(()))
    };
    let mut first_error = None;
    for guess_m_s in GUESSES_M_S {
        match under(guess_m_s) {
            Ok(inputs) if (surface_m_s(&inputs) / guess_m_s - 1.0).abs() < 0.04 => {
                return Ok(inputs);
            }
            Ok(inputs) => return under(surface_m_s(&{ inputs })),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    Err(first_error.expect("there are guesses"))
}

/// A mean of the points' depths in which the nearest count most; None if there are none.
fn depth_under(points_m: &[Point], at_m: Point) -> Option<f64> {
    let nearest_m = points_m.iter().map(|&it| offset_m(it, at_m)).reduce(f64::min)?;
    let weight = |it: &Point| (offset_m(*it, at_m) + 0.2 * (it[2] + nearest_m)).powi(-6);
    Some(
        points_m.iter().map(|it| it[2] * weight(it)).sum::<f64>()
            / points_m.iter().map(weight).sum::<f64>(),
    )
}

/// Some places, and the traces of each by rising offset.
fn midpoint_gathers(
    setup: &Setup,
    datum_m: f64,
    surface_m_s: f64,
) -> Result<(Vec<Point>, Vec<Vec<ScanTrace>>)> {
    let (survey, fired_s) = (&setup.inputs.survey, setup.inputs.conditioning.fired_s);
    let (shots, offsets_m) = (survey.summaries(), survey.tally().offset_m);
    let middle_m = |it: &ShotSummary| {
        [0, 1, 2].map(|a| it.source_m[a].midpoint(it.low_m[a].midpoint(it.high_m[a])))
    };
    let places_m: Vec<_> =
        (1..=PLACES).map(|it| middle_m(&shots[it * shots.len() / (PLACES + 1)])).collect();
    // Each shot is read once, for all the places that take it.
    let mut wanted = BTreeMap::<usize, Vec<usize>>::new();
    for (place, &at_m) in places_m.iter().enumerate() {
        let reaches = |&shot: &usize| {
            let ShotSummary { source_m, low_m, high_m, traces, .. } = shots[shot];
            let slack_m = offsets_m.high * if traces < OFFSET_CLASSES { 0.1 } else { 0.02 };
            let is_between = |a: usize| {
                (low_m[a] - slack_m..=high_m[a] + slack_m).contains(&(2.0 * at_m[a] - source_m[a]))
            };
            is_between(0) && is_between(1)
        };
        let near: Vec<_> = (0..shots.len()).filter(reaches).collect();
        let most = SHOTS_A_PLACE.max(4 * OFFSET_CLASSES * TRACES_A_CLASS / shots[0].traces);
        for &shot in near.iter().step_by(near.len().div_ceil(most).max(1)) {
            wanted.entry(shot).or_default().push(place);
        }
    }
    let mut classes = BTreeMap::<[usize; 2], Vec<(f64, ScanTrace)>>::new();
    for (shot, places) in wanted {
        let (mut gather, _) = setup.process(shot, survey.gather(shot)?, false)?;
        setup.filter_and_gain(&mut gather);
        for (trace, values) in gather.traces.iter().enumerate().filter(|it| is_live(it.1)) {
            let (source_m, receiver_m, offset) =
                (gather.source_m, gather.receivers_m[trace], gather.offset_m(trace));
            let class =
                ((offset - offsets_m.low) / offsets_m.width() * OFFSET_CLASSES as f64) as usize;
            let start_s = gather.starts_s[trace] - fired_s
                + (source_m[2] + receiver_m[2] - 2.0 * datum_m) / surface_m_s;
            for &place in &places {
                let away_m = offset_m(
                    [0, 1, 2].map(|a| source_m[a].midpoint(receiver_m[a])),
                    places_m[place],
                );
                let held = classes.entry([place, class.min(OFFSET_CLASSES - 1)]).or_default();
                let rank = held.partition_point(|it| it.0 <= away_m);
                if rank < TRACES_A_CLASS {
                    let own = ScanTrace {
                        offset_m: offset,
                        aside_m: source_m[0].midpoint(receiver_m[0]) - places_m[place][0],
                        start_s,
                        interval_s: gather.interval_s,
                        values: values.to_vec(),
                    };
                    held.insert(rank, (away_m, own));
                    held.truncate(TRACES_A_CLASS);
                }
            }
        }
    }
    let mut gathers: Vec<Vec<_>> = (0..PLACES).map(|_| Vec::new()).collect();
    classes
        .into_iter()
        .for_each(|([place, _], held)| gathers[place].extend(held.into_iter().map(|it| it.1)));
    Ok((places_m, gathers))
}
