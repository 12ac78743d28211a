use crate::exact::{Medium, record};
use crate::{grid, image_on, in_time, operator, settings};
use echolith_grid::relative_error;
use echolith_kirchhoff::{Cpu, Settings};

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[test]
fn every_variant_passes_the_dot_test_and_all_instruction_sets_agree() {
    let mut random = fastrand::Rng::with_seed(8);
    for image in [grid([131, 1, 333], 4.0), grid([29, 27, 37], 15.0)] {
        let velocity = Medium { at_origin_m_s: 1800.0, gradient: [0.2, 0.1, 0.6] }.on(image);
        let end_m = image.end_m();
        let mut station =
            || [end_m[0] * random.f64(), end_m[1] * random.f64(), 50.0 * random.f64()];
        let mut shots = record((0..12).map(|_| [station(), station()]), 150, |_, _| |_| 0.0);
        shots
            .iter_mut()
            .flat_map(|shot| &mut shot.traces.values)
            .for_each(|v| *v = random.f32() - 0.5);
        let depth = Settings { aperture_m: 150.0, ..settings(image, &shots, 40.0) };
        let raw = Settings { raw: true, ..depth.clone() };
        let aliased = Settings { anti_alias: false, free_surface_m: Some(0.0), ..depth.clone() };
        for job in [
            in_time(depth.clone(), 0.004, 99),
            in_time(raw.clone(), 0.004, 99),
            depth,
            raw,
            aliased,
        ] {
            let operator = operator(&velocity, job);
            let model: Vec<_> =
                (0..operator.settings().image.cells()).map(|_| random.f32() - 0.5).collect();
            let fastest = image_on(Cpu::fastest(), &operator, &shots).values;
            for cpu in Cpu::available() {
                let migrated = image_on(cpu, &operator, &shots).values;
                assert!(relative_error(&migrated, &fastest) < 1e-4, "{cpu:?}");
                let mut modelled = shots.clone();
                operator.demigrate(cpu, &model, &mut modelled).unwrap();
                let in_data: f64 = shots
                    .iter()
                    .zip(&modelled)
                    .map(|(a, b)| dot(&a.traces.values, &b.traces.values))
                    .sum();
                // The typical size of either product.
                let size = (dot(&migrated, &migrated) / 12.0).sqrt();
                let mismatch = (in_data - dot(&migrated, &model)).abs() / size;
                assert!(mismatch < 1e-5, "{mismatch} on {cpu:?} for {:?}", operator.settings());
            }
        }
    }
}
