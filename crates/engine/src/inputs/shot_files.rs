//! Knows the shot files again: between runs by their content, and during one by their attributes.

use anyhow::{Context, Result, ensure};
use crc32fast::Hasher;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Files of this size in all are read whole. Of larger ones, evenly spread blocks are read, about so
/// many in all and at least so many of each; and their time of change counts too.
const MOST_BYTES_READ: u64 = 1 << 30;
const BLOCKS: [u64; 2] = [4096, 4];
const BLOCK_BYTES: u64 = 1 << 14;

/// What tells one file's content from another's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    bytes: u64,
    /// Unless it is read whole: how many blocks are, and when it was changed.
    sampled: Option<(u64, i64)>,
    checksum: u32,
}

impl Content {
    /// Of the first `bytes` of a file, in `blocks` or else whole.
    fn checksum(path: &Path, bytes: u64, blocks: Option<u64>) -> std::io::Result<u32> {
        let (file, mut hasher) = (File::open(path)?, Hasher::new());
        let blocks = blocks.filter(|blocks| blocks * BLOCK_BYTES < bytes);
        let mut buffer =
            vec![0; if blocks.is_some() { BLOCK_BYTES } else { 4 * BLOCK_BYTES } as usize];
        let length = buffer.len() as u64;
        for block in 0..blocks.unwrap_or(bytes.div_ceil(length)) {
            let start =
                blocks.map_or(block * length, |blocks| block * ((bytes - length) / (blocks - 1)));
            let part = &mut buffer[..length.min(bytes - start) as usize];
            file.read_exact_at(part, start)?;
            hasher.update(part);
        }
        Ok(hasher.finalize())
    }

    /// Whether the file at `path` still begins with it.
    fn begins(&self, path: &Path) -> bool {
        let is_touched = |now: Metadata| {
            now.len() == self.bytes && self.sampled.is_some_and(|(_, time)| time != now.mtime())
        };
        let blocks = self.sampled.map(|(blocks, _)| blocks);
        !path.metadata().is_ok_and(is_touched)
            && Self::checksum(path, self.bytes, blocks).is_ok_and(|it| it == self.checksum)
    }
}

#[derive(Clone, Debug)]
struct ShotFile {
    path: PathBuf,
    content: Content,
    attributes: Metadata,
}

#[derive(Clone, Debug, Default)]
pub struct ShotFiles(Vec<ShotFile>);

impl ShotFiles {
    pub fn read(paths: Vec<PathBuf>) -> Result<Self> {
        let total: u64 =
            paths.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len()).sum();
        let read = |path: &PathBuf| -> Result<_> {
            let attributes = path.metadata()?;
            let bytes = attributes.len();
            let blocks =
                (total > MOST_BYTES_READ).then(|| (bytes / (total / BLOCKS[0])).max(BLOCKS[1]));
            let sampled = blocks.map(|blocks| (blocks, attributes.mtime()));
            let content =
                Content { bytes, sampled, checksum: Content::checksum(path, bytes, blocks)? };
            Ok(ShotFile { path: path.clone(), content, attributes })
        };
        let named =
            |path| read(path).with_context(|| format!("cannot read {}", Path::display(path)));
        paths.par_iter().map(named).collect::<Result<_>>().map(Self)
    }

    /// The same for the same contents, wherever they lie.
    pub fn describe(&self) -> String {
        format!("{:?}", Vec::from_iter(self.0.iter().map(|file| file.content)))
    }

    /// By their names, without their folders.
    pub fn contents(&self) -> Vec<(String, Content)> {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.0.iter().map(|file| (name(&file.path), file.content)).collect()
    }

    /// Whether each of the `earlier` files is among these, as it was or with more at its end.
    pub fn hold(&self, earlier: &[(String, Content)]) -> bool {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for ((name, _), file) in self.contents().into_iter().zip(&self.0) {
            by_name.entry(name).or_default().push(file);
        }
        earlier.iter().all(|(name, content)| {
            let mut alike = by_name.get(name).into_iter().flatten();
            alike.clone().any(|file| file.content == *content)
                || alike.any(|file| content.begins(&file.path))
        })
    }

    /// Refuses if a file has been written to or replaced. One that is gone fails its own shots.
    pub fn check_unchanged(&self) -> Result<()> {
        let written = |it: &Metadata| (it.ino(), it.len(), it.mtime(), it.mtime_nsec());
        let handled = |it: &Metadata| (it.ctime(), it.ctime_nsec());
        for ShotFile { path, content, attributes } in &self.0 {
            let Ok(now) = path.metadata() else { continue };
            // A copy can set the time of change back, but not that of the attributes' own.
            let is_same = written(&now) == written(attributes)
                && (handled(&now) == handled(attributes) || content.begins(path));
            ensure!(
                is_same,
                "{} was changed during the run, so what was computed since the last checkpoint is \
                 dropped; with the file as it was the same command resumes, and --restart takes the \
                 new one",
                path.display()
            );
        }
        Ok(())
    }

    /// For `report.json`.
    pub fn report(&self) -> serde_json::Value {
        let describe =
            |ShotFile { path, content: Content { bytes, checksum, .. }, .. }: &ShotFile| serde_json::json!({ "file": path.to_string_lossy(), "bytes": bytes, "checksum": format!("{checksum:08x}") });
        self.0.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_files_of_one_size_and_time_are_told_apart_and_a_longer_one_holds_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shots.sgy");
        let written = |sample: u8, bytes: u64| {
            let file = File::create(&path).unwrap();
            file.set_len(bytes).unwrap();
            file.write_all_at(&vec![sample; 1 << 20], 700_000_000).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
            ShotFiles::read(vec![path.clone()]).unwrap()
        };
        let first = written(1, 2 << 30);
        assert_eq!(written(1, 2 << 30).describe(), first.describe());
        assert!(written(1, 3 << 30).hold(&first.contents()));
        let other = written(2, 2 << 30);
        assert!(other.describe() != first.describe() && !other.hold(&first.contents()));
        assert!(first.check_unchanged().is_err() && other.check_unchanged().is_ok());
    }
}
