//! The time and memory that a job's shots need, known before any is read.

use crate::batches::Batches;
use crate::inputs::Inputs;
use crate::units::float_bytes;
use crate::workload::{self, Workload};
use anyhow::{Context, Result};
use echolith_cuda::Cuda;
use echolith_farm::Array;
use echolith_imaging::{Plan, Spread};
use echolith_inversion::{Physics, Stage};
use echolith_planner::Halos;
use echolith_survey::ShotSummary;
use echolith_wave::cpu::Cpu;
use echolith_wave::{Needs, Size, Storage};
use rayon::prelude::*;

/// Plans are large, so memory would follow the survey if all were held.
const PLANS_AT_ONCE: usize = 256;

/// What is propagated for each shot.
#[derive(Clone, Copy, PartialEq)]
pub enum Passes {
    Forward,
    /// A forward and an adjoint pass.
    Imaging,
    /// The same, and the traces that come out are compared with the recorded ones. That takes so
    /// many copies of a gather that is thinned to the band.
    Fitting {
        with_born: bool,
        gather_copies: usize,
    },
}

/// The most that any shot needs.
pub struct ShotNeeds {
    pub passes: Passes,
    /// The plan of the costliest shot.
    pub largest: Plan,
    /// In the arrays of either kind of device.
    pub cpu: Needs,
    pub gpu: Needs,
    /// Besides those: on any host, and what a GPU's adds.
    pub host_bytes: u64,
    pub gpu_host_bytes: u64,
}

/// The messages of a team: halos on their way to and from each neighbour, and the others' traces.
fn team_bytes(slab: &Size, [members, halo_steps]: [usize; 2], gather_bytes: u64) -> u64 {
    let ([_, rows, depths], equation) = (slab.grid.shape, slab.equation);
    let planes = Halos::levels_sent(halo_steps).ceil() as usize * equation.reach;
    let halos = 2 * (members - 1).min(2) * planes * equation.fields * rows * depths;
    float_bytes(halos) + (members as u64 - 1) * gather_bytes
}

impl ShotNeeds {
    /// Plans each shot. Its cost is in cell updates.
    pub fn of(
        inputs: &Inputs,
        physics: &Physics,
        passes: Passes,
        arrays: Vec<Array>,
        halo_steps: Option<usize>,
    ) -> Result<(Workload, Self)> {
        let (survey, output) = (&inputs.survey, &inputs.output_grid);
        let acoustics = physics.acoustics(&inputs.medium())?;
        let is_inversion = matches!(passes, Passes::Fitting { with_born: false, .. });
        // A later stage may be slower at any depth, so its memory is bounded by that of cubic cells.
        let cubic = is_inversion.then(|| acoustics.clone().allowing_slower(0.0));
        let acoustics = match passes {
            Passes::Imaging => acoustics.for_rtm(),
            _ if is_inversion => acoustics.allowing_slower(Stage::SLOWEST_SHARE),
            _ => acoustics,
        };
        let acoustics = acoustics.with(inputs.gathers.subsurface_offsets());
        let (gathers, bins) = (inputs.gathers.arrays(output), &inputs.gathers.offsets);
        let gathers_bytes: u64 = gathers.iter().map(|it| it.bytes() as u64).sum();
        let plan_shot = |shot: usize| {
            let summary @ &ShotSummary {
                source_m,
                low_m,
                high_m,
                traces,
                samples,
                interval_s,
                end_s,
                ..
            } = survey.summary(shot);

            let spread = Spread { source_m, low_m, high_m, receivers: traces, end_s };
            let plan_in =
                |acoustics| Plan::new(acoustics, &spread).with_context(|| survey.label(shot));
            let largest = plan_in(&acoustics)?;
            let bound = cubic.as_ref().map(plan_in).transpose()?;
            let (plan, members) = (bound.unwrap_or_else(|| largest.clone()), inputs.team.fewest);
            let [planes, reach] = [plan.size.grid.shape[0] / members, plan.size.equation.reach];
            let halo_steps = halo_steps.unwrap_or(Halos::most_steps(planes as f64, reach as f64));
            let plan = &plan.shared_among(members, halo_steps);
            let window = plan.image_window(&acoustics, output);
            let of_patches = |window| float_bytes(arrays.len() * output.part(window).cells());
            let gather_bytes = Batches::trace_bytes(summary);
            let tiled = arrays.first().map(|array| array.tiled(&window));
            let result_bytes = tiled.as_ref().map_or(gather_bytes, of_patches) + gathers_bytes;
            let fitting_bytes = match passes {
                Passes::Fitting { gather_copies, .. } => {
                    let thinned = traces * physics.thinned(samples, interval_s);
                    // The corners' two correlations wait for those of the rest.
                    let corners = 2 * usize::from(physics.images_layers) * plan.size.grid.cells();
                    plan.host_bytes() + float_bytes(gather_copies * thinned + corners)
                }
                _ => 0,
            };
            // A patch takes half as much again while it is resampled, or cut into tiles.
            let host_bytes = (gather_bytes + inputs.processing_bytes(summary))
                + (plan.host_bytes() + fitting_bytes + of_patches(&window) * 3 / 2);
            // Offset gathers hold all the bins' traces and their summed image, beside one bin's.
            let by_bin_bytes =
                float_bytes(traces * plan.size.levels + output.part(&window).cells());
            let host_bytes =
                host_bytes + gathers_bytes + if bins.bins > 0 { by_bin_bytes } else { 0 };
            let host_bytes =
                host_bytes + team_bytes(&plan.size, [members, halo_steps], gather_bytes);
            let (cpu, gpu, gpu_host_bytes) =
                (Cpu::needs(&plan.size), Cuda::needs(&plan.size), Cuda::host_bytes(&plan.size));
            let own = Self { passes, largest, cpu, gpu, host_bytes, gpu_host_bytes };
            anyhow::Ok((own, Workload::footprint_of(&window), result_bytes))
        };
        let (shots, mut most) = (survey.shot_count(), None::<Self>);
        let (mut costs, mut footprints) = (Vec::with_capacity(shots), Vec::with_capacity(shots));
        let mut needs = workload::MethodNeeds::default();
        for first in (0..shots).step_by(PLANS_AT_ONCE) {
            let some = (first..shots.min(first + PLANS_AT_ONCE)).into_par_iter();
            for planned in some.map(plan_shot).collect::<Vec<_>>() {
                let (own, footprint, result_bytes) = planned?;
                costs.push(own.largest.updates());
                footprints.push(footprint);
                needs.result = needs.result.max(result_bytes);
                most = Some(most.into_iter().fold(own, Self::max));
            }
        }
        let (batches, iterates) =
            (Batches::one_shot_each(shots), matches!(passes, Passes::Fitting { .. }));
        let arrays = [arrays, gathers].concat();
        let workload = Workload { batches, costs, arrays, footprints, iterates, needs };
        Ok((workload, most.context("the job has no shots")?))
    }

    fn max(self, other: Self) -> Self {
        let is_larger = other.largest.updates() > self.largest.updates();
        Self {
            passes: self.passes,
            largest: if is_larger { other.largest } else { self.largest },
            cpu: self.cpu.max(other.cpu),
            gpu: self.gpu.max(other.gpu),
            gpu_host_bytes: self.gpu_host_bytes.max(other.gpu_host_bytes),
            host_bytes: self.host_bytes.max(other.host_bytes),
        }
    }

    /// The storage that a device with `room_bytes` can count on, and the bytes that it then takes at
    /// most; or else the bytes that it lacks room for. Compressed snapshots may also take `spill_bytes`.
    pub fn fit(
        &self,
        device: &Needs,
        forced: Option<Storage>,
        room_bytes: u64,
        spill_bytes: u64,
    ) -> Result<(Option<Storage>, u64), u64> {
        let least_bytes = match self.passes {
            Passes::Fitting { with_born: true, .. } => device.born_bytes(),
            _ => device.modelling_bytes(),
        };
        let chosen = (self.passes != Passes::Forward)
            .then(|| device.choose(forced, room_bytes, spill_bytes));
        let storage = chosen.transpose().map_err(|bytes| bytes.max(least_bytes))?;
        // A shot that turns out to store less than the bound may take a faster storage.
        let allowed = storage.into_iter().flat_map(|it| [it, forced.unwrap_or(Storage::Memory)]);
        let most_bytes = allowed.map(|it| device.imaging_bytes(it)).fold(least_bytes, u64::max);
        if least_bytes <= room_bytes {
            Ok((storage, most_bytes.min(room_bytes)))
        } else {
            Err(least_bytes)
        }
    }
}
