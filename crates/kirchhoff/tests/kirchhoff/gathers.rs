use crate::exact::{Medium, record, section, wave};
use crate::{grid, in_time, operator, peak, settings};
use echolith_grid::relative_error;
use echolith_kirchhoff::{Cpu, Gathers};

#[test]
fn gathers_are_flat_at_the_true_velocity_and_curve_with_a_wrong_one() {
    let (image, medium) =
        (grid([241, 1, 141], 10.0), Medium { at_origin_m_s: 1800.0, gradient: [0.0, 0.0, 0.5] });
    let pairs = (0..6).flat_map(|bin| section([121, 1], 20.0, 100.0 + 200.0 * f64::from(bin)));
    let shots = record(
        pairs.filter(|[s, r]| s[0] >= 0.0 && r[0] <= 2400.0),
        400,
        |source_m, receiver_m| {
            let arrival_s =
                2.0 * medium.time_s(source_m, [(source_m[0] + receiver_m[0]) / 2.0, 0.0, 900.0]);
            move |time_s| wave(false, 1800.0, time_s - arrival_s)
        },
    );
    let gathers = Gathers {
        columns: vec![[0, 0], [120, 0]],
        first_offset_m: 100.0,
        offset_step_m: 200.0,
        bins: 6,
    };
    let depth = settings(image, &shots, 20.0);
    for job in [in_time(depth.clone(), 0.008, 141), depth] {
        // How far the event sinks from each offset to the next, in cells.
        let steps = |factor: f32| {
            let mut velocity = medium.on(image);
            velocity.values.iter_mut().for_each(|value| *value *= factor);
            let migrated = operator(&velocity, job.clone())
                .migrate(&mut Cpu::fastest(), &shots, &gathers)
                .unwrap();
            let traces: Vec<_> = migrated.gathers.chunks(141).skip(6).collect();
            let stack: Vec<f32> =
                (0..141).map(|z| traces.iter().map(|trace| trace[z]).sum()).collect();
            assert!(relative_error(&stack, &migrated.image[120 * 141..][..141]) < 1e-4);
            traces.windows(2).map(|pair| peak(pair[1]).0 - peak(pair[0]).0).collect::<Vec<_>>()
        };
        let [slow, right, fast] = [0.95, 1.0, 1.05].map(steps);
        let [up, flat, down] = [&slow, &right, &fast].map(|steps| steps.iter().sum::<f64>());
        println!("{:?}: {up:.2}, {flat:.2} and {down:.2} cells", job.domain);
        assert!(flat.abs() < 0.15 && right.iter().all(|step| step.abs() < 0.1));
        assert!(up < -1.0 && slow.iter().all(|&step| step < 0.0));
        assert!(down > 1.0 && fast.iter().all(|&step| step > 0.0));
    }
}
