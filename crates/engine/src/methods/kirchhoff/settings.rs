//! All that a Kirchhoff job leaves to its defaults, settled once so that every rank agrees.

use crate::details::steps;
use crate::driver::Stacking;
use crate::inputs::{Inputs, midpoint_spacing_m};
use crate::job::{Along, Job};
use anyhow::{Context, Result, bail, ensure};
use echolith_farm::Array;
use echolith_grid::{Grid, Volume};
use echolith_imaging::{Band, DELTA, EPSILON, Fold, Values, Vertical};
use echolith_kirchhoff::{Domain, Gathers, Operator, Settings, StationExtent, rms_model};
use echolith_survey::{Model, Notes, Span};
use serde::{Deserialize, Serialize};

/// Of all gathers together.
const MOST_GATHER_SAMPLES: f64 = 2.5e8;
const DEFAULT_BINS: f64 = 24.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KirchhoffSettings {
    pub operator: Settings,
    pub gathers: Gathers,
    /// Where the fold is counted, unless the image is raw.
    pub fold_nodes: Option<Grid>,
    /// Rank 0's. A grid for traveltimes that is larger than this is refused before it is made.
    limit_bytes: u64,
}

impl KirchhoffSettings {
    pub fn new(job: &Job, inputs: &Inputs, limit_bytes: u64, notes: &mut Notes) -> Result<Self> {
        let (Inputs { model, survey, .. }, section) = (inputs, &job.kirchhoff);
        let (top_m, image) = (model.velocity.grid.origin_m[2], inputs.output_grid);
        let domain =
            if inputs.is_in_time { Domain::Time { datum_m: top_m } } else { Domain::Depth };
        let last_s =
            survey.summaries().iter().fold(f64::MIN, |last_s, shot| last_s.max(shot.end_s));
        ensure!(
            last_s > inputs.conditioning.fired_s,
            "the records end at {last_s:.3} s, before the wavelet's peak; see wavelet.delay_s"
        );
        let midpoint_spacing_m = match section.midpoint_spacing_m {
            Some(stated) => stated.both(),
            None => {
                let found_m = midpoint_spacing_m(survey, &image)?;
                [0, 1].map(|axis| found_m[axis].unwrap_or(image.spacing_m[axis]))
            }
        };
        if section.midpoint_spacing_m.is_none() && section.anti_alias && !job.migrate.raw {
            notes.assume(format!(
                "anti-aliasing takes midpoints to be {} m apart (kirchhoff.midpoint_spacing_m)",
                steps(&midpoint_spacing_m[..image.axes().len() - 1])
            ));
        }
        let (slowest_m_s, mut max_hz) = (inputs.velocity_m_per_s().low, inputs.max_hz);
        let mut wavelengths = [slowest_m_s * inputs.period_s(); 3];
        if domain != Domain::Depth && !job.migrate.raw {
            wavelengths[2] = 2.0 * inputs.period_s();
            // What a coarse time step cannot hold would alias.
            max_hz = max_hz.min(0.5 / image.spacing_m[2] / Band::WHOLE_SHARE);
        }
        let fold_nodes = (!job.migrate.raw).then(|| Fold::nodes(&image, wavelengths));
        let settings = Settings {
            domain,
            image,
            spread: StationExtent::of(
                survey.summaries().iter().map(|s| [s.source_m, s.low_m, s.high_m]),
            ),
            wavelet: inputs.wavelet.clone(),
            max_hz,
            aperture_m: inputs.aperture_m,
            free_surface_m: inputs.free_surface.then_some(top_m),
            raw: job.migrate.raw,
            max_dip_deg: section.max_dip_deg,
            max_stretch: section.max_stretch,
            anti_alias: section.anti_alias,
            midpoint_spacing_m,
            table_spacing_m: section.table_spacing_m,
        };
        Ok(Self {
            gathers: gathers(job, inputs, &settings)?,
            operator: settings,
            fold_nodes,
            limit_bytes,
        })
    }

    pub fn image_array(&self) -> Array {
        Array::new("image", self.operator.image.shape)
    }

    /// Its columns are the gathers' traces, by position and then by offset.
    pub fn gather_array(&self) -> Option<Array> {
        let traces = self.gathers.columns.len() * self.gathers.bins;
        (traces > 0).then(|| Array::new("gathers", [traces, 1, self.operator.image.shape[2]]))
    }

    pub fn fold_array(&self) -> Option<Array> {
        self.fold_nodes.map(|nodes| Array::weight("fold", nodes.shape))
    }

    pub fn arrays(&self) -> Vec<Array> {
        [Some(self.image_array()), self.gather_array(), self.fold_array()]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn stacking(&self) -> Stacking {
        let exact = format!("{:?}", (&self.gathers, self.fold_nodes)).into_bytes();
        Stacking { exact, approximate: self.operator.midpoint_spacing_m.into() }
    }

    pub fn is_in_time(&self) -> bool {
        self.operator.domain != Domain::Depth
    }

    /// The RMS velocities of a migration in time, and its effective η if it has any.
    pub fn in_time(&self, inputs: &Inputs) -> Result<Option<(Volume, Option<Volume>)>> {
        if !self.is_in_time() {
            return Ok(None);
        }
        let (Model { velocity, times, .. }, medium) = (&inputs.model, inputs.medium());
        let is_anisotropic = medium.equation()?.0.anisotropy.is_some();
        let Some(times) = times else { return Ok(Some(rms_model(&medium, is_anisotropic))) };
        // A velocity in time is that of the moveout already, and its parameters are effective ones.
        let (grid, [epsilon, delta]) =
            (times.of(velocity.grid), [EPSILON, DELTA].map(|it| medium.values(&it)));
        let eta = |at_m| {
            ((epsilon.at(at_m) - delta.at(at_m)) / (1.0 + 2.0 * delta.at(at_m))).clamp(0.0, 1.0)
        };
        let eta = is_anisotropic.then(|| Volume { grid, ..Volume::from_fn(velocity.grid, eta) });
        Ok(Some((Volume { grid, values: velocity.values.to_vec() }, eta)))
    }

    /// `rms` is None for a migration in depth.
    pub fn vertical<'a>(&self, model: &'a Model, rms: Option<&'a Volume>) -> Vertical<'a> {
        match (self.operator.domain, rms) {
            (Domain::Time { datum_m }, Some(rms)) => Vertical::Time { rms, datum_m },
            _ => Vertical::Depth(&model.velocity),
        }
    }

    pub fn operator(&self, inputs: &Inputs) -> Result<Operator> {
        let (survey, in_time) = (&inputs.survey, self.in_time(inputs)?);
        // Where δ is zero, η is ε.
        let medium =
            in_time.as_ref().map_or(inputs.medium(), |(rms, eta)| echolith_imaging::Model {
                velocity: rms,
                parameters: eta.iter().map(|it| (EPSILON.name, Values::Volume(it))).collect(),
            });
        let operator = Operator::within(&medium, self.operator.clone(), self.limit_bytes)?;
        let mut samplings: Vec<_> =
            survey.summaries().iter().map(|s| (s.samples, s.interval_s)).collect();
        samplings.sort_by(|a, b| a.partial_cmp(b).expect("intervals are numbers"));
        samplings.dedup();
        for (samples, interval_s) in samplings {
            operator.check_sampling(samples, interval_s)?;
        }
        Ok(operator)
    }
}

fn gathers(job: &Job, inputs: &Inputs, settings: &Settings) -> Result<Gathers> {
    let (section, image) = (&job.kirchhoff, &settings.image);
    if section.gathers_at_m.is_empty() {
        return Ok(Gathers::default());
    }
    let columns = section.gathers_at_m.iter().map(|&at| column_at(at, &inputs.model, image));
    let mut columns = columns.collect::<Result<Vec<_>>>().context("kirchhoff.gathers_at_m")?;
    columns.sort();
    columns.dedup();
    let Span { low, high } = inputs.survey.tally().offset_m;
    let [first_m, last_m, step_m] = section.gather_offsets_m.unwrap_or_else(|| {
        // Each bin takes the same number of receivers from a shot.
        let receivers_m = 2.0 * settings.midpoint_spacing_m[0];
        let step_m =
            receivers_m * (((high - low) / receivers_m + 1.0) / DEFAULT_BINS - 1e-6).ceil();
        [low + (step_m - receivers_m) / 2.0, high + step_m / 2.0, step_m]
    });
    let bins = ((last_m - first_m) / step_m + 1e-6).floor() + 1.0;
    let samples = bins * (columns.len() * image.shape[2]) as f64;
    ensure!(
        samples <= MOST_GATHER_SAMPLES,
        "{} gathers of {bins} offsets would have {samples:.1e} samples, and the limit is \
         {MOST_GATHER_SAMPLES:.1e}; see kirchhoff.gather_offsets_m",
        columns.len()
    );
    ensure!(
        first_m - step_m / 2.0 <= high && last_m + step_m / 2.0 >= low,
        "kirchhoff.gather_offsets_m holds no trace: the offsets are {} m",
        Span { low, high }
    );
    Ok(Gathers { columns, first_offset_m: first_m, offset_step_m: step_m, bins: bins as usize })
}

/// The image's nearest column to a place in the world.
fn column_at(at: Along, model: &Model, image: &Grid) -> Result<[usize; 2]> {
    let in_model_m = match at {
        Along::Both(world_m) => model.frame.to_model(world_m),
        Along::One(x) if !image.is_3d() && !model.frame.is_rotated() => [x, 0.0],
        Along::One(x) => {
            bail!("{x} needs its northing too, as [x, y], unless the model is a line along x")
        }
    };
    let mut column = [0; 2];
    for axis in 0..image.axes().len() - 1 {
        let nearest = ((in_model_m[axis] - image.origin_m[axis]) / image.spacing_m[axis]).round();
        ensure!(
            (0.0..image.shape[axis] as f64).contains(&nearest),
            "{} lies outside the image, whose corners are {:.1?}",
            match at {
                Along::One(x) => x.to_string(),
                Along::Both(world_m) => format!("{world_m:?}"),
            },
            [0, 2].map(|corner| model.frame.corners_m(image)[corner]),
        );
        column[axis] = nearest as usize;
    }
    Ok(column)
}
