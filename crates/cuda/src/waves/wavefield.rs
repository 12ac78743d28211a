//! A medium and its wavefields on the device, and the launches of their steps.

use super::cpml::{CpmlArguments, DeviceCpml};
use super::kernels::{flux_program, step_program};
use super::layout::{Layout, QUAD};
use super::stations::{DeviceStations, InjectionArguments};
use super::tuning::Tuning;
use crate::Error;
use crate::driver::{Address, Buffer, Gpu, Graph, Kernel, Launch, Part, THREADS};
use echolith_wave::backend::{HaloPlanes, Leg, Stepping};
use echolith_wave::equation::SHEAR_SHARE;
use echolith_wave::scheme::RADIUS;
use echolith_wave::stretch::Stretch;
use echolith_wave::{Shot, Station};
use std::collections::HashMap;

#[repr(C)]
#[derive(Clone, Copy)]
struct FindSpans {
    cells: Layout,
    /// The blocks' levels, the clock, the two kinds of span, and the stamps.
    arrays: [Address; 5],
    levels: LegLevels,
    depths: [i32; 2],
    planes: [i32; 2],
    takes_others: i32,
    tile_planes: i32,
}

/// The cells of a leg's first step. A slab takes that step in two parts, while its halos travel and
/// once they have come. Each names the planes that are right before they do.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FirstStep {
    Whole,
    /// Those that reach no other planes. The leg goes no further.
    Interior([i32; 2]),
    Edges([i32; 2]),
}

/// The levels at which a leg's cells are active and at which it ends, counted from its start.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LegLevels {
    from: i32,
    to: i32,
    end: i32,
    keeps_cells: i32,
}

/// What the steps, injection and recording all take.
#[repr(C)]
#[derive(Clone, Copy)]
struct Level {
    cells: Layout,
    values: Address,
    courant_squared: Address,
    clock: Address,
    tick: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Step {
    next: Level,
    cpml: [CpmlArguments; 3],
    injection: InjectionArguments,
    now: Address,
    depth_weights: Address,
    spans: Address,
    stamps: Address,
    tile_planes: i32,
    share: f32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Fluxes {
    cells: Layout,
    now: [Address; 2],
    earlier: [Address; 2],
    /// The medium, the fluxes, the depth map's slope, the spans, the stamps and the clock.
    arrays: [Address; 6],
    tile_planes: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Inject(Level, InjectionArguments);

#[repr(C)]
#[derive(Clone, Copy)]
struct Record {
    level: Level,
    stations: Address,
    traces: Address,
    count: i32,
    samples: i32,
}

/// What all the wavefields of a shot share.
pub struct DeviceMedium {
    pub layout: Layout,
    /// (v Δt / Δz)², and then each of the equation's coefficients.
    pub arrays: Buffer<f32>,
    /// A row of J², one of U and one of the slope; see [`echolith_wave::stretch`].
    depth_weights: Buffer<f32>,
    /// The sources, and the receivers.
    pub stations: [DeviceStations; 2],
    /// The depths of a snapshot at the level that the latest leg reached.
    pub snapshot_spans: Buffer<[i32; 2]>,
    /// The arrays of kernels/active_region.cu.
    block_levels: Buffer<[u32; 2]>,
    clock: Buffer<i32>,
    spans: Buffer<[i32; 2]>,
    stamps: Buffer<i32>,
    snapshot_depths: [i32; 2],
    tile_planes: usize,
    find_spans: Kernel,
    step: Kernel,
    /// Those that find the fluxes and add their divergence, if the equation has any.
    fluxes: Vec<Kernel>,
    /// In 2-D the step itself injects.
    inject: Option<Kernel>,
    record: Kernel,
}

impl DeviceMedium {
    /// The caller fills [`Self::arrays`].
    pub fn new(
        gpu: &Gpu,
        shot: &Shot,
        injects_receivers: bool,
        tuning: Tuning,
    ) -> Result<Self, Error> {
        let (size, layout) = (shot.size(), Layout::new(&shot.size().grid));
        let (is_3d, [planes, rows, depths]) = (layout.is_3d(), layout.shape());
        let across = rows.div_ceil(tuning.tile_rows()) * depths.div_ceil(tuning.tile_depths);
        let fewest_tiles = tuning.tiles_per_multiprocessor * gpu.multiprocessors();
        let is_ample = |length: &usize| across * planes.div_ceil(*length) >= fewest_tiles;
        let tile_planes = if is_3d {
            [128, 64, 32].into_iter().find(is_ample).unwrap_or(16)
        } else {
            tuning.tile_rows()
        };
        let program = step_program(size.equation, is_3d, size.layers.free_surface(), tuning)?;
        let [_, _, imaged] = size.imaged();
        let Stretch { lateral_weight, potential, slope, .. } = shot.medium().stretch();
        let padding = vec![0.0; layout.pitch() - depths];
        let mut fluxes = Vec::new();
        if let Some(terms) = size.equation.anisotropy {
            let program = flux_program(terms, is_3d, size.layers.free_surface(), tuning);
            for name in ["find_fluxes", "add_divergence"] {
                fluxes.push(gpu.kernel(&program, name, 0)?);
            }
        }
        Ok(Self {
            layout,
            fluxes,
            depth_weights: gpu.copy_of(
                &[&lateral_weight[..], &padding, potential, &padding, slope, &padding].concat(),
            )?,
            arrays: gpu.zeros(shot.medium().arrays().count() * layout.floats())?,
            stations: [
                DeviceStations::new(gpu, shot, shot.sources(), true)?,
                DeviceStations::new(gpu, shot, shot.receivers(), injects_receivers)?,
            ],
            snapshot_spans: gpu.memory.take(layout.block_columns())?,
            block_levels: gpu.copy_of(shot.active_region().block_levels())?,
            clock: gpu.memory.take(1)?,
            spans: gpu.memory.take(layout.block_columns())?,
            stamps: gpu.zeros(across * planes.div_ceil(tile_planes))?,
            snapshot_depths: [imaged.start / QUAD * QUAD, imaged.end.next_multiple_of(QUAD)]
                .map(|z| z as i32),
            tile_planes,
            find_spans: gpu.kernel(&program, "find_spans", 0)?,
            step: gpu.kernel(&program, "step", if is_3d { tuning.shared_bytes() } else { 0 })?,
            inject: is_3d.then(|| gpu.kernel(&program, "inject", 0)).transpose()?,
            record: gpu.kernel(&program, "record", 0)?,
        })
    }

    /// For the cells of a `part`, in kernels that depend on planes as far off as `reach`.
    fn find_spans(&self, levels: LegLevels, part: FirstStep, reach: usize) -> Launch {
        let Self { block_levels, clock, spans, snapshot_spans, stamps, .. } = self;
        let [first, end] = match part {
            FirstStep::Whole => [0, 0],
            FirstStep::Interior(planes) | FirstStep::Edges(planes) => planes,
        };
        let arguments = FindSpans {
            cells: self.layout,
            arrays: [
                block_levels.at(0),
                clock.at(0),
                spans.at(0),
                snapshot_spans.at(0),
                stamps.at(0),
            ],
            levels,
            depths: self.snapshot_depths,
            planes: [first + reach as i32, end - reach as i32],
            takes_others: (!matches!(part, FirstStep::Interior(_))).into(),
            tile_planes: self.tile_planes as i32,
        };
        self.find_spans.on(spans.count().div_ceil(THREADS), arguments)
    }
}

struct Field {
    levels: [Buffer<f32>; 2],
    cpml: [Option<DeviceCpml>; 3],
}

pub struct Wavefield {
    fields: Vec<Field>,
    fluxes: Option<Buffer<f32>>,
    /// The number of steps so far, modulo 2, which is also the index of the newest level.
    parity: usize,
    /// A graph for each kind of leg, and each parity of its first step.
    graphs: HashMap<(Stepping, LegLevels, FirstStep, usize), Graph>,
}

impl Wavefield {
    pub fn new(gpu: &Gpu, shot: &Shot) -> Result<Self, Error> {
        let (size, layout) = (shot.size(), Layout::new(&shot.size().grid));
        let field = |_| {
            let mut cpml = [None, None, None];
            for &axis in size.grid.axes() {
                cpml[axis] = Some(DeviceCpml::new(gpu, &layout, axis, shot)?);
            }
            let levels = [gpu.memory.take(layout.floats())?, gpu.memory.take(layout.floats())?];
            Ok(Field { levels, cpml })
        };
        let fields = (0..size.equation.fields).map(field).collect::<Result<_, Error>>()?;
        let fluxes = (size.fluxes() > 0).then(|| gpu.memory.take(size.fluxes() * layout.floats()));
        Ok(Self { fields, fluxes: fluxes.transpose()?, parity: 0, graphs: HashMap::new() })
    }

    pub fn reset(&mut self, gpu: &Gpu) -> Result<(), Error> {
        self.parity = 0;
        let levels = self.fields.iter().flat_map(|field| &field.levels);
        levels.chain(&self.fluxes).try_for_each(|array| gpu.stream.clear(array))?;
        self.fields
            .iter()
            .flat_map(|field| field.cpml.iter().flatten())
            .try_for_each(|cpml| cpml.reset(gpu))
    }

    pub fn reverse_time(&mut self) {
        self.fields.iter_mut().for_each(|field| field.levels.swap(0, 1));
        self.graphs.clear();
    }

    /// The level of a field that is `age` steps older than the newest.
    pub fn level(&self, field: usize, age: usize) -> &Buffer<f32> {
        &self.fields[field].levels[(self.parity + age) % 2]
    }

    /// All that it holds of a halo, which lies in no layer across x.
    pub fn halo(&self, layout: Layout, HaloPlanes { newest, rest }: &HaloPlanes) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        for (field, Field { cpml, .. }) in self.fields.iter().enumerate() {
            for (age, xs) in [newest, rest].into_iter().enumerate() {
                parts.push(
                    self.level(field, age).part(xs.start * layout.plane()..xs.end * layout.plane()),
                );
            }
            parts.extend(cpml[1..].iter().flatten().flat_map(|it| it.planes(self.parity, rest)));
        }
        parts
    }

    /// Queues the steps of a leg from the level `start`, as one graph.
    ///
    /// # Safety
    /// `medium` is always the same one, of this wavefield's shot. Its traces have the leg's levels.
    pub unsafe fn advance(
        &mut self,
        gpu: &Gpu,
        medium: &DeviceMedium,
        stepping: Stepping,
        start: usize,
        (leg, first_step): (&Leg, FirstStep),
    ) -> Result<(), Error> {
        let since = |level: usize| level as i32 - start as i32;
        let (from, keeps_cells) =
            (leg.active.from.map_or(0, since), leg.active.from.is_none().into());
        let levels =
            LegLevels { from, to: since(leg.active.to), end: since(leg.end_level), keeps_cells };
        let key = (stepping, levels, first_step, self.parity);
        let is_interior = matches!(first_step, FirstStep::Interior(_));
        if !self.graphs.contains_key(&key) {
            let mut launches = self.launches(medium, stepping, 0, Some((levels, first_step)));
            for step in (1..leg.steps).filter(|_| !is_interior) {
                let widens = step == 1 && first_step != FirstStep::Whole;
                let spans = widens.then_some((levels, FirstStep::Whole));
                launches.extend(self.launches(medium, stepping, step, spans));
            }
            self.graphs.insert(key, gpu.stream.graph(launches)?);
        }
        if !is_interior {
            self.parity = (self.parity + leg.steps) % 2;
        }
        gpu.stream.set(&medium.clock, start as i32)?;
        // SAFETY: the graph names only this wavefield's buffers and the medium's, which were sized
        // for one layout. The caller vouches for the samples.
        unsafe { gpu.stream.replay(&self.graphs[&key]) }
    }

    /// The launches of the step that comes `step` after the next one. It has the cells of the step
    /// before, unless it is given new `spans`.
    fn launches(
        &self,
        medium: &DeviceMedium,
        stepping: Stepping,
        step: usize,
        spans: Option<(LegLevels, FirstStep)>,
    ) -> Vec<Launch> {
        let direction = if stepping.backwards { -1 } else { 1 };
        let next = Level {
            cells: medium.layout,
            values: self.level(0, step + 1).at(0),
            courant_squared: medium.arrays.at(0),
            clock: medium.clock.at(0),
            tick: direction * step as i32,
        };
        let injected = stepping.inject.map(|which| &medium.stations[which as usize]);
        let injection = injected.map(|stations| stations.injection).unwrap_or_default();
        let of_axis = |cpml: &DeviceCpml| cpml.arguments(self.parity + step);
        let (tiles, tile_planes) = (medium.stamps.count(), medium.tile_planes as i32);
        let find_spans = |(levels, part), reach| medium.find_spans(levels, part, reach);
        let mut launches = Vec::from_iter(spans.map(|it| find_spans(it, RADIUS)));
        let split = spans.filter(|it| it.1 != FirstStep::Whole);
        if let Some(fluxes) = &self.fluxes {
            let of_age = |age| [0, self.fields.len() - 1].map(|field| self.level(field, age).at(0));
            let DeviceMedium { layout, arrays, depth_weights, spans, stamps, clock, .. } = medium;
            let slope = depth_weights.at(2 * layout.pitch());
            let arrays =
                [arrays.at(0), fluxes.at(0), slope, spans.at(0), stamps.at(0), clock.at(0)];
            let (now, earlier) = (of_age(step), of_age(step + 1));
            let arguments = Fluxes { cells: *layout, now, earlier, arrays, tile_planes };
            launches.push(medium.fluxes[0].on(tiles, arguments));
            launches.extend(split.map(|it| find_spans(it, 2 * RADIUS)));
            launches.push(medium.fluxes[1].on(tiles, arguments));
        }
        for (field, (injection, share)) in
            (0..self.fields.len()).zip([(injection, 1.0), (Default::default(), SHEAR_SHARE)])
        {
            let arguments = Step {
                next: Level { values: self.level(field, step + 1).at(0), ..next },
                cpml: self.fields[field]
                    .cpml
                    .each_ref()
                    .map(|it| it.as_ref().map(of_axis).unwrap_or_default()),
                injection,
                now: self.level(field, step).at(0),
                depth_weights: medium.depth_weights.at(0),
                spans: medium.spans.at(0),
                stamps: medium.stamps.at(0),
                tile_planes,
                share,
            };
            launches.push(medium.step.on(tiles, arguments));
        }
        if let Some((_, FirstStep::Interior(_))) = spans {
            return launches;
        }
        let blocks = injection.columns().div_ceil(THREADS / 4);
        launches.extend(medium.inject.as_ref().map(|it| it.on(blocks, Inject(next, injection))));
        if stepping.record {
            let DeviceStations { table, traces, samples, .. } = &medium.stations[1];
            let arguments = Record {
                level: Level { tick: next.tick + direction, ..next },
                stations: table.at(0),
                traces: traces.at(0),
                count: table.count() as i32,
                samples: *samples as i32,
            };
            launches.push(
                medium.record.on(table.count().div_ceil(THREADS / Station::WIDTH), arguments),
            );
        }
        launches
    }
}
