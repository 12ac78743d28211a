//! A stack of compressed snapshots on disk, which another thread writes and reads ahead.

use crate::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{JoinHandle, spawn};

#[derive(Default)]
pub struct ScratchFile {
    folder: PathBuf,
    file: Option<Arc<File>>,
    /// Where each snapshot ends in the file.
    ends: Vec<u64>,
    /// The transfer in the background. A read returns the latest snapshot, and a write nothing.
    transfer: Option<JoinHandle<io::Result<Option<Vec<u8>>>>>,
}

impl ScratchFile {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn push(&mut self, bytes: Vec<u8>) -> Result<(), Error> {
        self.finish_transfer()?;
        if self.file.is_none() {
            // The file has no name, so the system removes it however the process ends.
            let file = tempfile::tempfile_in(&self.folder).map_err(|cause| self.error(cause))?;
            self.file = Some(Arc::new(file));
        }
        let start = self.ends.last().copied().unwrap_or(0);
        self.ends.push(start + bytes.len() as u64);
        let write =
            |file: Arc<File>| spawn(move || file.write_all_at(&bytes, start).map(|()| None));
        self.transfer = self.file.clone().map(write);
        Ok(())
    }

    /// Takes the latest snapshot off the stack, if there is one.
    pub fn pop(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut bytes = self.finish_transfer()?;
        if bytes.is_none() {
            self.read_ahead();
            bytes = self.finish_transfer()?;
        }
        self.ends.pop();
        self.read_ahead();
        Ok(bytes)
    }

    fn read_ahead(&mut self) {
        let (Some((&end, earlier)), Some(file)) = (self.ends.split_last(), self.file.clone())
        else {
            return;
        };
        let start = earlier.last().copied().unwrap_or(0);
        let mut bytes = vec![0; (end - start) as usize];
        self.transfer =
            Some(spawn(move || file.read_exact_at(&mut bytes, start).map(|()| Some(bytes))));
    }

    fn finish_transfer(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let Some(transfer) = self.transfer.take() else { return Ok(None) };
        transfer.join().expect("transfers do not panic").map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::Scratch { folder: self.folder.clone(), cause }
    }
}
