//! A sum that the ranks of a host share: a region of their segment, far beyond the job's set-up.
//!
//! The segment is sparse, so a region takes memory only where it is written. It has no lock, since the
//! coordinator lets one rank add at a time. No region is used twice in a million.

use crate::SharedSegment;
use rustix::fs::{FallocateFlags, fallocate};
use std::io;
use std::os::unix::fs::FileExt;

const REGION_BYTES: u64 = 1 << 42;
const REGIONS: u64 = 1 << 20;

pub struct HostSum {
    segment: SharedSegment,
    start: u64,
}

impl HostSum {
    pub(crate) fn new(segment: &SharedSegment, number: u64) -> Self {
        Self { segment: segment.clone(), start: (1 + number % REGIONS) * REGION_BYTES }
    }

    /// Whether a segment can hold regions. A limit on the size of files forbids it.
    pub(crate) fn fits(segment: &SharedSegment) -> bool {
        let is_free =
            rustix::process::getrlimit(rustix::process::Resource::Fsize).current.is_none();
        is_free && segment.set_len((REGIONS + 1) * REGION_BYTES).is_ok()
    }

    /// What was never written reads as zeros.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.segment.read_exact_at(bytes, self.start + offset)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset + bytes.len() as u64 > REGION_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.segment.write_all_at(bytes, self.start + offset)
    }

    /// Gives its memory back.
    pub(crate) fn free(&self) -> io::Result<()> {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(fallocate(&*self.segment, hole, self.start, REGION_BYTES)?)
    }
}
