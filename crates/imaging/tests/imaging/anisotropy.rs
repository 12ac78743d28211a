use crate::exact::Uniform;
use crate::{DELAY_S, PEAK_HZ, cpu, gather, grid};
use echolith_grid::{Gather, Point, Traces, Volume, dot, relative_error};
use echolith_imaging::{
    Acoustics, Model, Values, Wavelet, compensate, migrate_shot, model_shot, peak_of,
};

const AXIAL_M_S: f64 = 2000.0;
const NAMES: [&str; 4] = ["epsilon", "delta", "tilt_deg", "tilt_azimuth_deg"];

/// The values of [`NAMES`].
#[derive(Clone, Copy, Debug)]
struct Thomsen([f64; 4]);

impl Thomsen {
    fn model(self, velocity: &Volume) -> Model<'_> {
        let parameters = NAMES.into_iter().zip(self.0.map(|it| Values::Uniform(it as f32)));
        Model { velocity, parameters: parameters.collect() }
    }

    fn axis(self) -> Point {
        let [tilt, azimuth] = [self.0[2], self.0[3]].map(f64::to_radians);
        [tilt.sin() * azimuth.cos(), tilt.sin() * azimuth.sin(), tilt.cos()]
    }

    /// The parts of a vector along the axis and across it.
    fn parts(self, from_m: Point, to_m: Point) -> [f64; 2] {
        let along: f64 = (0..3).map(|a| (to_m[a] - from_m[a]) * self.axis()[a]).sum();
        [along, (echolith_grid::distance_m(from_m, to_m).powi(2) - along * along).max(0.0).sqrt()]
    }

    /// The first arrival is the latest of all plane waves. Their speed is Tsvankin's (Geophysics 61, 1996).
    fn time_s(self, from_m: Point, to_m: Point) -> f64 {
        let ([epsilon, delta, ..], [along_m, across_m], f) =
            (self.0, self.parts(from_m, to_m), 0.85);
        let plane_wave_s = |step: i32| {
            let angle = (f64::from(step) / 20.0).to_radians();
            let leaning = epsilon * angle.sin().powi(2);
            let squared = (1.0 + 2.0 * leaning / f).powi(2)
                - 2.0 * (epsilon - delta) * (2.0 * angle).sin().powi(2) / f;
            let speed_m_s = AXIAL_M_S * (1.0 + leaning - f / 2.0 + f / 2.0 * squared.sqrt()).sqrt();
            (along_m.abs() * angle.cos() + across_m * angle.sin()) / speed_m_s
        };
        (0..=1800).map(plane_wave_s).fold(0.0, f64::max)
    }

    /// Elliptic rock is isotropic rock that is stretched across its axis.
    fn exact(self, gather: &Gather, is_3d: bool, free_surface: bool) -> Traces {
        let (widening, axis @ [_, _, down]) = (1.0 + 2.0 * self.0[0], self.axis());
        let strength = if is_3d { widening.recip() } else { widening.sqrt().recip() };
        let unstretched = |at_m: Point| {
            let along_m: f64 = (0..3).map(|a| at_m[a] * axis[a]).sum();
            [0, 1, 2].map(|a| along_m * axis[a] + (at_m[a] - along_m * axis[a]) / widening.sqrt())
        };
        // The surface's mirror image of the source lies aside, as the ray of a vertical wave does.
        let aside = |a: usize| {
            (f64::from(a == 2) * widening - (widening - 1.0) * axis[a] * down)
                / (widening - (widening - 1.0) * down * down)
        };
        let ghost_m = [0, 1, 2].map(|a| gather.source_m[a] - 2.0 * gather.source_m[2] * aside(a));
        let sources = [(gather.source_m, strength), (ghost_m, -strength * f64::from(free_surface))];
        let mut plain = gather.clone();
        plain.receivers_m.iter_mut().for_each(|at_m| *at_m = unstretched(*at_m));
        Uniform { velocity_m_s: AXIAL_M_S, is_3d, delay_s: DELAY_S }
            .fill(&mut plain, &sources.map(|(at_m, by)| (unstretched(at_m), by)));
        plain.traces
    }
}

fn uniform(extent_m: [f64; 3]) -> Volume {
    Volume::from_fn(grid(extent_m), |_| AXIAL_M_S as f32)
}

fn acoustics<'a>(model: &Model<'a>, free_surface: bool) -> Acoustics<'a> {
    let wavelet = Wavelet::Ricker { peak_hz: PEAK_HZ, delay_s: DELAY_S };
    Acoustics::new(model, wavelet, 2.5 * PEAK_HZ, 1e4, free_surface).unwrap()
}

fn modelled(model: &Model, gather: &Gather, free_surface: bool) -> Traces {
    model_shot(&mut cpu(None), &acoustics(model, free_surface), gather).unwrap()
}

fn errors(found: &Traces, expected: &Traces) -> Vec<f64> {
    found.iter().zip(expected.iter()).map(|(a, b)| relative_error(a, b)).collect()
}

/// The records are long enough to hold every edge's echo.
#[test]
fn elliptic_traces_are_exact_at_any_tilt() {
    let places = [
        [0.9, 0.5, 0.5],
        [0.8, 0.8, 0.85],
        [0.2, 0.7, 0.9],
        [0.5, 0.1, 0.2],
        [0.1, 0.3, 0.1],
        [0.95, 0.6, 0.01],
    ];
    let (line_m, cube_m) = ([3000.0, 0.0, 2000.0], [1000.0, 900.0, 800.0]);
    let mut worst: f64 = 0.0;
    for (extent_m, source_z_m, free_surface, epsilon, tilt, azimuth) in [
        (line_m, 1003.0, false, 0.2, 0.0, 0.0),
        (line_m, 1003.0, false, 0.2, 30.0, 0.0),
        (line_m, 1003.0, false, 0.3, -45.0, 0.0),
        (line_m, 1003.0, false, 0.2, 90.0, 0.0),
        (line_m, 1003.0, false, -0.08, 60.0, 180.0),
        (line_m, 13.0, false, 0.2, 0.0, 0.0),
        (line_m, 13.0, false, 0.2, 40.0, 0.0),
        (line_m, 43.0, true, 0.2, 0.0, 0.0),
        (line_m, 43.0, true, 0.2, 40.0, 0.0),
        (cube_m, 403.0, false, 0.25, 50.0, 35.0),
        (cube_m, 43.0, true, 0.2, 25.0, -110.0),
    ] {
        let (velocity, rock) = (uniform(extent_m), Thomsen([epsilon, epsilon, tilt, azimuth]));
        let is_3d = velocity.grid.is_3d();
        let mut receivers = places.map(|shares| [0, 1, 2].map(|a| shares[a] * extent_m[a]));
        // Just under a free surface, the ghosts leave so little that the bottom's echo is 1.7% of it.
        receivers[5][2] += 30.0 * f64::from(free_surface);
        let source_m = [0.45 * extent_m[0], 0.52 * extent_m[1], source_z_m];
        let gather = gather(source_m, &receivers, if is_3d { 1.1 } else { 2.8 });
        let found = modelled(&rock.model(&velocity), &gather, free_surface);
        let errors = errors(&found, &rock.exact(&gather, is_3d, free_surface));
        println!(
            "{rock:?}, 3-D {is_3d}, source at {source_z_m} m, surface {free_surface}: {errors:.4?}"
        );
        worst = errors.into_iter().fold(worst, f64::max);
    }
    assert!(worst < 0.015, "{worst}");
}

/// Velocities and densities that rise with depth bring in the depth map and its slopes. A stretch
/// along x turns the one problem into the other.
#[test]
fn upright_elliptic_layers_are_isotropic_ones_that_are_stretched() {
    let model = |widening: f64| {
        let grid = grid([2000.0 * widening, 0.0, 1500.0]);
        let velocity = Volume::from_fn(grid, |at| (1500.0 + 1.5 * at[2]) as f32);
        let density =
            Volume::from_fn(grid, |at| 1800.0 + 600.0 * ((at[2] as f32 - 600.0) / 40.0).tanh());
        let epsilon = Values::Uniform((widening * widening - 1.0) as f32 / 2.0);
        let model = Model::new(&velocity).with("density", Values::Volume(&density));
        let receivers =
            [[1800.0, 20.0], [900.0, 20.0], [1500.0, 1300.0]].map(|[x, z]| [x * widening, 0.0, z]);
        let gather = gather([300.0 * widening, 0.0, 25.0], &receivers, 1.8);
        let mut traces =
            modelled(&model.with("epsilon", epsilon).with("delta", epsilon), &gather, false);
        traces.values.iter_mut().for_each(|value| *value *= widening as f32);
        traces
    };
    let errors = errors(&model(1.2), &model(1.0));
    println!("{errors:.4?}");
    assert!(errors.iter().all(|&error| error < 0.01));
}

#[test]
fn anelliptic_waves_arrive_at_the_group_velocity_and_no_shear_wave_follows() {
    for (extent_m, rock) in [
        ([4400.0, 0.0, 4400.0], [0.25, 0.05, 0.0, 0.0]),
        ([4400.0, 0.0, 4400.0], [0.2, -0.05, 35.0, 0.0]),
        ([1700.0, 1300.0, 1700.0], [0.2, 0.08, -50.0, 20.0]),
    ] {
        let (velocity, rock) = (uniform(extent_m), Thomsen(rock));
        let is_3d = velocity.grid.is_3d();
        let source_m = if is_3d { [50.0; 3] } else { [2203.0, 0.0, 2207.0] };
        let receiver = |step: i32| {
            let (across, down) =
                (f64::from(step) * if is_3d { 8.0_f64 } else { 15.0 }).to_radians().sin_cos();
            let ray_m = if is_3d {
                [1280.0 * across, 960.0 * across, 1600.0 * down]
            } else {
                [2000.0 * across, 0.0, 2000.0 * down]
            };
            [0, 1, 2].map(|a| source_m[a] + ray_m[a])
        };
        let mut gather = gather(source_m, &Vec::from_iter((0..12).map(receiver)), 1.0);
        let samples = if is_3d { 2400 } else { 6400 };
        (gather.interval_s, gather.traces) = (0.0005, Traces::zeros(12, samples));
        let found = modelled(&rock.model(&velocity), &gather, false);
        let (mut latest, mut strongest) = (0.0_f64, 0.0_f32);
        for (trace, &at_m) in found.iter().zip(&gather.receivers_m) {
            let exact_s = rock.time_s(source_m, at_m);
            let mut like =
                Gather { receivers_m: vec![[exact_s * AXIAL_M_S, 0.0, 0.0]], ..gather.clone() };
            Uniform { velocity_m_s: AXIAL_M_S, is_3d, delay_s: DELAY_S }
                .fill(&mut like, &[([0.0; 3], 1.0)]);
            let likeness = |lag: usize| {
                dot(&trace[lag..][..samples - 80], &like.traces.values[40..samples - 40])
            };
            let best = (1..80).max_by(|&a, &b| likeness(a).total_cmp(&likeness(b))).unwrap();
            let [before, at, after] = [best - 1, best, best + 1].map(likeness);
            let lag = best as f64 - 40.0 + (before - after) / (2.0 * (before - 2.0 * at + after));
            latest = latest.max((lag * gather.interval_s / exact_s).abs());
            let end = ((exact_s + 2.0 * DELAY_S) / gather.interval_s) as usize;
            strongest = strongest.max(peak_of(&trace[end..]) / peak_of(trace));
        }
        println!("{rock:?}: times within {:.3}%, later waves {strongest:.3}", 100.0 * latest);
        // The record in 3-D ends before a shear wave would come.
        assert!(latest < 0.003 && (is_3d || strongest < 0.1));
    }
}

#[test]
fn the_cheapest_equation_is_taken_and_no_anisotropy_changes_nothing() {
    let velocity = uniform([900.0, 0.0, 700.0]);
    for (rock, name) in [
        ([0.0, 0.0, 30.0, 20.0], "acoustic"),
        ([0.1, 0.1, 0.0, 0.0], "elliptic"),
        ([0.1, 0.1, 30.0, 0.0], "elliptic"),
        ([0.1, 0.0, 0.0, 20.0], "vti"),
        ([0.0, -0.1, 0.0, 0.0], "vti"),
        ([0.1, 0.05, 30.0, 0.0], "tti"),
    ] {
        assert_eq!(Thomsen(rock).model(&velocity).equation().unwrap().0.name, name);
    }
    let gather = gather([200.0, 0.0, 300.0], &[[700.0, 0.0, 500.0]], 0.9);
    let [plain, faint] = [[0.0; 4], [1e-4, 0.0, 30.0, 0.0]]
        .map(|rock| modelled(&Thomsen(rock).model(&velocity), &gather, false));
    assert!(relative_error(&faint.values, &plain.values) < 0.005);
}

/// The record has a P wave alone, with the times of a mirror image in a bed that is square to the axis.
#[test]
fn a_dipping_bed_images_in_place_with_no_shear_artefact() {
    let (velocity, rock) = (uniform([3000.0, 0.0, 1600.0]), Thomsen([0.25, 0.05, -20.0, 0.0]));
    let (axis, on_bed_m) = (rock.axis(), [1500.0, 0.0, 1000.0]);
    let mut image = Volume::zeros(echolith_grid::Grid {
        spacing_m: [20.0, 1.0, 2.0],
        shape: [151, 1, 801],
        ..velocity.grid
    });
    let receivers = Vec::from_iter((0..=150).map(|i| [20.0 * f64::from(i), 0.0, 10.0]));
    let acoustics = acoustics(&rock.model(&velocity), false).for_rtm();
    for x_m in [1000.0, 1400.0, 1800.0, 2200.0, 2600.0] {
        let mut gather = gather([x_m, 0.0, 10.0], &receivers, 2.0);
        let [to_bed_m, _] = rock.parts(gather.source_m, on_bed_m);
        let mirrored_m = [0, 1, 2].map(|a| gather.source_m[a] + 2.0 * to_bed_m * axis[a]);
        let mut like = gather.clone();
        like.receivers_m
            .iter_mut()
            .for_each(|at| *at = [AXIAL_M_S * rock.time_s(mirrored_m, *at), 0.0, 0.0]);
        Uniform { velocity_m_s: AXIAL_M_S, is_3d: false, delay_s: DELAY_S }
            .fill(&mut like, &[([0.0; 3], 0.1)]);
        gather.traces = like.traces;
        let patch = migrate_shot(&mut cpu(None), &acoustics, gather, &image.grid, false).unwrap();
        image.values.iter_mut().zip(patch.image).for_each(|(sum, value)| *sum += value);
    }
    for x in [60, 75, 90] {
        let (trace, bed_m) =
            (image.column(x, 0), 1000.0 - (20.0 * x as f64 - 1500.0) * axis[0] / axis[2]);
        let peak = (0..trace.len()).max_by(|&a, &b| trace[a].total_cmp(&trace[b])).unwrap();
        let elsewhere =
            peak_of(&trace[100..peak - 100]).max(peak_of(&trace[peak + 100..])) / trace[peak];
        println!("{} m for {bed_m:.0} m, and {elsewhere:.3} of it elsewhere", 2 * peak);
        assert!((2.0 * peak as f64 - bed_m).abs() < 6.0 && elsewhere < 0.1);
    }
}

/// Under water, ε − δ starts abruptly at the seabed, which turns part of every wave into shear.
#[test]
fn a_seabed_leaves_no_shear_artefact_in_an_image() {
    let (velocity, seabed_m) = (uniform([3000.0, 0.0, 1600.0]), 205.0);
    let epsilon = Volume::from_fn(velocity.grid, |at| if at[2] < seabed_m { 0.0 } else { 0.2 });
    let receivers = Vec::from_iter((0..=150).map(|i| [20.0 * f64::from(i), 0.0, 10.0]));
    let mut gather = gather([1500.0, 0.0, 10.0], &receivers[50..=100], 1.8);
    // At these offsets, a δ of zero gives the moveout of isotropic rock.
    Uniform { velocity_m_s: AXIAL_M_S, is_3d: false, delay_s: DELAY_S }
        .fill(&mut gather, &[([1500.0, 0.0, 2590.0], 0.1)]);
    let model = Model::new(&velocity).with("epsilon", Values::Volume(&epsilon));
    let acoustics = acoustics(&model, false).for_rtm();
    let patch = migrate_shot(&mut cpu(None), &acoustics, gather, &velocity.grid, false).unwrap();
    let mut image = Volume { grid: velocity.grid, values: patch.image };
    compensate(
        &mut image,
        Volume { grid: velocity.grid, values: patch.illumination.unwrap() },
        &acoustics,
        10.0,
    );
    let trace = image.column(150, 0);
    let above = peak_of(&trace[25..110]) / trace[130];
    println!("{above:.3} of the reflector");
    assert!(above > 0.0 && above < 0.05);
}
