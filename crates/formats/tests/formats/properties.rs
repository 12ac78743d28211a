use crate::fixture::{Segy, npy};
use crate::{all_samples, open};
use echolith_formats::{ArrayFile, ByteOrder, ReadOptions, SampleFormat};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

prop_compose! {
    fn any_file()(
        format in select(&SampleFormat::ALL[..]),
        order in select(&[ByteOrder::Big, ByteOrder::Little][..]),
        (traces, samples) in (1..12_usize, 1..90_usize),
        (text_headers, extra_headers, trailers) in (0..3_usize, 0..3_usize, 0..3_usize),
        is_su in prop::bool::weighted(0.2),
    ) -> Segy {
        let trace = |t: usize| (0..samples).map(|s| ((t * 31 + s * 7) % 128) as f64).collect();
        let mut file = Segy { order, is_su, ..Segy::new(4000, (0..traces).map(trace)) };
        file.set_all(1, 4, 1);
        if !is_su {
            (file.format, file.extra_headers) = (format, extra_headers);
            file.before_traces = vec![b' '; 3200 * text_headers];
            file.trailer = vec![b' '; 3200 * trailers];
            let binary = file.set_revision(2, 1).set(3505, 2, text_headers as i64);
            binary.set(3507, 2, extra_headers as i64).set(3529, 4, trailers as i64);
        }
        file
    }
}

fn name(file: &Segy) -> &'static str {
    if file.is_su { "a.su" } else { "a.sgy" }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1975),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_valid_file_reads_back(file in any_file()) {
        let opened = open(name(&file), &file.bytes(), ReadOptions::default()).unwrap();
        prop_assert_eq!(all_samples(&opened).unwrap(), file.samples());
    }

    #[test]
    fn a_cut_file_is_refused_or_gives_its_first_traces(mut file in any_file(), cut: Index) {
        file.trailer.clear();
        file.binary.set(3529, 4, 0);
        let bytes = file.bytes();
        if let Ok(opened) = open(name(&file), &bytes[..cut.index(bytes.len())], ReadOptions::default()) {
            prop_assert!(file.samples().starts_with(&all_samples(&opened).unwrap()), "{:?}", opened.layout());
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_lies_within_its_bytes(
        file in any_file(),
        damage in prop::collection::vec((3200..3840_usize, any::<u8>()), 1..60),
        allow_cut_short: bool,
    ) {
        let mut bytes = file.bytes();
        let length = bytes.len();
        damage.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
        if let Ok(opened) = open(name(&file), &bytes, ReadOptions { format: None, allow_cut_short }) {
            let layout = opened.layout();
            prop_assert!(layout.traces > 0 && layout.trace_offset(layout.traces) <= length as u64);
        }
    }

    #[test]
    fn ibm_floats_round_trip_to_their_precision(value in prop::num::f32::NORMAL) {
        let (mut bytes, mut back) = ([0; 4], [0.0]);
        SampleFormat::Ibm.encode(ByteOrder::Big, value.into(), &mut bytes);
        SampleFormat::Ibm.decode_f64(ByteOrder::Big, &bytes, &mut back);
        prop_assert!((back[0] / f64::from(value) - 1.0).abs() <= 2_f64.powi(-21));
    }

    #[test]
    fn a_damaged_array_header_is_refused_or_matches_the_data(at: Index, byte: u8, is_rsf: bool) {
        let mut bytes = match is_rsf {
            true => [b"n1=3 n2=2 d1=1 in=stdin\n\x0c\x0c\x04", &[0; 24][..]].concat(),
            false => npy("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }", [0; 24]),
        };
        let header_bytes = (bytes.len() - 24).min(70);
        bytes[at.index(header_bytes)] = byte;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let open = if is_rsf { ArrayFile::open_rsf } else { ArrayFile::open_npy };
        if let Ok(array) = open(file.path()) {
            prop_assert_eq!(array.count() * array.format.bytes(), 24);
            prop_assert!(array.read(&mut vec![0.0; array.count()]).is_ok());
        }
    }
}
