//! Compressed snapshots for the back ends that compute in host memory.

use crate::backend::Unloaded;
use crate::{Error, Storage};
use echolith_codec::{Compression, ErrorBound, Stream, encode};
use std::collections::VecDeque;

#[derive(Default)]
pub struct HostCodec {
    queue: VecDeque<Vec<u8>>,
    kept: Vec<Vec<u8>>,
}

impl HostCodec {
    pub fn compress(&mut self, values: &[f32], shape: [usize; 3]) -> Result<(), Error> {
        let mut bytes = Vec::new();
        let method = Compression::Fast(ErrorBound::SnrDb(Storage::SNAPSHOT_SNR_DB));
        encode(values, shape, method, &mut bytes)?;
        self.queue.push_back(bytes);
        Ok(())
    }

    pub fn decompress(&mut self, values: &mut [f32]) -> Result<(), Error> {
        Ok(Stream::parse(&self.queue.pop_front().unwrap_or_default())?.decode(values)?)
    }

    /// See [`crate::backend::Workspace::unload_compressed`].
    pub fn unload(&mut self, room_bytes: Option<u64>) -> Unloaded {
        let bytes = self.queue.pop_front().unwrap_or_default();
        let taken_bytes = bytes.len() as u64;
        if room_bytes.is_none_or(|room_bytes| room_bytes < taken_bytes) {
            return Unloaded::Returned(bytes);
        }
        // A copy has no spare capacity.
        self.kept.push(bytes.as_slice().into());
        Unloaded::Kept { taken_bytes }
    }

    pub fn reload(&mut self, bytes: Option<Vec<u8>>) {
        self.queue.extend(bytes.or_else(|| self.kept.pop()));
    }
}
