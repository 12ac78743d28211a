//! Keeps an index between runs, so that a large survey's headers are scanned once.
//!
//! The file is a signature, a CRC-32, and then the index's key and the index in postcard's
//! encoding. Any file that does not match in every respect is passed over and written anew. It
//! is replaced by renaming, so any number of processes may read and write it at once.

use super::index::{ScanResult, ShotFile};
use super::rules::Rules;
use anyhow::{Result, ensure};
use echolith_formats::PendingFile;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const SIGNATURE: &[u8] = b"echolith shot index\n";
/// Rises whenever the index's types or the meaning of its rules change.
const VERSION: u32 = 3;

/// All that an index depends on.
pub fn key(rules: &Rules, reciprocity: Option<bool>, files: &[ShotFile]) -> Result<Vec<u8>> {
    let mut stamps = Vec::new();
    for file in files {
        let metadata = file.path.metadata()?;
        let path = file.path.canonicalize()?.into_os_string().into_encoded_bytes();
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        stamps.push((path, metadata.len(), modified, &file.layout, file.interval_s));
    }
    Ok(postcard::to_stdvec(&(VERSION, env!("CARGO_PKG_VERSION"), rules, reciprocity, stamps))?)
}

pub fn load(path: &Path, key: &[u8]) -> Option<ScanResult> {
    let bytes = fs::read(Some(path).filter(|path| is_index(path))?).ok()?;
    let (checksum, body) = bytes.strip_prefix(SIGNATURE)?.split_first_chunk()?;
    let index = body.strip_prefix(key)?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum))
        .then(|| postcard::from_bytes(index).ok())?
}

pub fn save(path: &Path, key: Vec<u8>, index: &ScanResult) -> Result<()> {
    ensure!(!path.exists() || is_index(path), "something else has that name");
    let body = postcard::to_extend(index, key)?;
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let output = PendingFile::create(path)?;
    for part in [SIGNATURE, &crc32fast::hash(&body).to_le_bytes(), &body] {
        output.file().write_all(part)?;
    }
    output.commit()
}

fn is_index(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    path.is_file()
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE
}
