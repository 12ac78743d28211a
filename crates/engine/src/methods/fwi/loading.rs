//! An inversion's inputs. It models the source and the sea's surface, fits the first arrivals too, and
//! leaves air and water as they are.

use super::update_mask::update_mask;
use crate::inputs::{Files, Inputs};
use crate::job::Job;
use crate::resources::Budget;
use crate::units::float_bytes;
use anyhow::{Context, Result, ensure};
use echolith_grid::Volume;
use echolith_survey::Notes;

/// The velocity as it was read, if it is computed on another grid or without its air.
pub struct AsRead(Option<Volume>);

/// Also returns the update mask.
pub fn load(
    job: &Job,
    budget: &mut Budget,
    notes: &mut Notes,
) -> Result<(Inputs, Vec<f32>, AsRead)> {
    let files = Files::open(job, |_| (), budget, notes)?;
    let Volume { grid, ref values } = files.model.velocity;
    // The velocity, a copy as it is read and one before smoothing, the user's mask and the update mask.
    let (bytes, advice) = (float_bytes(5 * grid.cells()), "a coarser velocity needs less");
    budget.take_while_loading("preparing the inversion", bytes, advice)?;
    let as_read = Volume { grid, values: values.to_vec() };
    let (mut inputs, _) = files.measure(job, |source| &source.fired, budget, notes)?;
    model_the_source(job, &mut inputs)?;

    let (grid, mut mask) = (inputs.model.velocity.grid, None);
    if let Some(path) = &job.invert.mask {
        let values = inputs.model.load_mask(&job.velocity, path).context("invert.mask")?;
        inputs.identity.add("the mask", &values)?;
        (inputs.mask_file, mask) = (Some(path.clone()), Some(Volume { grid, values }));
    }
    let fluid = find_fluid(job, &mut inputs, notes);
    let sharp = job.velocity.smooth_m.map(|_| inputs.model.velocity.values.to_vec());
    inputs.smooth(job, notes);
    if let Some(sharp) = sharp {
        // A fixed sample could never be mended, such as water that the seabed was smeared into.
        let mask = update_mask(job, grid, mask.as_ref(), &fluid)?;
        inputs.model.change_velocity(|velocity| {
            let samples = velocity.values.iter_mut().zip(sharp).zip(mask);
            samples.filter(|(_, free)| *free == 0.0).for_each(|((value, sharp), _)| *value = sharp);
        });
    }
    inputs.settle(job, notes)?;
    inputs.output_grid = inputs.model.velocity.grid;
    let differs = inputs.air.is_some() || inputs.output_grid != inputs.model.file_grid;
    let as_read = AsRead(differs.then_some(as_read));
    let mask = update_mask(job, inputs.output_grid, mask.as_ref(), &fluid)?;
    Ok((inputs, mask, as_read))
}

/// Leaves the signature in the traces, and gives the model a free surface if they hold ghosts.
fn model_the_source(job: &Job, inputs: &mut Inputs) -> Result<()> {
    let Some(source) = inputs.processing.as_mut().map(|it| &mut it.source) else { return Ok(()) };
    let grid = inputs.model.velocity.grid;
    source.designature = None;
    if let Some(surface_m) = source.ghosts_from_m.filter(|_| job.propagation.free_surface.is_none())
    {
        ensure!(
            (grid.origin_m[2] - surface_m).abs() < 0.1 * grid.spacing_m[2],
            "the records hold ghosts from depth {surface_m} m, but the velocity starts at {} \
                     m, so that surface cannot be modelled; start the velocity there, or set \
                     propagation.free_surface",
            grid.origin_m[2]
        );
        inputs.free_surface = true;
    }
    Ok(())
}

/// How many samples at the top of each column are air or water, unless the job says which are fixed.
/// The water is taken down to the recorded seabed.
fn find_fluid(job: &Job, inputs: &mut Inputs, notes: &mut Notes) -> Vec<u32> {
    let is_fixed = job.invert.fixed_above_m.is_none() && job.invert.mask.is_none();
    let remedy = "the inversion takes the water down to the recorded one (invert.fixed_above_m)";
    let water = inputs.find_water(is_fixed.then_some(remedy), notes);
    if !is_fixed {
        return Vec::new();
    } else if water.disagreement_m.is_some() {
        inputs.model.change_velocity(|velocity| water.flood(velocity));
    }
    if let Some(deepest) = water.samples.iter().max().and_then(|count| count.checked_sub(1)) {
        notes.assume(format!(
            "the velocity begins with water, down to {} m at most, which an inversion leaves as \
                 it is (invert.fixed_above_m)",
            inputs.model.velocity.grid.position_m(2, deepest)
        ));
    }
    let air = inputs.air.iter().flat_map(|air| air.samples.iter().copied());
    let columns = water.samples.iter().zip(air.chain(std::iter::repeat(0)));
    columns.map(|(&water, air)| air.max(water as u32)).collect()
}

impl AsRead {
    /// An inverted velocity as the file had its own: without what was added at its edges, and with its
    /// air and whatever lies below a trial.
    pub fn on_file_grid(&self, inputs: &Inputs, velocity: Volume) -> Volume {
        let Some(as_read) = &self.0 else { return velocity };
        let grid = velocity.grid;
        Volume::from_fn(as_read.grid, |at_m| {
            let [x, y, z] = grid.nearest(at_m);
            let is_air = inputs
                .air
                .as_ref()
                .is_some_and(|air| z < air.samples[x * grid.shape[1] + y] as usize);
            let is_below = at_m[2] > grid.end_m()[2] + grid.spacing_m[2] / 2.0;
            (if is_air || is_below { as_read.at(at_m) } else { velocity.at(at_m) }) as f32
        })
    }
}
