//! Transfers between ranks that work in step, for the probe and its collectives.
//!
//! Unlike the farm's link, nothing here outlives a rank: a wait that is not answered fails.

use crate::library::{Mpi, State, Transfer};
use anyhow::{Result, bail, ensure};
use echolith_farm::Rank;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);
const NAP: Duration = Duration::from_millis(1);

/// Several transfers may send one buffer at once.
pub type Floats = Rc<Vec<f32>>;

/// Each keeps its own order between two ranks. The tags lie above those of the farm's link.
#[derive(Clone, Copy)]
pub enum Tag {
    Data = 8,
    Control = 9,
}

pub struct Pending(Transfer<f32>);

#[derive(Clone, Copy)]
pub struct Peers<'a> {
    pub(crate) mpi: &'a dyn Mpi,
    pub rank: Rank,
    /// Of each rank.
    pub hosts: &'a [String],
    pub(crate) interrupt: &'a AtomicBool,
}

impl Peers<'_> {
    /// Sends the first `count` of `buffer`.
    pub fn send(&self, to: Rank, tag: Tag, buffer: Floats, count: usize) -> Pending {
        Pending(self.mpi.send_floats(to, tag as c_int, buffer, count))
    }

    /// Receives into the first `count` of `buffer`.
    pub fn receive(&self, from: Rank, tag: Tag, buffer: Vec<f32>, count: usize) -> Pending {
        Pending(self.mpi.receive_floats(from, tag as c_int, buffer, count))
    }

    /// Hands the buffer back. It takes a core, unless another process wants it.
    pub fn wait(&self, pending: Pending) -> Result<Floats> {
        self.wait_napping(pending, Duration::ZERO)
    }

    pub fn wait_napping(&self, Pending(transfer): Pending, nap: Duration) -> Result<Floats> {
        self.finish(transfer, nap)
    }

    /// Returns on all ranks at nearly the same time.
    pub fn meet(&self) -> Result<()> {
        self.finish(self.mpi.barrier(), Duration::ZERO).map(drop)
    }

    /// Gives every rank's value. Those that come early sleep, and so disturb no measurement.
    pub fn share<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let (mut bytes, ranks) = (postcard::to_stdvec(own)?, self.hosts.len());
        let lengths = self.finish(self.mpi.start_allgather(&bytes.len().to_le_bytes()), NAP)?;
        let lengths = lengths.as_chunks().0.iter().map(|&length| usize::from_le_bytes(length));
        bytes.resize(lengths.fold(1, usize::max), 0);
        let all = self.finish(self.mpi.start_allgather(&bytes), Duration::ZERO)?;
        all.chunks(bytes.len()).take(ranks).map(|bytes| Ok(postcard::from_bytes(bytes)?)).collect()
    }

    /// The share of a core that it takes to look for messages every millisecond, as the farm does.
    /// All ranks call this, while none has a message on its way.
    pub fn polling_share(&self) -> Result<f64> {
        let (started, cpu_s) = (Instant::now(), thread_cpu_s());
        for _ in 0..50 {
            ensure!(
                self.mpi.receive_any().or_else(|| self.mpi.receive_any()).is_none(),
                "a stray message"
            );
            std::thread::sleep(NAP);
        }
        let share = (thread_cpu_s() - cpu_s) / started.elapsed().as_secs_f64();
        Ok(self.share(&share)?.into_iter().sum::<f64>() / self.hosts.len() as f64)
    }

    /// `MPI_Reduce` to rank 0, to compare with.
    pub fn library_reduce(&self, terms: &[f32], sums: &mut [f32]) -> Result<()> {
        ensure!(self.mpi.reduce(terms, sums), "MPI_Reduce failed");
        Ok(())
    }

    /// `MPI_Bcast` from rank 0, likewise.
    pub fn library_broadcast(&self, values: &mut [f32]) -> Result<()> {
        ensure!(self.mpi.broadcast(values), "MPI_Bcast failed");
        Ok(())
    }

    fn finish<T: Clone>(&self, mut transfer: Transfer<T>, nap: Duration) -> Result<Rc<Vec<T>>> {
        self.until(nap, || transfer.state() != State::Pending)?;
        ensure!(transfer.state() == State::Done, "a transfer of rank {} failed", self.rank);
        Ok(transfer.into_buffer())
    }

    pub(crate) fn until(&self, nap: Duration, mut is_done: impl FnMut() -> bool) -> Result<()> {
        let mut since = None;
        while !is_done() {
            ensure!(!self.interrupt.load(Ordering::Relaxed), "interrupted");
            if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                bail!("rank {} has had no answer for {} s", self.rank, PATIENCE.as_secs());
            }
            if nap.is_zero() { std::thread::yield_now() } else { std::thread::sleep(nap) }
        }
        Ok(())
    }
}

/// The processor time that this thread has used, in the kernel too.
pub fn thread_cpu_s() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}
