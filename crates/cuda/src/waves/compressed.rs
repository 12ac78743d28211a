//! Compressed snapshots on their way into and out of the codec, and those that the GPU keeps.
//!
//! Snapshots are encoded into two slots by turns. A second stream empties each slot while the
//! steps to the next snapshot run, and on the way back fills it while they do.

use super::boxes::{DeviceProduct, DeviceSnapshot};
use super::codec::Codec;
use crate::Error;
use crate::driver::{Address, Buffer, Event, Gpu, Pool, Stream};
use echolith_wave::Size;
use echolith_wave::backend::Unloaded;
use std::sync::Arc;

const WORD: usize = size_of::<u32>();
/// Snapshots start on cache lines.
const ALIGNMENT_WORDS: usize = 32;
const MOST_CHUNK_WORDS: usize = 1 << 28;

/// Memory that is taken a chunk at a time, as snapshots arrive.
#[derive(Default)]
struct Arena {
    chunks: Vec<Buffer<u32>>,
    /// The words that are used of the last chunk.
    used_words: usize,
}

impl Arena {
    /// A place for `words` and the bytes newly taken for it; None if `room_bytes` or the pool has
    /// too few.
    fn reserve(
        &mut self,
        pool: &Arc<Pool>,
        [words, chunk_words]: [usize; 2],
        room_bytes: u64,
    ) -> Result<Option<(Address, u64)>, Error> {
        let (words, mut taken_bytes) = (words.next_multiple_of(ALIGNMENT_WORDS), 0);
        if self.chunks.last().is_none_or(|chunk| self.used_words + words > chunk.count()) {
            let room_words = room_bytes.min(pool.room_bytes()) as usize / WORD;
            let room_words = room_words / ALIGNMENT_WORDS * ALIGNMENT_WORDS;
            match (words <= room_words).then(|| pool.take(chunk_words.clamp(words, room_words))) {
                Some(Ok(chunk)) => self.chunks.push(chunk),
                Some(Err(error)) if !error.is_lack_of_memory() => return Err(error),
                _ => return Ok(None),
            }
            (self.used_words, taken_bytes) = (0, self.chunks[self.chunks.len() - 1].bytes() as u64);
        }
        self.used_words += words;
        Ok(self.chunks.last().map(|chunk| (chunk.at(self.used_words - words), taken_bytes)))
    }
}

struct Slot {
    snapshot: Buffer<u32>,
    /// When it has been written, and when that has been read.
    filled: Event,
    emptied: Event,
}

pub struct CompressedStack {
    /// It is first, so that its copies end before their buffers are dropped.
    copies: Stream,
    gpu: Arc<Gpu>,
    codec: Codec,
    slots: [Slot; 2],
    /// The device's memory, and pinned memory on the host.
    arenas: [Arena; 2],
    chunk_words: usize,
    /// The address and the words of each snapshot in an arena.
    kept: Vec<(Address, usize)>,
    /// The number of snapshots that have entered a slot, and of those that have left it.
    entered: usize,
    left: usize,
}

impl CompressedStack {
    pub fn new(gpu: &Arc<Gpu>, size: &Size) -> Result<Self, Error> {
        let codec = Codec::new(gpu, size.grid.shape)?;
        let slot = || -> Result<_, Error> {
            let (filled, emptied) = (gpu.stream.event()?, gpu.stream.event()?);
            Ok(Slot { snapshot: gpu.memory.take(codec.most_words())?, filled, emptied })
        };
        let floats = size.imaged_grid().cells() * (size.levels / size.snapshot_every);
        Ok(Self {
            copies: gpu.second_stream()?,
            gpu: gpu.clone(),
            slots: [slot()?, slot()?],
            codec,
            arenas: Default::default(),
            // Powers of two, so that the next shot can use the same chunks.
            chunk_words: (floats / 64).next_power_of_two().min(MOST_CHUNK_WORDS),
            kept: Vec::new(),
            entered: 0,
            left: 0,
        })
    }

    /// # Safety
    /// As for [`Codec::encode`].
    pub unsafe fn encode(&mut self, snapshot: DeviceSnapshot, field: Address) -> Result<(), Error> {
        let (stream, slot) = (&self.gpu.stream, &self.slots[self.entered % 2]);
        self.entered += 1;
        stream.follow(&slot.emptied)?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.codec.encode(stream, snapshot, field, &slot.snapshot)? };
        stream.mark(&slot.filled)
    }

    /// See [`echolith_wave::backend::Workspace::unload_compressed`].
    pub fn unload(&mut self, room_bytes: Option<u64>) -> Result<Unloaded, Error> {
        let slot = &self.slots[self.left % 2];
        self.left += 1;
        self.copies.follow(&slot.filled)?;
        let words = Codec::words_in(&self.copies, &slot.snapshot)?;
        if let Some(room_bytes) = room_bytes {
            let ([device, host], wanted) = (&mut self.arenas, [words, self.chunk_words]);
            let found = match device.reserve(&self.gpu.memory, wanted, room_bytes)? {
                None => host.reserve(&self.gpu.pinned, wanted, u64::MAX)?.map(|it| (it.0, 0)),
                found => found,
            };
            if let Some((address, taken_bytes)) = found {
                // SAFETY: the words fit at both ends, and this stream ends before either is freed.
                // A chunk's earlier users were queued before the snapshot that it has just followed.
                unsafe { self.copies.copy(slot.snapshot.at(0), address, words * WORD)? };
                self.kept.push((address, words));
                return self.copies.mark(&slot.emptied).map(|()| Unloaded::Kept { taken_bytes });
            }
        }
        let mut bytes = vec![0_u8; words * WORD];
        self.copies.download(&slot.snapshot, &mut bytes)?;
        Ok(Unloaded::Returned(bytes))
    }

    /// See [`echolith_wave::backend::Workspace::reload_compressed`].
    pub fn reload(&mut self, bytes: Option<Vec<u8>>) -> Result<(), Error> {
        let slot = &self.slots[self.entered % 2];
        self.entered += 1;
        self.copies.follow(&slot.emptied)?;
        if let Some(bytes) = bytes {
            self.copies.upload(&bytes, &slot.snapshot)?;
        } else {
            let (from, words) = self.kept.pop().expect("each snapshot is reloaded once");
            // SAFETY: the words came from such a slot, and this stream ends before either is freed.
            unsafe { self.copies.copy(from, slot.snapshot.at(0), words * WORD)? };
        }
        self.copies.mark(&slot.filled)
    }

    /// Decodes the oldest snapshot that was reloaded, straight into its products.
    ///
    /// # Safety
    /// As for [`Codec::accumulate`].
    pub unsafe fn accumulate(
        &mut self,
        snapshot: DeviceSnapshot,
        products: [DeviceProduct; 2],
    ) -> Result<(), Error> {
        let (stream, slot) = (&self.gpu.stream, &self.slots[self.left % 2]);
        self.left += 1;
        stream.follow(&slot.filled)?;
        // SAFETY: the caller vouches for the cells, and only faultless snapshots are unloaded.
        unsafe { self.codec.accumulate(stream, snapshot, products, &slot.snapshot)? };
        stream.mark(&slot.emptied)
    }
}
