//! An inversion's inputs. It models the source and the sea's surface, fits the first arrivals too, and
//! leaves air and water as they are.

use super::update_mask::update_mask;
use crate::inputs::{AsRead, Files, Inputs};
use crate::job::Job;
use crate::resources::Budget;
use crate::units::float_bytes;
use anyhow::{Context, Result, ensure};
use echolith_grid::Volume;
use echolith_survey::Notes;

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
    let to_be_fixed = job.invert.fixed_above_m.is_none() && job.invert.mask.is_none();
    let fluid = inputs.fix_fluid(to_be_fixed, "invert.fixed_above_m", notes);
    if job.velocity.smooth_m.is_some() {
        let mask = update_mask(job, grid, mask.as_ref(), &fluid)?;
        inputs.smooth_where(job, |sample| mask[sample] != 0.0, notes);
    }
    inputs.correct(job, false, budget, notes)?;
    inputs.settle(job, notes)?;
    inputs.output_grid = inputs.model.velocity.grid;
    let as_read = AsRead::new(as_read, &inputs);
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
