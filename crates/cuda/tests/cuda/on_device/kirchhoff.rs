use crate::gpu;
use echolith_cuda::{Kirchhoff, Options};
use echolith_grid::{Gather, Grid, Traces, Volume, relative_error};
use echolith_imaging::Wavelet;
use echolith_kirchhoff::{Cpu, Domain, Gathers, Operator, Settings, StationExtent, Summation};

/// Receivers all along a model that is far longer than the aperture.
fn shots() -> Vec<Gather> {
    let shot = |number: u32| {
        let x = 500.0 + 45.0 * f64::from(number);
        let values = (0..300).map(|sample| (0.4 * (sample + number) as f32).sin()).collect();
        Gather {
            source_m: [x, 0.0, 5.0],
            receivers_m: vec![[x + 100.0, 0.0, 12.0], [x - 230.0, 0.0, 12.0]],
            starts_s: vec![0.0; 2],
            interval_s: 0.004,
            traces: Traces { samples: 150, values },
        }
    };
    (0..24).map(shot).collect()
}

const MODEL: Grid = Grid { origin_m: [0.0; 3], spacing_m: [10.0; 3], shape: [201, 1, 61] };

fn settings() -> Settings {
    Settings {
        domain: Domain::Depth,
        // Neither end lies on the model's.
        image: MODEL.part(&[63..150, 0..1, 0..55]),
        spread: StationExtent::of_shots(&shots()),
        wavelet: Wavelet::Ricker { peak_hz: 20.0, delay_s: 0.0 },
        max_hz: 50.0,
        aperture_m: 200.0,
        free_surface_m: None,
        raw: false,
        max_dip_deg: 80.0,
        max_stretch: 2.0,
        anti_alias: true,
        midpoint_spacing_m: [45.0; 2],
        table_spacing_m: None,
    }
}

#[test]
fn every_variant_of_the_summation_passes_its_own_check() {
    let mut device = Kirchhoff::new(gpu(Options::default()));
    for rows in [1, 2] {
        for domain in [Domain::Depth, Domain::Time { datum_m: 0.0 }] {
            for raw in [false, true] {
                let image = Grid { shape: [2, rows, 2], ..MODEL };
                let error = device.check(&Settings { domain, image, raw, ..settings() }).unwrap();
                println!("{rows} row(s), {domain:?}, raw {raw}: {error:.1e}");
            }
        }
    }
}

#[test]
fn little_memory_gives_the_same_sum_and_too_little_is_refused() {
    let velocity = Volume::from_fn(MODEL, |[x, _, z]| (1800.0 + 0.1 * x + 0.7 * z) as f32);
    let operator = Operator::new(&velocity, settings()).unwrap();
    let on = |summation: &mut dyn Summation, shots: &[Gather]| {
        operator.migrate(summation, shots, &Gathers::default())
    };
    let within = |memory_bytes| Kirchhoff::new(gpu(Options { memory_bytes, ..Options::default() }));
    let needs = operator.needs();
    let tight_bytes = 170_000;
    assert!(needs.most_tables * needs.table_bytes > tight_bytes as usize);
    for mut device in [within(u64::MAX), within(tight_bytes)] {
        for batch in shots().chunks(1) {
            let expected = on(&mut Cpu::fastest(), batch).unwrap().image;
            assert!(relative_error(&on(&mut device, batch).unwrap().image, &expected) < 1e-4);
        }
    }
    let refusal = on(&mut within(10_000), &shots()).err().unwrap().to_string();
    assert!(refusal.contains("GPU memory"), "{refusal}");
}
