//! Divides a rank's cores and memory among batches of traces and the traveltime tables that they need.

use super::settings::KirchhoffSettings;
use crate::batches::Batches;
use crate::details::{Details, Sampling, steps};
use crate::resources::{Budget, GPU_LIBRARY_BYTES, GpuClaim, ResourcePlan, Share};
use crate::setup::Setup;
use crate::solver::{Solver, Timing, TimingTrial};
use crate::units::{bytes, float_bytes};
use crate::workload::{MethodNeeds, Workload};
use anyhow::{Context, Result};
use echolith_grid::Point;
use echolith_imaging::gain_bytes;
use echolith_kirchhoff::{Cpu, Operator, Summation};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// What is kept about a trace besides its gather.
const BYTES_PER_TRACE: u64 = 400;
/// A batch with a larger image than this has tiles enough for several threads.
const LARGEST_IMAGE_FOR_ONE_CORE: u64 = 16_000_000;
/// With fewer tables than a batch needs, each batch solves the rest again, which can take many times
/// longer than summing. So a job needs room for them all, unless they take more than this.
const MOST_TABLE_BYTES_DEMANDED: u64 = 256_000_000;

pub struct KirchhoffSolver {
    operator: Arc<Operator>,
    batches: usize,
    /// The most that a batch holds, and the part of that which is its image.
    batch_bytes: u64,
    image_bytes: u64,
    /// The tables that serve all stations, those that serve the widest batch, and those that are kept.
    all_tables: usize,
    batch_tables: usize,
    tables: usize,
    gpu: Option<GpuClaim>,
}

/// Migrates one batch at a time.
pub struct Device {
    /// All slots share one, and with it the tables.
    pub operator: Arc<Operator>,
    pub summation: Box<dyn Summation>,
    pub cancelled: Arc<AtomicBool>,
}

impl KirchhoffSolver {
    pub fn new(
        Setup { inputs, .. }: &Setup,
        settings: &KirchhoffSettings,
    ) -> Result<(Workload, Self)> {
        let (survey, image) = (&inputs.survey, &inputs.output_grid);
        let (operator, arrays) = (settings.operator(inputs)?, settings.arrays(inputs));
        let batches = Batches::of_traces(survey, inputs.aperture_m);
        let (mut costs, mut footprints) = (Vec::new(), Vec::new());
        let (mut trace_bytes, mut image_bytes) = (0, 0);
        let corners_of = |&shot: &usize| [survey.summary(shot).low_m, survey.summary(shot).high_m];
        for batch in batches.iter() {
            let shots = || batch.iter().map(|&shot| survey.summary(shot));
            let corners = || batch.iter().flat_map(corners_of);
            let corner = |pick: fn(f64, f64) -> f64| -> Point {
                corners().reduce(|a, b| [0, 1, 2].map(|i| pick(a[i], b[i]))).unwrap_or_default()
            };
            let window = operator.window(corner(f64::min), corner(f64::max)).unwrap_or_default();
            let traces: usize = shots().map(|shot| shot.traces).sum();
            // Costly tasks go first. Rounded costs leave neighbours, which share tables, in their order.
            costs.push((traces as f64).log2().round().exp2());
            footprints.push(Workload::footprint_of(&window));
            let own_bytes = shots().map(Batches::trace_bytes).sum::<u64>()
                + shots().map(|shot| inputs.processing_bytes(shot)).fold(0, u64::max);
            trace_bytes = trace_bytes.max(own_bytes + traces as u64 * BYTES_PER_TRACE);
            image_bytes =
                image_bytes.max(float_bytes(image.part(&arrays[0].tiled(&window)).cells()));
        }
        let result = image_bytes + arrays[1..].iter().map(|it| it.bytes() as u64).sum::<u64>();
        let threads = rayon::current_num_threads();
        let gaining = settings.fold_nodes.map_or(0, |nodes| gain_bytes(image, &nodes, threads));
        let rms_bytes =
            if inputs.is_in_time { float_bytes(inputs.model.velocity.values.len()) } else { 0 };
        let whole_bytes: u64 = arrays.iter().map(|it| it.bytes() as u64).sum();
        let finishing = whole_bytes + rms_bytes + gaining as u64 + inputs.writing_bytes();
        let stations_m = survey.summaries().iter().flat_map(|shot| [shot.low_m, shot.high_m]);
        let solver = Self {
            batches: batches.count(),
            // The image is held in two forms at once: the operator's tiles, whole, and the farm's tiles.
            batch_bytes: trace_bytes + 2 * result + operator.needs().chunk_bytes as u64,
            image_bytes,
            all_tables: operator.tables_around(stations_m),
            batch_tables: operator
                .tables_for_full_speed(batches.iter().map(|it| it.iter().flat_map(corners_of))),
            tables: 0,
            operator: Arc::new(operator),
            gpu: None,
        };
        let needs = MethodNeeds { result, finishing, ..MethodNeeds::default() };
        Ok((Workload { batches, costs, arrays, footprints, iterates: false, needs }, solver))
    }

    /// What an operator holds of its model, and as much again while it is made.
    pub fn model_bytes(&self) -> u64 {
        2 * self.operator.needs().velocity_bytes as u64
    }
}

impl Solver for KirchhoffSolver {
    type Device = Device;

    fn allot(&mut self, share: &Share, mut budget: Budget, batches: usize) -> Result<ResourcePlan> {
        let (threads, needs) = (share.threads(), self.operator.needs());
        self.gpu = GpuClaim::new(share)?;
        budget.take("the GPU's libraries", self.gpu.as_ref().map_or(0, |_| GPU_LIBRARY_BYTES));
        budget.take("the grid for traveltimes", needs.velocity_bytes as u64);
        budget.take_for_each_slot(self.batch_bytes);
        let table_bytes = |tables: usize| {
            (threads.min(tables) * needs.solver_bytes + tables * needs.table_bytes) as u64
        };
        let is_affordable = table_bytes(self.batch_tables) <= MOST_TABLE_BYTES_DEMANDED;
        let fewest_each =
            needs.fewest_tables.max(if is_affordable { self.batch_tables } else { 0 });
        let fewest = |slots: usize| (slots * fewest_each).min(self.all_tables);
        // The tables outlive the slots, so the outputs cannot count on their memory.
        budget.keep_devices_open();
        if !budget.fits(1, table_bytes(fewest(1))) {
            let advice = "a smaller propagation.aperture_m, a coarser output.spacing or \
                          kirchhoff.table_spacing_m, or fewer threads need less";
            let needed_bytes = budget.peak_bytes(1, table_bytes(fewest(1)));
            return Err(budget.refusal("a batch of traces", needed_bytes, advice));
        }
        // A batch for each core needs no waiting between threads, but it must not starve the cache.
        let suits = |&slots: &usize| {
            let wanted = (slots * self.batch_tables).min(self.all_tables);
            self.gpu.is_none()
                && threads.is_multiple_of(slots)
                && self.image_bytes <= LARGEST_IMAGE_FOR_ONE_CORE * (threads / slots) as u64
                && budget.fits(slots, table_bytes(wanted.max(fewest(slots))))
        };
        let slots = (2..=threads.min(batches)).rfind(suits).unwrap_or(1);
        let spare_bytes =
            budget.left_bytes(slots).saturating_sub(table_bytes(fewest(slots).max(threads)));
        let more = spare_bytes.checked_div(needs.table_bytes as u64).unwrap_or(0);
        self.tables = (fewest(slots) + more as usize).min(self.all_tables);
        if self.tables < needs.most_tables {
            let operator = Arc::get_mut(&mut self.operator).expect("no slot is open yet");
            operator.limit_tables(self.tables, slots);
        }
        let shortage = match self.tables < self.batch_tables {
            true => format!(", where a batch needs up to {} for its full speed", self.batch_tables),
            false => String::new(),
        };
        Ok(ResourcePlan {
            slots,
            threads_per_slot: threads / slots,
            uses_gpu: self.gpu.is_some(),
            memory_bytes: budget.peak_bytes(slots, table_bytes(self.tables)),
            slots_bytes: budget.slots_bytes(slots, table_bytes(self.tables)),
            task_name: "batch(es) of traces",
            storage: (self.tables > 0)
                .then(|| format!("up to {} traveltime tables{shortage}", self.tables)),
        })
    }

    /// A GPU is checked against the CPU.
    fn open(&self, _: usize, cancelled: Arc<AtomicBool>) -> Result<(Device, String)> {
        let mut summation: Box<dyn Summation> = Box::new(Cpu::fastest());
        if let Some(claim) = &self.gpu {
            let mut gpu = echolith_cuda::Kirchhoff::new(claim.open()?);
            gpu.check(self.operator.settings()).with_context(|| {
                format!("{} failed its check; --device cpu does without it", gpu.describe())
            })?;
            summation = Box::new(gpu);
        }
        let description = summation.describe();
        Ok((Device { operator: self.operator.clone(), summation, cancelled }, description))
    }

    fn details(&self, Setup { inputs, .. }: &Setup) -> Details {
        let grid = Sampling::of(&self.operator.lattice().grid).in_time(inputs.is_in_time);
        let spacing_m =
            &self.operator.settings().midpoint_spacing_m[..inputs.output_grid.axes().len() - 1];
        let table_bytes = self.operator.needs().table_bytes;
        let mut rows = vec![
            ("computing grid", grid.to_text() + ", for traveltimes and weights"),
            ("midpoints", steps(spacing_m) + " m apart"),
            ("batches", self.batches.to_string()),
        ];
        rows.extend((table_bytes > 0).then(|| ("a table", bytes(table_bytes as f64))));
        let json = json!({
            "computing_grid": grid,
            "midpoint_spacing_m": spacing_m,
            "batches": self.batches,
            "table_bytes": table_bytes,
        });
        Details::new(json, rows)
    }

    fn time(&self, trial: TimingTrial<Self>) -> Result<Timing> {
        super::timing::time(trial, &self.operator, self.tables)
    }
}
