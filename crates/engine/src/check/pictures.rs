//! The pictures of `echolith check`.

use crate::inputs::Inputs;
use crate::outputs::gather_panel;
use crate::setup::Setup;
use anyhow::Result;
use echolith_grid::{Point, cells_of};
use echolith_imaging::{Band, DELTA, EPSILON, Rock, Wavelet, mean_spectrum, peak_of};
use echolith_picture::{Axis, Marker, Palette, Panel, draw_figure};
use std::borrow::Cow;

/// More than a picture can tell apart.
const MOST_POINTS: usize = 20_000;
/// Shots whose receivers are drawn.
const MOST_SPREADS: usize = 200;
const MOST_TRACES: usize = 2000;
const SECTION_ASPECT: f64 = 0.3;

/// Stations and fold over the model's outline.
pub fn geometry(inputs: &Inputs) -> Result<Vec<u8>> {
    let Inputs { model, survey, .. } = inputs;
    let grid = &model.velocity.grid;
    let fold = survey.tally().fold.within(grid);
    let shots = survey.summaries().iter().step_by(survey.shot_count().div_ceil(MOST_POINTS));
    let sources: Vec<Point> = shots.map(|shot| shot.source_m).collect();
    let receivers = some_receivers(inputs)?;

    let outline = model.frame.corners_m(grid);
    let in_world = |points: &[Point]| -> Vec<_> {
        points.iter().map(|&[x, y, _]| model.frame.to_world([x, y])).collect()
    };
    let map = Panel::plot("Stations in the world", "Easting (m)", "Northing (m)")
        .line("Model", outline.into_iter().chain([outline[0]]))
        .points("Receivers", Marker::Small, in_world(&receivers))
        .points("Sources", Marker::Large, in_world(&sources))
        .equal_scales();

    let [nx, ny, nz] = grid.shape;
    let middle: Cow<[f32]> = match ny {
        1 => Cow::Borrowed(&model.velocity.values),
        _ => (0..nx).flat_map(|x| model.velocity.column(x, ny / 2)).copied().collect(),
    };
    let along = Axis::new("Model x (m)", grid.origin_m[0], grid.spacing_m[0], nx);
    let down = Axis::new("Depth (m)", grid.origin_m[2], grid.spacing_m[2], nz);
    let in_section =
        |points: &[Point]| -> Vec<_> { points.iter().map(|&[x, _, z]| [x, z]).collect() };
    let mut section =
        Panel::section("Stations on the velocity", &middle, along, down, Palette::Velocity)
            .colour_label("m/s");
    if inputs.medium().equation()?.0.anisotropy.is_some() {
        section = section.line("Symmetry axis", axis_strokes(inputs));
    }
    let section = section
        .points("Receivers", Marker::Small, in_section(&receivers))
        .points("Sources", Marker::Large, in_section(&sources))
        .aspect(SECTION_ASPECT);

    let counts: Vec<f32> = fold.counts.iter().map(|&count| count as f32).collect();
    let [bin_x_m, bin_y_m] = fold.bin_m;
    let mut top = vec![if grid.is_3d() {
        let [x, y] = [(0, "Model x (m)"), (1, "Model y (m)")]
            .map(|(i, label)| Axis::new(label, fold.origin_m[i], fold.bin_m[i], fold.shape[i]));
        let title = format!("Fold of all shots, in bins of {bin_x_m:.1} x {bin_y_m:.1} m");
        Panel::section(&title, &counts, x, y, Palette::Count).upwards().equal_scales()
    } else {
        let point =
            |(bin, &count): (usize, &f32)| [fold.origin_m[0] + bin as f64 * bin_x_m, count.into()];
        Panel::plot(
            &format!("Fold of all shots, in bins of {bin_x_m:.1} m"),
            "Model x (m)",
            "Midpoints",
        )
        .line("", counts.iter().enumerate().map(point))
        .aspect(if model.frame.ignores_y { 0.2 } else { 0.6 })
    }];
    if !model.frame.ignores_y {
        top.insert(0, map);
    }
    Ok(draw_figure("Geometry", &[top, vec![section]]))
}

/// Short strokes along the axis, wherever the middle section is anisotropic. They share the section's
/// exaggeration, and one that leaves its plane is shorter.
fn axis_strokes(inputs: &Inputs) -> Vec<[f64; 2]> {
    const COUNTS: [usize; 3] = [36, 1, 11];
    let (grid, medium) = (&inputs.model.velocity.grid, inputs.medium());
    let (axis, cell_m) =
        (medium.axis(), [0, 1, 2].map(|a| (grid.end_m()[a] - grid.origin_m[a]) / COUNTS[a] as f64));
    let stroke = |cell: [usize; 3]| {
        let at_m = [0, 1, 2].map(|a| grid.origin_m[a] + (cell[a] as f64 + 0.5) * cell_m[a]);
        let [x, y, z] =
            Rock::axis_of(axis.tilt_deg.at(at_m), axis.azimuth_deg.at(at_m)).map(f64::from);
        let half_m = 0.3 * (1.0 - y * y).sqrt() / (x / cell_m[0]).hypot(z / cell_m[2]);
        let ends = [-half_m, half_m, f64::NAN].map(|by_m| [at_m[0] + by_m * x, at_m[2] + by_m * z]);
        [EPSILON, DELTA].iter().any(|it| medium.values(it).at(at_m) != 0.0).then_some(ends)
    };
    cells_of(&COUNTS.map(|count| 0..count)).filter_map(stroke).flatten().collect()
}

/// The receivers of evenly spread shots, as their headers give them.
fn some_receivers(inputs: &Inputs) -> Result<Vec<Point>> {
    let survey = &inputs.survey;
    let traces: usize = survey.summaries().iter().map(|shot| shot.traces).sum();
    let count = survey.shot_count();
    let every = count.div_ceil(MOST_SPREADS).max(traces.div_ceil(10 * MOST_POINTS)).min(count);
    let mut receivers = Vec::new();
    for shot in (0..count).step_by(every) {
        let spread = survey.receivers_m(shot)?;
        receivers.extend(spread.iter().step_by(spread.len().div_ceil(MOST_POINTS)));
    }
    Ok(receivers)
}

/// One gather before and after conditioning, the wavelet, and their spectra.
pub fn shot(setup @ Setup { inputs, .. }: &Setup, shot: usize) -> Result<Vec<u8>> {
    let recorded = inputs.survey.thinned_gather(shot, MOST_TRACES)?;
    let (mut conditioned, _) = setup.process(shot, recorded.clone(), false)?;
    setup.filter_and_gain(&mut conditioned);

    let mute_end = |(&receiver_m, trace): (&Point, i32)| {
        Some([f64::from(trace), inputs.conditioning.mute_end_s(recorded.source_m, receiver_m)?])
    };
    let mute: Vec<_> = recorded.receivers_m.iter().zip(1..).filter_map(mute_end).collect();
    let mute_name = if mute.is_empty() { "" } else { "Mute" };
    let gathers =
        [("As recorded", &recorded), ("Conditioned", &conditioned)].map(|(title, gather)| {
            gather_panel(title, gather).line(mute_name, mute.iter().copied()).aspect(0.9)
        });

    let top_hz = (2.0 * inputs.max_hz).min(0.5 / recorded.interval_s);
    let [before, after] = [&recorded, &conditioned].map(|gather| {
        let mut spectrum = mean_spectrum(&gather.traces, gather.interval_s);
        spectrum.retain(|&[hz, _]| hz <= top_hz);
        spectrum
    });
    let frequencies = (0..=500).map(|step| f64::from(step) / 500.0 * top_hz);
    let wavelet: Vec<_> = frequencies.map(|hz| [hz, inputs.wavelet.spectrum(hz).norm()]).collect();
    let max_hz = inputs.max_hz.min(top_hz);
    let spectra = Panel::plot("Spectra", "Frequency (Hz)", "Amplitude (dB)")
        .line("As recorded", in_decibels(&before))
        .line("Conditioned", in_decibels(&after))
        .line("Wavelet", in_decibels(&wavelet))
        .line("Highest computed", [[max_hz, FLOOR_DB], [max_hz, 0.0]])
        .aspect(0.55);
    let summary = inputs.survey.summary(shot);
    let title = format!("Shot {}, record {}", summary.number, summary.record);
    Ok(draw_figure(&title, &[gathers.into(), vec![wavelets(inputs), spectra]]))
}

/// The source as it was fired and, if that differs, as it is imaged.
fn wavelets(inputs: &Inputs) -> Panel {
    let band = Band { max_hz: inputs.max_hz };
    let interval_s = 0.1 / band.top_hz();
    let curve = |wavelet: &Wavelet| {
        let (start_s, values) = wavelet.sampled(band, interval_s).unwrap_or_default();
        let peak = peak_of(&values);
        let time_s = move |sample: i32| start_s + f64::from(sample) * interval_s;
        values.into_iter().zip(0..).map(move |(value, at)| [time_s(at), (value / peak).into()])
    };
    let mut plot = Panel::plot("Wavelet", "Record time (s)", "Amplitude").aspect(0.55);
    let source = inputs.processing.as_ref().map(|processing| &processing.source);
    if let Some(source) = source.filter(|source| source.is_estimated) {
        plot = plot.line("Measured", curve(&source.fired.wavelet));
    }
    plot.line("Imaged", curve(&inputs.wavelet))
}

const FLOOR_DB: f64 = -60.0;

fn in_decibels(spectrum: &[[f64; 2]]) -> impl Iterator<Item = [f64; 2]> {
    let peak = spectrum.iter().map(|bin| bin[1]).fold(f64::MIN_POSITIVE, f64::max);
    spectrum
        .iter()
        .map(move |&[hz, amplitude]| [hz, (20.0 * (amplitude / peak).log10()).max(FLOOR_DB)])
}
