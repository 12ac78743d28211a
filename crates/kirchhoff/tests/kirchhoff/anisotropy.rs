//! Anisotropic traveltimes, against rays through flat layers.

use crate::traveltimes::{clock, raw, worst_error};
use crate::{grid, image_on, in_time};
use echolith_grid::{Point, Volume};
use echolith_imaging::{Model, Values};
use echolith_kirchhoff::{Cpu, Operator, rms_model};

/// Tsvankin's speed of a plane wave (Geophysics 61, 1996), over that along the axis.
fn phase_speed([epsilon, delta]: [f64; 2], cosine: f64) -> f64 {
    let (squared_sine, f) = (1.0 - cosine * cosine, 0.85);
    let leaning = epsilon * squared_sine;
    let squared = (1.0 + 2.0 * leaning / f).powi(2)
        - 8.0 * (epsilon - delta) * squared_sine * cosine * cosine / f;
    (1.0 + leaning - f / 2.0 + f / 2.0 * squared.sqrt()).sqrt()
}

/// The latest of all plane waves, in uniform rock whose speed along the axis is 1.
fn uniform_time(thomsen: [f64; 2], axis: Point, ray: Point) -> f64 {
    let along: f64 = (0..3).map(|a| axis[a] * ray[a]).sum();
    let across = (ray.iter().map(|it| it * it).sum::<f64>() - along * along).max(0.0).sqrt();
    let angles = (0..=90).map(|degrees| f64::from(degrees).to_radians().sin_cos());
    angles
        .map(|(sine, cosine)| (along.abs() * cosine + across * sine) / phase_speed(thomsen, cosine))
        .fold(0.0, f64::max)
}

fn times(model: &Model, station_m: Point, step_s: Option<f64>) -> Volume {
    let (shots, grid) = (clock([station_m; 2]), model.velocity.grid);
    let operator = match step_s {
        None => Operator::within(model, raw(grid, &shots), u64::MAX),
        Some(step_s) => {
            let (rms, eta) = rms_model(model, true);
            let model = Model::new(&rms).with("epsilon", Values::Volume(eta.as_ref().unwrap()));
            Operator::within(&model, in_time(raw(grid, &shots), step_s, 200), u64::MAX)
        }
    };
    image_on(Cpu::fastest(), &operator.unwrap(), &shots)
}

fn uniform_model(velocity: &Volume, values: [f32; 4]) -> Model<'_> {
    let names = ["epsilon", "delta", "tilt_deg", "tilt_azimuth_deg"].into_iter();
    Model { velocity, parameters: names.zip(values.map(Values::Uniform)).collect() }
}

#[test]
fn times_in_uniform_tilted_rock_are_exact() {
    for (grid, y_m, azimuth) in
        [(grid([201, 1, 101], 20.0), 0.0, 0.0_f32), (grid([41, 37, 33], 40.0), 711.0, 50.0)]
    {
        let (velocity, station_m) = (Volume::from_fn(grid, |_| 2000.0), [777.0, y_m, 0.0]);
        let [(across, down), (in_y, in_x)] =
            [35.0, azimuth.into()].map(|it: f64| it.to_radians().sin_cos());
        let found = times(&uniform_model(&velocity, [0.25, 0.05, 35.0, azimuth]), station_m, None);
        let error = worst_error(&found, |at_m| {
            let ray_m = [0, 1, 2].map(|a| at_m[a] - station_m[a]);
            let time_s =
                uniform_time([0.25, 0.05], [across * in_x, across * in_y, down], ray_m) / 1000.0;
            // Nearer than this, sharing a table among stations costs more.
            (at_m[2] > if grid.is_3d() { 700.0 } else { 300.0 }).then_some(time_s)
        });
        println!("{:?}: {:.3}%", grid.shape, 100.0 * error);
        assert!(error < 2e-3);
    }
}

/// Water over a tilted block whose velocity rises with depth. A ray that has not turned keeps its
/// horizontal slowness p, and its time is the largest of p x + ∫ q dz.
#[test]
fn times_through_water_and_a_tilted_gradient_follow_snells_law() {
    let (grid, seabed_m) = (grid([401, 1, 201], 10.0), 305.0);
    let speed = |z_m: f64| if z_m < seabed_m { 1500.0 } else { 1800.0 + 0.5 * z_m };
    let velocity = Volume::from_fn(grid, |at| speed(at[2]) as f32);
    let [epsilon, delta] =
        [0.25, 0.05].map(|it| Volume::from_fn(grid, |at| if at[2] < seabed_m { 0.0 } else { it }));
    let model = Model::new(&velocity)
        .with("epsilon", Values::Volume(&epsilon))
        .with("delta", Values::Volume(&delta));
    let found = times(&model.with("tilt_deg", Values::Uniform(-40.0)), [2003.0, 0.0, 0.0], None);
    let vertical_slowness = |p: f64, z_m: f64| {
        let (thomsen, axis) = (
            if z_m < seabed_m { [0.0; 2] } else { [0.25, 0.05] },
            (-40_f64).to_radians().sin_cos(),
        );
        let is_slow = |q: f64| {
            let size = p.hypot(q);
            size * speed(z_m) * phase_speed(thomsen, (p * axis.0 + q * axis.1) / size) > 1.0
        };
        let halve = |[low, high]: [f64; 2], _| {
            let middle = (low + high) / 2.0;
            if is_slow(middle) { [low, middle] } else { [middle, high] }
        };
        (0..30).fold([0.0, 1e-3], halve)[0]
    };
    // By slowness and depth.
    let delays_s: Vec<(f64, Vec<f64>)> = (-300..=300)
        .map(|step| f64::from(step) * 1e-6)
        .map(|p| {
            let layers = (0..400).map(|z| 5.0 * vertical_slowness(p, 5.0 * f64::from(z) + 2.5));
            (p, layers.scan(0.0, |sum, more| Some(std::mem::replace(sum, *sum + more))).collect())
        })
        .collect();
    let error = worst_error(&found, |[x_m, _, z_m]| {
        let is_compared = (500.0..1900.0).contains(&z_m) && (x_m - 2003.0).abs() < 0.6 * z_m;
        let waves =
            delays_s.iter().map(|(p, delays)| p * (x_m - 2003.0) + delays[(z_m / 5.0) as usize]);
        is_compared.then(|| 2.0 * waves.fold(0.0, f64::max))
    });
    println!("{:.3}%", 100.0 * error);
    assert!(error < 3e-3);
}

#[test]
fn time_migration_follows_eta_to_any_angle() {
    let velocity = Volume::from_fn(grid([301, 1, 101], 20.0), |_| 2000.0);
    let found =
        times(&uniform_model(&velocity, [0.25, 0.08, 0.0, 0.0]), [400.0, 0.0, 0.0], Some(0.008));
    let error = worst_error(&found, |[x_m, _, time_s]| {
        let exact_s =
            uniform_time([0.25, 0.08], [0.0, 0.0, 1.0], [x_m - 400.0, 0.0, 1000.0 * time_s])
                / 1000.0;
        (time_s > 0.2 && exact_s < 4.0).then_some(exact_s)
    });
    println!("{:.3}%", 100.0 * error);
    assert!(error < 2e-3);
}
