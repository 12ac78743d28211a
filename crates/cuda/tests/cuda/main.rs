//! The CUDA back end through the stand-in for the driver, or on a real GPU if
//! `ECHOLITH_TEST_GPU` is set.

mod on_device;
#[path = "../stand_in/mod.rs"]
mod stand_in;

use echolith_cuda::{Cuda, Options};
use echolith_wave::cpu::{Cpu, Instructions};
use echolith_wave::{ActiveRegion, Propagator, Storage};
use libloading::Library;
use std::sync::LazyLock;

/// None on a real GPU. The loader takes a library that is already loaded for any of its name.
static STAND_IN: LazyLock<Option<[Library; 2]>> = LazyLock::new(|| {
    // SAFETY: the stand-in's libraries do nothing when they are loaded.
    #[allow(unsafe_code)]
    let load = |name| unsafe { Library::new(stand_in::folder().join(name)) }.unwrap();
    std::env::var_os("ECHOLITH_TEST_GPU").is_none().then(|| stand_in::LIBRARIES.map(load))
});

/// A propagator on a GPU with default options, and this storage if one is given.
fn storing(storage: Option<Storage>) -> Propagator {
    let options = echolith_wave::Options { storage, ..Default::default() };
    Propagator::new(Box::new(gpu(Options::default())), options)
}

/// A CPU that skips the very cells that a GPU does. Longer vectors than a span's step compute more.
fn cpu(storage: Option<Storage>) -> Propagator {
    let options = echolith_wave::Options { storage, ..Default::default() };
    let mut sets = Instructions::available().into_iter();
    let narrow = sets.find(|it| it.lanes() <= ActiveRegion::SPAN_STEP).unwrap();
    Propagator::new(Box::new(Cpu::new(narrow)), options)
}

fn gpu(options: Options) -> Cuda {
    LazyLock::force(&STAND_IN);
    Cuda::new(options).unwrap_or_else(|error| panic!("{error}"))
}
