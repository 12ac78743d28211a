//! Compressed snapshots for the back ends that compute in host memory.

use crate::backend::Unloaded;
use crate::{Error, Storage};
use echolith_codec::{Compression, ErrorBound, Stream, encode};

#[derive(Default)]
pub struct HostCodec {
    current: Vec<u8>,
    kept: Vec<Vec<u8>>,
}

impl HostCodec {
    pub fn compress(&mut self, values: &[f32], shape: [usize; 3]) -> Result<(), Error> {
        self.current.clear();
        let method = Compression::Fast(ErrorBound::SnrDb(Storage::SNAPSHOT_SNR_DB));
        Ok(encode(values, shape, method, &mut self.current)?)
    }

    pub fn decompress(&mut self, values: &mut [f32]) -> Result<(), Error> {
        Ok(Stream::parse(&std::mem::take(&mut self.current))?.decode(values)?)
    }

    /// See [`crate::backend::Workspace::unload_compressed`].
    pub fn unload(&mut self, room_bytes: Option<u64>) -> Unloaded {
        let taken_bytes = self.current.len() as u64;
        if room_bytes.is_none_or(|room_bytes| room_bytes < taken_bytes) {
            return Unloaded::Returned(std::mem::take(&mut self.current));
        }
        self.kept.push(self.current.clone());
        Unloaded::Kept { taken_bytes }
    }

    pub fn reload(&mut self, bytes: Option<Vec<u8>>) {
        self.current = bytes.or_else(|| self.kept.pop()).unwrap_or_default();
    }
}
