//! The contracts, damaged input and the stored format.

use echolith_codec::{Compression, Error, ErrorBound, Stream, encode, most_bytes};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn compressed(values: &[f32], shape: [usize; 3], method: Compression) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(values, shape, method, &mut bytes).unwrap();
    assert!(bytes.len() <= most_bytes(shape));
    bytes
}

fn decompressed(bytes: &[u8]) -> Vec<f32> {
    let stream = Stream::parse(bytes).unwrap();
    let mut values = vec![f32::NAN; stream.shape().iter().product()];
    stream.decode(&mut values).unwrap();
    values
}

fn holds(contract: ErrorBound, values: &[f32], back: &[f32]) -> bool {
    let mut errors = values.iter().zip(back).map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs());
    match contract {
        ErrorBound::MaxError(bound) => errors.all(|error| error <= bound),
        ErrorBound::SnrDb(db) => {
            let energy: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
            errors.map(|error| error * error).sum::<f64>() <= energy * 10f64.powf(-db / 10.0)
        }
    }
}

fn all_methods(contract: ErrorBound) -> [Compression; 3] {
    [Compression::Small(contract), Compression::Fast(contract), Compression::Lossless]
}

/// Even over [-1, 1].
fn noise(index: usize) -> f64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / 2f64.powi(52) - 1.0
}

/// A pulse spreading from a corner into zeros. Plain arithmetic makes it the same everywhere.
fn wavefront([nx, ny, nz]: [usize; 3]) -> Vec<f32> {
    let sample = |index: usize| {
        let [x, y, z] = [index / nz / ny, index / nz % ny, index % nz];
        let phase = (((x * x + y * y + z * z) as f64).sqrt() - 0.5 * nz as f64) / 12.0;
        let window = (1.0 - phase * phase).max(0.0);
        (phase * window * window * window * window) as f32
    };
    (0..nx * ny * nz).map(sample).collect()
}

fn shapes() -> impl Strategy<Value = [usize; 3]> {
    prop_oneof![
        [0..10usize, 0..10, 0..10],
        [1..36usize, 1..36, 1..36],
        [8..70usize, 8..12, 60..70],
        [1..300usize, 1..2, 1..300],
        [1..2usize, 1..3, 1..3000],
        [1..2000usize, 1..3, 1..3],
    ]
}

/// An array, and the size of its larger values.
fn arrays() -> impl Strategy<Value = (Vec<f32>, [usize; 3], f64)> {
    let exponents = prop_oneof![-3.0..4.0, -46.0..-30.0, 30.0..39.5, -46.0..39.0];
    (shapes(), 0..8, exponents, 0..1_000_000usize).prop_map(|(shape, kind, exponent, seed)| {
        let (scale, wave) = (10f64.powf(exponent), wavefront(shape));
        let sample = |index: usize| match kind {
            0 => 1.0,
            1 => noise(seed + index),
            2 => f64::from(index == seed % wave.len()),
            3 => f64::from(wave[index]) + f64::from(noise(seed + index) > 0.999) * 1e4,
            4 => 1.0 + 1e-5 * noise(seed + index),
            5 => noise(seed + index) * 10f64.powf(-60.0 * index as f64 / wave.len() as f64),
            6 => (index % 2) as f64 * 2.0 - 1.0,
            _ => f64::from(wave[index]),
        };
        let scaled = |index| ((scale * sample(index)) as f32).clamp(f32::MIN, f32::MAX);
        ((0..wave.len()).map(scaled).collect(), shape, scale)
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(97),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    })]

    #[test]
    fn the_ratio_in_decibels_holds((values, shape, _) in arrays(), db in 0.01..170.0) {
        let contract = ErrorBound::SnrDb(db);
        for method in [Compression::Small(contract), Compression::Fast(contract)] {
            let back = decompressed(&compressed(&values, shape, method));
            prop_assert!(holds(contract, &values, &back), "{method:?} {shape:?}");
        }
    }

    #[test]
    fn the_largest_error_holds((values, shape, scale) in arrays(), exponent in -9.0..1.0) {
        let contract = ErrorBound::MaxError(if exponent < -8.5 { 0.0 } else { scale * 10f64.powf(exponent) });
        for method in [Compression::Small(contract), Compression::Fast(contract)] {
            let back = decompressed(&compressed(&values, shape, method));
            prop_assert!(holds(contract, &values, &back), "{method:?} {shape:?}");
        }
    }

    #[test]
    fn lossless_keeps_every_bit((mut values, shape, _) in arrays(), at in 0..1_000_000usize) {
        let oddities = [-0.0, f32::INFINITY, f32::from_bits(0xffa0_0001)];
        let count = values.len().max(1);
        values.iter_mut().skip(at % count).zip(oddities).for_each(|(value, odd)| *value = odd);
        let back = decompressed(&compressed(&values, shape, Compression::Lossless));
        prop_assert!(values.iter().zip(back).all(|(a, b)| a.to_bits() == b.to_bits()));
    }

    /// With its checksum mended, damage reaches the block decoders.
    #[test]
    fn forged_streams_never_panic(stored in 0..STORED.len(), edits in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let whole = STORED[stored].2;
        let mut bytes = whole[..whole.len() - 4].to_vec();
        for (at, value) in edits {
            let reach = if at % 3 == 0 { 200 } else { bytes.len() };
            bytes[at / 3 % reach] = value;
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let mut values = vec![0.0; STORED[stored].0.iter().product()];
        if let Err(error) = Stream::parse(&bytes).and_then(|stream| stream.decode(&mut values)) {
            prop_assert!(!matches!(error, Error::Damaged("its checksum is wrong")));
        }
    }
}

#[test]
fn the_budget_is_spent_and_waves_compress_at_any_scale() {
    for (shape, scale) in [([90, 80, 100], 1.0), ([500, 1, 400], 1e-25), ([50, 60, 70], 1e30)] {
        let values: Vec<f32> = wavefront(shape).iter().map(|value| value * scale).collect();
        let [small, fast, _] =
            all_methods(ErrorBound::SnrDb(40.0)).map(|method| compressed(&values, shape, method));
        assert!(small.len() < fast.len() && fast.len() < 4 * values.len() / 30, "{shape:?}");
        for bytes in [small, fast] {
            assert!(!holds(ErrorBound::SnrDb(41.0), &values, &decompressed(&bytes)), "{shape:?}");
        }
    }
}

#[test]
fn zeros_are_nearly_free() {
    for method in all_methods(ErrorBound::SnrDb(40.0)) {
        assert!(compressed(&vec![0.0; 1 << 21], [128; 3], method).len() < 1100);
    }
}

#[test]
fn slabs_decode_on_their_own() {
    for shape in [[150, 20, 40], [600, 1, 300]] {
        for method in all_methods(ErrorBound::SnrDb(40.0)) {
            let bytes = compressed(&wavefront(shape), shape, method);
            let stream = Stream::parse(&bytes).unwrap();
            for (slab, expected) in decompressed(&bytes).chunks(stream.slab_len()).enumerate() {
                let mut part = vec![f32::NAN; expected.len()];
                stream.decode_slabs(slab, &mut part).unwrap();
                assert!(part == expected, "{shape:?} {method:?} {slab}");
                assert!(stream.decode_slabs(slab, &mut part[1..]).is_err());
            }
        }
    }
}

#[test]
fn bad_arguments_are_refused_by_name_and_write_nothing() {
    let at_40_db = Compression::Fast(ErrorBound::SnrDb(40.0));
    for (last, shape, method, expected) in [
        (f32::NAN, [2, 1, 2], at_40_db, "value 3 is NaN"),
        (
            f32::NEG_INFINITY,
            [2, 1, 2],
            Compression::Small(ErrorBound::MaxError(1.0)),
            "value 3 is -inf",
        ),
        (1.0, [2, 2, 2], at_40_db, "4 values do not fit"),
        (1.0, [usize::MAX; 3], Compression::Lossless, "4 values do not fit"),
        (1.0, [2, 1, 2], Compression::Fast(ErrorBound::SnrDb(f64::NAN)), "above 0 dB"),
        (1.0, [2, 1, 2], Compression::Fast(ErrorBound::MaxError(-1.0)), "0 or more"),
    ] {
        let mut out = vec![7];
        let error = encode(&[0.0, 1.0, 2.0, last], shape, method, &mut out).unwrap_err();
        assert!(error.to_string().contains(expected) && out == [7], "{error}");
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let whole = STORED[1].2;
    for at in 0..whole.len() {
        let mut flipped = whole.to_vec();
        flipped[at] ^= 1 << (at % 8);
        assert!(Stream::parse(&flipped).is_err() && Stream::parse(&whole[..at]).is_err());
    }
}

const CUBE: [usize; 3] = [19, 18, 21];
const FLAT: [usize; 3] = [70, 1, 75];

/// `wavefront` in format version 1: its shape, the checksum of the decoded values, and the stream.
/// The lossy ones are at 60 dB. Every later release must decode them to the same bits.
const STORED: [([usize; 3], u32, &[u8]); 5] = [
    (CUBE, 0x3072_71c8, include_bytes!("stored/v1-small-cube.bin")),
    (CUBE, 0x6a19_3a99, include_bytes!("stored/v1-fast-cube.bin")),
    (FLAT, 0x6abe_2546, include_bytes!("stored/v1-small-flat.bin")),
    (FLAT, 0xe1a2_e987, include_bytes!("stored/v1-fast-flat.bin")),
    (FLAT, 0xb59b_f4fe, include_bytes!("stored/v1-lossless-flat.bin")),
];

#[test]
fn stored_streams_decode_as_they_always_have() {
    for (shape, checksum, bytes) in STORED {
        let back = decompressed(bytes);
        assert!(holds(ErrorBound::SnrDb(60.0), &wavefront(shape), &back));
        let raw: Vec<u8> = back.iter().flat_map(|value| value.to_le_bytes()).collect();
        assert_eq!(crc32fast::hash(&raw), checksum);
    }
}
