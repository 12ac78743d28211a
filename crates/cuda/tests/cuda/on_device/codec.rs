//! The device's codec against the CPU's, which reads its blocks.

use crate::gpu;
use echolith_codec::{Compression, ErrorBound, Stream, encode};
use echolith_cuda::Options;
use echolith_grid::{Grid, Volume, relative_error};
use echolith_wave::Storage;
use echolith_wave::conformance::Noise;

const CUBE: [usize; 3] = [32, 48, 32];
const FLAT: [usize; 3] = [192, 1, 128];

fn volume(shape: [usize; 3], value_at: impl FnMut([f64; 3]) -> f32) -> Volume {
    Volume::from_fn(Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape }, value_at)
}

/// A spherical Ricker front with ten cells to its wavelength, which leaves some blocks quiet.
fn wavefront(shape: [usize; 3], amplitude: f64) -> Volume {
    volume(shape, |[x, y, z]| {
        let distance = ((x - 3.0).powi(2) + y * y + (z - 5.0).powi(2)).sqrt();
        let phase = (std::f64::consts::PI * (distance - shape[2] as f64 * 0.6) / 10.0).powi(2);
        (amplitude * (1.0 - 2.0 * phase) * (-phase).exp()) as f32
    })
}

fn samples(shape: [usize; 3]) -> Vec<(&'static str, Volume)> {
    let mut noise = Noise::new(5);
    vec![
        ("a wavefront", wavefront(shape, 1.0)),
        ("a faint one", wavefront(shape, 1e-25)),
        ("a huge one", wavefront(shape, 1e30)),
        ("noise", volume(shape, |_| noise.between(-1.0, 1.0) as f32)),
        ("a constant", volume(shape, |_| -3.0)),
        ("a spike", volume(shape, |at| f32::from(at == [7.0, 0.0, 9.0]))),
    ]
}

/// The stream around `blocks`, as docs/compression-format.md has it.
fn stream_of(shape: [usize; 3], blocks: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = b"ECHW\x01\x01".to_vec();
    bytes.extend(shape.iter().flat_map(|&cells| (cells as u32).to_le_bytes()));
    bytes.extend(blocks.iter().flat_map(|block| (block.len() as u16).to_le_bytes()));
    bytes.extend(blocks.concat());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

#[test]
fn the_cpu_decodes_the_devices_blocks_to_the_same_values_within_the_contract() {
    let gpu = gpu(Options::default());
    for shape in [CUBE, FLAT] {
        for (name, volume) in samples(shape) {
            let trip = gpu.round_trip(&volume, 1).unwrap();
            let (stream, mut on_cpu) = (stream_of(shape, &trip.blocks), volume.values.clone());
            Stream::parse(&stream).unwrap().decode(&mut on_cpu).unwrap();
            let snr_db = -20.0 * relative_error(&trip.decoded, &volume.values).log10();
            let mut own = Vec::new();
            let method = Compression::Fast(ErrorBound::SnrDb(Storage::SNAPSHOT_SNR_DB));
            encode(&volume.values, shape, method, &mut own).unwrap();
            println!("{name} {shape:?}: {snr_db:.1} dB, {} bytes, CPU {}", stream.len(), own.len());
            assert!(relative_error(&trip.decoded, &on_cpu) < 2e-6);
            assert!(snr_db >= Storage::SNAPSHOT_SNR_DB);
            assert!(stream.len() < 2 * own.len());
        }
    }
}

#[test]
fn blocks_may_overhang_the_field() {
    for shape in [[19, 21, 37], [70, 1, 67]] {
        let volume = wavefront(shape, 1.0);
        let decoded = gpu(Options::default()).round_trip(&volume, 1).unwrap().decoded;
        assert!(
            -20.0 * relative_error(&decoded, &volume.values).log10() >= Storage::SNAPSHOT_SNR_DB
        );
    }
}

#[test]
fn zeros_take_no_bytes_and_values_that_are_not_finite_are_refused() {
    let (gpu, mut volume) = (gpu(Options::default()), volume(FLAT, |_| 0.0));
    assert!(gpu.round_trip(&volume, 1).unwrap().blocks.concat().is_empty());
    for value in [f32::NAN, f32::INFINITY] {
        volume.values[9000] = value;
        let refusal = gpu.round_trip(&volume, 1).err().unwrap();
        assert!(refusal.to_string().contains("not finite"), "{refusal}");
    }
}
