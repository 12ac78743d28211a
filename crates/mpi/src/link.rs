//! Messages of any size over non-blocking point-to-point calls.
//!
//! A collective or a blocking call would hang on a dead rank, so there is none between start-up
//! and [`MpiLink::close`]. Counts are 32-bit, so messages go in fragments; a fragment's tag gives
//! its channel and says whether it is the last.

use crate::abi::NAME_BYTES;
use crate::environment::LIBRARY_VARIABLE;
use crate::library::{self, Mpi, State, Transfer};
use crate::{Launch, Peers, shared_segment, signals};
use echolith_farm::{Arrival, Channel, Link, Rank, SharedSegment};
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

const FRAGMENT_BYTES: usize = 512 << 10;
/// Within a host no link is slow, and a halo that comes whole need not be joined.
const MAIL_FRAGMENT_BYTES_IN_A_HOST: usize = 64 << 20;
/// On one channel to one rank: enough to fill a link, and all that a stopped rank can pin.
const FRAGMENTS_IN_FLIGHT: usize = 8;
const MOST_RECEIVES_IN_A_POLL: usize = 256;
const CHANNELS: [Channel; 3] = [Channel::Control, Channel::Payload, Channel::Mail];
const LAST_TAG: c_int = 4;

pub struct MpiLink {
    mpi: Box<dyn Mpi>,
    rank: Rank,
    hosts: Vec<String>,
    sharing_cores: usize,
    segment: Option<SharedSegment>,
    /// Ranks that were given up, or with which a transfer failed and left a gap.
    severed: Vec<bool>,
    outgoing: BTreeMap<(Rank, Channel), Outgoing>,
    incoming: BTreeMap<(Rank, Channel), Incoming>,
}

#[derive(Default)]
struct Outgoing {
    waiting: VecDeque<Rc<Vec<u8>>>,
    /// How much of the first that waits is under way.
    offset: usize,
    fragment_bytes: usize,
    in_flight: VecDeque<Transfer>,
}

#[derive(Default)]
struct Incoming {
    /// Each with whether it ends its message.
    in_flight: VecDeque<(Transfer, bool)>,
    so_far: Vec<u8>,
}

impl MpiLink {
    /// Starts MPI. All ranks must run the same `build`, since messages have no stable format.
    pub fn open(launch: &Launch, build: &str) -> Result<Self, String> {
        let mpi = signals::keeping_handlers(|| library::start(launch))?;
        let (rank, ranks) = mpi.world();
        if rank != launch.rank || launch.ranks.is_some_and(|launched| launched != ranks) {
            // Each process would otherwise do the whole job on its own.
            return Err(format!(
                "the MPI library ({}) does not see the launcher's other ranks; name the launcher's \
                 own library in {LIBRARY_VARIABLE}, or give srun the --mpi that the library needs",
                first_line(&mpi.version())
            ));
        }
        let mut card =
            format!("{build}\0{:x}\0{}", allowed_cores(), mpi.processor_name()).into_bytes();
        card.resize(2 * NAME_BYTES, 0);
        let cards = mpi.allgather(&card).ok_or("the ranks cannot reach each other")?;
        let sharing_cores = cards.chunks(card.len()).filter(|other| *other == card).count();
        let host = |card: &[u8]| {
            let card = String::from_utf8_lossy(card);
            let mut fields = card.split('\0');
            match (fields.next().unwrap_or_default(), fields.nth(1).unwrap_or_default()) {
                (theirs, host) if theirs == build => Ok(host.to_string()),
                (theirs, host) => Err(format!("{host} runs version {theirs}, not {build}")),
            }
        };
        let hosts: Vec<_> = cards.chunks(card.len()).map(host).collect::<Result<_, _>>()?;
        let first_here = hosts.iter().position(|host| *host == hosts[rank]).unwrap_or(rank);
        let segment = shared_segment::open(&*mpi, first_here);
        let (outgoing, incoming) = Default::default();
        let severed = vec![false; ranks];
        Ok(Self { mpi, rank, hosts, sharing_cores, segment, severed, outgoing, incoming })
    }

    /// How many ranks, this one included, may run on just the cores that this one may.
    pub fn ranks_sharing_cores(&self) -> usize {
        self.sharing_cores
    }

    /// None if this rank cannot share memory with the first of its host.
    pub fn shared_segment(&self) -> Option<SharedSegment> {
        self.segment.clone()
    }

    /// For work in step with the other ranks, which `interrupt` ends.
    pub fn peers<'a>(&'a self, interrupt: &'a AtomicBool) -> Peers<'a> {
        Peers { mpi: &*self.mpi, rank: self.rank, hosts: &self.hosts, interrupt }
    }

    /// The library's name and version.
    pub fn library(&self) -> String {
        first_line(&self.mpi.version())
    }

    /// Sends what is left, and ends MPI if `all_present`: without a rank, that would hang. It may
    /// still, if one dies just now, so the process then exits with `status`.
    pub fn close(mut self, all_present: bool, status: u8) {
        let patience = Duration::from_secs(if all_present { 20 } else { 1 });
        let deadline = Instant::now() + patience;
        let mut barrier = None;
        while Instant::now() < deadline {
            self.poll(&mut Vec::new());
            if self.outgoing.is_empty() && self.incoming.values().all(|i| i.in_flight.is_empty()) {
                if !all_present {
                    return;
                }
                if barrier.get_or_insert_with(|| self.mpi.barrier()).state() == State::Done {
                    self.poll(&mut Vec::new());
                    std::thread::spawn(move || {
                        std::thread::sleep(patience);
                        // SAFETY: it ends the process at once, without the handlers that are stuck.
                        unsafe { libc::_exit(status.into()) }
                    });
                    return self.mpi.finalize();
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn push(&mut self) -> bool {
        let mut moved = false;
        self.outgoing.retain(|&(to, channel), outgoing| {
            let advanced = outgoing.advance(&*self.mpi, to, channel);
            moved |= advanced == Some(true);
            self.severed[to] |= advanced.is_none();
            !self.severed[to] && !outgoing.in_flight.is_empty()
        });
        moved
    }
}

/// A digest of the set of cores to which this process is bound.
pub fn allowed_cores() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = status.lines().find(|line| line.starts_with("Cpus_allowed_list"));
    BuildHasherDefault::<DefaultHasher>::default().hash_one(cores)
}

fn first_line(version: &str) -> String {
    let name = version.split([',', '\n']).next().unwrap_or_default();
    name.split_whitespace().filter(|&word| word != "Version:").collect::<Vec<_>>().join(" ")
}

impl Outgoing {
    /// Returns whether anything moved, or `None` if a transfer failed.
    fn advance(&mut self, mpi: &dyn Mpi, to: Rank, channel: Channel) -> Option<bool> {
        let mut moved = false;
        loop {
            while self.in_flight.len() < FRAGMENTS_IN_FLIGHT
                && let Some(bytes) = self.waiting.front().cloned()
            {
                let part = self.offset..bytes.len().min(self.offset + self.fragment_bytes);
                let mut tag = channel as c_int;
                self.offset = part.end;
                if part.end == bytes.len() {
                    (tag, self.offset) = (tag | LAST_TAG, 0);
                    self.waiting.pop_front();
                }
                self.in_flight.push_back(mpi.send(to, tag, bytes, part));
            }
            match self.in_flight.front_mut().map(Transfer::state) {
                Some(State::Done) => moved = self.in_flight.pop_front().is_some(),
                Some(State::Failed) => return None,
                Some(State::Pending) | None => return Some(moved),
            }
        }
    }
}

impl Incoming {
    /// Returns `None` if a transfer failed.
    fn advance(&mut self, from: Rank, channel: Channel, arrivals: &mut Vec<Arrival>) -> Option<()> {
        while let Some((transfer, _)) = self.in_flight.front_mut() {
            match transfer.state() {
                State::Done => {}
                State::Failed => return None,
                State::Pending => break,
            }
            let (transfer, last) = self.in_flight.pop_front()?;
            match self.so_far.is_empty() {
                true => self.so_far = transfer.into_bytes(),
                false => self.so_far.extend(transfer.into_bytes()),
            }
            arrivals.push(match last {
                true => Arrival::Whole(from, channel, std::mem::take(&mut self.so_far)),
                false => Arrival::Part(from),
            });
        }
        Some(())
    }
}

impl Link for MpiLink {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn hosts(&self) -> &[String] {
        &self.hosts
    }

    fn send(&mut self, to: Rank, channel: Channel, bytes: Vec<u8>) {
        if !self.severed[to] {
            let outgoing = self.outgoing.entry((to, channel)).or_default();
            outgoing.fragment_bytes = match channel {
                Channel::Mail if self.hosts[to] == self.hosts[self.rank] => {
                    MAIL_FRAGMENT_BYTES_IN_A_HOST
                }
                _ => FRAGMENT_BYTES,
            };
            outgoing.waiting.push_back(Rc::new(bytes));
            self.severed[to] = outgoing.advance(&*self.mpi, to, channel).is_none();
        }
    }

    fn poll(&mut self, arrivals: &mut Vec<Arrival>) -> bool {
        let moved = self.push();
        // A probe may look before it makes progress, so one miss proves nothing.
        let waiting = || self.mpi.receive_any().or_else(|| self.mpi.receive_any());
        for (from, tag, transfer) in std::iter::from_fn(waiting).take(MOST_RECEIVES_IN_A_POLL) {
            let channel = CHANNELS[(tag & !LAST_TAG) as usize % CHANNELS.len()];
            let incoming = self.incoming.entry((from, channel)).or_default();
            incoming.in_flight.push_back((transfer, tag & LAST_TAG != 0));
        }
        self.incoming.retain(|&(from, channel), incoming| {
            self.severed[from] =
                self.severed[from] || incoming.advance(from, channel, arrivals).is_none();
            !self.severed[from] && incoming.in_flight.len() + incoming.so_far.len() > 0
        });
        moved || !arrivals.is_empty()
    }

    fn forget(&mut self, rank: Rank) {
        self.severed[rank] = true;
        self.outgoing.retain(|&(to, _), _| to != rank);
    }
}
