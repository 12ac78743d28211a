//! The bytes of an input.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Bytes that are read by position, so that threads can share them.
#[derive(Debug)]
pub(crate) struct Input {
    backing: Backing,
    pub length: u64,
}

#[derive(Debug)]
enum Backing {
    File(File),
    /// Values that had to be unpacked or parsed.
    Memory(Vec<u8>),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        // Asked first, because opening a pipe would wait for its writer.
        let metadata = path.metadata().context("cannot be opened")?;
        ensure!(metadata.is_file(), "is not a regular file");
        let file = File::open(path).context("cannot be opened")?;
        Ok(Self { backing: Backing::File(file), length: metadata.len() })
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len() as u64, backing: Backing::Memory(bytes) }
    }

    pub fn held_bytes(&self) -> usize {
        if let Backing::Memory(bytes) = &self.backing { bytes.capacity() } else { 0 }
    }

    pub fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        match &self.backing {
            Backing::File(file) => file.read_exact_at(bytes, offset),
            Backing::Memory(all) => {
                all.get(offset as usize..).unwrap_or_default().read_exact(bytes)
            }
        }
        .with_context(|| format!("cannot read {} bytes at byte {offset}", bytes.len()))
    }

    /// Up to `count` bytes; fewer where the file ends first.
    pub fn bytes(&self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let count = self.length.saturating_sub(offset).min(count as u64);
        let mut bytes = room_for(count)?;
        bytes.resize(count as usize, 0);
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }
}

/// An empty buffer, or an error where the process may not have that much memory.
pub(crate) fn room_for(bytes: u64) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    ensure!(
        buffer.try_reserve_exact(bytes as usize).is_ok(),
        "needs {bytes} bytes, more memory than this process may use"
    );
    Ok(buffer)
}
