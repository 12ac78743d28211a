//! Stretches an image or a velocity between depth and two-way time, along vertical rays.

use crate::error::{Error, bad_input};
use crate::inputs::start::earth_of_rms;
use crate::job::Job;
use crate::observer::Observer;
use crate::outputs::first_line;
use crate::replacing::{check_replaceable, is_same_file, start_of};
use crate::resources::Resources;
use anyhow::{Context, Result, ensure};
use echolith_grid::{Grid, Volume, all_finite, dot, windowed_sinc};
use echolith_survey::{Model, Notes, Span, StatedTime, VelocityKind, VelocitySpec};
use echolith_tomography::TimeDepth;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

const CONVERTED: &str = "stretched to ";
const LONGEST_STEP_S: f64 = 0.004;
const MOST_SAMPLES: f64 = 65_535.0;
const SINC_RADIUS: usize = 6;

pub struct Conversion {
    pub input: PathBuf,
    pub output: PathBuf,
    /// Or else to depth.
    pub is_to_time: bool,
    pub velocity: PathBuf,
    /// Assignments to the keys of `[velocity]`, as for a job.
    pub overrides: Vec<String>,
    /// Whether the velocity's interval velocities are in time, where its header does not tell.
    pub is_velocity_in_time: bool,
    /// Of the output, in seconds or metres.
    pub step: Option<f64>,
    pub force: bool,
}

/// A velocity in any of its three forms.
struct Velocity {
    model: Model,
    /// Its grid, with the last axis in seconds if it is in time.
    grid: Grid,
    is_in_time: bool,
    /// The depth of its own time zero.
    top_m: f64,
}

/// Writes the output as SEG-Y with the input's traces.
pub fn convert(conversion: &Conversion, observer: &dyn Observer) -> Result<(), Error> {
    let (mut notes, pool) = (Notes::default(), Resources::default().pool()?);
    let stretched = pool.install(|| stretch(conversion, &mut notes)).map_err(bad_input);
    observer.pass_on(&notes);
    let (model, volume, description) = stretched?;
    Ok(match conversion.is_to_time {
        true => model.write_time_volume(&conversion.output, &volume, &description),
        false => model.write_volume(&conversion.output, &volume, &description),
    }?)
}

fn stretch(conversion: &Conversion, notes: &mut Notes) -> Result<(Model, Volume, Vec<String>)> {
    let &Conversion { ref input, ref output, is_to_time, force, .. } = conversion;
    let is_input = [input, &conversion.velocity].iter().any(|it| is_same_file(it, output));
    ensure!(
        !is_input,
        "{} is an input, and would be replaced; give another name",
        output.display()
    );
    check_replaceable(output, "give another name", force, || {
        let cards = echolith_formats::text_lines(&start_of(output, 3200));
        let is_own =
            cards.first().is_some_and(|it| it.contains("echolith ") && it.contains(CONVERTED));
        (!is_own).then(|| "was not written by `echolith convert`".into())
    })?;
    let (stated, domain) = (StatedTime::of(input), if is_to_time { "time" } else { "depth" });
    ensure!(
        stated.is_in_time != Some(is_to_time),
        "{} is in {domain} already, by its text header",
        input.display()
    );

    let is_itself = is_same_file(input, &conversion.velocity);
    let spec = Job::velocity_spec(&conversion.velocity, &conversion.overrides)?;
    let velocity =
        Velocity::load(&spec, conversion.is_velocity_in_time || (is_itself && !is_to_time), notes)?;
    let mut model = match is_itself {
        true => velocity.model.clone(),
        false => load_input(conversion, &spec, velocity.is_in_time != is_to_time, notes)?,
    };
    ensure!(
        !is_itself || velocity.is_in_time != is_to_time,
        "{} is in {domain} already",
        input.display()
    );
    let own = if is_itself { velocity.grid } else { model.velocity.grid };
    let is_velocity = is_itself || model.velocity.values.iter().all(|&it| it > 0.0);
    let datum_m = stated.datum_m.or(spec.datum_m).unwrap_or(velocity.top_m);
    notes.assume(format!("time zero is at a depth of {datum_m} m (--set velocity.datum_m)"));

    let places_m: Vec<_> = (0..own.shape[0] * own.shape[1])
        .map(|index| own.point_m(index * own.shape[2]))
        .map(|[x, y, _]| velocity.model.frame.to_model(model.frame.to_world([x, y])))
        .collect();
    velocity.check_covers(&places_m, notes)?;
    // Each way from one vertical axis to the other: to the output's, and back.
    let maps = |at_m: [f64; 2]| {
        let (earth, top_m) = (velocity.earth_at(at_m), velocity.top_m);
        let datum_s = earth.time_s(datum_m - top_m);
        move |value: f64, is_to_time: bool| match is_to_time {
            true => earth.time_s(value - top_m) - datum_s,
            false => earth.depth_m(value + datum_s) + top_m,
        }
    };
    let end = places_m
        .par_iter()
        .map(|&it| maps(it)(own.end_m()[2], is_to_time))
        .reduce(|| f64::MIN, f64::max);
    let step = conversion
        .step
        .unwrap_or_else(|| usual_step(&velocity, &model, own, is_to_time, is_velocity));
    let first = if is_to_time { 0.0 } else { datum_m };
    let count = ((end - first) / step + 1e-3).floor() + 1.0;
    ensure!(
        step > 0.0 && (2.0..=MOST_SAMPLES).contains(&count),
        "from {first} to {end:.3} in steps of {step}, the output would have {count} samples a trace, \
         and needs 2 to {MOST_SAMPLES}; --step is in seconds or metres"
    );
    let mut grid = own;
    (grid.origin_m[2], grid.spacing_m[2], grid.shape[2]) = (first, step, count as usize);

    let mut volume = Volume::zeros(grid);
    let columns = volume
        .values
        .par_chunks_mut(grid.shape[2])
        .zip(model.velocity.values.par_chunks(own.shape[2]));
    columns.zip(&places_m).for_each(|((column, from), &at_m)| {
        let map = maps(at_m);
        for (sample, value) in column.iter_mut().enumerate() {
            let edges =
                [-0.5, 0.5].map(|by| map(grid.position_m(2, sample) + by * step, !is_to_time));
            let [above, below] = edges.map(|it| own.index_at(2, it));
            *value = match (is_itself, is_velocity) {
                (true, _) if is_to_time => 2.0 * (edges[1] - edges[0]) / step,
                (true, _) => 2.0 * step / (edges[1] - edges[0]),
                (_, true) => linear(from, above.midpoint(below)),
                _ => band_limited(from, above.midpoint(below), (below - above).max(1.0)),
            } as f32;
        }
    });
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let what = if is_velocity { "interval velocity in m/s" } else { "an image" };
    let description = vec![
        first_line(&format!("{what}, {CONVERTED}{domain}")),
        format!("From {}, with the velocity {}", name(input), name(&conversion.velocity)),
    ];
    model.time_datum_m = Some(datum_m);
    Ok((model, volume, description))
}

/// A file that states no grid has the velocity's, if it `may_share` that.
fn load_input(
    conversion: &Conversion,
    velocity: &VelocitySpec,
    may_share: bool,
    notes: &mut Notes,
) -> Result<Model> {
    let kind = if conversion.is_to_time { VelocityKind::Interval } else { VelocityKind::Rms };
    let own = VelocitySpec { file: conversion.input.clone(), kind, ..VelocitySpec::default() };
    let model = Model::load_any(&own, notes).or_else(|error| {
        match may_share && velocity.spacing.is_some() {
            true => {
                Model::load_any(&VelocitySpec { file: own.file, kind, ..velocity.clone() }, notes)
            }
            false => Err(error),
        }
    })?;
    ensure!(
        all_finite(&model.velocity.values),
        "{} has values that are not finite",
        conversion.input.display()
    );
    Ok(model)
}

/// One that loses nothing of the input; in depth, the velocity's own if that will do.
fn usual_step(
    velocity: &Velocity,
    input: &Model,
    own: Grid,
    is_to_time: bool,
    is_velocity: bool,
) -> f64 {
    let speeds = Span::from_iter(velocity.model.velocity.values.iter().map(|&it| it.into()));
    let halved = |longest: f64, most: f64| longest / (longest / most).log2().ceil().max(0.0).exp2();
    if is_to_time {
        return halved(LONGEST_STEP_S, 2.0 * own.spacing_m[2] / speeds.high);
    }
    let finest_m = own.spacing_m[2] * speeds.low / 2.0;
    if velocity.is_in_time {
        return halved(10.0, finest_m);
    }
    // The traces' usual radians a sample. Twice that is about the top of their band.
    let values = &input.velocity.values;
    let likeness = dot(&values[1..], &values[..values.len() - 1]) / dot(values, values);
    let room = if is_velocity {
        f64::INFINITY
    } else {
        (std::f64::consts::FRAC_PI_2 / likeness.acos()).max(1.0)
    };
    halved(velocity.grid.spacing_m[2], room * finest_m)
}

fn linear(column: &[f32], place: f64) -> f64 {
    let place = place.clamp(0.0, (column.len() - 1) as f64);
    let [above, below] = [place.floor(), place.ceil()].map(|it| f64::from(column[it as usize]));
    above + (below - above) * place.fract()
}

/// Keeps what a step of `stretch` samples can hold.
fn band_limited(column: &[f32], place: f64, stretch: f64) -> f64 {
    let reach = SINC_RADIUS as f64 * stretch;
    let samples = (place - reach).ceil() as usize..column.len().min((place + reach + 1.0) as usize);
    let term = |it: usize| {
        f64::from(column[it]) * windowed_sinc((it as f64 - place) / stretch, SINC_RADIUS)
    };
    samples.map(term).sum::<f64>() / stretch
}

impl Velocity {
    fn load(spec: &VelocitySpec, is_in_time: bool, notes: &mut Notes) -> Result<Self> {
        let (stated, is_rms) = (StatedTime::of(&spec.file), spec.kind == VelocityKind::Rms);
        let is_in_time =
            is_rms || is_in_time || (stated.is_in_time == Some(true) && !spec.in_depth);
        ensure!(
            is_rms || !is_in_time || !stated.is_rms,
            "{}: its text header speaks of RMS or stacking velocities; add --set velocity.kind=rms",
            spec.file.display()
        );
        let kind = if is_in_time { VelocityKind::Rms } else { VelocityKind::Interval };
        let datum_m = spec.datum_m.or(stated.datum_m).filter(|_| is_in_time);
        let mut own = Notes::default();
        let mut model = Model::load(&VelocitySpec { kind, datum_m, ..spec.clone() }, &mut own)
            .context("--velocity, whose keys --set gives")?;
        notes.warnings.append(&mut own.warnings);
        let (grid, top_m) = (model.velocity.grid, model.velocity.grid.origin_m[2]);
        let grid = model.times.map_or(grid, |it| it.of(grid));
        notes.assume(match (is_rms, is_in_time) {
            (true, _) => {
                "the velocity is RMS, and is turned into interval velocity by Dix's formula"
            }
            (_, true) => "the velocity is interval velocity in two-way time",
            _ => "the velocity is interval velocity in depth",
        });
        model.times = model.times.filter(|_| is_rms);
        Ok(Self { model, grid, is_in_time, top_m })
    }

    fn check_covers(&self, places_m: &[[f64; 2]], notes: &mut Notes) -> Result<()> {
        let is_inside = |at_m: &&[f64; 2]| {
            let mut across = self.grid.axes().iter().filter(|&&axis| axis < 2);
            across.all(|&a| {
                (-1.0..=self.grid.shape[a] as f64).contains(&self.grid.index_at(a, at_m[a]))
            })
        };
        let inside = places_m.iter().filter(is_inside).count();
        ensure!(
            inside > 0,
            "none of the input's traces lies within the velocity; see their coordinates"
        );
        if inside < places_m.len() {
            notes.warn(format!(
                "{} traces lie beyond the velocity, and take its edge",
                places_m.len() - inside
            ));
        }
        Ok(())
    }

    /// Between its columns, from its own time zero.
    fn earth_at(&self, at_m: [f64; 2]) -> TimeDepth {
        let (grid, mut column) = (&self.grid, vec![0.0; self.grid.shape[2]]);
        let [xs, ys] = [0, 1].map(|axis| {
            let place = grid.index_at(axis, at_m[axis]).clamp(0.0, (grid.shape[axis] - 1) as f64);
            [(place as usize, 1.0 - place.fract()), (place.ceil() as usize, place.fract())]
        });
        for ((x, in_x), (y, in_y)) in xs.into_iter().flat_map(|x| ys.map(|y| (x, y))) {
            let pairs = column.iter_mut().zip(self.model.velocity.column(x, y));
            pairs.for_each(|(sum, value)| *sum += (in_x * in_y) as f32 * value);
        }
        if self.model.times.is_some() {
            return earth_of_rms(grid, &column);
        } else if !self.is_in_time {
            return TimeDepth::in_depth(&column, grid.spacing_m[2]);
        }
        // The first value goes on up to time zero, and what lies before that is left out.
        let first = (grid.origin_m[2] / grid.spacing_m[2]).round();
        let sample = |it: usize| column[((it as f64 - first) as usize).min(column.len() - 1)];
        let from_zero: Vec<_> =
            (0..((first + column.len() as f64) as usize).max(1)).map(sample).collect();
        TimeDepth::in_time(&from_zero, grid.spacing_m[2])
    }
}
