//! The check of a GPU against the CPU, before it is trusted with a job.

use super::backend::Cuda;
use crate::Error;
use echolith_grid::relative_error;
use echolith_wave::conformance::Setup;
use echolith_wave::cpu::Cpu;
use echolith_wave::{Options, Propagator, Size, Storage};

impl Cuda {
    /// Models, scatters and migrates a tiny shot with the kernels that shots like `size` use, in
    /// each storage that `options` allow, and compares the results with the CPU's.
    pub fn check(&self, size: &Size, options: &Options) -> Result<(), Error> {
        // More than one tile along every axis, and none of them whole.
        let shape = if size.grid.is_3d() { [38, 39, 67] } else { [53, 1, 71] };
        let case = Setup::new(size.equation, shape, size.layers.free_surface(), 12).case();
        let mut cpu = Propagator::new(Box::new(Cpu::default()), Options::default());
        let gpu = |storage| {
            let options = Options { storage, memory_bytes: u64::MAX, ..options.clone() };
            Propagator::new(Box::new(self.clone()), options)
        };
        let within = |error: f64, tolerance, how| {
            if error <= tolerance { Ok(()) } else { Err(Error::Mismatch { error, how }) }
        };
        let (found, expected) = (case.born(&mut gpu(None))?.0, case.born(&mut cpu)?.0);
        within(relative_error(&found.values, &expected.values), 1e-4, "a scattered wave".into())?;
        let (expected, unforced) = (case.run(&mut cpu)?, Storage::ALL[..3].to_vec());
        for storage in options.storage.map_or(unforced, |forced| vec![forced]) {
            let error = case.run(&mut gpu(Some(storage)))?.error_against(&expected);
            let tolerance = if storage == Storage::Memory { 1e-4 } else { 5e-3 };
            within(error, tolerance, format!("the source wavefield {}", storage.describe()))?;
        }
        Ok(())
    }
}
