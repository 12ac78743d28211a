//! The plainest back end: scalar, in `f64`, on one thread, and with every cell at every step.

use crate::backend::{
    Action, Array, Backend, Capabilities, Location, Request, Run, Snapshot, Stations, Unloaded,
    Workspace, count_of, shape_of,
};
use crate::cpml::CpmlCoefficients;
use crate::equation::ReferenceStep;
use crate::host_codec::HostCodec;
use crate::scheme::{CENTRE, FIRST, SECOND};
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
        let arrays =
            ArrayBytes { shared: 2 * volume, wavefield: 8 * volume, volume, codec: volume };
        Capabilities::on_host(Needs::new(size, arrays), 16)
    }

    fn open(&mut self, request: &Request) -> Result<Box<dyn Workspace>, Error> {
        let size = request.shot.size();
        Ok(Box::new(ReferenceShot {
            shot: request.shot.clone(),
            single_precision: self.single_precision,
            wavefields: vec![Wavefield::default(); request.wavefields],
            volumes: vec![vec![0.0; size.grid.cells()]; request.volumes],
            store: vec![0.0; request.store_floats],
            codec: HostCodec::default(),
            traces: [0, size.receivers].map(|count| Traces::zeros(count, size.levels)),
        }))
    }
}

#[derive(Clone, Default)]
struct Wavefield {
    newest: Vec<f64>,
    earlier: Vec<f64>,
    /// The absorbing layer's ψ and ζ, for each axis.
    memory: [[Vec<f64>; 2]; 3],
}

struct ReferenceShot {
    shot: Arc<Shot>,
    single_precision: bool,
    wavefields: Vec<Wavefield>,
    /// Each covers the whole grid.
    volumes: Vec<Vec<f64>>,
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
        self.wavefields[wavefield] = Wavefield { earlier: newest.clone(), newest, memory };
        Ok(())
    }

    fn reverse_time(&mut self, wavefield: usize) {
        let Wavefield { newest, earlier, .. } = &mut self.wavefields[wavefield];
        std::mem::swap(newest, earlier);
    }

    fn advance(&mut self, run: &Run) -> Result<(), Error> {
        let (shot, stepping, mut level) = (self.shot.clone(), run.stepping, run.first_level);
        let (medium, grid) = (shot.medium(), shot.size().grid);
        for leg in &run.legs {
            for _ in 0..leg.steps {
                let wavefield = &mut self.wavefields[stepping.wavefield];
                wavefield.step(medium);
                let newest = &mut wavefield.newest;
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
        self.write(Array::Volume(volume), &self.shot.size().imaged(), values);
        Ok(())
    }

    fn take_volume(&mut self, volume: usize) -> Result<Vec<f32>, Error> {
        Ok(narrowed(self.read(Array::Volume(volume), &self.shot.size().imaged())))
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
    fn array(&mut self, array: Array) -> &mut [f64] {
        match array {
            Array::Newest(wavefield) => &mut self.wavefields[wavefield].newest,
            Array::Earlier(wavefield) => &mut self.wavefields[wavefield].earlier,
            Array::Volume(volume) => &mut self.volumes[volume],
        }
    }

    fn read(&mut self, array: Array, cells: &Window) -> Vec<f64> {
        let (grid, array) = (self.shot.size().grid, self.array(array));
        cells_of(cells).map(|cell| array[grid.index(cell)]).collect()
    }

    fn write(&mut self, array: Array, cells: &Window, values: impl Iterator<Item = f64>) {
        let (grid, array) = (self.shot.size().grid, self.array(array));
        cells_of(cells).zip(values).for_each(|(cell, value)| array[grid.index(cell)] = value);
    }

    fn act(&mut self, wavefield: usize, action: &Action) -> Result<(), Error> {
        let newest = Array::Newest(wavefield);
        match action {
            Action::Store(Snapshot { cells, location: Location::Store(offset) })
            | Action::SaveBox(cells, offset) => {
                let values = self.read(newest, cells);
                self.store[*offset..][..values.len()].copy_from_slice(&values);
            }
            Action::Store(Snapshot { cells, .. }) => {
                let values = narrowed(self.read(newest, cells));
                self.codec.compress(&values, shape_of(cells))?;
            }
            Action::RestoreBox(cells, terms) => {
                let sum =
                    |i| terms.iter().map(|&(at, by)| f64::from(by) * self.store[at + i]).sum();
                let values: Vec<f64> = (0..count_of(cells)).map(sum).collect();
                self.write(newest, cells, values.into_iter());
            }
            Action::Accumulate(Snapshot { cells, location }, products) => {
                let snapshot = match *location {
                    Location::Wavefield => self.read(newest, cells),
                    Location::Store(offset) => self.store[offset..][..count_of(cells)].to_vec(),
                    Location::Codec => {
                        let mut values = vec![0.0; count_of(cells)];
                        self.codec.decompress(&mut values)?;
                        values.into_iter().map(f64::from).collect()
                    }
                };
                for product in products {
                    let factor = product.factor.map_or(snapshot.clone(), |it| self.read(it, cells));
                    let terms =
                        self.read(product.sum, cells).into_iter().zip(factor).zip(&snapshot);
                    self.write(product.sum, cells, terms.map(|((sum, a), b)| sum + a * b));
                }
            }
        }
        Ok(())
    }
}

impl Wavefield {
    fn step(&mut self, medium: &Medium) {
        let (grid, now) = (&medium.grid, &self.newest);
        let all = grid.shape.map(|cells| 0..cells);
        let mut laplacian = vec![0.0; grid.cells()];
        for &axis in grid.axes() {
            // The value `offset` cells along the axis: zero off the grid, odd about a free surface.
            let beside = |values: &[f64], mut cell: [usize; 3], offset: isize| {
                let position = cell[axis] as isize + offset;
                cell[axis] = position.unsigned_abs();
                match position {
                    ..0 if axis == 2 && medium.layers.free_surface() => -values[grid.index(cell)],
                    0.. if cell[axis] < grid.shape[axis] => values[grid.index(cell)],
                    _ => 0.0,
                }
            };
            // The staggered derivative half a cell past the one `offset` from `cell`.
            let slope = |values: &[f64], cell, offset: isize| {
                let at = |distance| beside(values, cell, offset + distance);
                FIRST[0] * (at(1) - at(0)) + FIRST[1] * (at(2) - at(-1))
            };
            let recurse = |with: &CpmlCoefficients, cell: [usize; 3], memory: f64, input: f64| {
                f64::from(with.decay[cell[axis]]) * memory
                    + f64::from(with.gain[cell[axis]]) * input
            };
            let (cpml, [psi, zeta]) = (&medium.cpml[axis], &mut self.memory[axis]);
            for (i, cell) in cells_of(&all).enumerate() {
                psi[i] = recurse(&cpml.between_cells, cell, psi[i], slope(now, cell, 0));
            }
            for (i, cell) in cells_of(&all).enumerate() {
                let mut curvature = CENTRE * now[i] + slope(psi, cell, -1);
                for (by, weight) in (1..).zip(SECOND) {
                    curvature += weight * (beside(now, cell, by) + beside(now, cell, -by));
                }
                zeta[i] = recurse(&cpml.at_cells, cell, zeta[i], curvature);
                let Stretch { lateral_weight, potential, .. } = &medium.stretch;
                laplacian[i] += match axis {
                    2 => curvature + zeta[i] - f64::from(potential[cell[2]]) * now[i],
                    _ => (curvature + zeta[i]) * f64::from(lateral_weight[cell[2]]),
                };
            }
        }
        (medium.equation.reference_step)(ReferenceStep {
            now,
            laplacian: &laplacian,
            courant_squared: &medium.courant_squared,
            coefficients: &medium.coefficients.fields,
            next: &mut self.earlier,
        });
        std::mem::swap(&mut self.newest, &mut self.earlier);
    }
}
