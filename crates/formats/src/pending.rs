//! Output files that appear whole or not at all.

use anyhow::{Context, Result};
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A hidden file beside its destination. Dropping it removes it.
#[derive(Debug)]
pub struct PendingFile {
    temporary: NamedTempFile,
    destination: PathBuf,
}

impl PendingFile {
    pub fn create(destination: &Path) -> Result<Self> {
        let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty());
        let temporary = tempfile::Builder::new()
            .prefix(".partial-")
            // The umask then applies, as for any new file; the default is private.
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))
            .with_context(|| format!("cannot write {}", destination.display()))?;
        Ok(Self { temporary, destination: destination.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// Syncs the file and gives it its name.
    pub fn commit(self) -> Result<()> {
        let failed = || format!("cannot write {}", self.destination.display());
        self.temporary.as_file().sync_all().with_context(failed)?;
        self.temporary.persist(&self.destination).map_err(|e| e.error).with_context(failed)?;
        Ok(())
    }
}
