use crate::exact::{Uniform, ricker};
use crate::layered::Layered;
use crate::{DELAY_S, PEAK_HZ, acoustics, cpu, gather, grid};
use echolith_grid::{Gather, Traces, Volume, distance_m, relative_error};
use echolith_imaging::{Acoustics, Error, Model, Plan, Spread, Wavelet, model_shot};

const VELOCITY_M_S: f64 = 2000.0;

fn uniform(extent_m: [f64; 3]) -> Volume {
    Volume::from_fn(grid(extent_m), |_| VELOCITY_M_S as f32)
}

fn model(acoustics: &Acoustics, gather: &Gather) -> Traces {
    model_shot(&mut cpu(None), acoustics, gather).unwrap()
}

#[track_caller]
fn assert_each_within(tolerance: f64, traces: &Traces, truth: &Traces) {
    let errors: Vec<_> =
        traces.iter().zip(truth.iter()).map(|(a, b)| relative_error(a, b)).collect();
    println!("errors: {errors:.4?}");
    assert!(errors.iter().all(|&error| error < tolerance), "{errors:?}");
}

#[track_caller]
fn assert_exact_within(
    tolerance: f64,
    velocity: &Volume,
    mut gather: Gather,
    delay_s: f64,
    free_surface: bool,
) {
    let modelled = model(&acoustics(velocity, delay_s, free_surface), &gather);
    let [x, y, z] = gather.source_m;
    let sources = [([x, y, z], 1.0), ([x, y, -z], -1.0)];
    let exact = Uniform { velocity_m_s: VELOCITY_M_S, is_3d: velocity.grid.is_3d(), delay_s };
    exact.fill(&mut gather, &sources[..1 + usize::from(free_surface)]);
    assert_each_within(tolerance, &modelled, &gather.traces);
}

#[test]
fn matches_the_line_source_echoes_included() {
    let receivers = [
        [1203.7, 0.0, 411.2],
        [3.3, 0.0, 7.1],
        [1999.0, 0.0, 998.5],
        [655.5, 0.0, 999.9],
        [761.0, 0.0, 530.0],
    ];
    let gather = gather([703.3, 0.0, 497.1], &receivers, 3.0);
    assert_exact_within(0.02, &uniform([2000.0, 0.0, 1000.0]), gather, DELAY_S, false);
}

#[test]
fn matches_the_point_source_echoes_included() {
    let receivers =
        [[703.7, 391.0, 411.2], [3.3, 5.9, 7.1], [799.0, 698.0, 598.5], [333.0, 350.0, 280.0]];
    let gather = gather([283.3, 317.7, 297.1], &receivers, 1.4);
    assert_exact_within(0.02, &uniform([800.0, 700.0, 600.0]), gather, DELAY_S, false);
}

#[test]
fn matches_along_the_absorbing_top() {
    let receivers = [500.0, 1000.0, 2000.0, 4000.0].map(|offset_m| [100.3 + offset_m, 0.0, 8.0]);
    let gather = gather([100.3, 0.0, 6.0], &receivers, 2.8);
    assert_exact_within(0.02, &uniform([4200.0, 0.0, 1000.0]), gather, DELAY_S, false);
}

#[test]
fn a_free_surface_matches_its_image_source() {
    let line = gather(
        [703.3, 0.0, 13.1],
        &[[1203.7, 0.0, 411.2], [900.0, 0.0, 7.1], [1600.0, 0.0, 63.0]],
        2.5,
    );
    assert_exact_within(0.02, &uniform([2000.0, 0.0, 1000.0]), line, DELAY_S, true);
    let point = gather([283.3, 317.7, 97.1], &[[703.7, 391.0, 411.2], [100.0, 90.0, 9.0]], 1.2);
    assert_exact_within(0.02, &uniform([800.0, 700.0, 600.0]), point, DELAY_S, true);
}

#[test]
fn stays_accurate_after_fifty_wavelengths() {
    let range_m = 50.0 * VELOCITY_M_S / PEAK_HZ;
    let at = |degrees: f64| {
        [
            203.3 + range_m * degrees.to_radians().cos(),
            0.0,
            307.7 + range_m * degrees.to_radians().sin(),
        ]
    };
    let all_ways = gather([203.3, 0.0, 307.7], &[at(0.0), at(22.0), at(45.0)], 5.6);
    assert_exact_within(0.05, &uniform([10_400.0, 0.0, 7600.0]), all_ways, DELAY_S, false);
    let in_a_strip = gather([203.3, 0.0, 307.7], &[at(0.0)], 5.6);
    assert_exact_within(0.05, &uniform([10_400.0, 0.0, 600.0]), in_a_strip, DELAY_S, false);
    let in_a_rod = gather([203.3, 301.0, 307.7], &[[203.3 + range_m, 310.0, 290.0]], 5.4);
    assert_exact_within(0.05, &uniform([10_400.0, 600.0, 600.0]), in_a_rod, DELAY_S, false);
}

#[test]
fn depth_steps_that_follow_a_strong_gradient_match_a_fine_uniform_grid() {
    let gradient = |z_m: f64| 1500.0 + 2.0 * z_m;
    let slow_channel =
        |z_m: f64| 1500.0 + 2.0 * z_m - 1500.0 * (-((z_m - 900.0) / 150.0).powi(2)).exp();
    let cases = [
        (6000.0, Layered { velocity_m_s: gradient, bottom_m: 2000.0, free_surface: false }),
        (3000.0, Layered { velocity_m_s: slow_channel, bottom_m: 2000.0, free_surface: true }),
    ];
    for (x_m, layered) in cases {
        let speed = |[_, _, z_m]: [f64; 3]| (layered.velocity_m_s)(z_m) as f32;
        let velocity = Volume::from_fn(grid([x_m, 0.0, layered.bottom_m]), speed);
        let places = [[0.95, 20.0], [0.5, 24.0], [0.1, 1940.0], [0.9, 1660.0], [0.4, 900.0]];
        let receivers = places.map(|[share, z_m]| [share * x_m, 0.0, z_m]);
        let mut gather = gather([103.3, 0.0, 28.0], &receivers, 2.8);
        let usual = acoustics(&velocity, DELAY_S, layered.free_surface);
        let [least_m, most_m] = Plan::new(&usual, &Spread::of(&gather)).unwrap().depth_steps_m();
        assert!(most_m > 2.0 * least_m);
        layered.fill(&mut gather);
        assert_each_within(0.01, &model(&usual, &gather), &gather.traces);
    }
}

/// The time from a point to any other in the velocity v₀ + g z is known exactly.
#[test]
fn a_wave_arrives_on_time_through_a_strong_gradient() {
    let (speed_m_s, per_s) = (|z_m: f64| 1500.0 + 2.0 * z_m, 2.0);
    let velocity = Volume::from_fn(grid([1600.0, 200.0, 2000.0]), |at| speed_m_s(at[2]) as f32);
    let source_m = [103.3, 100.0, 207.7];
    let mut gather = gather(source_m, &[[150.0, 90.0, 1800.0], [1400.0, 120.0, 1200.0]], 1.0);
    (gather.interval_s, gather.traces) = (0.0002, Traces::zeros(2, 5000));
    let modelled = model(&acoustics(&velocity, DELAY_S, false), &gather);
    for (trace, &at_m) in modelled.iter().zip(&gather.receivers_m) {
        let reach = (per_s * distance_m(source_m, at_m)).powi(2)
            / (speed_m_s(source_m[2]) * speed_m_s(at_m[2]));
        let exact_s = (1.0 + reach / 2.0).acosh() / per_s;
        let peak = (0..trace.len()).max_by(|&a, &b| trace[a].total_cmp(&trace[b])).unwrap();
        let error_s = peak as f64 * gather.interval_s - DELAY_S - exact_s;
        assert!(error_s.abs() < 0.0005, "{error_s} s");
    }
}

#[test]
fn a_wavelet_that_peaks_at_zero_starts_before_it() {
    let mut gather = gather(
        [503.3, 0.0, 497.1],
        &[[600.0, 0.0, 500.0], [900.0, 0.0, 300.0], [100.0, 0.0, 100.0]],
        1.0,
    );
    gather.starts_s = vec![0.0, -0.2013, 0.25];
    assert_exact_within(0.02, &uniform([1000.0, 0.0, 1000.0]), gather, 0.0, false);
}

#[test]
fn a_record_may_end_in_the_middle_of_an_arrival() {
    let gather = gather([503.3, 0.0, 497.1], &[[1500.0, 0.0, 500.0], [1400.0, 0.0, 300.0]], 0.66);
    assert_exact_within(0.02, &uniform([2000.0, 0.0, 1000.0]), gather, DELAY_S, false);
}

#[test]
fn a_sampled_wavelet_acts_as_the_one_that_it_samples() {
    let (velocity, gather) =
        (uniform([1000.0, 0.0, 600.0]), gather([200.0, 0.0, 300.0], &[[800.0, 0.0, 200.0]], 1.0));
    let values = (0..300).map(|i| ricker(f64::from(i) * 0.002 - 0.1 - DELAY_S) as f32).collect();
    let sampled = Wavelet::Sampled { start_s: -0.1, interval_s: 0.002, values };
    let traces = model(
        &Acoustics::new(&Model::new(&velocity), sampled, 25.0, 300.0, false).unwrap(),
        &gather,
    );
    assert_each_within(2e-3, &traces, &model(&acoustics(&velocity, DELAY_S, false), &gather));
}

#[test]
fn a_step_reflects_with_the_plane_wave_coefficient() {
    let velocity =
        Volume::from_fn(
            grid([3000.0, 0.0, 2000.0]),
            |[_, _, z]| if z < 1505.0 { 2000.0 } else { 2500.0 },
        );
    let mut gather = gather([1500.0, 0.0, 100.0], &[[1530.0, 0.0, 100.0]], 1.0);
    gather.starts_s[0] = 1.0;
    let modelled = model(&acoustics(&velocity, DELAY_S, false), &gather);
    let exact = Uniform { velocity_m_s: 2000.0, is_3d: false, delay_s: DELAY_S };
    exact
        .fill(&mut gather, &[([1500.0, 0.0, 100.0], 1.0), ([1500.0, 0.0, 2910.0], 500.0 / 4500.0)]);
    assert_each_within(0.1, &modelled, &gather.traces);
}

#[test]
fn source_and_receiver_can_change_places() {
    let lens = |[x, y, z]: [f64; 3]| {
        (1800.0 + z + if (x - 420.0).hypot(z - 300.0) + y / 4.0 < 190.0 { 1500.0 } else { 0.0 })
            as f32
    };
    for (width_m, free_surface) in [(0.0, false), (0.0, true), (300.0, true)] {
        let velocity = Volume::from_fn(grid([900.0, width_m, 600.0]), lens);
        let (a, b) = ([101.3, 0.3 * width_m, 22.2], [777.7, 0.8 * width_m, 480.4]);
        let acoustics = acoustics(&velocity, DELAY_S, free_surface);
        assert_each_within(
            1e-3,
            &model(&acoustics, &gather(a, &[b], 1.0)),
            &model(&acoustics, &gather(b, &[a], 1.0)),
        );
    }
}

#[test]
fn impossible_shots_are_refused_before_any_allocation() {
    let (velocity, gather) =
        (uniform([900.0, 900.0, 100.0]), gather([10.0; 3], &[[800.0, 800.0, 20.0]], 1.0));
    let refusal = |peak_hz: f64, delay_s| {
        let acoustics = Acoustics::new(
            &Model::new(&velocity),
            Wavelet::Ricker { peak_hz, delay_s },
            2.5 * peak_hz,
            100.0,
            false,
        );
        model_shot(&mut cpu(None), &acoustics.unwrap(), &gather).unwrap_err()
    };
    assert!(matches!(refusal(15_000.0, 0.0), Error::TooLarge { .. }));
    assert!(matches!(refusal(10.0, 150.0), Error::RecordTooEarly { .. }));
}
