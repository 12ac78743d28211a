//! The farm's shared segment: a file in memory that the ranks of a host have open.
//!
//! It is in no file system, so nothing is left behind however the ranks end.

use crate::library::Mpi;
use echolith_farm::{Rank, SharedSegment};
use memmap2::{Mmap, MmapOptions};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;

const CARD_BYTES: usize = 128;

/// The floats at the start of a segment.
pub struct SharedFloats(Mmap);

impl SharedFloats {
    /// The caller has written all of them.
    pub fn map(segment: &SharedSegment, floats: usize) -> io::Result<Self> {
        // SAFETY: only the host's ranks have the file. None cuts this part off, and whatever one writes
        // to it is already there.
        unsafe { MmapOptions::new().len(floats * size_of::<f32>()).map(&**segment) }.map(Self)
    }
}

impl Deref for SharedFloats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(target_os = "linux")]
fn create(name: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn create(_: &str) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Hosts of one name may be containers that number their processes apart, so the path is opened
/// only if it leads to a file of the right name.
fn attach(card: &[u8]) -> Option<File> {
    let mut fields = str::from_utf8(card).ok()?.split('\0');
    let (path, name) = fields.next().zip(fields.next()).filter(|(_, name)| !name.is_empty())?;
    let is_right = std::fs::read_link(path).ok()?.to_str()?.contains(name);
    is_right.then(|| File::options().read(true).write(true).open(path).ok())?
}

/// All ranks call this. Gives the segment of the host's `first` rank, if it can be had.
pub(crate) fn open(mpi: &dyn Mpi, first: Rank) -> Option<SharedSegment> {
    let name = format!("echolith-model-{:016x}", RandomState::new().hash_one(first));
    let own = (mpi.world().0 == first).then(|| create(&name).ok()).flatten();
    let card =
        |file: &File| format!("/proc/{}/fd/{}\0{name}", std::process::id(), file.as_raw_fd());
    let mut card = own.as_ref().map(card).unwrap_or_default().into_bytes();
    card.resize(CARD_BYTES, 0);
    let cards = mpi.allgather(&card)?;
    own.or_else(|| attach(cards.chunks(CARD_BYTES).nth(first)?)).map(SharedSegment::new)
}
