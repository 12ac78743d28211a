//! The check of a GPU against the CPU, before it is trusted with a job.

use super::shot::CudaShot;
use super::{Cuda, Options};
use crate::Error;
use echolith_wave::conformance::{Case, Outcome};
use echolith_wave::cpu::Cpu;
use echolith_wave::{Device, Propagator, Storage};

impl Cuda {
    /// Models and migrates a tiny shot with the kernels of such a job, in each storage that it may
    /// use, and compares the results with the CPU's.
    pub fn check(&mut self, is_3d: bool, free_surface: bool) -> Result<(), Error> {
        // More than one tile along every axis, and none of them whole.
        let case = Case::new(if is_3d { [38, 39, 67] } else { [53, 1, 71] }, free_surface, 12);
        let expected = case.run(&mut Cpu::default())?;
        let recorded = self.open(&case.shot)?.record(&case.source_traces)?;
        let storages = match self.options.storage {
            Some(forced) => vec![forced],
            None => vec![Storage::Memory, Storage::Compressed, Storage::Boundary],
        };
        for storage in storages {
            let options = Options { storage: Some(storage), ..self.options.clone() };
            let mut shot = CudaShot::new(&self.gpu, &options, &case.shot);
            shot.keep(&case.source_traces)?;
            let sums = shot.correlate(&case.receiver_traces, true)?;
            let illumination = sums.illumination.expect("it was asked for");
            let outcome = Outcome { recorded: recorded.clone(), image: sums.image, illumination };
            let error = outcome.error_against(&expected);
            let tolerance = if storage == Storage::Memory { 1e-4 } else { 5e-3 };
            if error.is_nan() || error > tolerance {
                let how = format!("the source wavefield {}", storage.describe());
                return Err(Error::Mismatch { error, how });
            }
        }
        Ok(())
    }
}
