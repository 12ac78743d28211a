//! The one rule for files that are in the way: a command replaces only what the same kind of run
//! wrote there. Anything else needs `--force`.

use crate::error::bad_input;
use anyhow::{Result, anyhow};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// `objection` says why the file at `path` is not this command's own, if it is not. `way_out` says
/// how to write elsewhere. Every error is bad input.
pub fn check_replaceable(
    path: &Path,
    way_out: &str,
    force: bool,
    objection: impl FnOnce() -> Option<String>,
) -> Result<()> {
    let Ok(existing) = path.symlink_metadata() else { return Ok(()) };
    let name = path.display();
    let trouble = match () {
        () if !existing.is_file() && !existing.is_symlink() => {
            return Err(bad_input(anyhow!("{name} is not a regular file; {way_out}")));
        }
        () if force => None,
        () if existing.is_symlink() || existing.nlink() > 1 => Some("is linked".into()),
        () if existing.permissions().readonly() => Some("is read-only".into()),
        () if existing.len() == 0 => None,
        () => objection(),
    };
    trouble.map_or(Ok(()), |trouble| {
        Err(bad_input(anyhow!(
            "{name} {trouble}, and would be replaced; {way_out}, or give --force"
        )))
    })
}

/// The same for every name of one file; None if there is no such file.
pub fn file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    file_identity(a).is_some_and(|it| file_identity(b) == Some(it))
}

/// At most so many of a file's first bytes; none if it cannot be read.
pub fn start_of(path: &Path, bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut start));
    start
}

/// The objection to a picture that echolith did not draw.
pub fn foreign_picture(path: &Path) -> Option<String> {
    (!echolith_picture::is_own_png(&start_of(path, 256)))
        .then(|| "is no picture of echolith's".into())
}
