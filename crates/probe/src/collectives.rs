//! Broadcast, reduction and all-to-all on buffers of floats, by any of the planner's algorithms.

use crate::FLOAT;
use crate::recursive::{Complex, add, add_all, transpose};
use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use echolith_farm::{ROOT, Rank};
use echolith_mpi::{Floats, HostMemory, Peers, Pending, Tag};
use echolith_planner::{Algorithm, Exchange, Placement, SEGMENTS_IN_FLIGHT};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// The most that a rank with many children has waiting for their segments.
const MOST_POSTED_BYTES: usize = 256 << 20;

pub struct Collectives<'a> {
    peers: Peers<'a>,
    /// Holds what each operation works on.
    pub memory: HostMemory<'a>,
    in_flight: InFlight<'a>,
}

/// One rank's part in an algorithm.
pub struct Route {
    parent: Option<Rank>,
    /// Those with the least below them first, as they are ready first.
    children: Vec<Rank>,
    segment_floats: usize,
    pub shares_memory: bool,
}

impl Route {
    pub fn new(placement: &Placement, algorithm: Algorithm, rank: Rank) -> Self {
        let Algorithm { shape, segment_bytes, shares_memory } = algorithm;
        let tree = placement.tree(shape, shares_memory);
        let mut all = tree.children();
        let mut children = all.remove(&rank).unwrap_or_default();
        children.sort_by_key(|child| all.get(child).map_or(0, Vec::len));
        let parent = tree.edges().find(|edge| edge.0 == rank).map(|edge| edge.1);
        Self { parent, children, segment_floats: segment_bytes.div_ceil(FLOAT), shares_memory }
    }

    fn segments(&self, floats: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let is_in_tree = self.parent.is_some() || !self.children.is_empty();
        let (end, step) = (if is_in_tree { floats } else { 0 }, self.segment_floats);
        (0..end).step_by(step).map(move |start| start..floats.min(start + step))
    }
}

/// Transfers under way, and the buffers that they have finished with.
struct InFlight<'a> {
    peers: Peers<'a>,
    spare: Vec<Vec<f32>>,
    receiving: VecDeque<Pending>,
    sending: VecDeque<Pending>,
}

impl InFlight<'_> {
    fn buffer(&mut self, floats: usize) -> Vec<f32> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.resize(floats.max(buffer.len()), 0.0);
        buffer
    }

    fn copy_of(&mut self, values: &[f32]) -> Vec<f32> {
        let mut buffer = self.buffer(values.len());
        buffer[..values.len()].copy_from_slice(values);
        buffer
    }

    fn expect(&mut self, from: Rank, floats: usize) {
        let buffer = self.buffer(floats);
        self.receiving.push_back(self.peers.receive(from, Tag::Data, buffer, floats));
    }

    /// The earliest that was expected.
    fn next(&mut self) -> Result<Vec<f32>> {
        let pending = self.receiving.pop_front().expect("each is expected first");
        self.peers.wait(pending).map(Rc::unwrap_or_clone)
    }

    /// The next of `arrivals`, with `window` of them expected meanwhile.
    fn next_of(
        &mut self,
        arrivals: &mut impl Iterator<Item = (Rank, usize)>,
        window: usize,
    ) -> Result<Vec<f32>> {
        let room = window - self.receiving.len();
        arrivals.take(room).for_each(|(from, floats)| self.expect(from, floats));
        self.next()
    }

    fn send(&mut self, to: Rank, buffer: Floats, floats: usize) {
        self.sending.push_back(self.peers.send(to, Tag::Data, buffer, floats));
    }

    fn finish_sending(&mut self, all_but: usize) -> Result<()> {
        for pending in self.sending.drain(..self.sending.len().saturating_sub(all_but)) {
            self.spare.extend(Rc::into_inner(self.peers.wait(pending)?));
        }
        Ok(())
    }
}

impl<'a> Collectives<'a> {
    pub fn open(peers: Peers<'a>, floats: usize) -> Result<Self> {
        let (spare, receiving, sending) = Default::default();
        let in_flight = InFlight { peers, spare, receiving, sending };
        Ok(Self { peers, memory: HostMemory::open(peers, floats)?, in_flight })
    }

    /// Lets go of the buffers of earlier operations.
    pub fn tidy(&mut self) {
        self.in_flight.spare.clear();
    }

    /// Leaves the sum of all ranks' first `floats` in the root's buffer.
    pub fn reduce(&mut self, route: &Route, floats: usize) -> Result<()> {
        if route.shares_memory {
            self.memory.combine(floats, |sums, terms| add_all(sums, terms, 0))?;
        }
        let (own, in_flight) = (self.memory.own(), &mut self.in_flight);
        let from_each = |part: Range<usize>| route.children.iter().map(move |&c| (c, part.len()));
        let mut arrivals = route.segments(floats).flat_map(from_each);
        let window = SEGMENTS_IN_FLIGHT * route.children.len();
        let window = window.min(MOST_POSTED_BYTES / (FLOAT * route.segment_floats)).max(1);
        for part in route.segments(floats) {
            let (own, mut sums) = (&mut own[part], None::<Vec<f32>>);
            for _ in &route.children {
                let mut terms = in_flight.next_of(&mut arrivals, window)?;
                match &mut sums {
                    Some(sums) => add(&mut sums[..own.len()], &terms),
                    None if route.parent.is_none() => add(own, &terms),
                    None => {
                        add(&mut terms, own);
                        sums = Some(terms);
                        continue;
                    }
                }
                in_flight.spare.push(terms);
            }
            if let Some(parent) = route.parent {
                let sums = sums.unwrap_or_else(|| in_flight.copy_of(own));
                in_flight.send(parent, Rc::new(sums), own.len());
                in_flight.finish_sending(SEGMENTS_IN_FLIGHT - 1)?;
            }
        }
        in_flight.finish_sending(0)
    }

    /// Shows every rank the root's first `floats`. With shared memory, a host holds one copy.
    pub fn broadcast<T>(
        &mut self,
        route: &Route,
        floats: usize,
        read: impl FnOnce(&[f32]) -> T,
    ) -> Result<T> {
        let (own, in_flight) = (self.memory.own(), &mut self.in_flight);
        let from = route.parent.unwrap_or(ROOT);
        let mut arrivals = route.segments(floats).map(|part| (from, part.len()));
        for part in route.segments(floats) {
            let own = &mut own[part];
            let values = Rc::new(match route.parent {
                Some(_) => in_flight.next_of(&mut arrivals, SEGMENTS_IN_FLIGHT)?,
                None => in_flight.copy_of(own),
            });
            route
                .children
                .iter()
                .rev()
                .for_each(|&to| in_flight.send(to, values.clone(), own.len()));
            if route.parent.is_some() {
                own.copy_from_slice(&values[..own.len()]);
            }
            in_flight.spare.extend(Rc::into_inner(values));
            in_flight.finish_sending((SEGMENTS_IN_FLIGHT - 1) * route.children.len())?;
        }
        in_flight.finish_sending(0)?;
        match route.shares_memory {
            true => self.memory.read_all(|buffers| read(&buffers[0][..floats])),
            false => Ok(read(&own[..floats])),
        }
    }

    /// Transposes a matrix of which each rank's buffer holds `rows` whole rows, of `columns` for
    /// each rank. This rank's columns become the rows of `output`.
    pub fn transpose(
        &mut self,
        exchange: Exchange,
        block @ [rows, columns]: [usize; 2],
        output: &mut [Complex],
    ) -> Result<()> {
        let (rank, ranks, floats) = (self.peers.rank, self.peers.hosts.len(), 2 * rows * columns);
        let (ahead, behind) = (|by| (rank + by) % ranks, |by| (rank + ranks - by) % ranks);
        let mut place = |from: Rank, values: &[f32], row: usize| {
            transpose((cast_slice(values), row), (&mut output[from * rows..], ranks * rows), block);
        };
        let (neighbours, in_flight) = (self.memory.ranks().to_vec(), &mut self.in_flight);
        let own = &*self.memory.own();
        let pack = |to: Rank, packed: &mut [f32]| {
            let sources = cast_slice::<_, Complex>(&own[..ranks * floats])[to * columns..]
                .chunks(ranks * columns);
            for (row, source) in
                cast_slice_mut(&mut packed[..floats]).chunks_mut(columns).zip(sources)
            {
                row.copy_from_slice(&source[..columns]);
            }
        };
        if exchange != Exchange::SharedMemory {
            place(rank, &own[2 * rank * columns..ranks * floats], ranks * columns);
        }
        if exchange == Exchange::Bruck {
            // Slot n holds the block that is n ranks from its end at first, and from its start at last.
            let mut slots = in_flight.buffer(ranks * floats);
            (1..ranks).for_each(|by| pack(ahead(by), &mut slots[by * floats..]));
            for digit in (0..).map(|power| 1 << power).take_while(|&digit| digit < ranks) {
                let moving = || (1..ranks).filter(|by| by & digit != 0).map(|by| by * floats);
                let total = moving().count() * floats;
                let mut outgoing = in_flight.buffer(total);
                for (slot, part) in moving().zip(outgoing.chunks_mut(floats)) {
                    part.copy_from_slice(&slots[slot..][..floats]);
                }
                in_flight.expect(behind(digit), total);
                in_flight.send(ahead(digit), Rc::new(outgoing), total);
                let incoming = in_flight.next()?;
                for (slot, part) in moving().zip(incoming.chunks(floats)) {
                    slots[slot..][..floats].copy_from_slice(part);
                }
                in_flight.spare.push(incoming);
                in_flight.finish_sending(0)?;
            }
            (1..ranks).for_each(|by| place(behind(by), &slots[by * floats..][..floats], columns));
            in_flight.spare.push(slots);
            return Ok(());
        }
        let needs_message =
            |other: &Rank| exchange != Exchange::SharedMemory || !neighbours.contains(other);
        let distances: Vec<usize> = (1..ranks).collect();
        for step in distances.chunks(if exchange == Exchange::Pairwise { 1 } else { ranks }) {
            let sources = || step.iter().map(|&by| behind(by)).filter(needs_message);
            sources().for_each(|from| in_flight.expect(from, floats));
            for to in step.iter().map(|&by| ahead(by)).filter(needs_message) {
                let mut packed = in_flight.buffer(floats);
                pack(to, &mut packed);
                in_flight.send(to, Rc::new(packed), floats);
            }
            for from in sources() {
                let packed = in_flight.next()?;
                place(from, &packed[..floats], columns);
                in_flight.spare.push(packed);
            }
            in_flight.finish_sending(0)?;
        }
        if exchange == Exchange::SharedMemory {
            self.memory.read_all(|buffers| {
                for (&from, buffer) in neighbours.iter().zip(buffers) {
                    place(from, &buffer[2 * rank * columns..ranks * floats], ranks * columns);
                }
            })?;
        }
        Ok(())
    }
}
