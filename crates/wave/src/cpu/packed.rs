//! A stack of compressed snapshots: in memory up to an allowance, and beyond it in a scratch file
//! that another thread writes and reads ahead.

use crate::{Error, Storage};
use echolith_codec::{Contract, Method, Stream, encode};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

/// A transfer in the background, which hands back the file and its buffer.
type Transfer = JoinHandle<io::Result<(File, Vec<u8>)>>;

pub struct Packed {
    /// The earliest snapshots; all later ones are in the file.
    in_memory: Vec<Box<[u8]>>,
    allowance_bytes: u64,
    scratch: PathBuf,
    /// The size of each snapshot in the file.
    on_disk: Vec<usize>,
    transfer: Option<Transfer>,
    reading: bool,
    buffer: Vec<u8>,
}

impl Packed {
    pub fn new(allowance_bytes: u64, scratch: &Path) -> Self {
        let (in_memory, on_disk, buffer) = Default::default();
        Self {
            in_memory,
            allowance_bytes,
            scratch: scratch.to_owned(),
            on_disk,
            transfer: None,
            reading: false,
            buffer,
        }
    }

    pub fn storage(&self) -> Storage {
        if self.uses_disk() { Storage::Disk } else { Storage::Compressed }
    }

    fn uses_disk(&self) -> bool {
        !self.on_disk.is_empty()
    }

    pub fn push(&mut self, values: &[f32], shape: [usize; 3]) -> Result<(), Error> {
        self.buffer.clear();
        encode(
            values,
            shape,
            Method::Fast(Contract::SnrDb(Storage::SNAPSHOT_SNR_DB)),
            &mut self.buffer,
        )?;
        let bytes = self.buffer.len();
        if !self.uses_disk() && bytes as u64 <= self.allowance_bytes {
            self.allowance_bytes -= bytes as u64;
            self.in_memory.push(self.buffer.as_slice().into());
            return Ok(());
        }
        let (mut file, file_buffer) = self.swap_buffers()?;
        self.on_disk.push(bytes);
        self.transfer = Some(std::thread::spawn(move || {
            file.write_all(&file_buffer).map(|()| (file, file_buffer))
        }));
        Ok(())
    }

    /// Takes the latest snapshot off the stack.
    pub fn pop(&mut self, values: &mut [f32]) -> Result<(), Error> {
        if !self.uses_disk() {
            let bytes = self.in_memory.pop().expect("each snapshot is popped once");
            return Ok(Stream::parse(&bytes)?.decode(values)?);
        }
        if !std::mem::replace(&mut self.reading, true) {
            let spare = self.swap_buffers()?;
            self.read_ahead(spare);
        }
        let spare = self.swap_buffers()?;
        self.on_disk.pop();
        self.read_ahead(spare);
        Ok(Stream::parse(&self.buffer)?.decode(values)?)
    }

    /// Starts to read the latest snapshot that is still in the file.
    fn read_ahead(&mut self, (mut file, mut buffer): (File, Vec<u8>)) {
        let Some((&bytes, earlier)) = self.on_disk.split_last() else { return };
        let start = earlier.iter().sum::<usize>() as u64;
        self.transfer = Some(std::thread::spawn(move || {
            buffer.resize(bytes, 0);
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut buffer)?;
            Ok((file, buffer))
        }));
    }

    /// Waits for the transfer and keeps its buffer; returns the file, with the buffer held so far.
    fn swap_buffers(&mut self) -> Result<(File, Vec<u8>), Error> {
        let finished = match self.transfer.take() {
            Some(transfer) => transfer.join().expect("transfers do not panic"),
            // The file has no name, so the system removes it however the process ends.
            None => tempfile::tempfile_in(&self.scratch).map(|file| (file, Vec::new())),
        };
        let (file, buffer) =
            finished.map_err(|cause| Error::Scratch { folder: self.scratch.clone(), cause })?;
        Ok((file, std::mem::replace(&mut self.buffer, buffer)))
    }
}
