//! Measures a sample of the shots once, and then treats every shot by what was found.

use crate::editing::{self, Edit, ShotStrength, ShotStrengths, describe_edits, edit_traces};
use crate::ground_roll::{self, DirectArrival};
use crate::reflections::Reflections;
use crate::source::{
    Acquisition, Arrivals, NearTrace, PilotTrace, Sampling, Source, SourceEstimator, StatedSource,
    depths_m,
};
use crate::statistics::{median, period_samples, thinned};
use crate::weights::spread_taper;
use crate::{Finding, WATER_M_S};
use anyhow::Result;
use echolith_grid::{AnyVolume, Gather, Point, is_live, scale};
use echolith_imaging::ramp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// This many of each sampled shot's nearest traces are read for its reflections and faults.
pub const TRACES_READ: usize = 400;
/// This many samples are held to measure the source, over all sampled shots.
const SAMPLES_HELD: usize = 1 << 20;
/// Spectra are of signals this many periods long.
const PERIODS: f64 = 96.0;
/// Shots on which ground roll is looked for, and the share of their energy that it must have.
const GROUND_ROLL_SHOTS: usize = 5;
const LEAST_GROUND_ROLL: f64 = 0.2;
/// The mute runs this much slower than the direct wave, so that it covers it at any offset.
const MUTE_SHARE: f64 = 0.97;
/// The mute's lag is rounded to this, so that a slightly different sample gives the same mute.
const LATE_STEP_S: f64 = 0.01;
const MOST_GAIN_POWER: f64 = 2.0;

/// A shot's nearest traces.
pub struct SampledShot {
    pub gather: Gather,
    /// Each trace's source, receiver and start before statics moved its stations to a datum.
    pub recorded: Vec<([Point; 2], f64)>,
    /// Each trace's place in the whole shot.
    pub numbers: Vec<usize>,
}

/// A bounded, evenly spread sample of a survey's shots.
pub trait Records: Sync {
    fn count(&self) -> usize;

    /// The samples in the longest trace.
    fn samples(&self) -> usize;

    fn read(&self, shot: usize, most_traces: usize) -> Result<SampledShot>;

    /// Names a shot in a message.
    fn label(&self, shot: usize) -> String;
}

/// What the job says. What is None is measured.
#[derive(Clone, Debug, Default)]
pub struct Stated {
    pub source: StatedSource,
    /// The depth of the surface that makes ghosts.
    pub surface_m: f64,
    pub edits: bool,
    pub has_ground_roll: Option<bool>,
}

/// What is done to each shot before it is conditioned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Processing {
    pub source: Source,
    editing: Option<Editing>,
    ground_roll: Option<DirectArrival>,
    /// Whether events fill the traces, so that their usual level is that of reflections.
    is_filled: bool,
    has_direct_wave: bool,
    pub is_at_sea: bool,
    /// The speed of the direct wave if there is one, and else of the model near the stations.
    pub speed_m_s: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Editing {
    strengths: ShotStrengths,
    pilot: Option<PilotTrace>,
    /// Whether the direct wave tells a shot's time. It does not where there are statics.
    is_timed: bool,
    speed_m_s: f64,
}

pub struct Measured {
    pub processing: Processing,
    /// A mute at this speed removes the direct wave, and the refractions that come before it.
    pub mute_m_per_s: f64,
    /// How much later than that the direct wave may come.
    pub late_s: f64,
    /// The power of time that undoes what reflections lose beyond their spreading.
    pub gain_power: f64,
    /// Whether the records are plainly a modeller's: from a line source, and without noise.
    pub is_synthetic: bool,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    /// A line for each sampled shot that has faults.
    pub edits: Vec<String>,
}

impl Editing {
    fn apply(&self, gather: &mut Gather) -> Vec<Edit> {
        let mut edits = edit_traces(gather, self.speed_m_s);
        edits.extend(self.strengths.level(gather));
        let faults = self.pilot.iter().flat_map(|pilot| pilot.correct(gather, self.is_timed));
        edits.extend(faults.map(|fault| Edit { fault, trace: None }));
        edits
    }
}

impl Processing {
    /// Mends faults, turns ground roll down, and gives the traces the wavelet `source.imaged`. Those
    /// that are left out become zero, and stations may move up to the sea's surface.
    pub fn apply(&self, gather: &mut Gather) -> Vec<Edit> {
        let edits = self.edit(gather);
        self.ground_roll.inspect(|&arrival| ground_roll::suppress(gather, arrival));
        self.source.designature.as_ref().inspect(|designature| designature.apply(gather));
        edits
    }

    /// Only mends faults.
    pub fn edit(&self, gather: &mut Gather) -> Vec<Edit> {
        self.editing.as_ref().map(|editing| editing.apply(gather)).unwrap_or_default()
    }

    /// The most that any of its methods holds on so many threads, besides a gather of this size.
    pub fn working_bytes(
        &self,
        traces: usize,
        samples: usize,
        interval_s: f64,
        threads: usize,
    ) -> usize {
        let editing = self.editing.as_ref().map(|_| editing::working_bytes(traces, samples));
        let ground_roll = (self.ground_roll)
            .map(|it| ground_roll::working_bytes(traces, samples, it.period_s, interval_s));
        // The allocator may not hand the first's small blocks back before the second starts.
        editing.unwrap_or(0) + ground_roll.unwrap_or(0) + overhead_bytes(traces, samples, threads)
    }

    /// For each trace, a weight that tapers the spread's edges and, if there is a direct wave, the
    /// source's near field, where even the tail that a mute leaves of it outweighs any reflection.
    pub fn trace_weights(&self, gather: &Gather, wavelength_m: f64) -> Vec<f32> {
        let mut weights = spread_taper(&gather.receivers_m, wavelength_m);
        for (own, weight) in weights.iter_mut().enumerate().filter(|_| self.has_direct_wave) {
            *weight *= ramp(gather.distance_m(own), 0.0, wavelength_m) as f32;
        }
        weights
    }

    /// What is left to do for ground roll once the gather has its mute and its gain.
    pub fn after_gain(&self, gather: &mut Gather) {
        if let Some(DirectArrival { period_s, .. }) = self.ground_roll.filter(|_| self.is_filled) {
            ground_roll::limit_reverberations(gather, period_s);
        }
    }
}

/// Each trace's neighbours and levels, and each thread's FFT of up to four times a trace's length.
fn overhead_bytes(traces: usize, samples: usize, threads: usize) -> usize {
    800 * traces + 256 * samples * (threads + 1)
}

/// The most that [`measure`] holds on so many threads, for a sample of `shots` whose largest has
/// `traces` of `samples`. It allows for [`Records::read`] holding its traces twice.
pub fn measuring_bytes(shots: usize, traces: usize, samples: usize, threads: usize) -> usize {
    let near = shots * traces.min(traces_held(shots, samples)) * (samples + 32);
    // They are copied to turn, align and pick them, and the picking holds their powers in f64.
    let arrivals = 6 * size_of::<f32>() * near;
    let traces = traces.min(TRACES_READ);
    let one_shot = 2 * size_of::<f32>() * traces * samples
        + ground_roll::working_bytes(traces, samples, 4.0, 1.0)
        + overhead_bytes(traces, samples, 1);
    let spectra = (4 * shots + 512) * spectrum_samples(samples as f64 / 4.0);
    arrivals.max(threads.min(shots) * one_shot) + spectra
}

/// How many of each sampled shot's traces are held to measure the source.
fn traces_held(shots: usize, samples: usize) -> usize {
    (SAMPLES_HELD / (shots * samples).max(1)).clamp(4, ShotStrength::TRACES)
}

/// The length of the signals whose spectra are taken, for a dominant period of so many samples.
fn spectrum_samples(period: f64) -> usize {
    ((PERIODS * period) as usize).clamp(256, 1 << 17).next_power_of_two()
}

/// Looks at `shots` in parallel, no more at once than there are threads. A thread that waits within
/// one shot would otherwise take up another, and hold both.
pub fn each_shot<T: Send>(
    shots: impl Iterator<Item = usize>,
    look: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let shots: Vec<_> = shots.collect();
    let groups = shots.chunks(rayon::current_num_threads());
    groups.flat_map(|group| group.par_iter().map(|&shot| look(shot)).collect::<Vec<_>>()).collect()
}

/// The mean speed along the line between two stations, sunk in its middle by `sag_m`, so that a
/// thin slow layer counts for no more than it slows a wave.
fn speed_between(velocity: &AnyVolume, [from_m, to_m]: [Point; 2], sag_m: f64) -> f64 {
    let slowness = |step: u8| {
        let share = (f64::from(step) + 0.5) / 16.0;
        let mut at_m = [0, 1, 2].map(|axis| from_m[axis] + share * (to_m[axis] - from_m[axis]));
        at_m[2] += sag_m * 4.0 * share * (1.0 - share);
        velocity.at(at_m).recip()
    };
    16.0 / (0..16).map(slowness).sum::<f64>()
}

/// What is measured on one shot's nearest traces, before the source is known.
struct ShotMeasurement {
    strength: ShotStrength,
    period_s: f64,
    speed_m_s: f64,
    has_statics: bool,
    traces: Vec<NearTrace>,
}

impl ShotMeasurement {
    /// Reads and measures a shot; none if it has no live trace.
    fn of(
        shot: usize,
        records: &dyn Records,
        velocity: &AnyVolume,
        edits: bool,
    ) -> Result<Option<Self>> {
        let SampledShot { mut gather, recorded, .. } = records.read(shot, ShotStrength::TRACES)?;
        let speed_m_s = median(recorded.iter().map(|it| speed_between(velocity, it.0, 0.0)));
        if edits && !recorded.is_empty() {
            edit_traces(&mut gather, speed_m_s);
        }
        let Some(strength) = ShotStrength::of(&gather) else { return Ok(None) };
        let as_recorded = |own: usize| {
            let mut trace = NearTrace::of(&gather, shot, own);
            ([trace.source_m, trace.receiver_m], trace.start_s) = recorded[own];
            trace
        };
        let live = (0..recorded.len()).filter(|&own| is_live(gather.traces.trace(own)));
        let mut traces: Vec<_> = live.map(as_recorded).collect();
        traces.sort_by(|a, b| a.distance_m().total_cmp(&b.distance_m()));
        // The nearest few, and enough of the rest to show the moveout.
        let held = traces_held(records.count(), records.samples());
        let rest = traces.split_off(traces.len().min(held / 2));
        traces.extend(thinned(rest.into_iter(), held - held / 2));
        traces.iter_mut().for_each(|trace| scale(&mut trace.values, strength.level.recip()));
        let period_s = period_samples(&gather.traces) * gather.interval_s;
        let has_statics = recorded.iter().enumerate().any(|(own, it)| {
            *it != ([gather.source_m, gather.receivers_m[own]], gather.starts_s[own])
        });
        Ok(Some(Self { strength, period_s, speed_m_s, has_statics, traces }))
    }
}

/// Measures the source, the noise and the faults of `records`; none if they have no live trace. Every
/// error is one of the inputs, or a question to the user.
pub fn measure(
    records: &dyn Records,
    velocity: &AnyVolume,
    stated: &Stated,
) -> Result<Option<Measured>> {
    let look = |shot| ShotMeasurement::of(shot, records, velocity, stated.edits);
    let measured: Vec<_> = each_shot(0..records.count(), look)?.into_iter().flatten().collect();
    let strengths = ShotStrengths(measured.iter().map(|look| look.strength).collect());
    let period_s = median(measured.iter().map(|look| look.period_s));
    let near_m_s = median(measured.iter().map(|look| look.speed_m_s));
    let has_statics = measured.iter().any(|look| look.has_statics);
    let mut traces: Vec<_> = measured.into_iter().flat_map(|look| look.traces).collect();
    let interval_s = median(traces.iter().map(|trace| trace.interval_s));
    traces.retain(|trace| trace.interval_s == interval_s);
    if traces.is_empty() {
        return Ok(None);
    }

    let sampling = Sampling { interval_s, samples: spectrum_samples(period_s / interval_s) };
    let at_sources_m_s = median(traces.iter().map(|trace| velocity.at(trace.source_m)));
    let depths_m = depths_m(&traces);
    let is_at_sea = depths_m[0].min(depths_m[1]) >= stated.surface_m
        && [near_m_s, at_sources_m_s].iter().all(|&speed| WATER_M_S.contains(&(speed as f32)));
    let sag_m = if is_at_sea { 0.0 } else { near_m_s * period_s / 2.0 };
    let speeds =
        traces.iter().map(|it| speed_between(velocity, [it.source_m, it.receiver_m], sag_m));
    let (grid, surface_m, speed_m_s) = (&velocity.grid, stated.surface_m, median(speeds));
    let (is_3d, top_m) = (grid.is_3d(), grid.origin_m[2]);
    let acquisition =
        Acquisition { sampling, period_s, speed_m_s, is_at_sea, is_3d, surface_m, top_m, depths_m };
    let arrivals = Arrivals::find(&traces, &acquisition, &stated.source);
    drop(traces);

    let direct = arrivals.direct.as_ref();
    let pilot = direct.map(|direct| PilotTrace::of(direct, interval_s));
    let is_timed = !has_statics && arrivals.breaks.is_none();
    let editing =
        stated.edits.then_some(Editing { strengths, pilot, is_timed, speed_m_s: near_m_s });
    let stated_s = stated.source.wavelet.as_ref().map(|it| it.peak_s).or(stated.source.delay_s);
    let arrival = DirectArrival {
        period_s,
        speed_m_s: direct.map_or(speed_m_s, |direct| direct.speed_m_s),
        fired_s: arrivals.fired_s(sampling, period_s).or(stated_s).unwrap_or(0.0),
    };
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    let pass = ReflectionPass { records, editing: editing.as_ref(), arrival, sampling };
    let has_ground_roll = match stated.has_ground_roll {
        None if !arrivals.is_at_sea => pass.finds_ground_roll(&mut findings)?,
        stated => stated.unwrap_or(false),
    };
    let (reflections, edits) = pass.measure_all(has_ground_roll)?;

    let spectrum = reflections.spectrum(sampling);
    let estimator = SourceEstimator {
        arrivals: &arrivals,
        reflections: spectrum.as_ref(),
        acquisition: &acquisition,
        findings: &mut findings,
        warnings: &mut warnings,
    };
    let source = estimator.estimate(&stated.source)?;
    let decay =
        reflections.decay().map_or(0.0, |decay| decay + if source.is_point { 0.0 } else { 0.5 });
    let (ground_roll, is_filled) =
        (has_ground_roll.then_some(arrival), reflections.decay().is_some());
    let late_s = arrivals.breaks.as_ref().map_or(0.0, |breaks| 3.0 * breaks.scatter_s);
    let is_synthetic = !source.is_point && reflections.is_noiseless();
    Ok(Some(Measured {
        processing: Processing {
            source,
            editing,
            ground_roll,
            is_filled,
            has_direct_wave: direct.is_some() || arrivals.breaks.is_some(),
            is_at_sea: arrivals.is_at_sea,
            speed_m_s: arrival.speed_m_s,
        },
        mute_m_per_s: (MUTE_SHARE * arrival.speed_m_s).round(),
        late_s: (late_s / LATE_STEP_S).round() * LATE_STEP_S,
        gain_power: (10.0 * decay.clamp(0.0, MOST_GAIN_POWER)).round() / 10.0,
        is_synthetic,
        findings,
        warnings,
        edits,
    }))
}

/// A second pass over the sampled shots, for their reflections, once time zero is roughly known.
struct ReflectionPass<'a> {
    records: &'a dyn Records,
    editing: Option<&'a Editing>,
    arrival: DirectArrival,
    sampling: Sampling,
}

impl ReflectionPass<'_> {
    fn edited(&self, shot: usize) -> Result<(Gather, Vec<Edit>)> {
        let SampledShot { mut gather, numbers, .. } = self.records.read(shot, TRACES_READ)?;
        let editing = self.editing.filter(|_| !gather.receivers_m.is_empty());
        let mut edits = editing.map(|editing| editing.apply(&mut gather)).unwrap_or_default();
        edits.iter_mut().for_each(|edit| edit.trace = edit.trace.map(|own| numbers[own]));
        Ok((gather, edits))
    }

    fn finds_ground_roll(&self, findings: &mut Vec<Finding>) -> Result<bool> {
        let share_in = |mut gather: Gather| -> f64 {
            let before = Reflections::of(&gather, self.arrival, self.sampling).energy;
            ground_roll::suppress(&mut gather, self.arrival);
            let after = Reflections::of(&gather, self.arrival, self.sampling).energy;
            if before > 0.0 { 1.0 - after / before } else { 0.0 }
        };
        let removed_share = |shot: usize| {
            let (mut gather, _) = self.edited(shot)?;
            let share = share_in(gather.clone());
            if share <= LEAST_GROUND_ROLL {
                return Ok(share);
            }
            // A trace with a high gain stands out from the others too, but no longer once balanced.
            ground_roll::balance(&mut gather, self.arrival);
            let balanced = share_in(gather);
            Ok(if balanced > LEAST_GROUND_ROLL / 2.0 { share } else { balanced })
        };
        let shots = thinned(0..self.records.count(), GROUND_ROLL_SHOTS);
        let share = median(each_shot(shots, removed_share)?);
        let value = if share > LEAST_GROUND_ROLL { "turned down" } else { "none to speak of" };
        let evidence = format!(
            "slow waves have {:.0}% of the energy after the direct wave",
            100.0 * share.max(0.0)
        );
        findings.push(Finding::new("ground roll", value, evidence, "conditioning.ground_roll"));
        Ok(share > LEAST_GROUND_ROLL)
    }

    /// The reflections, and a line for each shot with faults.
    fn measure_all(&self, has_ground_roll: bool) -> Result<(Reflections, Vec<String>)> {
        let look = |shot: usize| {
            let (mut gather, edits) = self.edited(shot)?;
            if gather.interval_s != self.sampling.interval_s {
                return Ok((Reflections::default(), edits));
            } else if has_ground_roll {
                ground_roll::suppress(&mut gather, self.arrival);
            }
            Ok((Reflections::of(&gather, self.arrival, self.sampling), edits))
        };
        // Summed in the shots' order, so that the number of threads cannot change the result.
        let measured = each_shot(0..self.records.count(), look)?;
        let reflections =
            measured.iter().fold(Reflections::default(), |sum, look| sum.add(&look.0));
        let faulty = measured.iter().enumerate().filter(|(_, (_, edits))| !edits.is_empty());
        let line = |(shot, (_, edits)): (usize, &(_, Vec<Edit>))| {
            format!("{}: {}", self.records.label(shot), describe_edits(edits))
        };
        Ok((reflections, faulty.map(line).collect()))
    }
}
