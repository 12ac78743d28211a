//! Divides a rank's cores, memory and GPU among the shots that it propagates at once.

use super::needs::{Passes, ShotNeeds};
use super::team::Sharing;
use super::timing;
use crate::details::{Details, Sampling, range};
use crate::error::{Error, bad_input};
use crate::inputs::Inputs;
use crate::resources::{
    Budget, GPU_LIBRARY_BYTES, GpuClaim, ResourcePlan, Share, Sockets, tuning_folder,
};
use crate::setup::Setup;
use crate::solver::{Solver, Timing, TimingTrial};
use crate::units::{bytes, float_bytes};
use crate::workload::Workload;
use anyhow::{Context, Result};
use echolith_cuda::{Cuda, Tuning};
use echolith_farm::{Array, Rank, Stack, TaskTeam, TeamSize};
use echolith_imaging::Wavelet;
use echolith_inversion::Physics;
use echolith_wave::cpu::Cpu;
use echolith_wave::{Backend, Options, Propagator, Size, Storage};
use serde_json::json;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

/// Above this, the threads of one shot work together as well as they would on a shot each.
const LARGEST_SHOT_FOR_ONE_CORE: u64 = 256_000_000;
/// Several shots keep a GPU busy while the host prepares one, and while a small one's launches
/// leave part of it idle.
const MOST_GPU_SLOTS: usize = 4;
const MOST_GPU_SLOTS_2D: usize = 16;
/// A larger shot takes too long to set up, so `plan` times it at a lower frequency.
const MOST_CELLS_TIMED: f64 = 1e8;
/// Generous, for a shot with a few snapshots.
const BYTES_PER_CELL_TIMED: u64 = 80;
const WHAT: &str = "the largest shot";

pub struct WaveSolver {
    needs: ShotNeeds,
    max_hz: f64,
    /// For each slot's propagator, and for its GPU if it has one.
    options: Options,
    gpu: Option<(GpuClaim, echolith_cuda::Options)>,
    tuning: OnceLock<Tuning>,
    /// How many ranks share a shot.
    members: usize,
    sharing: Sharing,
}

/// So many slots, the storage that their most demanding shot can count on, and what their devices
/// then hold of the host's memory.
struct Division {
    slots: usize,
    storage: Option<Storage>,
    device_bytes: u64,
}

impl WaveSolver {
    /// A task for each shot, which adds to `arrays` on the output grid.
    pub fn new(
        Setup { job, inputs, .. }: &Setup,
        physics: &Physics,
        passes: Passes,
        arrays: Vec<Array>,
    ) -> Result<(Workload, Self)> {
        let (workload, needs) =
            ShotNeeds::of(inputs, physics, passes, arrays, job.cluster.halo_steps)?;
        let sharing = Sharing { halo_steps: job.cluster.halo_steps, ..Sharing::default() };
        let (storage, scratch) = (job.migrate.storage.forced(), job.migrate.scratch());
        let options = Options { storage, scratch, ..Options::default() };
        Ok((
            workload,
            Self {
                needs,
                max_hz: physics.max_hz,
                options,
                gpu: None,
                tuning: OnceLock::new(),
                members: inputs.team.wanted,
                sharing,
            },
        ))
    }

    /// Of the costliest shot.
    pub fn size(&self) -> Size {
        self.needs.largest.size
    }

    fn divide_cpu(&mut self, threads: usize, budget: &Budget, shots: usize) -> Result<Division> {
        let fit = |room_bytes| self.needs.fit(&self.needs.cpu, self.options.storage, room_bytes, 0);
        // A shot for each core needs no waiting between threads, but it must not leave cores idle
        // at the end, or push the wavefield into slower storage.
        let sockets = Sockets::of_this_process();
        let suits = |&slots: &usize| {
            // A shot of any size is quicker on one socket than across several.
            let is_a_socket =
                slots == sockets.count() && sockets.are_filled_by(slots, threads / slots);
            threads.is_multiple_of(slots)
                && (shots.is_multiple_of(slots) || shots >= 4 * slots)
                && (is_a_socket
                    || self.needs.cpu.modelling_bytes()
                        <= LARGEST_SHOT_FOR_ONE_CORE * (threads / slots) as u64)
                && fit(u64::MAX).is_ok_and(|(_, bytes)| budget.fits(slots, slots as u64 * bytes))
        };
        let slots = (2..=threads.min(shots)).rfind(suits).unwrap_or(1);
        let room_bytes = budget.left_bytes(slots) / slots as u64;
        let Some((storage, bytes)) = fit(room_bytes).ok().filter(|_| budget.fits(slots, 0)) else {
            let advice = "a lower propagation.max_hz or propagation.aperture_m, or a coarser \
                          output.spacing (for an inversion, a coarser velocity), needs less; or more \
                          --ranks can share each shot";
            return Err(budget.refusal(
                WHAT,
                budget.peak_bytes(1, fit(0).err().unwrap_or(0)),
                advice,
            ));
        };
        self.options.memory_bytes = room_bytes;
        Ok(Division { slots, storage, device_bytes: slots as u64 * bytes })
    }

    /// None if the CPU is to compute after all.
    fn divide_gpu(
        &mut self,
        claim: GpuClaim,
        share: &Share,
        budget: &Budget,
        shots: usize,
    ) -> Result<Option<Division>> {
        let options_for = |slots: usize| echolith_cuda::Options {
            spill_bytes: budget.left_bytes(slots) / slots as u64,
            ..claim.options_for(slots)
        };
        let gpu_bytes = |slots| options_for(slots).limit_bytes(u64::MAX, claim.total_bytes());
        let fit = |slots, spill_bytes| {
            self.needs.fit(&self.needs.gpu, self.options.storage, gpu_bytes(slots), spill_bytes)
        };
        let storage_of = |slots| fit(slots, 0).map(|(storage, _)| storage);
        let suits = |&slots: &usize| budget.fits(slots, 0) && storage_of(slots) == storage_of(1);
        let most = if self.size().grid.is_3d() { MOST_GPU_SLOTS } else { MOST_GPU_SLOTS_2D };
        let slots = (2..=most.min(share.threads()).min(shots)).rfind(suits).unwrap_or(1);
        let advice = "a lower propagation.max_hz or propagation.aperture_m needs less";
        if !budget.fits(slots, 0) {
            let advice = format!("that is host memory beside a GPU; {advice}, or see --device cpu");
            return Err(budget.refusal(WHAT, budget.peak_bytes(slots, 0), &advice));
        }
        let options = options_for(slots);
        let storage = match fit(slots, options.spill_bytes) {
            Ok((storage, _)) => storage,
            Err(needed_bytes) if claim.would_fit_if_idle(needed_bytes) => {
                return claim.give_up_as_busy(share).map(|()| None);
            }
            Err(needed_bytes) => {
                let [needed, room] = [needed_bytes, gpu_bytes(slots)].map(|it| bytes(it as f64));
                let message = format!(
                    "{WHAT} needs {needed} of GPU memory, and there is {room}; {advice}, more --ranks can \
                     share each shot, or see --device cpu"
                );
                return Err(
                    Error::Memory { needed_bytes, limit_bytes: gpu_bytes(slots), message }.into()
                );
            }
        };
        // Snapshots that compress badly may take all that they are allowed.
        let may_spill = matches!(storage, Some(Storage::Compressed | Storage::Disk));
        let spilled_bytes =
            if may_spill { options.spill_bytes.min(self.needs.gpu.snapshots) } else { 0 };
        self.gpu = Some((claim, options));
        Ok(Some(Division { slots, storage, device_bytes: slots as u64 * spilled_bytes }))
    }
}

impl Solver for WaveSolver {
    const SHARES_TASKS: bool = true;
    type Device = Propagator;

    fn run_in_team(
        &self,
        team: (TaskTeam, Rank),
        propagator: &mut Propagator,
        work: impl FnOnce(&mut Propagator) -> Result<Stack>,
    ) -> Result<Stack> {
        self.sharing.run(team, propagator, work)
    }

    fn sharing(&self, team: TeamSize) -> Option<echolith_planner::Sharing> {
        let Size { grid, equation, levels, .. } = self.size();
        let passes = match self.needs.passes {
            Passes::Forward => 1,
            Passes::Fitting { with_born: true, .. } => 4,
            _ => 2,
        };
        (team.wanted > 1).then_some(echolith_planner::Sharing {
            team,
            planes: grid.shape[0] as f64,
            reach: equation.reach as f64,
            plane_bytes: float_bytes(equation.fields * grid.shape[1] * grid.shape[2]) as f64,
            steps: (passes * levels) as f64,
            halo_steps: self.sharing.halo_steps,
        })
    }

    fn allot(&mut self, share: &Share, mut budget: Budget, shots: usize) -> Result<ResourcePlan> {
        // A team takes one shot at a time.
        let shots = if self.members > 1 { 1 } else { shots };
        budget.take_for_each_slot(self.needs.host_bytes);
        let mut on_gpu = None;
        if let Some(claim) = GpuClaim::new(share)? {
            let mut beside_gpu = budget.clone();
            beside_gpu.take("the GPU's libraries", GPU_LIBRARY_BYTES);
            beside_gpu.take_for_each_slot(self.needs.gpu_host_bytes);
            on_gpu = self.divide_gpu(claim, share, &beside_gpu, shots)?;
            on_gpu.iter().for_each(|_| budget = beside_gpu.clone());
        }
        let Division { slots, storage, device_bytes } =
            on_gpu.map_or_else(|| self.divide_cpu(share.threads(), &budget, shots), Ok)?;
        self.sharing.uses_gpu = self.gpu.is_some();
        // Compressed snapshots may overflow to the scratch folder at any shot, so it is tried first.
        if matches!(storage, Some(Storage::Compressed | Storage::Disk)) {
            let folder = &self.options.scratch;
            let advice = || {
                format!(
                    "cannot write scratch files in {}; set migrate.scratch_dir",
                    folder.display()
                )
            };
            tempfile::tempfile_in(folder).with_context(advice).map_err(bad_input)?;
        }
        // A shot stores only the cells that its wave reaches, so it may do better than was planned.
        let is_certain = self.options.storage.is_some() || storage == Some(Storage::Memory);
        let hedge = if is_certain { "" } else { ", at worst" };
        Ok(ResourcePlan {
            slots,
            threads_per_slot: share.threads() / slots,
            uses_gpu: self.gpu.is_some(),
            memory_bytes: budget.peak_bytes(slots, device_bytes),
            slots_bytes: budget.slots_bytes(slots, device_bytes),
            task_name: "shot(s)",
            storage: storage.map(|it| format!("source wavefield {}{hedge}", it.describe())),
        })
    }

    /// The first slot tunes a GPU, and checks it against the CPU.
    fn open(&self, slot: usize, cancel: Arc<AtomicBool>) -> Result<(Propagator, String)> {
        let backend: Box<dyn Backend> = match &self.gpu {
            Some((_, options)) => {
                let mut gpu = Cuda::new(options.clone())?;
                if let Some(&tuning) = self.tuning.get() {
                    gpu.tuning = tuning;
                } else {
                    gpu.tune(&self.size(), tuning_folder().as_deref())?;
                    self.tuning.get_or_init(|| gpu.tuning);
                }
                if slot == 0 {
                    gpu.check(&self.size(), &self.options).with_context(|| {
                        format!("{} failed its check; --device cpu does without it", gpu.describe())
                    })?;
                }
                Box::new(gpu)
            }
            None => Box::new(Cpu::default()),
        };
        let description = backend.describe();
        Ok((Propagator::new(backend, Options { cancel, ..self.options.clone() }), description))
    }

    fn details(&self, _: &Setup) -> Details {
        let (grid, steps) = (Sampling::of(&self.size().grid), self.size().levels - 1);
        let (step_s, depth_steps_m) =
            (self.needs.largest.step_s(), self.needs.largest.depth_steps_m());
        let rows = vec![
            ("computing grid", grid.to_text() + ", for the costliest shot"),
            ("depth steps", format!("{} m", range(depth_steps_m))),
            ("time steps", format!("{steps} of {} ms", range([step_s * 1e3; 2]))),
        ];
        Details::new(
            json!({ "computing_grid": grid, "depth_steps_m": depth_steps_m, "time_step_s": step_s, "time_steps": steps }),
            rows,
        )
    }

    fn shrink(&self, inputs: &mut Inputs, room_bytes: u64) -> Option<&'static str> {
        let grid = self.size().grid;
        let share =
            MOST_CELLS_TIMED.min((room_bytes / BYTES_PER_CELL_TIMED) as f64) / grid.cells() as f64;
        (share < 1.0).then(|| {
            inputs.max_hz = self.max_hz * (share / 2.0).powf((grid.axes().len() as f64).recip());
            let (peak_hz, delay_s) = (inputs.max_hz / 2.5, 2.5 / inputs.max_hz);
            (inputs.wavelet, inputs.conditioning.band_hz) =
                (Wavelet::Ricker { peak_hz, delay_s }, None);
            "at a lower frequency"
        })
    }

    fn time(&self, trial: TimingTrial<Self>) -> Result<Timing> {
        timing::time(trial)
    }
}
