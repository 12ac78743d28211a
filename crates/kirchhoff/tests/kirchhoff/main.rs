//! Kirchhoff migration against exact traveltimes and exact records.

mod adjoint;
mod anisotropy;
mod exact;
mod gathers;
mod images;
mod traveltimes;

use echolith_grid::{Gather, Grid, Volume};
use echolith_imaging::Wavelet;
use echolith_kirchhoff::{Cpu, Domain, Gathers, Operator, Settings, StationExtent};

const PEAK_HZ: f64 = 20.0;
const DELAY_S: f64 = 0.075;

fn grid(shape: [usize; 3], spacing_m: f64) -> Grid {
    Grid { origin_m: [0.0; 3], spacing_m: [spacing_m; 3], shape }
}

fn settings(image: Grid, shots: &[Gather], midpoint_spacing_m: f64) -> Settings {
    Settings {
        domain: Domain::Depth,
        image,
        spread: StationExtent::of_shots(shots),
        wavelet: Wavelet::Ricker { peak_hz: PEAK_HZ, delay_s: DELAY_S },
        max_hz: 2.5 * PEAK_HZ,
        aperture_m: 10_000.0,
        free_surface_m: None,
        raw: false,

        max_dip_deg: 80.0,
        max_stretch: 2.0,
        anti_alias: true,
        midpoint_spacing_m: [midpoint_spacing_m; 2],
        table_spacing_m: None,
    }
}

/// The same job with an image in time.
fn in_time(mut settings: Settings, step_s: f64, samples: usize) -> Settings {
    settings.domain = Domain::Time { datum_m: settings.image.origin_m[2] };
    let image = &mut settings.image;
    (image.origin_m[2], image.spacing_m[2], image.shape[2]) = (0.0, step_s, samples);
    settings
}

fn image_on(mut cpu: Cpu, operator: &Operator, shots: &[Gather]) -> Volume {
    let part = operator.migrate(&mut cpu, shots, &Gathers::default()).unwrap();
    let mut image = Volume::zeros(operator.settings().image);
    for (cell, value) in echolith_grid::cells_of(&part.window).zip(part.image) {
        image.values[image.grid.index(cell)] = value;
    }
    image
}

/// Converts `velocity`, which is in depth, if the image is in time.
fn operator(velocity: &Volume, settings: Settings) -> Operator {
    match settings.domain {
        Domain::Depth => Operator::new(velocity, settings),
        Domain::Time { .. } => Operator::new(&echolith_kirchhoff::rms_velocity(velocity), settings),
    }
    .unwrap()
}

fn migrate(velocity: &Volume, settings: Settings, shots: &[Gather]) -> Volume {
    image_on(Cpu::fastest(), &operator(velocity, settings), shots)
}

/// Where the largest value by size is, in samples, and the value, by a parabola.
fn peak(values: &[f32]) -> (f64, f64) {
    let inner = 1..values.len() - 1;
    let at = inner.max_by(|&a, &b| values[a].abs().total_cmp(&values[b].abs())).unwrap();
    let [before, here, after] = [at - 1, at, at + 1].map(|at| f64::from(values[at]));
    let shift = (before - after) / (2.0 * (before - 2.0 * here + after));
    (at as f64 + shift, here - (before - after) * shift / 4.0)
}
