//! One shot's arrays on the CPU, and its runs, with stations and actions inside the tiles.

use super::actions::{Operands, View};
use super::buffer::{Buffer, IdleMemory, Shared, fill_with_zeros};
use super::column_pairs::PairIndex;
use super::halos::{self, Trapezoid};
use super::kernels::{Kernels, kernels_for};
use super::layout::{LINE, Layout};
use super::schedule::{Tiling, sweep};
use super::stations::{Cells, Injector, Recorder};
use super::step::{Step, Tile};
use crate::active_region::{ActiveLevels, Spans, overlap};
use crate::backend::{
    Action, Array, HaloPlanes, Leg, Location, Overheads, Request, Run, Snapshot, Stations,
    Stepping, Unloaded, Workspace, count_of, shape_of,
};
use crate::cpml::Cpml;
use crate::host_codec::HostCodec;
use crate::scheme::{CENTRE, RADIUS};
use crate::stretch::Stretch;
use crate::{Error, Shot, Station};
use echolith_grid::Traces;
use echolith_simd::Instructions;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct CpuShot {
    shot: Arc<Shot>,
    layout: Layout,
    instructions: Instructions,
    kernels: Kernels,
    cpml: [Cpml; 3],
    depth_weights: [Vec<f32>; 3],
    /// The medium's arrays, each wavefield's, and then the store.
    buffer: Buffer,
    /// For each wavefield, which of its two levels is the newest.
    newest: Vec<usize>,
    /// Volumes, like the recorded traces, are allocated at their first use.
    volumes: Vec<Vec<f32>>,
    pair_index: PairIndex,
    pair_sums: Vec<f32>,
    codec: HostCodec,
    /// The traces of the sources and those of the receivers, and their indexes once they are used.
    traces: [Traces; 2],
    injectors: [Option<Injector>; 2],
    recorder: Option<Recorder>,
    /// The stations' forces in each step of a run.
    forces: Vec<Cells>,
}

/// The cells of one step, and the actions after it with the cells that are active for them.
struct StepPlan<'a> {
    spans: Arc<Spans>,
    actions: &'a [Action],
    active: Option<Spans>,
}

impl CpuShot {
    pub fn new(
        request: &Request,
        instructions: Instructions,
        idle: &IdleMemory,
    ) -> Result<Self, Error> {
        let (shot, size) = (request.shot.clone(), *request.shot.size());
        let (layout, imaged_cells) = (Layout::new(&size), size.imaged_grid().cells());
        let store_start = layout.wavefield_start(request.wavefields);
        let store_floats = if request.compresses {
            size.equation.fields * imaged_cells
        } else {
            request.store_floats
        };
        let mut buffer = Buffer::new(store_start + store_floats, request, idle)?;
        if request.zeroes_store {
            fill_with_zeros(&mut buffer.floats()[store_start..][..store_floats]);
        }
        let medium = &mut buffer.floats()[..layout.wavefield_start(0)];
        fill_with_zeros(medium);
        let (whole, halves) = medium.split_at_mut(layout.halves_start());
        let mut arrays = request.shot.medium().arrays();
        for (padded, values) in whole.chunks_mut(layout.array_floats()).zip(&mut arrays) {
            layout.fill_rows(padded, |x, y| &values[size.grid.index([x, y, 0])..]);
        }
        if layout.halves > 0 {
            layout.fill_halves(bytemuck::cast_slice_mut(halves), &Vec::from_iter(arrays));
        }
        let mut cpml = shot.medium().cpml().clone();
        for each in cpml.iter_mut().flat_map(|it| [&mut it.at_cells, &mut it.between_cells]) {
            let padded = each.gain.len().next_multiple_of(LINE) + 1;
            each.gain.resize(padded, 0.0);
            each.decay.resize(padded, 0.0);
        }
        let Stretch { lateral_weight, potential, slope, .. } = shot.medium().stretch();
        let centre = potential.iter().map(|&it| (CENTRE - f64::from(it)) as f32).collect();
        let mut depth_weights = [lateral_weight.clone(), centre, slope.clone()];
        depth_weights.iter_mut().for_each(|weights| weights.resize(layout.depths, 0.0));
        Ok(Self {
            layout,
            depth_weights,
            instructions,
            kernels: kernels_for(size.equation)?,
            cpml,
            buffer,
            newest: vec![0; request.wavefields],
            volumes: vec![Vec::new(); request.volumes],
            pair_index: PairIndex::new(&shot),
            pair_sums: Vec::new(),
            codec: HostCodec::default(),
            injectors: [None, None],
            recorder: None,
            traces: [(); 2].map(|()| Traces::zeros(0, size.levels)),
            forces: Vec::new(),
            shot,
        })
    }

    fn plan<'a>(&self, run: &'a Run) -> Vec<StepPlan<'a>> {
        let region = self.shot.active_region();
        let plan_legs = |legs: &'a [Leg]| {
            let (spans, mut steps) = (Arc::new(region.spans(legs[0].active)), Vec::new());
            for leg in legs {
                let plain = || StepPlan { spans: spans.clone(), actions: &[], active: None };
                steps.extend((1..leg.steps).map(|_| plain()));
                let has_snapshot = leg.actions.iter().any(|action| action.snapshot().is_some());
                let active = has_snapshot.then(|| region.spans(ActiveLevels::at(leg.end_level)));
                steps.push(StepPlan { actions: &leg.actions, active, ..plain() });
            }
            steps
        };
        run.legs.par_chunk_by(|a, b| a.active == b.active).flat_map_iter(plan_legs).collect()
    }

    /// Takes a run's steps, whose forces are loaded.
    fn step(&mut self, run: &Run, steps: &[StepPlan]) -> Result<(), Error> {
        let (wavefield, reach) =
            (run.stepping.wavefield, steps.len() * self.shot.size().equation.reach);
        let (early, late) = match &run.seams {
            Some(seams) => Trapezoid::around(seams, reach),
            None => (None, vec![Trapezoid::whole(&self.layout)]),
        };
        early.iter().try_for_each(|planes| self.sweep(run, steps, planes))?;
        let receive = run.seams.as_ref().and_then(|seams| seams.receive);
        for (planes, bytes) in receive.map_or(Ok(Vec::new()), |receive| receive())? {
            let extents = halos::extents(&self.layout, wavefield, self.newest[wavefield], &planes);
            halos::unpack(&bytes, self.buffer.floats(), extents)?;
        }
        late.iter().try_for_each(|planes| self.sweep(run, steps, planes))?;
        self.newest[wavefield] = (self.newest[wavefield] + steps.len()) % 2;
        Ok(())
    }

    /// The same on some of the planes.
    fn sweep(&mut self, run: &Run, steps: &[StepPlan], planes: &Trapezoid) -> Result<(), Error> {
        let Stepping { wavefield, backwards, inject, record } = run.stepping;
        let (layout, size, count) = (&self.layout, self.shot.size(), steps.len());
        let (memory, imaged) = (Shared::new(self.buffer.floats()), size.imaged());
        let volumes: Vec<_> = self.volumes.iter_mut().map(|it| Shared::new(it)).collect();
        let pairs = (self.shot.column_pairs(), &self.pair_index, Shared::new(&mut self.pair_sums));
        let (recorded, recorder) =
            (Shared::new(&mut self.traces[1].values), self.recorder.as_ref().filter(|_| record));
        let injector = inject.and_then(|which| self.injectors[which as usize].as_ref());
        let (instructions, forces_per_step) = (self.instructions, self.forces.len() / count);
        let store = memory.after(layout.wavefield_start(self.newest.len()));
        let fields = layout.fields;
        let arrays =
            |i: usize| layout.arrays_of(i / fields, i % fields).map(|start| memory.after(start));
        let arrays: Vec<_> = (0..self.newest.len() * fields).map(arrays).collect();
        let (start, strides) = (layout.offset(0, 0), [layout.plane, layout.row]);
        let view = |values| View { values, corner: [0; 3], start, strides };
        // A level of a wavefield's field, `age` steps before its newest once a step is taken.
        let level = |step: usize, [which, field]: [usize; 2], age: usize| {
            let taken = if which == wavefield { step + 1 } else { 0 };
            arrays[which * fields + field][(self.newest[which] + taken + age) % 2]
        };
        let step_arrays =
            (0..count * fields).map(|i| (i / fields, i % fields)).map(|(step, field)| Step {
                layout,
                now: level(step, [wavefield, field], 1).start(),
                next: level(step, [wavefield, field], 0).start(),
                courant_squared: memory.start(),
                fluxes: memory.after(layout.arrays_of(wavefield, fields)[0]).start(),
                psi: [2, 3, 4].map(|array| arrays[wavefield * fields + field][array].start()),
                zeta: [5, 6, 7].map(|array| arrays[wavefield * fields + field][array].start()),
                cpml: &self.cpml,
                depth_weights: &self.depth_weights,
                spans: &steps[step].spans,
            });
        let step_arrays: Vec<_> = step_arrays.collect();
        let newest_levels = [0, 1].map(|step| view(level(step, [wavefield, 0], 0)));

        let is_cancelled = AtomicBool::new(false);
        let bounds = steps.iter().map(|step| &step.spans.bounds).filter(|it| !it[0].is_empty());
        let bounds = bounds
            .cloned()
            .reduce(|a, b| [0, 1, 2].map(|i| a[i].start.min(b[i].start)..a[i].end.max(b[i].end)));

        let Some(mut bounds) = bounds else { return Ok(()) };
        for axis in (0..2).filter(|_| record) {
            // A receiver that begins among the active cells is recorded where it ends.
            bounds[axis].end = layout.shape[axis].min(bounds[axis].end + Station::WIDTH);
        }

        let Kernels { fields: updates, fluxes } = self.kernels;
        // Fluxes are found in a step of the schedule's own, before each step in time.
        let halves = usize::from(fluxes.is_some());
        let [first, last] = [0, (count << halves) - 1].map(|half| planes.at(half));
        bounds[0] = overlap(&bounds[0], &(first.start.min(last.start)..first.end.max(last.end)));
        sweep(&bounds, count << halves, Tiling::for_layout(layout), |half, Tile { xs, ys }| {
            let whole_tile = &Tile { xs: overlap(xs, &planes.at(half)), ys: ys.clone() };
            let (step, finds_fluxes) = (half >> halves, half & halves < halves);
            let of_fields = &step_arrays[step * fields..];
            let StepPlan { spans, actions, active } = &steps[step];
            let [xs, ys, _] = &spans.bounds;
            let tile = &Tile { xs: overlap(&whole_tile.xs, xs), ys: overlap(&whole_tile.ys, ys) };
            if run.cancel.load(Relaxed) {
                return is_cancelled.store(true, Relaxed);
            }
            let newest = newest_levels[step % 2];
            // SAFETY: the buffer was sized by the layout of the kernel's equation. The schedule keeps
            // threads apart, and leaves the rows just before a tile at this step.
            unsafe {
                if let Some([find, _]) = fluxes.filter(|_| finds_fluxes) {
                    return find(instructions, &of_fields[0], tile);
                }
                if !tile.xs.is_empty() {
                    updates
                        .iter()
                        .zip(of_fields)
                        .for_each(|(update, step)| update(instructions, step, tile));
                    if let Some([_, add_divergence]) = fluxes {
                        add_divergence(instructions, &of_fields[0], tile);
                    }
                    if let Some(injector) = injector {
                        let sample = if backwards { count - 1 - step } else { step };
                        let forces = &self.forces[sample * forces_per_step..][..forces_per_step];
                        injector.inject(
                            instructions,
                            (tile, spans),
                            forces,
                            [newest, view(memory)],
                        );
                    }
                    let array = &|array, field| match array {
                        Array::Newest(which) => view(level(step, [which, field], 0)),
                        Array::Earlier(which) => view(level(step, [which, field], 1)),
                        Array::Volume(which) => View::dense(volumes[which], 0, &imaged),
                    };
                    for action in *actions {
                        Operands { wavefield, array, store, active: active.as_ref(), pairs }.act(
                            instructions,
                            action,
                            tile,
                        );
                    }
                    for field in (0..fields).filter(|_| size.layers.free_surface()) {
                        mirror_surface(layout, tile, level(step, [wavefield, field], 0));
                    }
                }
                if let Some(recorder) = recorder {
                    let level = run.first_level + step + 1;
                    let keep =
                        |station, value| recorded.part(station * size.levels + level, 1)[0] = value;
                    recorder.record(instructions, whole_tile, self.shot.receivers(), newest, &keep);
                }
            }
        });
        if is_cancelled.into_inner() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn volume(&mut self, volume: usize) -> &mut Vec<f32> {
        if self.volumes[volume].is_empty() {
            self.volumes[volume] = vec![0.0; self.shot.size().imaged_grid().cells()];
        }
        &mut self.volumes[volume]
    }

    fn recorded(&mut self) -> &mut Traces {
        if self.traces[1].values.is_empty() {
            self.traces[1] = Traces::zeros(self.shot.size().receivers, self.shot.size().levels);
        }
        &mut self.traces[1]
    }

    /// The codec, and the part of the store in which it works on a snapshot.
    fn codec_for(
        &mut self,
        Snapshot { field, cells, .. }: &Snapshot,
    ) -> (&mut HostCodec, &mut [f32]) {
        let store = &mut self.buffer.floats()[self.layout.wavefield_start(self.newest.len())..];
        (&mut self.codec, &mut store[field * count_of(cells)..][..count_of(cells)])
    }
}

/// Makes the halo above each row odd about the surface.
///
/// # Safety
/// The tile's rows are this thread's alone. Only a row itself uses the halo above it.
unsafe fn mirror_surface(layout: &Layout, tile: &Tile, level: Shared) {
    let reach = RADIUS;
    for x in tile.xs.clone() {
        for y in tile.ys.clone() {
            // SAFETY: the caller vouches for the row.
            let cells = unsafe { level.part(layout.offset(x, y) - reach, 2 * reach + 1) };
            (1..=reach).for_each(|depth| cells[reach - depth] = -cells[reach + depth]);
        }
    }
}

impl Workspace for CpuShot {
    fn reset(&mut self, wavefield: usize, profile: Option<&[f32]>) -> Result<(), Error> {
        let [start, end] = [0, 1].map(|after| self.layout.wavefield_start(wavefield + after));
        let arrays = &mut self.buffer.floats()[start..end];
        fill_with_zeros(arrays);
        let Some(profile) = profile else { return Ok(()) };
        for field in arrays.chunks_mut(self.layout.field_floats()).take(self.layout.fields) {
            for level in field.chunks_mut(self.layout.array_floats()).take(2) {
                self.layout.fill_rows(level, |x, y| &profile[x + y..]);
            }
        }
        Ok(())
    }

    fn reverse_time(&mut self, wavefield: usize) {
        self.newest[wavefield] ^= 1;
    }

    fn advance(&mut self, run: &Run) -> Result<(), Error> {
        let (stepping, steps) = (run.stepping, self.plan(run));
        let (first, count) = (run.first_level, steps.len());
        let grid = self.shot.size().grid;
        if let Some(which) = stepping.inject {
            let start = if stepping.backwards { first + 1 - count } else { first };
            let (stations, scale) =
                (which.of(&self.shot), self.shot.medium().source_scale() as f32);
            self.injectors[which as usize].get_or_insert_with(|| Injector::new(&grid, stations));
            if !stations.is_empty() {
                Injector::load(
                    stations,
                    &self.traces[which as usize],
                    scale,
                    start..start + count,
                    &mut self.forces,
                );
            }
        }
        for action in run.legs.iter().flat_map(|leg| &leg.actions) {
            let Action::Accumulate(_, products) = action else { continue };
            for product in products {
                let Array::Volume(sum) = product.sum else { continue };
                self.volume(sum);
            }
        }
        self.pair_sums.resize(self.shot.size().pair_floats(), 0.0);
        if stepping.record {
            self.recorded();
            self.recorder.get_or_insert_with(|| Recorder::new(&grid, self.shot.receivers()));
        }
        let actions = run.legs.iter().flat_map(|leg| &leg.actions);
        for action in actions.clone() {
            if let Action::Accumulate(snapshot @ Snapshot { location: Location::Codec, .. }, _) =
                action
            {
                let (codec, values) = self.codec_for(snapshot);
                codec.decompress(values)?;
            }
        }
        self.step(run, &steps)?;
        for action in actions {
            if let Action::Store(snapshot @ Snapshot { location: Location::Codec, .. }) = action {
                let (codec, values) = self.codec_for(snapshot);
                codec.compress(values, shape_of(&snapshot.cells))?;
            }
        }
        Ok(())
    }

    fn load_traces(&mut self, stations: Stations, traces: Traces) -> Result<(), Error> {
        self.traces[stations as usize] = traces;
        Ok(())
    }

    fn take_recorded(&mut self) -> Result<Traces, Error> {
        Ok(std::mem::replace(self.recorded(), Traces::zeros(0, 1)))
    }

    fn load_volume(&mut self, volume: usize, values: Vec<f32>) -> Result<(), Error> {
        self.volumes[volume] = values;
        Ok(())
    }

    fn take_volume(&mut self, volume: usize) -> Result<Vec<f32>, Error> {
        Ok(std::mem::take(self.volume(volume)))
    }

    fn take_pair_sums(&mut self) -> Result<Vec<f32>, Error> {
        self.pair_sums.resize(self.shot.size().pair_floats(), 0.0);
        Ok(std::mem::take(&mut self.pair_sums))
    }

    fn unload_compressed(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error> {
        Ok(self.codec.unload(room_bytes))
    }

    fn reload_compressed(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        self.codec.reload(bytes);
        Ok(())
    }

    fn export(&mut self, wavefield: usize, planes: &HaloPlanes) -> Result<Vec<u8>, Error> {
        let extents = halos::extents(&self.layout, wavefield, self.newest[wavefield], planes);
        Ok(halos::pack(self.buffer.floats(), extents))
    }

    fn overheads(&self) -> Overheads {
        self.buffer.overheads
    }
}
