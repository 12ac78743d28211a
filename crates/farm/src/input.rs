//! The bytes that every rank has at the start of a round: the job's set-up, then the round's request.
//!
//! A rank keeps the leading chunks that are the same as in the round before, so the set-up crosses
//! each link once in a job.
//!
//! The set-up is held only once in a host, in a shared segment: a file in memory that the host's
//! ranks have open. Each rank writes there all that it is sent, and reads only what it has written
//! itself. As all write the same bytes to the same places, none waits for another, and one that dies
//! at any point spoils nothing.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub type SharedSegment = Arc<File>;

#[derive(Clone, Default)]
pub struct Input {
    /// As they go down the tree, the set-up first.
    pub chunks: Vec<Chunk>,
}

#[derive(Clone)]
pub struct Chunk {
    /// Where it lies in the set-up, if it is a part of that.
    pub(crate) setup_offset: Option<u64>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Own(Arc<[u8]>),
    Shared { segment: SharedSegment, bytes: usize },
}

impl Input {
    /// A request with no set-up.
    pub fn new(request: &[u8]) -> Self {
        Self::default().with_request(request)
    }

    /// A set-up of `parts` laid end to end, with no request yet. A job has only one.
    pub fn setup(parts: &[&[u8]], segment: Option<&SharedSegment>) -> Self {
        let (step, mut end) = (Self::chunk_bytes(parts.iter().map(|part| part.len()).sum()), 0);
        let chunk = |bytes: &[u8]| {
            end += bytes.len();
            Chunk::new(bytes, Some((end - bytes.len()) as u64), segment)
        };
        Self { chunks: parts.iter().flat_map(|part| part.chunks(step)).map(chunk).collect() }
    }

    /// This set-up, followed by `request`. What changes least should come first in it.
    pub fn with_request(&self, request: &[u8]) -> Self {
        let own = request.chunks(Self::chunk_bytes(request.len()));
        let own = own.map(|bytes| Chunk::new(bytes, None, None));
        Self { chunks: self.chunks.iter().cloned().chain(own).collect() }
    }

    /// A power of two, so that requests of about one length are cut at the same places.
    pub fn chunk_bytes(input_bytes: usize) -> usize {
        (input_bytes / 64).next_power_of_two().clamp(32 << 10, 1 << 20)
    }

    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(Chunk::bytes).sum()
    }

    pub fn setup_bytes(&self) -> usize {
        self.chunks.iter().filter(|chunk| chunk.setup_offset.is_some()).map(Chunk::bytes).sum()
    }

    pub fn request(&self) -> Vec<u8> {
        let own = self.chunks.iter().filter(|chunk| chunk.setup_offset.is_none());
        own.filter_map(Chunk::own_bytes).collect::<Vec<_>>().concat()
    }

    /// Whether the shared segment starts with all of the set-up.
    pub fn is_shared(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.setup_offset.is_none() || chunk.own_bytes().is_none())
    }

    /// Fills `part`, which is one of the set-up's and starts at `start`.
    pub fn copy_setup(&self, start: usize, part: &mut [u8]) -> io::Result<()> {
        for chunk in &self.chunks {
            let offset = chunk.setup_offset.and_then(|offset| (offset as usize).checked_sub(start));
            if let Some(offset) = offset.filter(|&offset| offset < part.len()) {
                part[offset..][..chunk.bytes()].copy_from_slice(&chunk.read()?);
            }
        }
        Ok(())
    }

    /// How many leading chunks are the same in both.
    pub(crate) fn common_chunks(&self, other: &Self) -> usize {
        let is_same = |(a, b): &(&Chunk, &Chunk)| {
            a.setup_offset == b.setup_offset
                && (a.setup_offset.is_some() || a.own_bytes() == b.own_bytes())
        };
        self.chunks.iter().zip(&other.chunks).take_while(is_same).count()
    }
}

impl Chunk {
    /// One that the segment does not take is held by the rank, as [`Input::is_shared`] then tells.
    pub(crate) fn new(
        bytes: &[u8],
        setup_offset: Option<u64>,
        segment: Option<&SharedSegment>,
    ) -> Self {
        let body = match segment.zip(setup_offset) {
            Some((segment, offset)) if segment.write_all_at(bytes, offset).is_ok() => {
                Body::Shared { segment: segment.clone(), bytes: bytes.len() }
            }
            _ => Body::Own(bytes.into()),
        };
        Self { setup_offset, body }
    }

    pub(crate) fn bytes(&self) -> usize {
        match &self.body {
            Body::Own(bytes) => bytes.len(),
            Body::Shared { bytes, .. } => *bytes,
        }
    }

    fn own_bytes(&self) -> Option<&[u8]> {
        if let Body::Own(bytes) = &self.body { Some(bytes) } else { None }
    }

    pub(crate) fn read(&self) -> io::Result<Cow<'_, [u8]>> {
        match &self.body {
            Body::Own(bytes) => Ok(Cow::Borrowed(bytes)),
            Body::Shared { segment, bytes } => {
                let mut bytes = vec![0; *bytes];
                let offset = self.setup_offset.unwrap_or(0);
                segment.read_exact_at(&mut bytes, offset).map(|()| bytes.into())
            }
        }
    }
}
