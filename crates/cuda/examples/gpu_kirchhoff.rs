//! Measures Kirchhoff summation on the first GPU, and compares its image with the CPU's.
//!
//! Usage: gpu_kirchhoff [CELLS_A_SIDE [TRACES]]

use echolith_cuda::{Cuda, Kirchhoff, Options};
use echolith_grid::{Gather, Grid, Traces, Volume, relative_error};
use echolith_imaging::Wavelet;
use echolith_kirchhoff::{Cpu, Domain, Gathers, Operator, Settings, StationExtent, Summation};
use std::time::Instant;

const SAMPLES: usize = 1500;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let number = |index, default| std::env::args().nth(index).map_or(Ok(default), |it| it.parse());
    let (side, traces): (usize, usize) = (number(1, 320)?, number(2, 8192)?);
    let image = Grid { origin_m: [0.0; 3], spacing_m: [20.0, 20.0, 10.0], shape: [side; 3] };
    let velocity = Volume::from_fn(image, |[x, _, z]| (1800.0 + 0.05 * x + 0.6 * z) as f32);
    let side_m = image.end_m()[0];
    let shot = |traces: usize| {
        let receiver = |n: usize| {
            [
                (0.4 + 0.002 * (n % 128) as f64) * side_m,
                (0.45 + 0.002 * (n / 128 % 64) as f64) * side_m,
                0.0,
            ]
        };
        let values =
            (0..traces * SAMPLES).map(|sample| (0.5 * (sample % 9973) as f32).sin()).collect();
        [Gather {
            source_m: [0.35 * side_m, 0.5 * side_m, 0.0],
            receivers_m: (0..traces).map(receiver).collect(),
            starts_s: vec![0.0; traces],
            interval_s: 0.004,
            traces: Traces { samples: SAMPLES, values },
        }]
    };
    let (few, all) = (shot(traces.min(64)), shot(traces));
    for raw in [true, false] {
        let settings = Settings {
            domain: Domain::Depth,
            image,
            spread: StationExtent::of_shots(&all),
            wavelet: Wavelet::Ricker { peak_hz: 15.0, delay_s: 0.0 },
            max_hz: 37.5,
            aperture_m: 2.0 * side_m,
            free_surface_m: None,
            raw,
            max_dip_deg: 80.0,
            max_stretch: 2.0,
            anti_alias: true,
            midpoint_spacing_m: [25.0; 2],
            table_spacing_m: None,
        };
        let operator = Operator::new(&velocity, settings)?;
        let on = |summation: &mut dyn Summation, shots: &[Gather]| {
            operator.migrate(summation, shots, &Gathers::default()).map(|part| part.image)
        };
        let mut gpu = Kirchhoff::new(Cuda::new(Options::default())?);
        let error = relative_error(&on(&mut gpu, &few)?, &on(&mut Cpu::fastest(), &few)?);
        // The first pass solves the tables.
        on(&mut gpu, &all)?;
        let started = Instant::now();
        on(&mut gpu, &all)?;
        let rate = (traces * image.cells()) as f64 / started.elapsed().as_secs_f64() / 1e9;
        let what = if raw { "raw" } else { "weighted and anti-aliased" };
        println!("Kirchhoff, {what}: {rate:.3} G sums/s; differs from the CPU by {error:.1e}");
        if error.is_nan() || error > 1e-4 {
            return Err("the images differ".into());
        }
    }
    Ok(())
}
