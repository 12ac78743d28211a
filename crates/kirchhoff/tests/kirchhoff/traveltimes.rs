//! The raw image of a trace whose samples are their own times is the traveltime itself, after
//! every step of solving, sharing and interpolating.

use crate::exact::{Medium, distance_m, record};
use crate::{grid, image_on, in_time, migrate, operator, settings};
use echolith_grid::{Gather, Grid, Point, Volume, cells_of};
use echolith_kirchhoff::{Cpu, Error, Gathers, Settings, StationExtent};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub fn clock(pair: [Point; 2]) -> Vec<Gather> {
    record([pair], 1500, |_, _| |time_s| time_s)
}

pub fn raw(image: Grid, shots: &[Gather]) -> Settings {
    Settings { raw: true, ..settings(image, shots, 10.0) }
}

/// The largest relative error of `times` wherever `exact` gives one.
pub fn worst_error(times: &Volume, exact: impl Fn(Point) -> Option<f64>) -> f64 {
    let whole = times.grid.shape.map(|count| 0..count);
    let errors = cells_of(&whole).filter_map(|cell| {
        let exact_s = exact([0, 1, 2].map(|axis| times.grid.position_m(axis, cell[axis])))?;
        Some((f64::from(times.values[times.grid.index(cell)]) / exact_s - 1.0).abs())
    });
    errors.reduce(f64::max).expect("some points are compared")
}

#[test]
fn times_in_a_linear_gradient_are_within_a_fifth_of_a_percent() {
    for (image, gradient, max_hz) in [
        (grid([401, 1, 201], 10.0), [0.2, 0.0, 0.6], 50.0),
        (grid([401, 1, 201], 10.0), [-0.1, 0.0, 1.0], 25.0),
        (grid([101, 91, 81], 20.0), [0.2, -0.1, 0.6], 50.0),
    ] {
        let medium = Medium { at_origin_m_s: 1800.0, gradient };
        let y = if image.is_3d() { 911.0 } else { 0.0 };
        // At the surface, and between anchors in every direction.
        for station_m in [[1003.0, y, 0.0], [777.7, y, 133.0]] {
            let shots = clock([station_m; 2]);
            let spread = StationExtent { depths_m: [0.0, 300.0], offsets_m: [0.0; 2] };
            let operator =
                operator(&medium.on(image), Settings { spread, max_hz, ..raw(image, &shots) });
            let near_m = 3.0 * operator.lattice().grid.spacing_m[0];
            let error = worst_error(&image_on(Cpu::fastest(), &operator, &shots), |at| {
                // Exact rays to the deepest points would leave the model.
                let is_compared =
                    distance_m(at, station_m) > near_m && at[2] < 0.8 * image.end_m()[2];
                is_compared.then(|| 2.0 * medium.time_s(station_m, at))
            });
            println!(
                "gradient {gradient:?}, station {station_m:?}: {:.3}% beyond {near_m} m",
                100.0 * error
            );
            assert!(error < 2e-3);
        }
    }
}

#[test]
fn first_arrivals_refract_at_a_sharp_step_and_outrun_the_direct_wave() {
    let (image, step_m, [slow, fast]) = (grid([401, 1, 201], 10.0), 505.0, [1500.0_f64, 4500.0]);
    let velocity = Volume::from_fn(image, |[_, _, z]| if z < step_m { slow } else { fast } as f32);
    let shots = clock([[200.0, 0.0, 0.0]; 2]);
    let error = worst_error(&migrate(&velocity, raw(image, &shots), &shots), |[x, _, z]| {
        let (x, critical) = ((x - 200.0).abs(), (slow / fast).asin());
        let time_s = if z > step_m + 60.0 {
            let crossings = (0..=200).map(|step| f64::from(step) * 0.9);
            let times =
                crossings.map(|at| at.hypot(step_m) / slow + (x - at).hypot(z - step_m) / fast);
            times.fold(f64::MAX, f64::min)
        } else if z < step_m - 60.0 && x > 1800.0 {
            x / fast + (2.0 * step_m - z) * critical.cos() / slow
        } else {
            return None;
        };
        Some(2.0 * time_s)
    });
    println!("{:.2}%", 100.0 * error);
    assert!(error < 0.015);
}

#[test]
fn time_migration_follows_the_double_square_root_from_stations_below_the_datum() {
    let (model, medium) =
        (grid([201, 1, 301], 10.0), Medium { at_origin_m_s: 1800.0, gradient: [0.0, 0.0, 0.7] });
    let pair = [[600.0, 0.0, 0.0], [1400.0, 0.0, 240.0]];
    let shots = clock(pair);
    let times = migrate(&medium.on(model), in_time(raw(model, &shots), 0.004, 500), &shots);
    // Velocity grows as exp(0.7 t) along a vertical ray.
    let velocity = |one_way_s: f64| 1800.0 * (0.7 * one_way_s).exp();
    let error = worst_error(&times, |[x, _, two_way_s]| {
        let leg_s = |station: Point| {
            let top_s = (medium.velocity(station) / 1800.0).ln() / 0.7;
            let down_s = two_way_s / 2.0 - top_s;
            let squared =
                (velocity(two_way_s / 2.0).powi(2) - velocity(top_s).powi(2)) / (1.4 * down_s);
            (down_s.powi(2) + (x - station[0]).powi(2) / squared).sqrt()
        };
        (two_way_s > 0.4).then(|| leg_s(pair[0]) + leg_s(pair[1]))
    });
    assert!(error < 5e-4, "{error}");
}

#[test]
fn a_raw_trace_ends_exactly_at_its_aperture() {
    let image = grid([301, 1, 40], 10.0);
    let shots = clock([[1200.0, 0.0, 0.0], [1000.0, 0.0, 0.0]]);
    let times = migrate(
        &crate::exact::UNIFORM.on(image),
        Settings { aperture_m: 300.0, ..raw(image, &shots) },
        &shots,
    );
    let lit: Vec<_> = (0..301).filter(|&x| times.column(x, 0)[20] != 0.0).collect();
    assert_eq!(lit, (70..=150).collect::<Vec<_>>());
}

#[test]
fn stations_share_tables_and_a_small_cache_gives_the_same_image() {
    let (image, medium) =
        (grid([41, 41, 30], 20.0), Medium { at_origin_m_s: 1800.0, gradient: [0.2, 0.1, 0.6] });
    let mut random = fastrand::Rng::with_seed(1);
    let mut station = || [800.0 * random.f64(), 800.0 * random.f64(), 0.0];
    let pairs: Vec<_> =
        (0..300).map(|index| [[400.0, 40.0 * f64::from(index / 100), 0.0], station()]).collect();
    let shots = record(pairs, 200, |_, _| |time_s| (60.0 * time_s).sin());
    let roomy = operator(&medium.on(image), settings(image, &shots, 20.0));
    let mut tight = operator(&medium.on(image), settings(image, &shots, 20.0));
    tight.limit_tables(20, 1);
    for _ in 0..2 {
        let [a, b] = [&roomy, &tight].map(|operator| image_on(Cpu::fastest(), operator, &shots));
        assert!(a == b && a.values.iter().any(|&value| value != 0.0));
    }
    assert!(roomy.tables_solved() <= 64, "{}", roomy.tables_solved());
    assert!(tight.tables_solved() > roomy.tables_solved() + 20);
}

#[test]
fn a_cache_that_is_a_little_short_still_saves_most_tables() {
    let image = grid([401, 1, 20], 10.0);
    let pairs: Vec<_> =
        (0..200).map(|index| [[0.0; 3], [20.0 * f64::from(index), 0.0, 0.0]]).collect();
    let shots = record(pairs, 100, |_, _| |time_s| (60.0 * time_s).sin());
    let solved_again = |share: f64| {
        let mut operator =
            operator(&crate::exact::UNIFORM.on(image), settings(image, &shots, 10.0));
        let all = operator.tables_for_full_speed([[[0.0; 3], [3980.0, 0.0, 0.0]]]);
        operator.limit_tables((share * all as f64) as usize, 1);
        let [first, second] = [(); 2].map(|()| {
            image_on(Cpu::fastest(), &operator, &shots);
            operator.tables_solved()
        });
        (second - first) as f64 / first as f64
    };
    assert_eq!(solved_again(1.0), 0.0);
    assert!((0.1..0.4).contains(&solved_again(0.85)), "{}", solved_again(0.85));
}

#[test]
fn a_cancelled_operator_stops_and_can_run_again() {
    let (image, shots) = (grid([41, 1, 40], 10.0), clock([[0.0; 3], [200.0, 0.0, 0.0]]));
    let operator = operator(&crate::exact::UNIFORM.on(image), raw(image, &shots));
    let (whole, flag) =
        (image_on(Cpu::fastest(), &operator, &shots), Arc::new(AtomicBool::new(true)));
    let result = operator.migrate_unless(&flag, &mut Cpu::fastest(), &shots, &Gathers::default());
    assert!(matches!(result, Err(Error::Cancelled)));
    assert!(image_on(Cpu::fastest(), &operator, &shots) == whole);
}

#[test]
fn a_trace_beyond_the_declared_spread_is_refused() {
    let image = grid([301, 1, 40], 10.0);
    let short = Settings { aperture_m: 100.0, ..raw(image, &clock([[0.0; 3]; 2])) };
    let long = clock([[0.0; 3], [2500.0, 0.0, 0.0]]);
    let result = operator(&crate::exact::UNIFORM.on(image), short).migrate(
        &mut Cpu::fastest(),
        &long,
        &Gathers::default(),
    );
    assert!(matches!(result, Err(Error::OutsideSpread)));
}

#[test]
fn a_small_image_gets_its_times_from_stations_far_outside_it() {
    let (model, medium) =
        (grid([401, 1, 201], 10.0), Medium { at_origin_m_s: 1800.0, gradient: [0.2, 0.0, 0.6] });
    let pair = [[310.0, 0.0, 0.0], [3333.0, 0.0, 1500.0]];
    let shots = clock(pair);
    let times =
        migrate(&medium.on(model), raw(model.part(&[171..190, 0..1, 0..60]), &shots), &shots);
    assert!(
        worst_error(&times, |at| Some(medium.time_s(pair[0], at) + medium.time_s(pair[1], at)))
            < 2e-3
    );
}
