//! All that a Kirchhoff job leaves to its defaults, settled once so that every rank agrees.

use crate::companions::PartialStack;
use crate::details::steps;
use crate::driver::Stacking;
use crate::inputs::{Inputs, midpoint_spacing_m};
use crate::job::Job;
use anyhow::{Result, ensure};
use echolith_farm::Array;
use echolith_grid::{Grid, Volume};
use echolith_imaging::{Band, DELTA, EPSILON, Fold, Values, Vertical};
use echolith_kirchhoff::{Domain, Operator, Settings, StationExtent, rms_model};
use echolith_survey::{Model, Notes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KirchhoffSettings {
    pub operator: Settings,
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
        Ok(Self { operator: settings, fold_nodes, limit_bytes })
    }

    pub fn image_array(&self) -> Array {
        Array::new("image", self.operator.image.shape)
    }

    pub fn fold_array(&self) -> Option<Array> {
        self.fold_nodes.map(|nodes| Array::weight("fold", nodes.shape))
    }

    /// The image first.
    pub fn arrays(&self, inputs: &Inputs) -> Vec<Array> {
        let gathers = inputs.gathers.offset_array(&self.operator.image);
        let (parts, nodes) =
            (PartialStack::all(inputs), self.fold_nodes.unwrap_or(self.operator.image));
        let parts = parts.iter().flat_map(|it| it.arrays(&self.operator.image, &nodes));
        [Some(self.image_array()), gathers, self.fold_array()]
            .into_iter()
            .flatten()
            .chain(parts)
            .collect()
    }

    pub fn stacking(&self) -> Stacking {
        let exact = format!("{:?}", self.fold_nodes).into_bytes();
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
