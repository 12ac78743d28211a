//! Physics, against exact solutions.

mod anisotropy;
mod conditioning;
mod density;
mod exact;
mod layered;
mod migration;
mod modelling;

use echolith_grid::{Gather, Grid, Point, Traces};
use echolith_imaging::{Acoustics, Model, Wavelet};
use echolith_wave::cpu::Cpu;
use echolith_wave::{Options, Propagator, Storage};

const PEAK_HZ: f64 = 10.0;
const DELAY_S: f64 = 0.15;

fn cpu(storage: Option<Storage>) -> Propagator {
    Propagator::new(Box::new(Cpu::default()), Options { storage, ..Options::default() })
}

/// Cells of 10 m from the origin; a width of 0 makes it 2-D.
fn grid(extent_m: [f64; 3]) -> Grid {
    Grid {
        origin_m: [0.0; 3],
        spacing_m: [10.0; 3],
        shape: extent_m.map(|m| (m / 10.0) as usize + 1),
    }
}

fn gather(source_m: Point, receivers_m: &[Point], length_s: f64) -> Gather {
    let traces = Traces::zeros(receivers_m.len(), (length_s / 0.004) as usize + 1);
    Gather {
        source_m,
        receivers_m: receivers_m.to_vec(),
        starts_s: vec![0.0; receivers_m.len()],
        interval_s: 0.004,
        traces,
    }
}

/// The default settings.
fn acoustics(velocity: &echolith_grid::Volume, delay_s: f64, free_surface: bool) -> Acoustics<'_> {
    let wavelet = Wavelet::Ricker { peak_hz: PEAK_HZ, delay_s };
    let aperture_m = velocity.grid.end_m()[2] / 2.0;
    Acoustics::new(&Model::new(velocity), wavelet, 2.5 * PEAK_HZ, aperture_m, free_surface).unwrap()
}
