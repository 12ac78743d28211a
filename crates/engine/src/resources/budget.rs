//! A process's memory limit, from which every large buffer is taken. That is before it is allocated,
//! but for the input files, whose size is known once they are read.
//!
//! Whatever owns a buffer says how large it is. What is left goes to the slots' devices, which choose
//! their storage to fit and are held to it.

use super::share::Share;
use crate::error::Error;
use crate::units::bytes;
use anyhow::Result;

/// The program itself with its small buffers, and what each thread adds.
const PROGRAM_BYTES: u64 = 24_000_000;
const THREAD_BYTES: u64 = 1_000_000;
/// The most that the allocator keeps of what a slot has freed.
const KEPT_BYTES: u64 = 64 << 20;
/// An MPI library and the small messages in flight.
const MPI_BYTES: u64 = 40_000_000;

#[derive(Clone)]
pub struct Budget {
    pub limit_bytes: u64,
    /// What is held until the job ends.
    taken: Vec<(&'static str, u64)>,
    /// What each slot holds besides its device's arrays.
    slot_bytes: u64,
    /// The most that was held while the inputs were loaded.
    loading_bytes: u64,
    /// What is taken once the tasks are over, and whether the devices then still hold their memory.
    afterwards_bytes: u64,
    devices_stay_open: bool,
}

impl Budget {
    pub fn new(share: &Share) -> Result<Self> {
        let own_bytes = PROGRAM_BYTES
            + share.threads() as u64 * THREAD_BYTES
            + if share.ranks > 1 { MPI_BYTES } else { 0 };
        Ok(Self {
            limit_bytes: share.resources.limit_bytes(share.host)?,
            taken: vec![("the program", own_bytes)],
            slot_bytes: 0,
            loading_bytes: 0,
            afterwards_bytes: 0,
            devices_stay_open: false,
        })
    }

    pub fn take(&mut self, what: &'static str, bytes: u64) {
        self.taken.push((what, bytes));
    }

    pub fn take_for_each_slot(&mut self, bytes: u64) {
        self.slot_bytes += bytes;
    }

    /// For a buffer that is allocated only while no task runs.
    pub fn take_afterwards(&mut self, bytes: u64) {
        self.afterwards_bytes += bytes;
    }

    /// Says that the devices hold their memory to the end.
    pub fn keep_devices_open(&mut self) {
        self.devices_stay_open = true;
    }

    /// For a step of loading, which holds so many `bytes` for a while. A large one that does not fit
    /// is refused at once. A small one goes on, so that the refusal can give the job's whole need.
    pub fn take_while_loading(&mut self, what: &str, bytes: u64, advice: &str) -> Result<()> {
        let needed_bytes = self.taken_bytes() + bytes;
        self.loading_bytes = self.loading_bytes.max(needed_bytes);
        match needed_bytes > self.limit_bytes && bytes > 4 * PROGRAM_BYTES {
            true => Err(self.refusal(&format!("{what} alone"), needed_bytes, advice)),
            false => Ok(()),
        }
    }

    fn taken_bytes(&self) -> u64 {
        self.taken.iter().map(|(_, bytes)| bytes).sum()
    }

    /// What so many slots hold, if their devices take `device_bytes` together.
    pub fn slots_bytes(&self, slots: usize, device_bytes: u64) -> u64 {
        slots as u64 * self.slot_bytes + device_bytes
    }

    /// The most that the process then holds.
    pub fn peak_bytes(&self, slots: usize, device_bytes: u64) -> u64 {
        let kept_bytes = slots as u64 * self.slot_bytes.min(KEPT_BYTES)
            + if self.devices_stay_open { device_bytes } else { 0 };
        let most_bytes =
            self.slots_bytes(slots, device_bytes).max(kept_bytes + self.afterwards_bytes);
        self.loading_bytes.max(self.taken_bytes() + most_bytes)
    }

    pub fn fits(&self, slots: usize, device_bytes: u64) -> bool {
        self.peak_bytes(slots, device_bytes) <= self.limit_bytes
    }

    /// What is left for the devices of so many slots together.
    pub fn left_bytes(&self, slots: usize) -> u64 {
        let held_bytes = match self.devices_stay_open {
            true => Self { loading_bytes: 0, ..self.clone() }.peak_bytes(slots, 0),
            false => self.taken_bytes() + self.slots_bytes(slots, 0),
        };
        self.limit_bytes.saturating_sub(held_bytes)
    }

    /// Says that `what` needs more than the limit, and by `advice` what needs less.
    pub fn refusal(&self, what: &str, needed_bytes: u64, advice: &str) -> anyhow::Error {
        // Rounded up as it is printed, so that the figure will do as a limit.
        let needed_bytes =
            needed_bytes.next_multiple_of(1000_u64.pow(needed_bytes.ilog10() / 3) / 10);
        let [needed, limit] = [needed_bytes, self.limit_bytes].map(|it| bytes(it as f64));
        let large = self.taken.iter().skip(1).filter(|(_, it)| *it > needed_bytes / 5);
        let parts: String =
            large.map(|&(name, it)| format!("; {} is for {name}", bytes(it as f64))).collect();
        let message = format!(
            "{what} needs {needed} of memory, and a process may use {limit} (--memory, or its \
             share of its host's){parts}; {advice}"
        );
        Error::Memory { needed_bytes, limit_bytes: self.limit_bytes, message }.into()
    }
}
