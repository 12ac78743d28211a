//! What a batch of traces adds to the stack, and the results that the whole stack gives.

use super::settings::KirchhoffSettings;
use super::solver::Device;
use crate::companions::{self, PartialStack};
use crate::gathers::ImageGathers;
use crate::inputs::Inputs;
use crate::outputs::ImageLabel;
use crate::setup::Setup;
use anyhow::Result;
use echolith_farm::Stack;
use echolith_grid::{Gather, Volume};
use echolith_imaging::{Band, Fold, Gathers, Midpoints, apply_gain, fold_gain};
use echolith_kirchhoff::{Migrated, Operator};
use echolith_phases::{Phase, enter};

/// With a `label`, shots' own images are written as the job asks. If it `notifies`, the user hears
/// of their faults. Also returns the shots as they were migrated.
pub fn migrate_batch(
    setup @ Setup { inputs, .. }: &Setup,
    (own, operator): (&KirchhoffSettings, &Operator),
    Device { summation, cancelled, .. }: &mut Device,
    shots: Vec<(usize, Gather)>,
    label: Option<ImageLabel>,
    notifies: bool,
) -> Result<(Stack, Vec<Gather>)> {
    let (mut stack, mut midpoints) = (Stack::default(), Midpoints::default());
    let mut migrate = |shots: &[Gather], gathers: &Gathers| {
        enter(Phase::Summing);
        let migrated = operator.migrate_unless(cancelled, &mut **summation, shots, gathers);
        enter(Phase::Stacking);
        migrated
    };
    let mut conditioned = Vec::new();
    for (shot, gather) in shots {
        let gather = [setup.condition((shot, gather), notifies, &mut stack, &mut midpoints)?];
        if let Some(label) = label {
            label.write_shot_image(setup, shot, || {
                let Migrated { window, image, .. } = migrate(&gather, &Gathers::default())?;
                Ok(Volume { grid: inputs.output_grid.part(&window), values: image })
            });
        }
        conditioned.extend(gather);
    }
    let Migrated { window, image, gathers } = migrate(&conditioned, &inputs.gathers.offsets)?;
    stack.add_patch(own.image_array(), &window, &{ image });
    if let Some(array) = inputs.gathers.offset_array(&inputs.output_grid) {
        stack.add_patch(array, &array.shape.map(|count| 0..count), &gathers);
    }
    if let Some(((nodes, array), weights)) =
        own.fold_nodes.zip(own.fold_array()).zip(operator.weights())
    {
        let vertical = own.vertical(&inputs.model, operator.rms());
        let add_fold = |stack: &mut Stack, array, midpoints: &Midpoints| {
            let fold = Fold { nodes, vertical, period_s: inputs.period_s() };
            let (window, fold) = fold.count(midpoints, |it| weights.strength(it));
            stack.add_patch(array, &window, &fold.values);
        };
        add_fold(&mut stack, array, &midpoints);
        for part in PartialStack::all(inputs) {
            let shots = Vec::from_iter(conditioned.iter().map(|it| part.traces(it)));
            let Migrated { window, image, .. } = migrate(&shots, &Gathers::default())?;
            let [image_array, fold_array] = part.arrays(&inputs.output_grid, &nodes);
            stack.add_patch(image_array, &window, &image);
            add_fold(&mut stack, fold_array, &part.midpoints(&midpoints));
        }
    }
    Ok((stack, conditioned))
}

impl KirchhoffSettings {
    fn gain(&self, inputs: &Inputs, fold: Volume, rms: Option<&Volume>) -> Volume {
        let (vertical, band) =
            (self.vertical(&inputs.model, rms), Band { max_hz: self.operator.max_hz });
        fold_gain(fold, vertical, inputs.stations_m(), &inputs.wavelet, band)
    }

    /// Writes what goes beside the image, and leaves that and its fold in the `stack`.
    pub fn write_companions(
        &self,
        setup @ Setup { inputs, .. }: &Setup,
        stack: &mut Stack,
        rms: Option<&Volume>,
    ) -> Result<()> {
        companions::write_velocity(setup, rms.map_or(&inputs.model.velocity, |it| it))?;
        let Some((nodes, array)) = self.fold_nodes.zip(self.fold_array()) else { return Ok(()) };
        if setup.job.output.illumination {
            let fold = Volume { grid: nodes, values: stack.take(array) };
            companions::write_illumination(setup, &fold)?;
            stack.add_patch(array, &nodes.whole(), &fold.values);
        }
        for part in PartialStack::all(inputs) {
            let [image, fold] = part.arrays(&inputs.output_grid, &nodes).map(|it| stack.take(it));
            let mut image = Volume { grid: inputs.output_grid, values: image };
            apply_gain(&mut image, &self.gain(inputs, Volume { grid: nodes, values: fold }, rms));
            part.write(setup, &image)?;
        }
        Ok(())
    }

    /// The image and its gathers, evened out by the fold. A migration in time has `rms` velocities.
    pub fn take_results<'a>(
        &self,
        inputs: &'a Inputs,
        stack: &mut Stack,
        rms: Option<&Volume>,
    ) -> (Volume, ImageGathers<'a>) {
        let grid = inputs.output_grid;
        let mut image = Volume { grid, values: stack.take(self.image_array()) };
        let traces = inputs.gathers.offset_array(&grid).map(|array| stack.take(array));
        let mut gathers = ImageGathers::by_offset(inputs, traces.unwrap_or_default());
        if let Some((grid, array)) = self.fold_nodes.zip(self.fold_array()) {
            let gain = self.gain(inputs, Volume { grid, values: stack.take(array) }, rms);
            apply_gain(&mut image, &gain);
            gathers.gain(|column| apply_gain(column, &gain));
        }
        (image, gathers)
    }
}
