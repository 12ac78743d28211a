//! Lays panels out on a page and draws them.

use crate::canvas::{Alignment, Area, Canvas, Colour, INK, PAPER, Text};

use crate::panel::{HorizontalAxis, Marker, Panel, Section, Series};
use crate::resample::resample;
use crate::scale::{Scale, Tick};

const PAGE_WIDTH_PX: i32 = 1500;
const TALLEST_PANEL_PX: i32 = 760;
const NARROWEST_CELL_PX: i32 = 400;
/// Room around a panel's data for its title, axes and colour bar.
const LEFT_PX: i32 = 104;
const TOP_PX: i32 = 42;
const BOTTOM_PX: i32 = 62;
const RIGHT_PX: i32 = 36;
const BAR_PX: i32 = 88;
const TICK_TEXT_PX: f32 = 15.0;
const LABEL_TEXT_PX: f32 = 17.0;

const ON_PAPER: [Colour; 6] =
    [[0, 114, 178], [213, 60, 20], [0, 150, 110], [230, 159, 0], [170, 90, 170], [90, 90, 90]];
const ON_SECTION: [Colour; 4] = [[235, 40, 40], [0, 190, 255], [255, 200, 0], [230, 80, 230]];

/// Draws rows of panels under a title, which may be empty, and returns a PNG.
///
/// The page is 1,500 pixels wide, or wider if a row has more than three panels.
pub fn draw_figure(title: &str, rows: &[Vec<Panel>]) -> Vec<u8> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0) as i32;
    let page_width = PAGE_WIDTH_PX.max(columns * NARROWEST_CELL_PX);
    let mut top = if title.is_empty() { 4 } else { 44 };
    let mut placed = Vec::new();
    for row in rows {
        let (cell_width, mut bottom) = (page_width / row.len().max(1) as i32, top);
        for (column, panel) in (0..).zip(row) {
            let bar = if panel.section.is_some() { BAR_PX } else { 0 };
            let room = cell_width - LEFT_PX - RIGHT_PX - bar;
            let [width, height] = panel.size_px([room, TALLEST_PANEL_PX]);
            let left = column * cell_width + LEFT_PX + (room - width) / 2;
            let above = if panel.title.is_empty() { 12 } else { TOP_PX };
            let area = Area { left, top: top + above, width, height };
            bottom = bottom.max(area.bottom() + BOTTOM_PX);
            placed.push((panel, area));
        }
        top = bottom;
    }
    let mut canvas = Canvas::new(page_width, top + 6);
    canvas.write(&Text::new(title, 24.0, page_width - 40), [page_width / 2, 26], Alignment::Middle);
    for (panel, area) in placed {
        draw_panel(&mut canvas, panel, area);
    }
    canvas.to_png()
}

fn draw_panel(canvas: &mut Canvas, panel: &Panel, area: Area) {
    let scales = panel.scales([area.width, area.height]);
    if let Some(section) = &panel.section {
        draw_section(canvas, section, area, panel.runs_downwards());
        draw_colour_bar(canvas, section, &panel.bar_label, area);
    }
    draw_axes(canvas, panel, scales, area);
    let colours = if panel.section.is_some() { &ON_SECTION[..] } else { &ON_PAPER[..] };
    let coloured: Vec<_> = panel.series.iter().zip(colours.iter().copied().cycle()).collect();
    // Of the points in the top corners, left and right.
    let mut crowding = [0, 0];
    for &(series, colour) in &coloured {
        let to_pixel = |&point| {
            let [x, y] = panel.on_axes(point)?;
            Some([
                f64::from(area.left) + scales[0].fraction(x) * f64::from(area.width),
                f64::from(area.top) + scales[1].fraction(y) * f64::from(area.height),
            ])
        };
        let pixels: Vec<_> = series.points.iter().map(to_pixel).collect();
        draw_series(canvas, &pixels, series.marker, colour, area);
        for &[x, y] in pixels.iter().flatten() {
            let is_right = x > f64::from(area.left + area.width / 2);
            crowding[usize::from(is_right)] += i32::from(y < f64::from(area.top + area.height / 4));
        }
    }
    // Stations and first arrivals lie along the top of a section, as do values far from zero.
    let at_bottom = panel.section.is_some() || panel.includes_zero;
    draw_legend(canvas, &coloured, area, at_bottom, !at_bottom && crowding[0] < crowding[1]);
    let title = Text::new(&panel.title, 19.0, area.width + LEFT_PX);
    canvas.write(&title, [area.left + area.width / 2, area.top - 18], Alignment::Middle);
}

fn draw_section(canvas: &mut Canvas, section: &Section, area: Area, downwards: bool) {
    let size = [area.width as usize, area.height as usize];
    let pixels = resample(&section.values, section.rows, size, section.palette.interpolator());
    for (x, column) in (area.left..).zip(pixels.chunks_exact(size[1])) {
        for (row, &value) in (0..).zip(column) {
            let y = if downwards { area.top + row } else { area.bottom() - 1 - row };
            let colour = section.palette.colour(section.range.fraction(f64::from(value)));
            canvas.blend([x, y], colour, 1.0);
        }
    }
}

fn draw_colour_bar(canvas: &mut Canvas, section: &Section, label: &str, beside: Area) {
    let bar = Area { left: beside.right() + 14, width: 14, ..beside };
    for row in 0..bar.height {
        let colour = section.palette.colour(1.0 - f64::from(row) / f64::from(bar.height));
        canvas.fill(Area { top: bar.top + row, height: 1, ..bar }, colour, 1.0);
    }
    canvas.outline(bar);
    let mut widest = 0;
    for tick in section.range.reversed().ticks((bar.height / 45).clamp(4, 8)) {
        let top = tick_px(&tick, bar.top, bar.height);
        let text = Text::new(&tick.label, TICK_TEXT_PX, 80);
        canvas.fill(Area { left: bar.right(), top, width: 5, height: 1 }, INK, 1.0);
        canvas.write(&text, [bar.right() + 8, top], Alignment::Start);
        widest = widest.max(text.width_px);
    }
    let text = Text::new(label, LABEL_TEXT_PX, bar.height + TOP_PX);
    let at = [bar.right() + widest + 22, bar.top + bar.height / 2];
    canvas.write(&text, at, Alignment::MiddleUpwards);
}

fn tick_px(tick: &Tick, start_px: i32, length_px: i32) -> i32 {
    start_px + ((tick.fraction * f64::from(length_px)) as i32).min(length_px - 1)
}

fn draw_axes(canvas: &mut Canvas, panel: &Panel, [x, y]: [Scale; 2], area: Area) {
    let rule_opacity = if panel.section.is_some() { 0.0 } else { 0.1 };
    let intervals = (area.width / 80).min(12);
    let ticks = match &panel.across {
        HorizontalAxis::Values => x.ticks(intervals),
        HorizontalAxis::Logarithms => x.logarithmic_ticks(2 * intervals),
        HorizontalAxis::Names(names) => x.named_ticks(names, area.width / 115),
    };
    for tick in ticks {
        let left = tick_px(&tick, area.left, area.width);
        canvas.fill(Area { left, width: 1, ..area }, INK, rule_opacity);
        canvas.fill(Area { left, top: area.bottom(), width: 1, height: 6 }, INK, 1.0);
        let text = Text::new(&tick.label, TICK_TEXT_PX, 110);
        canvas.write(&text, [left, area.bottom() + 17], Alignment::Middle);
    }
    let intervals = (area.height / 42).clamp(4, 10);
    let mut widest = 0;
    for tick in if panel.logarithmic { y.logarithmic_ticks(intervals) } else { y.ticks(intervals) }
    {
        let top = tick_px(&tick, area.top, area.height);
        canvas.fill(Area { top, height: 1, ..area }, INK, rule_opacity);
        canvas.fill(Area { left: area.left - 6, top, width: 6, height: 1 }, INK, 1.0);
        let text = Text::new(&tick.label, TICK_TEXT_PX, 76);
        canvas.write(&text, [area.left - 9, top], Alignment::End);
        widest = widest.max(text.width_px);
    }
    canvas.outline(area);
    let below = Text::new(&panel.labels[0], LABEL_TEXT_PX, area.width + LEFT_PX);
    canvas.write(&below, [area.left + area.width / 2, area.bottom() + 41], Alignment::Middle);
    let beside = Text::new(&panel.labels[1], LABEL_TEXT_PX, area.height + TOP_PX);
    let at = [area.left - (widest + 26).min(LEFT_PX - 10), area.top + area.height / 2];
    canvas.write(&beside, at, Alignment::MiddleUpwards);
}

fn draw_series(
    canvas: &mut Canvas,
    pixels: &[Option<[f64; 2]>],
    marker: Option<Marker>,
    colour: Colour,
    clip: Area,
) {
    for (index, &pixel) in pixels.iter().enumerate() {
        let Some(pixel) = pixel else { continue };
        match marker {
            None => {
                let next = pixels.get(index + 1).copied().flatten().unwrap_or(pixel);
                canvas.stroke([pixel, next], 1.0, colour, clip);
            }
            Some(Marker::Small) => canvas.stroke([pixel; 2], 1.6, colour, clip),
            Some(Marker::Large) => canvas.stroke([pixel; 2], 5.2, PAPER, clip),
        }
    }
    // All rings go first, or those of crowded markers would hide their neighbours.
    if marker == Some(Marker::Large) {
        for &pixel in pixels.iter().flatten() {
            canvas.stroke([pixel; 2], 4.0, colour, clip);
        }
    }
}

fn draw_legend(
    canvas: &mut Canvas,
    coloured: &[(&Series, Colour)],
    area: Area,
    at_bottom: bool,
    at_left: bool,
) {
    const ROW_PX: i32 = 21;
    let entries: Vec<_> = coloured
        .iter()
        .filter(|(series, _)| !series.name.is_empty())
        .take(((area.height - 20) / ROW_PX).max(0) as usize)
        .map(|&(series, colour)| {
            (Text::new(&series.name, TICK_TEXT_PX, area.width - 60), series.marker, colour)
        })
        .collect();
    let Some(widest) = entries.iter().map(|(text, ..)| text.width_px).max() else { return };
    let (width, height) = (widest + 42, entries.len() as i32 * ROW_PX + 8);
    let top = if at_bottom { area.bottom() - height - 8 } else { area.top + 8 };
    let left = if at_left { area.left + 8 } else { area.right() - width - 8 };
    let frame = Area { left, top, width, height };
    canvas.fill(frame, PAPER, 0.85);
    for (row, (text, marker, colour)) in (0..).zip(&entries) {
        let y = frame.top + 14 + row * ROW_PX;
        let offsets: &[i32] = if marker.is_some() { &[17] } else { &[7, 27] };
        let sample: Vec<_> =
            offsets.iter().map(|x| Some([frame.left + x, y].map(f64::from))).collect();
        draw_series(canvas, &sample, *marker, *colour, frame);
        canvas.write(text, [frame.left + 35, y], Alignment::Start);
    }
}
