//! Whole shots as a job runs them, in which both back ends skip cells.

use crate::{STAND_IN, cpu, storing};
use echolith_grid::{Gather, Grid, Traces, Volume, relative_error};
use echolith_imaging::{
    Acoustics, Gathers, Model, SubsurfaceOffsets, Wavelet, migrate_to_gathers, model_shot,
};
use echolith_wave::Storage;

/// Models a dipping step under a spread at one side of the model, and migrates it.
fn compare(extent_m: [f64; 3], record_s: f64, free_surface: bool, storages: &[Storage]) {
    let shape = extent_m.map(|m| (m / 20.0) as usize + 1);
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [20.0; 3], shape };
    let is_deep = |[x, y, z]: [f64; 3]| z > 0.4 * extent_m[2] + 0.05 * (x - y);
    let velocity = Volume::from_fn(grid, |at| if is_deep(at) { 2600.0 } else { 2000.0 });
    let wavelet = Wavelet::Ricker { peak_hz: 10.0, delay_s: 0.15 };
    let acoustics =
        Acoustics::new(&Model::new(&velocity), wavelet, 25.0, extent_m[0], free_surface).unwrap();
    let along = |end_m: f64| (0..=(end_m / 45.0) as usize).map(|i| i as f64 * 45.0);
    let receivers_m: Vec<_> = along(0.5 * extent_m[0])
        .flat_map(|x| along(extent_m[1]).map(move |y| [x, y, 12.0 + 0.02 * x]))
        .collect();
    let mut gather = Gather {
        source_m: [0.2 * extent_m[0], 0.5 * extent_m[1], 15.0],
        starts_s: vec![0.0; receivers_m.len()],
        interval_s: 0.004,
        traces: Traces::zeros(receivers_m.len(), (record_s / 0.004) as usize),
        receivers_m,
    };

    let traces = model_shot(&mut storing(None), &acoustics, &gather).unwrap();
    gather.traces = model_shot(&mut cpu(None), &acoustics, &gather).unwrap();
    let error = relative_error(&traces.values, &gather.traces.values);
    println!("{shape:?}: traces {error:.1e}");
    assert!(error < 1e-4);

    let place = [0.3 * extent_m[0], 0.5 * extent_m[1], 0.0];
    let offsets = SubsurfaceOffsets::new(vec![[place[0], place[1]]], grid.is_3d(), [80.0, 60.0]);
    let [x, y, _] = grid.nearest(place);
    let gathers = Gathers { columns: vec![[x, y]], ..Gathers::default() };
    for &storage in storages {
        let acoustics = acoustics.clone().with((!storage.is_compressed()).then_some(&offsets));
        let [(patch, rings), (expected, expected_rings)] = [storing, cpu].map(|propagator| {
            let propagator = &mut propagator(Some(storage));
            migrate_to_gathers(propagator, &acoustics, gather.clone(), &grid, false, &gathers)
                .unwrap()
        });
        let [light, expected_light] =
            [&patch, &expected].map(|it| it.illumination.as_ref().unwrap());
        let errors =
            [relative_error(&patch.image, &expected.image), relative_error(light, expected_light)];
        println!("{shape:?} {storage:?}: image {:.1e}, illumination {:.1e}", errors[0], errors[1]);
        let tolerance = if storage == Storage::Memory { 1e-4 } else { 1e-2 };
        assert!(errors.iter().all(|&error| error < tolerance));
        if !storage.is_compressed() {
            assert!(relative_error(&rings[0].by_ring, &expected_rings[0].by_ring) < tolerance);
        }
    }
}

const STORAGES: [Storage; 3] = [Storage::Memory, Storage::Compressed, Storage::Boundary];

#[test]
fn a_2d_shot_is_the_cpus() {
    compare([3000.0, 0.0, 1000.0], 0.9, false, &STORAGES);
}

#[test]
fn a_3d_shot_is_the_cpus() {
    if STAND_IN.is_some() {
        compare([1100.0, 100.0, 200.0], 0.3, true, &STORAGES[..1]);
    } else {
        compare([4000.0, 3000.0, 2400.0], 2.0, false, &STORAGES);
        compare([4000.0, 3000.0, 2400.0], 2.0, true, &STORAGES);
    }
}
