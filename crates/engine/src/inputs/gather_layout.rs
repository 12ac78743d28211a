//! Where a migration's gathers lie, and their bins.

use super::{Inputs, midpoint_spacing_m};
use crate::job::{Along, Job};
use anyhow::{Context, Result, bail, ensure};
use echolith_farm::Array;
use echolith_grid::Grid;
use echolith_imaging::{Gathers, SubsurfaceOffsets};
use echolith_survey::{Model, Notes, Span};
use echolith_tomography::Problem;
use serde::{Deserialize, Serialize};

/// Of all gathers together.
const MOST_SAMPLES: f64 = 2.5e8;
const DEFAULT_BINS: f64 = 24.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GatherLayout {
    /// Their columns, and no bins if they are only by angle.
    pub offsets: Gathers,
    pub angles: Option<Angles>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Angles {
    pub middles_deg: Vec<f64>,
    pub step_deg: f64,
    pub subsurface: SubsurfaceOffsets,
}

impl GatherLayout {
    /// What the job's `[gathers]` asks for, of a method that `has_angles` or not.
    pub fn of(job: &Job, inputs: &Inputs, has_angles: bool, notes: &mut Notes) -> Result<Self> {
        let (section, image) = (&job.gathers, &inputs.output_grid);
        if !section.has_places() {
            ensure!(
                section.offsets_m.is_none() && section.angles_deg.is_none(),
                "[gathers] needs gathers.at_m or gathers.every_m, which says where the gathers are"
            );
            return Ok(Self::default());
        }
        let columns = section.at_m.iter().map(|&at| column_at(at, &inputs.model, image));
        let mut columns = columns.collect::<Result<Vec<_>>>().context("gathers.at_m")?;
        if let Some(steps_m) = section.every_m.map(Along::both) {
            let [xs, ys] = [0, 1].map(|axis| every(image, axis, steps_m[axis]));
            columns = xs.iter().flat_map(|&x| ys.iter().map(move |&y| [x, y])).collect();
        }
        columns.sort();
        columns.dedup();
        let angles_deg = section.angles_deg.filter(|_| has_angles);
        if section.angles_deg != angles_deg {
            notes.warn("gathers.angles_deg has no effect, since only RTM makes angle gathers");
        }
        let angles = angles_deg.map(|it| Angles::new(job, inputs, &columns, it)).transpose()?;
        let offsets = match section.offsets_m.is_some() || angles.is_none() {
            true => by_offset(job, inputs, columns, 0.0)?,
            false => Gathers { columns, ..Gathers::default() },
        };
        Ok(Self { offsets, angles })
    }

    /// Its columns are the gathers' traces, by position and then by offset.
    pub fn offset_array(&self, image: &Grid) -> Option<Array> {
        let traces = self.offsets.columns.len() * self.offsets.bins;
        (traces > 0).then(|| Array::new("gathers", [traces, 1, image.shape[2]]))
    }

    /// The same by rings of subsurface offset.
    pub fn ring_array(&self, image: &Grid) -> Option<Array> {
        let traces = self.offsets.columns.len() * self.angles.as_ref()?.subsurface.rings;
        Some(Array::new("subsurface offsets", [traces, 1, image.shape[2]]))
    }

    pub fn arrays(&self, image: &Grid) -> Vec<Array> {
        self.offset_array(image).into_iter().chain(self.ring_array(image)).collect()
    }

    pub fn subsurface_offsets(&self) -> Option<&SubsurfaceOffsets> {
        self.angles.as_ref().map(|it| &it.subsurface)
    }
}

impl Angles {
    fn new(
        job: &Job,
        inputs: &Inputs,
        columns: &[[usize; 2]],
        [first, last, step]: [f64; 3],
    ) -> Result<Self> {
        ensure!(
            job.migrate.storage.forced().is_none_or(|it| !it.is_compressed()),
            "gathers.angles_deg needs migrate.storage = \"memory\" or \"boundary\", or \"auto\""
        );
        let (image, velocity) = (&inputs.output_grid, &inputs.model.velocity);
        let places_m = columns.iter().map(|it| [0, 1].map(|a| image.position_m(a, it[a])));
        let shortest_m = inputs.velocity_m_per_s().low / inputs.max_hz;
        let wavelengths_m = [shortest_m, Problem::wavelength_m(velocity, inputs.period_s())];
        let subsurface = SubsurfaceOffsets::new(places_m.collect(), image.is_3d(), wavelengths_m);
        check_size(columns.len(), subsurface.rings as f64, image, "subsurface offsets")?;
        let middles_deg =
            (0..=((last - first) / step) as u32).map(|it| first + step * f64::from(it));
        Ok(Self { middles_deg: middles_deg.collect(), step_deg: step, subsurface })
    }
}

fn check_size(count: usize, traces: f64, image: &Grid, what: &str) -> Result<()> {
    let samples = traces * (count * image.shape[2]) as f64;
    ensure!(
        samples <= MOST_SAMPLES,
        "{count} gathers of {traces} {what} would have {samples:.1e} samples, and the limit is \
         {MOST_SAMPLES:.1e}; see gathers.every_m and gathers.offsets_m"
    );
    Ok(())
}

/// Offset gathers at some `columns`. By default their bins are at least `least_m` wide.
pub fn by_offset(
    job: &Job,
    inputs: &Inputs,
    columns: Vec<[usize; 2]>,
    least_m: f64,
) -> Result<Gathers> {
    let (image, offsets @ Span { low, high }) =
        (&inputs.output_grid, inputs.survey.tally().offset_m);
    let usual = || {
        let midpoints_m = match job.kirchhoff.midpoint_spacing_m {
            Some(stated) => stated.both()[0],
            None => midpoint_spacing_m(&inputs.survey, image)?[0].unwrap_or(image.spacing_m[0]),
        };
        // Each bin takes the same number of receivers from a shot.
        let receivers_m = 2.0 * midpoints_m;
        let least =
            ((offsets.width() / receivers_m + 1.0) / DEFAULT_BINS).max(least_m / receivers_m);
        let step_m = receivers_m * (least - 1e-6).ceil();
        anyhow::Ok([low + (step_m - receivers_m) / 2.0, high + step_m / 2.0, step_m])
    };
    let [first_m, last_m, step_m] = job.gathers.offsets_m.map_or_else(usual, Ok)?;
    let bins = ((last_m - first_m) / step_m + 1e-6).floor() + 1.0;
    check_size(columns.len(), bins, image, "offsets")?;
    ensure!(
        first_m - step_m / 2.0 <= high && last_m + step_m / 2.0 >= low,
        "gathers.offsets_m holds no trace: the offsets are {offsets} m"
    );
    Ok(Gathers { columns, first_offset_m: first_m, offset_step_m: step_m, bins: bins as usize })
}

/// The image's samples along an axis that are nearest to the multiples of a step, or its middle one.
fn every(image: &Grid, axis: usize, step_m: f64) -> Vec<usize> {
    let is_nearest = |&index: &usize| {
        let from_m = image.position_m(axis, index) - 0.499_999 * image.spacing_m[axis];
        (from_m / step_m).ceil() * step_m < from_m + image.spacing_m[axis]
    };
    let found: Vec<_> = (0..image.shape[axis]).filter(is_nearest).collect();
    if found.is_empty() { vec![image.shape[axis] / 2] } else { found }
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
