//! One shot's arrays on the CPU, and its runs, with stations and actions inside the tiles.

use super::actions::{Operands, View};
use super::buffer::{Buffer, IdleMemory, Shared, fill_with_zeros};
use super::columns::Columns;
use super::kernels::{TileKernel, kernel_for};
use super::layout::{LINE, Layout};
use super::schedule::{Tiling, sweep};
use super::step::{Step, Tile};
use crate::active_region::{ActiveLevels, Spans, overlap};
use crate::backend::{
    Action, Array, Location, Overheads, Request, Run, Snapshot, Stations, Stepping, Unloaded,
    Workspace, count_of, shape_of,
};
use crate::cpml::Cpml;
use crate::host_codec::HostCodec;
use crate::{Error, Shot, Station};
use echolith_grid::{Traces, Window};
use echolith_simd::Instructions;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct CpuShot {
    shot: Arc<Shot>,
    layout: Layout,
    instructions: Instructions,
    kernel: TileKernel,
    cpml: [Cpml; 3],
    /// The medium's arrays, each wavefield's, and then the store.
    buffer: Buffer,
    /// For each wavefield, which of its two levels is the newest.
    newest: Vec<usize>,
    /// Volumes, like the recorded traces, are allocated at their first use.
    volumes: Vec<Vec<f32>>,
    codec: HostCodec,
    /// The columns and the traces of the sources, and those of the receivers.
    columns: [Columns; 2],
    traces: [Traces; 2],
    /// The samples of one run in each of those columns.
    tables: [Vec<f32>; 2],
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
        let store_floats = if request.compresses { imaged_cells } else { request.store_floats };
        let mut buffer = Buffer::new(store_start + store_floats, request, idle)?;
        if request.zeroes_store {
            fill_with_zeros(&mut buffer.floats()[store_start..][..store_floats]);
        }
        let arrays = buffer.floats().chunks_mut(layout.array_floats());
        for (values, padded) in shot.medium().arrays().zip(arrays) {
            fill_with_zeros(padded);
            layout.fill_rows(padded, |x, y| &values[size.grid.index([x, y, 0])..]);
        }
        let mut cpml = shot.medium().cpml().clone();
        for each in cpml.iter_mut().flat_map(|it| [&mut it.at_cells, &mut it.between_cells]) {
            let padded = each.gain.len().next_multiple_of(LINE) + 1;
            each.gain.resize(padded, 0.0);
            each.decay.resize(padded, 0.0);
        }
        Ok(Self {
            layout,
            instructions,
            kernel: kernel_for(size.equation)?,
            cpml,
            buffer,
            newest: vec![0; request.wavefields],
            volumes: vec![Vec::new(); request.volumes],
            codec: HostCodec::default(),
            columns: [shot.sources(), shot.receivers()].map(|it| Columns::new(&size.grid, it)),
            traces: [(); 2].map(|()| Traces::zeros(0, size.levels)),
            tables: Default::default(),
            shot,
        })
    }

    fn plan<'a>(&self, run: &'a Run) -> Vec<StepPlan<'a>> {
        let (region, mut steps) = (self.shot.active_region(), Vec::new());
        for legs in run.legs.chunk_by(|a, b| a.active == b.active) {
            let spans = Arc::new(region.spans(legs[0].active));
            for leg in legs {
                let plain = || StepPlan { spans: spans.clone(), actions: &[], active: None };
                steps.extend((1..leg.steps).map(|_| plain()));
                let has_snapshot = leg.actions.iter().any(|action| action.snapshot().is_some());
                let active = has_snapshot.then(|| region.spans(ActiveLevels::at(leg.end_level)));
                steps.push(StepPlan { actions: &leg.actions, active, ..plain() });
            }
        }
        steps
    }

    /// Takes a run's steps. Each injects its sample of `tables[inject]`, and may record one.
    fn sweep(&mut self, run: &Run, steps: &[StepPlan]) -> Result<(), Error> {
        let Stepping { wavefield, backwards, inject, record } = run.stepping;
        let (layout, size, count) = (&self.layout, self.shot.size(), steps.len());
        let (memory, imaged) = (Shared::new(self.buffer.floats()), size.imaged());
        let volumes: Vec<_> = self.volumes.iter_mut().map(|it| Shared::new(it)).collect();
        let tables = self.tables.each_mut().map(|table| Shared::new(table));
        let store = memory.after(layout.wavefield_start(self.newest.len()));
        let arrays = |which| layout.arrays_of(which).map(|start| memory.after(start));
        let arrays: Vec<_> = (0..self.newest.len()).map(arrays).collect();
        let (start, strides) = (layout.offset(0, 0), [layout.plane, layout.row]);
        let view = |values| View { values, corner: [0; 3], start, strides };
        // A wavefield's level, `age` steps before its newest once a step is taken.
        let level = |step: usize, which: usize, age: usize| {
            let taken = if which == wavefield { step + 1 } else { 0 };
            arrays[which][(self.newest[which] + taken + age) % 2]
        };
        let step_arrays = steps.iter().enumerate().map(|(step, plan)| Step {
            layout,
            now: level(step, wavefield, 1).start(),
            next: level(step, wavefield, 0).start(),
            courant_squared: memory.start(),
            psi: [2, 3, 4].map(|array| arrays[wavefield][array].start()),
            zeta: [5, 6, 7].map(|array| arrays[wavefield][array].start()),
            cpml: &self.cpml,
            free_surface: size.free_surface,
            spans: &plan.spans,
        });
        let step_arrays: Vec<_> = step_arrays.collect();
        let newest_levels = [0, 1].map(|step| view(level(step, wavefield, 0)));
        let scale = self.shot.medium().source_scale() as f32;
        let is_cancelled = AtomicBool::new(false);
        let bounds = steps.iter().map(|step| &step.spans.bounds).filter(|it| !it[0].is_empty());
        let bounds = bounds
            .cloned()
            .reduce(|a, b| [0, 1, 2].map(|i| a[i].start.min(b[i].start)..a[i].end.max(b[i].end)));

        sweep(&bounds.unwrap_or_default(), count, Tiling::for_layout(layout), |step, tile| {
            let StepPlan { spans, actions, active } = &steps[step];
            let [xs, ys, _] = &spans.bounds;
            let tile = &Tile { xs: tile.xs.clone(), ys: overlap(&tile.ys, ys) };
            if run.cancel.load(Relaxed) {
                return is_cancelled.store(true, Relaxed);
            } else if !xs.contains(&tile.xs.start) {
                return;
            }
            // SAFETY: the buffer was sized by the layout of the kernel's equation, and the
            // schedule keeps threads apart.
            unsafe { (self.kernel)(self.instructions, &step_arrays[step], tile) };

            let newest = newest_levels[step % 2];
            let sample = if backwards { count - 1 - step } else { step };
            // SAFETY: the tile's rows, and this step's samples of the columns in them, are this
            // thread's alone.
            unsafe {
                if let Some(which) = inject.map(|stations| stations as usize) {
                    self.columns[which].for_each_in(tile, |index, row, column| {
                        let force = scale * tables[which].part(index * count + sample, 1)[0];
                        let courant_squared = view(memory).row(row, &column.depths());
                        let added: [f32; Station::WIDTH] =
                            std::array::from_fn(|z| force * column.weights[z] * courant_squared[z]);
                        let cells = &mut newest.row(row, &column.depths())[..Station::WIDTH];
                        cells.iter_mut().zip(added).for_each(|(cell, added)| *cell += added);
                    });
                }
                if record {
                    self.columns[1].for_each_in(tile, |index, row, column| {
                        let terms = newest.row(row, &column.depths()).iter().zip(column.weights);
                        tables[1].part(index * count + step, 1)[0] =
                            terms.map(|(a, b)| a * b).sum();
                    });
                }
                let array = &|array| match array {
                    Array::Newest(which) => view(level(step, which, 0)),
                    Array::Earlier(which) => view(level(step, which, 1)),
                    Array::Volume(which) => View::dense(volumes[which], 0, &imaged),
                };
                for action in *actions {
                    Operands { newest, array, store, active: active.as_ref() }.act(action, tile);
                }
                if size.free_surface {
                    mirror_surface(layout, tile, newest.values);
                }
            }
        });
        self.newest[wavefield] = (self.newest[wavefield] + count) % 2;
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

    /// The codec, and the part of the store in which it works on a snapshot of these `cells`.
    fn codec_for(&mut self, cells: &Window) -> (&mut HostCodec, &mut [f32]) {
        let store = &mut self.buffer.floats()[self.layout.wavefield_start(self.newest.len())..];
        (&mut self.codec, &mut store[..count_of(cells)])
    }
}

/// Makes the halo above each row odd about the surface.
///
/// # Safety
/// The tile's rows are this thread's alone. Only a row itself uses the halo above it.
unsafe fn mirror_surface(layout: &Layout, tile: &Tile, level: Shared) {
    let reach = layout.reach;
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
        for (level, profile) in arrays.chunks_mut(self.layout.array_floats()).zip([profile; 2]) {
            profile.inspect(|profile| self.layout.fill_rows(level, |x, y| &profile[x + y..]));
        }
        Ok(())
    }

    fn reverse_time(&mut self, wavefield: usize) {
        self.newest[wavefield] ^= 1;
    }

    fn advance(&mut self, run: &Run) -> Result<(), Error> {
        let (stepping, steps) = (run.stepping, self.plan(run));
        let (first, count) = (run.first_level, steps.len());
        if let Some(which) = stepping.inject.map(|stations| stations as usize) {
            let start = if stepping.backwards { first + 1 - count } else { first };
            let table = &mut self.tables[which];
            self.columns[which].spread(&self.traces[which], start..start + count, table);
        }
        for action in run.legs.iter().flat_map(|leg| &leg.actions) {
            let Action::Accumulate(_, products) = action else { continue };
            for product in products {
                let Array::Volume(sum) = product.sum else { continue };
                self.volume(sum);
            }
        }
        if stepping.record {
            self.recorded();
            self.columns[1].clear(&mut self.tables[1], count);
        }
        let coded = run.legs.iter().flat_map(|leg| &leg.actions).find_map(|action| {
            let Snapshot { cells, location } = action.snapshot()?;
            matches!(location, Location::Codec).then_some((cells, action))
        });
        if let Some((cells, Action::Accumulate(..))) = coded {
            let (codec, values) = self.codec_for(cells);
            codec.decompress(values)?;
        }
        self.sweep(run, &steps)?;
        if let Some((cells, Action::Store(_))) = coded {
            let (codec, values) = self.codec_for(cells);
            codec.compress(values, shape_of(cells))?;
        }
        if stepping.record {
            let samples = first + 1..first + 1 + count;
            self.columns[1].gather(&self.tables[1], samples, &mut self.traces[1]);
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

    fn unload_compressed(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error> {
        Ok(self.codec.unload(room_bytes))
    }

    fn reload_compressed(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        self.codec.reload(bytes);
        Ok(())
    }

    fn overheads(&self) -> Overheads {
        self.buffer.overheads
    }
}
