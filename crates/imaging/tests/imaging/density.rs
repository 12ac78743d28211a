use crate::exact::Uniform;
use crate::{DELAY_S, PEAK_HZ, cpu, gather, grid};
use echolith_grid::{Gather, Grid, Point, Traces, Volume, dot, relative_error};
use echolith_imaging::{
    Acoustics, Error, Model, Plan, Spread, Values, Wavelet, migrate_shot, model_shot, peak_of,
};

fn with<'a>(
    velocity: &'a Volume,
    density: Values<'a>,
    free_surface: bool,
) -> Result<Acoustics<'a>, Error> {
    let wavelet = Wavelet::Ricker { peak_hz: PEAK_HZ, delay_s: DELAY_S };
    Acoustics::new(
        &Model::new(velocity).with("density", density),
        wavelet,
        25.0,
        500.0,
        free_surface,
    )
}

/// The traces at 2,000 m/s, and in a density that is given by depth on a grid of its own.
fn model(
    extent_m: [f64; 3],
    density: impl Fn(f64) -> f32,
    free_surface: bool,
    gather: &Gather,
) -> Traces {
    let velocity = Volume::from_fn(grid(extent_m), |_| 2000.0);
    let column = Grid { origin_m: [0.0, 0.0, 1.0], spacing_m: [2.0; 3], shape: [1, 1, 1000] };
    let density = Volume::from_fn(column, |[_, _, z]| density(z));
    let acoustics = with(&velocity, Values::Volume(&density), free_surface).unwrap();
    model_shot(&mut cpu(None), &acoustics, gather).unwrap()
}

fn exact(mut gather: Gather, is_3d: bool, sources: &[(Point, f64)]) -> Traces {
    Uniform { velocity_m_s: 2000.0, is_3d, delay_s: DELAY_S }.fill(&mut gather, sources);
    gather.traces
}

/// A step in density alone reflects alike at all angles, so an image source is exact.
#[test]
fn a_step_reflects_with_its_coefficient_at_all_angles() {
    let steps = [(1000.0, 1200.0, 400.0), (1000.0, 2500.0, 406.0), (3000.0, 1000.0, 412.0)];
    for (width_m, (upper, lower, step_m)) in
        steps.map(|it| (0.0, it)).into_iter().chain([(200.0, steps[1])])
    {
        let (source_m @ [x, y, z], extent_m) =
            ([203.0, width_m / 2.0, 150.0], [3200.0, width_m, 700.0]);
        let at = |degrees: f64| {
            [x + 2.0 * (step_m - z) * degrees.to_radians().tan(), y + width_m / 3.0, z]
        };
        let gather = gather(source_m, &[8.0, 15.0, 30.0, 45.0, 60.0, 70.0, 79.0].map(at), 1.8);
        let mut reflected =
            model(extent_m, |z| if z < step_m { upper } else { lower }, false, &gather);
        let direct = model(extent_m, |_| upper, false, &gather);
        reflected.values.iter_mut().zip(direct.values).for_each(|(all, direct)| *all -= direct);
        let image = ([x, y, 2.0 * step_m - z], f64::from((lower - upper) / (lower + upper)));
        for (found, exact) in reflected.iter().zip(exact(gather, width_m > 0.0, &[image]).iter()) {
            let (strength, error) =
                (dot(found, exact) / dot(exact, exact), relative_error(found, exact));
            let peak = peak_of(found) / peak_of(exact);
            println!("{upper} over {lower}: fit {strength:.4}, peak {peak:.4}, error {error:.4}");
            assert!((strength - 1.0).abs() < 0.03 && (peak - 1.0).abs() < 0.03 && error < 0.05);
        }
    }
}

#[test]
fn pressure_is_transmitted_through_a_step_under_a_free_surface() {
    let gather = gather([503.0, 0.0, 33.0], &[[600.0, 0.0, 700.0], [1100.0, 0.0, 600.0]], 0.75);
    let found =
        model([1500.0, 0.0, 900.0], |z| if z < 450.0 { 1000.0 } else { 2000.0 }, true, &gather);
    let exact =
        exact(gather, false, &[([503.0, 0.0, 33.0], 4.0 / 3.0), ([503.0, 0.0, -33.0], -4.0 / 3.0)]);
    assert!(relative_error(&found.values, &exact.values) < 0.02);
}

#[test]
fn the_edges_absorb_where_a_step_runs_into_them() {
    let gather = gather([303.0, 0.0, 150.0], &[[5.0, 0.0, 250.0], [790.0, 0.0, 7.0]], 3.0);
    let found =
        model([800.0, 0.0, 600.0], |z| if z < 400.0 { 1000.0 } else { 3000.0 }, false, &gather);
    let exact = exact(gather, false, &[([303.0, 0.0, 150.0], 1.0), ([303.0, 0.0, 650.0], 0.5)]);
    assert!(relative_error(&found.values, &exact.values) < 0.02);
}

#[test]
fn a_constant_density_gives_the_acoustic_traces_and_image() {
    let velocity =
        Volume::from_fn(
            grid([3000.0, 0.0, 600.0]),
            |[_, _, z]| if z < 305.0 { 2000.0 } else { 2400.0 },
        );
    let mut gather = gather([203.0, 0.0, 30.0], &[[400.0, 0.0, 20.0], [700.0, 0.0, 500.0]], 0.8);
    let acoustics = crate::acoustics(&velocity, DELAY_S, false);
    gather.traces = model_shot(&mut cpu(None), &acoustics, &gather).unwrap();
    let results = |density: Values, equation| {
        let acoustics = with(&velocity, density, false).unwrap();
        assert_eq!(
            Plan::new(&acoustics, &Spread::of(&gather)).unwrap().size.equation.name,
            equation
        );
        let image = migrate_shot(&mut cpu(None), &acoustics, gather.clone(), &velocity.grid, true);
        [model_shot(&mut cpu(None), &acoustics, &gather).unwrap().values, image.unwrap().image]
    };
    let expected = results(Values::Uniform(2000.0), "acoustic");
    for constant in [150.0, 1000.0, 7000.0] {
        // It varies only outside the aperture, which is enough to call for the equation.
        let mut density = Volume::from_fn(velocity.grid, |_| constant);
        density.values[velocity.grid.cells() - 1] += 0.001;
        for (found, expected) in results(Values::Volume(&density), "density").iter().zip(&expected)
        {
            assert!(relative_error(found, expected) < 1e-4, "{}", relative_error(found, expected));
        }
    }
}

#[test]
fn other_units_and_unknown_parameters_are_refused() {
    let velocity = Volume::from_fn(grid([100.0, 0.0, 100.0]), |_| 2000.0);
    for value in [2.2, f32::NAN] {
        assert!(matches!(
            with(&velocity, Values::Uniform(value), false),
            Err(Error::Implausible { .. })
        ));
    }
    let model = Model::new(&velocity).with("rho", Values::Uniform(2000.0));
    let refusal =
        Acoustics::new(&model, Wavelet::Ricker { peak_hz: 10.0, delay_s: 0.1 }, 25.0, 0.0, false);
    assert!(matches!(refusal, Err(Error::NoEquation(_))));
}
