//! The plainest back end: scalar, in `f64`, on one thread, and with every cell at every step.

use crate::backend::{
    Action, Array, Backend, Capabilities, Location, Request, Run, Snapshot, Stations, Unloaded,
    Wall, Workspace, count_of, shape_of,
};
use crate::cpml::CpmlCoefficients;
use crate::equation::ReferenceStep;
use crate::host_codec::HostCodec;
use crate::scheme::{CENTRE, FIRST, SECOND, filtered};
use crate::stretch::Stretch;
use crate::{ArrayBytes, Error, Medium, Needs, Shot, Size};
use echolith_grid::{Traces, Window, cells_of};
use std::sync::Arc;

#[derive(Clone, Copy, Default)]
pub struct Reference {
    /// Rounds each level to `f32`, which shows how far another back end may stray.
    pub single_precision: bool,
}

impl Backend for Reference {
    fn describe(&self) -> String {
        "scalar reference".into()
    }

    fn capabilities(&self, size: &Size) -> Capabilities {
        let volume = (size.grid.cells() * size_of::<f64>()) as u64;
        let arrays = ArrayBytes {
            shared: (2 + size.coefficients() as u64) * volume,
            wavefield: 8 * size.equation.fields as u64 * volume,
            volume,
            codec: volume,
        };
        Capabilities::on_host(Needs::new(size, arrays), 16)
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Workspace>, Error> {
        let size = request.shot.size();
        Ok(Box::new(ReferenceShot {
            shot: request.shot.clone(),
            single_precision: self.single_precision,
            wavefields: vec![Vec::new(); request.wavefields],
            volumes: vec![vec![0.0; size.grid.cells()]; request.volumes],
            pair_sums: vec![0.0; size.pair_floats()],
            store: vec![0.0; request.store_floats],
            codec: HostCodec::default(),
            traces: [0, size.receivers].map(|count| Traces::zeros(count, size.levels)),
        }))
    }
}

#[derive(Clone)]
struct Field {
    newest: Vec<f64>,
    earlier: Vec<f64>,
    /// The absorbing layer's ψ and ζ, for each axis.
    memory: [[Vec<f64>; 2]; 3],
}

struct ReferenceShot {
    shot: Arc<Shot>,
    single_precision: bool,
    wavefields: Vec<Vec<Field>>,
    /// Each covers the whole grid.
    volumes: Vec<Vec<f64>>,
    pair_sums: Vec<f64>,
    store: Vec<f64>,
    codec: HostCodec,
    /// The traces of the sources, and those of the receivers.
    traces: [Traces; 2],
}

impl Workspace for ReferenceShot {
    fn reset(&mut self, wavefield: usize, profile: Option<&[f32]>) -> Result<(), Error> {
        let all = self.shot.size().grid.shape.map(|cells| 0..cells);
        let value = |[x, y, z]: [usize; 3]| profile.map_or(0.0, |it| it[x + y + z].into());
        let newest: Vec<f64> = cells_of(&all).map(value).collect();
        let memory = [(); 3].map(|()| [(); 2].map(|()| vec![0.0; newest.len()]));
        let field = Field { earlier: newest.clone(), newest, memory };
        self.wavefields[wavefield] = vec![field; self.shot.size().equation.fields];
        Ok(())
    }

    fn reverse_time(&mut self, wavefield: usize) {
        for Field { newest, earlier, .. } in &mut self.wavefields[wavefield] {
            std::mem::swap(newest, earlier);
        }
    }

    fn advance(&mut self, run: &Run) -> Result<(), Error> {
        let (shot, stepping, mut level) = (self.shot.clone(), run.stepping, run.first_level);
        let (medium, grid) = (shot.medium(), shot.size().grid);
        for leg in &run.legs {
            for _ in 0..leg.steps {
                let wavefield = &mut self.wavefields[stepping.wavefield];
                step(wavefield, medium);
                let newest = &mut wavefield[0].newest;
                if let Some(which) = stepping.inject {
                    let traces = self.traces[which as usize].iter();
                    for (station, trace) in which.of(&shot).iter().zip(traces) {
                        let force = medium.source_scale() * f64::from(trace[level]);
                        for (i, weight) in station.cells(&grid) {
                            newest[i] += f64::from(medium.courant_squared[i]) * weight * force;
                        }
                    }
                }
                if self.single_precision {
                    newest.iter_mut().for_each(|value| *value = f64::from(*value as f32));
                }
                level = if stepping.backwards { level - 1 } else { level + 1 };
                let receivers = shot.receivers().iter().filter(|_| stepping.record);
                for (station, trace) in receivers.zip(self.traces[1].iter_mut()) {
                    let terms = station.cells(&grid).map(|(i, weight)| newest[i] * weight);
                    trace[level] = terms.sum::<f64>() as f32;
                }
            }
            leg.actions.iter().try_for_each(|action| self.act(stepping.wavefield, action))?;
        }
        Ok(())
    }

    fn load_traces(&mut self, stations: Stations, traces: Traces) -> Result<(), Error> {
        self.traces[stations as usize] = traces;
        Ok(())
    }

    fn take_recorded(&mut self) -> Result<Traces, Error> {
        Ok(self.traces[1].clone())
    }

    fn load_volume(&mut self, volume: usize, values: Vec<f32>) -> Result<(), Error> {
        let values = values.into_iter().map(f64::from);
        self.write((Array::Volume(volume), 0), &self.shot.size().imaged(), values);
        Ok(())
    }

    fn take_volume(&mut self, volume: usize) -> Result<Vec<f32>, Error> {
        let values = self.read((Array::Volume(volume), 0), &self.shot.size().imaged());
        self.volumes[volume].fill(0.0);
        Ok(narrowed(values))
    }

    fn take_pair_sums(&mut self) -> Result<Vec<f32>, Error> {
        Ok(narrowed(self.pair_sums.iter_mut().map(std::mem::take).collect()))
    }

    fn unload_compressed(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error> {
        Ok(self.codec.unload(room_bytes))
    }

    fn reload_compressed(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        self.codec.reload(bytes);
        Ok(())
    }
}

fn narrowed(values: Vec<f64>) -> Vec<f32> {
    values.into_iter().map(|value| value as f32).collect()
}

impl ReferenceShot {
    fn array(&mut self, (array, field): (Array, usize)) -> &mut [f64] {
        match array {
            Array::Newest(wavefield) => &mut self.wavefields[wavefield][field].newest,
            Array::Earlier(wavefield) => &mut self.wavefields[wavefield][field].earlier,
            Array::Volume(volume) => &mut self.volumes[volume],
        }
    }

    fn read(&mut self, array: (Array, usize), cells: &Window) -> Vec<f64> {
        let (grid, array) = (self.shot.size().grid, self.array(array));
        cells_of(cells).map(|cell| array[grid.index(cell)]).collect()
    }

    fn write(&mut self, array: (Array, usize), cells: &Window, values: impl Iterator<Item = f64>) {
        let (grid, array) = (self.shot.size().grid, self.array(array));
        cells_of(cells).zip(values).for_each(|(cell, value)| array[grid.index(cell)] = value);
    }

    fn snapshot(&mut self, wavefield: usize, snapshot: &Snapshot) -> Result<Vec<f64>, Error> {
        let Snapshot { field, cells, location } = snapshot;
        Ok(match *location {
            Location::Wavefield => self.read((Array::Newest(wavefield), *field), cells),
            Location::Store(offset) => self.store[offset..][..count_of(cells)].to_vec(),
            Location::Codec => {
                let mut values = vec![0.0; count_of(cells)];
                self.codec.decompress(&mut values)?;
                values.into_iter().map(f64::from).collect()
            }
        })
    }

    fn act(&mut self, wavefield: usize, action: &Action) -> Result<(), Error> {
        let newest = |field: &usize| (Array::Newest(wavefield), *field);
        match action {
            Action::Store(Snapshot { field, cells, location: Location::Store(offset) }) => {
                let values = self.read(newest(field), cells);
                self.store[*offset..][..values.len()].copy_from_slice(&values);
            }
            Action::Store(Snapshot { field, cells, .. }) => {
                let values = narrowed(self.read(newest(field), cells));
                self.codec.compress(&values, shape_of(cells))?;
            }
            Action::SaveWall(Wall { field, cells, offset }, level) => {
                let values = self.read(newest(field), cells);
                self.store[level + offset..][..values.len()].copy_from_slice(&values);
            }
            Action::RestoreWall(Wall { field, cells, offset }, terms) => {
                let sum = |i| {
                    terms.iter().map(|&(at, by)| f64::from(by) * self.store[at + offset + i]).sum()
                };
                let values: Vec<f64> = (0..count_of(cells)).map(sum).collect();
                self.write(newest(field), cells, values.into_iter());
            }
            Action::CorrelatePairs(snapshot @ Snapshot { field, cells, .. }, adjoint) => {
                let (shot, values) = (self.shot.clone(), self.snapshot(wavefield, snapshot)?);
                let factors = self.read((Array::Newest(*adjoint), *field), cells);
                let ([_, rows, depths], [.., imaged]) = (shape_of(cells), shot.size().imaged());
                let index = |[x, y]: [usize; 2], z: usize| {
                    let is_held = (0..3).all(|axis| cells[axis].contains(&[x, y, z][axis]));
                    let [x0, y0, z0] = cells.each_ref().map(|range| range.start);
                    is_held.then(|| ((x - x0) * rows + y - y0) * depths + z - z0)
                };
                let sums = self.pair_sums.chunks_mut(imaged.len()).zip(shot.column_pairs());
                for (sums, &[first, second]) in sums {
                    for (sum, z) in sums.iter_mut().zip(imaged.clone()) {
                        let both = index(first, z).zip(index(second, z));
                        *sum += both.map_or(0.0, |(a, b)| values[a] * factors[b]);
                    }
                }
            }
            Action::Accumulate(snapshot @ Snapshot { field, cells, .. }, products) => {
                let snapshot = self.snapshot(wavefield, snapshot)?;
                for product in products {
                    let factor = product
                        .factor
                        .map_or(snapshot.clone(), |it| self.read((it, *field), cells));
                    let sum = (product.sum, *field);
                    let terms = self.read(sum, cells).into_iter().zip(factor).zip(&snapshot);
                    self.write(sum, cells, terms.map(|((sum, a), b)| sum + a * b));
                }
            }
        }
        Ok(())
    }
}

fn step(fields: &mut [Field], medium: &Medium) {
    let terms = fields.iter_mut().map(|field| field.laplacian(medium)).collect();
    let mut step = ReferenceStep {
        grid: &medium.grid,
        free_surface: medium.layers.free_surface(),
        depth_slope: &medium.stretch.slope,
        coefficients: &medium.coefficients.arrays,
        now: fields.iter().map(|field| &field.newest[..]).collect(),
        terms,
    };
    (medium.equation.reference_terms)(&mut step);
    for (terms, Field { newest, earlier, .. }) in { step }.terms.into_iter().zip(fields) {
        for (i, next) in earlier.iter_mut().enumerate() {
            *next = 2.0 * newest[i] - *next + f64::from(medium.courant_squared[i]) * terms[i];
        }
        std::mem::swap(newest, earlier);
    }
}

impl Field {
    /// The Laplacian of the newest level, with which the absorbing layer's memory advances.
    fn laplacian(&mut self, medium: &Medium) -> Vec<f64> {
        let (grid, now) = (&medium.grid, &self.newest);
        let Stretch { lateral_weight, potential, .. } = &medium.stretch;
        let mirror = -f64::from(medium.layers.free_surface());
        let mut laplacian = vec![0.0; grid.cells()];
        for &axis in grid.axes() {
            // The staggered derivative half a cell past the one `by` cells on.
            let slope = |values: &[f64], by: isize| {
                let taps = [(2, FIRST[1]), (1, FIRST[0]), (0, -FIRST[0]), (-1, -FIRST[1])];
                filtered(grid, axis, values, taps.map(|(at, weight)| (at + by, weight)), mirror)
            };
            let stride: usize = grid.shape[axis + 1..].iter().product();
            let recurse = |with: &CpmlCoefficients, memory: &mut [f64], input: &[f64]| {
                let runs = memory.chunks_mut(stride).zip(input.chunks(stride));
                for ((memory, input), (&decay, &gain)) in
                    runs.zip(with.decay.iter().zip(&with.gain).cycle())
                {
                    for (memory, input) in memory.iter_mut().zip(input) {
                        *memory = f64::from(decay) * *memory + f64::from(gain) * input;
                    }
                }
            };
            let (cpml, [psi, zeta]) = (&medium.cpml[axis], &mut self.memory[axis]);
            recurse(&cpml.between_cells, psi, &slope(now, 0));
            let taps = (1..).zip(SECOND).flat_map(|(by, weight)| [(by, weight), (-by, weight)]);
            let mut curvature = filtered(grid, axis, now, taps.chain([(0, CENTRE)]), mirror);
            curvature.iter_mut().zip(slope(psi, -1)).for_each(|(sum, more)| *sum += more);
            recurse(&cpml.at_cells, zeta, &curvature);
            for (i, z) in (0..grid.cells()).zip((0..grid.shape[2]).cycle()) {
                laplacian[i] += match axis {
                    2 => curvature[i] + zeta[i] - f64::from(potential[z]) * now[i],
                    _ => (curvature[i] + zeta[i]) * f64::from(lateral_weight[z]),
                };
            }
        }
        laplacian
    }
}
