//! A stack of compressed snapshots: on the device, then in pinned host memory, then in a file.
//!
//! Snapshots are encoded into two slots by turns. A second stream empties each slot while the
//! steps to the next snapshot run, and on the way back fills it one snapshot ahead.

use super::codec::Codec;
use super::frames::{Frame, Sums};
use crate::Error;
use crate::driver::{Address, Buffer, Event, Gpu, Pool, Stream};
use echolith_wave::Storage;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

const WORD: usize = size_of::<u32>();
/// Snapshots start on cache lines.
const ALIGNMENT_WORDS: usize = 32;
const MOST_CHUNK_WORDS: usize = 1 << 28;

/// Memory that is taken a chunk at a time, as snapshots arrive.
struct Shelf {
    pool: Arc<Pool>,
    chunk_words: usize,
    chunks: Vec<Buffer<u32>>,
    /// Of the last chunk.
    used_words: usize,
}

impl Shelf {
    /// None if there is no room.
    fn reserve(&mut self, words: usize) -> Result<Option<Address>, Error> {
        let words = words.next_multiple_of(ALIGNMENT_WORDS);
        if self.chunks.last().is_none_or(|chunk| self.used_words + words > chunk.count()) {
            let room_words =
                self.pool.room_bytes() as usize / WORD / ALIGNMENT_WORDS * ALIGNMENT_WORDS;
            match self.pool.take(self.chunk_words.min(room_words).max(words)) {
                Ok(chunk) => self.chunks.push(chunk),
                Err(error) if error.is_lack_of_memory() => return Ok(None),
                Err(error) => return Err(error),
            }
            self.used_words = 0;
        }
        self.used_words += words;
        Ok(self.chunks.last().map(|chunk| chunk.at(self.used_words - words)))
    }
}

#[derive(Clone, Copy)]
enum Place {
    Device(Address),
    Host(Address),
    /// From this byte.
    File(u64),
}

struct Slot {
    snapshot: Buffer<u32>,
    /// When it has been written, and when that has been read.
    filled: Event,
    emptied: Event,
}

pub struct Packed<'a> {
    /// First, so that its copies end before their buffers are dropped.
    copies: Stream,
    gpu: &'a Gpu,
    codec: Codec,
    slots: [Slot; 2],
    /// The device's and the host's; none if every snapshot must go to the file.
    shelves: Vec<Shelf>,
    scratch: &'a Path,
    file: Option<File>,
    /// The place and words of each snapshot that has left its slot.
    stored: Vec<(Place, usize)>,
    pushed: usize,
}

impl<'a> Packed<'a> {
    /// Unless `storage` is the disk, it refuses if what `frames` are expected to take does not fit.
    pub fn new(
        gpu: &'a Gpu,
        codec: Codec,
        frames: &[Frame],
        storage: Option<Storage>,
        scratch: &'a Path,
    ) -> Result<Self, Error> {
        let slot = || -> Result<_, Error> {
            let (filled, emptied) = (gpu.stream.event()?, gpu.stream.event()?);
            Ok(Slot { snapshot: gpu.memory.take(codec.most_words())?, filled, emptied })
        };
        let slots = [slot()?, slot()?];
        let floats: usize = frames.iter().map(Frame::floats).sum();
        let expected_bytes = (floats * size_of::<f32>()) as u64 / Storage::EXPECTED_RATIO;
        let room_bytes = gpu.memory.room_bytes().saturating_add(gpu.pinned.room_bytes());
        if storage == Some(Storage::Compressed) && expected_bytes > room_bytes {
            let limit_bytes = gpu.memory.limit_bytes();
            let needed_bytes = limit_bytes + expected_bytes - room_bytes;
            return Err(Error::OutOfMemory { needed_bytes, limit_bytes });
        }
        // Powers of two, so that the next shot can use the same chunks.
        let chunk_words = (floats / 32).next_power_of_two().min(MOST_CHUNK_WORDS);
        let shelf = |pool: &Arc<Pool>| Shelf {
            pool: pool.clone(),
            chunk_words,
            chunks: Vec::new(),
            used_words: 0,
        };
        let shelves = match storage {
            Some(Storage::Disk) => Vec::new(),
            _ => vec![shelf(&gpu.memory), shelf(&gpu.pinned)],
        };
        let (copies, stored) = (gpu.second_stream()?, Vec::new());
        Ok(Self { copies, gpu, codec, slots, shelves, scratch, file: None, stored, pushed: 0 })
    }

    pub fn uses_disk(&self) -> bool {
        self.file.is_some()
    }

    /// # Safety
    /// As for [`Codec::encode`].
    pub unsafe fn push(&mut self, frame: &Frame, field: &Buffer<f32>) -> Result<(), Error> {
        let (stream, slot) = (&self.gpu.stream, &self.slots[self.pushed % 2]);
        stream.follow(&slot.emptied)?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.codec.encode(stream, frame, field, &slot.snapshot)? };
        stream.mark(&slot.filled)?;
        // The host now waits for the snapshot before this one, while the GPU has this one to do.
        self.store_pushed()?;
        self.pushed += 1;
        Ok(())
    }

    /// Ends the pushing, and starts to bring back the latest snapshot.
    pub fn turn(&mut self) -> Result<(), Error> {
        self.store_pushed()?;
        self.copies.finish()?;
        self.stored.len().checked_sub(1).map_or(Ok(()), |latest| self.fetch(latest))
    }

    fn store_pushed(&mut self) -> Result<(), Error> {
        if self.stored.len() == self.pushed {
            return Ok(());
        }
        let slot = &self.slots[self.stored.len() % 2];
        self.copies.follow(&slot.filled)?;
        let words = Codec::words_in(&self.copies, &slot.snapshot)?;
        for (shelf, place) in self.shelves.iter_mut().zip([Place::Device, Place::Host]) {
            if let Some(address) = shelf.reserve(words)? {
                // SAFETY: the words fit at both ends, and this stream ends before either is freed.
                // A chunk's earlier users were queued before the snapshot that it has just followed.
                unsafe { self.copies.copy(slot.snapshot.at(0), address, words * WORD)? };
                self.stored.push((place(address), words));
                return self.copies.mark(&slot.emptied);
            }
        }
        let mut values = vec![0; words];
        self.copies.download(&slot.snapshot, &mut values)?;
        let append = |file: &mut Option<File>| {
            // The file has no name, so the system removes it however the process ends.
            let file = match file {
                Some(file) => file,
                None => file.insert(tempfile::tempfile_in(self.scratch)?),
            };
            let start = file.stream_position()?;
            file.write_all(bytemuck::cast_slice(&values)).map(|()| start)
        };
        let start = append(&mut self.file).map_err(|cause| self.scratch_error(cause))?;
        self.stored.push((Place::File(start), words));
        Ok(())
    }

    fn scratch_error(&self, cause: io::Error) -> Error {
        echolith_wave::Error::Scratch { folder: self.scratch.to_owned(), cause }.into()
    }

    /// Queues the copy of a snapshot to its slot, unless it is on the device already.
    fn fetch(&self, index: usize) -> Result<(), Error> {
        let (slot, (place, words)) = (&self.slots[index % 2], self.stored[index]);
        self.copies.follow(&slot.emptied)?;
        match place {
            Place::Device(_) => {}
            // SAFETY: the words came from such a slot, and this stream ends before either is freed.
            Place::Host(from) => unsafe {
                self.copies.copy(from, slot.snapshot.at(0), words * WORD)?
            },
            Place::File(start) => {
                let (mut file, mut values) =
                    (self.file.as_ref().expect("it was written"), vec![0; words]);
                file.seek(SeekFrom::Start(start))
                    .and_then(|_| file.read_exact(bytemuck::cast_slice_mut(&mut values)))
                    .map_err(|cause| self.scratch_error(cause))?;
                self.copies.upload(&values, &slot.snapshot)?;
            }
        }
        self.copies.mark(&slot.filled)
    }

    /// Takes the latest snapshot off the stack, and correlates it.
    ///
    /// # Safety
    /// `frame` is the one that it was pushed with, and `sums` have its layout.
    pub unsafe fn pop(&mut self, frame: &Frame, sums: Sums) -> Result<(), Error> {
        let (place, _) = self.stored.pop().expect("each snapshot is popped once");
        let (stream, slot) = (&self.gpu.stream, &self.slots[self.stored.len() % 2]);
        let snapshot =
            if let Place::Device(address) = place { address } else { slot.snapshot.at(0) };
        stream.follow(&slot.filled)?;
        // SAFETY: the caller vouches for the frame, and only faultless snapshots are stored.
        unsafe { self.codec.correlate(stream, frame, sums, snapshot)? };
        stream.mark(&slot.emptied)?;
        self.stored.len().checked_sub(1).map_or(Ok(()), |next| self.fetch(next))
    }
}
