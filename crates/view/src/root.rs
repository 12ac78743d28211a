//! The path that the user named, and which output folder it stands for at the moment.

use crate::folder::Folder;
use crate::published;
use anyhow::{Context, Result, ensure};
use echolith_formats::FileKind;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

const USUAL_OUTPUT: &str = "out";
const COMPRESSED_EXTENSION: &str = "ez";

pub struct ServedPath {
    path: PathBuf,
    /// What the job files in it name.
    job_outputs: Vec<PathBuf>,
}

/// A link could lead out of the folder, so none is followed.
fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path())
}

impl ServedPath {
    /// A folder may be yet to come, but a file may not.
    pub fn new(path: &Path, job_outputs: &[PathBuf]) -> Result<Self> {
        let unreadable = || format!("cannot open {}", path.display());
        let names_a_file = FileKind::from_name(path).is_some()
            || path.extension().is_some_and(|extension| extension == COMPRESSED_EXTENSION);
        let whole = match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound && !names_a_file => {
                path::absolute(path)
            }
            found => found,
        };
        let whole = whole.with_context(unreadable)?;
        if whole.is_dir() {
            whole.read_dir().with_context(unreadable)?;
        } else {
            let is_usable = whole.is_file() || !whole.exists();
            ensure!(is_usable, "{} is neither a folder nor a regular file", path.display());
        }
        let rooted = |output: &PathBuf| whole.join(output).components().collect();
        Ok(Self { job_outputs: job_outputs.iter().map(rooted).collect(), path: whole })
    }

    /// An output folder stands for itself, and any other for that of its latest run.
    pub fn shown(&self) -> Folder {
        // A run writes its map once, as it starts.
        let started = |output: &Path| {
            let files = output.join(published::FOLDER);
            files.join(published::MAP).symlink_metadata().and_then(|map| map.modified()).ok()
        };
        if self.job_outputs.is_empty() && started(&self.path).is_some() {
            return Folder::new(&self.path, &self.path);
        }
        let mut outputs = self.job_outputs.clone();
        outputs.extend(subfolders(&self.path).chain([self.path.clone()]));
        let runs = outputs.iter().filter_map(|output| Some((started(output)?, output)));
        let usual = self.path.join(USUAL_OUTPUT);
        let output = runs.max().map(|run| run.1).or(outputs.iter().find(|&it| *it == usual));
        Folder::new(&self.path, output.unwrap_or(&self.path))
    }
}
