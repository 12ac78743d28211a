//! What a shot does with less and less memory.

use crate::{cpu, gpu, storing};
use echolith_cuda::{Cuda, Options};
use echolith_wave::conformance::{Case, Setup};
use echolith_wave::equation::{ACOUSTIC, ALL};
use echolith_wave::{Propagator, Storage};
use std::path::Path;

fn within(memory_bytes: u64, spill_bytes: u64, scratch: &Path) -> Propagator {
    let options = echolith_wave::Options { scratch: scratch.into(), ..Default::default() };
    Propagator::new(
        Box::new(gpu(Options { memory_bytes, spill_bytes, ..Options::default() })),
        options,
    )
}

fn needed(case: &Case, storage: Storage) -> u64 {
    Cuda::needs(case.shot.size()).imaging_bytes(storage)
}

#[test]
fn the_fastest_storage_that_fits_is_taken_and_too_little_memory_is_refused() {
    let case = Setup::new(ALL[ALL.len() - 1], [90, 1, 88], false, 60).case();
    let (expected, scratch) = (case.run(&mut cpu(None)).unwrap(), std::env::temp_dir());
    let [most, least] = [Storage::Memory, Storage::Disk].map(|storage| needed(&case, storage));
    for (memory_bytes, storage) in
        [(most, Storage::Memory), (most / 2, Storage::Compressed), (least, Storage::Disk)]
    {
        let mut gpu = within(memory_bytes, 0, &scratch);
        assert_eq!(case.storage(&mut gpu).unwrap(), storage);
        assert!(case.run(&mut gpu).unwrap().error_against(&expected) < 5e-3, "{storage:?}");
    }
    let refusal = case.storage(&mut within(least - 1, 0, &scratch)).unwrap_err().to_string();
    assert!(refusal.contains("MB of GPU memory"), "{refusal}");
}

#[test]
fn the_boundary_is_saved_when_compressed_snapshots_would_not_fit() {
    // Snapshots at every level outweigh a second wavefield and its boundary.
    let case =
        Setup { snapshot_every: 1, ..Setup::new(&ACOUSTIC, [300, 1, 300], false, 160) }.case();
    let mut gpu = within(needed(&case, Storage::Boundary), 0, &std::env::temp_dir());
    assert_eq!(case.storage(&mut gpu).unwrap(), Storage::Boundary);
}

#[test]
fn snapshots_spill_to_the_host_and_then_to_disk_without_changing_the_image() {
    let (case, scratch) =
        (Setup::new(&ACOUSTIC, [90, 1, 88], false, 60).case(), tempfile::tempdir().unwrap());
    let expected = case.run(&mut storing(Some(Storage::Compressed))).unwrap();
    for (spill_bytes, storage) in
        [(0, Storage::Disk), (60_000, Storage::Disk), (1 << 20, Storage::Compressed)]
    {
        let mut gpu = within(needed(&case, Storage::Disk) + 20_000, spill_bytes, scratch.path());
        assert_eq!(case.storage(&mut gpu).unwrap(), storage, "{spill_bytes}");
        assert_eq!(case.run(&mut gpu).unwrap().error_against(&expected), 0.0);
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    let mut astray = within(needed(&case, Storage::Disk), 0, &scratch.path().join("missing"));
    assert!(case.storage(&mut astray).unwrap_err().to_string().contains("missing"));
}
