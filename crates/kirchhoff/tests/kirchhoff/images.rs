use crate::exact::{Medium, Plane, UNIFORM, record, section, wave};
use crate::{grid, in_time, migrate, peak, settings};
use echolith_grid::{Gather, Grid, Volume, cells_of, relative_error};
use echolith_kirchhoff::Settings;

fn reflections(plane: Plane, counts: [usize; 2], spacing_m: f64, offset_m: f64) -> Vec<Gather> {
    record(section(counts, spacing_m, offset_m), 400, |s, r| plane.reflection(counts[1] > 1, s, r))
}

/// Each job in depth, and in the time that makes the same image in the uniform medium.
fn both_domains(depth: Settings) -> [Settings; 2] {
    let (step_s, samples) =
        (2.0 * depth.image.spacing_m[2] / UNIFORM.at_origin_m_s, depth.image.shape[2]);
    [depth.clone(), in_time(depth, step_s, samples)]
}

#[test]
fn dipping_reflectors_are_positive_peaks_in_their_places_in_2d() {
    let image = grid([241, 1, 121], 10.0);
    for dip_deg in [0.0, 30.0, 45.0, 60.0] {
        let plane = Plane::dipping([600.0, 0.0, 500.0], dip_deg, 0.0);
        let shots = reflections(plane, [241, 1], 10.0, 300.0);
        for job in both_domains(settings(image, &shots, 10.0)) {
            let migrated = migrate(&UNIFORM.on(image), job, &shots);
            for x in 55..=65 {
                let (at, value) = peak(migrated.column(x, 0));
                let error = at - plane.depth_m(10.0 * x as f64, 0.0) / 10.0;
                assert!(
                    error.abs() < 0.25 && value > 0.0,
                    "{dip_deg}°: {value} is {error} cells off"
                );
            }
        }
    }
}

#[test]
fn dipping_reflectors_are_positive_peaks_in_their_places_in_3d() {
    let model = grid([56, 46, 26], 20.0);
    let image = Grid { origin_m: [300.0, 300.0, 0.0], ..grid([4, 4, 48], 10.0) };
    for dip_deg in [0.0, 30.0, 60.0] {
        let plane = Plane::dipping([320.0, 320.0, 250.0], dip_deg, 35.0);
        let shots = reflections(plane, [72, 60], 15.0, 100.0);
        for job in both_domains(settings(image, &shots, 15.0)) {
            let migrated = migrate(&UNIFORM.on(model), job, &shots);
            for [x, y, _] in cells_of(&[0..4, 0..4, 0..1]) {
                let (at, value) = peak(migrated.column(x, y));
                let error =
                    at - plane.depth_m(image.position_m(0, x), image.position_m(1, y)) / 10.0;
                assert!(
                    error.abs() < 0.5 && value > 0.0,
                    "{dip_deg}°: {value} is {error} cells off"
                );
            }
        }
    }
}

#[test]
fn point_scatterers_focus_in_their_cells() {
    let medium = Medium { at_origin_m_s: 1800.0, gradient: [0.0, 0.0, 0.5] };
    for (image, counts, cell) in [
        (grid([121, 1, 81], 10.0), [61, 1], [47, 0, 55]),
        (grid([61, 61, 51], 10.0), [31, 31], [27, 34, 40]),
    ] {
        let point_m = cell.map(|index| 10.0 * index as f64);
        let shots = record(section(counts, 20.0, 120.0), 300, |source_m, receiver_m| {
            let arrival_s = medium.time_s(source_m, point_m) + medium.time_s(receiver_m, point_m);
            // A fast point scatters the second derivative; two line sources take one away.
            let lit = move |after_s| wave(true, 500.0, after_s);
            move |time_s| match image.is_3d() {
                true => {
                    lit(time_s - arrival_s - 1e-3) + lit(time_s - arrival_s + 1e-3)
                        - 2.0 * lit(time_s - arrival_s)
                }
                false => lit(time_s - arrival_s + 1e-3) - lit(time_s - arrival_s - 1e-3),
            }
        });
        let depth = settings(image, &shots, 20.0);
        let two_way_s = 2.0 * medium.time_s([point_m[0], point_m[1], 0.0], point_m);
        for (job, z) in
            [(in_time(depth.clone(), 0.008, 80), two_way_s / 0.008), (depth, cell[2] as f64)]
        {
            let migrated = migrate(&medium.on(image), job, &shots);
            // A point is a step up and a step down: the image crosses zero there, from above.
            let whole = migrated.grid.shape.map(|count| 0..count);
            let fall = |[x, y, z]: [usize; 3]| {
                migrated.column(x, y)[z..].first_chunk().map_or(0.0, |[above, below]| above - below)
            };
            let found = cells_of(&whole).max_by(|&a, &b| fall(a).total_cmp(&fall(b))).unwrap();
            assert_eq!(found[..2], cell[..2]);
            assert!((found[2] as f64 + 0.5 - z).abs() <= 0.6, "{found:?} for {z}");
        }
    }
}

#[test]
fn a_common_offset_section_gives_the_reflection_coefficient_as_a_symmetric_peak() {
    // The peak of a Ricker wavelet's autocorrelation, over the peak of its spectrum.
    let expected = 0.75 * std::f64::consts::E / 8.0_f64.sqrt();
    for (counts, depths_m) in [([161_usize, 1], &[400.0, 900.0][..]), ([61, 61], &[400.0])] {
        let is_3d = counts[1] > 1;
        let mut image = grid(
            [counts[0].div_ceil(2), counts[1].div_ceil(2), if is_3d { 121 } else { 241 }],
            30.0,
        );
        image.spacing_m[2] = 5.0;
        for &depth_m in depths_m {
            let plane = Plane::dipping([0.0, 0.0, depth_m], 0.0, 0.0);
            let shots = reflections(plane, counts, 15.0, 400.0);
            let [x, y, _] = image.shape.map(|count| count / 2);
            let middle = image.part(&[x..x + 2, y..image.shape[1].min(y + 2), 0..image.shape[2]]);
            let migrated = migrate(&UNIFORM.on(image), settings(middle, &shots, 15.0), &shots);
            let column = migrated.column(0, 0);
            let ((at, value), z) = (peak(column), depth_m as usize / 5);
            assert!((at - z as f64).abs() < 0.2, "{counts:?}: at {at} for {z}");
            assert!(
                (value / expected - 1.0).abs() < 0.06,
                "{counts:?} at {depth_m} m: {value} for {expected}"
            );
            let above: Vec<_> = column[z - 8..z].iter().rev().copied().collect();
            assert!(relative_error(&above, &column[z + 1..z + 9]) < 0.15);
        }
    }
}

#[test]
fn stations_on_hills_and_traces_that_start_late_image_the_same_reflector() {
    let mut image = grid([161, 1, 121], 10.0);
    image.origin_m[2] = -300.0;
    let plane = Plane::dipping([800.0, 0.0, 500.0], 10.0, 0.0);
    let on_hills = |[x, y, _]: [f64; 3]| [x, y, -150.0 + 120.0 * (x / 250.0).sin()];
    let mut shots =
        record(section([161, 1], 10.0, 300.0).map(|pair| pair.map(on_hills)), 300, |s, r| {
            plane.reflection(false, s, r)
        });
    for shot in shots.iter_mut().step_by(3) {
        shot.traces.values.drain(..25);
        (shot.traces.samples, shot.starts_s[0]) = (275, 0.1);
    }
    for job in both_domains(settings(image, &shots, 10.0)) {
        let migrated = migrate(&UNIFORM.on(image), job, &shots);
        for x in 50..110 {
            let error = peak(migrated.column(x, 0)).0
                - (plane.depth_m(10.0 * x as f64, 0.0) + 300.0) / 10.0;
            assert!(error.abs() < 0.25, "{error} cells");
        }
    }
}

#[test]
fn the_dip_limit_the_stretch_mute_and_the_aperture_each_remove_what_they_name() {
    let image = grid([241, 1, 81], 10.0);
    let strength = |dip_deg: f64, offset_m: f64, change: &dyn Fn(&mut Settings)| {
        let shots = reflections(
            Plane::dipping([900.0, 0.0, 500.0], dip_deg, 0.0),
            [241, 1],
            10.0,
            offset_m,
        );
        let mut job = settings(image, &shots, 10.0);
        let before = migrate(&UNIFORM.on(image), job.clone(), &shots).column(90, 0)[50];
        change(&mut job);
        migrate(&UNIFORM.on(image), job, &shots).column(90, 0)[50] / before
    };
    let is_kept = |ratio: f32| (ratio - 1.0).abs() < 0.1;
    let dip = |job: &mut Settings| job.max_dip_deg = 35.0;
    assert!(is_kept(strength(0.0, 100.0, &dip)) && strength(50.0, 100.0, &dip).abs() < 0.1);
    let stretch = |job: &mut Settings| job.max_stretch = 1.2;
    assert!(is_kept(strength(0.0, 100.0, &stretch)) && strength(0.0, 1000.0, &stretch).abs() < 0.1);
    let aperture = |job: &mut Settings| job.aperture_m = 300.0;
    assert!(
        is_kept(strength(0.0, 100.0, &aperture)) && strength(50.0, 100.0, &aperture).abs() < 0.1
    );
}

#[test]
fn anti_aliasing_removes_the_noise_of_coarse_sampling_and_keeps_the_reflector() {
    let image = grid([301, 1, 121], 10.0);
    let shots = reflections(Plane::dipping([0.0, 0.0, 900.0], 0.0, 0.0), [51, 1], 60.0, 0.0);
    let measure = |migrated: Volume| {
        let above = (100..200).flat_map(|x| &migrated.column(x, 0)[20..78]);
        let noise = (above.map(|value| value * value).sum::<f32>() / 5800.0).sqrt();
        (noise, (100..200).map(|x| migrated.column(x, 0)[90]).sum::<f32>() / 100.0)
    };
    for job in both_domains(settings(image, &shots, 60.0)) {
        let [(noise_off, signal_off), (noise_on, signal_on)] = [false, true].map(|anti_alias| {
            measure(migrate(&UNIFORM.on(image), Settings { anti_alias, ..job.clone() }, &shots))
        });
        println!("noise {noise_off} to {noise_on}, reflector {signal_off} to {signal_on}");
        assert!(noise_on < noise_off / 10.0 && signal_on > 0.9 * signal_off);
    }
}

#[test]
fn ghosts_leave_a_reflector_a_positive_peak_in_its_place() {
    let (image, plane) = (grid([161, 1, 81], 10.0), Plane::dipping([0.0, 0.0, 500.0], 0.0, 0.0));
    let towed = section([161, 1], 10.0, 100.0).map(|[s, r]| [[s[0], 0.0, 8.0], [r[0], 0.0, 14.0]]);
    let shots = record(towed, 250, |s, r| {
        let paths = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]].map(|[down, up]| {
            (down * up, plane.reflection(false, [s[0], 0.0, down * s[2]], [r[0], 0.0, up * r[2]]))
        });
        move |time_s| paths.iter().map(|(sign, wave)| sign * wave(time_s)).sum()
    });
    let job = Settings { free_surface_m: Some(0.0), ..settings(image, &shots, 10.0) };
    let (at, value) = peak(migrate(&UNIFORM.on(image), job, &shots).column(80, 0));
    assert!((at - 50.0).abs() < 0.1 && value > 0.0, "{value} at {at}");
}
