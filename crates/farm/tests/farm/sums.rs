//! Stacks and checkpoints.

use echolith_farm::checkpoint::{self, Error, Fingerprint};
use echolith_farm::{Array, Portable, Stack, Sum, TaskSet};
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

/// The sum of seeded patches, with no stack.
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

pub fn stack_of(array: Array, window: &Window, values: &[f32]) -> Stack {
    let mut stack = Stack::default();
    stack.add_patch(array, window, values);
    stack
}

pub fn relative_error(found: &[f32], expected: &[f64]) -> f64 {
    let error: f64 = found.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}

#[test]
fn patches_sum_alike_through_tiles_pieces_and_bytes() {
    for shape in [[1, 1, 1], [150, 1, 67], [64, 1, 128], [41, 70, 33]] {
        let arrays = [Array::new("image", shape), Array::weight("fold", [9, 1, 200])];
        let mut total = Stack::default();
        for (seed, array) in (0..40).flat_map(|seed| arrays.map(|array| (seed, array))) {
            let (window, values) = random_patch(seed, array.shape);
            total.add(stack_of(array, &window, &values));
            total.add_scalar(array.name, 0.1);
        }
        let mut copy = Stack::default();
        for index in 0..5 {
            let mut bytes = Vec::new();
            total.piece(index, 5).encode(None, &mut bytes).unwrap();
            copy.add(Stack::decode(&bytes).unwrap());
        }
        assert_eq!(copy.scalars, total.scalars);
        for array in arrays {
            let values = copy.take(array);
            assert_eq!(values, total.take(array));
            assert!(relative_error(&values, &plain_sum(0..40, array.shape)) < 2e-7);
        }
    }
}

#[test]
fn two_hundred_thousand_equal_terms_do_not_drift() {
    let (mut total, array) = (Stack::default(), Array::new("image", [1; 3]));
    (0..200_000).for_each(|_| total.add_patch(array, &[0..1, 0..1, 0..1], &[0.1]));
    assert!((total.take(array)[0] / 20_000.0 - 1.0).abs() < 1e-6);
}

const IMAGE: Array = Array { name: "image", shape: [70, 1, 3], is_weight: false };

fn sample() -> (Fingerprint, TaskSet, Stack) {
    let fingerprint = Fingerprint::from([("velocity".into(), 7), ("shots".into(), u64::MAX)]);
    let values: Vec<f32> = (0..12).map(|index| 0.3 * index as f32 - 1.0).collect();
    let stack = stack_of(IMAGE, &[61..67, 0..1, 1..3], &values);
    (fingerprint, TaskSet::from_iter([0, 5, 1000]), stack)
}

#[test]
fn a_checkpoint_comes_back_unless_inputs_changed_or_it_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (mut fingerprint, done, stack) = sample();
    assert!(checkpoint::load::<Stack>(&path, &fingerprint).unwrap().is_none());
    checkpoint::save(&path, &fingerprint, &done, &stack, 2).unwrap();
    let (found, mut sum) = checkpoint::load::<Stack>(&path, &fingerprint).unwrap().unwrap();
    assert_eq!((found, sum.take(IMAGE)), (done, stack.clone().take(IMAGE)));

    let whole = std::fs::read(&path).unwrap();
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 0x40;
        for damaged in [&flipped, &whole[..position]] {
            std::fs::write(&path, damaged).unwrap();
            assert!(checkpoint::load::<Stack>(&path, &fingerprint).is_err(), "at {position}");
        }
    }

    std::fs::write(&path, whole).unwrap();
    fingerprint.insert("velocity".into(), 8);
    let refusal = checkpoint::load::<Stack>(&path, &fingerprint).err();
    assert!(matches!(refusal, Some(Error::Changed(names)) if names == ["velocity"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_the_previous_checkpoint_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    let (fingerprint, done, stack) = sample();
    checkpoint::save(&path, &fingerprint, &done, &stack, 1).unwrap();
    std::os::unix::fs::symlink("/dev/full", path.with_extension("tmp")).unwrap();
    let error = checkpoint::save(&path, &fingerprint, &TaskSet::default(), &stack, 1).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    assert_eq!(checkpoint::load::<Stack>(&path, &fingerprint).unwrap().unwrap().0, done);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn stored_checkpoints_of_each_version_still_load() {
    for (version, name) in [(1, "0"), (2, "image")] {
        let (fingerprint, done, mut stack) = sample();
        let path = format!("{}/tests/samples/checkpoint-v{version}", env!("CARGO_MANIFEST_DIR"));
        let (found, mut sum) =
            checkpoint::load::<Stack>(path.as_ref(), &fingerprint).unwrap().unwrap();
        assert_eq!(sum.has_only(&[IMAGE]), version > 1);
        assert_eq!((found, sum.take(Array { name, ..IMAGE })), (done, stack.take(IMAGE)));
    }
}

#[test]
fn lossy_packing_keeps_every_weight_however_small() {
    let array = Array::weight("fold", [64, 1, 64]);
    let weights: Vec<f32> = (0..4096).map(|i| (i / 64) as f32 * 0.5_f32.powi(i % 64)).collect();
    let mut stack = stack_of(array, &[0..64, 0..1, 0..64], &weights);
    stack.add_patch(Array::new("image", array.shape), &[0..64, 0..1, 0..64], &weights);
    let mut bytes = Vec::new();
    stack.encode(Some(40.0), &mut bytes).unwrap();
    let found = Stack::decode(&bytes).unwrap().take(array);
    assert!(found.iter().zip(&weights).all(|(a, b)| (a - b).abs() <= 0.01 * b));
    assert!(bytes.len() < 2 * 4 * 4096 / 3, "{}", bytes.len());
}
