//! The output folder, which one job at a time may use.

use crate::failure::bad_input;
use anyhow::{Context, Result, anyhow};
use echolith_formats::PendingFile;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const LOCK: &str = ".lock";

/// The system ends the lock with the process, so none is ever stale.
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = |error| bad_input(anyhow!("cannot write in {}: {error}", path.display()));
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = loop {
            let lock = File::create(path.join(LOCK)).map_err(unusable)?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(bad_input(anyhow!(
                        "another job is using {}; wait for it, or set output.dir",
                        path.display()
                    )));
                }
                Err(TryLockError::Error(error)) => {
                    eprintln!(
                        "warning: cannot lock {} against other jobs: {error}",
                        path.display()
                    );
                    break lock;
                }
            }
            // The job before may have removed the file between our opening and locking it.
            let inode = lock.metadata()?.ino();
            if path.join(LOCK).metadata().is_ok_and(|named| named.ino() == inode) {
                break lock;
            }
        };
        PendingFile::remove_abandoned(path);
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Removes a file if it is there.
    pub fn remove(&self, file: &Path) -> Result<()> {
        match fs::remove_file(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", file.display())),
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(LOCK));
    }
}
