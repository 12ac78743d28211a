use crate::exact::Uniform;
use crate::{DELAY_S, acoustics, cpu, gather, grid};
use echolith_grid::{Gather, Grid, Volume, relative_error};
use echolith_imaging::{Acoustics, Error, compensate, migrate_shot, model_shot};
use echolith_wave::{Propagator, Storage};

/// A shot in the middle of a spread that covers the model.
fn split_spread(velocity: &Volume, spacing_m: f64, length_s: f64) -> Gather {
    let [x_m, y_m, _] = velocity.grid.end_m();
    let along = |end_m: f64| (0..=(end_m / spacing_m) as usize).map(move |i| i as f64 * spacing_m);
    let receivers: Vec<_> =
        along(x_m).flat_map(|x| along(y_m).map(move |y| [x, y, 12.0])).collect();
    gather([x_m / 2.0, y_m / 2.0, 12.0], &receivers, length_s)
}

fn image(
    cpu: &mut Propagator,
    acoustics: &Acoustics,
    gather: &Gather,
    output: Grid,
    raw: bool,
) -> Volume {
    let patch = migrate_shot(cpu, acoustics, gather.clone(), &output, raw).unwrap();
    let grid = output.part(&patch.window);
    let mut image = Volume { grid, values: patch.image };
    if let Some(values) = patch.illumination {
        compensate(&mut image, Volume { grid, values }, acoustics, gather.source_m[2]);
    }
    image
}

/// The middle trace is strongest, and positive, within half a cell of `depth_m`. Returns the
/// troughs above and below as shares of the peak, without the gain that undoes spreading.
#[track_caller]
fn assert_peak(image: &Volume, depth_m: f64) -> [f32; 2] {
    let trace = image.column(image.grid.shape[0] / 2, image.grid.shape[1] / 2);
    let peak = (0..trace.len()).max_by(|&a, &b| trace[a].abs().total_cmp(&trace[b].abs())).unwrap();
    let found_m = image.grid.position_m(2, peak);
    println!("peak at {found_m} m for {depth_m} m");
    assert!(
        trace[peak] > 0.0 && (found_m - depth_m).abs() <= 5.0,
        "{} at {found_m} m",
        trace[peak]
    );
    let ungained = |z: usize| trace[z] / (z as f32).powi(image.grid.axes().len() as i32 - 1);
    [peak - 100..peak, peak..peak + 100]
        .map(|side| side.map(ungained).fold(0.0, f32::min) / ungained(peak))
}

fn finely_in_depth(grid: Grid) -> Grid {
    Grid {
        spacing_m: [20.0, 20.0, 1.0],
        shape: [grid.shape[0] / 2 + 1, grid.shape[1] / 2 + 1, grid.shape[2] * 10 - 9],
        ..grid
    }
}

#[test]
fn an_exact_reflection_images_as_a_positive_peak_at_its_depth() {
    for extent_m in [[2000.0, 0.0, 1000.0], [2000.0, 2000.0, 700.0]] {
        let velocity = Volume::from_fn(grid(extent_m), |_| 2000.0);
        let mut gather = split_spread(&velocity, 40.0, 1.2);
        let [x, y, z] = gather.source_m;
        let exact =
            Uniform { velocity_m_s: 2000.0, is_3d: velocity.grid.is_3d(), delay_s: DELAY_S };
        exact.fill(&mut gather, &[([x, y, 2.0 * 503.0 - z], 0.1)]);
        let acoustics = acoustics(&velocity, DELAY_S, false);
        let [above, below] = assert_peak(
            &image(&mut cpu(None), &acoustics, &gather, finely_in_depth(velocity.grid), false),
            503.0,
        );
        assert!((above - below).abs() < 0.1, "troughs of {above} and {below}");
    }
}

#[test]
fn a_modelled_step_images_at_its_depth_direct_wave_and_all() {
    for extent_m in [[2000.0, 0.0, 1000.0], [2000.0, 2000.0, 700.0]] {
        let layered =
            Volume::from_fn(grid(extent_m), |[_, _, z]| if z < 505.0 { 2000.0 } else { 2400.0 });
        let upper = Volume::from_fn(layered.grid, |_| 2000.0);
        let mut gather = split_spread(&layered, 40.0, 1.2);
        gather.traces =
            model_shot(&mut cpu(None), &acoustics(&layered, DELAY_S, false), &gather).unwrap();
        if layered.grid.is_3d() {
            // The abrupt edges of a square spread focus under its middle, and in a single shot
            // outshine the reflector there, so they are tapered.
            let taper = |at_m: f64| (std::f64::consts::PI * at_m / extent_m[0]).sin() as f32;
            for (trace, &[x, y, _]) in gather.traces.iter_mut().zip(&gather.receivers_m) {
                trace.iter_mut().for_each(|value| *value *= taper(x) * taper(y));
            }
        }
        for velocity in [&upper, &layered] {
            let acoustics = acoustics(velocity, DELAY_S, false);
            assert_peak(
                &image(&mut cpu(None), &acoustics, &gather, finely_in_depth(layered.grid), false),
                505.0,
            );
        }
    }
}

/// The raw image is the adjoint of scattering: for a small change δm in 1/v², the change in the
/// traces δd has ⟨δd, d⟩ = ⟨δm, image of −d″⟩.
#[test]
fn the_raw_image_is_the_adjoint_of_scattering() {
    let blob = |[x, _, z]: [f64; 3]| {
        (-((x - 700.0) / 90.0).powi(2) - ((z - 500.0) / 25.0).powi(2)).exp() * 2.5e-7
    };
    let velocity = |share: f64| {
        Volume::from_fn(grid([1500.0, 0.0, 900.0]), |at| {
            ((1800.0 + at[2]).powi(-2) + share * blob(at)).powf(-0.5) as f32
        })
    };
    let background = velocity(0.0);
    let mut gather = split_spread(&background, 50.0, 1.5);
    gather.interval_s = 0.001;
    gather.traces = echolith_grid::Traces::zeros(gather.receivers_m.len(), 1500);
    let [more, less] = [0.01, -0.01].map(|share| {
        model_shot(&mut cpu(None), &acoustics(&velocity(share), DELAY_S, false), &gather).unwrap()
    });
    let scattered: Vec<f32> =
        more.values.iter().zip(&less.values).map(|(a, b)| (a - b) / 0.02).collect();
    let in_data = scattered.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() * 0.001;

    for (value, three) in gather.traces.values[1..].iter_mut().zip(scattered.windows(3)) {
        *value = (2.0 * three[1] - three[0] - three[2]) * 1e6;
    }
    let image = image(
        &mut cpu(None),
        &acoustics(&background, DELAY_S, false),
        &gather,
        background.grid,
        true,
    );
    let change = Volume::from_fn(image.grid, |at| blob(at) as f32);
    let in_model =
        image.values.iter().zip(&change.values).map(|(a, b)| f64::from(a * b)).sum::<f64>() * 100.0;
    assert!((in_model / in_data - 1.0).abs() < 0.005, "{in_model} and {in_data}");
}

#[test]
fn every_storage_gives_the_image_within_one_percent() {
    let salt = |[x, y, z]: [f64; 3]| {
        if (x - 500.0).hypot(2.0 * (z - 450.0)) + y / 5.0 < 300.0 {
            4000.0
        } else {
            1800.0 + z as f32
        }
    };
    for (extent_m, free_surface) in [
        ([2000.0, 0.0, 1200.0], false),
        ([1500.0, 0.0, 900.0], true),
        ([800.0, 500.0, 700.0], false),
    ] {
        let velocity = Volume::from_fn(grid(extent_m), salt);
        let acoustics = acoustics(&velocity, DELAY_S, free_surface);
        let mut gather = split_spread(&velocity, 50.0, extent_m[2] / 800.0);
        gather.traces = model_shot(&mut cpu(None), &acoustics, &gather).unwrap();
        for raw in [true, false].into_iter().skip(usize::from(velocity.grid.is_3d())) {
            let [in_memory, others @ ..] = Storage::ALL.map(|storage| {
                image(&mut cpu(Some(storage)), &acoustics, &gather, velocity.grid, raw).values
            });
            let errors = others.map(|values| relative_error(&values, &in_memory));
            println!("raw {raw}: {errors:.5?}");
            assert!(errors.iter().all(|&error| error < 0.01), "{errors:?}");
        }
    }
}

/// Stations lie at the model's sides, and the long offsets graze its top.
#[test]
fn thin_layers_and_long_depth_steps_hardly_change_an_image() {
    let background = |[x, _, z]: [f64; 3]| 1600.0 + 0.05 * x + 1.2 * z;
    let layered = |at: [f64; 3]| {
        background(at) * (1.0 + 0.03 * ((at[2] + 0.1 * at[0]) / 70.0).sin().signum())
    };
    for extent_m in [[4000.0, 0.0, 1500.0], [700.0, 500.0, 700.0]] {
        let [smooth, true_one] = [&background as &dyn Fn(_) -> _, &layered]
            .map(|it| Volume::from_fn(grid(extent_m), |at| it(at) as f32));
        let mut gather = split_spread(&smooth, 25.0, extent_m[2] / 700.0);
        let [with, without] = [&true_one, &smooth]
            .map(|it| model_shot(&mut cpu(None), &acoustics(it, DELAY_S, false), &gather).unwrap());
        gather.traces.values = with.values.iter().zip(without.values).map(|(a, b)| a - b).collect();
        let usual = acoustics(&smooth, DELAY_S, false);
        let [found, thick, cubic] =
            [usual.clone().for_rtm(), usual.clone(), usual.allowing_slower(0.0)]
                .map(|it| image(&mut cpu(None), &it, &gather, smooth.grid, false).values);
        let errors = [relative_error(&found, &thick), relative_error(&thick, &cubic)];
        println!("of thin layers, and of the depth steps: {errors:.4?}");
        assert!(errors[0] < 0.01 && errors[1] < 0.03, "{errors:?}");
    }
}

#[test]
fn the_unit_of_the_traces_only_scales_the_image() {
    let velocity =
        Volume::from_fn(
            grid([800.0, 0.0, 500.0]),
            |[_, _, z]| if z < 305.0 { 2000.0 } else { 2400.0 },
        );
    let acoustics = acoustics(&velocity, DELAY_S, false);
    let mut gather = split_spread(&velocity, 50.0, 0.8);
    gather.traces = model_shot(&mut cpu(None), &acoustics, &gather).unwrap();
    let with_scale = |scale: f32| {
        let mut gather = gather.clone();
        gather.traces.values.iter_mut().for_each(|value| *value *= scale);
        let patch = migrate_shot(&mut cpu(None), &acoustics, gather, &velocity.grid, false);
        patch.map(|patch| patch.image.iter().map(|value| value / scale).collect::<Vec<_>>())
    };
    for scale in [1e-20, 1e30] {
        assert!(relative_error(&with_scale(scale).unwrap(), &with_scale(1.0).unwrap()) < 1e-4);
    }
    assert!(matches!(with_scale(f32::INFINITY), Err(Error::NotFinite)));
}
