//! Tiles and checkpoints.

use echolith_farm::checkpoint::{self, Error, Fingerprint};
use echolith_farm::{Portable, Sum, TaskSet, Tiles};
use echolith_grid::Window;
use fastrand::Rng;

pub fn random_patch(seed: u64, shape: [usize; 3]) -> (Window, Vec<f32>) {
    let mut random = Rng::with_seed(seed);
    let window = shape.map(|length| {
        let start = random.usize(..length);
        start..random.usize(start + 1..=length)
    });
    let cells = window.iter().map(ExactSizeIterator::len).product();
    (window, (0..cells).map(|_| random.f32() - 0.4).collect())
}

/// The sum of seeded patches, with no tiles.
pub fn plain_sum(seeds: impl Iterator<Item = u64>, shape: [usize; 3]) -> Vec<f64> {
    let mut total = vec![0.0; shape.iter().product()];
    for ([xs, ys, zs], values) in seeds.map(|seed| random_patch(seed, shape)) {
        let mut values = values.into_iter();
        for (x, y) in xs.flat_map(|x| ys.clone().map(move |y| (x, y))) {
            let column = &mut total[(x * shape[1] + y) * shape[2]..][zs.clone()];
            column.iter_mut().for_each(|cell| *cell += f64::from(values.next().unwrap()));
        }
    }
    total
}

pub fn channel(tiles: &Tiles, shape: [usize; 3], index: usize) -> Vec<f32> {
    tiles.clone().into_channels(shape, index + 1).remove(index)
}

pub fn relative_error(found: &[f32], expected: &[f64]) -> f64 {
    let error: f64 = found.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}

#[test]
fn patches_sum_alike_through_tiles_pieces_and_bytes() {
    for shape in [[1, 1, 1], [150, 1, 67], [64, 1, 128], [41, 70, 33]] {
        let mut total = Tiles::default();
        for (window, values) in (0..40).map(|seed| random_patch(seed, shape)) {
            let doubled: Vec<f32> = values.iter().map(|value| 2.0 * value).collect();
            total.add(Tiles::from_patch(shape, &window, &[&doubled, &values]));
        }
        let mut copy = Tiles::default();
        for index in 0..5 {
            let mut bytes = Vec::new();
            total.piece(index, 5).encode(None, &mut bytes).unwrap();
            copy.add(Tiles::decode(&bytes).unwrap());
        }
        assert_eq!(channel(&copy, shape, 0), channel(&total, shape, 0));
        assert!(relative_error(&channel(&copy, shape, 1), &plain_sum(0..40, shape)) < 2e-7);
    }
}

#[test]
fn two_hundred_thousand_equal_terms_do_not_drift() {
    let mut total = Tiles::default();
    (0..200_000).for_each(|_| total.add(Tiles::from_patch([1; 3], &[0..1, 0..1, 0..1], &[&[0.1]])));
    assert!((channel(&total, [1; 3], 0)[0] / 20_000.0 - 1.0).abs() < 1e-6);
}

const SHAPE: [usize; 3] = [70, 1, 3];

fn sample() -> (Fingerprint, TaskSet, Tiles) {
    let fingerprint = Fingerprint::from([("velocity".into(), 7), ("shots".into(), u64::MAX)]);
    let values: Vec<f32> = (0..12).map(|index| 0.3 * index as f32 - 1.0).collect();
    let tiles = Tiles::from_patch(SHAPE, &[61..67, 0..1, 1..3], &[&values]);
    (fingerprint, TaskSet::from_iter([0, 5, 1000]), tiles)
}

#[test]
fn a_checkpoint_comes_back_unless_inputs_changed_or_it_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (mut fingerprint, done, tiles) = sample();
    assert!(checkpoint::load::<Tiles>(&path, &fingerprint).unwrap().is_none());
    checkpoint::save(&path, &fingerprint, &done, &tiles, 2).unwrap();
    let (found, sum) = checkpoint::load::<Tiles>(&path, &fingerprint).unwrap().unwrap();
    assert_eq!((found, channel(&sum, SHAPE, 0)), (done, channel(&tiles, SHAPE, 0)));

    let whole = std::fs::read(&path).unwrap();
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 0x40;
        for damaged in [&flipped, &whole[..position]] {
            std::fs::write(&path, damaged).unwrap();
            assert!(checkpoint::load::<Tiles>(&path, &fingerprint).is_err(), "at {position}");
        }
    }

    std::fs::write(&path, whole).unwrap();
    fingerprint.insert("velocity".into(), 8);
    let refusal = checkpoint::load::<Tiles>(&path, &fingerprint).err();
    assert!(matches!(refusal, Some(Error::Changed(names)) if names == ["velocity"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_the_previous_checkpoint_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (fingerprint, done, tiles) = sample();
    checkpoint::save(&path, &fingerprint, &done, &tiles, 1).unwrap();
    std::os::unix::fs::symlink("/dev/full", path.with_extension("tmp")).unwrap();
    let error = checkpoint::save(&path, &fingerprint, &TaskSet::default(), &tiles, 1).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    assert_eq!(checkpoint::load::<Tiles>(&path, &fingerprint).unwrap().unwrap().0, done);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_stored_checkpoint_of_version_1_still_loads() {
    let (fingerprint, done, tiles) = sample();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/checkpoint-v1");
    let (found, sum) = checkpoint::load::<Tiles>(path.as_ref(), &fingerprint).unwrap().unwrap();
    assert_eq!((found, channel(&sum, SHAPE, 0)), (done, channel(&tiles, SHAPE, 0)));
}

#[test]
fn lossy_packing_keeps_every_weight_however_small() {
    let shape = [64, 1, 64];
    let weights: Vec<f32> = (0..4096).map(|i| (i / 64) as f32 * 0.5_f32.powi(i % 64)).collect();
    let tiles = Tiles::from_patch(shape, &[0..64, 0..1, 0..64], &[&weights, &weights]);
    let mut bytes = Vec::new();
    tiles.encode(Some(40.0), &mut bytes).unwrap();
    let found = channel(&Tiles::decode(&bytes).unwrap(), shape, 1);
    assert!(found.iter().zip(&weights).all(|(a, b)| (a - b).abs() <= 0.01 * b));
    assert!(bytes.len() < 2 * 4 * 4096 / 3, "{}", bytes.len());
}
