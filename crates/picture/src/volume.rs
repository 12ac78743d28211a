//! The usual picture of an image or a velocity model.

use crate::panel::MOST_KEPT;
use crate::{Axis, Palette, Panel, draw_figure};
use echolith_grid::{Grid, Volume};

/// The most that [`draw_volume`] holds on so many threads, besides the volume.
pub fn drawing_bytes(grid: &Grid, threads: usize) -> usize {
    /// The page's pixels, one panel's values at that size, and the PNG.
    const PAGE_BYTES: usize = 20 << 20;
    let [nx, ny, nz] = grid.shape;
    let values = match grid.is_3d() {
        true => 3 * (nx * nz + ny * nz + nx * ny),
        false => nx.min(MOST_KEPT[0]) * nz.min(MOST_KEPT[1]),
    };
    PAGE_BYTES + size_of::<f32>() * (values + (5 + 3 * threads) * (nx + ny + nz))
}

/// Draws a 2-D volume as a section, and a 3-D one as three slices through its middle.
///
/// `vertical_label` names the grid's last axis with its unit, as in "Depth (m)" or "Time (s)".
/// An axis in metres is drawn to scale.
pub fn draw_volume(
    volume: &Volume,
    title: &str,
    vertical_label: &str,
    palette: Palette,
) -> Vec<u8> {
    let grid = &volume.grid;
    let labels = ["x (m)", "y (m)", vertical_label];
    let axis = |a: usize| Axis::new(labels[a], grid.origin_m[a], grid.spacing_m[a], grid.shape[a]);
    let panel = |title: &str, values: &[f32], [horizontal, vertical]: [usize; 2]| {
        let panel = Panel::section(title, values, axis(horizontal), axis(vertical), palette)
            .colour_label(if palette == Palette::Velocity { "Velocity (m/s)" } else { "" });
        if labels[vertical].ends_with("(m)") { panel.equal_scales() } else { panel }
    };
    if !grid.is_3d() || volume.values.is_empty() {
        return draw_figure(title, &[vec![panel("", &volume.values, [0, 2])]]);
    }

    let middle = grid.shape.map(|count| count / 2);
    let slice_across = |across: usize, [horizontal, vertical]: [usize; 2]| {
        let mut values = Vec::with_capacity(grid.shape[horizontal] * grid.shape[vertical]);
        let mut at = middle;
        for column in 0..grid.shape[horizontal] {
            for row in 0..grid.shape[vertical] {
                (at[horizontal], at[vertical]) = (column, row);
                values.push(volume.values[grid.index(at)]);
            }
        }
        let position = (grid.position_m(across, middle[across]) * 1e3).round() / 1e3;
        let title = match labels[across].strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")) {
            Some((name, unit)) => format!("{name} = {position} {unit}"),
            None => format!("{} = {position}", labels[across]),
        };
        (title, values, [horizontal, vertical])
    };
    let slices = [slice_across(1, [0, 2]), slice_across(0, [1, 2]), slice_across(2, [0, 1])];
    let shown: Vec<f32> = slices.iter().flat_map(|(_, values, _)| values).copied().collect();
    let range = palette.range(&shown);
    let [along_x, along_y, map] = slices.map(|(title, values, axes)| {
        panel(&title, &values, axes).colour_range(range.start, range.end)
    });
    draw_figure(title, &[vec![along_x, along_y], vec![map.upwards()]])
}
