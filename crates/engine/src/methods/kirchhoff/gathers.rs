//! Offset gathers, as `gathers.sgy` and `gathers.png`.

use super::settings::KirchhoffSettings;
use crate::outputs::{provenance, write_whole};
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::Volume;
use echolith_imaging::apply_gain;
use echolith_picture::{Axis, Palette, Panel, draw_figure};
use echolith_survey::OffsetGathers;

/// Of more, the picture shows this many, evenly spread.
const MOST_DRAWN: usize = 12;
const PANELS_A_ROW: usize = 4;

/// Gives `use_them` the gathers with these `values`, which are by position, then offset, then depth.
pub fn described<T>(
    settings: &KirchhoffSettings,
    values: &[f32],
    use_them: impl FnOnce(OffsetGathers) -> T,
) -> T {
    let (gathers, grid) = (&settings.gathers, &settings.operator.image);
    let offsets_m = &Vec::from_iter((0..gathers.bins).map(|bin| gathers.offset_m(bin)));
    let is_in_time = settings.is_in_time();
    use_them(OffsetGathers { grid, is_in_time, cells: &gathers.columns, offsets_m, values })
}

/// A gather takes the gain of its trace in the image, so that it still sums to that.
pub fn apply_image_gain(settings: &KirchhoffSettings, values: &mut [f32], gain: &Volume) {
    let (gathers, image) = (&settings.gathers, &settings.operator.image);
    let depths = image.shape[2];
    for (&[x, y], gather) in
        gathers.columns.iter().zip(values.chunks_mut((gathers.bins * depths).max(1)))
    {
        let grid = image.part(&[x..x + 1, y..y + 1, 0..depths]);
        let mut own = Volume { grid, values: vec![1.0; depths] };
        apply_gain(&mut own, gain);
        gather.iter_mut().zip(own.values.iter().cycle()).for_each(|(value, by)| *value *= by);
    }
}

pub fn write(
    Setup { job, inputs, .. }: &Setup,
    title: &str,
    settings: &KirchhoffSettings,
    values: &[f32],
) -> Result<()> {
    let (gathers, grid) = (&settings.gathers, &settings.operator.image);
    if gathers.columns.is_empty() {
        return Ok(());
    }
    let mut description = provenance(job, &format!("gathers of a {title}"));
    description.push(format!(
        "{} gathers of {} offsets, {} m apart. A bin's middle is at byte 37",
        gathers.columns.len(),
        gathers.bins,
        gathers.offset_step_m
    ));
    description.extend(inputs.describe(job));
    let path = job.output.dir.join("gathers.sgy");
    described(settings, values, |all| inputs.model.write_gathers(&path, &all, &description))?;

    let each = gathers.columns.iter().zip(values.chunks(gathers.bins * grid.shape[2]));
    let panels =
        each.step_by(gathers.columns.len().div_ceil(MOST_DRAWN)).map(|(column, values)| {
            let [x, y] =
                inputs.model.frame.to_world([0, 1].map(|axis| grid.position_m(axis, column[axis])));
            let title = match grid.is_3d() || inputs.model.frame.is_rotated() {
                true => format!("{x:.0}, {y:.0} m"),
                false => format!("x = {x:.0} m"),
            };
            let offsets = Axis::new(
                "Offset (m)",
                gathers.first_offset_m,
                gathers.offset_step_m,
                gathers.bins,
            );
            let label = if inputs.is_in_time { "Time (s)" } else { "Depth (m)" };
            let down = Axis::new(label, grid.origin_m[2], grid.spacing_m[2], grid.shape[2]);
            let aspect = 0.5 * gathers.columns.len().min(PANELS_A_ROW) as f64;
            Panel::section(&title, values, offsets, down, Palette::Amplitude).aspect(aspect)
        });
    let mut panels = panels.peekable();
    let rows = std::iter::from_fn(|| {
        panels.peek().is_some().then(|| panels.by_ref().take(PANELS_A_ROW).collect())
    });
    let png = draw_figure("Common-image gathers", &rows.collect::<Vec<Vec<_>>>());
    write_whole(&job.output.dir.join("gathers.png"), &png)
}
