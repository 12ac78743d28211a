//! Kirchhoff summation on a GPU. The host solves the tables and filters the traces, and does so
//! for one chunk while the GPU sums the last group of the one before.

mod arguments;
mod check;

use crate::driver::{Buffer, Gpu, Program};
use crate::{Cuda, Error};
use arguments::{Arrays, Group, PATCH};
use echolith_grid::Window;
use echolith_kirchhoff::{Chunk, Operator, Rays, Summation, Table, Trace};
use echolith_wave::Backend;
use std::collections::{HashMap, HashSet};

/// A place, two times, a weight and a level.
const BYTES_PER_NODE: u64 = 20;
/// Of a group. Each reads and writes the whole image once, so it should hold some tens of traces.
const MOST_NODE_BYTES: u64 = 4 << 30;

fn program(is_3d: bool, is_weighted: bool) -> Program {
    Program::new("kirchhoff", &[include_str!("../../kernels/kirchhoff.cu")])
        .with("SOLID", u8::from(is_3d))
        .with("WEIGHTED", u8::from(is_weighted))
        .with("PATCH", PATCH)
}

pub fn programs() -> Vec<Program> {
    [false, true]
        .into_iter()
        .flat_map(|is_3d| [false, true].map(|weighted| program(is_3d, weighted)))
        .collect()
}

/// Serves one operator, whose tables and velocities it keeps.
pub struct Kirchhoff {
    device: Cuda,
    /// Each with the number of the last group that used it.
    tables: HashMap<[usize; 3], (u64, Buffer<f32>)>,
    groups: u64,
    rms: Option<Buffer<f32>>,
    eta: Option<Buffer<f32>>,
}

fn tables_of(trace: &Trace) -> impl Iterator<Item = &Table> {
    let blends = [&trace.source, &trace.receiver].map(|station| match &station.rays {
        Rays::Tabled(tables) => &tables[..],
        Rays::Straight { .. } => &[],
    });
    blends.into_iter().flatten().map(|(table, _)| &**table)
}

fn bytes_of(table: &Table) -> u64 {
    size_of_val(&table.mean_slowness[..]).next_multiple_of(16) as u64
}

impl Kirchhoff {
    pub fn new(device: Cuda) -> Self {
        Self { device, tables: HashMap::new(), groups: 0, rms: None, eta: None }
    }

    fn gpu(&self) -> &Gpu {
        &self.device.gpu
    }

    /// Drops the tables that have gone unused for longest, but none of the current group's.
    fn make_room(&mut self, bytes: u64) {
        // The pool may hand out a little more than is asked for.
        while self.gpu().memory.room_bytes() < bytes + bytes / 8 + 64 {
            let idle = self.tables.iter().filter(|(_, (used, _))| *used < self.groups);
            let Some((&key, _)) = idle.min_by_key(|(_, (used, _))| *used) else { return };
            self.tables.remove(&key);
        }
    }

    fn take<T>(&mut self, count: usize) -> Result<Buffer<T>, Error> {
        self.make_room((count * size_of::<T>()) as u64);
        self.gpu().memory.take(count)
    }

    fn copy_of<T: Copy>(&mut self, values: &[T]) -> Result<Buffer<T>, Error> {
        // Few sizes, so that the pool has one ready and nothing waits for an allocation.
        let buffer = self.take(values.len().next_power_of_two())?;
        self.gpu().stream.upload(values, &buffer)?;
        Ok(buffer)
    }

    /// Sums `traces`, which have `nodes` each, with `arrays` that lack only what is made here.
    fn sum_group(
        &mut self,
        operator: &Operator,
        window: &Window,
        traces: &[Trace],
        nodes: &[usize],
        mut arrays: Arrays,
    ) -> Result<(), Error> {
        for table in traces.iter().flat_map(tables_of) {
            self.tables.entry(table.key).and_modify(|(used, _)| *used = self.groups);
        }
        for table in traces.iter().flat_map(tables_of) {
            if !self.tables.contains_key(&table.key) {
                self.make_room(bytes_of(table));
                self.tables
                    .insert(table.key, (self.groups, self.gpu().copy_of(&table.mean_slowness)?));
            }
        }
        let mut end = 0;
        let twins = traces.iter().zip(nodes).map(|(trace, count)| {
            end += count;
            arguments::Trace::new(operator, trace, end - count, |table| {
                self.tables[&table.key].1.at(0)
            })
        });
        let twins: Vec<_> = twins.collect();
        let twins = self.copy_of(&twins)?;
        let room = end.next_power_of_two().max(2);
        let scratch =
            self.take::<f32>(if operator.weights().is_some() { 5 * room } else { room })?;
        (arrays.traces, arrays.samples) = (twins.at(0), scratch.at(0));
        let mut steps = vec!["time_nodes", "sum_traces"];
        if operator.weights().is_some() {
            (arrays.times, arrays.weights) = (scratch.at(room), scratch.at(3 * room));
            steps.insert(1, "weigh_nodes");
        }
        let group = Group::new(
            operator,
            window,
            arrays,
            traces.len(),
            nodes.iter().copied().fold(0, usize::max),
        );
        let program = program(operator.settings().image.is_3d(), operator.weights().is_some());
        for name in steps {
            let blocks =
                if name == "sum_traces" { group.image_blocks() } else { group.node_blocks() };
            // SAFETY: `Group` is the kernels' struct. The scratch holds every trace's nodes, an
            // operator's tables cover them, and the image holds every trace's window.
            unsafe {
                self.gpu().stream.run(self.gpu().kernel(&program, name, 0)?.on(blocks, group))?
            };
        }
        self.groups += 1;
        Ok(())
    }

    fn sum_chunk(
        &mut self,
        operator: &Operator,
        window: &Window,
        chunk: &Chunk,
        image: &Buffer<f32>,
    ) -> Result<(), Error> {
        let copies = self.copy_of(&chunk.samples)?;
        let [rms, eta] = [&self.rms, &self.eta].map(|it| it.as_ref().map_or(0, |it| it.at(0)));
        let arrays =
            Arrays { copies: copies.at(0), rms, eta, image: image.at(0), ..Arrays::default() };
        let held_bytes: usize = self.tables.values().map(|(_, table)| table.bytes()).sum();
        let free_bytes = self.gpu().memory.room_bytes() + held_bytes as u64;

        let nodes = chunk.traces.iter().map(|trace| {
            operator.lattice().nodes_for(&trace.window).iter().map(ExactSizeIterator::len).product()
        });
        let (nodes, mut first): (Vec<usize>, _) = (nodes.collect(), 0);
        while first < nodes.len() {
            let (mut node_bytes, mut table_bytes, mut keys) = (0, 0, HashSet::new());
            let fitting =
                chunk.traces[first..].iter().zip(&nodes[first..]).take_while(|(trace, count)| {
                    node_bytes +=
                        BYTES_PER_NODE * **count as u64 + size_of::<arguments::Trace>() as u64;
                    table_bytes += tables_of(trace)
                        .filter(|table| keys.insert(table.key))
                        .map(bytes_of)
                        .sum::<u64>();
                    node_bytes <= MOST_NODE_BYTES.min(free_bytes / 5)
                        && table_bytes <= free_bytes / 2
                });
            let group = first..first + fitting.count().max(1);
            first = group.end;
            self.sum_group(operator, window, &chunk.traces[group.clone()], &nodes[group], arrays)?;
        }
        Ok(())
    }
}

impl From<Error> for echolith_kirchhoff::Error {
    fn from(error: Error) -> Self {
        Self::Device(error.to_string())
    }
}

impl Summation for Kirchhoff {
    fn describe(&self) -> String {
        self.device.describe()
    }

    fn sum(
        &mut self,
        operator: &Operator,
        window: &Window,
        chunks: &mut dyn Iterator<Item = Result<Chunk, echolith_kirchhoff::Error>>,
    ) -> Result<Vec<f32>, echolith_kirchhoff::Error> {
        self.groups += 1;
        if let (None, Some(rms)) = (&self.rms, operator.rms()) {
            self.rms = Some(self.gpu().copy_of(&rms.values)?);
            self.eta = operator.eta().map(|eta| self.gpu().copy_of(&eta.values)).transpose()?;
        }
        let mut values = vec![0.0; window.iter().map(ExactSizeIterator::len).product()];
        let image = self.take(values.len())?;
        self.gpu().stream.clear(&image)?;
        for chunk in chunks {
            self.sum_chunk(operator, window, &chunk?, &image)?;
        }
        self.gpu().stream.download(&image, &mut values)?;
        Ok(values)
    }
}
