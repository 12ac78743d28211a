//! Times the bare kernel, with no cell skipped.

use crate::error::bad_input;
use crate::observer::Observer;
use crate::resources::{GpuClaim, HostShare, Resources, Share, tuning_folder};
use crate::units::{bytes, float_bytes};
use anyhow::{Context, Result, anyhow};
use echolith_cuda::Cuda;
use echolith_grid::Grid;
use echolith_wave::conformance;
use echolith_wave::cpu::{Cpu, Instructions};
use echolith_wave::{Backend, Equation, Layers, Options, Propagator, Size, equation};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::Arc;

/// A host's rate is that of a cube of about this many cells for each thread, which no cache holds; and
/// at most this side, which a GPU gets.
const CELLS_PER_THREAD: f64 = 4e6;
const LONGEST_SIDE: usize = 400;
const BYTES_PER_CELL: f64 = 20.0;
const KERNEL_S: f64 = 0.25;

pub struct KernelBenchmark {
    propagator: Propagator,
    pool: ThreadPool,
    limit_bytes: u64,
    gpu: Option<Cuda>,
}

impl KernelBenchmark {
    /// On the device that a job would take; a CPU uses these `instructions`.
    pub fn open(
        resources: Resources,
        host: HostShare,
        instructions: Instructions,
        observer: Arc<dyn Observer>,
    ) -> Result<Self> {
        let share = Share { host, ..Share::alone(resources, observer) };
        let gpu = GpuClaim::new(&share)?.map(|claim| claim.open()).transpose()?;
        let backend: Box<dyn Backend> = match &gpu {
            Some(gpu) => Box::new(gpu.clone()),
            None => Box::new(Cpu::new(instructions)),
        };
        Ok(Self {
            propagator: Propagator::new(backend, Options::default()),
            pool: ThreadPoolBuilder::new().num_threads(share.threads()).build()?,
            limit_bytes: resources.limit_bytes(host)?,
            gpu,
        })
    }

    pub fn describe(&self) -> String {
        self.propagator.describe()
    }

    /// The seconds that so many `steps` take in a random medium.
    pub fn time(
        &mut self,
        equation: &'static Equation,
        shape: [usize; 3],
        steps: usize,
    ) -> Result<f64> {
        let grid = Grid { origin_m: [0.0; 3], spacing_m: [1.0; 3], shape };
        let size = Size {
            equation,
            grid,
            layers: Layers::usual(false).with_margins(equation.has_margins),
            sources: 0,
            receivers: 0,
            levels: 1,
            snapshot_every: 1,
            column_pairs: 0,
        };
        if let Some(&axis) = grid.axes().iter().find(|&&a| shape[a] < size.layers.fewest_cells(a)) {
            let (name, fewest) = (equation.name, size.layers.fewest_cells(axis));
            return Err(bad_input(anyhow!(
                "the layers of {name} need {fewest} cells, not {}",
                shape[axis]
            )));
        }
        let volumes = size.medium_volumes();
        let needed_bytes =
            Cpu::needs(&size).modelling_bytes() + float_bytes(volumes * grid.cells());
        if needed_bytes > self.limit_bytes {
            let [needed, limit] = [needed_bytes, self.limit_bytes].map(|it| bytes(it as f64));
            return Err(bad_input(anyhow!(
                "this shape needs {needed} of memory, and there are {limit}"
            )));
        }
        if let Some(gpu) = &mut self.gpu {
            self.pool.install(|| gpu.tune(&size, tuning_folder().as_deref()))?;
            self.propagator = Propagator::new(Box::new(gpu.clone()), Options::default());
        }
        let setup = conformance::Setup {
            layers: size.layers,
            ..conformance::Setup::new(equation, shape, false, 1)
        };
        let time = || self.propagator.time_steps(setup.medium()?, steps);
        Ok(self.pool.install(time)?.as_secs_f64())
    }
}

/// The GPU that this process would compute with, if any, and the rate of the acoustic kernel.
pub fn kernel_gpts_per_s(
    resources: Resources,
    host: HostShare,
    observer: Arc<dyn Observer>,
) -> Result<(Option<String>, f64)> {
    let mut kernel = KernelBenchmark::open(resources, host, Instructions::fastest(), observer)?;
    let cells = if kernel.gpu.is_some() {
        f64::MAX
    } else {
        CELLS_PER_THREAD * resources.threads(host) as f64
    };
    let cells = cells.min(kernel.limit_bytes as f64 / BYTES_PER_CELL);
    let (side, mut steps) =
        ((cells.cbrt() as usize).clamp(64, LONGEST_SIDE).next_multiple_of(16), 12);
    // The side already keeps to the limit, as far as any can.
    kernel.limit_bytes = u64::MAX;
    loop {
        let seconds =
            kernel.time(&equation::ACOUSTIC, [side; 3], steps).context("cannot time the kernel")?;
        if seconds >= KERNEL_S {
            let gpts_per_s = side.pow(3) as f64 * steps as f64 / seconds / 1e9;
            return Ok((kernel.gpu.is_some().then(|| kernel.describe()), gpts_per_s));
        }
        steps *= (1.2 * KERNEL_S / seconds).clamp(2.0, 64.0) as usize;
    }
}
