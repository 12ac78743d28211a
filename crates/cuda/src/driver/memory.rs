//! Plain allocations, within a limit, kept from shot to shot.

use super::libraries::driver;
use super::stream::{Address, DeviceMemory, Stream};
use crate::Error;
use cudarc::driver::sys::CUresult;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

/// Beyond this many, the oldest idle allocation goes back to the driver.
const MOST_IDLE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Device,
    PinnedHost,
}

#[derive(Clone, Copy)]
struct Allocation {
    address: Address,
    bytes: u64,
}

#[derive(Default)]
struct Ledger {
    lent_bytes: u64,
    /// Oldest first.
    idle: Vec<Allocation>,
}

/// A limited supply of buffers.
///
/// A buffer may be dropped while work on the pool's stream still uses it: its next user is behind
/// that work in the queue, and nothing is freed before the queue is empty.
pub struct Pool {
    side: Side,
    stream: Arc<Stream>,
    limit_bytes: u64,
    ledger: Mutex<Ledger>,
}

impl Pool {
    pub(super) fn new(side: Side, stream: &Arc<Stream>, limit_bytes: u64) -> Arc<Self> {
        Arc::new(Self { side, stream: stream.clone(), limit_bytes, ledger: Mutex::default() })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("the ledger's users do not panic")
    }

    pub fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    /// What may still be taken, unless another program takes it first.
    pub fn room_bytes(&self) -> u64 {
        self.limit_bytes.saturating_sub(self.ledger().lent_bytes)
    }

    /// A buffer of `count` values that holds anything at all.
    pub fn take<T>(self: &Arc<Self>, count: usize) -> Result<Buffer<T>, Error> {
        let bytes = (count * size_of::<T>()).max(1).next_multiple_of(16) as u64;
        let ledger = &mut *self.ledger();
        let (needed_bytes, limit_bytes) = (ledger.lent_bytes + bytes, self.limit_bytes);
        if needed_bytes > limit_bytes {
            return Err(Error::OutOfMemory { needed_bytes, limit_bytes });
        }
        let fits = |idle: &Allocation| (bytes..=bytes + bytes / 16).contains(&idle.bytes);
        let allocation = match ledger.idle.iter().rposition(fits) {
            Some(index) => ledger.idle.remove(index),
            None => {
                let idle_bytes: u64 = ledger.idle.iter().map(|idle| idle.bytes).sum();
                let mut fresh = None;
                if needed_bytes + idle_bytes <= limit_bytes {
                    fresh = self.allocate(bytes)?;
                }
                if fresh.is_none() {
                    ledger.idle.drain(..).for_each(|idle| self.free(idle));
                    fresh = self.allocate(bytes)?;
                }
                fresh.ok_or(Error::MemoryTaken { needed_bytes })?
            }
        };
        ledger.lent_bytes += allocation.bytes;
        Ok(Buffer { pool: self.clone(), allocation, count, values: PhantomData })
    }

    pub fn free_idle(&self) {
        self.ledger().idle.drain(..).for_each(|idle| self.free(idle));
    }

    /// A fresh allocation, or None if the driver has no room.
    fn allocate(&self, bytes: u64) -> Result<Option<Allocation>, Error> {
        self.stream.context.enter()?;
        let (mut address, mut pointer) = (0, null_mut());
        // SAFETY: the driver writes only these variables.
        let (call, code) = unsafe {
            match self.side {
                Side::Device => {
                    ("cuMemAlloc", (driver().cuMemAlloc_v2)(&mut address, bytes as usize))
                }
                Side::PinnedHost => {
                    let code = (driver().cuMemHostAlloc)(&mut pointer, bytes as usize, 0);
                    address = pointer as Address;
                    ("cuMemHostAlloc", code)
                }
            }
        };
        if code == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Ok(None);
        }
        super::call::outcome(call, code).map(|()| Some(Allocation { address, bytes }))
    }

    fn free(&self, Allocation { address, .. }: Allocation) {
        // A failure here is the context's, and the next call that matters reports it.
        let _ = self.stream.finish();
        // SAFETY: no buffer has the allocation, and no queued work is left to use it.
        unsafe {
            match self.side {
                Side::Device => (driver().cuMemFree_v2)(address),
                Side::PinnedHost => (driver().cuMemFreeHost)(address as *mut _),
            };
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.free_idle();
    }
}

pub struct Buffer<T> {
    pool: Arc<Pool>,
    allocation: Allocation,
    count: usize,
    values: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.count * size_of::<T>()
    }

    pub fn at(&self, index: usize) -> Address {
        assert!(index <= self.count);
        self.allocation.address + (index * size_of::<T>()) as Address
    }
}

/// Some values of a buffer.
pub struct Part<'a> {
    extent: (Address, usize),
    buffer: std::marker::PhantomData<&'a ()>,
}

impl<T> Buffer<T> {
    pub fn part(&self, values: std::ops::Range<usize>) -> Part<'_> {
        assert!(values.end <= self.count());
        let extent = (self.at(values.start), values.len() * size_of::<T>());
        Part { extent, buffer: std::marker::PhantomData }
    }
}

impl Part<'_> {
    pub fn bytes(&self) -> usize {
        self.extent.1
    }
}

impl DeviceMemory for Part<'_> {
    fn extent(&self) -> (Address, usize) {
        self.extent
    }
}

impl<T> DeviceMemory for Buffer<T> {
    fn extent(&self) -> (Address, usize) {
        (self.at(0), self.bytes())
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let mut ledger = self.pool.ledger();
        ledger.lent_bytes -= self.allocation.bytes;
        ledger.idle.push(self.allocation);
        if ledger.idle.len() > MOST_IDLE {
            self.pool.free(ledger.idle.remove(0));
        }
    }
}
