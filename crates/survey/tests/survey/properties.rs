use crate::cubes::{cube, rectangle, velocity_at, world_m};
use crate::fixture::Segy;
use crate::indexing::numbers;
use crate::{Folder, plain_line, read_back, shots};
use echolith_formats::Field;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

prop_compose! {
    /// A trace, a byte position and a value for it.
    fn damage()(trace in 0..12_usize, byte in 1..=220_usize, value: i32, is_small: bool) -> (usize, usize, i64) {
        (trace, byte, i64::from(if is_small { value % 300 } else { value }))
    }
}

fn damaged(mut file: Segy, damage: Vec<(usize, usize, i64)>) -> Vec<u8> {
    for (trace, byte, value) in damage {
        file.traces[trace].header.set(byte, 4, value);
    }
    file.bytes()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1975),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_order_and_split_of_traces_gives_the_same_shots(
        order in Just((0..24).collect::<Vec<usize>>()).prop_shuffle(),
        files in 1..5_usize,
    ) {
        let (clean, folder) = (shots(4, 6), Folder::new());
        for (number, part) in order.chunks(24 / files).enumerate() {
            let traces = part.iter().map(|&trace| clean.traces[trace].clone()).collect();
            folder.write(&format!("{number}.SGY"), Segy { traces, ..clean.clone() }.bytes());
        }
        let mut found = numbers(&folder.survey(&plain_line(), "").unwrap().0);
        found.iter_mut().for_each(|shot| shot.sort());
        found.sort();
        prop_assert_eq!(found, (0..4).map(|s| (6 * s + 1..6 * s + 7).collect()).collect::<Vec<Vec<_>>>());
    }

    #[test]
    fn any_cube_is_placed_and_overlaid(
        azimuth_deg in 0.0..360.0,
        (ni, nj) in (2..9_i64, 1..9_i64),
        (is_mirrored, by_crossline, backwards) in any::<(bool, bool, bool)>(),
    ) {
        let handedness = if is_mirrored { -1.0 } else { 1.0 };
        let mut cells = rectangle(ni, nj);
        cells.sort_by_key(|&[i, j]| if by_crossline { [j, i] } else { [i, j] });
        if backwards {
            cells.reverse();
        }
        let folder = Folder::new();
        folder.write("v.sgy", cube(&cells, azimuth_deg, handedness).bytes());
        let (model, _) = folder.model("v.sgy", "").unwrap();
        for [i, j] in cells {
            let found = velocity_at(&model, world_m([i, j], azimuth_deg, handedness));
            prop_assert_eq!(found, (1500 + 50 * i + j) as f32);
        }
        model.write_volume(&folder.path("out.sgy"), &model.velocity, &[]).unwrap();
        let fields = [Field::INLINE, Field::CROSSLINE, Field::CDP_X, Field::CDP_Y];
        prop_assert_eq!(read_back(&folder.path("out.sgy"), fields), read_back(&folder.path("v.sgy"), fields));
    }

    #[test]
    fn damaged_shots_are_refused_or_lie_in_the_model(damage in prop::collection::vec(damage(), 1..40)) {
        let folder = Folder::new();
        if let Ok((survey, _)) = folder.write("a.sgy", damaged(shots(3, 4), damage)).survey(&plain_line(), "") {
            for shot in 0..survey.shot_count() {
                let gather = survey.gather(shot).unwrap();
                for [x, y, z] in gather.receivers_m.into_iter().chain([gather.source_m]) {
                    prop_assert!((0.0..=2000.0).contains(&x) && y == 0.0 && (0.0..=500.0).contains(&z));
                }
            }
        }
    }

    #[test]
    fn a_damaged_cube_is_refused_or_whole(damage in prop::collection::vec(damage(), 1..8), is_line: bool) {
        let cells = if is_line { rectangle(12, 1) } else { rectangle(3, 4) };
        let bytes = damaged(cube(&cells, 30.0, 1.0), damage);
        if let Ok((model, _)) = Folder::new().write("v.sgy", bytes).model("v.sgy", "") {
            prop_assert_eq!(model.velocity.values.len(), model.velocity.grid.cells());
            prop_assert!(model.velocity.values.iter().all(|v| (1500.0..2100.0).contains(v)));
        }
    }
}
