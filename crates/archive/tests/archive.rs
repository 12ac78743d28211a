//! Whole files, there and back.

use echolith_archive::{Archive, Error, Original, compress, decompress};
use echolith_codec::{Compression, ErrorBound};
use echolith_formats::{ByteOrder, SampleFormat};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::ops::Range;

/// A file's bytes, and where its samples lie.
struct Fixture {
    name: &'static str,
    bytes: Vec<u8>,
    format: SampleFormat,
    order: ByteOrder,
    samples: Vec<Range<usize>>,
}

impl Fixture {
    fn add_samples(&mut self, values: impl Iterator<Item = f64>) {
        let (start, width) = (self.bytes.len(), self.format.bytes());
        for value in values {
            let mut sample = [0; 8];
            self.format.encode(self.order, value, &mut sample[..width]);
            self.bytes.extend(&sample[..width]);
        }
        self.samples.push(start..self.bytes.len());
    }

    /// Revision 2, with a trailer, and with headers that hold more than the standard's fields.
    fn segy(
        format: SampleFormat,
        order: ByteOrder,
        shape: [usize; 3],
        value: impl Fn([usize; 3]) -> f64,
    ) -> Self {
        let mut bytes: Vec<u8> =
            (0..3200).map(|at| b'A' + (at % 23) as u8).chain([0; 400]).collect();
        for (byte, width, number) in
            [(3217, 2, 4000), (3221, 2, shape[2]), (3225, 2, format as usize), (3529, 4, 1)]
        {
            order.store(number as u64, &mut bytes[byte - 1..][..width]);
        }
        bytes[3500] = 2;
        let mut fixture = Self { name: "in.sgy", bytes, format, order, samples: Vec::new() };
        for (x, y) in (0..shape[0]).flat_map(|x| (0..shape[1]).map(move |y| (x, y))) {
            let mut header = [0; 240];
            for (byte, width, number) in [
                (115, 2, shape[2]),
                (117, 2, 4000),
                (189, 4, x),
                (193, 4, y),
                (233, 8, x * y * 7919),
            ] {
                order.store(number as u64, &mut header[byte - 1..][..width]);
            }
            fixture.bytes.extend(header);
            fixture.add_samples((0..shape[2]).map(|z| value([x, y, z])));
        }
        fixture.bytes.extend([b'T'; 3200]);
        fixture
    }

    fn npy(
        format: SampleFormat,
        is_fortran: bool,
        shape: &[usize],
        value: impl Fn(usize) -> f64,
    ) -> Self {
        let extents: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
        let (width, fortran) = (format.bytes(), if is_fortran { "True" } else { "False" });
        let header =
            format!("{{'descr': '<f{width}', 'fortran_order': {fortran}, 'shape': ({extents}), }}");
        let bytes =
            [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{header:117}\n").as_bytes()].concat();
        let mut fixture =
            Self { name: "in.npy", bytes, format, order: ByteOrder::Little, samples: Vec::new() };
        fixture.add_samples((0..shape.iter().product()).map(value));
        fixture
    }

    fn compressed(&self, contract: ErrorBound, method: fn(ErrorBound) -> Compression) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(self.name);
        std::fs::write(&path, &self.bytes).unwrap();
        let mut out = Vec::new();
        let summary =
            compress(&Original::open(&path, None).unwrap(), contract, method, &mut out, |_| ());
        assert_eq!(summary.unwrap().compressed_bytes, out.len() as u64);
        out
    }

    /// Checks that parts read from `compressed` are exactly those of the whole, decompressed.
    fn assert_excerpts(&self, compressed: &[u8]) {
        let (back, width) = (restored(compressed).unwrap(), self.format.bytes());
        let mut archive = opened(compressed).unwrap();
        let (length, traces) = (archive.samples(), archive.traces());
        let rows: Vec<usize> =
            self.samples.iter().flat_map(|range| range.clone().step_by(length * width)).collect();
        assert_eq!(rows.len() as u64, traces);
        for (part, stride) in
            [(0..length, 1 + traces as usize / 50), (length / 3..length / 3 + 1, 3)]
        {
            let mut values = vec![0.0; rows.len().div_ceil(stride) * part.len()];
            let mut wanted: Vec<_> =
                (0..).step_by(stride).zip(values.chunks_mut(part.len())).collect();
            archive.read(&mut wanted, part.start).unwrap();
            for (trace, values) in wanted {
                let (start, mut expected) = (rows[trace as usize], vec![0.0; part.len()]);
                self.format.decode(
                    self.order,
                    &back[start..][part.start * width..part.end * width],
                    &mut expected,
                );
                assert!(
                    values.iter().zip(expected).all(|(a, b)| a.to_bits() == b.to_bits()),
                    "{trace}"
                );
                assert!(back[..start].ends_with(&archive.header(trace).unwrap()));
            }
        }
    }

    /// Checks all that is promised of `compressed`.
    fn assert_restored(&self, compressed: &[u8], contract: ErrorBound) {
        let mut back = restored(compressed).unwrap();
        let (mut energy, mut squared_error, mut largest) = (0.0, 0.0, 0.0_f64);
        for range in &self.samples {
            let [original, written] = [&self.bytes, &back].map(|bytes| {
                let mut values = vec![0.0; range.len() / self.format.bytes()];
                self.format.decode_f64(self.order, &bytes[range.clone()], &mut values);
                values
            });
            for (original, written) in original.into_iter().zip(written) {
                assert!(if original.is_finite() {
                    written.is_finite()
                } else {
                    original.to_bits() == written.to_bits()
                });
                if original.is_finite() {
                    energy += original * original;
                    squared_error += (written - original).powi(2);
                    largest = largest.max((written - original).abs());
                }
            }
            back[range.clone()].copy_from_slice(&self.bytes[range.clone()]);
        }
        assert!(back == self.bytes, "bytes other than samples changed");
        match contract {
            ErrorBound::SnrDb(db) => assert!(squared_error <= energy * 10f64.powf(-db / 10.0)),
            ErrorBound::MaxError(bound) => assert!(largest <= bound, "{largest}"),
        }
    }
}

fn restored(compressed: &[u8]) -> Result<Vec<u8>, Error> {
    let mut back = Vec::new();
    decompress(compressed, &mut back, |_| ()).map(|_| back)
}

fn opened(compressed: &[u8]) -> anyhow::Result<Archive> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, compressed)?;
    Archive::open(file.path())
}

/// A dipping reflector.
fn event([x, y, z]: [usize; 3]) -> f64 {
    let phase = (z as f64 - 0.3 * x as f64 - 0.2 * y as f64 - 14.0) / 10.0;
    let window = (1.0 - phase * phase).max(0.0);
    5.0 * phase * window * window * window
}

proptest! {
    #![proptest_config(Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn contracts_hold_in_every_sample_format(
        format in prop::sample::select(SampleFormat::ALL.to_vec()),
        (is_big, is_fast, is_ratio) in any::<(bool, bool, bool)>(),
        shape in [1..12usize, 2..12, 20..70],
        exponent in prop_oneof![0.0..5.0, 5.0..20.0, -70.0..70.0],
        db in prop_oneof![5.0..70.0, 70.0..200.0],
    ) {
        let (order, scale) = (if is_big { ByteOrder::Big } else { ByteOrder::Little }, 10f64.powf(exponent));
        let fixture = Fixture::segy(format, order, shape, |at| scale * event(at));
        let contract = if is_ratio { ErrorBound::SnrDb(db) } else { ErrorBound::MaxError(scale * 10f64.powf(-db / 20.0)) };
        let compressed = fixture.compressed(contract, if is_fast { Compression::Fast } else { Compression::Small });
        fixture.assert_restored(&compressed, contract);
        fixture.assert_excerpts(&compressed);
    }
}

#[test]
fn common_formats_really_shrink_and_cubes_shrink_most() {
    let contract = ErrorBound::SnrDb(40.0);
    for format in [SampleFormat::Ibm, SampleFormat::I16, SampleFormat::F32, SampleFormat::F64] {
        let cube = Fixture::segy(format, ByteOrder::Big, [30, 30, 60], |at| 1e4 * event(at));
        let line = Fixture::segy(format, ByteOrder::Big, [900, 1, 60], |[x, _, z]| {
            1e4 * event([x / 30, x % 30, z])
        });
        let [cube, line] =
            [cube, line].map(|fixture| fixture.compressed(contract, Compression::Small).len());
        assert!(cube < line && line < 900 * 60 / 3, "{format:?}: {cube} and {line}");
    }
}

#[test]
fn arrays_of_any_shape_keep_nan_and_infinity() {
    let value = |at: usize| match at % 1000 {
        7 => f64::NAN,
        8 => f64::NEG_INFINITY,
        _ => event([at / 640, at / 40 % 16, at % 40]),
    };
    for shape in
        [&[1][..], &[100], &[5000], &[1, 50, 1, 40], &[20, 16, 40], &[3, 4, 16, 40], &[700, 3]]
    {
        for (format, is_fortran) in [(SampleFormat::F32, false), (SampleFormat::F64, true)] {
            let fixture = Fixture::npy(format, is_fortran, shape, value);
            for contract in
                [ErrorBound::SnrDb(30.0), ErrorBound::MaxError(0.01), ErrorBound::MaxError(0.0)]
            {
                let compressed = fixture.compressed(contract, Compression::Fast);
                fixture.assert_restored(&compressed, contract);
                if shape.len() > 1 {
                    fixture.assert_excerpts(&compressed);
                }
            }
        }
    }
}

#[test]
fn a_faint_slab_of_a_large_file_costs_next_to_nothing() {
    // Doubles make the slabs short: the first has 64 planes, and the second holds only faint noise.
    let plane = 256 * 300;
    let fixture = Fixture::npy(SampleFormat::F64, false, &[128, 256, 300], |at| match at / plane {
        ..64 => event([at / plane, at / 300 % 256, at % 300]),
        _ => 1e-9 * (at * at % 1009) as f64,
    });
    let compressed = fixture.compressed(ErrorBound::SnrDb(40.0), Compression::Fast);
    fixture.assert_restored(&compressed, ErrorBound::SnrDb(40.0));
    fixture.assert_excerpts(&compressed);
    assert!(compressed.len() < 64 * plane / 20, "{}", compressed.len());
}

/// Format version 1, with a largest error of 10, which every later release must read.
const STORED: &[u8] = include_bytes!("stored/v1.ez");

#[test]
fn the_stored_file_is_restored() {
    let value = |at| if at == [3, 4, 5] { 1e60 } else { 1e3 * event(at) };
    let fixture = Fixture::segy(SampleFormat::Ibm, ByteOrder::Big, [9, 8, 40], value);
    fixture.assert_restored(STORED, ErrorBound::MaxError(10.0));
    fixture.assert_excerpts(STORED);
}

#[test]
fn a_flipped_bit_or_a_cut_never_changes_an_excerpt() {
    let excerpt = |bytes: &[u8]| {
        let (mut values, mut archive) = ([0.0; 20], opened(bytes)?);
        archive.layout()?;
        archive.read(&mut [(0, &mut values)], 0).map(|()| values)
    };
    let intact = excerpt(STORED).unwrap();
    for at in 0..STORED.len() {
        let mut flipped = STORED.to_vec();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped, &STORED[..at]] {
            assert!(excerpt(damaged).ok().is_none_or(|values| values == intact), "{at}");
        }
    }
}

#[test]
fn every_flipped_bit_cut_and_addition_is_bad_input() {
    let is_refused = |bytes: &[u8]| matches!(restored(bytes), Err(Error::Input(_)));
    for at in 0..STORED.len() {
        let mut flipped = STORED.to_vec();
        flipped[at] ^= 1 << (at % 8);
        assert!(is_refused(&flipped) && is_refused(&STORED[..at]), "{at}");
    }
    assert!(is_refused(&[STORED, STORED].concat()));
}
