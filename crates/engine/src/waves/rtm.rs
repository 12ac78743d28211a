//! What a shot adds to a reverse-time migration, and the results that the whole stack gives.

use super::{add_patch, add_patch_to, image_arrays};
use crate::companions::{self, PartialStack};
use crate::driver::Driver;
use crate::gathers::ImageGathers;
use crate::inputs::Inputs;
use crate::setup::{Setup, count};
use anyhow::Result;
use echolith_farm::{Array, Stack};
use echolith_grid::{Gather, Volume};
use echolith_imaging::{
    Acoustics, Midpoints, Patch, ShotGather, apply_gain, compensate, compensation, migrate_shot,
    migrate_to_gathers,
};
use echolith_wave::Propagator;

/// The report's key for how many shots held their source wavefield in each way.
pub const BY_STORAGE: &str = "shots_by_storage";

pub fn acoustics(inputs: &Inputs) -> Result<Acoustics<'_>> {
    Ok(inputs.acoustics()?.for_rtm().with(inputs.gathers.subsurface_offsets()))
}

/// Adds a shot to the image, its illumination and its gathers. `inspect` sees its patch.
pub fn add_shot(
    (setup @ Setup { job, inputs, .. }, acoustics): (&Setup, &Acoustics),
    propagator: &mut Propagator,
    shot: (usize, Gather),
    stack: &mut Stack,
    inspect: impl FnOnce(&Patch),
) -> Result<()> {
    let (mut midpoints, output, layout) =
        (Midpoints::default(), &inputs.output_grid, &inputs.gathers);
    let gather = setup.condition(shot, true, stack, &mut midpoints)?;
    if gather.receivers_m.is_empty() {
        return Ok(());
    }
    for part in PartialStack::all(inputs) {
        let own = part.traces(&gather);
        if !own.receivers_m.is_empty() {
            let mut patch = migrate_shot(propagator, acoustics, own, output, false)?;
            patch.weigh_by_fold(&part.midpoints(&midpoints), acoustics, output);
            add_patch_to(stack, patch, part.arrays(output, output));
        }
    }
    let (mut patch, gathers) = migrate_to_gathers(
        propagator,
        acoustics,
        gather,
        output,
        job.migrate.raw,
        &layout.offsets,
    )?;
    patch.weigh_by_fold(&midpoints, acoustics, output);
    inspect(&patch);
    count(stack, BY_STORAGE, patch.storage);
    add_patch(stack, patch, output);
    for ShotGather { index, by_offset, by_ring } in gathers {
        let kinds =
            [(layout.offset_array(output), by_offset), (layout.ring_array(output), by_ring)];
        for (array, values) in kinds.into_iter().filter(|it| !it.1.is_empty()) {
            let (traces, depths) = (values.len() / output.shape[2], 0..output.shape[2]);
            let window = [index * traces..(index + 1) * traces, 0..1, depths];
            array.into_iter().for_each(|array| stack.add_patch(array, &window, &values));
        }
    }
    Ok(())
}

/// The image, and its gathers of each kind.
pub struct Migrated<'a> {
    pub image: Volume,
    gathers: Vec<ImageGathers<'a>>,
}

impl<'a> Migrated<'a> {
    /// Evens them out, unless they are raw, and writes what goes beside the image.
    pub fn take(setup @ Setup { job, inputs, .. }: &'a Setup, stack: &mut Stack) -> Result<Self> {
        let (grid, [image, illumination]) = (inputs.output_grid, image_arrays(&inputs.output_grid));
        let mut take = |array: Option<Array>| array.map(|it| stack.take(it));
        let by_offset =
            take(inputs.gathers.offset_array(&grid)).map(|it| ImageGathers::by_offset(inputs, it));
        let by_angle = take(inputs.gathers.ring_array(&grid))
            .and_then(|it| ImageGathers::by_angle(setup, &it));
        let mut gathers: Vec<_> = by_offset.into_iter().chain(by_angle).collect();
        let mut image = Volume { grid, values: stack.take(image) };
        if !job.migrate.raw {
            let lit = Volume { grid, values: stack.take(illumination) };
            companions::write_illumination(setup, &lit)?;
            let gain = compensation(lit, &inputs.acoustics()?, inputs.stations_m());
            let even_out = |image: &mut Volume| {
                apply_gain(image, &gain);
                inputs.mute_water(job, image);
            };
            even_out(&mut image);
            gathers.iter_mut().for_each(|it| it.gain(even_out));
        }
        for part in PartialStack::all(inputs) {
            let [mut own, lit] =
                part.arrays(&grid, &grid).map(|it| Volume { grid, values: stack.take(it) });
            compensate(&mut own, lit, &inputs.acoustics()?, inputs.stations_m());
            inputs.mute_water(job, &mut own);
            part.write(setup, &own)?;
        }
        Ok(Self { image, gathers })
    }

    pub fn write_gathers(&self, driver: &mut Driver) -> Result<()> {
        let velocity = &driver.setup.inputs.model.velocity;
        self.gathers.iter().try_for_each(|it| it.finish(driver, "Reverse-time migration", velocity))
    }
}
