//! Shares a process's cores and memory among batches of traces and the tables that they need.

use super::{Design, StackLayout};
use crate::compute::{Claim, Flags, LIBRARY_BYTES, MPI_BYTES, PROGRAM_BYTES, Tenancy};
use crate::failure::bad_input;
use crate::inputs::Inputs;
use crate::run::Batches;
use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use echolith_cuda::Kirchhoff;
use echolith_farm::Tiles;
use echolith_kirchhoff::{Cpu, Operator, Summation};
use echolith_survey::ShotSummary;
use rayon::{ThreadPool, ThreadPoolBuilder};

const FLOAT: u64 = size_of::<f32>() as u64;
/// What is kept about a trace besides its samples.
const BYTES_PER_TRACE: u64 = 400;
/// A batch with a larger image than this has tiles enough for several threads.
const LARGEST_IMAGE_FOR_ONE_CORE: u64 = 16_000_000;

pub struct Allotment {
    pub lanes: usize,
    pub threads_per_lane: usize,
    /// The most that are held at once.
    pub tables: usize,
    /// The most that the process will hold.
    pub memory_bytes: u64,
    gpu: Option<Claim>,
}

/// Migrates one batch at a time.
pub struct Lane {
    pub pool: ThreadPool,
    pub summation: Box<dyn Summation>,
}

/// The bytes of the largest batch's traces, and of the largest image of a batch.
fn largest(operator: &Operator, batches: &Batches, shots: &[ShotSummary]) -> [u64; 2] {
    let sizes = batches.iter().map(|batch| {
        let (mut bytes, mut low_m, mut high_m) = (0, [f64::MAX; 3], [f64::MIN; 3]);
        for shot in batch.iter().map(|&shot| &shots[shot]) {
            bytes += shot.traces as u64 * (FLOAT * shot.samples as u64 + BYTES_PER_TRACE);
            low_m = [0, 1, 2].map(|axis| low_m[axis].min(shot.low_m[axis]));
            high_m = [0, 1, 2].map(|axis| high_m[axis].max(shot.high_m[axis]));
        }
        let part =
            operator.window(low_m, high_m).map(|window| operator.settings().image.part(&window));
        [bytes, FLOAT * part.map_or(0, |part| part.cells()) as u64]
    });
    sizes.fold([0; 2], |most, size| [most[0].max(size[0]), most[1].max(size[1])])
}

impl Allotment {
    /// For one of `ranks` processes. Refuses, as bad input, if not even one batch fits.
    pub fn new(
        flags: &Flags,
        tenancy: Tenancy,
        ranks: usize,
        inputs: &Inputs,
        design: &Design,
        operator: &Operator,
        batches: &Batches,
    ) -> Result<Self> {
        let (threads, budget_bytes) = (flags.threads(tenancy), flags.memory_bytes(tenancy));
        let gpu = Claim::new(flags.device, tenancy)?;
        let (mut needs, shape) = (operator.needs(), StackLayout::new(design).shape);
        needs.most_tables = operator.tables_around(
            inputs.survey.summaries().iter().flat_map(|shot| [shot.low_m, shot.high_m]),
        );
        let [trace_bytes, image_bytes] = largest(operator, batches, inputs.survey.summaries());
        let gather_bytes =
            FLOAT * (shape.iter().product::<usize>() - design.settings.image.cells()) as u64;
        let stack_bytes = Tiles::most_bytes(shape, 1, batches.count()) as u64;
        // Converting the velocity for a time migration, and sending it to other ranks, copy it.
        let model_bytes = FLOAT * inputs.model.velocity.values.len() as u64;
        let mut shared_bytes = PROGRAM_BYTES + 2 * model_bytes + needs.velocity_bytes as u64;
        shared_bytes += stack_bytes + FLOAT * shape.iter().product::<usize>() as u64;
        shared_bytes += if gpu.is_some() { LIBRARY_BYTES } else { 0 };
        if ranks > 1 {
            shared_bytes += MPI_BYTES + stack_bytes + trace_bytes;
        }
        // An image is held as tiles, then whole, then as the farm's tiles, which are coarser.
        let lane_bytes = trace_bytes + 3 * (image_bytes + gather_bytes) + needs.chunk_bytes as u64;
        let bytes = |lanes: usize, tables: usize| {
            let solving = (threads.min(tables) * needs.solver_bytes) as u64;
            shared_bytes + lanes as u64 * lane_bytes + solving + (tables * needs.table_bytes) as u64
        };
        let fewest = |lanes: usize| (lanes * needs.fewest_tables).min(needs.most_tables);
        if bytes(1, fewest(1)) > budget_bytes {
            return Err(bad_input(anyhow!(
                "a batch of traces needs {} of memory, and this process may use {}; a smaller \
                 propagation.aperture_m, a coarser output.spacing or kirchhoff.table_spacing_m, or \
                 fewer threads need less",
                ByteSize(bytes(1, fewest(1)).next_multiple_of(100_000)).display().si(),
                ByteSize(budget_bytes).display().si(),
            )));
        }
        // A batch for each core needs no waiting between threads, but it must not starve the cache.
        let suits = |&lanes: &usize| {
            gpu.is_none()
                && threads.is_multiple_of(lanes)
                && image_bytes <= LARGEST_IMAGE_FOR_ONE_CORE * (threads / lanes) as u64
                && bytes(lanes, fewest(8 * lanes)) <= budget_bytes
        };
        let lanes = (2..=threads.min(batches.count().div_ceil(ranks))).rfind(suits).unwrap_or(1);
        let spare_bytes = budget_bytes.saturating_sub(bytes(lanes, fewest(lanes).max(threads)));
        let more = spare_bytes.checked_div(needs.table_bytes as u64).unwrap_or(0);
        let tables = (fewest(lanes) + more as usize).min(needs.most_tables);
        Ok(Self {
            lanes,
            threads_per_lane: threads / lanes,
            tables,
            memory_bytes: bytes(lanes, tables),
            gpu,
        })
    }

    pub fn uses_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// Also holds the operator to its share, and checks a GPU against the CPU.
    pub fn open_lanes(mut self, operator: &mut Operator) -> Result<Vec<Lane>> {
        if self.tables < operator.needs().most_tables {
            operator.limit_tables(self.tables, self.lanes);
        }
        let open = |_| {
            let pool = ThreadPoolBuilder::new().num_threads(self.threads_per_lane).build()?;
            let Some(claim) = self.gpu.take() else {
                return Ok(Lane { pool, summation: Box::new(Cpu::fastest()) });
            };
            let mut gpu = Kirchhoff::new(claim.open()?);
            gpu.check(operator.settings()).with_context(|| {
                format!("{} failed its check; --device cpu does without it", gpu.describe())
            })?;
            Ok(Lane { pool, summation: Box::new(gpu) })
        };
        (0..self.lanes).map(open).collect()
    }

    pub fn describe(&self) -> String {
        let tables =
            (self.tables > 0).then(|| format!(", with up to {} traveltime tables", self.tables));
        format!(
            "{} batch(es) of traces at a time on {} thread(s) each{}",
            self.lanes,
            self.threads_per_lane,
            tables.unwrap_or_default(),
        )
    }
}
