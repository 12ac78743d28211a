//! `gathers.sgy` and `gathers.png`.

use super::Design;
use crate::inputs::Inputs;
use crate::job::Job;
use crate::outputs::{provenance, write_whole};
use anyhow::Result;
use echolith_picture::{Axis, Palette, Panel, draw_figure};
use echolith_survey::OffsetGathers;

/// Of more, the picture shows this many, evenly spread.
const MOST_DRAWN: usize = 12;
const PANELS_A_ROW: usize = 4;

/// `values` are by position, then offset, then depth.
pub fn write_gathers(job: &Job, inputs: &Inputs, design: &Design, values: &[f32]) -> Result<()> {
    let (gathers, grid) = (&design.gathers, &design.settings.image);
    if gathers.columns.is_empty() {
        return Ok(());
    }
    let mut description = provenance(job, &format!("gathers of a {}", job.migrate.method.title()));
    description.push(format!(
        "{} gathers of {} offsets, {} m apart. A bin's middle is at byte 37",
        gathers.columns.len(),
        gathers.bins,
        gathers.offset_step_m
    ));
    description.extend(inputs.describe(job));
    let offsets_m: Vec<_> = (0..gathers.bins).map(|bin| gathers.offset_m(bin)).collect();
    let is_in_time = design.is_in_time();
    let contents =
        OffsetGathers { grid, is_in_time, cells: &gathers.columns, offsets_m: &offsets_m, values };
    inputs.model.write_gathers(&job.output.dir.join("gathers.sgy"), &contents, &description)?;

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
            let label = if is_in_time { "Time (s)" } else { "Depth (m)" };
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
