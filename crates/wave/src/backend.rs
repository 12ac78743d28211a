//! The seam between the algorithms and the hardware: a run of time steps that carries its actions.
//!
//! A back end knows how to step, and how to copy and multiply boxes of cells. It does not know why.
//! Only this crate's drivers can make a [`Request`] or a [`Run`], so a back end may trust them.

pub use crate::saved_boundary::Wall;
use crate::{ActiveLevels, Error, Needs, Shot, Size, Station};
use echolith_grid::{Traces, Window};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Something that computes waves. It may keep its buffers from shot to shot.
pub trait Backend: Send {
    /// What it is, for the user.
    fn describe(&self) -> String;

    fn capabilities(&self, size: &Size) -> Capabilities;

    fn open(&mut self, request: &Request) -> Result<Box<dyn Workspace>, Error>;
}

/// What a back end needs for a shot, what it has, and how it likes its work.
#[derive(Clone, Copy)]
pub struct Capabilities {
    pub needs: Needs,
    /// The name of its memory in messages, and how much of that it has.
    pub memory_name: &'static str,
    pub memory_bytes: u64,
    /// Other memory, in which it can keep compressed snapshots.
    pub spill_bytes: u64,
    /// The number of steps that makes an efficient run.
    pub run_steps: usize,
    /// Snapshots start and end at multiples of this many depths.
    pub depth_multiple: usize,
    /// Whether [`Workspace::advance`] only queues its run.
    pub is_asynchronous: bool,
}

impl Capabilities {
    /// Those of a back end that computes at once, in the host's memory.
    pub(crate) fn on_host(needs: Needs, run_steps: usize) -> Self {
        Self {
            needs,
            memory_name: "memory",
            memory_bytes: u64::MAX,
            spill_bytes: 0,
            run_steps,
            depth_multiple: 1,
            is_asynchronous: false,
        }
    }
}

/// The arrays to allocate for one shot.
#[non_exhaustive]
pub struct Request {
    pub shot: Arc<Shot>,
    pub wavefields: usize,
    /// Arrays with a value for each imaged cell, which start as zeros.
    pub volumes: usize,
    /// The size of the store, an array that holds boxes of cells one after another.
    pub store_floats: usize,
    pub zeroes_store: bool,
    pub compresses: bool,
    pub injects_receivers: bool,
    /// How much more memory than it needs the workspace may hold, to reuse an earlier buffer.
    pub spare_bytes: u64,
    /// Whether the steps are being timed, so that fresh memory should be touched before them.
    pub is_timed: bool,
}

/// What opening a workspace cost, beyond its [`Needs`].
#[derive(Clone, Copy, Default)]
pub struct Overheads {
    /// The part of [`Request::spare_bytes`] that it holds.
    pub surplus_bytes: u64,
    /// The memory that was touched for the first time, and how long that took.
    pub first_touch_bytes: u64,
    pub first_touch_s: f64,
}

/// One shot's arrays on a back end.
pub trait Workspace: Send {
    /// Puts a wavefield at rest: at zero, or with `profile[x + y + z]` in each cell if it is given.
    fn reset(&mut self, wavefield: usize, profile: Option<&[f32]>) -> Result<(), Error>;

    /// Makes a wavefield's earlier level its newest, so that further steps undo the ones before.
    fn reverse_time(&mut self, wavefield: usize);

    fn advance(&mut self, run: &Run) -> Result<(), Error>;

    /// Sets the traces that some stations inject.
    fn load_traces(&mut self, stations: Stations, traces: Traces) -> Result<(), Error>;

    /// Returns what the receivers have recorded.
    fn take_recorded(&mut self) -> Result<Traces, Error>;

    /// Sets a volume. This and [`Self::take_volume`] may overwrite the last wavefield.
    fn load_volume(&mut self, volume: usize, values: Vec<f32>) -> Result<(), Error>;

    /// Returns a volume, and leaves zeros in it.
    fn take_volume(&mut self, volume: usize) -> Result<Vec<f32>, Error>;

    /// The same for the sums of [`Action::CorrelatePairs`], by pair and then by imaged depth.
    fn take_pair_sums(&mut self) -> Result<Vec<f32>, Error>;

    /// Takes the oldest compressed snapshot out of the codec. If there is `room_bytes`, it keeps
    /// the snapshot if that is enough for it, or if it can spill.
    fn unload_compressed(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error>;

    /// Puts a snapshot back in the codec: `bytes` that it returned, or the latest that it kept.
    fn reload_compressed(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error>;

    /// Some planes of a wavefield, in a form that only the same kind of back end reads.
    fn export(&mut self, _wavefield: usize, _planes: &HaloPlanes) -> Result<Vec<u8>, Error> {
        Err(Error::InvalidShot("this back end takes no slabs"))
    }

    /// Waits for the runs that are queued.
    fn finish(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn overheads(&self) -> Overheads {
        Overheads::default()
    }
}

/// What became of a compressed snapshot.
pub enum Unloaded {
    Kept { taken_bytes: u64 },
    Returned(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stations {
    Sources,
    Receivers,
}

impl Stations {
    pub fn of(self, shot: &Shot) -> &[Station] {
        [shot.sources(), shot.receivers()][self as usize]
    }
}

/// What every step of a run does. The step from level n injects sample n of the traces, and the
/// step to level n records sample n.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stepping {
    pub wavefield: usize,
    /// Whether the levels count down.
    pub backwards: bool,
    pub inject: Option<Stations>,
    pub record: bool,
}

/// Consecutive steps of one wavefield, between which a back end need not pause.
#[non_exhaustive]
pub struct Run<'a> {
    pub stepping: Stepping,
    pub first_level: usize,
    pub legs: Vec<Leg>,
    /// A back end whose runs are long may watch this, and return [`Error::Cancelled`].
    pub cancel: &'a AtomicBool,
    pub seams: Option<Seams<'a>>,
}

/// Where a slab's run meets its neighbours.
pub struct Seams<'a> {
    /// The slab's own planes, and how many more at each end are right as the run begins. Each step
    /// spoils its reach of those, and spoilt planes need not be computed.
    pub own: Range<usize>,
    pub halos: [usize; 2],
    /// If those are still on their way: waits for what the neighbours have exported. A back end may
    /// first take the steps that do not depend on it.
    pub receive: Option<&'a (dyn Fn() -> Result<Halos, Error> + Sync)>,
}

pub type Halos = Vec<(HaloPlanes, Vec<u8>)>;

/// The planes of a halo: those of the newest level, and those of all else that a step updates.
#[derive(Clone)]
pub struct HaloPlanes {
    pub newest: Range<usize>,
    pub rest: Range<usize>,
}

impl HaloPlanes {
    /// Back ends lay their planes out differently, and each puts a `mark` of its own after their `length`.
    pub fn check(bytes: &[u8], length: usize, mark: u8) -> Result<(), Error> {
        match bytes.len() == length + 1 && bytes.last() == Some(&mark) {
            true => Ok(()),
            false => Err(Error::Team("the ranks of a shot must all use CPUs, or all GPUs".into())),
        }
    }
}

/// Steps on one set of cells, and what is done to the level that they reach.
pub struct Leg {
    pub steps: usize,
    /// Only the cells that are active at these levels need be computed.
    pub active: ActiveLevels,
    pub end_level: usize,
    pub actions: Vec<Action>,
}

pub enum Action {
    /// Copies the newest level's active cells to a snapshot's location. The others count as zeros.
    Store(Snapshot),
    /// Adds a snapshot's products to their sums, in the cells that are active at this level.
    Accumulate(Snapshot, Vec<Product>),
    /// For each of the shot's column pairs, adds the snapshot in the first column times the newest
    /// level of this wavefield in the second, where both are active. The snapshot is not in the codec.
    CorrelatePairs(Snapshot, usize),
    /// Copies a wall of the newest level to the store, at its own offset past this one.
    SaveWall(Wall, usize),
    /// Overwrites a wall of the newest level with the weighted sum of some that were saved.
    RestoreWall(Wall, Vec<(usize, f32)>),
}

impl Action {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Store(it) | Self::Accumulate(it, _) | Self::CorrelatePairs(it, _) => Some(it),
            Self::SaveWall(..) | Self::RestoreWall(..) => None,
        }
    }
}

/// The box around the imaged cells that are active at one level, and where its values are.
#[derive(Clone)]
pub struct Snapshot {
    /// Which field it is of. Its products are with the same field of other wavefields.
    pub field: usize,
    pub cells: Window,
    pub location: Location,
}

#[derive(Clone, Copy)]
pub enum Location {
    /// The newest level of the wavefield that is stepping.
    Wavefield,
    /// An offset in the store.
    Store(usize),
    /// The codec, which is a queue. A run has at most one snapshot of each field there.
    Codec,
}

/// Adds the snapshot times `factor`, or times itself if there is none, to another array.
#[derive(Clone, Copy)]
pub struct Product {
    pub sum: Array,
    pub factor: Option<Array>,
}

#[derive(Clone, Copy)]
pub enum Array {
    /// The newest level of a wavefield, and the level before that.
    Newest(usize),
    Earlier(usize),
    Volume(usize),
}

/// The number of cells along each side of a box.
pub fn shape_of(cells: &Window) -> [usize; 3] {
    cells.each_ref().map(ExactSizeIterator::len)
}

pub fn count_of(cells: &Window) -> usize {
    shape_of(cells).iter().product()
}
